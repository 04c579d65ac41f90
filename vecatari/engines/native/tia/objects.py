"""Derives the words of the line state from the TIA's registers, and logs each word that changes."""

import numpy as np

from vecatari.engines.native.line_state import BL, BLANKED, M0, MODE, P0, P0_COLOR, PF, PRIORITY, SCORE
from vecatari.engines.native.structs import Console, Tia
from vecatari.engines.native.tia import log_entry, patterns
from vecatari.engines.native.tia.patterns import DOUBLE_SIZE, FIRST_COPY_HIDDEN, NARROW, QUAD_SIZE
from vecatari.hardware import tia_registers as r
from vecatari.jit import inline, to_int64

ENABLE_BIT = 0x02
_STARFIELD_STRETCHED, _STARFIELD_HIDDEN = 1, 2  # Values of `tia.starfield_shape`.

_SOLID_GRAPHICS = np.array([0x80, 0xC0, 0xF0, 0xFF], np.uint8)
_REFLECT_SHIFT = 3
_BYTE_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
# Indexed by REFPx's reflection bit and by the graphics byte.
_PLAYER_GRAPHICS = np.packbits([_BYTE_BITS[:, ::-1], _BYTE_BITS], axis=2).reshape(2, 256)


def _build_playfield_table() -> np.ndarray:
    """Returns the playfield cells that a register sets, indexed by reflection, register (PF0 to PF2) and value.

    From the left, PF0 displays bits 4 to 7, PF1 bits 7 to 0, and PF2 bits 0 to 7.
    """
    left_half = np.zeros((3, 256, 20), np.int64)
    left_half[0, :, :4] = _BYTE_BITS[:, 4:]
    left_half[1, :, 4:12] = _BYTE_BITS[:, ::-1]
    left_half[2, :, 12:] = _BYTE_BITS
    right_halves = left_half, left_half[..., ::-1]
    cells = np.stack([np.concatenate([left_half, right_half], axis=2) for right_half in right_halves])
    return cells @ (1 << np.arange(40, dtype=np.int64))


_PLAYFIELD_CELLS = _build_playfield_table()


@inline
def _set_word(console: Console, word_index: int, word: int) -> None:
    """Sets word `word_index` of the line state and, if its value changed, appends an entry to the open log."""
    video = console.video
    if video.line_state[word_index] != word:
        entry, cursor = log_entry.pack_fields(to_int64(console.machine.tia.beam), word_index, word), video.log_cursor
        video.line_state[word_index], video.log_cursor = word, cursor + np.uint64(1)
        console.entries[cursor] = entry


@inline
def update_object_graphics(console: Console, object_index: int) -> None:
    """Updates an object's word after a change that affects only its graphics."""
    tia = console.machine.tia
    if object_index < M0:
        graphics = _get_player_graphics(tia, object_index - P0)
    elif object_index < BL:
        graphics = _get_missile_graphics(tia, object_index - M0)
    else:
        graphics = _get_ball_graphics(tia)
    _set_word(console, object_index, (graphics | console.video.placements[object_index]) * (graphics != 0))


@inline
def update_object_placement(console: Console, object_index: int) -> None:
    """Updates an object's word after a change that affects only its position or shape."""
    _store_placement(console, object_index)
    _apply_placement(console, object_index)


@inline
def shift_object(console: Console, object_index: int, distance: int) -> None:
    """Updates an object's word after its position increased by `distance`, which may be negative."""
    console.video.placements[object_index] += patterns.get_placement(0, distance) - patterns.get_placement(0, 0)
    _apply_placement(console, object_index)


@inline
def _apply_placement(console: Console, object_index: int) -> None:
    graphics = console.video.line_state[object_index] & 0xFF
    if graphics:
        _set_word(console, object_index, graphics | console.video.placements[object_index])


@inline
def _store_placement(console: Console, object_index: int) -> None:
    """Computes an object's placement and caches it in `video.placements`, whether or not the object is visible."""
    tia = console.machine.tia
    if object_index < M0:
        shape = (tia.registers[r.NUSIZ0 + object_index] & 7) + FIRST_COPY_HIDDEN * tia.first_copy_hidden[object_index]
    elif object_index < BL:
        shape = _get_missile_shape(tia, object_index - M0)
    else:
        shape = NARROW if _get_ball_size(tia) < 2 else 0
    console.video.placements[object_index] = patterns.get_placement(shape, to_int64(tia.positions[object_index]))


@inline
def _get_player_graphics(tia: Tia, player: int) -> int:
    graphics = tia.delayed_graphics[player] if tia.registers[r.VDELP0 + player] & 1 else tia.registers[r.GRP0 + player]
    return to_int64(_PLAYER_GRAPHICS[tia.registers[r.REFP0 + player] >> _REFLECT_SHIFT & 1, graphics])


@inline
def _get_missile_size(tia: Tia, missile: int) -> int:
    """Returns the base-2 logarithm of the missile's width in pixels."""
    return tia.registers[r.NUSIZ0 + missile] >> 4 & 3 | (missile == 0 and tia.starfield_shape == _STARFIELD_STRETCHED)


@inline
def _get_missile_shape(tia: Tia, missile: int) -> int:
    if missile == 0 and tia.starfield_shape == _STARFIELD_HIDDEN:
        return FIRST_COPY_HIDDEN
    nusiz = tia.registers[r.NUSIZ0 + missile] & 7
    return (0 if nusiz in (DOUBLE_SIZE, QUAD_SIZE) else nusiz) + (NARROW if _get_missile_size(tia, missile) < 2 else 0)


@inline
def _get_missile_graphics(tia: Tia, missile: int) -> int:
    enable_bits = tia.registers[r.ENAM0 + missile] & ~tia.registers[r.RESMP0 + missile]
    return _get_solid_graphics(_get_missile_size(tia, missile), enable_bits)


@inline
def _get_ball_size(tia: Tia) -> int:
    """Returns the base-2 logarithm of the ball's width in pixels."""
    return tia.registers[r.CTRLPF] >> 4 & 3


@inline
def _get_ball_graphics(tia: Tia) -> int:
    enable_bits = tia.delayed_ball_enable if tia.registers[r.VDELBL] & 1 else tia.registers[r.ENABL]
    return _get_solid_graphics(_get_ball_size(tia), enable_bits)


@inline
def _get_solid_graphics(log2_width: int, enable_bits: int) -> int:
    """Returns the graphics byte of a missile or ball that is `2 ** log2_width` pixels wide, or 0 if disabled."""
    return to_int64(_SOLID_GRAPHICS[np.uint64(log2_width)]) * (enable_bits & ENABLE_BIT != 0)


@inline
def update_object(console: Console, object_index: int) -> None:
    """Updates an object's word after any change."""
    _store_placement(console, object_index)
    update_object_graphics(console, object_index)


@inline
def update_playfield(console: Console) -> None:
    registers, reflected = console.machine.tia.registers, console.machine.tia.playfield_reflected
    cells = _PLAYFIELD_CELLS[reflected, 0, registers[r.PF0]] | _PLAYFIELD_CELLS[reflected, 1, registers[r.PF1]]
    _set_word(console, PF, cells | _PLAYFIELD_CELLS[reflected, 2, registers[r.PF2]])


@inline
def toggle_playfield_bits(console: Console, register: int, changed_bits: int) -> None:
    """Updates the playfield's word after `changed_bits` of `register`, one of PF0 to PF2, were inverted."""
    cells = _PLAYFIELD_CELLS[console.machine.tia.playfield_reflected, register - r.PF0, np.uint8(changed_bits)]
    _set_word(console, PF, console.video.line_state[PF] ^ cells)


@inline
def update_color(console: Console, register: int) -> None:
    tia = console.machine.tia
    _set_word(console, P0_COLOR + register - r.COLUP0, tia.registers[register] & 0xFE | tia.color_loss)


@inline
def update_blanking(console: Console) -> None:
    _set_word(console, BLANKED, console.machine.tia.registers[r.VBLANK] & ENABLE_BIT)


@inline
def update_mode(console: Console) -> None:
    _set_word(console, MODE, console.machine.tia.registers[r.CTRLPF] & (SCORE | PRIORITY))
