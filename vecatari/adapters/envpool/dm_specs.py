"""The structure of the dm_env interface's observations, and their `dm_env.specs`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from dm_env import specs

from vecatari.pickling.loader import pickle_by_fields


@pickle_by_fields
class Players(NamedTuple):
    env_id: Any


@pickle_by_fields
class Observation(NamedTuple):
    """`TimeStep.observation`: the frames in `obs`, and the entries of the other interfaces' info."""

    env_id: Any
    players: Players
    obs: Any
    lives: Any
    reward: Any
    terminated: Any
    ram: Any


def create_observation_spec(array_specs: Mapping[str, Any]) -> Observation:
    """Converts `EnvSpec.state_array_spec`."""

    def convert_spec(name: str) -> specs.Array:
        spec = array_specs["obs" if name == "obs" else f"info:{name}"]
        shape = [size for size in spec.shape if size >= 0]
        return specs.BoundedArray(shape, spec.dtype, spec.minimum, spec.maximum, name)

    fields = {name: convert_spec(name) for name in ("env_id", "obs", "lives", "reward", "ram")}
    return Observation(
        players=Players(fields["env_id"]), terminated=specs.DiscreteArray(2, name="terminated"), **fields
    )


def create_action_spec(array_specs: Mapping[str, Any]) -> specs.DiscreteArray:
    """Converts `EnvSpec.action_array_spec`."""
    return specs.DiscreteArray(array_specs["action"].maximum + 1, name="action")
