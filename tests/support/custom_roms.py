"""Runs custom ROM images on ALE, which selects a game's rules by file name when it does not recognize the image."""

import ale_py

from vecatari.engines.ale.symbols import create_interface


def make_rom_image(code):
    """Returns a 4K cartridge image that executes `code` from $F000."""
    image = bytearray(code).ljust(4096, b"\xea")
    image[0xFFC:] = b"\x00\xf0\x00\xf0"
    return bytes(image)


def load_in_ale(image, directory, name="superman") -> ale_py.ALEInterface:
    path = directory / f"{name}.bin"
    path.write_bytes(image)
    ale = create_interface()
    ale.setFloat("repeat_action_probability", 0.0)
    ale.loadROM(path)
    return ale
