"""Checks the form of an agent's actions, and converts continuous ones to a joystick position and a paddle strength."""

from typing import Any, NamedTuple

import numpy as np

from vecatari.hardware.actions import Action

POLAR_LOW = np.array([0, -np.pi, 0], np.float32)
POLAR_HIGH = np.array([1, np.pi, 1], np.float32)
"""The bounds of a continuous action, which is a radius, an angle and a trigger."""
_BOUNDS_TOLERANCE = 1e-4  # Covers the rounding error of rescaling an action.

ACTIONS_BY_DIRECTION = np.array(
    [
        [[Action[vertical + horizontal + fire or "NOOP"] for fire in ("", "FIRE")] for vertical in ("DOWN", "", "UP")]
        for horizontal in ("LEFT", "", "RIGHT")
    ],
    np.int64,
)


class DecodedActions(NamedTuple):
    """Actions in the form that the batch kernels take, with one item for each of some envs."""

    indices: np.ndarray
    """Into each env's action set, or for continuous actions into all actions, as int64. The kernels check the range."""
    strengths: np.ndarray | None = None
    """For continuous actions, how far each turns a paddle, as contiguous float32."""


def decode_actions(actions: Any, env_indices: np.ndarray, continuous_threshold: float | None) -> DecodedActions:
    """Takes one action for each of `env_indices`, which is discrete if `continuous_threshold` is None.

    Raises TypeError or ValueError for the wrong dtype or shape, or for a continuous action that is out of range.
    """
    if isinstance(actions, DecodedActions):
        return actions._replace(indices=actions.indices.astype(np.int64))  # An unpickled dtype is another object.
    shape = (len(env_indices),) if continuous_threshold is None else (len(env_indices), 3)
    try:
        array = np.asarray(actions)
    except ValueError as error:
        raise ValueError(f"actions must have shape {shape}: {error}") from error
    if array.shape != shape:
        raise ValueError(f"actions must have shape {shape}, one for each env, got {array.shape}")
    if continuous_threshold is not None:
        return _decode_continuous(array, env_indices, continuous_threshold)
    if array.dtype.kind not in "iu":
        raise TypeError(f"actions must be integers, got {array.dtype}: {array[0]!r} for env {env_indices[0]}")
    return DecodedActions(array.astype(np.int64))


def _decode_continuous(actions: np.ndarray, env_indices: np.ndarray, threshold: float) -> DecodedActions:
    if actions.dtype.kind not in "fiu":
        raise TypeError(f"continuous actions must be numbers, got {actions.dtype}")
    in_bounds = is_within_bounds(actions)
    if not in_bounds.all():
        row = in_bounds.argmin()
        raise ValueError(
            f"action {actions[row]} for env {env_indices[row]} is out of range: the radius and the trigger are from 0 "
            "to 1, and the angle from -pi to pi. gymnasium.wrappers.vector.ClipAction clips them"
        )
    actions = actions.astype(np.float32)
    return DecodedActions(quantize_actions(actions, threshold, np), np.ascontiguousarray(actions[:, 0]))


def is_within_bounds(actions: Any) -> Any:
    """Returns a bool for each row of continuous `actions`, which is a NumPy or JAX array."""
    return ((actions >= POLAR_LOW - _BOUNDS_TOLERANCE) & (actions <= POLAR_HIGH + _BOUNDS_TOLERANCE)).all(axis=1)


def quantize_actions(actions: Any, threshold: float, array_module: Any) -> Any:
    """Returns ALE's action number for each row of float32 `actions`. `array_module` is `numpy` or `jax.numpy`."""
    radius, angle, trigger = actions.T
    x_index, y_index = (
        1 + (deflection > threshold) - (deflection < -threshold)
        for deflection in (radius * array_module.cos(angle), radius * array_module.sin(angle))
    )
    return array_module.asarray(ACTIONS_BY_DIRECTION)[x_index, y_index, (trigger > threshold).astype(np.int32)]
