"""The `ale` attribute of a single env: the methods of ale-py's `ALEInterface`, on either engine."""

import math
import os
import secrets
from typing import Any, NoReturn

import ale_py
import numpy as np

from vecatari.backends.cpu.console import Console, ScreenReader
from vecatari.backends.cpu.console_check import create_checked_console
from vecatari.backends.cpu.interrupts import run_to_completion
from vecatari.config import validation
from vecatari.config.options import ENGINE_CHOICES
from vecatari.env import ale_settings
from vecatari.env.ale_state import ALEState, copy_sticky_state
from vecatari.env.drop_in_arguments import InvalidArgumentError, encode_strength, validate_integer
from vecatari.games import find_game, get_title
from vecatari.games.roms import get_rom_path
from vecatari.hardware.actions import RESET_SWITCH, Action, Controller
from vecatari.hardware.constants import CONSOLE_FPS, RAM_SIZE, SCREEN_WIDTH
from vecatari.pickling.loader import Picklable
from vecatari.rendering.window import Window

_MAX_ACTION = len(Action) - 1

ConsoleArguments = tuple[str, str, float, int]
"""The game, the engine, the probability of a sticky action, and the frame cap."""


class ALEInterface(Picklable):
    """The console of an `AtariEnv`. Its methods have the names, arguments and results of `ale_py.ALEInterface`.

    Settings take effect at the next `loadROM`, which raises NotImplementedError for one that vecatari lacks, such as
    "color_averaging". Sound and `saveScreenPNG` raise it too.
    """

    _console: Console

    def __init__(self, engine: str = "auto") -> None:
        self._engine_option = validation.validate_choice("engine", engine, ENGINE_CHOICES)
        self._settings = dict(ale_settings.DEFAULT_SETTINGS)
        self._console_arguments: ConsoleArguments | None = None
        self._window: Window | None = None

    def loadROM(self, rom: str | bytes | os.PathLike[str]) -> None:
        """Applies the settings, and powers on the game `rom` in its default mode and difficulty.

        `rom` is a path, a name, or "" for the current game.
        """
        rom = os.fsdecode(rom) if isinstance(rom, bytes) else rom
        self._load_game(self._console.game.name if rom == "" else find_game(rom).name, None, None)

    def reset_game(self) -> None:
        """Starts a new game."""
        self._console.reset()

    def act(self, action: Any, paddle_strength: float = 1.0) -> int:
        """Emulates one frame with `action`, an `ale_py.Action` or its number, and returns the reward."""
        action_number = action.value if isinstance(action, ale_py.Action) else action
        if type(action_number) is not int or not 0 <= action_number <= _MAX_ACTION:
            action_number = self._decode_action(action_number)
        if paddle_strength == 1:
            reward = self._console.emulate(action_number, 1)
        elif math.isnan(paddle_strength):
            raise InvalidArgumentError(f"paddle_strength must be a number, got {paddle_strength}")
        else:
            reward = self._console.emulate(action_number, 1, encode_strength(float(paddle_strength)))
        if self._window is not None:
            self._window.show_frame(self.getScreenRGB())
        return reward

    def game_over(self, with_truncation: bool = True) -> bool:
        """Returns whether the game has ended, or with `with_truncation` whether it has reached the frame cap."""
        _, terminated, truncated, *_ = self._console.get_outcome()
        return terminated or (truncated and bool(with_truncation))

    def game_truncated(self) -> bool:
        """Returns whether the game has reached the frame cap."""
        return self._console.get_outcome()[2]

    def lives(self) -> int:
        """Returns the number of remaining lives."""
        return self._console.get_outcome()[3]

    def getEpisodeFrameNumber(self) -> int:
        """Returns the number of frames since the start of the game."""
        return self._console.get_outcome()[4]

    def getFrameNumber(self) -> int:
        """Returns the number of frames since the ROM was loaded."""
        return self._console.get_outcome()[5]

    def getLegalActionSet(self) -> list[ale_py.Action]:
        """Returns all actions that the game accepts."""
        return [ale_py.Action(int(action)) for action in self._console.game.legal_actions]

    def getMinimalActionSet(self) -> list[ale_py.Action]:
        """Returns the actions that have an effect in the game."""
        return [ale_py.Action(int(action)) for action in self._console.game.actions]

    def getAvailableModes(self) -> list[int]:
        """Returns the game's modes."""
        return list(self._console.game.modes)

    def getAvailableDifficulties(self) -> list[int]:
        """Returns the game's difficulties."""
        return list(self._console.game.difficulties)

    def setMode(self, mode: int) -> None:
        """Selects one of `getAvailableModes()` for the next `reset_game`."""
        self._console.select_variant(self._validate_variant("mode", mode, self.getAvailableModes()), None)

    def setDifficulty(self, difficulty: int) -> None:
        """Selects one of `getAvailableDifficulties()`. Call `reset_game` afterwards."""
        difficulty = self._validate_variant("difficulty", difficulty, self.getAvailableDifficulties())
        self._console.select_variant(None, difficulty)

    def getRAMSize(self) -> int:
        """Returns 128."""
        return RAM_SIZE

    def getRAM(self, buffer: Any = None) -> Any:
        """Returns a copy of the RAM, or writes it to `buffer` and returns None."""
        if buffer is None:
            return self._console.ram.copy()
        _view_buffer(buffer, (RAM_SIZE,))[:] = self._console.ram
        return None

    def setRAM(self, index: int, value: int) -> None:
        """Writes the byte `value` at offset `index` of the RAM."""
        index = validate_integer("index", index, 0, RAM_SIZE - 1)
        self._console.set_ram(index, validate_integer("value", value, 0, 255))

    def getScreenDims(self) -> tuple[int, int]:
        """Returns the screen's height and width."""
        return self._console.game.hardware.height, SCREEN_WIDTH

    def getScreen(self, buffer: Any = None) -> Any:
        """Returns the palette indices, of shape (height, 160), or writes them to `buffer` and returns None."""
        return _read_screen(self._console.index_reader, buffer)

    def getScreenGrayscale(self, buffer: Any = None) -> Any:
        """Returns the gray screen, of shape (height, 160), or writes it to `buffer` and returns None."""
        return _read_screen(self._console.gray_reader, buffer)

    def getScreenRGB(self, buffer: Any = None) -> Any:
        """Returns the RGB screen, of shape (height, 160, 3), or writes it to `buffer` and returns None."""
        return _read_screen(self._console.rgb_reader, buffer)

    def cloneState(self, include_rng: bool = False) -> ALEState:
        """Returns a snapshot. With `include_rng`, restoring it also restores the sticky actions' random state."""
        return ALEState._from_state(self._console.clone(), validation.validate_bool("include_rng", include_rng))

    def cloneSystemState(self) -> ALEState:
        """Returns `cloneState(include_rng=True)`."""
        return self.cloneState(include_rng=True)

    def restoreState(self, state: ALEState) -> None:
        """Restores `state`, including its screen. Raises ValueError if it is of another game or engine."""
        if not isinstance(state, ALEState):
            state_type = type(state)
            raise TypeError(
                f"state must come from a vecatari env's cloneState(), got {state_type.__module__}.{state_type.__name__}"
            )
        console = self._console
        console.validate_state(state._state)
        console.restore(state._state if state._includes_rng else copy_sticky_state(state._state, console.clone()))

    restoreSystemState = restoreState

    def getInt(self, key: str) -> int:
        """Returns the setting `key` as an integer, or -1 if there is none."""
        return int(ale_settings.parse_number(self.getString(key))) if key in self._settings else -1

    def getFloat(self, key: str) -> float:
        """Returns the setting `key` in single precision, or -1 if there is none."""
        return float(np.float32(ale_settings.parse_number(self.getString(key)) if key in self._settings else -1))

    def getBool(self, key: str) -> bool:
        """Returns whether the setting `key` is true or 1."""
        return self.getString(key) in ("1", "true")

    def getString(self, key: str) -> str:
        """Returns the setting `key` as text, or "" if there is none."""
        return ale_settings.format_setting(self._settings.get(key, ""))

    def setInt(self, key: str, value: Any) -> None:
        """Changes the setting `key` for the next `loadROM`. `setFloat`, `setBool` and `setString` are the same."""
        self._settings[key] = ale_settings.validate_setting(key, value)

    setFloat = setBool = setString = setInt

    setLoggerMode = staticmethod(ale_py.ALEInterface.setLoggerMode)
    isSupportedROM = staticmethod(ale_py.ALEInterface.isSupportedROM)

    def getAudio(self, buffer: Any = None) -> NoReturn:
        """Raises NotImplementedError, as does `getAudioSize`."""
        raise NotImplementedError("vecatari does not emulate sound")

    getAudioSize = getAudio

    def saveScreenPNG(self, path: str) -> NoReturn:
        """Raises NotImplementedError."""
        raise NotImplementedError("vecatari has no saveScreenPNG: save getScreenRGB() with an image library")

    def __getattr__(self, name: str) -> NoReturn:
        if name == "_console":
            raise RuntimeError("no game is loaded: call loadROM() first")
        raise AttributeError(f"ALEInterface has no attribute {name!r}")

    def _export_data(self) -> dict[str, Any]:
        data: dict[str, Any] = {"engine": self._engine_option, "settings": self._settings}
        if self._console_arguments is not None:
            game, _, *options = self._console_arguments
            data |= {"console": (game, self._console.engine.name, *options), "state": self.cloneSystemState()}
        return data

    def _import_data(self, data: dict[str, Any]) -> None:
        ALEInterface.__init__(self, data["engine"])
        self._settings |= data["settings"]
        if "console" in data:
            self._select_console(*data["console"])
            self.restoreState(data["state"])

    def _select_console(self, game: str, engine: str, repeat_action_probability: float, max_frames: int) -> None:
        arguments = game, engine, repeat_action_probability, max_frames
        self._console, self._console_arguments = create_checked_console(*arguments), arguments

    def _load_game(self, game: str, mode: int | None, difficulty: int | None) -> None:
        """Loads `game`, and selects `mode` and `difficulty`. An interrupt while it compiles changes nothing."""
        settings = self._settings
        ale_settings.require_supported_settings(settings)
        probability = min(max(settings["repeat_action_probability"], 0), 1)
        arguments = game, self._engine_option, probability, max(settings["max_num_frames_per_episode"], 0)
        console = self._console if arguments == self._console_arguments else create_checked_console(*arguments)
        window = Window(get_title(game), round(CONSOLE_FPS), "display_screen") if settings["display_screen"] else None
        seed = secrets.randbits(31) if settings["random_seed"] == ale_settings.UNSEEDED else settings["random_seed"]

        def power_on() -> None:
            self._console, self._console_arguments, self._window = console, arguments, window
            settings["rom_file"] = os.fspath(get_rom_path(game))
            console.select_variant(console.game.modes[0], 0)
            console.load(seed)
            if (mode, difficulty) != (None, None):
                console.select_variant(mode, difficulty)

        run_to_completion(power_on)

    def _decode_action(self, action: Any) -> int:
        """Returns the number of `action`. ALE plays NOOP for the RESET switch, and with paddles for any larger one."""
        number = validate_integer("action", action, 0)
        if number > _MAX_ACTION and (number == RESET_SWITCH or self._console.game.hardware.left == Controller.PADDLES):
            return Action.NOOP.value
        return validate_integer("action", number, 0, _MAX_ACTION)

    def _validate_variant(self, name: str, value: Any, choices: list[int]) -> int:
        if validate_integer(name, value, None) not in choices:
            raise RuntimeError(f"{name} of {get_title(self._console.game.name)} must be one of {choices}, got {value}")
        return int(value)


def _read_screen(reader: ScreenReader, buffer: Any) -> np.ndarray | None:
    if buffer is None:
        return reader.read_image()
    reader.write_image(_view_buffer(buffer, reader.shape))
    return None


def _view_buffer(buffer: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Returns a writable uint8 array of `shape` on the memory of `buffer`, such as an array, tensor or bytearray."""
    try:
        array = buffer if isinstance(buffer, list | tuple) else np.asarray(buffer)  # It would copy a sequence.
        return validation.validate_output(array, shape, np.dtype(np.uint8))
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(f"buffer is invalid: {error}") from error
