"""Tests the ALE engine on the snapshot layout of the builds after ale-py 0.12.1, simulated on top of that release."""

import struct
import sys
from types import SimpleNamespace

import ale_py
import numpy as np
import pytest

import vecatari
from vecatari.engines.ale import snapshot
from vecatari.engines.ale.engine import AleEngine
from vecatari.games.roms import get_rom_hash
from vecatari.jit.once import build_once
from vecatari.snapshots.metadata import parse_metadata

SOUND_LABEL = b"\x08\0\0\0TIASound"
MASKS = struct.pack("<6i", 160, -1, 160, 480, 160, 0)
# Encoded pixels can have any value, so these contain the label of the next section and the tag of a generator.
FRAME_BUFFER = SOUND_LABEL + b"\xc4\x09\0\0MTb1" + b"\0\xff" * 2000
FRAME_STATE = struct.pack("<3i", snapshot.FALSE, 33600, snapshot.FALSE)
FRAME_STATE += (struct.pack("<i", len(FRAME_BUFFER)) + FRAME_BUFFER) * 2

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the simulation needs generators in the indexed form")


def update_body_size(data):
    return data[:24] + struct.pack("<i", len(data) - 36) + data[28:]


class ExtendedInterface(ale_py.ALEInterface):
    """Writes the extended layout, and loads only snapshots that have its additional fields."""

    masks = MASKS

    def cloneState(self, include_rng):
        parsed = snapshot.AleSnapshot(super().cloneState(include_rng=include_rng).serialize())
        parsed.console_rng, parsed.sticky_rng = (
            b"MTb1" + np.array(text.split(), "<u4").tobytes() for text in (parsed.console_rng, parsed.sticky_rng)
        )
        if parsed.labels[0].decode() == get_rom_hash("miniature_golf"):
            counters = parsed.cartridge_and_rules[-6:-1]
            counters[:] = np.where(counters == snapshot.TRUE, 3, 0)
        tia, remainder = parsed.to_bytes().split(SOUND_LABEL)
        data = update_body_size(tia[:-24] + self.masks + tia[-24:] + FRAME_STATE + SOUND_LABEL + remainder)
        return SimpleNamespace(serialize=lambda: data)

    def restoreState(self, state):
        tia, remainder = state.serialize().split(FRAME_STATE)
        assert tia[-48:-24] == MASKS
        super().restoreState(ale_py.ALEState(update_body_size(tia[:-48] + tia[-24:] + remainder)))


def simulate_later_release(monkeypatch):
    monkeypatch.setenv("VECATARI_ALE_PORTABLE", "1")
    monkeypatch.setattr(ale_py, "ALEInterface", ExtendedInterface)
    monkeypatch.setattr(ale_py, "__version__", "0.12.2")
    monkeypatch.setattr(AleEngine, "ale_version", "0.12.2")
    for name in ("_detect_installed_layout", "get_initial_snapshot"):
        monkeypatch.setattr(snapshot, name, build_once(getattr(snapshot, name).__wrapped__))


def play_and_serialize(envs):
    """Returns the observations of 20 steps, then the bytes of the final state."""
    observations = [envs.step([step_index % 6])[0].tobytes() for step_index in range(20)]
    return [*observations, envs.clone_state()[0].to_bytes()]


@pytest.mark.parametrize("game", ["qbert", "miniature_golf"])
def test_states_and_trajectories_are_equal_in_both_layouts(monkeypatch, game):
    with vecatari.make(game, 1, engine="ale", repeat_action_probability=0.5) as envs:
        envs.reset(seed=0)
        expected_start, expected_continuation = play_and_serialize(envs), play_and_serialize(envs)

    simulate_later_release(monkeypatch)
    with vecatari.make(game, 1, engine="ale", repeat_action_probability=0.5) as envs:
        envs.reset(seed=0)
        assert isinstance(envs._batch.engine.instances[0], ExtendedInterface)
        assert play_and_serialize(envs) == expected_start
        envs.reset(seed=1)
        envs.restore_state(vecatari.State.from_bytes(expected_start[-1]))
        assert play_and_serialize(envs) == expected_continuation


def test_an_unknown_tia_field_reports_the_versions(monkeypatch):
    simulate_later_release(monkeypatch)
    monkeypatch.setattr(ExtendedInterface, "masks", MASKS + bytes(4))
    with vecatari.make("Pong", 1, engine="ale") as envs:
        envs.reset(seed=0)
        with pytest.raises(RuntimeError, match=r"snapshot layout\. ale-py 0\.12\.2 is installed.*ale-py>=0\.12\.1"):
            envs.clone_state()


def test_a_state_of_the_ale_engine_reports_an_unsupported_release(monkeypatch):
    with vecatari.make("Pong", 1, engine="ale") as envs:
        envs.reset(seed=0)
        data = envs.clone_state()[0].to_bytes()
    monkeypatch.setattr(ale_py, "__version__", "0.9.0")
    parse_metadata.cache_clear()
    with pytest.raises(ValueError, match=r"snapshot of ale-py 0\.12\.1.*ale-py 0\.9\.0 is installed"):
        vecatari.State.from_bytes(data)
