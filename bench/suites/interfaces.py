"""The time of one call of every interface, with and without a signal handler, compared with the checkout --against.

Each checkout runs in a worker. Both make the same number of calls with the same seed and actions, so they emulate the
same frames, except that a `batch_size` returns the envs in any order.
"""

import importlib.util
import math
from functools import partial
from pathlib import Path

from bench.interface_calls import INTERFACES, end_session, select_checkout, start_session, time_calls
from bench.settings import ExtendedSettings
from vecatari.benchmark.suite import Case, Cases, format_count
from vecatari.benchmark.throughput import close_workers, get_worker
from vecatari.benchmark.timing import Comparison, Schedule, collect_samples

DEFAULTS = ExtendedSettings(schedule=Schedule(seconds=2, warmup=0.4, rounds=25))

_SUBJECT = "vecatari"
_CALIBRATION_CALL_COUNT = 10


def create_cases(settings: ExtendedSettings) -> Cases:
    """Yields cases only for the libraries that are installed."""
    checkouts = {_SUBJECT: Path(__file__).resolve().parents[2]}
    if settings.against:
        if not (settings.against / "vecatari" / "__init__.py").is_file():
            raise ValueError(f"--against must be a checkout of vecatari, got {settings.against}")
        checkouts["other checkout"] = settings.against
    labels = [label for label, interface in INTERFACES.items() if importlib.util.find_spec(interface.required_module)]
    for game in settings.games:
        for name, engine in settings.subject_engines.items():
            for has_handler in (False, True):
                group = f"{name}, {game}, {format_count(settings.threads, 'thread')}"
                group += ", with a signal handler" if has_handler else ""
                for label in labels:
                    session_arguments = label, has_handler, game, engine, settings.threads
                    yield Case(group, label, partial(_measure_call, checkouts, session_arguments, settings.schedule))


def _measure_call(checkouts: dict[str, Path], session_arguments: tuple, schedule: Schedule) -> Comparison:
    workers = {name: get_worker(f"{name} in {checkout}") for name, checkout in checkouts.items()}

    def time_workers(call_count: int, round_count: int) -> dict[str, list[float]]:
        samplers = {name: partial(worker.call_function, time_calls, call_count) for name, worker in workers.items()}
        return collect_samples(samplers, round_count)

    def count_calls(seconds: float, samples: dict[str, list[float]]) -> int:
        """Returns how many calls in each worker take `seconds` in total, at the speeds in `samples`."""
        return math.ceil(seconds / sum(values[-1] for values in samples.values())) or 1

    try:
        for name, worker in workers.items():
            worker.call_function(select_checkout, checkouts[name])
            worker.call_function(start_session, *session_arguments)
        samples = time_workers(_CALIBRATION_CALL_COUNT, 1)
        samples = time_workers(count_calls(schedule.warmup, samples), 1)
        samples = time_workers(count_calls(schedule.seconds / schedule.rounds, samples), schedule.rounds)
        for worker in workers.values():
            worker.call_function(end_session)
    except BaseException:
        close_workers()  # The next case must not find this one's session.
        raise
    microseconds = {name: [1e6 * seconds for seconds in values] for name, values in samples.items()}
    return Comparison(microseconds, [_SUBJECT], "microseconds a call", lower_is_better=True)
