"""Tests that a pickled or copied batch continues the same trajectory, and does not affect the original."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded

from tests.support.trajectories import (
    assert_same_calls,
    continue_trajectory,
    count_rows,
    make_random_actions,
    play_trajectory,
    split_rows,
)


def copy_by_pickling(envs):
    return pickle.loads(pickle.dumps(envs))


@pytest.mark.parametrize("copy_envs", [copy_by_pickling, copy.deepcopy])
def test_a_copy_of_a_mixed_batch_continues_identically(make, copy_envs):
    options = {"full_action_space": True, "crop": np.s_[20:, ::2], "max_num_frames_per_episode": 160}
    envs = make(["breakout", "air_raid"], 2, mode=[8, 2], difficulty=[1, None], frameskip=(2, 5), **options)
    play_trajectory(envs, 20)
    envs.action_space.seed(0)
    copied_envs, actions = copy_envs(envs), make_random_actions(envs, 50)
    actual = continue_trajectory(copied_envs, actions)
    assert count_rows(actual, "truncated") and copied_envs.engine == envs.engine
    assert_same_calls(actual, continue_trajectory(envs, actions))
    assert np.array_equal(copied_envs.action_space.sample(), envs.action_space.sample())
    assert split_rows(copied_envs.reset()) == split_rows(envs.reset())


def test_pending_results_are_returned_by_the_copy_and_the_original(make):
    envs = make("Pong", 3, autoreset_mode="SameStep", noop_max=0, max_num_frames_per_episode=8)
    play_trajectory(envs, 1)
    envs.send([2, 3], [2, 0])
    actual, expected = copy_by_pickling(envs).recv(), envs.recv()
    assert split_rows(actual) == split_rows(expected) and actual[-1]["env_id"].tolist() == [2, 0]
    assert all(row.final_obs for row in split_rows(actual))


def test_a_copy_with_a_batch_size_continues_each_env_identically(make):
    def collect_histories(envs, env_ids):
        histories = [[], [], []]
        while min(map(len, histories)) < 5:
            result = envs.step(env_ids + 1)
            env_ids = result[-1]["env_id"]
            for env_id, row in zip(env_ids, split_rows(result), strict=True):
                histories[env_id].append(row)
        return [history[:5] for history in histories]

    envs = make("Pong", 3, batch_size=2)
    env_ids = envs.reset(seed=0)[1]["env_id"]
    for _ in range(5):
        env_ids = envs.step(env_ids + 1)[-1]["env_id"]
    assert collect_histories(copy_by_pickling(envs), env_ids) == collect_histories(envs, env_ids)


def test_a_copy_opens_its_own_window(make, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    envs = make("Pong", render_mode="human", frameskip=1)
    play_trajectory(envs, 2)
    copied_envs, actions = copy_by_pickling(envs), make_random_actions(envs, 3)
    expected = continue_trajectory(envs, actions)
    envs.close()
    assert_same_calls(continue_trajectory(copied_envs, actions), expected)
    assert copied_envs._window._window is not None
    copied_envs.close()


def test_a_copy_of_wrapped_envs_continues_identically(engine):
    envs = gymnasium.make_vec("vecatari:vecatari/Pong-v5", engine=engine)
    envs = gymnasium.wrappers.vector.RecordEpisodeStatistics(envs)
    play_trajectory(envs, 10)
    copied_envs, actions = copy_by_pickling(envs), make_random_actions(envs, 10)
    assert_same_calls(continue_trajectory(copied_envs, actions), continue_trajectory(envs, actions))
    assert copied_envs.spec == envs.spec


def test_pickling_works_before_reset_and_raises_after_close(make):
    envs = make("Pong")
    copied_envs = copy_by_pickling(envs)
    with pytest.raises(ResetNeeded):
        copied_envs.step([0])
    assert_same_calls(play_trajectory(copied_envs, 3), play_trajectory(envs, 3))
    envs.close()
    with pytest.raises(RuntimeError, match="closed"):
        copy_by_pickling(envs)


def test_a_newer_pickle_version_is_rejected(make):
    load, (kind, version, *arguments), _ = make("Pong").__reduce__()
    for header in (kind, version + 1), ("later_kind", version):
        with pytest.raises(ValueError, match="upgrade vecatari"):
            load(*header, *arguments)


def test_a_truncated_pickle_does_not_raise_in_the_finalizer(make):
    """pytest fails a test in which a finalizer raises."""
    data = pickle.dumps(make("Pong"), protocol=2)  # Later protocols detect truncation before creating the env.
    with pytest.raises((pickle.UnpicklingError, EOFError)):
        pickle.loads(data[:-9])
