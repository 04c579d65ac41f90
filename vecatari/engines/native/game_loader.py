"""Loads a game's ROM, rules and machine code into the GAME struct that its consoles share."""

import ctypes
import functools
import random
from typing import Any

import numpy as np

from vecatari.engines.native import exports
from vecatari.engines.native.codegen import interpreter, module, translator
from vecatari.engines.native.codegen.discovery import discover_code
from vecatari.engines.native.codegen.rom import Rom
from vecatari.engines.native.structs import CONSOLE, GAME
from vecatari.games import GAMES
from vecatari.games.bytecode import compile_game
from vecatari.games.roms import get_rom_path
from vecatari.games.spec import GameSpec
from vecatari.hardware.cartridges import BANK_SIZE
from vecatari.hardware.framebuffer import SCREEN
from vecatari.jit.build_job import BuildJob
from vecatari.jit.cache import CacheEntry
from vecatari.jit.fingerprint import compute_fingerprint
from vecatari.jit.once import build_once
from vecatari.jit.pointers import allocate, describe_buffer, get_array_address
from vecatari.jit.scheduler import load_or_build

# In the 57 standard games, a trace that is four times as long finds almost no further code that random play executes.
_TRACED_EPISODES, _TRACED_FRAMES = 2, 1600
_FRAMES_PER_ACTION = 8


class LoadedGame:
    """Owns a GAME struct and the memory that it points to. The game is interpreted until `load_translation`."""

    def __init__(self, game: GameSpec, image: bytes) -> None:
        self.game = game
        self.rom = _create_rom(game, image)
        self._image = allocate(len(self.rom.image))
        self._image[:] = np.frombuffer(self.rom.image, np.uint8)
        self._program = compile_game(game)
        self._entries = allocate(self.rom.key_count, np.uint16)
        self._functions = np.array([interpreter.get_symbol_address(interpreter.INTERPRET)], np.int64)
        self._translation: Any = None

        self.game_struct = game_struct = allocate(1, GAME)
        self.address = get_array_address(game_struct)
        game_struct["image"], game_struct["scheme"] = describe_buffer(self._image), self.rom.scheme
        game_struct["plain_start"], game_struct["plain_end"] = self.rom.layout.plain_start, self.rom.layout.plain_end
        game_struct["run"] = interpreter.get_symbol_address(interpreter.RUN)
        game_struct["entries"] = get_array_address(self._entries)
        game_struct["functions"] = get_array_address(self._functions)
        for register, writer in exports.TIA_WRITERS.items():
            game_struct["writers"][0, register] = writer.address
        game_struct["program"], game_struct["default_mode"] = get_array_address(self._program), game.modes[0]
        game_struct["legal_actions"] = sum(1 << action for action in game.legal_actions)
        game_struct["height"] = game.hardware.height
        for name in vars(game.hardware).keys() - {"cartridge"}:
            game_struct[name] = getattr(game.hardware, name)

    def build_translation(self) -> bytes:
        """Compiles the object file, without using the cache."""
        return _translate_rom(self.rom, self._record_trace())

    def load_translation(self, object_file: bytes) -> None:
        """Loads `object_file`, a result of `build_translation`, and directs the dispatch tables to it."""
        self._translation = module.load_module(object_file)
        keys = ctypes.cast(self._translation.get_global_value_address(translator.KEYS), ctypes.POINTER(ctypes.c_int32))
        self._entries[keys[1 : keys[0] + 1]] = np.arange(1, keys[0] + 1)
        self.game_struct["functions"] = self._translation.get_global_value_address(translator.FUNCTIONS)

    def _record_trace(self) -> np.ndarray:
        """Plays random actions in the interpreter, and returns the trace flags of each instruction key.

        Static analysis cannot find the targets of jump tables and bank switches.
        """
        trace, consoles, spare_screen = allocate(self.rom.key_count), allocate(1, CONSOLE), allocate(1, SCREEN)
        consoles["game"], consoles["video"]["spare_screen"] = self.address, get_array_address(spare_screen)
        abi, address, random_choice = consoles["abi"], get_array_address(consoles), random.Random(0).choice
        abi["strength"], self.game_struct["trace"] = 1, get_array_address(trace)
        try:
            exports.native_load.call(address, 0)
            for episode_index in range(_TRACED_EPISODES):
                abi["mode"] = random_choice(self.game.modes) if episode_index % 2 else self.game.modes[0]
                exports.native_reset.call(address, 0)
                for _ in range(_TRACED_FRAMES // _FRAMES_PER_ACTION):
                    action = random_choice(self.game.actions)
                    for _ in range(_FRAMES_PER_ACTION):
                        exports.native_act.call(address, action)
        finally:
            self.game_struct["trace"] = 0
        return trace


def _create_rom(game: GameSpec, image: bytes) -> Rom:
    # A 2K ROM is mirrored to fill the bank.
    return Rom(image * max(1, BANK_SIZE // len(image)), int(game.hardware.cartridge))


def list_build_jobs(game: GameSpec, translated: bool) -> list[BuildJob]:
    """Returns the jobs of all the machine code that `load_game` needs for the same arguments."""
    return [*_list_shared_jobs(), *([_get_translation_job(game)] if translated else [])]


def _list_shared_jobs() -> tuple[BuildJob, ...]:
    return exports.LIBRARY.build_job, interpreter.get_build_job()


@build_once
def _get_translation_job(game: GameSpec) -> BuildJob:
    return BuildJob(
        compute_cache_entry(game.name, _create_rom(game, _read_image(game))),
        lambda: LoadedGame(game, _read_image(game)).build_translation(),
        functools.partial(_locate_translation_job, game.name),
        _list_shared_jobs(),
    )


def _locate_translation_job(game_name: str) -> BuildJob:
    return _get_translation_job(GAMES[game_name])


@build_once  # The cache key, the translation and the loaded game must see the same bytes.
def _read_image(game: GameSpec) -> bytes:
    return get_rom_path(game.name).read_bytes()


def compute_cache_entry(name: str, rom: Rom) -> CacheEntry:
    return CacheEntry.from_sources(name, _compute_translator_fingerprint(), rom.scheme, rom.image)


@build_once
def _compute_translator_fingerprint() -> bytes:
    """Returns the fingerprint of the code that determines a translation.

    It excludes the kernels that run the trace, which selects the instructions to translate but not their behavior.
    """
    return compute_fingerprint(
        _translate_rom, Rom, LoadedGame._record_trace.__code__, _TRACED_EPISODES, _TRACED_FRAMES, _FRAMES_PER_ACTION
    )


def _translate_rom(rom: Rom, trace: np.ndarray) -> bytes:
    return translator.compile_rom(rom, discover_code(rom, trace))


@build_once
def load_game(game: GameSpec, translated: bool) -> LoadedGame:
    loaded_game = LoadedGame(game, _read_image(game))
    if translated:
        loaded_game.load_translation(load_or_build(_get_translation_job(game)).object_file)
    return loaded_game
