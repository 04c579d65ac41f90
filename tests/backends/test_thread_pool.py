"""Tests the thread pool with jobs written in Python that record their calls."""

import os
import threading

import numpy as np
import pytest

import vecatari
from vecatari.backends.cpu import work_queue
from vecatari.backends.cpu.thread_pool import PythonJob, ThreadPoolOwner
from vecatari.jit.pointers import get_array_address


def make_python_job(function):
    return PythonJob(function, [])


def submit_tasks(owner, job, indices, caller_participates):
    pool, indices = owner.get_pool(), np.ascontiguousarray(indices, np.int64)
    pool.start_workers(caller_participates=caller_participates)
    work_queue.submit.call(pool.address, job.address, 0, get_array_address(indices), len(indices), caller_participates)


def wait_for_tasks(owner, max_unfinished=0):
    while not work_queue.wait.call(owner.get_pool().address, max_unfinished):
        pass


@pytest.mark.parametrize(("env_count", "thread_count"), [(1, 1), (7, 2), (16, 4), (5, 5), (70, 37)])
@pytest.mark.parametrize("caller_participates", [False, True])
def test_each_submitted_index_runs_once(env_count, thread_count, caller_participates):
    calls, rng = [], np.random.default_rng(0)
    job = make_python_job(lambda *arguments: calls.append(arguments) or 1)
    owner = ThreadPoolOwner(env_count, thread_count, 77, referents=job)
    for round_index in range(100):
        env_indices = rng.permutation(env_count)[: rng.integers(env_count + 1)] if round_index % 3 else None
        owner.get_pool().run(job, env_indices, round_index, caller_participates=caller_participates)
        indices = range(env_count) if env_indices is None else sorted(env_indices)
        assert sorted(call[:3] for call in calls) == [(77, index, round_index) for index in indices]
        assert all(0 <= call[3] < thread_count + caller_participates for call in calls)
        calls.clear()
    owner.close()


def test_a_participating_caller_returns_from_a_partial_wait():
    """The only worker blocks in its first task, so the caller must run the others."""
    started_event, release_event, finished = threading.Event(), threading.Event(), []

    def run_task(context, index, argument, thread_index):
        if thread_index == 1:
            started_event.set()
            release_event.wait(30)
        finished.append(index)
        return 0

    job = make_python_job(run_task)
    owner, indices = ThreadPoolOwner(8, 2, 0, referents=job), np.arange(8)
    submit_tasks(owner, job, indices, caller_participates=True)
    assert started_event.wait(30)
    wait_for_tasks(owner, max_unfinished=5)
    assert len(finished) == 3
    release_event.set()
    owner.close()


def test_deleting_the_owner_stops_the_threads():
    existing_threads, job = set(threading.enumerate()), make_python_job(lambda *arguments: 1)
    owner = ThreadPoolOwner(4, 3, 0, referents=job)
    owner.get_pool().run(job, None, 0, caller_participates=False)
    workers = set(threading.enumerate()) - existing_threads
    del owner
    assert len(workers) == 3 and not any(worker.is_alive() for worker in workers)


@pytest.mark.parametrize(("env_count", "thread_count"), [(6, 2), (24, 5), (40, 20)])
def test_a_partial_wait_does_not_depend_on_blocked_tasks(env_count, thread_count):
    """Up to `thread_count` - 1 tasks block, in any queues. A wait that depended on one of them would hang."""
    rng, finished, blocked = np.random.default_rng(env_count), [], {}

    def run_task(context, index, argument, thread_index):
        if index in blocked:
            blocked[index].wait(30)
        finished.append(index)
        return 0

    job = make_python_job(run_task)
    owner = ThreadPoolOwner(env_count, thread_count, 0, referents=job)
    for _ in range(30):
        indices, release_event = rng.permutation(env_count), threading.Event()
        blocked = dict.fromkeys(rng.permutation(env_count)[: rng.integers(thread_count)].tolist(), release_event)
        for index_chunk in np.array_split(indices, 3):
            submit_tasks(owner, job, index_chunk, caller_participates=False)
        wait_for_tasks(owner, max_unfinished=len(blocked))
        expected = set(range(env_count)) - set(blocked)
        assert set(finished) == expected
        release_event.set()
        wait_for_tasks(owner)
        assert sorted(finished) == list(range(env_count))
        finished.clear()
    owner.close()


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs CPU affinity masks")
@pytest.mark.parametrize("offset", [-1, 0, 3])
def test_thread_affinity_offset_pins_the_workers_and_not_the_caller(offset):
    cpus, other_threads = sorted(os.sched_getaffinity(0)), set(threading.enumerate())
    with vecatari.make("Pong", 3, num_threads=3, thread_affinity_offset=offset):
        masks = [
            os.sched_getaffinity(thread.native_id) for thread in threading.enumerate() if thread not in other_threads
        ]
    assert masks == [set(cpus) if offset < 0 else {cpus[(offset + index) % len(cpus)]} for index in (1, 2)]
    assert sorted(os.sched_getaffinity(0)) == cpus
