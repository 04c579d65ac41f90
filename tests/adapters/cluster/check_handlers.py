"""Tests signal handlers and Ctrl-C during a call on a sharded env."""

import pickle

import numpy as np
import pytest

import vecatari
from tests.support.interrupts import call_with_handler_at, count_checkpoints, interrupt_at
from tests.support.signals import CALLS, prepare_call
from tests.support.trajectories import continue_trajectory, make_random_actions
from vecatari.adapters import ray as sharding


@pytest.fixture(scope="module")
def envs(cluster):
    with sharding.make("pong", 2, num_shards=2) as sharded_envs:
        yield sharded_envs


@pytest.mark.parametrize("name", ["step", "send", "reset", "restore_state"])
def test_a_nested_call_raises_and_changes_nothing(envs, name):
    def try_calls():
        for nested_call in (envs.close, envs.get_ram, lambda: pickle.dumps(envs)):
            with pytest.raises(RuntimeError, match="during another call"):
                nested_call()
        attempts.append(name)

    (call, rewind), attempts = prepare_call(envs, name), []
    checkpoint_count = count_checkpoints(call)
    rewind()
    expected = call()
    rewind()
    assert call_with_handler_at(call, checkpoint_count // 2, try_calls) == expected and attempts


@pytest.mark.parametrize("name", CALLS)
def test_an_interrupt_leaves_each_env_before_or_after_the_call(envs, closing, name):
    local_envs, actions = closing(vecatari.make("pong", 2)), make_random_actions(envs, 2)
    call, rewind = prepare_call(envs, name)
    before, checkpoint_count, after = envs.clone_state(), count_checkpoints(call), envs.clone_state()
    for index in np.random.default_rng(0).integers(checkpoint_count, size=8):
        rewind()
        interrupt_at(call, index)
        states = envs.clone_state()
        assert all(state in pair for state, *pair in zip(states, before, after, strict=True))
        if envs._batch.pending_count:
            envs.recv()
        local_envs.restore_state(states)
        assert continue_trajectory(envs, actions) == continue_trajectory(local_envs, actions)
