"""EnvPool's dm_env interface. It needs the extra `dm`."""

from typing import Any

import dm_env
import numpy as np

from vecatari.adapters.dm_env import encode_step_types
from vecatari.adapters.envpool.dm_specs import Observation, Players
from vecatari.adapters.envpool.info import STATE_COLUMNS
from vecatari.adapters.envpool.pool import EnvPool
from vecatari.batch.results import ResultFormat


def _convert_step(observations: Any, columns: dict[str, Any]) -> dm_env.TimeStep:
    state, is_last = columns["state"], columns["ended"]
    is_discount_zero = is_last | columns["lives_changed"] if "lives_changed" in columns else is_last
    return dm_env.TimeStep(
        step_type=encode_step_types(columns["is_first"], is_last),
        reward=columns["reward"],
        discount=(~is_discount_zero).astype(np.float32),
        observation=Observation(obs=observations, **state | {"players": Players(**state["players"])}),
    )


_COLUMNS = {"state": STATE_COLUMNS, "reward": "reward", "ended": "ended", "is_first": "is_first"}
_FORMAT = ResultFormat(_COLUMNS, _convert_step)
_LIFE_LOSS_FORMAT = ResultFormat(_COLUMNS | {"lives_changed": "lives_changed"}, _convert_step)


class DMEnvPool(EnvPool, dm_env.Environment):
    """`step` and `reset` return a `dm_env.TimeStep` of arrays. Its `observation` has the frames in the field `obs`."""

    @property
    def result_format(self) -> ResultFormat:  # type: ignore[override]
        return _LIFE_LOSS_FORMAT if self.spec.config.zero_discount_on_life_loss else _FORMAT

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

    def _convert_to_reset(self, result: Any, return_info: bool) -> Any:
        return result
