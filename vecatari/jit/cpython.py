"""Exposes an export as a CPython built-in function, which kernels implement on Python objects.

A call through ctypes takes several microseconds when its code is not in the cache. A built-in function takes a small
fraction of that, and can read NumPy arrays' addresses itself.
"""

import ctypes
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from vecatari.jit.decorators import struct
from vecatari.jit.library import Export
from vecatari.jit.once import build_once
from vecatari.jit.pointers import Struct

NDARRAY = struct(
    header=(np.uint8, object.__basicsize__ - 8),
    type=np.int64,
    data=np.int64,
    ndim=np.int32,
    shape=np.int64,
    strides=np.int64,
    base=np.int64,
    dtype=np.int64,
)
"""The leading fields of an ndarray object, which are part of NumPy's ABI. Every object has the first two."""
Ndarray: TypeAlias = Struct

PYTHON_API = struct(
    PyLong_FromLongLong=np.int64,
    PyEval_SaveThread=np.int64,
    PyEval_RestoreThread=np.int64,
    ndarray_type=np.int64,
    int32_dtype=np.int64,
    int64_dtype=np.int64,
)
"""The addresses of the C functions and the objects that such kernels need."""

_METH_FASTCALL = 0x80


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_create_function = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


def get_api_address(name: str) -> int:
    """Returns the address of the function `name` of CPython's C API."""
    return ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0


def describe_python_api() -> tuple[int, ...]:
    """Returns the value of a PYTHON_API struct."""
    functions = [get_api_address(name) for name in PYTHON_API.names or () if name.startswith("Py")]
    return (*functions, id(np.ndarray), id(np.dtype(np.int32)), id(np.dtype(np.int64)))


def create_builtin(export: Export, bound_array: np.ndarray) -> Callable[..., Any]:
    """Returns a function that calls `export(bound_array, arguments, argument_count)` with the GIL held.

    `arguments` is the address of an array of object pointers. The export returns a new reference.
    """
    return _create_function(ctypes.addressof(_define_method(export)), bound_array, None)


@build_once  # A definition must outlive its functions.
def _define_method(export: Export) -> _MethodDefinition:
    return _MethodDefinition(export.symbol.encode(), export.address, _METH_FASTCALL, None)
