"""Searches for high-scoring play on the native engine, so that a comparison with ALE can reach later levels.

Random play rarely leaves a game's first level. The search tries random rollouts from a snapshot, and continues from the
middle of the best one. It uses no sticky actions and no no-op start, so its actions alone determine the game.
"""

from dataclasses import dataclass

import numpy as np

from vecatari.env.vector_env import make
from vecatari.games.spec import GameSpec

_ROLLOUT_COUNT = 24
_FRAMESKIP = 4
_SEGMENT_STEPS = 20  # A rollout has two segments. The second one only tests whether the first leads to a loss.
_ACTION_CHANGE_PROBABILITY = 0.25


@dataclass(frozen=True)
class SearchResult:
    """The ALE action for each frame after a reset, and the sum of the rewards that they earn."""

    actions: list[int]
    score: int


def search_actions(game: GameSpec, frame_count: int, rng: np.random.Generator) -> SearchResult:
    """Returns the best play that it finds in the default mode. It lasts `frame_count` frames, or until game over."""
    envs = make(
        game.name,
        _ROLLOUT_COUNT,
        engine="native",
        obs_type="ram",
        frameskip=_FRAMESKIP,
        repeat_action_probability=0.0,
        noop_max=0,
        max_num_frames_per_episode=0,
        reward_rollover=False,
        autoreset_mode="NextStep",
    )
    with envs:
        envs.reset(seed=0)
        state, actions, score, is_game_over = envs.clone_state()[0], list[int](), 0, False
        while not is_game_over and len(actions) + _FRAMESKIP <= frame_count:
            step_count = min(_SEGMENT_STEPS, (frame_count - len(actions)) // _FRAMESKIP)
            action_indices = _sample_actions(len(game.actions), step_count + _SEGMENT_STEPS, rng)
            envs.restore_state([state] * _ROLLOUT_COUNT)
            rewards, is_live = np.zeros(action_indices.shape), np.ones((len(action_indices) + 1, _ROLLOUT_COUNT), bool)
            for step, step_actions in enumerate(action_indices):
                _, step_rewards, is_terminated, _, info = envs.step(step_actions)
                rewards[step], is_live[step + 1] = step_rewards * is_live[step], is_live[step] & ~is_terminated
                if step == step_count - 1:
                    states = envs.clone_state()
            best = np.lexsort((rewards.sum(axis=0), info["lives"] * is_live[-1], is_live.sum(axis=0)))[-1]
            played_indices = action_indices[:step_count, best][is_live[:step_count, best]]
            actions += np.repeat(np.array(game.actions, np.int64)[played_indices], _FRAMESKIP).tolist()
            score += int(rewards[:step_count, best].sum())
            state, is_game_over = states[best], not is_live[step_count, best]
        return SearchResult(actions, score)


def _sample_actions(action_count: int, step_count: int, rng: np.random.Generator) -> np.ndarray:
    """Returns random action indices of shape (step_count, _ROLLOUT_COUNT). Each is held for several steps."""
    shape = step_count, _ROLLOUT_COUNT
    run_indices = np.cumsum(rng.random(shape) < _ACTION_CHANGE_PROBABILITY, axis=0, dtype=np.int64)
    return np.take_along_axis(rng.integers(action_count, size=(step_count + 1, _ROLLOUT_COUNT)), run_indices, axis=0)
