"""The host side of `xla_kernels`: it owns a batch's SESSION, and runs requests on NumPy arrays."""

import ctypes
import itertools
import secrets
import threading
import time
from collections.abc import Sequence

import numpy as np

from vecatari.backends.cpu import batch_kernels, xla_kernels
from vecatari.backends.cpu.batch import CpuBatch
from vecatari.backends.cpu.thread_pool import allocate_lock
from vecatari.backends.cpu.xla_kernels import SESSION, Error
from vecatari.episode.columns import COLUMN_NAMES
from vecatari.jit.cpython import get_api_address
from vecatari.jit.pointers import allocate, describe_buffer, get_array_address

_ENV_ARRAY_DTYPES = {
    "counters": np.int32,
    "initial_seeds": np.int64,
    "env_mask": np.bool_,
    "actions": np.int32,
    "strengths": np.float32,
    "seeds": np.int64,
    "reset_mask": np.bool_,
}
_session_ids = itertools.count(1)
_sessions = [np.zeros(1, SESSION)]
"""A linked list, which grows to the largest number of sessions that were open at once. The first one is never used."""
_unused_sessions: list[np.ndarray] = []
_list_lock = threading.Lock()
FIRST_SESSION_ADDRESS = get_array_address(_sessions[0])
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_sessions))  # A program may run at any later time, even at exit.


def _acquire_session() -> np.ndarray:
    with _list_lock:
        if _unused_sessions:
            return _unused_sessions.pop()
        session = np.zeros(1, SESSION)
        session["lock"] = allocate_lock()
        session["acquire_lock"] = get_api_address("PyThread_acquire_lock")
        session["release_lock"] = get_api_address("PyThread_release_lock")
        _sessions.append(session)
        _sessions[-2]["next"] = get_array_address(session)
        return session


class XlaSession:
    """Connects XLA programs to `batch`. Requests fail until `unblock`, and `close` must precede the batch's `close`."""

    def __init__(self, batch: CpuBatch) -> None:
        self._batch = batch
        batch.pool  # noqa: B018  Attaches the thread pool to the batch kernels.
        self._arrays = {name: allocate(batch.size, dtype) for name, dtype in _ENV_ARRAY_DTYPES.items()}
        self.counters: np.ndarray = self._arrays["counters"]
        """The value that each env's row of a valid handle holds. It starts at random, to reject other envs' handles."""
        self.counters[:] = secrets.randbits(30)
        self._arrays["initial_seeds"][:] = [secrets.randbits(31) for _ in range(batch.size)]

        self._session = session = _acquire_session()
        self.address, self.id = get_array_address(session), next(_session_ids)
        session["clock_gettime"] = 0
        session["control"], session["observations"] = batch.control_address, get_array_address(batch.observations)
        session["step_batch"] = batch_kernels.step_batch.address
        session["reset_batch"] = batch_kernels.reset_batch.address
        session["is_float_column"] = [batch.columns[name].dtype.kind == "f" for name in COLUMN_NAMES]
        for name, array in self._arrays.items():
            session[name] = describe_buffer(array)
        if batch.batch_spec.options.record_episode_statistics:
            session["clock_gettime"], session["clock_id"] = get_api_address("clock_gettime"), time.CLOCK_MONOTONIC
            session["clock_offset"] = time.perf_counter() - time.clock_gettime(time.CLOCK_MONOTONIC)
        self.block(Error.PYTHON_CALL)
        session["id"] = self.id

    def close(self) -> None:
        """Rejects all later requests, and waits for the one in progress."""
        self._session["id"] = 0
        self.block(Error.CLOSED)
        _unused_sessions.append(self._session)

    def block(self, reason: Error) -> None:
        """Makes later requests fail with `reason`, and waits for the one in progress."""
        xla_kernels.block_requests.call(self.address, reason)

    def unblock(self, remaining_reason: Error) -> None:
        """Ends `block`. Requests keep failing unless `remaining_reason` is NONE."""
        xla_kernels.unblock_requests.call(self.address, remaining_reason)


def run_host_request(request: np.ndarray, operands: Sequence[np.ndarray], results: Sequence[np.ndarray]) -> None:
    """Runs a REQUEST on C-contiguous arrays, without the GIL. Raises RuntimeError if it is rejected."""
    operand_addresses = _list_addresses(operands, xla_kernels.MAX_OPERAND_COUNT)
    result_addresses = _list_addresses(results, xla_kernels.MAX_RESULT_COUNT)
    message = np.zeros(xla_kernels.MESSAGE_SIZE, np.uint8)
    arguments = request, operand_addresses, result_addresses, message
    if xla_kernels.handle_host_call.call(*map(get_array_address, arguments)):
        raise RuntimeError(message.tobytes().partition(b"\0")[0].decode())


def _list_addresses(arrays: Sequence[np.ndarray], length: int) -> np.ndarray:
    return np.array([*map(get_array_address, arrays)] + [0] * (length - len(arrays)), np.int64)
