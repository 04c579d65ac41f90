"""Computes the collision latches lazily, by replaying the write log up to the beam.

Scans
    A *scan* is a position in a log up to which some latches are known to be correct. The *watched* scan covers the
    registers that the game has ever read, and advances when it reads one. The *full* scan covers all latches. It
    advances only to the end of a closed log, before that log can be reused or for a snapshot. CXCLR moves both scans to
    the beam, so a game that strobes it in every frame never evaluates the latches that it does not read.

Spans
    Each entry gets a broad phase, which compares the playfield cells that the objects can touch, and finds the
    *candidate pairs*. A span is a range of beam positions in which those pairs' words are constant. It gets a narrow
    phase, which compares their pixels. A set of pairs is a bit mask with the layout of `tia.collisions`.
"""

from typing import Any

import numpy as np

from vecatari.engines.native.line_state import BL, BLANKED, M0, M1, P0, P1, PF, WORD_COUNT
from vecatari.engines.native.structs import LOG_SIZE, NO_LOG, Console, Scan, Tia
from vecatari.engines.native.tia import log_entry, patterns
from vecatari.engines.native.tia.patterns import CELL_WIDTH, CELLS_PER_CHUNK, VectorValue
from vecatari.hardware.constants import SCREEN_WIDTH
from vecatari.hardware.tia_registers import CLOCKS_PER_LINE, HBLANK
from vecatari.jit import inline, kernel, noinline, to_int64
from vecatari.jit.intrinsics import count_trailing_zeros, unlikely
from vecatari.jit.pointers import Array, copy_items
from vecatari.jit.simd import load, mask_to_bits, splat, store

_NO_OBJECT = 7
# The pair of objects that sets each latch: for each register, bit 6 and then bit 7.
_LATCH_PAIRS = np.array(
    [
        [(M0, P0), (M0, P1)],  # CXM0P
        [(M1, P1), (M1, P0)],  # CXM1P
        [(P0, BL), (P0, PF)],  # CXP0FB
        [(P1, BL), (P1, PF)],  # CXP1FB
        [(M0, BL), (M0, PF)],  # CXM0FB
        [(M1, BL), (M1, PF)],  # CXM1FB
        [(_NO_OBJECT, _NO_OBJECT), (BL, PF)],  # CXBLPF
        [(M0, M1), (P0, P1)],  # CXPPMM
    ],
    np.int32,
).reshape(16, 2)
_FIRST_OBJECTS, _SECOND_OBJECTS = _LATCH_PAIRS.T.copy()
_ALL_LATCHES, _UNKNOWN_PAIRS = 0xFFFF, -1
# For each word of the line state, the latches that a change to it can affect.
_LATCHES_BY_WORD = np.array(
    [np.any(word_index == _LATCH_PAIRS, axis=1) @ (1 << np.arange(16)) for word_index in range(BLANKED)]
    + [_ALL_LATCHES]
    + [0] * (WORD_COUNT - BLANKED - 1),
    np.int64,
)
_ALL_OBJECTS = (1 << BLANKED) - 1
_LANE_MASKS = -np.eye(8, dtype=np.int32).ravel()


def _build_pair_table() -> np.ndarray:
    """Returns, for each word up to BLANKED and each bit mask of objects, the pairs of that word with those objects."""
    pairs = np.zeros((BLANKED + 1, BLANKED), np.int64)
    pairs[:BLANKED] = _LATCHES_BY_WORD[:BLANKED, None] & _LATCHES_BY_WORD[:BLANKED]
    np.fill_diagonal(pairs, 0)
    return (pairs @ (np.arange(_ALL_OBJECTS + 1) >> np.arange(BLANKED)[:, None] & 1)).astype(np.uint16)


@inline
def _fold_cells(cell_mask: Any) -> Any:
    """Reduces a mask of 40 cells, or an array of them, to 32 bits. The last 8 cells share bits with the first 8."""
    return np.int32(cell_mask | cell_mask >> 32)


_PAIRS_BY_OBJECTS = _build_pair_table()
_FOLDED_CELL_MASKS = _fold_cells(patterns.CELL_MASKS)


@inline
def clear_latches(console: Console) -> None:
    """Clears all latches, and moves both scans to the beam."""
    video, tia = console.video, console.machine.tia
    tia.collisions = 0
    _move_scan(video.full_scan, video.open_log_index, video.log_cursor, tia.beam, video.line_state)
    _move_scan(video.watched_scan, video.open_log_index, video.log_cursor, tia.beam, video.line_state)


@inline
def update_latches(console: Console, latches: int) -> None:
    """Updates the watched latches to the beam, after adding the bit mask `latches` to them."""
    video, tia, scan = console.video, console.machine.tia, console.video.watched_scan
    if latches & ~video.watched_latches:
        video.watched_latches |= latches
        full_scan = video.full_scan
        _move_scan(scan, full_scan.log_index, full_scan.cursor, full_scan.beam, full_scan.latest_entries)
    if scan.log_index != video.open_log_index:
        _finish_scan(console, scan, to_int64(video.watched_latches))
        _enter_open_log(console, scan)
    if scan.cursor != video.log_cursor or scan.candidate_pairs:
        _advance_scan(console, scan, to_int64(video.watched_latches), video.log_cursor, to_int64(tia.beam))


@kernel
def release_previous_log(console: Console) -> None:
    """Moves each scan that is still in the previous log to the open log. Call this before the open log is closed."""
    video = console.video
    is_watched_scan_ahead = video.watched_scan.log_index == video.open_log_index
    if video.full_scan.log_index != video.open_log_index:
        _finish_scan(console, video.full_scan, _ALL_LATCHES & ~(video.watched_latches if is_watched_scan_ahead else 0))
        _enter_open_log(console, video.full_scan)
    if not is_watched_scan_ahead:
        _enter_open_log(console, video.watched_scan)


@kernel
def flush_latches(console: Console) -> None:
    """Updates all latches between two frames. Afterwards no scan refers to a log."""
    _finish_scan(console, console.video.full_scan, _ALL_LATCHES)
    discard_scans(console)


@inline
def discard_scans(console: Console) -> None:
    console.video.full_scan.log_index = console.video.watched_scan.log_index = NO_LOG


@inline
def _move_scan(scan: Scan, log_index: int, cursor: int, beam: int, line_state: Array) -> None:
    scan.log_index, scan.cursor, scan.beam, scan.candidate_pairs = log_index, cursor, beam, _UNKNOWN_PAIRS
    copy_items(scan.latest_entries, 0, line_state, 0, len(scan.latest_entries))


@inline
def _enter_open_log(console: Console, scan: Scan) -> None:
    log_index = console.video.open_log_index
    log = console.logs[log_index]
    _move_scan(scan, log_index, np.uint64(log_index * LOG_SIZE), log.start_beam, log.initial_line_state)


@noinline
def _finish_scan(console: Console, scan: Scan, latches: int) -> None:
    """Updates `latches` to the end of the closed log that `scan` is in, if it is in one."""
    if scan.log_index == NO_LOG:
        return
    log = console.logs[scan.log_index]
    end_cursor, changed_words = np.uint64(scan.log_index * LOG_SIZE + log.entry_count), 0
    for cursor in range(scan.cursor, end_cursor):
        changed_words |= 1 << log_entry.get_word_index(console.entries[cursor])
    for word_index in range(BLANKED):
        if not (_get_word(scan, word_index) or changed_words >> word_index & 1):  # The object is never visible.
            latches &= ~_LATCHES_BY_WORD[word_index]
    _advance_scan(console, scan, latches, end_cursor, to_int64(log.end_beam))


@noinline
def _advance_scan(console: Console, scan: Scan, latches: int, end_cursor: int, end_beam: int) -> None:
    """Updates `latches` from `scan` to entry `end_cursor` and position `end_beam` of the same log.

    The words that affect no clear latch in `latches` become invalid in `scan.latest_entries`.
    """
    tia = console.machine.tia
    latches &= ~tia.collisions
    if scan.candidate_pairs == _UNKNOWN_PAIRS:
        _start_broad_phase(scan, latches)
    scan.candidate_pairs &= latches
    cell_masks, playfield_cells = load(scan.cell_masks, 0, 8), _fold_cells(_get_word(scan, PF))

    for cursor in range(scan.cursor, end_cursor):
        entry = console.entries[cursor]
        word_index = log_entry.get_word_index(entry)
        word_latches = _LATCHES_BY_WORD[word_index] & latches
        if not word_latches:
            continue
        nearby_objects = 0
        if word_index < PF:
            word = log_entry.get_word(entry)
            nearby_objects, cell_masks = _update_object(cell_masks, playfield_cells, word_index, word)
        elif word_index == PF:
            playfield_cells = _fold_cells(log_entry.get_word(entry))
            nearby_objects = _find_nearby_objects(cell_masks, playfield_cells)
        if unlikely(nearby_objects & ~(1 << word_index) != 0) or unlikely(scan.candidate_pairs & word_latches != 0):
            latches = _start_span(tia, scan, latches, entry, nearby_objects)
        scan.latest_entries[word_index] = entry
    if scan.candidate_pairs:
        _check_pixels(tia, scan, end_beam)
    scan.cursor, scan.beam = end_cursor, end_beam
    store(scan.cell_masks, 0, cell_masks)


@inline
def _start_span(tia: Tia, scan: Scan, latches: int, entry: int, nearby_objects: int) -> int:
    """Ends the span at `entry` if that changes the candidate pairs. Returns those of `latches` that are still clear."""
    word_index = log_entry.get_word_index(entry)
    nearby_pairs = _PAIRS_BY_OBJECTS[word_index, nearby_objects] & latches
    if nearby_pairs | scan.candidate_pairs & _LATCHES_BY_WORD[word_index]:
        if scan.candidate_pairs:
            _check_pixels(tia, scan, log_entry.get_beam(entry))
            latches &= ~tia.collisions
        other_pairs = scan.candidate_pairs & ~_PAIRS_BY_OBJECTS[word_index, _ALL_OBJECTS]
        scan.candidate_pairs, scan.beam = other_pairs | nearby_pairs & latches, log_entry.get_beam(entry)
    return latches


@inline
def _start_broad_phase(scan: Scan, latches: int) -> None:
    """Derives the broad phase's fields of `scan` from the words that affect `latches`."""
    cell_masks, playfield_cells, scan.candidate_pairs = splat(0, np.int32, 8), _fold_cells(_get_word(scan, PF)), 0
    for object_index in range(PF):
        word = _get_word(scan, object_index)
        if _LATCHES_BY_WORD[object_index] & latches and word:
            nearby_objects, cell_masks = _update_object(cell_masks, playfield_cells, object_index, word)
            scan.candidate_pairs |= _PAIRS_BY_OBJECTS[object_index, nearby_objects]
    store(scan.cell_masks, 0, cell_masks)


@inline
def _get_word(scan: Scan, word_index: int) -> int:
    return log_entry.get_word(scan.latest_entries[np.uint64(word_index)])


@inline
def _find_nearby_objects(cell_masks: VectorValue, cells: int) -> int:
    """Returns a bit mask of the movable objects whose lane of `cell_masks` has one of `cells`."""
    return mask_to_bits(cell_masks & splat(cells, np.int32, 8) != 0)


@inline
def _update_object(
    cell_masks: VectorValue, playfield_cells: int, object_index: int, word: int
) -> tuple[int, VectorValue]:
    """Returns a bit mask of the objects near a movable object's `word`, and `cell_masks` with its lane replaced."""
    cells = _FOLDED_CELL_MASKS[np.uint64(patterns.get_pattern_offset(word))]
    nearby_objects = _find_nearby_objects(cell_masks, cells) | (cells & playfield_cells != 0) << PF
    lane_mask = load(_LANE_MASKS, 8 * object_index, 8)
    return nearby_objects, cell_masks ^ (cell_masks ^ splat(cells, np.int32, 8)) & lane_mask


@noinline
def _check_pixels(tia: Tia, scan: Scan, end_beam: int) -> None:
    """Runs the narrow phase: sets the latch of each candidate pair that overlaps in the span up to `end_beam`.

    Only the pairs that overlap outside this span remain candidates, for a later span with the same words.
    """
    start_beam, candidate_pairs, overlapping_pairs = to_int64(scan.beam), to_int64(scan.candidate_pairs), 0
    if _get_word(scan, BLANKED) or start_beam == end_beam:
        return
    while candidate_pairs:
        latch = count_trailing_zeros(candidate_pairs)
        candidate_pairs &= candidate_pairs - 1
        first_word, second_object = _get_word(scan, _FIRST_OBJECTS[latch]), to_int64(_SECOND_OBJECTS[latch])
        second_word = _get_word(scan, second_object)
        shared_cells = patterns.get_cell_mask(first_word)
        shared_cells &= second_word if second_object == PF else patterns.get_cell_mask(second_word)
        while shared_cells:
            x = CELL_WIDTH * count_trailing_zeros(shared_cells)
            shared_cells &= -1 << (x >> 2) + CELLS_PER_CHUNK
            overlap = mask_to_bits(patterns.get_object_mask(first_word, x)) & patterns.get_prefix_mask(SCREEN_WIDTH - x)
            overlap &= (
                mask_to_bits(patterns.get_playfield_mask(second_word, x))
                if second_object == PF
                else mask_to_bits(patterns.get_object_mask(second_word, x))
            )
            if overlap:
                overlapping_pairs |= 1 << latch
                tia.collisions |= (overlap & _get_scanned_mask(start_beam, end_beam, x) != 0) << latch
    scan.candidate_pairs = overlapping_pairs & ~tia.collisions


@inline
def _get_scanned_mask(start_beam: int, end_beam: int, x: int) -> int:
    """Returns a bit mask of the pixels from `x` that the beam scans in the span, on its first line or a later one."""
    start_offset = to_int64(np.uint32(start_beam) % np.uint32(CLOCKS_PER_LINE)) - HBLANK - x
    end_offset = start_offset + end_beam - start_beam
    first_line_mask = patterns.get_prefix_mask(end_offset) & ~patterns.get_prefix_mask(start_offset)
    return first_line_mask | patterns.get_prefix_mask(end_offset - CLOCKS_PER_LINE)
