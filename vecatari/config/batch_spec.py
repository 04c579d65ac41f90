"""Resolves a batch's options, and assigns a game, a mode and a difficulty to each env."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vecatari.config import validation
from vecatari.config.options import MAX_ENVS, Options, resolve_options
from vecatari.games import GAMES, GameRequest, find_games, get_title
from vecatari.games.spec import GameSpec, ScriptLoop, ScriptOp
from vecatari.hardware.actions import ALL_ACTIONS, Action

GameName = str | os.PathLike[str]

_IMPLIED_OPTIONS = ("repeat_action_probability", "obs_type")
_MIN_MENU_PRESSES = 60  # More than twice the number that the longest menu needs.


@dataclass(frozen=True)
class BatchSpec:
    """The game, mode and difficulty of each env, and the options that all envs share."""

    games: Sequence[GameSpec]
    modes: Sequence[int]
    difficulties: Sequence[int]
    options: Options

    @property
    def distinct_games(self) -> list[GameSpec]:
        return list(dict.fromkeys(self.games))

    @property
    def action_sets(self) -> dict[GameSpec, tuple[Action, ...]]:
        """Each game's actions, in the order of its action space. The full action set is the same for all games."""
        games = self.distinct_games
        if not (self.options.full_action_space or self.options.continuous):
            return {game: tuple(game.actions) for game in games}
        legal_sets = {tuple(game.legal_actions) for game in games}
        return dict.fromkeys(games, legal_sets.pop() if len(legal_sets) == 1 else ALL_ACTIONS)

    @property
    def action_set(self) -> tuple[Action, ...]:
        """The actions that all games share. Raises ValueError if they differ."""
        games_by_set = {action_set: game for game, action_set in self.action_sets.items()}
        if len(games_by_set) > 1:
            first, second = (get_title(game.name) for game in list(games_by_set.values())[:2])
            raise ValueError(f"{first} and {second} have different action sets: pass full_action_space=True")
        return next(iter(games_by_set))


def build_batch_spec(
    game: GameName | Sequence[GameName], num_envs: int, preset: str, explicit_options: Mapping[str, Any]
) -> BatchSpec:
    """Validates the arguments of `make`, and assigns the games to the envs round-robin."""
    num_envs = validation.validate_int("num_envs", num_envs, 1, MAX_ENVS)
    names: list[Any] = list(game) if validation.is_sequence(game) else [game]  # type: ignore[arg-type]
    requests = [request for name in names for request in find_games(name)]
    if not requests:
        raise ValueError("game lists 0 games: name at least one")
    if (game_count := len(requests)) > num_envs:
        raise ValueError(f"game lists {game_count} games, but num_envs={num_envs}: pass num_envs={game_count} or more")
    options = resolve_options(
        Options, explicit_options, preset, _get_implied_options(requests, preset, explicit_options)
    )
    if options.batch_size > num_envs:
        raise ValueError(f"batch_size must be at most num_envs={num_envs}, got {options.batch_size}")

    games = [GAMES[requests[index % len(requests)].name] for index in range(num_envs)]
    modes = _assign_per_env("mode", options.mode, games)
    difficulties = _assign_per_env("difficulty", options.difficulty, games)
    for entry in set(games):
        _validate_menu_script(entry, options)
    return BatchSpec(games, modes, difficulties, options)


def _get_implied_options(
    requests: Sequence[GameRequest], preset: str, explicit_options: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns the options that the ids in `requests` imply.

    Only the preset "raw" takes an id's frame skip, because the other presets reproduce wrappers around an env without
    one.
    """
    if len({request.obs_type for request in requests}) > 1 and "obs_type" not in explicit_options:
        raise ValueError("game mixes RAM ids with games that are not: pass one obs_type for the batch")
    implied = {}
    for name in (*_IMPLIED_OPTIONS, "frameskip") if str(preset) == "raw" else _IMPLIED_OPTIONS:
        values = {getattr(request, name) for request in requests} - {None}
        if len(values) > 1 and name not in explicit_options:
            raise ValueError(f"the games' ids imply different values of {name}, {values}: pass one for the batch")
        if values:
            implied[name] = values.pop()
    return implied


def _assign_per_env(name: str, option_value: Any, games: Sequence[GameSpec]) -> list[int]:
    """Expands `option_value` of "mode" or "difficulty" to one valid value for each env. None selects the default."""
    values = option_value if isinstance(option_value, tuple) else (option_value,) * len(games)
    if len(values) != len(games):
        raise ValueError(f"{name} must be one value or one for each of {len(games)} envs, got {len(values)}")
    assigned_values = []
    for game, value in zip(games, values, strict=True):
        choices, default = (game.modes, game.modes[0]) if name == "mode" else (game.difficulties, 0)
        if value is not None and value not in choices:
            raise ValueError(f"{name} of {get_title(game.name)} must be one of {list(choices)}, got {value}")
        assigned_values.append(default if value is None else value)
    return assigned_values


def _validate_menu_script(game: GameSpec, options: Options) -> None:
    """Raises ValueError if the start-up script of `game` might never finish under `options`.

    A loop that navigates a menu with the joystick alone never ends if sticky actions or the frame limit drop its
    inputs.
    """
    loops = [step for step in (*game.choose_mode, *game.start) if isinstance(step, ScriptLoop)]
    if any(all(command.op == ScriptOp.ACT for command in loop.steps) for loop in loops):
        frame_limit, sticky_probability = options.console_frame_cap, options.repeat_action_probability
        if min(frame_limit or 10_000, 10_000) * (1 - sticky_probability) < _MIN_MENU_PRESSES:
            raise ValueError(
                f"{get_title(game.name)} cannot complete its menu script with "
                f"repeat_action_probability={sticky_probability} and max_num_frames_per_episode={frame_limit}: "
                "lower the probability or raise the frame limit"
            )
