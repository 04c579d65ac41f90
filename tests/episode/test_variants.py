"""Tests the options that vary the episode rules. tests/adapters compares more cases with the real libraries."""

import pickle

import numpy as np
import pytest
from ale_py.vector_env import AtariVectorEnv

import vecatari
from tests.support.trajectories import (
    assert_same_calls,
    continue_trajectory,
    count_rows,
    make_random_actions,
    play_trajectory,
)
from vecatari import State

SHORT_EPISODES = {
    "envpool": {"max_episode_steps": 45, "episodic_life": True},
    "ale_vector": {"max_num_frames_per_episode": 150, "life_loss_info": True},
}


@pytest.mark.parametrize("preset", SHORT_EPISODES)
def test_a_preset_matches_its_library(preset, closing):
    options = SHORT_EPISODES[preset]
    actual_envs = closing(vecatari.make("breakout", 2, preset=preset, **options))
    if preset == "envpool":
        expected_envs = pytest.importorskip("envpool").make_gymnasium("Breakout-v5", num_envs=2, seed=5, **options)
        expected_observations, _ = expected_envs.reset()
    else:
        expected_envs = AtariVectorEnv("breakout", 2, **options)
        expected_observations, _ = expected_envs.reset(seed=5)
    assert np.array_equal(actual_envs.reset(seed=5)[0], expected_observations)
    flag_counts = 0
    for actions in make_random_actions(actual_envs, 120):
        actual, expected = actual_envs.step(actions), expected_envs.step(actions)
        is_running = ~(expected[2] | expected[3])
        assert np.array_equal(actual[1:4], expected[1:4])
        assert np.array_equal(actual[0][is_running], expected[0][is_running])
        flag_counts += np.sum(expected[2:4], axis=1)
    assert flag_counts.all()


@pytest.mark.parametrize("preset", SHORT_EPISODES)
def test_states_and_pickles_keep_the_counters_and_the_noop_generator(make, preset):
    envs, other_envs = (make("breakout", 1, preset=preset, **SHORT_EPISODES[preset]) for _ in range(2))
    play_trajectory(envs, 60)
    other_envs.restore_state(State.from_bytes(envs.clone_state()[0].to_bytes()))
    copies, actions = (other_envs, pickle.loads(pickle.dumps(envs))), make_random_actions(envs, 100)
    expected = continue_trajectory(envs, actions)
    assert count_rows(expected, "truncated")
    for envs_copy in copies:
        assert_same_calls(continue_trajectory(envs_copy, actions), expected)


def test_without_include_rng_an_env_keeps_its_noop_generator_but_takes_the_counters():
    envs = vecatari.make("pong", 4, preset="envpool", max_episode_steps=3)
    envs.reset(seed=0)
    envs.step([0] * 4)
    [state] = envs.clone_state(0)
    for include_rng in (False, True):
        envs.restore_state(state, include_rng=include_rng)
        results = [envs.step([0] * 4) for _ in range(3)]
        assert results[1][3].all() and not results[0][3].any()
        assert (len(set(results[2][4]["episode_frame_number"])) == 1) == include_rng


def test_states_move_between_envs_with_and_without_the_optional_sections():
    plain_envs = vecatari.make("pong")
    variant_envs = vecatari.make("pong", seed_method="mt19937", max_episode_steps=2)
    plain_envs.reset(seed=0)
    for _ in range(2):  # The first restore is into envs that were never reset.
        variant_envs.restore_state(plain_envs.clone_state())
        assert [variant_envs.step([0])[3][0] for _ in range(4)] == [False, True, False, False]
    plain_envs.restore_state(variant_envs.clone_state())
    assert plain_envs.clone_state()[0].key == variant_envs.clone_state()[0].key


def test_the_mt19937_method_uses_the_low_32_bits_of_a_seed():
    envs = vecatari.make("pong", 3, preset="envpool", repeat_action_probability=0.5)
    actions = np.repeat(np.arange(30)[:, None] % 6, 3, axis=1)
    assert all(call[0] == call[1] == call[2] for call in play_trajectory(envs, actions, [7, 7 + 2**32, 7 + 2**70]))


@pytest.mark.parametrize(
    ("options", "expected_counts"),
    [
        ({"noop_max": 3}, {1, 2, 3}),
        ({"noop_max": 2, "noop_min": 0}, {0, 1, 2}),
        ({"noop_max": 4, "noop_min": 2, "noop_max_inclusive": False}, {2, 3}),
        ({"noop_max": 0, "noop_min": 5}, {0}),
        ({"noop_max": 0, "use_fire_reset": True, "fire_reset_method": "last_frame"}, {1}),
    ],
)
@pytest.mark.parametrize("seed_method", ["seed_sequence", "mt19937"])
def test_a_noop_start_has_the_configured_frame_counts(options, expected_counts, seed_method):
    _, info = vecatari.make("pong", 24, seed_method=seed_method, **options).reset(seed=0)
    assert set(info["episode_frame_number"]) == expected_counts


def test_an_empty_noop_range_is_rejected():
    with pytest.raises(ValueError, match="noop_min must be at most 4 with noop_max=5, got 5"):
        vecatari.make("pong", noop_min=5, noop_max=5, noop_max_inclusive=False)


@pytest.mark.parametrize(
    ("end_priority", "expected_flags"),
    [(None, (True, True)), ("terminated", (True, False)), ("truncated", (False, True))],
)
def test_end_priority_selects_the_flags_of_a_step_that_ends_both_ways(end_priority, expected_flags):
    actions = np.ones((60, 1), int)
    calls = play_trajectory(vecatari.make("breakout", episodic_life=True), actions)
    step_count = next(index for index, [row] in enumerate(calls) if row.terminated)
    envs = vecatari.make("breakout", episodic_life=True, max_episode_steps=step_count, end_priority=end_priority)
    [row] = play_trajectory(envs, actions)[step_count]
    assert (row.terminated, row.truncated) == expected_flags and row.info["game_over"]


@pytest.mark.parametrize("autoreset_mode", ["NextStep", "SameStep", "Disabled"])
def test_life_loss_info_changes_only_terminated(autoreset_mode):
    pair = [vecatari.make("breakout", life_loss_info=flag, autoreset_mode=autoreset_mode) for flag in (True, False)]
    for envs in pair:
        lives, loss_count = envs.reset(seed=0)[1]["lives"], 0
    for _ in range(70):
        (observations, _, terminated, _, info), expected = (envs.step([1]) for envs in pair)
        assert np.array_equal(observations, expected[0]) and not info["game_over"]
        assert terminated == (info["lives"] < lives)
        if terminated and autoreset_mode == "SameStep":
            assert np.array_equal(info["final_obs"], observations) and info["final_info"]["lives"] == info["lives"]
        lives, loss_count = info["lives"], loss_count + terminated[0]
    assert loss_count >= 2


@pytest.mark.parametrize("autoreset_mode", ["NextStep", "SameStep"])
def test_info_has_the_reward_before_clipping(autoreset_mode):
    options = {"frameskip": 40, "max_episode_steps": 6, "autoreset_mode": autoreset_mode}
    clipped_envs, plain_envs = (vecatari.make("space_invaders", 2, reward_clipping=flag, **options) for flag in (1, 0))
    assert not clipped_envs.reset(seed=0)[1]["unclipped_reward"].any()
    plain_envs.reset(seed=0)
    final_reward_sum = 0
    for actions in make_random_actions(plain_envs, 60):
        clipped_envs.send(actions)
        clipped_envs = pickle.loads(pickle.dumps(clipped_envs))
        (_, reward, _, truncated, info), expected = clipped_envs.recv(), plain_envs.step(actions)[1]
        assert np.array_equal(info["unclipped_reward"], expected) and np.array_equal(reward, np.sign(expected))
        if "final_info" in info:
            assert np.array_equal(info["final_info"]["unclipped_reward"], expected * truncated)
        final_reward_sum += expected[truncated].sum()
    assert final_reward_sum > 1
