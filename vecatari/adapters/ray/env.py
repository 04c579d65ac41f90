"""The sharded vector env, which validates each call like a local env before it forwards it to the shards."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from vecatari.adapters.common import Games
from vecatari.backends.ray.actors import list_worker_nodes
from vecatari.backends.ray.batch import Placement, ShardedBatch
from vecatari.config import validation
from vecatari.config.batch_spec import BatchSpec, build_batch_spec
from vecatari.env.gymnasium_compat import DEFAULT_OPTIONS
from vecatari.env.vector_env import AtariVectorEnv


def make(
    game: Games,
    num_envs: int = 1,
    *,
    num_shards: int | None = None,
    actor_options: Mapping[str, Any] | None = None,
    start_timeout: float = 120,
    preset: str = "gymnasium",
    **options: Any,
) -> "ShardedVectorEnv":
    """Creates a vector env like `vecatari.make`, with the envs distributed over Ray actors.

    Args:
        game: A game name, or a sequence of names that are assigned to the envs round-robin.
        num_envs: The total number of envs.
        num_shards: The number of actors. The default is one for each node with CPUs, up to `num_envs`.
        actor_options: Ray options for each actor. `max_restarts` must be 0.
        start_timeout: The number of seconds to wait for each actor to start.
        preset: The name of the preset that provides the default options.
        **options: The options of `vecatari.make`. `num_threads` applies to each shard.

    Returns:
        The vector env.

    Raises:
        TypeError: If an option is unknown or has the wrong type.
        ValueError: If a value is invalid.
        RuntimeError: If Ray is not initialized.
        ShardError: If no node has a CPU, or an actor does not start in time.
    """
    batch_spec = build_batch_spec(game, num_envs, preset, DEFAULT_OPTIONS | options)
    if not isinstance(actor_options, Mapping | None):
        raise TypeError(f"actor_options must be a dict, got {actor_options!r}")
    if not isinstance(start_timeout, numbers.Real) or not 0 < float(start_timeout) < np.inf:
        raise ValueError(f"start_timeout must be a positive number of seconds, got {start_timeout!r}")
    shard_count = min(len(list_worker_nodes()), num_envs) if num_shards is None else num_shards
    shard_count = validation.validate_int("num_shards", shard_count, 1, num_envs)
    return ShardedVectorEnv(batch_spec, (shard_count, validation.to_builtin(actor_options or {}), float(start_timeout)))


class ShardedVectorEnv(AtariVectorEnv):
    """The vector env that `make` returns. It has the methods of `AtariVectorEnv`."""

    def __init__(self, batch_spec: BatchSpec, placement: Placement) -> None:
        self._placement = placement
        super().__init__(ShardedBatch(batch_spec, placement))

    @property
    def num_shards(self) -> int:
        """The number of actors."""
        return self._placement[0]

    def _export_data(self) -> dict[str, Any]:
        return super()._export_data() | {"placement": self._placement}

    def _initialize_from_data(self, batch_spec: BatchSpec, data: dict[str, Any]) -> None:
        ShardedVectorEnv.__init__(self, batch_spec, data["placement"])
