"""Tests that `send`, `recv` and `batch_size` give each env the same trajectory as `step`."""

import numpy as np
import pytest

from tests.support.trajectories import (
    assert_same_calls,
    continue_trajectory,
    get_env_rows,
    make_random_actions,
    play_trajectory,
    split_rows,
)

SHORT_EPISODES = {"max_num_frames_per_episode": 90}


def append_rows(histories, result):
    """Appends each row of `result` to its env's history, and returns the env indices."""
    for env_index, row in zip(result[-1]["env_id"], split_rows(result), strict=True):
        histories[env_index].append(row)
    return result[-1]["env_id"]


def get_next_actions(actions, histories, env_indices):
    return [actions[len(histories[env_index]) - 1, env_index] for env_index in env_indices]


def assert_histories_match(histories, calls, min_row_count):
    assert sum(map(len, histories)) >= min_row_count
    for env_index, history in enumerate(histories):
        assert_same_calls(history, get_env_rows(calls, env_index)[: len(history)])


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("copy", [True, False])
def test_sending_to_random_subsets_equals_stepping(make, mode, copy):
    envs, rng = make("Pong", 3, autoreset_mode=mode, copy=copy, **SHORT_EPISODES), np.random.default_rng(0)
    actions = make_random_actions(envs, 60)
    expected, histories = play_trajectory(envs, actions), [[row] for row in split_rows(envs.reset(seed=0))]
    for _ in actions:
        env_indices = rng.permutation(3)[: rng.integers(1, 4)]
        for index_chunk in filter(len, np.array_split(env_indices, 2)):
            envs.send(get_next_actions(actions, histories, index_chunk), index_chunk)
        assert np.array_equal(append_rows(histories, envs.recv()), env_indices)
    assert_histories_match(histories, expected, min_row_count=100)


def test_sending_to_all_equals_stepping(make):
    envs = make("Pong", 2, **SHORT_EPISODES)
    actions = make_random_actions(envs, 40)
    expected = play_trajectory(envs, actions)
    envs.reset(seed=0)
    for action, call in zip(actions, expected[1:], strict=True):
        sent_actions = action.copy()
        envs.send(sent_actions)
        sent_actions[:] = 0  # `send` must have copied the actions.
        assert split_rows(envs.recv()) == call


@pytest.mark.parametrize(("mode", "thread_count", "copy"), [("NextStep", 1, True), ("SameStep", 3, False)])
def test_a_batch_size_equals_stepping(make, mode, thread_count, copy):
    full_batch = make("Pong", 5, autoreset_mode=mode, **SHORT_EPISODES)
    envs = make("Pong", 5, batch_size=2, autoreset_mode=mode, num_threads=thread_count, copy=copy, **SHORT_EPISODES)
    assert envs.num_envs == 5 and envs.action_space.shape == (2,) and envs.observation_space.shape[0] == 2
    actions, histories = make_random_actions(full_batch, 90), [[] for _ in range(5)]
    ready_indices = append_rows(histories, envs.reset(seed=0))
    for step_index in range(len(actions)):
        if step_index % 2:
            envs.send(get_next_actions(actions, histories, ready_indices), ready_indices)
        ready_indices = append_rows(
            histories, envs.recv() if step_index % 2 else envs.step(get_next_actions(actions, histories, ready_indices))
        )
        assert len(ready_indices) == 2
    # An env that was not in the first batch gets its reset through `recv`, as a step with reward 0.
    histories = [[first._replace(reward=None, terminated=None, truncated=None), *rest] for first, *rest in histories]
    assert_histories_match(histories, play_trajectory(full_batch, actions), min_row_count=180)


def test_a_masked_reset_keeps_the_env_ids_of_a_partial_batch(make):
    envs = make("Pong", 3, batch_size=2, autoreset_mode="Disabled", noop_max=0, max_num_frames_per_episode=8)
    envs.reset(seed=0)
    reset_count = 0
    for _ in range(20):
        *_, truncated, info = envs.step([0, 0])
        if truncated.any():
            _, reset_info = envs.reset(options={"reset_mask": np.isin(range(3), info["env_id"][truncated])})
            assert np.array_equal(reset_info["env_id"], info["env_id"]) and np.array_equal(
                reset_info["_lives"], truncated
            )
            assert not reset_info["episode_frame_number"][truncated].any()
            reset_count += 1
    assert reset_count > 5


def test_get_ram_and_get_screens_wait_for_a_step_in_flight(make):
    envs = make("Pong", 2, preset="raw")
    envs.reset(seed=0)
    envs.send([2, 3])
    ram, screens = envs.get_ram(), envs.get_screens()
    assert np.array_equal(envs.recv()[0], screens) and np.array_equal(envs.get_ram(), ram)


def test_a_full_reset_drops_a_step_in_flight(make):
    envs = make("Pong", 2)
    expected = play_trajectory(envs, 10)
    envs.send([2, 3])
    assert_same_calls(play_trajectory(envs, 10), expected)
    with pytest.raises(RuntimeError, match="nothing to return"):
        envs.recv()


def test_an_env_with_a_step_in_flight_rejects_steps_and_masked_resets(make):
    envs = make("Pong", 2)
    actions = make_random_actions(envs, 10)
    expected = play_trajectory(envs, actions)
    envs.reset(seed=0)
    envs.send(actions[0, 1:], [1])
    masked_reset = {"options": {"reset_mask": np.array([False, True])}}
    for call in (lambda: envs.step([0, 0]), lambda: envs.send([0, 0]), lambda: envs.reset(**masked_reset)):
        with pytest.raises(RuntimeError, match="env 1 has a step in flight"):
            call()
    envs.send(actions[0, :1], [0])
    assert split_rows(envs.recv())[::-1] == expected[1]
    assert_same_calls(continue_trajectory(envs, actions[1:]), expected[2:])


def test_close_discards_a_step_in_flight(make):
    envs = make("Pong", 2, frameskip=200)
    envs.reset(seed=0)
    envs.send([0, 0])
    envs.close()
    with pytest.raises(RuntimeError, match="closed"):
        envs.recv()


def test_a_batch_size_returns_envs_that_wait_since_the_reset_first(make):
    envs = make("Pong", 5, batch_size=2, num_threads=1)
    returned = [envs.reset(seed=0)[1]["env_id"].tolist()]
    for _ in range(3):
        envs.send([0, 0])
        envs.get_ram()  # Waits for the step, so that every env is ready.
        returned.append(envs.recv()[-1]["env_id"].tolist())
    assert returned == [[0, 1], [2, 3], [4, 0], [1, 2]]
