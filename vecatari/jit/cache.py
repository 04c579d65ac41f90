"""Stores machine code on disk, keyed by the loaded code that generates it and by the processor.

An entry's file consists of `_MAGIC`, a checksum and the content. Its modification time records its last use.
"""

import contextlib
import hashlib
import logging
import os
import re
import stat
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

from vecatari.jit import target
from vecatari.jit.atomic_write import write_atomically
from vecatari.jit.fingerprint import VERSIONED_PACKAGES, compute_fingerprint

_MAGIC = b"vecatari cache entry\n"
_HEADER_SIZE = len(_MAGIC) + hashlib.sha256().digest_size
_KEY_DIGIT_COUNT = 24
_FILE_NAME_PATTERN = re.compile(rf".+-[0-9a-f]{{{_KEY_DIGIT_COUNT}}}")
_MARK_INTERVAL_SECONDS = 24 * 3600
_MAX_UNUSED_SECONDS = 30 * 24 * 3600

# Messages are warnings that name the package, because logging's default handler prints only the text of warnings.
_logger = logging.getLogger(__name__)


def get_cache_directory() -> Path:
    """Returns `VECATARI_CACHE_DIR` if it is set, and otherwise the platform's user cache directory."""
    override = os.environ.get("VECATARI_CACHE_DIR")
    return Path(override).expanduser() if override else platformdirs.user_cache_path("vecatari", appauthor=False)


@dataclass(frozen=True)
class CacheEntry:
    """One file of the cache, which may not exist yet."""

    name: str
    key: bytes

    @classmethod
    def from_sources(cls, name: str, *sources: Any) -> "CacheEntry":
        """Returns the entry keyed by `sources`, the functions and data that determine its content."""
        versions = [sys.implementation.cache_tag, *(package.__version__ for package in VERSIONED_PACKAGES)]
        return cls(name, compute_fingerprint(name, _MAGIC, target.IDENTITY, versions, sources))

    @property
    def path(self) -> Path:
        return get_cache_directory() / f"{self.name}-{self.key.hex()[:_KEY_DIGIT_COUNT]}"

    def read(self) -> bytes | None:
        """Returns the content and marks the entry as used. Returns None if it is missing, unreadable or corrupt."""
        path = self.path
        try:
            with path.open("rb") as file:
                header, content = file.read(_HEADER_SIZE), file.read()
                unused_seconds = time.time() - os.fstat(file.fileno()).st_mtime
        except OSError:
            return None
        if header != self._compute_header(content):
            return None
        if unused_seconds > _MARK_INTERVAL_SECONDS:
            with contextlib.suppress(OSError):
                os.utime(path)
        return content

    def write(self, content: bytes) -> None:
        """Replaces the file atomically. Logs a warning if the directory is not writable."""
        path = self.path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with write_atomically(path) as temporary_path:
                temporary_path.write_bytes(self._compute_header(content) + content)
        except OSError as error:
            if self.read() is not None:  # Another process wrote it too, and Windows does not replace an open file.
                return
            hint = "set VECATARI_CACHE_DIR to a writable directory"
            _logger.warning("vecatari: cannot cache %s in %s (%s); %s", self.name, path.parent, error.strerror, hint)

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            self.path.unlink()

    def _compute_header(self, content: bytes) -> bytes:
        return _MAGIC + hashlib.sha256(self.key + content).digest()


class EntryLock:
    """A file lock that tells other processes that an entry is being built.

    It only avoids duplicate work, since entries are written atomically. It is released if its process terminates.
    """

    def __init__(self, entry: CacheEntry) -> None:
        import filelock  # Deferred, since importing it takes tens of milliseconds.

        self._path = entry.path.with_name(f".{entry.path.name}.lock")
        self._lock = filelock.FileLock(self._path)

    def try_acquire(self) -> bool:
        """Returns False if the lock has another holder. If the directory does not allow locking, returns True."""
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)  # Old releases of filelock do not create it.
            self._lock.acquire(blocking=False)
        except TimeoutError:
            return False
        except (OSError, NotImplementedError) as error:
            _logger.info("vecatari: cannot lock %s: %r", self._path, error)
        return True

    def release(self) -> None:
        """Deletes the lock file and releases the lock, if it is held."""
        if self._lock.is_locked:
            with contextlib.suppress(OSError):
                self._path.unlink()
            self._lock.release()


def prune_unused_entries() -> None:
    """Deletes the entries that no process has used for `_MAX_UNUSED_SECONDS`, and leaves all other files.

    Readers load an entry whole and rebuild a missing one, so this is safe while other processes use the cache.
    """
    oldest_use_time = time.time() - _MAX_UNUSED_SECONDS
    with contextlib.suppress(OSError):
        for path in list(get_cache_directory().iterdir()):
            with contextlib.suppress(OSError):
                if _is_unused_entry(path, oldest_use_time):
                    path.unlink()


def _is_unused_entry(path: Path, oldest_use_time: float) -> bool:
    if not _FILE_NAME_PATTERN.fullmatch(path.name):
        return False
    status = path.lstat()
    # The access time, where the file system records it, covers readers that may not set the modification time.
    if not stat.S_ISREG(status.st_mode) or max(status.st_mtime, status.st_atime) >= oldest_use_time:
        return False
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC
