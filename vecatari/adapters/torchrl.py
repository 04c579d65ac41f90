"""Implements TorchRL's `EnvBase`, with one batch dimension."""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete, Space
from tensordict import TensorDict, TensorDictBase
from torchrl.data import Bounded, Categorical, Composite, TensorSpec, Unbounded
from torchrl.envs import EnvBase

from vecatari.adapters.common import Games, build_adapter_spec, defer_seeds
from vecatari.adapters.torch import TorchVectorEnv
from vecatari.backends.cpu.build_check import create_batch
from vecatari.config import validation
from vecatari.env.gymnasium_compat import AutoresetMode
from vecatari.env.results import Info
from vecatari.env.vector_env import AtariVectorEnv, get_batch
from vecatari.pickling.loader import Picklable

_COUNTER_KEYS = ("lives", "score")
_DONE_KEYS = ("done", "terminated", "truncated")


def make_env(
    game: Games, num_envs: int = 1, seed: int | None = None, *, device: Any = None, **options: Any
) -> "AtariTorchRLEnv":
    """Creates a batched TorchRL env.

    Args:
        game: A game name, or a sequence of names that are assigned to the envs round-robin.
        num_envs: The number of envs.
        seed: The seed for the first reset. Env i gets `seed + i`.
        device: The torch device on which the observations are assembled. The emulation runs on the CPU. With None,
            the tensors share the memory of a NumPy env's results.
        **options: The options of `vecatari.make`.

    Returns:
        The env, with `batch_size` equal to `[num_envs]`.

    Raises:
        TypeError: If an option is unknown or has the wrong type.
        ValueError: If a value is invalid, or if `autoreset_mode`, `copy` or `batch_size` is incompatible with TorchRL.
    """
    seed = None if seed is None else validation.validate_int("seed", seed, 0)
    batch_spec = build_adapter_spec("TorchRL", AutoresetMode.DISABLED, game, num_envs, options)
    batch = create_batch(batch_spec, newest_frame_only=device is not None)
    env = AtariTorchRLEnv(AtariVectorEnv(batch) if device is None else TorchVectorEnv(batch, device), device)
    env.set_seed(seed)
    return env


class AtariTorchRLEnv(Picklable, EnvBase):
    """The env that `make_env` returns. Its observation keys are "observation", "lives", "score" and "game_over".

    Attributes:
        batch: The underlying `AtariVectorEnv`, which is a `TorchVectorEnv` if `make_env` was given a `device`.
    """

    def __init__(self, batch: AtariVectorEnv, device: Any = None) -> None:
        super().__init__(device=device, batch_size=torch.Size([batch.num_envs]))
        self._batch, self.batch = get_batch(batch), batch
        column_shape = torch.Size([batch.num_envs, 1])
        flag_spec = Categorical(2, column_shape, dtype=torch.bool)
        self.observation_spec = Composite(
            observation=self._convert_space(batch.single_observation_space),
            game_over=flag_spec.clone(),
            **{name: Unbounded(column_shape, dtype=torch.int64) for name in _COUNTER_KEYS},
            shape=self.batch_size,
        )
        self.action_spec = self._convert_space(batch.single_action_space)
        self.reward_spec = Unbounded(column_shape)
        self.done_spec = Composite({name: flag_spec.clone() for name in _DONE_KEYS}, shape=self.batch_size)

    def close(self, *, raise_if_closed: bool = True) -> None:
        """Closes the envs."""
        self.batch.close()
        super().close(raise_if_closed=raise_if_closed)

    def __getstate__(self) -> dict[str, Any]:
        """Stores all of TorchRL's attributes, since it changes specs and modules in place."""
        own_names = ("_initial_attributes", "_batch", "batch")
        return {name: value for name, value in vars(self).items() if name not in own_names}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        EnvBase.__setstate__(self, {})  # Adds the attributes that the pickle of an earlier torch version lacks.

    def _export_data(self) -> dict[str, Any]:
        return {"envs": self.batch}

    def _import_data(self, data: dict[str, Any]) -> None:
        self.__dict__.update(_batch=get_batch(data["envs"]), batch=data["envs"])

    def _set_seed(self, seed: int | None) -> None:
        defer_seeds(self._batch, seed)

    def _reset(self, tensordict: TensorDictBase | None = None, **kwargs: Any) -> TensorDictBase:
        validation.validate_names(kwargs, ["seed"])
        options = {"reset_mask": _get_mask(tensordict, "_reset")}
        observations, info = self.batch.reset(seed=kwargs.get("seed"), options=options)
        return self._build_tensordict(
            observations, info, {name: torch.zeros(len(observations), dtype=torch.bool) for name in _DONE_KEYS}
        )

    def _step(self, tensordict: TensorDictBase) -> TensorDictBase:
        actions, mask = tensordict["action"].numpy(force=True), _get_mask(tensordict, "_step")
        if mask is None:
            return self._build_step_tensordict(*self.batch.step(actions))
        env_indices = np.flatnonzero(mask)
        next_tensordict = self._skip_tensordict(tensordict).clone()
        result = self.batch.step(actions[env_indices], env_ids=env_indices)
        next_tensordict[torch.from_numpy(env_indices)] = self._build_step_tensordict(*result)
        return next_tensordict

    def _build_step_tensordict(
        self, observations: Any, reward: Any, terminated: Any, truncated: Any, info: Info
    ) -> TensorDict:
        step_columns = {
            "reward": reward,
            "done": terminated | truncated,
            "terminated": terminated,
            "truncated": truncated,
        }
        return self._build_tensordict(observations, info, step_columns)

    def _build_tensordict(self, observations: Any, info: Info, step_columns: dict[str, Any]) -> TensorDict:
        columns = step_columns | {name: info[name] for name in (*_COUNTER_KEYS, "game_over")}
        tensors: dict[Any, Any] = {name: torch.as_tensor(column[:, None]) for name, column in columns.items()}
        return TensorDict(tensors | {"observation": torch.as_tensor(observations)}, [len(observations)], self.device)

    def _convert_space(self, space: Space) -> TensorSpec:
        if isinstance(space, Discrete):
            return Categorical(int(space.n), self.batch_size)
        assert isinstance(space, Box)
        low, high = torch.from_numpy(space.low), torch.from_numpy(space.high)
        return Bounded(low, high, low.shape, dtype=low.dtype).expand(*self.batch_size, *space.shape)


def _get_mask(tensordict: TensorDictBase | None, key: str) -> np.ndarray | None:
    mask = None if tensordict is None else tensordict.get(key, None)
    return None if mask is None else mask.numpy(force=True).reshape(-1)
