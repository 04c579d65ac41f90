"""Defines the formulas that read bits, nibbles, signed bytes and ranges of the RAM."""

from vecatari.games.expressions import Expr, ram


def get_low_nibble(address: int) -> Expr:
    return ram[address] & 0x0F


def get_high_nibble(address: int) -> Expr:
    return ram[address] >> 4


def is_bit_set(address: int, index: int) -> Expr:
    return (ram[address] & (1 << index)) != 0


def to_int8(value: Expr) -> Expr:
    """Returns the low byte of `value` as a signed integer, from -128 to 127."""
    return ((value + 128) & 0xFF) - 128


def get_ram_range(first_address: int, last_address: int) -> list[Expr]:
    """Returns the RAM bytes from `first_address` to `last_address`, inclusive."""
    return [ram[address] for address in range(first_address, last_address + 1)]
