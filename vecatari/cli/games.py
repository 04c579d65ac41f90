"""List the games, with their actions, modes, lives and engine."""

import argparse
import itertools
import json
from collections.abc import Sequence
from typing import Any

from vecatari.cli.arguments import GAMES_HELP, resolve_game_names
from vecatari.engines.registry import choose_engine
from vecatari.games import GAMES, get_title


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("games", nargs="*", metavar="GAME", help=f"{GAMES_HELP} (the default)")
    parser.add_argument("--actions", action="store_true", help="list the action names, as is done for a single game")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")


def run_command(arguments: argparse.Namespace) -> int:
    entries = [_describe_game(name) for name in resolve_game_names(arguments.games) or GAMES]
    if arguments.json:
        print(json.dumps(entries, indent=1))
        return 0
    rows = [_format_row(entry, show_action_names=arguments.actions or len(entries) == 1) for entry in entries]
    widths = {column: max(len(column), *(len(row[column]) for row in rows)) for column in rows[0]}
    for row in [{column: column for column in widths}, *rows]:
        print("  ".join(row[column].ljust(width) for column, width in widths.items()).rstrip())
    return 0


def _describe_game(name: str) -> dict[str, Any]:
    game = GAMES[name]
    try:
        engine = choose_engine("auto", [game]).name
    except FileNotFoundError:
        engine = "no ROM"
    return {
        "game": get_title(name),
        "rom": name,
        "engine": engine,
        "lives": game.starting_lives,
        "actions": [action.name for action in game.actions],
        "difficulties": list(game.difficulties),
        "modes": list(game.modes),
    }


def _format_row(entry: dict[str, Any], *, show_action_names: bool) -> dict[str, str]:
    return {
        "game": entry["game"],
        "engine": entry["engine"],
        "lives": str(entry["lives"] or "-"),
        "actions": " ".join(entry["actions"]) if show_action_names else str(len(entry["actions"])),
        "difficulties": _format_ranges(entry["difficulties"]),
        "modes": _format_ranges(entry["modes"]),
    }


def _format_ranges(values: Sequence[int]) -> str:
    """Formats `values` as ranges, such as "0-3,8". The order is preserved because the first is the default."""
    runs = [
        [value for _, value in run] for _, run in itertools.groupby(enumerate(values), lambda pair: pair[1] - pair[0])
    ]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
