"""Compares each preset with its reference implementation, from the same seed and actions."""

import functools
import sys

import cv2
import gymnasium
import numpy as np
import pytest
import skimage.transform
from gymnasium.wrappers.vector import ClipAction, RescaleAction

import vecatari
from tests.support import reference_stacks as stacks
from tests.support.frame_references import assert_within_levels
from tests.support.trajectories import (
    ALE_INFO_KEYS,
    AUTORESET_MODES,
    assert_same_calls,
    count_rows,
    make_random_actions,
    play_trajectory,
)
from vecatari.engines.ale import symbols

STACKS = {"gymnasium": stacks.make_gymnasium_stack, "raw": stacks.make_raw_stack, "cleanrl": stacks.make_cleanrl_stack}
# The fire reset of these references returns no info.
INFO_KEYS = {"gymnasium": ALE_INFO_KEYS, "raw": ALE_INFO_KEYS, "cleanrl": (), "sb3": ()}
FRAME_LIMIT = "max_num_frames_per_episode"


@functools.cache
def run_reference(preset, game, steps, envs, **options):
    if preset == "sb3":
        return play_trajectory(stacks.Sb3Stack(game, envs, **options), steps, seed=7, keys=())
    return play_trajectory(
        stacks.make_vector_env(STACKS[preset], envs, game=game, **options), steps, seed=7, keys=INFO_KEYS[preset]
    )


def compare_with_reference(make, preset, game, steps, envs=1, **options):
    """Returns the trajectory, so that the caller can assert that it contains the events under test."""
    mode = {"autoreset_mode": "SameStep"} if preset == "sb3" else {}
    actual = play_trajectory(make(game, envs, preset=preset, **mode, **options), steps, seed=7, keys=INFO_KEYS[preset])
    assert_same_calls(actual, run_reference(preset, game, steps, envs, **options))
    return actual


@pytest.mark.parametrize("mode", AUTORESET_MODES)
def test_gymnasium_through_game_ends_and_frame_caps(make, mode):
    calls = compare_with_reference(
        make, "gymnasium", "ALE/Breakout-v5", 560, envs=2, autoreset_mode=mode, **{FRAME_LIMIT: 701}
    )
    assert count_rows(calls, "terminated") and count_rows(calls, "truncated") and count_rows(calls, "reward")


@pytest.mark.parametrize(
    ("game", "height"), [("Pong", 210), ("Carnival", 214), ("Pooyan", 220), ("JourneyEscape", 230), ("AirRaid", 250)]
)
def test_every_screen_height(make, game, height):
    assert (
        count_rows(compare_with_reference(make, "gymnasium", f"ALE/{game}-v5", 120, **{FRAME_LIMIT: 203}), "truncated")
        >= 2
    )
    assert compare_with_reference(make, "raw", f"ALE/{game}-v5", 30)[0][0].obs[0] == (height, 160, 3)


@pytest.mark.parametrize("frame_limit", [41, 42, 43, 44])
def test_last_frame_matches_for_truncation_at_each_skip_offset(make, frame_limit):
    """Seaquest's waves move on every frame."""
    calls = compare_with_reference(make, "gymnasium", "ALE/Seaquest-v5", 24, noop_max=0, **{FRAME_LIMIT: frame_limit})
    assert count_rows(calls, "truncated") == 2


@pytest.mark.parametrize(
    "options",
    [{"frameskip": 1}, {"frameskip": 2}, {"frameskip": 5, "grayscale": False}, {"noop_max": 3}],
    ids=str,
)
def test_gymnasium_with_other_settings(make, options):
    assert count_rows(
        compare_with_reference(make, "gymnasium", "ALE/SpaceInvaders-v5", 150, **options, **{FRAME_LIMIT: 131}),
        "truncated",
    )


def test_gymnasium_takes_sticky_actions_from_the_id(make):
    compare_with_reference(make, "gymnasium", "PongNoFrameskip-v4", 80)


def test_a_game_that_ends_during_the_no_ops_starts_again(make):
    assert (
        count_rows(compare_with_reference(make, "gymnasium", "ALE/Pong-v5", 40, **{FRAME_LIMIT: 12}), "truncated") > 8
    )


@pytest.mark.filterwarnings("ignore:.*is out of date")
@pytest.mark.parametrize(
    ("game", "steps"),
    [("ALE/Breakout-v5", 500), ("Breakout-v4", 600), ("Breakout-v0", 600), ("BreakoutNoFrameskip-v4", 1200)],
)
def test_raw_through_game_ends(make, game, steps):
    assert count_rows(compare_with_reference(make, "raw", game, steps), "terminated")


@pytest.mark.parametrize("mode", AUTORESET_MODES)
def test_raw_keeps_drawing_sticky_actions_after_the_end(make, mode):
    calls = compare_with_reference(
        make, "raw", "ALE/Boxing-v5", 150, autoreset_mode=mode, frameskip=(3, 9), **{FRAME_LIMIT: 101}
    )
    assert count_rows(calls, "truncated") > 5


@pytest.mark.parametrize(
    ("game", "options"),
    [
        ("Breakout", {"full_action_space": True, "mode": 12, "difficulty": 1}),
        ("Pong", {"mode": 1, "difficulty": 3, "repeat_action_probability": 0.6}),
        ("SpaceInvaders", {"mode": 9, "difficulty": 1, "obs_type": "ram"}),
        ("Seaquest", {"obs_type": "grayscale", "difficulty": 1}),
        ("Boxing", {"continuous": True}),
        ("Breakout", {"continuous": True}),
        ("Pong", {"continuous": True, "continuous_action_threshold": 0.2}),
    ],
    ids=str,
)
def test_raw_with_ale_options(make, game, options):
    settings = {FRAME_LIMIT: 302, **options}
    envs = make(f"ALE/{game}-v5", preset="raw", **settings)
    if options.get("obs_type") == "grayscale":  # vecatari keeps an axis for its one channel.
        envs = gymnasium.wrappers.vector.ReshapeObservation(envs, (210, 160))
    calls = play_trajectory(envs, 160, seed=7, keys=ALE_INFO_KEYS)
    assert_same_calls(calls, run_reference("raw", f"ALE/{game}-v5", 160, 1, **settings))
    assert count_rows(calls, "truncated") == 2


@pytest.mark.parametrize(
    ("wrap", "action_bound"), [(ClipAction, 4), (lambda envs: RescaleAction(envs, np.float32(-1), np.float32(1)), 1)]
)
def test_continuous_actions_under_action_wrappers(make, wrap, action_bound):
    actions = (
        np.random.default_rng(0)
        .uniform(-1.3 * action_bound, 1.3 * action_bound, (80, 1, 3))
        .clip(-action_bound, action_bound)
    )
    actual_envs = wrap(make("ALE/Breakout-v5", preset="raw", continuous=True))
    expected_envs = wrap(stacks.make_vector_env(stacks.make_raw_stack, 1, game="ALE/Breakout-v5", continuous=True))
    assert_same_calls(
        *(
            play_trajectory(envs, actions.astype(np.float32), keys=ALE_INFO_KEYS)
            for envs in (actual_envs, expected_envs)
        )
    )


@pytest.mark.parametrize("preset", ["sb3", "cleanrl"])
def test_deepmind_presets_through_lives_game_ends_and_frame_caps(make, preset):
    pytest.importorskip("stable_baselines3")
    calls = compare_with_reference(make, preset, "BreakoutNoFrameskip-v4", 450, envs=2, **{FRAME_LIMIT: 751})
    assert count_rows(calls, "terminated") > 15 and count_rows(calls, "truncated")


@pytest.mark.parametrize("preset", ["sb3", "cleanrl"])
@pytest.mark.parametrize(("game", "steps"), [("SpaceInvaders", 700), ("JourneyEscape", 250)])
def test_deepmind_presets_clip_rewards(make, preset, game, steps):
    """JourneyEscape has negative rewards, and has no plain FIRE to press at a reset."""
    pytest.importorskip("stable_baselines3")
    rewards = {
        row.reward for call in compare_with_reference(make, preset, f"{game}NoFrameskip-v4", steps) for row in call
    }
    assert rewards == {None, 0, -1 if game == "JourneyEscape" else 1}


def test_ale_is_called_directly_where_it_exports_its_methods():
    assert (symbols.find_method_addresses() is not None) == (sys.platform == "linux")


@pytest.mark.parametrize(
    ("preset", "game", "steps", "options"),
    [
        ("gymnasium", "ALE/Breakout-v5", 560, {"envs": 2, "autoreset_mode": "SameStep", FRAME_LIMIT: 701}),
        ("gymnasium", "ALE/AirRaid-v5", 120, {FRAME_LIMIT: 203}),
        ("raw", "ALE/Pong-v5", 100, {"continuous": True, "mode": 1, FRAME_LIMIT: 302}),
    ],
)
def test_ale_through_its_python_api(monkeypatch, preset, game, steps, options):
    monkeypatch.setenv("VECATARI_ALE_PORTABLE", "1")
    monkeypatch.setattr(symbols, "get_buffer_addresses", None)  # The direct path would fail.
    compare_with_reference(functools.partial(vecatari.make, engine="ale"), preset, game, steps, **options)


def preprocess_ray_frame(screen, size=80, gray=False, centered=True):
    image = cv2.resize(screen[25:-25], (80, 80))
    image = cv2.resize(image, (size, size)) if size < 80 else image
    image = image.mean(axis=2, keepdims=True) if gray else image.astype(float)
    return np.float32((image - 128) / 128 if centered else image / 255)


def preprocess_universe_frame(screen, gray=False):
    image = cv2.resize(cv2.resize(screen[34:194], (80, 80)), (42, 42))
    return np.float32((image.mean(axis=2, keepdims=True) if gray else image) / 255)


def preprocess_a3c_frame(screen, crop=np.s_[:, :], gray=True):
    image = cv2.resize(screen[crop], (42, 42))
    return np.float32(np.atleast_3d(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if gray else image) / 255)


def preprocess_skimage_frame(screen):
    return (skimage.transform.resize(screen, (84, 84)) * 255).astype(np.uint8)


def stack_a3c_frames(frames, channels_first=True):
    stack = np.concatenate(([np.zeros_like(frames[0])] * 3 + frames)[-4:], axis=2)
    return stack.transpose(2, 0, 1) if channels_first else stack


def get_newest_frame(frames):
    return frames[-1]


@functools.cache
def run_unpooled_reference(frameskip):
    """Returns the expected result of each call in next-step mode: ale-py with Gymnasium's no-ops and frame skip."""
    env = gymnasium.make("ALE/Breakout-v5", frameskip=1, **{FRAME_LIMIT: 701}).unwrapped
    # Serve and stand still until the game is lost. Then move and never serve, until the cap.
    actions, calls, ended = [1] * 180 + np.random.default_rng(3).choice([0, 2, 3], 260).tolist(), [], True
    for step_index, action in enumerate(actions):
        if ended:
            env.reset(seed=None if step_index else 7)
        frames = (1, 31) if ended else frameskip
        total = 0
        for _ in range(env.np_random.integers(*frames) if isinstance(frames, tuple) else frames):
            screen, reward, *flags, _ = env.step(0 if ended else action)
            total += reward
            if any(flags):
                break
        calls.append((action, ended, screen, env.ale.getRAM(), (total, *flags)))
        ended = any(flags)
    assert all(any(call[-1][flag] for call in calls) for flag in (1, 2)), "both termination and truncation must occur"
    return calls


@pytest.mark.parametrize(
    ("preset", "options", "preprocess_frame", "stack_frames", "gray_level"),
    [
        ("skimage", {}, preprocess_skimage_frame, get_newest_frame, 1),
        ("ray", {}, preprocess_ray_frame, get_newest_frame, 1 / 128),
        (
            "ray",
            {"img_height": 42, "img_width": 42, "grayscale": True, "scale": "unit"},
            functools.partial(preprocess_ray_frame, size=42, gray=True, centered=False),
            get_newest_frame,
            1 / 255,
        ),
        ("universe", {}, preprocess_universe_frame, get_newest_frame, 1 / 255),
        (
            "universe",
            {"grayscale": True},
            functools.partial(preprocess_universe_frame, gray=True),
            get_newest_frame,
            1 / 255,
        ),
        ("a3c", {}, preprocess_a3c_frame, stack_a3c_frames, 1 / 255),
        (
            "a3c",
            {"grayscale": False, "crop": np.s_[30:200, 8:], "layout": "hwc"},
            functools.partial(preprocess_a3c_frame, crop=np.s_[30:200, 8:], gray=False),
            functools.partial(stack_a3c_frames, channels_first=False),
            1 / 255,
        ),
    ],
    ids=["skimage", "ray", "ray-small-gray", "universe", "universe-gray", "a3c", "a3c-color-crop"],
)
def test_unpooled_presets_are_within_a_level(make, preset, options, preprocess_frame, stack_frames, gray_level):
    envs, frames = make("Breakout", preset=preset, **options, **{FRAME_LIMIT: 701}), []
    for step_index, (action, is_first_step, screen, _, outcome) in enumerate(
        run_unpooled_reference((2, 5) if preset == "skimage" else 4)
    ):
        observations, *actual, _ = envs.step([action]) if step_index else envs.reset(seed=7)
        frames = [*([] if is_first_step else frames[-3:]), preprocess_frame(screen)]
        assert_within_levels(1, observations[0], stack_frames(frames), gray_level)
        assert observations in envs.observation_space
        assert not step_index or tuple(column[0] for column in actual) == outcome


def test_ray_preset_centers_ram(make):
    envs = make("Breakout", preset="ray", obs_type="ram", **{FRAME_LIMIT: 701})
    for step_index, (action, _, _, ram, _) in enumerate(run_unpooled_reference(4)):
        observations = (envs.step([action]) if step_index else envs.reset(seed=7))[0]
        assert_within_levels(0, observations[0], (np.float32(ram) - 128) / 128)


def test_a_fire_reset_that_ends_the_game_returns_the_next_game(make):
    envs = make("Seaquest", preset="sb3", noop_max=0, **{FRAME_LIMIT: 8})
    observations, info = envs.reset(seed=0)
    assert info["episode_frame_number"] == 0 and not info["game_over"]
    assert np.array_equal(
        observations[0, -1], stacks.resize_to_84(cv2.cvtColor(envs.get_screens()[0], cv2.COLOR_RGB2GRAY))
    )
    assert envs.step(make_random_actions(envs, 1)[0])[-1]["episode_frame_number"] == 4
