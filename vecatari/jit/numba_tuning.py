"""Speeds up numba's front end without changing the code that it generates, mostly by memoizing pure functions.

The changes affect the whole process, so only a compiler process applies them, and never the user's process.
"""

import functools
from typing import Any

from numba import types
from numba.core import ir, lowering


def tune_numba() -> None:
    # numba formats every field of a nested struct for debug output that it discards.
    _memoize_function(types.Record, "__repr__")
    # For each operand of each operator, this raises and catches an exception.
    _memoize_function(lowering, "_lit_or_omitted")
    _memoize_call_types()
    ir.Inst._rec_list_vars = _list_variables  # type: ignore[method-assign]


def _memoize_function(owner: Any, name: str) -> None:
    setattr(owner, name, functools.lru_cache(maxsize=None, typed=True)(getattr(owner, name)))


def _memoize_call_types() -> None:
    """Resolves each function once for each tuple of argument types, where numba repeats that at every call site."""
    resolve_call_type = types.Function.get_call_type
    signatures: dict[tuple[Any, ...], Any] = {}

    def get_call_type(function: Any, context: Any, arguments: Any, keywords: Any) -> Any:
        if keywords:
            return resolve_call_type(function, context, arguments, keywords)
        key = function, context, *arguments
        if key not in signatures:
            signatures[key] = resolve_call_type(function, context, arguments, keywords)
        return signatures[key]

    types.Function.get_call_type = get_call_type  # type: ignore[method-assign, assignment]


def _list_variables(instruction: Any, root: Any) -> list[Any]:
    """Returns the variables in `root`, a tree of containers and instructions, in depth-first order."""
    variables, stack = [], [root]
    while stack:
        node = stack.pop()
        node_type = type(node)
        if node_type is ir.Var:
            variables.append(node)
        elif node_type is dict:
            stack += reversed(node.values())
        elif node_type in (str, ir.Loc):
            continue
        elif isinstance(node, (list, tuple)):
            stack += reversed(node)
        elif isinstance(node, ir.Inst):
            variables += node.list_vars()
    return variables
