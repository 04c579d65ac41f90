"""Tracks the CPU's registers and its clock as symbolic values while a function is generated."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, TypeVar

from vecatari.engines.native.codegen.ir import CodeBuilder, Operand, Value, get_value_range
from vecatari.engines.native.codegen.module import ARGUMENT_REGISTERS, format_call
from vecatari.engines.native.codegen.rom import compute_instruction_key
from vecatari.engines.native.structs import CONSOLE, GAME
from vecatari.jit.pointers import get_field_offset

MAX_INSTRUCTIONS = 25_000
"""The number of instructions after which ALE stops a frame that has not ended."""
ONE_INSTRUCTION = 1 << 32
"""`time` counts cycles in its low 32 bits and instructions in its high 32 bits, so one addition updates both."""

_Self = TypeVar("_Self", bound="RegisterFile")


def _create_memory_register(name: str, high: int) -> Any:
    """Returns a property for a register that stays in the console struct, because it is rarely used."""

    def get_register(self: RegisterFile) -> Operand:
        if name not in self._cached_registers:
            self._cached_registers[name] = self.load_field(f"machine.cpu.{name}", high=high)
        return self._cached_registers[name]

    def set_register(self: RegisterFile, value: Operand) -> None:
        self._cached_registers[name] = value
        self.store_field(f"machine.cpu.{name}", value)

    return property(get_register, set_register)


class RegisterFile:
    """The symbolic registers at one point of a generated function.

    `nz` encodes two flags: Z is set if its low byte is 0, and N is set if bit 7 or bit 8 is.
    """

    sp = _create_memory_register("sp", 0xFF)
    overflow = _create_memory_register("overflow", 1)
    decimal = _create_memory_register("decimal", 1)
    interrupt = _create_memory_register("interrupt", 1)

    def __init__(self, code: CodeBuilder, pc: int | None = None) -> None:
        self.code = code
        self.a: Any = self._get_parameter("a")
        self.x: Any = self._get_parameter("x")
        self.y: Any = self._get_parameter("y")
        self.carry: Any = self._get_parameter("carry")
        self.nz: Any = self._get_parameter("nz")
        self.pc: Any = self.load_field("machine.cpu.pc", bits=16) if pc is None else pc
        self.bus: Any = None
        """The last byte on the data bus, or None if it is still in memory."""
        self.max_cycles = 0
        """An upper bound on the cycles that have elapsed since the fragment's entry."""
        self.last_tia_write_cycle = -1
        """`max_cycles` at the last TIA write that has no frame overrun check of its own, or -1 if there is none."""
        self.instruction_count = 0
        self._time: Operand = self._get_parameter("time")
        self._pending_time = 0  # The constant part of `time`, which is only added when the fragment exits.
        self._cached_registers: dict[str, Operand] = {}

    def _get_parameter(self, name: str) -> Value:
        return Value(self.code, f"%{self.code.prefix}{name}", ARGUMENT_REGISTERS[name])

    def copy_state(self: _Self) -> _Self:
        duplicate = copy.copy(self)
        duplicate._cached_registers = dict(self._cached_registers)
        return duplicate

    def load_field(self, field: str, byte_offset: Operand = 0, bits: int = 8, high: int | None = None) -> Value:
        return self.code.emit_load("%console", get_field_offset(CONSOLE, field) + byte_offset, bits, high)

    def store_field(self, field: str, value: Operand, byte_offset: Operand = 0, bits: int = 8) -> None:
        self.code.emit_store("%console", get_field_offset(CONSOLE, field) + byte_offset, value, bits)

    def locate_game_field(self, field: str) -> tuple[str, int]:
        """Returns the base pointer and the byte offset of `field` in the console's GAME struct."""
        return self.code.emit_load_pointer("%console", get_field_offset(CONSOLE, "game")), get_field_offset(GAME, field)

    @property
    def time(self) -> Any:
        return self._time + self._pending_time

    @time.setter
    def time(self, value: Operand) -> None:
        self._time, self._pending_time = value, 0

    @property
    def unmasked_now(self) -> Any:
        """`now` in the low 32 bits, and undefined bits above them."""
        return self._time + self._pending_time % ONE_INSTRUCTION

    @property
    def now(self) -> Any:
        return self.unmasked_now & 0xFFFFFFFF

    @property
    def negative(self) -> Any:
        return self.code.emit_nonzero(self.nz & 0x180)

    @property
    def zero(self) -> Any:
        return self.code.emit_equal(self.nz & 0xFF, 0)

    def set_negative_and_zero(self, negative: Operand, zero: Operand) -> None:
        self.nz = negative << 8 | zero ^ 1

    def assume_stack_range(self, low: int, high: int) -> None:
        self._cached_registers["sp"] = self.sp.assume_range(low, high)

    def add_cycles(self, cycles: Operand, instructions: int = 0) -> None:
        self.max_cycles += get_value_range(cycles)[1]
        self.instruction_count += instructions
        self._pending_time += instructions * ONE_INSTRUCTION
        if isinstance(cycles, int):
            self._pending_time += cycles
        else:
            self._time += cycles

    def stall_until(self, cycle: Operand, max_stall: int) -> None:
        """Advances `now` to `cycle`, which is at most `max_stall` cycles later."""
        self.max_cycles += max_stall
        self._time = (self._time >> 32 << 32) + cycle
        self._pending_time -= self._pending_time % ONE_INSTRUCTION

    def add_loop_cycles(self, iteration_count: Operand, cycles: int, instructions: int) -> None:
        """Advances `time` by `iteration_count` iterations that each take `cycles` and `instructions`."""
        self._time += iteration_count * (cycles + instructions * ONE_INSTRUCTION)

    def compute_key(self) -> Any:
        return compute_instruction_key(self.load_field("machine.bank_map", self.pc >> 10 & 3), self.pc)  # type: ignore[arg-type]

    def spill_registers(self) -> None:
        """Stores the program counter and the data bus in the console, for code that loads them at run time."""
        self.store_field("machine.cpu.pc", self.pc, bits=16)
        if self.bus is not None:
            self.store_field("machine.cpu.bus", self.bus)

    def get_arguments(self) -> list[Operand]:
        """Returns the values of ARGUMENT_REGISTERS."""
        return [getattr(self, name) for name in ARGUMENT_REGISTERS]

    def set_arguments(self, operands: Sequence[Operand]) -> None:
        for name, operand in zip(ARGUMENT_REGISTERS, operands, strict=True):
            setattr(self, name, operand)

    def emit_jump(self, function: str) -> None:
        self.code.lines += [
            "musttail " + format_call(function, self.get_arguments()),
            "ret void",
        ]

    def emit_dispatch(self) -> None:
        """Jumps to the translated code for the program counter, or else to the interpreter."""
        code = self.code
        function_index = code.emit_load(
            code.emit_load_pointer(*self.locate_game_field("entries")), 2 * self.compute_key(), 16
        )
        self.emit_jump(
            code.emit_load_pointer(code.emit_load_pointer(*self.locate_game_field("functions")), 8 * function_index)
        )
