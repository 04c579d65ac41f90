"""Computes EnvPool's info from a batch's result columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

Columns = Mapping[str, Any]
"""For each of COLUMN_NAMES, an array with the rows of one result. Only `astype` and operators are applied to them."""

COLUMN_NAMES = (
    "reward",
    "terminated",
    "truncated",
    "lives",
    "unclipped_reward",
    "console_game_over",
    "ram",
    "step_count",
    "is_first",
    "lives_changed",
)
"""The result columns that EnvPool's interfaces read."""


def build_info(columns: Columns, env_ids: Any) -> dict[str, Any]:
    """Returns new arrays, since `astype` always copies."""
    return {
        "env_id": env_ids.astype(np.int32),
        "players": {"env_id": env_ids.astype(np.int32)},
        "lives": columns["lives"].astype(np.int32),
        "reward": columns["unclipped_reward"].astype(np.float32),
        "terminated": columns["console_game_over"].astype(np.int32),
        "ram": columns["ram"].astype(np.uint8),
        "elapsed_step": columns["step_count"].astype(np.int32),
    }
