"""Builds LLVM IR text with Python's operators.

An `Operand` is a Python int if it is a compile-time constant, and otherwise a `Value`: a 64-bit SSA value with an
inclusive range. Operations on constants are folded and emit nothing, and the ranges decide many comparisons at compile
time, such as whether an address is in RAM.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from vecatari.jit.library import Export

INT64_RANGE = (-(1 << 63), (1 << 63) - 1)
BYTE_RANGE = (0, 0xFF)


class Value:
    """An SSA value of type i64 that is known to lie in [`low`, `high`]."""

    __slots__ = ("code", "high", "low", "name")

    def __init__(self, code: CodeBuilder, name: str, value_range: tuple[int, int]) -> None:
        self.code, self.name = code, name
        self.low, self.high = (
            value_range if INT64_RANGE[0] <= value_range[0] and value_range[1] <= INT64_RANGE[1] else INT64_RANGE
        )

    def __str__(self) -> str:
        return self.name

    def __bool__(self) -> bool:
        raise TypeError(f"cannot convert {self.name} to bool: its value is only known at run time")

    def assume_range(self, low: int, high: int) -> Value:
        """Returns this value with the range [`low`, `high`], which the emitted code must already guarantee."""
        return Value(self.code, self.name, (low, high))

    def _emit_operation(self, operation: str, other: Operand, value_range: tuple[int, int]) -> Any:
        if value_range[0] == value_range[1]:
            return value_range[0]
        return self.code.emit_value(f"{operation} i64 {self}, {other}", value_range)

    def __add__(self, other: Operand) -> Any:
        low, high = get_value_range(other)
        return self if low == high == 0 else self._emit_operation("add", other, (self.low + low, self.high + high))

    def __sub__(self, other: Operand) -> Any:
        low, high = get_value_range(other)
        return self if low == high == 0 else self._emit_operation("sub", other, (self.low - high, self.high - low))

    def __rsub__(self, other: int) -> Any:
        return self.code.emit_value(f"sub i64 {other}, {self}", (other - self.high, other - self.low))

    def __mul__(self, factor: int) -> Any:
        return self._emit_operation("mul", factor, (self.low * factor, self.high * factor))

    def __lshift__(self, count: int) -> Any:
        return self._emit_operation("shl", count, (self.low << count, self.high << count))

    def __rshift__(self, count: int) -> Any:
        return self._emit_operation("ashr", count, (self.low >> count, self.high >> count))

    def __floordiv__(self, divisor: int) -> Any:
        return self._emit_division("udiv", divisor, (self.low // divisor, self.high // divisor))

    def __mod__(self, divisor: int) -> Any:
        return self._emit_division("urem", divisor, (0, divisor - 1))

    def _emit_division(self, operation: str, divisor: int, value_range: tuple[int, int]) -> Value:
        """Emits `operation` on 32 bits, which is faster than on 64. The value must fit in 32 bits."""
        truncated = self.code.emit_instruction(f"trunc i64 {self} to i32")
        result_32 = self.code.emit_instruction(f"{operation} i32 {truncated}, {divisor}")
        return self.code.emit_value(f"zext i32 {result_32} to i64", value_range)

    def __and__(self, mask: Operand) -> Any:
        if isinstance(mask, Value):
            return self._emit_operation(
                "and", mask, (0, min(self.high, mask.high)) if min(self.low, mask.low) >= 0 else INT64_RANGE
            )
        if self.low < 0:
            return self._emit_operation("and", mask, (0, mask))
        varying_bits = (1 << (self.low ^ self.high).bit_length()) - 1
        if mask & varying_bits != varying_bits:
            fixed_bits = self.low & ~varying_bits & mask
            return self._emit_operation("and", mask, (fixed_bits, fixed_bits | mask & varying_bits))
        if self.low & mask == self.low:
            return self
        return self._emit_operation("and", mask, (self.low & mask, self.high & mask))

    def __or__(self, other: Operand) -> Any:
        return self._emit_bitwise("or", other)

    def __xor__(self, other: Operand) -> Any:
        return self._emit_bitwise("xor", other)

    def _emit_bitwise(self, operation: str, other: Operand) -> Any:
        low, high = get_value_range(other)
        value_range = (0, (1 << max(self.high, high).bit_length()) - 1) if min(self.low, low) >= 0 else INT64_RANGE
        return self if low == high == 0 else self._emit_operation(operation, other, value_range)

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__


Operand = int | Value


def get_value_range(operand: Operand) -> tuple[int, int]:
    return (operand.low, operand.high) if isinstance(operand, Value) else (operand, operand)


def _merge_ranges(*operands: Operand) -> tuple[int, int]:
    value_ranges = [get_value_range(operand) for operand in operands]
    return min(low for low, _ in value_ranges), max(high for _, high in value_ranges)


def format_phi(sources: Iterable[tuple[str, Operand]]) -> str:
    """Returns the phi instruction for `sources`, each of which is a predecessor block's label and its operand."""
    return "phi i64 " + ", ".join(f"[{operand}, %{label}]" for label, operand in sources)


class CodeBuilder:
    """Accumulates the IR of one function body.

    A condition is an operand that is 0 or 1. A memory location is `base`, the name of a pointer, and a byte `offset`.
    """

    def __init__(self, symbols: dict[str, int], prefix: str = "") -> None:
        self.prefix = prefix
        """The start of every value's and label's name, so that several builders can contribute to one function."""
        self.lines = [f"{prefix}body:"]
        self.symbols = symbols
        """The symbol of each export that the module calls, and its argument count without the console."""
        self._name_count = 0

    def emit_instruction(self, text: str) -> str:
        self._name_count += 1
        name = f"%{self.prefix}v{self._name_count}"
        self.lines.append(f"{name} = {text}")
        return name

    def emit_value(self, text: str, value_range: tuple[int, int]) -> Value:
        return Value(self, self.emit_instruction(text), value_range)

    def emit_less_than(self, left: Operand, right: Operand) -> Any:
        (left_low, left_high), (right_low, right_high) = get_value_range(left), get_value_range(right)
        if left_high < right_low or left_low >= right_high:
            return int(left_high < right_low)
        return self._emit_comparison("slt", left, right)

    def emit_equal(self, left: Operand, right: Operand) -> Any:
        (left_low, left_high), (right_low, right_high) = get_value_range(left), get_value_range(right)
        if left_high < right_low or right_high < left_low:
            return 0
        return 1 if left_low == left_high == right_low == right_high else self._emit_comparison("eq", left, right)

    def emit_not_equal(self, left: Operand, right: Operand) -> Any:
        return self.emit_equal(left, right) ^ 1

    def emit_nonzero(self, operand: Operand) -> Any:
        return operand if get_value_range(operand) == (0, 1) else self.emit_not_equal(operand, 0)

    def emit_select(self, condition: Operand, if_true: Operand, if_false: Operand) -> Any:
        if isinstance(condition, int):
            return if_true if condition else if_false
        return self.emit_value(
            f"select i1 {self._emit_condition(condition)}, i64 {if_true}, i64 {if_false}",
            _merge_ranges(if_true, if_false),
        )

    def emit_load(self, base: str, offset: Operand, bits: int = 8, high: int | None = None) -> Value:
        """Loads an unsigned integer of `bits` bits. `high` is its maximum value, if known."""
        loaded = self.emit_instruction(f"load i{bits}, ptr {self._emit_address(base, offset)}, align 1")
        if bits == 64:
            return Value(self, loaded, INT64_RANGE)
        return self.emit_value(f"zext i{bits} {loaded} to i64", (0, high or (1 << bits) - 1))

    def emit_load_pointer(self, base: str, offset: Operand) -> str:
        return self.emit_instruction(f"load ptr, ptr {self._emit_address(base, offset)}")

    def emit_store(self, base: str, offset: Operand, operand: Operand, bits: int = 8) -> None:
        truncated = self.emit_instruction(f"trunc i64 {operand} to i{bits}")
        self.lines.append(f"store i{bits} {truncated}, ptr {self._emit_address(base, offset)}")

    def emit_prefetch(self, base: str, offset: Operand) -> None:
        """Prefetches into the L2 cache. The address does not have to be valid."""
        address = self.emit_instruction(f"getelementptr i8, ptr {base}, i64 {offset}")
        self.lines.append(f"call void @llvm.prefetch.p0(ptr {address}, i32 0, i32 2, i32 1)")

    def emit_call(self, export: Export, *operands: Operand, value_range: tuple[int, int] = BYTE_RANGE) -> Value:
        """Calls `export` with the console and `operands`. `value_range` is the range of its result."""
        self.symbols[export.symbol] = len(operands)
        return self.emit_indirect_call(f"@{export.symbol}", *operands, value_range=value_range)

    def emit_indirect_call(self, pointer: str, *operands: Operand, value_range: tuple[int, int] = BYTE_RANGE) -> Value:
        """Like `emit_call` for the export at `pointer`."""
        arguments = "".join(f", i64 {operand}" for operand in operands)
        return self.emit_value(f"call i64 {pointer}(ptr %console{arguments})", value_range)

    @contextlib.contextmanager
    def emit_exit_if(self, condition: Value, *, unlikely: bool = False) -> Iterator[None]:
        """Runs the code emitted in the `with` block if `condition` is 1. That code must end in a tail call."""
        exit_label, continue_label = self._create_label(), self._create_label()
        self._emit_branch(condition, exit_label, continue_label, unlikely)
        self.begin_block(exit_label)
        yield
        self.begin_block(continue_label)

    def emit_if_else(
        self,
        condition: Operand,
        if_true: Callable[[], Sequence[Operand]],
        if_false: Callable[[], Sequence[Operand]],
        *,
        unlikely: bool = False,
    ) -> Sequence[Any]:
        """Emits both branches and returns their merged results. A constant `condition` emits only its branch."""
        if isinstance(condition, int):
            return if_true() if condition else if_false()
        branches, labels = [], (self._create_label(), self._create_label())
        self._emit_branch(condition, *labels, unlikely)
        for label, emit_branch_body in zip(labels, (if_true, if_false), strict=True):
            self.begin_block(label)
            results = emit_branch_body()
            branches.append((self.suspend_block(), results))
        return self.merge_blocks(branches)

    def emit_if_any(
        self, conditions: Iterable[Operand], if_true: Callable[[], object], *, unlikely: bool = False
    ) -> None:
        """Runs the code of `if_true` if one of `conditions` is 1. A generator emits each only after the last was 0."""
        true_label, end_label = self._create_label(), self._create_label()
        for condition in conditions:
            next_label = self._create_label()
            self._emit_branch(condition, true_label, next_label, unlikely)
            self.begin_block(next_label)
        self.lines += [f"br label %{end_label}", f"{true_label}:"]
        if_true()
        self.lines += [f"br label %{end_label}", f"{end_label}:"]

    def suspend_block(self) -> str:
        """Ends the current block. Returns the label at which `begin_block` or `merge_blocks` must continue it."""
        label = self._create_label()
        self.lines.append(f"br label %{label}")
        return label

    def merge_blocks(self, blocks: Sequence[tuple[str, Sequence[Operand]]]) -> Sequence[Any]:
        """Continues the suspended `blocks` in one block. Each is a label and operands, which are returned merged."""
        merge_label, results = self._create_label(), []
        labels = [label for label, _ in blocks]
        for label in labels:
            self.lines += [f"{label}:", f"br label %{merge_label}"]
        self.begin_block(merge_label)
        for operands in zip(*(operands for _, operands in blocks), strict=True):
            if all(operand is operands[0] for operand in operands):
                results.append(operands[0])
            else:
                phi = format_phi(zip(labels, operands, strict=True))
                results.append(self.emit_value(phi, _merge_ranges(*operands)))
        return results

    def begin_block(self, label: str) -> None:
        self.lines.append(f"{label}:")

    def _emit_comparison(self, predicate: str, left: Operand, right: Operand) -> Value:
        return self.emit_value(
            f"zext i1 {self.emit_instruction(f'icmp {predicate} i64 {left}, {right}')} to i64", (0, 1)
        )

    def _emit_condition(self, condition: Operand) -> str:
        return self.emit_instruction(f"icmp ne i64 {condition}, 0")

    def _emit_address(self, base: str, offset: Operand) -> str:
        return self.emit_instruction(f"getelementptr inbounds i8, ptr {base}, i64 {offset}")

    def _emit_branch(self, condition: Operand, true_label: str, false_label: str, unlikely: bool) -> None:
        bit, weights = self._emit_condition(condition), ", !prof !0" if unlikely else ""
        self.lines.append(f"br i1 {bit}, label %{true_label}, label %{false_label}{weights}")

    def _create_label(self) -> str:
        self._name_count += 1
        return f"{self.prefix}b{self._name_count}"
