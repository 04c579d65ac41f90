"""A replacement for `ale_py.vector_env`, with the same arguments, and the same results from the same seed."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv

from vecatari.backends.cpu.build_check import create_batch
from vecatari.batch.control import Start
from vecatari.batch.results import ResultFormat
from vecatari.config import validation
from vecatari.config.batch_spec import build_batch_spec
from vecatari.env.results import ResetResult, StepResult, convert_step
from vecatari.env.spaces import make_action_spaces, make_observation_spaces

_INFO_COLUMNS = {name: (name, np.int32) for name in ("env_id", "lives", "frame_number", "episode_frame_number")}
_STEP_COLUMNS = {"reward": ("reward", np.int32), "terminated": "terminated", "truncated": "truncated"} | _INFO_COLUMNS
RESET_FORMAT = ResultFormat(_INFO_COLUMNS)
STEP_FORMATS = {
    "NextStep": ResultFormat(_STEP_COLUMNS, convert_step),
    "SameStep": ResultFormat(_STEP_COLUMNS, convert_step, {"final_obs": "final_obs"}),
}


class AtariVectorEnv(VectorEnv):
    """ale-py 0.12.1's `AtariVectorEnv`, on the preset "ale_vector".

    Rewards are int32. `info` has the int32 arrays "env_id", "lives", "frame_number" and "episode_frame_number", and in
    same-step mode "final_obs" if an episode has ended.

    Args:
        game: The game's ROM id, such as "ms_pacman".
        num_envs: The number of envs.
        batch_size: The number of envs that a call returns, or 0 for all.
        num_threads: The number of threads, or 0 for the number of usable cores.
        thread_affinity_offset: The index of the first CPU to pin a worker thread to, or -1 to pin none.
        max_num_frames_per_episode: The number of frames in the agent's steps at which a game is truncated.
        repeat_action_probability: The probability, on each frame, that the previous action repeats.
        full_action_space: Whether to use all legal actions instead of the game's minimal set.
        continuous: Whether an action is a (radius, angle, trigger) vector.
        continuous_action_threshold: The value at which a continuous direction or trigger activates.
        autoreset_mode: "NextStep" or "SameStep".
        img_height: The height of a frame.
        img_width: The width of a frame.
        grayscale: If False, frames have a last axis with three colors.
        stack_num: The number of frames in an observation.
        frameskip: The number of frames per step.
        maxpool: Whether a step's frame is the pixel-wise maximum of its last two frames.
        noop_max: A game starts with fewer than this many NOOP frames.
        episodic_life: Whether a lost life terminates the episode. The next episode is a new game.
        life_loss_info: Whether a lost life sets `terminated` without ending the episode.
        reward_clipping: Whether a step's reward is replaced by its sign.
        use_fire_reset: Whether a game starts with one frame of FIRE, if it has that action.
        engine: vecatari's option of that name. ale-py does not have this argument.

    Raises:
        TypeError: An argument has the wrong type.
        ValueError: The game is unknown, or an argument's value is invalid.
    """

    closed = True  # If creating the envs fails, Gymnasium's finalizer must find nothing to close.

    def __init__(
        self,
        game: str,
        num_envs: int,
        *,
        batch_size: int = 0,
        num_threads: int = 0,
        thread_affinity_offset: int = -1,
        max_num_frames_per_episode: int = 108_000,
        repeat_action_probability: float = 0.0,
        full_action_space: bool = False,
        continuous: bool = False,
        continuous_action_threshold: float = 0.5,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        img_height: int = 84,
        img_width: int = 84,
        grayscale: bool = True,
        stack_num: int = 4,
        frameskip: int = 4,
        maxpool: bool = True,
        noop_max: int = 30,
        episodic_life: bool = False,
        life_loss_info: bool = False,
        reward_clipping: bool = True,
        use_fire_reset: bool = True,
        engine: str = "auto",
    ) -> None:
        options = {name: value for name, value in locals().items() if name not in ("self", "game", "num_envs")}
        batch_spec = build_batch_spec(game, num_envs, "ale_vector", options)
        # With a cap of 0, ale-py resets on every step and never plays an action.
        validation.validate_int("max_num_frames_per_episode", batch_spec.options.max_num_frames_per_episode, 1)
        validation.validate_choice("autoreset_mode", batch_spec.options.autoreset_mode, ("NextStep", "SameStep"))
        self._batch = batch = create_batch(batch_spec)
        batch.reset_error_type, self._step_format = ResetNeeded, STEP_FORMATS[batch_spec.options.autoreset_mode]
        self.closed, self.num_envs, self.batch_size = False, batch.size, batch.batch_size
        self.autoreset_mode = AutoresetMode(batch_spec.options.autoreset_mode)
        self.metadata = {"autoreset_mode": self.autoreset_mode}
        self.grayscale, self.continuous = grayscale, continuous
        self.continuous_action_threshold = continuous_action_threshold
        self.single_observation_space, self.observation_space = make_observation_spaces(batch.plan, self.batch_size)
        self.single_action_space, self.action_space = make_action_spaces(
            list(map(len, batch.action_sets)), self.batch_size, batch_spec.options.continuous
        )

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> ResetResult:
        """Starts new games.

        Args:
            seed: An integer, which the envs being reset receive as consecutive values, or an array with one seed for
                each of those envs. An env whose seed is negative or absent continues its random streams.
            options: `{"reset_mask": mask}` resets only the envs of a boolean mask.

        Returns:
            The observations and the info.

        Raises:
            TypeError: `seed` or `options` has the wrong type.
            ValueError: An array has the wrong length, or the mask omits an env and `batch_size` is below `num_envs`.
            gymnasium.error.ResetNeeded: The mask omits an env that has never been reset.
        """
        mask = validation.validate_reset_mask(options, self.num_envs)
        env_indices = np.arange(self.num_envs) if mask is None else np.flatnonzero(mask)
        is_partial = len(env_indices) < self.num_envs
        if is_partial and self.batch_size < self.num_envs:
            raise ValueError(f"reset_mask needs batch_size={self.num_envs} or 0, got batch_size={self.batch_size}")
        start = Start.NEXT_EPISODE if is_partial else Start.NEW_GAME
        return self._batch.reset(RESET_FORMAT, env_indices, _expand_seeds(seed, len(env_indices)), start)

    def step(self, actions: Any) -> StepResult:
        """Steps the envs that the previous call returned.

        Args:
            actions: One action for each of `batch_size` envs.

        Returns:
            The observations, rewards, terminations, truncations and info.

        Raises:
            TypeError: `actions` has the wrong type.
            ValueError: An action is out of range, or `actions` has the wrong shape.
            gymnasium.error.ResetNeeded: The envs have not been reset.
        """
        return self._batch.step(self._step_format, actions)

    def send(self, actions: Any) -> None:
        """Starts a step in the background. It raises the errors that `step` does.

        Args:
            actions: One action for each env that the previous call returned.
        """
        self._batch.send(actions)

    def recv(self) -> StepResult:
        """Waits for `batch_size` envs.

        Returns:
            The same results as `step`.

        Raises:
            RuntimeError: No step has been sent.
        """
        return self._batch.receive(self._step_format)

    def xla(self) -> tuple[Any, Callable[..., Any], Callable[..., Any]]:
        """Returns functions that step the envs inside JAX programs, as `vecatari.AtariVectorEnv.xla` does.

        Returns:
            The current handle, `reset(handle, seed=None, reset_mask=None)` and `step(handle, actions)`.

        Raises:
            ImportError: JAX is not installed.
        """
        from vecatari.adapters.ale_py_xla import AlePyFunctions

        functions = AlePyFunctions(self, self._batch, self._step_format, RESET_FORMAT)
        return functions.create_handle(), functions.reset, functions.step

    def close_extras(self, **unused: Any) -> None:
        """Stops the threads. Gymnasium's `close` calls it."""
        self._batch.close()


def _expand_seeds(seed: Any, env_count: int) -> list[int | None]:
    """Returns a seed or None for each of the `env_count` envs that are being reset."""
    if seed is None:
        return [None] * env_count
    if validation.is_sequence(seed):
        seeds = [validation.validate_int("each seed", item, None) for item in validation.to_builtin(seed)]
        if len(seeds) != env_count:
            raise ValueError(f"seed must have one item for each of the {env_count} envs being reset, got {len(seeds)}")
    else:
        first_seed = validation.validate_int("seed", seed, None)
        seeds = list(range(first_seed, first_seed + env_count))
    return [item if item >= 0 else None for item in seeds]
