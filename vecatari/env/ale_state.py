"""The snapshot of a single env, with the methods of ale-py's `ALEState`."""

import numpy as np

from vecatari.engines.registry import ENGINES
from vecatari.pickling.loader import Reduction, reduce_to_loader
from vecatari.snapshots.format_1 import LAYOUTS
from vecatari.snapshots.state import State

_STICKY_FIELD_SUFFIXES = (".held_action", ".held_strength", ".sticky_rng.words")


class ALEState:
    """An immutable snapshot of a console, from `AtariEnv.clone_state` or `ALEInterface.cloneState`.

    `ALEState(serialized)` reads the result of `serialize`, and raises ValueError if it is damaged. A state can be
    pickled. It restores only into an env with the same game and engine.
    """

    __slots__ = ("_includes_rng", "_state")
    _state: State
    _includes_rng: bool

    def __init__(self, serialized: bytes) -> None:
        if not isinstance(serialized, bytes):
            raise TypeError(f"serialized must be bytes, got {type(serialized).__name__}")
        if serialized[:1] not in (b"\0", b"\1"):
            raise ValueError("serialized is not the result of vecatari's ALEState.serialize()")
        self._state, self._includes_rng = State.from_bytes(serialized[1:]), bool(serialized[0])
        if self._state.is_compact:
            raise ValueError("serialized holds a compact state, which only a vector env can restore")

    def serialize(self) -> bytes:
        """Returns one byte for `include_rng`, followed by the state in the byte format of `vecatari.State`."""
        return bytes([self._includes_rng]) + self._state.to_bytes()

    def equals(self, other: object) -> bool:
        """Returns whether `other` has the same console and frame numbers, and the same random state if it has one."""
        if not isinstance(other, ALEState) or self._includes_rng != other._includes_rng:
            return False
        if self._includes_rng:
            return self._state == other._state
        left, right = self._state, other._state
        is_same_game = (left.game, left.engine) == (right.game, right.engine)
        return (
            is_same_game
            and (self.getFrameNumber(), self.getEpisodeFrameNumber())
            == (other.getFrameNumber(), other.getEpisodeFrameNumber())
            and left.key == copy_sticky_state(right, left).key
        )

    __eq__ = equals

    def __hash__(self) -> int:
        return hash((self._state.game, self.getFrameNumber(), self._get_fields()["console.abi.ram"].tobytes()))

    def getCurrentMode(self) -> int:
        """Returns the game mode."""
        return self._get_field("mode")

    def getDifficulty(self) -> int:
        """Returns the difficulty."""
        return self._get_field("difficulty")

    def getEpisodeFrameNumber(self) -> int:
        """Returns the number of frames since the start of the game."""
        return self._get_field("episode_frame_number")

    def getFrameNumber(self) -> int:
        """Returns the number of frames since the ROM was loaded."""
        return self._get_field("frame_number")

    def __reduce__(self) -> Reduction:
        return reduce_to_loader(ALEState, {"serialized": self.serialize()})

    @classmethod
    def _from_state(cls, state: State, includes_rng: bool) -> "ALEState":
        instance = cls.__new__(cls)
        instance._state, instance._includes_rng = state, includes_rng
        return instance

    def _get_field(self, name: str) -> int:
        return int(self._get_fields()[f"console.abi.{name}"][0])

    def _get_fields(self) -> np.ndarray:
        return _view_fields(self._state._data, self._state.engine)


def copy_sticky_state(target: State, source: State) -> State:
    """Returns `target` with the held action and the sticky-action generator of `source`, a state of the same engine."""
    data = bytearray(target._data)
    fields, source_fields = _view_fields(data, target.engine), _view_fields(source._data, source.engine)
    for path in fields.dtype.names or ():
        if path.endswith(_STICKY_FIELD_SUFFIXES):
            fields[path] = source_fields[path]
    engine_state = ENGINES[target.engine].copy_sticky_rng(target._engine_state, source._engine_state)
    return State(target._metadata, bytes(data), engine_state, target._extension)


def _view_fields(data: bytes | bytearray, engine: str) -> np.ndarray:
    return np.frombuffer(data, LAYOUTS[engine].dtype, 1)
