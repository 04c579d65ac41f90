"""Composites the objects of a line state into pixels, and writes the pixels of a span to a screen.

A span is a range of beam positions in which the line state is constant. It is drawn in *chunks*, which are the five
vectors of pixels in a row. A chunk is composited once for all rows of the span.
"""

import numpy as np

from vecatari.engines.native.line_state import (
    BK_COLOR,
    BL,
    BLANKED,
    M0,
    M1,
    MODE,
    P0,
    P0_COLOR,
    P1,
    P1_COLOR,
    PF,
    PF_COLOR,
    PRIORITY,
    SCORE,
)
from vecatari.engines.native.tia import patterns
from vecatari.engines.native.tia.patterns import CELL_WIDTH, CELLS_PER_CHUNK, VectorValue
from vecatari.hardware.constants import SCREEN_WIDTH
from vecatari.hardware.framebuffer import ROW_CHUNK_SIZE, Screen
from vecatari.hardware.tia_registers import CLOCKS_PER_LINE, HBLANK, HMOVE_BLANK
from vecatari.jit import inline, noinline, to_int64
from vecatari.jit.intrinsics import count_trailing_zeros
from vecatari.jit.pointers import Array, Struct, allocate_on_stack
from vecatari.jit.simd import is_any_set, load, select, splat, store

_LEFT_CELLS = (1 << 20) - 1
# For each color clock from one line before a row to one line after it, the cells of the row that start before it.
_STARTED_CELLS = (
    np.arange(-CLOCKS_PER_LINE, 2 * CLOCKS_PER_LINE + 1)[:, None] > HBLANK + np.arange(0, SCREEN_WIDTH, CELL_WIDTH)
) @ (1 << np.arange(SCREEN_WIDTH // CELL_WIDTH, dtype=np.int64))
_LANE_MASKS = np.repeat(np.array([0, 0xFF, 0], np.uint8), ROW_CHUNK_SIZE)


@inline
def draw_span(line_state: Array, start_beam: int, end_beam: int, cells: int, log: Struct, screen: Screen) -> None:
    """Draws the span's pixels in each chunk that has one of the playfield cells in the bit mask `cells`.

    `log` provides the HMOVE blanks. A chunk is marked dirty only if one of its pixels changes.
    """
    first_row = to_int64(np.uint32(start_beam) // np.uint32(CLOCKS_PER_LINE))
    start_clock = start_beam - first_row * CLOCKS_PER_LINE
    end_clock = min(end_beam - first_row * CLOCKS_PER_LINE, 2 * CLOCKS_PER_LINE)
    first_row_cells = _get_started_cells(end_clock) & ~_get_started_cells(start_clock - CELL_WIDTH + 1)
    cells &= first_row_cells | _get_started_cells(end_clock - CLOCKS_PER_LINE)
    if cells:
        _draw_chunks(line_state, first_row, start_beam, end_beam, cells, log, screen)


@inline
def _get_started_cells(clock: int) -> int:
    return _STARTED_CELLS[np.uint64(clock + CLOCKS_PER_LINE)]


@noinline
def _draw_chunks(
    line_state: Array, first_row: int, start_beam: int, end_beam: int, cells: int, log: Struct, screen: Screen
) -> None:
    while cells:
        first_cell = count_trailing_zeros(cells) & -CELLS_PER_CHUNK
        cells &= -1 << first_cell + CELLS_PER_CHUNK
        x, chunk_bit = first_cell * CELL_WIDTH, 2 << first_cell // CELLS_PER_CHUNK
        pixels = _composite_chunk(line_state, x)
        row = first_row + (first_row * CLOCKS_PER_LINE + HBLANK + x + ROW_CHUNK_SIZE <= start_beam)
        chunk_beam, blank_width = row * CLOCKS_PER_LINE + HBLANK + x, 0 if x else HMOVE_BLANK
        unscanned_lanes = _get_leading_lanes(max(start_beam - chunk_beam, 0))
        while chunk_beam < end_beam:
            old_pixels = load(screen.pixels, row * SCREEN_WIDTH + x, ROW_CHUNK_SIZE)
            new_pixels = pixels & _get_trailing_lanes(blank_width * log.hmove_blank_rows[np.uint64(row)])
            scanned_lanes = _get_leading_lanes(min(end_beam - chunk_beam, ROW_CHUNK_SIZE)) ^ unscanned_lanes
            changed_bits = (old_pixels ^ new_pixels) & scanned_lanes
            store(screen.pixels, row * SCREEN_WIDTH + x, old_pixels ^ changed_bits)
            screen.dirty_rows[np.uint64(row)] |= chunk_bit * is_any_set(changed_bits != 0)
            row, chunk_beam, unscanned_lanes = row + 1, chunk_beam + CLOCKS_PER_LINE, unscanned_lanes & 0


@inline
def _get_leading_lanes(lane_count: int) -> VectorValue:
    """Returns a chunk with 0xFF in its first `lane_count` lanes, and 0 in the others."""
    return load(_LANE_MASKS, 2 * ROW_CHUNK_SIZE - lane_count, ROW_CHUNK_SIZE)


@inline
def _get_trailing_lanes(first_lane: int) -> VectorValue:
    """Returns a chunk with 0xFF in the lanes from `first_lane`, and 0 in the others."""
    return load(_LANE_MASKS, ROW_CHUNK_SIZE - first_lane, ROW_CHUNK_SIZE)


@inline
def get_pixel_color(line_state: Array, x: int) -> int:
    """Returns the palette index that `line_state` gives to pixel `x`, which is the first of a cell."""
    pixels = allocate_on_stack(ROW_CHUNK_SIZE, np.uint8)
    store(pixels, 0, _composite_chunk(line_state, x))
    return to_int64(pixels[0])


@inline
def _composite_chunk(line_state: Array, x: int) -> VectorValue:
    """Returns the palette indices of the ROW_CHUNK_SIZE pixels from `x`."""
    p0, p1, m0, m1 = line_state[P0], line_state[P1], line_state[M0], line_state[M1]
    ball, playfield, mode = line_state[BL], line_state[PF], line_state[MODE]
    p0_pixels = p1_pixels = ball_pixels = splat(0, np.uint8, ROW_CHUNK_SIZE)
    if p0 | p1:
        p0_pixels, p1_pixels = patterns.get_object_pixels(p0, x), patterns.get_object_pixels(p1, x)
    if m0 | m1 | ball:
        p0_pixels = p0_pixels | patterns.get_object_pixels(m0, x)
        p1_pixels = p1_pixels | patterns.get_object_pixels(m1, x)
        ball_pixels = patterns.get_object_pixels(ball, x)
    p0_layer, p1_layer = p0_pixels != 0, p1_pixels != 0
    playfield_layer = (ball_pixels != 0) | patterns.get_playfield_mask(playfield, x)
    pixels = select(playfield_layer, line_state[PF_COLOR], splat(line_state[BK_COLOR], np.uint8, ROW_CHUNK_SIZE))
    pixels = select(p0_layer, line_state[P0_COLOR], select(p1_layer, line_state[P1_COLOR], pixels))
    if not mode | line_state[BLANKED]:
        return pixels
    if line_state[BLANKED]:
        return pixels & 0
    if mode & PRIORITY and p0 | p1 | m0 | m1 | ball:  # ALE's fast path for a playfield alone ignores the priority bit.
        return select(playfield_layer, line_state[PF_COLOR], pixels)
    if mode & SCORE:  # Each half of the playfield takes a player's color and priority.
        pixels = select(patterns.get_playfield_mask(playfield & ~_LEFT_CELLS, x), line_state[P1_COLOR], pixels)
        return select(p0_layer | patterns.get_playfield_mask(playfield & _LEFT_CELLS, x), line_state[P0_COLOR], pixels)
    return pixels
