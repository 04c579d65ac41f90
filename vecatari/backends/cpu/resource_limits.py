"""The CPU and memory limits of this process, including those of its cgroups."""

import contextlib
import ctypes
import math
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import psutil

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")

# The files that hold a limit, in cgroup v2 and v1.
_CPU_QUOTA_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))
_MEMORY_LIMIT_FILES = (("memory.max",), ("memory.limit_in_bytes",))

_OPENMP_BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")
_OPENMP_RUNTIME_PATTERN = re.compile(r" (/.*/lib(?:gomp|omp|iomp5)\b[^/\n]*)$", re.MULTILINE)


class TooLargeError(MemoryError, ValueError):
    """The options need more memory than is available."""


def get_usable_cpus() -> list[int]:
    """Returns the sorted ids of the CPUs that worker threads may run on: normally the calling thread's affinity mask.

    With `OMP_PROC_BIND`, an OpenMP runtime such as torch's narrows the mask of the thread that loads it to its first
    place. A mask that equals that place is replaced by all places, which the runtime took from the original mask.
    """
    if sys.platform != "linux":
        return list(range(os.cpu_count() or 1))
    mask = os.sched_getaffinity(0)
    return sorted(mask.union(*(place for places in _list_openmp_places() if places[:1] == [mask] for place in places)))


def set_thread_affinity(cpus: Iterable[int]) -> None:
    """Restricts the calling thread to `cpus`. Does nothing on a platform without affinity masks."""
    if sys.platform == "linux":
        os.sched_setaffinity(0, cpus)


@contextlib.contextmanager
def unpin_thread() -> Iterator[None]:
    """Runs the body on `get_usable_cpus()`. Threads and processes that it starts inherit that mask."""
    usable_cpus = set(get_usable_cpus())
    mask = os.sched_getaffinity(0) if sys.platform == "linux" else usable_cpus
    with contextlib.ExitStack() as stack:
        if mask != usable_cpus:
            stack.callback(set_thread_affinity, mask)
            set_thread_affinity(usable_cpus)
        yield


def get_cpu_count() -> int:
    """Returns the number of CPUs that this process can use, given `get_usable_cpus()` and its CPU quota."""
    import loky  # Deferred, since importing it takes tens of milliseconds.

    # loky reads the quota at the root of the hierarchy. Slurm and systemd set theirs on a nested cgroup.
    quotas = [math.ceil(quota / period) for quota, period in _read_cgroup_limits("cpu", _CPU_QUOTA_FILES)]
    with unpin_thread():
        return min([loky.cpu_count(), *quotas])


def get_available_memory() -> int:
    """Returns the number of bytes that this process can still allocate."""
    resident_bytes = psutil.Process().memory_info().rss
    limits = [max(0, limit - resident_bytes) for (limit,) in _read_cgroup_limits("memory", _MEMORY_LIMIT_FILES)]
    return min([psutil.virtual_memory().available, *limits])


def require_memory(required_bytes: int, description: str) -> None:
    """Raises TooLargeError unless `required_bytes` are available for what `description` names."""
    available_bytes = get_available_memory()
    if required_bytes > available_bytes:
        raise TooLargeError(
            f"{description} would need {required_bytes / 2**30:,.1f} GiB of memory, and "
            f"{available_bytes / 2**30:,.1f} GiB is free: lower num_envs, img_height, img_width or stack_num"
        )


def _list_openmp_places() -> Iterator[list[set[int]]]:
    """Yields the places of each loaded OpenMP runtime. A place is a set of CPUs to which it binds a thread."""
    if not any(name in os.environ for name in _OPENMP_BINDING_VARIABLES):
        return
    for path in set(_OPENMP_RUNTIME_PATTERN.findall(os.fsdecode(Path("/proc/self/maps").read_bytes()))):
        with contextlib.suppress(OSError, AttributeError):  # A deleted file, or a runtime older than OpenMP 4.5.
            runtime = ctypes.CDLL(path)
            yield [_read_openmp_place(runtime, index) for index in range(runtime.omp_get_num_places())]


def _read_openmp_place(runtime: ctypes.CDLL, index: int) -> set[int]:
    cpus = (ctypes.c_int * runtime.omp_get_place_num_procs(index))()
    runtime.omp_get_place_proc_ids(index, cpus)
    return set(cpus)


def _read_cgroup_limits(controller: str, file_groups: tuple[tuple[str, ...], ...]) -> Iterator[list[int]]:
    """Yields the values in each group of files, for every cgroup that sets such a limit on this process."""
    for directory in _list_cgroup_directories(controller):
        for file_names in file_groups:
            with contextlib.suppress(OSError, ValueError):  # The other cgroup version, or "max" for no limit.
                values = [int(word) for name in file_names for word in (directory / name).read_text().split()]
                if min(values) > 0:  # Version 1 writes -1 for no limit.
                    yield values


def _list_cgroup_directories(controller: str) -> Iterator[Path]:
    """Yields the directory of this process's cgroup for `controller`, and those of its ancestors."""
    if not _CGROUP_MEMBERSHIP.exists():
        return
    for line in os.fsdecode(_CGROUP_MEMBERSHIP.read_bytes()).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount_point, cgroup = _CGROUP_ROOT / controller if controllers else _CGROUP_ROOT, Path(path.lstrip("/"))
            yield from (mount_point / ancestor for ancestor in (cgroup, *cgroup.parents))
