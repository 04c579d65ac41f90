"""Writes the screens of selected envs to numbered PNG files."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from vecatari.config import validation
from vecatari.env.results import Info
from vecatari.env.vector_env import AtariVectorEnv
from vecatari.rendering.extras import import_extra
from vecatari.wrappers.base import WrappedStep, Wrapper


class RecordFrames(Wrapper):
    """Saves screens after each reset and step, as `folder/env-3/000000.png` and so on.

    Args:
        envs: The vector env to wrap. An env from another library needs `render_mode="rgb_array"`.
        folder: The output directory. It is created if it does not exist.
        indices: The index or indices of the envs to record, or None for all envs.

    Attributes:
        folder: The absolute path of the output directory.

    Raises:
        FileExistsError: If the directory of a selected env already contains PNG files.
        ImportError: If the extra `record` is not installed, or Gymnasium is older than 1.1.
        ValueError: If `envs` cannot render RGB arrays.
    """

    def __init__(self, envs: VectorEnv, folder: str | os.PathLike[str], indices: Any = 0) -> None:
        super().__init__(envs)
        import_extra("PIL.Image", "record", "RecordFrames")
        self._env_indices = validation.validate_indices("indices", indices, self.num_envs)
        if not isinstance(envs.unwrapped, AtariVectorEnv) and envs.render_mode != "rgb_array":
            raise ValueError(f'RecordFrames needs render_mode="rgb_array", got {envs.render_mode!r}')
        self.folder = Path(folder).expanduser().absolute()
        self._frame_counts = dict.fromkeys(self._env_indices.tolist(), 0)
        directories = [self._get_env_directory(env_index) for env_index in self._frame_counts]
        for directory in directories:
            if any(directory.glob("*.png")):
                raise FileExistsError(f"{directory} already contains PNG files: pass another directory as folder")
        for directory in directories:
            directory.mkdir(parents=True, exist_ok=True)

    def _export_data(self) -> dict[str, Any]:
        return {"envs": self.env, "folder": str(self.folder), "frame_counts": dict(self._frame_counts)}

    def _import_data(self, data: dict[str, Any]) -> None:
        Wrapper.__init__(self, data["envs"])
        self.folder, self._frame_counts = Path(data["folder"]), data["frame_counts"]
        self._env_indices = np.array(list(self._frame_counts), np.int64)

    def _reset(self, seed: Any, options: dict[str, Any] | None) -> tuple[Any, Info]:
        mask = validation.validate_reset_mask(options, self.num_envs)
        result = self.env.reset(seed=seed, options=options)
        if mask is None:
            self._save_screens(self._get_returned_indices(result[-1]))
        else:
            self._save_screens(self._env_indices[mask[self._env_indices]])
        return result

    def _step(self, actions: Any) -> WrappedStep:
        result = self.env.step(actions)
        self._save_screens(self._get_returned_indices(result[-1]))
        return result

    def _get_returned_indices(self, info: Info) -> np.ndarray:
        """Returns the recorded envs that `info` covers. With a `batch_size`, a call returns only some of the envs."""
        return np.intersect1d(self._env_indices, info.get("env_id", self._env_indices))

    def _get_env_directory(self, env_index: int) -> Path:
        return self.folder / f"env-{env_index}"

    def _save_screens(self, env_indices: np.ndarray) -> None:
        from PIL import Image

        for env_index, screen in zip(env_indices.tolist(), self._get_screens(env_indices), strict=True):
            with (self._get_env_directory(env_index) / f"{self._frame_counts[env_index]:06d}.png").open("xb") as file:
                Image.fromarray(screen).save(file, "PNG")
            self._frame_counts[env_index] += 1

    def _get_screens(self, env_indices: np.ndarray) -> Sequence[np.ndarray]:
        if isinstance(self.env.unwrapped, AtariVectorEnv):
            return self.env.unwrapped.get_screens(env_indices)  # Unlike `render`, converts only these envs' screens.
        screens: Any = self.env.render()
        return [screens[env_index] for env_index in env_indices]
