"""Implements `make_atari_env`, a replacement for the function of Stable-Baselines3 with that name."""

import dataclasses
import inspect
import os
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, _find_spec
from stable_baselines3.common import env_util
from stable_baselines3.common.atari_wrappers import AtariWrapper
from stable_baselines3.common.monitor import Monitor, ResultsWriter
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from vecatari.adapters.common import build_adapter_spec, update_window
from vecatari.adapters.sb3.vec_env import AtariVecEnv
from vecatari.backends.cpu.build_check import create_batch
from vecatari.batch.control import Start
from vecatari.batch.info import describe_info
from vecatari.batch.interface import Batch
from vecatari.batch.results import ResultFormat
from vecatari.config import validation
from vecatari.config.batch_spec import BatchSpec
from vecatari.config.seeding import derive_ale_seeds
from vecatari.env import registration
from vecatari.env.gymnasium_compat import AutoresetMode
from vecatari.env.results import Info, StepResult
from vecatari.env.single_env import AtariEnv
from vecatari.env.vector_env import AtariVectorEnv
from vecatari.hardware.actions import Action

_BATCH_ENV_ARGUMENTS = (
    "mode",
    "difficulty",
    "repeat_action_probability",
    "full_action_space",
    "max_num_frames_per_episode",
    "render_mode",
    "engine",
)
"""The arguments of `AtariEnv` that are options of a batch, with the same meaning under `AtariWrapper`."""
_BATCH_ENV_VALUES = {"frameskip": 1, "obs_type": "rgb", "continuous": False, "sound_obs": False}
"""The arguments of `AtariEnv` for which a batch reproduces `AtariWrapper` only with these values."""
_BATCH_MONITOR_VALUES = {"allow_early_resets": True, "reset_keywords": ()}
_RESET_FORMAT = ResultFormat(describe_info(None))


def make_atari_env(
    env_id: str | Callable[..., gymnasium.Env],
    n_envs: int = 1,
    seed: int | None = None,
    start_index: int = 0,
    monitor_dir: str | None = None,
    wrapper_kwargs: dict[str, Any] | None = None,
    env_kwargs: dict[str, Any] | None = None,
    vec_env_cls: type[DummyVecEnv] | type[SubprocVecEnv] | None = None,
    vec_env_kwargs: dict[str, Any] | None = None,
    monitor_kwargs: dict[str, Any] | None = None,
) -> VecEnv:
    """Creates the envs that SB3's `make_atari_env` does: monitored, preprocessed, unstacked and channels last.

    The envs run as one batch on threads if the id has no frame skip of its own, as with "PongNoFrameskip-v4". For
    arguments that a batch cannot reproduce, the result is SB3's own wrappers around `vecatari.AtariEnv`.

    Args:
        env_id: An id of ale-py or vecatari, or a function that returns an env.
        n_envs: The number of envs.
        seed: The seed for the first reset. Env i gets `seed + i`.
        start_index: The number of the first monitor file, which is also added to the seed of the action space.
        monitor_dir: A directory in which to create a monitor file for each env.
        wrapper_kwargs: Arguments of SB3's `AtariWrapper`.
        env_kwargs: Arguments of `vecatari.AtariEnv`.
        vec_env_cls: The `VecEnv` class. A batch replaces both `DummyVecEnv` and `SubprocVecEnv`.
        vec_env_kwargs: Arguments of `vec_env_cls`. The additional key "num_threads" sets the threads of a batch.
        monitor_kwargs: Arguments of SB3's `Monitor`.

    Returns:
        The `VecEnv`.

    Raises:
        TypeError: An argument is unknown or has the wrong type.
        ValueError: An argument's value is invalid.
        gymnasium.error.Error: `env_id` is not registered.
    """
    n_envs = validation.validate_int("n_envs", n_envs, 1)
    seed = None if seed is None else validation.validate_int("seed", seed, 0)
    start_index = validation.validate_int("start_index", start_index, 0)
    env_kwargs, vec_env_kwargs = dict(env_kwargs or {}), dict(vec_env_kwargs or {})
    num_threads = vec_env_kwargs.pop("num_threads", 0)

    if isinstance(env_id, str) and (spec := _find_atari_spec(env_id)):
        env_kwargs = {"render_mode": "rgb_array"} | env_kwargs
        monitor_arguments = _bind_arguments(Monitor, env=None, filename=None, **monitor_kwargs or {})
        batch_spec = _build_batch_spec(spec.kwargs | env_kwargs, wrapper_kwargs or {}, n_envs, num_threads)
        if (
            batch_spec is not None
            and vec_env_cls in (None, DummyVecEnv, SubprocVecEnv)
            and vec_env_kwargs.keys() <= {"start_method"}
            and _has_values(monitor_arguments, _BATCH_MONITOR_VALUES)
        ):
            env = UnstackedVecEnv(
                AtariVectorEnv(create_batch(batch_spec)), monitor_arguments["info_keywords"], vec_env_cls
            )
            if monitor_dir is not None:
                env.open_monitor_files(monitor_dir, start_index, spec.id, monitor_arguments["override_existing"])
            if seed is not None:
                env.action_space.seed(seed + start_index)
            env.seed(seed)
            return env
        env_id = _SingleEnvFactory(spec)
    return env_util.make_atari_env(
        env_id,
        n_envs,
        seed,
        start_index,
        monitor_dir,
        wrapper_kwargs,
        env_kwargs,
        vec_env_cls,
        vec_env_kwargs,
        monitor_kwargs,
    )


class UnstackedVecEnv(AtariVecEnv):
    """A batch with the infos, monitor files and resets of the envs from SB3's `make_atari_env`."""

    _info_names = ("lives", "episode_frame_number", "frame_number")

    def __init__(self, batch: AtariVectorEnv, info_keywords: tuple[str, ...], vec_env_cls: type | None) -> None:
        validation.validate_names(info_keywords, self._info_names)
        super().__init__(batch)
        self._info_keywords = tuple(info_keywords)
        self._has_double_rewards = vec_env_cls is SubprocVecEnv
        self._has_fire_reset = Action.FIRE.name in self.batch.get_action_meanings()
        self._env_writers: list[ResultsWriter] = []
        self._has_stepped = np.zeros(batch.num_envs, bool)
        """Whether each env has taken one of the agent's steps in its current game."""

    def open_monitor_files(self, directory: str, start_index: int, env_id: str, override_existing: bool) -> None:
        """Opens one file for each env in `directory`, numbered from `start_index`."""
        header: dict[str, Any] = {"t_start": self._start_time, "env_id": env_id}
        self._env_writers = [
            ResultsWriter(os.path.join(directory, str(rank)), header, self._info_keywords, override_existing)
            for rank in range(start_index, start_index + self.num_envs)
        ]

    def reset(self) -> np.ndarray:
        """Resets the envs. As under `EpisodicLifeEnv`, a game in progress continues, and its seed is discarded."""
        batch = self._batch
        continues = batch.started & (self._has_stepped | self._has_fire_reset) & self.batch.options.episodic_life
        if continues.any():
            game_starts = _get_game_starts(batch)
            batch.reset(None, np.flatnonzero(continues), start=Start.NEXT_LIFE)
            continues &= ~(batch.has_seed & (_get_game_starts(batch) != game_starts))  # A new game does use its seed.
            batch.defer_seeds([None] * continues.sum(), np.flatnonzero(continues))
        seeded_indices = np.flatnonzero(batch.has_seed).tolist()
        observations, info = batch.reset(_RESET_FORMAT, np.flatnonzero(~continues))
        self.reset_infos = [self._get_reset_info(row) for row in self._split_infos(info, np.zeros_like(continues))]
        for index in () if self._has_fire_reset or self.batch.options.noop_max else seeded_indices:
            self.reset_infos[index]["seeds"] = derive_ale_seeds(self._seeds[index])
        update_window(self.batch)
        return observations

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = super().step_wait()
        return observations, rewards.astype(np.float64) if self._has_double_rewards else rewards, dones, infos

    def close(self) -> None:
        super().close()
        for writer in self._env_writers:
            writer.close()

    def _export_data(self) -> dict[str, Any]:
        data = super()._export_data() | {"has_stepped": self._has_stepped, "env_writers": self._env_writers}
        return data | {"info_keywords": self._info_keywords, "has_double_rewards": self._has_double_rewards}

    def _initialize_from_data(self, data: dict[str, Any]) -> None:
        vec_env_cls = SubprocVecEnv if data["has_double_rewards"] else DummyVecEnv
        UnstackedVecEnv.__init__(self, data["envs"], data["info_keywords"], vec_env_cls)
        self._has_stepped, self._env_writers = data["has_stepped"], data["env_writers"]

    def _step_batch(self, actions: np.ndarray) -> StepResult:
        result = super()._step_batch(actions)
        self._has_stepped = ~self._batch.columns["game_ended"]
        return result

    def _split_infos(self, info: Info, is_time_limit: np.ndarray) -> list[dict[str, Any]]:
        columns = info["lives"], info["episode_frame_number"], info["frame_number"], is_time_limit
        return [
            {"lives": lives, "episode_frame_number": episode_frame, "frame_number": frame, "TimeLimit.truncated": flag}
            for lives, episode_frame, frame, flag in zip(*[column.tolist() for column in columns])  # noqa: B905
        ]

    def _get_reset_info(self, row: dict[str, Any]) -> dict[str, Any]:
        return {} if self._has_fire_reset else super()._get_reset_info(row)  # `FireResetEnv` drops the info.

    def _record_game(self, index: int, row: dict[str, Any]) -> None:
        row["episode"] |= {name: row[name] for name in self._info_keywords}
        if self._env_writers:
            self._env_writers[index].write_row(row["episode"])


def _get_game_starts(batch: Batch) -> np.ndarray:
    """Returns the frame number at which each env's game began."""
    return batch.columns["frame_number"] - batch.columns["episode_frame_number"]


@dataclasses.dataclass(frozen=True)
class _SingleEnvFactory:
    """Creates the env of `spec`, also in a worker process that has not imported vecatari."""

    spec: EnvSpec

    def __call__(self, **env_kwargs: Any) -> gymnasium.Env:
        return gymnasium.make(self.spec, **env_kwargs)


def _find_atari_spec(env_id: str) -> EnvSpec | None:
    """Returns a spec of `AtariEnv` with the arguments that `env_id` implies, or None for another library's env."""
    spec = _find_spec(env_id)  # Unlike `gymnasium.spec`, it accepts "module:id" and a missing version, as `make` does.
    if spec.entry_point == registration.ID_ENTRY_POINT:
        spec = dataclasses.replace(spec, kwargs=registration.get_id_arguments(spec.kwargs["game"]))
    elif spec.entry_point not in (*registration.ALE_ENTRY_POINTS, registration.CLASS_ENTRY_POINT):
        return None
    return dataclasses.replace(spec, entry_point=registration.CLASS_ENTRY_POINT)


def _build_batch_spec(
    env_kwargs: dict[str, Any], wrapper_kwargs: dict[str, Any], n_envs: int, num_threads: int
) -> BatchSpec | None:
    """Returns the batch that equals `AtariWrapper(AtariEnv(**env_kwargs), **wrapper_kwargs)`, if there is one."""
    wrapper = _bind_arguments(AtariWrapper, env=None, **wrapper_kwargs)
    if "max_episode_steps" in env_kwargs or "disable_env_checker" in env_kwargs:  # Arguments of `gymnasium.make`.
        return None
    env = _bind_arguments(AtariEnv, **env_kwargs)
    # `StickyActionEnv` draws from the generator of the no-op starts, whereas a batch draws from the console's.
    if not _has_values(env, _BATCH_ENV_VALUES) or wrapper["action_repeat_probability"] > 0:
        return None
    options = {name: env[name] for name in _BATCH_ENV_ARGUMENTS} | {
        "preset": "sb3",
        "stack_num": 1,
        "layout": "hwc",
        "num_threads": num_threads,
        "noop_max": wrapper["noop_max"],
        "frameskip": wrapper["frame_skip"],
        "img_height": wrapper["screen_size"],
        "img_width": wrapper["screen_size"],
        "episodic_life": wrapper["terminal_on_life_loss"],
        "reward_clipping": wrapper["clip_reward"],
    }
    batch_spec = build_adapter_spec("Stable-Baselines3", AutoresetMode.SAME_STEP, env["game"], n_envs, options)
    return batch_spec if batch_spec.action_set[0] == Action.NOOP else None  # SB3's wrappers play action 0 as NOOP.


def _bind_arguments(function: Callable[..., Any], /, **arguments: Any) -> dict[str, Any]:
    """Returns `arguments` with the defaults of `function`. Raises TypeError for an unknown name."""
    parameters = inspect.signature(function).parameters
    validation.validate_names(arguments, parameters)
    return {name: parameter.default for name, parameter in parameters.items()} | arguments


def _has_values(arguments: dict[str, Any], expected_values: dict[str, Any]) -> bool:
    return all(arguments[name] == value for name, value in expected_values.items())
