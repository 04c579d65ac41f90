"""Tests an episode start whose engine fails to load the ROM."""

import pytest

import vecatari
from tests.support.trajectories import assert_same_calls, play_trajectory
from vecatari.engines.ale import engine as ale_engine


@pytest.mark.parametrize("preset", ["gymnasium", "sb3", "envpool", "ale_vector", "atari_100k"])
def test_a_failed_load_raises_and_the_next_seeded_reset_succeeds(preset, closing, monkeypatch):
    """Any operation after the failed load would call a console that has no ALE instance."""

    def raise_os_error(name):
        raise OSError(f"cannot read {name}")

    envs, reference = (closing(vecatari.make("Breakout", 1, preset=preset, engine="ale")) for _ in range(2))
    with monkeypatch.context() as patch:
        patch.setattr(ale_engine, "get_rom_path", raise_os_error)
        with pytest.raises(OSError, match="cannot read breakout"):
            envs.reset(seed=0)
    assert_same_calls(play_trajectory(envs, 3), play_trajectory(reference, 3))
