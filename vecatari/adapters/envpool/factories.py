"""Creates EnvPools and their specs from task ids."""

import dataclasses
import sys
from typing import Any

import gymnasium

from vecatari.adapters.envpool.config import build_config
from vecatari.adapters.envpool.gym_api import GymnasiumEnvPool, LegacyGymEnvPool
from vecatari.adapters.envpool.rendering import Renderer
from vecatari.adapters.envpool.spec import EnvSpec
from vecatari.config import validation
from vecatari.games import GAMES

TASK_IDS = {name: "".join(map(str.capitalize, name.split("_"))) + "-v5" for name in sorted(GAMES)}
"""EnvPool's id for each ROM id. It differs from ale-py's spelling in "TicTacToe3d-v5"."""
_GAMES_BY_TASK_ID = {task_id: name for name, task_id in TASK_IDS.items()}
_FIRST_NEW_GYM_VERSION = (0, 26)


def make(task_id: str, env_type: str, **kwargs: Any) -> Any:
    """Creates Atari envs that behave as those of EnvPool 1.2.5 do.

    Args:
        task_id: One of `list_all_envs()`, such as "Pong-v5".
        env_type: "gymnasium", "dm" or "gym". "gym" selects the older interface, whose `step` has four results, if the
            program has imported a version of `gym` before 0.26, or if `gym_reset_return_info` is False. Otherwise it
            is the same as "gymnasium".
        **kwargs: EnvPool's options for Atari and for rendering, and vecatari's option `engine`.

    Returns:
        An `EnvPool` with the interface that `env_type` selects.

    Raises:
        TypeError: An option is unknown or has the wrong type.
        ValueError: `task_id` is unknown, or an option's value is invalid.
        ImportError: `env_type` is "dm", and the extra `dm` is not installed.
    """
    validation.validate_choice("env_type", env_type, ("gymnasium", "gym", "dm"))
    legacy_gym = _find_legacy_gym() if env_type == "gym" else None
    engine, renderer = kwargs.pop("engine", "auto"), _pop_renderer(kwargs)
    spec = make_spec(task_id, **{"gym_reset_return_info": legacy_gym is None, **kwargs})
    if env_type == "dm":
        from vecatari.adapters.envpool.dm_api import DMEnvPool

        return DMEnvPool(spec, renderer, engine)
    if legacy_gym is None and spec.config.gym_reset_return_info:
        return GymnasiumEnvPool(spec, renderer, engine)
    if env_type == "gymnasium":
        raise ValueError('gym_reset_return_info=False needs env_type="gym": Gymnasium\'s reset always returns an info')
    return LegacyGymEnvPool(spec, renderer, engine, (legacy_gym or gymnasium).spaces)


def make_gymnasium(task_id: str, **kwargs: Any) -> GymnasiumEnvPool:
    """Calls `make` with `env_type="gymnasium"`."""
    return make(task_id, "gymnasium", **kwargs)


def make_gym(task_id: str, **kwargs: Any) -> Any:
    """Calls `make` with `env_type="gym"`."""
    return make(task_id, "gym", **kwargs)


def make_dm(task_id: str, **kwargs: Any) -> Any:
    """Calls `make` with `env_type="dm"`."""
    return make(task_id, "dm", **kwargs)


def make_spec(task_id: str, **kwargs: Any) -> EnvSpec:
    """Describes envs without creating them.

    Args:
        task_id: As for `make`.
        **kwargs: EnvPool's options, as for `make`.

    Returns:
        The options and the spaces.

    Raises:
        TypeError: An option is unknown or has the wrong type.
        ValueError: `task_id` is unknown, or an option's value is invalid.
    """
    if not isinstance(task_id, str) or task_id not in _GAMES_BY_TASK_ID:
        raise ValueError(f'task_id must be an Atari id from list_all_envs(), such as "Pong-v5", got {task_id!r}')
    _pop_renderer(kwargs)
    return EnvSpec(build_config({"task": _GAMES_BY_TASK_ID[task_id], **kwargs}))


def list_all_envs() -> list[str]:
    """Lists EnvPool's Atari tasks. Its other tasks are not available.

    Returns:
        The task ids, such as "Pong-v5".
    """
    return list(_GAMES_BY_TASK_ID)


def _pop_renderer(options: dict[str, Any]) -> Renderer:
    """Removes the options for rendering from `options`, and returns them as a `Renderer`."""
    if options.pop("from_pixels", False):
        raise ValueError("from_pixels must be False: EnvPool has it only for MuJoCo")
    names = [field.name for field in dataclasses.fields(Renderer) if field.name in options]
    return Renderer(**{name: options.pop(name) for name in names})


def _find_legacy_gym() -> Any:
    """Returns the module `gym` if the program has imported a version whose `step` has four results, or else None."""
    gym = sys.modules.get("gym")
    if gym is None:
        return None
    return gym if tuple(map(int, gym.__version__.split(".")[:2])) < _FIRST_NEW_GYM_VERSION else None
