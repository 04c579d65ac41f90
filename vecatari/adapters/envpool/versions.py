"""Everything in which the Atari envs of EnvPool's releases differ, and the choice of the release to reproduce."""

import importlib.metadata
from typing import Any, NamedTuple

from packaging.version import Version

OLDEST_VERSION, NEWEST_VERSION = Version("0.6.0"), Version("1.4.0")


class Behavior(NamedTuple):
    """How one release behaves."""

    defaults: dict[str, Any]
    """The options of the built-in tasks that differ from the defaults of `Config`."""
    minimums: dict[str, int]
    """The smallest valid values of options."""
    batch_options: dict[str, Any]
    """The options of `vecatari.make` that override the preset "envpool"."""
    follows_gym: bool
    """Whether the installed `gym` selects the interface of `env_type="gym"`."""
    reset_continues_game: bool
    """Whether `reset` with `episodic_life` continues an unfinished game."""
    per_life_results: tuple[str, ...]
    """The results that count the steps of a life with `episodic_life`, although the cap counts those of the game."""
    discount_columns: tuple[str, str]
    """The result columns that zero the discount: always, and with `zero_discount_on_life_loss`."""


_OPTIONS_1_3 = {"end_priority": None, "maxpool_at_end": False, "life_loss_reset": "checked_noop_start"}
_CHANGES: dict[str, dict[str, Any]] = {
    "0.6.0": {
        "defaults": {"max_episode_steps": 108_000, "gym_reset_return_info": False},
        "minimums": {"noop_max": 1},  # With 0, it draws a count of up to billions of no-ops, and hangs.
        "batch_options": {"count_last_life": True, "life_loss_reset": "recounted_noop_start"},
        "follows_gym": True,
        "reset_continues_game": True,
        "per_life_results": ("truncated", "elapsed_step"),
        "discount_columns": ("ended", "lives_changed"),
    },
    "0.6.3": {"batch_options": {"life_loss_reset": "recounted_noop_start"}},
    "0.6.4": {"per_life_results": ()},
    "0.6.6": {"per_life_results": ("truncated",)},
    "0.8.2": {
        "defaults": {"max_episode_steps": 27_000, "gym_reset_return_info": False},
        "batch_options": {},
        "per_life_results": (),
    },
    "0.9.1": {"reset_continues_game": False},
    "1.1.0": {"defaults": {"max_episode_steps": 27_000}, "follows_gym": False},
    "1.3.0": {
        "batch_options": _OPTIONS_1_3,
        "minimums": {"noop_max": 0, "max_episode_steps": 1},
        "discount_columns": ("terminated", "lives_decreased"),
    },
    "1.4.0": {"batch_options": _OPTIONS_1_3 | {"crop": None}},
}
"""The fields of `Behavior` that each release set."""

_ADDED_NAMES = {
    "0.6.3": ["info:terminated"],
    "0.6.6": ["step_type", "trunc"],
    "0.7.0": ["use_fire_reset"],
    "0.8.0": ["full_action_space"],
    "0.9.1": ["env_seed", "info:ram"],
    "1.1.1": ["mode", "difficulty"],
    "1.3.0": ["continuous", "continuous_action_threshold", "terminated"],
}
"""The options and the keys of `state_array_spec` that each release added."""


def get_behavior(version: str) -> Behavior:
    fields: dict[str, Any] = {}
    for release, changes in _CHANGES.items():
        fields |= changes if Version(release) <= Version(version) else {}
    return Behavior(**fields)


def get_missing_names(version: str) -> dict[str, str]:
    """Returns the options and the keys of `state_array_spec` that `version` lacks, with the release that added each."""
    later_releases = [release for release in _ADDED_NAMES if Version(release) > Version(version)]
    return {name: release for release in later_releases for name in _ADDED_NAMES[release]}


def find_installed_version() -> str | None:
    """Returns the supported version that is nearest to the installed EnvPool's, or None. It does not import EnvPool."""
    try:
        version = Version(Version(importlib.metadata.version("envpool")).base_version)
    except importlib.metadata.PackageNotFoundError:
        return None
    return str(min(max(version, OLDEST_VERSION), NEWEST_VERSION))


def select_version(envpool_version: Any = None) -> str:
    """Returns `envpool_version` once validated. None selects the installed version, or without one the newest."""
    if envpool_version is None:
        return find_installed_version() or str(NEWEST_VERSION)
    message = f'envpool_version must be from "{OLDEST_VERSION}" to "{NEWEST_VERSION}", got {envpool_version!r}'
    try:
        version = Version(envpool_version)
    except (TypeError, ValueError):
        raise ValueError(message) from None
    if not OLDEST_VERSION <= version <= NEWEST_VERSION:
        raise ValueError(message)
    return str(version)
