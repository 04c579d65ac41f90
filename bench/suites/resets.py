"""The cost of a reset in steps with a warm reset cache, and the time of a large batch's seeded reset."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable
from functools import partial
from time import perf_counter

from vecatari.benchmark.random_play import create_step_job
from vecatari.benchmark.standalone.targets import BenchmarkTarget, create_envs
from vecatari.benchmark.suite import Case, Cases, Settings, format_count
from vecatari.benchmark.timing import Comparison, Job, Schedule, collect_samples, compare_timed_runs, time_job
from vecatari.env.vector_env import AtariVectorEnv

DEFAULTS = Settings(envs=(64, 4096), peers=(), warm_steps=100, schedule=Schedule(seconds=1, warmup=0.2))

# Nearly all of the timer's 75 initial values occur in this many resets.
_WARM_RESET_COUNT, _WARM_ENV_COUNT = 400, 4
_STEPS_PER_WARM_RESET, _STEPS_PER_TIMED_RESET = 2, 16


def create_cases(settings: Settings) -> Cases:
    group = f"cost of a reset, {format_count(settings.envs[0], 'env')}, 1 thread"
    for game in settings.games:
        yield Case(group, game, partial(_measure_reset_cost, game, settings))
    for group, game, num_envs in dataclasses.replace(settings, envs=settings.envs[-1:]).iterate_batches():
        yield Case(f"seeded reset, {group}", game, partial(_measure_seeded_reset, game, num_envs, settings))


def _measure_reset_cost(game: str, settings: Settings) -> Comparison:
    targets = dataclasses.replace(settings, threads=1).create_targets(game, settings.envs[0], seed=0)
    samples = {name: _sample_reset_cost(targets[name], settings) for name in settings.subject_engines}
    return Comparison(samples, list(samples), "steps per reset", lower_is_better=True)


def _sample_reset_cost(target: BenchmarkTarget, settings: Settings) -> list[float]:
    """Returns each round's ratio of the time of a reset to that of a step in another batch, which keeps playing."""
    with contextlib.ExitStack() as stack:

        def create_batch(num_envs: int, seed: int) -> tuple[AtariVectorEnv, Job]:
            envs = stack.enter_context(create_envs(dataclasses.replace(target, num_envs=num_envs, seed=seed)))
            return envs, create_step_job(envs, num_envs, envs.single_action_space.n)

        warm_envs, step_warm_envs = create_batch(_WARM_ENV_COUNT, target.num_envs)
        for _ in range(_WARM_RESET_COUNT if warm_envs.engine == "native" else 0):
            _repeat_job(step_warm_envs, _STEPS_PER_WARM_RESET)
            warm_envs.reset()
        _, step_envs = create_batch(target.num_envs, 0)
        _repeat_job(step_envs, settings.warm_steps)
        runs = {"step": partial(time_job, step_envs), "reset": partial(_time_resets, *create_batch(target.num_envs, 0))}
        rates = compare_timed_runs(runs, (), settings.schedule, "1/s").samples
    return [step_rate / reset_rate for step_rate, reset_rate in zip(rates["step"], rates["reset"], strict=True)]


def _time_resets(envs: AtariVectorEnv, step_envs: Job, seconds: float) -> tuple[int, float]:
    """Alternates untimed play with timed resets for about `seconds`. Returns the count and the time of the resets."""
    deadline, reset_count, reset_seconds = perf_counter() + seconds, 0, 0.0
    while not reset_count or perf_counter() < deadline:
        _repeat_job(step_envs, _STEPS_PER_TIMED_RESET)
        reset_seconds += _time_call(envs.reset)
        reset_count += envs.num_envs
    return reset_count, reset_seconds


def _measure_seeded_reset(game: str, num_envs: int, settings: Settings) -> Comparison:
    targets, seeds = settings.create_targets(game, num_envs, seed=0), itertools.count(num_envs, num_envs)

    def time_seeded_reset(envs: AtariVectorEnv) -> float:
        return 1000 * _time_call(partial(envs.reset, seed=next(seeds)))

    with contextlib.ExitStack() as stack:
        batches = {name: stack.enter_context(create_envs(targets[name])) for name in settings.subject_engines}
        samplers = {name: partial(time_seeded_reset, envs) for name, envs in batches.items()}
        samples = collect_samples(samplers, settings.schedule.rounds)
    return Comparison(samples, list(samples), "ms", lower_is_better=True)


def _repeat_job(job: Job, count: int) -> None:
    for _ in range(count):
        job()


def _time_call(function: Callable[[], object]) -> float:
    start_time = perf_counter()
    function()
    return perf_counter() - start_time
