"""Defines the formulas, action sets, difficulties and rollovers that several catalog entries share."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable
from dataclasses import dataclass, replace

from vecatari.games.expressions import Expr, Memory, decode_bcd, get_previous_value, ram, where
from vecatari.games.spec import GameSpec, Rollover
from vecatari.hardware.actions import Action


@dataclass(frozen=True, eq=False)
class ArcadeGameSpec(GameSpec):
    """A `GameSpec` whose `lives` are 0 once the game is over, regardless of its RAM."""

    def __post_init__(self) -> None:
        assert isinstance(self.game_over, Expr) and self.lives is not None, self.name
        object.__setattr__(self, "lives", ~self.game_over * self.lives)


def get_low_nibble(address: int) -> Expr:
    return ram[address] & 0x0F


def get_high_nibble(address: int) -> Expr:
    return ram[address] >> 4


def is_bit_set(address: int, index: int) -> Expr:
    return (ram[address] & (1 << index)) != 0


def to_int8(value: Expr) -> Expr:
    """Returns the low byte of `value` as a signed integer, from -128 to 127."""
    return ((value + 128) & 0xFF) - 128


def get_ram_range(first_address: int, last_address: int) -> list[Expr]:
    """Returns the RAM bytes from `first_address` to `last_address`, inclusive."""
    return [ram[address] for address in range(first_address, last_address + 1)]


def sum_values(values: Iterable[Expr]) -> Expr:
    return functools.reduce(operator.add, values)


def any_of(conditions: Iterable[Expr]) -> Expr:
    return functools.reduce(operator.or_, conditions)


def all_of(conditions: Iterable[Expr]) -> Expr:
    return functools.reduce(operator.and_, conditions)


def join_digits(digits: Iterable[Expr]) -> Expr:
    """Returns the number with the decimal `digits`, most significant first."""
    return functools.reduce(lambda prefix, digit: prefix * 10 + digit, digits)


def join_displayed_digits(digits: Iterable[Expr]) -> Expr:
    """Like `join_digits`, where the digit $A is a blank that represents a leading zero."""
    return join_digits((digit != 0xA) * digit for digit in digits)


def get_delta(score: Expr, name: str = "score") -> Expr:
    """Returns the change in `score` since the previous frame, using a `Memory` called `name`."""
    return score - get_previous_value(name, score)


def get_positive_delta(score: Expr) -> Expr:
    """Returns the change in `score`, or 0 if it decreased."""
    difference = get_delta(score)
    return (difference > 0) * difference


def get_wrapped_delta(score: Expr, limit: int) -> Expr:
    """Returns the change in `score`, treating every decrease as a rollover at `limit`."""
    difference = get_delta(score)
    return difference + (difference < 0) * limit


def get_delta_while(is_playing: Expr, score: Expr) -> Expr:
    """Returns the change in `score`, ignoring frames without `is_playing`, on which its bytes hold other data."""
    last_score = Memory("score", lambda previous: where(is_playing, score, previous))
    return last_score.current - last_score.previous


def has_overflowed(address: int) -> Expr:
    """Returns 1 if the timer at `address` went from $FF to 0 on this frame."""
    return (ram[address] == 0) & get_previous_value("timer_full", ram[address] == 0xFF)


def has_winner(player_score: Expr, opponent_score: Expr, *, winning_score: int) -> Expr:
    """Returns 1 if either score equals `winning_score`."""
    return (player_score == winning_score) | (opponent_score == winning_score)


def parse_actions(names: str) -> tuple[Action, ...]:
    """Returns the actions in the space-separated `names`, in ascending order."""
    return tuple(sorted(Action[name] for name in names.split()))


def exclude_actions(names: str) -> tuple[Action, ...]:
    """Returns all actions except those in the space-separated `names`, in ascending order."""
    return tuple(sorted(set(Action) - set(parse_actions(names))))


FOUR_WAYS = parse_actions("NOOP UP RIGHT LEFT DOWN")
FOUR_WAYS_OR_FIRE = parse_actions("NOOP FIRE UP RIGHT LEFT DOWN")
FOUR_WAYS_FIRING = parse_actions("NOOP FIRE UP RIGHT LEFT DOWN UPFIRE RIGHTFIRE LEFTFIRE DOWNFIRE")
EIGHT_WAYS = parse_actions("NOOP UP RIGHT LEFT DOWN UPRIGHT UPLEFT DOWNRIGHT DOWNLEFT")
EIGHT_WAYS_OR_FIRE = tuple(sorted((*EIGHT_WAYS, Action.FIRE)))
SIDEWAYS_OR_FIRE = parse_actions("NOOP FIRE RIGHT LEFT")
SIDEWAYS_FIRING = parse_actions("NOOP FIRE RIGHT LEFT RIGHTFIRE LEFTFIRE")
VERTICAL_OR_FIRE = parse_actions("NOOP FIRE UP DOWN")
VERTICAL_FIRING = parse_actions("NOOP FIRE UP DOWN UPFIRE DOWNFIRE")

# Bit 0 of a difficulty is the left switch, and bit 1 the right.
LEFT_SWITCH = (0, 1)
RIGHT_SWITCH = (0, 2)
BOTH_SWITCHES = (0, 1, 2, 3)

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
