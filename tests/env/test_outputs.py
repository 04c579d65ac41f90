"""Who owns the returned arrays: `out=`, reused memory, and the rows that a call on a subset leaves alone."""

import numpy as np
import pytest

import vecatari
from tests.support.trajectories import make_random_actions, play_trajectory, split_rows
from vecatari.jit.pointers import allocate, get_array_address

ENV_COUNT = 8  # Enough for the observation arrays to be pooled.


@pytest.fixture
def make_pong(closing):
    return lambda **options: closing(vecatari.make("Pong", ENV_COUNT, **options))


@pytest.mark.parametrize("copy", [True, False])
def test_step_and_recv_write_to_out(make_pong, copy):
    envs = make_pong(copy=copy, autoreset_mode="SameStep", max_num_frames_per_episode=70)
    actions, rollout = make_random_actions(envs, 20), allocate((20, *envs.observation_space.shape))
    expected = play_trajectory(envs, actions)[1:]
    envs.reset(seed=0)
    for step_index, out in enumerate(rollout):
        if step_index % 5 == 4:
            envs.send(actions[step_index])
            result = envs.recv(out=out)
        else:
            result = envs.step(actions[step_index], out=out)
        assert result[0] is out and split_rows(result) == expected[step_index]


def test_out_has_one_row_for_each_env_of_a_batch_size(make_pong):
    envs = make_pong(batch_size=3)
    envs.reset(seed=0)
    out = allocate(envs.observation_space.shape)
    assert envs.step([0, 0, 0], out=out)[0] is out and out.any(axis=(1, 2, 3)).all()


@pytest.mark.parametrize(
    ("create_out", "error", "message"),
    [
        (lambda shape: [0] * shape[0], TypeError, "out must be a NumPy array, got list"),
        (lambda shape: np.zeros(shape, np.float32), ValueError, "dtype uint8, got .* float32"),
        (lambda shape: np.zeros(shape[1:], np.uint8), ValueError, r"got shape \(4, 84, 84\)"),
        (lambda shape: np.zeros(shape, np.uint8, order="F"), ValueError, "C-contiguous"),
        (lambda shape: np.frombuffer(bytes(int(np.prod(shape))), np.uint8).reshape(shape), ValueError, "writable"),
    ],
)
def test_an_invalid_out_changes_no_env(make_pong, create_out, error, message):
    envs = make_pong()
    play_trajectory(envs, 2)
    states = envs.clone_state()
    with pytest.raises(error, match=message):
        envs.step([0] * ENV_COUNT, out=create_out(envs.observation_space.shape))
    assert envs.clone_state() == states


def test_actions_of_any_integer_layout_give_the_same_step(make_pong):
    envs = make_pong()
    play_trajectory(envs, 20)
    states, actions, results = envs.clone_state(), np.arange(ENV_COUNT) % 6, []
    layouts = [actions.astype(dtype) for dtype in ("i8", "i4", "u1", ">i4", ">i8", "u8")]
    layouts += [actions.tolist(), actions[::-1].copy()[::-1], actions.repeat(3)[::3], np.ma.array(actions)]
    for layout in layouts:
        envs.restore_state(states)
        envs.step(layout)
        results.append(envs.clone_state())
    assert results == [results[0]] * len(layouts) and results[0] != states


def test_memory_is_reused_only_after_its_last_view_is_released(make_pong):
    envs = make_pong()
    actions, views, copies = make_random_actions(envs, 40), [], []
    envs.reset(seed=0)
    for step_actions in actions[:20]:
        views.append(memoryview(envs.step(step_actions)[0][1, ::2]))
        copies.append(views[-1].tobytes())
    addresses = {get_array_address(envs.step(step_actions)[0]) for step_actions in actions[20:]}
    assert [view.tobytes() for view in views] == copies and len(set(copies)) > 5
    assert len(addresses) == 1


def test_a_subset_call_without_copies_returns_every_envs_latest_observation(make_pong):
    envs, mask = make_pong(copy=False), np.arange(ENV_COUNT) == 2
    play_trajectory(envs, 20)
    for out in (None, allocate(envs.observation_space.shape), None):
        expected = envs.step([2] * ENV_COUNT, out=out)[0].copy()
        observations, _ = envs.reset(options={"reset_mask": mask})
        assert (observations[~mask] == expected[~mask]).all() and (observations[mask] != expected[mask]).any()
        assert (envs.restore_state(envs.clone_state(0), 2)[0][2] == expected[0]).all()
