"""Compares the single env with ale-py's, and `make_atari_env` with Stable-Baselines3's, from the same seed."""

import contextlib
from collections import Counter

import gymnasium
import numpy as np


def assert_identical(actual, expected, label=""):
    """Compares nested results, including their types and dtypes."""
    assert type(actual) is type(expected), f"{label}: expected {expected!r}, found {actual!r}"
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys(), label
        for key in expected:
            assert_identical(actual[key], expected[key], f"{label}[{key!r}]")
    elif isinstance(expected, tuple | list):
        assert len(actual) == len(expected), label
        for index, (actual_item, expected_item) in enumerate(zip(actual, expected, strict=True)):
            assert_identical(actual_item, expected_item, f"{label}[{index}]")
    elif isinstance(expected, np.ndarray):
        assert actual.dtype == expected.dtype and np.array_equal(actual, expected), label
    else:
        assert actual == expected, f"{label}: expected {expected!r}, found {actual!r}"


def create_env_pair(game_id, engine="auto", **arguments):
    """Returns vecatari's env and ale-py's for `game_id`, such as "Pong-v5" or "PongNoFrameskip-v4"."""
    ale_id = f"ALE/{game_id}" if game_id.endswith("-v5") else game_id
    actual = gymnasium.make(f"vecatari:vecatari/{game_id}", engine=engine, **arguments)
    return actual, gymnasium.make(ale_id, **arguments)


def compare_steps(actual, expected, step_count, seed=0):
    """Plays both envs with the same random actions, and returns the counts of the events that occurred."""
    events = Counter()
    expected.action_space.seed(seed)
    for step_index in range(step_count):
        action = expected.action_space.sample()
        result = expected.step(action)
        assert_identical(actual.step(action), result, f"step {step_index}")
        events.update(rewards=int(result[1] != 0), terminations=int(result[2]), truncations=int(result[3]))
        if result[2] or result[3]:
            assert_identical(actual.reset(), expected.reset(), f"reset after step {step_index}")
    return events


def compare_envs(actual, expected, step_count, seed=0):
    assert (actual.observation_space, actual.action_space) == (expected.observation_space, expected.action_space)
    assert_identical(actual.reset(seed=seed), expected.reset(seed=seed), "seeded reset")
    return compare_steps(actual, expected, step_count, seed)


def compare_atari_envs(
    env_id, step_count, n_envs=2, seed=0, engine="auto", reset_steps=(), monitor_dirs=(), **arguments
):
    """Plays the envs of both `make_atari_env` functions, with a `reset()` before each step in `reset_steps`."""
    from stable_baselines3.common import env_util

    from vecatari.adapters.sb3 import make_atari_env

    env_kwargs, events = arguments.pop("env_kwargs", {}), Counter()
    actual_directory, expected_directory = monitor_dirs or (None, None)
    actual_kwargs = env_kwargs | {"engine": engine}
    actual = make_atari_env(env_id, n_envs, seed, monitor_dir=actual_directory, env_kwargs=actual_kwargs, **arguments)
    expected = env_util.make_atari_env(
        env_id, n_envs, seed, monitor_dir=expected_directory, env_kwargs=env_kwargs, **arguments
    )
    with contextlib.closing(actual), contextlib.closing(expected):
        assert (actual.observation_space, actual.action_space) == (expected.observation_space, expected.action_space)
        events["batches"] = int(hasattr(actual, "batch"))
        for step_index in range(step_count):
            label = f"step {step_index}"
            if step_index == 0 or step_index in reset_steps:
                actual.seed(seed + step_index), expected.seed(seed + step_index)
                assert_identical(actual.reset(), expected.reset(), f"reset before {label}")
            assert_identical(list(actual.reset_infos), list(expected.reset_infos), f"reset_infos before {label}")
            actions = np.array([expected.action_space.sample() for _ in range(n_envs)])
            assert [actual.action_space.sample() for _ in range(n_envs)] == actions.tolist()
            (*actual_arrays, actual_infos), (*expected_arrays, expected_infos) = (
                envs.step(actions) for envs in (actual, expected)
            )
            for infos in zip(actual_infos, expected_infos, strict=True):
                is_game_over = "episode" in infos[1]
                events.update(games=int(is_game_over), lives=int("terminal_observation" in infos[1]) - is_game_over)
                for info in infos if is_game_over else ():
                    # "t" is wall-clock time. The last observation of a game is a documented difference.
                    info["episode"]["t"] *= 0
                    info["terminal_observation"] = info["terminal_observation"] * 0
            assert_identical([actual_arrays, list(actual_infos)], [expected_arrays, list(expected_infos)], label)
    return events
