"""Maps engine names to engine classes, and selects the engine for a batch."""

import importlib.resources
import json
from collections.abc import Sequence

from vecatari.engines.ale.engine import AleEngine
from vecatari.engines.base import Engine
from vecatari.engines.native.engine import NativeEngine
from vecatari.games.roms import get_rom_hash, get_rom_path
from vecatari.games.spec import GameSpec
from vecatari.jit.dependencies import require_supported_version

ENGINES: dict[str, type[Engine]] = {engine.name: engine for engine in (NativeEngine, AleEngine)}
"""The engine class for each of `config.options.ENGINE_CHOICES` except "auto"."""

_VERIFIED_HASHES = json.loads(importlib.resources.files(__package__).joinpath("verified.json").read_text())


def choose_engine(engine_name: str, games: Sequence[GameSpec]) -> type[Engine]:
    """Returns the engine called `engine_name`. "auto" is the native engine if all `games` are verified, or else ALE.

    Raises:
        FileNotFoundError: The ROM of one of `games` is not installed.
        ImportError: The engine is ALE, and the installed ale-py is a release that it does not support.
    """
    for game in games:
        get_rom_path(game.name)
    if engine_name == "auto":
        engine_name = "native" if all(map(is_verified, games)) else "ale"
    if engine_name == "ale" and (reason := get_ale_unavailable_reason()):
        raise ImportError(reason)
    return ENGINES[engine_name]


def get_ale_unavailable_reason() -> str | None:
    """Returns why the ALE engine cannot run, or None if it can. The native engine needs only ale-py's ROMs."""
    try:
        require_supported_version("ale-py")
    except ImportError as error:
        return f"the ALE engine is unavailable: {error}"
    return None


def is_verified(game: GameSpec) -> bool:
    """Returns whether the installed ROM of `game` is the image on which `vecatari verify --full` has passed."""
    try:
        return get_rom_hash(game.name) == _VERIFIED_HASHES.get(game.name)
    except FileNotFoundError:
        return False
