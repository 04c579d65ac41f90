"""Seconds to import, create the envs, reset them with a seed and take one step, in a new process."""

from collections.abc import Callable
from functools import partial
from typing import Any

from vecatari.benchmark.standalone.probes import measure_startup_seconds
from vecatari.benchmark.suite import Case, Cases, Settings
from vecatari.benchmark.timing import Comparison, Schedule, collect_samples
from vecatari.benchmark.workers import call_in_new_worker

DEFAULTS = Settings(schedule=Schedule(rounds=1))


def create_cases(settings: Settings) -> Cases:
    return create_probe_cases(settings, measure_startup_seconds, "s")


def create_probe_cases(settings: Settings, probe: Callable[[dict[str, Any]], float], unit: str) -> Cases:
    """Yields cases that call `probe`, a function of `standalone.probes`, in a new process for every sample."""

    def measure_case(game: str, num_envs: int) -> Comparison:
        targets = settings.create_targets(game, num_envs, seed=0)
        for name in settings.subject_engines:  # Fills vecatari's compilation cache.
            call_in_new_worker(name, measure_startup_seconds, vars(targets[name]) | {"num_envs": 1})
        samplers = {name: partial(call_in_new_worker, name, probe, vars(target)) for name, target in targets.items()}
        samples = collect_samples(samplers, settings.schedule.rounds)
        return Comparison(samples, list(settings.subject_engines), unit, lower_is_better=True)

    for group, game, num_envs in settings.iterate_batches():
        yield Case(group, game, partial(measure_case, game, num_envs))
