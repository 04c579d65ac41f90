"""Makes the calls of a single console atomic with respect to an exception from a signal handler, such as Ctrl-C.

Python runs a handler between any two bytecodes of the main thread, so only a call of one built-in function is atomic.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from vecatari.backends.cpu.thread_pool import PythonJob, ThreadPoolOwner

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


class PythonWorker:
    """A thread on which no handler runs, for native code that calls back into Python.

    On the main thread, ctypes would discard a handler's exception in the callback, and the native code would continue.
    """

    def __init__(self) -> None:
        self._pool_owner = ThreadPoolOwner(1, 1, 0, None)

    def run_function(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Returns `function(*arguments)`, which runs completely or not at all."""
        results: list[Result] = []
        errors: list[BaseException] = []
        job = PythonJob(lambda *unused: results.append(function(*arguments)), errors)
        self._pool_owner.get_pool().run(job, None, 0, caller_participates=False)
        if errors:
            raise errors.pop()
        return results[0]
