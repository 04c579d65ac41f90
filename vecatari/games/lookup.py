"""Resolves a name, an environment id or the path of a ROM file to a game."""

from __future__ import annotations

import difflib
import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vecatari.games.catalog import ATARI_5, ATARI_100K, GAMES, STANDARD_57
from vecatari.games.roms import get_title, read_rom_file_names

_TWO_PLAYER_ROMS = ("combat", "joust", "maze_craze", "warlords")
_GROUPS = {
    "all": tuple(GAMES),
    "standard": STANDARD_57,
    "atari57": STANDARD_57,
    "atari100k": ATARI_100K,
    "atari5": ATARI_5,
}
_MAX_ROM_SIZE = 1 << 16

# Titles from the games' boxes and from papers, which differ from the ROM id in more than case and punctuation.
_ALTERNATE_TITLES = {
    "3D Tic-Tac-Toe": "tic_tac_toe_3d",
    "Atlantis II": "atlantis2",
    "E.T. the Extra-Terrestrial": "et",
    "James Bond 007": "jamesbond",
    "Kool-Aid Man": "koolaid",
    "Montezuma's Revenge": "montezuma_revenge",
    "Pitfall II": "pitfall2",
    "Pitfall II: Lost Caverns": "pitfall2",
    "Robot Tank": "robotank",
    "Swordquest: Earthworld": "earthworld",
    "Tron: Deadly Discs": "trondead",
    "Up and Down": "up_n_down",
}

_ENV_ID = re.compile(
    r"(?:(?:ale_py|vecatari):)?(?:(?P<namespace>ALE|vecatari)/)?"
    r"(?P<title>[^/\\]*?)(?P<ram>-ram)?(?P<variant>NoFrameskip|Deterministic)?(?:[-_]v(?P<version>\d+))?",
    re.IGNORECASE,
)
_STICKY_BY_VERSION = {"0": 0.25, "4": 0.0, "5": 0.25}

# PettingZoo's multi-player variants have names of their own. Its other ids are a ROM id with a suffix, as in "pong_v3".
_PETTINGZOO_ID = re.compile(
    r"(?:pettingzoo\.)?atari[./]\w+[-_]v\d+"
    r"|(?:(?:basketball_|fooz|quadra|volleyball_)pong|combat_(?:plane|tank)|entombed_co(?:mpetitive|operative))"
    r"(?:[-_]v\d+)?"
    r"|(?:boxing|double_dunk|flag_capture|ice_hockey|mario_bros|othello|pong|space_invaders|space_war|surround|tennis"
    r"|video_checkers|wizard_of_wor)_v\d+"
)


@dataclass(frozen=True)
class GameRequest:
    """A game's ROM id, and the settings that its environment id implies. A plain name implies none."""

    name: str
    repeat_action_probability: float | None = None
    frameskip: int | tuple[int, int] | None = None
    obs_type: str | None = None


def _normalize_title(spelling: str) -> str:
    return "".join(filter(str.isalnum, spelling.casefold()))


_ROM_IDS_BY_TITLE = {_normalize_title(name): name for name in (*GAMES, *_TWO_PLAYER_ROMS)}
_ROM_IDS_BY_TITLE |= {_normalize_title(spelling): name for spelling, name in _ALTERNATE_TITLES.items()}


def expand_group(game: str | os.PathLike[str]) -> Sequence[str | os.PathLike[str]]:
    """Returns the ROM ids of the group that `game` names, or else `game` alone."""
    return (_find_group(game) if isinstance(game, str) else None) or [game]


def find_games(game: str | os.PathLike[str]) -> list[GameRequest]:
    """Resolves a game or a group of games.

    Args:
        game: Any value that `find_game` accepts, or a group such as "standard", "atari_100k", "atari_5" or "all".

    Returns:
        One request for each game.
    """
    return [find_game(name) for name in expand_group(game)]


def find_game(game: str | os.PathLike[str]) -> GameRequest:
    """Resolves one game.

    Args:
        game: A name in any spelling, an environment id, or the path of a ROM. A name takes precedence over a file with
            the same name.

    Returns:
        The game's ROM id and the options that `game` implies.

    Raises:
        TypeError: `game` is neither a string nor a path.
        ValueError: `game` is unknown, is a group, needs two players, or is not one of ale-py's ROM files.
    """
    if isinstance(game, os.PathLike):
        return GameRequest(_identify_rom(os.fsdecode(game)))
    if not isinstance(game, str):
        raise TypeError(f"game must be a name or the path of a ROM, got {type(game).__name__}: {game!r}")

    text = game.strip()
    if group := _find_group(text):
        raise ValueError(f"{game!r} is a group of {len(group)} games, expected a single game")
    if _PETTINGZOO_ID.fullmatch(text):
        raise ValueError(f"{game!r} is PettingZoo's and needs two players: only single-player games are supported")
    # A leading dot or tilde marks a path, which `_normalize_title` would otherwise reduce to a name.
    id_match = None if text.startswith((".", "~")) else _ENV_ID.fullmatch(text)
    if id_match and (name := _ROM_IDS_BY_TITLE.get(_normalize_title(id_match["title"]))):
        return _parse_request(_require_single_player(name), id_match)
    if os.path.exists(game):
        return GameRequest(_identify_rom(game))
    if not id_match or text.lower().endswith((".bin", ".a26", ".rom")):
        return GameRequest(_identify_rom(text))

    # A suggestion keeps the id's namespace and version, which imply settings.
    prefix, suffix = text[: id_match.start("title")], text[id_match.end("title") :]
    hint = " or ".join(
        prefix + get_title(name) + suffix for name in _find_similar_names(_normalize_title(id_match["title"]))
    )
    advice = f"did you mean {hint}?" if hint else f"vecatari.games.GAMES lists all {len(GAMES)}"
    raise ValueError(f"unknown game {game!r}: {advice}")


def _find_group(name: str) -> tuple[str, ...] | None:
    """Returns the ROM ids of the group `name`, in which case, spaces, hyphens and underscores are ignored."""
    return _GROUPS.get(re.sub(r"[\s_-]", "", name.lower()))


def _find_similar_names(normalized_title: str) -> list[str]:
    """Returns up to three ROM ids: prefix matches of `normalized_title` first, then similar spellings."""
    keys = [
        key for key in _ROM_IDS_BY_TITLE if normalized_title and key.startswith(normalized_title)
    ] + difflib.get_close_matches(normalized_title, _ROM_IDS_BY_TITLE)
    return [name for name in dict.fromkeys(_ROM_IDS_BY_TITLE[key] for key in keys) if name in GAMES][:3]


def _parse_request(name: str, id_match: re.Match[str]) -> GameRequest:
    version, variant = id_match["version"], id_match["variant"]
    obs_type = "ram" if id_match["ram"] else None
    # ale-py registers -v5 only under ALE/. "vecatari/Pong-v5" and EnvPool's "Pong-v5" leave the settings to the preset.
    is_preset_id = version == "5" and (id_match["namespace"] or "").upper() != "ALE"
    if variant is None and (version is None or is_preset_id):
        return GameRequest(name, obs_type=obs_type)
    if version not in _STICKY_BY_VERSION:
        raise ValueError(f"unknown version in {id_match.string!r}: an id ends in -v0, -v4 or -v5")
    return GameRequest(
        name, _STICKY_BY_VERSION[version], _get_implied_frameskip(name, (variant or "").lower(), version), obs_type
    )


def _get_implied_frameskip(name: str, variant: str, version: str) -> int | tuple[int, int]:
    if variant == "noframeskip":
        return 1
    if variant == "deterministic":  # Gym's ids, which ale-py no longer registers.
        return 3 if name == "space_invaders" else 4
    return 4 if version == "5" else (2, 5)


def _require_single_player(name: str) -> str:
    if name not in GAMES:
        raise ValueError(f"{get_title(name)} needs two players, and only single-player games are supported")
    return name


def _identify_rom(path: str) -> str:
    """Returns the ROM id of the file at `path`, from its content only.

    ALE would fall back on the file name, and exit the process if it recognized neither.
    """
    file = Path(os.path.expanduser(path))
    if os.path.isdir(file):
        raise ValueError(f"{path!r} is a directory, expected a game's name or a ROM file")
    if not os.path.isfile(file):
        raise ValueError(f"there is no ROM file at {path!r}")
    try:
        with file.open("rb") as stream:
            digest = hashlib.md5(stream.read(_MAX_ROM_SIZE), usedforsecurity=False).hexdigest()
    except OSError as error:
        raise ValueError(f"cannot read the ROM file {path!r}: {error.strerror}") from error
    if file_name := read_rom_file_names().get(digest):
        return _require_single_player(file_name.removesuffix(".bin"))
    raise ValueError(f"{path!r} is not one of ale-py's ROMs: rules exist only for those exact images")
