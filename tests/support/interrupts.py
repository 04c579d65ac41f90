"""Runs code at the checkpoints where CPython can run a signal handler: around Python calls, and after C calls."""

import contextlib
import itertools
import sys


def call_with_handler(call, handler):
    """Returns `call()`, and calls `handler(index)` at each checkpoint in it that is outside a finalizer."""
    indices = itertools.count()

    def profile(frame, event, argument):
        if event in ("call", "return", "c_return") and frame.f_code is not call_with_handler.__code__:
            _is_in_finalizer(frame) or handler(next(indices))

    sys.setprofile(profile)
    try:
        return call()
    finally:
        sys.setprofile(None)


def _is_in_finalizer(frame):
    while frame is not None and frame.f_code.co_name != "__del__" and "weakref" not in frame.f_code.co_filename:
        frame = frame.f_back
    return frame is not None


def count_checkpoints(call):
    indices = []
    call_with_handler(call, indices.append)
    return len(indices)


def call_with_handler_at(call, index, handler):
    return call_with_handler(call, lambda current_index: current_index == index and handler())


def interrupt_at(call, index):
    """Runs `call`, and ends it with a KeyboardInterrupt if it reaches checkpoint `index`."""
    with contextlib.suppress(KeyboardInterrupt):
        call_with_handler_at(call, index, raise_interrupt)


def raise_interrupt(*unused):
    raise KeyboardInterrupt
