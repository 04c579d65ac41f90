"""Allocates and fills the arrays that the calls on a batch return."""

from collections.abc import Callable
from typing import Any

import numpy as np

from vecatari.batch import bindings
from vecatari.batch.array_pool import ArrayPool
from vecatari.batch.memory import BatchMemory
from vecatari.batch.results import ResultFormat
from vecatari.batch.selection import Selection
from vecatari.config import validation
from vecatari.jit.cpython import create_builtin
from vecatari.jit.pointers import allocate


class BatchOutputs:
    """The results of a batch with `memory`, whose calls return up to `batch_size` rows."""

    def __init__(self, memory: BatchMemory, batch_size: int) -> None:
        self._memory, self._template = memory, memory.observations[:batch_size]
        self._shape, self._dtype = self._template.shape[1:], self._template.dtype
        self._gather_rows = create_builtin(bindings.gather_rows, memory.control)
        self._selections: dict[ResultFormat, tuple[Selection, Selection]] = {}
        self._array_pool = ArrayPool(self._template)
        self._reused_arrays: dict[str, np.ndarray] = {}
        self.acquire_observations: Callable[[], np.ndarray] = self._array_pool.acquire
        """Returns the observation array for a call in which all envs write to it directly."""

    def reuse_arrays(self) -> None:
        """Makes later calls overwrite the observations that a call returns, as the option `copy=False` does."""
        observations = self._memory.observations
        # Rows are gathered into these, since the other envs keep writing to the batch's own arrays.
        sources = {"observations": observations, "final_obs": self._memory.columns["final_obs"]}
        self._reused_arrays = {name: allocate(source.shape, source.dtype) for name, source in sources.items()}
        self.acquire_observations = lambda: observations

    def keep_released_arrays(self) -> None:
        """Reuses any number of observation arrays that the caller has released, instead of two."""
        self._array_pool = ArrayPool(self._template, None)
        self.acquire_observations = self._array_pool.acquire

    def validate_out(self, out: Any, row_count: int) -> None:
        validation.validate_output(out, (row_count, *self._shape), self._dtype)

    def collect_rows(
        self, result_format: ResultFormat, row_count: int, observations: Any, is_direct: bool, wait: Callable[[], int]
    ) -> Any:
        """Returns the results of the current call. It allocates them before `wait`, while the envs are stepping.

        If `is_direct` is set, the envs write to `observations`. Otherwise that is None or the caller's `out`.
        """
        selection, ending_selection = self._selections.get(result_format) or self._select_columns(result_format)
        values = selection.allocate_arrays(row_count)
        if observations is None:
            observations = self._acquire_rows(row_count)
        elif len(observations) > row_count:
            observations = observations[:row_count]
        ended_count = wait()
        self._gather_rows(None, None if is_direct else observations, selection.nodes)
        if ended_count and result_format.ending_columns:
            endings = ending_selection.allocate_arrays(row_count)
            self._gather_rows(None, None, ending_selection.nodes)
            values |= endings
        return result_format.convert(observations, values)

    def gather_latest(self, result_format: ResultFormat, env_indices: np.ndarray) -> Any:
        """Returns the latest results of `env_indices`, which are not stepping, without the `ending_columns`."""
        rows = np.ascontiguousarray(env_indices, np.int64)
        selection, _ = self._selections.get(result_format) or self._select_columns(result_format)
        values = selection.allocate_arrays(len(rows))
        observations = np.empty((len(rows), *self._shape), self._dtype)
        self._gather_rows(rows, observations, selection.nodes)
        return result_format.convert(observations, values)

    def _select_columns(self, result_format: ResultFormat) -> tuple[Selection, Selection]:
        selection, ending_selection = (
            Selection(tree, self._memory.control, self._memory.columns, self._reused_arrays)
            for tree in (result_format.columns, result_format.ending_columns)
        )
        return self._selections.setdefault(result_format, (selection, ending_selection))

    def _acquire_rows(self, row_count: int) -> np.ndarray:
        if self._reused_arrays:
            return self._reused_arrays["observations"][:row_count]
        if row_count == len(self._template):
            return self._array_pool.acquire()
        return np.empty((row_count, *self._shape), self._dtype)
