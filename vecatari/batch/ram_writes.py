"""Validates the arguments of `set_ram`, and expands them to one value for each env and address."""

from typing import Any

import numpy as np

from vecatari.config import validation
from vecatari.hardware.constants import RAM_SIZE


def expand_ram_writes(env: Any, address: Any, value: Any, env_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the env indices, the addresses, and a uint8 array of shape (envs, addresses)."""
    env_indices, addresses = _validate_axis("env", env, env_count), _validate_axis("address", address, RAM_SIZE)
    values, shape = validation.validate_int_array("value", value, 255), env_indices.shape + addresses.shape
    try:
        values = np.broadcast_to(values, shape)
    except ValueError as error:
        raise ValueError(f"value must broadcast to shape {shape}, got shape {values.shape}") from error
    return env_indices.ravel(), addresses.ravel(), values.astype(np.uint8).reshape(env_indices.size, addresses.size)


def _validate_axis(name: str, value: Any, size: int) -> np.ndarray:
    """Returns distinct indices below `size`, with no axis for an integer. None selects all."""
    indices = np.arange(size) if value is None else validation.validate_int_array(name, value, size - 1)
    if indices.ndim > 1:
        raise ValueError(f"{name} must be an integer or a list of them, got shape {indices.shape}")
    if indices.ndim and len(set(indices.tolist())) < len(indices):
        raise ValueError(f"{name} lists {np.bincount(indices).argmax()} more than once")
    return indices
