"""Draws a write log on a screen. Only the pixels that may differ from the screen's previous log are redrawn."""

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
    SCORE,
    WORD_COUNT,
)
from vecatari.engines.native.structs import LOG_SIZE, NO_LOG, Console
from vecatari.engines.native.tia import log_entry, patterns
from vecatari.engines.native.tia.compositing import draw_span
from vecatari.hardware.constants import PADDED_ROW_COUNT, SCREEN_WIDTH
from vecatari.hardware.framebuffer import ROW_CHUNK_SIZE, WHOLE_ROW, Screen
from vecatari.hardware.tia_registers import CLOCKS_PER_LINE, HBLANK
from vecatari.jit import inline, kernel, noinline, to_int64
from vecatari.jit.intrinsics import count_trailing_zeros
from vecatari.jit.pointers import Array, Struct, allocate_on_stack, copy_items, fill_bytes
from vecatari.jit.simd import load, mask_to_bits

_ALL_CELLS, _ALL_ROWS = -1, (1 << ROW_CHUNK_SIZE) - 1
_WHOLE_LINE_WORDS = 1 << BLANKED | 1 << BK_COLOR | 1 << MODE


def _build_affected_object_table() -> np.ndarray:
    """Returns, for each bit mask of words, the bit mask of the movable objects whose pixels depend on those words."""
    word_sets = np.arange(1 << WORD_COUNT)
    colors = {P0: P0_COLOR, M0: P0_COLOR, P1: P1_COLOR, M1: P1_COLOR, BL: PF_COLOR}
    objects = [((word_sets >> index | word_sets >> color) & 1) << index for index, color in colors.items()]
    return np.sum(objects, axis=0).astype(np.uint8)


_AFFECTED_OBJECTS = _build_affected_object_table()


@kernel
def draw_log(console: Console, log_index: int, drawn_log_index: int, screen: Screen) -> None:
    """Draws log `log_index` on `screen`, whose pixels come from log `drawn_log_index`. NO_LOG redraws every row."""
    log = console.logs[log_index]
    if drawn_log_index != NO_LOG:
        _draw_differences(console, log_index, drawn_log_index, screen)
    _draw_stale_rows(console, log_index, drawn_log_index, screen)
    if get_overshoot_end(log) > log.end_pixel:
        fill_bytes(screen.pixels, log.end_pixel, log.blank_overshoot_end - log.end_pixel, 0)
        fill_bytes(screen.pixels, log.end_pixel, log.cell_overshoot_end - log.end_pixel, log.cell_color)
        screen.dirty_rows[log.end_pixel // SCREEN_WIDTH] = WHOLE_ROW


@inline
def get_overshoot_end(log: Struct) -> int:
    """Returns the offset past the last pixel that the log writes, including ALE's overshoot."""
    return max(log.blank_overshoot_end, log.cell_overshoot_end)


@noinline
def _draw_differences(console: Console, log_index: int, drawn_log_index: int, screen: Screen) -> None:
    """Merges the two logs in beam order, and draws each span in which their line states differ."""
    log, entries = console.logs[log_index], console.entries
    new_state, old_state = allocate_on_stack(WORD_COUNT, np.int64), allocate_on_stack(WORD_COUNT, np.int64)
    copy_items(new_state, 0, log.initial_line_state, 0, WORD_COUNT)
    copy_items(old_state, 0, console.logs[drawn_log_index].initial_line_state, 0, WORD_COUNT)
    differing_words = mask_to_bits(load(new_state, 0, WORD_COUNT) != load(old_state, 0, WORD_COUNT))

    new_cursor, old_cursor = log_index * LOG_SIZE, drawn_log_index * LOG_SIZE
    span_start, end_beam = to_int64(log.start_beam), to_int64(log.end_beam)
    while span_start < end_beam:
        new_entry, old_entry = entries[np.uint64(new_cursor)], entries[np.uint64(old_cursor)]
        if not differing_words:
            while new_entry == old_entry != log_entry.END:  # Most entries are common to both logs.
                word_index = log_entry.get_word_index(new_entry)
                new_state[word_index] = old_state[word_index] = log_entry.get_word(new_entry)
                new_cursor, old_cursor = new_cursor + 1, old_cursor + 1
                new_entry, old_entry = entries[np.uint64(new_cursor)], entries[np.uint64(old_cursor)]
        entry = min(new_entry, old_entry)
        span_end = min(log_entry.get_beam(entry), end_beam)
        if span_end > span_start:
            if differing_words:
                cells = _find_differing_cells(new_state, old_state, differing_words)
                draw_span(new_state, span_start, span_end, cells, log, screen)
                span_end = _skip_horizontal_blank(span_end)
            span_start = span_end

        # Two entries that differ only in their value are applied together.
        word_index = log_entry.get_word_index(entry)
        has_new_entry = log_entry.get_key(new_entry) == log_entry.get_key(entry)
        has_old_entry = log_entry.get_key(old_entry) == log_entry.get_key(entry)
        new_word, old_word = new_state[word_index], old_state[word_index]
        new_word = new_state[word_index] = log_entry.get_word(new_entry) if has_new_entry else new_word
        old_word = old_state[word_index] = log_entry.get_word(old_entry) if has_old_entry else old_word
        new_cursor, old_cursor = new_cursor + has_new_entry, old_cursor + has_old_entry
        differing_words = differing_words & ~(1 << word_index) | (new_word != old_word) << word_index


@inline
def _skip_horizontal_blank(beam: int) -> int:
    """Returns the position of the next pixel that is drawn from position `beam`."""
    return max(beam, to_int64(np.uint32(beam) // np.uint32(CLOCKS_PER_LINE)) * CLOCKS_PER_LINE + HBLANK)


@inline
def _find_differing_cells(new_state: Array, old_state: Array, differing_words: int) -> int:
    """Returns a bit mask of the playfield cells in which the two line states may have different pixels."""
    if differing_words & _WHOLE_LINE_WORDS:
        return _ALL_CELLS
    cells = new_state[PF] ^ old_state[PF]
    if differing_words & 1 << PF_COLOR or new_state[MODE] & SCORE:  # In score mode, any word can affect the playfield.
        cells |= new_state[PF]
    objects = to_int64(_AFFECTED_OBJECTS[np.uint64(differing_words)])
    while objects:
        object_index = np.uint64(count_trailing_zeros(objects))
        cells |= patterns.get_cell_mask(new_state[object_index]) | patterns.get_cell_mask(old_state[object_index])
        objects &= objects - 1
    return cells


@inline
def _draw_stale_rows(console: Console, log_index: int, drawn_log_index: int, screen: Screen) -> None:
    """Draws the rows that can differ even where the line states are equal."""
    log, entries, cursor = console.logs[log_index], console.entries, log_index * LOG_SIZE
    line_state = allocate_on_stack(WORD_COUNT, np.int64)
    copy_items(line_state, 0, log.initial_line_state, 0, WORD_COUNT)
    for first_row in range(0, PADDED_ROW_COUNT, ROW_CHUNK_SIZE):
        rows = _find_stale_rows(console, log, drawn_log_index, first_row)
        while rows:  # Each iteration takes one run of adjacent rows.
            run_end_bit = rows + (rows & -rows)
            span_start = max((first_row + count_trailing_zeros(rows)) * CLOCKS_PER_LINE, log.start_beam)
            end_beam = min((first_row + count_trailing_zeros(run_end_bit)) * CLOCKS_PER_LINE, log.end_beam)
            rows &= run_end_bit
            while span_start < end_beam:
                cursor = replay_entries(entries, cursor, span_start, line_state)
                span_end = min(log_entry.get_beam(entries[np.uint64(cursor)]), end_beam)
                draw_span(line_state, span_start, span_end, _ALL_CELLS, log, screen)
                span_start = span_end


@inline
def _find_stale_rows(console: Console, log: Struct, drawn_log_index: int, first_row: int) -> int:
    """Returns a bit mask of the stale rows among the ROW_CHUNK_SIZE rows from `first_row`.

    A row is stale if the drawn log does not cover all of it, or has a different HMOVE blank in it.
    """
    if drawn_log_index == NO_LOG:
        return _ALL_ROWS
    drawn_log = console.logs[drawn_log_index]
    start_row, end_row = (drawn_log.start_pixel + SCREEN_WIDTH - 1) // SCREEN_WIDTH, drawn_log.end_pixel // SCREEN_WIDTH
    covered_rows = patterns.get_prefix_mask(end_row - first_row) & ~patterns.get_prefix_mask(start_row - first_row)
    new_blanks = load(log.hmove_blank_rows, first_row, ROW_CHUNK_SIZE)
    old_blanks = load(drawn_log.hmove_blank_rows, first_row, ROW_CHUNK_SIZE)
    return mask_to_bits(new_blanks != old_blanks) | _ALL_ROWS & ~covered_rows


@inline
def replay_entries(entries: Array, entry_index: int, beam: int, line_state: Array) -> int:
    """Applies to `line_state` the entries from `entry_index` up to position `beam`. Returns the next entry's index."""
    while log_entry.get_beam(entries[np.uint64(entry_index)]) <= beam:
        entry = entries[np.uint64(entry_index)]
        line_state[log_entry.get_word_index(entry)] = log_entry.get_word(entry)
        entry_index += 1
    return entry_index
