"""Compares `info["episode"]` with `RecordEpisodeStatistics` beneath the Atari wrappers, in CleanRL's order."""

import copy
import functools
import pickle
import time

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers.vector import DictInfoToList, RecordEpisodeStatistics

from tests.support import reference_stacks as stacks
from tests.support.trajectories import AUTORESET_MODES, list_statistics, make_random_actions

FRAME_CAP_OPTION = "max_num_frames_per_episode"
NO_FRAMESKIP = {"frameskip": 1, "repeat_action_probability": 0}  # Not every game has a NoFrameskip-v4 id.


def collect_results(envs, step_count):
    """Returns `(ended, info)` for each step. With autoreset disabled, it resets the envs that end."""
    envs.reset(seed=7)
    results = []
    for actions in make_random_actions(envs, step_count):
        *_, terminated, truncated, info = envs.step(actions)
        results.append((ended := terminated | truncated, info))
        if ended.any() and envs.metadata["autoreset_mode"] is AutoresetMode.DISABLED:
            envs.reset(options={"reset_mask": ended})
    return results


def describe_statistics(info):
    """Returns the location, dtypes, masks and values of the statistics in `info`. For "t", it keeps only the sign."""
    description = {}
    for location, entries in (("info", info), ("final_info", info.get("final_info", {}))):
        arrays = entries.get("episode", {}) | {key: entries[key] for key in ["_episode"] if key in entries}
        for key, array in arrays.items():
            description[location, key] = array.dtype.name, (array > 0 if key == "t" else array).tolist()
    return description


@functools.cache
def run_reference(game, env_count, step_count, **options):
    """Returns each step's description, and the number of games that the reference's wrappers saw end."""
    pytest.importorskip("stable_baselines3")
    envs = stacks.make_vector_env(
        stacks.make_cleanrl_stack, env_count, game=f"ALE/{game}-v5", **NO_FRAMESKIP, **options
    )
    descriptions = [describe_statistics(info) for _, info in collect_results(envs, step_count)]
    return descriptions, sum(envs.get_attr("episode_count"))


def compare_with_reference(make, game, env_count, step_count, **options):
    """Returns the numbers of episodes, of reported games, and of games that ended in the reference."""
    expected, game_count = run_reference(game, env_count, step_count, **options)
    results = collect_results(make(game, env_count, preset="cleanrl", **options), step_count)
    assert [describe_statistics(info) for _, info in results] == expected
    reported_count = sum(len(list_statistics(info)) for _, info in results)
    return sum(ended.sum() for ended, _ in results), reported_count, game_count


@pytest.mark.parametrize("mode", AUTORESET_MODES)
def test_statistics_equal_the_reference_across_lives_game_ends_and_frame_caps(make, mode):
    episode_count, reported_count, _ = compare_with_reference(
        make, "Breakout", 2, 210, autoreset_mode=mode, **{FRAME_CAP_OPTION: 751}
    )
    assert episode_count > reported_count >= 2


@pytest.mark.parametrize(
    ("game", "frame_cap"),
    [
        ("SpaceInvaders", 700),  # Rewards above 1.
        ("Skiing", 100),  # Gives rewards during the no-ops.
        ("Entombed", 100),
        ("Berzerk", 100),  # ALE counts frames while it selects the mode.
        ("AirRaid", 100),
    ],
)
def test_totals_cover_every_frame_since_the_console_reset(make, game, frame_cap):
    assert compare_with_reference(make, game, 1, frame_cap // 4 + 40, **{FRAME_CAP_OPTION: frame_cap})[1]


@pytest.mark.parametrize("mode", AUTORESET_MODES)
def test_a_game_that_ends_inside_a_reset_is_not_reported_nor_added_to_the_next(make, mode):
    _, reported_count, game_count = compare_with_reference(
        make, "Skiing", 2, 40, autoreset_mode=mode, **{FRAME_CAP_OPTION: 20}
    )
    assert 0 < reported_count < game_count


def test_a_game_that_ends_in_the_reset_after_a_lost_life_is_not_reported(make):
    results = collect_results(make("Breakout", preset="cleanrl"), 60)
    frame_cap = 2 + next(info["episode_frame_number"].item() for ended, info in results if ended[0])
    episode_count, reported_count, game_count = compare_with_reference(
        make, "Breakout", 1, 100, **{FRAME_CAP_OPTION: frame_cap}
    )
    assert episode_count and reported_count < game_count


@pytest.mark.parametrize("mode", AUTORESET_MODES)
@pytest.mark.parametrize("episodic_life", [True, False])
def test_a_second_wrapper_raises_at_the_first_episode_end(make, mode, episodic_life):
    envs = make(
        "Breakout", 2, preset="cleanrl", autoreset_mode=mode, episodic_life=episodic_life, **{FRAME_CAP_OPTION: 300}
    )
    wrapped = RecordEpisodeStatistics(envs)
    with pytest.raises(ValueError, match="already exists"):
        collect_results(wrapped, 100)
    assert not wrapped.return_queue


def test_other_wrappers_and_copies_accept_the_info_of_a_lost_life(make):
    envs = RecordEpisodeStatistics(make("Breakout", preset="cleanrl"), stats_key="life")
    info = next(info for ended, info in collect_results(envs, 60) if ended[0])
    assert info["_life"][0] and "episode" not in info and "_episode" not in info
    for copied in (copy.deepcopy(info), pickle.loads(pickle.dumps(info))):
        assert type(copied) is dict and copied.keys() == info.keys()


def test_record_episode_statistics_overrides_the_preset(make):
    envs = DictInfoToList(make("Skiing", noop_max=0, record_episode_statistics=True, **{FRAME_CAP_OPTION: 40}))
    envs.reset(seed=0)
    steps = [envs.step([0]) for _ in range(10)]
    assert ["episode" in step[-1][0] for step in steps] == [False] * 9 + [True]
    statistics = steps[-1][-1][0]["episode"]
    assert (statistics["r"], statistics["l"]) == (sum(step[1][0] for step in steps), 40)

    wrapped = RecordEpisodeStatistics(
        make("Skiing", preset="cleanrl", record_episode_statistics=False, **{FRAME_CAP_OPTION: 60})
    )
    collect_results(wrapped, 20)
    assert wrapped.return_queue


def test_the_duration_runs_from_the_start_of_each_game(make):
    envs = make("Pong", noop_max=0, record_episode_statistics=True, **{FRAME_CAP_OPTION: 4})
    for start_game in (envs.reset, lambda: envs.step([0])):
        times = [time.perf_counter()]
        for call in (start_game, lambda: time.sleep(0.02), lambda: envs.step([0])):
            result = call()
            times.append(time.perf_counter())
        assert times[2] - times[1] - 1e-6 <= result[-1]["episode"]["t"][0] <= times[3] - times[0]


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_batch_size_reports_each_envs_games(make, mode):
    options = {"preset": "cleanrl", "autoreset_mode": mode, "obs_type": "ram", FRAME_CAP_OPTION: 80}
    games, actual, expected = ["Skiing", "Entombed", "Berzerk"], [[], [], []], [[], [], []]
    full_batch, partial_batch = (make(games, 3, full_action_space=True, batch_size=size, **options) for size in (3, 2))
    for envs, statistics in ((full_batch, expected), (partial_batch, actual)):
        envs.reset(seed=0)
        while min(map(len, statistics)) < 3:
            info = envs.step([0] * envs.batch_size)[-1]
            for row, *totals in list_statistics(info):
                statistics[info.get("env_id", range(3))[row]].append(totals)
    assert [games[:3] for games in actual] == [games[:3] for games in expected]


@pytest.mark.parametrize("mode", AUTORESET_MODES)
@pytest.mark.parametrize("is_pending", [True, False])
def test_a_pickle_reports_the_same_games(make, mode, is_pending):
    """Berzerk's reset takes 20 of the 28 frames, which are not part of the length."""
    options = {"noop_max": 0, "full_action_space": True, "record_episode_statistics": True, FRAME_CAP_OPTION: 28}
    envs = make(["Berzerk", "Skiing"], 2, autoreset_mode=mode, frameskip=28, **options)
    envs.reset(seed=0)
    if is_pending:
        envs.send([0, 0], [1, 0])
    copied = pickle.loads(pickle.dumps(envs))
    if not is_pending:
        for batch in (envs, copied):
            batch.send([0, 0], [1, 0])
    actual, expected = (list_statistics(batch.recv()[-1]) for batch in (copied, envs))
    assert actual == expected and expected[0][1] < 0 and [length for *_, length in expected] == [28, 8]


def test_a_pickle_keeps_the_length_of_games_whose_resets_vary(make):
    """Adventure selects a mode in a random number of frames."""
    envs = make(
        "Adventure", 4, mode=2, obs_type="ram", noop_max=0, record_episode_statistics=True, **{FRAME_CAP_OPTION: 200}
    )
    start_frames = envs.reset(seed=0)[1]["episode_frame_number"]
    copied = pickle.loads(pickle.dumps(envs))
    lengths = {row: length for _ in range(50) for row, _, length in list_statistics(copied.step([0] * 4)[-1])}
    assert len(set(start_frames)) > 1 and lengths == dict(enumerate(200 - start_frames))


def test_a_restored_game_reports_the_same_totals(make):
    source, target = (make("Berzerk", preset="cleanrl", obs_type="ram", **{FRAME_CAP_OPTION: 100}) for _ in range(2))
    source.reset(seed=0)
    target.restore_state(source.clone_state())
    actual, expected = ([list_statistics(envs.step([0])[-1]) for _ in range(20)] for envs in (target, source))
    assert actual == expected and any(expected)


def test_the_score_includes_the_no_ops_and_the_rewards_do_not(make):
    envs, reference = make("Skiing", repeat_action_probability=0), gymnasium.make("SkiingNoFrameskip-v4")
    _, info = envs.reset(seed=0)
    reference.reset(seed=0)
    assert info["score"][0] == sum(reference.step(0)[1] for _ in range(info["episode_frame_number"][0])) < 0
    assert np.array_equal(envs.step([0])[1], [sum(reference.step(0)[1] for _ in range(4))])
