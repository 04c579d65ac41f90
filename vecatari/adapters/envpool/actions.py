"""Converts the actions and the env indices of a call as EnvPool does."""

from collections.abc import Mapping
from typing import Any

import numpy as np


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


def unpack_action(action: Any, env_id: Any, all_env_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the actions and the env indices as integer vectors. It drops the actions beyond the last index."""
    if type(action) is not np.ndarray:
        action, env_id = split_action_dict(action, env_id)
    actions, env_ids = convert_to_vector(action), all_env_ids if env_id is None else convert_to_vector(env_id)
    return actions[: len(env_ids)] if len(actions) > len(env_ids) else actions, env_ids
