"""Implements the research protocols as single envs on ale-py, Pillow and OpenCV.

Their original implementations are parts of agents' code bases, which are not dependencies. These envs make the same
library calls, except that an episode's last observation shows the frames that ended it, as in vecatari.
"""

from typing import Any

import cv2
import gymnasium
import numpy as np
from PIL import Image

_FRAMESKIP = 4
_NOOP_MAX = 30
_LUMA_WEIGHTS = np.array([0.299, 0.587, 1 - (0.299 + 0.587)])


class ProtocolEnv(gymnasium.Env):
    """Repeats each action for four frames, and observes the maximum of the last two screens.

    Args:
        title: The game's title, as in "ALE/{title}-v5".
        frame_cap: The number of frames after which a game is truncated, or None for the protocol's.
        reads_every_screen: Whether a step that stops early also pools two screens. The originals read only the screens
            of a step's last two frames, which is faster.
    """

    shape: tuple[int, ...]
    sticky_probability = 0.0
    full_action_space = False
    default_frame_cap = 108_000
    cap_counts_reset_frames = True
    clips_rewards = False
    has_episodic_lives = False

    def __init__(self, title: str, frame_cap: int | None = None, *, reads_every_screen: bool = False) -> None:
        self._frame_cap, self._reads_every_screen = frame_cap or self.default_frame_cap, reads_every_screen
        env: Any = gymnasium.make(
            f"ale_py:ALE/{title}-v5",
            frameskip=1,
            repeat_action_probability=self.sticky_probability,
            full_action_space=self.full_action_space,
            max_num_frames_per_episode=self._frame_cap if self.cap_counts_reset_frames else 0,
        ).unwrapped
        self._env, self._ale = env, env.ale
        self.action_space = self._env.action_space
        self.observation_space = gymnasium.spaces.Box(0, 255, self.shape, np.uint8)
        self._step_frame_count = 0
        self._resumed_observation: np.ndarray | None = None  # Set if the episode ended with only a lost life.

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        observation, self._resumed_observation = self._resumed_observation, None
        if observation is None or seed is not None:
            observation, self._step_frame_count = self._preprocess_screen(self._start_game(seed)), 0
        return observation, {"lives": self._ale.lives()}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        screen, reward, terminated, truncated = self._repeat_action(action)
        observation = self._preprocess_screen(screen)
        self._resumed_observation = observation if terminated and not self._ale.game_over() else None
        reward = np.sign(reward) if self.clips_rewards else reward
        return observation, reward, terminated, truncated, {"lives": self._ale.lives()}

    def _repeat_action(self, action: int) -> tuple[np.ndarray, float, bool, bool]:
        """Returns the pooled screen, the reward, and the flags for termination and truncation."""
        screens, total_reward = [], 0.0
        for frame_index in range(_FRAMESKIP):
            lives = self._ale.lives()
            reward, terminated, truncated = self._emulate_frame(action)
            total_reward += reward
            self._step_frame_count += 1
            terminated |= self.has_episodic_lives and self._ale.lives() < lives
            truncated |= not self.cap_counts_reset_frames and self._step_frame_count >= self._frame_cap
            if self._reads_every_screen or frame_index >= _FRAMESKIP - 2 or terminated or truncated:
                screens.append(self._get_screen())
            if terminated or truncated:
                break
        return np.maximum(screens[-1], screens[-2:][0]), total_reward, terminated, truncated

    def _emulate_frame(self, action: int) -> tuple[float, bool, bool]:
        self._latest_screen, reward, terminated, truncated, _ = self._env.step(action)
        return reward, terminated, truncated

    def _get_screen(self) -> np.ndarray:
        return self._ale.getScreenRGB()

    def _start_game(self, seed: int | None) -> np.ndarray:
        """Resets the game, plays the no-op start, and returns the screen of the first observation."""
        self._env.reset(seed=seed)
        return self._get_screen()

    def _preprocess_screen(self, screen: np.ndarray) -> np.ndarray:
        return np.atleast_3d(cv2.resize(screen, self.shape[:2], interpolation=cv2.INTER_AREA))


class DopamineEnv(ProtocolEnv):
    shape, sticky_probability, default_frame_cap = (84, 84, 1), 0.25, 100_000

    def _get_screen(self) -> np.ndarray:
        return self._ale.getScreenGrayscale()


class Atari100kEnv(DopamineEnv):
    """Omits BBF's cap of 27,000 steps, which a game reaches before the frame cap only if it loses many lives."""

    sticky_probability, default_frame_cap, clips_rewards, has_episodic_lives = 0.0, 108_000, True, True

    def _start_game(self, seed: int | None) -> np.ndarray:
        screen = super()._start_game(seed)
        for _ in range(self._env.np_random.integers(_NOOP_MAX)):
            screen, _, *flags = self._repeat_action(0)
            if any(flags):
                screen = super()._start_game(None)
        return screen


class DiamondEnv(ProtocolEnv):
    shape = (64, 64, 3)

    def _start_game(self, seed: int | None) -> np.ndarray:
        self._env.reset(seed=seed)
        for _ in range(self._env.np_random.integers(1, _NOOP_MAX + 1)):
            if any(self._emulate_frame(0)[1:]):
                self._env.reset(seed=seed)
        return self._get_screen()


class DqnZooEnv(ProtocolEnv):
    shape, cap_counts_reset_frames, clips_rewards = (84, 84, 4), False, True
    _noop_rng: np.random.RandomState | None = None

    def _start_game(self, seed: int | None) -> np.ndarray:
        if seed is not None or self._noop_rng is None:
            self._noop_rng = np.random.RandomState(seed)
        self._env.reset(seed=seed)
        for _ in range(self._noop_rng.randint(1, _NOOP_MAX + 1)):
            self._emulate_frame(0)
        self._frames: list[np.ndarray] = []
        return self._latest_screen

    def _get_screen(self) -> np.ndarray:
        return self._latest_screen

    def _preprocess_screen(self, screen: np.ndarray) -> np.ndarray:
        gray = np.tensordot(screen, _LUMA_WEIGHTS, axes=1).astype(np.uint8)
        self._frames = [*self._frames[-3:], _resize_with_pillow(gray, 84)]
        return np.stack(self._frames + [np.zeros_like(self._frames[0])] * (4 - len(self._frames)), axis=-1)


class Dreamer100kEnv(ProtocolEnv):
    shape, cap_counts_reset_frames = (64, 64, 3), False
    _rng: np.random.Generator | None = None

    def _start_game(self, seed: int | None) -> np.ndarray:
        if seed is not None or self._rng is None:
            self._rng = np.random.default_rng(seed)
            self._ale.setInt("random_seed", self._rng.integers(2**31))
            self._env.load_game()
            self._actions = self._ale.getLegalActionSet() if self.full_action_space else self._ale.getMinimalActionSet()
        self._ale.reset_game()
        for _ in range(self._rng.integers(_NOOP_MAX + 1)):
            if self._emulate_frame(0)[1]:
                self._ale.reset_game()
        return self._get_screen()

    def _emulate_frame(self, action: int) -> tuple[float, bool, bool]:
        return self._ale.act(self._actions[action]), self._ale.game_over(), False

    def _preprocess_screen(self, screen: np.ndarray) -> np.ndarray:
        return _resize_with_pillow(screen, self.shape[0])


class DreamerEnv(Dreamer100kEnv):
    shape, sticky_probability, full_action_space = (96, 96, 1), 0.25, True

    def _preprocess_screen(self, screen: np.ndarray) -> np.ndarray:
        return (super()._preprocess_screen(screen) * _LUMA_WEIGHTS).sum(axis=2, keepdims=True).astype(np.uint8)


def _resize_with_pillow(image: np.ndarray, size: int) -> np.ndarray:
    return np.array(Image.fromarray(image).resize((size, size), Image.Resampling.BILINEAR))


PROTOCOL_ENVS: dict[str, type[ProtocolEnv]] = {
    "dopamine": DopamineEnv,
    "atari_100k": Atari100kEnv,
    "dqn_zoo": DqnZooEnv,
    "dreamer": DreamerEnv,
    "dreamer_100k": Dreamer100kEnv,
    "diamond": DiamondEnv,
}
"""The env of each preset."""
