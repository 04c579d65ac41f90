"""Describes the configuration, the observations and the actions of an EnvPool, without creating its envs."""

from typing import Any, NamedTuple

import gymnasium
import numpy as np

from vecatari.adapters.envpool.config import INT32_BOUNDS, Config, translate_config, validate_config
from vecatari.env import pickled_data
from vecatari.env.drop_in_arguments import convert_argument_errors
from vecatari.hardware.constants import RAM_SIZE
from vecatari.pickling.loader import Picklable, pickle_by_fields

_FLOAT32_BOUNDS = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)  # EnvPool's, although positive.
_PLAYER_AXIS = -1


@pickle_by_fields
class ArraySpec(NamedTuple):
    """The type, shape and bounds of one env's array. An axis of size -1 counts the players, of whom there is one."""

    dtype: np.dtype
    shape: list[int]
    minimum: float
    maximum: float


def _describe_array(dtype: type, shape: list[int], bounds: tuple[float, float]) -> ArraySpec:
    return ArraySpec(np.dtype(dtype), shape, *bounds)


class EnvSpec(Picklable):
    """What `make_spec` returns, and the `spec` of an EnvPool.

    Attributes:
        config: The options, as a named tuple.
        observation_space: One env's Gymnasium space. `gymnasium_observation_space` is the same.
        action_space: One env's Gymnasium space. `gymnasium_action_space` is the same.
        state_array_spec: The type, shape and bounds of each result, by EnvPool's name for it.
        action_array_spec: The same for each input.
        reward_threshold: None.
        gen_config: The class of `config`, whose defaults are those before a task's.
    """

    reward_threshold = None
    gen_config = Config

    @convert_argument_errors()
    def __init__(self, config: Config) -> None:
        self.config = config = validate_config(Config(*config))
        action_count = len(translate_config(config, "auto").action_set)
        shape = [config.stack_num * (1 if config.gray_scale else 3), config.img_height, config.img_width]
        self.observation_space = self.gymnasium_observation_space = gymnasium.spaces.Box(0, 255, shape, np.uint8)
        self.action_space: Any = gymnasium.spaces.Discrete(action_count)
        self.gymnasium_action_space = self.action_space

        integer, flag = _describe_array(np.int32, [], INT32_BOUNDS), _describe_array(bool, [], (False, True))
        player_integer = _describe_array(np.int32, [_PLAYER_AXIS], INT32_BOUNDS)
        reward = _describe_array(np.float32, [_PLAYER_AXIS], _FLOAT32_BOUNDS)
        self.state_array_spec = {
            "info:env_id": integer,
            "info:players.env_id": player_integer,
            "elapsed_step": integer,
            "done": flag,
            "reward": reward,
            "discount": _describe_array(np.float32, [_PLAYER_AXIS], (0.0, 1.0)),
            "step_type": integer,
            "trunc": flag,
            "obs": _describe_array(np.uint8, shape, (0, 255)),
            "info:lives": player_integer,
            "info:reward": reward,
            "info:terminated": _describe_array(np.int32, [_PLAYER_AXIS], (0, 1)),
            "info:ram": _describe_array(np.uint8, [RAM_SIZE], (0, 255)),
        }
        action = _describe_array(np.int32, [_PLAYER_AXIS], (0, action_count - 1))
        self.action_array_spec = {"env_id": integer, "players.env_id": player_integer, "action": action}

    def observation_spec(self) -> Any:
        """Describes the observations of the dm_env interface, which needs the extra `dm`.

        Returns:
            A named tuple of `dm_env.specs`, with the structure of `TimeStep.observation`.
        """
        from vecatari.adapters.envpool.dm_specs import create_observation_spec

        return create_observation_spec(self.state_array_spec)

    def action_spec(self) -> Any:
        """Describes the actions of the dm_env interface, which needs the extra `dm`.

        Returns:
            A `dm_env.specs.DiscreteArray`.
        """
        from vecatari.adapters.envpool.dm_specs import create_action_spec

        return create_action_spec(self.action_array_spec)

    def __repr__(self) -> str:
        return repr(self.config).replace("Config", "AtariEnvSpec", 1)

    def _export_data(self) -> dict[str, Any]:
        return {"config": self.config} | pickled_data.export_rngs(self)

    def _import_data(self, data: dict[str, Any]) -> None:
        EnvSpec.__init__(self, data["config"])
        pickled_data.import_rngs(self, data)
