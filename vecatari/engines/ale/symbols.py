"""Locates the C++ methods that ale-py's Linux wheel exports. No other module depends on ALE's binary interface.

`ALEInterface.act` holds the GIL, so threads can step ALE instances in parallel only by calling these methods directly.
"""

import ctypes
import sys

import ale_py

from vecatari.games.roms import get_rom_path
from vecatari.hardware.constants import POWER_ON_SEED
from vecatari.jit.once import build_once
from vecatari.jit.pointers import Address

INTEGER_GETTERS = ("lives", "getFrameNumber", "getEpisodeFrameNumber")
"""The methods that take no argument and return a 32-bit integer."""

_MANGLED_NAMES = {
    "act": "_ZN3ale12ALEInterface3actENS_6ActionEf",
    "reset_game": "_ZN3ale12ALEInterface10reset_gameEv",
    "lives": "_ZN3ale12ALEInterface5livesEv",
    "game_over": "_ZNK3ale12ALEInterface9game_overEb",
    "getFrameNumber": "_ZNK3ale12ALEInterface14getFrameNumberEv",
    "getEpisodeFrameNumber": "_ZNK3ale12ALEInterface21getEpisodeFrameNumberEv",
    "getRAM": "_ZNK3ale12ALEInterface6getRAMEv",
    "getScreen": "_ZNK3ale12ALEInterface9getScreenEv",
}
_GETTER_TYPE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
_PIXEL_POINTER_OFFSET = 8  # An ALEScreen holds two ints and a std::vector, whose first member is its data pointer.


@build_once
def _find_exported_methods() -> dict[str, Address]:
    """Returns the address of each method in `_MANGLED_NAMES` that the extension module exports."""
    extension = ctypes.CDLL(sys.modules["ale_py._ale_py"].__file__)
    functions = {name: getattr(extension, symbol, None) for name, symbol in _MANGLED_NAMES.items()}
    return {name: ctypes.cast(function, ctypes.c_void_p).value or 0 for name, function in functions.items() if function}


def _call_getter(ale: ale_py.ALEInterface, name: str) -> int:
    return _GETTER_TYPE(_find_exported_methods()[name])(get_interface_address(ale))


def get_interface_address(ale: ale_py.ALEInterface) -> Address:
    """Returns the address of the C++ object. nanobind embeds it in `ale`, and stores its offset after the header."""
    return id(ale) + ctypes.c_int32.from_address(id(ale) + object.__basicsize__).value


def get_buffer_addresses(ale: ale_py.ALEInterface) -> tuple[Address, Address]:
    """Returns the addresses of the RAM and the pixels of `ale`, which are valid until its next `loadROM`."""
    ram_address, screen_address = _call_getter(ale, "getRAM"), _call_getter(ale, "getScreen")
    return ram_address, ctypes.c_int64.from_address(screen_address + _PIXEL_POINTER_OFFSET).value


@build_once
def find_method_addresses() -> dict[str, Address] | None:
    """Returns the address of each method by name, or None unless all are exported and agree with the Python API."""
    if sys.platform != "linux" or len(_find_exported_methods()) < len(_MANGLED_NAMES):
        return None
    ale = create_interface()
    if not id(ale) < get_interface_address(ale) < id(ale) + type(ale).__basicsize__:
        return None
    ale.loadROM(get_rom_path("breakout"))
    ale.act(ale_py.Action.FIRE)
    if any(ctypes.c_int32(_call_getter(ale, name)).value != getattr(ale, name)() for name in INTEGER_GETTERS):
        return None
    for address, expected in zip(
        get_buffer_addresses(ale), (ale.getRAM().tobytes(), ale.getScreen().tobytes()), strict=True
    ):
        if ctypes.string_at(address, len(expected)) != expected:
            return None
    return _find_exported_methods()


def create_interface() -> ale_py.ALEInterface:
    """Returns a new ALE instance, after restricting ALE's process-wide logging to errors."""
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    ale = ale_py.ALEInterface()
    ale.setInt("system_random_seed", POWER_ON_SEED)  # After 0.12.1, ALE's default derives it from `random_seed`.
    return ale
