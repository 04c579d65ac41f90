"""Compares the presets of the research protocols with their implementations on ale-py, Pillow and OpenCV."""

import functools
import pickle

import numpy as np
import pytest

import vecatari
from bench.protocols import PROTOCOL_ENVS
from tests.support.reference_stacks import make_vector_env
from tests.support.trajectories import (
    assert_same_calls,
    continue_trajectory,
    count_rows,
    make_random_actions,
    play_trajectory,
)

INFO_KEYS = ("lives",)


@functools.cache
def run_reference(preset, game, step_count, frame_cap, autoreset_mode, seed):
    make_env = functools.partial(PROTOCOL_ENVS[preset], game, frame_cap, reads_every_screen=True)
    return play_trajectory(make_vector_env(make_env, 1, autoreset_mode), step_count, seed, INFO_KEYS)


def compare_with_reference(make, preset, game, step_count, frame_cap=None, autoreset_mode="NextStep", seed=7):
    """Returns the trajectory, so that the caller can assert that it contains the events under test."""
    options = {"max_num_frames_per_episode": frame_cap} if frame_cap else {}
    envs = make(game, preset=preset, autoreset_mode=autoreset_mode, **options)
    calls = play_trajectory(envs, step_count, seed, INFO_KEYS)
    assert_same_calls(calls, run_reference(preset, game, step_count, frame_cap, autoreset_mode, seed))
    return calls


@pytest.mark.parametrize("preset", PROTOCOL_ENVS)
def test_preset_equals_reference_through_a_game_end(make, preset):
    calls = compare_with_reference(make, preset, "Breakout", 260)
    assert any(row.terminated and row.info["lives"] == 0 for [row] in calls[:-1])


@pytest.mark.parametrize("preset", PROTOCOL_ENVS)
def test_preset_equals_reference_through_frame_caps(make, preset):
    """Air Raid has a PAL screen of 250 rows. The cap is not a multiple of the frame skip."""
    calls = compare_with_reference(make, preset, "AirRaid", 70, 121, "SameStep", seed=2**32 - 1)
    assert count_rows(calls, "truncated") >= 2


def test_atari_100k_counts_the_last_life_before_the_game_ends(make, interpreted):
    """Bank Heist shows 0 lives for a while before it ends."""
    calls = compare_with_reference(make, "atari_100k", "BankHeist", 500, autoreset_mode="SameStep")
    assert [row.final_info["lives"] for [row] in calls if row.terminated] == [3, 2, 1, 0, 0]


@pytest.mark.parametrize("preset", PROTOCOL_ENVS)
def test_only_two_presets_clip_rewards(make, preset):
    calls = compare_with_reference(make, preset, "SpaceInvaders", 120)
    assert (max(row.reward for [row] in calls[1:]) == 1) == (preset in ("atari_100k", "dqn_zoo"))
    assert count_rows(calls, "reward")


def test_atari_100k_restarts_a_game_that_ends_during_the_noop_steps(make):
    assert count_rows(compare_with_reference(make, "atari_100k", "Seaquest", 20, 30), "truncated") >= 3


@pytest.mark.parametrize(
    ("seed_method", "draw_counts"),
    [
        ("random_state", lambda seed, high: np.random.RandomState(seed).randint(1, high, 5)),
        (
            "default_rng",
            lambda seed, high: np.random.default_rng(seed).integers([0] + [1] * 5, [2**31] + [high] * 5)[1:],
        ),
    ],
)
@pytest.mark.parametrize("noop_max", [1, 2, 17, 32, 33])
def test_noop_counts_equal_numpy(closing, seed_method, draw_counts, noop_max):
    envs = closing(vecatari.make("Breakout", 2, seed_method=seed_method, noop_max=noop_max))
    counts = [envs.reset(seed=seed)[1]["episode_frame_number"] for seed in (11, None, None, None, None)]
    assert np.array_equal(np.transpose(counts), [draw_counts(seed, noop_max + 1) for seed in (11, 12)])


@pytest.mark.parametrize("preset", ["atari_100k", "dqn_zoo", "dreamer"])
def test_pickled_envs_continue_identically(make, closing, preset):
    envs = make("Breakout", 2, preset=preset, max_num_frames_per_episode=250)
    play_trajectory(envs, 2)
    unpickled_envs, actions = closing(pickle.loads(pickle.dumps(envs))), make_random_actions(envs, 130)
    assert_same_calls(continue_trajectory(unpickled_envs, actions), continue_trajectory(envs, actions))


@pytest.mark.parametrize("preset", ["dqn_zoo", "dreamer"])
@pytest.mark.parametrize("game", ["JourneyEscape", "AirRaid"])
def test_pillow_presets_equal_reference_on_screens_of_230_and_250_rows(make, interpreted, preset, game):
    compare_with_reference(make, preset, game, 20)
