"""Maps engine names to engine classes, and selects the engine for a batch."""

import importlib.resources
import json
from collections.abc import Sequence

from vecatari.engines.ale.engine import AleEngine
from vecatari.engines.base import Engine
from vecatari.engines.native.engine import NativeEngine
from vecatari.games.roms import get_rom_hash
from vecatari.games.spec import GameSpec

ENGINES: dict[str, type[Engine]] = {engine.name: engine for engine in (NativeEngine, AleEngine)}
"""The engine class for each of `config.options.ENGINE_CHOICES` except "auto"."""

_VERIFIED_HASHES = json.loads(importlib.resources.files(__package__).joinpath("verified.json").read_text())


def choose_engine(engine_name: str, games: Sequence[GameSpec]) -> type[Engine]:
    """Returns the engine called `engine_name`. "auto" is the native engine if all `games` are verified, or else ALE."""
    if engine_name == "auto":
        return NativeEngine if all(map(is_verified, games)) else AleEngine
    return ENGINES[engine_name]


def is_verified(game: GameSpec) -> bool:
    """Returns whether the installed ROM of `game` is the image on which `vecatari verify --full` has passed."""
    return get_rom_hash(game.name) == _VERIFIED_HASHES.get(game.name)
