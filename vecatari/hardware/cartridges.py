"""Defines the cartridges' bank-switching schemes, and the memory layout of each.

A cartridge occupies a 4K address window. An offset is the low twelve bits of an address. The window has four 1K
segments, each mapped to a 1K slice of the ROM; a bank is four consecutive slices. An access to a hotspot changes that
mapping.
"""

import enum
from dataclasses import dataclass

from vecatari.hardware.constants import RAM_SIZE

BANK_SIZE = 0x1000
SEGMENT_COUNT = 4
SEGMENT_SIZE = BANK_SIZE // SEGMENT_COUNT

E0_SLICE_COUNT = 8
"""E0 maps its first three segments separately, with a hotspot for each slice. The last is fixed to the last slice."""
SUPERCHIP_END = 2 * RAM_SIZE
"""The Superchip's RAM is written at the offsets below RAM_SIZE, and read from there up to this offset."""
DPC_READS_END, DPC_WRITES_END = 0x40, 0x80
"""The DPC's read registers start at offset 0, and its write registers follow them."""


class Cartridge(enum.IntEnum):
    """Bank-switching schemes, by their usual names. PLAIN is 2K or 4K."""

    PLAIN = 0
    F8 = 1
    F6 = 2
    F8SC = 3
    F6SC = 4
    E0 = 5
    FE = 6
    DPC = 7


@dataclass(frozen=True)
class CartridgeLayout:
    """The constants of one bank-switching scheme. Each range of offsets excludes its end.

    Attributes:
        bank_count: The number of banks that the hotspots select among.
        start_bank: The bank that is mapped after a reset.
        hotspot_start: The offset of the first hotspot.
        hotspot_end: The end of the hotspots.
        plain_start: The first offset at which a read has no side effect and returns the mapped ROM byte.
        plain_end: The end of those offsets.
        has_superchip: Whether the cartridge has the Superchip's RAM.
    """

    bank_count: int
    start_bank: int
    hotspot_start: int
    hotspot_end: int
    plain_start: int
    plain_end: int
    has_superchip: bool = False


CARTRIDGE_LAYOUTS = {
    Cartridge.PLAIN: CartridgeLayout(1, 0, 0, 0, 0, BANK_SIZE),
    Cartridge.F8: CartridgeLayout(2, 1, 0xFF8, 0xFFA, 0, 0xFF8),
    Cartridge.F6: CartridgeLayout(4, 0, 0xFF6, 0xFFA, 0, 0xFF6),
    Cartridge.F8SC: CartridgeLayout(2, 1, 0xFF8, 0xFFA, SUPERCHIP_END, 0xFF8, has_superchip=True),
    Cartridge.F6SC: CartridgeLayout(4, 0, 0xFF6, 0xFFA, SUPERCHIP_END, 0xFF6, has_superchip=True),
    Cartridge.E0: CartridgeLayout(2, 1, 0xFE0, 0xFF8, 0, 0xFE0),
    Cartridge.FE: CartridgeLayout(1, 0, 0, 0, 0, 0),  # Bit 13 of each address selects the bank, so there is no mapping.
    Cartridge.DPC: CartridgeLayout(2, 1, 0xFF8, 0xFFA, DPC_WRITES_END, 0xFC0),
}


def get_e0_hotspot(segment: int, slice_index: int) -> int:
    """Returns the offset of the hotspot that maps `segment` of an E0 cartridge to the slice `slice_index`."""
    return CARTRIDGE_LAYOUTS[Cartridge.E0].hotspot_start + E0_SLICE_COUNT * segment + slice_index


def is_valid_bank_map(scheme: Cartridge, bank_map: list[int]) -> bool:
    """Returns whether a cartridge of `scheme` can map its four segments to the slice indices in `bank_map`."""
    if scheme == Cartridge.E0:
        return min(bank_map) >= 0 and max(bank_map) == bank_map[-1] == E0_SLICE_COUNT - 1
    first_slices = range(0, SEGMENT_COUNT * CARTRIDGE_LAYOUTS[scheme].bank_count, SEGMENT_COUNT)
    return any(bank_map == list(range(first, first + SEGMENT_COUNT)) for first in first_slices)
