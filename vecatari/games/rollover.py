"""Corrects the reward of a frame on which a score counter wraps around."""

from typing import TypeAlias

import numpy as np

from vecatari.games.bytecode import MAX_OPERATIONS, RULE_PROGRAM, RULE_SLOT_COUNT, compile_formula, evaluate_rules
from vecatari.games.spec import Rollover
from vecatari.jit import inline, kernel, struct
from vecatari.jit.once import build_once
from vecatari.jit.pointers import Address, Array, Struct, allocate_on_stack, as_struct, get_array_address

ROLLOVER = struct(limit=np.int64, largest_gain=np.int64, counter=np.int64, cleared=np.int64)
"""A `Rollover`, with each formula as the address of its `RULE_PROGRAM` or 0. All zeros mean no rollover."""
RolloverStruct: TypeAlias = Struct

_compile_cached = build_once(compile_formula)


def pack_rollover(rollover: Rollover | None) -> tuple[int, int, int, int]:
    """Returns the `ROLLOVER` value for `rollover`."""
    if rollover is None:
        return 0, 0, 0, 0
    formulas = rollover.counter, rollover.cleared
    counter, cleared = (0 if formula is None else get_array_address(_compile_cached(formula)) for formula in formulas)
    return rollover.limit, rollover.largest_gain, counter, cleared


@inline
def read_counter(rollover: RolloverStruct, ram: Array) -> int:
    """Returns the score counter in `ram`, or 0 if `rollover` has no `counter`. Call it before each frame."""
    return _evaluate_formula(rollover.counter, ram) if rollover.counter else 0


@kernel
def _evaluate_formula(address: Address, ram: Array) -> int:
    program = as_struct(address, RULE_PROGRAM)
    slots, values = allocate_on_stack(RULE_SLOT_COUNT, np.int64), allocate_on_stack(MAX_OPERATIONS, np.int64)
    return evaluate_rules(program, program.on_frame, ram, 0, slots, values)


@inline
def correct_reward(rollover: RolloverStruct, reward: int, previous_counter: int, ram: Array) -> int:
    """Returns the points scored on a frame, from ALE's `reward` and the `ram` after the frame.

    Only a decrease by nearly the counter's limit is a rollover; penalties are far smaller. A cleared score can decrease
    as much, and keeps ALE's reward. `previous_counter` is the result of `read_counter` before the frame.
    """
    delta = _evaluate_formula(rollover.counter, ram) - previous_counter if rollover.counter else reward
    unwrapped = delta + rollover.limit
    if not 0 <= unwrapped <= rollover.largest_gain:
        return reward
    return reward if rollover.cleared and _evaluate_formula(rollover.cleared, ram) else unwrapped
