"""Tests the list of engines, and that `engine="auto"` selects one by the content of the installed ROMs."""

import pytest
from ale_py import roms

import vecatari
from tests.support.trajectories import assert_same_calls, play_trajectory
from vecatari.config.options import ENGINE_CHOICES
from vecatari.engines.registry import ENGINES, is_verified
from vecatari.games import GAMES
from vecatari.games.roms import get_rom_hash, get_rom_path

pytestmark = pytest.mark.usefixtures("interpreted")


@pytest.fixture
def modified_boxing_rom(monkeypatch, tmp_path):
    """Replaces ale-py's Boxing ROM with one that differs in the NMI vector, which the 2600 never uses."""
    image, get_installed_rom_path = bytearray(get_rom_path("boxing").read_bytes()), roms.get_rom_path
    image[-6] ^= 1
    (tmp_path / "boxing.bin").write_bytes(image)
    monkeypatch.setattr(
        roms, "get_rom_path", lambda name: tmp_path / "boxing.bin" if name == "boxing" else get_installed_rom_path(name)
    )
    clear_rom_caches()
    yield
    clear_rom_caches()


def clear_rom_caches():
    get_rom_path.cache_clear()
    get_rom_hash.cache_clear()


def test_the_engine_option_accepts_exactly_the_registered_engines():
    assert list(ENGINE_CHOICES) == ["auto", *ENGINES]


def test_every_installed_rom_is_verified():
    assert [name for name, game in GAMES.items() if not is_verified(game)] == []
    assert vecatari.make("boxing").engine == "native"


def test_a_rom_file_is_identified_by_content_and_not_by_name(tmp_path):
    (tmp_path / "pong.bin").write_bytes(get_rom_path("boxing").read_bytes())
    envs = vecatari.make(tmp_path / "pong.bin")
    assert envs.engine == "native"
    assert_same_calls(play_trajectory(envs, 10), play_trajectory(vecatari.make("boxing"), 10))


def test_an_unverified_rom_runs_on_ale(modified_boxing_rom):
    envs = vecatari.make("boxing")
    assert envs.engine == "ale"
    assert play_trajectory(envs, 10)[-1][0].info["episode_frame_number"] > 40


def test_one_unverified_rom_selects_ale_for_the_whole_batch(modified_boxing_rom):
    assert vecatari.make("pong").engine == "native"
    assert vecatari.make(["pong", "boxing"], 2, full_action_space=True).engine == "ale"
