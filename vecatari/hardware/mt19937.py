"""Implements the Mersenne Twister, MT19937, which ALE uses for sticky actions and for the random power-on state."""

from typing import TypeAlias

import numpy as np

from vecatari.jit import inline, kernel, struct, to_int64
from vecatari.jit.pointers import Struct

STATE_SIZE = 624
MIDDLE_OFFSET, TWIST_MATRIX, UPPER_MASK = 397, 0x9908B0DF, 0x80000000
_WORD_MASK = 0xFFFFFFFF

MT19937 = struct(index=np.uint32, words=(np.uint32, STATE_SIZE))
"""Each word is twisted when it is drawn, so the words before `index` already belong to the next round."""
Mt19937: TypeAlias = Struct


@kernel
def seed_mt19937(generator: Mt19937, seed: int) -> None:
    """Initializes `generator` from the low 32 bits of `seed`."""
    word = seed & _WORD_MASK
    for index in range(STATE_SIZE):
        generator.words[index] = word
        word = (1812433253 * (word ^ word >> 30) + index + 1) & _WORD_MASK
    generator.index = 0


@kernel
def draw_word(generator: Mt19937) -> int:
    """Returns the next 32-bit output of `generator`."""
    words, index = generator.words, to_int64(generator.index)
    next_index = index + 1 if index + 1 < STATE_SIZE else 0
    middle_index = index + MIDDLE_OFFSET if index + MIDDLE_OFFSET < STATE_SIZE else index + MIDDLE_OFFSET - STATE_SIZE
    mixed = words[index] & UPPER_MASK | words[next_index] & UPPER_MASK - 1
    word = words[middle_index] ^ mixed >> 1 ^ (mixed & 1) * TWIST_MATRIX
    words[index], generator.index = word, next_index
    return temper(word)


@kernel
def draw_masked_int(generator: Mt19937, value_count: int) -> int:
    """Returns `RandomState.randint(value_count)`, which rejects masked words and draws nothing for one value."""
    mask = 0
    while mask < value_count - 1:
        mask = 2 * mask + 1
    value = value_count if mask else 0
    while value >= value_count:
        value = to_int64(draw_word(generator)) & mask
    return value


@inline
def temper(word: int) -> int:
    """Applies MT19937's tempering transform, which turns the state word `word` into an output."""
    word ^= word >> 11
    word ^= word << 7 & 0x9D2C5680
    word ^= word << 15 & 0xEFC60000
    return word ^ word >> 18
