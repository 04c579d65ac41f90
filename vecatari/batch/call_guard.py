"""Serializes the calls on one object, and detects those that a signal handler or a finalizer makes inside another."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from vecatari.batch.forks import register_after_fork

Result = TypeVar("Result")


class CallGuard:
    """Calls from different threads wait for each other, and a nested call on the same thread raises RuntimeError.

    It uses only `with` statements on built-in locks, which no exception can leave held.
    """

    def __init__(self) -> None:
        self._create_locks()
        register_after_fork(self._create_locks)  # A call on another thread of the parent never finishes in the child.
        self.is_closed = False
        self.run_exclusively: Callable[..., Any] | None = None
        """If it is set, calls run as `run_exclusively(function, *arguments)`, which keeps compiled callers out."""

    def run(self, name: str, function: Callable[..., Result], *arguments: Any) -> Result:
        """Returns `function(*arguments)`, which is the body of the public method `name`."""
        with self._thread_lock:
            if self.is_closed:
                raise RuntimeError("the envs are closed")
            if self._call_lock.locked():
                raise RuntimeError(
                    f"{name}() cannot run during another call on the same envs, as from a signal handler or a "
                    "finalizer: set a flag or raise an exception there, and call it afterwards"
                )
            with self._call_lock:
                if self.run_exclusively is None:
                    return function(*arguments)
                return self.run_exclusively(function, *arguments)

    def run_reader(self, name: str, function: Callable[..., Result], *arguments: Any) -> Result:
        """As `run`, for a `function` that changes nothing, and is safe to run at any point of another call."""
        with self._thread_lock:
            if self.is_closed or not self._call_lock.locked():
                return self.run(name, function, *arguments)
            return function(*arguments) if self.run_exclusively is None else self.run_exclusively(function, *arguments)

    def close(self, release: Callable[[], None]) -> None:
        """Rejects all later calls, and runs `release` unless it has been closed before."""

        def mark_and_release() -> None:
            self.is_closed = True
            release()

        with self._thread_lock:
            if not self.is_closed:
                self.run("close", mark_and_release)

    def _create_locks(self) -> None:
        self._thread_lock, self._call_lock = threading.RLock(), threading.Lock()
