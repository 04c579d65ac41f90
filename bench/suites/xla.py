"""`jax.lax.scan` over `xla()`, beside `step` and the peers' `xla()`."""

import contextlib
import importlib.util
import itertools
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from bench.jobs import compare_jobs
from vecatari.benchmark.random_play import create_step_job, generate_random_actions
from vecatari.benchmark.standalone.targets import BenchmarkTarget, create_envs
from vecatari.benchmark.suite import Case, Cases, Settings
from vecatari.benchmark.timing import Comparison, Job, Schedule

DEFAULTS = Settings(envs=(32,), schedule=Schedule(seconds=6, warmup=2))

_PEER_DEPENDENCIES = {"ale-py": "chex", "envpool": "jax"}
"""The peers that have `xla()`, and the module that it needs."""
_SCAN_LENGTH = 128  # The usual length of a PPO rollout.


def create_cases(settings: Settings) -> Cases:
    if not importlib.util.find_spec("jax"):
        raise ImportError("the xla suite needs jax: pip install 'vecatari[jax]'")
    peers = [peer for peer, module in _PEER_DEPENDENCIES.items() if importlib.util.find_spec(module)]
    for group, game, num_envs in settings.iterate_batches():
        targets = settings.create_targets(game, num_envs)
        subjects = {name: targets[name] for name in settings.subject_engines}
        step_baseline = {"step": (next(iter(subjects.values())), _create_python_job)}
        yield Case(f"scan and step, {group}", game, partial(_measure_scans, subjects, step_baseline, settings))
        for peer in (peer for peer in settings.peers if peer in peers):
            peer_baseline = {peer: (targets[peer], _create_scan_job)}
            yield Case(f"scan and {peer}, {group}", game, partial(_measure_scans, subjects, peer_baseline, settings))


def _measure_scans(
    subjects: dict[str, BenchmarkTarget],
    baselines: Mapping[str, tuple[BenchmarkTarget, Callable[[Any, BenchmarkTarget], Job]]],
    settings: Settings,
) -> Comparison:
    """`baselines` holds a target, and the function that creates its job, for each name."""
    job_sources = {name: (target, _create_scan_job) for name, target in subjects.items()} | dict(baselines)
    with contextlib.ExitStack() as stack:
        jobs = {
            name: create_job(stack.enter_context(contextlib.closing(create_envs(target))), target)
            for name, (target, create_job) in job_sources.items()
        }
        return compare_jobs(jobs, subjects, settings.schedule)


def _create_python_job(envs: Any, target: BenchmarkTarget) -> Job:
    return create_step_job(envs, target.num_envs, envs.single_action_space.n)


def _create_scan_job(envs: Any, target: BenchmarkTarget) -> Job:
    """Returns a job that runs one compiled scan. As in a rollout, each step's results are carried to the next step."""
    import jax

    handle, *_, step = envs.xla()
    action_rows = generate_random_actions(target.num_envs, envs.single_action_space.n)
    carry = step(handle, next(action_rows))

    @jax.jit
    def run_scan(carry: Any, actions: Any) -> Any:
        return jax.lax.scan(lambda carry, row: (step(carry[0], row), None), carry, actions)[0]

    def step_envs() -> int:
        nonlocal carry
        carry = jax.block_until_ready(run_scan(carry, np.array(list(itertools.islice(action_rows, _SCAN_LENGTH)))))
        return _SCAN_LENGTH * target.num_envs

    step_envs()  # Compiles the program.
    return step_envs
