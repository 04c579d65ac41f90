"""The calls on a batch as traceable functions.

Shapes and dtypes are checked here, while a function is traced. Values are checked by the kernels when the program runs.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from vecatari.batch.control import Start
from vecatari.batch.gather import get_conversion
from vecatari.batch.interface import Batch
from vecatari.batch.results import ResultFormat, build_tree, list_leaves
from vecatari.xla.connection import connect_batch
from vecatari.xla.kernels import Operation
from vecatari.xla.operands import encode_actions, encode_mask, encode_seeds, validate_handle
from vecatari.xla.primitive import RequestSpec, run_request

NO_COLUMNS = ResultFormat({})


class BatchFunctions:
    """Traceable calls on `batch`, which keep it and its `owner` alive. Each takes a handle and returns the next one.

    The results always have the `ending_columns` of their format, which are zero in the rows that end no episode.
    """

    is_strict = True
    """Whether a handle is valid for one call only. Otherwise it holds the session's ID instead of counters,
    and the action of an env that resets is not validated.
    """

    def __init__(
        self, owner: Any, batch: Batch, step_format: ResultFormat, reset_format: ResultFormat = NO_COLUMNS
    ) -> None:
        try:
            jax.devices("cpu")  # JAX's callbacks receive their operands there.
        except RuntimeError as error:
            platforms = jax.config.values["jax_platforms"]
            raise RuntimeError(f"xla() needs a CPU device: add cpu, as in JAX_PLATFORMS={platforms},cpu") from error
        self._owner, self._batch, self._connection = owner, batch, connect_batch(batch)
        self._step_format, self._reset_format = step_format, reset_format
        self._is_partial = batch.batch_size < batch.size
        options = batch.batch_spec.options
        self._threshold = options.continuous_action_threshold if options.continuous else None

    def create_handle(self) -> jax.Array:
        """Returns the current handle of all envs."""
        values = self._connection.read_counters() if self.is_strict else self._connection.session_id
        return jnp.asarray(np.stack(np.broadcast_arrays(np.arange(self._batch.size), values), axis=1), np.int32)

    def reset(self, handle: Any, seed: Any = None, reset_mask: Any = None) -> tuple[jax.Array, Any]:
        """Starts new games in the envs of `handle`.

        Args:
            handle: Rows of the latest handle.
            seed: An integer, which gives env i the seed `seed + i`, or one seed for each row, where -1 means none.
            reset_mask: One bool for each row. The rows that are False return their current observations.

        Returns:
            The next handle, and a tuple of the observations and the info.
        """
        return self._reset(self._reset_format, handle, seed, reset_mask)

    def step(self, handle: Any, actions: Any) -> tuple[jax.Array, Any]:
        """Steps the envs of `handle`, or with a `batch_size` those that the latest call returned.

        Args:
            handle: Rows of the latest handle.
            actions: One action for each of those envs.

        Returns:
            The next handle, and a tuple of the observations, rewards, terminations, truncations and info.
        """
        handle = self._validate_handle(handle)
        row_count = self._count_rows(handle)
        operation = Operation.STEP_RETURNED if self._is_partial else Operation.STEP
        operands = self._encode_actions(actions, row_count)
        return self._run(operation, self._step_format, row_count, handle, None, *operands)

    def _reset(self, result_format: ResultFormat, handle: Any, seed: Any, reset_mask: Any) -> tuple[jax.Array, Any]:
        handle = self._validate_handle(handle)
        mask = encode_mask(reset_mask, len(handle))
        has_base_seed, seeds = encode_seeds(seed, mask)
        operation = Operation.RESET_FROM_BASE_SEED if has_base_seed else Operation.RESET
        start = Start.NEW_GAME if reset_mask is None else Start.NEXT_EPISODE
        operands = None, seeds, mask.astype(np.int32)
        return self._run(operation, result_format, self._count_rows(handle), handle, *operands, start=start)

    def _validate_handle(self, handle: Any) -> jax.Array:
        handle = validate_handle(handle)
        if self._is_partial and len(handle) != self._batch.size:
            raise ValueError(
                f"with a batch_size, a call needs the whole handle of {self._batch.size} rows, got {len(handle)}"
            )
        return handle

    def _encode_actions(self, actions: Any, row_count: int) -> list[Any]:
        return encode_actions(actions, row_count, self._threshold)

    def _count_rows(self, env_items: Any) -> int:
        """Returns the length of the results of a call that has one of `env_items` for each of its envs."""
        return self._batch.batch_size if self._is_partial else len(env_items)

    def _get_session_id(self, handle: jax.Array) -> Any:
        return self._connection.session_id

    def _run(
        self,
        operation: Operation,
        result_format: ResultFormat,
        row_count: int,
        handle: jax.Array,
        *operands: Any,
        start: Start = Start.NEW_GAME,
    ) -> tuple[jax.Array, Any]:
        """Returns the next handle and `row_count` results. `operands` are those of `run_request` after the handle."""
        tree = {**result_format.columns, **result_format.ending_columns}
        column_types, plan = self._connection.column_types, self._batch.plan
        columns, item_types = [], [(plan.shape, np.dtype(plan.dtype))]
        for name, requested_dtype in list_leaves(tree):
            shape, column_dtype = column_types[name]
            dtype = jax.dtypes.canonicalize_dtype(requested_dtype or column_dtype)
            columns.append((list(column_types).index(name), get_conversion(column_dtype, dtype)))
            item_types.append((shape, dtype))
        settings = self._connection.layout, self.is_strict, self._threshold is not None
        spec = RequestSpec(*settings, operation, start, row_count, tuple(columns), tuple(item_types))
        handle, observations, *arrays = run_request(spec, self._get_session_id(handle), handle, *operands)
        return handle, result_format.convert(observations, build_tree(tree, iter(arrays)))
