"""Plays an adapter in lockstep with the library that it replaces, and compares every result."""

from collections import Counter

import numpy as np
from ale_py.vector_env import AtariVectorEnv as ReferenceAleVectorEnv

from vecatari.adapters import envpool as envpool_adapter
from vecatari.adapters.ale_py import AtariVectorEnv
from vecatari.adapters.envpool.factories import TASK_IDS

ENV_COUNT = 2


def assert_same_tree(actual, expected, path="result"):
    """Compares nested tuples and dicts of arrays, with their keys, field names, dtypes and shapes."""
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys(), path
        for key, value in expected.items():
            assert_same_tree(actual[key], value, f"{path}[{key!r}]")
    elif isinstance(expected, tuple):
        assert getattr(actual, "_fields", len(actual)) == getattr(expected, "_fields", len(expected)), path
        for index, value in enumerate(expected):
            assert_same_tree(actual[index], value, f"{path}[{index}]")
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), path
        assert np.array_equal(actual, expected), f"{path}: expected {expected.ravel()[:8]}, found {actual.ravel()[:8]}"


def exclude_newest_frames(actual, expected, mask, channel_count=1):
    """Zeroes the newest frame of the rows in `mask`: the references show older pixels there when an episode ends."""
    for observations in (actual, expected):
        observations[mask, -channel_count:] = 0


def create_envpools(game, env_type="gymnasium", engine="auto", **options):
    """Returns the adapter and the real EnvPool."""
    import envpool

    options = {"task_id": TASK_IDS[game], "env_type": env_type, "num_envs": ENV_COUNT, **options}
    return envpool_adapter.make(engine=engine, **options), envpool.make(**options)


def compare_envpool_results(actual, expected, config):
    """Compares the results of a step in Gymnasium's or dm_env's form. Returns the counts of its events."""
    if hasattr(expected, "step_type"):
        frames, is_last = (actual.observation.obs, expected.observation.obs), expected.step_type == 2
        game_over, reward = expected.observation.terminated == 1, expected.reward
        events = Counter(episode_end=is_last.sum(), zero_discount=(expected.discount == 0).sum())
    else:
        frames, game_over, reward = (actual[0], expected[0]), expected[4]["terminated"] == 1, expected[1]
        events = Counter(lost_life=(expected[2] & ~game_over).sum(), cap=expected[3].sum())
    # EnvPool's last frame is outdated only if the end of the game interrupts a frame skip.
    exclude_newest_frames(*frames, game_over & (config["frame_skip"] > 1), 1 if config["gray_scale"] else 3)
    assert_same_tree(actual, expected)
    return events + Counter(game_over=game_over.sum(), reward=np.count_nonzero(reward))


def compare_with_envpool(game, step_count, env_type="gymnasium", **options):
    """Plays `step_count` random steps from a reset. Returns the counts of the events that occurred."""
    actual_envs, expected_envs = create_envpools(game, env_type, **options)
    events, config, rng = Counter(), expected_envs.config, np.random.default_rng(0)
    assert_same_tree(actual_envs.reset(), expected_envs.reset())
    for actions in rng.integers(expected_envs.spec.action_space.n, size=(step_count, len(expected_envs))):
        events += compare_envpool_results(actual_envs.step(actions), expected_envs.step(actions), config)
    actual_envs.close()
    return events


def create_ale_vector_envs(game, engine="auto", num_envs=ENV_COUNT, **options):
    """Returns the adapter and ale-py's vector env."""
    return AtariVectorEnv(game, num_envs, engine=engine, **options), ReferenceAleVectorEnv(game, num_envs, **options)


def compare_ale_vector_results(actual, expected, game_over=True):
    """Compares the results of a step. Returns the counts of its events.

    Under `life_loss_info`, the mask `game_over` tells which flags end an episode. ale-py leaves the other rows of
    `final_obs` uninitialized.
    """
    _, reward, terminated, truncated, info = expected
    has_ended = (terminated | truncated) & game_over
    if "final_obs" in info:
        for final_observations in (actual[4]["final_obs"], info["final_obs"]):
            final_observations[~has_ended] = 0
        exclude_newest_frames(actual[4]["final_obs"], info["final_obs"], has_ended)
    else:
        exclude_newest_frames(actual[0], expected[0], has_ended)
    assert_same_tree(actual, expected)
    return Counter(terminated=terminated.sum(), cap=truncated.sum(), reward=np.count_nonzero(reward))


def compare_with_ale_vector(game, step_count, seed=1, **options):
    """Plays `step_count` random steps from a seeded reset. Returns the counts of the events that occurred."""
    actual_envs, expected_envs = create_ale_vector_envs(game, **options)
    events, columns = Counter(), actual_envs._batch.columns
    assert_same_tree(actual_envs.reset(seed=seed), expected_envs.reset(seed=seed))
    expected_envs.action_space.seed(0)
    for _ in range(step_count):
        actions = expected_envs.action_space.sample()
        actual = actual_envs.step(actions)
        game_over = columns["final_game_over" if options.get("autoreset_mode") == "SameStep" else "game_over"]
        events += compare_ale_vector_results(actual, expected_envs.step(actions), game_over)
    actual_envs.close()
    return events
