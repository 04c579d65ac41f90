"""A minimal 6502 assembler that generates 4K cartridge images from a seed."""

import contextlib
import random

from vecatari.engines.native.codegen.opcodes import INSTRUCTIONS
from vecatari.hardware.tia_registers import VSYNC, WSYNC

ORIGIN = 0xF000
RANDOM_TABLE = 0xFF00
"""The address of a page of random bytes, which ends with the reset and break vectors."""
INTIM, TIMINT, TIM1T, TIM8T, TIM64T, T1024T = 0x284, 0x285, 0x294, 0x295, 0x296, 0x297
ITERATION_COUNTER = 0x87
"""The RAM address that is incremented at the end of each iteration, which proves that the whole program ran."""

# Where an instruction has several opcodes, the last is used. NOP uses its documented opcode.
_OPCODES = {(instruction.name, instruction.mode): opcode for opcode, instruction in enumerate(INSTRUCTIONS)} | {
    ("NOP", "-"): 0xEA
}
_CALL_CYCLES, _NOP_SLED_LENGTH = 12, 40


class Assembler:
    """`asm("LDA #", 1)` appends an instruction. Emit subroutines first, then call `mark_entry_point`."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.code = bytearray(b"\xea" * _NOP_SLED_LENGTH)
        self._nop_sled_end = self.current_address
        self("RTS")
        self.entry_point = self.break_handler = self.current_address
        self("RTI")

    @property
    def current_address(self):
        return ORIGIN + len(self.code)

    @property
    def free_bytes(self):
        return RANDOM_TABLE - self.current_address

    def __call__(self, mnemonic, operand=0):
        name, _, mode = mnemonic.partition(" ")
        self.emit_opcode(_OPCODES[name, mode or "-"], operand)

    def emit_implied(self, mnemonics):
        """Appends an instruction without an operand for each of the space-separated `mnemonics`."""
        for name in mnemonics.split():
            self(name)

    def emit_opcode(self, opcode, operand=0):
        self.code += bytes([opcode]) + (operand & 0xFFFF).to_bytes(2, "little")[: INSTRUCTIONS[opcode].length - 1]

    def sample_byte(self):
        """Returns a random byte, which half of the time is a boundary value for the carry, sign or decimal logic."""
        edge_values = (0, 1, 0x0F, 0x10, 0x7F, 0x80, 0x99, 0x9A, 0xFE, 0xFF)
        return self.rng.choice(edge_values) if self.sample_bool(0.5) else self.rng.randrange(256)

    def sample_bool(self, probability):
        return self.rng.random() < probability

    def emit_store(self, address, value):
        self("LDA #", value)
        self("STA z" if address < 0x100 else "STA a", address)

    def emit_backward_branch(self, branch, target):
        assert target - self.current_address - 2 >= -128
        self(branch, target - self.current_address - 2)

    @contextlib.contextmanager
    def emit_forward_branch(self, branch):
        """Appends `branch`, with the end of the `with` block as its target."""
        self(branch)
        body_start = len(self.code)
        yield
        assert len(self.code) - body_start < 128
        self.code[body_start - 1] = len(self.code) - body_start

    def emit_delay(self, cycles):
        """Appends code that takes exactly `cycles` cycles (not 1). It uses the stack, and preserves registers and
        flags.
        """
        if cycles % 2:
            self("IGN z", ITERATION_COUNTER)
            cycles -= 3
        assert 0 <= cycles <= _CALL_CYCLES + 2 * _NOP_SLED_LENGTH
        if cycles >= _CALL_CYCLES:
            self("JSR", self._nop_sled_end - (cycles - _CALL_CYCLES) // 2)
        else:
            self.emit_implied("NOP " * (cycles // 2))

    def emit_frame_end(self):
        self.emit_store(VSYNC, 2)
        self("STA z", WSYNC)
        self("STA z", WSYNC)
        self.emit_store(VSYNC, 0)

    def mark_entry_point(self):
        self.entry_point = self.current_address

    def build_image(self):
        """Appends a jump back to the entry point, and returns the cartridge image."""
        self("INC z", ITERATION_COUNTER)
        self("JMP", self.entry_point)
        assert self.free_bytes >= 0
        vectors = self.entry_point.to_bytes(2, "little") + self.break_handler.to_bytes(2, "little")
        return bytes(self.code.ljust(RANDOM_TABLE - ORIGIN, b"\0")) + self.rng.randbytes(252) + vectors
