"""The dm_env adapter, under dm_env's own contract tests and against the vector env."""

import unittest

import numpy as np
import pytest

import vecatari

pytest.importorskip("dm_env")

from dm_env import StepType, test_utils

from vecatari.adapters import dm_env


class TestTruncatedEpisodes(test_utils.EnvironmentTestMixin, unittest.TestCase):
    def make_object_under_test(self):
        return dm_env.make("Pong", seed=0, max_episode_steps=6)


class TestLostLives(test_utils.EnvironmentTestMixin, unittest.TestCase):
    def make_object_under_test(self):
        return dm_env.make("Breakout", seed=0, preset="sb3", scale="unit")

    def make_action_sequence(self):
        return [1] * 150


class TestContinuousActions(test_utils.EnvironmentTestMixin, unittest.TestCase):
    def make_object_under_test(self):
        return dm_env.make("Pong", seed=0, continuous=True, obs_type="ram", max_episode_steps=6)


@pytest.mark.parametrize(
    ("options", "expected_ending"),
    [
        ({}, (StepType.LAST, 0)),
        ({"episodic_life": True}, (StepType.LAST, 0)),
        ({"life_loss_info": True}, (StepType.MID, 0)),
        ({"max_episode_steps": 20}, (StepType.LAST, 0.5)),
    ],
)
def test_time_steps_follow_the_vector_env(options, expected_ending, closing):
    batched, single = (closing(dm_env.make("Breakout", size, seed=3, discount=0.5, **options)) for size in (2, None))
    envs, endings = closing(vecatari.make("Breakout", 2, **options)), set()
    np.testing.assert_array_equal(batched.step(None).observation, envs.reset(seed=3)[0])
    assert single.reset().first()
    is_first = np.zeros(2, bool)
    for _ in range(200):
        time_step, single_step = batched.step([1, 1]), single.step(1)
        observations, reward, terminated, truncated, info = envs.step([1, 1])
        is_last = info["game_over"] if options.get("life_loss_info") else terminated | truncated
        np.testing.assert_array_equal(time_step.observation, observations)
        np.testing.assert_array_equal(single_step.observation, observations[0])
        assert (time_step.first().tolist(), time_step.last().tolist()) == (is_first.tolist(), is_last.tolist())
        assert time_step.reward.tolist() == reward.tolist()
        assert time_step.discount.tolist() == np.where(is_first, 1, 0.5 * ~terminated).tolist()
        expected = (StepType.FIRST, None, None) if is_first[0] else tuple(field[0] for field in time_step[:3])
        assert single_step[:3] == expected
        endings.add((single_step.step_type, single_step.discount))
        is_first = is_last
    assert expected_ending in endings
