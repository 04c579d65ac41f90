"""Defines the score rollovers that several catalog entries share."""

from dataclasses import replace

from vecatari.games.expressions import Expr, decode_bcd, ram
from vecatari.games.spec import Rollover

# Each `largest_gain` exceeds a large bonus, and is small enough that no penalty is classified as a rollover.
FOUR_DIGITS = Rollover(10_000, largest_gain=2000)
FIVE_DIGITS = Rollover(100_000, largest_gain=15_000)
SIX_DIGITS = Rollover(1_000_000, largest_gain=50_000)


def make_six_digit_rollover(counter: Expr) -> Rollover:
    """Returns `SIX_DIGITS` for a game whose ALE reward does not decrease when `counter` wraps."""
    return replace(SIX_DIGITS, counter=counter)


def make_symbol_rollover(first_address: int, symbol_byte: int) -> Rollover:
    """Returns the rollover of three BCD bytes that permanently become `symbol_byte` at one million.

    The game does not store points beyond one million.
    """
    return make_six_digit_rollover(
        (ram[first_address] != symbol_byte) * decode_bcd(first_address, first_address + 1, first_address + 2)
    )
