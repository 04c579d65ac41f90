"""Creates EnvPools and their specs from task ids."""

import contextlib
import dataclasses
import importlib
import sys
from collections.abc import Sequence
from typing import Any

import gymnasium
from packaging.version import Version

from vecatari.adapters.envpool.config import build_config
from vecatari.adapters.envpool.gym_api import GymnasiumEnvPool, LegacyGymEnvPool
from vecatari.adapters.envpool.rendering import Renderer
from vecatari.adapters.envpool.spec import EnvSpec
from vecatari.adapters.envpool.versions import find_installed_version, get_behavior, select_version
from vecatari.config import validation
from vecatari.env.drop_in_arguments import convert_argument_errors
from vecatari.games import GAMES

TASK_IDS = {name: "".join(map(str.capitalize, name.split("_"))) + "-v5" for name in sorted(GAMES)}
"""EnvPool's id for each ROM id. It differs from ale-py's spelling in "TicTacToe3d-v5"."""
_OPTIONS_BY_TASK_ID: dict[str, dict[str, Any]] = {task_id: {"task": name} for name, task_id in TASK_IDS.items()}
_FIRST_NEW_GYM_VERSION = Version("0.26")


@convert_argument_errors()
def make(task_id: str, env_type: str, **kwargs: Any) -> Any:
    """Creates Atari envs that behave as those of the installed EnvPool do, or without one as those of EnvPool 1.4.0.

    Args:
        task_id: One of `list_all_envs()`, such as "Pong-v5".
        env_type: "gymnasium", "dm" or "gym". "gym" is the same as "gymnasium", except that it selects the older
            interface, whose `step` has four results, if `gym_reset_return_info` is False or if that EnvPool would. If
            none is installed or selected, it does so if the program has imported a `gym` before 0.26.
        **kwargs: EnvPool's options for Atari and for rendering, vecatari's option `engine`, and `envpool_version`,
            which selects another release to reproduce, from "0.6.0" to "1.4.0".

    Returns:
        An `EnvPool` with the interface that `env_type` selects.

    Raises:
        ValueError: `task_id` or an option is unknown or invalid. It is also of the type that EnvPool raises.
        ImportError: `env_type` is "dm", and the extra `dm` is not installed.
    """
    validation.validate_choice("env_type", env_type, ("gymnasium", "gym", "dm"))
    is_legacy = env_type == "gym" and _selects_legacy_interface(kwargs.get("envpool_version"))
    engine, renderer = kwargs.pop("engine", "auto"), _pop_renderer(kwargs)
    spec = make_spec(task_id, **{"gym_reset_return_info": not is_legacy, **kwargs})
    if env_type == "dm":
        from vecatari.adapters.envpool.dm_api import DMEnvPool

        return DMEnvPool(spec, renderer, engine)
    if not is_legacy and spec.config.gym_reset_return_info:
        return GymnasiumEnvPool(spec, renderer, engine)
    if env_type == "gymnasium":
        raise ValueError('gym_reset_return_info=False needs env_type="gym": Gymnasium\'s reset always returns an info')
    return LegacyGymEnvPool(spec, renderer, engine, (_get_imported_legacy_gym() or gymnasium).spaces)


def make_gymnasium(task_id: str, **kwargs: Any) -> GymnasiumEnvPool:
    """Calls `make` with `env_type="gymnasium"`."""
    return make(task_id, "gymnasium", **kwargs)


def make_gym(task_id: str, **kwargs: Any) -> Any:
    """Calls `make` with `env_type="gym"`."""
    return make(task_id, "gym", **kwargs)


def make_dm(task_id: str, **kwargs: Any) -> Any:
    """Calls `make` with `env_type="dm"`."""
    return make(task_id, "dm", **kwargs)


@convert_argument_errors()
def make_spec(task_id: str, **kwargs: Any) -> EnvSpec:
    """Describes envs without creating them.

    Args:
        task_id: As for `make`.
        **kwargs: EnvPool's options and `envpool_version`, as for `make`.

    Returns:
        The options and the spaces.

    Raises:
        ValueError: As for `make`.
    """
    if not isinstance(task_id, str) or task_id not in _OPTIONS_BY_TASK_ID:
        raise ValueError(f'task_id must be an Atari id from list_all_envs(), such as "Pong-v5", got {task_id!r}')
    _pop_renderer(kwargs)
    version = select_version(kwargs.pop("envpool_version", None))
    defaults = get_behavior(version).defaults if task_id in TASK_IDS.values() else {}
    return EnvSpec(build_config(defaults | _OPTIONS_BY_TASK_ID[task_id] | kwargs, version), version)


def list_all_envs() -> list[str]:
    """Lists EnvPool's Atari tasks. Its other tasks are not available.

    Returns:
        The task ids, such as "Pong-v5".
    """
    return list(_OPTIONS_BY_TASK_ID)


@convert_argument_errors()
def register(
    task_id: str,
    import_path: str,
    spec_cls: str,
    dm_cls: str,
    gymnasium_cls: str,
    aliases: Sequence[str] = (),
    **kwargs: Any,
) -> None:
    """Adds `task_id` and its `aliases` as Atari tasks whose default options are `kwargs`.

    Raises:
        ValueError: An id exists already, or a class is not that of the Atari envs.
    """
    validation.validate_choice("import_path", import_path, ("envpool.atari", f"{__package__}.atari"))
    validation.validate_choice("spec_cls", spec_cls, ["AtariEnvSpec"])
    validation.validate_choice("dm_cls", dm_cls, ["AtariDMEnvPool"])
    validation.validate_choice("gymnasium_cls", gymnasium_cls, ["AtariGymnasiumEnvPool"])
    if existing_ids := _OPTIONS_BY_TASK_ID.keys() & {task_id, *aliases}:
        raise ValueError(f"the task id {min(existing_ids)!r} is registered already")
    _OPTIONS_BY_TASK_ID.update(dict.fromkeys([task_id, *aliases], kwargs))


def _pop_renderer(options: dict[str, Any]) -> Renderer:
    """Removes the options for rendering from `options`, and returns them as a `Renderer`."""
    if options.pop("from_pixels", False):
        raise ValueError("from_pixels must be False: EnvPool has it only for MuJoCo")
    names = [field.name for field in dataclasses.fields(Renderer) if field.name in options]
    return Renderer(**{name: options.pop(name) for name in names})


def _selects_legacy_interface(envpool_version: Any) -> bool:
    """Returns whether "gym" has four results: in the selected or installed EnvPool, or else in the imported `gym`."""
    if envpool_version is not None or find_installed_version():
        if not get_behavior(select_version(envpool_version)).follows_gym:
            return False
        with contextlib.suppress(ImportError):
            importlib.import_module("gym")
    return _get_imported_legacy_gym() is not None


def _get_imported_legacy_gym() -> Any:
    """Returns the module `gym` if it is imported and its `step` has four results, or else None."""
    gym = sys.modules.get("gym")
    return gym if gym is not None and Version(gym.__version__) < _FIRST_NEW_GYM_VERSION else None
