"""Resizes the source lines of a strip horizontally, by one of two methods.

If the taps of adjacent output columns lie close together, byte shuffles gather one tap of every column into a vector.
Otherwise several lines are transposed so that a vector holds one column, which works at any ratio of sizes.
"""

import numpy as np

from vecatari.jit import inline, noinline, to_int64
from vecatari.jit.pointers import Array, allocate_on_stack, as_array, get_address, view_array
from vecatari.jit.simd import TILE_SIZE, convert, gather_bytes, load, splat, store, transpose_tile
from vecatari.preprocessing.structs import COMMON_TAP_COUNT, MAX_STRIP_WIDTH, STRIP, Arithmetic, Stage, Workspace

_STRIP_TILE_ITEMS = MAX_STRIP_WIDTH * TILE_SIZE
_TABLE_COUNT = STRIP["table_starts"].shape[0]


@noinline
def resize_horizontal(stage: Stage, strip_index: int, line_count: int, workspace: Workspace) -> None:
    """Resizes `line_count` of `workspace.source_lines` into `workspace.resized_lines`."""
    float_lines = as_array(workspace.resized_lines, np.float32)
    integer_lines = as_array(workspace.resized_lines, np.int32)
    is_float, tap_count = stage.arithmetic == Arithmetic.FLOAT, stage.column_tap_count
    if not stage.gathers_columns:
        _resize_by_transposition(stage, strip_index, line_count, workspace)
    elif is_float and tap_count == COMMON_TAP_COUNT:
        _resize_by_gathering(stage, strip_index, line_count, COMMON_TAP_COUNT, float_lines, workspace)
    elif is_float:
        _resize_by_gathering(stage, strip_index, line_count, tap_count, float_lines, workspace)
    else:
        _resize_by_gathering(stage, strip_index, line_count, tap_count, integer_lines, workspace)
    if not is_float:
        bias, shift = stage.horizontal_bias, stage.horizontal_shift
        for offset in range(0, line_count * MAX_STRIP_WIDTH, MAX_STRIP_WIDTH):
            store(integer_lines, offset, (load(integer_lines, offset, MAX_STRIP_WIDTH) + bias) >> shift)


@inline
def _resize_by_gathering(
    stage: Stage, strip_index: int, line_count: int, tap_count: int, resized_lines: Array, workspace: Workspace
) -> None:
    lines, window_width, dtype = as_array(workspace.source_lines, np.uint8), stage.window_width, resized_lines.dtype
    indices, weights = as_array(stage.window_columns, np.int32), as_array(stage.column_weights, dtype)
    table_starts = load(as_array(stage.strips, STRIP)[np.uint64(strip_index)].table_starts, 0, _TABLE_COUNT)
    first_offset = strip_index * tap_count * MAX_STRIP_WIDTH
    first_indices = load(indices, first_offset, MAX_STRIP_WIDTH)
    first_weights = load(weights, first_offset, MAX_STRIP_WIDTH)
    for line in range(line_count):
        total = convert(gather_bytes(lines, line * window_width, table_starts, first_indices), dtype) * first_weights
        for tap in range(1, tap_count):
            offset = first_offset + tap * MAX_STRIP_WIDTH
            pixels = gather_bytes(lines, line * window_width, table_starts, load(indices, offset, MAX_STRIP_WIDTH))
            total = total + convert(pixels, dtype) * load(weights, offset, MAX_STRIP_WIDTH)
        store(resized_lines, line * MAX_STRIP_WIDTH, total)


@noinline
def _resize_by_transposition(stage: Stage, strip_index: int, line_count: int, workspace: Workspace) -> None:
    sums = allocate_on_stack(_STRIP_TILE_ITEMS, np.int32)
    resized_lines = as_array(workspace.resized_lines, np.int32)
    for first_line in range(0, line_count, TILE_SIZE):
        if stage.arithmetic == Arithmetic.FLOAT:
            float_columns = as_array(workspace.columns, np.float32)
            _transpose_lines(stage, first_line, float_columns, workspace)
            _sum_columns(stage, strip_index, float_columns, view_array(get_address(sums), 4 * len(sums), np.float32))
        else:
            integer_columns = as_array(workspace.columns, np.int32)
            _transpose_lines(stage, first_line, integer_columns, workspace)
            _sum_columns(stage, strip_index, integer_columns, sums)
        for x in range(0, MAX_STRIP_WIDTH, TILE_SIZE):
            target_index = first_line * MAX_STRIP_WIDTH + x
            transpose_tile(resized_lines, target_index, MAX_STRIP_WIDTH, sums, x * TILE_SIZE, TILE_SIZE)


@inline
def _transpose_lines(stage: Stage, first_line: int, columns: Array, workspace: Workspace) -> None:
    """Writes TILE_SIZE source lines to `columns`, by column. It transposes words of 4 pixels, and then splits them."""
    words, pitch = as_array(workspace.source_lines, np.int32), stage.window_width >> 2
    for first_word in range(0, pitch, TILE_SIZE):
        tile = allocate_on_stack(_STRIP_TILE_ITEMS, np.int32)
        transpose_tile(tile, 0, TILE_SIZE, words, first_line * pitch + first_word, pitch)
        for word in range(TILE_SIZE):
            packed = load(tile, word * TILE_SIZE, TILE_SIZE)
            for byte in range(4):
                column = 4 * (first_word + word) + byte
                store(columns, column * TILE_SIZE, convert(packed >> 8 * byte & 0xFF, columns.dtype))


@inline
def _sum_columns(stage: Stage, strip_index: int, columns: Array, sums: Array) -> None:
    """Writes the weighted sums of `columns` for each output column of a strip to `sums`, which has the same dtype."""
    window_columns, weights = as_array(stage.window_columns, np.uint32), as_array(stage.column_weights, columns.dtype)
    tap_count = stage.column_tap_count
    for x in range(stage.strip_width):
        total, first_tap = splat(0, columns.dtype, TILE_SIZE), (strip_index * stage.strip_width + x) * tap_count
        for tap in range(first_tap, first_tap + tap_count):
            column = load(columns, to_int64(window_columns[np.uint64(tap)]) * TILE_SIZE, TILE_SIZE)
            total = total + column * weights[np.uint64(tap)]
        store(sums, x * TILE_SIZE, total)
