"""Builds the wrapper stacks that the presets replace, from the real libraries.

Their one known bug is corrected by a wrapper: an episode's last frame is replaced by the emulator's final screens.
"""

from functools import partial

import ale_py
import gymnasium
import numpy as np
from gymnasium import wrappers
from gymnasium.spaces import Box
from gymnasium.vector import SyncVectorEnv

from tests.support.frame_references import convert_to_gray, resize_image

gymnasium.register_envs(ale_py)


def resize_to_84(image):
    return resize_image(image, (84, 84), "area")


class FinalScreenRecorder:
    """Hooks an ale-py env's `step`. At an episode's end, `pooled_screens` is the maximum of its last two screens."""

    def __init__(self, env, screen_method):
        self._step, self._get_screen = env.unwrapped.step, getattr(env.unwrapped.ale, screen_method)
        env.unwrapped.step = self._record_step
        self.begin_step()

    def begin_step(self):
        self._screens, self.pooled_screens = [], None

    def _record_step(self, action):
        result = self._step(action)
        self._screens.append(self._get_screen())
        if self.pooled_screens is None and (result[2] or result[3]):
            self.pooled_screens = np.max(self._screens[-2:], axis=0)
        return result


class CorrectFinalFrame(gymnasium.Wrapper):
    """Replaces the newest frame of an episode's last observation with `preprocess` of the pooled final screens."""

    def __init__(self, env, screen_method, preprocess):
        super().__init__(env)
        self._recorder, self._preprocess = FinalScreenRecorder(env, screen_method), preprocess

    def step(self, action):
        self._recorder.begin_step()
        observation, *outcome = self.env.step(action)
        if self._recorder.pooled_screens is not None:
            observation[-1] = self._preprocess(self._recorder.pooled_screens)
        return observation, *outcome


def make_vector_env(make_env, env_count=2, autoreset_mode="NextStep", **options):
    return SyncVectorEnv([partial(make_env, **options)] * env_count, autoreset_mode=autoreset_mode)


def make_gymnasium_stack(game, frameskip=4, noop_max=30, grayscale=True, **options):
    env = gymnasium.make(game, frameskip=1, **options)
    env = wrappers.AtariPreprocessing(env, noop_max, frameskip, grayscale_obs=grayscale)
    screen_method = "getScreenGrayscale" if grayscale else "getScreenRGB"
    return CorrectFinalFrame(wrappers.FrameStackObservation(env, 4), screen_method, resize_to_84)


def make_raw_stack(game, **options):
    return gymnasium.make(game, **options)


def make_cleanrl_stack(game, **options):
    from stable_baselines3.common import atari_wrappers as sb3

    env = wrappers.RecordEpisodeStatistics(gymnasium.make(game, **options))
    env = sb3.EpisodicLifeEnv(sb3.MaxAndSkipEnv(sb3.NoopResetEnv(env, 30), 4))
    if "FIRE" in env.unwrapped.get_action_meanings():
        env = sb3.FireResetEnv(env)
    env = wrappers.ResizeObservation(sb3.ClipRewardEnv(env), (84, 84))
    env = wrappers.TransformObservation(env, partial(convert_to_gray, method="luma"), Box(0, 255, (84, 84), np.uint8))
    return CorrectFinalFrame(
        wrappers.FrameStackObservation(env, 4), "getScreenRGB", lambda rgb: convert_to_gray(resize_to_84(rgb), "luma")
    )


class Sb3Stack:
    """`VecFrameStack(make_atari_env(...), 4)`, transposed, with the part of Gymnasium's API that `play` uses."""

    def __init__(self, game, env_count=2, **options):
        from stable_baselines3.common.env_util import make_atari_env
        from stable_baselines3.common.vec_env import VecFrameStack, VecTransposeImage

        unstacked_envs = make_atari_env(game, env_count, env_kwargs=options)
        self._envs = VecTransposeImage(VecFrameStack(unstacked_envs, 4))
        self._recorders = [FinalScreenRecorder(env, "getScreenRGB") for env in unstacked_envs.envs]
        self.num_envs, self.single_action_space = env_count, unstacked_envs.action_space
        self.metadata = {"autoreset_mode": gymnasium.vector.AutoresetMode.SAME_STEP}

    def reset(self, seed):
        self._envs.seed(seed)
        return self._envs.reset(), {}

    def step(self, actions):
        for recorder in self._recorders:
            recorder.begin_step()
        observations, rewards, ended, infos = self._envs.step(actions)
        final_observations = [info.get("terminal_observation") for info in infos]
        for final_observation, recorder, info in zip(final_observations, self._recorders, infos, strict=True):
            if "episode" in info:  # Present at game over, but not at a lost life.
                final_observation[-1] = resize_to_84(convert_to_gray(recorder.pooled_screens, "luma"))
        truncated = np.array([info["TimeLimit.truncated"] for info in infos])
        info = {"final_obs": final_observations, "_final_obs": ended, "final_info": {}}
        return observations, rewards, ended & ~truncated, truncated, info
