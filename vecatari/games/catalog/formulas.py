"""Defines the sums, conditions, digit decoders and rewards that several catalog entries share."""

import functools
import operator
from collections.abc import Iterable

from vecatari.games.expressions import Expr, Memory, get_previous_value, ram, where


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
