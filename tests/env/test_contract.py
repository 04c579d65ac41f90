"""Tests the vector env's public contract on both engines."""

import pickle
import tracemalloc

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as wrappers

from tests.support.trajectories import (
    AUTORESET_MODES,
    INFO_KEYS,
    assert_same_calls,
    continue_trajectory,
    count_rows,
    get_env_rows,
    make_random_actions,
    play_trajectory,
    split_rows,
)

SHORT_EPISODES = {"max_num_frames_per_episode": 90}


def list_arrays(value):
    """Returns all arrays in `value`, which may be a nested structure of dicts and sequences."""
    if isinstance(value, np.ndarray):
        return [value]
    return [array for item in (value.values() if isinstance(value, dict) else value) for array in list_arrays(item)]


def test_results_match_the_declared_spaces_and_dtypes(make):
    envs = make("Pong", 2)
    observations, info = envs.reset(seed=0)
    assert (observations.shape, observations.dtype) == ((2, 4, 84, 84), np.uint8)
    assert envs.observation_space == gymnasium.vector.utils.batch_space(envs.single_observation_space, 2)
    assert envs.observation_space.sample() in envs.observation_space
    assert envs.action_space == gymnasium.spaces.MultiDiscrete([6, 6])
    observations, *result_arrays, step_info = envs.step(envs.action_space.sample())
    assert observations in envs.observation_space
    assert [(array.shape, array.dtype) for array in result_arrays] == [((2,), np.float32), ((2,), bool), ((2,), bool)]
    keys = (*INFO_KEYS, "unclipped_reward")
    for actual_info in (info, step_info):
        assert set(actual_info) == {*keys, *(f"_{key}" for key in keys)}
        assert all(actual_info[key].shape == (2,) and actual_info[f"_{key}"].tolist() == [True, True] for key in keys)
    assert envs.get_action_meanings() == ["NOOP", "FIRE", "RIGHT", "LEFT", "RIGHTFIRE", "LEFTFIRE"]


def test_equivalent_seed_types_give_the_same_trajectory(make):
    envs = make("Pong", 2, **SHORT_EPISODES)
    expected = play_trajectory(envs, 30, seed=0)
    for seed in (0, np.int64(0), np.array(0), [0, 1], (np.uint8(0), 1), np.arange(2), range(2)):
        assert_same_calls(play_trajectory(envs, 30, seed=seed), expected)
    assert get_env_rows(play_trajectory(envs, 30, seed=[0, None]), 0) == get_env_rows(expected, 0)
    assert play_trajectory(envs, 30, seed=2**70) != expected


def test_unseeded_runs_differ(make):
    options = {"frameskip": (1, 9), "noop_max": 0}
    assert play_trajectory(make("Pong", **options), 20, seed=None) != play_trajectory(
        make("Pong", **options), 20, seed=None
    )


def test_an_unseeded_reset_continues_the_random_streams(make):
    first, second = make("Pong"), make("Pong")
    start = play_trajectory(first, 30, seed=1)
    play_trajectory(second, 30, seed=1)
    continued = play_trajectory(first, 30, seed=None)
    assert continued == play_trajectory(second, 30, seed=None) and continued != start


@pytest.mark.parametrize("mode", AUTORESET_MODES)
def test_a_masked_reset_changes_only_the_masked_envs(make, mode):
    envs, single_env = make("Pong", 2, autoreset_mode=mode), make("Pong", autoreset_mode=mode)
    actions = make_random_actions(envs, 40)
    uninterrupted = play_trajectory(envs, actions)
    before = play_trajectory(envs, actions[:20])
    options = {"reset_mask": np.array([False, True])}
    reset = split_rows(envs.reset(seed=[5, 9], options=options))
    after = continue_trajectory(envs, actions[20:])
    assert "reset_mask" in options
    assert reset[0].obs == before[-1][0].obs and reset[0].info == {}
    assert get_env_rows(before + after, 0) == get_env_rows(uninterrupted, 0)
    assert get_env_rows([reset, *after], 1) == get_env_rows(play_trajectory(single_env, actions[20:, 1:], seed=9), 0)


def test_a_masked_reset_cancels_a_pending_autoreset(make):
    envs = make("Pong", noop_max=0, max_num_frames_per_episode=8)
    assert play_trajectory(envs, 2)[-1][0].truncated
    envs.reset(options={"reset_mask": np.array([True])})
    assert envs.step([0])[-1]["episode_frame_number"] == 4


@pytest.mark.parametrize(
    ("arguments", "lives"),
    [({"options": {"reset_mask": [True]}}, 4), ({"options": {"reset_mask": [True]}, "seed": 1}, 5), ({}, 5)],
)
def test_only_a_masked_reset_without_a_seed_continues_after_a_lost_life(make, arguments, lives):
    envs = make("Breakout", episodic_life=True, autoreset_mode="Disabled")
    envs.reset(seed=0)
    assert any(envs.step([1])[2] for _ in range(200))
    assert envs.reset(**arguments)[1]["lives"] == lives


def test_results_are_independent_of_the_thread_count(make):
    runs = [
        play_trajectory(make("Breakout", 5, num_threads=thread_count, frameskip=(2, 6), **SHORT_EPISODES), 60)
        for thread_count in (1, 2, 4)
    ]
    assert count_rows(runs[0], "truncated") > 5
    for run in runs[1:]:
        assert_same_calls(run, runs[0])


@pytest.mark.parametrize("batch_size", [0, 1])
def test_returned_arrays_are_never_overwritten(make, batch_size):
    envs = make("Pong", 2, autoreset_mode="SameStep", batch_size=batch_size, **SHORT_EPISODES)
    results, copies = [envs.reset(seed=0)], []
    for _ in range(60):
        copies += [array.copy() for array in list_arrays(results[-1])]
        results.append(envs.step(envs.action_space.sample()))
    assert any("final_obs" in result[-1] for result in results)
    assert all(np.array_equal(*pair) for pair in zip(list_arrays(results[:-1]), copies, strict=True))


def test_writing_to_results_changes_nothing(make):
    envs = make("Pong", 2, autoreset_mode="SameStep", **SHORT_EPISODES)
    actions = make_random_actions(envs, 40)
    expected, result = play_trajectory(envs, actions), envs.reset(seed=0)
    for action, call in zip(actions, expected[1:], strict=True):
        for array in [*list_arrays(result), envs.get_ram(), *envs.get_screens()]:
            array[...] = 0
        result = envs.step(action)
        assert split_rows(result) == call


@pytest.mark.parametrize("mode", AUTORESET_MODES)
def test_results_are_independent_of_the_copy_option(make, mode):
    assert_same_calls(
        *(
            play_trajectory(make("Pong", 2, autoreset_mode=mode, copy=copy, **SHORT_EPISODES), 50)
            for copy in (False, True)
        )
    )


@pytest.mark.parametrize(("copy", "batch_size"), [(False, 0), (False, 1), (True, 0)])
def test_only_copies_allocate_observations(make, monkeypatch, copy, batch_size):
    monkeypatch.setattr("vecatari.batch.outputs.np", np)  # Guarded arrays would add their own allocations.
    envs = make("Pong", 2, copy=copy, batch_size=batch_size, autoreset_mode="SameStep", **SHORT_EPISODES)
    envs.reset(seed=0)
    actions = envs.action_space.sample()
    envs.step(actions)
    tracemalloc.start()
    truncation_count = sum(envs.step(actions)[3].sum() for _ in range(50))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert truncation_count and (peak > 4 * 84 * 84) == copy


def test_same_step_returns_in_one_call_what_next_step_does_in_two(make):
    same_step_envs, next_step_envs = (
        make("Pong", 2, autoreset_mode=mode, **SHORT_EPISODES) for mode in ("SameStep", "NextStep")
    )
    noop_actions = np.zeros((60, 2), int)
    same_step, next_step = play_trajectory(same_step_envs, noop_actions), play_trajectory(next_step_envs, noop_actions)
    for env_index in range(2):
        end = next(step_index for step_index, call in enumerate(same_step) if call[env_index].truncated)
        assert (same_step[end][env_index].final_obs, same_step[end][env_index].final_info) == (
            next_step[end][env_index].obs,
            next_step[end][env_index].info,
        )
        assert (same_step[end][env_index].obs, same_step[end][env_index].info) == (
            next_step[end + 1][env_index].obs,
            next_step[end + 1][env_index].info,
        )
        assert next_step[end + 1][env_index][1:4] == (0, False, False)
    assert all((row.final_obs is not None) == bool(row.truncated) for call in same_step for row in call)


def test_final_obs_is_dense(make):
    envs = make("Pong", 2, autoreset_mode="SameStep", noop_max=0, max_num_frames_per_episode=8)
    play_trajectory(envs, 1)
    envs.reset(options={"reset_mask": np.array([True, False])})
    info = envs.step([0, 0])[-1]
    assert (info["final_obs"].shape, info["final_obs"].dtype) == ((2, 4, 84, 84), np.uint8)
    for mask in (info["_final_obs"], info["_final_info"], info["final_info"]["_lives"]):
        assert mask.tolist() == [False, True]
    assert info["final_info"]["game_over"][1] and not info["game_over"][1]


def test_each_env_of_a_mixed_batch_equals_a_single_env(make):
    games, modes, difficulties = ["breakout", "air_raid", "pong"], [4, None, 1, 8], [1, 0, 2, 0]
    options = {"full_action_space": True, "preset": "sb3", "max_num_frames_per_episode": 300}
    envs = make(games, 4, mode=modes, difficulty=difficulties, **options)
    actions = make_random_actions(envs, 100)
    calls = play_trajectory(envs, actions, seed=3)
    assert envs.games == (*games, "breakout")
    assert [len(screen) for screen in envs.get_screens()] == [210, 250, 210, 210]
    for env_index, game in enumerate(envs.games):
        single_env = make(game, mode=modes[env_index], difficulty=difficulties[env_index], **options)
        assert_same_calls(
            get_env_rows(calls, env_index),
            get_env_rows(play_trajectory(single_env, actions[:, [env_index]], seed=3 + env_index), 0),
        )


def test_score_is_the_unclipped_total(make):
    clipped, unmodified = (play_trajectory(make("SpaceInvaders", reward_clipping=clip), 150) for clip in (True, False))
    assert (
        clipped[-1][0].info["score"]
        == sum(call[0].reward for call in unmodified[1:])
        > count_rows(clipped, "reward")
        > 0
    )


def test_ram_and_screens_are_current(make):
    envs = make("Pong", 2, preset="raw")
    envs.reset(seed=0)
    envs.set_ram(1, 14, 20)  # The player's points.
    assert envs.get_ram().shape == (2, 128) and envs.get_ram()[:, 14].tolist() == [0, 20]
    observations, rewards, *_ = envs.step([0, 0])
    assert rewards.tolist() == [0, 20]
    assert np.array_equal(envs.get_screens(), observations) and np.array_equal(envs.get_screens([1]), observations[1:])


@pytest.mark.parametrize(("layout", "shape"), [("stack", (3, 128)), ("chw", (384,)), ("hwc", (384,))])
def test_ram_observations_stack_the_ram(make, layout, shape):
    envs = make("Pong", obs_type="ram", stack_num=3, layout=layout)
    envs.reset(seed=0)
    history = [envs.get_ram()[0]] * 3
    for _ in range(4):
        observation = envs.step([2])[0][0]
        history.append(envs.get_ram()[0])
        assert np.array_equal(observation, np.reshape(history[-3:], shape))


@pytest.mark.parametrize("options", [{}, {"obs_type": "ram"}, {"maxpool": False}], ids=str)
def test_rendering_does_not_change_the_trajectory(make, options):
    envs, raw = make("Seaquest", render_mode="rgb_array", noop_max=0, **options), make("Seaquest", preset="raw")
    actions = make_random_actions(envs, 40)
    expected = play_trajectory(envs, actions)
    envs.reset(seed=0)
    raw.reset(seed=0)
    for action, call in zip(actions, expected[1:], strict=True):
        assert split_rows(envs.step(action)) == call
        assert np.array_equal(envs.render(), raw.step(action)[0])


def test_make_vec_builds_the_same_envs(make, engine):
    envs = gymnasium.make_vec("vecatari:vecatari/Breakout-v5", num_envs=2, engine=engine, preset="a3c", stack_num=2)
    assert envs.spec.id == "vecatari/Breakout-v5" and envs.metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP
    assert_same_calls(play_trajectory(envs, 20), play_trajectory(make("breakout", 2, preset="a3c", stack_num=2), 20))
    assert gymnasium.make_vec(envs.spec).observation_space == envs.observation_space


def test_a_with_block_closes_the_envs(make):
    with pytest.raises(KeyError), make("Pong") as envs:
        envs.reset(seed=0)
        raise KeyError
    assert envs.closed


def test_record_episode_statistics_reports_the_score(make):
    envs = wrappers.DictInfoToList(
        wrappers.RecordEpisodeStatistics(make("SpaceInvaders", 2, max_num_frames_per_episode=500))
    )
    envs.reset(seed=0)
    infos = [info for action in make_random_actions(envs, 260) for info in envs.step(action)[-1] if "episode" in info]
    assert len(infos) == 4 and all(info["episode"]["r"] == info["score"] > 0 for info in infos)


def test_dict_info_to_list_splits_final_results(make):
    envs = wrappers.DictInfoToList(make("Pong", 2, autoreset_mode="SameStep", noop_max=0, max_num_frames_per_episode=4))
    envs.reset(seed=0)
    for info in envs.step([0, 0])[-1]:
        assert info["final_obs"].shape == (4, 84, 84) and info["final_info"]["episode_frame_number"] == 4


def test_normalize_reward_scales_only_nonzero_rewards(make):
    unmodified, scaled = (
        play_trajectory(make("SpaceInvaders"), 150),
        play_trajectory(wrappers.NormalizeReward(make("SpaceInvaders")), 150),
    )
    assert [bool(call[0].reward) for call in unmodified] == [bool(call[0].reward) for call in scaled]
    assert count_rows(unmodified, "reward") and unmodified != scaled


def test_record_video_writes_all_envs_at_the_step_rate(make, tmp_path):
    moviepy = pytest.importorskip("moviepy")
    envs = wrappers.RecordVideo(make("Pong", 2, render_mode="rgb_array"), str(tmp_path / "videos"), video_length=10)
    play_trajectory(envs, 12)
    envs.close()
    (path,) = (tmp_path / "videos").glob("*.mp4")
    with moviepy.VideoFileClip(path) as video:
        assert video.fps == 15 and video.w * video.h == 2 * 210 * 160


@pytest.mark.parametrize(
    ("seed", "mask", "expected_seed"),
    [
        (3, None, 3),
        (np.int64(3), [False, True], 3),
        ([5, 9], None, 5),
        ([None, 9], None, 9),
        ([5, 9], [False, True], 9),
        ([5, None], [False, True], 1),
        (None, None, 1),
    ],
)
def test_reset_seeds_np_random(make, seed, mask, expected_seed):
    envs = make("Pong", 2, noop_max=0)
    envs.reset(seed=1)
    envs.reset(seed=seed, options={"reset_mask": mask})
    with pytest.raises(ValueError, match="reset_mask"):
        envs.reset(seed=7, options={"reset_mask": [True]})
    assert envs.np_random_seed == expected_seed
    assert envs.np_random.random() == np.random.default_rng(expected_seed).random()


@pytest.mark.parametrize("is_assigned", [False, True])
def test_np_random_continues_after_pickling(make, is_assigned):
    envs = make("Pong")
    envs.reset(seed=3)
    if is_assigned:
        envs.np_random = np.random.Generator(np.random.MT19937(4))
    envs.np_random.random()
    with pickle.loads(pickle.dumps(envs)) as loaded:
        assert loaded.np_random_seed == (-1 if is_assigned else 3)
        assert loaded.np_random.random() == envs.np_random.random()
