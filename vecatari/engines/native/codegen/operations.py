"""Defines the 6507's operations, including the undocumented ones, in tables grouped by their use of memory."""

from collections.abc import Callable
from typing import Any

from vecatari.engines.native.codegen.memory_access import Cpu

_IRQ_VECTOR = 0xFFFE
_MAGIC_CONSTANT = 0xEE  # The value that ANE and LXA OR into A. It varies between real chips.


def _set_result(cpu: Cpu, value: Any, *registers: str) -> Any:
    """Sets the N and Z flags from `value`, assigns it to each of `registers`, and returns it."""
    cpu.nz = value
    for register in registers:
        setattr(cpu, register, value)
    return value


def _add_with_carry(cpu: Cpu, operand: Any, *, subtracting: bool = False) -> None:
    a, carry = cpu.a, cpu.carry

    def emit_decimal_sum() -> tuple[Any, ...]:
        packed = cpu.call_decimal_kernel(a, operand, carry, subtracting=subtracting)
        return packed & 0x1FF, packed >> 9

    def emit_binary_sum() -> tuple[Any, ...]:
        addend = operand ^ 0xFF if subtracting else operand
        total = a + addend + carry
        return total, ((a ^ total) & (addend ^ total)) >> 7 & 1

    total, cpu.overflow = cpu.code.emit_if_else(cpu.decimal, emit_decimal_sum, emit_binary_sum, unlikely=True)
    cpu.carry = total >> 8
    _set_result(cpu, total & 0xFF, "a")


def _compare_register(cpu: Cpu, register: Any, operand: Any) -> Any:
    cpu.carry = cpu.code.emit_less_than(register, operand) ^ 1
    return _set_result(cpu, register - operand & 0xFF)


def _test_bits(cpu: Cpu, operand: Any) -> None:
    cpu.overflow = operand >> 6 & 1
    cpu.nz = cpu.a & operand | (operand & 0x80) << 1


def _shift_left(cpu: Cpu, value: Any, incoming_bit: Any) -> Any:
    cpu.carry = value >> 7
    return _set_result(cpu, (value << 1 | incoming_bit) & 0xFF)


def _shift_right(cpu: Cpu, value: Any, incoming_bit: Any) -> Any:
    cpu.carry = value & 1
    return _set_result(cpu, value >> 1 | incoming_bit << 7)


def _execute_anc(cpu: Cpu, operand: Any) -> None:
    cpu.carry = _set_result(cpu, cpu.a & operand, "a") >> 7


def _execute_arr(cpu: Cpu, operand: Any) -> None:
    """Applies AND and then ROR, with the flags and the decimal adjustment of an addition."""
    code, value = cpu.code, cpu.a & operand
    rotated = _set_result(cpu, value >> 1 | cpu.carry << 7)
    cpu.overflow = (value >> 7 ^ value >> 6) & 1
    low, high = (cpu.decimal & code.emit_less_than(5, digit + (digit & 1)) for digit in (value & 0xF, value >> 4))
    cpu.a = (rotated & 0xF0) + 0x60 * high & 0xF0 | rotated + 6 * low & 0xF
    cpu.carry = code.emit_select(cpu.decimal, high, value >> 7)


READS: dict[str, Callable[[Cpu, Any], Any]] = {
    "LDA": lambda cpu, operand: _set_result(cpu, operand, "a"),
    "LDX": lambda cpu, operand: _set_result(cpu, operand, "x"),
    "LDY": lambda cpu, operand: _set_result(cpu, operand, "y"),
    "ORA": lambda cpu, operand: _set_result(cpu, cpu.a | operand, "a"),
    "AND": lambda cpu, operand: _set_result(cpu, cpu.a & operand, "a"),
    "EOR": lambda cpu, operand: _set_result(cpu, cpu.a ^ operand, "a"),
    "ADC": _add_with_carry,
    "SBC": lambda cpu, operand: _add_with_carry(cpu, operand, subtracting=True),
    "CMP": lambda cpu, operand: _compare_register(cpu, cpu.a, operand),
    "CPX": lambda cpu, operand: _compare_register(cpu, cpu.x, operand),
    "CPY": lambda cpu, operand: _compare_register(cpu, cpu.y, operand),
    "BIT": _test_bits,
    "IGN": lambda cpu, operand: None,
    "LAX": lambda cpu, operand: _set_result(cpu, operand, "a", "x"),
    "LAS": lambda cpu, operand: _set_result(cpu, cpu.sp & operand, "a", "x", "sp"),
    "LXA": lambda cpu, operand: _set_result(cpu, (cpu.a | _MAGIC_CONSTANT) & operand, "a", "x"),
    "ANE": lambda cpu, operand: _set_result(cpu, (cpu.a | _MAGIC_CONSTANT) & cpu.x & operand, "a"),
    "ASR": lambda cpu, operand: _set_result(cpu, _shift_right(cpu, cpu.a & operand, 0), "a"),
    "SBX": lambda cpu, operand: _set_result(cpu, _compare_register(cpu, cpu.a & cpu.x, operand), "x"),
    "ANC": _execute_anc,
    "ARR": _execute_arr,
}
"""The operations that read memory. Each takes the operand."""

MODIFIES: dict[str, Callable[[Cpu, Any], Any]] = {
    "ASL": lambda cpu, value: _shift_left(cpu, value, 0),
    "ROL": lambda cpu, value: _shift_left(cpu, value, cpu.carry),
    "LSR": lambda cpu, value: _shift_right(cpu, value, 0),
    "ROR": lambda cpu, value: _shift_right(cpu, value, cpu.carry),
    "DEC": lambda cpu, value: _set_result(cpu, value - 1 & 0xFF),
    "INC": lambda cpu, value: _set_result(cpu, value + 1 & 0xFF),
}
"""The read-modify-write operations. Each takes the old value and returns the new value."""


def _combine_operations(modify_name: str, read_name: str) -> Callable[[Cpu, Any], Any]:
    def apply_operations(cpu: Cpu, value: Any) -> Any:
        new_value = MODIFIES[modify_name](cpu, value)
        READS[read_name](cpu, new_value)
        return new_value

    return apply_operations


MODIFIES |= {
    "SLO": _combine_operations("ASL", "ORA"),
    "RLA": _combine_operations("ROL", "AND"),
    "SRE": _combine_operations("LSR", "EOR"),
    "RRA": _combine_operations("ROR", "ADC"),
    "DCP": _combine_operations("DEC", "CMP"),
    "ISB": _combine_operations("INC", "SBC"),
}


def _execute_shs(cpu: Cpu, page: Any) -> Any:
    cpu.sp = cpu.a & cpu.x
    return cpu.sp & page + 1


WRITES: dict[str, Callable[[Cpu, Any], Any]] = {
    "STA": lambda cpu, page: cpu.a,
    "STX": lambda cpu, page: cpu.x,
    "STY": lambda cpu, page: cpu.y,
    "SAX": lambda cpu, page: cpu.a & cpu.x,
    "SHA": lambda cpu, page: cpu.a & cpu.x & page + 1,
    "SHX": lambda cpu, page: cpu.x & page + 1,
    "SHY": lambda cpu, page: cpu.y & page + 1,
    "SHS": _execute_shs,
}
"""The operations that write memory. Each takes the high byte of the address and returns the value to store."""

BRANCHES: dict[str, Callable[[Cpu], Any]] = {
    "BPL": lambda cpu: cpu.negative ^ 1,
    "BMI": lambda cpu: cpu.negative,
    "BVC": lambda cpu: cpu.overflow ^ 1,
    "BVS": lambda cpu: cpu.overflow,
    "BCC": lambda cpu: cpu.carry ^ 1,
    "BCS": lambda cpu: cpu.carry,
    "BNE": lambda cpu: cpu.zero ^ 1,
    "BEQ": lambda cpu: cpu.zero,
}
"""The conditional branches. Each returns 1 if the branch is taken, and otherwise 0."""


def _push_status(cpu: Cpu) -> None:
    """Pushes the status register. ALE always sets its B flag."""
    cpu.push_byte(
        cpu.negative << 7 | cpu.overflow << 6 | 0x30 | cpu.decimal << 3 | cpu.interrupt << 2 | cpu.zero << 1 | cpu.carry
    )


def _pull_status(cpu: Cpu) -> None:
    cpu.peek_stack()
    status = cpu.pull_byte()
    cpu.overflow, cpu.decimal, cpu.interrupt, cpu.carry = (status >> bit & 1 for bit in (6, 3, 2, 0))
    cpu.set_negative_and_zero(status >> 7, status >> 1 & 1)


def _pull_a(cpu: Cpu) -> None:
    cpu.peek_stack()
    _set_result(cpu, cpu.pull_byte(), "a")


def _push_pc(cpu: Cpu) -> None:
    cpu.push_byte(cpu.pc >> 8)
    cpu.push_byte(cpu.pc & 0xFF)


def _jump_absolute(cpu: Cpu) -> None:
    cpu.pc = cpu.fetch_byte() | cpu.fetch_byte() << 8


def _jump_indirect(cpu: Cpu) -> None:
    low, page = cpu.fetch_byte(), cpu.fetch_byte() << 8
    cpu.pc = cpu.read_byte(page | low) | cpu.read_byte(page | low + 1 & 0xFF) << 8  # The pointer cannot cross a page.


def _call_subroutine(cpu: Cpu) -> None:
    low = cpu.fetch_byte()
    cpu.peek_stack()
    _push_pc(cpu)
    cpu.pc = low | cpu.fetch_byte() << 8


def _return_from_subroutine(cpu: Cpu) -> None:
    cpu.peek_stack()
    cpu.pc = cpu.pull_byte() | cpu.pull_byte() << 8
    cpu.fetch_byte()


def _enter_interrupt(cpu: Cpu) -> None:
    cpu.fetch_byte()
    _push_pc(cpu)
    _push_status(cpu)
    cpu.interrupt = 1
    cpu.pc = cpu.read_byte(_IRQ_VECTOR) | cpu.read_byte(_IRQ_VECTOR + 1) << 8


def _return_from_interrupt(cpu: Cpu) -> None:
    _pull_status(cpu)
    cpu.pc = cpu.pull_byte() | cpu.pull_byte() << 8


OTHER_OPERATIONS: dict[str, tuple[int, Callable[[Cpu], Any]]] = {
    "NOP": (2, lambda cpu: None),
    "TAX": (2, lambda cpu: _set_result(cpu, cpu.a, "x")),
    "TAY": (2, lambda cpu: _set_result(cpu, cpu.a, "y")),
    "TXA": (2, lambda cpu: _set_result(cpu, cpu.x, "a")),
    "TYA": (2, lambda cpu: _set_result(cpu, cpu.y, "a")),
    "TSX": (2, lambda cpu: _set_result(cpu, cpu.sp, "x")),
    "TXS": (2, lambda cpu: setattr(cpu, "sp", cpu.x)),
    "INX": (2, lambda cpu: _set_result(cpu, cpu.x + 1 & 0xFF, "x")),
    "INY": (2, lambda cpu: _set_result(cpu, cpu.y + 1 & 0xFF, "y")),
    "DEX": (2, lambda cpu: _set_result(cpu, cpu.x - 1 & 0xFF, "x")),
    "DEY": (2, lambda cpu: _set_result(cpu, cpu.y - 1 & 0xFF, "y")),
    "CLC": (2, lambda cpu: setattr(cpu, "carry", 0)),
    "SEC": (2, lambda cpu: setattr(cpu, "carry", 1)),
    "CLI": (2, lambda cpu: setattr(cpu, "interrupt", 0)),
    "SEI": (2, lambda cpu: setattr(cpu, "interrupt", 1)),
    "CLD": (2, lambda cpu: setattr(cpu, "decimal", 0)),
    "SED": (2, lambda cpu: setattr(cpu, "decimal", 1)),
    "CLV": (2, lambda cpu: setattr(cpu, "overflow", 0)),
    "PHA": (3, lambda cpu: cpu.push_byte(cpu.a)),
    "PHP": (3, _push_status),
    "PLA": (4, _pull_a),
    "PLP": (4, _pull_status),
    "JMP": (3, _jump_absolute),
    "JMI": (5, _jump_indirect),
    "JSR": (6, _call_subroutine),
    "RTS": (6, _return_from_subroutine),
    "BRK": (7, _enter_interrupt),
    "RTI": (6, _return_from_interrupt),
    "JAM": (2, lambda cpu: cpu.store_field("machine.cpu.jammed", 1)),
}
"""The remaining operations: the cycle count of each, and a function that applies it after the opcode fetch."""

INDIRECT_JUMPS = ("JMI", "RTS", "BRK", "RTI")
