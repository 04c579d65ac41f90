"""Defines the words of the TIA's line state, the log entries that change them, and the pixels of each object.

A movable object's word holds its graphics in the low 8 bits and its placement (see `get_placement`) above them. The
playfield's word has one bit for each cell. The other words hold VBLANK's enable bit, the four colors, and CTRLPF's mode
bits.
"""

from typing import Any, TypeAlias

import numpy as np

from vecatari.hardware.constants import SCREEN_WIDTH
from vecatari.hardware.framebuffer import ROW_CHUNK_SIZE
from vecatari.jit import inline
from vecatari.jit.simd import load, repeat_lanes_4x, splat

VectorValue: TypeAlias = Any
"""A SIMD vector or mask inside a kernel."""

# The indices of the words. The five movable objects are in the order of their registers. An invisible one has word 0.
P0, P1, M0, M1, BL = range(5)
PF = 5  # One bit for each cell of four pixels, from the left.
BLANKED = 6
P0_COLOR, P1_COLOR, PF_COLOR, BK_COLOR = range(7, 11)
MODE = 11
WORD_COUNT = 12
SCORE, PRIORITY = 0x02, 0x04  # In MODE, as in CTRLPF.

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


# A log entry packs the beam position (bits 45 and up), a word's index (bits 41 to 44) and the word's new value,
# so comparing two entries compares their positions first.
END_ENTRY = 0xFFFF << 45
"""The sentinel that terminates a log. Its position is greater than any beam position."""


@inline
def make_entry(beam: int, word_index: int, word: int) -> int:
    return beam << 45 | word_index << 41 | word


@inline
def get_entry_beam(entry: int) -> int:
    return entry >> 45


@inline
def get_entry_key(entry: int) -> int:
    """Returns the beam position and the word's index as one integer."""
    return entry >> 41


@inline
def get_entry_word_index(entry: int) -> int:
    return entry >> 41 & 0xF


@inline
def get_entry_word(entry: int) -> int:
    # Bit 40 is always 0. A mask would compile to a write of a partial register, which serializes the callers' loops.
    return entry << 23 >> 23
