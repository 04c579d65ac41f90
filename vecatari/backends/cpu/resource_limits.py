"""The CPU and memory limits of this process, including those of its cgroups."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")

# The files that hold a limit, in cgroup v2 and v1.
_CPU_QUOTA_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))
_MEMORY_LIMIT_FILES = (("memory.max",), ("memory.limit_in_bytes",))


class TooLargeError(MemoryError, ValueError):
    """The options need more memory than is available."""


def get_cpu_count() -> int:
    """Returns the number of CPUs that this process can use, given its affinity mask and its CPU quota."""
    import loky  # Deferred, since importing it takes tens of milliseconds.

    # loky reads the quota at the root of the hierarchy. Slurm and systemd set theirs on a nested cgroup.
    quotas = [math.ceil(quota / period) for quota, period in _read_cgroup_limits("cpu", _CPU_QUOTA_FILES)]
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
