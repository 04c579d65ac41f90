"""Every object pickles as a call of `load_pickled` with a kind, a format version and plain data.

Plain data consists of builtins, NumPy arrays, objects of the kinds below, and objects of other libraries. The kinds and
the keys of their data are stored, so changing one needs a new `PICKLE_VERSION` and a conversion in `migration`.
"""

import functools
import inspect
import pkgutil
from collections.abc import Callable
from typing import Any

from vecatari.pickling import migration

PICKLE_VERSION = 2

CLASS_PATHS = {
    "state": "vecatari.snapshots.state:State",
    "options": "vecatari.config.options:Options",
    "step_options": "vecatari.config.options:StepOptions",
    "evaluation_result": "vecatari.evaluation.result:EvaluationResult",
    "arrays_by_game": "vecatari.evaluation.result:ArraysByGame",
    "vector_env": "vecatari.env.vector_env:AtariVectorEnv",
    "autoreset_mode": "vecatari.env.gymnasium_compat:AutoresetMode",
    "single_env": "vecatari.env.single_env:AtariEnv",
    "ale_interface": "vecatari.env.ale_interface:ALEInterface",
    "ale_state": "vecatari.env.ale_state:ALEState",
    "preprocess": "vecatari.wrappers.preprocess:Preprocess",
    "record_frames": "vecatari.wrappers.record:RecordFrames",
    "ale_py": "vecatari.adapters.ale_py:AtariVectorEnv",
    "dm_env": "vecatari.adapters.dm_env:BatchedEnvironment",
    "dm_env_single": "vecatari.adapters.dm_env:SingleEnvironment",
    "envpool_gymnasium": "vecatari.adapters.envpool.gym_api:GymnasiumEnvPool",
    "envpool_gym": "vecatari.adapters.envpool.gym_api:LegacyGymEnvPool",
    "envpool_dm": "vecatari.adapters.envpool.dm_api:DMEnvPool",
    "envpool_spec": "vecatari.adapters.envpool.spec:EnvSpec",
    "envpool_array_spec": "vecatari.adapters.envpool.spec:ArraySpec",
    "envpool_config": "vecatari.adapters.envpool.config:Config",
    "envpool_field_subset": "vecatari.adapters.envpool.field_subsets:FieldSubset",
    "envpool_observation": "vecatari.adapters.envpool.dm_specs:Observation",
    "envpool_players": "vecatari.adapters.envpool.dm_specs:Players",
    "rllib": "vecatari.adapters.rllib:RunnerEnv",
    "sb3": "vecatari.adapters.sb3.vec_env:AtariVecEnv",
    "sb3_atari_env": "vecatari.adapters.sb3.atari_env:UnstackedVecEnv",
    "sharded_env": "vecatari.adapters.ray.env:ShardedVectorEnv",
    "tianshou": "vecatari.adapters.tianshou:AtariTianshouEnv",
    "torch": "vecatari.adapters.torch.env:TorchVectorEnv",
    "torchrl": "vecatari.adapters.torchrl:AtariTorchRLEnv",
}
"""The class of each kind. Loading imports only the class that a pickle needs."""

_KINDS_BY_PATH = {path: kind for kind, path in CLASS_PATHS.items()}

Reduction = tuple[Any, ...]
"""The result of `__reduce__`."""


def load_pickled(kind: str, version: int, data: dict[str, Any], subclass: type | None = None) -> Any:
    """Rebuilds an object. `pickle` and `copy` call it, and it is the only name of vecatari that a pickle stores.

    Args:
        kind: The kind of object, such as "vector_env".
        version: The version of the format of `data`.
        data: The object's contents.
        subclass: The object's class, if it is a program's subclass of the class of `kind`.

    Returns:
        The object.

    Raises:
        ValueError: A later version of vecatari wrote the pickle.
    """
    if version != PICKLE_VERSION or kind not in CLASS_PATHS:
        raise ValueError(f"cannot read a pickle of kind {kind!r} in format version {version}: upgrade vecatari")
    object_type: Any = subclass or _import_class(kind)
    if issubclass(object_type, Picklable):
        instance = object_type.__new__(object_type)
        instance._import_data(data)
        return instance
    return getattr(object_type, "from_bytes", object_type)(**data)


load_pickled.__module__ = "vecatari"


def reduce_to_loader(object_type: type, data: dict[str, Any]) -> Reduction:
    """Implements `__reduce__`. For an immutable value, `data` has the arguments of `from_bytes` or the constructor."""
    kind, base_type = find_kind(object_type)
    return load_pickled, (kind, PICKLE_VERSION, data, None if object_type is base_type else object_type)


def pickle_by_fields(tuple_type: Any) -> Any:
    """Decorates a `NamedTuple` in `CLASS_PATHS`."""
    tuple_type.__reduce__ = lambda instance: reduce_to_loader(type(instance), instance._asdict())
    return tuple_type


def find_kind(object_type: type) -> tuple[str, Any]:
    """Returns the kind of `object_type`, and its nearest base class in `CLASS_PATHS`, which may be itself."""
    for base_type in object_type.__mro__:
        if kind := _KINDS_BY_PATH.get(_get_class_path(base_type)):
            return kind, base_type
    raise TypeError(f"cannot pickle {object_type.__name__}: neither it nor a base class is in CLASS_PATHS")


class Picklable:
    """The base of the mutable classes in `CLASS_PATHS`, which implement `_export_data` and `_import_data`.

    The data holds what the class itself needs. The attributes that a program, a wrapper or a subclass has added or
    replaced since `__init__` are the pickle's state, which may refer back to the object.
    """

    _initial_attributes: dict[str, Any]
    """The attributes that `__init__` set, with the values of the public ones."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if _get_class_path(cls) in _KINDS_BY_PATH:
            for name in ("__init__", "_import_data"):
                setattr(cls, name, _record_initial_attributes(getattr(cls, name)))

    def __reduce__(self) -> Reduction:
        return *reduce_to_loader(type(self), self._export_data()), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        base_type, initial = find_kind(type(self))[1], self._initial_attributes
        own_names = {"_initial_attributes", *initial, *dir(base_type), *inspect.get_annotations(base_type)}

        def is_stored(name: str, value: Any) -> bool:
            if not _is_public(base_type, name):
                return name not in own_names
            return name not in initial or value is not initial[name] or isinstance(value, dict)  # Such as `metadata`.

        return {name: value for name, value in vars(self).items() if is_stored(name, value)}

    def __setstate__(self, state: Any) -> None:
        if "_initial_attributes" not in vars(self):  # The pickle did not call `load_pickled`.
            state = migration.import_old_state(self, find_kind(type(self))[0], state)
        vars(self).update(state)

    def _export_data(self) -> dict[str, Any]:
        """Returns the object's contents as plain data."""
        raise NotImplementedError

    def _import_data(self, data: dict[str, Any]) -> None:
        """Initializes the object from the result of `_export_data`, without the `__init__` of a program's subclass."""
        raise NotImplementedError


def _record_initial_attributes(initialize: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(initialize)
    def initialize_and_record(self: Picklable, *arguments: Any, **keywords: Any) -> None:
        attributes = vars(self)
        subclass_names = attributes.keys() - attributes.get("_initial_attributes", {}).keys()
        initialize(self, *arguments, **keywords)
        attributes["_initial_attributes"] = {
            name: value if _is_public(type(self), name) else None
            for name, value in attributes.items()
            if name not in subclass_names
        }

    return initialize_and_record


def _is_public(object_type: type, name: str) -> bool:
    """An attribute such as `_action_space` of a `VectorWrapper` is public, because it backs a writable property."""
    if not name.startswith("_"):
        return True
    return not hasattr(object_type, name) and getattr(getattr(object_type, name[1:], None), "fset", None) is not None


def _get_class_path(object_type: type) -> str:
    return f"{object_type.__module__}:{object_type.__qualname__}"


@functools.cache
def _import_class(kind: str) -> type:
    return pkgutil.resolve_name(CLASS_PATHS[kind])
