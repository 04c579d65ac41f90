"""Answers compile-time questions about a cartridge's ROM: its constant bytes, and the effects of its hotspots."""

from dataclasses import dataclass

from vecatari.engines.native import cartridge
from vecatari.engines.native.bus import CARTRIDGE_LINE
from vecatari.engines.native.cartridge import E0, FE, LAYOUTS
from vecatari.hardware.cartridges import SEGMENT_COUNT, SEGMENT_SIZE, CartridgeLayout

BankMap = tuple[int | None, ...]
"""The slice index of each cartridge segment, or None where it is unknown at compile time."""

UNKNOWN_BANK_MAP: BankMap = (None,) * SEGMENT_COUNT


def get_segment_index(address: int) -> int:
    return address // SEGMENT_SIZE % SEGMENT_COUNT


def compute_instruction_key(slice_index: int, address: int) -> int:
    """Returns the key that identifies an instruction: its ROM slice, and the 16-bit address at which it runs."""
    return slice_index << 16 | address


@dataclass(frozen=True)
class Rom:
    image: bytes
    scheme: int

    @property
    def layout(self) -> CartridgeLayout:
        return LAYOUTS[self.scheme]

    @property
    def key_count(self) -> int:
        return compute_instruction_key(len(self.image) // SEGMENT_SIZE, 0)

    def get_required_bank_map(self, key: int) -> BankMap:
        """Returns the part of the bank map that is known whenever the instruction `key` runs."""
        slice_index, address = divmod(key, 1 << 16)
        bank_map: list[int | None] = [None] * SEGMENT_COUNT
        cartridge.select_bank(bank_map, slice_index // SEGMENT_COUNT if self.scheme != E0 else self.layout.start_bank)
        if self.scheme == E0:
            bank_map[:3] = UNKNOWN_BANK_MAP[:3]
            bank_map[get_segment_index(address)] = slice_index
        return tuple(bank_map)

    def get_bank_map_after_access(self, bank_map: BankMap, address: int) -> BankMap | None:
        """Returns `bank_map` as it is after an access to `address`, or None if `address` is not a hotspot."""
        new_bank_map = list(bank_map)
        is_hotspot = address & CARTRIDGE_LINE and cartridge.apply_hotspot(self.scheme, new_bank_map, address & 0xFFF)
        return tuple(new_bank_map) if is_hotspot else None

    def read_constant_byte(self, bank_map: BankMap, address: int) -> int | None:
        """Returns the ROM byte at `address`, or None if the read has a side effect or its value is not constant."""
        if not address & CARTRIDGE_LINE:
            return None
        if self.scheme == FE:
            return self.image[cartridge.get_fe_rom_offset(address)]
        slice_index = bank_map[get_segment_index(address)]
        if slice_index is None or not self.layout.plain_start <= address & 0xFFF < self.layout.plain_end:
            return None
        return self.image[slice_index * SEGMENT_SIZE + address % SEGMENT_SIZE]
