"""Converts the actions and the env indices of a call as EnvPool does."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from vecatari.batch.action_decoder import DecodedActions, quantize_actions
from vecatari.env.drop_in_arguments import InvalidArgumentError


def split_action_dict(action: Any, env_id: Any) -> tuple[Any, Any]:
    """Returns the actions and the env indices, both of which `action` may hold as a dict."""
    if not isinstance(action, Mapping):
        return action, env_id
    if "action" not in action:
        raise ValueError(f'a dict of actions must have the key "action", got the keys {list(action)}')
    return action["action"], action.get("env_id") if env_id is None else env_id


def convert_to_vector(value: Any) -> np.ndarray:
    """Returns the first item of each row of `value`, cast to an integer. A scalar has one row."""
    array = np.asarray(value)
    if array.dtype.kind not in "iu":
        array = array.astype(np.int32)
    if array.ndim == 1:
        return array
    return array.reshape(len(array), -1)[:, 0] if array.ndim and array.size else array.ravel()


def clip_radius(actions: Any, array_module: Any) -> Any:
    """Returns continuous `actions` with each radius from 0 to 1. `array_module` is `numpy` or `jax.numpy`."""
    return array_module.concatenate([actions[:, :1].clip(0, 1), actions[:, 1:]], axis=1)


def unpack_action(action: Any, env_id: Any, all_env_ids: np.ndarray, threshold: float | None) -> tuple[Any, np.ndarray]:
    """Returns the actions, which are discrete if `threshold` is None, and the env indices. It drops further actions."""
    if type(action) is not np.ndarray:
        action, env_id = split_action_dict(action, env_id)
    env_ids = all_env_ids if env_id is None else convert_to_vector(env_id)
    if threshold is not None:
        return _decode_continuous(np.asarray(action, np.float32), len(env_ids), threshold), env_ids
    actions = convert_to_vector(action)
    return actions[: len(env_ids)] if len(actions) > len(env_ids) else actions, env_ids


def _decode_continuous(actions: np.ndarray, env_count: int, threshold: float) -> DecodedActions:
    if actions.shape[1:] != (3,) or len(actions) < env_count:
        raise InvalidArgumentError(f"continuous actions must have shape {env_count, 3}, got {actions.shape}")
    if not np.isfinite(actions := actions[:env_count]).all():
        raise InvalidArgumentError(f"continuous actions must be finite, got {actions[~np.isfinite(actions)][0]}")
    actions = clip_radius(actions, np)
    return DecodedActions(quantize_actions(actions, threshold, np), actions[:, 0].copy())
