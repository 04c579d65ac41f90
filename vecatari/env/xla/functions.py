"""The JAX functions that `AtariVectorEnv.xla` returns."""

from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from vecatari.backends.cpu.xla_kernels import Operation
from vecatari.env.vector_env import AtariVectorEnv
from vecatari.env.xla.operands import encode_actions, encode_reset, validate_handle
from vecatari.env.xla.primitive import RequestSpec, Response, require_cpu_backend, run_request
from vecatari.episode.columns import INFO_NAMES, OUTCOME_NAMES, STATISTIC_NAMES

Info = dict[str, Any]


class XlaFunctions:
    """The traceable calls on `envs`, which it keeps alive. Adapters build their forms on the `request_` methods."""

    def __init__(self, envs: AtariVectorEnv) -> None:
        require_cpu_backend()
        self.envs, self.connection = envs, envs._connect_xla()
        options = envs.options
        self._threshold = options.continuous_action_threshold if options.continuous else None
        self._is_same_step = options.autoreset_mode == "SameStep"
        self._records_statistics = options.record_episode_statistics

    def read_handle(self, *, invalidate: bool = False) -> np.ndarray:
        """Returns the current handle of all envs. With `invalidate`, the earlier handles become stale."""
        return self.envs._read("xla", slice(0), lambda batch: self.connection.create_handle(invalidate=invalidate))

    def create_handle(self) -> jax.Array:
        return jnp.asarray(self.read_handle())

    def reset(self, handle: Any, seed: Any = None, reset_mask: Any = None) -> tuple[jax.Array, tuple[jax.Array, Info]]:
        """Starts new games in the envs of `handle`.

        Args:
            handle: Rows of the latest handle.
            seed: An integer, which gives env i the seed `seed + i`, or one seed for each row, where -1 means none.
            reset_mask: One bool for each row. The rows that are False return their current observations.

        Returns:
            The next handle, and a tuple of the observations and the info.
        """
        response = self.request_reset(handle, seed, reset_mask, INFO_NAMES)
        return response.handle, (response.observations, response.columns | {"env_id": response.handle[:, 0]})

    def step(self, handle: Any, actions: Any) -> tuple[jax.Array, tuple[Any, ...]]:
        """Steps the envs of `handle`.

        Args:
            handle: Rows of the latest handle.
            actions: One action for each row.

        Returns:
            The next handle, and a tuple of the observations, rewards, terminations, truncations and info.
        """
        final_columns = {name: f"final_{name}" for name in INFO_NAMES if self._is_same_step}
        statistic_columns = {name: f"episode_{name}" for name in STATISTIC_NAMES if self._records_statistics}
        column_names = (*OUTCOME_NAMES, *INFO_NAMES, *final_columns.values(), *statistic_columns.values())
        handle, observations, columns, final_observations = self.request_step(handle, actions, column_names)

        def select_rows(mask: jax.Array, names_by_key: dict[str, str]) -> Info:
            return {
                key: jnp.where(mask, columns[name], jnp.zeros_like(columns[name])) for key, name in names_by_key.items()
            }

        reward, terminated, truncated = (columns[name] for name in OUTCOME_NAMES)
        ended = terminated | truncated
        info: Info = {name: columns[name] for name in INFO_NAMES} | {"env_id": handle[:, 0]}
        final_info = info
        if self._is_same_step:
            final_info = select_rows(ended, final_columns)
            info |= {"final_obs": final_observations, "_final_obs": ended}
            info |= {"final_info": final_info, "_final_info": ended}
        if self._records_statistics:
            game_over = ended & final_info["game_over"]
            final_info |= {"episode": select_rows(game_over, statistic_columns), "_episode": game_over}
        return handle, (observations, reward, terminated, truncated, info)

    def request_reset(self, handle: Any, seed: Any, reset_mask: Any, column_names: Iterable[str]) -> Response:
        """Runs `reset`, and returns the columns `column_names`."""
        handle = validate_handle(handle)
        operation, operands = encode_reset(seed, reset_mask, len(handle))
        return run_request(self._create_spec(operation, column_names), self.connection.session_id, handle, *operands)

    def request_step(self, handle: Any, actions: Any, column_names: Iterable[str]) -> Response:
        """Runs `step`, and returns the columns `column_names`."""
        handle = validate_handle(handle)
        operands = encode_actions(actions, len(handle), self._threshold)
        return run_request(
            self._create_spec(Operation.STEP, column_names), self.connection.session_id, handle, *operands
        )

    def _create_spec(self, operation: Operation, column_names: Iterable[str]) -> RequestSpec:
        space: Any = self.envs.single_observation_space
        has_final = self._is_same_step and operation == Operation.STEP
        return RequestSpec(operation, space.shape, space.dtype, frozenset(column_names), has_final)
