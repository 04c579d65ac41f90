"""Runs code at the checkpoints where CPython can run a signal handler: around Python calls, and after C calls."""

import contextlib
import inspect
import itertools
import signal
import sys
import threading


def call_with_handler(call, handler):
    """Returns `call()`, and calls `handler(index)` at each checkpoint in it that is outside a finalizer."""
    indices = itertools.count()

    def profile(frame, event, argument):
        if event in ("call", "return", "c_return") and frame.f_code is not call_with_handler.__code__:
            # Closing a generator runs no handler. `Thread.start` can turn an interrupt into a RuntimeError.
            is_excluded = frame.f_code.co_flags & inspect.CO_GENERATOR or frame.f_code.co_filename == threading.__file__
            if not (is_excluded or _is_in_finalizer(frame)):
                handler(next(indices))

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

    def raise_interrupt():
        interrupts.append(KeyboardInterrupt())
        raise interrupts[0]

    interrupts = []
    with contextlib.suppress(KeyboardInterrupt):
        call_with_handler_at(call, index, raise_interrupt)
        assert not interrupts, f"the interrupt at checkpoint {index} was discarded"


def interrupt_after(call, delay_seconds):
    """Runs `call`, and ends it with a KeyboardInterrupt from a signal handler if it takes `delay_seconds`."""

    def raise_interrupt(signal_number, frame):
        if is_running and not _is_in_finalizer(frame):
            raise KeyboardInterrupt

    is_running, previous_handler = False, signal.signal(signal.SIGALRM, raise_interrupt)
    try:
        is_running = True
        signal.setitimer(signal.ITIMER_REAL, delay_seconds + 1e-6)
        call()
        is_running = False
    except KeyboardInterrupt:
        pass
    finally:
        is_running = False
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous_handler)
