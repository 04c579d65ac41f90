"""The form in which kernels take a seed of any size."""

from collections.abc import Sequence

import numpy as np

from vecatari.episode.seed_sequence import POOL_SIZE, mix_seed
from vecatari.episode.structs import Env
from vecatari.jit import inline, struct
from vecatari.jit.pointers import Struct, copy_items

NO_SEED = -1
"""As the `value` of a SEED: the env's random streams continue."""

SEED = struct(value=np.int64, pool=(np.uint32, POOL_SIZE))
"""A seed of up to 63 bits is its `value`. A larger one is mixed into `pool`, and `value` is its low 32 bits - 2**33."""

_LARGE_SEED_OFFSET = -(2**33)


def encode_seeds(seeds: Sequence[int | None]) -> np.ndarray:
    """Returns a SEED for each item of `seeds`, which is None or not negative."""
    encoded, values = np.zeros(len(seeds), SEED), [NO_SEED if seed is None else seed for seed in seeds]
    for index, seed in enumerate(values):
        if seed >= 2**63:
            encoded["pool"][index], values[index] = np.random.SeedSequence(seed).pool, seed % 2**32 + _LARGE_SEED_OFFSET
    encoded["value"] = values
    return encoded


@inline
def apply_seed(env: Env, seed: Struct) -> bool:
    """Sets the fields from which an episode start seeds `env`. Returns False for NO_SEED."""
    if seed.value == NO_SEED:
        return False
    if seed.value >= 0:
        mix_seed(env.seed_pool, seed.value)
    else:
        copy_items(env.seed_pool, 0, seed.pool, 0, POOL_SIZE)
    env.seed_word = seed.value
    return True
