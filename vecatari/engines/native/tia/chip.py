"""Implements reads and writes of the TIA's registers.

Every writer takes the console, the CPU cycle `now`, the `value` written and the address of the `register`. When it
runs, the beam is already at the color clock at which the write takes effect.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from vecatari.engines.native.line_state import BL, M0, M1, P0, P1, PF
from vecatari.engines.native.structs import ALWAYS_HIGH, GAME, MAX_TIME, Console, Tia
from vecatari.engines.native.tia import objects, patterns
from vecatari.engines.native.tia.beam import advance_beam, record_access, schedule_line_end, try_advance_beam
from vecatari.engines.native.tia.collisions import clear_latches, update_latches
from vecatari.engines.native.tia.objects import ENABLE_BIT
from vecatari.engines.native.tia.patterns import DOUBLE_SIZE, QUAD_SIZE
from vecatari.hardware import tia_registers as r
from vecatari.hardware.constants import SCREEN_WIDTH
from vecatari.hardware.tia_registers import CLOCKS_PER_LINE, CYCLES_PER_LINE, HBLANK, HMOVE_BLANK_END
from vecatari.jit import inline, noinline, to_int64
from vecatari.jit.intrinsics import call_address, unlikely
from vecatari.jit.pointers import as_struct, fill_bytes, get_address

RegisterWriter: TypeAlias = Callable[[Console, int, int, int], None]

STARFIELD_DELAY = 21

_DUMP_BIT = 0x80  # VBLANK's bit that grounds the paddle inputs.
_LAST_NEUTRAL_HMOVE_CYCLE = 12  # An HMOVE up to this cycle of a line does not move an object whose motion is 0.
_LAST_EARLY_HMOVE_CYCLE, _FIRST_LATE_HMOVE_CYCLE = 20, 55
_COPY_STARTING, _COPY_DRAWING = 1, 2


def _build_copy_phase_table() -> np.ndarray:
    """Returns the state of a player's old copies when RESPx is strobed: _COPY_STARTING, _COPY_DRAWING or 0.

    The table is indexed by NUSIZ's low three bits and by the new position's offset to the right of the old one.
    """
    phases = np.zeros((8, SCREEN_WIDTH), np.uint8)
    for nusiz in range(8):
        for copy_offset in patterns.get_copy_offsets(nusiz):
            phases[nusiz, copy_offset : copy_offset + 4] = _COPY_STARTING
            phases[nusiz, copy_offset + 4 : copy_offset + 4 + 8 * patterns.get_player_scale(nusiz)] = _COPY_DRAWING
    return phases


def _build_motion_table() -> np.ndarray:
    """Returns the pixels that HMOVE moves an object to the right, by the cycle in the line and HMxx's high nibble.

    HMOVE sends each object extra clock pulses, and only those that arrive during the horizontal blank move it.
    """
    cycle, pulses = np.arange(CYCLES_PER_LINE)[:, None], np.arange(16) ^ 8
    early_distances = 8 - np.minimum(pulses, (70 - 3 * cycle) // 4)
    late_distances = -np.maximum(0, pulses - (222 - 3 * cycle) // 4)
    conditions = [cycle <= _LAST_EARLY_HMOVE_CYCLE, cycle == CYCLES_PER_LINE - 1, cycle >= _FIRST_LATE_HMOVE_CYCLE]
    return (np.select(conditions, [early_distances, 8 - pulses, late_distances]) % SCREEN_WIDTH).astype(np.uint8)


_COPY_PHASES = _build_copy_phase_table()
_MOTION_DISTANCES = _build_motion_table()


@inline
def _get_line_cycle(now: int) -> int:
    return to_int64(np.uint32(now) % np.uint32(CYCLES_PER_LINE))


@inline
def _wrap_position(position: int) -> int:
    """Returns `position` modulo SCREEN_WIDTH, for a `position` below twice that."""
    return position - SCREEN_WIDTH if position >= SCREEN_WIDTH else position


def write_vsync(console: Console, now: int, value: int, register: int) -> None:
    """Ends the frame when VSYNC is turned off after being on for at least one line."""
    tia = console.machine.tia
    if value & ENABLE_BIT:
        tia.vsync_end_cycle = now + CYCLES_PER_LINE
    elif now >= tia.vsync_end_cycle:
        tia.vsync_end_cycle, tia.partial_frame = MAX_TIME, 0


def write_vblank(console: Console, now: int, value: int, register: int) -> None:
    tia = console.machine.tia
    if tia.registers[register] & _DUMP_BIT and not value & _DUMP_BIT:
        tia.dump_release_cycle = now
    tia.registers[register] = value
    objects.update_blanking(console)


def write_nusiz(console: Console, now: int, value: int, register: int) -> None:
    tia, player = console.machine.tia, register - r.NUSIZ0
    if value != tia.registers[register] or tia.first_copy_hidden[player] or tia.starfield_shape:
        tia.registers[register], tia.first_copy_hidden[player] = value, 0
        if player == 0:
            tia.starfield_shape = 0
        objects.update_object_placement(console, P0 + player)
        objects.update_object(console, M0 + player)


def write_color(console: Console, now: int, value: int, register: int) -> None:
    console.machine.tia.registers[register] = value
    objects.update_color(console, register)


def write_ctrlpf(console: Console, now: int, value: int, register: int) -> None:
    """A change of reflection applies at once in the left half of a line, and otherwise at the end of the line."""
    tia = console.machine.tia
    if value != tia.registers[register]:
        tia.registers[register] = value
        objects.update_mode(console)
        objects.update_object(console, BL)
    if tia.playfield_reflected != value & 1:
        if 3 * _get_line_cycle(now) < HBLANK + SCREEN_WIDTH // 2 - 1:
            tia.playfield_reflected = value & 1
            objects.update_playfield(console)
        else:
            schedule_line_end(console)


def write_playfield(console: Console, now: int, value: int, register: int) -> None:
    registers = console.machine.tia.registers
    changed_bits, registers[register] = registers[register] ^ value, value
    objects.toggle_playfield_bits(console, register, changed_bits)


def write_object_flag(console: Console, now: int, value: int, register: int) -> None:
    """Writes REFPx, ENAMx, ENABL or VDELxx, each of which affects only the graphics of one object."""
    console.machine.tia.registers[register] = value
    if register <= r.REFP1:
        objects.update_object_graphics(console, P0 + register - r.REFP0)
    elif register <= r.ENABL:
        objects.update_object_graphics(console, M0 + register - r.ENAM0)
    else:
        objects.update_object_graphics(console, BL if register == r.VDELBL else P0 + register - r.VDELP0)


def write_graphics(console: Console, now: int, value: int, register: int) -> None:
    """Writes GRPx, which also latches the other player's delayed graphics. GRP1 latches the delayed ENABL too."""
    tia, player = console.machine.tia, register - r.GRP0
    registers, other_player = tia.registers, 1 - player
    registers[register], tia.delayed_graphics[other_player] = value, registers[r.GRP0 + other_player]
    if not registers[r.VDELP0 + player] & 1:
        objects.update_object_graphics(console, P0 + player)
    if registers[r.VDELP0 + other_player] & 1:
        objects.update_object_graphics(console, P0 + other_player)
    if player == 1:
        is_changed, tia.delayed_ball_enable = tia.delayed_ball_enable != registers[r.ENABL], registers[r.ENABL]
        if unlikely(is_changed) and registers[r.VDELBL] & 1:
            objects.update_object_graphics(console, BL)


def reset_player(console: Console, now: int, value: int, register: int) -> None:
    """Moves a player to the beam, and hides its first copy for the rest of the line unless a copy was just starting."""
    tia, player = console.machine.tia, register - r.RESP0
    clock = 3 * _get_line_cycle(now)
    position = 3 if clock < HBLANK else _wrap_position(clock - HBLANK + 5)
    copy_phase = _COPY_PHASES[
        tia.registers[r.NUSIZ0 + player] & 7, _wrap_position(position + SCREEN_WIDTH - tia.positions[player])
    ]
    if copy_phase == _COPY_DRAWING:
        advance_beam(console, 3 * now + 11)  # ALE draws the old copy for 11 more color clocks.
    tia.positions[player], tia.first_copy_hidden[player] = position, copy_phase != _COPY_STARTING
    objects.update_object_placement(console, P0 + player)
    schedule_line_end(console)


def reset_missile_or_ball(console: Console, now: int, value: int, register: int) -> None:
    tia, object_index = console.machine.tia, register - r.RESP0
    clock = 3 * _get_line_cycle(now)
    position = 2 if clock < HBLANK else _wrap_position(clock - HBLANK + 4)
    tia.positions[object_index] = _apply_hmove_reset_quirks(object_index, now - tia.last_hmove_cycle, clock, position)
    if object_index == M0:
        tia.starfield_shape = 0
    objects.update_object(console, object_index)


@inline
def _apply_hmove_reset_quirks(object_index: int, cycles_since_hmove: int, clock: int, default_position: int) -> int:
    """Returns the position of a missile or the ball that is reset at color clock `clock` of a line.

    ALE has no model of a reset while HMOVE is in progress, only these special cases from particular games. In all other
    cases the result is `default_position`.
    """
    if object_index == M0:
        return 8 if cycles_since_hmove == 20 and clock == 69 else default_position
    if cycles_since_hmove == 3 and clock == 18:
        return 3
    if object_index == M1:
        return default_position
    if cycles_since_hmove == 18 and clock in (60, 69):
        return 10
    if cycles_since_hmove in (6, 7) and clock == 3 * cycles_since_hmove + 9:
        return cycles_since_hmove - 1
    return default_position


def write_missile_lock(console: Console, now: int, value: int, register: int) -> None:
    """Writes RESMPx, which hides a missile while set, and centers it on its player when cleared."""
    tia, missile = console.machine.tia, register - r.RESMP0
    if tia.registers[register] & ENABLE_BIT and not value & ENABLE_BIT:
        size = tia.registers[r.NUSIZ0 + missile] & 7
        center_offset = 8 if size == DOUBLE_SIZE else 16 if size == QUAD_SIZE else 4
        tia.positions[M0 + missile] = _wrap_position(tia.positions[P0 + missile] + center_offset)
        if missile == 0:
            tia.starfield_shape = 0
    tia.registers[register] = value
    objects.update_object(console, M0 + missile)


def write_motion(console: Console, now: int, value: int, register: int) -> None:
    """Writes HMxx. Changing HMM0 from 0x7x to 0x6x STARFIELD_DELAY cycles after HMOVE starts ALE's starfield."""
    tia = console.machine.tia
    if (
        register == r.HMM0
        and now == tia.last_hmove_cycle + STARFIELD_DELAY
        and tia.registers[register] >> 4 == 7
        and value >> 4 == 6
    ):
        tia.starfield_enabled, tia.starfield_phase = 1, 0
        schedule_line_end(console)
    tia.registers[register] = value


def write_hmove(console: Console, now: int, value: int, register: int) -> None:
    """Moves each object by its motion register. Near the start of a line, this also extends the horizontal blank."""
    tia, video = console.machine.tia, console.video
    tia.last_hmove_cycle = now
    row = to_int64(np.uint32(tia.beam) // np.uint32(CLOCKS_PER_LINE))
    # The beam is clamped outside the screen. A hidden copy and the starfield both imply a scheduled line end.
    if (
        unlikely(tia.beam != 3 * now - video.top_clock)
        or unlikely(tia.beam - row * CLOCKS_PER_LINE > 3 * _LAST_NEUTRAL_HMOVE_CYCLE)
        or unlikely(video.line_end_beam != MAX_TIME)
    ):
        _move_all_objects(console, _get_line_cycle(now))
        return
    _start_hmove_blank(console, row)
    motions = 0
    for object_index in range(PF):
        motions |= tia.registers[r.HMP0 + object_index]
    if unlikely(motions >> 4 != 0):  # Most games strobe HMOVE on every line, to move one object or none.
        cycle = _get_line_cycle(now)
        _move_object_if_nonzero(console, P0, cycle)
        _move_object_if_nonzero(console, P1, cycle)
        _move_object_if_nonzero(console, M0, cycle)
        _move_object_if_nonzero(console, M1, cycle)
        _move_object_if_nonzero(console, BL, cycle)


@inline
def _start_hmove_blank(console: Console, row: int) -> None:
    tia, video = console.machine.tia, console.video
    if video.hmove_blanks:
        if tia.hmove_blank_end <= tia.beam:
            video.hmove_blank_start = tia.beam
        tia.hmove_blank_end = row * CLOCKS_PER_LINE + HMOVE_BLANK_END
        video.hmove_blank_rows[np.uint64(row)] = 1


@inline
def _move_object_if_nonzero(console: Console, object_index: int, cycle: int) -> None:
    tia = console.machine.tia
    if tia.registers[r.HMP0 + object_index] >> 4:
        old_position = to_int64(tia.positions[object_index])
        _apply_motion(tia, object_index, cycle)
        objects.shift_object(console, object_index, tia.positions[object_index] - old_position)


@noinline
def _move_all_objects(console: Console, cycle: int) -> None:
    """The slow path of `write_hmove`, which also restores hidden copies and ends the starfield effect."""
    tia = console.machine.tia
    if cycle <= _LAST_EARLY_HMOVE_CYCLE or cycle == CYCLES_PER_LINE - 1:
        _start_hmove_blank(console, (tia.beam + CLOCKS_PER_LINE - HMOVE_BLANK_END) // CLOCKS_PER_LINE)
    tia.first_copy_hidden[0] = tia.first_copy_hidden[1] = tia.starfield_enabled = tia.starfield_shape = 0
    for object_index in range(PF):
        _apply_motion(tia, object_index, cycle)
        objects.update_object_placement(console, object_index)
    objects.update_object_graphics(console, M0)


@inline
def _apply_motion(tia: Tia, object_index: int, cycle: int) -> None:
    distance = to_int64(_MOTION_DISTANCES[cycle, tia.registers[r.HMP0 + object_index] >> 4])
    tia.positions[object_index] = _wrap_position(tia.positions[object_index] + distance)


def clear_motions(console: Console, now: int, value: int, register: int) -> None:
    fill_bytes(console.machine.tia.registers, r.HMP0, PF, 0)


def clear_collisions(console: Console, now: int, value: int, register: int) -> None:
    clear_latches(console)


def _wrap_with_beam_advance(writer: RegisterWriter) -> RegisterWriter:
    """Returns a writer that advances the beam and then runs `writer`.

    The slow path is a separate function, so that the fast path makes no call and saves no host registers.
    """
    inlined_writer = inline(writer)

    def write(console: Console, now: int, value: int, register: int) -> None:
        if unlikely(not try_advance_beam(console, r.get_effective_clock(register, now))):
            _retry_write_after_advance(console, now, value, register)
        else:
            inlined_writer(console, now, value, register)

    write.__name__ = write.__qualname__ = f"{writer.__name__}_with_beam_advance"
    return write


@noinline
def _retry_write_after_advance(console: Console, now: int, value: int, register: int) -> None:
    advance_beam(console, r.get_effective_clock(register, now))
    call_address(as_struct(console.game, GAME).writers[register], (get_address(console), now, value))


WRITERS = {
    register: write
    for writer, registers in {
        write_vsync: [r.VSYNC],
        write_vblank: [r.VBLANK],
        write_nusiz: [r.NUSIZ0, r.NUSIZ1],
        write_color: [r.COLUP0, r.COLUP1, r.COLUPF, r.COLUBK],
        write_ctrlpf: [r.CTRLPF],
        write_playfield: [r.PF0, r.PF1, r.PF2],
        write_object_flag: [r.REFP0, r.REFP1, r.ENAM0, r.ENAM1, r.ENABL, r.VDELP0, r.VDELP1, r.VDELBL],
        write_graphics: [r.GRP0, r.GRP1],
        reset_player: [r.RESP0, r.RESP1],
        reset_missile_or_ball: [r.RESM0, r.RESM1, r.RESBL],
        write_missile_lock: [r.RESMP0, r.RESMP1],
        write_motion: [r.HMP0, r.HMP1, r.HMM0, r.HMM1, r.HMBL],
        write_hmove: [r.HMOVE],
        clear_motions: [r.HMCLR],
        clear_collisions: [r.CXCLR],
    }.items()
    for write in [_wrap_with_beam_advance(writer)]
    for register in registers
}
"""The writer for each address. A write to any other register only advances the beam, or for WSYNC stalls the CPU."""


@inline
def read_collisions(console: Console, now: int, register: int) -> int:
    """Returns the two collision latches of `register` in bits 6 and 7, after updating them to cycle `now`."""
    tia, latches = console.machine.tia, 3 << 2 * register
    record_access(console, 3 * now)
    if latches & ~tia.collisions:
        _update_latches_to_cycle(console, now, latches)
    return (tia.collisions >> 2 * register & 3) << 6


@noinline
def _update_latches_to_cycle(console: Console, now: int, latches: int) -> None:
    advance_beam(console, 3 * now)
    update_latches(console, latches)


@inline
def read_input(console: Console, now: int, register: int) -> int:
    """Returns the level of a paddle input (INPT0 to INPT3) or a fire button (INPT4, INPT5) in bit 7."""
    record_access(console, 3 * now)
    if register >= r.INPT4:
        return to_int64(console.pins.buttons[register - r.INPT4]) if register <= r.INPT5 else 0
    tia, charge_time = console.machine.tia, console.pins.charge_times[register - r.INPT0]
    # ALE compares unsigned times since the frame's start, so a charge that was complete before then reads low.
    is_charged = (
        tia.frame_start_cycle <= tia.dump_release_cycle + charge_time < now and not tia.registers[r.VBLANK] & _DUMP_BIT
    )
    return 0x80 if is_charged or charge_time == ALWAYS_HIGH else 0
