"""Makes the calls of a single console atomic with respect to an exception from a signal handler, such as Ctrl-C.

Python runs a handler between any two bytecodes of the main thread, so only a call of one built-in function is atomic.
"""

import _thread
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

Result = TypeVar("Result")


def run_to_completion(function: Callable[..., Result], *arguments: Any) -> Result:
    """Returns `function(*arguments)`, which must be idempotent. If it raises, it runs again before the error does."""
    try:
        return function(*arguments)
    except KeyboardInterrupt:
        run_to_completion(function, *arguments)
        raise
    except BaseException:  # A handler may raise any type, but an error of `function` itself would recur.
        function(*arguments)
        raise


def run_on_thread(function: Callable[..., Result], *arguments: Any) -> Result:
    """Returns `function(*arguments)`, run on a thread on which no handler runs. It runs completely or not at all.

    It is for native code that calls back into Python, because ctypes discards an exception in a callback. It uses
    `_thread` and plain locks, because an exception can leave the conditions inside `threading.Thread` locked.
    """
    outcome: Future[Result] = Future()
    running, finished, is_cancelled = threading.Lock(), threading.Lock(), False
    finished.acquire()

    def run_function() -> None:
        with running:
            try:
                if not is_cancelled:
                    outcome.set_result(function(*arguments))
            except BaseException as error:
                outcome.set_exception(error)
        finished.release()

    def wait_for_function() -> None:
        with running:
            pass

    try:
        _thread.start_new_thread(run_function, ())
        finished.acquire()
    except BaseException:
        is_cancelled = True
        run_to_completion(wait_for_function)
        raise
    return outcome.result()
