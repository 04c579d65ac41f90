"""Describes how one object file is built, and holds that file once it is available."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

from vecatari.jit.cache import CacheEntry
from vecatari.jit.once import lazy_attribute


@dataclass(frozen=True)
class Artifact:
    """An object file, and the entry that stores it."""

    entry: CacheEntry
    object_file: bytes

    @lazy_attribute
    def digest(self) -> bytes:
        return hashlib.sha256(self.object_file).digest()


@dataclass(eq=False)
class BuildJob:
    """The build of one cache entry. Its owner keeps one instance, so that a process obtains the artifact only once."""

    entry: CacheEntry
    build: Callable[[], bytes]
    """Compiles the object file, without using the cache."""
    locate: Callable[[], "BuildJob"]
    """A picklable function that returns the corresponding job in another process."""
    dependencies: tuple["BuildJob", ...] = ()
    """The jobs, direct and indirect, whose machine code `build` executes."""
    artifact: Artifact | None = None

    def set_object_file(self, object_file: bytes) -> None:
        # If two threads finish the same job, the first artifact may already have been loaded and checked.
        self.artifact = self.artifact or Artifact(self.entry, object_file)

    def load_cached(self) -> bool:
        """Reads the cache unless `artifact` is set, and returns whether `artifact` is now set."""
        if self.artifact is None and (object_file := self.entry.read()) is not None:
            self.set_object_file(object_file)
        return self.artifact is not None
