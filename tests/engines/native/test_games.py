"""Compares every game with ALE: a short form of `vecatari verify --full`, then from RAM that play would not reach."""

import itertools

import numpy as np
import pytest

from tests.support.engine_pairs import EditablePair
from tests.support.rule_pokes import generate_pokes
from vecatari.games import GAMES
from vecatari.hardware.actions import Controller
from vecatari.hardware.cartridges import Cartridge
from vecatari.hardware.constants import RAM_SIZE

TRANSLATED_GAMES = ["breakout", "pong", "seaquest", "et", "up_n_down", "qbert", "tetris", "air_raid"]
TRANSLATED_GAMES += ["crossbow", "klax", "elevator_action", "tutankham", "robotank", "pitfall2"]


def play_random_actions(pair, rng, round_count):
    for pair.frameskip in (1, 4):
        pair.play(100 * round_count, rng)


def play_with_pokes(pair, rng, round_count):
    """Overwrites the scores, lives and levels of the running game, and continues playing from those values."""
    for frameskip, writes in zip([1, 4] * round_count, repeat_pokes(pair.game, rng), strict=False):
        pair.frameskip = frameskip
        pair.set_ram(writes)
        pair.play(12, rng)


def repeat_pokes(game, rng):
    return itertools.chain.from_iterable(generate_pokes(game, rng) for _ in itertools.count())


def play_with_random_ram(pair, rng, round_count):
    """Randomizes all of RAM, which makes many games execute data, TIA addresses or a JAM. A reset must recover them."""
    for pair.frameskip in [1, 4] * round_count:
        pair.set_ram(enumerate(rng.integers(256, size=RAM_SIZE).tolist()))
        pair.play(12, rng)
        pair.reset()


def compare_game(name, round_count):
    """Uses the last mode and difficulty, because the other tests use the first."""
    game, rng = GAMES[name], np.random.default_rng(list(name.encode()))
    mode = game.modes[0 if name == "demon_attack" else -1]  # Its other modes are over before their first frame.
    pair = EditablePair(game, seed=int(rng.integers(2**31)), mode=mode, difficulty=game.difficulties[-1])
    play_random_actions(pair, rng, round_count)
    play_with_pokes(pair, rng, 3 * round_count)
    play_with_random_ram(pair, rng, round_count)


@pytest.mark.parametrize("name", GAMES)
def test_interpreted_game_matches_ale(name, interpreted, longer):
    compare_game(name, longer)


@pytest.mark.parametrize("name", TRANSLATED_GAMES)
def test_translated_game_matches_ale(name, translated, longer):
    compare_game(name, 4 * longer)


def test_translated_games_cover_every_cartridge_controller_and_tv_standard():
    hardware_specs = [GAMES[name].hardware for name in TRANSLATED_GAMES]
    assert {spec.cartridge for spec in hardware_specs} == set(Cartridge)
    assert {spec.left for spec in hardware_specs} == set(Controller)
    assert {spec.pal for spec in hardware_specs} == {False, True}
