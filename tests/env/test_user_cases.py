"""Regression tests for bugs that users reported in other Atari libraries.

Invalid calls are in test_errors.py and test_background.py, seeds in test_contract.py, last frames and screen heights in
test_presets.py, other games' roll-overs in test_rollover.py, restoring and pickling in snapshots/, and forks in
reliability/test_process.py.
"""

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from tests.support.trajectories import (
    compute_digest,
    continue_trajectory,
    count_rows,
    get_env_rows,
    make_random_actions,
    play_trajectory,
)


def test_noop_max_zero_means_no_no_ops(make):
    assert make("Pong", 2, noop_max=0).reset(seed=0)[1]["episode_frame_number"].tolist() == [0, 0]


def test_lost_lives_continue_the_game(make):
    calls = play_trajectory(make("Breakout", episodic_life=True), np.ones((300, 1), int))
    endings = [(row.info["lives"], row.info["game_over"]) for row in get_env_rows(calls, 0) if row.terminated]
    assert endings[:6] == [(4, False), (3, False), (2, False), (1, False), (0, True), (4, False)]


@pytest.mark.parametrize("options", [{"noop_max": 8}, {"noop_max": 0, "use_fire_reset": True}], ids=str)
def test_a_game_that_ends_during_a_reset_is_reset_again(make, options):
    calls = get_env_rows(play_trajectory(make("Breakout", max_num_frames_per_episode=3, **options), 20), 0)
    reset_rows, step_rows = calls[::2], calls[1::2]
    assert all(row.info["episode_frame_number"] < 3 and not row.info["game_over"] for row in reset_rows)
    assert all(row.truncated for row in step_rows)


def test_the_frame_cap_spans_lives_and_restarts_the_score(make):
    calls = get_env_rows(
        play_trajectory(make("SpaceInvaders", episodic_life=True, max_num_frames_per_episode=1000), 260), 0
    )
    truncation_index = next(index for index, row in enumerate(calls) if row.truncated)
    assert any(row.terminated for row in calls[:truncation_index])
    assert calls[truncation_index].info["episode_frame_number"] == 1000 and calls[truncation_index].info["game_over"]
    assert (
        calls[truncation_index].info["score"] > 0
        and calls[truncation_index + 1].info["score"] == 0
        and calls[truncation_index + 1].info["lives"] == 3
    )


def test_every_replay_of_a_state_is_the_same_with_sticky_actions(make):
    envs = make("Pong", noop_max=0)
    play_trajectory(envs, np.full((20, 1), 2))
    states, screen_digest, future_actions = (
        envs.clone_state(),
        compute_digest(envs.get_screens()[0]),
        make_random_actions(envs, 5),
    )
    for index in range(20):
        # ALE's previous action matters only if the first draw is sticky, so each iteration uses a later state.
        expected = continue_trajectory(envs, future_actions)
        continue_trajectory(envs, np.full((3, 1), 3 - index % 2))
        envs.restore_state(states)
        assert (
            compute_digest(envs.get_screens()[0]) == screen_digest
            and continue_trajectory(envs, future_actions) == expected
        )
        states, screen_digest = envs.clone_state(), compute_digest(envs.get_screens()[0])


def test_metadata_belongs_to_the_instance(make):
    first, second = make("Pong"), make("Pong", autoreset_mode=AutoresetMode.SAME_STEP)
    assert first.metadata["autoreset_mode"] is first.autoreset_mode is AutoresetMode.NEXT_STEP
    assert second.metadata["autoreset_mode"] is second.autoreset_mode is AutoresetMode.SAME_STEP


@pytest.mark.parametrize(("preset", "reward"), [("gymnasium", 50), ("raw", -999_950)])
def test_a_score_rollover_gives_the_true_increment_except_under_raw(make, monkeypatch, preset, reward):
    monkeypatch.setenv("VECATARI_TRANSLATE", "0")
    envs = make("Asterix", preset=preset)
    envs.reset(seed=0)
    for address, digits in zip((0x5E, 0x5F, 0x60), (0x99, 0x99, 0x50), strict=True):
        envs.set_ram(0, address, digits)
    rewards = (envs.step([0])[1][0] for _ in range(1000))
    assert next(rewards) == 999_950
    assert next(filter(None, rewards)) == reward


def test_an_unknown_rom_file_is_rejected(make, tmp_path):
    path = tmp_path / "breakout.bin"
    path.write_bytes(bytes(2048))
    with pytest.raises(ValueError, match="not one of ale-py's ROMs"):
        make(path)


@pytest.mark.parametrize("game", ["ALE/Pong-v5", "Pong-v4", "PongNoFrameskip-v4"])
def test_a_gymnasium_id_does_not_change_the_frameskip(make, game):
    calls = play_trajectory(make(game, noop_max=0), 5)
    assert [row.info["episode_frame_number"] for row in get_env_rows(calls, 0)] == [0, 4, 8, 12, 16, 20]
    assert not count_rows(calls, "terminated")
