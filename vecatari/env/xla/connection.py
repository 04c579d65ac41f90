"""Shares one batch between Python calls and XLA programs."""

import contextlib
import threading
import weakref
from collections.abc import Iterator

import jax
import numpy as np

from vecatari.backends.cpu.batch import CpuBatch
from vecatari.backends.cpu.xla_kernels import Error
from vecatari.backends.cpu.xla_session import XlaSession
from vecatari.env.batch_driver import BatchDriver


class XlaConnection:
    """The `ExternalCaller` of `envs`, which it does not keep alive. It rejects programs until its first `exclude`."""

    def __init__(self, envs: object, driver: BatchDriver) -> None:
        if not isinstance(driver.batch, CpuBatch):
            raise ValueError("xla() needs envs that run in this process, but these are sharded")
        self._driver: BatchDriver | None = driver
        self._session: XlaSession | None = XlaSession(driver.batch)
        self.session_id = self._session.id
        self._callback_thread_ids: set[int] = set()
        weakref.finalize(envs, self._wait_and_close)  # At exit, it runs before the thread pool's earlier finalizer.

    def create_handle(self, *, invalidate: bool) -> np.ndarray:
        """Returns the handle of all envs, with new counters if `invalidate` is set. Call it inside `exclude`."""
        assert self._session
        counters = self._session.counters
        counters += invalidate
        return np.stack([np.arange(len(counters), dtype=np.int32), counters], axis=1)

    def wait(self) -> None:
        """Waits for the programs that this thread has dispatched, so that Python calls follow them in program order."""
        if self._session is not None and threading.get_ident() not in self._callback_thread_ids:
            with contextlib.suppress(jax.errors.JaxRuntimeError):  # A failed program's own results raise its error.
                jax.effects_barrier()

    @contextlib.contextmanager
    def enter_callback(self) -> Iterator[None]:
        """Disables `wait` on this thread, which is part of a running program."""
        self._callback_thread_ids.add(threading.get_ident())
        try:
            yield
        finally:
            self._callback_thread_ids.discard(threading.get_ident())

    @contextlib.contextmanager
    def exclude(self) -> Iterator[None]:
        """Rejects programs during the body of a Python call. If that body steps envs, all handles become stale."""
        driver, session = self._driver, self._session
        if driver is None or session is None:
            yield
            return
        step_count = driver.step_count
        try:
            session.block(Error.PYTHON_CALL)
            driver.invalidate_observations()
            yield
        finally:
            session.counters += driver.step_count != step_count
            self.admit_programs()

    def admit_programs(self) -> None:
        """Lets programs run again, unless the envs are closed or have results pending for `recv`."""
        if self._driver is not None and self._session is not None:
            self._session.unblock(Error.STEP_IN_FLIGHT if len(self._driver.sent_indices) else Error.NONE)

    def close(self) -> None:
        """Rejects all later programs, and releases the batch."""
        if self._session is not None:
            self._session.close()
        self._driver = self._session = None

    def abandon(self) -> None:
        """As `close`, in a forked child, where a request in progress never finishes."""
        if self._session is not None:
            self._session.unblock(Error.CLOSED)
        self._driver = self._session = None

    def _wait_and_close(self) -> None:
        self.wait()
        self.close()
