"""Builds the wrapper stacks that the presets replace, from the original libraries."""

import multiprocessing
from collections.abc import Callable
from typing import Any

import ale_py
import cv2
import gymnasium
import numpy as np
from gymnasium import wrappers
from gymnasium.spaces import Box

from bench.protocols import PROTOCOL_ENVS
from vecatari.benchmark.standalone.targets import (
    BenchmarkTarget,
    create_gymnasium_env,
    create_gymnasium_envs,
    limit_cores,
)

gymnasium.register_envs(ale_py)


def create_reference_envs(target: BenchmarkTarget, preset: str) -> Any:
    """Returns the reference stack of `preset`, reset. With "gymnasium-async", each env has a separate process."""
    if preset != "sb3":
        return create_gymnasium_envs(target, ENV_FACTORIES[preset])
    if parallel := target.library == "gymnasium-async":
        limit_cores(target.num_threads)
    return create_sb3_envs(target.title, target.num_envs, target.seed, parallel=parallel)


def create_sb3_envs(title: str, num_envs: int, seed: int | None, *, parallel: bool) -> Any:
    """Returns Stable-Baselines3's Atari `VecEnv`, reset. If `parallel` is set, each env has a separate process."""
    from stable_baselines3.common import vec_env
    from stable_baselines3.common.env_util import make_atari_env

    process_options = {"start_method": multiprocessing.get_start_method()}
    vec_env_options: Any = {"vec_env_cls": vec_env.SubprocVecEnv, "vec_env_kwargs": process_options} if parallel else {}
    stacked_envs = vec_env.VecFrameStack(
        make_atari_env(f"ale_py:{title}NoFrameskip-v4", num_envs, seed, **vec_env_options), 4
    )
    envs: Any = vec_env.VecTransposeImage(stacked_envs)
    envs.single_action_space = envs.action_space
    envs.reset()
    return envs


def _create_cleanrl_env(title: str) -> Any:
    from stable_baselines3.common import atari_wrappers as atari

    env: Any = wrappers.RecordEpisodeStatistics(gymnasium.make(f"{title}NoFrameskip-v4"))
    env = atari.EpisodicLifeEnv(atari.MaxAndSkipEnv(atari.NoopResetEnv(env, noop_max=30), skip=4))
    if "FIRE" in env.unwrapped.get_action_meanings():
        env = atari.FireResetEnv(env)
    env = wrappers.ResizeObservation(atari.ClipRewardEnv(env), (84, 84))
    env = _transform_observations(env, lambda frame: cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY))
    return wrappers.FrameStackObservation(env, 4)


def _create_raw_env(title: str, **options: Any) -> Any:
    return gymnasium.make(f"ALE/{title}-v5", **options)


def _transform_observations(env: Any, transform: Callable[[Any], Any]) -> Any:
    sample = transform(np.zeros(env.observation_space.shape, np.uint8))
    low, high = (0, 255) if sample.dtype == np.uint8 else (-1, 1)
    return wrappers.TransformObservation(env, transform, Box(low, high, sample.shape, sample.dtype))


def _create_skimage_env(title: str) -> Any:
    from skimage.transform import resize

    return _transform_observations(
        _create_raw_env(title, frameskip=(2, 5)), lambda frame: (resize(frame, (84, 84)) * 255).astype(np.uint8)
    )


def _create_ray_env(title: str) -> Any:
    return _transform_observations(
        _create_raw_env(title), lambda frame: (cv2.resize(frame[25:-25], (80, 80)).astype(np.float32) - 128) / 128
    )


def _create_universe_env(title: str) -> Any:
    return _transform_observations(
        _create_raw_env(title),
        lambda frame: _scale_to_unit_range(cv2.resize(cv2.resize(frame[34:194], (80, 80)), (42, 42))),
    )


def _create_a3c_env(title: str) -> Any:
    env = _transform_observations(
        _create_raw_env(title),
        lambda frame: _scale_to_unit_range(cv2.cvtColor(cv2.resize(frame, (42, 42)), cv2.COLOR_RGB2GRAY)),
    )
    return wrappers.FrameStackObservation(env, 4, padding_type="zero")


def _scale_to_unit_range(frame: np.ndarray) -> np.ndarray:
    return frame.astype(np.float32) / 255


ENV_FACTORIES: dict[str, Callable[[str], Any]] = {
    **PROTOCOL_ENVS,
    "gymnasium": create_gymnasium_env,
    "raw": _create_raw_env,
    "cleanrl": _create_cleanrl_env,
    "skimage": _create_skimage_env,
    "ray": _create_ray_env,
    "universe": _create_universe_env,
    "a3c": _create_a3c_env,
}
"""By preset name, a function that takes a game's title and returns one env of the reference stack."""
