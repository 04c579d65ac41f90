"""The JAX functions that `adapters.ale_py.AtariVectorEnv.xla` returns."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from vecatari.episode.seeds import NO_SEED
from vecatari.xla.functions import BatchFunctions
from vecatari.xla.operands import convert_to_array, validate_handle


class AlePyFunctions(BatchFunctions):
    """As in ale-py, a handle names its envs and never becomes stale."""

    checks_handle = False

    def reset(self, handle: Any, seed: Any = None, reset_mask: Any = None) -> tuple[jax.Array, Any]:
        seed = None if seed is None else _expand_seeds(convert_to_array(seed), handle, reset_mask)
        return super().reset(handle, seed, reset_mask)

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
