"""Exposes LLVM's generic vectors as numba values, so that one source compiles for AVX-512, AVX2 and NEON.

Vectors support `+`, `*`, `&`, `|`, `^`, `>>`, `!=` and `<`, with a vector or a scalar on the right. Comparisons return
masks, which support `&`, `|` and `^` with another mask. Floating-point operations are never fused or reordered. The
operations that differ between processors take their instructions from `vecatari.jit.isa`.
"""

import operator
from typing import Any, ClassVar

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from vecatari.jit.decorators import inline, intrinsic
from vecatari.jit.isa import ISA
from vecatari.jit.llvm_ir import BYTE, INT, WORD, call_llvm, concatenate_vectors, make_index_vector, split_vector
from vecatari.jit.pointers import get_element_pointer

TILE_SIZE = 8
"""The number of rows and of columns that `transpose_tile` transposes."""
INTERLEAVED_PLANES, INTERLEAVED_PIXELS = 16, 32
"""The numbers of planes and of pixels that `interleave_bytes` interleaves."""
GATHERED_BYTES, GATHER_GROUP_SIZE, GATHER_TABLE_SIZE = 16, 4, 16
"""The number of lanes that `gather_bytes` returns, of those that share a table, and of bytes in a table."""
GATHER_INDEX_BITS = 0x80808000
"""The bits that must be set in each index of `gather_bytes`. They clear the upper bytes of its lane."""


class Vector(types.Type):
    registrations: ClassVar[list[Any]] = []
    """The data model and the operators. Listing them here adds them to the fingerprint of kernels that use vectors."""

    def __init__(self, item: Any, count: int) -> None:
        self.item, self.count = item, count
        super().__init__(f"Vector({item}, {count})")

    @property
    def llvm_type(self) -> ir.VectorType:
        if self.item == types.float32:
            return ir.VectorType(ir.FloatType(), self.count)
        if self.item == types.float64:
            return ir.VectorType(ir.DoubleType(), self.count)
        if self.item == types.boolean:
            return ISA.get_mask_type(self.count)
        return ir.VectorType(ir.IntType(self.item.bitwidth), self.count)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, value_type: Vector) -> None:
        super().__init__(manager, value_type, value_type.llvm_type)


Vector.registrations.append(_VectorModel)


def _broadcast_scalar(context: Any, builder: Any, value: Any, value_type: Any, vector: Vector) -> Any:
    if isinstance(value_type, Vector):
        return value
    first = builder.insert_element(
        vector.llvm_type(None), context.cast(builder, value, value_type, vector.item), INT(0)
    )
    return builder.shuffle_vector(first, first, make_index_vector([0] * vector.count))


def _register_operator(
    function: Any, integer_operation: Any, float_operation: Any = None, *, is_comparison: bool = False
) -> None:
    def infer_result_type(left: Any, right: Any) -> Vector | None:
        if not isinstance(left, Vector):
            return None
        return Vector(types.boolean, left.count) if is_comparison else left

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = signature.args
        operation = float_operation if isinstance(left.item, types.Float) else integer_operation
        result = operation(builder, values[0], _broadcast_scalar(context, builder, values[1], right, left))
        return ISA.emit_mask(builder, result) if is_comparison else result

    type_callable(function)(lambda context: infer_result_type)
    lower_builtin(function, Vector, types.Any)(generate_code)
    Vector.registrations.append((function, infer_result_type, generate_code))


_register_operator(operator.add, ir.IRBuilder.add, ir.IRBuilder.fadd)
_register_operator(operator.mul, ir.IRBuilder.mul, ir.IRBuilder.fmul)
_register_operator(operator.and_, ir.IRBuilder.and_)
_register_operator(operator.or_, ir.IRBuilder.or_)
_register_operator(operator.xor, ir.IRBuilder.xor)
_register_operator(operator.rshift, ir.IRBuilder.lshr)
_register_operator(operator.ne, lambda builder, *values: builder.icmp_unsigned("!=", *values), is_comparison=True)
_register_operator(operator.lt, lambda builder, *values: builder.icmp_unsigned("<", *values), is_comparison=True)


def _get_vector_pointer(context: Any, builder: Any, value_type: Any, values: Any, vector: Vector) -> Any:
    pointer = get_element_pointer(context, builder, value_type, values[0], values[1], values[1].type(vector.count))
    return builder.bitcast(pointer, vector.llvm_type.as_pointer())


@intrinsic(prefer_literal=True)
def load(typing_context: Any, array: Any, index: Any, count: Any) -> Any:
    """Returns `array[index:index + count]` as a vector. `count` must be a compile-time constant."""
    vector = Vector(array.dtype, count.literal_value)

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_get_vector_pointer(context, builder, array, values, vector), align=1)

    return vector(array, types.int64, count), generate_code


@intrinsic
def store(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _get_vector_pointer(context, builder, array, values, vector), align=1)

    return types.none(array, types.int64, vector), generate_code


@intrinsic
def store_non_temporal(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    """Like `store`, but bypasses the cache. The address must be a multiple of the vector's size.

    Other threads are sure to see the stored values only after `fence_stores`.
    """

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _get_vector_pointer(context, builder, array, values, vector)
        instruction = builder.store(values[2], pointer, align=vector.count * vector.item.bitwidth // 8)
        instruction.set_metadata("nontemporal", builder.module.add_metadata([INT(1)]))

    return types.none(array, types.int64, vector), generate_code


@intrinsic
def fence_stores(typing_context: Any) -> Any:
    """Orders earlier non-temporal stores before all later stores."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.fence("seq_cst")

    return types.none(), generate_code


@intrinsic(prefer_literal=True)
def splat(typing_context: Any, value: Any, dtype: Any, count: Any) -> Any:
    """Returns a vector of `count` lanes of `dtype`, each equal to `value`."""
    vector = Vector(dtype.dtype, count.literal_value)

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _broadcast_scalar(context, builder, values[0], value, vector)

    return vector(value, dtype, count), generate_code


@intrinsic
def select(typing_context: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """Returns `if_true` in the lanes where `mask` is set, and `if_false` in the others."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        true_lanes = _broadcast_scalar(context, builder, values[1], if_true, if_false)
        return ISA.emit_select(builder, values[0], true_lanes, values[2])

    return if_false(mask, if_true, if_false), generate_code


@inline
def maximum(left: Any, right: Any) -> Any:
    return select(left < right, right, left)


@intrinsic
def mask_to_bits(typing_context: Any, mask: Any) -> Any:
    """Returns `mask` as an integer, with its first lane in bit 0."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(ISA.emit_mask_bits(builder, values[0]), WORD)

    return types.int64(mask), generate_code


@intrinsic
def is_any_set(typing_context: Any, mask: Any) -> Any:
    """Returns whether any lane of `mask` is set. On Arm, this takes fewer instructions than `mask_to_bits`."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return ISA.emit_any_lane(builder, values[0])

    return types.boolean(mask), generate_code


@intrinsic
def repeat_lanes_4x(typing_context: Any, mask: Any) -> Any:
    """Returns a mask in which each lane of `mask` is repeated four times."""
    result = Vector(types.boolean, 4 * mask.count)

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = builder.sext(values[0], ir.VectorType(INT, mask.count))
        narrow = builder.bitcast(wide, ir.VectorType(BYTE, result.count))
        return ISA.emit_mask(builder, builder.icmp_signed("<", narrow, narrow.type(None)))

    return result(mask), generate_code


@intrinsic
def convert(typing_context: Any, vector: Any, dtype: Any) -> Any:
    """Converts each lane of `vector` to `dtype`. A float is truncated, and a uint8 must not convert to a float."""
    result = Vector(dtype.dtype, vector.count)

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[0]
        if result == vector:
            return value
        if isinstance(result.item, types.Float):
            return ISA.emit_float_conversion(builder, value, result.llvm_type)
        if isinstance(vector.item, types.Float):
            return builder.fptosi(value, result.llvm_type)
        return (builder.zext if result.item.bitwidth > vector.item.bitwidth else builder.trunc)(value, result.llvm_type)

    return result(vector, dtype), generate_code


@intrinsic
def round_half_even(typing_context: Any, vector: Any) -> Any:
    """Rounds each lane of `vector`, which holds float32s, to an integral value."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_llvm(builder, f"llvm.rint.v{vector.count}f32", values[0].type, values[0])

    return vector(vector), generate_code


@intrinsic
def look_up_bytes(typing_context: Any, table: Any, indices: Any) -> Any:
    """Returns the entries of `table`, a vector of 128 bytes, at the 32 `indices`, which must be below 128."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return ISA.emit_byte_lookup(builder, *values)

    return indices(table, indices), generate_code


@intrinsic
def gather_bytes(typing_context: Any, array: Any, start: Any, table_starts: Any, indices: Any) -> Any:
    """Returns GATHERED_BYTES bytes of `array` as int32. `table_starts` and `indices` are vectors of int32.

    Lane i is `array[start + table_starts[i // GATHER_GROUP_SIZE] + indices[i] - GATHER_INDEX_BITS]`. The last two
    terms must differ by less than GATHER_TABLE_SIZE, and that many bytes must be readable from each table's start.
    """
    table_type = Vector(types.uint8, GATHER_TABLE_SIZE)

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        tables = []
        for group in range(table_starts.count):
            offset = builder.add(values[1], builder.zext(builder.extract_element(values[2], INT(group)), WORD))
            pointer = _get_vector_pointer(context, builder, array, (values[0], offset), table_type)
            tables.append(builder.load(pointer, align=1))
        index_bytes = builder.bitcast(values[3], ir.VectorType(BYTE, 4 * GATHERED_BYTES))
        halves = [
            ISA.emit_byte_shuffle(builder, concatenate_vectors(builder, [low, high]), half)
            for low, high, half in zip(tables[::2], tables[1::2], split_vector(builder, index_bytes, 32), strict=True)
        ]
        return builder.bitcast(concatenate_vectors(builder, halves), indices.llvm_type)

    return indices(array, types.int64, table_starts, indices), generate_code


def _transpose_halves(builder: Any, rows: list[Any]) -> list[Any]:
    """Emits the transposition of two square matrices, whose rows are the low and the high halves of `rows`.

    With vectors of 32 bytes, each shuffle is one instruction that interleaves two registers.
    """
    size = len(rows)
    masks = [
        make_index_vector(half + start + lane // 2 + lane % 2 * 2 * size for half in (0, size) for lane in range(size))
        for start in (0, size // 2)
    ]
    for _ in range(size.bit_length() - 1):
        rows = [
            builder.shuffle_vector(rows[index], rows[index + size // 2], mask)
            for index in range(size // 2)
            for mask in masks
        ]
    return rows


@intrinsic
def transpose_tile(
    typing_context: Any,
    target: Any,
    target_index: Any,
    target_pitch: Any,
    source: Any,
    source_index: Any,
    source_pitch: Any,
) -> Any:
    """Copies a square of TILE_SIZE rows of 32-bit items from `source` to `target`, transposed.

    In each array, the first row starts at the index, and the pitch is the number of items from one row to the next.
    """
    half_size = TILE_SIZE // 2
    half_row_type, row_type = Vector(source.dtype, half_size), Vector(target.dtype, TILE_SIZE)

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def get_pointer(array_type: Any, matrix: Any, row: int, column: int, vector: Vector) -> Any:
            array, start, pitch = matrix
            index = builder.add(builder.add(start, builder.mul(pitch, pitch.type(row))), pitch.type(column))
            return _get_vector_pointer(context, builder, array_type, (array, index), vector)

        for column in (0, half_size):
            halves = [
                builder.load(get_pointer(source, values[3:], row, column, half_row_type), align=1)
                for row in range(TILE_SIZE)
            ]
            rows = [
                builder.shuffle_vector(halves[row], halves[row + half_size], make_index_vector(range(TILE_SIZE)))
                for row in range(half_size)
            ]
            for row, vector in enumerate(_transpose_halves(builder, rows), column):
                builder.store(vector, get_pointer(target, values[:3], row, 0, row_type), align=1)

    return types.none(target, types.int64, types.int64, source, types.int64, types.int64), generate_code


@intrinsic
def interleave_bytes(
    typing_context: Any,
    target: Any,
    target_index: Any,
    target_pitch: Any,
    source: Any,
    source_index: Any,
    plane_offsets: Any,
) -> Any:
    """Sets `target[target_index + i * target_pitch + j]` to `source[plane_offsets[j] + source_index + i]`.

    Here i is less than INTERLEAVED_PIXELS, and j less than INTERLEAVED_PLANES, the size of the vector `plane_offsets`.
    The pixels are written in order, so with a smaller `target_pitch` each overwrites the excess of the previous one.
    """
    plane_type, pixel_type = Vector(types.uint8, INTERLEAVED_PIXELS), Vector(types.uint8, INTERLEAVED_PLANES)

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target_array, index, pitch, source_array, source_start, offsets = values
        planes = []
        for plane in range(INTERLEAVED_PLANES):
            start = builder.add(source_start, builder.extract_element(offsets, INT(plane)))
            pointer = _get_vector_pointer(context, builder, source, (source_array, start), plane_type)
            planes.append(builder.load(pointer, align=1))
        pixel_pairs = _transpose_halves(builder, planes)
        for first_lane in (0, INTERLEAVED_PLANES):
            lanes = make_index_vector(range(first_lane, first_lane + INTERLEAVED_PLANES))
            for pair in pixel_pairs:
                pointer = _get_vector_pointer(context, builder, target, (target_array, index), pixel_type)
                builder.store(builder.shuffle_vector(pair, pair, lanes), pointer, align=1)
                index = builder.add(index, pitch)

    return types.none(target, types.int64, types.int64, source, types.int64, plane_offsets), generate_code
