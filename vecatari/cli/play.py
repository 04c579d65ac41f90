"""Play a game with the keyboard."""

import argparse
import contextlib
from collections.abc import Collection, Sequence
from typing import Any

from vecatari.cli.arguments import create_number_parser, parse_seed
from vecatari.config.options import ENGINE_CHOICES
from vecatari.env.vector_env import AtariVectorEnv, make
from vecatari.games import GAMES, find_game, get_title
from vecatari.rendering.window import Window

_KEY_HELP = "arrows or WASD move, space fires, P pauses, R starts a new game, Esc or Q quits"
_KEY_TO_JOYSTICK_INPUT = {"up": "UP", "down": "DOWN", "left": "LEFT", "right": "RIGHT", "space": "FIRE"}
_KEY_TO_JOYSTICK_INPUT |= {"w": "UP", "s": "DOWN", "a": "LEFT", "d": "RIGHT"}
_CONSOLE_OPTIONS: dict[str, Any] = {
    "preset": "raw",
    "frameskip": 1,
    "repeat_action_probability": 0,
    "full_action_space": True,
    "max_num_frames_per_episode": 0,
    "reward_rollover": True,
    "autoreset_mode": "NextStep",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"keys: {_KEY_HELP}"
    parser.add_argument("game", metavar="GAME", help="a name in any spelling, or a ROM's path")
    parser.add_argument("--mode", type=int, help="`vecatari games` lists the modes")
    parser.add_argument("--difficulty", type=int)
    parser.add_argument("--fps", type=create_number_parser(int, 1, 1000), help="default: 60 for NTSC, 50 for PAL")
    parser.add_argument("--seed", type=parse_seed)
    parser.add_argument("--engine", choices=ENGINE_CHOICES, default="auto")


class KeyboardWindow(Window):
    """A window that tracks the keyboard state. Keys are identified by their pygame names."""

    def __init__(self, name: str, fps: int) -> None:
        try:
            super().__init__(name, fps, "play")
        except RuntimeError as error:
            raise RuntimeError("play found no display: `vecatari record` works without one") from error
        self.held_keys: set[str] = set()
        self.pressed_keys: set[str] = set()
        """The keys that were pressed since the previous frame, including those that have been released."""

    def set_status_text(self, status: str) -> None:
        if self._window is not None and self._window.title != (text := f"{self._title}: {status}"):
            self._window.title = text

    def _handle_events(self) -> None:
        pygame = self._pygame
        self.pressed_keys.clear()
        for event in pygame.event.get():
            if event.type == pygame.KEYDOWN:
                self.held_keys.add(key := pygame.key.name(event.key))
                self.pressed_keys.add(key)
            elif event.type == pygame.KEYUP:
                self.held_keys.discard(pygame.key.name(event.key))
            elif event.type in (pygame.WINDOWCLOSE, pygame.QUIT):
                self.close()
        if self.pressed_keys & {"escape", "q"}:
            self.close()


def run_command(arguments: argparse.Namespace) -> int:
    game = GAMES[find_game(arguments.game).name]
    options = {name: getattr(arguments, name) for name in ("mode", "difficulty", "engine")}
    fps = arguments.fps or (50 if game.hardware.pal else 60)
    with (
        contextlib.closing(KeyboardWindow(get_title(game.name), fps)) as window,
        make(game.name, **options, **_CONSOLE_OPTIONS) as envs,
    ):
        _run_game_loop(envs, window, arguments.seed)
    return 0


def _run_game_loop(envs: AtariVectorEnv, window: KeyboardWindow, seed: int | None) -> None:
    (screens, info), action_meanings, paused = envs.reset(seed=seed), envs.get_action_meanings(), False
    print(_KEY_HELP, flush=True)
    while True:
        # The console's pixels are about twice as wide as they are tall.
        window.show_frame(screens[0].repeat(2, axis=1))
        if window.closed:
            print(f"score {info['score'][0]}")
            return
        paused ^= "p" in window.pressed_keys
        if "r" in window.pressed_keys:
            screens, info = envs.reset()
        elif not paused:
            action = map_keys_to_action(window.held_keys | window.pressed_keys, action_meanings)
            screens, _, terminated, _, info = envs.step([action])
            if terminated[0]:
                print(f"game over, score {info['score'][0]}", flush=True)
                paused = True
        lives_text = f", lives {info['lives'][0]}" if info["lives"][0] else ""
        pause_text = "game over, P plays again" if info["game_over"][0] else "paused"
        window.set_status_text(f"score {info['score'][0]}{lives_text}" + f" ({pause_text})" * paused)


def map_keys_to_action(keys: Collection[str], action_meanings: Sequence[str]) -> int:
    """Returns the index in `action_meanings` of the action for `keys`.

    Opposite directions cancel each other, and FIRE is ignored if the game has no such action.
    """
    active_inputs = {_KEY_TO_JOYSTICK_INPUT[key] for key in keys if key in _KEY_TO_JOYSTICK_INPUT}
    active_by_axis = [active_inputs & axis for axis in ({"UP", "DOWN"}, {"LEFT", "RIGHT"})]
    direction = "".join(axis_inputs.pop() for axis_inputs in active_by_axis if len(axis_inputs) == 1)
    candidate_names = [direction + "FIRE" * ("FIRE" in active_inputs), direction, "NOOP"]
    return next(action_meanings.index(name) for name in candidate_names if name in action_meanings)
