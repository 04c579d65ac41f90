"""EnvPool's dm_env interface. It needs the extra `dm`."""

from typing import Any

import dm_env
import numpy as np

from vecatari.adapters.dm_env import encode_step_types
from vecatari.adapters.envpool.dm_specs import Players, create_observation
from vecatari.adapters.envpool.info import get_state_columns
from vecatari.adapters.envpool.pool import EnvPool
from vecatari.adapters.envpool.versions import get_behavior
from vecatari.batch.results import ResultFormat


def _convert_step(observations: Any, columns: dict[str, Any]) -> dm_env.TimeStep:
    state, is_last = columns["state"], columns["ended"]
    is_discount_zero = columns["is_final"] | columns.get("is_life_lost", False)
    return dm_env.TimeStep(
        step_type=encode_step_types(columns["is_first"], is_last),
        reward=columns["reward"],
        discount=(~is_discount_zero).astype(np.float32),
        observation=create_observation(state | {"obs": observations, "players": Players(**state["players"])}),
    )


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
            A `dm_env.specs.DiscreteArray`, or with `continuous` a `BoundedArray`.
        """
        return self.spec.action_spec()

    def _create_result_format(self) -> ResultFormat:
        columns = {"state": get_state_columns(self.spec), "reward": "reward", "ended": "ended", "is_first": "is_first"}
        columns["is_final"], life_loss_column = get_behavior(self.spec.envpool_version).discount_columns
        if self.spec.config.zero_discount_on_life_loss:
            columns["is_life_lost"] = life_loss_column
        return ResultFormat(columns, _convert_step)

    def _convert_to_reset(self, result: Any, return_info: bool) -> Any:
        return result
