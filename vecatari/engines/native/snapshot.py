"""Prepares a native console for cloning, reinitializes it after a restore, and validates its state."""

from typing import Any

import numpy as np

from vecatari.engines.native.riot import TIMER_SHIFTS
from vecatari.engines.native.structs import CONSOLE, GAME, Console
from vecatari.engines.native.tia import beam, collisions, frame_logs
from vecatari.games.spec import GameSpec
from vecatari.hardware.cartridges import is_valid_bank_map
from vecatari.hardware.mt19937 import STATE_SIZE, Mt19937
from vecatari.hardware.tia_registers import CLOCKS_PER_LINE, HMOVE_BLANK_END
from vecatari.jit import kernel, to_int64
from vecatari.jit.library import Library
from vecatari.jit.pointers import allocate_on_stack, as_struct, copy_items

LIBRARY = Library("native-snapshots")


@LIBRARY.export(CONSOLE)
def native_before_clone(console: Console) -> int:
    """Flushes the console and normalizes both random generators. Returns the index of the latest screen."""
    _rotate_to_index_zero(console.sticky_rng)
    _rotate_to_index_zero(console.console_rng)
    return flush_console(console)


@LIBRARY.export(CONSOLE, int)
def native_after_restore(console: Console, include_rng: int) -> None:
    """Rebuilds the fields that a state does not store."""
    rebuild_console(console)
    console.mode, console.difficulty = console.abi.mode, console.abi.difficulty
    if include_rng:
        console.sticky_rng.index = console.console_rng.index = 0


@kernel
def flush_console(console: Console) -> int:
    """Completes all deferred work, so that `machine` and both screens can be stored. Returns the latest one's index."""
    collisions.flush_latches(console)
    for screen_index in range(2):
        frame_logs.update_screen(console, screen_index)
    return to_int64(console.video.current_screen)


@kernel
def rebuild_console(console: Console) -> None:
    """Rebuilds the derived fields after `machine` and both screens were overwritten, with the latest at index 0."""
    game = as_struct(console.game, GAME)
    beam.set_display_format(console, game.pal, game.first_line, game.height)
    frame_logs.discard_logs(console)
    console.video.current_screen = console.video.frame_continued = 0


@kernel
def _rotate_to_index_zero(generator: Mt19937) -> None:
    """Rotates the words of `generator` so that its index is 0. They form a ring buffer, so no draw changes."""
    index = to_int64(generator.index)
    if index:
        words = allocate_on_stack(STATE_SIZE, np.uint32)
        copy_items(words, 0, generator.words, 0, STATE_SIZE)
        copy_items(generator.words, 0, words, index, STATE_SIZE - index)
        copy_items(generator.words, STATE_SIZE - index, words, 0, index)
        generator.index = 0


def validate_machine(game: GameSpec, fields: Any) -> None:
    """Raises ValueError if a value in `fields` violates a limit that depends on `game` or on another field."""
    bank_map = fields["console.machine.bank_map"].tolist()
    if not is_valid_bank_map(game.hardware.cartridge, bank_map):
        raise ValueError(f"bank_map {bank_map} is invalid for a cartridge of type {game.hardware.cartridge.name}")
    timer_shift = int(fields["console.machine.riot.shift"])
    if timer_shift not in TIMER_SHIFTS:
        raise ValueError(f"expected a timer shift in {TIMER_SHIFTS}, found {timer_shift}")
    beam_position = int(fields["console.machine.tia.beam"])
    hmove_blank_end = int(fields["console.machine.tia.hmove_blank_end"])
    max_beam_position = game.hardware.height * CLOCKS_PER_LINE
    if beam_position > max_beam_position:
        raise ValueError(f"expected a beam position of at most {max_beam_position}, found {beam_position}")
    if hmove_blank_end and (
        hmove_blank_end % CLOCKS_PER_LINE != HMOVE_BLANK_END or hmove_blank_end > beam_position + CLOCKS_PER_LINE
    ):
        raise ValueError(
            f"hmove_blank_end {hmove_blank_end} is not the end of the next HMOVE blank at beam position {beam_position}"
        )
    paddle_resistance = int(fields["console.machine.controllers.paddle"])
    if paddle_resistance > game.hardware.paddle_max:
        raise ValueError(
            f"expected a paddle resistance of at most {game.hardware.paddle_max}, found {paddle_resistance}"
        )
