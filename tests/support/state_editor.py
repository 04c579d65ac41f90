"""Splits a state's bytes into the sections that docs/formats.md describes, and joins them with a valid checksum."""

import itertools
import struct
import zlib
from dataclasses import dataclass

import numpy as np

from vecatari.snapshots.format_1 import LAYOUTS
from vecatari.snapshots.format_2 import COMPACT_LAYOUTS, compress_part, decompress_part

HEADER = struct.Struct("<8sIII")


@dataclass
class StateEditor:
    """The `engine_state` and the `fields` of a compact state are decompressed, and `to_bytes` compresses them again."""

    version: int
    metadata: bytearray
    engine_state: bytearray
    extension: bytearray
    fields: np.ndarray
    images: bytearray
    is_compact: bool

    @classmethod
    def from_state(cls, state):
        data, layout = state.to_bytes(), (COMPACT_LAYOUTS if state.is_compact else LAYOUTS)[state.engine]
        _, version, *sizes = HEADER.unpack_from(data)
        offsets = np.cumsum([HEADER.size, *sizes, len(state._extension)]).tolist()
        metadata, engine_state, extension, body = (data[start:end] for start, end in itertools.pairwise([*offsets, -4]))
        if state.is_compact:
            engine_state, body = decompress_part(engine_state), decompress_part(body)
        fields, images = np.frombuffer(bytearray(body), layout.dtype, 1), bytearray(body[layout.size :])
        return cls(version, *map(bytearray, (metadata, engine_state, extension)), fields, images, state.is_compact)

    def to_bytes(self):
        engine_state, body = self.engine_state, self.fields.tobytes() + self.images
        if self.is_compact:
            engine_state, body = compress_part(engine_state), compress_part(body)
        header = HEADER.pack(b"vecatari", self.version, len(self.metadata), len(engine_state))
        return append_checksum(b"".join([header, self.metadata, engine_state, self.extension, body]))


def append_checksum(body):
    return bytes(body) + zlib.crc32(body).to_bytes(4, "little")
