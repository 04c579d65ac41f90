"""Applies frame skip and the frame options to any vector env."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import VectorEnv

from vecatari.batch.control import MESSAGES, Status
from vecatari.config import validation
from vecatari.config.options import StepOptions, resolve_options
from vecatari.config.seeding import expand_seeds
from vecatari.env.gymnasium_compat import AutoresetMode
from vecatari.env.results import Info, StepResult
from vecatari.env.spaces import make_observation_spaces
from vecatari.env.vector_env import AtariVectorEnv, get_batch
from vecatari.jit.pointers import allocate
from vecatari.wrappers.base import WrappedStep, Wrapper
from vecatari.wrappers.images import ImageStacks


class Preprocess(Wrapper):
    """Runs the frame pipeline on the image observations or the rendered frames of a vector env.

    All envs of a batch step together, so an env whose episode ends during a frame skip must keep stepping. It runs an
    extra episode whose results are discarded, and is reset again before its next reported episode. This requires masked
    resets, which Gymnasium guarantees only with autoreset disabled. If it is disabled in `envs`, the option
    `autoreset_mode` selects the mode of this wrapper.

    Args:
        envs: The vector env to wrap.
        source: "observation" reads uint8 observations of shape (H, W), (H, W, 1) or (H, W, 3). "render" reads the
            result of `envs.render()`, which requires `render_mode="rgb_array"`, and resets `envs` once to get its size.
        preset: The preset that supplies the default options.
        **options: The frame options, `frameskip`, `autoreset_mode`, `num_threads` and `copy`.

    Attributes:
        options: The resolved options.
        autoreset_mode: The autoreset mode of this wrapper.

    Raises:
        ImportError: If Gymnasium is older than 1.1.
        TypeError: If an option is unknown or has the wrong type.
        ValueError: If an option is invalid, or if the images, `batch_size` or autoreset mode of `envs` do not support
            the options.
    """

    _is_interrupted = False  # Whether the latest step raised an exception.

    def __init__(
        self, envs: VectorEnv, source: str = "observation", *, preset: str = "gymnasium", **options: Any
    ) -> None:
        super().__init__(envs)
        self._uses_render = validation.validate_choice("source", source, ("observation", "render")) == "render"
        self._inner_mode = AutoresetMode(envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self.options: StepOptions = resolve_options(StepOptions, options, preset, {"autoreset_mode": self._inner_mode})
        self.autoreset_mode = AutoresetMode(self.options.autoreset_mode)
        self._validate_envs()
        self.metadata = envs.metadata | {"autoreset_mode": self.autoreset_mode}
        if self.metadata.get("render_fps"):
            self.metadata["render_fps"] = max(1, round(self.metadata["render_fps"] / self.options.mean_skip))
        self._create_stacks(self._get_image_shape())

    def _create_stacks(self, image_shape: tuple[int, ...]) -> None:
        env_count, self._image_shape = self.num_envs, image_shape
        self._stacks = ImageStacks(env_count, image_shape, self.options)
        plan = self._stacks.plan
        self.single_observation_space, self.observation_space = make_observation_spaces(plan, env_count)
        self._observations = allocate((env_count, *plan.shape), plan.dtype)
        self._seed_skip_rng([])
        self._was_reset = False
        self._ended = np.zeros(env_count, bool)  # Envs whose last reported episode has ended.
        self._needs_reset = np.zeros(env_count, bool)  # Wrapped envs that cannot step until they are reset.

    def _export_data(self) -> dict[str, Any]:
        return {
            "envs": self.env,
            "options": self.options,
            "uses_render": self._uses_render,
            "inner_mode": self._inner_mode.value,
            "image_shape": self._image_shape,
            "stacks": self._stacks.__getstate__(),
            "skip_rng": self._skip_rng.bit_generator.state,
            "next_skip": self._next_skip,
            "was_reset": self._was_reset,
            "is_interrupted": self._is_interrupted,
            "ended": self._ended.copy(),
            "needs_reset": self._needs_reset.copy(),
        }

    def _import_data(self, data: dict[str, Any]) -> None:
        Wrapper.__init__(self, data["envs"])  # With source="render", `Preprocess.__init__` would reset the envs.
        self.options, self.autoreset_mode = data["options"], AutoresetMode(data["options"].autoreset_mode)
        self._uses_render, self._inner_mode = data["uses_render"], AutoresetMode(data["inner_mode"])
        self._create_stacks(data["image_shape"])
        self._stacks.__setstate__(data["stacks"])
        self._skip_rng.bit_generator.state, self._next_skip = data["skip_rng"], data["next_skip"]
        self._was_reset, self._is_interrupted = data["was_reset"], data["is_interrupted"]
        self._ended, self._needs_reset = data["ended"], data["needs_reset"]

    def _reset(self, seed: Any, options: dict[str, Any] | None) -> tuple[Any, Info]:
        mask = validation.validate_reset_mask(options, self.num_envs)
        mask = np.ones(self.num_envs, bool) if mask is None else mask
        self._require_ready("a masked reset", is_full_reset=bool(mask.all()))
        seeds = [value for value in expand_seeds(seed, self.num_envs) if value is not None]
        info = self._reset_envs(mask, seed, options)
        if seeds and mask.all():
            self._seed_skip_rng(seeds)
        self._was_reset = True
        return self._get_observations(), info

    def _step(self, actions: Any) -> WrappedStep:
        self._require_ready("step")
        if self._is_interrupted and isinstance(self.env.unwrapped, AtariVectorEnv):
            # The wrapped envs may have finished a step whose flags this wrapper never received.
            self._needs_reset = get_batch(self.env.unwrapped).columns["needs_reset"].copy()
            self._ended = self._ended | self._needs_reset
        self._is_interrupted = True
        result = self._step_envs(actions)
        self._is_interrupted = False
        return result

    def _step_envs(self, actions: Any) -> WrappedStep:
        if self.autoreset_mode is AutoresetMode.DISABLED and self._ended.any():
            raise gymnasium.error.ResetNeeded(MESSAGES[Status.NEEDS_RESET].format(self._ended.argmax()))
        if self._inner_mode is not AutoresetMode.DISABLED:
            return self._step_autoresetting_envs(actions)

        reset_mask = self._ended
        reward, terminated, truncated, info = self._repeat_actions(actions, ~reset_mask)
        ended = terminated | truncated
        if self.autoreset_mode is AutoresetMode.SAME_STEP and ended.any():
            final_entries = {"final_obs": self._get_final_observations(ended), "final_info": info}
            info = _merge_info(_merge_info({}, info, ~ended), final_entries, ended)
            reset_mask = reset_mask | ended
        if reset_mask.any():
            info = _merge_info(info, self._reset_envs(reset_mask, None, {"reset_mask": reset_mask.copy()}), reset_mask)
        return self._get_observations(), reward, terminated, truncated, info

    def _close(self, **options: Any) -> None:
        super()._close(**options)  # First, since it raises if it interrupts a call on the wrapped envs.
        self._stacks.close()

    def _seed_skip_rng(self, seeds: list[int]) -> None:
        # A spawned generator's stream differs from that of an env with the same seed.
        self._skip_rng = np.random.default_rng(np.random.SeedSequence(seeds or None).spawn(1)[0])
        self._draw_next_skip()

    def _draw_next_skip(self) -> None:
        """Draws the skip ahead of its step, so that a step with invalid actions does not advance the generator."""
        self._next_skip = int(self._skip_rng.integers(*self.options.skip_range))

    def _repeat_actions(self, actions: Any, active: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, Info]:
        """Runs one frame skip, and returns the summed rewards, the terminated and truncated flags, and the info.

        Only the envs in the mask `active` contribute results, each until its episode ends.
        """
        total_reward, (terminated, truncated) = np.zeros(self.num_envs), np.zeros((2, self.num_envs), bool)
        info: Info = {}
        for frames_left in reversed(range(self._next_skip)):
            if not active.any():
                break
            if self._needs_reset.any():
                self.env.reset(options={"reset_mask": self._needs_reset.copy()})
                self._needs_reset[:] = False
            observations, reward, frame_terminated, frame_truncated, frame_info = self.env.step(actions)
            self._needs_reset = np.logical_or(frame_terminated, frame_truncated)
            self._ended = self._ended | (self._needs_reset & active)
            total_reward += np.where(active, reward, 0)
            terminated, truncated = terminated | (frame_terminated & active), truncated | (frame_truncated & active)
            info = _merge_info(info, frame_info, active)
            # With `maxpool` every frame is captured, because the next one may end the episode.
            capture_mask = active if self.options.maxpool or not frames_left else active & self._needs_reset
            if capture_mask.any():
                self._stacks.capture_images(self._get_images(observations), capture_mask)
            active = active & ~self._needs_reset
        self._draw_next_skip()
        return total_reward.astype(np.float32), terminated, truncated, info

    def _step_autoresetting_envs(self, actions: Any) -> StepResult:
        """Steps wrapped envs that have autoreset enabled, with no frame skip."""
        observations, reward, terminated, truncated, info = self.env.step(actions)
        terminated, truncated, info = np.array(terminated), np.array(truncated), dict(info)
        is_new_episode = ended = terminated | truncated
        if self._inner_mode is AutoresetMode.NEXT_STEP:
            is_new_episode, self._ended = self._ended, ended
        elif ended.any():
            self._stacks.capture_images(info["final_obs"], ended)
            info["final_obs"], info["_final_obs"] = self._get_final_observations(ended), ended
        images = self._get_images(observations)
        self._stacks.capture_images(images, ~is_new_episode)
        self._stacks.begin_episodes(images, is_new_episode)
        info = _merge_info({}, info, np.ones(self.num_envs, bool))
        return self._get_observations(), np.array(reward, np.float32), terminated, truncated, info

    def _reset_envs(self, mask: np.ndarray, seed: Any, options: dict[str, Any] | None) -> Info:
        # `options` is copied because Gymnasium's vector envs remove "reset_mask" from it.
        observations, info = self.env.reset(seed=validation.to_builtin(seed), options=options and dict(options))
        self._stacks.begin_episodes(self._get_images(observations), mask)
        self._ended, self._needs_reset = self._ended & ~mask, self._needs_reset & ~mask
        return _merge_info({}, info, mask)

    def _get_images(self, observations: Any) -> Any:
        return self.env.render() if self._uses_render else observations

    def _get_observations(self) -> np.ndarray:
        output = np.empty_like(self._observations) if self.options.copy else self._observations
        return self._stacks.write_observations(output)

    def _get_final_observations(self, ended: np.ndarray) -> np.ndarray:
        return self._stacks.write_observations(np.zeros_like(self._observations), ended)

    def _require_ready(self, operation: str, *, is_full_reset: bool = False) -> None:
        if self.closed:
            raise RuntimeError("the envs are closed")
        if not (self._was_reset or is_full_reset):
            raise gymnasium.error.ResetNeeded(f"call reset() before {operation}")

    def _validate_envs(self) -> None:
        batch_size = getattr(self.env.unwrapped, "batch_size", self.num_envs)
        if batch_size != self.num_envs:
            raise ValueError(
                f"Preprocess needs envs that all step together: expected batch_size={self.num_envs}, found {batch_size}"
            )
        if self._inner_mode is AutoresetMode.DISABLED:
            return
        if self.options.skip_range != (1, 2):
            conflict = "a frameskip above 1 would continue into the next episode"
        elif self.autoreset_mode is not self._inner_mode:
            conflict = f"autoreset_mode cannot be {self.autoreset_mode.value}"
        elif self._uses_render and self._inner_mode is AutoresetMode.SAME_STEP:
            conflict = "an episode's last frame cannot be rendered"
        else:
            return
        raise ValueError(
            f"the envs have autoreset mode {self._inner_mode.value}, so {conflict}. Create them with autoreset "
            'disabled, as make_vec does with vectorization_mode="sync", vector_kwargs={"autoreset_mode": '
            '"Disabled"}, and pass autoreset_mode to Preprocess'
        )

    def _get_image_shape(self) -> tuple[int, ...]:
        space = self.env.single_observation_space
        if not self._uses_render:
            if not isinstance(space, Box) or space.dtype != np.uint8:
                raise ValueError(f'observations must be uint8 images, got {space}: source="render" reads the screen')
            return space.shape
        if self.env.render_mode != "rgb_array":
            raise ValueError(f'source="render" needs render_mode="rgb_array", got {self.env.render_mode!r}')
        self.env.reset()  # No space declares the size of a rendered frame.
        return np.shape(self._get_images(None)[0])


def _merge_info(base: Info, update: Info, env_mask: np.ndarray) -> Info:
    """Returns a copy of `base` with copies of the values that `update` has for the envs in `env_mask`."""
    merged = dict(base)
    for key, value in update.items():
        mask_key = f"_{key}"
        mask = env_mask & update.get(mask_key, True)
        if not mask.any() or (str(key).startswith("_") and key[1:] in update):
            continue
        if isinstance(value, dict):
            merged[key] = _merge_info(base.get(key, {}), value, mask)
        elif isinstance(value, np.ndarray) and value.shape[:1] == env_mask.shape:
            broadcast_mask = mask.reshape(-1, *[1] * (value.ndim - 1))
            merged[key] = np.where(broadcast_mask, value, base.get(key, np.zeros((), value.dtype)))
        else:
            merged[key] = value
            continue
        merged[mask_key] = mask | base.get(mask_key, False)
    return merged
