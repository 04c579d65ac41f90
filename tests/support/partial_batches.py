"""Compares envs that step in partial batches with envs that step together."""

import numpy as np

from tests.support.trajectories import make_random_actions, play_trajectory, split_rows


def assert_trajectories_equal_local(sharded, local, call_count):
    """Steps `sharded` in partial batches. Each env's action depends only on its own step count."""
    action_table = make_random_actions(local, call_count)
    expected, step_counts = play_trajectory(local, action_table, seed=0), np.zeros(local.num_envs, int)
    result = sharded.reset(seed=0)
    for _ in range(call_count):
        env_ids = result[-1]["env_id"]
        assert len(env_ids) == sharded.batch_size
        for env_index, row in zip(env_ids, split_rows(result), strict=True):
            expected_row = expected[step_counts[env_index]][env_index]
            assert (
                row == expected_row
                if step_counts[env_index]
                else (row.obs, row.info) == (expected_row.obs, expected_row.info)
            )
        result = sharded.step(action_table[step_counts[env_ids], env_ids])
        step_counts[env_ids] += 1
    assert step_counts.all()
