"""Validates a command's output path before the command starts its work."""

import os
from pathlib import Path


def check_destination(path: Path, *, force: bool, advice: str = "pass --force to replace it") -> None:
    """Raises ValueError if `path` cannot be written, or if it exists and `force` is False."""
    if path.is_dir():
        raise ValueError(f"{path} is a directory: choose another name")
    if os.path.lexists(path) and not force:
        raise ValueError(f"{path} exists: {advice}")
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file: choose another name")
    if not path.parent.is_dir():
        raise ValueError(f"directory {path.parent} does not exist")
    if not os.access(path.parent, os.W_OK):
        raise ValueError(f"directory {path.parent} is not writable")
