"""Shares one batch between Python calls and XLA programs."""

import atexit
import contextlib
import ctypes
import itertools
import secrets
import weakref
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from vecatari.batch.call_guard import Result
from vecatari.batch.forks import register_after_fork
from vecatari.batch.gather import SELECTOR
from vecatari.batch.interface import Batch
from vecatari.batch.results import describe_selector
from vecatari.episode.seeds import SEED
from vecatari.jit.cpython import allocate_lock, get_api_address
from vecatari.jit.once import BUILD_LOCK
from vecatari.jit.pointers import allocate, describe_buffer, get_array_address
from vecatari.xla.kernels import SESSION, block_requests

_sessions = [np.zeros(1, SESSION)]
"""A linked list, which grows to the largest number of sessions that were open at once. The first one is never used."""
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_sessions))  # A program may run at any later time, even at exit.
FIRST_SESSION_ADDRESS = get_array_address(_sessions[0])
_unused_sessions: list[np.ndarray] = []
_session_ids = itertools.count(1)
_connections: weakref.WeakSet["Connection"] = weakref.WeakSet()


def connect_batch(batch: Batch) -> "Connection":
    """Returns the connection of `batch`, which the first call creates. Raises ValueError if the batch is sharded."""

    def get_or_create() -> Any:
        return batch.guard.run_exclusively or Connection(batch)

    return batch.guard.run("xla", get_or_create)


class Connection:
    """Owns the SESSION of `batch`, and runs that batch's Python calls. It does not keep `batch` alive.

    Attributes:
        session_id: The number by which requests name the session. No later session has it.
        layout: The session's `layout`.
        column_types: The shape and dtype of one item of each column, in the order of the session's selectors.
    """

    def __init__(self, batch: Batch) -> None:
        columns, options = batch.prepare_compiled_calls(), batch.batch_spec.options
        self.column_types = {name: (column.shape[1:], column.dtype) for name, column in columns.items()}
        self.session_id = next(_session_ids)
        shapes = batch.size, batch.batch_size, batch.plan.shape, batch.plan.dtype
        self.layout = hash((shapes, options.continuous, options.autoreset_mode))
        selectors = np.array([describe_selector(columns, name, columns[name].dtype) for name in columns], SELECTOR)
        self._arrays = {
            "selectors": selectors,
            "seeds": allocate(batch.size, SEED),
            "counters": allocate(batch.size, np.int32),
        }
        self._arrays["counters"][:] = secrets.randbits(30)  # So that the handles of other envs are stale.

        self._guard, self._control, self._session = batch.guard, batch.control, _acquire_session()
        self._address, self._is_blocked = get_array_address(self._session), self._session["is_blocked"][0]
        self._session["control"], self._session["layout"] = batch.control_address, self.layout
        self._session["step_count"] = self._is_blocked[0] = 0
        for name, array in self._arrays.items():
            self._session[name] = describe_buffer(array)
        # The attributes include the envs' memory and threads, which a request uses until the session has closed.
        self.close = weakref.finalize(batch, self._close, vars(batch))
        register_after_fork(self._detach_after_fork)
        _connections.add(self)
        self._session["id"], self._guard.run_exclusively = self.session_id, self

    def __call__(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Returns `function(*arguments)`. It follows this thread's programs, and those of other threads fail."""
        was_blocked = self._is_blocked[0]  # In a signal handler.
        _wait_for_programs()
        try:
            block_requests.call(self._address, True)
            return function(*arguments)
        finally:  # No signal handler runs before this assignment, since no call precedes it.
            self._is_blocked[0] = was_blocked or self._guard.is_closed
            if self._guard.is_closed:
                self.close()

    def read_counters(self) -> np.ndarray:
        """Returns each env's value in a valid handle."""

        def add_python_steps() -> np.ndarray:
            return self._arrays["counters"] + self._control["step_count"] - self._session["step_count"]

        return self._guard.run("xla", add_python_steps).astype(np.int32)

    def _close(self, batch_attributes: dict[str, Any]) -> None:
        _wait_for_programs()
        self._session["id"], self._guard.run_exclusively = 0, None
        block_requests.call(self._address, True)
        _unused_sessions.append(self._session)

    def _detach_after_fork(self) -> None:
        """The parent's programs never finish in the child, so a request in progress leaves the batch unusable."""
        if self.close.detach():
            self._session["id"], self._guard.run_exclusively = 0, None
            self._guard.is_closed |= not block_requests.call(self._address, False)


def _acquire_session() -> np.ndarray:
    with BUILD_LOCK:
        if _unused_sessions:
            return _unused_sessions.pop()
        session = np.zeros(1, SESSION)
        session["lock"], session["acquire_lock"] = allocate_lock(), get_api_address("PyThread_acquire_lock")
        session["release_lock"] = get_api_address("PyThread_release_lock")
        _sessions.append(session)
        _sessions[-2]["next"] = get_array_address(session)
        return session


def _wait_for_programs() -> None:
    """Waits for the programs that this thread has dispatched. A failed program's own results raise its error."""
    with contextlib.suppress(jax.errors.JaxRuntimeError):
        jax.effects_barrier()


@atexit.register
def _close_connections() -> None:
    """Runs before the finalizers that stop the batches' threads, since `weakref` registered those earlier."""
    for connection in list(_connections):
        connection.close()
