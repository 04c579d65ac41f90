"""Compares the throughput of targets under random play, each in a separate worker process.

The workers load their ROMs concurrently, none inherits another's heap, and a crash in one does not end the benchmark.
They are timed one at a time, while the others block on their request pipes.
"""

import dataclasses
from collections.abc import Collection, Mapping
from functools import partial

from vecatari.benchmark.random_play import end_session, start_session, time_session
from vecatari.benchmark.standalone.targets import BenchmarkTarget
from vecatari.benchmark.suite import Settings
from vecatari.benchmark.timing import Comparison, compare_timed_runs
from vecatari.benchmark.workers import Worker, WorkerError

_workers: dict[str, Worker] = {}
"""The workers by target name. They are reused from one case to the next, so that each imports its library once."""


def run_comparison(targets: Mapping[str, BenchmarkTarget], subjects: Collection[str], settings: Settings) -> Comparison:
    """Measures agent steps per second. A baseline that fails to start is omitted, and listed in `notes["absent"]`."""
    try:
        engines, start_errors = _start_sessions(targets, subjects, settings.warm_steps)
        timed_runs = {name: partial(_workers[name].call_function, time_session) for name in engines}
        comparison = compare_timed_runs(timed_runs, subjects, settings.schedule, "steps/s")
        for name in engines:
            _workers[name].call_function(end_session)
    except BaseException:
        close_workers()  # Their pending responses would be read as the results of the next case.
        raise
    notes = {"engines": {name: engines[name] for name in subjects}, "absent": start_errors}
    return dataclasses.replace(comparison, notes={**comparison.notes, **notes})


def get_worker(name: str) -> Worker:
    """Returns the worker `name`, which runs from its first use until `close_workers`."""
    if name not in _workers:
        _workers[name] = Worker(name)
    return _workers[name]


def close_workers() -> None:
    while _workers:
        _workers.popitem()[1].close()


def _start_sessions(
    targets: Mapping[str, BenchmarkTarget], subjects: Collection[str], warm_steps: int
) -> tuple[dict[str, str | None], list[str]]:
    """Returns the engine name of each target that started, and an error message for each baseline that did not."""
    for name, target in targets.items():
        get_worker(name).submit_call(start_session, target, warm_steps)
    engines, start_errors = {}, []
    for name in targets:
        try:
            engines[name] = _workers[name].receive_result()
        except WorkerError as error:
            if name in subjects:
                raise
            start_errors.append(str(error))
            _workers.pop(name).close()
    return engines, start_errors
