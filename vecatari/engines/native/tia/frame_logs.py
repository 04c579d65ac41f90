"""Manages the pool of write logs, and the two screens on which frames are drawn alternately, as in ALE.

Each screen has a drawn log, which produced its pixels, and may have a pending log, which is closed but not yet drawn. A
frame draws only as far as its last TIA access, so older pixels can remain visible below it. A pending log is therefore
discarded undrawn only when a later log for the same screen covers all of its pixels.
"""

import numpy as np

from vecatari.engines.native.line_state import WORD_COUNT
from vecatari.engines.native.structs import LOG_SIZE, LOG_SLACK, NO_LOG, Console
from vecatari.engines.native.tia import log_entry
from vecatari.engines.native.tia.collisions import discard_scans, flush_latches, release_previous_log
from vecatari.engines.native.tia.drawing import draw_log, get_overshoot_end
from vecatari.engines.native.tia.overshoot import find_overshoot
from vecatari.hardware.constants import MAX_SCREEN_HEIGHT, PADDED_ROW_COUNT, SCREEN_WIDTH
from vecatari.hardware.framebuffer import SCREEN, WHOLE_ROW
from vecatari.hardware.tia_registers import CLOCKS_PER_LINE, HBLANK
from vecatari.jit import inline, kernel, to_int64
from vecatari.jit.intrinsics import prefetch
from vecatari.jit.pointers import CACHE_LINE, as_struct, copy_items, fill_bytes, get_address


@inline
def select_free_log(console: Console) -> None:
    """Points the write cursor to the start of a log that is neither pending nor drawn for either screen."""
    video = console.video
    log_index = 0
    while log_index in (video.pending_logs[0], video.pending_logs[1], video.drawn_logs[0], video.drawn_logs[1]):
        log_index += 1
    video.open_log_index = log_index
    video.log_cursor = log_index * LOG_SIZE
    video.log_limit = (log_index + 1) * LOG_SIZE - LOG_SLACK


@kernel
def open_log(console: Console) -> None:
    """Starts an empty log at the beam, with a copy of the current line state."""
    video, tia = console.video, console.machine.tia
    select_free_log(console)
    log = console.logs[video.open_log_index]
    copy_items(log.initial_line_state, 0, video.line_state, 0, WORD_COUNT)
    log.start_beam, log.start_pixel = tia.beam, _get_pixel_offset(tia.beam)
    fill_bytes(video.hmove_blank_rows, 0, PADDED_ROW_COUNT, 0)
    if tia.hmove_blank_end > tia.beam:
        video.hmove_blank_rows[tia.hmove_blank_end // CLOCKS_PER_LINE] = 1


@kernel
def close_log(console: Console) -> None:
    """Ends the open log at the beam, and makes it the current screen's pending log."""
    video, tia = console.video, console.machine.tia
    release_previous_log(console)
    console.entries[video.log_cursor] = log_entry.END
    log = console.logs[video.open_log_index]
    log.end_beam, log.end_pixel = tia.beam, _get_pixel_offset(tia.beam)
    log.entry_count = to_int64(video.log_cursor) - video.open_log_index * LOG_SIZE
    copy_items(log.hmove_blank_rows, 0, video.hmove_blank_rows, 0, PADDED_ROW_COUNT)
    find_overshoot(console, log)

    pending_log_index = video.pending_logs[video.current_screen]
    if pending_log_index != NO_LOG:
        pending_log = console.logs[pending_log_index]
        if pending_log.start_pixel < log.start_pixel or get_overshoot_end(pending_log) > get_overshoot_end(log):
            update_screen(console, to_int64(video.current_screen))
    video.pending_logs[video.current_screen] = video.open_log_index


@inline
def _get_pixel_offset(beam: int) -> int:
    """Returns the row-major offset of the next pixel that is drawn from position `beam`."""
    return beam // CLOCKS_PER_LINE * SCREEN_WIDTH + max(0, beam % CLOCKS_PER_LINE - HBLANK)


@inline
def prefetch_drawn_log(console: Console) -> None:
    """Prefetches the current screen's drawn log, which other consoles have evicted from the cache since it was written.

    Otherwise the comparison in `draw_log` would stall on each of its cache lines.
    """
    drawn_log_index = console.video.drawn_logs[console.video.current_screen]
    if drawn_log_index != NO_LOG:
        entries_address = get_address(console.entries) + 8 * drawn_log_index * LOG_SIZE
        for address in range(
            entries_address, entries_address + 8 * console.logs[drawn_log_index].entry_count, CACHE_LINE
        ):
            prefetch(address)


@kernel
def update_screen(console: Console, screen_index: int) -> None:
    """Draws the pending log of screen `screen_index`, if it has one."""
    video = console.video
    if video.pending_logs[screen_index] != NO_LOG:
        draw_log(
            console,
            to_int64(video.pending_logs[screen_index]),
            to_int64(video.drawn_logs[screen_index]),
            console.screens[screen_index],
        )
        video.drawn_logs[screen_index], video.pending_logs[screen_index] = video.pending_logs[screen_index], NO_LOG


@kernel
def discard_logs(console: Console) -> None:
    """Discards both screens' logs and marks every row dirty. Call this after writing the screens' pixels directly."""
    discard_scans(console)
    for screen_index in range(2):
        console.video.pending_logs[screen_index] = console.video.drawn_logs[screen_index] = NO_LOG
        fill_bytes(console.screens[screen_index].dirty_rows, 0, MAX_SCREEN_HEIGHT, WHOLE_ROW)


@kernel
def clear_screens(console: Console) -> None:
    for screen_index in range(2):
        fill_bytes(console.screens[screen_index].pixels, 0, MAX_SCREEN_HEIGHT * SCREEN_WIDTH, 0)
    discard_logs(console)


@kernel
def gray_out_rows(console: Console, first_row: int) -> None:
    """Grays out the current screen from `first_row`, as ALE does when a frame reaches the instruction limit."""
    video = console.video
    update_screen(console, to_int64(video.current_screen))
    screen, height = console.screens[video.current_screen], video.max_beam // CLOCKS_PER_LINE
    for pixel_offset in range(first_row * SCREEN_WIDTH, height * SCREEN_WIDTH):
        screen.pixels[np.uint64(pixel_offset)] = (screen.pixels[np.uint64(pixel_offset)] & 0x0F) >> 1
    fill_bytes(screen.dirty_rows, 0, MAX_SCREEN_HEIGHT, WHOLE_ROW)
    flush_latches(console)
    video.drawn_logs[video.current_screen] = NO_LOG


@kernel
def save_spare_screen(console: Console) -> None:
    """Copies the current screen to the spare one.

    A partial frame resumes on the same screen, and max-pooling needs that screen's previous contents.
    """
    video = console.video
    update_screen(console, to_int64(video.current_screen))
    spare_screen = as_struct(video.spare_screen, SCREEN)
    copy_items(
        spare_screen.pixels, 0, console.screens[video.current_screen].pixels, 0, MAX_SCREEN_HEIGHT * SCREEN_WIDTH
    )
    fill_bytes(spare_screen.dirty_rows, 0, MAX_SCREEN_HEIGHT, WHOLE_ROW)
