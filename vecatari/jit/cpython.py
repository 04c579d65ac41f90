"""Exposes an export as a CPython built-in function, which kernels implement on Python objects.

A call through ctypes takes several microseconds when its code is not in the cache. A built-in function takes a small
fraction of that, and can read NumPy arrays' addresses itself.
"""

import ctypes
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from vecatari.jit.decorators import inline, struct
from vecatari.jit.intrinsics import call_address
from vecatari.jit.library import Export
from vecatari.jit.once import build_once
from vecatari.jit.pointers import Address, Struct, allocate_on_stack, as_struct, get_address, view_array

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
    PyLong_AsLongLong=np.int64,
    PyLong_FromLongLong=np.int64,
    PyEval_SaveThread=np.int64,
    PyEval_RestoreThread=np.int64,
    PyDict_New=np.int64,
    PyDict_SetItem=np.int64,
    Py_IncRef=np.int64,
    Py_DecRef=np.int64,
    perf_counter=np.int64,
    array_zeros=np.int64,
    array_empty=np.int64,
    none=np.int64,
    ndarray_type=np.int64,
    int32_dtype=np.int64,
    int64_dtype=np.int64,
)
"""The addresses of the C functions and the objects that such kernels need."""

_METH_FASTCALL = 0x80
_NUMPY_API_INDICES = 183, 184  # PyArray_Zeros and PyArray_Empty, in the table that is part of NumPy's ABI.


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


# CPython's own locks work without the GIL on every platform, so kernels can sleep on them.
allocate_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_create_function = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)
_open_capsule = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_int64), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def get_api_address(name: str) -> int:
    """Returns the address of the function `name` of CPython's C API."""
    return ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0


@build_once
def describe_python_api() -> tuple[int, ...]:
    """Returns the value of a PYTHON_API struct."""
    functions = [get_api_address(name) for name in PYTHON_API.names or () if name.startswith("Py")]
    perf_counter = "PyTime_PerfCounterRaw" if sys.version_info >= (3, 13) else "_PyTime_GetPerfCounter"
    objects = None, np.ndarray, np.dtype(np.int32), np.dtype(np.int64)
    numpy_api = _open_capsule(np.frombuffer.__self__._ARRAY_API, None)  # type: ignore[attr-defined]
    functions += [get_api_address(perf_counter), *(numpy_api[index] for index in _NUMPY_API_INDICES)]
    return (*functions, *map(id, objects))


@inline
def read_perf_counter(python: Struct) -> float:
    """Returns `time.perf_counter()` without the GIL. From CPython 3.13, the result is an output parameter."""
    nanoseconds = allocate_on_stack(1, np.int64)
    nanoseconds[0] = 0
    return (call_address(python.perf_counter, (get_address(nanoseconds),)) + nanoseconds[0]) * 1e-9


@inline
def get_int_argument(python: Struct, arguments: Address, index: int) -> int:
    return call_address(python.PyLong_AsLongLong, (get_address(get_argument(arguments, index)),))


@inline
def get_length(array: Ndarray) -> int:
    return view_array(array.shape, 8, np.int64)[0]


@inline
def get_argument(arguments: Address, index: int) -> Ndarray:
    """Returns an argument of a built-in function. Unless it is an ndarray, only its address and `type` are valid."""
    return as_struct(view_array(arguments + 8 * index, 8, np.int64)[0], NDARRAY)


def create_builtin(export: Export, bound_array: np.ndarray) -> Callable[..., Any]:
    """Returns a function that calls `export(bound_array, arguments, argument_count)` with the GIL held.

    `arguments` is the address of an array of object pointers. The export returns a new reference.
    """
    return _create_function(ctypes.addressof(_define_method(export)), bound_array, None)


@build_once  # A definition must outlive its functions.
def _define_method(export: Export) -> _MethodDefinition:
    return _MethodDefinition(export.symbol.encode(), export.address, _METH_FASTCALL, None)
