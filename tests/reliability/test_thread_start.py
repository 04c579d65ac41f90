"""The short form of `thread_start`: threads that start together give the bytes of one thread."""

import itertools

import pytest

from tests.reliability.thread_start import ENGINES, GAMES, THREAD_COUNT, Task, check_process, compute_digest


def list_tasks(interfaces, games, engines):
    tasks = itertools.starmap(Task, itertools.product(interfaces, games, engines))
    return list(itertools.islice(itertools.cycle(tasks), THREAD_COUNT))


def assert_process_passes(tasks, cache_state):
    outcome, error_output = check_process(tasks, cache_state, {task: compute_digest(task) for task in set(tasks)})
    assert outcome == "pass", error_output


@pytest.mark.parametrize(
    ("tasks", "cache_state"),
    [
        pytest.param(list_tasks(["batch", "single"], GAMES, ENGINES), "warm", id="different games and engines"),
        pytest.param(list_tasks(["single", "wrapper"], ["Pong"], ["native"]), "warm", id="same game"),
        pytest.param(list_tasks(["batch", "single"], ["Pong"], ["native"]), "partial", id="missing translation"),
    ],
)
def test_concurrent_first_uses_give_the_single_threaded_bytes(tasks, cache_state):
    assert_process_passes(tasks, cache_state)


def test_concurrent_first_uses_of_xla_give_the_single_threaded_bytes():
    pytest.importorskip("jax")
    assert_process_passes(list_tasks(["xla"], ["Pong"], ENGINES), "warm")
