"""Emulates the I/O ports and the timer of the 6532 RIOT. Its RAM is the `ram` field of the console ABI.

The timer is evaluated lazily: a read computes its value from the cycles that have elapsed since it was set.
"""

import numpy as np

from vecatari.engines.native.first_access import WRITTEN_FIRST, mark_access
from vecatari.engines.native.structs import TIMER_LOCATION, Console, Riot
from vecatari.hardware.mt19937 import draw_word
from vecatari.jit import inline, kernel, to_int64

SWCHA, SWACNT, SWCHB, SWBCNT, INTIM, TIMINT = range(6)
_TIMER_WRITE = 0x14
TIMER_SHIFTS = (0, 3, 6, 10)  # The base-2 logarithms of the intervals of TIM1T, TIM8T, TIM64T and T1024T.


@kernel
def reset_riot(console: Console) -> None:
    riot = console.machine.riot
    riot.count, riot.shift = 25 + draw_word(console.console_rng) % 75, 6
    riot.set_cycle = riot.expired_read_delay = riot.port_a_direction = 0


@inline
def read_riot(console: Console, now: int, register: int) -> int:
    """Returns the value of `register`, the low three bits of the address, at cycle `now`."""
    riot = console.machine.riot
    if register < INTIM:
        if register == SWACNT:
            return to_int64(riot.port_a_direction)
        return to_int64(console.pins.swcha if register == SWCHA else console.pins.swchb) if register != SWBCNT else 0

    elapsed, count, shift = _get_elapsed_cycles(riot, now), to_int64(riot.count), to_int64(riot.shift)
    remaining = to_int64(np.int32(count - (elapsed >> shift) - 1))
    if register & 1:
        return 0 if remaining >= 0 or riot.expired_read_delay else 0x80
    if remaining >= 0:
        return remaining & 0xFF
    # An expired timer decrements on every cycle until it is read. In ALE it then returns to its interval.
    remaining = to_int64(np.int32((count << shift) - elapsed - 1))
    if remaining <= -2 and not riot.expired_read_delay:
        riot.expired_read_delay = -remaining
    return (count - (elapsed >> shift) - riot.expired_read_delay if riot.expired_read_delay else remaining) & 0xFF


@inline
def _get_elapsed_cycles(riot: Riot, now: int) -> int:
    return (now - 1 - riot.set_cycle) & 0xFFFFFFFF


@inline
def count_stable_timer_cycles(console: Console, now: int, low: int, high: int) -> int:
    """Returns for how many cycles from `now` INTIM is guaranteed to stay in [`low`, `high`] without expiring."""
    riot = console.machine.riot
    elapsed, count, shift = _get_elapsed_cycles(riot, now), to_int64(riot.count), to_int64(riot.shift)
    return max(0, (count - low << shift) - elapsed) if count - (elapsed >> shift) - 1 <= high else 0


@inline
def write_riot(console: Console, now: int, value: int, address: int) -> None:
    riot = console.machine.riot
    if address & 7 == SWACNT:
        riot.port_a_direction = value
    elif address & _TIMER_WRITE == _TIMER_WRITE:
        mark_access(console, TIMER_LOCATION, WRITTEN_FIRST)
        riot.count, riot.shift, riot.set_cycle, riot.expired_read_delay = value, TIMER_SHIFTS[address & 3], now, 0
