"""Defines the addressing modes, and the operation and the mode of each of the 256 opcodes.

Timing model: ALE adds all of an instruction's cycles before its data accesses, so they all occur at the instruction's
last cycle.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from vecatari.engines.native.codegen.memory_access import Cpu
from vecatari.engines.native.codegen.operations import BRANCHES, MODIFIES, OTHER_OPERATIONS, READS, WRITES


def _fetch_absolute_address(cpu: Cpu) -> Any:
    return cpu.fetch_byte() | cpu.fetch_byte() << 8


@dataclass(frozen=True)
class AddressingMode:
    length: int
    cycles: int  # The cycle count of a read that crosses no page boundary.
    get_base_address: Callable[[Cpu], Any] | None = None
    index_register: str | None = None  # A register that is added with a carry into the high byte.


ADDRESSING_MODES = {
    "#": AddressingMode(2, 2),
    "z": AddressingMode(2, 3, lambda cpu: cpu.fetch_byte()),
    "z,x": AddressingMode(2, 4, lambda cpu: cpu.fetch_byte() + cpu.x & 0xFF),
    "z,y": AddressingMode(2, 4, lambda cpu: cpu.fetch_byte() + cpu.y & 0xFF),
    "a": AddressingMode(3, 4, _fetch_absolute_address),
    "a,x": AddressingMode(3, 4, _fetch_absolute_address, "x"),
    "a,y": AddressingMode(3, 4, _fetch_absolute_address, "y"),
    "(z,x)": AddressingMode(2, 6, lambda cpu: cpu.read_pointer(cpu.fetch_byte() + cpu.x & 0xFF)),
    "(z),y": AddressingMode(2, 5, lambda cpu: cpu.read_pointer(cpu.fetch_byte()), "y"),
}

# An opcode's bits are aaabbbcc. Each line is one cc and bbb: the mode, and then the operations for aaa from 0 to 7.
# An operation with a different mode from its line names that mode, or "-" for none. IGN is a NOP that reads.
_OPCODE_TABLE = """
-     BRK JSR RTI RTS IGN:# LDY:# CPY:# CPX:#
z     IGN BIT IGN IGN STY LDY CPY CPX
-     PHP PLP PHA PLA DEY TAY INY INX
a     IGN BIT JMP:- JMI:- STY LDY CPY CPX
-     BPL BMI BVC BVS BCC BCS BNE BEQ
z,x   IGN IGN IGN IGN STY LDY IGN IGN
-     CLC SEC CLI SEI TYA CLV CLD SED
a,x   IGN IGN IGN IGN SHY LDY IGN IGN

(z,x) ORA AND EOR ADC STA LDA CMP SBC
z     ORA AND EOR ADC STA LDA CMP SBC
#     ORA AND EOR ADC IGN LDA CMP SBC
a     ORA AND EOR ADC STA LDA CMP SBC
(z),y ORA AND EOR ADC STA LDA CMP SBC
z,x   ORA AND EOR ADC STA LDA CMP SBC
a,y   ORA AND EOR ADC STA LDA CMP SBC
a,x   ORA AND EOR ADC STA LDA CMP SBC

-     JAM JAM JAM JAM IGN:# LDX:# IGN:# IGN:#
z     ASL ROL LSR ROR STX LDX DEC INC
-     ASL ROL LSR ROR TXA TAX DEX NOP
a     ASL ROL LSR ROR STX LDX DEC INC
-     JAM JAM JAM JAM JAM JAM JAM JAM
z,x   ASL ROL LSR ROR STX:z,y LDX:z,y DEC INC
-     NOP NOP NOP NOP TXS TSX NOP NOP
a,x   ASL ROL LSR ROR SHX:a,y LDX:a,y DEC INC

(z,x) SLO RLA SRE RRA SAX LAX DCP ISB
z     SLO RLA SRE RRA SAX LAX DCP ISB
#     ANC ANC ASR ARR ANE LXA SBX SBC
a     SLO RLA SRE RRA SAX LAX DCP ISB
(z),y SLO RLA SRE RRA SHA LAX DCP ISB
z,x   SLO RLA SRE RRA SAX:z,y LAX:z,y DCP ISB
a,y   SLO RLA SRE RRA SHS LAS DCP ISB
a,x   SLO RLA SRE RRA SHA:a,y LAX:a,y DCP ISB
"""


@dataclass(frozen=True)
class Instruction:
    name: str
    mode: str

    @property
    def length(self) -> int:
        if self.mode in ADDRESSING_MODES:
            return ADDRESSING_MODES[self.mode].length
        return 3 if self.name in ("JMP", "JMI", "JSR") else 2 if self.name in (*BRANCHES, "BRK") else 1

    def emit_execution(self, cpu: Cpu) -> None:
        """Applies the instruction to `cpu`, which has already fetched the opcode."""
        if self.mode in ADDRESSING_MODES:
            self._emit_memory_operation(cpu, ADDRESSING_MODES[self.mode])
        elif self.name in BRANCHES:
            cpu.add_cycles(2, instructions=1)
            displacement = (cpu.fetch_byte() ^ 0x80) - 0x80
            target = cpu.pc + displacement & 0xFFFF
            cpu.branch = BRANCHES[self.name](cpu), target, 1 + cpu.code.emit_nonzero((target ^ cpu.pc) >> 8)
        elif self.name in MODIFIES:
            cpu.add_cycles(2, instructions=1)
            cpu.a = MODIFIES[self.name](cpu, cpu.a)
        else:
            cycles, operation = OTHER_OPERATIONS[self.name]
            cpu.add_cycles(cycles, instructions=1)
            operation(cpu)

    def _emit_memory_operation(self, cpu: Cpu, mode: AddressingMode) -> None:
        is_read = self.name in READS
        extra_cycle = (self.name, self.mode) == ("LAX", "z")  # ALE's cycle table has one extra cycle for this opcode.
        cpu.add_cycles(
            mode.cycles + extra_cycle + (bool(mode.index_register) and not is_read) + 2 * (self.name in MODIFIES),
            instructions=1,
        )
        if mode.get_base_address is None:
            READS[self.name](cpu, cpu.fetch_byte())
            return

        address = mode.get_base_address(cpu)
        if mode.index_register:
            index = getattr(cpu, mode.index_register)
            if is_read:
                cpu.add_cycles((address & 0xFF) + index >> 8)
            address = address + index & 0xFFFF
        if is_read:
            READS[self.name](cpu, cpu.read_byte(address))
        elif self.name in WRITES:
            cpu.write_byte(address, WRITES[self.name](cpu, address >> 8))
        else:
            cpu.write_byte(address, MODIFIES[self.name](cpu, cpu.read_byte(address)))


def _parse_opcode_table() -> list[Instruction]:
    table = {}
    for row_index, (mode, *cells) in enumerate(line.split() for line in _OPCODE_TABLE.splitlines() if line):
        for aaa, cell in enumerate(cells):
            name, _, mode_override = cell.partition(":")
            table[aaa << 5 | row_index % 8 << 2 | row_index // 8] = Instruction(name, mode_override or mode)
    return [table[opcode] for opcode in range(256)]


INSTRUCTIONS = _parse_opcode_table()
