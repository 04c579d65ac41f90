"""Compares `vecatari.adapters.ale_py` with ale-py's vector env on unusual calls: results and exception types."""

import numpy as np
import pytest

from tests.support.vector_references import (
    ReferenceAleVectorEnv,
    assert_same_tree,
    compare_ale_vector_results,
    create_ale_vector_envs,
)
from vecatari.adapters.ale_py import AtariVectorEnv

pytestmark = pytest.mark.usefixtures("interpreted")


def create_started_envs(**options):
    pair = create_ale_vector_envs("breakout", **options)
    assert_same_tree(*(envs.reset(seed=True) for envs in pair))
    return pair


def compare_steps(pair, action_rows):
    for actions in action_rows:
        compare_ale_vector_results(*(envs.step(np.asarray(actions)) for envs in pair))


@pytest.mark.parametrize("threshold", [0.5, 1.5, -0.2])
def test_continuous_actions_outside_the_space_match(threshold):
    actions = np.random.default_rng(0).normal(0, 3, (40, 2, 3)).astype(np.float32)
    actions[10, :, 0], actions[20, 0] = (500, -500), np.nan
    compare_steps(create_started_envs(continuous=True, continuous_action_threshold=threshold), actions)


@pytest.mark.parametrize(
    "options",
    [
        {"max_num_frames_per_episode": 0},
        {"max_num_frames_per_episode": -1, "autoreset_mode": "SameStep"},
        {"noop_max": -1, "num_threads": -1, "thread_affinity_offset": -4, "repeat_action_probability": 2},
        {"noop_max": True, "img_width": np.int16(30), "full_action_space": None, "continuous_action_threshold": None},
    ],
)
def test_unusual_options_match(options):
    compare_steps(create_started_envs(**options), [[1, 2], [2, 3], [3, 3]])


def test_a_cap_of_zero_with_a_batch_size_truncates_every_step():
    for envs in create_ale_vector_envs("breakout", num_envs=2, batch_size=1, max_num_frames_per_episode=0):
        envs.reset(seed=0)
        assert all(envs.step(np.array([1]))[3].tolist() == [True] for _ in range(5))


def test_unusual_calls_match():
    pair = create_started_envs(max_num_frames_per_episode=8)
    compare_steps(pair, [[1, 2], [2, 3], [-1, 99], [1, 1]])  # An env that resets ignores its action.
    for options in ({"reset_mask": np.zeros(2, bool)}, {"unknown": 1}):
        assert_same_tree(*(envs.reset(options=options) for envs in pair))
    for envs in pair:
        envs.close(), envs.close()
        assert envs.closed
    compare_steps(pair, [[1, 2]])


def test_the_attribute_ale_matches():
    actual, expected = pair = create_started_envs(continuous=True, grayscale=False)
    for name in ("get_action_set", "get_num_envs", "get_observation_shape"):
        assert getattr(actual.ale, name)() == getattr(expected.ale, name)()
    assert_same_tree(*(envs.ale.reset([1, 0], [5, -1]) for envs in pair))
    for envs in pair:
        envs.ale.send([3, 4], [0.5, -2.0])
    compare_ale_vector_results(actual.ale.recv(), expected.ale.recv())


@pytest.mark.parametrize(
    "call",
    [
        lambda envs: envs.step(np.array([1, 1])),
        lambda envs: envs.reset(options={"reset_mask": np.array([True, False])}),
        lambda envs: envs.reset(options={"reset_mask": np.array([1, 0])}),
        lambda envs: envs.reset(seed=1.5),
        lambda envs: (envs.reset(), envs.step(np.array([1]))),
        lambda envs: (envs.reset(), envs.send(np.array([1.0, 1.0]))),
        lambda envs: envs.ale.reset([0, 0], [1, 1]),
        lambda envs: envs.ale.reset([2], [1]),
        lambda envs: type(envs)("pong", 1, frameskip=0),
        lambda envs: type(envs)("pong", 1, frameskip=4.0),
        lambda envs: type(envs)("pong", 1, max_num_frames_per_episode=None),
        lambda envs: type(envs)("missing", 1),
    ],
)
@pytest.mark.filterwarnings("ignore:Rom missing")
def test_an_error_is_of_the_type_that_ale_py_raises(call):
    with pytest.raises(Exception) as expected_error:
        call(ReferenceAleVectorEnv("pong", 2))
    with pytest.raises(expected_error.type):
        call(AtariVectorEnv("pong", 2))
