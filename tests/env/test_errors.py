"""Tests that invalid input raises an error that names its cause, and changes no state."""

import numpy as np
import pytest
from gymnasium.error import ResetNeeded

import vecatari
from tests.support.invalid_calls import INVALID_CALLS
from tests.support.trajectories import (
    assert_same_calls,
    continue_trajectory,
    make_random_actions,
    play_trajectory,
    split_rows,
)

CALLS_REQUIRING_RESET = {
    "step": lambda envs: envs.step([0, 0]),
    "send": lambda envs: envs.send([0, 0]),
    "masked reset": lambda envs: envs.reset(options={"reset_mask": [True, False]}),
    "get_ram": lambda envs: envs.get_ram(),
    "set_ram": lambda envs: envs.set_ram(0, 0, 0),
    "get_screens": lambda envs: envs.get_screens(),
}


def test_invalid_calls_raise_and_change_nothing(make):
    envs = make("Pong", 2)
    actions = make_random_actions(envs, len(INVALID_CALLS))
    expected = play_trajectory(envs, actions)
    envs.reset(seed=0)
    for (call, error, message), action, result in zip(INVALID_CALLS, actions, expected[1:], strict=True):
        with pytest.raises(error, match=message):
            call(envs)
        assert split_rows(envs.step(action)) == result


def test_invalid_continuous_actions_raise_and_change_nothing(make):
    envs = make("Pong", continuous=True)
    actions = make_random_actions(envs, 20)
    expected = play_trajectory(envs, actions)
    envs.reset(seed=0)
    for invalid_actions, error, message in [
        ([[np.nan, 0, 0]], ValueError, "for env 0 is out of range"),
        ([[1.1, 0, 0]], ValueError, "for env 0 is out of range"),
        ([[0, -4, 0]], ValueError, "for env 0 is out of range"),
        ([[0, 0, np.inf]], ValueError, "for env 0 is out of range"),
        ([1], ValueError, r"actions must have shape \(1, 3\)"),
        ([["a", "b", "c"]], TypeError, "continuous actions must be numbers"),
    ]:
        with pytest.raises(error, match=message):
            envs.step(invalid_actions)
    assert_same_calls(continue_trajectory(envs, actions), expected[1:])


def test_stepping_an_ended_env_raises_with_autoreset_disabled(make):
    envs = make("Pong", 2, autoreset_mode="Disabled", noop_max=0, max_num_frames_per_episode=4)
    envs.reset(seed=0)
    envs.step([0, 0])
    envs.reset(options={"reset_mask": [True, False]})
    expected_ram = envs.get_ram()
    with pytest.raises(ResetNeeded, match="env 1 has ended"):
        envs.step([0, 0])
    assert np.array_equal(envs.get_ram(), expected_ram)


@pytest.mark.parametrize("call", CALLS_REQUIRING_RESET.values(), ids=CALLS_REQUIRING_RESET)
def test_calls_before_reset_and_after_close_raise(make, call):
    envs = make("Pong", 2)
    with pytest.raises(ResetNeeded, match="call reset"):
        call(envs)
    envs.close()
    envs.close()
    for rejected_call in (call, lambda envs: envs.reset()):
        with pytest.raises(RuntimeError, match="closed"):
            rejected_call(envs)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"game": "Brekout"}, ValueError, "did you mean Breakout"),
        ({"game": []}, ValueError, "0 games"),
        ({"game": ["Pong-v4", "ALE/Pong-v5"]}, ValueError, "repeat_action_probability"),
        ({"game": ["pong", "air_raid"], "preset": "raw", "full_action_space": True}, ValueError, "heights differ"),
        ({"num_envs": 0}, ValueError, "num_envs"),
        ({"num_envs": 2.0}, TypeError, "num_envs"),
        ({"preset": "dqn"}, ValueError, "preset must be one of"),
        ({"frame_skip": 4}, TypeError, "did you mean 'frameskip'"),
        ({"frameskip": 0}, ValueError, "frameskip"),
        ({"frameskip": (3, 3)}, ValueError, "excluded"),
        ({"engine": "stella"}, ValueError, "engine"),
        ({"num_threads": -1}, ValueError, "num_threads"),
        ({"batch_size": 3}, ValueError, "batch_size"),
        ({"autoreset_mode": "next"}, ValueError, "NextStep"),
        ({"repeat_action_probability": float("nan")}, ValueError, "repeat_action_probability"),
        ({"noop_max": -1}, ValueError, "noop_max"),
        ({"maxpool": "no"}, TypeError, "maxpool"),
        ({"mode": 2}, ValueError, r"mode of Pong must be one of \[0, 1\]"),
        ({"difficulty": [0]}, ValueError, "each of 2 envs"),
        ({"img_height": 0}, ValueError, "img_height"),
        ({"stack_num": 0}, ValueError, "stack_num"),
        ({"crop": lambda frame: frame}, TypeError, "pair of slices"),
        ({"crop": np.s_[::0, :]}, TypeError, "pair of slices"),
        ({"crop": np.s_[300:, :]}, ValueError, "leaves nothing"),
        ({"resize_via": 80}, TypeError, "resize_via"),
        ({"gray_after_resize": True}, ValueError, "gray_method"),
        ({"grayscale": True, "obs_type": "rgb"}, ValueError, "contradicts"),
        ({"num_envs": 10_000, "img_height": 2048, "img_width": 2048, "stack_num": 1024}, MemoryError, "GiB"),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_invalid_options_raise(options, error, message):
    with pytest.raises(error, match=message):
        vecatari.make(**{"game": "pong", "num_envs": 2} | options)


@pytest.mark.parametrize(
    ("call", "error", "advice"),
    [
        (lambda: vecatari.make("Pong", seed=1), TypeError, r"pass it to reset\(\)"),
        (lambda: vecatari.make("Pong", n_envs=2), TypeError, "pass num_envs"),
        (lambda: vecatari.make(["Pong", "Boxing"]), ValueError, "pass num_envs=2 or more"),
    ],
)
def test_idioms_of_other_libraries_raise_errors_that_name_the_alternative(call, error, advice):
    with pytest.raises(error, match=advice):
        call()
