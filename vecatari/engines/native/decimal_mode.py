"""Implements decimal ADC and SBC as ALE does: by conversion to binary and back, even for digits above 9.

Each returns the result byte, with the carry in bit 8 and the overflow in bit 9. `console` is unused; generated code
passes it to every export.
"""

from vecatari.engines.native.structs import Console
from vecatari.jit import inline


def add_decimal(console: Console, a: int, operand: int, carry: int) -> int:
    total = _decode_bcd(a) + _decode_bcd(operand) + carry
    return _pack_result(a, operand, _encode_bcd(total & 0xFF), total > 99)


def subtract_decimal(console: Console, a: int, operand: int, carry: int) -> int:
    borrow = 1 - carry
    difference = _decode_bcd(a) - _decode_bcd(operand) - borrow
    difference += 100 if difference < 0 else 0
    # If `difference` is still negative, ALE indexes before its BCD table, into its table of binary values.
    result = _encode_bcd(difference) if difference >= 0 else _decode_bcd(difference & 0xFF)
    return _pack_result(a, operand, result, a >= operand + borrow)


@inline
def _decode_bcd(digits: int) -> int:
    return (digits >> 4) * 10 + (digits & 0xF)


@inline
def _encode_bcd(value: int) -> int:
    return value % 100 // 10 << 4 | value % 10


@inline
def _pack_result(a: int, operand: int, result: int, carry: bool) -> int:
    return result | carry << 8 | ((a ^ result) & (result ^ operand) & 0x80) << 2
