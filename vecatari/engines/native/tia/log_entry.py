"""Defines the entries of a write log, each of which changes one word of the line state.

An entry packs the beam position (bits 45 and up), a word's index (bits 41 to 44) and the word's new value, so comparing
two entries compares their positions first.
"""

from vecatari.jit import inline

END = 0xFFFF << 45
"""The sentinel that terminates a log. Its position is greater than any beam position."""


@inline
def pack_fields(beam: int, word_index: int, word: int) -> int:
    return beam << 45 | word_index << 41 | word


@inline
def get_beam(entry: int) -> int:
    return entry >> 45


@inline
def get_key(entry: int) -> int:
    """Returns the beam position and the word's index as one integer."""
    return entry >> 41


@inline
def get_word_index(entry: int) -> int:
    return entry >> 41 & 0xF


@inline
def get_word(entry: int) -> int:
    # Bit 40 is always 0. A mask would compile to a write of a partial register, which serializes the callers' loops.
    return entry << 23 >> 23
