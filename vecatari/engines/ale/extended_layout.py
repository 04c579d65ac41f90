"""Converts between the snapshot layout of ale-py 0.12.1, which states store, and the extended layout of later builds.

The extended layout has binary random number generators. Its TIA section also holds the object masks and the frame
state: the partial-frame flag, the write position, the grayed flag and both frame buffers. `state_repair` rebuilds those
on every build, so a snapshot omits them, and an instance keeps its own when it loads one. Only the bytes identify the
layout, because builds with either one report the version 0.12.1.
"""

import re
import struct

from vecatari.hardware.mt19937 import STATE_SIZE

_RNG = struct.Struct(f"<{STATE_SIZE + 1}I")  # The words, then the index.
_RNG_TAG = b"MTb1"
_HEADER_SIZE, _BODY_OFFSET, _FOOTER_SIZE = 24, 28, 8
_TIA_END_SIZE = 24  # The size of the fields between the object masks and the frame state.


def encode_string(text: bytes) -> bytes:
    return struct.pack("<i", len(text)) + text


_SOUND_LABEL = encode_string(b"TIASound")
_EXTENDED_PATTERN = re.compile(
    rb"""
    (?P<system> .*? ) .{4} %(rng_tag)s (?P<console_rng> .{%(rng_size)d} )
    (?P<chips> .*? \x03\0\0\0TIA .{192} )
    (?P<masks> .{24} )
    (?P<tia_end> .{4} %(boolean)s %(boolean)s .{4} %(boolean)s .{4} )
    (?P<frame_state> %(boolean)s .{4} %(boolean)s .* )
    (?P<sound_to_rules> \x08\0\0\0TIASound .* ) .{4} %(rng_tag)s (?P<sticky_rng> .{%(rng_size)d} ) .{8}
    """
    % {b"rng_tag": _RNG_TAG, b"rng_size": _RNG.size, b"boolean": rb"(?: \xb2\xfa\xb1\xfa | \xd2\xba\xd1\xba )"},
    re.DOTALL | re.VERBOSE,
)


def is_extended(data: bytes) -> bool:
    """Returns whether `data`, a serialized `ALEState` with its generators, ends with a binary generator."""
    return data.endswith(_RNG_TAG, 0, -_RNG.size - _FOOTER_SIZE)


def to_stored_layout(extended_data: bytes) -> bytes:
    """Returns `extended_data` without the TIA's additional fields, and with its generators in the indexed form."""
    parts = _split_body(extended_data)
    for name in ("console_rng", "sticky_rng"):
        parts[name] = encode_string(b" ".join(b"%d" % word for word in _RNG.unpack(parts[name])))
    del parts["masks"], parts["frame_state"]
    return _replace_body(extended_data, b"".join(parts.values()))


def to_extended_layout(stored_data: bytes, instance_data: bytes) -> bytes:
    """Returns `stored_data` with the TIA's additional fields of `instance_data`. ALE still reads generators as text."""
    parts = _split_body(instance_data)
    tia, label, remainder = stored_data[_BODY_OFFSET:-_FOOTER_SIZE].rpartition(_SOUND_LABEL)
    extended_tia = tia[:-_TIA_END_SIZE] + parts["masks"] + tia[-_TIA_END_SIZE:] + parts["frame_state"]
    return _replace_body(stored_data, extended_tia + label + remainder)


def _split_body(extended_data: bytes) -> dict[str, bytes]:
    if not (match := _EXTENDED_PATTERN.fullmatch(extended_data, _BODY_OFFSET)):
        raise ValueError("ALE's snapshot has binary random number generators and an unknown TIA section")
    return match.groupdict()


def _replace_body(data: bytes, body: bytes) -> bytes:
    return data[:_HEADER_SIZE] + encode_string(body) + data[-_FOOTER_SIZE:]
