"""Compares `vecatari.adapters.ale_py` with ale-py's own vector env."""

import inspect
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.vector_references import (
    ReferenceAleVectorEnv,
    assert_same_tree,
    compare_ale_vector_results,
    compare_with_ale_vector,
    create_ale_vector_envs,
)
from vecatari.adapters.ale_py import AtariVectorEnv

pytestmark = pytest.mark.usefixtures("interpreted")

OPTIONS = st.fixed_dictionaries(
    {
        "game": st.sampled_from(["breakout", "air_raid", "freeway", "space_invaders"]),
        "seed": st.integers(0, 2**31 - 2),
        "max_num_frames_per_episode": st.integers(20, 300),
        "autoreset_mode": st.sampled_from(["NextStep", "SameStep"]),
    },
    optional={
        "stack_num": st.integers(1, 5),
        "frameskip": st.integers(1, 9),
        "noop_max": st.integers(0, 60),
        "img_height": st.integers(20, 230),
        "img_width": st.integers(20, 170),
        "repeat_action_probability": st.sampled_from([0.25, 0.9]),
        "continuous_action_threshold": st.sampled_from([0.1, 0.8]),
    }
    | dict.fromkeys(["episodic_life", "life_loss_info", "reward_clipping", "use_fire_reset"], st.booleans())
    | dict.fromkeys(["full_action_space", "continuous", "maxpool", "grayscale"], st.booleans()),
)


def test_default_options_match_through_game_ends():
    events = compare_with_ale_vector("breakout", 300)
    assert events["terminated"] and events["reward"]


@pytest.mark.parametrize(
    "options",
    [
        {"episodic_life": True, "max_num_frames_per_episode": 130},
        {"life_loss_info": True, "max_num_frames_per_episode": 401, "autoreset_mode": "SameStep"},
    ],
    ids=["episodic_life", "life_loss_info"],
)
def test_lost_lives_and_caps_match(engine, options):
    events = compare_with_ale_vector("breakout", 210, engine=engine, repeat_action_probability=0.25, **options)
    assert events["terminated"] and events["cap"]


def test_a_game_that_ends_during_the_noops_matches():
    assert compare_with_ale_vector("space_invaders", 3, num_envs=1, noop_max=3000, max_num_frames_per_episode=4)["cap"]


def test_random_options_match(longer):
    @settings(max_examples=10 * longer)
    @given(OPTIONS)
    def compare_options(options):
        compare_with_ale_vector(step_count=90, num_envs=1, **options)

    compare_options()


def test_masked_resets_seeds_and_background_steps_match():
    actual, expected = pools = create_ale_vector_envs("breakout", num_envs=3, repeat_action_probability=0.25)
    mask = {"reset_mask": np.array([False, True, True])}
    for seed, options in [(np.array([5, 9, 2]), None), (7, mask), (np.array([-1, 3]), mask), (None, mask), (None, {})]:
        assert_same_tree(*(envs.reset(seed=seed, options=options) for envs in pools))
        for _ in range(10):
            for envs in pools:
                envs.send(np.array([1, 2, 3]))
            compare_ale_vector_results(actual.recv(), expected.recv())


def test_each_env_has_ale_pys_trajectory_with_a_batch_size():
    def record_trajectories(envs):
        trajectories = [[] for _ in range(4)]
        observations, info = envs.reset(seed=1)
        while min(map(len, trajectories)) < 20:
            assert len(observations) == 2 and info["env_id"].dtype == np.int32
            for row, env_id in enumerate(info["env_id"]):
                trajectories[env_id].append((observations[row], info["frame_number"][row]))
            observations, *_, info = envs.step(np.array([len(trajectories[env_id]) % 4 for env_id in info["env_id"]]))
        return tuple(tuple(trajectory[:20]) for trajectory in trajectories)

    assert_same_tree(*map(record_trajectories, create_ale_vector_envs("breakout", num_envs=4, batch_size=2)))


def test_arguments_and_attributes_match():
    actual, expected = (
        [
            (parameter.name, parameter.kind, parameter.default)
            for parameter in inspect.signature(cls).parameters.values()
        ]
        for cls in (AtariVectorEnv, ReferenceAleVectorEnv)
    )
    assert actual[:-1] == expected and actual[-1][0] == "engine"
    for options in ({}, {"continuous": True, "grayscale": False, "batch_size": 1, "autoreset_mode": "SameStep"}):
        actual, expected = create_ale_vector_envs("pong", **options)
        assert_same_tree(actual.map_action_idx, expected.map_action_idx)
        for name in vars(expected).keys() - {"ale", "map_action_idx", "is_xla_registered"} | {"metadata"}:
            assert getattr(actual, name) == getattr(expected, name), name


def test_invalid_arguments_raise():
    with pytest.raises(ValueError, match="autoreset_mode must be one of 'NextStep', 'SameStep'"):
        AtariVectorEnv("pong", 1, autoreset_mode="Disabled")
    envs = AtariVectorEnv("pong", 2, batch_size=1)
    with pytest.raises(ValueError, match="one item for each of the 2 envs"):
        envs.reset(seed=np.array([1]))
    with pytest.raises(ValueError, match="reset_mask needs batch_size=2"):
        envs.reset(options={"reset_mask": np.array([True, False])})


def test_a_pickle_omits_the_bounds_of_the_spaces(closing):
    envs = closing(AtariVectorEnv("breakout", 8))
    serialized = pickle.dumps(envs)
    assert len(serialized) < envs.single_observation_space.low.nbytes
    assert closing(pickle.loads(serialized)).observation_space == envs.observation_space
