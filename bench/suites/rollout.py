"""A rollout with a PyTorch policy in the loop, split into step and policy, compared with the peers."""

import contextlib
import functools
import importlib.util
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from bench.policy_play import PHASES, start_policy_session, time_policy_session
from vecatari.benchmark.standalone.targets import BenchmarkTarget
from vecatari.benchmark.suite import Case, Cases, Settings
from vecatari.benchmark.timing import Comparison, Schedule, collect_samples
from vecatari.benchmark.workers import Worker, WorkerError

DEFAULTS = Settings(warm_steps=5, schedule=Schedule(seconds=4))


class _Measurement(NamedTuple):
    phase_seconds: Mapping[str, list[dict[str, float]]]
    """For each target and round, each phase's mean seconds for a step of the batch."""
    notes: dict[str, object]


def create_cases(settings: Settings) -> Cases:
    if not importlib.util.find_spec("torch"):
        raise ImportError("the rollout suite needs torch: pip install 'vecatari[torch]'")
    subjects, phase_cases = list(settings.subject_engines), []
    for group, game, num_envs in settings.iterate_batches():
        # The three rows of a batch come from one measurement.
        measure = functools.cache(partial(_measure_targets, settings.create_targets(game, num_envs), settings))
        yield Case(group, game, partial(_compare_rates, measure, subjects, num_envs))
        phase_cases += [
            Case(f"{phase} phase, {group}", game, partial(_compare_phase, measure, subjects, phase)) for phase in PHASES
        ]
    yield from sorted(phase_cases, key=lambda case: case.group)


def _compare_rates(measure: Callable[[], _Measurement], subjects: list[str], num_envs: int) -> Comparison:
    phase_seconds, notes = measure()
    samples = {name: [num_envs / sum(each.values()) for each in rounds] for name, rounds in phase_seconds.items()}
    return Comparison(samples, subjects, notes=notes)


def _compare_phase(measure: Callable[[], _Measurement], subjects: list[str], phase: str) -> Comparison:
    samples = {name: [each[phase] * 1e6 for each in rounds] for name, rounds in measure().phase_seconds.items()}
    return Comparison(samples, subjects, "microseconds a step of the batch", lower_is_better=True)


def _measure_targets(targets: Mapping[str, BenchmarkTarget], settings: Settings) -> _Measurement:
    """A baseline that fails to start is omitted, and listed in `notes["absent"]`."""
    schedule, devices, start_errors = settings.schedule, {}, []
    with contextlib.ExitStack() as stack:
        workers = {name: stack.enter_context(contextlib.closing(Worker(name))) for name in targets}
        for name, worker in workers.items():
            worker.submit_call(start_policy_session, targets[name], settings.warm_steps)
        for name, worker in workers.items():
            try:
                devices[name] = worker.receive_result()
            except WorkerError as error:
                if name in settings.subject_engines:
                    raise
                start_errors.append(str(error))
        for name in devices:
            workers[name].call_function(time_policy_session, schedule.warmup / len(devices))
        seconds = schedule.seconds / (schedule.rounds * len(devices))
        samplers: Any = {name: partial(workers[name].call_function, time_policy_session, seconds) for name in devices}
        samples: Any = collect_samples(samplers, schedule.rounds)
    return _Measurement(samples, {"devices": devices, "absent": start_errors})
