"""Runs the native engine in lockstep with ALE, and reports the first frame on which they differ."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from vecatari.engines.ale.engine import AleEngine
from vecatari.engines.base import Engine
from vecatari.engines.native.engine import NativeEngine
from vecatari.engines.native.game_loader import load_game
from vecatari.games.spec import GameSpec
from vecatari.hardware.constants import RAM_SIZE, SCREEN_WIDTH
from vecatari.hardware.framebuffer import SCREEN
from vecatari.jit.library import get_c_function_type
from vecatari.jit.pointers import view_struct

_OUTCOME_FIELDS = ("reward", "lives", "game_over", "episode_frame_number", "frame_number")
_ABI_ARGUMENT_COUNTS = {"load": 2, "reset": 2, "act": 2, "render": 2}
_ACTION_REPEAT_LIMIT = 24  # Exclusive.
_DEFAULT_FRAMESKIP = 4


@dataclass
class DivergenceError(AssertionError):
    """The native engine differs from ALE."""

    game: GameSpec
    location: str  # The settings of the run, and the frame.
    description: str  # The first value that differs.
    screens: tuple[np.ndarray, np.ndarray]  # ALE's screen and the native engine's, as palette indices.

    def __str__(self) -> str:
        return f"{self.game.name}, {self.location}: {self.description}"


class _ConsoleDriver:
    """Calls the ABI of the only console of `engine` from Python.

    It caches its NumPy views, because creating them takes longer than emulating a frame.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine, self.abi, self._address = engine, engine.abis[0], int(engine.addresses[0])
        self.ram = self.abi["ram"][:RAM_SIZE]
        self.get_outcome = engine.abis[list(_OUTCOME_FIELDS)].item
        pixel_count = engine.games[0].hardware.height * SCREEN_WIDTH
        self._view_pixels = functools.cache(
            lambda address: view_struct(address, SCREEN)["pixels"][:pixel_count].reshape(-1, SCREEN_WIDTH)
        )
        self._functions = {
            name: get_c_function_type(argument_count)(int(self.abi[name]))
            for name, argument_count in _ABI_ARGUMENT_COUNTS.items()
        }
        self.abi["strength"] = 1

    def call_abi(self, function_name: str, *arguments: int) -> None:
        self._functions[function_name](self._address, *arguments)
        self.engine.raise_pending_error()

    def get_screen(self, screen_name: str) -> np.ndarray:
        """Returns a view of the palette indices of the "latest" or the "previous" screen."""
        return self._view_pixels(self.abi[screen_name])


class _NativeDriver(_ConsoleDriver):
    """Drives a native console. If `fixed_frameskip` is None, its screens are compared at the pair's frame skip."""

    def __init__(
        self, engine: Engine, fixed_frameskip: int | None, force_interpreter: bool, use_reset_cache: bool
    ) -> None:
        super().__init__(engine)
        if not use_reset_cache:
            engine.disable_reset_cache()
        interpreter_address = load_game(engine.games[0], False).address
        if force_interpreter:
            engine.consoles["game"] = interpreter_address
        self.cpu_mode = "interpreted" if engine.consoles["game"][0] == interpreter_address else "translated"
        self.cpu_mode += " with the reset cache" if use_reset_cache else ""
        self.fixed_frameskip = fixed_frameskip
        self.unrendered_frame_count = 0


class EnginePair:
    """Runs `game` on both engines. After each frame and reset it raises DivergenceError if they differ.

    RAM, reward, lives, game over and the frame counters are compared on every frame. The last two screens are compared
    every `frameskip` frames and when the game ends. The native engine does not render the other frames.

    The native console emulates every reset. ALE dominates the time, so with `all_variants` one ALE instance is compared
    with five native consoles: translated and interpreted, each at `frameskip` and at a frame skip of 4, and one that
    uses the reset cache.
    """

    def __init__(
        self,
        game: GameSpec,
        *,
        seed: int = 0,
        repeat_action_probability: float = 0.25,
        mode: int | None = None,
        difficulty: int = 0,
        frameskip: int = 1,
        all_variants: bool = False,
    ) -> None:
        self.game, self.frameskip = game, frameskip
        mode = game.modes[0] if mode is None else mode
        self._settings_label, self._reset_count = f"mode {mode}, difficulty {difficulty}, seed {seed}", 0
        variants: list[tuple[int | None, bool, bool]] = [(None, False, False)]
        if all_variants:
            variants = [*itertools.product((None, _DEFAULT_FRAMESKIP), (False, True), [False]), (None, False, True)]
        self._ale = _ConsoleDriver(AleEngine([game], repeat_action_probability))
        self._native_drivers = [
            _NativeDriver(NativeEngine([game], repeat_action_probability), *variant) for variant in variants
        ]
        self._drivers = [self._ale, *self._native_drivers]
        for driver in self._drivers:
            driver.abi["mode"], driver.abi["difficulty"] = mode, difficulty
            driver.call_abi("load", seed)
        self.reset()

    @property
    def is_game_over(self) -> bool:
        return bool(self._ale.abi["game_over"])

    def reset(self) -> None:
        for driver in self._drivers:
            driver.call_abi("reset", 0)
        for native in self._native_drivers:
            native.unrendered_frame_count = 1
        self._reset_count += 1
        self._compare_consoles(force_render=True)

    def act(self, action: int) -> int:
        """Emulates one frame with `action`, and returns its reward."""
        if not self.is_game_over:
            for native in self._native_drivers:
                native.unrendered_frame_count += 1
        for driver in self._drivers:
            driver.call_abi("act", action)
        self._compare_consoles(force_render=self.is_game_over)
        return int(self._ale.abi["reward"])

    def play(
        self,
        frame_count: int,
        rng: np.random.Generator,
        *,
        reset_count: int = 0,
        report_progress: Callable[[int], object] = lambda frame_count: None,
    ) -> None:
        """Plays `frame_count` frames of random actions, each repeated a random number of times.

        It resets whenever the game ends, and also at `reset_count` evenly spaced frames. After each action it calls
        `report_progress` with the number of frames that the action lasted.
        """
        reset_frames = [frame_count * (index + 1) // (reset_count + 1) for index in range(reset_count)]
        played_count = 0
        while played_count < frame_count:
            action = self.game.legal_actions[int(rng.integers(len(self.game.legal_actions)))]
            repeat_count = min(int(rng.integers(1, _ACTION_REPEAT_LIMIT)), frame_count - played_count)
            for _ in range(repeat_count):
                self.act(action)
                played_count += 1
                if self.is_game_over or played_count in reset_frames:
                    self.reset()
            report_progress(repeat_count)

    def _get_frameskip(self, native: _NativeDriver) -> int:
        return native.fixed_frameskip or self.frameskip

    def _compare_consoles(self, *, force_render: bool) -> None:
        expected = self._ale.ram.tobytes(), self._ale.get_outcome()
        self._ale.call_abi("render", True)
        for native in self._native_drivers:
            if (native.ram.tobytes(), native.get_outcome()) != expected:
                self._raise_divergence(native, self._describe_difference(native))
            if force_render or native.unrendered_frame_count >= self._get_frameskip(native):
                self._compare_screens(native)

    def _describe_difference(self, native: _NativeDriver) -> str:
        """Describes the first RAM byte, or else the first outcome field, in which `native` differs from ALE."""
        ale = self._ale
        if len(differing_offsets := np.flatnonzero(ale.ram != native.ram)):
            offset = differing_offsets[0]
            return f"RAM at ${0x80 + offset:02X} is ${native.ram[offset]:02X}, and ALE's is ${ale.ram[offset]:02X}"
        name = next(name for name in _OUTCOME_FIELDS if ale.abi[name] != native.abi[name])
        return f"{name} is {native.abi[name]}, and ALE's is {ale.abi[name]}"

    def _compare_screens(self, native: _NativeDriver) -> None:
        include_previous, native.unrendered_frame_count = native.unrendered_frame_count > 1, 0
        native.call_abi("render", include_previous)
        for screen_name in ("latest", "previous") if include_previous else ("latest",):
            expected, actual = self._ale.get_screen(screen_name), native.get_screen(screen_name)
            if expected.tobytes() != actual.tobytes():
                differing_pixels = np.argwhere(expected != actual)
                row, column = differing_pixels[0]
                description = (
                    f"the {screen_name} screen's row {row}, column {column} is ${actual[row, column]:02X}, "
                    f"and ALE's is ${expected[row, column]:02X} (pixels that differ: {len(differing_pixels)})"
                )
                self._raise_divergence(native, description, screen_name)

    def _raise_divergence(self, native: _NativeDriver, description: str, screen_name: str = "latest") -> NoReturn:
        native.call_abi("render", True)
        location = (
            f"{self._settings_label}, {native.cpu_mode}, frame skip {self._get_frameskip(native)}, "
            f"game {self._reset_count}, frame {self._ale.abi['episode_frame_number']}"
        )
        screens = self._ale.get_screen(screen_name).copy(), native.get_screen(screen_name).copy()
        raise DivergenceError(self.game, location, description, screens)
