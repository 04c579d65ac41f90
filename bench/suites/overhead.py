"""A masked reset and a restore of one env in a large batch, compared with a small one."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import vecatari
from bench.jobs import compare_jobs
from vecatari.benchmark.suite import Case, Cases, Settings, format_count
from vecatari.benchmark.timing import Comparison

DEFAULTS = Settings()

_SUBSET_BATCH_SIZES = (16, 4096)


def create_cases(settings: Settings) -> Cases:
    for game in settings.games:
        for label, create_call in (("masked reset", _create_reset_call), ("restore", _create_restore_call)):
            yield Case("one env, copy=False", f"{game}, {label}", partial(_measure_subset, game, create_call, settings))


def _create_reset_call(envs: vecatari.AtariVectorEnv) -> Callable[[], Any]:
    return partial(envs.reset, options={"reset_mask": np.arange(envs.num_envs) == 0})


def _create_restore_call(envs: vecatari.AtariVectorEnv) -> Callable[[], Any]:
    return partial(envs.restore_state, envs.clone_state(0), 0)


def _measure_subset(game: str, create_call: Callable[[Any], Callable[[], Any]], settings: Settings) -> Comparison:
    def run_call(call: Callable[[], Any]) -> int:
        call()
        return 1

    jobs = {}
    with contextlib.ExitStack() as stack:
        for num_envs in _SUBSET_BATCH_SIZES:
            envs = stack.enter_context(vecatari.make(game, num_envs, num_threads=settings.threads, copy=False))
            envs.reset(seed=0)
            jobs[format_count(num_envs, "env")] = partial(run_call, create_call(envs))
        return compare_jobs(jobs, list(jobs)[1:], settings.schedule, "calls/s")
