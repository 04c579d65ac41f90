"""Compiles a `GameSpec`'s formulas and start-up script to bytecode, and evaluates the formulas.

Rules take a few dozen operations per frame, compared with the console's five thousand instructions. One kernel
therefore interprets them, and no game needs machine code compiled for its rules.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from vecatari.games.expressions import Expr, Formula, Memory, Op, get_previous_value, to_expr
from vecatari.games.spec import RESET, GameSpec, ScriptCommand, ScriptStep
from vecatari.jit import kernel, struct, to_int64
from vecatari.jit.pointers import Array, Struct

MAX_OPERATIONS = 1024
MAX_SCRIPT = 64

# The slots of a console's `rules` array. The game's `Memory` values follow them.
REWARD_SLOT, LIVES_SLOT, GAME_OVER_SLOT = range(3)
FIRST_MEMORY_SLOT = 3
RULE_SLOT_COUNT = 12

# The (start, stop) indices of a formula's operations. The value of the last operation is the result.
OPERATION_RANGE = (np.int32, 2)
OPERATION = struct(op=np.int32, left=np.int32, right=np.int32)
# A line with a nonzero length is a `ScriptLoop` over that many following lines. Any other is a `ScriptCommand`.
SCRIPT_LINE = struct(
    op=np.int32, frames=np.int32, action=np.int32, condition=OPERATION_RANGE, until_changed=np.int32, length=np.int32
)
RULE_PROGRAM = struct(
    on_reset=OPERATION_RANGE,
    on_frame=OPERATION_RANGE,
    script_length=np.int32,
    script=(SCRIPT_LINE, MAX_SCRIPT),
    operations=(OPERATION, MAX_OPERATIONS),
)
RuleProgram: TypeAlias = Struct


@kernel
def evaluate_rules(
    program: RuleProgram, operation_range: Array, ram: Array, mode: int, slots: Array, values: Array
) -> int:
    """Runs the operations of `program` in `operation_range`, and returns the value of the last one.

    The operations may write to `slots`. `values` is a scratch array with one item for each operation.
    """
    value: Any = 0
    for index in range(operation_range[0], operation_range[1]):
        operation = program.operations[index]
        op = operation.op
        if op == Op.CONSTANT:
            value = to_int64(operation.left)
        elif op == Op.RAM:
            value = to_int64(ram[operation.left])
        elif op == Op.MODE:
            value = mode
        elif op == Op.RECALL:
            value = to_int64(slots[operation.left])
        elif op == Op.STORE:
            slots[operation.left] = values[operation.right]
        else:
            value = _apply_operation(op, to_int64(values[operation.left]), to_int64(values[operation.right]))
        values[index] = value
    return value


@kernel
def _apply_operation(op: int, left: int, right: int) -> int:
    if op == Op.ADD:
        return left + right
    if op == Op.SUBTRACT:
        return left - right
    if op == Op.MULTIPLY:
        return left * right
    if op == Op.DIVIDE:
        return left // right
    if op == Op.AND:
        return left & right
    if op == Op.OR:
        return left | right
    if op == Op.SHIFT_RIGHT:
        return left >> right
    if op == Op.EQUAL:
        return 1 if left == right else 0
    if op == Op.LESS:
        return 1 if left < right else 0
    return (left >> 4) * 10 + (left & 15)


def get_outcome_formulas(game: GameSpec) -> dict[int, Expr]:
    """Returns the reward, lives and game-over formulas of `game`, keyed by slot, with defaults applied."""
    reward = game.reward
    if reward is None:
        assert game.score is not None, f"{game.name} needs a score or a reward"
        reward = game.score - get_previous_value("score", game.score)
    game_over = to_expr(game.game_over) != 0
    return {
        REWARD_SLOT: to_expr(reward),
        LIVES_SLOT: ~game_over if game.lives is None else to_expr(game.lives),
        GAME_OVER_SLOT: game_over,
    }


def walk_nodes(roots: Sequence[Expr]) -> Iterator[Expr]:
    """Yields every node that `roots` depend on, including the update formulas of their memories."""
    visited_ids: set[int] = set()
    pending = list(roots)
    while pending:
        node = pending.pop()
        if id(node) not in visited_ids:
            visited_ids.add(id(node))
            yield node
            pending += [operand for operand in node.operands if isinstance(operand, Expr)]
            pending += [operand.current for operand in node.operands if isinstance(operand, Memory)]


def compile_game(game: GameSpec) -> np.recarray:
    """Returns an array that holds the one `RULE_PROGRAM` of `game`."""
    stores = get_outcome_formulas(game)
    memory_set = {node.operands[0] for node in walk_nodes(list(stores.values())) if node.op == Op.RECALL}
    memories = sorted(memory_set, key=lambda memory: memory.name)
    assert len({memory.name for memory in memories}) == len(memories) <= RULE_SLOT_COUNT - FIRST_MEMORY_SLOT, game.name
    slots = {memory: slot for slot, memory in enumerate(memories, FIRST_MEMORY_SLOT)}
    initial = {slot: memory.initial for memory, slot in slots.items() if memory.initial is not None}

    assembler = _Assembler(slots)
    programs = np.zeros(1, RULE_PROGRAM).view(np.recarray)
    program = programs[0]
    program.on_reset = assembler.emit_stores({REWARD_SLOT: 0, GAME_OVER_SLOT: 0} | initial)
    program.on_frame = assembler.emit_stores(stores | {slot: memory.current for memory, slot in slots.items()})
    script = assembler.emit_script([*game.choose_mode, RESET, *game.start])
    program.script_length = len(script)
    program.script[: len(script)] = script
    program.operations[: len(assembler.operations)] = assembler.operations
    return programs


def compile_formula(value: Expr) -> np.recarray:
    """Returns an array of one `RULE_PROGRAM` whose `on_frame` evaluates `value`, which must use no `Memory`."""
    assembler = _Assembler({})
    programs = np.zeros(1, RULE_PROGRAM).view(np.recarray)
    programs[0].on_frame = assembler.emit_formula(value)
    programs[0].operations[: len(assembler.operations)] = assembler.operations
    return programs


class _Assembler:
    def __init__(self, slots: dict[Memory, int]) -> None:
        self.operations: list[tuple[int, int, int]] = []
        self._slots = slots

    def emit_stores(self, results: dict[int, Formula] | dict[int, Expr]) -> tuple[int, int]:
        """Emits operations that store `results`, keyed by slot, and returns their range.

        All results are computed before any is stored, so that formulas read the memories' previous values.
        """
        start = len(self.operations)
        operation_indices: dict[tuple[int, int, int], int] = {}
        stores = [
            (Op.STORE, slot, self._emit_node(to_expr(result), operation_indices)) for slot, result in results.items()
        ]
        self.operations += stores
        return start, len(self.operations)

    def emit_formula(self, value: Expr) -> tuple[int, int]:
        start = len(self.operations)
        self._emit_node(value, {})
        return start, len(self.operations)

    def emit_script(self, steps: Sequence[ScriptStep]) -> list[tuple[Any, ...]]:
        lines: list[tuple[Any, ...]] = []
        for step in steps:
            if isinstance(step, ScriptCommand):
                lines.append((step.op, step.frames, step.action, (0, 0), 0, 0))
            else:
                lines.append((0, 0, 0, self.emit_formula(step.condition), step.until_changed, len(step.steps)))
                lines += self.emit_script(step.steps)
        return lines

    def _emit_node(self, node: Expr, operation_indices: dict[tuple[int, int, int], int]) -> int:
        """Returns the index of the operation that computes `node`. Equal operations are emitted once."""
        operands = [
            self._emit_node(operand, operation_indices)
            if isinstance(operand, Expr)
            else self._slots.get(operand, operand)
            for operand in node.operands
        ] or [0]
        operation = (node.op, operands[0], operands[-1])
        if operation not in operation_indices:
            operation_indices[operation] = len(self.operations)
            self.operations.append(operation)
        return operation_indices[operation]
