"""Restores the parts of an ALE instance that `restoreState` does not load, using only ALE's Python API.

Before the real snapshot is loaded, the instance loads several edited copies of it. In each it emulates one frame of a
short 6502 program in RAM. As side effects, those frames set the held action, the TIA's object masks, an E0 cartridge's
slices, the partial-frame flag, the write position in the frame buffer and the timers of some games' rules, and they
fill both frame buffers with MARKER_COLORS.
"""

import ale_py
import numpy as np

from vecatari.engines.ale import snapshot
from vecatari.engines.ale.console import MARKER_COLORS
from vecatari.engines.ale.snapshot import AleSnapshot
from vecatari.games.spec import GameSpec
from vecatari.hardware import mt19937, tia_registers
from vecatari.hardware.cartridges import Cartridge, get_e0_hotspot

_PROGRAM_ADDRESS = 0x80  # The start of RAM. The rules whose variables ALE does not serialize never read these bytes.
_CARTRIDGE_BASE = 0x1000
_LDA_IMMEDIATE, _LDA_ZERO_PAGE, _LDA_ABSOLUTE, _STA_ZERO_PAGE, _JMP_ABSOLUTE = 0xA9, 0xA5, 0xAD, 0x85, 0x4C
_MAX_DRAW_WORD = b"316513203"  # The MT19937 word that is tempered to 2**32 - 1.
_CYCLE_PAST_FRAME_END = 400 * tia_registers.CYCLES_PER_LINE

# The loop bodies of the program. At `_CYCLE_PAST_FRAME_END` any TIA write ends the frame. Without one, ALE reaches its
# instruction limit and leaves a partial frame.
_END_FRAME_LOOP = [_STA_ZERO_PAGE, tia_registers.WSYNC]
_IDLE_LOOP = [_LDA_ZERO_PAGE, _PROGRAM_ADDRESS]
_ADVANCE_BEAM_LOOP = [_LDA_ZERO_PAGE, 0]  # A TIA read draws up to the current clock, and does not end the frame.


def repair_ale_state(
    ale: ale_py.ALEInterface, game: GameSpec, engine_state: bytes, held_action: int, held_strength: float
) -> None:
    """Prepares `ale` to load the serialized snapshot `engine_state`, with `held_action` as its sticky action."""
    edited = _build_repair_snapshot(game, engine_state)
    is_frame_complete = edited.is_frame_complete
    display_start, beam = edited.tia[snapshot.DISPLAY_START], edited.tia[snapshot.BEAM]

    def run_frame(prologue: list[int], loop_body: list[int], markers: np.ndarray, stop_clock: int) -> None:
        """Runs `prologue`, then repeats `loop_body`. A partial frame is filled with `markers` up to `stop_clock`."""
        program = [*prologue, *loop_body, _JMP_ABSOLUTE, _PROGRAM_ADDRESS + len(prologue), 0]
        edited.riot[snapshot.RAM][: len(program)] = program
        edited.tia[snapshot.COLORS] = np.tile(markers, 2).view("<i4")  # ALE draws a playfield four pixels at a time.
        edited.tia[snapshot.BEAM], edited.tia[snapshot.DISPLAY_STOP] = display_start, stop_clock
        edited.load_into(ale)
        ale.act(ale_py.Action(held_action), held_strength)

    latest_markers, previous_markers = MARKER_COLORS
    run_frame([], _END_FRAME_LOOP, previous_markers, display_start)  # Completes the instance's partial frame, if any.
    for markers in (previous_markers, latest_markers) if is_frame_complete else (latest_markers, previous_markers):
        run_frame(_assemble_prologue(game, edited), _END_FRAME_LOOP, markers, display_start)
    if not is_frame_complete:
        run_frame([], _IDLE_LOOP, latest_markers, display_start)
        run_frame([], _ADVANCE_BEAM_LOOP, latest_markers, beam)


def _build_repair_snapshot(game: GameSpec, engine_state: bytes) -> AleSnapshot:
    """Returns an edited copy of `engine_state` that executes from `_PROGRAM_ADDRESS`.

    Its game is not over, its sticky-action draws accept every action, and its TIA draws only the playfield.
    """
    edited, rules_start = AleSnapshot(engine_state), snapshot.CARTRIDGE_INTEGER_COUNTS[game.hardware.cartridge]
    edited.cartridge_and_rules[rules_start:] = snapshot.get_initial_snapshot(game).cartridge_and_rules[rules_start:]
    edited.header[snapshot.EPISODE_FRAME_NUMBER] = 0
    edited.cycles[0], edited.cpu[snapshot.PC] = _CYCLE_PAST_FRAME_END, _PROGRAM_ADDRESS
    edited.console_rng, edited.sticky_rng = (
        b" ".join([word] * mt19937.STATE_SIZE + [b"0"]) for word in (b"1", _MAX_DRAW_WORD)
    )
    tia = edited.tia
    tia[snapshot.ENABLED_OBJECTS], tia[snapshot.VBLANK] = snapshot.PLAYFIELD_BIT, 0
    tia[snapshot.HMOVE_BLANK] = tia[snapshot.STARFIELD_ENABLED] = snapshot.FALSE
    tia[snapshot.CLOCKS_TO_LINE_END] = tia_registers.CLOCKS_PER_LINE
    tia[snapshot.LAST_LINE_COUNT] = 1  # PAL color loss keeps the colors odd only after an odd line count.
    return edited


def _assemble_prologue(game: GameSpec, source: AleSnapshot) -> list[int]:
    """Returns 6502 code that makes ALE rebuild the object masks and the E0 bank map of `source`.

    It rewrites the TIA's size registers, and reads the hotspots of an E0 cartridge.
    """
    program = []
    for register, tia_index in (
        (tia_registers.NUSIZ0, snapshot.NUSIZ0),
        (tia_registers.NUSIZ1, snapshot.NUSIZ1),
        (tia_registers.CTRLPF, snapshot.CTRLPF),
    ):
        program += [_LDA_IMMEDIATE, source.tia[tia_index], _STA_ZERO_PAGE, register]
    if game.hardware.cartridge == Cartridge.E0:
        switchable_slices = source.cartridge_and_rules[snapshot.E0_BANK_MAP][:-1].tolist()
        for segment, slice_index in enumerate(switchable_slices):
            hotspot = _CARTRIDGE_BASE + get_e0_hotspot(segment, slice_index)
            program += [_LDA_ABSOLUTE, *hotspot.to_bytes(2, "little")]
    return program
