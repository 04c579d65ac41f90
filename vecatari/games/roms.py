"""Locates the ROM files that ale-py installs."""

import functools
import hashlib
from pathlib import Path


@functools.cache
def get_rom_path(name: str) -> Path:
    from ale_py import roms

    path = roms.get_rom_path(name)
    if path is None:
        raise FileNotFoundError(f"ale-py has no ROM for {name}: reinstall it")
    return path


@functools.cache
def get_rom_hash(name: str) -> str:
    """Returns the MD5 digest, in hexadecimal, of the ROM with the id `name`."""
    return hashlib.md5(get_rom_path(name).read_bytes(), usedforsecurity=False).hexdigest()
