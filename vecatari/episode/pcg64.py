"""NumPy's default generator, PCG64, as kernels. Each env draws its no-op counts and frame skips from one."""

from typing import Any, TypeAlias

import numpy as np

from vecatari.episode.seed_sequence import POOL_SIZE, generate_word, mix_seed
from vecatari.jit import inline, kernel, struct, to_int64
from vecatari.jit.intrinsics import multiply_high
from vecatari.jit.pointers import Array, Struct, allocate_on_stack

PCG64 = struct(
    state_high=np.uint64,
    state_low=np.uint64,
    increment_high=np.uint64,
    increment_low=np.uint64,
    has_spare=np.uint32,  # Each step generates 64 bits, of which the upper 32 are kept for the next draw.
    spare=np.uint32,
)
Pcg64: TypeAlias = Struct

_MULTIPLIER_HIGH = np.uint64(0x2360ED051FC65DA4)
_MULTIPLIER_LOW = np.uint64(0x4385DF649FCCF645)
_WORD_MASK = 0xFFFFFFFF
_ONE, _TOP_BIT_INDEX = np.uint64(1), np.uint64(63)


@kernel
def seed_pcg64(rng: Pcg64, seed: int) -> None:
    """Gives `rng` the state of `np.random.PCG64(seed)`."""
    pool = allocate_on_stack(POOL_SIZE, np.uint32)
    mix_seed(pool, seed)
    seed_pcg64_from_pool(rng, pool)


@kernel
def seed_pcg64_from_pool(rng: Pcg64, pool: Array) -> None:
    """Like `seed_pcg64`, for a seed that `mix_seed` has mixed into `pool`."""
    sequence_high, sequence_low = _generate_uint64(pool, 2), _generate_uint64(pool, 3)
    rng.increment_high = sequence_high << _ONE | sequence_low >> _TOP_BIT_INDEX
    rng.increment_low = sequence_low << _ONE | _ONE
    _set_state_plus_increment(rng, _generate_uint64(pool, 0), _generate_uint64(pool, 1))
    _advance_state(rng)
    rng.has_spare = rng.spare = 0


@kernel
def draw_int(rng: Pcg64, low: int, high: int) -> int:
    """Returns `Generator.integers(low, high)`. This is Lemire's method, which draws nothing for a single value."""
    value_count = high - low
    if value_count == 1:
        return low
    offset = scale_word(_draw_uint32(rng), value_count)
    while offset < 0:
        offset = scale_word(_draw_uint32(rng), value_count)
    return low + offset


@inline
def scale_word(word: int, value_count: int) -> int:
    """Maps a uniform 32-bit `word` to a uniform integer below `value_count`, or to -1 if it needs another word."""
    product = word * value_count
    return -1 if product & _WORD_MASK < (1 << 32) % value_count else product >> 32


@inline
def _generate_uint64(pool: Array, index: int) -> Any:
    return np.uint64(generate_word(pool, 2 * index) | generate_word(pool, 2 * index + 1) << 32)


@inline
def _set_state_plus_increment(rng: Pcg64, high: Any, low: Any) -> None:
    rng.state_low = low + rng.increment_low
    rng.state_high = high + rng.increment_high + np.uint64(rng.state_low < rng.increment_low)


@inline
def _advance_state(rng: Pcg64) -> None:
    high, low = rng.state_high, rng.state_low
    product_high = multiply_high(low, _MULTIPLIER_LOW) + high * _MULTIPLIER_LOW + low * _MULTIPLIER_HIGH
    _set_state_plus_increment(rng, product_high, low * _MULTIPLIER_LOW)


@inline
def _draw_uint32(rng: Pcg64) -> Any:
    if rng.has_spare:
        rng.has_spare = 0
        return to_int64(rng.spare)
    _advance_state(rng)
    folded, rotation = rng.state_high ^ rng.state_low, rng.state_high >> np.uint64(58)
    output = (folded >> rotation) | (folded << (-rotation & _TOP_BIT_INDEX))
    rng.has_spare, rng.spare = 1, output >> np.uint64(32)
    return to_int64(output) & _WORD_MASK
