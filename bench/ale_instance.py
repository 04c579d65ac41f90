"""Runs a single ALE instance with random actions, for the suites that need its snapshots or its screens."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from vecatari.engines.ale.symbols import create_interface
from vecatari.games.roms import get_rom_path

FRAMESKIP = 4


def create_ale(game: str, seed: int = 0) -> Any:
    """Returns an `ALEInterface` with the ROM of `game` loaded and sticky actions enabled."""
    ale = create_interface()
    ale.setInt("random_seed", seed)
    ale.setFloat("repeat_action_probability", 0.25)
    ale.loadROM(get_rom_path(game))
    return ale


def play_random_frames(ale: Any, step_count: int) -> Iterator[None]:
    """Takes `step_count` random actions, each for `FRAMESKIP` frames, and yields after every frame."""
    action_set = ale.getMinimalActionSet()
    for action_index in np.random.default_rng(ale.getInt("random_seed")).integers(len(action_set), size=step_count):
        if ale.game_over():
            ale.reset_game()
        for _ in range(FRAMESKIP):
            ale.act(action_set[action_index])
            yield
