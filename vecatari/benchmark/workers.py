"""Calls functions in worker processes. `standalone.server` is the worker's side, and describes the protocol."""

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import psutil

from vecatari.benchmark import standalone

_Result = TypeVar("_Result")


class WorkerError(RuntimeError):
    """A worker process terminated before it responded."""


class Worker:
    """A Python process that executes function calls in order. Its output is discarded unless it fails.

    Args:
        name: Identifies the worker in error messages.
        environment: Environment variables to set in addition to the inherited ones.
        launcher: A command that runs the worker's command, which is appended to it.
    """

    def __init__(self, name: str, *, environment: Mapping[str, str] = {}, launcher: Sequence[str] = ()) -> None:
        python_path = os.pathsep.join([*sys.path, str(Path(__file__).parent)])
        self._name = name
        self._stderr_file = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._process: Any = psutil.Popen(
            [*launcher, sys.executable, "-m", "standalone.server"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr_file,
            env={**os.environ, **environment, "PYTHONPATH": python_path},
        )

    def submit_call(self, function: Callable[..., object], *arguments: object) -> None:
        """Starts a call of the module-level `function`, and returns without waiting for its result."""
        module_name = function.__module__.replace(standalone.__name__, "standalone")
        with contextlib.suppress(OSError):  # `receive_result` reports the cause.
            self._process.stdin.write(pickle.dumps((f"{module_name}:{function.__name__}", arguments)))
            self._process.stdin.flush()

    def receive_result(self) -> Any:
        """Waits for the result of the oldest pending call. Raises `WorkerError` if the process terminates first."""
        with contextlib.suppress(EOFError, pickle.UnpicklingError):
            return pickle.load(self._process.stdout)
        exit_status = self.wait_for_exit()
        self._stderr_file.seek(0)
        error_lines = self._stderr_file.read().strip().splitlines()
        reason = error_lines[-1] if exit_status == 1 and error_lines else f"its process ended with status {exit_status}"
        raise WorkerError(f"{self._name} failed: {reason}")

    def call_function(self, function: Callable[..., _Result], *arguments: object) -> _Result:
        self.submit_call(function, *arguments)
        return self.receive_result()

    def wait_for_exit(self) -> int:
        """Closes the request pipe, which ends the worker's main loop, and returns the exit status."""
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        return int(self._process.wait())

    def close(self) -> None:
        """Kills the process and its descendants if it is still running, and closes its files."""
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in (self._process, *self._process.children(recursive=True)):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        with contextlib.suppress(OSError), self._stderr_file, self._process:
            pass


def call_in_new_worker(
    name: str, function: Callable[..., _Result], *arguments: object, **worker_options: Any
) -> _Result:
    """Returns `function(*arguments)`, computed in a new `Worker(name, **worker_options)` that then exits."""
    with contextlib.closing(Worker(name, **worker_options)) as worker:
        result = worker.call_function(function, *arguments)
        worker.wait_for_exit()  # A normal exit deletes the worker's temporary files.
        return result
