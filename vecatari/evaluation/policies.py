"""Selects each game's policy, and passes it the keyword arguments that its signature names."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from vecatari.games import find_game, get_title

Policy = Callable[..., Any]

_CONTEXT_NAMES = ("env_ids", "episode_starts", "game", "action_count")


def select_policies(policy: Policy | Mapping[str, Policy], games: Sequence[str]) -> dict[str, Policy]:
    """Returns a function `(observations, **context)` for each of the ROM ids `games`."""
    if isinstance(policy, Mapping):
        policies = {find_game(name).name: function for name, function in policy.items()}
    else:
        policies = dict.fromkeys(games, policy)
    if missing_titles := [get_title(game) for game in games if game not in policies]:
        raise ValueError(f"policy has no entry for {', '.join(missing_titles)}")
    return {game: _filter_context(policies[game]) for game in games}


def _filter_context(policy: Policy) -> Policy:
    """Returns a function that takes all of _CONTEXT_NAMES, and forwards those that `policy` declares."""
    if not callable(policy):
        raise TypeError(f"policy must be a function or a mapping from games to functions, got {type(policy).__name__}")
    try:
        # A PyTorch module declares its parameters on `forward`.
        parameter_names = list(inspect.signature(getattr(policy, "forward", policy)).parameters)[1:]
    except (TypeError, ValueError):  # Some built-in functions have no signature.
        parameter_names = []
    names = [name for name in _CONTEXT_NAMES if name in parameter_names]
    return lambda observations, **context: policy(observations, **{name: context[name] for name in names})
