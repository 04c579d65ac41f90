"""Derives the layout of vecatari's own info dicts from the table of columns."""

from typing import Any

from vecatari.batch.results import ColumnTree
from vecatari.config.options import Options
from vecatari.episode.columns import INFO_NAMES, STATISTIC_NAMES


def describe_info(mask: str | None) -> dict[str, Any]:
    """Returns the entries of every info. Unless `mask` is None, each has that column under its key "_name"."""
    return _describe_entries(INFO_NAMES, "", mask)


def describe_endings(options: Options, *, has_masks: bool) -> ColumnTree:
    """Returns the entries that describe the episodes which a step has ended. Nested dicts may omit their own masks."""
    statistics = {}
    if options.record_episode_statistics:
        totals = _describe_entries(STATISTIC_NAMES, "episode_", "game_ended" if has_masks else None)
        statistics = {"episode": totals, "_episode": "game_ended"}
    if options.autoreset_mode != "SameStep":
        return statistics
    final_info = _describe_entries(INFO_NAMES, "final_", "ended" if has_masks else None) | statistics
    return {"final_obs": "final_obs", "_final_obs": "ended", "final_info": final_info, "_final_info": "ended"}


def _describe_entries(keys: tuple[str, ...], column_prefix: str, mask: str | None) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for key in keys:
        entries |= {key: column_prefix + key} | ({f"_{key}": mask} if mask else {})
    return entries
