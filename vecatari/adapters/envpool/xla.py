"""The JAX functions that `EnvPool.xla` returns."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from vecatari.adapters.envpool.actions import clip_radius, split_action_dict
from vecatari.batch.action_decoder import quantize_actions
from vecatari.xla.functions import NO_COLUMNS, BatchFunctions
from vecatari.xla.kernels import Operation
from vecatari.xla.operands import convert_numbers


class EnvPoolFunctions(BatchFunctions):
    """As in EnvPool, a handle only orders the calls, and actions beyond the last env are ignored."""

    is_strict = False

    def recv(self, handle: Any) -> tuple[jax.Array, Any]:
        handle = self._validate_handle(handle)
        return self._run(Operation.RECEIVE, self._step_format, self._batch.batch_size, handle, None)

    def send(self, handle: Any, action: Any, env_id: Any = None) -> jax.Array:
        return self._run(Operation.SEND, NO_COLUMNS, 0, *self._encode_operands(handle, action, env_id))[0]

    def step(self, handle: Any, action: Any, env_id: Any = None) -> tuple[jax.Array, Any]:
        handle, env_indices, *operands = self._encode_operands(handle, action, env_id)
        row_count = self._count_rows(operands[0])
        return self._run(Operation.STEP, self._step_format, row_count, handle, env_indices, *operands)

    def _encode_operands(self, handle: Any, action: Any, env_id: Any) -> tuple[Any, ...]:
        """EnvPool casts discrete actions and the env indices to integers."""
        handle, (action, env_id) = self._validate_handle(handle), split_action_dict(action, env_id)
        actions = convert_numbers("action", action).astype(np.int32 if self._threshold is None else np.float32)
        if env_id is not None:
            env_id = convert_numbers("env_id", env_id).astype(np.int32)
            if env_id.ndim != 1 or not len(env_id):
                raise ValueError(f"env_id must be a vector of env indices, got shape {env_id.shape}")
        count = len(handle if env_id is None else env_id)
        if self._is_partial and actions.shape[:1] == (self._batch.batch_size,):  # EnvPool sends only that many envs.
            count = min(count, len(actions))
        actions = actions[:count] if actions.ndim else actions
        return handle, env_id, *self._encode_actions(actions, count)

    def _encode_actions(self, actions: Any, row_count: int) -> list[Any]:
        """A continuous action may have any finite value."""
        if self._threshold is None or actions.shape != (row_count, 3):
            return super()._encode_actions(actions, row_count)
        is_finite, actions = jnp.isfinite(actions).all(axis=1), clip_radius(jax.lax.stop_gradient(actions), jnp)
        indices = jnp.where(is_finite, quantize_actions(actions, self._threshold, jnp), -1)
        return [indices.astype(np.int32), actions[:, 0].view(np.int32)]
