"""The single env compared with ale-py's, and `make_atari_env` compared with SB3's and with `vecatari.make`."""

import contextlib
import importlib.util
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import AtariPreprocessing

import vecatari
from bench.jobs import compare_jobs
from vecatari.benchmark.random_play import create_step_job
from vecatari.benchmark.suite import Case, Cases, Settings
from vecatari.benchmark.timing import Comparison, Job, Schedule
from vecatari.games import get_title

DEFAULTS = Settings(envs=(32,), schedule=Schedule(seconds=2, warmup=1))

_STEPS_PER_JOB = 64


def create_cases(settings: Settings) -> Cases:
    """Yields cases only for the libraries that are installed."""
    for game in settings.games:
        yield Case("one env", game, partial(_measure_single_env, gymnasium.make, game, settings))
    for game in settings.games if importlib.util.find_spec("cv2") else ():
        measure = partial(_measure_single_env, _create_preprocessed_env, game, settings)
        yield Case("one env under AtariPreprocessing", game, measure)
    for baseline in ("SB3", "vecatari.make") if importlib.util.find_spec("stable_baselines3") else ():
        for group, game, num_envs in settings.iterate_batches():
            measure = partial(_measure_atari_env, baseline, game, num_envs, settings)
            yield Case(f"make_atari_env and {baseline}, {group}", game, measure)


def _create_preprocessed_env(env_id: str, **arguments: Any) -> gymnasium.Env:
    return AtariPreprocessing(gymnasium.make(env_id, frameskip=1, **arguments))


def _measure_single_env(create_env: Callable[..., gymnasium.Env], game: str, settings: Settings) -> Comparison:
    title = get_title(game)
    envs = {
        name: create_env(f"vecatari/{title}-v5", engine=engine) for name, engine in settings.subject_engines.items()
    }
    envs["ale-py"] = create_env(f"ale_py:ALE/{title}-v5")
    jobs = {name: _create_single_env_job(env) for name, env in envs.items()}
    return compare_jobs(jobs, settings.subject_engines, settings.schedule)


def _create_single_env_job(env: Any) -> Job:
    """Returns a job that takes random steps, and resets `env` when its episode ends."""
    generator = np.random.default_rng(0)
    env.reset(seed=0)

    def step_env() -> int:
        for action in generator.integers(env.action_space.n, size=_STEPS_PER_JOB).tolist():
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return _STEPS_PER_JOB

    return step_env


def _measure_atari_env(baseline: str, game: str, num_envs: int, settings: Settings) -> Comparison:
    """The baseline "vecatari.make" has the preset `sb3`. SB3's envs run in this process, as they do by default."""
    from stable_baselines3.common import env_util

    from vecatari.adapters.sb3 import make_atari_env

    env_id, thread_options = f"{get_title(game)}NoFrameskip-v4", {"num_threads": settings.threads}
    with contextlib.ExitStack() as stack:
        jobs = {}
        for name, engine in settings.subject_engines.items():
            subject: Any = make_atari_env(
                env_id, num_envs, 0, env_kwargs={"engine": engine}, vec_env_kwargs=thread_options
            )
            stack.callback(subject.close)
            subject.reset()
            jobs[name] = create_step_job(subject, num_envs, subject.action_space.n)
        if baseline == "SB3":
            envs: Any = env_util.make_atari_env(env_id, num_envs, 0)
            envs.reset()
        else:
            options = {"engine": settings.engines[0], "autoreset_mode": "SameStep", **thread_options}
            envs = vecatari.make(game, num_envs, preset="sb3", **options)
            envs.reset(seed=0)
        stack.callback(envs.close)
        jobs[baseline] = create_step_job(envs, num_envs, subject.action_space.n)
        return compare_jobs(jobs, settings.subject_engines, settings.schedule)
