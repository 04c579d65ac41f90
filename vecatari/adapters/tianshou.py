"""Implements Tianshou's `BaseVectorEnv`, which steps and resets subsets of its envs."""

from typing import Any

import numpy as np
from tianshou.env import BaseVectorEnv

from vecatari.adapters import common
from vecatari.adapters.common import Games
from vecatari.batch.control import Start
from vecatari.batch.info import describe_endings
from vecatari.batch.results import ResultFormat
from vecatari.config import validation
from vecatari.config.seeding import expand_seeds
from vecatari.env.gymnasium_compat import AutoresetMode
from vecatari.env.results import Info, convert_step
from vecatari.env.vector_env import AtariVectorEnv, get_batch
from vecatari.episode.columns import OUTCOME_NAMES
from vecatari.pickling.loader import Picklable

_INFO_KEYS = ("env_id", "lives", "score", "game_over")  # Tianshou processes and stores every key of every env.
_RESET_FORMAT = ResultFormat({name: name for name in _INFO_KEYS})


def make_vector_env(game: Games, num_envs: int = 1, seed: int | None = None, **options: Any) -> "AtariTianshouEnv":
    """Creates a Tianshou vector env.

    Args:
        game: A game name, or a sequence of names that are assigned to the envs round-robin.
        num_envs: The number of envs.
        seed: The seed for the first reset. Env i gets `seed + i`.
        **options: The options of `vecatari.make`.

    Returns:
        The vector env.

    Raises:
        TypeError: If an option is unknown or has the wrong type.
        ValueError: If a value is invalid, or if `autoreset_mode`, `copy` or `batch_size` is incompatible with Tianshou.
    """
    seed = None if seed is None else validation.validate_int("seed", seed, 0)
    env = AtariTianshouEnv(common.create_adapter_envs("Tianshou", AutoresetMode.DISABLED, game, num_envs, options))
    env.seed(seed)
    return env


class AtariTianshouEnv(Picklable, BaseVectorEnv):
    """The vector env that `make_vector_env` returns. It does not create its base class's workers.

    Attributes:
        batch: The underlying `AtariVectorEnv`.
    """

    def __init__(self, batch: AtariVectorEnv) -> None:
        self._batch, self.batch = get_batch(batch), batch
        self.env_num = self.wait_num = batch.num_envs
        self.is_async = self.is_closed = False
        columns = {name: name for name in (*OUTCOME_NAMES, *_INFO_KEYS)}
        endings = describe_endings(batch.options, has_masks=False)
        self._step_format = ResultFormat(columns, convert_step, endings)

    def seed(self, seed: Any = None) -> list[Any]:
        """Sets the seed of each env's next reset, and seeds the action space, which collectors sample.

        Args:
            seed: An integer, for which env i gets `seed + i`, or one seed for each env, or None.

        Returns:
            A one-element list with the seed of each env.
        """
        seeds = common.defer_seeds(self._batch, seed)
        self.batch.single_action_space.seed(seeds[0])
        return [[env_seed] for env_seed in seeds]

    def reset(self, env_id: Any = None, **kwargs: Any) -> tuple[np.ndarray, np.ndarray]:
        """Resets all envs or a subset.

        Args:
            env_id: The env indices, or None to start a new game in every env. With indices, an env that has only lost a
                life continues its game.
            **kwargs: Only `seed` is accepted.

        Returns:
            The observations and an array of info dicts, in the order of `env_id`.
        """
        validation.validate_names(kwargs, ["seed"])
        env_indices = self._validate_indices("env_id", env_id)
        seeds = expand_seeds(kwargs.get("seed"), self.env_num)
        start = Start.NEW_GAME if env_id is None else Start.NEXT_EPISODE
        self._batch.reset(None, env_indices, [seeds[index] for index in env_indices.tolist()], start)
        observations, info = self._batch.read(_RESET_FORMAT, env_indices)
        return observations, self._finish_call(info)

    def step(self, action: Any, id: Any = None) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Steps the envs `id`, or all envs if it is None. The actions and the results are in the order of `id`."""
        env_indices = self._validate_indices("id", id)
        is_whole = np.array_equal(env_indices, self._batch.columns["env_id"])
        observations, reward, terminated, truncated, info = self._batch.step(
            self._step_format, action, None if is_whole else env_indices
        )
        return observations, reward, terminated, truncated, self._finish_call(info)

    def get_env_attr(self, key: str, id: Any = None) -> list[Any]:
        """Returns an attribute of `batch` once for each env in `id`. The spaces are those of a single env."""
        return [common.get_env_attribute(self.batch, key)] * len(self._validate_indices("id", id))

    def set_env_attr(self, key: str, value: Any, id: Any = None) -> None:
        """Always raises AttributeError, because the options are fixed when the envs are created."""
        raise AttributeError(f"cannot set {key!r}: options are fixed when the envs are made")

    def render(self, **kwargs: Any) -> list[Any]:
        """Returns each env's frame, or None for each env if the render mode returns no frames."""
        return list(self.batch.render(**kwargs) or [None] * self.env_num)

    def close(self) -> None:
        """Closes the envs."""
        self.batch.close()
        self.is_closed = True

    def _export_data(self) -> dict[str, Any]:
        return {"envs": self.batch}

    def _import_data(self, data: dict[str, Any]) -> None:
        AtariTianshouEnv.__init__(self, data["envs"])

    def _validate_indices(self, name: str, env_ids: Any) -> np.ndarray:
        return validation.validate_indices(name, env_ids, self.env_num)

    def _finish_call(self, info: Info) -> np.ndarray:
        """Updates the window, and returns an array with an info dict for each row."""
        common.update_window(self.batch)
        rows = common.split_info_rows({name: info[name] for name in _INFO_KEYS})
        for row, statistics in common.split_statistics(info).items():
            rows[row]["episode"] = statistics | {"t": round(statistics["t"], 6)}
        return np.fromiter(rows, object, len(rows))
