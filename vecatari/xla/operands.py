"""Converts the arguments of the traceable functions to the int32 operands of a request."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from vecatari.batch.action_decoder import is_within_bounds, quantize_actions
from vecatari.episode.seeds import NO_SEED

_INT32 = np.iinfo(np.int32)


def validate_handle(handle: Any) -> jax.Array:
    handle = jnp.asarray(handle)
    if handle.dtype != np.int32 or handle.ndim != 2 or handle.shape[1] != 2 or not len(handle):
        raise ValueError(
            "handle must be rows of a handle from xla(), with shape (rows, 2) and dtype int32, "
            f"got shape {handle.shape} and dtype {handle.dtype}"
        )
    return handle


def convert_numbers(name: str, values: Any) -> Any:
    """As `convert_to_array`, for numbers. It clips 64-bit integers, which could otherwise wrap into a valid range."""
    values = convert_to_array(values)
    if not (jnp.issubdtype(values.dtype, jnp.number) or values.dtype == bool):
        raise TypeError(f"{name} must be numbers, got {values.dtype}")
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8:
        values = values.clip(0 if values.dtype.kind == "u" else _INT32.min, _INT32.max)
    return values


def encode_actions(actions: Any, row_count: int, continuous_threshold: float | None) -> list[Any]:
    """Returns the actions and any strengths. An invalid continuous action becomes an index that is out of range."""
    actions = convert_numbers("actions", actions)
    shape = (row_count,) if continuous_threshold is None else (row_count, 3)
    if actions.shape != shape:
        raise ValueError(f"actions must have shape {shape}, one for each env, got {actions.shape}")
    if continuous_threshold is None:
        if actions.dtype.kind not in "iu":
            raise TypeError(f"actions must be integers, got {actions.dtype}")
        return [actions.astype(np.int32)]
    if not (jnp.issubdtype(actions.dtype, jnp.floating) or actions.dtype.kind in "iu"):
        raise TypeError(f"continuous actions must be numbers, got {actions.dtype}")
    actions = jax.lax.stop_gradient(jnp.asarray(actions, np.float32))
    indices = jnp.where(is_within_bounds(actions), quantize_actions(actions, continuous_threshold, jnp), -1)
    return [indices.astype(np.int32), actions[:, 0].view(np.int32)]


def encode_mask(reset_mask: Any, row_count: int) -> Any:
    """Returns a bool for each row. None selects all rows."""
    mask = np.ones(row_count, bool) if reset_mask is None else convert_to_array(reset_mask)
    if mask.shape != (row_count,) or mask.dtype != bool:
        raise ValueError(
            f"reset_mask must have shape {(row_count,)} and dtype bool, got shape {mask.shape} and dtype {mask.dtype}"
        )
    return mask


def encode_seeds(seed: Any, mask: Any) -> tuple[bool, jax.Array]:
    """Returns whether `seed` is a single integer, and the two words of a seed for each item of `mask`."""
    row_count = len(mask)
    if seed is None or isinstance(seed, list | tuple):
        seed = [NO_SEED if item is None else item for item in ([None] * row_count if seed is None else seed)]
    seeds = convert_to_array(seed)
    if seeds.dtype.kind not in "iu":
        raise TypeError(f"seed must be None, or integers of at most 64 bits, got {seeds.dtype}")
    if seeds.dtype == np.uint64:  # A value that would wrap to NO_SEED must stay invalid.
        seeds = seeds.clip(None, np.uint64(2**63))
    high_words = seeds >> 32 if seeds.dtype.itemsize == 8 else -(seeds < 0).astype(np.int32)
    words = jnp.stack([seeds.astype(np.int32), high_words.astype(np.int32)], axis=-1)
    if seeds.shape in ((), (row_count,)):
        return not seeds.ndim, jnp.broadcast_to(words, (row_count, 2))
    if isinstance(mask, np.ndarray) and seeds.shape == (mask.sum(),):  # ale-py's form: one for each env that is reset.
        return False, jnp.zeros((row_count, 2), np.int32).at[mask].set(words)
    raise ValueError(f"seed must be an integer or have shape {(row_count,)}, got {seeds.shape}")


def convert_to_array(value: Any) -> Any:
    """Returns a NumPy array unless `value` is traced, since JAX would truncate 64-bit integers."""
    is_traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))
    return jnp.asarray(value) if is_traced else np.asarray(value)
