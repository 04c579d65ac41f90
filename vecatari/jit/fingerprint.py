"""Hashes loaded Python objects together with everything that they reference, to key compiled code.

A function is hashed by its bytecode, defaults, closure, attributes, and the globals and module attributes that it
names. File names, line numbers, docstrings and annotations are excluded, and no file is read. Python's standard library
and `VERSIONED_PACKAGES` are hashed by name only, so the caller must add their versions to its key.

An object that holds process-specific state defines `get_fingerprint_source()`, whose result is hashed instead.
Two forms of reference are not detected: `getattr(module, name)`, and registrations with numba. Attach the latter to
a function or class that the kernels name.
"""

import dis
import enum
import functools
import hashlib
import inspect
import marshal
import re
import sys
from collections.abc import Iterable
from types import CodeType, FunctionType, MethodType, ModuleType, UnionType
from typing import Any, NamedTuple

import llvmlite
import numba
import numpy as np
from llvmlite import ir
from numba.core.extending import _Intrinsic

from vecatari.jit.once import build_once

VERSIONED_PACKAGES = (np, numba, llvmlite)

_EXTERNAL_PACKAGES = sys.stdlib_module_names | {package.__name__ for package in VERSIONED_PACKAGES}
_SCALAR_TYPES = {type(None), type(...), bool, int, float, complex, str, bytes}
_WRAPPER_ATTRIBUTES: dict[type, tuple[str, ...]] = {
    range: ("start", "stop", "step"),
    slice: ("start", "stop", "step"),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    functools._lru_cache_wrapper: ("__wrapped__",),
    re.Pattern: ("pattern", "flags"),
    UnionType: ("__args__",),
    _Intrinsic: ("_defn", "_prefer_literal", "_ctor_kwargs"),
}
_MARSHAL_VERSION = 2  # The output of later versions depends on reference counts and on interning.
_IGNORED_CLASS_ATTRIBUTES = ("_abc_impl", "__annotate__", "__annotate_func__")
_GLOBAL_LOAD_PATTERNS = [
    (re.compile(re.escape(bytes([dis.EXTENDED_ARG])) + b"*" + re.escape(bytes([dis.opmap[opname]]))), shift)
    for opname, shift in (("LOAD_GLOBAL", int(sys.version_info >= (3, 11))), ("LOAD_NAME", 0))
]
"""The opcodes of each instruction that loads a global, and the number of flag bits in its argument."""


def compute_fingerprint(*values: Any) -> bytes:
    """Returns a SHA-256 digest that is equal in every process with the same code loaded.

    Raises:
        TypeError: `values` reach an object of an unsupported type, or a function that contains an import statement.
    """
    return _Hasher().compute_digest(values)


def _has_only_scalars(values: Iterable[Any]) -> bool:
    return _SCALAR_TYPES.issuperset(map(type, values))


def _is_external(module_name: str | None) -> bool:
    return (module_name or "").partition(".")[0] in _EXTERNAL_PACKAGES


class _CodeSummary(NamedTuple):
    """Summarizes a code object and those nested in it. `names` holds attribute names and `global_names`."""

    digest: bytes
    global_names: tuple[str, ...]
    names: tuple[str, ...]


def _find_global_names(code: CodeType) -> list[str]:
    """Decodes only the instructions that load globals, because `dis.get_instructions` would dominate a warm start."""
    opcodes, arguments, names = code.co_code[::2], code.co_code[1::2], []
    for pattern, shift in _GLOBAL_LOAD_PATTERNS:
        for match in pattern.finditer(opcodes):
            names.append(code.co_names[int.from_bytes(arguments[match.start() : match.end()], "big") >> shift])
    return names


@build_once
def _summarize_code(code: CodeType) -> _CodeSummary:
    bytecode, constants, names = code.co_code, list(code.co_consts), list(code.co_names)
    if dis.opmap["IMPORT_NAME"] in bytecode[::2]:
        raise TypeError(f"cannot fingerprint {code.co_name}: move its import statement to module level")
    global_names = _find_global_names(code)
    if constants and not any(bytes([opcode, 0]) in bytecode for opcode in dis.hasconst):
        constants[0] = None  # The docstring, which no instruction loads.
    for index, constant in enumerate(constants):
        if isinstance(constant, CodeType):
            nested = _summarize_code(constant)
            constants[index] = nested.digest
            global_names += nested.global_names
            names += nested.names
    signature = code.co_argcount, code.co_kwonlyargcount, code.co_flags, code.co_varnames, code.co_freevars
    instructions = bytecode, getattr(code, "co_exceptiontable", b"")
    digest = compute_fingerprint(instructions, code.co_names, *signature, constants)
    return _CodeSummary(digest, tuple(dict.fromkeys(global_names)), tuple(dict.fromkeys(names)))


class _Hasher:
    """Functions, classes and instances can form cycles, so each is queued once and referenced by its queue index."""

    def __init__(self) -> None:
        self._tokens: list[tuple[Any, ...]] = []  # Scalars, and built-in containers of them.
        self._queue: list[Any] = []
        self._queue_indices: dict[int, int] = {}
        self._dtype_digests: dict[int, tuple[np.dtype, bytes]] = {}
        self._referrer = "the arguments"

    def compute_digest(self, value: Any) -> bytes:
        self._add_value(value)
        for item in self._queue:  # Grows during the iteration.
            self._referrer = getattr(item, "__qualname__", type(item).__qualname__)
            if isinstance(item, FunctionType):
                self._add_function(item)
            elif isinstance(item, type):
                self._add_class(item)
            else:
                self._add_value((type(item), vars(item)))
        return hashlib.sha256(marshal.dumps(self._tokens, _MARSHAL_VERSION)).digest()

    def _write_tokens(self, *tokens: Any) -> None:
        self._tokens.append(tokens)

    def _add_value(self, value: Any) -> None:
        value_type = type(value)
        if value_type in _SCALAR_TYPES or (value_type in (tuple, list) and _has_only_scalars(value)):
            self._write_tokens(value)
        elif id(value) in self._queue_indices:
            self._write_tokens("reference", self._queue_indices[id(value)])
        elif value_type is dict and _has_only_scalars((*value, *value.values())):
            self._write_tokens(value)
        elif isinstance(value, enum.Enum):
            self._add_value((value_type, value.name, value.value))
        elif isinstance(value, (tuple, list)):
            self._write_tokens(value_type.__name__, len(value))
            for item in value if value_type in (tuple, list) else (value_type, *value):
                self._add_value(item)
        elif value_type is dict:
            self._write_tokens("dict")
            self._add_value(list(value.items()))
        elif value_type in (set, frozenset):
            self._write_tokens("set", sorted(map(compute_fingerprint, value)))
        elif isinstance(value, np.dtype):
            self._write_tokens("dtype", self._compute_dtype_digest(value))
        elif isinstance(value, (np.ndarray, np.generic)) and not value.dtype.hasobject:
            self._write_tokens(
                value_type.__name__, self._compute_dtype_digest(value.dtype), value.shape, value.flags.c_contiguous
            )
            self._write_tokens(value.tobytes())
        elif value_type in _WRAPPER_ATTRIBUTES:
            self._add_value((value_type, *(getattr(value, name) for name in _WRAPPER_ATTRIBUTES[value_type])))
        elif isinstance(value, CodeType):
            self._write_tokens("code", _summarize_code(value).digest)
        elif hasattr(value_type, "get_fingerprint_source"):
            self._add_value((value_type.__name__, value.get_fingerprint_source()))
        else:
            self._add_reference(value)

    def _add_reference(self, value: Any) -> None:
        if isinstance(value, FunctionType):
            module_name = value.__globals__.get("__name__")  # `functools.wraps` overwrites `__module__`.
        else:
            module_name = (value if isinstance(value, type) else type(value)).__module__
        if _is_external(module_name):
            self._add_external(value, module_name)
        elif hasattr(value, "__dict__"):
            self._queue_indices[id(value)] = len(self._queue)
            self._queue.append(value)
            self._write_tokens("reference", self._queue_indices[id(value)])
        else:
            raise self._make_error(value)

    def _add_external(self, value: Any, module_name: Any) -> None:
        if isinstance(value, FunctionType) and value.__closure__:  # A decorator's result, which wraps other code.
            self._write_tokens(module_name, value.__code__.co_name)
            self._add_value(getattr(value, "__wrapped__", None) or [cell.cell_contents for cell in value.__closure__])
        elif isinstance(value, ModuleType) and _is_external(value.__name__):
            self._write_tokens("module", value.__name__)
        elif isinstance(value, (numba.types.Type, ir.Type, ir.Constant, np.ufunc)) or module_name == "typing":
            self._write_tokens(type(value).__name__, str(value))
        elif isinstance(value, type) or inspect.isroutine(value):
            self._write_tokens(module_name, getattr(value, "__module__", None), value.__qualname__)
            if not isinstance(owner := getattr(value, "__self__", None), ModuleType):
                self._add_value(owner)  # Of a built-in method, such as `table.get`.
        elif inspect.isdatadescriptor(value):  # A slot, or a named tuple's field.
            self._write_tokens(type(value).__name__)
        elif names := [name for name, member in vars(sys.modules[module_name]).items() if member is value]:
            self._write_tokens(module_name, names[0])  # A singleton, such as numba's `cpu_target`.
        else:
            raise self._make_error(value)

    def _add_function(self, function: FunctionType) -> None:
        digest, global_names, names = _summarize_code(function.__code__)
        self._write_tokens(digest)
        for attribute in (function.__defaults__, function.__kwdefaults__, vars(function)):
            self._add_value(attribute)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            if not name.startswith(("_type_", "__dataclass_type_")):  # A dataclass field's annotation.
                self._add_variable(cell.cell_contents, names)
        for name in global_names:
            if name in function.__globals__ and name != "__name__":  # Otherwise a built-in, or a class body's module.
                self._write_tokens(name)
                self._add_variable(function.__globals__[name], names)

    def _add_variable(self, value: Any, names: tuple[str, ...], parents: tuple[Any, ...] = ()) -> None:
        """Hashes `value`. A module contributes only those of its attributes that are in `names`."""
        if not isinstance(value, ModuleType) or _is_external(value.__name__):
            self._add_value(value)
        elif value not in parents:
            for name in filter(vars(value).__contains__, names):
                self._write_tokens(name)
                self._add_variable(vars(value)[name], names, (*parents, value))

    def _add_class(self, cls: type) -> None:
        self._add_value((cls.__name__, cls.__bases__))
        is_enum = issubclass(cls, enum.Enum)
        if issubclass(cls, enum.Enum):
            self._add_value({name: member.value for name, member in cls.__members__.items()})
        for name, member in vars(cls).items():
            is_method = isinstance(member, (FunctionType, property, staticmethod, classmethod))
            is_metadata = (is_enum or name.startswith("__")) and not is_method
            if not is_metadata and name not in _IGNORED_CLASS_ATTRIBUTES:
                self._add_value((name, member))

    def _compute_dtype_digest(self, dtype: Any) -> bytes:
        if id(dtype) not in self._dtype_digests:
            fields = [
                (name, field[1], self._compute_dtype_digest(field[0])) for name, field in (dtype.fields or {}).items()
            ]
            base = dtype.subdtype and self._compute_dtype_digest(dtype.base)
            layout = repr((dtype.str, dtype.shape, dtype.isalignedstruct, base, fields))
            self._dtype_digests[id(dtype)] = dtype, hashlib.sha256(layout.encode()).digest()
        return self._dtype_digests[id(dtype)][1]

    def _make_error(self, value: Any) -> TypeError:
        return TypeError(f"cannot fingerprint a value of type {type(value).__qualname__}, used by {self._referrer}")
