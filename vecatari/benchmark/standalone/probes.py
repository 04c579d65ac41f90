"""Measurements that need a new process: start-up time and memory use.

Each takes the fields of a `BenchmarkTarget` as a dict, because unpickling an instance would import vecatari.
"""

from time import perf_counter
from typing import Any

from .targets import BenchmarkTarget, create_envs

_STEPS_TO_FILL_MEMORY = 8


def measure_startup_seconds(target_fields: dict[str, Any]) -> float:
    """Returns the time to import the target's library, create and reset its envs, and step them once."""
    start_time = perf_counter()
    envs, _ = _create_and_step_envs(BenchmarkTarget(**target_fields), 1)
    elapsed_seconds = perf_counter() - start_time
    envs.close()
    return elapsed_seconds


def measure_kib_per_env(target_fields: dict[str, Any]) -> float:
    """Returns the memory that a second batch adds for each env, which excludes the libraries and their code."""
    import psutil

    def get_resident_bytes() -> int:
        process = psutil.Process()
        return process.memory_info().rss + sum(child.memory_full_info().uss for child in process.children(True))

    target = BenchmarkTarget(**target_fields)
    batches = [_create_and_step_envs(target, _STEPS_TO_FILL_MEMORY)]
    initial_bytes = get_resident_bytes()
    batches.append(_create_and_step_envs(target, _STEPS_TO_FILL_MEMORY))
    added_bytes = get_resident_bytes() - initial_bytes
    for envs, _ in batches:
        envs.close()
    return max(added_bytes, 1) / 1024 / target.num_envs


def _create_and_step_envs(target: BenchmarkTarget, step_count: int) -> tuple[Any, Any]:
    """Returns the envs and the last step's results, which a real caller would also keep in memory."""
    import numpy as np

    envs, step_results = create_envs(target), None
    for _ in range(step_count):
        step_results = envs.step(np.zeros(target.num_envs, np.int32))
    return envs, step_results
