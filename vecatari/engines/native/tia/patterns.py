"""Computes the pixels and the playfield cells that an object covers, from its word in the line state."""

from typing import Any, TypeAlias

import numpy as np

from vecatari.hardware.constants import SCREEN_WIDTH
from vecatari.hardware.framebuffer import ROW_CHUNK_SIZE
from vecatari.jit import inline
from vecatari.jit.simd import load, repeat_lanes_4x, splat

VectorValue: TypeAlias = Any
"""A SIMD vector or mask inside a kernel."""

# A shape is NUSIZ's low three bits, plus FIRST_COPY_HIDDEN, or plus NARROW for a width of at most two pixels.
FIRST_COPY_HIDDEN, NARROW = 8, 16
DOUBLE_SIZE, QUAD_SIZE = 5, 7  # The NUSIZ values that scale a player instead of copying it.
CELL_WIDTH = 4
_SHAPE_COUNT = 24
_PATTERN_LENGTH = 2 * SCREEN_WIDTH
CELLS_PER_CHUNK = ROW_CHUNK_SIZE // CELL_WIDTH


def get_copy_offsets(nusiz: int) -> list[int]:
    """Returns the offset of each copy of an object. Each bit of `nusiz` adds a copy, except in the scaled sizes."""
    return [0] if nusiz in (DOUBLE_SIZE, QUAD_SIZE) else [0] + [16 << bit for bit in range(3) if nusiz >> bit & 1]


def get_player_scale(nusiz: int) -> int:
    """Returns the pixels per graphics bit for NUSIZ's low three bits, `nusiz`."""
    return {DOUBLE_SIZE: 2, QUAD_SIZE: 4}.get(nusiz, 1)


def _build_pattern_table() -> np.ndarray:
    """Returns, for each shape at position 0, the graphics bit that each pixel displays, or 0 if it displays none.

    Each shape's line is stored twice, so that a read from any offset wraps around the screen. The table is flat, and
    padded for vector loads.
    """
    patterns = np.zeros((_SHAPE_COUNT, SCREEN_WIDTH), np.uint8)
    for shape in range(_SHAPE_COUNT):
        nusiz = shape % 8
        graphics_bits = np.repeat(0x80 >> np.arange(2 if shape & NARROW else 8), get_player_scale(nusiz))
        pixel_delay = get_player_scale(nusiz) > 1
        for copy_offset in get_copy_offsets(nusiz)[bool(shape & FIRST_COPY_HIDDEN) :]:
            patterns[shape, copy_offset + pixel_delay :][: len(graphics_bits)] = graphics_bits
    return np.append(np.tile(patterns, 2), np.zeros(ROW_CHUNK_SIZE, np.uint8))


def _build_cell_mask_table() -> np.ndarray:
    """Returns, for each offset in PIXEL_PATTERNS, a bit mask of the playfield cells that the object can touch."""
    get_windows = np.lib.stride_tricks.sliding_window_view
    is_cell_covered = get_windows(PIXEL_PATTERNS, CELL_WIDTH).any(axis=1)
    cell_masks = get_windows(is_cell_covered, SCREEN_WIDTH - CELL_WIDTH + 1)[:, ::CELL_WIDTH] @ (
        1 << np.arange(SCREEN_WIDTH // CELL_WIDTH, dtype=np.int64)
    )
    cell_masks[0] = 0
    return cell_masks


PIXEL_PATTERNS = _build_pattern_table()
CELL_MASKS = _build_cell_mask_table()
_CELL_BITS = (1 << np.arange(CELLS_PER_CHUNK, dtype=np.int64)).astype(np.int32)


@inline
def get_placement(shape: int, position: int) -> int:
    """Returns the upper bits of an object's word: the offset in PIXEL_PATTERNS of the line's first pixel, shifted by 8.

    No object has offset 0, so the word 0 can mean that the object is invisible.
    """
    return shape * _PATTERN_LENGTH + SCREEN_WIDTH - position << 8


@inline
def get_pattern_offset(word: int) -> int:
    """Returns the index in PIXEL_PATTERNS and CELL_MASKS of the movable object with this `word`."""
    return word >> 8


@inline
def get_cell_mask(word: int) -> int:
    """Returns a bit mask of the playfield cells that the movable object with this `word` can touch."""
    return CELL_MASKS[np.uint64(get_pattern_offset(word))]


@inline
def get_object_pixels(word: int, x: int) -> VectorValue:
    """Returns the ROW_CHUNK_SIZE pixels from `x` as bytes, which are nonzero where a movable object covers them."""
    return load(PIXEL_PATTERNS, get_pattern_offset(word) + x, ROW_CHUNK_SIZE) & word


@inline
def get_object_mask(word: int, x: int) -> VectorValue:
    """Returns a vector mask of the pixels that a movable object covers among the ROW_CHUNK_SIZE pixels from `x`."""
    return get_object_pixels(word, x) != 0


@inline
def get_playfield_mask(word: int, x: int) -> VectorValue:
    """Like `get_object_mask` for the playfield. `x` must be the first pixel of a cell."""
    cells = splat(word >> (x >> 2), np.int32, CELLS_PER_CHUNK)
    return repeat_lanes_4x(cells & load(_CELL_BITS, 0, CELLS_PER_CHUNK) != 0)


@inline
def get_prefix_mask(bit_count: int) -> int:
    """Returns a mask of the low `bit_count` bits, with `bit_count` clamped to the range 0 to ROW_CHUNK_SIZE."""
    return (1 << min(max(bit_count, 0), ROW_CHUNK_SIZE)) - 1
