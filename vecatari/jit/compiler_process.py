"""Runs build jobs in a child process.

The child is a new interpreter, so it neither forks a threaded parent nor imports the parent's `__main__`, and it does
not use `multiprocessing`, which refuses to start children in a daemonic process. It imports vecatari from the parent's
`sys.path`, and builds a job only if it computes the same cache keys as the parent. It does not access the cache.

After `_GREETING`, the child answers each pickled `_Request` on its standard input with a pickled object file on its
standard output, or with None if the keys differ. It exits at the end of its input or after an error.
"""

import contextlib
import gc
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from vecatari.jit.build_job import BuildJob
from vecatari.jit.cache import CacheEntry
from vecatari.jit.numba_tuning import tune_numba

PEAK_MEMORY_BYTES = 400 * 2**20
"""An upper bound on the resident memory of one child."""

_GREETING = b"vecatari compiler process\n"
_STARTUP_TIMEOUT_SECONDS = 60
_GC_THRESHOLD = 500_000  # numba allocates so many long-lived objects that the default of 700 costs a tenth of a build.
# numba would import SciPy to probe for BLAS, and initialize colorama for each typing error that it discards.
_BOOTSTRAP_CODE = f"""
import sys
sys.path[:] = sys.argv[1:]
sys.modules.update(scipy=None, colorama=None)
import gc
gc.set_threshold({_GC_THRESHOLD})
from {__name__} import serve_requests
serve_requests()
"""
_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class _Request(NamedTuple):
    locate: Callable[[], BuildJob]
    entries: list[CacheEntry]
    dependency_object_files: list[bytes]


def _list_entries(job: BuildJob) -> list[CacheEntry]:
    return [job.entry, *(dependency.entry for dependency in job.dependencies)]


class CompilerProcess:
    """The parent's handle on one child, which builds one job at a time.

    Raises:
        OSError: The child cannot be started.
    """

    def __init__(self) -> None:
        if not sys.executable or getattr(sys, "frozen", False):  # A frozen application would run itself again.
            raise OSError(f"sys.executable is not a Python interpreter: {sys.executable!r}")
        flags = ["-O"] * sys.flags.optimize + ["-B"] * sys.dont_write_bytecode
        import_paths = [path for path in sys.path if isinstance(path, str)]
        self._process: Any = subprocess.Popen(
            [sys.executable, *flags, "-c", _BOOTSTRAP_CODE, *import_paths],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # The parent repeats a failed build, which raises the error there.
            env=os.environ | _ENVIRONMENT,
        )
        self._has_greeted = False

    def build(self, job: BuildJob) -> bytes | None:
        """Returns the object file of `job`, or None if the child has loaded different code.

        The artifacts of `job.dependencies` must be set. Raises an exception if the child terminates.
        """
        if not self._has_greeted:
            self._wait_for_greeting()
        object_files = [dependency.artifact.object_file for dependency in job.dependencies if dependency.artifact]
        _send_message(self._process.stdin, _Request(job.locate, _list_entries(job), object_files))
        return pickle.load(self._process.stdout)

    def close(self) -> None:
        """Kills the child, which also ends a call of `build` in another thread."""
        self._process.kill()
        self._process.wait()
        for pipe in (self._process.stdin, self._process.stdout):
            with contextlib.suppress(OSError):
                pipe.close()

    def _wait_for_greeting(self) -> None:
        """Discards whatever the child prints while it starts, for example from `sitecustomize`."""
        timer = threading.Timer(_STARTUP_TIMEOUT_SECONDS, self._process.kill)
        timer.start()
        try:
            self._has_greeted = any(line.endswith(_GREETING) for line in self._process.stdout)
        finally:
            timer.cancel()
            timer.join()
        if not self._has_greeted:
            raise EOFError(f"{sys.executable} terminated before it had imported vecatari")


def _send_message(pipe: Any, message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def serve_requests() -> None:
    """The main function of the child."""
    gc.freeze()
    tune_numba()
    with os.fdopen(os.dup(1), "wb") as response_pipe:
        os.dup2(2, 1)
        response_pipe.write(_GREETING)
        response_pipe.flush()
        while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
            _send_message(response_pipe, _handle_request(pickle.load(sys.stdin.buffer)))


def _handle_request(request: _Request) -> bytes | None:
    job = request.locate()
    if _list_entries(job) != request.entries:
        return None
    for dependency, object_file in zip(job.dependencies, request.dependency_object_files, strict=True):
        dependency.set_object_file(object_file)
    return job.build()
