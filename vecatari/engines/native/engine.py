"""Implements the `Engine` interface with native consoles."""

import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from vecatari.engines.base import Engine
from vecatari.engines.native import exports, snapshot
from vecatari.engines.native.game_loader import list_build_jobs, load_game
from vecatari.engines.native.reset_cache import create_reset_cache
from vecatari.engines.native.structs import CONSOLE
from vecatari.games.spec import GameSpec
from vecatari.hardware.constants import RAM_SIZE
from vecatari.hardware.framebuffer import SCREEN
from vecatari.jit.build_job import BuildJob
from vecatari.jit.once import build_once
from vecatari.jit.pointers import allocate, get_array_address, get_field_offset, get_row_addresses

_WRITE_OFFSETS = np.column_stack(
    [
        get_field_offset(CONSOLE, "abi.ram") + np.arange(RAM_SIZE),
        np.full(RAM_SIZE, get_field_offset(CONSOLE, "machine.cpu.bus")),
    ]
)
"""For each RAM address, the offsets in a CONSOLE of the two bytes that a write sets: the RAM's and the data bus's."""


@build_once
def get_reset_cache(game: GameSpec, translated: bool) -> np.ndarray:
    """Returns the reset cache of `game` in this process. The interpreter and the translation share no results."""
    return create_reset_cache(game, load_game(game, False).address)


class NativeEngine(Engine):
    """Runs each game as translated machine code, or in the interpreter if `VECATARI_TRANSLATE` is 0."""

    name = "native"
    console_dtype = CONSOLE
    bytes_per_env = CONSOLE.itemsize + SCREEN.itemsize
    before_clone, after_restore = snapshot.native_before_clone, snapshot.native_after_restore

    def __init__(self, games: Sequence[GameSpec], repeat_action_probability: float, consoles: Any = None) -> None:
        super().__init__(games, repeat_action_probability, consoles)
        self._console_bytes = self.consoles[:, None].view(np.uint8)
        translated = self._is_translation_enabled()
        self.consoles["game"] = [load_game(game, translated).address for game in games]
        self._reset_caches = {game: get_reset_cache(game, translated) for game in set(games)}
        cache_addresses = {game: get_array_address(cache) for game, cache in self._reset_caches.items()}
        self.consoles["reset_cache"] = [cache_addresses[game] for game in games]
        self.consoles["sticky_threshold"] = math.ceil(self.repeat_action_probability * 2**32)
        # Allocated separately from the consoles, because most games never access these pages.
        self._spare_screens = allocate(len(games), SCREEN)
        self.consoles["video"]["spare_screen"] = get_row_addresses(self._spare_screens)
        self.abis["prefetch_address"] = self.addresses  # Prefetching from an unmapped page is slow.
        for name in ("load", "reset", "act", "render"):
            self.abis[name] = getattr(exports, f"native_{name}").address

    @classmethod
    def list_build_jobs(cls, game: GameSpec) -> list[BuildJob]:
        return list_build_jobs(game, cls._is_translation_enabled())

    @staticmethod
    def _is_translation_enabled() -> bool:
        return os.environ.get("VECATARI_TRANSLATE") != "0"

    def disable_reset_cache(self) -> None:
        self.consoles["reset_cache"] = 0

    def set_mode(self, index: int, mode: int, difficulty: int) -> None:
        super().set_mode(index, mode, difficulty)
        self.consoles["difficulty"][index] = difficulty

    def write_ram(self, indices: np.ndarray | int, addresses: Any, values: Any) -> None:
        """It is one assignment, so no signal handler can run between the stores to the RAM and to the data bus."""
        if isinstance(indices, int):  # Indexing one row is more than twice as fast.
            self._console_bytes[indices][_WRITE_OFFSETS[addresses]] = values
        else:
            self._console_bytes[indices[:, None, None], _WRITE_OFFSETS[addresses]] = values[..., None]

    @staticmethod
    def validate_state(game: GameSpec, fields: Any, engine_state: bytes) -> None:
        if engine_state:
            raise ValueError(
                f"expected no engine state, found a snapshot of another engine ({len(engine_state)} bytes)"
            )
        snapshot.validate_machine(game, fields)


class InterpretedEngine(NativeEngine):
    """Always runs games in the interpreter, regardless of `VECATARI_TRANSLATE`."""

    @staticmethod
    def _is_translation_enabled() -> bool:
        return False
