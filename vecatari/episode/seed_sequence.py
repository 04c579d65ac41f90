"""Kernels that give the same words as NumPy's `SeedSequence`, which would take longer than a cached reset.

The algorithm is Melissa O'Neill's seed_seq_fe: the entropy is hashed into a pool of four words, every word is mixed
into every other, and output words are hashes of the pool's words in rotation. All arithmetic is modulo 2^32.
"""

import numpy as np

from vecatari.jit import inline, kernel, to_int64
from vecatari.jit.pointers import Array

POOL_SIZE = 4
_WORD_MASK = 0xFFFFFFFF
_MAX_OUTPUT_COUNT = 8
_MIX_LEFT, _MIX_RIGHT = 0xCA01F9DD, 0x4973F715


def _make_hash_keys(initial_key: int, multiplier: int, hash_count: int) -> np.ndarray:
    """The n-th hash of a sequence is keyed by items n and n + 1 of this geometric progression."""
    return np.array([initial_key * multiplier**power & _WORD_MASK for power in range(hash_count + 1)], np.int64)


_INPUT_KEYS = _make_hash_keys(0x43B0D7E5, 0x931E8875, POOL_SIZE**2)
_OUTPUT_KEYS = _make_hash_keys(0x8B51F9DD, 0x58F38DED, _MAX_OUTPUT_COUNT)


@kernel
def mix_seed(pool: Array, seed: int) -> None:
    """Fills `pool` as `SeedSequence(seed).pool`, for a `seed` from 0 to 2^63 - 1."""
    for index in range(POOL_SIZE):
        pool[index] = _hash_word(seed >> 32 * index & _WORD_MASK if index < 2 else 0, _INPUT_KEYS, index)
    hash_index = POOL_SIZE
    for source in range(POOL_SIZE):
        for target in range(POOL_SIZE):
            if source != target:
                source_hash = _hash_word(to_int64(pool[source]), _INPUT_KEYS, hash_index)
                pool[target] = _fold_word(_MIX_LEFT * to_int64(pool[target]) - _MIX_RIGHT * source_hash)
                hash_index += 1


@inline
def generate_word(pool: Array, index: int) -> int:
    """Returns item `index`, from 0 to 7, of `SeedSequence.generate_state`."""
    return _hash_word(to_int64(pool[index % POOL_SIZE]), _OUTPUT_KEYS, index)


@inline
def _hash_word(word: int, keys: Array, hash_index: int) -> int:
    return _fold_word((word ^ keys[hash_index]) * keys[hash_index + 1])


@inline
def _fold_word(value: int) -> int:
    word = value & _WORD_MASK
    return word ^ word >> 16
