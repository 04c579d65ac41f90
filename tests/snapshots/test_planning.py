"""What planners use: a state's fields, bulk RAM writes, restores across frame options, and compact states."""

import numpy as np
import pytest

import vecatari
from tests.snapshots.compact_sweep import check_compact_states
from tests.support.state_editor import append_checksum
from vecatari import State


def play_steps(envs, step_count):
    result = envs.reset(seed=0)
    for step_index in range(step_count):
        result = envs.step([1 + step_index // 9 % 3] * envs.num_envs)
    return result


@pytest.mark.parametrize("compact", [False, True])
def test_a_state_has_the_ram_score_and_lives_of_its_env(make, compact):
    envs = make("SpaceInvaders", 2, obs_type="ram")
    info, states = play_steps(envs, 150)[-1], envs.clone_state(compact=compact)
    np.testing.assert_array_equal([state.ram for state in states], envs.get_ram())
    assert [(state.score, state.lives) for state in states] == list(zip(info["score"], info["lives"], strict=True))
    assert states[0].score > 0
    assert states[0].is_compact == compact


@pytest.mark.parametrize(
    ("env", "address", "value", "expected_writes"),
    [
        (None, 5, 9, [(0, 5, 9), (1, 5, 9), (2, 5, 9)]),
        ([2, 0], 5, [7, 8], [(2, 5, 7), (0, 5, 8)]),
        (1, [5, 3], [7, 8], [(1, 5, 7), (1, 3, 8)]),
        ([0, 2], [5, 3], [7, 8], [(0, 5, 7), (0, 3, 8), (2, 5, 7), (2, 3, 8)]),
        ([0, 2], [5, 3], [[1, 2], [3, 4]], [(0, 5, 1), (0, 3, 2), (2, 5, 3), (2, 3, 4)]),
        (1, None, np.arange(128, dtype=np.uint8), [(1, address, address) for address in range(128)]),
        ([], [], 1, []),
    ],
)
def test_a_bulk_write_equals_single_writes(make, env, address, value, expected_writes):
    envs = make("Pong", 3)
    envs.reset(seed=0)
    initial_states, expected_ram = envs.clone_state(), envs.get_ram()
    for write in expected_writes:
        envs.set_ram(*write)
        expected_ram[write[:2]] = write[2]
    expected_states = envs.clone_state()
    envs.restore_state(initial_states)
    envs.set_ram(env, address, value)
    np.testing.assert_array_equal(envs.get_ram(), expected_ram)
    assert [state.key for state in envs.clone_state()] == [state.key for state in expected_states]


def test_an_invalid_bulk_write_changes_nothing(make):
    envs = make("Pong", 2)
    envs.reset(seed=0)
    states = envs.clone_state()
    for arguments, error, message in [
        (([0, 1], 0, [1, 256]), ValueError, "value must be from 0 to 255"),
        (([0, 1], [0, -1], 1), ValueError, "address must be from 0 to 127"),
        (([0, 1], 0, [1, 2, 3]), ValueError, r"broadcast to shape \(2,\)"),
        (([1, 1], 0, 1), ValueError, "env lists 1 more than once"),
        (([True, False], 0, 1), TypeError, "env must hold integers"),
    ]:
        with pytest.raises(error, match=message):
            envs.set_ram(*arguments)
    assert envs.clone_state() == states


@pytest.mark.parametrize(
    ("source_options", "target_options"),
    [
        ({"obs_type": "ram", "stack_num": 9}, {}),
        ({}, {"obs_type": "ram", "stack_num": 2}),
        ({}, {"obs_type": "rgb", "img_height": 64, "img_width": 48, "stack_num": 3, "maxpool": False}),
        ({}, {"resize_via": (80, 80), "stack_padding": "zero", "scale": "unit"}),
    ],
)
def test_other_frame_options_refill_the_stack_from_the_screen(make, source_options, target_options):
    source = make("SpaceInvaders", **source_options)
    reference, target = (make("SpaceInvaders", **target_options) for _ in range(2))
    play_steps(source, 60)
    play_steps(target, 5)
    expected = play_steps(reference, 60)[0][0]
    expected[:-1] = 0 if "stack_padding" in target_options else expected[-1]
    np.testing.assert_array_equal(target.restore_state(source.clone_state())[0][0], expected)
    for _ in range(5):
        actual, expected = target.step([4]), reference.step([4])
        np.testing.assert_array_equal(actual[0][0, -1], expected[0][0, -1])
    np.testing.assert_equal(actual, expected)


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("game", ["breakout", "montezuma_revenge", "elevator_action", "pitfall2", "qbert"])
def test_compact_states_continue_as_full_ones(game, engine):
    check_compact_states(game, engine, 2, 25)


def test_compact_and_full_states_can_be_restored_together(make):
    envs = make("Breakout", 2, obs_type="ram", frameskip=(2, 5), repeat_action_probability=0, preset="envpool")
    observations = play_steps(envs, 20)[0]
    restored = envs.restore_state([*envs.clone_state([0]), *envs.clone_state([0], compact=True)])[0]
    np.testing.assert_array_equal(restored, [observations[0], np.tile(observations[0, -128:], 4)])
    assert not envs.get_screens([1])[0].any()
    for _ in range(20):
        observations = envs.step([1, 1])[0]
    np.testing.assert_array_equal(*observations)
    np.testing.assert_array_equal(*envs.get_screens())


def test_only_envs_that_observe_ram_take_compact_states(make):
    ram_envs, image_envs = make("Pong", obs_type="ram"), make("Pong")
    ram_envs.reset(seed=0)
    image_envs.reset(seed=0)
    [state] = ram_envs.clone_state(compact=True)
    with pytest.raises(ValueError, match="needs obs_type='ram'"):
        image_envs.clone_state(compact=True)
    with pytest.raises(ValueError, match="pass obs_type='ram'"):
        image_envs.restore_state(state)
    with pytest.raises(ValueError, match="compact"):
        vecatari.ALEState(b"\1" + state.to_bytes())


def test_a_damaged_compact_state_is_rejected_or_runs(make):
    envs, rng = make("Breakout", obs_type="ram"), np.random.default_rng(0)
    play_steps(envs, 5)
    [state] = envs.clone_state(compact=True)
    assert State.from_bytes(state.to_bytes()) == state
    body = state.to_bytes()[:-4]
    for damaged in (body[:-1], body + b"\0"):
        with pytest.raises(ValueError, match="compressed data does not end"):
            State.from_bytes(append_checksum(damaged))
    for offset in rng.integers(len(body), size=100):
        try:
            damaged_state = State.from_bytes(append_checksum(body[:offset] + rng.bytes(1) + body[offset + 1 :]))
        except ValueError:
            continue
        envs.restore_state(damaged_state, include_rng=False)
        envs.step([1])


def test_a_compact_state_has_one_future_or_raises(make):
    envs = make("Breakout", 2, obs_type="ram")
    envs.reset(seed=0)
    expected, states = envs.clone_state(), envs.clone_state(compact=True)
    with pytest.raises(ValueError, match="pass include_rng=False"):
        envs.restore_state(states[::-1])
    assert envs.clone_state() == expected
    envs.restore_state(states[::-1], include_rng=False)
    assert [state.key for state in envs.clone_state()] == [state.key for state in states[::-1]]
