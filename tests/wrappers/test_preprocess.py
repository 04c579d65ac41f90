"""Tests `Preprocess`, mostly over other libraries' vector envs."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from tests.support import frame_references as reference
from tests.support.trajectories import (
    AUTORESET_MODES,
    assert_same_calls,
    continue_trajectory,
    count_rows,
    get_env_rows,
    make_random_actions,
    play_trajectory,
)
from vecatari.wrappers import Preprocess

NO_RESIZE_OPTIONS = {"img_height": None, "img_width": None, "stack_num": 2, "stack_padding": "zero"}


class CounterEnv(gymnasium.Env):
    """Gives a reward of 1 for each of `length` frames. Its reused image holds time, 100 - time and the action sum."""

    observation_space, action_space = Box(0, 255, (1, 3), np.uint8), Discrete(3)

    def __init__(self, length):
        self._length, self._image = length, np.zeros((1, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        self._image[:] = 0, 100, 0
        return self._image, {"time": 0}

    def step(self, action):
        if action not in self.action_space:
            raise ValueError("invalid action")
        time = int(self._image[0, 0]) + 1
        self._image[:] = time, 100 - time, self._image[0, 2] + action
        ended = time == self._length
        return self._image, 1.0, ended and time % 2 == 1, ended and time % 2 == 0, {"time": time}


def make_counter_envs(lengths, mode="Disabled", vector_type=SyncVectorEnv):
    return vector_type([partial(CounterEnv, length) for length in lengths], autoreset_mode=mode, copy=False)


class ReferenceFrameSkip(gymnasium.Wrapper):
    """The frame skip and max-pooling that `Preprocess` must apply to each env, for a single env."""

    def __init__(self, env, skip, maxpool):
        super().__init__(env)
        self._skip, self._pooled_count = skip, 1 + maxpool

    def step(self, action):
        images, total_reward = [], 0
        for _ in range(self._skip):
            image, reward, *flags, info = self.env.step(action)
            images, total_reward = [*images, image.copy()], total_reward + reward
            if any(flags):
                break
        return np.max(images[-self._pooled_count :], axis=0), total_reward, *flags, info


def make_reference_envs(lengths, mode, skip, maxpool=True):
    def make_env(length):
        env = gymnasium.wrappers.TransformObservation(
            ReferenceFrameSkip(CounterEnv(length), skip, maxpool), np.copy, None
        )
        return gymnasium.wrappers.FrameStackObservation(env, 2, padding_type="zero")

    return SyncVectorEnv([partial(make_env, length) for length in lengths], autoreset_mode=mode)


def assert_equal_runs(actual_envs, expected_envs):
    calls = play_trajectory(actual_envs, 40, keys=["time"])
    assert_same_calls(calls, play_trajectory(expected_envs, 40, keys=["time"]))
    assert count_rows(calls, "terminated") and count_rows(calls, "truncated")


@pytest.mark.parametrize("mode", AUTORESET_MODES)
@pytest.mark.parametrize(("skip", "maxpool"), [(1, True), (2, True), (4, True), (4, False)])
def test_a_skip_stops_at_the_end_of_an_episode(mode, skip, maxpool):
    lengths = [1, 2, 5, 6, 7, 8, 23]
    envs = Preprocess(
        make_counter_envs(lengths), frameskip=skip, maxpool=maxpool, autoreset_mode=mode, **NO_RESIZE_OPTIONS
    )
    assert envs.metadata["autoreset_mode"] is AutoresetMode(mode)
    assert envs.env.metadata["autoreset_mode"] is AutoresetMode.DISABLED
    assert_equal_runs(envs, make_reference_envs(lengths, mode, skip, maxpool))


def test_wraps_an_async_vector_env():
    envs = Preprocess(
        make_counter_envs([5, 14], vector_type=AsyncVectorEnv),
        autoreset_mode="SameStep",
        copy=False,
        **NO_RESIZE_OPTIONS,
    )
    assert_equal_runs(envs, make_reference_envs([5, 14], "SameStep", 4))
    envs.close()


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_autoresetting_envs_require_a_frameskip_of_one(mode):
    def make_copying_env(length):  # SyncVectorEnv keeps a final observation by reference.
        return gymnasium.wrappers.TransformObservation(CounterEnv(length), np.copy, None)

    inner_envs = SyncVectorEnv(
        [partial(make_copying_env, length) for length in (1, 4, 7)], autoreset_mode=mode, copy=False
    )
    assert_equal_runs(Preprocess(inner_envs, frameskip=1, **NO_RESIZE_OPTIONS), make_reference_envs([1, 4, 7], mode, 1))
    for options in ({"frameskip": 2}, {"frameskip": (1, 3)}, {"frameskip": 1, "autoreset_mode": "Disabled"}):
        with pytest.raises(ValueError, match=f"autoreset mode {mode}.*autoreset disabled"):
            Preprocess(inner_envs, **options)
    assert not inner_envs.closed


def test_a_random_skip_is_seeded_and_shared_by_the_batch():
    envs = Preprocess(make_counter_envs([99, 99]), frameskip=(2, 5), **NO_RESIZE_OPTIONS)
    calls = play_trajectory(envs, 20, seed=1)
    skips = [[row.reward for row in get_env_rows(calls[1:], env_index)] for env_index in range(2)]
    assert skips[0] == skips[1] and set(skips[0]) == {2, 3, 4}
    assert play_trajectory(envs, 20, seed=2) != calls
    envs.reset(seed=1)
    with pytest.raises(ValueError, match="invalid action"):
        envs.step([5, 0])
    assert_same_calls(continue_trajectory(envs, make_random_actions(envs, 20)), calls[1:])


def test_results_are_never_overwritten():
    envs = Preprocess(make_counter_envs([99]), **NO_RESIZE_OPTIONS)
    first_observations = envs.reset()[0]
    envs.step([1])
    assert first_observations.tolist() == [[[[0, 0, 0]], [[0, 100, 0]]]]


def test_wrapping_the_raw_preset_equals_builtin_preprocessing(make):
    frame_options = {"gray_method": "luma", "crop": np.s_[34:194, :], "scale": "unit", "layout": "hwc"}
    episode_options = {"noop_max": 0, "autoreset_mode": "Disabled", "max_num_frames_per_episode": 102}
    wrapped = Preprocess(make("Seaquest", 2, preset="raw", frameskip=1, **episode_options), **frame_options)
    assert_same_calls(
        play_trajectory(wrapped, 60), play_trajectory(make("Seaquest", 2, **episode_options, **frame_options), 60)
    )


def make_cart_pole_envs(mode):
    pytest.importorskip("pygame")
    settings = {"vector_kwargs": {"autoreset_mode": mode}, "render_mode": "rgb_array"}
    return gymnasium.make_vec("CartPole-v1", 2, vectorization_mode="sync", **settings)


def test_rendered_cart_pole_equals_the_reference():
    envs = Preprocess(make_cart_pole_envs("Disabled"), "render", crop=np.s_[160:320, :], frameskip=4)
    assert envs.observation_space.shape == (2, 4, 84, 84) and envs.metadata["render_fps"] == 12
    first_observations = envs.reset(seed=4)[0]
    single_env = gymnasium.make("CartPole-v1", render_mode="rgb_array")
    single_env.reset(seed=5)
    frames, ended = [reference.compute_frame([single_env.render()], envs.options)], False
    assert np.array_equal(first_observations[1], reference.compute_observation(frames, envs.options))
    while not ended:
        observations, rewards, terminated, _, _ = envs.step(np.array([len(frames) % 2, 1]))
        screens = []
        while len(screens) < 4 and not ended:
            ended = single_env.step(1)[2]
            screens.append(single_env.render())
        frames.append(reference.compute_frame(screens[-2:], envs.options))
        assert np.array_equal(observations[1], reference.compute_observation(frames, envs.options))
        assert (rewards[1], terminated[1]) == (len(screens), ended)
    assert len(screens) < 4, "the episode must end during a skip"


def test_wraps_the_native_cart_pole_vector_env():
    pytest.importorskip("pygame")
    envs = Preprocess(
        gymnasium.make_vec("CartPole-v1", 2, render_mode="rgb_array"), "render", preset="a3c", frameskip=1
    )
    envs.reset(seed=0)
    assert any(envs.step(np.array([1, 1]))[2][0] for _ in range(20))
    stack = envs.step(np.array([1, 1]))[0][0]
    assert not stack[:3].any() and np.array_equal(
        stack[3] * 255, reference.compute_frame([envs.render()[0]], envs.options)
    )


@pytest.mark.parametrize(
    ("invalid_call", "error", "message"),
    [
        (lambda: Preprocess(make_cart_pole_envs("Disabled")), ValueError, 'uint8 images.*source="render"'),
        (lambda: Preprocess(make_cart_pole_envs("SameStep"), "render", frameskip=1), ValueError, "cannot be rendered"),
        (lambda: Preprocess(make_counter_envs([3]), "render"), ValueError, 'render_mode="rgb_array"'),
        (lambda: Preprocess(make_counter_envs([3]), "pixels"), ValueError, "source must be one of"),
        (lambda: Preprocess(make_counter_envs([3]), noop_max=3), TypeError, "unknown option 'noop_max'"),
        (lambda: Preprocess(make_counter_envs([3]), obs_type="rgb"), ValueError, "cannot be made from images"),
        (lambda: Preprocess(make_counter_envs([3])).step([0]), gymnasium.error.ResetNeeded, "call reset"),
    ],
)
def test_invalid_calls_raise(invalid_call, error, message):
    with pytest.raises(error, match=message):
        invalid_call()


def test_calls_after_an_episode_end_or_close_raise():
    envs = Preprocess(make_counter_envs([9, 3]))
    envs.reset()
    envs.step([0, 0])
    with pytest.raises(gymnasium.error.ResetNeeded, match="env 1 has ended"):
        envs.step([0, 0])
    envs.close()
    with pytest.raises(RuntimeError, match="closed"):
        envs.reset()
