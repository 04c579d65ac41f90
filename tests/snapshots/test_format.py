"""Tests that invalid state bytes are rejected, and that the states in format_1/ load and continue identically."""

import json
import struct
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.snapshots import stored_states
from tests.support.numpy_pickles import load_or_skip
from tests.support.state_editor import StateEditor, append_checksum
from tests.support.trajectories import play_trajectory
from vecatari import State
from vecatari.engines.native.structs import MACHINE
from vecatari.snapshots.format_1 import LAYOUTS

MANIFEST = json.loads((stored_states.DIRECTORY / "manifest.json").read_text())


@pytest.fixture
def state(make):
    envs = make("Pong")
    play_trajectory(envs, 5)
    return envs.clone_state()[0]


@pytest.mark.parametrize("name", stored_states.CASES)
def test_a_stored_state_continues_with_the_stored_trajectory(monkeypatch, name):
    monkeypatch.setenv("VECATARI_TRANSLATE", "0")
    data = (stored_states.DIRECTORY / f"{name}.state").read_bytes()
    state, envs = State.from_bytes(data), stored_states.make_envs(name)
    envs.restore_state(state)
    if state.engine == "native" or sys.platform == "linux":  # Elsewhere, ALE writes its generators in another form.
        assert envs.clone_state()[0].to_bytes() == data
    assert {"key": state.key.hex(), "future": stored_states.hash_trajectory(envs)} == MANIFEST["states"][name]


@pytest.mark.parametrize("name", [name for name in stored_states.CASES if name.startswith("native")])
def test_the_same_actions_reproduce_the_stored_bytes(monkeypatch, name):
    """The interpreter generated the stored states. Two games run translated here, since other tests compile them."""
    monkeypatch.setenv("VECATARI_TRANSLATE", str(int(name in ("native-breakout", "native-air_raid"))))
    assert (
        stored_states.make_played_envs(name).clone_state()[0].to_bytes()
        == (stored_states.DIRECTORY / f"{name}.state").read_bytes()
    )


def test_a_stored_batch_continues_with_the_stored_trajectory():
    envs = load_or_skip((stored_states.DIRECTORY / "batch.pickle").read_bytes())
    assert envs.recv()[-1]["env_id"].tolist() == [1] and stored_states.hash_trajectory(envs) == MANIFEST["batch"]


def test_rule_memories_keep_their_slots():
    """The `rules` field holds the memories sorted by name, so renaming or adding one can change the format."""
    assert stored_states.list_memory_names() == MANIFEST["memories"]


def test_the_format_holds_every_field_of_the_native_machine():
    def get_field_sizes(dtype, path):
        if dtype.names is None:
            return {path: dtype.itemsize}
        sizes = {}
        for name in dtype.names:
            sizes |= get_field_sizes(dtype[name], f"{path}.{name}")
        return sizes

    stored_sizes = {
        field.path: field.size for field in LAYOUTS["native"].fields if field.path.startswith("console.machine.")
    }
    assert stored_sizes == get_field_sizes(MACHINE, "console.machine")


def test_the_byte_layout_matches_the_documentation(state, engine):
    data, editor = state.to_bytes(), StateEditor.from_state(state)
    assert data[:12] == b"vecatari\1\0\0\0" and struct.unpack("<I", data[-4:]) == (zlib.crc32(data[:-4]),)
    metadata = json.loads(editor.metadata)
    assert (metadata["engine"], metadata["game"], metadata["rom_md5"]) == (
        engine,
        "pong",
        "60e0ea3cbe0913d39803477945e9e5ec",
    )
    assert bool(metadata["ale_version"]) == bool(editor.engine_state) == (engine == "ale")
    assert editor.fields["env.stack.frame_count"] == 4 and editor.to_bytes() == data


def test_a_changed_or_missing_byte_is_rejected(state):
    data = state.to_bytes()
    for offset in [*range(24), *range(24, len(data), 97), len(data) - 1]:
        for damaged in (
            data[:offset],
            data[:offset] + bytes([data[offset] ^ 1]) + data[offset + 1 :],
            append_checksum(data[: min(offset, len(data) - 5)]),
        ):
            with pytest.raises(ValueError, match=r"not a vecatari state|damaged"):
                State.from_bytes(damaged)
    with pytest.raises(ValueError, match="image data ends at byte"):
        State.from_bytes(append_checksum(data[:-4] + b"\0"))
    with pytest.raises(TypeError, match="bytes"):
        State.from_bytes(data.hex())


@settings(max_examples=50)
@given(tail=st.binary(max_size=64), sizes=st.tuples(*[st.integers(0, 70) | st.just(2**32 - 1)] * 2))
def test_a_valid_header_followed_by_random_bytes_is_rejected(tail, sizes):
    with pytest.raises(ValueError, match="damaged"):
        State.from_bytes(append_checksum(b"vecatari" + struct.pack("<III", 1, *sizes) + tail))


def test_a_newer_format_version_is_rejected(state):
    editor = StateEditor.from_state(state)
    editor.version = 3
    with pytest.raises(ValueError, match=r"version 3.*upgrade"):
        State.from_bytes(editor.to_bytes())


def test_errors_name_invalid_metadata_and_fields(state, make):
    envs = make("Pong")
    for change, message in [
        ({"rom_md5": "0" * 32}, "another ROM of Pong"),
        ({"ale_version": "0.1"}, "ale-py 0.1"),
        ({"game": "brekout"}, "description"),
        ({"frames": None}, "description"),
        ({"frame_size": 84 * 85}, "damaged"),
        ({"frame_width": 85}, "damaged"),
    ]:
        editor = StateEditor.from_state(state)
        editor.metadata = json.dumps(json.loads(editor.metadata) | change).encode()
        with pytest.raises(ValueError, match=message):
            envs.restore_state(State.from_bytes(editor.to_bytes()))

    strength_path = next(field.path for field in LAYOUTS[state.engine].fields if "strength" in field.path)
    for path, value, message in [
        ("console.abi.mode", 9, "no mode 9"),
        ("env.stack.frame_count", 5, "stack of 4"),
        ("env.episode.ended", 2, "ended cannot be 2"),
        ("env.rng.increment_low", 0, "even increment"),
        (strength_path, np.nan, "cannot be nan"),
    ]:
        editor = StateEditor.from_state(state)
        editor.fields[path] = value
        with pytest.raises(ValueError, match=message):
            State.from_bytes(editor.to_bytes())
