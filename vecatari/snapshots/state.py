"""Defines `State`, the snapshot of one env, and reads and writes its byte format. docs/formats.md specifies it."""

import hashlib
import struct
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from vecatari.config import validation
from vecatari.engines.registry import ENGINES
from vecatari.games import GAMES, get_title
from vecatari.hardware.constants import RAM_SIZE, SCREEN_WIDTH
from vecatari.jit.pointers import describe_buffer
from vecatari.pickling.loader import Reduction, reduce_to_loader
from vecatari.snapshots import format_2
from vecatari.snapshots.format_1 import LAYOUTS
from vecatari.snapshots.format_2 import COMPACT_LAYOUTS
from vecatari.snapshots.jobs import find_images_end
from vecatari.snapshots.metadata import StateMetadata, parse_metadata

_MAGIC = b"vecatari"
_HEADER = struct.Struct("<8sIII")  # The magic, the format version, the metadata size and the engine state size.
_CHECKSUM_SIZE = 4


class State:
    """An immutable snapshot of everything that determines the future of one env.

    It holds the console, both screens, the held action, the frame stack, the score and the random number generators.
    A compact state omits the screens, the frame stack and the large generators.
    Get one from `AtariVectorEnv.clone_state` or `State.from_bytes`; the constructor is not public. `==` and `hash`
    cover the whole state, and `pickle` stores the result of `to_bytes`.
    """

    __slots__ = ("_data", "_engine_state", "_extension", "_metadata")

    def __init__(self, metadata: StateMetadata, data: bytes, engine_state: bytes, extension: bytes) -> None:
        # Kernels read `data` without checks, so `from_bytes` must validate everything that they rely on.
        self._metadata, self._data, self._engine_state, self._extension = metadata, data, engine_state, extension

    @property
    def game(self) -> str:
        """The ROM id of the game, such as "space_invaders"."""
        return self._metadata.game

    @property
    def engine(self) -> str:
        """The name of the engine that the state was cloned from: "native" or "ale"."""
        return self._metadata.engine

    @property
    def is_compact(self) -> bool:
        """Whether the state comes from `clone_state(compact=True)`."""
        return self._metadata.frames is None

    @property
    def ram(self) -> np.ndarray:
        """A copy of the console's RAM, as a uint8 array of shape (128,)."""
        return self._get_field("console.abi.ram")[:RAM_SIZE].copy()

    @property
    def score(self) -> int:
        """The game's unclipped total so far, as in `info["score"]`."""
        return int(self._get_field("env.episode.score"))

    @property
    def lives(self) -> int:
        """The number of lives, as in `info["lives"]`."""
        return int(self._get_field("console.abi.lives"))

    @property
    def key(self) -> bytes:
        """A 16-byte hash of the console, the held action, the score and the lives, for finding duplicate states.

        It excludes the random number generators, the frame counters and all images. It is stable across processes, and
        differs between engines.
        """
        key_fields = self._data[: LAYOUTS[self.engine].key_size]
        engine_key_fields = ENGINES[self.engine].get_key_fields(self._expand_engine_state())
        rom_md5 = self._metadata.rom_md5.encode()
        return hashlib.blake2b(rom_md5 + key_fields + engine_key_fields, digest_size=16).digest()

    def to_bytes(self) -> bytes:
        """Serializes the state.

        Returns:
            The state in a versioned, checksummed byte format, which `State.from_bytes` reads.
        """
        metadata_json = self._metadata.json_bytes
        header = _HEADER.pack(_MAGIC, 2 if self._extension else 1, len(metadata_json), len(self._engine_state))
        env_data = format_2.compress_part(self._data) if self.is_compact else self._data
        body = b"".join([header, metadata_json, self._engine_state, self._extension, env_data])
        return body + _compute_checksum(body)

    @classmethod
    def from_bytes(cls, data: bytes | bytearray | memoryview) -> "State":
        """Deserializes a state, and validates every value that the emulator relies on.

        Args:
            data: The result of `State.to_bytes`.

        Returns:
            A state that is equal to the serialized one.

        Raises:
            TypeError: If `data` is not `bytes`, a `bytearray` or a `memoryview`.
            ValueError: If `data` is not a state, is damaged, has a newer format version, or needs a ROM image or an
                ale-py version that is not installed.
        """
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(f"data must be the bytes from State.to_bytes(), got {type(data).__name__}")
        metadata_json, engine_state, extension, env_data = _split_sections(bytes(data))
        is_compact = format_2.has_compact_flag(extension)
        metadata = parse_metadata(metadata_json, is_compact)
        try:
            env_data = format_2.decompress_part(env_data) if is_compact else env_data
            state = cls(metadata, env_data, engine_state, extension)
            _validate_contents(state)
        except ValueError as error:
            raise ValueError(f"the state is damaged: {error}") from error
        return state

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, State):
            return NotImplemented
        return (
            self._data == other._data
            and self._engine_state == other._engine_state
            and self._extension == other._extension
            and self._metadata.json_bytes == other._metadata.json_bytes
        )

    def __hash__(self) -> int:
        return hash((self._data, self._engine_state, self._extension))

    def __reduce__(self) -> Reduction:
        return reduce_to_loader(State, {"data": self.to_bytes()})

    def __copy__(self) -> "State":
        return self

    def __deepcopy__(self, memo: dict[int, object]) -> "State":
        return self

    def __repr__(self) -> str:
        frame_number = self._get_field("console.abi.episode_frame_number")
        return f"<State of {get_title(self.game)} at frame {frame_number}, on the {self.engine} engine>"

    def _get_field(self, path: str) -> Any:
        """Reads a field that both full and compact states have."""
        return np.frombuffer(self._data, COMPACT_LAYOUTS[self.engine].dtype, 1)[path][0]

    def _expand_engine_state(self) -> bytes:
        """Returns the engine state in the form that the engine loads."""
        if not (self._engine_state and self.is_compact):
            return self._engine_state
        compact_state = format_2.decompress_part(self._engine_state)
        return ENGINES[self.engine].expand_engine_state(compact_state, self.ram, GAMES[self.game])


def match_states(states: Any, env_indices: np.ndarray, env_metadata: Sequence[StateMetadata]) -> list[State]:
    """Returns one state for each of `env_indices`. `states` is a sequence of that length, or one State for all envs.

    Raises TypeError or ValueError unless each env, with its item of `env_metadata`, can restore its state.
    """
    if isinstance(states, State):
        states = [states] * len(env_indices)
    if not validation.is_sequence(states):
        raise TypeError(f"states must be a State or a list of them, got {type(states).__name__}")
    if len(states) != len(env_indices):
        raise ValueError(
            f"got {len(states)} states for {len(env_indices)} envs: pass one state for each env, or pass indices"
        )
    for state, env_index in zip(states, env_indices.tolist(), strict=True):
        if not isinstance(state, State):
            raise TypeError(f"states must come from clone_state() or State.from_bytes(), got {type(state).__name__}")
        state._metadata.require_match(env_metadata[env_index], env_index)
    return list(states)


def _compute_checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_SIZE, "little")


def _split_sections(data: bytes) -> tuple[bytes, bytes, bytes, bytes]:
    """Checks the header and checksum of `data`, and returns its metadata JSON, engine state, extension and env data."""
    if len(data) < _HEADER.size + _CHECKSUM_SIZE or not data.startswith(_MAGIC):
        raise ValueError(f"data is not a vecatari state: expected a complete header that starts with {_MAGIC!r}")
    body = data[:-_CHECKSUM_SIZE]
    if _compute_checksum(body) != data[-_CHECKSUM_SIZE:]:
        raise ValueError("the state is damaged: its checksum does not match")
    _, version, metadata_size, engine_state_size = _HEADER.unpack_from(body)
    if version not in (1, 2):
        raise ValueError(f"the state has format version {version}, expected 1 or 2: upgrade vecatari")
    metadata_end = _HEADER.size + metadata_size
    engine_state_end = metadata_end + engine_state_size
    remainder = body[engine_state_end:]
    extension, env_data = format_2.split_extension(remainder) if version == 2 else (b"", remainder)
    return body[_HEADER.size : metadata_end], body[metadata_end:engine_state_end], extension, env_data


def _validate_contents(state: State) -> None:
    """Raises ValueError unless the kernels can safely restore `state`, and run from it."""
    metadata, env_data = state._metadata, state._data
    layout, game = (COMPACT_LAYOUTS if state.is_compact else LAYOUTS)[metadata.engine], GAMES[metadata.game]
    if len(env_data) < layout.size:
        raise ValueError(f"expected {layout.size} bytes of fields, found {len(env_data)}")
    fields = layout.parse_fields(env_data)
    mode, difficulty = int(fields["console.abi.mode"]), int(fields["console.abi.difficulty"])
    if mode not in game.modes or difficulty not in (0, *game.difficulties):
        raise ValueError(f"{get_title(game.name)} has no mode {mode} with difficulty {difficulty}")
    if not int(fields["env.rng.increment_low"]) & 1:
        # With an even increment, the rejection sampling in `pcg64.draw_int` may never terminate.
        raise ValueError("its PCG64 generator has an even increment, expected an odd one")
    ENGINES[metadata.engine].validate_state(game, fields, state._expand_engine_state())
    if metadata.frames is None:
        if len(env_data) != layout.size:
            raise ValueError(f"expected {layout.size} bytes of fields in a compact state, found {len(env_data)}")
        return

    frame_count = int(fields["env.stack.frame_count"])
    if frame_count > metadata.frames.stack_num:
        raise ValueError(f"a frame stack of {metadata.frames.stack_num} cannot hold {frame_count} frames")
    buffer = describe_buffer(np.frombuffer(env_data, np.uint8))
    screens_end = find_images_end.call(*buffer, layout.size, 2, game.hardware.height * SCREEN_WIDTH, SCREEN_WIDTH)
    frames_end = find_images_end.call(*buffer, screens_end, frame_count, metadata.frame_size, metadata.frame_width)
    if frames_end != len(env_data):
        raise ValueError(f"image data ends at byte {frames_end}, expected {len(env_data)}")
