"""Registers every kernel that the console library exports as a C function.

Each export takes the console's address and then the integer arguments that are listed here.
"""

from vecatari.engines.native import bus, cartridge, console, decimal_mode, riot
from vecatari.engines.native.structs import CONSOLE
from vecatari.engines.native.tia import chip
from vecatari.hardware.tia_registers import INPT0
from vecatari.jit.library import Library

LIBRARY = Library("console")

# The functions of the console ABI.
native_load = LIBRARY.export(CONSOLE, int)(console.native_load)
native_reset = LIBRARY.export(CONSOLE, int)(console.native_reset)
native_act = LIBRARY.export(CONSOLE, int)(console.native_act)
native_render = LIBRARY.export(CONSOLE, int)(console.native_render)

# The functions that generated CPU code calls. Each entry of a table is specialized for one register, or in
# DPC_READERS for one function.
TIA_WRITERS = {
    register: LIBRARY.export(CONSOLE, int, int, constant=register)(writer) for register, writer in chip.WRITERS.items()
}
TIA_READERS = [
    LIBRARY.export(CONSOLE, int, constant=register)(chip.read_collisions if register < INPT0 else chip.read_input)
    for register in range(16)
]
RIOT_READERS = [LIBRARY.export(CONSOLE, int, constant=register)(riot.read_riot) for register in range(8)]
DPC_READERS = [LIBRARY.export(CONSOLE, int, int, constant=function)(cartridge.read_dpc) for function in range(8)]
write_riot = LIBRARY.export(CONSOLE, int, int, int)(riot.write_riot)
count_stable_timer_cycles = LIBRARY.export(CONSOLE, int, int, int)(riot.count_stable_timer_cycles)
read_bus = LIBRARY.export(CONSOLE, int, int, int)(bus.read_bus)
write_bus = LIBRARY.export(CONSOLE, int, int, int, int)(bus.write_bus)
add_decimal = LIBRARY.export(CONSOLE, int, int, int)(decimal_mode.add_decimal)
subtract_decimal = LIBRARY.export(CONSOLE, int, int, int)(decimal_mode.subtract_decimal)
