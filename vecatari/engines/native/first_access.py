"""Tracks whether a reset first reads or first writes each RAM byte and the timer's count.

The interpreter and the bus mark these locations in `console.recording.first_accesses`. Translated code does not, so the
marks are meaningful only during a recording, which is interpreted until no location is left untouched.
"""

from vecatari.engines.native.structs import Console
from vecatari.jit import inline

UNTOUCHED, READ_FIRST, WRITTEN_FIRST = range(3)


@inline
def mark_access(console: Console, location: int, access: int) -> None:
    """Sets the mark of `location`, an index into `abi.ram` or TIMER_LOCATION, to `access` unless it has one."""
    first_accesses = console.recording.first_accesses
    first_accesses[location] = first_accesses[location] or access
