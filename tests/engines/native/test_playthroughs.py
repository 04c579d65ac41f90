"""Replays recorded playthroughs, which reach levels that random play does not.

The recordings are not distributed with the project: see docs/benchmarks.md.
"""

import numpy as np
import pytest

import vecatari
from tests.support.engine_pairs import EditablePair
from vecatari.games import GAMES

EXPECTED_SCORES = {"montezuma_revenge": 71_500, "pitfall": 48_990, "pong": 5, "private_eye": 100_400}
# The pinned ALE starts the other games a few frames later than the recordings did, which changes RAM but not rewards.
GAMES_WITH_MATCHING_RAM = ("montezuma_revenge", "pitfall")


@pytest.fixture(params=EXPECTED_SCORES)
def game_name(request):
    return request.param


@pytest.fixture
def recording(game_name, request):
    directory = request.config.rootpath.parent / "shared" / "playthroughs"
    if not directory.is_dir():
        pytest.skip(f"there are no recordings in {directory}")
    with np.load(directory / f"{game_name}.npz") as arrays:
        return dict(arrays)


def replay_recording(game_name, recording, act, get_ram, set_ram):
    """Checks the rewards and RAM against `recording`. `act` takes a minimal action set index and returns the reward."""
    snapshots = dict(zip(recording["ram_frame"].tolist(), recording["ram"], strict=True))
    rewards = []
    for frame, action in enumerate(recording["actions"].tolist()):
        if game_name == "montezuma_revenge" and frame == recording["ram_frame"][0]:
            set_ram(enumerate(snapshots[frame].tolist()))  # Otherwise the later start changes this game's rewards.
        if game_name in GAMES_WITH_MATCHING_RAM and frame in snapshots:
            np.testing.assert_array_equal(get_ram(), snapshots[frame], f"RAM after {frame} frames")
        rewards.append(act(action))
    np.testing.assert_array_equal(rewards, recording["rewards"])
    assert sum(rewards) == EXPECTED_SCORES[game_name]


def test_rewards_match_the_recording(game_name, recording, translated):
    envs = vecatari.make(
        game_name, preset="raw", engine="native", obs_type="ram", frameskip=1, repeat_action_probability=0
    )
    envs.reset(seed=0)

    def set_ram(writes):
        for address, value in writes:
            envs.set_ram(0, address, value)

    replay_recording(game_name, recording, lambda action: envs.step([action])[1][0], lambda: envs.get_ram()[0], set_ram)


def test_screens_match_ale(game_name, recording, translated, longer):
    if longer == 1 and game_name != "private_eye":
        pytest.skip("runs with --longer")
    pair = EditablePair(GAMES[game_name], repeat_action_probability=0, all_variants=True)
    replay_recording(
        game_name, recording, lambda action: pair.act(pair.game.actions[action]), lambda: pair.ram, pair.set_ram
    )
