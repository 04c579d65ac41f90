"""Steps envs with random actions, in this process or in a worker."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from vecatari.benchmark.standalone.targets import BenchmarkTarget, create_envs
from vecatari.benchmark.timing import Job, time_job

_MAX_ACTION_ROWS = 4093  # More than the step count of most episodes.
_MAX_ACTION_TABLE_SIZE = 1 << 23

_sessions: list[tuple[Any, Job]] = []
"""In a worker, the envs and their step job, from `start_session` until `end_session`."""


def generate_random_actions(num_envs: int, action_count: int) -> Iterator[np.ndarray]:
    """Returns an infinite iterator of action batches. They are precomputed, and equal for every target."""
    row_count = min(_MAX_ACTION_ROWS, _MAX_ACTION_TABLE_SIZE // num_envs)
    action_table = np.random.default_rng(0).integers(action_count, size=(row_count, num_envs), dtype=np.int32)
    return itertools.cycle(list(action_table))


def create_step_job(envs: Any, num_envs: int, action_count: int) -> Job:
    """Returns a job that steps `envs` once with random actions.

    `envs` must have been reset, must have `step(actions)`, and must reset finished episodes automatically.
    """
    step, actions = envs.step, generate_random_actions(num_envs, action_count)

    def step_envs() -> int:
        step(next(actions))
        return num_envs

    return step_envs


def start_session(target: BenchmarkTarget, warm_steps: int) -> str | None:
    """Creates and warms up the envs of `target`. Returns vecatari's engine name, or None for a peer."""
    envs = create_envs(target)
    step_job = create_step_job(envs, target.num_envs, envs.single_action_space.n)
    for _ in range(warm_steps):
        step_job()
    _sessions.append((envs, step_job))
    return envs.engine if target.library == "vecatari" else None


def time_session(seconds: float) -> tuple[int, float]:
    """Steps the session's envs for about `seconds`. Returns the agent step count and the elapsed seconds."""
    [(_, step_job)] = _sessions
    return time_job(step_job, seconds)


def end_session() -> None:
    envs, _ = _sessions.pop()
    envs.close()
