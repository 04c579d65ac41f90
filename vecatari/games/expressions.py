"""Defines integer formulas over a console's RAM, in which the games' rules are written.

A formula is built with Python's operators and evaluated later, after every frame. Comparisons evaluate to 0 or 1, so
`&`, `|` and `~` are the logical operators.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any


class Op(enum.IntEnum):
    CONSTANT = enum.auto()
    RAM = enum.auto()
    MODE = enum.auto()
    RECALL = enum.auto()
    STORE = enum.auto()
    ADD = enum.auto()
    SUBTRACT = enum.auto()
    MULTIPLY = enum.auto()
    DIVIDE = enum.auto()
    AND = enum.auto()
    OR = enum.auto()
    SHIFT_RIGHT = enum.auto()
    EQUAL = enum.auto()
    LESS = enum.auto()
    BCD = enum.auto()


def _make_operator(op: Op, *, swapped: bool = False) -> Callable[[Expr, Formula], Expr]:
    def apply_operator(self: Expr, other: Formula) -> Expr:
        return Expr(op, to_expr(other), self) if swapped else Expr(op, self, to_expr(other))

    return apply_operator


class Expr:
    """A node of a formula. Its operands are other nodes or, at a leaf, an integer, an address or a `Memory`."""

    def __init__(self, op: Op, *operands: Any) -> None:
        self.op = op
        self.operands = operands

    __add__ = __radd__ = _make_operator(Op.ADD)
    __sub__ = _make_operator(Op.SUBTRACT)
    __rsub__ = _make_operator(Op.SUBTRACT, swapped=True)
    __mul__ = __rmul__ = _make_operator(Op.MULTIPLY)
    __floordiv__ = _make_operator(Op.DIVIDE)
    __and__ = __rand__ = _make_operator(Op.AND)
    __or__ = __ror__ = _make_operator(Op.OR)
    __rshift__ = _make_operator(Op.SHIFT_RIGHT)
    __lt__ = _make_operator(Op.LESS)
    __gt__ = _make_operator(Op.LESS, swapped=True)
    __eq__: Any = _make_operator(Op.EQUAL)
    __hash__ = object.__hash__

    def __ne__(self, other: Any) -> Any:
        return ~(self == other)

    def __le__(self, other: Formula) -> Expr:
        return ~(self > other)

    def __ge__(self, other: Formula) -> Expr:
        return ~(self < other)

    def __mod__(self, divisor: int) -> Expr:
        return self - self // divisor * divisor

    def __neg__(self) -> Expr:
        return 0 - self

    def __invert__(self) -> Expr:
        return self == 0

    def __bool__(self) -> bool:
        raise TypeError(
            "a formula has no truth value until it is evaluated: use &, |, ~ and where() instead of and, or, not and if"
        )


Formula = Expr | int


def to_expr(value: Formula) -> Expr:
    return value if isinstance(value, Expr) else Expr(Op.CONSTANT, int(value))


class _RamView:
    def __init__(self, start: int) -> None:
        self._start = start

    def __getitem__(self, address: int) -> Expr:
        return Expr(Op.RAM, self._start + (address & 0x7F))


ram = _RamView(0)
"""The console's 128 bytes of RAM, indexed by the addresses $80 to $FF."""
superchip = _RamView(128)
"""The 128 bytes of RAM on a Superchip cartridge."""
mode = Expr(Op.MODE)
"""The game mode that the `mode` option selects."""


def where(condition: Expr, if_true: Formula, if_false: Formula) -> Expr:
    """Returns `if_true` if `condition` is 1, and `if_false` if it is 0. `condition` must have no other value."""
    return if_false + condition * (to_expr(if_true) - if_false)


def decode_bcd(*digit_pairs: Formula) -> Expr:
    """Decodes binary-coded decimal bytes, most significant first. An int in `digit_pairs` is a RAM address."""
    values = [Expr(Op.BCD, ram[pair] if isinstance(pair, int) else pair) for pair in digit_pairs]
    total = values[0]
    for pair in values[1:]:
        total = total * 100 + pair
    return total


class Memory:
    """A variable that a game's rules keep from frame to frame.

    `update` computes its new value, `current`, from its old one, `previous`. Each reset sets it to `initial`; if that
    is None, it starts at 0 and persists across resets. Saved states store a game's memories sorted by `name`, so
    adding, removing or renaming one changes the state format.
    """

    def __init__(self, name: str, update: Callable[[Expr], Formula], initial: Formula | None = 0) -> None:
        self.name = name
        self.initial = initial
        self.previous = Expr(Op.RECALL, self)
        self.current = to_expr(update(self.previous))


def get_previous_value(name: str, value: Expr, initial: Formula | None = 0) -> Expr:
    """Returns `value` as of the previous frame, stored in a `Memory` called `name`."""
    return Memory(name, lambda _: value, initial).previous


def latch_condition(name: str, condition: Expr) -> Expr:
    """Returns 1 if `condition` was true on any frame since the reset, including the current one."""
    return Memory(name, lambda previous: previous | condition).current


def latch_value(name: str, value: Formula, *, when: Expr, initial: Formula = 0) -> Expr:
    """Returns `value` as of the most recent frame on which `when` was true."""
    return Memory(name, lambda previous: where(when, value, previous), initial).current
