"""The observation and action spaces of a batch."""

import copy
from collections.abc import Sequence

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Space
from gymnasium.vector.utils import batch_space

from vecatari.batch.action_decoder import POLAR_HIGH, POLAR_LOW
from vecatari.preprocessing.plan import Plan


def make_observation_spaces(plan: Plan, env_count: int) -> tuple[Box, Box]:
    """Returns the space of one env and that of `env_count` envs.

    The second one broadcasts its bounds. The four arrays that `batch_space` creates would be larger than the envs.
    """
    single_space = Box(*plan.bounds, plan.shape, plan.dtype)
    batched_space = copy.copy(single_space)
    batched_space._shape = (env_count, *single_space.shape)
    for name in ("low", "high", "bounded_below", "bounded_above"):
        setattr(batched_space, name, np.broadcast_to(getattr(single_space, name), batched_space.shape))
    return single_space, batched_space


def make_action_space(action_count: int, is_continuous: bool) -> Space:
    """Returns the action space of one env."""
    return Box(POLAR_LOW, POLAR_HIGH) if is_continuous else Discrete(action_count)


def make_action_spaces(action_counts: Sequence[int], row_count: int, is_continuous: bool) -> tuple[Space, Space]:
    """Returns the space of the env with the most actions, and that of a call with `row_count` rows.

    If a call covers all envs, each row has its env's item of `action_counts`. Otherwise a row may be any env.
    """
    single_space = make_action_space(max(action_counts), is_continuous)
    if row_count == len(action_counts) and len(set(action_counts)) > 1:
        return single_space, MultiDiscrete(np.array(action_counts, np.int64))
    return single_space, batch_space(single_space, row_count)
