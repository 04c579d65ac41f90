"""Tests the envs with interpreter exit, forked and spawned processes, and threads."""

import contextlib
import mmap
import multiprocessing
import os
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from tests import soak
from tests.support.trajectories import (
    assert_same_calls,
    continue_trajectory,
    make_random_actions,
    play_trajectory,
    split_rows,
)

TIMEOUT_SECONDS = 120

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning", "ignore:.*JAX:RuntimeWarning")


def run_in_child(start_method, function, *arguments):
    """Calls `function` in a child process, and returns its result or the exception that it raised."""
    context = multiprocessing.get_context(start_method)
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_send_result, args=(sender, function, *arguments))
    child.start()
    sender.close()
    try:
        assert receiver.poll(TIMEOUT_SECONDS), f"the child sent no result in {TIMEOUT_SECONDS} s"
        return receiver.recv()
    finally:
        child.kill()
        child.join()


def _send_result(sender, function, *arguments):
    try:
        sender.send(function(*arguments))
    except Exception as error:
        sender.send(error)


UNCLOSED_ENVS_PROGRAM = """
import atexit, threading
atexit.register(lambda: print(len(sent.recv()[0]), len(sent.step([0, 0])[0])))
import vecatari
idle, sent, stepped = (vecatari.make("Pong", 2, engine="{}", frameskip=200, num_threads=2) for _ in range(3))
for envs in (idle, sent, stepped):
    envs.reset()
stepping = threading.Event()
def step_forever():
    while stepped.step([0, 0]):
        stepping.set()
threading.Thread(target=step_forever, daemon=True).start()
stepping.wait()
sent.send([0, 0])
from vecatari.adapters import envpool
pool = envpool.make_gymnasium("Pong-v5", num_envs=2)
pool.reset()
"""


def test_envs_that_were_never_closed_let_the_program_exit(engine):
    result = subprocess.run(
        [sys.executable, "-c", UNCLOSED_ENVS_PROGRAM.format(engine)], capture_output=True, timeout=5 * TIMEOUT_SECONDS
    )
    assert result.returncode == 0 and b"Traceback" not in result.stderr, result.stderr.decode()
    assert result.stdout.split() == [b"2", b"2"]  # The callback runs after the threads have stopped.


@pytest.mark.parametrize("start_method", [pytest.param("fork", marks=needs_fork), "spawn"])
def test_a_child_process_continues_the_trajectory_independently(make, start_method):
    envs = make("Pong", 2, num_threads=2, max_num_frames_per_episode=100)
    play_trajectory(envs, 10)
    future_actions = make_random_actions(envs, 20)
    assert run_in_child(start_method, continue_trajectory, envs, future_actions) == continue_trajectory(
        envs, future_actions
    )


@needs_fork
def test_a_fork_with_a_step_in_flight_gets_an_error(make):
    envs = make("Pong", 2, frameskip=1000, num_threads=1)
    envs.reset(seed=0)
    for _ in range(100):  # The step may be over before the fork.
        envs.send([0, 0])
        actual, expected = run_in_child("fork", lambda: split_rows(envs.recv())), split_rows(envs.recv())
        if actual != expected:
            break
    assert isinstance(actual, RuntimeError) and "forked" in str(actual)


@needs_fork
def test_a_fork_during_another_threads_call_keeps_the_games(make):
    class BlockingActions:
        def __array__(self, *arguments, **keywords):
            entered.set()
            assert forked.wait(TIMEOUT_SECONDS)
            return actions[0]

    envs, entered, forked = make("Pong", 2), threading.Event(), threading.Event()
    play_trajectory(envs, 5)
    actions = make_random_actions(envs, 1)
    with ThreadPoolExecutor(1) as executor:
        step = executor.submit(envs.step, BlockingActions())
        assert entered.wait(TIMEOUT_SECONDS)
        actual = run_in_child("fork", continue_trajectory, envs, actions)
        forked.set()
        assert actual == [split_rows(step.result())]


def test_batches_in_separate_threads_are_independent(make):
    batches = [make("Pong", 2), make("Pong", 2, preset="a3c"), make("Breakout", 2, preset="sb3")]
    expected = [play_trajectory(envs, 40) for envs in batches]
    with ThreadPoolExecutor(len(batches)) as executor:
        assert list(executor.map(play_trajectory, batches, [40] * len(batches), timeout=TIMEOUT_SECONDS)) == expected


def test_concurrent_calls_on_one_batch_are_serialized(make):
    envs, actions = make("Pong", 2, num_threads=2), np.full((40, 2), 2)
    expected = play_trajectory(envs, np.tile(actions, (2, 1)))[1:]
    envs.reset(seed=0)
    with ThreadPoolExecutor(3) as executor:
        reader = executor.submit(lambda: [envs.clone_state() and envs.get_screens() for _ in range(20)])
        first, second = executor.map(continue_trajectory, [envs] * 2, [actions] * 2, timeout=TIMEOUT_SECONDS)
        reader.result(TIMEOUT_SECONDS)
    assert_same_calls(sorted(first + second, key=lambda call: call[0].info["frame_number"]), expected)


def test_closing_from_another_thread_ends_a_loop_with_an_error(make):
    envs = make("Pong", 2)
    envs.reset(seed=0)
    with ThreadPoolExecutor(1) as executor:
        loop = executor.submit(lambda: all(envs.step([0, 0]) for _ in range(10**6)))
        time.sleep(0.05)
        envs.close()
        with pytest.raises(RuntimeError, match="closed"):
            loop.result(TIMEOUT_SECONDS)


@pytest.mark.skipif(sys.platform != "linux", reason="reads each thread's time")
def test_idle_threads_use_no_cpu(make):
    def get_worker_cpu_times():
        return [sum(thread[1:]) for thread in psutil.Process().threads() if thread.id in worker_ids]

    existing_threads, envs = set(threading.enumerate()), make("Pong", 4, num_threads=4)
    play_trajectory(envs, 5)
    worker_ids = {thread.native_id for thread in set(threading.enumerate()) - existing_threads}
    initial_times = get_worker_cpu_times()
    time.sleep(0.5)
    assert len(initial_times) >= 3 and sum(get_worker_cpu_times()) - sum(initial_times) < 0.05


def test_a_short_soak_finds_no_leak(request):
    """Runs in a new process, because other tests fragment the heap of this one."""
    command = [sys.executable, "-m", "tests.soak", "--trace", "--rounds=20", "--steps=20000"]
    command += ["rounds", "steps", "resets", "single", "envpool"]  # These import no other library.
    run = subprocess.run(
        command, cwd=request.config.rootpath, capture_output=True, text=True, timeout=5 * TIMEOUT_SECONDS
    )
    assert (run.returncode, run.stdout.splitlines()[-1:]) == (0, ["flat"]), run.stdout + run.stderr


def test_the_soak_detects_a_leak_of_each_resource():
    def leak_once():
        yield
        # tracemalloc does not see a mapping, and the array is too small for the resident size to count.
        mapping = cleanup.enter_context(mmap.mmap(-1, 16 * soak.RSS_TOLERANCE_BYTES))
        np.frombuffer(mapping, np.uint8).fill(1)
        arrays.append(np.ones(4 * soak.TRACED_TOLERANCE_BYTES, np.uint8))
        cleanup.enter_context(ThreadPoolExecutor(1)).submit(int)
        cleanup.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        yield

    with contextlib.ExitStack() as cleanup:
        arrays = []
        tracemalloc.start()
        cleanup.callback(tracemalloc.stop)
        assert soak.find_growing_resources("leak", leak_once()) == list(soak.Usage._fields)
