"""The pickle format of the envs: plain data and States, which every later version must be able to read."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from vecatari.batch.interface import Batch
from vecatari.config.batch_spec import BatchSpec, build_batch_spec

PICKLE_VERSION = 1


def serialize_envs(envs: VectorEnv, batch: Batch) -> dict[str, Any]:
    """Returns the pickled form of `envs`, which is a view of `batch`."""
    return {
        "version": PICKLE_VERSION,
        "games": [game.name for game in batch.batch_spec.games],
        "options": batch.batch_spec.options.to_builtin_dict() | {"engine": batch.engine_name},
        **batch.export_progress(),
        **serialize_env_attributes(envs, ("action_space", "single_action_space")),
    }


def serialize_env_attributes(env: Any, space_names: Sequence[str]) -> dict[str, Any]:
    """Returns the `spec` and the random states of a single or vector env and of its spaces `space_names`.

    It stores no `Generator`, because NumPy 1 cannot read NumPy 2's pickle of one.
    """
    data = {
        "samplers": {name: getattr(env, name).np_random.bit_generator.state for name in space_names},
        "spec": env.spec,
    }
    if env._np_random is not None:
        data["np_random"] = {"seed": env._np_random_seed, "state": env._np_random.bit_generator.state}
    return data


def require_pickle_version(data: dict[str, Any]) -> None:
    """Raises ValueError if `data` is in a later version of the format."""
    if data["version"] != PICKLE_VERSION:
        raise ValueError(f"the envs' pickle is of version {data['version']}: upgrade vecatari to read it")


def read_batch_spec(data: dict[str, Any]) -> BatchSpec:
    """Returns the spec of the pickled envs. Raises ValueError for a later version of the format."""
    require_pickle_version(data)
    return build_batch_spec(data["games"], len(data["games"]), "gymnasium", data["options"])


def restore_envs(envs: VectorEnv, batch: Batch, data: dict[str, Any]) -> None:
    """Loads `data` into `envs`, whose `batch` was just created from its spec."""
    stored = data["pending"]
    ended = stored["terminated"] | stored["truncated"]
    game_ended = ended & (stored["final_game_over"] if "final_game_over" in stored else stored.get("game_over", True))
    defaults = dict.fromkeys(("unclipped_reward", "final_unclipped_reward"), stored["reward"])
    pending = defaults | {"ended": ended, "game_ended": game_ended} | stored
    batch.import_progress({"seeds": {}} | data | {"pending": pending})
    restore_env_attributes(envs, data)


def restore_env_attributes(env: Any, data: dict[str, Any]) -> None:
    """Loads the entries of `serialize_env_attributes` from `data` into `env`."""
    for name, state in data["samplers"].items():
        getattr(env, name).np_random.bit_generator.state = state
    env.spec = data["spec"]
    if "np_random" in data:
        seed, state = data["np_random"]["seed"], data["np_random"]["state"]
        bit_generator = getattr(np.random, state["bit_generator"])(None if seed == -1 else seed)
        bit_generator.state = state
        env._np_random, env._np_random_seed = np.random.Generator(bit_generator), seed
