"""Exercises every branch of every game's rules, by writing the same RAM bytes into both engines."""

import numba
import numpy as np
import pytest

from tests.support.ale_states import AleStateEditor
from tests.support.engine_pairs import EditablePair
from tests.support.rule_pokes import COMPARISONS, generate_pokes, get_rule_addresses
from vecatari.games import GAMES
from vecatari.games.bytecode import FIRST_MEMORY_SLOT, MAX_OPERATIONS, compile_game, evaluate_rules
from vecatari.hardware.actions import Action
from vecatari.hardware.constants import RAM_SIZE

pytestmark = pytest.mark.usefixtures("interpreted")


@numba.njit
def evaluate_operations(programs, ram, mode, slots):
    values = np.zeros(MAX_OPERATIONS, np.int64)
    evaluate_rules(programs[0], programs[0].on_frame, ram, mode, slots, values)
    return values


class JammedPair:
    """Both engines with their CPUs jammed, so that the game cannot overwrite a byte before its rules read it.

    When the game ends, both engines are restored to their initial state, which is much faster than a reset.
    """

    def __init__(self, game, mode):
        self.pair, self.mode = EditablePair(game, repeat_action_probability=0, mode=mode), mode
        self.programs = compile_game(game).view(np.ndarray)
        ale_engine, native_engine = self.pair.engines
        self.ale, self.native = ale_engine.instances[0], native_engine.consoles[0]

        self.native["machine"]["cpu"]["jammed"] = 1
        self._save_initial_state()
        for _ in range(2):  # ALE grays out a partial frame once, and restoring a state does not undo that.
            self.pair.act(Action.NOOP)
        self._save_initial_state()

    def step_frame(self, writes):
        """Applies `writes`, runs one frame, and returns the value of each operation of the rules."""
        self.pair.set_ram(write for write in writes if write[0] < RAM_SIZE)
        if superchip_writes := [write for write in writes if write[0] >= RAM_SIZE]:
            self._set_superchip_ram(superchip_writes)
        slots = self.native["machine"]["rules"].astype(np.int64)
        self.pair.act(Action.NOOP)
        values = evaluate_operations(self.programs, self.native["abi"]["ram"], self.mode, slots)
        if self.pair.is_game_over:
            self._restore_initial_state()
        return values

    def _save_initial_state(self):
        snapshot = AleStateEditor(self.ale)
        snapshot.jam_cpu()
        if self.pair.game.name == "miniature_golf":
            snapshot.clear_golf_rules()
            self.native["machine"]["rules"][FIRST_MEMORY_SLOT:] = 0
        self.initial_state = snapshot.to_ale_state(), [engine.consoles.tobytes() for engine in self.pair.engines]
        self.ale.restoreState(self.initial_state[0])

    def _set_superchip_ram(self, writes):
        snapshot = AleStateEditor(self.ale)
        for address, value in writes:
            snapshot.superchip[address - RAM_SIZE] = self.native["abi"]["ram"][address] = value
        self.ale.restoreState(snapshot.to_ale_state())

    def _restore_initial_state(self):
        state, console_snapshots = self.initial_state
        self.ale.restoreState(state)
        self.ale.act(Action.NOOP)  # Resets the state that ALE does not save, such as hangman's timer.
        self.ale.restoreState(state)
        for engine, console_bytes in zip(self.pair.engines, console_snapshots, strict=True):
            engine.consoles.view(np.uint8)[:] = np.frombuffer(console_bytes, np.uint8)


@pytest.mark.parametrize("name", GAMES)
def test_every_rule_branch_matches_ale(name, longer):
    game, rng = GAMES[name], np.random.default_rng(0)
    unused_addresses = sorted(set(range(RAM_SIZE)) - set(get_rule_addresses(game)))
    history = []
    # Only video_checkers' rules depend on the mode.
    for mode in (1, 9, 11) if name == "video_checkers" else game.modes[:1]:
        jammed_pair = JammedPair(game, mode)
        for _ in range(longer):
            for writes in generate_pokes(game, rng, superchip=True):
                noise = rng.integers(len(unused_addresses) * 256, size=8).tolist()
                history.append(
                    jammed_pair.step_frame(
                        writes + [(unused_addresses[sample // 256], sample % 256) for sample in noise]
                    )
                )

    program, value_ranges = jammed_pair.programs[0], np.ptp(history, axis=0)
    comparisons = [index for index in range(*program["on_frame"]) if program["operations"][index]["op"] in COMPARISONS]
    assert not [index for index in comparisons if not value_ranges[index]], (
        "these comparisons had the same result in every frame"
    )


@pytest.mark.parametrize("mode", [3, 5, 7])
def test_demon_attack_is_over_right_after_a_reset_into_any_other_mode(mode):
    assert EditablePair(GAMES["demon_attack"], mode=mode).is_game_over
