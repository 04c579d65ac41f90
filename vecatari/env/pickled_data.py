"""The entries that the pickles of several kinds of env share: a batch, and the states of random number generators."""

from typing import Any

import numpy as np
from gymnasium import Space

from vecatari.batch.interface import Batch
from vecatari.config.batch_spec import BatchSpec, build_batch_spec
from vecatari.env.gymnasium_compat import get_np_random_seed


def export_batch(batch: Batch) -> dict[str, Any]:
    """Returns the entries for `read_batch_spec` and `Batch.import_progress`."""
    return {
        "games": [game.name for game in batch.batch_spec.games],
        "options": batch.batch_spec.options.to_builtin_dict() | {"engine": batch.engine_name},
        **batch.export_progress(),
    }


def read_batch_spec(data: dict[str, Any]) -> BatchSpec:
    return build_batch_spec(data["games"], len(data["games"]), "gymnasium", data["options"])


def export_rngs(env: Any) -> dict[str, Any]:
    """Returns the random states of `env` and its spaces. NumPy 1 cannot read NumPy 2's pickle of a `Generator`."""
    spaces = {name: value for name, value in env._initial_attributes.items() if isinstance(value, Space)}
    data: dict[str, Any] = {"samplers": {name: space.np_random.bit_generator.state for name, space in spaces.items()}}
    if vars(env).get("_np_random") is not None:
        data["np_random"] = {"seed": get_np_random_seed(env), "state": env._np_random.bit_generator.state}
    return data


def import_rngs(env: Any, data: dict[str, Any]) -> None:
    """Loads the entries of `export_rngs` from `data` into `env`."""
    for name, state in data["samplers"].items():
        getattr(env, name).np_random.bit_generator.state = state
    if "np_random" in data:
        seed, state = data["np_random"]["seed"], data["np_random"]["state"]
        bit_generator = getattr(np.random, state["bit_generator"])(None if seed == -1 else seed)
        bit_generator.state = state
        env._np_random, env._np_random_seed = np.random.Generator(bit_generator), seed
