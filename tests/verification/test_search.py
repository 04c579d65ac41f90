"""Tests the search for high-scoring play."""

import numpy as np
import pytest

from vecatari.games import GAMES
from vecatari.verification.comparison import EnginePair
from vecatari.verification.search import search_actions

pytestmark = pytest.mark.usefixtures("translated")

FRAME_COUNT = 1500


def replay_actions(game, actions):
    pair = EnginePair(game, repeat_action_probability=0, frameskip=4)
    return sum(pair.act(action) for action in actions)


@pytest.mark.parametrize("name", ["pong", "seaquest"])
def test_searched_play_earns_its_score_on_ale_and_beats_random_play(name):
    game, rng = GAMES[name], np.random.default_rng(0)
    result = search_actions(game, FRAME_COUNT, rng)
    assert len(result.actions) == FRAME_COUNT
    assert replay_actions(game, result.actions) == result.score
    assert result.score > replay_actions(game, rng.choice(game.actions, FRAME_COUNT // 4).repeat(4).tolist())
