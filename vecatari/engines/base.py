"""Defines the Python interface that every engine implements."""

import abc
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from vecatari.games.spec import GameSpec
from vecatari.jit.build_job import BuildJob
from vecatari.jit.library import Export
from vecatari.jit.pointers import allocate, get_row_addresses


class Engine(abc.ABC):
    """Owns one console struct for each item of `games`. A console is off until a kernel calls `load_rom` on it."""

    name: ClassVar[str]
    """The value of the `engine` option that selects this engine."""
    console_dtype: ClassVar[np.dtype]
    """The dtype of the console struct. It begins with the field `abi`, and has two SCREENs in the field `screens`."""
    bytes_per_env: ClassVar[int]
    loads_in_python = False
    """Whether the ABI's `load` calls back into Python. If so, the main thread must not run it: Ctrl-C would be lost."""
    steps_in_python = False
    """Like `loads_in_python`, for the ABI's other functions."""
    ale_version: ClassVar[str | None] = None
    """The version of ale-py that emulates the consoles, or None if ALE does not."""
    snapshot_version: ClassVar[str | None] = None
    """The release of ale-py whose snapshot layout the engine states have, whichever release is installed."""
    before_clone: ClassVar[Export]
    """`(console)`: updates the console's fields and both `screens`, and returns the index of the latest screen."""
    after_restore: ClassVar[Export]
    """`(console, include_rng)`: prepares a console to run after a state has been copied into its fields.

    The latest screen is then `screens[0]`. `include_rng` is true if the random number generators were copied too.
    """

    def __init__(self, games: Sequence[GameSpec], repeat_action_probability: float, consoles: Any = None) -> None:
        """`consoles` is a zeroed array of `console_dtype` with one item for each game, or None to allocate it."""
        self.games = games
        # ALE stores its settings as text with six significant digits, and parses this one in single precision.
        self.repeat_action_probability = float(np.float32(f"{np.float32(repeat_action_probability):.6g}"))
        self.consoles = allocate(len(games), self.console_dtype) if consoles is None else consoles
        self.abis: Any = self.consoles["abi"]
        self.addresses = get_row_addresses(self.consoles)

    @classmethod
    @abc.abstractmethod
    def list_build_jobs(cls, game: GameSpec) -> list[BuildJob]:
        """Returns the jobs that build the engine's machine code for `game`, with the longest first."""

    @abc.abstractmethod
    def write_ram(self, indices: np.ndarray | int, addresses: Any, values: Any) -> None:
        """Writes the byte `values[i, j]` at offset `addresses[j]` in the RAM of console `indices[i]`, in order.

        Three ints write a single byte.
        """

    def disable_reset_cache(self) -> None:  # noqa: B027
        """Makes these consoles emulate every load and reset in full, if the engine otherwise caches them."""

    def set_mode(self, index: int, mode: int, difficulty: int) -> None:
        """Selects the mode of the next reset of console `index`, which has been loaded, and sets its difficulty."""
        self.abis["mode"][index], self.abis["difficulty"][index] = mode, difficulty

    def raise_pending_error(self) -> None:  # noqa: B027
        """Raises and clears the exception that occurred inside an ABI function, if there is one."""

    def clone_engine_states(self, indices: np.ndarray) -> list[bytes]:
        """Returns the engine state of each console in `indices`: the part of its state that is outside its struct.

        It must be called before `before_clone`.
        """
        return [b""] * len(indices)

    def restore_engine_states(  # noqa: B027
        self, indices: np.ndarray, engine_states: Sequence[bytes], include_rng: bool
    ) -> None:
        """Loads `engine_states` into the consoles in `indices`. It must be called after `after_restore`."""

    @staticmethod
    def copy_sticky_rng(engine_state: bytes, source_engine_state: bytes) -> bytes:
        """Returns `engine_state` with the sticky-action generator of `source_engine_state`, if they hold one."""
        return engine_state

    @staticmethod
    def compact_engine_state(engine_state: bytes, ram: np.ndarray) -> bytes:
        """Returns `engine_state` without its random number generators and its copy of the console's `ram`."""
        return engine_state

    @staticmethod
    def expand_engine_state(compact_state: bytes, ram: np.ndarray, game: GameSpec) -> bytes:
        """Inverts `compact_engine_state`, with arbitrary random number generators. Raises ValueError if it cannot."""
        return compact_state

    @staticmethod
    def get_key_fields(engine_state: bytes) -> bytes:
        """Returns the part of `engine_state` that `State.key` covers."""
        return engine_state

    @staticmethod
    @abc.abstractmethod
    def validate_state(game: GameSpec, fields: np.void, engine_state: bytes) -> None:
        """Raises ValueError if a console cannot safely run `game` from `fields` and `engine_state`.

        `fields` is indexed by field path, and the caller has checked each field against its bounds.
        """
