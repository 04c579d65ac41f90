"""EnvPool's results, as result columns of a batch."""

import numpy as np

STATE_COLUMNS = {
    "env_id": ("env_id", np.int32),
    "players": {"env_id": ("env_id", np.int32)},
    "lives": ("lives", np.int32),
    "reward": "unclipped_reward",
    "terminated": ("console_game_over", np.int32),
    "ram": "ram",
}
"""The entries that the dm_env interface returns in its observation."""

INFO_COLUMNS = STATE_COLUMNS | {"elapsed_step": "step_count"}
