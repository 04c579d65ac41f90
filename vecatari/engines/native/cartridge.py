"""Emulates cartridge accesses: bank switching, the Superchip's RAM, and the routing to the DPC.

`vecatari.hardware.cartridges` defines the layouts and the terms. A bank map holds the slice index of each segment. A
read of a hotspot returns the byte of the newly mapped slice.
"""

from typing import Any

import numpy as np

from vecatari.engines.native import dpc
from vecatari.engines.native.first_access import READ_FIRST, WRITTEN_FIRST, mark_access
from vecatari.engines.native.structs import GAME, Console
from vecatari.hardware.cartridges import (
    CARTRIDGE_LAYOUTS,
    DPC_READS_END,
    DPC_WRITES_END,
    E0_SLICE_COUNT,
    SEGMENT_COUNT,
    SEGMENT_SIZE,
    SUPERCHIP_END,
    Cartridge,
)
from vecatari.hardware.constants import RAM_SIZE
from vecatari.hardware.mt19937 import draw_word
from vecatari.jit import inline, kernel, to_int64
from vecatari.jit.pointers import Array, as_array, as_struct

PLAIN, E0, FE, DPC = map(int, (Cartridge.PLAIN, Cartridge.E0, Cartridge.FE, Cartridge.DPC))
BANK_SWITCHED = 0x100
"""Set in the result of an access to a hotspot."""

LAYOUTS = tuple(CARTRIDGE_LAYOUTS[scheme] for scheme in Cartridge)
"""The layouts, indexed by scheme."""

# Kernels cannot read a dataclass, so they use these columns of LAYOUTS.
_START_BANKS = tuple(layout.start_bank for layout in LAYOUTS)
_HOTSPOT_STARTS = tuple(layout.hotspot_start for layout in LAYOUTS)
_HOTSPOT_ENDS = tuple(layout.hotspot_end for layout in LAYOUTS)
_SUPERCHIP_SCHEMES = tuple(scheme for scheme, layout in enumerate(LAYOUTS) if layout.has_superchip)


@inline
def apply_hotspot(scheme: int, bank_map: Array, offset: int) -> bool:
    """Updates `bank_map` if `offset` is a hotspot of `scheme`. Returns whether it is one."""
    hotspot_index = offset - _HOTSPOT_STARTS[scheme]
    if hotspot_index < 0 or offset >= _HOTSPOT_ENDS[scheme]:
        return False
    if scheme == E0:
        bank_map[hotspot_index // E0_SLICE_COUNT] = hotspot_index % E0_SLICE_COUNT
    else:
        select_bank(bank_map, hotspot_index)
    return True


@inline
def select_bank(bank_map: Array, bank: int) -> None:
    for segment in range(SEGMENT_COUNT):
        bank_map[segment] = SEGMENT_COUNT * bank + segment


@inline
def get_fe_rom_offset(address: Any) -> Any:
    """Returns the index of `address` in the ROM of an FE cartridge.

    FE has no state in ALE: address bit 13, which ALE's CPU has and the 6507 lacks, selects the bank.
    """
    return (address >> 1 & 0x1000 ^ 0x1000) + (address & 0xFFF)


@kernel
def reset_cartridge(console: Console) -> None:
    machine, scheme = console.machine, as_struct(console.game, GAME).scheme
    select_bank(machine.bank_map, _START_BANKS[scheme])
    machine.dpc.fraction = machine.dpc.music_time = 0
    if scheme in _SUPERCHIP_SCHEMES:
        for address in range(RAM_SIZE):
            console.abi.ram[RAM_SIZE + address] = draw_word(console.console_rng)


@kernel
def read_cartridge(console: Console, now: int, address: int) -> int:
    """Returns the byte at `address` at cycle `now`, with BANK_SWITCHED set if `address` is a hotspot."""
    machine, game = console.machine, as_struct(console.game, GAME)
    image, offset = as_array(game.image, np.uint8), address & 0xFFF
    if game.scheme == FE:
        return to_int64(image[get_fe_rom_offset(address)])
    if game.scheme in _SUPERCHIP_SCHEMES and RAM_SIZE <= offset < SUPERCHIP_END:
        mark_access(console, offset, READ_FIRST)
        return to_int64(console.abi.ram[offset])
    if game.scheme == DPC and not game.plain_start <= offset < game.plain_end:
        if offset < DPC_READS_END:
            return read_dpc(console, now, offset & 7, offset >> 3)
        dpc.clock_random(machine.dpc)
    is_hotspot = apply_hotspot(game.scheme, machine.bank_map, offset)
    rom_offset = machine.bank_map[offset // SEGMENT_SIZE] * SEGMENT_SIZE + offset % SEGMENT_SIZE
    return image[rom_offset] + BANK_SWITCHED * is_hotspot


@inline
def read_dpc(console: Console, now: int, fetcher: int, function: int) -> int:
    """Returns the DPC's register for `fetcher` and `function` at cycle `now`."""
    dpc.clock_random(console.machine.dpc)
    image = as_array(as_struct(console.game, GAME).image, np.uint8)
    return dpc.read_register(console.machine.dpc, image, now, fetcher & 7, function)


@kernel
def write_cartridge(console: Console, value: int, address: int) -> int:
    """Writes `value` to `address`. Returns BANK_SWITCHED if `address` is a hotspot, and otherwise 0."""
    machine, scheme, offset = console.machine, as_struct(console.game, GAME).scheme, address & 0xFFF
    if scheme in _SUPERCHIP_SCHEMES and offset < RAM_SIZE:
        mark_access(console, RAM_SIZE + offset, WRITTEN_FIRST)
        console.abi.ram[RAM_SIZE + offset] = value
    elif scheme == DPC:
        dpc.clock_random(machine.dpc)
        if DPC_READS_END <= offset < DPC_WRITES_END:
            dpc.write_register(machine.dpc, value, offset)
    return BANK_SWITCHED * apply_hotspot(scheme, machine.bank_map, offset)
