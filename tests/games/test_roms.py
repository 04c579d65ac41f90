"""The ROMs are found, and the engines selected, with every supported ale-py."""

import shutil

import ale_py.roms
import gymnasium
import numpy as np
import pytest

import vecatari
from vecatari.backends.cpu import build_check
from vecatari.cli.main import main
from vecatari.engines.registry import is_verified
from vecatari.games import GAMES, find_game, get_title
from vecatari.games.roms import get_rom_hash, get_rom_path

pytestmark = pytest.mark.usefixtures("interpreted")


@pytest.fixture
def missing_pong_rom(monkeypatch):
    """Gives `ale_py.roms` the interface of 0.8, with an attribute for each installed ROM."""
    paths = {get_title(name): get_rom_path(name) for name in GAMES if name != "pong"}
    monkeypatch.setattr(ale_py, "roms", type("Roms", (), paths))
    get_rom_path.cache_clear(), get_rom_hash.cache_clear()


@pytest.fixture
def unsupported_ale_py(monkeypatch):
    monkeypatch.setattr(ale_py, "__version__", "0.10.1")


def test_every_rom_is_found_and_identified_by_content(tmp_path):
    for name, game in GAMES.items():
        assert is_verified(game)
        assert find_game(shutil.copy(get_rom_path(name), tmp_path / "rom.bin")).name == name


@pytest.mark.parametrize("engine", ["auto", "native", "ale"])
def test_a_missing_rom_is_an_error_that_names_it(missing_pong_rom, engine):
    with pytest.raises(FileNotFoundError, match=r"no ROM of Pong .* install pong\.bin with AutoROM"):
        vecatari.make("Pong", engine=engine)


def test_a_game_needs_no_other_rom(missing_pong_rom, capsys):
    assert vecatari.make("Breakout").engine == vecatari.AtariEnv("Breakout").engine == "native"
    assert main(["games", "Pong", "Breakout"]) == 0
    assert [line.split()[1] for line in capsys.readouterr().out.splitlines()] == ["engine", "no", "native"]


def test_only_the_ale_engine_needs_a_supported_ale_py(unsupported_ale_py):
    assert vecatari.make("Breakout").engine == "native"
    for factory in (vecatari.make, vecatari.AtariEnv):
        with pytest.raises(ImportError, match=r"ALE engine is unavailable: ale-py 0\.10\.1 is installed.*>=0\.12\.1"):
            factory("Breakout", engine="ale")


def test_auto_does_not_fall_back_to_an_unsupported_ale_py(unsupported_ale_py, monkeypatch):
    monkeypatch.setattr(build_check, "_find_failure", lambda cases: (cases[0], "injected failure"))
    monkeypatch.setattr(build_check, "_remove_unchecked_artifacts", lambda artifacts: None)
    with pytest.raises(RuntimeError, match=r"injected failure, and the ALE engine is unavailable: ale-py 0\.10\.1"):
        vecatari.make("Breakout")


def test_the_ale_interface_equals_the_installed_one():
    """ale-py 0.10.1 differs from the other releases in Pong and Breakout."""
    interfaces = actual, expected = vecatari.ALEInterface(), ale_py.ALEInterface()
    for ale in interfaces:
        ale.setInt("random_seed", 7)
        ale.loadROM(get_rom_path("boxing"))
    assert actual.getMinimalActionSet() == expected.getMinimalActionSet()
    for index in np.random.default_rng(0).integers(18, size=300):
        action = expected.getLegalActionSet()[index]
        assert actual.act(action) == expected.act(action)
    np.testing.assert_array_equal(actual.getScreenRGB(), expected.getScreenRGB())


@pytest.mark.parametrize("entry_point", ["ale_py.env:AtariEnv", "shimmy.atari_env:AtariEnv"])
def test_replace_ale_envs_replaces_the_ids_of_every_release(monkeypatch, entry_point):
    spec = gymnasium.envs.registration.EnvSpec("Boxing-v9", entry_point, kwargs={"game": "boxing"})
    monkeypatch.setattr(gymnasium, "registry", {spec.id: spec})
    vecatari.replace_ale_envs()
    assert isinstance(gymnasium.make(gymnasium.registry[spec.id]).unwrapped, vecatari.AtariEnv)
