"""The single `gymnasium.Env`, a replacement for ale-py's `AtariEnv`."""

import operator
from typing import Any

import ale_py
import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.utils import seeding

from vecatari.backends.cpu.interrupts import run_to_completion
from vecatari.batch.action_decoder import ACTIONS_BY_DIRECTION, quantize_actions
from vecatari.config import validation
from vecatari.config.batch_spec import GameName, build_batch_spec
from vecatari.config.option_values import normalize_value
from vecatari.config.options import MAX_FRAME_CAP
from vecatari.config.seeding import derive_ale_seeds
from vecatari.env import ale_settings, pickled_data
from vecatari.env.ale_interface import ALEInterface
from vecatari.env.ale_state import ALEState
from vecatari.env.drop_in_arguments import (
    InvalidArgumentError,
    clamp_option,
    convert_argument_errors,
    encode_strength,
    validate_integer,
)
from vecatari.env.spaces import make_action_space
from vecatari.games import find_game, get_title
from vecatari.hardware.constants import CONSOLE_FPS
from vecatari.pickling.loader import Picklable
from vecatari.rendering.window import Window

_FULL_STRENGTH = encode_strength(1)
# An `enum.Enum` has the faster `_value_`, but the `Action` of an older ale-py is not one.
_get_action_number = operator.attrgetter("_value_" if hasattr(ale_py.Action.NOOP, "_value_") else "value")
_KEYS_BY_INPUT = {"UP": "w", "DOWN": "s", "LEFT": "a", "RIGHT": "d", "FIRE": " ", "NOOP": "e"}


class AtariEnv(Picklable, gymnasium.Env[np.ndarray, Any]):
    """One Atari game, with the arguments, methods and results of `ale_py.env.AtariEnv`.

    A pickle or a deep copy continues the game from its current frame.

    Args:
        game: A game's name in any spelling, or the path of a ROM.
        mode: The game mode, or None for the game's default.
        difficulty: The difficulty, or None for the game's default.
        obs_type: "rgb", "grayscale" or "ram".
        frameskip: The frames per step, or a (low, high) range to draw from, with `high` excluded.
        repeat_action_probability: The probability, on each frame, that the previous action repeats.
        full_action_space: Whether to use all legal actions instead of the game's minimal set.
        continuous: Whether an action is a (radius, angle, trigger) vector.
        continuous_action_threshold: The value at which a continuous direction or trigger activates.
        max_num_frames_per_episode: The frame count at which a game is truncated, or None for no limit.
        render_mode: None, "rgb_array" or "human".
        sound_obs: Must be False.
        engine: "native", "ale", or "auto" for the native engine wherever it is verified.

    Attributes:
        ale: The console.

    Raises:
        ValueError: The game is unknown, or an argument is invalid. It is also of the type that ale-py raises.
        NotImplementedError: `sound_obs` is True.
    """

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 30}  # noqa: RUF012

    @convert_argument_errors()
    def __init__(
        self,
        game: GameName,
        mode: int | None = None,
        difficulty: int | None = None,
        obs_type: str = "rgb",
        frameskip: tuple[int, int] | int = 4,
        repeat_action_probability: float = 0.25,
        full_action_space: bool = False,
        continuous: bool = False,
        continuous_action_threshold: float = 0.5,
        max_num_frames_per_episode: int | None = None,
        render_mode: str | None = None,
        sound_obs: bool = False,
        *,
        engine: str = "auto",
    ) -> None:
        if sound_obs:
            raise NotImplementedError("sound_obs=True is not supported: vecatari does not emulate sound")
        if isinstance(frameskip, float):
            raise TypeError(f"frameskip must be an integer or (low, high), got {frameskip!r}")
        self._configure(
            find_game(game).name,
            {
                "mode": mode,
                "difficulty": difficulty,
                "obs_type": obs_type,
                "frameskip": frameskip,
                "repeat_action_probability": clamp_option(repeat_action_probability, 0, 1),
                "full_action_space": bool(normalize_value(full_action_space)),
                "continuous": bool(normalize_value(continuous)),
                "continuous_action_threshold": normalize_value(continuous_action_threshold),
                "max_num_frames_per_episode": clamp_option(max_num_frames_per_episode, 0, MAX_FRAME_CAP),
                "render_mode": render_mode,
                "engine": engine,
            },
        )
        self.ale = ALEInterface(self._options["engine"])
        self.ale.setFloat("repeat_action_probability", self._options["repeat_action_probability"])
        self.ale.setInt("max_num_frames_per_episode", self._options["max_num_frames_per_episode"])
        self.seed_game()
        self.load_game()
        self._create_spaces()

    @property
    def engine(self) -> str:
        """The engine in use, "native" or "ale"."""
        return self.ale._console.engine.name

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Starts a new game.

        Args:
            seed: Seeds `np_random` and the sticky actions, and reloads the ROM. Without it, both streams continue.
            options: Ignored.

        Returns:
            The observation and the info. After a seeded reset, `info["seeds"]` holds the result of `seed_game`.
        """
        if seed is None:
            seed_info = {}
            self.ale.reset_game()
        else:
            ale_settings.require_supported_settings(self.ale._settings)
            seed_info = {"seeds": run_to_completion(self._start_seeded_game, validate_integer("seed", seed, 0))}
        self._update_window()
        return self._get_obs(), self._get_info() | seed_info

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Repeats `action` for one frame skip.

        Args:
            action: An index into the actions, negative from their end, or with `continuous` any three numbers.

        Returns:
            The observation, the reward, terminated, truncated and the info.

        Raises:
            ValueError: `action` is invalid. It is also of the type that ale-py raises.
        """
        console, frameskip = self.ale._console, self._frameskip
        if self.continuous:
            action_number, strength = self._decode_continuous_action(action)
        else:
            try:
                action_number, strength = _get_action_number(self._action_set[action]), _FULL_STRENGTH
            except (IndexError, TypeError):
                message = f"action must be an integer from 0 to {len(self._action_set) - 1}, got {action!r}"
                raise InvalidArgumentError(message) from None
        if isinstance(frameskip, tuple):
            console.emulate_random_count(action_number, self.np_random, frameskip, strength)
        else:
            console.emulate(action_number, operator.index(frameskip), strength)
        reward, terminated, truncated, lives, episode_frame_number, frame_number = console.get_outcome()
        if self._window is not None:
            self._update_window()
        info = {"lives": lives, "episode_frame_number": episode_frame_number, "frame_number": frame_number}
        return self._get_obs(), reward, terminated, truncated, info

    def render(self) -> Any:
        """Renders the screen according to `render_mode`.

        Returns:
            For "rgb_array", the screen. For "human", None: `step` and `reset` update the window.

        Raises:
            gymnasium.error.Error: `render_mode` is None.
        """
        if self.render_mode is None:
            raise gymnasium.error.Error('render() needs render_mode="rgb_array" or "human"')
        return self.ale.getScreenRGB() if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        """Closes the window, if there is one."""
        if self._window is not None:
            self._window.close()

    def seed_game(self, seed: int | None = None) -> tuple[np.uint32, np.uint32]:
        """Seeds `np_random`, and sets the console's seed for the next `load_game`.

        Args:
            seed: The seed from which both are derived, or None for a random one.

        Returns:
            The seed of `np_random` and that of the console.
        """
        generator_seed, console_seed = derive_ale_seeds(validation.to_builtin(seed))

        def apply_seeds() -> None:
            self._np_random, _ = seeding.np_random(int(generator_seed))
            self.ale.setInt("random_seed", console_seed.astype(np.int32))

        run_to_completion(apply_seeds)
        return generator_seed, console_seed

    def load_game(self) -> None:
        """Loads the ROM, and selects the env's mode and difficulty."""
        self.ale._load_game(self._game, self._game_mode, self._game_difficulty)

    def get_action_meanings(self) -> list[str]:
        """Returns the name of each discrete action in order, such as "NOOP" and "FIRE"."""
        return [action.name for action in self._action_set]

    def get_keys_to_action(self) -> dict[tuple[str, ...], int]:
        """Returns the action for each key combination, for `gymnasium.utils.play`: WASD, space, and E for NOOP."""
        if self.continuous:
            raise AttributeError("get_keys_to_action() is not available with continuous=True")
        return {
            tuple(key for name, key in _KEYS_BY_INPUT.items() if name in meaning): index
            for index, meaning in enumerate(self.get_action_meanings())
        }

    @staticmethod
    def map_action_idx(left_center_right: int, down_center_up: int, fire: bool) -> ale_py.Action:
        """Returns the action for a joystick position, whose two axes are -1, 0 or 1, and the button `fire`."""
        axes = left_center_right, down_center_up
        if any(axis not in (-1, 0, 1) for axis in axes):
            raise InvalidArgumentError(f"left_center_right and down_center_up must be -1, 0 or 1, got {axes}")
        x_index, y_index = (1 + int(axis) for axis in axes)
        return ale_py.Action(int(ACTIONS_BY_DIRECTION[x_index, y_index, int(bool(fire))]))

    def clone_state(self, include_rng: bool = False) -> ALEState:
        """Returns a snapshot. With `include_rng`, restoring it also restores the sticky actions' random state."""
        return self.ale.cloneState(include_rng=include_rng)

    def restore_state(self, state: ALEState) -> None:
        """Restores `state`. Raises ValueError if it is of another game or engine."""
        self.ale.restoreState(state)

    def _export_data(self) -> dict[str, Any]:
        return {"game": self._game, "options": self._options, "ale": self.ale} | pickled_data.export_rngs(self)

    def _import_data(self, data: dict[str, Any]) -> None:
        self._configure(data["game"], data["options"])
        self.ale = data["ale"]
        self._create_spaces()
        pickled_data.import_rngs(self, data)

    def _create_spaces(self) -> None:
        self.action_space = make_action_space(len(self._action_set), self.continuous)
        self.observation_space = Box(0, 255, self._get_obs().shape, np.uint8)

    def _configure(self, game: str, arguments: dict[str, Any]) -> None:
        """Validates `arguments`, and sets the attributes that depend only on them.

        Wrappers read some of the private ones, which therefore have ale-py's names.
        """
        threshold = arguments["continuous_action_threshold"]  # Unlike a batch, the env takes any number.
        batch_spec = build_batch_spec(game, 1, "raw", arguments | {"continuous_action_threshold": 0})
        options = batch_spec.options
        self._options = {name: getattr(options, name) for name in arguments}
        self._options["continuous_action_threshold"] = float(threshold) if options.continuous else threshold
        self._game, self._obs_type, self._frameskip = game, options.obs_type, options.frameskip
        self._game_mode = None if options.mode is None else batch_spec.modes[0]
        self._game_difficulty = None if options.difficulty is None else batch_spec.difficulties[0]
        self._action_set = [ale_py.Action(int(action)) for action in batch_spec.action_set]
        self.continuous = options.continuous
        self.continuous_action_threshold = self._options["continuous_action_threshold"]
        self.render_mode, self.sound_obs = options.render_mode, False
        fps = max(1, round(CONSOLE_FPS / options.mean_skip))
        self._window = Window(get_title(game), fps) if options.render_mode == "human" else None

    def _start_seeded_game(self, seed: int) -> tuple[np.uint32, np.uint32]:
        super().reset(seed=seed)
        seeds = self.seed_game(seed)
        self.load_game()
        self.ale.reset_game()
        return seeds

    def _decode_continuous_action(self, action: Any) -> tuple[int, np.ndarray]:
        """Returns ALE's number for `action`, and the strength for `Console.emulate`."""
        vector = np.asarray(action)
        if vector.shape != (3,) or vector.dtype.kind not in "fiu":
            raise InvalidArgumentError(f"action must be a radius, an angle and a trigger, got {action!r}")
        vector = vector.astype(np.float32)
        return int(quantize_actions(vector[None], self.continuous_action_threshold, np)[0]), encode_strength(vector[0])

    def _get_obs(self) -> np.ndarray:
        console = self.ale._console
        if self._obs_type == "rgb":
            return console.rgb_reader.read_image()
        return console.ram.copy() if self._obs_type == "ram" else console.gray_reader.read_image()

    def _get_info(self) -> dict[str, Any]:
        *_, lives, episode_frame_number, frame_number = self.ale._console.get_outcome()
        return {"lives": lives, "episode_frame_number": episode_frame_number, "frame_number": frame_number}

    def _update_window(self) -> None:
        if self._window is not None and not self._window.closed:
            self._window.show_frame(self.ale.getScreenRGB())
