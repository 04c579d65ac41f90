"""Expands the `seed` argument to one seed for each env."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vecatari.config import validation


def expand_seeds(seed: Any, num_envs: int) -> Sequence[int | None]:
    """Returns one seed for each env from `seed`, which is None, an integer or a sequence, as in `reset`."""
    if seed is None:
        return [None] * num_envs
    seed = validation.to_builtin(seed)
    if not validation.is_sequence(seed):
        first_seed = validation.validate_int("seed", seed, 0)
        return range(first_seed, first_seed + num_envs)
    if len(seed) != num_envs:
        raise ValueError(f"seed must be an integer or a list of {num_envs}, one for each env, got {len(seed)}")
    return [
        None if item is None else validation.validate_int(f"seed[{index}]", item, 0) for index, item in enumerate(seed)
    ]


def derive_ale_seeds(seed: int | None) -> tuple[np.uint32, np.uint32]:
    """Returns the seeds that ale-py's single env derives from `seed`: one for `np_random`, and one for the console."""
    generator_seed, console_seed = np.random.SeedSequence(seed).generate_state(2)
    return generator_seed, console_seed
