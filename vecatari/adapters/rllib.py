"""The vector entry point for RLlib's env runners. `ENV_ID` names this module, whose import registers it."""

from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from vecatari.adapters.common import Games, build_adapter_spec
from vecatari.backends.cpu.build_check import create_batch
from vecatari.batch.interface import Batch
from vecatari.config import validation
from vecatari.config.batch_spec import BatchSpec
from vecatari.config.options import MAX_ENVS
from vecatari.env.gymnasium_compat import AutoresetMode, require_gymnasium
from vecatari.env.results import Info, StepResult
from vecatari.env.vector_env import AtariVectorEnv

if TYPE_CHECKING:
    from ray.rllib.algorithms import AlgorithmConfig

_REGISTERED_ID = "vecatari/RLlib-v0"
ENV_ID = f"{__name__}:{_REGISTERED_ID}"

# RLlib's models take floats with the channels last, and it reserves one core for each runner.
_DEFAULT_OPTIONS = {"layout": "hwc", "scale": "centered", "num_threads": 1}


def configure(config: "AlgorithmConfig", game: Games, **options: Any) -> "AlgorithmConfig":
    """Configures an RLlib algorithm to train on `game`. Set `num_envs_per_env_runner` first.

    The options are validated here, so that errors are raised in the caller and not in a remote runner.

    Args:
        config: The algorithm configuration, which is modified in place.
        game: A game name, or a sequence of names that are assigned to the envs round-robin.
        **options: The options of `vecatari.make`. The defaults here are `layout="hwc"`, `scale="centered"` and
            `num_threads=1`.

    Returns:
        The same `config`.

    Raises:
        TypeError: If an option is unknown or has the wrong type.
        ValueError: If a value is invalid, or if `autoreset_mode`, `copy` or `batch_size` is incompatible with RLlib.
    """
    _build_runner_spec(game, config.num_envs_per_env_runner, options)
    config.env_config = {}  # `environment` would merge the new options into those of an earlier call.
    config.environment(ENV_ID, env_config={"game": game, **options})
    return config.env_runners(gym_env_vectorize_mode="vector_entry_point")


def make_runner_env(game: Games, num_envs: int = 1, **options: Any) -> "RunnerEnv":
    """Creates the envs of one runner. This is the vector entry point of `ENV_ID`.

    Args:
        game: A game name, or a sequence of names that are assigned to the envs round-robin.
        num_envs: The number of envs.
        **options: The options of `vecatari.make`, with the defaults of `configure`.

    Returns:
        The vector env, in next-step autoreset mode.

    Raises:
        TypeError: If an option is unknown or has the wrong type.
        ValueError: If a value is invalid, or if `autoreset_mode`, `copy` or `batch_size` is incompatible with RLlib.
    """
    return RunnerEnv(create_batch(_build_runner_spec(game, num_envs, options)))


class RunnerEnv(AtariVectorEnv):
    """The vector env of one RLlib env runner."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        batch.outputs.keep_released_arrays()  # RLlib keeps every step's array until its sample ends.

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, Info]:
        """Resets the envs like `AtariVectorEnv.reset`, with a disjoint range of seeds for each integer `seed`.

        RLlib seeds its runners with s + 1, s + 2 and so on, so giving env i `seed + i` would make the runners repeat
        each other's games.

        Args:
            seed: An integer, for which env i gets `seed * MAX_ENVS + i`, or one seed for each env, or None.
            options: The reset options of `AtariVectorEnv.reset`.

        Returns:
            The observations and the info.
        """
        if seed is None or validation.is_sequence(validation.to_builtin(seed)):
            return super().reset(seed=seed, options=options)
        seed = validation.validate_int("seed", seed, 0)
        result = super().reset(seed=seed * MAX_ENVS, options=options)
        VectorEnv.reset(self, seed=seed)  # `np_random_seed` reports the caller's value.
        return result

    def step(self, actions: Any, **keywords: Any) -> StepResult:
        """Like `AtariVectorEnv.step`, without the always-true info masks, which RLlib would test for each env."""
        observations, rewards, terminated, truncated, info = super().step(actions, **keywords)
        filtered_info = {key: column for key, column in info.items() if not key.startswith("_") or key == "_episode"}
        return observations, rewards, terminated, truncated, filtered_info

    def _initialize_from_data(self, batch_spec: BatchSpec, data: dict[str, Any]) -> None:
        RunnerEnv.__init__(self, create_batch(batch_spec))


def _build_runner_spec(game: Games, num_envs: int, options: dict[str, Any]) -> BatchSpec:
    require_gymnasium("1.0", "RLlib's vector entry point")
    return build_adapter_spec("RLlib", AutoresetMode.NEXT_STEP, game, num_envs, _DEFAULT_OPTIONS | options)


gymnasium.register(_REGISTERED_ID, vector_entry_point=f"{__name__}:make_runner_env")
