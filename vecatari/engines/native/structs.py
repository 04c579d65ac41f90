"""Defines the structs that hold a native console's state.

Times are CPU cycles since the start of the frame's scanline 0. A beam position is in color clocks since the start of
the first displayed scanline, and stops at the end of the last.
"""

from typing import TypeAlias

import numpy as np

from vecatari.engines.abi import CONSOLE_ABI
from vecatari.engines.native.line_state import BLANKED, PF, WORD_COUNT
from vecatari.games.bytecode import RULE_SLOT_COUNT
from vecatari.hardware.cartridges import SEGMENT_COUNT
from vecatari.hardware.constants import PADDED_ROW_COUNT, RAM_SIZE
from vecatari.hardware.framebuffer import SCREEN
from vecatari.hardware.mt19937 import MT19937
from vecatari.hardware.tia_registers import REGISTER_COUNT
from vecatari.jit import struct
from vecatari.jit.pointers import BUFFER, CACHE_LINE, Struct

MAX_TIME = 2**31 - 1

CPU = struct(
    now=np.int32,
    pc=np.uint16,
    a=np.uint8,
    x=np.uint8,
    y=np.uint8,
    sp=np.uint8,
    negative=np.uint8,
    overflow=np.uint8,
    decimal=np.uint8,
    interrupt=np.uint8,
    zero=np.uint8,
    carry=np.uint8,
    bus=np.uint8,  # The last byte on the data bus. A TIA read returns it in the undriven bits.
    jammed=np.uint8,
)

RIOT = struct(
    set_cycle=np.int32,
    expired_read_delay=np.int32,  # The cycles from the timer's expiry to its first read, or 0 before that read.
    count=np.uint8,
    shift=np.uint8,
    port_a_direction=np.uint8,
)
Riot: TypeAlias = Struct

TIA = struct(
    # The last value written to each register that stores one, indexed by address.
    registers=(np.uint8, REGISTER_COUNT),
    delayed_graphics=(np.uint8, 2),  # The delayed copies of GRP0 and GRP1, which VDELP0 and VDELP1 select.
    delayed_ball_enable=np.uint8,
    positions=(np.uint8, 5),
    first_copy_hidden=(
        np.uint8,
        2,
    ),  # Whether each player's first copy is suppressed after a write to its RESP register.
    playfield_reflected=np.uint8,  # The reflection in effect. It can lag CTRLPF's bit until the scanline ends.
    starfield_enabled=np.uint8,
    starfield_phase=np.uint8,
    starfield_shape=np.uint8,  # The phase that last set missile 0's shape, or 0 after a write has set that shape.
    color_loss=np.uint8,
    partial_frame=np.uint8,  # Set during a frame, and after an `act` that reached the instruction limit in it.
    grayed=np.uint8,
    collisions=np.int32,  # Two bits for each collision register.
    beam=np.int32,
    hmove_blank_end=np.int32,  # An HMOVE blank is pending while `beam` is less than this position.
    last_hmove_cycle=np.int32,
    vsync_end_cycle=np.int32,  # The cycle at which VSYNC will have been on for its minimum duration, or MAX_TIME.
    dump_release_cycle=np.int32,
    frame_start_cycle=np.int32,
)
Tia: TypeAlias = Struct

DPC = struct(
    fraction=np.float64,
    music_time=np.int32,
    counters=(np.uint16, 8),
    tops=(np.uint8, 8),
    bottoms=(np.uint8, 8),
    flags=(np.uint8, 8),
    music_enabled=(np.uint8, 8),
    random=np.uint8,
)
Dpc: TypeAlias = Struct

CONTROLLERS = struct(held_action=np.int32, held_strength=np.float32, paddle=np.int32)

MACHINE = struct(
    cpu=CPU,
    bank_map=(np.uint8, SEGMENT_COUNT),  # The index of the 1K ROM slice that is mapped to each cartridge segment.
    riot=RIOT,
    tia=TIA,
    dpc=DPC,
    controllers=CONTROLLERS,
    rules=(np.int64, RULE_SLOT_COUNT),
)
"""A console's state is this struct, the ABI's RAM and counters, the two screens and the two random generators."""

PINS = struct(
    swcha=np.uint8,
    swchb=np.uint8,
    buttons=(np.uint8, 2),
    charge_times=(np.int32, 4),  # For each paddle input: a time in cycles, ALWAYS_HIGH or MAX_TIME.
)
ALWAYS_HIGH = -1

LOG_SIZE = 1536
LOG_SLACK = 8  # The maximum number of entries that one write or one end of a scanline adds, including END.
LOG_COUNT = 5  # One drawn and one pending log for each of the two screens, and the log being written.
NO_LOG = -1
ACCESS_RING_SIZE = 256

LOG = struct(
    initial_line_state=(np.int64, WORD_COUNT),  # The line state before the log's first entry.
    start_beam=np.int32,  # The range of beam positions that the log covers.
    end_beam=np.int32,
    start_pixel=np.int32,  # The same range in row-major pixel indices.
    end_pixel=np.int32,
    blank_overshoot_end=np.int32,  # ALE writes zeros from the end of that range up to this pixel index.
    cell_overshoot_end=np.int32,  # ALE then overwrites those zeros with `cell_color` up to this pixel index.
    cell_color=np.int32,
    entry_count=np.int32,
    hmove_blank_rows=(np.uint8, PADDED_ROW_COUNT),  # For each row, whether HMOVE blanks its first eight pixels.
)

SCAN = struct(
    log_index=np.int32,  # NO_LOG stands for the start of the open log, or between frames of the next log.
    beam=np.int32,  # The start of the current span.
    cursor=np.uint64,  # The index of the next entry.
    latest_entries=(np.int64, BLANKED + 1),  # The line state, as an entry or a bare word for each index.
    # The state of the broad phase. It is derived from `latest_entries` when `candidate_pairs` is negative.
    candidate_pairs=np.int32,  # The pairs that may collide in the current span.
    cell_masks=(np.int32, 8),  # A lane for each movable object. The playfield's word is already a cell mask.
)
"""The progress of collision detection through the logs."""
Scan: TypeAlias = Struct

VIDEO = struct(
    prefetch_base=np.int64,  # The address that a WSYNC would prefetch for line 0.
    top_clock=np.int64,  # The color clock of beam position 0.
    max_beam=np.int64,  # The maximum beam position.
    overrun_cycle=np.int64,  # From this cycle on, any write ends the frame.
    line_end_beam=np.int64,  # The beam position of the next end-of-line event, or MAX_TIME.
    unclamped_end_beam=np.int64,  # The minimum of `max_beam` and `line_end_beam`.
    log_cursor=np.uint64,  # The index of the next free log entry.
    log_limit=np.uint64,  # The last entry index at which a write may start.
    line_state=(np.int64, WORD_COUNT),
    placements=(np.int64, PF),  # The placement of each movable object, whether or not it is visible.
    hmove_blanks=np.int32,
    hmove_blank_start=np.int32,  # The beam position at which the latest HMOVE blank became pending.
    # The color clocks of the frame's TIA accesses, in a ring buffer indexed by color clock.
    access_clocks=(np.int32, ACCESS_RING_SIZE),
    hmove_blank_rows=(np.uint8, PADDED_ROW_COUNT),  # The HMOVE blank rows of the log being written.
    open_log_index=np.int32,
    pal=np.int32,
    full_scan=SCAN,
    watched_scan=SCAN,
    watched_latches=np.int32,  # The latches of the collision registers that the game has read.
    # The screens.
    current_screen=np.int32,
    # Whether the latest frame continued in the previous frame's screen, which was copied to the spare screen.
    frame_continued=np.int32,
    pending_logs=(np.int32, 2),
    drawn_logs=(np.int32, 2),
    spare_screen=np.int64,
)

GAME = struct(
    # The cartridge.
    image=BUFFER,
    scheme=np.int32,
    plain_start=np.int32,  # From this offset up to `plain_end`, a read only returns the mapped ROM byte.
    plain_end=np.int32,
    # The addresses of the machine code and of its tables.
    run=np.int64,
    entries=np.int64,  # A uint16 index into `functions` for each instruction key. Index 0 is the interpreter.
    functions=np.int64,
    trace=np.int64,  # A byte of trace flags for each instruction key, which the interpreter sets. 0 disables tracing.
    writers=(np.int64, REGISTER_COUNT),
    # The rule program's address, and values from the game's spec.
    program=np.int64,
    legal_actions=np.int32,
    default_mode=np.int32,
    pal=np.int32,
    first_line=np.int32,
    lines=np.int32,
    height=np.int32,
    hmove_blanks=np.int32,
    left=np.int32,
    right=np.int32,
    swap_ports=np.int32,
    swap_paddles=np.int32,
    paddle_max=np.int32,
    boot_difficulty=np.int32,
)
"""The constant data that all consoles of one game share."""
Game: TypeAlias = Struct

TIMER_LOCATION = 2 * RAM_SIZE
LOCATION_COUNT = TIMER_LOCATION + 1
"""A location is an index into the ABI's `ram`, or TIMER_LOCATION for the count of the RIOT's timer."""

RESET_KEY = struct(locations=(np.uint8, LOCATION_COUNT), mode=np.int32, difficulty=np.int32, machine=MACHINE)
"""The inputs of a reset's frames. `reset_cache` compares it bytewise, and requires `locations` to be first."""

RECORDING = struct(
    is_active=np.int32,
    script_act_count=np.int32,  # The number of frames of the start script that drew sticky actions.
    first_accesses=(np.uint8, LOCATION_COUNT),
    key=RESET_KEY,
)
"""The working data of the reset cache. It has no meaning between resets."""

_CONSOLE_FIELDS = dict(
    abi=CONSOLE_ABI,
    machine=MACHINE,
    pins=PINS,
    video=VIDEO,
    game=np.int64,
    sticky_threshold=np.int64,  # A draw below this keeps the held action.
    mode=np.int32,  # The mode and the difficulty in effect. During a load they are the defaults, not the ABI's.
    difficulty=np.int32,
    reset_cache=np.int64,  # The address of the game's RESET_CACHE, or 0 to emulate every reset.
    reset_hit_count=np.int64,  # The number of new games that came from that cache.
    recording=RECORDING,
    sticky_rng=MT19937,
    console_rng=MT19937,
)
CONSOLE = struct(
    **_CONSOLE_FIELDS,
    # It aligns the arrays below to cache lines, so that no chunk of a screen straddles two.
    padding=(np.uint8, CACHE_LINE - struct(**_CONSOLE_FIELDS).itemsize % CACHE_LINE),
    logs=(LOG, LOG_COUNT),
    entries=(np.int64, LOG_COUNT * LOG_SIZE),
    screens=(SCREEN, 2),
)
Console: TypeAlias = Struct
