"""Generates test programs for the CPU and the RIOT.

Each program accumulates its results into checksums in RAM, and reads its next inputs from those checksums.
"""

import random

from tests.support.assembler import (
    INTIM,
    ITERATION_COUNTER,
    ORIGIN,
    RANDOM_TABLE,
    T1024T,
    TIM1T,
    TIM8T,
    TIM64T,
    TIMINT,
    Assembler,
)
from vecatari.engines.native.codegen.opcodes import INSTRUCTIONS
from vecatari.engines.native.codegen.operations import BRANCHES, MODIFIES, READS
from vecatari.hardware.tia_registers import COLUBK, WSYNC

JAM_OPCODES = [opcode for opcode, instruction in enumerate(INSTRUCTIONS) if instruction.name == "JAM"]
NON_JAM_OPCODES = [opcode for opcode in range(256) if opcode not in JAM_OPCODES]

# The RAM addresses of the latest case's results, and of the checksums over all cases so far.
_A, _X, _Y, _FLAGS, _STACK, _TIMER = range(0x80, 0x86)
_CHECKSUMS = range(0x88, 0x8E)
_POINTER, _ROUTINE = 0xA0, 0xC0
_CASES_PER_FRAME = 8  # With 1, the first frame that differs identifies the case.
_STACK_INSTRUCTIONS = ("TXS", "SHS", "LAS", "PHA", "PHP", "PLA", "PLP", "JSR")


class _CpuTestAssembler(Assembler):
    """The translator folds constants, so each input is an immediate with probability `constant_probability`."""

    def __init__(self, seed, constant_probability=0.5, *, use_timer=True):
        super().__init__(seed)
        self._constant_probability, self._case_count = constant_probability, 0
        self._frame_end_routine = self.current_address
        self.emit_frame_end()
        self("RTS")
        self._checksum_routine = self.current_address
        self._emit_checksum_routine(use_timer)
        self.mark_entry_point()

    def _emit_checksum_routine(self, use_timer):
        self("PHP")
        for name, address in (("STA z", _A), ("STX z", _X), ("STY z", _Y)):
            self(name, address)
        self.emit_implied("PLA CLD")
        self("STA z", _FLAGS)
        self("LDA a", INTIM)
        self("STA z", _TIMER)
        for address, checksum_address in zip(range(_A, _A + len(_CHECKSUMS)), _CHECKSUMS, strict=True):
            self("ADC z", address)
            self("TAX")
            self("LDA a,x", RANDOM_TABLE)
            self("ADC z", checksum_address)
            self("STA z", checksum_address)
        if use_timer:
            self.emit_store(TIM1T, 255)
        else:
            self("STA z", COLUBK)  # The position of the color change on the screen records the cycle.
        self("RTS")

    def emit_checksum(self):
        """Adds the registers, the flags and the timer to the checksums, and periodically ends the frame."""
        self("JSR", self._checksum_routine)
        self._case_count += 1
        if self._case_count % _CASES_PER_FRAME == 0:
            self("JSR", self._frame_end_routine)

    def emit_checksum_with_stack(self):
        """Also saves the stack pointer and resets it to 0xFF. The pushed flags are compared only if the stack was in
        RAM.
        """
        self("PHP")
        self("STX z", _X)
        self("TSX")
        self("STX z", _STACK)
        self("LDX #", 0xFF)
        self("TXS")
        self("LDX z", _X)
        self.emit_checksum()

    def emit_load(self, register):
        if self.sample_bool(self._constant_probability):
            self(f"LD{register} #", self.sample_byte())
        else:
            self(f"LD{register} z", self.rng.choice(_CHECKSUMS))

    def emit_load_all(self):
        """Loads A, X, Y and the flags. The flags come from the stack, or from instructions that make them constants."""
        if self.sample_bool(self._constant_probability):
            self.emit_implied(f"{self.rng.choice(['CLC', 'SEC'])} {self.rng.choice(['SED', 'CLD', 'CLV'])}")
            for register in self.rng.sample("AXY", 3):
                self.emit_load(register)
        else:
            self.emit_load("A")
            self("PHA")
            for register in "AXY":
                self.emit_load(register)
            self("PLP")

    def sample_address(self):
        """Returns a random address in RAM, the ROM, the TIA or the RIOT, through any mirror."""
        low_byte = self.sample_byte()
        page = self.rng.choice([0, 1, 2, 0xFF, 0xFE, 0x0F, self.rng.randrange(256)])
        return page << 8 | (low_byte | 0x80 if self.sample_bool(0.4) else low_byte)

    def emit_case(self, opcode):
        """Executes `opcode` on random inputs, and adds its results to the checksums."""
        instruction = INSTRUCTIONS[opcode]
        operand = self.sample_address() if instruction.length == 3 else self.sample_byte()
        if instruction.mode.startswith("z") and self.sample_bool(0.7):
            operand = self.rng.randrange(0x88, 0x100)
        elif instruction.mode == "(z),y" and self.sample_bool(0.7):
            operand = self.rng.choice(_CHECKSUMS)
        if instruction.name in ("JMI", "RTS", "RTI"):
            self._emit_indirect_jump(instruction.name)
            return
        self.emit_load_all()
        if instruction.name in BRANCHES:
            with self.emit_forward_branch(instruction.name):
                self("INX")
        else:
            self.emit_opcode(opcode, self.current_address + 3 if instruction.name in ("JMP", "JSR") else operand)
            if self.sample_bool(0.3):
                with self.emit_forward_branch(self.rng.choice(sorted(BRANCHES))):
                    self("INY")
        (self.emit_checksum_with_stack if instruction.name in _STACK_INSTRUCTIONS else self.emit_checksum)()

    def _emit_indirect_jump(self, name):
        target = self.current_address + 16
        if name == "JMI":
            self.emit_store(_POINTER, target & 0xFF)
            self.emit_store(_POINTER + 1, target >> 8)
        else:
            for value in divmod(target - (name == "RTS"), 256):
                self("LDA #", value)
                self("PHA")
        if name == "RTI":
            self.emit_load("A")
            self("PHA")
        self(name, _POINTER)
        _pad_with_jams(self, target)
        self.emit_checksum()


def build_opcode_program(seed, part, constant_probability):
    """Executes every opcode of `part` (0 or 1). The two parts together contain all of NON_JAM_OPCODES."""
    asm = _CpuTestAssembler(seed, constant_probability)
    part_opcodes = NON_JAM_OPCODES[part::2]
    for opcode in asm.rng.sample(part_opcodes, len(part_opcodes)):
        asm.emit_case(opcode)
    while asm.free_bytes > 64:
        asm.emit_case(asm.rng.choice(part_opcodes))
    return asm.build_image()


def build_decimal_program(seed):
    """Executes each addition and subtraction in decimal mode on arbitrary bytes, most of which are invalid BCD."""
    asm = _CpuTestAssembler(seed, 0.3)
    for _ in range(12):
        for name in ("ADC #", "ADC z", "SBC #", "SBC z", "RRA z", "ISB z", "ARR #"):
            asm.emit_load("A")
            asm.emit_implied("LSR SED")
            asm.emit_load("A")
            asm(name, asm.sample_byte() if "#" in name else asm.rng.choice(_CHECKSUMS))
            asm.emit_checksum()
    return asm.build_image()


def build_page_crossing_program(seed):
    """Executes forward and backward branches, indexed accesses and an indirect jump at page boundaries."""
    asm = _CpuTestAssembler(seed)
    for branch_index, branch in enumerate(sorted(BRANCHES)):
        for name in ("LDA a,x", "LDX a,y", "STA a,x", "INC a,x", "LAX a,y", "IGN a,x"):
            asm.emit_load("X")
            asm.emit_load("Y")
            asm(name, asm.rng.choice([0x0000, 0x0100, 0x0F00, 0xFE00, 0xFF00]) | asm.rng.randrange(0x80, 0x100))
            asm.emit_checksum()
        asm.emit_load_all()
        _emit_jump_to_page_end(asm, branch_index % 4 + 2)
        with asm.emit_forward_branch(branch):
            asm.emit_implied("INX INX INX INX")
        asm.emit_checksum()
    asm("LDX #", 3)
    _emit_jump_to_page_end(asm, 2)
    loop_start = asm.current_address
    asm.emit_implied("INY DEX")
    asm.emit_backward_branch("BNE", loop_start)
    asm.emit_checksum()
    # JMP ($xxFF) takes its high byte from $xx00.
    page = (asm.current_address + 3 | 0xFF) + 1
    asm("JMI", page + 0xFF)
    _pad_with_jams(asm, page)
    asm.code.append((page >> 8) + 1)
    _pad_with_jams(asm, page + 0xFF)
    asm.code.append(0x10)
    _pad_with_jams(asm, page + 0x110)
    asm.emit_checksum()
    return asm.build_image()


def _emit_jump_to_page_end(asm, remaining_bytes):
    target = (asm.current_address + 3 + remaining_bytes | 0xFF) + 1 - remaining_bytes
    asm("JMP", target)
    _pad_with_jams(asm, target)


def _pad_with_jams(asm, address):
    asm.code += bytes([JAM_OPCODES[0]]) * (address - asm.current_address)


def build_stack_program(seed):
    """Pushes and pulls with arbitrary stack pointers, most often at the boundary between the TIA and RAM."""
    asm = _CpuTestAssembler(seed)
    handler = asm.current_address
    asm("JMI", _POINTER)
    asm.mark_entry_point()
    asm.break_handler = handler
    for _ in range(70):
        name = asm.rng.choice(["PHA", "PHP", "PLA", "PLP", "JSR", "BRK", "PHA PHP PHA", "PLA PLA"])
        if name == "BRK":
            resume_address = asm.current_address + 8 + 5 + 2
            asm.emit_store(_POINTER, resume_address & 0xFF)
            asm.emit_store(_POINTER + 1, resume_address >> 8)
        if asm.sample_bool(0.3) and name != "BRK":
            asm.emit_load("X")
        else:
            asm("LDX #", asm.rng.choice([0, 1, WSYNC, 3, 4, 0x1D, 0x1E, 0x1F, 0x7E, 0x7F, 0x81, 0xFE, 0xFF]))
        asm("TXS")
        asm.emit_load("A")
        for mnemonic in name.split():
            asm(mnemonic, asm.current_address + 3)
        asm.emit_checksum_with_stack()
    return asm.build_image()


_WAIT_LOOPS = [
    [("LDA a", INTIM), "BNE"],
    [("LDX a", INTIM), "BPL"],
    [("LDY a", INTIM), "BMI"],
    [("LAX a", INTIM + 0x102), "BNE"],
    [("BIT a", TIMINT), "BPL"],
    [("LDA a", TIMINT), "BEQ"],
    [("BIT a", INTIM), "BVS"],
    [("LDA a", INTIM), ("CMP #", None), "BCS"],
    [("LDA a", INTIM), ("CMP #", None), "BNE"],
    [("LDY a", INTIM), ("CPY #", None), "BPL"],
    [("LDA a", INTIM), ("AND #", 0xFC), "BNE"],
    [("NOP", 0), ("LDA a", INTIM), "BNE"],
    [("LDA #", None), ("CMP a", INTIM), "BCC"],
    [("CPX a", INTIM), "BCC"],
    [("INX", 0), ("LDA a", INTIM), "BNE"],
    [("ADC #", 1), ("LDY a", INTIM), "BNE"],
    [("STA z", WSYNC), ("LDA a", INTIM), "BPL"],
]


def _emit_wait_loop(asm, wait_loop, *, may_cross_page=True):
    """Appends `wait_loop`, within one page unless `may_cross_page`.

    A page crossing makes the loop's cycle count even, so it may never read a value that TIM1T holds for one cycle.
    """
    while not may_cross_page and asm.current_address & 0xFF > 0xF0:
        asm("NOP")
    loop_start = asm.current_address
    for name, operand in wait_loop[:-1]:
        asm(name, asm.rng.randrange(1, 20) if operand is None else operand)
    asm.emit_backward_branch(wait_loop[-1], loop_start)


def build_timer_program(seed):
    """Runs each wait loop with each timer interval, and reads the timer just before and after it expires."""
    asm = _CpuTestAssembler(seed, use_timer=False)
    for wait_loop in _WAIT_LOOPS:
        for timer, mask in ((TIM1T, 0xFF), (TIM8T, 0xFF), (TIM64T, 0x3F), (T1024T, 3)):
            if timer == T1024T and asm.sample_bool(0.5):
                continue
            asm.emit_load("A")
            asm("AND #", mask)
            asm("STA a", timer | asm.rng.choice([0, 8, 0x100]))
            asm.emit_delay(asm.rng.choice([0, 2, 3, 5, 20, 70]))
            _emit_wait_loop(asm, wait_loop, may_cross_page=timer != TIM1T)
            asm.emit_checksum()
    for _ in range(30):
        timer = asm.rng.choice([TIM1T, TIM8T, TIM64T])
        asm.emit_load("A")
        asm("AND #", {TIM1T: 31, TIM8T: 3, TIM64T: 1}[timer])
        asm("STA a", timer)
        for name in ("LDA a", "LDX a", "LDY a"):
            asm.emit_delay(asm.rng.choice([0, 2, 3, 4, 5, 6, 7, 55]))
            asm(name, asm.rng.choice([INTIM, TIMINT, 0x280 + asm.rng.randrange(32)]))
        asm.emit_checksum()
    return asm.build_image()


def build_long_frame_program(seed):
    """Has frames that reach the instruction limit in a wait, a loop or straight-line code, and others that overrun."""
    asm = _CpuTestAssembler(seed, use_timer=False)
    for wait_loop in (_WAIT_LOOPS[0], _WAIT_LOOPS[4], _WAIT_LOOPS[7]):
        asm.emit_load("A")
        asm("ORA #", 0x40)
        asm("AND #", 0x7F)
        asm("STA a", T1024T)
        _emit_wait_loop(asm, wait_loop)
        asm.emit_checksum()
        for body in ("", "INC z", "STA z"):
            asm("LDY #", asm.rng.randrange(30, 60))
            loop_start = asm.current_address
            if body:
                asm(body, _POINTER if body == "INC z" else COLUBK)
                asm("ADC #", 2)
            asm("DEX")
            asm.emit_backward_branch("BNE", loop_start)
            asm("DEY")
            asm.emit_backward_branch("BNE", loop_start)
            asm.emit_checksum()
    return asm.build_image()


def build_ram_code_program(seed):
    """Writes a routine into RAM and calls it through a mirror. The routine modifies one of its own operands."""
    asm = _CpuTestAssembler(seed)
    safe_opcodes = [
        opcode
        for opcode, instruction in enumerate(INSTRUCTIONS)
        if instruction.length == 2
        and (instruction.name in READS or (instruction.name in MODIFIES and instruction.mode == "z"))
    ]
    for opcode in asm.rng.sample(safe_opcodes, 40):
        operand = asm.rng.choice(_CHECKSUMS)
        for offset, value in enumerate([opcode, operand, 0xE6, _ROUTINE + 5, 0xA0, asm.sample_byte(), 0x60]):
            asm.emit_store(_ROUTINE + offset, value)
        asm.emit_load_all()
        asm("JSR", _ROUTINE | asm.rng.choice([0, 0x100, 0x400, 0x2000]))
        asm.emit_checksum()
    return asm.build_image()


def build_jam_program(seed):
    """Runs 80 frames after each reset, then executes the next of JAM_OPCODES in the middle of a frame."""
    asm = Assembler(seed)
    jam_table = asm.current_address
    for opcode in JAM_OPCODES + JAM_OPCODES[:4]:
        asm.emit_opcode(opcode)
    asm.mark_entry_point()
    asm("INC z", ITERATION_COUNTER)
    asm("LDY #", 80)
    frame_loop_start = asm.current_address
    asm.emit_frame_end()
    asm("LDX #", 100)
    line_loop_start = asm.current_address
    asm("STA z", WSYNC)
    asm("STX z", COLUBK)
    asm("DEX")
    asm.emit_backward_branch("BNE", line_loop_start)
    asm("DEY")
    asm.emit_backward_branch("BNE", frame_loop_start)
    asm("LDA z", ITERATION_COUNTER)
    asm("AND #", 15)
    asm("ADC #", jam_table & 0xFF)
    asm("STA z", _POINTER)
    asm.emit_store(_POINTER + 1, jam_table >> 8)
    asm("JMI", _POINTER)
    return asm.build_image()


def build_random_program(seed):
    """Returns random bytes, whose execution can also pass through RAM, the TIA and the RIOT."""
    rng = random.Random(seed)
    non_jump_opcodes = [
        opcode for opcode in NON_JAM_OPCODES if INSTRUCTIONS[opcode].name not in ("JMP", "JMI", "JSR", "RTS", "RTI")
    ]
    body = bytes(rng.choice(non_jump_opcodes if rng.random() < 0.8 else NON_JAM_OPCODES) for _ in range(4092))
    return body + b"".join((ORIGIN + rng.randrange(4000)).to_bytes(2, "little") for _ in range(2))
