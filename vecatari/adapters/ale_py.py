"""A replacement for `ale_py.vector_env`, with the same arguments, and the same results from the same seed."""

import inspect
from collections.abc import Callable
from typing import Any

import ale_py
import numpy as np
from gymnasium.error import ResetNeeded

from vecatari.adapters.ale_py_arguments import expand_seeds, translate_arguments
from vecatari.backends.cpu.build_check import create_batch
from vecatari.batch.action_decoder import ACTIONS_BY_DIRECTION, DecodedActions, decode_actions, quantize_actions
from vecatari.batch.control import Start
from vecatari.batch.results import ResultFormat
from vecatari.config import validation
from vecatari.config.option_values import normalize_value
from vecatari.env import pickled_data
from vecatari.env.drop_in_arguments import (
    InvalidArgumentError,
    convert_argument_errors,
    encode_strength,
)
from vecatari.env.gymnasium_compat import AutoresetMode, VectorEnv
from vecatari.env.results import ResetResult, StepResult, convert_step
from vecatari.env.spaces import make_action_spaces, make_observation_spaces
from vecatari.pickling.loader import Picklable

_INFO_COLUMNS = {name: (name, np.int32) for name in ("env_id", "lives", "frame_number", "episode_frame_number")}
_STEP_COLUMNS = {"reward": ("reward", np.int32), "terminated": "terminated", "truncated": "truncated"} | _INFO_COLUMNS
RESET_FORMAT = ResultFormat(_INFO_COLUMNS)
STEP_FORMATS = {
    "NextStep": ResultFormat(_STEP_COLUMNS, convert_step),
    "SameStep": ResultFormat(_STEP_COLUMNS, convert_step, {"final_obs": "final_obs"}),
}


class ResetNeededError(ResetNeeded, RuntimeError):
    """An env has not been reset. ale-py raises RuntimeError."""


class AtariVectorEnv(Picklable, VectorEnv):
    """ale-py 0.12.1's `AtariVectorEnv`, on the preset "ale_vector".

    Rewards are int32. `info` has the int32 arrays "env_id", "lives", "frame_number" and "episode_frame_number", and in
    same-step mode "final_obs" if an episode has ended.

    Args:
        game: The game's ROM id, such as "ms_pacman".
        num_envs: The number of envs.
        batch_size: The number of envs that a call returns, or 0 for all.
        num_threads: The number of threads, or 0 for the number of usable cores.
        thread_affinity_offset: The index of the first CPU to pin a worker thread to, or -1 to pin none.
        max_num_frames_per_episode: The number of frames in the agent's steps at which a game is truncated. As in
            ale-py, 0 truncates it at every step.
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
        ValueError: The game is unknown, or an argument is invalid. It is also of the type that ale-py raises.
    """

    closed = True  # If creating the envs fails, Gymnasium's finalizer must find nothing to close.
    map_action_idx = ACTIONS_BY_DIRECTION.astype(np.int32)

    @convert_argument_errors()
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
        batch_spec = translate_arguments(game, num_envs, options)
        self._batch = batch = create_batch(batch_spec)
        batch.ignore_unused_actions()
        batch.reset_error_type, self._step_format = ResetNeededError, STEP_FORMATS[batch_spec.options.autoreset_mode]
        self.closed, self.num_envs, self.batch_size = False, batch.size, batch.batch_size
        self.autoreset_mode = AutoresetMode(batch_spec.options.autoreset_mode)
        self.metadata = {"autoreset_mode": self.autoreset_mode}
        self.grayscale, self.continuous = grayscale, batch_spec.options.continuous
        self.continuous_action_threshold = normalize_value(continuous_action_threshold)
        self._resets_at_every_step = batch_spec.options.max_num_frames_per_episode == 0
        self.single_observation_space, self.observation_space = make_observation_spaces(batch.plan, self.batch_size)
        self.single_action_space, self.action_space = make_action_spaces(
            list(map(len, batch.action_sets)), self.batch_size, batch_spec.options.continuous
        )

    @property
    def ale(self) -> "ALEVectorInterface":
        """The envs behind the methods of ale-py's C++ object."""
        return ALEVectorInterface(self)

    @convert_argument_errors()
    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> ResetResult:
        """Starts new games.

        Args:
            seed: An integer, which the envs being reset receive as consecutive values, or an array with one seed for
                each of those envs. An env whose seed is negative or absent continues its random streams.
            options: `{"reset_mask": mask}` resets only the envs of a boolean mask.

        Returns:
            The observations and the info.

        Raises:
            ValueError: An argument is invalid, or the mask omits an env and `batch_size` is below `num_envs`.
            gymnasium.error.ResetNeeded: The mask omits an env that has never been reset.
        """
        mask = validation.validate_reset_mask(options, self.num_envs)
        env_indices = np.arange(self.num_envs) if mask is None else np.flatnonzero(mask)
        return self._reset_envs(env_indices, seed)

    def step(self, actions: Any) -> StepResult:
        """Steps the envs that the previous call returned.

        Args:
            actions: One action for each of `batch_size` envs. A continuous one may lie outside the action space.

        Returns:
            The observations, rewards, terminations, truncations and info.

        Raises:
            ValueError: An action is out of range, or `actions` has the wrong shape or type.
            gymnasium.error.ResetNeeded: The envs have not been reset.
        """
        if self._resets_at_every_step:
            self.send(actions)
            return self.recv()
        try:
            return self._batch.step(self._step_format, self._quantize_actions(actions) if self.continuous else actions)
        except (TypeError, ValueError) as error:
            raise InvalidArgumentError(*error.args) from None

    def send(self, actions: Any) -> None:
        """Starts a step in the background. It raises the errors that `step` does.

        Args:
            actions: One action for each env that the previous call returned.
        """
        try:
            self._send_actions(self._quantize_actions(actions) if self.continuous else actions)
        except (TypeError, ValueError) as error:
            raise InvalidArgumentError(*error.args) from None

    def recv(self) -> StepResult:
        """Waits for `batch_size` envs.

        Returns:
            The same results as `step`.

        Raises:
            RuntimeError: No step has been sent.
        """
        result = self._batch.receive(self._step_format)
        if self._resets_at_every_step:
            result[3][:] = True
        return result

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

    def close(self, **kwargs: Any) -> None:
        """Stops the threads. As in ale-py, the envs remain usable: a call restarts them."""
        self._batch.release_threads()
        super().close(**kwargs)

    def _reset_envs(self, env_indices: np.ndarray, seed: Any) -> ResetResult:
        is_partial = len(env_indices) < self.num_envs
        if is_partial and self.batch_size < self.num_envs:
            raise ValueError(
                f"reset_mask needs batch_size={self.num_envs} or 0, got {self.batch_size}: "
                "with batch_size < num_envs, all envs reset together"
            )
        start = Start.NEXT_EPISODE if is_partial else Start.NEW_GAME
        return self._batch.reset(RESET_FORMAT, env_indices, expand_seeds(seed, len(env_indices)), start)

    def _send_actions(self, actions: Any) -> None:
        batch = self._batch
        if self._resets_at_every_step and batch.started.all():
            if len(env_indices := np.setdiff1d(np.arange(batch.size), batch.pending_indices)) < self.batch_size:
                raise RuntimeError("the envs have a step in flight: call recv() first")
            batch.send_reset(env_indices)
        else:
            batch.send(actions)

    def _quantize_actions(self, actions: Any) -> DecodedActions:
        """Unlike the batch's own conversion, it accepts any action and any threshold."""
        array = np.asarray(actions)
        if array.shape != (self.batch_size, 3) or array.dtype.kind not in "fiu":
            raise ValueError(
                f"actions must be numbers of shape {self.batch_size, 3}, got {array.dtype} of {array.shape}"
            )
        array = array.astype(np.float32)
        numbers = quantize_actions(array, self.continuous_action_threshold, np)
        return DecodedActions(numbers, encode_strength(array[:, 0]))

    def _export_data(self) -> dict[str, Any]:
        data = pickled_data.export_batch(self._batch) | pickled_data.export_rngs(self)
        data["options"]["continuous_action_threshold"] = self.continuous_action_threshold
        return data

    def _import_data(self, data: dict[str, Any]) -> None:
        games, options = data["games"], data["options"] | {"grayscale": data["options"]["obs_type"] == "grayscale"}
        arguments = {name: options[name] for name in inspect.signature(AtariVectorEnv).parameters if name in options}
        AtariVectorEnv.__init__(self, games[0], len(games), **arguments)
        self._batch.import_progress(data)
        pickled_data.import_rngs(self, data)


class ALEVectorInterface:
    """The methods of `ale_py.ALEVectorInterface` on `envs`, except `handle`, which is the address of a C++ object."""

    def __init__(self, envs: AtariVectorEnv) -> None:
        self._envs, self.recv = envs, envs.recv

    @convert_argument_errors()
    def reset(self, env_ids: Any, seeds: Any) -> ResetResult:
        """Resets the envs `env_ids`, each with its item of `seeds`."""
        return self._envs._reset_envs(validation.validate_indices("env_ids", env_ids, self.get_num_envs()), seeds)

    @convert_argument_errors()
    def send(self, action_ids: Any, paddle_strengths: Any) -> None:
        """Starts a step with indices into `get_action_set()`. Only continuous envs take a strength other than 1."""
        indices = decode_actions(action_ids, np.arange(self._envs.batch_size), None).indices
        strengths = encode_strength(np.asarray(paddle_strengths, np.float32).reshape(indices.shape))
        if not self._envs.continuous and (strengths != 1).any():
            raise NotImplementedError("paddle_strengths other than 1 need continuous=True")
        self._envs._send_actions(DecodedActions(indices, strengths))

    def get_action_set(self) -> list[ale_py.Action]:
        return [ale_py.Action(int(action)) for action in self._envs._batch.action_sets[0]]

    def get_num_envs(self) -> int:
        return self._envs.num_envs

    def get_observation_shape(self) -> tuple[int, ...]:
        return self._envs._batch.plan.shape
