"""EnvPool's dict of actions, which its methods and its JAX functions take."""

from collections.abc import Mapping
from typing import Any


def split_action_dict(action: Any, env_id: Any) -> tuple[Any, Any]:
    """Returns the actions and the env indices, both of which `action` may hold as a dict."""
    if not isinstance(action, Mapping):
        return action, env_id
    if "action" not in action:
        raise ValueError(f'a dict of actions must have the key "action", got the keys {list(action)}')
    return action["action"], action.get("env_id") if env_id is None else env_id
