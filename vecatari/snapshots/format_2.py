"""Defines version 2 of the byte format: version 1 plus an extension, for state that only some options have.

The extension is a 32-bit word of `Section` flags, followed by each flagged section in ascending order. A state that
needs no section has an empty extension, and is written as version 1. The flag `compact` has no section: it
marks a state that has the fields of COMPACT_LAYOUTS and no images. Its fields and its engine state are compressed.
"""

import enum
import zlib

import numpy as np

from vecatari.config.options import Options
from vecatari.hardware.mt19937 import STATE_SIZE, UPPER_MASK
from vecatari.snapshots.format_1 import LAYOUTS, NATIVE_KEY_FIELDS, Layout

_FLAGS_SIZE = 4
_MAX_DECOMPRESSED_SIZE = 1 << 16  # Limits the memory that a damaged state can claim.

COMPACT_LAYOUTS = {"native": Layout(NATIVE_KEY_FIELDS, []), "ale": LAYOUTS["ale"]}
"""Each is a prefix of the engine's full layout, without the engine's random number generators."""


class Section(enum.IntFlag):
    """Each member but `compact` is named after the field of the env struct that it stores."""

    progress = 1
    noop_rng = 2
    compact = 4


_DTYPES = {
    Section.progress: np.dtype([("step_count", "<i8"), ("frame_count", "<i8")]),
    Section.noop_rng: np.dtype([("index", "<u4"), ("words", "<u4", STATE_SIZE)]),
}


def select_sections(options: Options) -> Section:
    """Returns the sections that the states of envs with `options` have."""
    has_progress = bool(options.max_episode_steps or options.step_frame_cap)
    return Section(Section.progress * has_progress | Section.noop_rng * options.has_noop_rng)


def encode_extensions(env_structs: np.ndarray, env_indices: np.ndarray, sections: Section) -> list[bytes]:
    """Returns the extension of each of `env_indices`."""
    if not sections:
        return [b""] * len(env_indices)
    fields = [(str(section.name), dtype) for section, dtype in _DTYPES.items() if section in sections]
    extensions = np.empty(len(env_indices), [("flags", "<u4"), *fields])
    extensions["flags"] = sections
    for name, _ in fields:
        extensions[name] = env_structs[name][env_indices]
    return extensions.view(f"V{extensions.itemsize}").tolist()


def find_section(extension: bytes, section: Section) -> int:
    """Returns the offset of `section` in `extension`, where it has the layout of its field, or 0 if it is absent."""
    flags = int.from_bytes(extension[:_FLAGS_SIZE], "little")
    preceding_size = sum(dtype.itemsize for other, dtype in _DTYPES.items() if other < section and flags & other)
    return _FLAGS_SIZE + preceding_size if flags & section else 0


def compress_part(data: bytes) -> bytes:
    """Compresses the fields or the engine state of a compact state. An empty engine state stays empty."""
    return data and zlib.compress(data)


def decompress_part(data: bytes) -> bytes:
    """Inverts `compress_part`. Raises ValueError unless `data` is empty or exactly one zlib stream."""
    decompressor = zlib.decompressobj()
    try:
        result = decompressor.decompress(data, _MAX_DECOMPRESSED_SIZE)
    except zlib.error as error:
        raise ValueError(f"cannot decompress its data: {error}") from error
    if data and (not decompressor.eof or decompressor.unused_data):
        raise ValueError(f"its compressed data does not end after {len(data)} bytes")
    return result


def has_compact_flag(extension: bytes) -> bool:
    return bool(int.from_bytes(extension[:_FLAGS_SIZE], "little") & Section.compact)


def split_extension(data: bytes) -> tuple[bytes, bytes]:
    """Returns the extension at the start of `data`, and the rest. Raises ValueError unless it is safe to restore."""
    flags = int.from_bytes(data[:_FLAGS_SIZE], "little")
    if flags & ~sum(Section):
        raise ValueError(f"the state has the section flags {flags:#x}, of which some are unknown: upgrade vecatari")
    size = _FLAGS_SIZE + sum(dtype.itemsize for section, dtype in _DTYPES.items() if flags & section)
    if not flags or len(data) < size:
        raise ValueError(f"the state is damaged: its section flags {flags:#x} do not match its {len(data)} bytes")
    for section, dtype in _DTYPES.items():
        if flags & section and not _is_valid(section, np.frombuffer(data, dtype, 1, find_section(data, section))[0]):
            raise ValueError(f"the state is damaged: its section {section.name!r} has an impossible value")
    return data[:size], data[size:]


def _is_valid(section: Section, value: np.void) -> bool:
    if section == Section.progress:
        return 0 <= value["step_count"] <= value["frame_count"] <= 2**62
    # An MT19937 whose 19937 significant bits are 0 generates only zeros, which rejection sampling never accepts.
    words = np.roll(value["words"], -int(value["index"]))
    return value["index"] < STATE_SIZE and bool(words[0] & UPPER_MASK or words[1:].any())
