"""The structure of the dm_env interface's observations, and their `dm_env.specs`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from dm_env import specs

from vecatari.adapters.envpool.field_subsets import FieldSubset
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


def create_observation(values: dict[str, Any]) -> Any:
    """Returns an `Observation` without the fields that `values` lacks, as an older EnvPool does."""
    if len(values) == len(Observation._fields):
        return Observation(**values)
    return FieldSubset("Observation", {name: values[name] for name in Observation._fields if name in values})


def create_observation_spec(array_specs: Mapping[str, Any]) -> Any:
    """Converts `EnvSpec.state_array_spec`."""
    keys = {name: "obs" if name == "obs" else f"info:{name}" for name in Observation._fields}
    fields = {name: _convert_spec(array_specs[key], name) for name, key in keys.items() if key in array_specs}
    return create_observation(fields | {"players": Players(fields["env_id"])})


def create_action_spec(array_specs: Mapping[str, Any]) -> specs.Array:
    """Converts `EnvSpec.action_array_spec`."""
    return _convert_spec(array_specs["action"], "action")


def _convert_spec(spec: Any, name: str) -> specs.Array:
    shape = [size for size in spec.shape if size >= 0]
    if not shape and spec.minimum == 0:
        return specs.DiscreteArray(spec.maximum + 1, name=name)
    return specs.BoundedArray(shape, spec.dtype, spec.minimum, spec.maximum, name)
