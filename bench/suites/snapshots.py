"""Cloning and restoring a batch, compared with ALE's cloneState and restoreState for each env."""

import collections
import contextlib
from functools import partial
from typing import Any

from bench import ale_instance
from bench.jobs import compare_jobs
from vecatari.benchmark.random_play import create_step_job
from vecatari.benchmark.standalone.targets import create_envs
from vecatari.benchmark.suite import Case, Cases, Settings
from vecatari.benchmark.timing import Comparison
from vecatari.env.vector_env import AtariVectorEnv

DEFAULTS = Settings(warm_steps=50)


def create_cases(settings: Settings) -> Cases:
    for group, game, num_envs in settings.iterate_batches():
        yield Case(group, game, partial(_measure_case, game, num_envs, settings))


def _measure_case(game: str, num_envs: int, settings: Settings) -> Comparison:
    targets, subject_jobs = settings.create_targets(game, num_envs, seed=0), {}
    with contextlib.ExitStack() as stack:
        for name in settings.subject_engines:
            envs = stack.enter_context(contextlib.closing(create_envs(targets[name])))
            step_envs = create_step_job(envs, num_envs, envs.single_action_space.n)
            for _ in range(settings.warm_steps):
                step_envs()
            subject_jobs[name] = partial(_clone_and_restore_envs, envs)
        ale_instances = [ale_instance.create_ale(game, seed) for seed in range(num_envs)]
        for ale in ale_instances:
            collections.deque(ale_instance.play_random_frames(ale, settings.warm_steps), maxlen=0)
        baseline_jobs = {"ALE": partial(_clone_and_restore_ale, ale_instances)}
        return compare_jobs(subject_jobs | baseline_jobs, subject_jobs, settings.schedule, "round trips/s")


def _clone_and_restore_envs(envs: AtariVectorEnv) -> int:
    envs.restore_state(envs.clone_state())
    return envs.num_envs


def _clone_and_restore_ale(ale_instances: list[Any]) -> int:
    for ale in ale_instances:
        ale.restoreState(ale.cloneState(include_rng=True))
    return len(ale_instances)
