"""Owns a batch's worker threads, and submits jobs to them."""

import ctypes
import functools
import math
import mmap
import os
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from vecatari.backends.cpu import work_queue
from vecatari.backends.cpu.resource_limits import get_cpu_count, get_usable_cpus, set_thread_affinity
from vecatari.jit.cpython import allocate_lock, get_api_address
from vecatari.jit.library import Export, get_c_function_type
from vecatari.jit.once import build_once
from vecatari.jit.pointers import allocate, describe_buffer, get_array_address, get_row_addresses

_acquire_lock = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)
_free_lock = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThread_free_lock", ctypes.pythonapi))

_MAX_SPIN_MICROSECONDS = 300
"""A wait that is longer than this costs much more CPU time than the wake-up that spinning would save."""


@build_once
def measure_ticks_per_microsecond() -> float:
    """Returns the rate of the kernels' clock. Preemption can only lower an estimate, so the highest is used."""
    get_ticks, estimates = work_queue.get_ticks.call, []
    for _ in range(5):
        start_time, start_ticks = time.perf_counter(), get_ticks()
        while time.perf_counter() - start_time < 1e-4:
            pass
        estimates.append((get_ticks() - start_ticks) / (time.perf_counter() - start_time) / 1e6)
    return max(estimates)


class PythonJob:
    """Makes `function(context, index, argument, thread_index)` a job, which appends its exceptions to `errors`."""

    def __init__(self, function: Callable[..., None], errors: list[BaseException]) -> None:
        def run_task(*arguments: int) -> int:
            try:
                function(*arguments)
            except BaseException as error:
                errors.append(error)
            return 0

        self._callback = get_c_function_type(4)(run_task)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value or 0


class ThreadPool:
    """Runs `job(context, index, argument, thread_index)` for indices below `size`, on `thread_count` threads at a time.

    A caller that participates is one of those threads, and has the index `thread_count`. An env index may have only
    one unfinished task. `referents` holds the memory that jobs access, which the pool keeps alive until `close`.
    Unless `affinity_offset` is negative, worker i is pinned to usable CPU `affinity_offset + i`, wrapping around.
    """

    def __init__(self, size: int, thread_count: int, context: int, referents: Any, affinity_offset: int) -> None:
        self._referents, self._affinity_offset = referents, affinity_offset
        self._process_id = os.getpid()
        self._workers: dict[int, threading.Thread] = {}
        self._all_indices = np.arange(size, dtype=np.int64)

        self._queues = allocate(thread_count, work_queue.WORK_QUEUE)
        self._tasks = allocate((thread_count, 1 << math.ceil(size / thread_count).bit_length()), work_queue.TASK)
        self._queues["tasks"]["address"] = get_row_addresses(self._tasks)
        self._queues["tasks"]["size"] = self._tasks[0].nbytes
        self._groups = allocate(math.ceil(thread_count / work_queue.GROUP_SIZE), work_queue.GROUP)
        wake_locks = [allocate_lock() for _ in range(thread_count + 1)]
        for lock in wake_locks:
            _acquire_lock(lock, 0)
            # Not in `close`: at exit, a daemon thread may still be waiting for its step.
            weakref.finalize(self, _free_lock, lock).atexit = False

        self._struct = pool = allocate(1, work_queue.POOL)
        self.address = get_array_address(pool)
        self._queues["worker"]["wake_lock"], pool["caller"]["wake_lock"] = wake_locks[:-1], wake_locks[-1]
        pool["queues"], pool["groups"] = describe_buffer(self._queues), describe_buffer(self._groups)
        pool["size"], pool["context"], cpu_count = size, context, get_cpu_count()
        self.fills_cpus = thread_count >= cpu_count
        """Whether a caller that does not participate has to share a CPU with a worker."""
        tick_rate = measure_ticks_per_microsecond()
        pool["slice_ticks"] = work_queue.SLICE_MICROSECONDS * tick_rate
        # With more threads than CPUs, a spinning thread would only delay one that has work.
        pool["spin_ticks"] = _MAX_SPIN_MICROSECONDS * tick_rate if thread_count <= cpu_count else 0
        pool["acquire_lock"] = get_api_address("PyThread_acquire_lock_timed")
        pool["release_lock"] = get_api_address("PyThread_release_lock")
        self._cancel = functools.partial(work_queue.cancel.call, self.address)  # It runs no Python code.

    @property
    def is_forked(self) -> bool:
        """Whether this is a copy in a child process, which has none of the threads."""
        return self._process_id != os.getpid()

    @property
    def unfinished_count(self) -> int:
        """The number of tasks that are queued or running."""
        return int(self._queues["tail"].sum() - self._queues["finished"].sum())

    def run(
        self, job: Export | PythonJob, indices: np.ndarray | None, argument: int, *, caller_participates: bool = True
    ) -> None:
        """Runs `job` for `indices`, or for all if that is None, in a pool that has no unfinished task.

        No task is left running, even after an exception such as Ctrl-C.
        """
        indices = self._all_indices if indices is None else np.ascontiguousarray(indices, np.int64)
        if len(self._workers) < len(self._queues) - caller_participates:
            self.start_workers(caller_participates=caller_participates)
        try:
            arguments = job.address, argument, get_array_address(indices), len(indices), caller_participates
            work_queue.submit.call(self.address, *arguments)
            while not work_queue.wait.call(self.address, 0):
                pass
        except BaseException:
            self._cancel()
            raise

    def close(self) -> None:
        if not self.is_forked:
            work_queue.stop.call(self.address)
            if threading.current_thread() in self._workers.values():
                return  # The garbage collector, inside an ALE callback. The threads' frames keep the pool alive.
            for worker in list(self._workers.values()):
                worker.join()
        self._referents = None

    def start_workers(self, *, caller_participates: bool, initialize: Callable[[int], None] | None = None) -> None:
        """Starts the workers that are not running yet. Each first calls `initialize` with its index."""
        for index in range(int(caller_participates), len(self._queues)):
            if index not in self._workers:
                arguments = index, initialize, work_queue.work.call
                worker = threading.Thread(target=self._run_worker, args=arguments, name="vecatari", daemon=True)
                worker.start()
                self._workers.setdefault(index, worker)

    def first_touch(self, arrays: Sequence[np.ndarray]) -> None:
        """Starts the workers, and has each thread write to its own rows of `arrays`, which are untouched zeros.

        The operating system puts a page in the memory node of the thread that first writes to it.
        """
        size, thread_count, finished = len(self._all_indices), len(self._queues), threading.Semaphore(0)

        def touch_rows(thread_index: int) -> None:
            start, stop = (-(-index * size // thread_count) for index in (thread_index, thread_index + 1))
            try:
                for array in arrays:
                    array[start:stop].reshape(-1).view(np.uint8)[:: mmap.PAGESIZE] = 0
            finally:
                finished.release()

        self.start_workers(caller_participates=True, initialize=touch_rows)
        touch_rows(0)
        for _ in range(thread_count):
            finished.acquire()

    def _run_worker(self, index: int, initialize: Callable[[int], None] | None, work: Callable[..., int]) -> None:
        worker = threading.current_thread()
        if self._workers.setdefault(index, worker) is not worker:  # An interrupted call also started one.
            return
        cpus = get_usable_cpus()
        set_thread_affinity(cpus if self._affinity_offset < 0 else [cpus[(self._affinity_offset + index) % len(cpus)]])
        if initialize is not None:
            initialize(index)
        work(self.address, index)


class ThreadPoolOwner:
    """Closes its pool when it is dropped, which the pool's own threads would prevent, and replaces it after a fork."""

    def __init__(self, size: int, thread_count: int, context: int, referents: Any, affinity_offset: int = -1) -> None:
        self._arguments = size, thread_count, context, referents, affinity_offset
        self._pool: ThreadPool | None = None
        self._finalizer: Callable[[], Any] = lambda: None

    def get_pool(self) -> ThreadPool:
        """Returns the pool, which is a new one after `close` or a fork.

        Raises RuntimeError in a process that was forked while tasks were unfinished.
        """
        if self._pool is not None and self._pool.is_forked and self._pool.unfinished_count:
            raise RuntimeError("this process was forked while the envs were stepping: make new ones here")
        if self._pool is None or self._pool.is_forked:
            pool = ThreadPool(*self._arguments)
            self._pool, self._finalizer = pool, weakref.finalize(self, pool.close)
        return self._pool

    def close(self) -> None:
        self._pool = None
        self._finalizer()
