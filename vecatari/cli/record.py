"""Record random play of a tiled batch, as a GIF, an MP4 or PNG frames."""

import argparse
import contextlib
import itertools
from collections.abc import Generator
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from vecatari.backends.cpu.resource_limits import get_available_memory
from vecatari.cli.arguments import GAMES_HELP, create_number_parser, parse_path, parse_seed
from vecatari.cli.files import check_destination
from vecatari.config.batch_spec import GameName
from vecatari.config.options import ENGINE_CHOICES
from vecatari.config.presets import PRESETS
from vecatari.env.vector_env import AtariVectorEnv, make
from vecatari.games import expand_group, find_game
from vecatari.jit.atomic_write import write_atomically
from vecatari.rendering.tiling import tile
from vecatari.rendering.video import GIF_MAX_FPS, WRITERS, Frames

_MAX_ENVS = 1024
_MAX_IMAGE_SIDE = 16_384
_MAX_STEPS = 1_000_000
_DEFAULT_SINGLE_GAME_ENVS = 4
_RAM_IMAGE_SHAPE = (8, 16)
# These options do not change the content of a recording, so they are fixed.
_FIXED_OPTIONS = {"layout": "stack", "scale": None, "batch_size": 0, "autoreset_mode": "NextStep", "render_mode": None}
_DEDICATED_FLAGS = {"num_envs": "--envs", "seed": "--seed", "game": "GAME"}
_BOOLEAN_STRINGS = {"yes": True, "on": True, "no": False, "off": False}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def add_integer(flag: str, minimum: int, maximum: int, **keywords: Any) -> None:
        parser.add_argument(flag, type=create_number_parser(int, minimum, maximum), metavar="N", **keywords)

    add_argument = parser.add_argument
    add_argument("games", nargs="+", metavar="GAME", help=f"{GAMES_HELP}; assigned to the envs round-robin")
    output_help = "FILE.gif, FILE.mp4, FILE.png for the last step alone, or a new DIRECTORY for numbered PNG frames"
    add_argument("-o", "--output", type=parse_path, required=True, metavar="PATH", help=output_help)
    add_argument(
        "--view", choices=("screen", "agent"), default="screen", help="agent: the newest frame of each observation"
    )
    add_integer("--envs", 1, _MAX_ENVS, help="default: one for each game, or 4 of a single one")
    add_integer("--steps", 1, _MAX_STEPS, default=150, help="one frame each (default: 150)")
    add_integer("--start", 0, _MAX_STEPS, default=0, help="steps to play before recording")
    add_integer("--columns", 1, _MAX_ENVS, help="default: a square grid")
    add_integer("--zoom", 1, 16, default=1, help="enlarge each pixel N times")
    add_integer("--fps", 1, 240, help="default: real time")
    add_argument("--seed", type=parse_seed, default=0, help="for the games and the actions (default: 0)")
    add_argument("--preset", choices=PRESETS, default="gymnasium")
    add_argument("--engine", choices=ENGINE_CHOICES, default="auto")
    add_argument(
        "--option",
        type=_parse_option,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="any other option of make",
    )
    add_argument("--force", action="store_true", help="overwrite an existing file")


def run_command(arguments: argparse.Namespace) -> int:
    output_path, games = arguments.output, _expand_games(arguments.games)
    suffix = _check_output(output_path, arguments.force)
    num_envs = arguments.envs or (len(games) if len(games) > 1 else _DEFAULT_SINGLE_GAME_ENVS)
    options = {"preset": arguments.preset, "engine": arguments.engine, "full_action_space": len(games) > 1}
    options |= dict(arguments.option) | _FIXED_OPTIONS
    with make(games, num_envs, **options) as envs:
        fps = arguments.fps or envs.metadata["render_fps"]
        fps = min(fps, GIF_MAX_FPS) if suffix == ".gif" else fps
        with (
            contextlib.closing(_generate_frames(envs, arguments)) as frames,
            write_atomically(output_path) as temporary_path,
        ):
            first_frame = next(frames)
            height, width = (arguments.zoom * side for side in first_frame.shape[:2])
            _check_video_size(suffix, height, width, arguments.steps)
            upscaled_frames = _upscale_frames(itertools.chain([first_frame], frames), arguments.zoom)
            WRITERS[suffix](upscaled_frames, temporary_path, fps)
    print(f"wrote {output_path}")
    return 0


def _expand_games(game_specifiers: list[str]) -> list[GameName]:
    """Returns each game once, with groups expanded. An environment id stays unchanged, because it implies options."""
    games_by_rom_id: dict[str, GameName] = {}
    for game in itertools.chain.from_iterable(map(expand_group, game_specifiers)):
        games_by_rom_id.setdefault(find_game(game).name, game)
    return list(games_by_rom_id.values())


def _parse_option(text: str) -> tuple[str, str | bool]:
    """Splits NAME=VALUE. `make` parses the value, except for the strings in `_BOOLEAN_STRINGS`."""
    name, separator, value = (part.strip() for part in text.partition("="))
    name = name.replace("-", "_")
    if not separator:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
    if name in _FIXED_OPTIONS:
        raise argparse.ArgumentTypeError(f"{name} does not apply to a recording")
    if name in _DEDICATED_FLAGS:
        raise argparse.ArgumentTypeError(f"pass {name} as {_DEDICATED_FLAGS[name]}")
    return name, _BOOLEAN_STRINGS.get(value.lower(), value)


def _check_output(output_path: Path, force: bool) -> str:
    """Checks that `output_path` can be written. Returns its lowercase suffix, which is empty for a directory."""
    suffix = output_path.suffix.lower()
    if suffix not in WRITERS:
        raise ValueError(f"--output must end in .gif, .mp4 or .png, or have no suffix, got {output_path.name!r}")
    if suffix:
        check_destination(output_path, force=force)
    elif not output_path.is_dir():
        check_destination(output_path, force=False, advice="PNG frames need a new or empty directory")
    elif any(output_path.iterdir()):
        raise ValueError(f"{output_path} is not empty: PNG frames need a new or empty directory")
    return suffix


def _check_video_size(suffix: str, height: int, width: int, steps: int) -> None:
    if max(height, width) > _MAX_IMAGE_SIDE:
        raise ValueError(
            f"a {width}x{height} frame exceeds {_MAX_IMAGE_SIDE:,} pixels per side: change --zoom or --columns"
        )
    # Pillow keeps all frames of a GIF in memory until it writes the file.
    if suffix == ".gif" and (required_bytes := height * width * steps) > get_available_memory():
        raise ValueError(
            f"this GIF would need {required_bytes / 2**30:,.1f} GiB of memory: lower --steps, or record an MP4"
        )


def _generate_frames(envs: AtariVectorEnv, arguments: argparse.Namespace) -> Generator[np.ndarray, None, None]:
    envs.reset(seed=arguments.seed)
    envs.action_space.seed(arguments.seed)
    with tqdm(range(-arguments.start, arguments.steps), unit="step", leave=False, disable=None) as steps:
        for step in steps:
            observations = envs.step(envs.action_space.sample())[0]
            if step >= 0:
                frames = envs.get_screens() if arguments.view == "screen" else _extract_latest_frames(observations)
                yield tile(frames, arguments.columns)


def _extract_latest_frames(observations: np.ndarray) -> np.ndarray:
    """Returns the last frame of each stack as RGB. RAM observations are reshaped to rows of 16 bytes."""
    frames = observations[:, -1]
    if frames.ndim == 2:
        frames = frames.reshape(-1, *_RAM_IMAGE_SHAPE)
    return frames if frames.ndim == 4 else frames[..., None].repeat(3, axis=-1)


def _upscale_frames(frames: Frames, zoom: int) -> Frames:
    return (frame.repeat(zoom, axis=0).repeat(zoom, axis=1) for frame in frames)
