"""Implements Stable-Baselines3's `VecEnv`, as a replacement for `make_atari_env` and `VecFrameStack`."""

import itertools
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common.monitor import Monitor, ResultsWriter
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from vecatari.adapters.common import (
    Games,
    build_adapter_spec,
    defer_seeds,
    get_env_attribute,
    split_info_rows,
    split_statistics,
    update_window,
)
from vecatari.backends.cpu.build_check import create_batch
from vecatari.config import validation
from vecatari.env import pickled_data
from vecatari.env.gymnasium_compat import AutoresetMode
from vecatari.env.results import Info, StepResult, VectorFormats
from vecatari.env.vector_env import PER_ENV_METHODS, AtariVectorEnv, get_batch
from vecatari.episode.columns import INFO_NAMES
from vecatari.pickling.loader import Picklable
from vecatari.rendering.tiling import pad_screens

_DEFAULT_OPTIONS = {"preset": "sb3", "layout": "chw", "render_mode": "rgb_array", "record_episode_statistics": True}


def make_vec_env(
    game: Games,
    n_envs: int = 1,
    seed: int | None = None,
    *,
    monitor_dir: str | os.PathLike[str] | None = None,
    **options: Any,
) -> "AtariVecEnv":
    """Creates a Stable-Baselines3 `VecEnv`.

    Args:
        game: A game name, or a sequence of names that are assigned to the envs round-robin.
        n_envs: The number of envs.
        seed: The seed for the first reset. Env i gets `seed + i`.
        monitor_dir: A directory in which to create a monitor file for `load_results`, with one row for each finished
            game. It requires `record_episode_statistics=True`, the default here.
        **options: The options of `vecatari.make`. The default preset is "sb3".

    Returns:
        The `VecEnv`.

    Raises:
        TypeError: If an option is unknown or has the wrong type.
        ValueError: If a value is invalid, or if `autoreset_mode`, `copy` or `batch_size` is incompatible with SB3.
    """
    seed = None if seed is None else validation.validate_int("seed", seed, 0)
    batch_spec = build_adapter_spec(
        "Stable-Baselines3", AutoresetMode.SAME_STEP, game, n_envs, _DEFAULT_OPTIONS | options
    )
    if monitor_dir is not None and not batch_spec.options.record_episode_statistics:
        raise ValueError("monitor_dir requires record_episode_statistics=True")
    env = AtariVecEnv(AtariVectorEnv(create_batch(batch_spec)), monitor_dir)
    env.seed(seed)
    return env


class AtariVecEnv(Picklable, VecEnv):
    """The `VecEnv` that `make_vec_env` returns. It also records the episode statistics of SB3's `Monitor`.

    Attributes:
        batch: The underlying `AtariVectorEnv`.
    """

    _info_names = INFO_NAMES

    def __init__(self, batch: AtariVectorEnv, monitor_dir: str | os.PathLike[str] | None = None) -> None:
        self._batch, self.batch = get_batch(batch), batch
        super().__init__(batch.num_envs, batch.single_observation_space, batch.single_action_space)
        self.metadata["render_fps"] = self.batch.metadata["render_fps"]
        self._step_format = VectorFormats(self._batch).step  # Unlike that of `self.batch`, the same in every Gymnasium.
        self._actions: np.ndarray | None = None
        self._start_time = time.time()
        self._monitor_writer = (
            None if monitor_dir is None else self._create_monitor_writer(Path(monitor_dir).expanduser())
        )

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Sets the seeds of the next reset.

        Args:
            seed: Env i gets `seed + i`. None draws a random seed.

        Returns:
            The seed of each env.
        """
        self._seeds = defer_seeds(self._batch, super().seed() if seed is None else seed)
        return list(self._seeds)

    def set_options(self, options: list[dict] | dict | None = None) -> None:
        """Accepts only None or empty dicts, and raises ValueError if `options` has any entry."""
        if options and any(options):
            raise ValueError(f"these envs take no options at a reset, got {options!r}: pass them to make_vec_env")

    def reset(self) -> np.ndarray:
        """Starts a new game in every env, and stores the infos in `reset_infos`."""
        observations, info = self.batch.reset()
        self.reset_infos = split_info_rows(self._select_info_columns(info))
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        """Stores the actions for `step_wait`."""
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        """Steps the envs with the stored actions, and resets those whose episode ends.

        Raises:
            RuntimeError: If `step_async` was not called first.
        """
        actions, self._actions = self._actions, None
        if actions is None:
            raise RuntimeError("step_wait() has nothing to return: call step_async() first")
        observations, rewards, terminated, truncated, info = self._step_batch(actions)
        dones = terminated | truncated
        infos = self._split_infos(info, truncated & ~terminated)
        if "final_info" not in info:
            return observations, rewards, dones, infos
        for index in np.flatnonzero(dones).tolist():
            self._apply_final_info(index, infos[index], info)
        for index, statistics in split_statistics(info["final_info"]).items():
            # `Monitor` measures "t" from its creation, and `load_results` sorts by it.
            infos[index]["episode"] = statistics | {"t": round(time.time() - self._start_time, 6)}
            self._record_game(index, infos[index])
        return observations, rewards, dones, infos

    def get_images(self) -> list[np.ndarray]:
        """Returns each env's RGB screen, padded with black rows because SB3 tiles only images of equal size."""
        return list(pad_screens(self.batch.get_screens()))

    def close(self) -> None:
        """Closes the envs and the monitor file."""
        self.batch.close()
        if self._monitor_writer is not None:
            self._monitor_writer.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Returns an attribute of `batch` once for each of `indices`. The spaces are those of a single env."""
        return [get_env_attribute(self.batch, attr_name)] * len(self._validate_indices(indices))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Always raises AttributeError, because the options are fixed when the envs are created."""
        raise AttributeError(f"cannot set {attr_name!r}: options are fixed when the envs are made")

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        """Calls a method of `batch`, and splits its result by env.

        Args:
            method_name: `get_action_meanings`, `get_ram`, `get_screens`, `clone_state` or `render`.
            *args: Must be empty.
            indices: The env indices, or None for all envs.
            **kwargs: Must be empty.

        Returns:
            One result for each index.

        Raises:
            AttributeError: If the method or its arguments are not supported.
        """
        env_indices = self._validate_indices(indices)
        if method_name not in PER_ENV_METHODS or args or kwargs:
            supported_methods = ", ".join(PER_ENV_METHODS)
            raise AttributeError(
                f"env_method supports {supported_methods}, without arguments: call {method_name!r} on env.batch"
            )
        results = self.batch.call(method_name)
        return [results[index] for index in env_indices]

    def env_is_wrapped(self, wrapper_class: type[gymnasium.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        """Reports a `Monitor` if episode statistics are recorded.

        Without a `Monitor`, `evaluate_policy` would sum the clipped rewards of single lives.
        """
        is_wrapped = self.batch.options.record_episode_statistics and issubclass(Monitor, wrapper_class)
        return [is_wrapped] * len(self._validate_indices(indices))

    def _export_data(self) -> dict[str, Any]:
        """An open monitor file makes `pickle` raise TypeError."""
        data = {"envs": self.batch, "reset_seeds": self._seeds, "actions": self._actions}
        data |= {"start_time": self._start_time, "monitor_writer": self._monitor_writer}
        return data | pickled_data.export_rngs(self)

    def _import_data(self, data: dict[str, Any]) -> None:
        self._initialize_from_data(data)
        self._seeds, self._actions = data["reset_seeds"], data["actions"]
        self._start_time, self._monitor_writer = data["start_time"], data["monitor_writer"]
        pickled_data.import_rngs(self, data)

    def _initialize_from_data(self, data: dict[str, Any]) -> None:
        AtariVecEnv.__init__(self, data["envs"])

    def _validate_indices(self, indices: VecEnvIndices) -> np.ndarray:
        return validation.validate_indices("indices", indices, self.num_envs, distinct=False)

    def _step_batch(self, actions: np.ndarray) -> StepResult:
        result = self._batch.step(self._step_format, actions)
        update_window(self.batch)
        return result

    def _select_info_columns(self, info: Info) -> Info:
        return {name: info[name] for name in self._info_names}

    def _split_infos(self, info: Info, is_time_limit: np.ndarray) -> list[dict[str, Any]]:
        return split_info_rows(self._select_info_columns(info) | {"TimeLimit.truncated": is_time_limit})

    def _get_reset_info(self, row: dict[str, Any]) -> dict[str, Any]:
        return {name: row[name] for name in self._info_names}

    def _record_game(self, index: int, row: dict[str, Any]) -> None:
        """Logs the game that env `index` has finished. `row` is its info, with the statistics under "episode"."""
        if self._monitor_writer is not None:
            self._monitor_writer.write_row(row["episode"])

    def _apply_final_info(self, index: int, row: dict[str, Any], info: Info) -> None:
        """Moves the next episode's first info from `row` to `reset_infos`, and writes the final info to `row`."""
        final_info = {name: info["final_info"][name][index].item() for name in self._info_names}
        self.reset_infos[index] = self._get_reset_info(row)
        row.update(final_info, terminal_observation=info["final_obs"][index].copy())

    def _create_monitor_writer(self, directory: Path) -> ResultsWriter:
        paths = (directory / f"{file_index}.{Monitor.EXT}" for file_index in itertools.count())
        unused_path = next(path for path in paths if not path.exists())
        return ResultsWriter(
            str(unused_path), {"t_start": self._start_time, "env_id": ",".join(dict.fromkeys(self.batch.games))}
        )
