"""Tests `clone_state`, `restore_state`, and the equality, hash and key of a State."""

import copy
import pickle

import numpy as np
import pytest
from gymnasium.error import ResetNeeded

import vecatari
from tests.support.trajectories import (
    assert_same_calls,
    compute_digest,
    continue_trajectory,
    count_rows,
    get_env_rows,
    make_random_actions,
    play_trajectory,
    split_rows,
)
from vecatari import State
from vecatari.snapshots import serializer

MIXED_BATCH = {"game": ["breakout", "air_raid", "pong"], "num_envs": 3, "full_action_space": True}


def get_observations_and_infos(rows):
    return [(row.obs, row.info) for row in rows]


@pytest.mark.parametrize(
    "options",
    [
        {"frameskip": (2, 5), "max_num_frames_per_episode": 150},
        {"preset": "sb3", "repeat_action_probability": 0.25, "autoreset_mode": "SameStep"},
        {"preset": "a3c", "continuous": True, "copy": False},
        {"preset": "raw", "repeat_action_probability": 0.9},
        {"preset": "universe", "stack_num": 3},
        {"obs_type": "ram", "autoreset_mode": "Disabled", "max_num_frames_per_episode": 150},
        {"img_height": 5, "img_width": 3, "stack_num": 30},
    ],
    ids=lambda options: "-".join(options),
)
def test_a_restored_state_reproduces_its_trajectory(make, options):
    envs = make("Breakout", **options)
    warmup_actions, actions = make_random_actions(envs, 20), make_random_actions(envs, 70, seed=1)
    last_rows = play_trajectory(envs, warmup_actions)[-1]
    states = envs.clone_state()
    screen_digest, expected, states_after = (
        compute_digest(envs.get_screens()[0]),
        continue_trajectory(envs, actions),
        envs.clone_state(),
    )

    assert get_observations_and_infos(split_rows(envs.restore_state(states))) == get_observations_and_infos(last_rows)
    assert compute_digest(envs.get_screens()[0]) == screen_digest and envs.clone_state() == states
    assert_same_calls(continue_trajectory(envs, actions), expected)
    assert envs.clone_state() == states_after


def test_cloning_does_not_change_the_trajectory(make):
    envs = make(**MIXED_BATCH)
    actions = make_random_actions(envs, 30)
    expected, final_states = play_trajectory(envs, actions), envs.clone_state()
    envs.reset(seed=0)
    for action, result in zip(actions, expected[1:], strict=True):
        envs.clone_state()
        assert split_rows(envs.step(action)) == result
    assert envs.clone_state() == final_states


def test_restoring_a_subset_into_other_indices_leaves_other_envs_unchanged(make):
    envs = make("Pong", 4)
    actions = make_random_actions(envs, 30, seed=1)
    last_rows = play_trajectory(envs, 20)[-1]
    all_states, expected = envs.clone_state(), continue_trajectory(envs, actions)
    envs.restore_state(all_states)
    assert envs.clone_state([3, 0]) == [all_states[3], all_states[0]] and envs.clone_state([]) == []

    source_indices = [0, 3, 0, 3]
    observations, info = envs.restore_state(envs.clone_state([0, 3]), np.uint8([2, 1]))
    assert list(map(compute_digest, observations)) == [last_rows[env_index].obs for env_index in source_indices]
    assert info["_lives"].tolist() == [False, True, True, False]
    assert_same_calls(
        continue_trajectory(envs, actions[:, source_indices]),
        [[call[env_index] for env_index in source_indices] for call in expected],
    )


def test_one_state_is_broadcast_to_a_batch_that_was_never_reset(make):
    source, envs = make("Pong"), make("Pong", 2, num_threads=2)
    play_trajectory(source, 20)
    envs.restore_state(source.clone_state()[0])
    actions = make_random_actions(source, 20)
    assert_same_calls(
        continue_trajectory(envs, actions.repeat(2, axis=1)),
        [call * 2 for call in continue_trajectory(source, actions)],
    )


def test_envs_omitted_from_the_first_restore_still_need_a_reset(make):
    source, envs = make("Pong"), make("Pong", 2)
    first_observation = source.reset(seed=0)[0][0]
    observations, _ = envs.restore_state(source.clone_state(), [1])
    assert not observations[0].any() and np.array_equal(observations[1], first_observation)
    for call in (lambda: envs.step([0, 0]), envs.clone_state):
        with pytest.raises(ResetNeeded):
            call()
    envs.reset(options={"reset_mask": [True, False]})
    assert envs.clone_state([1]) == source.clone_state()


def test_without_include_rng_each_env_keeps_its_generators(make):
    envs = make("Pong", 2, frameskip=(2, 5))
    play_trajectory(envs, 20)
    first, second = envs.clone_state()
    envs.restore_state(first, include_rng=False)
    restored_states = envs.clone_state()
    assert restored_states[0] == first != restored_states[1] and restored_states[1].key == first.key
    envs.restore_state(second, include_rng=False)
    assert envs.clone_state([1]) == [second]

    envs.restore_state(first, include_rng=False)
    calls = continue_trajectory(envs, make_random_actions(envs, 20)[:, [0, 0]])
    assert get_env_rows(calls, 0) != get_env_rows(calls, 1)


def test_without_include_rng_new_envs_get_distinct_generators(make):
    source, envs = make("Pong"), make("Pong", 2)
    source.reset(seed=0)
    [state] = source.clone_state()
    envs.restore_state(state, include_rng=False)
    states = {state, *envs.clone_state()}
    assert len(states) == 3 and len({item.key for item in states}) == 1


def test_mode_and_difficulty_are_restored(make):
    options = {"game": "Breakout", "max_num_frames_per_episode": 100}
    source, envs = make(mode=8, difficulty=1, **options), make(**options)
    play_trajectory(source, 10)
    envs.restore_state(source.clone_state())
    actions = make_random_actions(source, 50)
    expected = continue_trajectory(source, actions)
    assert count_rows(expected, "truncated")
    assert_same_calls(continue_trajectory(envs, actions), expected)


def test_a_final_state_autoresets_on_the_next_step(make):
    envs = make("Pong", noop_max=0, max_num_frames_per_episode=8)
    assert play_trajectory(envs, 2)[-1][0].truncated
    states, expected = envs.clone_state(), split_rows(envs.step([0]))
    assert envs.restore_state(states)[1]["game_over"].all()
    assert split_rows(envs.step([0])) == expected and expected[0].info["episode_frame_number"] == 0


def test_clone_waits_for_a_pending_step_and_restore_discards_it(make):
    envs = make("Pong", 2)
    envs.reset(seed=0)
    states_before, _, states_after = envs.clone_state(), envs.step([2, 3]), envs.clone_state()
    envs.restore_state(states_before)
    envs.send([2, 3])
    assert envs.clone_state() == states_after
    with pytest.raises(RuntimeError, match="in flight"):
        envs.restore_state(states_before[0], [0])
    envs.restore_state(states_before)
    with pytest.raises(RuntimeError, match="call send"):
        envs.recv()
    assert envs.clone_state() == states_before


def test_with_a_batch_size_restored_envs_are_returned_as_after_a_reset(make):
    source, envs = make("Pong", 2), make("Pong", 2, batch_size=1)
    last_rows = play_trajectory(source, 10)[-1]
    first = envs.restore_state(source.clone_state())
    second = envs.recv()
    assert [first[-1]["env_id"], second[-1]["env_id"]] == [0, 1]
    assert (
        get_observations_and_infos(split_rows(first) + split_rows(second)) == get_observations_and_infos(last_rows)
        and second[1] == 0
    )


def test_a_large_batch_is_cloned_in_chunks(make, monkeypatch):
    unchunked, chunked = make(**MIXED_BATCH), make(**MIXED_BATCH)
    for envs in (unchunked, chunked):
        play_trajectory(envs, 5)
    expected = unchunked.clone_state([2, 0, 1])
    monkeypatch.setattr(serializer, "_SCRATCH_BYTES", 300_000)
    assert chunked.clone_state([2, 0, 1]) == expected and chunked._batch._idle_cloners[0]._chunk_size == 2


def test_states_compare_and_hash_by_value(make, engine):
    envs = make("Pong", 3)
    envs.reset(seed=[0, 0, 1])
    state, equal_state, different_state = envs.clone_state()
    copies = [
        equal_state,
        State.from_bytes(bytearray(state.to_bytes())),
        pickle.loads(pickle.dumps(state)),
        copy.copy(state),
    ]
    assert all(item == state and item.key == state.key and item.to_bytes() == state.to_bytes() for item in copies)
    assert len({state, different_state, *copies}) == 2 and state != state.to_bytes()
    assert (state.game, state.engine) == ("pong", engine) and "Pong" in repr(state)


def test_the_key_excludes_generators_counters_and_images(make):
    envs = make("Breakout", 2, noop_max=0, repeat_action_probability=0)
    envs.reset(seed=[0, 1])
    first, second = envs.clone_state()
    assert first != second and first.key == second.key

    ram_envs = make("Breakout", noop_max=0, obs_type="ram", stack_num=1)
    ram_envs.reset(seed=0)
    assert ram_envs.clone_state()[0].key == first.key

    envs.reset(options={"reset_mask": [True, False]})
    envs.step([0, 0])
    envs.reset()
    assert envs.reset()[1]["frame_number"].all() and envs.clone_state()[0].key == first.key

    envs.set_ram(0, 5, int(envs.get_ram()[0, 5]) ^ 1)
    assert envs.clone_state()[0].key != first.key
    envs.restore_state(first)
    envs.step([2, 3])
    assert len({first.key, *(state.key for state in envs.clone_state())}) == 3


def test_mismatched_states_and_invalid_arguments_leave_the_envs_unchanged(make, engine):
    def clone_initial_state(envs):
        envs.reset(seed=0)
        return envs.clone_state()[0]

    envs, other_engine = make("Pong", 2), "ale" if engine == "native" else "native"
    valid_state = clone_initial_state(envs)
    envs.step([2, 3])
    states_before = envs.clone_state()
    for arguments, error, message in [
        ([[valid_state, clone_initial_state(make("Breakout"))]], ValueError, "of Breakout, but env 1 plays Pong"),
        (
            [[valid_state, clone_initial_state(vecatari.make("Pong", engine=other_engine))]],
            ValueError,
            f"pass engine='{other_engine}'",
        ),
        ([[valid_state]], ValueError, "1 states for 2 envs"),
        ([[valid_state, valid_state], [1, 1]], ValueError, "more than once"),
        ([valid_state, [2]], ValueError, "indices must be from 0 to 1"),
        ([[valid_state, valid_state.to_bytes()]], TypeError, "from_bytes"),
        ([None], TypeError, "must be a State"),
    ]:
        with pytest.raises(error, match=message):
            envs.restore_state(*arguments)
        assert envs.clone_state() == states_before
    with pytest.raises(TypeError, match="include_rng"):
        envs.restore_state(valid_state, include_rng="no")
