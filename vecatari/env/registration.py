"""Registers ids with Gymnasium for each game, for both `gymnasium.make` and `gymnasium.make_vec`."""

import dataclasses
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from vecatari.config.options import Options
from vecatari.env.gymnasium_compat import VECTOR_ENTRY_POINT
from vecatari.env.single_env import AtariEnv
from vecatari.games import GAMES, find_game, get_title

ID_ENTRY_POINT = "vecatari:AtariEnvFactory"
"""rl-baselines3-zoo applies its Atari settings only if the entry point contains "AtariEnv". Stored specs name it."""
CLASS_ENTRY_POINT = "vecatari:AtariEnv"
ALE_ENTRY_POINTS = ("ale_py.env:AtariEnv", "shimmy.atari_env:AtariEnv")  # Shimmy registers the ids of ale-py 0.8.

_ID_SUFFIXES = ("-v5", "-v4", "-v0", "NoFrameskip-v4", "NoFrameskip-v0")


def register_envs() -> None:
    """Adds the specs directly, because `gymnasium.register` scans the whole registry for each one."""
    for name in GAMES:
        for suffix in _ID_SUFFIXES:
            game_id = get_title(name) + suffix
            spec = EnvSpec(
                f"vecatari/{game_id}", ID_ENTRY_POINT, kwargs={"game": game_id}, vector_entry_point=VECTOR_ENTRY_POINT
            )
            gymnasium.registry[spec.id] = spec


def replace_ale_envs() -> None:
    """Makes `gymnasium.make` return vecatari's `AtariEnv` for ale-py's ids, such as "ALE/Pong-v5", in this process.

    It is for libraries that create the env themselves or parse its id. ale-py's vector env is not replaced.
    """
    for env_id, spec in gymnasium.registry.items():
        if spec.entry_point in ALE_ENTRY_POINTS:
            gymnasium.registry[env_id] = dataclasses.replace(spec, entry_point=CLASS_ENTRY_POINT)


def get_id_arguments(game_id: str) -> dict[str, Any]:
    """Returns the arguments of `AtariEnv` with which ale-py registers `game_id`, such as "PongNoFrameskip-v4".

    A spec cannot hold them, because its `kwargs` would also override the preset of the vector env.
    """
    request = find_game(game_id)
    arguments = {
        "game": request.name,
        "frameskip": request.frameskip,
        "repeat_action_probability": request.repeat_action_probability,
        "max_num_frames_per_episode": Options.max_num_frames_per_episode,
    }
    return {name: value for name, value in arguments.items() if value is not None}


def make_registered_env(game: str, **arguments: Any) -> AtariEnv:
    """The entry point of `gymnasium.make`. `arguments` override those that the id `game` implies."""
    return AtariEnv(**get_id_arguments(game) | arguments)


vars(make_registered_env)["metadata"] = AtariEnv.metadata  # `gymnasium.make` reads the entry point's render modes.
