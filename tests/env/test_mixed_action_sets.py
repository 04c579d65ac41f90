"""Batches whose games keep their own minimal action sets."""

import pickle

import numpy as np
import pytest
from gymnasium.spaces import Discrete, MultiDiscrete
from gymnasium.vector import AutoresetMode

import vecatari
from vecatari.adapters.common import build_adapter_spec

# Skiing has no FIRE, and the second action of the fire reset is RIGHT in Pong and UP in Boxing.
GAMES = ["skiing", "pong", "boxing", "breakout"]
ACTION_COUNTS = (3, 6, 18, 4)

pytestmark = pytest.mark.usefixtures("interpreted")


@pytest.mark.parametrize("preset", ["sb3", "envpool", "ale_vector"])
def test_each_env_follows_the_trajectory_of_its_game_alone(make, preset):
    options = {"preset": preset, "obs_type": "ram", "max_num_frames_per_episode": 100}
    mixed, singles = make(GAMES, len(GAMES), **options), [make(game, **options) for game in GAMES]
    expected = [envs.reset(seed=index)[0][0] for index, envs in enumerate(singles)]
    np.testing.assert_array_equal(mixed.reset(seed=0)[0], expected)
    mixed.action_space.seed(0)
    for step_index in range(40):
        actions = mixed.action_space.sample()
        expected = [envs.step([action])[0][0] for envs, action in zip(singles, actions, strict=True)]
        if step_index % 3:
            np.testing.assert_array_equal(mixed.step(actions)[0], expected)
        else:
            mixed.send(actions[::-1], [3, 2, 1, 0])
            np.testing.assert_array_equal(mixed.recv()[0][::-1], expected)
    assert [mixed.get_action_meanings(index) for index in range(4)] == [envs.get_action_meanings() for envs in singles]


def test_the_spaces_describe_each_env(closing):
    envs = closing(pickle.loads(pickle.dumps(closing(vecatari.make(GAMES, 4)))))
    assert envs.action_counts == ACTION_COUNTS
    assert (envs.single_action_space, envs.action_space) == (Discrete(18), MultiDiscrete(ACTION_COUNTS))
    assert closing(vecatari.make(GAMES, 4, batch_size=2)).action_space == MultiDiscrete([18, 18])
    with pytest.raises(ValueError, match="pass an env's index"):
        envs.get_action_meanings()


def test_an_action_outside_the_range_of_its_env_changes_nothing(closing):
    envs = closing(vecatari.make(GAMES, 4))
    envs.reset(seed=0)
    for _ in range(2):  # From the second step on, the kernel validates the actions first.
        states = envs.clone_state()
        with pytest.raises(ValueError, match="action 4 for env 3 is out of range: actions are from 0 to 3"):
            envs.step(np.array([2, 5, 17, 4]))
        with pytest.raises(ValueError, match="action 3 for env 0 is out of range"):
            envs.send([17, 3], [2, 0])
        assert envs.clone_state() == states
        envs.step(np.array([2, 5, 17, 3]))


def test_the_full_action_set_is_shared(closing):
    envs = closing(vecatari.make(GAMES, 4, full_action_space=True))
    assert envs.action_counts == (18,) * 4
    assert envs.get_action_meanings()[3] == "RIGHT"


def test_a_library_with_one_action_space_rejects_different_action_counts():
    with pytest.raises(ValueError, match="from 3 to 18 actions: pass full_action_space=True"):
        build_adapter_spec("Library", AutoresetMode.NEXT_STEP, GAMES, 4, {})
