"""Calls methods in a forked child process, without keeping their objects alive."""

import os
import weakref
from collections.abc import Callable
from typing import Any

_functions_by_owner: weakref.WeakKeyDictionary[Any, Callable[[Any], None]] = weakref.WeakKeyDictionary()


def register_after_fork(method: Any) -> None:
    """Calls the bound `method`, without arguments, in every child that this process forks."""
    _functions_by_owner[method.__self__] = method.__func__


def _call_registered_methods() -> None:
    for owner, function in list(_functions_by_owner.items()):
        function(owner)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_call_registered_methods)
