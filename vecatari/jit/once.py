"""Builds lazy values so that all threads get the same object, whose address machine code can therefore hold.

There is one lock, `BUILD_LOCK`, so there is no lock order. The cache's file locks are taken only under it. Code that
runs under it must not wait for a thread that may need it. Reading a value that is already built takes no lock.
"""

import functools
import os
from collections.abc import Callable, Hashable
from typing import Any, Generic, ParamSpec, TypeVar

from llvmlite.binding import ffi
from numba.core.compiler_lock import global_compiler_lock

_Parameters = ParamSpec("_Parameters")
_Value = TypeVar("_Value")

BUILD_LOCK: Any = global_compiler_lock._lock
"""numba's own reentrant lock, which also guards LLVM's global context. Ctrl-C could leak its Python wrapper."""


class build_once(Generic[_Parameters, _Value]):
    """Decorates a function to run once for each tuple of positional arguments, and keeps its results forever.

    After an exception, the next call runs it again. So does a signal handler that interrupts it on the same thread;
    both calls then return the result that was finished first.
    """

    def __init__(self, function: Callable[_Parameters, _Value]) -> None:
        functools.update_wrapper(self, function)
        self.__wrapped__: Callable[..., _Value] = function
        self._values: dict[Hashable, _Value] = {}
        self._all_results: list[_Value] = []  # Also those that a nested call preceded.

    def __call__(self, *arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> _Value:
        if keywords:
            raise TypeError(f"{self.__wrapped__.__name__} takes only positional arguments, found {list(keywords)}")
        try:
            return self._values[arguments]
        except KeyError:
            pass
        with BUILD_LOCK:
            if arguments not in self._values:
                result = self.__wrapped__(*arguments)
                self._all_results.append(result)
                self._values.setdefault(arguments, result)
            return self._values[arguments]

    def __reduce__(self) -> str:
        """Pickles by name, as a function does."""
        return self.__wrapped__.__qualname__

    def get_fingerprint_source(self) -> Callable[..., _Value]:
        return self.__wrapped__

    def cache_clear(self) -> None:
        """Frees the results. For tests only: nothing may still hold one's address."""
        self._values.clear()
        self._all_results.clear()


class lazy_attribute(Generic[_Value]):
    """Decorates a method as an attribute that is computed on first use, and then lives as long as its instance.

    It takes no lock, so finalizers can use it. Threads that race may each run the method, and all get the result that
    was finished first. A method with side effects must therefore delegate to a `build_once` function.
    """

    def __init__(self, method: Callable[[Any], _Value]) -> None:
        self._method, self.__doc__ = method, method.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> _Value:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._method.__name__, self._method(instance))

    def get_fingerprint_source(self) -> Callable[[Any], _Value]:
        return self._method


def _recover_build_lock() -> None:
    """Unlocks `BUILD_LOCK` in a forked child if another thread held it. The child repeats that thread's build."""
    if BUILD_LOCK.acquire(blocking=False):
        BUILD_LOCK.release()
    else:
        BUILD_LOCK._at_fork_reinit()


if hasattr(os, "register_at_fork"):
    # A fork waits for the current call into LLVM. Waiting for the whole build could deadlock with filelock's fork hook.
    _ffi_lock = ffi.lib._lock._lock
    os.register_at_fork(before=_ffi_lock.acquire, after_in_parent=_ffi_lock.release, after_in_child=_ffi_lock.release)
    os.register_at_fork(after_in_child=_recover_build_lock)
