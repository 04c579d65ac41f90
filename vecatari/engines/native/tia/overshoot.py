"""Finds the overshoot: the pixels that ALE writes past the beam.

Later drawing overwrites these pixels, so they are visible only if a frame ends in the middle of a line.
"""

import numpy as np

from vecatari.engines.native.line_state import BL, BLANKED, M0, M1, MODE, P0, P1, PF, SCORE, WORD_COUNT
from vecatari.engines.native.structs import ACCESS_RING_SIZE, LOG_SIZE, Console
from vecatari.engines.native.tia import patterns
from vecatari.engines.native.tia.compositing import get_pixel_color
from vecatari.engines.native.tia.drawing import replay_entries
from vecatari.engines.native.tia.patterns import CELL_WIDTH
from vecatari.hardware.constants import SCREEN_WIDTH
from vecatari.hardware.tia_registers import CLOCKS_PER_LINE, HBLANK, HMOVE_BLANK, HMOVE_BLANK_END
from vecatari.jit import inline, noinline, to_int64
from vecatari.jit.pointers import Struct, allocate_on_stack, copy_items


def _encode_object_sets(*object_sets: tuple[int, ...]) -> int:
    """Returns a bit set of `object_sets`. The index of each set's bit is the bit mask of its objects."""
    return sum(1 << sum(1 << object_index for object_index in object_set) for object_set in object_sets)


# ALE has fast paths, which draw one cell at a time, for a single enabled object and for these pairs.
_FAST_PATH_SETS = _encode_object_sets(
    *((object_index,) for object_index in range(PF + 1)), (P0, P1), (M0, M1), (BL, M0), (BL, M1), (BL, P1)
)
_NON_SCORE_FAST_PATH_SETS = _encode_object_sets((PF, P0), (PF, P1), (PF, BL))


@inline
def find_overshoot(console: Console, log: Struct) -> None:
    """Sets the overshoot fields of the log that is being closed at the beam."""
    tia = console.machine.tia
    log.blank_overshoot_end = log.cell_overshoot_end = log.end_pixel
    line_start_beam = tia.hmove_blank_end - HMOVE_BLANK_END
    if 0 <= line_start_beam < tia.beam < line_start_beam + CLOCKS_PER_LINE:
        _find_blank_overshoot(console, log, line_start_beam)
    if log.end_pixel % CELL_WIDTH and log.end_pixel - log.end_pixel % CELL_WIDTH >= log.start_pixel:
        _find_cell_overshoot(console, log)


@noinline
def _find_blank_overshoot(console: Console, log: Struct, line_start_beam: int) -> None:
    """Finds the pixels past the beam that ALE zeroes for an HMOVE blank.

    While the blank is pending, an access zeroes one pixel for each color clock up to the blank's end, even if the
    access is within HBLANK.
    """
    video = console.video
    first_access_beam = line_start_beam + HBLANK
    for ring_index in range(ACCESS_RING_SIZE):
        beam = video.access_clocks[ring_index] - video.top_clock
        if beam > max(line_start_beam, video.hmove_blank_start):
            first_access_beam = min(first_access_beam, beam)
    if console.machine.tia.beam > video.hmove_blank_start:
        log.blank_overshoot_end = max(
            log.end_pixel,
            line_start_beam // CLOCKS_PER_LINE * SCREEN_WIDTH + line_start_beam + HMOVE_BLANK_END - first_access_beam,
        )


@noinline
def _find_cell_overshoot(console: Console, log: Struct) -> None:
    """Finds the rest of the beam's playfield cell, if ALE has already filled it.

    On its fast paths, ALE fills a cell that contains no movable object as soon as the beam enters it.
    """
    tia, offset_in_cell = console.machine.tia, log.end_pixel % CELL_WIDTH
    x, beam = log.end_pixel % SCREEN_WIDTH - offset_in_cell, tia.beam - offset_in_cell
    line_state = allocate_on_stack(WORD_COUNT, np.int64)
    copy_items(line_state, 0, log.initial_line_state, 0, WORD_COUNT)
    replay_entries(console.entries, console.video.open_log_index * LOG_SIZE, beam, line_state)
    if line_state[BLANKED] or beam < tia.hmove_blank_end <= beam + HMOVE_BLANK:
        return
    enabled_objects = to_int64(line_state[PF] != 0) << PF
    for object_index in range(PF):
        if line_state[object_index]:
            enabled_objects |= 1 << object_index
            extra_bits = 0xFF if object_index < M0 else 0  # ALE tests all eight bits of a player.
            if _is_object_in_cell(line_state[object_index] | extra_bits, x):
                return
    fast_path_sets = _FAST_PATH_SETS if line_state[MODE] & SCORE else _FAST_PATH_SETS | _NON_SCORE_FAST_PATH_SETS
    if fast_path_sets >> enabled_objects & 1:
        log.cell_color = get_pixel_color(line_state, x)
        log.cell_overshoot_end = log.end_pixel - offset_in_cell + CELL_WIDTH


@inline
def _is_object_in_cell(word: int, x: int) -> bool:
    graphics_bits = 0
    for pixel in range(x, x + CELL_WIDTH):
        graphics_bits |= patterns.PIXEL_PATTERNS[patterns.get_pattern_offset(word) + pixel]
    return graphics_bits & word != 0
