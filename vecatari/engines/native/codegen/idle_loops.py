"""Detects loops that only poll the RIOT's timer, and emits code that skips their iterations."""

import itertools
from dataclasses import dataclass
from typing import Any

from vecatari.engines.native import exports, riot
from vecatari.engines.native.bus import CARTRIDGE_LINE, PORTS_LINE, RIOT_LINE
from vecatari.engines.native.codegen.discovery import decode_instruction
from vecatari.engines.native.codegen.ir import CodeBuilder, Operand
from vecatari.engines.native.codegen.memory_access import Cpu
from vecatari.engines.native.codegen.opcodes import Instruction
from vecatari.engines.native.codegen.operations import BRANCHES, READS
from vecatari.engines.native.codegen.registers import MAX_INSTRUCTIONS
from vecatari.engines.native.codegen.rom import Rom

_MAX_BODY_INSTRUCTIONS = 4
_TIMER_LINES = PORTS_LINE | RIOT_LINE | riot.INTIM


@dataclass(frozen=True)
class IdleLoop:
    """A loop that repeats, with no effect that its next iteration would not redo, while `low` <= INTIM <= `high`.

    `cycle_count` and `instruction_count` are per iteration. `timer_read_cycle` is relative to the iteration's start.
    """

    low: int
    high: int
    cycle_count: int
    instruction_count: int
    timer_read_cycle: int

    def skip_iterations(self, cpu: Cpu) -> None:
        code = cpu.code
        stable_cycles = code.emit_call(
            exports.count_stable_timer_cycles,
            cpu.now + self.timer_read_cycle,
            self.low,
            self.high,
            value_range=(0, 1 << 18),
        )
        # The iteration after the skipped ones must still fit in the frame's instruction limit.
        max_iterations = (MAX_INSTRUCTIONS - (cpu.time >> 32)) // self.instruction_count - 1
        iteration_count = stable_cycles // self.cycle_count
        cpu.add_loop_cycles(
            code.emit_select(code.emit_less_than(iteration_count, max_iterations), iteration_count, max_iterations),
            self.cycle_count,
            self.instruction_count,
        )


class _ProbeCpu(Cpu):
    """Evaluates one iteration symbolically, with a constant timer value and unknown registers."""

    def __init__(self, rom: Rom, key: int, timer_value: int) -> None:
        super().__init__(CodeBuilder({}), key & 0xFFFF, rom, rom.get_required_bank_map(key))
        self._timer_value = timer_value
        self.timer_read_cycle = 0

    def read_byte(self, address: Operand) -> Any:
        if isinstance(address, int) and _is_timer_address(address):
            self.timer_read_cycle = self.max_cycles
            return 0 if address & 1 else self._timer_value  # TIMINT is clear until the timer expires.
        return super().read_byte(address)


def find_idle_loop(rom: Rom, key: int) -> IdleLoop | None:
    """Returns the idle loop that starts at `key`, with its longest range of timer values, or None."""
    body = _decode_loop_body(rom, key)
    if body is None:
        return None
    probes = [_probe_iteration(rom, key, body, timer_value) for timer_value in range(256)]
    runs = [
        list(run)
        for repeats, run in itertools.groupby(range(256), lambda timer_value: bool(probes[timer_value]))
        if repeats
    ]
    longest_run = max(runs, key=len, default=None)
    probe = probes[longest_run[0]] if longest_run else None
    if not longest_run or not probe:
        return None
    return IdleLoop(longest_run[0], longest_run[-1], probe.max_cycles, len(body), probe.timer_read_cycle)


def _is_timer_address(address: int) -> bool:
    return address & (CARTRIDGE_LINE | _TIMER_LINES) == _TIMER_LINES


def _decode_loop_body(rom: Rom, key: int) -> list[Instruction] | None:
    """Returns the instructions from `key` through the next branch if their only data access is one timer read."""
    body: list[Instruction] = []
    timer_read_count = 0
    while len(body) < _MAX_BODY_INSTRUCTIONS and (decoded := decode_instruction(rom, key)):
        instruction, operand = decoded
        body.append(instruction)
        if instruction.name in BRANCHES:
            return body if timer_read_count == 1 else None
        if instruction.name in READS and instruction.mode == "a" and _is_timer_address(operand):
            timer_read_count += 1
        elif instruction.name != "NOP" and instruction.mode != "#":
            return None
        key += instruction.length
    return None


def _probe_iteration(rom: Rom, key: int, body: list[Instruction], timer_value: int) -> _ProbeCpu | None:
    """Returns the CPU after one iteration if `body` is idempotent and repeats for `timer_value`, or else None."""
    probe = _ProbeCpu(rom, key, timer_value)
    old_registers = (probe.a, probe.x, probe.y, probe.carry)
    for instruction in body:
        probe.fetch_byte()
        instruction.emit_execution(probe)
    assert probe.branch
    taken, target, cycle_count = probe.branch
    probe.add_cycles(cycle_count)
    new_registers = (probe.a, probe.x, probe.y, probe.carry)
    is_idempotent = all(
        new is old or isinstance(new, int) for old, new in zip(old_registers, new_registers, strict=True)
    )
    return probe if is_idempotent and isinstance(taken, int) and taken and target == key & 0xFFFF else None
