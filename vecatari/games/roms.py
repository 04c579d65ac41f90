"""Locates the ROM files that ale-py installs."""

import hashlib
from pathlib import Path

from vecatari.jit.once import build_once


@build_once
def get_rom_path(name: str) -> Path:
    from ale_py import roms

    path = roms.get_rom_path(name)
    if path is None:
        raise FileNotFoundError(f"ale-py has no ROM for {name}: reinstall it")
    return path


@build_once
def get_rom_hash(name: str) -> str:
    """Returns the MD5 digest, in hexadecimal, of the ROM with the id `name`."""
    return hashlib.md5(get_rom_path(name).read_bytes(), usedforsecurity=False).hexdigest()
