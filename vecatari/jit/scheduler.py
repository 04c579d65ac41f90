"""Obtains the artifacts of build jobs: from the cache, from child processes, or by compiling in this process.

A process builds an entry only while it holds that entry's file lock. It skips an entry that is locked and takes the
next one, so processes that start together divide the work, and then read each other's results from the cache.
The threads of one process take turns, since a build in this process needs `BUILD_LOCK` while it holds a file lock.
"""

import contextlib
import logging
import queue
import threading
import time
from collections.abc import Callable, Iterable

from vecatari.jit import cache
from vecatari.jit.build_job import Artifact, BuildJob
from vecatari.jit.compiler_process import CompilerProcess
from vecatari.jit.once import BUILD_LOCK
from vecatari.jit.progress import ProgressCallback, report_progress

_POLL_INTERVAL_SECONDS = 0.1
_LOCK_TIMEOUT_SECONDS = 120.0  # The holder of a lock may be suspended, so the entry is then built without the lock.

_logger = logging.getLogger(__name__)


def load_or_build(job: BuildJob) -> Artifact:
    """Returns the artifact of `job`. On a cache miss, builds it in this process and stores it."""
    if job.artifact is None:
        run_jobs([job], lambda: 1)
    assert job.artifact is not None
    return job.artifact


def run_jobs(jobs: Iterable[BuildJob], get_process_limit: Callable[[], int]) -> None:
    """Sets the artifact of each of `jobs` and of their dependencies.

    Args:
        jobs: The jobs in order of priority, so the longest should be first.
        get_process_limit: Returns the maximum number of child processes. It is called only on a cache miss.
    """
    all_jobs = dict.fromkeys(item for job in jobs for item in (*job.dependencies, job))
    if all(job.load_cached() for job in all_jobs):
        return
    with BUILD_LOCK:
        if missing_jobs := [job for job in all_jobs if not job.load_cached()]:
            _build_jobs(missing_jobs, min(len(missing_jobs), get_process_limit()))


def _build_jobs(jobs: list[BuildJob], process_limit: int) -> None:
    with (
        report_progress([job.entry.name for job in jobs]) as update_progress,
        contextlib.closing(_Scheduler(jobs, process_limit if process_limit > 1 else 0)) as scheduler,
    ):
        scheduler.run(update_progress)
    cache.prune_unused_entries()


class _Scheduler:
    """The state of one call of `run_jobs`. Each busy child has a thread that only waits for its response."""

    def __init__(self, jobs: list[BuildJob], process_limit: int) -> None:
        self._jobs, self._pending_jobs = jobs, list(jobs)
        self._process_limit = process_limit  # With 0, the jobs are built in this process.
        self._locks: dict[BuildJob, cache.EntryLock] = {}  # Of the active jobs.
        self._lock_deadlines: dict[BuildJob, float] = {}
        self._processes: list[CompilerProcess] = []
        self._idle_processes: list[CompilerProcess] = []
        self._threads: list[threading.Thread] = []
        self._responses: queue.SimpleQueue[tuple[BuildJob, CompilerProcess, bytes | Exception | None]]
        self._responses = queue.SimpleQueue()

    def run(self, update_progress: ProgressCallback) -> None:
        while True:
            job = self._claim_job() if len(self._locks) < max(1, self._process_limit) else None
            if not self._pending_jobs and not self._locks:
                return
            finished_count = len(self._jobs) - len(self._pending_jobs) - len(self._locks)
            update_progress(finished_count, [active_job.entry.name for active_job in self._locks])
            if job is None:
                self._receive_response()
            elif not self._submit_job(job):
                self._finish_job(job, job.build())

    def close(self) -> None:
        for process in self._processes:
            process.close()
        for lock in self._locks.values():
            lock.release()
        for thread in self._threads:
            thread.join()

    def _claim_job(self) -> BuildJob | None:
        """Locks and returns the first pending job that can start. Drops the jobs that other processes have built."""
        for job in list(self._pending_jobs):
            if job.load_cached():
                self._pending_jobs.remove(job)
            elif all(dependency.artifact for dependency in job.dependencies):
                lock = cache.EntryLock(job.entry)
                deadline = self._lock_deadlines.setdefault(job, time.monotonic() + _LOCK_TIMEOUT_SECONDS)
                if lock.try_acquire() or time.monotonic() > deadline:
                    self._locks[job] = lock
                    self._pending_jobs.remove(job)
                    if not job.load_cached():  # The previous holder may have finished since the first read.
                        return job
                    self._locks.pop(job).release()
        return None

    def _submit_job(self, job: BuildJob) -> bool:
        """Starts `job` in a child, and returns whether that was possible."""
        if self._process_limit == 0:
            return False
        try:
            if not self._idle_processes:
                self._processes.append(CompilerProcess())
                self._idle_processes.append(self._processes[-1])
            thread = threading.Thread(target=self._wait_for_child, args=(job, self._idle_processes.pop()), daemon=True)
            thread.start()
        except (OSError, RuntimeError) as error:
            _logger.info("vecatari: cannot start a compiler process: %r", error)
            self._process_limit = len(self._locks) - 1
            return False
        self._threads.append(thread)
        return True

    def _wait_for_child(self, job: BuildJob, process: CompilerProcess) -> None:
        try:
            self._responses.put((job, process, process.build(job)))
        except Exception as error:
            self._responses.put((job, process, error))

    def _receive_response(self) -> None:
        """Finishes one job of a child, unless none responds within `_POLL_INTERVAL_SECONDS`."""
        try:
            job, process, response = self._responses.get(timeout=_POLL_INTERVAL_SECONDS)
        except queue.Empty:
            return
        if isinstance(response, Exception):
            process.close()
            self._process_limit = max(0, self._process_limit - 1)
        else:
            self._idle_processes.append(process)
        if not isinstance(response, bytes):
            reason = repr(response) if response else "it has loaded different code"
            _logger.info("vecatari: a compiler process did not build %s: %s", job.entry.name, reason)
            response = job.build()
        self._finish_job(job, response)

    def _finish_job(self, job: BuildJob, object_file: bytes) -> None:
        job.set_object_file(object_file)
        job.entry.write(object_file)
        self._locks.pop(job).release()
