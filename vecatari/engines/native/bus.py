"""Decodes bus addresses, and routes each access to the RAM, the cartridge, the RIOT or the TIA.

`read_bus` and `write_bus` accept any address. When generated CPU code knows an address at compile time, it bypasses
them: it accesses RAM and ROM directly, and calls the export that is specialized for a register.
"""

from vecatari.engines.native import cartridge, riot
from vecatari.engines.native.first_access import READ_FIRST, WRITTEN_FIRST, mark_access
from vecatari.engines.native.structs import GAME, TIMER_LOCATION, Console
from vecatari.engines.native.tia import chip
from vecatari.engines.native.tia.beam import record_access
from vecatari.hardware.tia_registers import INPT0, WSYNC, get_effective_clock, get_wsync_stall
from vecatari.jit import inline, noinline, to_int64
from vecatari.jit.intrinsics import call_address
from vecatari.jit.pointers import as_struct, get_address

CARTRIDGE_LINE, RIOT_LINE, PORTS_LINE = 0x1000, 0x80, 0x200
"""The address lines that select a chip, in order of precedence. An address with none of them selects the TIA."""
UNDRIVEN_BITS = 0x3F
"""The data bits that a TIA read does not drive. They keep their previous values on the bus."""
NEEDS_DISPATCH = cartridge.BANK_SWITCHED
"""Set in the result of an access after which the CPU must look up the code for its program counter again."""


@inline
def read_bus(console: Console, now: int, address: int, last_byte: int) -> int:
    """Returns the byte at `address` at cycle `now`, with NEEDS_DISPATCH set after a bank switch.

    `last_byte` is the previous value on the data bus.
    """
    if address & (CARTRIDGE_LINE | RIOT_LINE | INPT0) == INPT0:  # Games poll a paddle by index on every line.
        return chip.read_input(console, now, address & 0xF) | last_byte & UNDRIVEN_BITS
    return _read_other_address(console, now, address, last_byte)


@noinline
def _read_other_address(console: Console, now: int, address: int, last_byte: int) -> int:
    if address & CARTRIDGE_LINE:
        return cartridge.read_cartridge(console, now, address)
    if address & RIOT_LINE:
        if not address & PORTS_LINE:
            mark_access(console, address & 0x7F, READ_FIRST)
            return to_int64(console.abi.ram[address & 0x7F])
        if address & 7 >= riot.INTIM:
            mark_access(console, TIMER_LOCATION, READ_FIRST)
        return riot.read_riot(console, now, address & 7)
    return chip.read_collisions(console, now, address & 0xF) | last_byte & UNDRIVEN_BITS


def write_bus(console: Console, now: int, address: int, value: int, after_read: int) -> int:
    """Writes `value` to `address` at cycle `now`, and returns the number of cycles for which the CPU stalls.

    NEEDS_DISPATCH is set in the result after a stall, a bank switch or the end of the frame. `after_read` is nonzero if
    the previous bus access was a read.
    """
    if address & CARTRIDGE_LINE:
        return cartridge.write_cartridge(console, value, address)
    if address & RIOT_LINE:
        if address & PORTS_LINE:
            riot.write_riot(console, now, value, address)
        else:
            mark_access(console, address & 0x7F, WRITTEN_FIRST)
            console.abi.ram[address & 0x7F] = value
        return 0

    tia, register = console.machine.tia, address & 0x3F
    writer_address = as_struct(console.game, GAME).writers[register]
    record_access(console, get_effective_clock(register, now))
    if writer_address:
        call_address(writer_address, (get_address(console), now, value))
    if now >= console.video.overrun_cycle:
        tia.partial_frame = 0
    if register == WSYNC and after_read:  # The 6507 only halts on a read.
        return NEEDS_DISPATCH + get_wsync_stall(now)
    return 0 if tia.partial_frame else NEEDS_DISPATCH
