"""Allocates memory in Python, and lets kernels access it by address."""

import ctypes
import math
import weakref
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from vecatari.jit.decorators import intrinsic, struct
from vecatari.jit.isa import ISA
from vecatari.jit.once import build_once

# The types of kernels' parameters. numba infers the real types, so these names only document them.
Address: TypeAlias = int
Array: TypeAlias = Any
"""A one-dimensional array inside a kernel."""
Struct: TypeAlias = Any
"""A reference to a struct inside a kernel. Each struct has an alias of its own, beside its dtype."""

CACHE_LINE: int = ISA.CACHE_LINE
_GUARD = b"\xa5" * CACHE_LINE
_live_guards: dict[int, tuple[memoryview, memoryview]] = {}
_guard_overwritten = False

BUFFER = struct(address=np.int64, size=np.int64)
"""A reference to an array whose length is set at run time. Bounds checks use `size`, which is in bytes."""


def allocate(shape: int | tuple[int, ...], dtype: Any = np.uint8) -> Any:
    """Returns a zeroed array that is aligned to a cache line and has one line of guard bytes on each side."""
    size = math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
    block = np.zeros(size + 3 * CACHE_LINE, np.uint8)
    start = CACHE_LINE + -get_array_address(block) % CACHE_LINE
    memory, end = block.data, start + size
    guards = memory[start - CACHE_LINE : start], memory[end : end + CACHE_LINE]
    guards[0][:] = guards[1][:] = _GUARD
    # Its base is a memoryview, so NumPy makes `array` the base of every view, and the finalizer runs after the last.
    array = np.frombuffer(memory[start:end], np.uint8)
    _live_guards[id(block)] = guards
    weakref.finalize(array, _release_guards, id(block)).atexit = False
    return array.view(dtype).reshape(shape)


def are_guards_intact() -> bool:
    """Returns True if no guard was overwritten since the previous call, including those of freed allocations."""
    global _guard_overwritten
    for guards in _live_guards.copy().values():
        _check_guards(guards)
    intact, _guard_overwritten = not _guard_overwritten, False
    return intact


def _release_guards(block_id: int) -> None:
    _check_guards(_live_guards.pop(block_id))


def _check_guards(guards: tuple[memoryview, memoryview]) -> None:
    """Records and repairs an overwritten guard, so that each write is reported once."""
    global _guard_overwritten
    for guard in guards:
        if guard.tobytes() != _GUARD:
            _guard_overwritten = True
            guard[:] = _GUARD


def get_array_address(array: np.ndarray) -> int:
    return array.ctypes.data


def get_row_addresses(array: np.ndarray) -> np.ndarray:
    """Returns the address of each item along the first axis of `array`."""
    return get_array_address(array) + array.strides[0] * np.arange(len(array), dtype=np.int64)


def describe_buffer(array: np.ndarray) -> tuple[int, int]:
    """Returns the `BUFFER` value that refers to `array`. The caller must keep `array` alive."""
    return get_array_address(array), array.nbytes


@build_once
def get_field_offset(dtype: np.dtype, path: str) -> int:
    """Returns the byte offset in the struct `dtype` of a dotted `path`, such as "machine.cpu.pc"."""
    name, _, subpath = path.partition(".")
    assert dtype.fields
    field_dtype, offset = dtype.fields[name][:2]
    return offset + (get_field_offset(field_dtype, subpath) if subpath else 0)


def view_struct(address: int, dtype: np.dtype) -> Any:
    """Returns a NumPy view of the struct at `address`. The memory must outlive the view."""
    return np.frombuffer(memoryview((ctypes.c_char * dtype.itemsize).from_address(int(address))), dtype)[0]


@intrinsic
def as_struct(typing_context: Any, address: Any, dtype: Any) -> Any:
    """Casts `address` to a reference to a struct of type `dtype`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(dtype.dtype))

    return dtype.dtype(types.int64, dtype), generate_code


def _make_array(context: Any, builder: Any, array_type: Any, address: Any, size: Any) -> Any:
    array = context.make_array(array_type)(context, builder)
    item_size = cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(array_type.dtype)))
    data = (builder.bitcast if address.type.is_pointer else builder.inttoptr)(address, array.data.type)
    shape = [builder.udiv(size, item_size)]
    context.populate_array(array, data=data, shape=shape, strides=[item_size], itemsize=item_size, meminfo=None)
    return array._getvalue()


@intrinsic
def view_array(typing_context: Any, address: Any, size: Any, dtype: Any) -> Any:
    """Returns the `size` bytes at `address` as an array of `dtype`."""
    array_type = types.Array(dtype.dtype, 1, "C")

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _make_array(context, builder, array_type, *arguments[:2])

    return array_type(types.int64, types.int64, dtype), generate_code


@intrinsic
def as_array(typing_context: Any, buffer: Any, dtype: Any) -> Any:
    """Returns the memory that `buffer`, a `BUFFER`, refers to as an array of `dtype`."""
    array_type = types.Array(dtype.dtype, 1, "C")

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        fields = [
            cgutils.get_record_member(builder, arguments[0], buffer.offset(name), cgutils.intp_t)
            for name in buffer.fields
        ]
        return _make_array(context, builder, array_type, *map(builder.load, fields))

    return array_type(buffer, dtype), generate_code


@intrinsic(prefer_literal=True)
def allocate_on_stack(typing_context: Any, length: Any, dtype: Any) -> Any:
    """Returns an uninitialized array on the stack. `length` must be a compile-time constant."""
    array_type = types.Array(dtype.dtype, 1, "C")

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        size = length.literal_value * array_type.dtype.bitwidth // 8
        stack_memory = cgutils.alloca_once(builder, ir.IntType(8), size)
        stack_memory.align = CACHE_LINE
        return _make_array(context, builder, array_type, stack_memory, cgutils.intp_t(size))

    return array_type(length, dtype), generate_code


@intrinsic
def get_address(typing_context: Any, value: Any) -> Any:
    """Returns the address of `value`, a struct or an array."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_struct = isinstance(value, types.Record)
        pointer = arguments[0] if is_struct else context.make_array(value)(context, builder, arguments[0]).data
        return builder.ptrtoint(pointer, cgutils.intp_t)

    return types.int64(value), generate_code


def get_element_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any, count: Any) -> Any:
    """Emits a pointer to `array[index]`. With bounds checks enabled, verifies that `count` items fit."""
    fields = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        end = builder.add(index, count)
        out_of_bounds = [builder.icmp_unsigned(">", value, fields.nitems) for value in (index, count, end)]
        with builder.if_then(builder.or_(builder.or_(out_of_bounds[0], out_of_bounds[1]), out_of_bounds[2])):
            context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))
    return builder.gep(fields.data, [index])


@intrinsic
def copy_items(typing_context: Any, target: Any, target_index: Any, source: Any, source_index: Any, count: Any) -> Any:
    """Copies `count` items from `source` to `target`, which must have the same dtype and must not overlap."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        item_count = arguments[4]
        target_pointer = get_element_pointer(context, builder, target, arguments[0], arguments[1], item_count)
        source_pointer = get_element_pointer(context, builder, source, arguments[2], arguments[3], item_count)
        cgutils.raw_memcpy(
            builder, target_pointer, source_pointer, item_count, context.get_abi_sizeof(source_pointer.type.pointee)
        )

    return numba.none(target, types.int64, source, types.int64, types.int64), generate_code


@intrinsic
def fill_bytes(typing_context: Any, target: Any, target_index: Any, count: Any, byte: Any) -> Any:
    """Sets every byte of `count` items of `target`, starting at `target_index`, to `byte`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        destination = get_element_pointer(context, builder, target, *arguments[:3])
        size = builder.mul(arguments[2], cgutils.intp_t(target.dtype.bitwidth // 8))
        cgutils.memset(builder, destination, size, builder.trunc(arguments[3], ir.IntType(8)))

    return numba.none(target, types.int64, types.int64, types.int64), generate_code


@intrinsic
def zero_struct(typing_context: Any, value: Any) -> Any:
    """Sets every byte of the struct `value` to 0."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cgutils.memset(builder, arguments[0], cgutils.intp_t(value.size), 0)

    return numba.none(value), generate_code
