"""The JAX functions that `adapters.ale_py.AtariVectorEnv.xla` returns."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from vecatari.batch.action_decoder import quantize_actions
from vecatari.env.drop_in_arguments import MAX_STRENGTH
from vecatari.episode.seeds import NO_SEED
from vecatari.xla.functions import BatchFunctions
from vecatari.xla.operands import convert_to_array, validate_handle


class AlePyFunctions(BatchFunctions):
    """As in ale-py, a handle names its envs and never becomes stale."""

    is_strict = False

    def reset(self, handle: Any, seed: Any = None, reset_mask: Any = None) -> tuple[jax.Array, Any]:
        seed = None if seed is None else _expand_seeds(convert_to_array(seed), handle, reset_mask)
        return super().reset(handle, seed, reset_mask)

    def step(self, handle: Any, actions: Any) -> tuple[jax.Array, Any]:
        """With a cap of 0 frames, ale-py resets and truncates at every step."""
        if self._batch.batch_spec.options.max_num_frames_per_episode != 0:
            return super().step(handle, actions)
        handle, (observations, reward, terminated, truncated, info) = self._reset(self._step_format, handle, None, None)
        return handle, (observations, reward, terminated, jnp.ones_like(truncated), info)

    def _encode_actions(self, actions: Any, row_count: int) -> list[Any]:
        """A continuous action and the threshold may have any value."""
        if self._threshold is None or np.shape(actions) != (row_count, 3):
            return super()._encode_actions(actions, row_count)
        actions = jax.lax.stop_gradient(jnp.asarray(actions, np.float32))
        indices = quantize_actions(actions, self._owner.continuous_action_threshold, jnp)
        return [indices.astype(np.int32), jnp.fmin(MAX_STRENGTH, abs(actions[:, 0])).view(np.int32)]

    def _get_session_id(self, handle: jax.Array) -> Any:
        return handle[0, 1]


def _expand_seeds(seed: Any, handle: Any, reset_mask: Any) -> Any:
    """Gives the envs being reset consecutive seeds if `seed` is a scalar, and replaces negative seeds with NO_SEED."""
    if seed.ndim and seed.dtype.kind in "fb":
        seed = seed.astype(np.int32)
    if seed.dtype.kind not in "iu":
        return seed  # `encode_seeds` rejects it.
    if seed.ndim:
        return seed.clip(NO_SEED) if seed.dtype.kind == "i" else seed
    offsets = validate_handle(handle)[:, 0] if reset_mask is None else jnp.asarray(reset_mask).cumsum() - 1
    if seed.dtype.kind == "u" or (isinstance(seed, np.ndarray) and seed >= 0):
        return offsets.astype(np.uint32) + seed.astype(np.uint32)  # The preset uses only the low 32 bits of a seed.
    return (offsets + seed).clip(NO_SEED)
