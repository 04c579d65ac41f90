"""Tests the optional sections of format version 2."""

import struct
from pathlib import Path

import numpy as np
import pytest

import vecatari
from tests.support.state_editor import HEADER, append_checksum
from tests.support.trajectories import assert_same_calls, continue_trajectory, play_trajectory
from vecatari import State

STORED_STATE = Path(__file__).parent / "format_2" / "native-breakout.state"
"""The state of `create_played_envs()`. If a test fails, fix the reader; do not regenerate the file."""


def create_played_envs():
    envs = vecatari.make(
        "breakout", engine="native", preset="envpool", max_episode_steps=25, img_height=21, stack_num=1
    )
    play_trajectory(envs, np.ones((40, 1), int))
    return envs


def test_a_stored_state_continues_identically():
    envs, restored_envs = create_played_envs(), create_played_envs()
    restored_envs.reset(seed=9)
    restored_envs.restore_state(State.from_bytes(STORED_STATE.read_bytes()))
    actions = np.arange(80)[:, None] % 4
    assert_same_calls(continue_trajectory(restored_envs, actions), continue_trajectory(envs, actions))


@pytest.mark.parametrize(
    ("options", "expected_version"),
    [({}, 1), ({"preset": "sb3"}, 1), ({"max_episode_steps": 5}, 2), ({"seed_method": "mt19937"}, 2)],
)
def test_only_states_with_a_section_have_version_2(options, expected_version):
    envs = vecatari.make("pong", **options)
    envs.reset(seed=0)
    [state] = envs.clone_state()
    assert HEADER.unpack_from(state.to_bytes())[1] == expected_version
    assert State.from_bytes(state.to_bytes()) == state


@pytest.mark.parametrize(
    ("offset", "replacement", "message"),
    [
        (0, struct.pack("<I", 1 << 20 | 3), "unknown: upgrade vecatari"),
        (0, struct.pack("<I", 0), "flags 0x0 do not match"),
        (0, struct.pack("<I", 1), "the state is damaged"),
        (4, struct.pack("<q", -1), "'progress' has an impossible value"),
        (20, struct.pack("<I", 624), "'noop_rng' has an impossible value"),
        (20, struct.pack("<II", 0, 1) + bytes(4 * 623), "'noop_rng' has an impossible value"),
    ],
    ids=["unknown flag", "no flag", "missing flag", "step count", "generator index", "generator of zeros"],
)
def test_a_damaged_extension_is_rejected(offset, replacement, message):
    body = bytearray(STORED_STATE.read_bytes()[:-4])
    start = HEADER.size + sum(HEADER.unpack_from(body)[2:]) + offset
    body[start : start + len(replacement)] = replacement
    with pytest.raises(ValueError, match=message):
        State.from_bytes(append_checksum(body))
