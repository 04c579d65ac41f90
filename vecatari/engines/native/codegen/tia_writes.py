"""Emits the translated code's writes to the TIA. A write that has no effect besides storing its value makes no call."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from vecatari.engines.native import exports
from vecatari.engines.native.codegen.ir import Operand, get_value_range
from vecatari.engines.native.codegen.registers import RegisterFile
from vecatari.engines.native.structs import ACCESS_RING_SIZE, CONSOLE
from vecatari.engines.native.tia.chip import STARFIELD_DELAY
from vecatari.hardware import tia_registers as r
from vecatari.hardware.constants import SCREEN_WIDTH
from vecatari.jit.pointers import CACHE_LINE, get_field_offset

_Emitter = Callable[[], Sequence[Operand]]

_STACK_RANGE = (0x100, 0x1FF)
# The first of two adjacent registers, one for each player or missile.
_PAIRED_REGISTERS = (r.NUSIZ0, r.COLUP0, r.REFP0, r.RESP0, r.RESM0, r.GRP0, r.ENAM0, r.HMP0, r.HMM0)
_REGISTERS = "machine.tia.registers"
# It divides exactly below 2**25 cycles, and the guard excludes any write to the TIA after `overrun_cycle`.
_LINE_RECIPROCAL = (1 << 32) // r.CYCLES_PER_LINE + 1


def emit_write(cpu: RegisterFile, register: int, value: Operand) -> None:
    """Emits a write of `value` to `register`, apart from WSYNC's stall and the checks for the end of the frame."""

    def emit_writer_call() -> None:
        cpu.code.emit_call(exports.TIA_WRITERS[register], cpu.now, value)

    _record_access(cpu, register)
    if register in r.SIGNIFICANT_BITS:
        cpu.code.emit_if_any(_emit_effect_conditions(cpu, register, value), emit_writer_call)
        if r.SIGNIFICANT_BITS[register] != 0xFF:
            cpu.store_field(_REGISTERS, value, register)
    elif register == r.HMCLR:
        cpu.store_field(_REGISTERS, 0, r.HMP0, bits=8 * (r.HMBL + 1 - r.HMP0))
    elif register in exports.TIA_WRITERS:
        emit_writer_call()


def emit_indexed_write(
    cpu: RegisterFile, address: Operand, value: Operand, emit_bus_call: _Emitter
) -> Sequence[Operand]:
    """Emits a write to an `address` that is only known at run time, and returns the result of `write_bus`.

    The registers that the instruction probably addresses are written directly, and others through `emit_bus_call`.
    """
    code = cpu.code

    def emit_write_or_else(register: int, emit_alternative: _Emitter) -> Sequence[Operand]:
        def emit_direct_write() -> Sequence[Operand]:
            emit_write(cpu, register, value)
            return [0]

        return code.emit_if_else(code.emit_equal(address, register), emit_direct_write, emit_alternative)

    if get_value_range(address) == _STACK_RANGE:  # Many games set ENAM0, ENAM1 and ENABL with PHP, whose Z is bit 1.
        is_enable_address = code.emit_less_than(address - r.ENAM0 & 0xFF, r.ENABL + 1 - r.ENAM0)
        return code.emit_if_else(
            is_enable_address, lambda: _emit_enable_write(cpu, address & 0xFF, value), emit_bus_call
        )
    base_address = cpu.bus  # The last byte that an indexed store to the zero page has read is its operand.
    if base_address in _PAIRED_REGISTERS:
        return emit_write_or_else(base_address, lambda: emit_write_or_else(base_address + 1, emit_bus_call))
    return emit_bus_call()


def _emit_enable_write(cpu: RegisterFile, register: Operand, value: Operand) -> Sequence[Operand]:
    """Like `emit_indexed_write` for a `register` that is ENAM0, ENAM1 or ENABL."""
    code = cpu.code

    def emit_writer_call() -> None:
        game, writers_offset = cpu.locate_game_field("writers")
        code.emit_indirect_call(code.emit_load_pointer(game, writers_offset + 8 * register), cpu.now, value)

    _record_access(cpu, r.ENABL)
    changed_bits = (cpu.load_field(_REGISTERS, register) ^ value) & r.SIGNIFICANT_BITS[r.ENABL]
    code.emit_if_any([code.emit_nonzero(changed_bits)], emit_writer_call)
    cpu.store_field(_REGISTERS, value, register)
    return [0]


def emit_wsync_stall(cpu: RegisterFile) -> None:
    """Advances `cpu` by `get_wsync_stall`, and prefetches that line's row of the memory at `abi.prefetch_address`.

    Prefetching the whole screen at once would stall the host CPU.
    """
    line = (cpu.unmasked_now + r.CYCLES_PER_LINE - 1 & 0xFFFFFFFF) * _LINE_RECIPROCAL >> 32
    cpu.stall_until(line * r.CYCLES_PER_LINE, r.CYCLES_PER_LINE - 1)
    base = cpu.code.emit_load_pointer("%console", get_field_offset(CONSOLE, "video.prefetch_base"))
    row_offset = line * SCREEN_WIDTH
    for x in range(0, SCREEN_WIDTH, CACHE_LINE):
        cpu.code.emit_prefetch(base, row_offset + x)


def _record_access(cpu: RegisterFile, register: int) -> None:
    """Emits `beam.record_access`. The instruction count in `time` does not affect the low 32 bits of the clock."""
    cpu.last_tia_write_cycle = cpu.max_cycles
    clock = r.get_effective_clock(register, cpu.unmasked_now)
    cpu.store_field("video.access_clocks", clock, 4 * (clock & ACCESS_RING_SIZE - 1), bits=32)


def _emit_effect_conditions(cpu: RegisterFile, register: int, value: Operand) -> Iterator[Operand]:
    """Yields conditions that are all 0 if writing `value` to `register` only stores it, as most writes do."""
    code = cpu.code

    def load_register(address: int) -> Operand:
        return cpu.load_field(_REGISTERS, address)

    def load_tia_field(name: str, index: int = 0) -> Operand:
        return cpu.load_field(f"machine.tia.{name}", index)

    yield code.emit_nonzero((load_register(register) ^ value) & r.SIGNIFICANT_BITS[register])
    if register in (r.GRP0, r.GRP1):
        other_player = r.GRP1 - register
        yield code.emit_not_equal(
            load_register(r.GRP0 + other_player), load_tia_field("delayed_graphics", other_player)
        )
        if register == r.GRP1:
            yield code.emit_not_equal(load_register(r.ENABL), load_tia_field("delayed_ball_enable"))
    elif register in (r.NUSIZ0, r.NUSIZ1):
        yield code.emit_nonzero(load_tia_field("first_copy_hidden", register - r.NUSIZ0))
        if register == r.NUSIZ0:
            yield code.emit_nonzero(load_tia_field("starfield_enabled") | load_tia_field("starfield_shape"))
    elif register == r.CTRLPF:
        yield code.emit_not_equal(load_tia_field("playfield_reflected"), value & 1)
    elif register == r.HMM0:
        last_hmove_cycle = cpu.load_field("machine.tia.last_hmove_cycle", bits=32)
        yield code.emit_equal(cpu.now - last_hmove_cycle & 0xFFFFFFFF, STARFIELD_DELAY)
