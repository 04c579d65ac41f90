"""Compares jobs that run in the calling process."""

import gc
from collections.abc import Iterable, Mapping
from functools import partial

from vecatari.benchmark.timing import Comparison, Job, Schedule, compare_timed_runs, time_job


def compare_jobs(
    jobs: Mapping[str, Job], subjects: Iterable[str], schedule: Schedule, unit: str = "steps/s"
) -> Comparison:
    """Warms up every job, and then measures each job's rate for an equal time in every round."""
    gc.collect()  # Otherwise the collection of start-up garbage would fall into one job's sample.
    return compare_timed_runs({name: partial(time_job, job) for name, job in jobs.items()}, subjects, schedule, unit)
