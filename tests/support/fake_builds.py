"""Build jobs with a fake compiler, which a compiler process can locate by importing this module."""

import functools
import os
import time
from pathlib import Path

from vecatari.jit.build_job import BuildJob
from vecatari.jit.cache import CacheEntry

SOURCE_VERSION = 1
"""Part of every key. A test changes it to simulate a parent whose loaded code differs from the code on disk."""
_TIMEOUT_SECONDS = 60


def wait_until(predicate):
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def list_builds(log_directory):
    """Returns the job name and the process id of every build that has started."""
    return sorted((path.stem, int(path.suffix[1:])) for path in Path(log_directory).iterdir())


def create_job(log_directory, name, *, required_build_count=0, dependency_name=None, exits_unless_pid=None):
    """Returns a job whose object file consists of its dependency's, `name` and `SOURCE_VERSION`.

    The build logs itself in `log_directory`, and then waits until `required_build_count` builds have started.
    """
    options = {"required_build_count": required_build_count, "exits_unless_pid": exits_unless_pid}
    dependencies = (create_job(log_directory, dependency_name),) if dependency_name else ()

    def build():
        if exits_unless_pid not in (None, os.getpid()):
            os._exit(1)
        Path(log_directory, f"{name}.{os.getpid()}").touch(exist_ok=False)
        wait_until(lambda: len(list_builds(log_directory)) >= required_build_count)
        return b"".join(job.artifact.object_file for job in dependencies) + f"{name}{SOURCE_VERSION}".encode()

    locate = functools.partial(create_job, log_directory, name, dependency_name=dependency_name, **options)
    return BuildJob(CacheEntry.from_sources(name, SOURCE_VERSION), build, locate, dependencies)
