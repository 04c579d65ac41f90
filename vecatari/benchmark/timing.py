"""Times jobs in interleaved rounds, so that other load on the machine affects all of them equally.

The field names of the dataclasses are keys of the results' JSON.
"""

import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter

Job = Callable[[], int]
"""Does a small amount of work, such as one step of a batch, and returns the number of units processed."""
TimedRun = Callable[[float], tuple[int, float]]
"""Works for about the specified number of seconds, and returns the units processed and the elapsed seconds."""


@dataclass(frozen=True)
class Schedule:
    """The duration of one comparison. `seconds` and `warmup` are totals in seconds, divided equally among its jobs."""

    seconds: float = 1.5
    warmup: float = 1.0
    rounds: int = 5


@dataclass(frozen=True)
class Ratio:
    """The median, minimum and maximum of a subject's per-round ratios to a baseline. Above 1, the subject is better."""

    rival: str  # The name of the baseline.
    median: float
    low: float
    high: float


@dataclass(frozen=True)
class Comparison:
    """One sample per round for each job, by name. The jobs that are not in `subjects` are the baselines."""

    samples: Mapping[str, Sequence[float]]
    subjects: Sequence[str]
    unit: str = "steps/s"
    lower_is_better: bool = False
    notes: Mapping[str, object] = field(default_factory=dict)
    """Additional values to store in the JSON."""

    def compute_median(self, name: str) -> float:
        return statistics.median(self.samples[name])

    def compute_ratios(self) -> dict[str, Ratio]:
        """Returns each subject's ratio to the baseline with the best median, or nothing if there is no baseline."""
        baselines = [name for name in self.samples if name not in self.subjects]
        if not baselines:
            return {}
        best_baseline = (min if self.lower_is_better else max)(baselines, key=self.compute_median)
        return {subject: self._compute_ratio(subject, best_baseline) for subject in self.subjects}

    def _compute_ratio(self, subject: str, baseline: str) -> Ratio:
        ratios = [
            baseline_sample / subject_sample if self.lower_is_better else subject_sample / baseline_sample
            for subject_sample, baseline_sample in zip(self.samples[subject], self.samples[baseline], strict=True)
        ]
        return Ratio(baseline, statistics.median(ratios), min(ratios), max(ratios))


def compare_timed_runs(
    timed_runs: Mapping[str, TimedRun], subjects: Iterable[str], schedule: Schedule, unit: str
) -> Comparison:
    """Warms up each of `timed_runs`, and then measures the rate of each for an equal time in every round."""

    def measure_rate(timed_run: TimedRun) -> float:
        unit_count, elapsed_seconds = timed_run(schedule.seconds / (schedule.rounds * len(timed_runs)))
        return unit_count / elapsed_seconds

    warmup_units = {name: timed_run(schedule.warmup / len(timed_runs))[0] for name, timed_run in timed_runs.items()}
    samplers = {name: partial(measure_rate, timed_run) for name, timed_run in timed_runs.items()}
    rates = collect_samples(samplers, schedule.rounds)
    return Comparison(rates, tuple(subjects), unit, notes={"warmup_units": warmup_units})


def collect_samples(samplers: Mapping[str, Callable[[], float]], round_count: int) -> dict[str, list[float]]:
    """Calls each sampler once per round. The order alternates between rounds, which cancels drift in machine speed."""
    samples: dict[str, list[float]] = {name: [] for name in samplers}
    for round_index in range(round_count):
        for name in reversed(samples) if round_index % 2 else samples:
            samples[name].append(samplers[name]())
    return samples


def time_job(job: Job, seconds: float) -> tuple[int, float]:
    """Calls `job` for about `seconds`, and at least once. Returns the units processed and the elapsed seconds."""
    job()  # This untimed call wakes the job's threads and refills the CPU caches.
    start_time = perf_counter()
    unit_count = job()
    while (elapsed_seconds := perf_counter() - start_time) < seconds:
        unit_count += job()
    return unit_count, elapsed_seconds
