"""Advances the beam, and does the TIA's work at the end of a displayed line and at the start and end of a frame."""

import numpy as np

from vecatari.engines.native.line_state import M0, P0, PF
from vecatari.engines.native.structs import ACCESS_RING_SIZE, GAME, MAX_TIME, Console, Tia
from vecatari.engines.native.tia import frame_logs, objects
from vecatari.hardware import tia_registers as r
from vecatari.hardware.constants import SCREEN_WIDTH
from vecatari.hardware.tia_registers import CLOCKS_PER_LINE, CYCLES_PER_LINE, HMOVE_BLANK_END
from vecatari.jit import inline, kernel, noinline, to_int64
from vecatari.jit.intrinsics import unlikely
from vecatari.jit.pointers import as_struct, fill_bytes, zero_struct

_STARFIELD_STEPS = (18, 33, 0, 17)
_LAST_LINE_NTSC, _LAST_LINE_PAL = 290, 342


@inline
def record_access(console: Console, clock: int) -> None:
    """Records that an access took effect at color clock `clock`.

    ALE draws up to every access. An access that changes nothing affects only where the frame's drawing stops, so it is
    recorded for `end_frame` and need not move the beam.
    """
    console.video.access_clocks[clock & ACCESS_RING_SIZE - 1] = clock


@inline
def try_advance_beam(console: Console, clock: int) -> bool:
    """The fast path of `advance_beam`. Returns False, and changes nothing, if a line end is due or the log is full."""
    video, tia = console.video, console.machine.tia
    beam = clock - video.top_clock
    # Clamping unconditionally would make each write wait for the position that the previous one stored.
    if unlikely(beam < tia.beam) or unlikely(beam > video.unclamped_end_beam):
        beam = _get_beam_position(console, clock)
        if beam > video.line_end_beam:
            return False
    if unlikely(video.log_cursor > video.log_limit):
        return False
    tia.beam = beam
    return True


@inline
def _get_beam_position(console: Console, clock: int) -> int:
    """Converts `clock` to a beam position, clamped between the current position and the end of the screen."""
    return min(max(clock - console.video.top_clock, to_int64(console.machine.tia.beam)), console.video.max_beam)


@inline
def advance_beam(console: Console, clock: int) -> None:
    """Moves the beam forward to color clock `clock`, and leaves room in the log for one register write."""
    if not try_advance_beam(console, clock):
        _advance_beam_slow(console, _get_beam_position(console, clock))


@noinline
def _advance_beam_slow(console: Console, beam: int) -> None:
    """Moves the beam to `beam`, handling each scheduled line end on the way and replacing the log when it is full."""
    video = console.video
    while True:
        if video.log_cursor > video.log_limit:
            frame_logs.close_log(console)
            frame_logs.open_log(console)
        if beam <= video.line_end_beam:
            console.machine.tia.beam = beam
            return
        console.machine.tia.beam = video.line_end_beam
        _end_line(console)


@inline
def schedule_line_end(console: Console) -> None:
    """Schedules `_end_line` for when the beam passes the end of its line. It never passes the end of the last line."""
    line_count = to_int64(np.uint32(max(console.machine.tia.beam - 1, 0)) // np.uint32(CLOCKS_PER_LINE)) + 1
    _set_line_end(console, line_count * CLOCKS_PER_LINE)


@inline
def _set_line_end(console: Console, beam: int) -> None:
    console.video.line_end_beam, console.video.unclamped_end_beam = beam, min(beam, console.video.max_beam)


@inline
def _end_line(console: Console) -> None:
    """Applies the changes that are deferred to the end of a line: reflection, hidden copies and the starfield."""
    tia, video = console.machine.tia, console.video
    _set_line_end(console, video.line_end_beam + CLOCKS_PER_LINE if tia.starfield_enabled else MAX_TIME)
    if tia.playfield_reflected != tia.registers[r.CTRLPF] & 1:
        tia.playfield_reflected ^= 1
        objects.update_playfield(console)
    for player in range(2):
        if tia.first_copy_hidden[player]:
            tia.first_copy_hidden[player] = 0
            objects.update_object_placement(console, P0 + player)
    if tia.starfield_enabled:  # ALE approximates Cosmic Ark's starfield by moving missile 0 left on each line.
        tia.starfield_phase = tia.starfield_shape = (tia.starfield_phase + 1) & 3
        tia.positions[M0] = (tia.positions[M0] + SCREEN_WIDTH - _STARFIELD_STEPS[tia.starfield_phase]) % SCREEN_WIDTH
        objects.update_object(console, M0)


@kernel
def set_display_format(console: Console, pal: int, first_line: int, height: int) -> None:
    """Sets the TV standard, and displays `height` lines from `first_line`."""
    video = console.video
    video.pal, video.top_clock, video.max_beam = pal, first_line * CLOCKS_PER_LINE, height * CLOCKS_PER_LINE
    video.overrun_cycle = ((_LAST_LINE_PAL if pal else _LAST_LINE_NTSC) + 1) * CYCLES_PER_LINE


@kernel
def reset_tia(console: Console) -> None:
    """Resets the TIA and clears both screens. As in ALE, a partial frame stays partial."""
    tia = console.machine.tia
    partial_frame, grayed = tia.partial_frame, tia.grayed
    zero_struct(tia)
    tia.partial_frame, tia.grayed, tia.vsync_end_cycle = partial_frame, grayed, MAX_TIME
    frame_logs.clear_screens(console)


@kernel
def rebase_tia(tia: Tia, cycles: int) -> None:
    """Moves the origin of the TIA's timestamps `cycles` later.

    Timestamps that are too old to have any effect are clamped, so that equivalent states have equal bytes.
    """
    tia.last_hmove_cycle = max(tia.last_hmove_cycle - cycles, -CYCLES_PER_LINE)
    tia.dump_release_cycle = max(tia.dump_release_cycle - cycles, -(1 << 15))
    if tia.vsync_end_cycle != MAX_TIME:
        tia.vsync_end_cycle = max(tia.vsync_end_cycle - cycles, 0)


@kernel
def begin_frame(console: Console) -> None:
    """Starts a frame on the other screen, or resumes a partial frame on the current one, and opens a log."""
    tia, video = console.machine.tia, console.video
    video.frame_continued = tia.partial_frame
    if tia.partial_frame:
        frame_logs.save_spare_screen(console)
    else:
        video.current_screen ^= 1
        tia.partial_frame, tia.frame_start_cycle = 1, console.machine.cpu.now
    _rebuild_line_state(console)
    frame_logs.open_log(console)
    frame_logs.prefetch_drawn_log(console)
    video.prefetch_base = console.abi.prefetch_address - video.top_clock // CLOCKS_PER_LINE * SCREEN_WIDTH
    fill_bytes(video.access_clocks, 0, ACCESS_RING_SIZE, 0)
    video.hmove_blank_start, video.hmove_blanks = 0, as_struct(console.game, GAME).hmove_blanks
    _set_line_end(console, MAX_TIME)
    if (
        tia.first_copy_hidden[0]
        or tia.first_copy_hidden[1]
        or tia.starfield_enabled
        or tia.playfield_reflected != tia.registers[r.CTRLPF] & 1
    ):
        schedule_line_end(console)


@inline
def _rebuild_line_state(console: Console) -> None:
    """Derives the line state from the registers, because it is not part of the console's saved state.

    The entries that this appends are discarded when the frame's log is opened.
    """
    frame_logs.select_free_log(console)
    for object_index in range(PF):
        objects.update_object(console, object_index)
    for register in range(r.COLUP0, r.COLUBK + 1):
        objects.update_color(console, register)
    objects.update_playfield(console)
    objects.update_blanking(console)
    objects.update_mode(console)


@kernel
def end_frame(console: Console) -> None:
    """Advances the beam to the frame's last access and closes the log. A partial frame is grayed out once."""
    tia, video = console.machine.tia, console.video
    last_access = video.access_clocks[0]
    for ring_index in range(ACCESS_RING_SIZE):
        last_access = max(last_access, video.access_clocks[ring_index])
    advance_beam(console, to_int64(last_access))
    frame_logs.close_log(console)
    line = console.machine.cpu.now // CYCLES_PER_LINE
    if tia.partial_frame:
        if not tia.grayed:
            frame_logs.gray_out_rows(console, max(0, line - video.top_clock // CLOCKS_PER_LINE))
    else:
        tia.color_loss = line & video.pal
        tia.hmove_blank_end = HMOVE_BLANK_END if tia.hmove_blank_end > tia.beam else 0
        tia.beam = 0
    tia.grayed = tia.partial_frame
