"""Tests the lookup of a game by any spelling of its name, by an environment id, or by its ROM file."""

import os
import shutil

import gymnasium
import pytest
from ale_py import registration, roms

from vecatari.games import GAMES, GameRequest, find_game, get_title

ALE_IDS = {name: spec.kwargs for name, spec in gymnasium.registry.items() if spec.entry_point == "ale_py.env:AtariEnv"}


def copy_rom(name, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(roms.get_rom_path(name), path)
    return path


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("space_invaders", "space_invaders"),
        ("SpaceInvaders", "space_invaders"),
        ("Space Invaders", "space_invaders"),
        ("space-invaders", "space_invaders"),
        (" SPACEINVADERS\n", "space_invaders"),
        ("ALE/SpaceInvaders", "space_invaders"),
        ("Ms. Pac-Man", "ms_pacman"),
        ("Pac-Man", "pacman"),
        ("Q*bert", "qbert"),
        ("H.E.R.O.", "hero"),
        ("E.T.", "et"),
        ("Montezuma's Revenge", "montezuma_revenge"),
        ("Montezuma\N{RIGHT SINGLE QUOTATION MARK}s Revenge", "montezuma_revenge"),
        ("Yars' Revenge", "yars_revenge"),
        ("Up'n Down", "up_n_down"),
        ("Pitfall!", "pitfall"),
        ("Pitfall II", "pitfall2"),
        ("3D Tic-Tac-Toe", "tic_tac_toe_3d"),
        ("James Bond", "jamesbond"),
    ],
)
def test_a_plain_name_implies_no_settings(spelling, name):
    assert find_game(spelling) == GameRequest(name)


def test_every_game_resolves_by_rom_id_title_and_file():
    for name in GAMES:
        assert get_title(name) == registration.rom_id_to_name(name)
        for spelling in (name, get_title(name), name.replace("_", " ").title(), roms.get_rom_path(name)):
            assert find_game(spelling) == GameRequest(name)


def test_every_ale_py_id_implies_the_settings_that_it_is_registered_with():
    assert len(ALE_IDS) > len(GAMES)
    for name, settings in ALE_IDS.items():
        expected = GameRequest(settings["game"], settings["repeat_action_probability"], settings["frameskip"])
        assert find_game(name) == find_game(f"ale_py:{name}") == expected


@pytest.mark.parametrize(
    ("spelling", "expected"),
    [
        ("ALE/SpaceInvaders-v5", GameRequest("space_invaders", 0.25, 4)),
        ("SpaceInvadersNoFrameskip-v4", GameRequest("space_invaders", 0.0, 1)),
        ("vecatari/Breakout-v5", GameRequest("breakout")),
        ("vecatari:vecatari/Breakout-v5", GameRequest("breakout")),
        ("Pong-v5", GameRequest("pong")),
        ("Breakout_v4", GameRequest("breakout", 0.0, (2, 5))),
        ("Pong-ram", GameRequest("pong", obs_type="ram")),
        ("Pong-ram-v4", GameRequest("pong", 0.0, (2, 5), "ram")),
        ("ALE/Pong-ram-v5", GameRequest("pong", 0.25, 4, "ram")),
        ("Pong-ramNoFrameskip-v0", GameRequest("pong", 0.25, 1, "ram")),
        ("SpaceInvaders-ramDeterministic-v4", GameRequest("space_invaders", 0.0, 3, "ram")),
        ("pongnoframeskip-v0", GameRequest("pong", 0.25, 1)),
        ("PongDeterministic-v4", GameRequest("pong", 0.0, 4)),
        ("SpaceInvadersDeterministic-v4", GameRequest("space_invaders", 0.0, 3)),
    ],
)
def test_ids_imply_their_settings(spelling, expected):
    assert find_game(spelling) == expected


@pytest.mark.parametrize("file", ["my games/Space Invaders (1980).a26", "ゲーム/überfall.bin", "no_suffix", "pong.bin"])
@pytest.mark.parametrize("convert_path", [str, lambda path: path])
def test_a_rom_is_identified_by_its_content(tmp_path, file, convert_path):
    assert find_game(convert_path(copy_rom("space_invaders", tmp_path / file))) == GameRequest("space_invaders")


def test_relative_paths_and_the_home_directory(tmp_path, monkeypatch):
    copy_rom("boxing", tmp_path / "my game.bin")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    assert find_game("~/my game.bin") == GameRequest("boxing")
    monkeypatch.chdir(tmp_path)
    assert find_game("my game.bin") == find_game("./my game.bin") == GameRequest("boxing")


def test_a_name_takes_precedence_over_an_equal_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pong = copy_rom("boxing", tmp_path / "pong")
    (tmp_path / "breakout").mkdir()
    assert find_game("pong") == GameRequest("pong")
    assert find_game("breakout") == GameRequest("breakout")
    assert find_game("./pong") == find_game(pong) == GameRequest("boxing")


@pytest.mark.parametrize(
    "modify_rom", [lambda rom: b"", lambda rom: rom[:-1], lambda rom: rom + b"\0", lambda rom: rom * 99]
)
def test_an_unknown_rom_is_rejected_despite_a_known_file_name(tmp_path, modify_rom):
    file = tmp_path / "pong.bin"
    file.write_bytes(modify_rom(roms.get_rom_path("pong").read_bytes()))
    with pytest.raises(ValueError, match="not one of ale-py's ROMs"):
        find_game(str(file))


def test_missing_files_and_directories_are_rejected(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for missing in (tmp_path / "pong", "pong.bin", "roms/pong", "./pong", "~/no such game.bin", "a\0b.bin"):
        with pytest.raises(ValueError, match="there is no ROM file at"):
            find_game(missing)
    with pytest.raises(ValueError, match="is a directory"):
        find_game(str(tmp_path))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_named_pipe_is_rejected_without_blocking(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="there is no ROM file at"):
        find_game(tmp_path / "pipe")


@pytest.mark.parametrize(
    ("spelling", "message"),
    [
        ("Brekout", "did you mean Breakout"),
        ("ALE/SpaceInvader-v5", "did you mean ALE/SpaceInvaders-v5"),
        ("SeaquastNoFrameskip-v4", "did you mean SeaquestNoFrameskip-v4"),
        ("montezuma", "did you mean MontezumaRevenge"),
        ("kung fu", "did you mean KungFuMaster"),
        ("yars", "did you mean YarsRevenge"),
        ("xyzzy", f"GAMES lists all {len(GAMES)}"),
        ("", f"GAMES lists all {len(GAMES)}"),
        ("Pong-v3", "an id ends in -v0, -v4 or -v5"),
        ("PongNoFrameskip", "an id ends in -v0, -v4 or -v5"),
        ("Pnog-ram-v4", "did you mean Pong-ram-v4"),
        ("standard", "a group of 57 games"),
        ("pong_v3", "needs two players"),
        ("space_invaders_v2", "needs two players"),
        ("basketball_pong_v3", "needs two players"),
        ("foozpong", "needs two players"),
        ("combat_tank_v2", "needs two players"),
        ("entombed_cooperative_v3", "needs two players"),
        ("joust_v3", "needs two players"),
        ("pettingzoo.atari.boxing_v2", "needs two players"),
        ("atari/pong-v3", "needs two players"),
        ("Warlords", "needs two players"),
        (roms.get_rom_path("combat"), "needs two players"),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_error_messages_name_the_cause_or_a_suggestion(spelling, message):
    with pytest.raises(ValueError, match=message):
        find_game(spelling)


@pytest.mark.parametrize("game", [None, 3, b"pong", ["pong"]])
def test_other_types_raise_type_error(game):
    with pytest.raises(TypeError, match="game must be a name or the path of a ROM"):
        find_game(game)
