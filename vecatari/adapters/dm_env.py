"""The `dm_env.Environment` interface, for one env and for a batch. It needs the extra `dm`."""

from typing import Any

import dm_env
import numpy as np
from dm_env import specs
from gymnasium.spaces import Discrete

from vecatari.adapters.common import Games, create_adapter_envs, defer_seeds, update_window
from vecatari.batch.control import Start
from vecatari.batch.results import ResultFormat
from vecatari.config import validation
from vecatari.env.gymnasium_compat import AutoresetMode
from vecatari.env.vector_env import AtariVectorEnv, get_batch
from vecatari.pickling.loader import Picklable

_FORMAT = ResultFormat({name: name for name in ("reward", "terminated", "is_first", "needs_reset")})


def make(
    game: Games, num_envs: int | None = None, *, seed: Any = None, discount: float = 1.0, **options: Any
) -> "SingleEnvironment | BatchedEnvironment":
    """Creates a `dm_env.Environment`.

    Args:
        game: A game, or for a batch a list of games, as for `vecatari.make`.
        num_envs: The size of the batch, or None for one env whose time steps have no batch axis.
        seed: The seed of the first reset. Env i gets `seed + i`.
        discount: The discount of a step that does not terminate. A truncated episode ends with this discount too.
        **options: A `preset` and the options of `vecatari.make`. With `life_loss_info=True`, a lost life has the
            discount 0 and does not end the episode.

    Returns:
        A `SingleEnvironment` if `num_envs` is None, and otherwise a `BatchedEnvironment`.

    Raises:
        TypeError: An option is unknown or has the wrong type.
        ValueError: A game is unknown, or an option's value is invalid.
    """
    discount = validation.validate_fraction("discount", discount)
    env_count = 1 if num_envs is None else num_envs
    envs = create_adapter_envs("dm_env", AutoresetMode.NEXT_STEP, game, env_count, options)
    defer_seeds(get_batch(envs), seed)
    return (SingleEnvironment if num_envs is None else BatchedEnvironment)(envs, discount)


def encode_step_types(is_first: Any, is_last: Any) -> Any:
    """Returns the `dm_env.StepType` values as int32, for two boolean NumPy or JAX arrays."""
    return (~is_first).astype(np.int32) + is_last  # FIRST is 0, MID is 1 and LAST is 2.


class BatchedEnvironment(Picklable, dm_env.Environment):
    """Each field of a time step is an array with one row for each env. The specs describe one row.

    A FIRST row has the reward 0 and the discount 1. The step after a LAST row ignores that env's action.

    Attributes:
        batch: The underlying vector env, which gives access to RAM, screens and snapshots.
    """

    def __init__(self, batch: AtariVectorEnv, discount: float) -> None:
        self._batch, self.batch, self._discount = get_batch(batch), batch, np.float32(discount)

    def reset(self) -> dm_env.TimeStep:
        """Starts a new game in every env, and returns a FIRST time step."""
        return self._build_time_step(*self._batch.reset(_FORMAT))

    def step(self, action: Any) -> dm_env.TimeStep:
        """Steps each env with its row of `action`. If they have never been reset, it resets them instead."""
        if not self._batch.started.any():
            return self.reset()
        return self._build_time_step(*self._batch.step(_FORMAT, action))

    def observation_spec(self) -> specs.BoundedArray:
        """Returns the spec of one env's observation."""
        return _convert_space(self.batch.single_observation_space, "observation")

    def action_spec(self) -> specs.BoundedArray:
        """Returns the spec of one env's action, which is a `DiscreteArray` unless the actions are continuous."""
        return _convert_space(self.batch.single_action_space, "action")

    def reward_spec(self) -> specs.Array:
        """Returns the spec of a float32 scalar."""
        return specs.Array((), np.float32, "reward")

    def discount_spec(self) -> specs.BoundedArray:
        """Returns the spec of a float32 scalar from 0 to 1."""
        return specs.BoundedArray((), np.float32, 0, 1, "discount")

    def close(self) -> None:
        """Stops the threads."""
        self.batch.close()

    def _export_data(self) -> dict[str, Any]:
        return {"envs": self.batch, "discount": float(self._discount)}

    def _import_data(self, data: dict[str, Any]) -> None:
        BatchedEnvironment.__init__(self, data["envs"], data["discount"])

    def _build_time_step(self, observations: np.ndarray, columns: dict[str, np.ndarray]) -> dm_env.TimeStep:
        update_window(self.batch)
        is_first = columns["is_first"]
        discounts = np.where(is_first, np.float32(1), self._discount * ~columns["terminated"])
        step_types = encode_step_types(is_first, columns["needs_reset"])
        return dm_env.TimeStep(step_types, columns["reward"], discounts, observations)


class SingleEnvironment(BatchedEnvironment):
    """One env, with no batch axis. The reward and the discount of a FIRST time step are None."""

    def step(self, action: Any) -> dm_env.TimeStep:
        """Steps the env. Before the first reset and after a LAST time step, it starts an episode instead."""
        if self._batch.columns["needs_reset"][0]:
            return self._build_time_step(*self._batch.reset(_FORMAT, start=Start.NEXT_EPISODE))
        return super().step(np.asarray(action)[None])

    def _build_time_step(self, observations: np.ndarray, columns: dict[str, np.ndarray]) -> dm_env.TimeStep:
        step_type, reward, discount, observation = (
            field[0] for field in super()._build_time_step(observations, columns)
        )
        if step_type == dm_env.StepType.FIRST:
            return dm_env.restart(observation)
        return dm_env.TimeStep(dm_env.StepType(step_type), reward, discount, observation)


def _convert_space(space: Any, name: str) -> specs.BoundedArray:
    if isinstance(space, Discrete):
        return specs.DiscreteArray(int(space.n), name=name)
    return specs.BoundedArray(space.shape, space.dtype, space.low, space.high, name)
