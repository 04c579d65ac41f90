"""Plays a vector env with seeded actions, and records its results in a form that `==` can compare."""

import zlib
from collections import namedtuple

import numpy as np
from gymnasium.spaces import Discrete

from vecatari.env.gymnasium_compat import AutoresetMode

ALE_INFO_KEYS = ("lives", "episode_frame_number", "frame_number")
INFO_KEYS = (*ALE_INFO_KEYS, "score", "game_over")
AUTORESET_MODES = [mode.value for mode in AutoresetMode]

Row = namedtuple("Row", "obs reward terminated truncated info final_obs final_info")
"""One env's result of one call. After a reset, the reward and the flags are None."""


def compute_digest(array):
    return array.shape, array.dtype.name, zlib.crc32(np.ascontiguousarray(array))


def _get_info_values(info, row, keys):
    return {key: info[key][row].item() for key in keys if key in info and info[f"_{key}"][row]}


def list_statistics(info):
    """Returns `(row, r, l)` for each game that `info` or its `final_info` reports."""
    entries = info.get("final_info", info)
    finished_rows = np.flatnonzero(entries.get("_episode", ())).tolist()
    return [(row, entries["episode"]["r"][row].item(), entries["episode"]["l"][row].item()) for row in finished_rows]


def split_rows(result, keys=INFO_KEYS):
    """Returns a `Row` for each env in the `result` of a reset or step, with the info values of `keys`."""
    observations, *outcome, info = result
    rows = []
    for row, observation in enumerate(observations):
        final = None, None
        if "final_obs" in info and info["_final_obs"][row]:
            final = compute_digest(info["final_obs"][row]), _get_info_values(info["final_info"], row, keys)
        values = [column[row].item() for column in outcome] or [None] * 3
        rows.append(Row(compute_digest(observation), *values, _get_info_values(info, row, keys), *final))
    return rows


def make_random_actions(envs, step_count, seed=0):
    action_space, rng = envs.single_action_space, np.random.default_rng(seed)
    if isinstance(action_space, Discrete):
        return rng.integers(action_space.n, size=(step_count, envs.num_envs))
    shape = (step_count, envs.num_envs, *action_space.shape)
    return rng.uniform(action_space.low, action_space.high, shape).astype(np.float32)


def continue_trajectory(envs, actions, keys=INFO_KEYS):
    """Steps through `actions`, and returns a list of rows for each call. With autoreset disabled, resets ended envs."""
    calls = []
    for action in actions:
        result = envs.step(action)
        calls.append(split_rows(result, keys))
        ended = result[2] | result[3]
        if ended.any() and envs.metadata["autoreset_mode"] is AutoresetMode.DISABLED:
            calls.append(split_rows(envs.reset(options={"reset_mask": ended}), keys))
    return calls


def play_trajectory(envs, actions, seed=0, keys=INFO_KEYS):
    """Resets `envs`, then calls `continue_trajectory`. An integer for `actions` is a count of random steps."""
    actions = make_random_actions(envs, actions) if isinstance(actions, int) else actions
    return [split_rows(envs.reset(seed=seed), keys), *continue_trajectory(envs, actions, keys)]


def get_env_rows(calls, env_index):
    return [call[env_index] for call in calls]


def count_rows(calls, field):
    return sum(bool(getattr(row, field)) for call in calls for row in call)


def assert_same_calls(actual, expected):
    """Reports the index of the first call that differs, instead of pytest's diff of two long lists."""
    for index, (actual_call, expected_call) in enumerate(zip(actual, expected, strict=False)):
        assert actual_call == expected_call, f"call {index} differs"
    assert len(actual) == len(expected)
