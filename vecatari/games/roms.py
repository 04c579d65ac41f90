"""Locates the ROM files through ale-py, whose interface for them changed in 0.9."""

import hashlib
import importlib.resources
import json
from pathlib import Path

from vecatari.jit.once import build_once


def get_title(name: str) -> str:
    """Returns the ROM id `name` as ale-py spells it in environment ids, such as "SpaceInvaders"."""
    return name.title().replace("_", "")


@build_once
def get_rom_path(name: str) -> Path:
    """Returns the file of the ROM id `name`, whose MD5 ale-py has checked. Raises FileNotFoundError if it has none."""
    from ale_py import __version__, roms

    if hasattr(roms, "get_rom_path"):
        path, advice = roms.get_rom_path(name), "reinstall it"
    else:  # ale-py 0.8 searches its own directory, plugins such as AutoROM's, atari-py, and ALE_PY_ROM_DIR.
        path = getattr(roms, get_title(name), None)
        advice = f"install {name}.bin with AutoROM or ale-import-roms, or upgrade ale-py, which has the ROMs from 0.9"
    if path is None:
        raise FileNotFoundError(f"ale-py {__version__} finds no ROM of {get_title(name)} with the right MD5: {advice}")
    return path


@build_once
def get_rom_hash(name: str) -> str:
    """Returns the MD5 digest, in hexadecimal, of the ROM with the id `name`."""
    return hashlib.md5(get_rom_path(name).read_bytes(), usedforsecurity=False).hexdigest()


def read_rom_file_names() -> dict[str, str]:
    """Returns the file name for the MD5 digest of each ROM that ale-py supports, installed or not."""
    directory = importlib.resources.files("ale_py.roms")
    if (table := directory / "md5.json").is_file():
        return {digest: file_name for file_name, digest in json.loads(table.read_text()).items()}
    lines = (directory / "md5.txt").read_text().splitlines()
    return dict(line.split() for line in lines if line.endswith(".bin"))
