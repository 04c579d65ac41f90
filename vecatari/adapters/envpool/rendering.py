"""Implements EnvPool's `render`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vecatari.adapters.envpool.actions import convert_to_vector
from vecatari.batch.interface import Batch
from vecatari.config import validation
from vecatari.config.options import MAX_IMAGE_SIZE, StepOptions
from vecatari.env.ale_interface import ALEInterface
from vecatari.games import get_title
from vecatari.rendering.window import Window
from vecatari.wrappers.images import ImageStacks


@dataclass
class Renderer:
    """The fields are the arguments of `make` that affect only `render`. A size below 1 is that of the screen."""

    render_mode: str | None = None
    render_env_id: int = 0
    render_width: int = 0
    render_height: int = 0
    render_camera_id: int = -1  # A console has one camera.

    def __post_init__(self) -> None:
        validation.validate_choice("render_mode", self.render_mode, (None, "rgb_array", "human"))
        for name in ("render_width", "render_height"):
            setattr(self, name, validation.validate_int(name, max(0, int(getattr(self, name))), 0, MAX_IMAGE_SIZE))
        self._window: Window | None = None

    def render_envs(self, batch: Batch, env_ids: Any) -> np.ndarray | None:
        """Returns the screens of `env_ids` for "rgb_array", or displays one for "human"."""
        if self.render_mode is None:
            raise RuntimeError('render() needs render_mode="rgb_array" or "human"')
        env_ids = convert_to_vector(self.render_env_id if env_ids is None else env_ids)
        env_indices = validation.validate_indices("env_ids", env_ids, batch.size, distinct=False)
        if len(env_indices) == 0 or (self.render_mode == "human" and len(env_indices) > 1):
            raise ValueError(f"render_mode={self.render_mode!r} cannot render {len(env_indices)} envs")
        frames = self._resize_screens(batch, np.stack([_get_screen(batch, index) for index in env_indices]))
        if self.render_mode == "rgb_array":
            return frames
        if self._window is None:  # As in EnvPool, it does not wait for the frame rate.
            self._window = Window(get_title(batch.batch_spec.games[0].name), fps=0)
        self._window.show_frame(frames[0])
        return None

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
        self._window = None

    def _resize_screens(self, batch: Batch, screens: np.ndarray) -> np.ndarray:
        options = StepOptions(
            obs_type="rgb",
            crop=batch.batch_spec.options.crop,
            img_height=self.render_height or None,
            img_width=self.render_width or None,
            interpolation=batch.batch_spec.options.interpolation,
            stack_num=1,
            layout="hwc",
            num_threads=1,
        )
        stacks = ImageStacks(len(screens), screens.shape[1:], options)
        try:
            stacks.begin_episodes(screens, np.ones(len(screens), bool))
            return stacks.write_observations(np.empty((len(screens), *stacks.plan.shape), np.uint8))
        finally:
            stacks.close()


def _get_screen(batch: Batch, env_index: int) -> np.ndarray:
    """Before its first reset, an env shows the screen at which loading the ROM leaves it."""
    if batch.started[env_index]:
        return batch.get_screens(np.array([env_index]))[0]
    ale = ALEInterface(batch.engine_name)
    ale.setFloat("repeat_action_probability", 0.0)
    ale.loadROM(batch.batch_spec.games[env_index].name)
    return ale.getScreenRGB()
