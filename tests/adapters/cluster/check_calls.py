"""Compares the sharded env with a local one. The shards run in this process, which keeps the tests fast."""

import pickle
import re

import numpy as np
import pytest
import ray
from gymnasium.error import ResetNeeded

import vecatari
from tests.support import stored_pickles
from tests.support.partial_batches import assert_trajectories_equal_local
from tests.support.trajectories import (
    AUTORESET_MODES,
    assert_same_calls,
    continue_trajectory,
    count_rows,
    list_statistics,
    make_random_actions,
    play_trajectory,
    split_rows,
)
from vecatari.adapters import ray as sharding
from vecatari.backends.ray import batch
from vecatari.backends.ray.actors import RemoteCall
from vecatari.backends.ray.shard import Shard


class InProcessActors:
    """A fake `ShardActors` that pickles arguments and results like Ray. The most recent call finishes first."""

    def __init__(self, env_slices, options):
        self.shards, self.thread_counts = [Shard() for _ in env_slices], [1] * len(env_slices)
        self.bytes_returned = 0

    def submit(self, shard_index, method_name, *arguments, result_count=1):
        serialized = pickle.dumps(
            getattr(self.shards[shard_index], method_name)(*pickle.loads(pickle.dumps(arguments)))
        )
        self.bytes_returned += len(serialized)
        return RemoteCall(shard_index, [pickle.loads(serialized)] if result_count == 1 else pickle.loads(serialized))

    def get_results(self, call):
        return call.object_refs

    def wait_for_finished(self, calls):
        return len(calls) - 1

    def wait_until_ready(self, timeout_seconds):
        pass

    raise_if_lost = close = lambda self: None


@pytest.fixture
def make_pair(monkeypatch, closing):
    monkeypatch.setattr(batch, "ShardActors", InProcessActors)

    def make_sharded_and_local(game, num_envs, shard_count=2, **options):
        sharded = sharding.make(game, num_envs, num_shards=shard_count, **options)
        return closing(sharded), closing(vecatari.make(game, num_envs, **options))

    return make_sharded_and_local


def test_ray_is_never_started_for_the_caller():
    for shards in (None, 2):
        with pytest.raises(RuntimeError, match=r"call ray\.init\(\) first"):
            sharding.make("pong", 2, num_shards=shards)
    assert not ray.is_initialized()


@pytest.mark.parametrize(
    "options",
    [
        *({"preset": "sb3", "autoreset_mode": mode} for mode in AUTORESET_MODES),
        {"preset": "a3c", "layout": "hwc", "autoreset_mode": "SameStep", "copy": False},
        {"preset": "raw"},
        {"obs_type": "ram", "continuous": True, "frameskip": (2, 5)},
        {"obs_type": "rgb", "img_height": 33, "img_width": 31, "stack_num": 3},
    ],
    ids=str,
)
def test_results_equal_those_of_a_local_env(make_pair, options):
    sharded, local = make_pair("breakout", 3, max_num_frames_per_episode=200, **options)
    expected = play_trajectory(local, 70)
    assert_same_calls(play_trajectory(sharded, 70), expected)
    assert count_rows(expected, "truncated")
    for name in ("observation_space", "single_observation_space", "action_space", "metadata", "games", "engine"):
        assert getattr(sharded, name) == getattr(local, name)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_episode_statistics_equal_a_local_envs_across_a_pickle(make_pair, closing, mode):
    options = {"preset": "cleanrl", "full_action_space": True, "max_num_frames_per_episode": 80, "mode": [0, 1, 2]}
    sharded, local = make_pair(["skiing", "berzerk", "adventure"], 3, autoreset_mode=mode, **options)
    for envs in (sharded, local):
        envs.reset(seed=0)
    game_count = 0
    for step in range(40):
        sharded.send([0, 0, 0])
        if step < 16:
            sharded = closing(pickle.loads(pickle.dumps(sharded)))
        expected = list_statistics(local.step([0, 0, 0])[-1])
        assert list_statistics(sharded.recv()[-1]) == expected
        game_count += len(expected)
    assert game_count >= 6


def test_shards_keep_minimal_action_sets_and_serve_planners(make_pair):
    results = []
    for envs in make_pair(["skiing", "pong", "breakout"], 3, obs_type="ram", use_fire_reset=True):
        envs.reset(seed=0)
        envs.set_ram([2, 0], [100, 101], [[1, 2], [3, 4]])
        ram = envs.get_ram()
        envs.step([2, 5, 3])
        states = envs.clone_state(compact=True)
        results.append(
            (
                ram,
                envs.restore_state(states, include_rng=False)[0],
                envs.step([1, 4, 2])[0],
                [state.key for state in states],
            )
        )
    np.testing.assert_equal(*results)


def test_a_shard_has_the_action_set_of_the_whole_batch(make_pair):
    """Alone, Skiing has 9 actions even in its full set."""
    sharded, local = make_pair(["skiing", "pong"], 2, full_action_space=True, engine="ale")
    assert_same_calls(play_trajectory(sharded, 20), play_trajectory(local, 20))
    assert len(sharded.get_action_meanings()) == 18


def test_writing_to_an_observation_changes_no_later_one(make_pair):
    sharded, local = make_pair("pong", 2, copy=False)
    for envs in (sharded, local):
        envs.reset(seed=0)[0][:] = 7
        envs.step([0, 0])[0][:] = 7
    assert split_rows(sharded.step([2, 3])) == split_rows(local.step([2, 3]))


def test_a_step_transfers_a_small_fraction_of_the_observation_bytes(make_pair):
    sharded, _ = make_pair("breakout", 8)
    observations, _ = sharded.reset(seed=0)
    actors = sharded._batch.actors
    actors.bytes_returned = 0
    for actions in make_random_actions(sharded, 30):
        sharded.step(actions)
    assert actors.bytes_returned / 30 < observations.nbytes / 20


EXPECTED_ERRORS = re.compile(
    "has a step in flight|has nothing to return|autoreset is disabled|action 4 for env 4 is out of range"
    "|actions must be integers|env_ids must be from 0 to 4|seed\\[4\\] must be|address must be from 0 to 127"
    "|states must come from"
)


def get_call_outcome(envs, method_name, arguments, keywords):
    try:
        result = getattr(envs, method_name)(*arguments, **keywords)
    except (ValueError, TypeError, RuntimeError, ResetNeeded) as error:
        if not EXPECTED_ERRORS.search(str(error)):
            raise
        return type(error), str(error)
    if method_name in ("step", "recv", "reset", "restore_state"):
        return split_rows(result), sorted(result[-1]), result[-1].get("env_id", np.zeros(0)).tolist()
    if method_name == "clone_state":
        return result
    return [np.asarray(item).tobytes() for item in result] if result is not None else None


def draw_random_call(rng, env_count, states):
    """Returns `(method_name, arguments, keywords)` of a call that may be invalid, such as a step during another."""
    env_indices = rng.permutation(env_count)[: rng.integers(1, env_count + 1)]
    is_last_env = np.arange(env_count) == env_count - 1
    calls = [
        *[("step", [rng.integers(4, size=env_count)], {})] * 4,
        *[("recv", [], {})] * 4,
        ("send", [rng.integers(4, size=len(env_indices)), env_indices], {}),
        ("send", [rng.integers(4, size=1, dtype=np.uint8), env_indices[:1]], {}),
        *[("reset", [], {"options": {"reset_mask": rng.random(env_count) < 0.4}})] * 2,
        (
            "reset",
            [],
            {"seed": int(rng.integers(9)), "options": {"reset_mask": np.arange(env_count) == env_indices[0]}},
        ),
        ("clone_state", [env_indices], {}),
        ("restore_state", [states[: len(env_indices)], env_indices], {"include_rng": bool(rng.integers(2))}),
        ("get_ram", [], {}),
        ("get_screens", [env_indices], {}),
        ("set_ram", [env_indices[0], 72, int(rng.integers(60, 180))], {}),
        ("step", [4 * is_last_env], {}),
        ("step", [np.zeros(env_count)], {}),
        ("send", [[0], [env_count]], {}),
        ("reset", [], {"seed": list(-1 * is_last_env)}),
        ("set_ram", [0, 128, 0], {}),
        ("restore_state", [[*states[1:], None]], {}),
    ]
    return calls[rng.integers(len(calls))]


@pytest.mark.parametrize("mode", AUTORESET_MODES)
def test_any_sequence_of_calls_has_the_same_results_and_errors(make_pair, mode):
    env_pair = make_pair("breakout", 5, 3, autoreset_mode=mode, max_num_frames_per_episode=24, noop_max=8)
    rng, rejected_count, called_methods, succeeded_methods = np.random.default_rng(0), 0, set(), set()
    play_trajectory(env_pair[1], 3, seed=99)
    states = env_pair[1].clone_state()
    for call_index in range(250):
        call = ("reset", [], {"seed": call_index}) if call_index % 125 == 0 else draw_random_call(rng, 5, states)
        actual, expected = (get_call_outcome(envs, *call) for envs in env_pair)
        assert actual == expected, f"call {call_index}: {call}"
        called_methods.add(call[0])
        if isinstance(actual, tuple) and isinstance(actual[0], type):
            rejected_count += 1
        else:
            succeeded_methods.add(call[0])
    assert 50 < rejected_count < 180 and succeeded_methods == called_methods


def test_states_move_between_sharded_and_local_envs_that_were_never_reset(make_pair, engine):
    options = {"full_action_space": True, "engine": engine}
    sharded, local = make_pair(["pong", "breakout"], 3, **options)
    play_trajectory(sharded, 30)
    assert split_rows(local.restore_state(sharded.clone_state()))[0].info["episode_frame_number"] > 120
    resharded, _ = make_pair(["pong", "breakout"], 3, 3, **options)
    assert not resharded.restore_state(local.clone_state(2), 2)[0][:2].any()
    resharded.restore_state(local.clone_state([1, 0]), [1, 0])
    actions = make_random_actions(local, 20, seed=1)
    expected = continue_trajectory(sharded, actions)
    assert_same_calls(continue_trajectory(local, actions), expected)
    assert_same_calls(continue_trajectory(resharded, actions), expected)


def test_a_state_that_is_invalid_for_one_shard_changes_no_shard(make_pair):
    sharded, _ = make_pair(["pong", "breakout"], 2, full_action_space=True)
    sharded.reset(seed=0)
    first = sharded.clone_state(0)[0]
    sharded.step([2, 2])
    before = sharded.clone_state()
    with pytest.raises(ValueError, match="the state is of Pong, but env 1 plays Breakout"):
        sharded.restore_state(first)
    assert sharded.clone_state() == before


def test_a_pickle_keeps_the_steps_in_flight(make_pair, closing):
    sharded, local = make_pair("breakout", 3, autoreset_mode="SameStep", max_num_frames_per_episode=8, noop_max=0)
    for envs in (sharded, local):
        envs.action_space.seed(0)
        play_trajectory(envs, 1)
        envs.send([1, 2], [2, 0])
    unpickled = closing(pickle.loads(pickle.dumps(sharded)))
    assert unpickled.num_shards == 2
    expected = split_rows(local.recv())
    assert split_rows(unpickled.recv()) == split_rows(sharded.recv()) == expected
    assert all(row.final_obs for row in expected)
    actions = [local.action_space.sample() for _ in range(5)]
    assert_same_calls(
        continue_trajectory(unpickled, [unpickled.action_space.sample() for _ in range(5)]),
        continue_trajectory(local, actions),
    )


def test_a_stored_pickle_continues_identically(monkeypatch, closing):
    monkeypatch.setattr(batch, "ShardActors", InProcessActors)
    envs = closing(stored_pickles.load_pickle("sharded"))
    assert tuple(envs._placement) == tuple(stored_pickles.PLACEMENT.values())
    stored_pickles.assert_continues_as_stored("sharded", envs)


def test_a_batch_size_does_not_change_any_trajectory(make_pair):
    _, local = make_pair("pong", 5, max_num_frames_per_episode=60)
    sharded, _ = make_pair("pong", 5, max_num_frames_per_episode=60, batch_size=2)
    assert_trajectories_equal_local(sharded, local, 60)


def test_an_interrupted_step_completes_in_the_shards(make_pair, monkeypatch):
    sharded, local = make_pair("pong", 4)
    sharded.reset(seed=1)

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(InProcessActors, "get_results", raise_interrupt)
        sharded.step([2] * 4)
    local.reset(seed=1)
    local.step([2] * 4)
    assert split_rows(sharded.step([3] * 4)) == split_rows(local.step([3] * 4))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"num_shards": 0}, ValueError, "num_shards must be from 1 to 4"),
        ({"num_shards": 5}, ValueError, "num_shards must be from 1 to 4"),
        ({"mode": [0, 0, 0, 9]}, ValueError, "mode of Pong"),
        ({"frame_skip": 2}, TypeError, "did you mean 'frameskip'"),
        ({"num_shards": 2, "crop": np.s_[300:, :]}, ValueError, "leaves nothing"),
        ({"start_timeout": 0}, ValueError, "start_timeout"),
        ({"num_shards": 2, "actor_options": {"max_restarts": -1}}, ValueError, "max_restarts must be 0"),
    ],
)
def test_invalid_options_are_rejected_without_a_cluster(options, error, message):
    with pytest.raises(error, match=message):
        sharding.make("pong", 4, **options)
