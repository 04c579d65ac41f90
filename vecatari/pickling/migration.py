"""Loads the pickles of versions 0.1 and 0.2. No other module knows their module paths, class names or attributes.

Those pickles name a class, and pass its `__setstate__` either a dict of plain data or the instance's attributes.
Immutable values, such as `State` and `Options`, need no conversion while their class has the stored path and fields.
"""

import dataclasses
import pickle
import pkgutil
import sys
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from gymnasium import Space

StoredState = dict[str, Any]

_REMOVED_MODULES = ("vecatari.options", "vecatari.adapters.column_env", "vecatari.env.call_guard")
_REPLACEMENTS = {
    "vecatari.options:Options": "vecatari.config.options:Options",
    "vecatari.options:StepOptions": "vecatari.config.options:StepOptions",
    "vecatari.adapters.column_env:ColumnVectorEnv": "types:SimpleNamespace",
    "vecatari.adapters.common:PendingSeeds": "types:SimpleNamespace",
    "vecatari.env.call_guard:CallGuard": "types:SimpleNamespace",
    # The entry points in the specs of the registered ids.
    "vecatari.env:_refuse_single_env": "vecatari:AtariEnvFactory",
    "vecatari.env:make_registered_env": "vecatari:AtariEnvFactory",
}
"""What each name that no longer exists resolves to. A `SimpleNamespace` takes the stored state as its attributes."""


def install_old_names() -> None:
    """Defines the keys of `_REPLACEMENTS` in the removed modules, and in the modules that have been imported.

    A module that `import vecatari` does not import calls it again.
    """
    for module_name in _REMOVED_MODULES:
        sys.modules.setdefault(module_name, ModuleType(module_name))
    for old_path, new_path in _REPLACEMENTS.items():
        module_name, name = old_path.split(":")
        if module_name in sys.modules:
            setattr(sys.modules[module_name], name, pkgutil.resolve_name(new_path))


def import_old_state(instance: Any, kind: str, state: StoredState | bytes) -> StoredState:
    """Initializes the new `instance` of `kind` from `state`, and returns the attributes that remain to be set."""
    attributes = pickle.loads(state) if isinstance(state, bytes) else dict(state)  # Bytes come from a signal handler.
    _IMPORTERS[kind](instance, attributes)
    for name, space in list(attributes.items()):
        if isinstance(space, Space) and space == vars(instance).get(name):  # The program has not replaced it.
            vars(instance)[name]._np_random = attributes.pop(name)._np_random
    return attributes


def _import_plain_data(instance: Any, state: StoredState) -> None:
    """These pickles hold no attribute but `spec`."""
    instance._import_data(_upgrade_progress(state) if "pending" in state else state)
    for key in state.keys() - {"spec"}:
        del state[key]


def _upgrade_progress(data: StoredState) -> StoredState:
    """Adds what `Batch.import_progress` needs. Version 0.1 lacks the unclipped reward, so the reward replaces it."""
    stored = data["pending"]
    ended = stored["terminated"] | stored["truncated"]
    game_ended = ended & stored.get("final_game_over", stored.get("game_over", True))
    pending = dict.fromkeys(("unclipped_reward", "final_unclipped_reward"), stored["reward"])
    return data | {"seeds": {}, "pending": pending | {"ended": ended, "game_ended": game_ended} | stored}


def _import_ale_py(envs: Any, state: StoredState) -> None:
    envs._import_data(_upgrade_progress(state.pop("_envs").__dict__))


def _import_envpool(pool: Any, state: StoredState) -> None:
    data = _upgrade_progress(state.pop("_envs").__dict__)
    rendering = dataclasses.asdict(state.pop("_renderer"))
    pool._import_data(data | {"spec": state["spec"], "rendering": rendering, "samplers": {}})
    pool._batch.defer_seeds(list(map(state.pop("_unused_seeds").get, range(len(pool)))))
    del state["_all_ids_bytes"]


def _import_envpool_spec(spec: Any, state: StoredState) -> None:
    spec._import_data({"config": state["config"], "envpool_version": "1.2.5", "samplers": {}})


def _import_adapter(adapter: Any, state: StoredState, **data: Any) -> None:
    """Imports an adapter whose attribute `batch` is a vector env."""
    seeds = _pop_seeds(state)._seeds
    adapter._import_data({"envs": state.pop("batch"), **data})
    adapter._batch.defer_seeds(seeds)


def _pop_seeds(state: StoredState) -> SimpleNamespace:
    return state.pop("_pending_seeds" if "_pending_seeds" in state else "_pending")


def _import_dm_env(env: Any, state: StoredState) -> None:
    _import_adapter(env, state, discount=state.pop("_discount"))


def _import_tianshou(envs: Any, state: StoredState) -> None:
    del state["_all_indices" if "_all_indices" in state else "_all"]
    _import_adapter(envs, state)


def _import_sb3(envs: Any, state: StoredState, **data: Any) -> None:
    if "_pending" in state:  # Version 0.1 reported every game's statistics without the option.
        for old_name, name in ("_pending", "_pending_seeds"), ("_start", "_start_time"), ("_log", "_monitor_writer"):
            state[name] = state.pop(old_name)
        _enable_statistics(state["batch"])
    del state["_seeds"]
    data |= {name: state.pop(f"_{name}") for name in ("actions", "start_time", "monitor_writer")}
    _import_adapter(envs, state, reset_seeds=state["_pending_seeds"]._seeds, samplers={}, **data)


def _enable_statistics(envs: Any) -> None:
    data = envs._export_data()
    data["options"]["record_episode_statistics"] = True
    envs.close()
    envs._import_data(data)


def _import_sb3_atari_env(envs: Any, state: StoredState) -> None:
    info = state.pop("_latest_info") or {}
    has_stepped = np.full(state["num_envs"], bool(info))
    if "final_info" in info:
        has_stepped &= ~(info["_final_info"] & info["final_info"]["game_over"])
    del state["_has_fire_reset"]
    data = {name: state.pop(f"_{name}") for name in ("info_keywords", "has_double_rewards", "env_writers")}
    _import_sb3(envs, state, has_stepped=has_stepped, **data)


def _import_preprocess(wrapper: Any, state: StoredState) -> None:
    data = {name: state.pop(f"_{name}") for name in ("uses_render", "next_skip", "was_reset", "ended", "needs_reset")}
    stacks = state.pop("_stacks")
    data |= {"image_shape": stacks._image_shape, "stacks": stacks.__getstate__(), "is_interrupted": False}
    data |= {"inner_mode": state.pop("_inner_mode").value, "skip_rng": state.pop("_skip_rng").bit_generator.state}
    wrapper._import_data(data | {"envs": state["env"], "options": state["options"]})
    stacks.close()
    del state["_guard"], state["_observations"]


def _import_record_frames(wrapper: Any, state: StoredState) -> None:
    wrapper._import_data({"envs": state["env"], "folder": state["folder"], "frame_counts": state.pop("_frame_counts")})
    del state["_guard"], state["_env_indices"]


_IMPORTERS: dict[str, Callable[[Any, StoredState], None]] = {
    **dict.fromkeys(("vector_env", "rllib", "sharded_env", "torch", "single_env", "ale_interface"), _import_plain_data),
    **dict.fromkeys(("envpool_gymnasium", "envpool_gym", "envpool_dm"), _import_envpool),
    **dict.fromkeys(("dm_env", "dm_env_single"), _import_dm_env),
    "envpool_spec": _import_envpool_spec,
    "ale_py": _import_ale_py,
    "sb3": _import_sb3,
    "sb3_atari_env": _import_sb3_atari_env,
    "tianshou": _import_tianshou,
    "torchrl": _import_adapter,
    "preprocess": _import_preprocess,
    "record_frames": _import_record_frames,
}
