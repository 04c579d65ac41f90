"""EnvPool's dm_env interface. It needs the extra `dm`."""

from typing import Any

import dm_env
import numpy as np

from vecatari.adapters.dm_env import encode_step_types
from vecatari.adapters.envpool.dm_specs import Observation, Players
from vecatari.adapters.envpool.info import Columns, build_info
from vecatari.adapters.envpool.pool import EnvPool


class DMEnvPool(EnvPool, dm_env.Environment):
    """`step` and `reset` return a `dm_env.TimeStep` of arrays. Its `observation` has the frames in the field `obs`."""

    def observation_spec(self) -> Any:
        """Describes one env's observations.

        Returns:
            A named tuple of `dm_env.specs`, with the structure of `TimeStep.observation`.
        """
        return self.spec.observation_spec()

    def action_spec(self) -> Any:
        """Describes one env's actions.

        Returns:
            A `dm_env.specs.DiscreteArray`.
        """
        return self.spec.action_spec()

    def _build_step(self, observations: Any, columns: Columns, env_ids: Any) -> Any:
        info, is_last = build_info(columns, env_ids), columns["terminated"] | columns["truncated"]
        del info["elapsed_step"]
        info["players"] = Players(**info["players"])
        is_discount_zero = (
            is_last | columns["lives_changed"] if self.spec.config.zero_discount_on_life_loss else is_last
        )
        return dm_env.TimeStep(
            step_type=encode_step_types(columns["is_first"], is_last),
            reward=columns["reward"].astype(np.float32),
            discount=(~is_discount_zero).astype(np.float32),
            observation=Observation(obs=observations, **info),
        )

    def _convert_to_reset(self, result: Any, return_info: bool) -> Any:
        return result
