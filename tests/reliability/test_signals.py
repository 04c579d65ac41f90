"""Tests signal handlers and finalizers that call the envs during another call on them."""

import _thread
import pickle
import signal
import threading
import time

import gymnasium
import numpy as np
import pytest

import vecatari
from tests.support.interrupts import call_with_handler, call_with_handler_at, count_checkpoints
from tests.support.signals import ACTIONS, CALLS, install_handler, prepare_call, read_envs
from tests.support.trajectories import continue_trajectory, make_random_actions, play_trajectory, split_rows
from vecatari.wrappers import Preprocess, RecordFrames

MUTATING_CALLS = ["step", "send", "recv", "reset", "restore_state", "set_ram"]


def check_reads_at_checkpoints(envs, call, rewind, max_count):
    before, expected, after = read_envs(envs), call(), read_envs(envs)
    rewind()
    checkpoint_count, reads = count_checkpoints(call), []
    for index in range(0, checkpoint_count, -(-checkpoint_count // max_count)):
        rewind()
        actual = call_with_handler_at(call, index, lambda: reads.append(read_envs(envs)))
        assert actual == expected and read_envs(envs) == after, f"checkpoint {index}"
    assert len(reads) > 5 and set(reads) <= {before, after}


@pytest.mark.parametrize("name", CALLS)
def test_a_handler_reads_the_envs_before_or_after_a_call(make, engine, name, longer):
    envs = make("Pong", 2, noop_max=0, num_threads=2, render_mode="rgb_array")
    check_reads_at_checkpoints(envs, *prepare_call(envs, name), max_count=longer * (10 if engine == "ale" else 30))


def test_a_checkpoint_during_a_step_with_a_batch_size_can_step(closing):
    envs, checkpoints = closing(vecatari.make("Pong", 2, batch_size=1, num_threads=1, noop_max=0)), set()
    envs.reset(seed=0)
    envs.step([0])  # It starts the background worker.
    envs.reset(seed=0)
    states, before = envs.clone_state(), pickle.dumps(envs)
    for index in range(0, count_checkpoints(lambda: envs.step([0])), 3):
        envs.restore_state(states)
        call_with_handler_at(lambda: envs.step([0]), index, lambda: checkpoints.add(pickle.dumps(envs)))
    assert checkpoints == {before, pickle.dumps(envs)}
    for checkpoint in checkpoints:
        with pickle.loads(checkpoint) as loaded:
            assert len(loaded.step([0])[0]) == 1


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs setitimer")
@pytest.mark.parametrize("thread_count", [1, 2])
def test_a_timer_checkpoints_a_long_step_and_no_step_is_lost(make, engine, thread_count):
    envs = make("Pong", 128 if engine == "native" else 2, frameskip=40, num_threads=thread_count)
    play_trajectory(envs, 1)
    states, actions, checkpoints = envs.clone_state(), make_random_actions(envs, 4), []
    history, expected = [pickle.dumps(envs)], []
    for action in actions:
        expected += continue_trajectory(envs, [action])
        history.append(pickle.dumps(envs))
    envs.restore_state(states)
    with install_handler(lambda: checkpoints.append((envs.get_screens(), pickle.dumps(envs))[1]), signal.SIGALRM):
        for index in range(3):
            signal.setitimer(signal.ITIMER_REAL, 0.003)
            assert split_rows(envs.step(actions[index])) == expected[index]
            deadline = time.monotonic() + 60
            while len(checkpoints) == index:
                assert time.monotonic() < deadline, "the SIGALRM handler did not run in 60 s"
                time.sleep(0.001)
            assert checkpoints[index] in history[index : index + 2]
    step_count = history.index(checkpoints[-1])
    with pickle.loads(checkpoints[-1]) as loaded:
        assert continue_trajectory(loaded, actions[step_count:]) == expected[step_count:]


def check_nested_calls_are_rejected(guard, call, nested_calls):
    """Returns the result of `call`, with each of `nested_calls` tried at every checkpoint at which it is under way."""
    indices = []

    def try_calls(index):
        for nested_call in nested_calls if guard._call_lock.locked() else ():
            with pytest.raises(RuntimeError, match="during another call"):
                nested_call()
            indices.append(index)

    result = call_with_handler(call, try_calls)
    assert len(set(indices)) > 3
    return result


@pytest.mark.parametrize("name", CALLS)
def test_a_handler_cannot_write_or_close(make, name):
    envs = make("Pong", 2, noop_max=0, render_mode="rgb_array")
    call, rewind = prepare_call(envs, name)
    states, expected, after = envs.clone_state(), call(), read_envs(envs)
    rewind()
    writers = [envs.close, *(lambda writer=writer: CALLS[writer](envs, states) for writer in MUTATING_CALLS)]
    assert check_nested_calls_are_rejected(envs._batch.guard, call, writers) == expected
    assert not envs.closed and read_envs(envs) == after


@pytest.mark.parametrize("wrapper_type", [Preprocess, RecordFrames])
def test_a_handler_cannot_call_or_pickle_a_wrapper(tmp_path, wrapper_type):
    def make_wrapper(name):
        cartpole_envs = gymnasium.make_vec(
            "CartPole-v1", 2, "sync", vector_kwargs={"autoreset_mode": "Disabled"}, render_mode="rgb_array"
        )
        wrapper = wrapper_type(cartpole_envs, "render" if wrapper_type is Preprocess else tmp_path / name)
        wrapper.reset(seed=0)
        return wrapper

    pytest.importorskip("pygame")
    envs, expected = make_wrapper("actual"), split_rows(make_wrapper("expected").step([0, 1]))
    nested_calls = envs.close, envs.reset, lambda: envs.step([0, 0]), lambda: pickle.dumps(envs)
    assert split_rows(check_nested_calls_are_rejected(envs._guard, lambda: envs.step([0, 1]), nested_calls)) == expected


def test_a_finalizer_inside_a_call_can_read_but_not_close(make):
    class Finalizer:
        def __del__(self):
            reads.append(envs.get_ram())
            with pytest.raises(RuntimeError, match="during another call"):
                envs.close()

    class Actions:
        def __array__(self, *arguments, **keywords):
            finalizers.clear()
            return np.array(ACTIONS)

    envs, reads, finalizers = make("Pong", 2), [], [Finalizer()]
    expected = play_trajectory(envs, np.array([ACTIONS]))[1]
    envs.reset(seed=0)
    initial_ram = envs.get_ram()
    envs.send(Actions())
    assert np.array_equal(reads, [initial_ram]) and split_rows(envs.recv()) == expected


def test_an_installed_handler_makes_no_call_start_a_thread(make, monkeypatch):
    envs = make("Pong", 2)
    calls = [prepare_call(envs, name) for name in CALLS]
    envs.send(ACTIONS)  # It starts the worker that replaces the caller.
    monkeypatch.setattr(_thread, "start_new_thread", None)
    monkeypatch.setattr(threading.Thread, "start", None)
    with install_handler(lambda: None):
        for call, rewind in calls:
            rewind()
            call()
