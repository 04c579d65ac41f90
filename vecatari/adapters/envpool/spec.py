"""Describes the configuration, the observations and the actions of an EnvPool, without creating its envs."""

from typing import Any, NamedTuple

import gymnasium
import numpy as np

from vecatari.adapters.envpool.config import INT32_BOUNDS, Config, list_option_names, translate_config, validate_config
from vecatari.adapters.envpool.field_subsets import FieldSubset
from vecatari.adapters.envpool.versions import get_missing_names, select_version
from vecatari.batch.action_decoder import POLAR_HIGH, POLAR_LOW
from vecatari.env import pickled_data
from vecatari.env.drop_in_arguments import convert_argument_errors
from vecatari.env.spaces import make_action_space
from vecatari.hardware.constants import RAM_SIZE
from vecatari.pickling.loader import Picklable, pickle_by_fields

_FLOAT32_BOUNDS = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)  # EnvPool's, although positive.
_PLAYER_AXIS = -1


@pickle_by_fields
class ArraySpec(NamedTuple):
    """The type, shape and bounds of one env's array. An axis of size -1 counts the players, of whom there is one."""

    dtype: np.dtype
    shape: list[int]
    minimum: Any
    maximum: Any


def _describe_array(dtype: type, shape: list[int], bounds: tuple[Any, Any]) -> ArraySpec:
    return ArraySpec(np.dtype(dtype), shape, *bounds)


class EnvSpec(Picklable):
    """What `make_spec` returns, and the `spec` of an EnvPool.

    Attributes:
        envpool_version: The release of EnvPool that the envs reproduce.
        config: The options of that release, as a named tuple.
        observation_space: One env's Gymnasium space. `gymnasium_observation_space` is the same.
        action_space: One env's Gymnasium space. `gymnasium_action_space` is the same.
        state_array_spec: The type, shape and bounds of each result, by EnvPool's name for it.
        action_array_spec: The same for each input.
        reward_threshold: None.
        gen_config: Creates a `config` with the options of all releases, whose defaults are those before a task's.
    """

    reward_threshold = None
    gen_config = Config

    @convert_argument_errors()
    def __init__(self, config: Any, envpool_version: str | None = None) -> None:
        self.envpool_version = version = select_version(envpool_version)
        option_names = list_option_names(version)
        values = dict(zip(getattr(config, "_fields", option_names), config, strict=True))
        full_config = validate_config(Config(**values), version)
        self.config: Any = FieldSubset("Config", {name: getattr(full_config, name) for name in option_names})
        config = Config(**self.config._asdict())
        action_count = len(translate_config(config, version, "auto").action_set)
        shape = [config.stack_num * (1 if config.gray_scale else 3), config.img_height, config.img_width]
        self.observation_space = self.gymnasium_observation_space = gymnasium.spaces.Box(0, 255, shape, np.uint8)
        self.action_space: Any = make_action_space(action_count, config.continuous)
        self.gymnasium_action_space = self.action_space

        integer, flag = _describe_array(np.int32, [], INT32_BOUNDS), _describe_array(bool, [], (False, True))
        player_integer = _describe_array(np.int32, [_PLAYER_AXIS], INT32_BOUNDS)
        reward = _describe_array(np.float32, [_PLAYER_AXIS], _FLOAT32_BOUNDS)
        array_specs = {
            "info:env_id": integer,
            "info:players.env_id": player_integer,
            "elapsed_step": integer,
            "done": flag,
            "reward": reward,
            "discount": _describe_array(np.float32, [_PLAYER_AXIS], (0.0, 1.0)),
            "step_type": integer,
            "trunc": flag,
            "terminated": flag,
            "obs": _describe_array(np.uint8, shape, (0, 255)),
            "info:lives": player_integer,
            "info:reward": reward,
            "info:terminated": _describe_array(np.int32, [_PLAYER_AXIS], (0, 1)),
            "info:ram": _describe_array(np.uint8, [RAM_SIZE], (0, 255)),
        }
        missing_names = get_missing_names(version)
        self.state_array_spec = {name: spec for name, spec in array_specs.items() if name not in missing_names}
        action = _describe_array(np.int32, [_PLAYER_AXIS], (0, action_count - 1))
        if config.continuous:
            action = _describe_array(np.float32, [3], (POLAR_LOW.copy(), POLAR_HIGH.copy()))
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
            A `dm_env.specs.DiscreteArray`, or with `continuous` a `BoundedArray`.
        """
        from vecatari.adapters.envpool.dm_specs import create_action_spec

        return create_action_spec(self.action_array_spec)

    def __repr__(self) -> str:
        return repr(self.config).replace("Config", "AtariEnvSpec", 1)

    def _export_data(self) -> dict[str, Any]:
        return {"config": self.config, "envpool_version": self.envpool_version} | pickled_data.export_rngs(self)

    def _import_data(self, data: dict[str, Any]) -> None:
        EnvSpec.__init__(self, data["config"], data["envpool_version"])
        pickled_data.import_rngs(self, data)
