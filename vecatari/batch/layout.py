"""What follows from the spec of a batch for each of its envs: actions, preprocessing plans and state metadata."""

import numpy as np

from vecatari.config.batch_spec import BatchSpec
from vecatari.games import get_title
from vecatari.games.spec import GameSpec
from vecatari.hardware.actions import ALL_ACTIONS, Action
from vecatari.hardware.constants import RAM_SIZE, SCREEN_WIDTH
from vecatari.hardware.palette import get_palette
from vecatari.preprocessing.plan import Plan, SourceFormat
from vecatari.snapshots.metadata import StateMetadata


def create_plans(batch_spec: BatchSpec) -> dict[GameSpec, Plan]:
    """Returns each game's preprocessing plan. Games with the same screen height and TV standard share one."""
    games, options = batch_spec.distinct_games, batch_spec.options
    if options.obs_type == "ram":
        return dict.fromkeys(games, Plan(options, SourceFormat(1, RAM_SIZE, planes=1)))
    screen_formats = {game: (game.hardware.height, game.hardware.pal) for game in games}
    plans_by_format = {
        (height, is_pal): Plan(options, SourceFormat(height, SCREEN_WIDTH, palette=get_palette(is_pal)))
        for height, is_pal in set(screen_formats.values())
    }
    plans = {game: plans_by_format[screen_format] for game, screen_format in screen_formats.items()}
    for game in games:
        if plans[game].shape != plans[games[0]].shape:
            pair = games[0], game
            heights = " and ".join(f"{get_title(each.name)}'s is {each.hardware.height}" for each in pair)
            raise ValueError(f"the screens' heights differ ({heights}): pass an img_height for the batch")
    return plans


def build_action_table(batch_spec: BatchSpec) -> np.ndarray:
    """Returns a row for each env that maps an action's index to ALE's number, or to -1 if it is out of range."""
    rows = {
        game: bytes(ALL_ACTIONS if batch_spec.options.continuous else actions).ljust(len(Action), b"\xff")
        for game, actions in batch_spec.action_sets.items()
    }
    return np.frombuffer(b"".join(rows[game] for game in batch_spec.games), np.int8)


def list_state_metadata(batch_spec: BatchSpec, engine: str, plan: Plan) -> list[StateMetadata]:
    """Returns the metadata of each env's states."""
    metadata_by_game = {
        game: StateMetadata.from_options(engine, game.name, batch_spec.options, plan.frame_size, plan.frame_width)
        for game in batch_spec.distinct_games
    }
    return [metadata_by_game[game] for game in batch_spec.games]
