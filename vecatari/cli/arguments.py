"""Parsers and help texts for the arguments that several subcommands share."""

import argparse
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from vecatari.config.option_values import normalize_value
from vecatari.games import find_games

GAMES_HELP = (
    "a name in any spelling, a ROM's path, 'standard' for the 57 standard games, 'atari_100k', 'atari_5' or 'all'"
)


def resolve_game_names(game_specifiers: Iterable[str]) -> list[str]:
    """Returns the ROM ids that `game_specifiers` name, in their original order and without duplicates."""
    return list(dict.fromkeys(request.name for text in game_specifiers for request in find_games(text)))


def create_number_parser(number_type: type, minimum: float, maximum: float) -> Callable[[str], Any]:
    """Returns an argparse type for a `number_type` from `minimum` to `maximum`. An integer may be written as 1e5."""

    def parse_number(text: str) -> Any:
        value = int(text) if text.isdecimal() else normalize_value(text)
        if type(value) in (int, number_type) and minimum <= value <= maximum:
            return number_type(value)
        type_name = "an integer" if number_type is int else "a number"
        raise argparse.ArgumentTypeError(f"expected {type_name} from {minimum:,} to {maximum:,}, got {text!r}")

    return parse_number


def parse_path(text: str) -> Path:
    """Returns `text` as an absolute path with `~` expanded. This is an argparse type."""
    if not text:
        raise argparse.ArgumentTypeError("expected a path, got an empty string")
    return Path(os.path.expanduser(text)).absolute()


parse_seed = create_number_parser(int, 0, 2**63 - 1)
