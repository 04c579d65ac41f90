"""Tests that restored states continue identically in real games. sweep.py runs longer, and covers all games on ALE."""

import numpy as np
import pytest

from tests.snapshots.sweep import find_divergence
from tests.support.trajectories import (
    assert_same_calls,
    continue_trajectory,
    count_rows,
    make_random_actions,
    play_trajectory,
    split_rows,
)
from vecatari.games import GAMES

# For each game, the state that ALE's snapshot omits or corrupts.
UNSERIALIZED_STATE = {
    "qbert": "a partial frame",
    "tetris": "a partial frame",
    "air_raid": "a frame buffer with PAL's odd colors",
    "montezuma_revenge": "an E0 cartridge's slices",
    "pitfall2": "the DPC",
    "miniature_golf": "the rules' counters",
    "atlantis2": "the lives",
}

pytestmark = pytest.mark.usefixtures("interpreted")


@pytest.mark.parametrize("game", GAMES)
def test_restored_states_continue_identically_on_the_native_engine(game):
    assert find_divergence(game, "native", clone_steps=[25], step_count=15) is None


@pytest.mark.parametrize("game", UNSERIALIZED_STATE)
def test_state_that_ale_does_not_serialize_is_restored(game):
    assert find_divergence(game, "ale", clone_steps=[0, 150], step_count=30) is None, UNSERIALIZED_STATE[game]


@pytest.mark.parametrize("game", ["qbert", "tetris"])
def test_restoring_before_every_frame_reproduces_the_trajectory(make, engine, game):
    source, envs = (make(game, preset="raw", frameskip=1) for _ in range(2))
    source.reset(seed=0)
    unrelated_states = source.clone_state()
    for frame_index, action in enumerate(make_random_actions(source, 30).repeat(4, axis=0)):
        envs.restore_state(unrelated_states)
        envs.restore_state(source.clone_state())
        [actual], [expected] = split_rows(envs.step(action)), split_rows(source.step(action))
        if (engine, game, frame_index) == ("ale", "tetris", 1):  # Repeats a reset frame that ALE does not expose.
            actual = actual._replace(obs=expected.obs)
        assert actual == expected and np.array_equal(envs.get_ram(), source.get_ram())


@pytest.mark.parametrize(("game", "timer_address"), [("hangman", 0x71), ("video_cube", 0x5B)])
def test_a_restored_timer_expires_on_the_next_frame(make, game, timer_address):
    source, envs = (make(game, frameskip=1, noop_max=0) for _ in range(2))
    source.reset(seed=0)
    source.set_ram(0, timer_address, 255)
    for _ in range(1000):
        states = source.clone_state()
        if (expected := split_rows(source.step([0])))[0].terminated:
            break
    envs.restore_state(states)
    assert expected[0].terminated and split_rows(envs.step([0])) == expected


def test_restored_chopper_command_terminates_while_facing_left(make):
    source, envs = (make("chopper_command", noop_max=0) for _ in range(2))
    left_actions = np.full((30, 1), source.get_action_meanings().index("LEFT"))
    play_trajectory(source, left_actions)
    assert not source.get_ram()[0, 0x42] & 1
    source.set_ram(0, 0x64, 0)
    envs.restore_state(source.clone_state())
    expected = continue_trajectory(source, left_actions[:3])
    assert count_rows(expected, "terminated")
    assert_same_calls(continue_trajectory(envs, left_actions[:3]), expected)


def test_restored_video_checkers_keeps_the_reversed_objective(make):
    source, envs = make("video_checkers", mode=11), make("video_checkers")
    source.reset(seed=0)
    for square_address in range(35):
        source.set_ram(0, square_address, 0)
    envs.restore_state(source.clone_state())
    expected = split_rows(source.step([0]))
    assert expected[0].reward and split_rows(envs.step([0])) == expected


def test_miniature_golf_rewards_a_hole_that_spans_a_restore(make):
    source, envs = (make("miniature_golf", noop_max=0) for _ in range(2))
    play_trajectory(source, 100)
    for address, value in ((0x07, 0x05), (0x08, 0)):
        source.set_ram(0, address, value)
    source.step([0])
    source.set_ram(0, 0x2F, 2)
    envs.restore_state(source.clone_state())
    expected = split_rows(source.step([0]))
    assert expected[0].reward < -1 and split_rows(envs.step([0])) == expected
