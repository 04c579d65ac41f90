"""Emits the CPU's reads and writes, each by the fastest path that the range of its address allows."""

from collections.abc import Sequence
from typing import Any

from vecatari.engines.native import cartridge, exports
from vecatari.engines.native.bus import CARTRIDGE_LINE, NEEDS_DISPATCH, PORTS_LINE, RIOT_LINE, UNDRIVEN_BITS
from vecatari.engines.native.cartridge import DPC, E0, FE, PLAIN
from vecatari.engines.native.codegen import tia_writes
from vecatari.engines.native.codegen.ir import CodeBuilder, Operand, get_value_range
from vecatari.engines.native.codegen.registers import RegisterFile
from vecatari.engines.native.codegen.rom import UNKNOWN_BANK_MAP, BankMap, Rom, get_segment_index
from vecatari.engines.native.first_access import READ_FIRST, WRITTEN_FIRST
from vecatari.hardware import tia_registers as tia
from vecatari.hardware.cartridges import DPC_READS_END, SEGMENT_SIZE, SUPERCHIP_END
from vecatari.hardware.constants import RAM_SIZE

_CHIP_SELECT = CARTRIDGE_LINE | PORTS_LINE | RIOT_LINE
_BUS_RESULT_RANGE = (0, NEEDS_DISPATCH | 0xFF)


class Cpu(RegisterFile):
    """A register file with memory accesses.

    With a `rom`, the emitted code is specialized for that ROM, which the module must define as `@rom`.
    """

    def __init__(
        self, code: CodeBuilder, pc: int | None = None, rom: Rom | None = None, bank_map: BankMap = UNKNOWN_BANK_MAP
    ) -> None:
        super().__init__(code, pc)
        self.rom, self.bank_map = rom, bank_map
        self.needs_dispatch: Any = 0
        """Nonzero if the instruction may have switched banks, stalled for an unknown time, or ended the frame."""
        self.branch: tuple[Any, Any, Any] | None = None
        """The condition, the target and the extra cycles of a branch that the caller has yet to emit."""
        self._after_read = True
        self._is_dummy_read = False

    def fetch_byte(self) -> Any:
        address, self.pc = self.pc, self.pc + 1 & 0xFFFF
        return self.read_byte(address)

    def read_byte(self, address: Operand) -> Any:
        value = self._read_constant_address(address) if isinstance(address, int) and self.rom else None
        self.bus, self._after_read = self._read_any_address(address) if value is None else value, True
        return self.bus

    def read_pointer(self, address: Operand) -> Any:
        """Reads the 16-bit pointer at `address` in the zero page.

        ALE does not wrap within that page: a pointer at $FF takes its high byte from the TIA.
        """
        if not (self.rom and isinstance(address, int) and RIOT_LINE <= address < 0xFF):
            return self.read_byte(address) | self.read_byte(address + 1) << 8
        self.read_byte(address + 1)  # It only sets the data bus.
        return self.load_field("abi.ram", address & 0x7F, bits=16)

    def write_byte(self, address: Operand, value: Operand) -> None:
        if not isinstance(address, int) or address & CARTRIDGE_LINE or self._is_ram_address(address):
            self._write_any_address(address, value)
        elif address & RIOT_LINE:
            self.code.emit_call(exports.write_riot, self.now, value, address)
        else:
            self._write_tia(address % tia.REGISTER_COUNT, value)
        self.bus, self._after_read = value, False

    def push_byte(self, value: Operand) -> None:
        self.write_byte(0x100 + self.sp, value)
        self.sp = self.sp - 1 & 0xFF

    def peek_stack(self) -> None:
        """Emits the dummy read before a push or a pull. It only sets the data bus, so it is not marked as an access."""
        self._is_dummy_read = True
        self.read_byte(0x100 + self.sp)
        self._is_dummy_read = False

    def pull_byte(self) -> Any:
        self.sp = self.sp + 1 & 0xFF
        if self.rom is None:  # A pull that wraps into the TIA returns bits of the dummy read of the last RAM byte.
            self._mark_ram_access(RAM_SIZE - 1, READ_FIRST * self.code.emit_equal(self.sp, 0))
        return self.read_byte(0x100 + self.sp)

    def call_decimal_kernel(self, a: Operand, operand: Operand, carry: Operand, *, subtracting: bool) -> Any:
        """Returns the result of a decimal ADC or SBC, with the carry in bit 8 and the overflow in bit 9."""
        export = exports.subtract_decimal if subtracting else exports.add_decimal
        return self.code.emit_call(export, a, operand, carry, value_range=(0, 0x3FF))

    def _is_ram_address(self, address: Operand) -> Any:
        return self.code.emit_equal(address & _CHIP_SELECT, RIOT_LINE)

    def _read_ram(self, address: Operand) -> Operand:
        self._mark_ram_access(address, READ_FIRST)
        return self.load_field("abi.ram", address & 0x7F)

    def _mark_ram_access(self, address: Operand, access: Operand) -> None:
        """Emits `first_access.mark_access` in the interpreter, and nothing in a translation."""
        if self.rom is None and not self._is_dummy_read:
            mark = self.load_field("recording.first_accesses", address & 0x7F)
            new_mark = self.code.emit_select(self.code.emit_equal(mark, 0), access, mark)
            self.store_field("recording.first_accesses", new_mark, address & 0x7F)

    def _get_last_bus_byte(self) -> Operand:
        return self.load_field("machine.cpu.bus") if self.bus is None else self.bus

    def _read_constant_address(self, address: int) -> Operand | None:
        """Emits a read that is specialized for `address`. Returns None if it needs the general path."""
        assert self.rom
        if address & CARTRIDGE_LINE:
            if self.rom.layout.has_superchip and RAM_SIZE <= address & 0xFFF < SUPERCHIP_END:
                return self.load_field("abi.ram", address & 0xFF)
            if self.rom.scheme == DPC and address & 0xFFF < DPC_READS_END:
                return self.code.emit_call(exports.DPC_READERS[address >> 3 & 7], self.now, address & 7)
            return self.rom.read_constant_byte(self.bank_map, address)
        if not address & RIOT_LINE:
            return (
                self.code.emit_call(exports.TIA_READERS[address & 0xF], self.now)
                | self._get_last_bus_byte() & UNDRIVEN_BITS
            )
        return self.code.emit_call(exports.RIOT_READERS[address & 7], self.now) if address & PORTS_LINE else None

    def _read_any_address(self, address: Operand) -> Operand:
        low, high = get_value_range(address)
        is_direct, read_directly = (
            (self._is_ram_address, self._read_ram) if high < CARTRIDGE_LINE else (self._is_rom_address, self._read_rom)
        )
        may_switch = self._has_hotspot_in_range(low, high)

        def emit_bus_call() -> Sequence[Operand]:
            result = self.code.emit_call(
                exports.read_bus,
                self.now,
                address,
                self._get_last_bus_byte(),
                value_range=_BUS_RESULT_RANGE,
            )
            return result & 0xFF, result >> 8 if may_switch else 0

        def emit_ram_or_bus_read() -> Sequence[Operand]:
            return self.code.emit_if_else(
                self._is_ram_address(address), lambda: (self._read_ram(address), 0), emit_bus_call
            )

        # The interpreter mostly runs code in RAM. In a translation, this second test would mostly add code size.
        emit_fallback = emit_ram_or_bus_read if self.rom is None and high >= CARTRIDGE_LINE else emit_bus_call
        value, bank_switched = self.code.emit_if_else(
            is_direct(address) ^ 1, emit_fallback, lambda: (read_directly(address), 0), unlikely=True
        )
        self.needs_dispatch |= bank_switched
        return value

    def _has_hotspot_in_range(self, low: int, high: int) -> bool:
        if self.rom is None:
            return False  # The interpreter dispatches after every instruction, so it needs no check.
        return any(
            self.rom.get_bank_map_after_access(self.bank_map, page | offset)
            for page in range(low & ~0xFFF, high + 1, 0x1000)
            for offset in range(self.rom.layout.hotspot_start, self.rom.layout.hotspot_end)
            if low <= page | offset <= high
        )

    def _is_rom_address(self, address: Operand) -> Any:
        if self.rom is None:
            start, end = (
                self.code.emit_load(*self.locate_game_field(field), 32) for field in ("plain_start", "plain_end")
            )
        elif self.rom.scheme in (PLAIN, FE):
            return self.code.emit_nonzero(address & CARTRIDGE_LINE)
        else:
            start, end = self.rom.layout.plain_start, self.rom.layout.plain_end  # type: ignore[assignment]
        # The subtraction inverts CARTRIDGE_LINE, which maps the addresses of all other chips past `end`.
        return self.code.emit_less_than((address & 0x1FFF) - CARTRIDGE_LINE - start & 0x1FFF, end - start)

    def _read_rom(self, address: Operand) -> Operand:
        low, high = get_value_range(address)
        first_slice = self.bank_map[0]
        if self.rom and self.rom.scheme == FE:
            rom_offset = cartridge.get_fe_rom_offset(address)
        elif self.rom and self.rom.scheme != E0 and first_slice is not None:
            rom_offset = first_slice * SEGMENT_SIZE + (address & 0xFFF)
        else:
            constant_slice = (
                self.bank_map[get_segment_index(low)] if low // SEGMENT_SIZE == high // SEGMENT_SIZE else None
            )
            slice_index = (
                self.load_field("machine.bank_map", address >> 10 & 3) if constant_slice is None else constant_slice
            )
            rom_offset = slice_index * SEGMENT_SIZE + (address & SEGMENT_SIZE - 1)
        return self.code.emit_load(
            "@rom" if self.rom else self.code.emit_load_pointer(*self.locate_game_field("image")), rom_offset
        )

    def _write_any_address(self, address: Operand, value: Operand) -> None:
        def emit_bus_call() -> Sequence[Operand]:
            return [
                self.code.emit_call(
                    exports.write_bus,
                    self.now,
                    address,
                    value,
                    int(self._after_read),
                    value_range=_BUS_RESULT_RANGE,
                )
            ]

        def emit_ram_store() -> Sequence[Operand]:
            self._mark_ram_access(address, WRITTEN_FIRST)
            self.store_field("abi.ram", value, address & 0x7F)
            return [0]

        def emit_fallback() -> Sequence[Operand]:
            return tia_writes.emit_indexed_write(self, address, value, emit_bus_call) if self.rom else emit_bus_call()

        low, high = get_value_range(address)
        (result,) = self.code.emit_if_else(
            self._is_ram_address(address) ^ 1, emit_fallback, emit_ram_store, unlikely=True
        )
        if low & CARTRIDGE_LINE and low >> 12 == high >> 12 and self.rom and not self._has_hotspot_in_range(low, high):
            return
        saved_max_cycles = self.max_cycles
        self.add_cycles(result & 0xFF)
        self.max_cycles = saved_max_cycles  # A stall exits the fragment, so it does not count toward the bound.
        self.needs_dispatch |= result

    def _write_tia(self, register: int, value: Operand) -> None:
        tia_writes.emit_write(self, register, value)
        if register == tia.WSYNC and self._after_read:
            tia_writes.emit_wsync_stall(self)
        if register == tia.VSYNC:
            self.needs_dispatch |= self.load_field("machine.tia.partial_frame", high=1) ^ 1
