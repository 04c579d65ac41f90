"""EnvPool's results, as result columns of a batch."""

from collections.abc import Callable
from typing import Any

import numpy as np

from vecatari.adapters.envpool.spec import EnvSpec
from vecatari.adapters.envpool.versions import get_behavior, get_missing_names
from vecatari.batch.results import ResultFormat

_STATE_COLUMNS = {
    "env_id": ("env_id", np.int32),
    "players": {"env_id": ("env_id", np.int32)},
    "lives": ("lives", np.int32),
    "reward": "unclipped_reward",
    "terminated": ("console_game_over", np.int32),
    "ram": "ram",
}


def get_state_columns(spec: EnvSpec) -> dict[str, Any]:
    """Returns the entries that the dm_env interface has in its observation."""
    missing_names = get_missing_names(spec.envpool_version)
    return {name: column for name, column in _STATE_COLUMNS.items() if f"info:{name}" not in missing_names}


def create_gym_format(spec: EnvSpec, convert: Callable[[Any, dict[str, Any]], Any]) -> ResultFormat:
    """`convert` gets the info, with the further keys "step_reward", "is_terminated" and "is_truncated"."""
    columns: dict[str, Any] = {"step_reward": "reward", "is_terminated": "terminated", "is_truncated": "truncated"}
    columns |= get_state_columns(spec) | {"elapsed_step": "step_count"}
    config, per_life_results = spec.config, get_behavior(spec.envpool_version).per_life_results
    if not (config.episodic_life and per_life_results):
        return ResultFormat(columns, convert)

    def convert_per_life(observations: Any, info: dict[str, Any]) -> Any:
        life_steps = (info.pop("life_frames") + (config.frame_skip - 1)) // config.frame_skip
        is_hidden = info["is_truncated"] & (life_steps < config.max_episode_steps)
        info["is_terminated"], info["is_truncated"] = (
            info["is_terminated"] | is_hidden,
            info["is_truncated"] ^ is_hidden,
        )
        if "elapsed_step" in per_life_results:
            info["elapsed_step"] = life_steps
        return convert(observations, info)

    return ResultFormat(columns | {"life_frames": "step_frames"}, convert_per_life)
