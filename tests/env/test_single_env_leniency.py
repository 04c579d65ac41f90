"""Compares the single env and its `ale` with ale-py's on unusual arguments: the results, or the exception's type."""

import pickle

import ale_py
import numpy as np
import pytest

import vecatari
from tests.support.drop_in_comparisons import assert_identical, compare_envs
from vecatari.env.ale_settings import DEFAULT_SETTINGS

pytestmark = pytest.mark.usefixtures("interpreted")

ENV_CLASSES = vecatari.AtariEnv, ale_py.env.AtariEnv


def create_started_envs(game, **arguments):
    envs = [env_class(game, **arguments) for env_class in ENV_CLASSES]
    assert_identical(*(env.reset(seed=True) for env in envs))
    return envs


@pytest.fixture(scope="module")
def expected_env():
    return ale_py.env.AtariEnv("boxing")


def test_indices_of_any_type_and_sign_match():
    actual, expected = create_started_envs("breakout")
    for action in [True, -1, -2, -4, np.int8(-1), np.array(2), np.uint64(3)] * 3:
        assert_identical(actual.step(action), expected.step(action), repr(action))
    assert actual.seed_game([1, 2]) == expected.seed_game([1, 2])
    assert actual.map_action_idx(-1.0, np.sign(0.3), 2) == expected.map_action_idx(-1.0, np.sign(0.3), 2)


@pytest.mark.parametrize("threshold", [0.5, 1.5, -0.2])
def test_continuous_actions_outside_the_space_match(threshold):
    actual, expected = create_started_envs("breakout", continuous=1, continuous_action_threshold=threshold)
    actions = np.random.default_rng(0).normal(0, 3, (60, 3)).astype(np.float32)
    actions[10, 0], actions[20, 0], actions[30] = 500, -500, np.nan
    for action in actions:
        assert_identical(actual.step(action), expected.step(action), repr(action))


@pytest.mark.parametrize(
    "arguments",
    [
        {"repeat_action_probability": -1, "max_num_frames_per_episode": -1, "full_action_space": None},
        {"repeat_action_probability": 2, "max_num_frames_per_episode": np.int64(0)},
        {"repeat_action_probability": False, "full_action_space": "yes", "continuous_action_threshold": None},
    ],
)
def test_unusual_options_match(arguments):
    compare_envs(*(env_class("breakout", **arguments) for env_class in ENV_CLASSES), 20)


def test_unusual_calls_of_the_interface_match(engine):
    actual, expected = vecatari.ALEInterface(engine), ale_py.ALEInterface()

    def call_both(name, *arguments):
        assert_identical(getattr(actual, name)(*arguments), getattr(expected, name)(*arguments), f"{name}{arguments}")

    def compare_settings():
        for key in [*DEFAULT_SETTINGS, "missing"]:
            for getter in ("getInt", "getFloat", "getBool", "getString"):
                call_both(getter, key)

    compare_settings()
    for key, value in [("frame_skip", 0), ("random_seed", True), ("max_num_frames", 9), ("volume", 3)]:
        call_both("setInt", key, value)
    call_both("setInt", "max_num_frames_per_episode", -5)
    call_both("setFloat", "repeat_action_probability", 0.123456789)
    call_both("setBool", "restricted_action_set", True)
    call_both("loadROM", bytes(ale_py.roms.get_rom_path("breakout")))
    call_both("loadROM", "")
    call_both("setInt", "frame_skip", 4)  # It has no effect until the next `loadROM`.
    compare_settings()
    for arguments in [(True,), (3, -1.0), (4, 3), (19,), (40,), (3, 1000.0), (np.array(4), np.float32(-0.5))] * 4:
        call_both("act", *arguments)
        call_both("getRAM")
    call_both("setRAM", True, True)
    buffers = bytearray(128), bytearray(128)
    actual.getRAM(buffer=buffers[0]), expected.getRAM(buffer=buffers[1])
    assert buffers[0] == buffers[1] != bytearray(128)


def test_equal_states_have_equal_hashes(engine):
    env = vecatari.AtariEnv("pong", engine=engine)
    state = env.clone_state()
    env.step(0)
    assert len({state, pickle.loads(pickle.dumps(state)), env.clone_state()}) == 2
    env.restore_state(state)
    assert env.clone_state() in {state}


def test_display_screen_shows_every_frame(monkeypatch):
    pytest.importorskip("pygame")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    ale, frames = vecatari.ALEInterface(), []
    ale.setBool("display_screen", True)
    ale.loadROM("pong")
    monkeypatch.setattr(ale._window, "_draw_frame", frames.append)
    ale.act(0)
    assert_identical(frames, [ale.getScreenRGB()])


@pytest.mark.parametrize(
    "call",
    [
        lambda env: env.step(18),
        lambda env: env.step(-19),
        lambda env: env.step(1.0),
        lambda env: env.reset(seed=-1),
        lambda env: env.reset(seed=1.5),
        lambda env: env.map_action_idx(2, 0, False),
        lambda env: env.ale.act(-1),
        lambda env: env.ale.setMode(9),
        lambda env: env.ale.setDifficulty(9),
        lambda env: env.ale.setRAM(128, 0),
        lambda env: env.ale.setRAM(0, 256),
        lambda env: env.ale.setInt("missing", 0),
        lambda env: env.ale.setInt("random_seed", 2**31),
        lambda env: env.ale.getRAM(np.zeros(128)),
        lambda env: env.ale.getRAM([np.uint8(0)] * 128),
        lambda env: env.ale.getScreen(np.zeros((2, 2), np.uint8)),
        lambda env: type(env)("boxing", frameskip=4.0),
        lambda env: type(env)("boxing", obs_type="image"),
        lambda env: type(env)("boxing", mode=9),
    ],
)
def test_an_error_is_of_the_type_that_ale_py_raises(call, expected_env):
    with pytest.raises(Exception) as expected_error:
        call(expected_env)
    with pytest.raises(expected_error.type):
        call(vecatari.AtariEnv("boxing"))


def test_a_pickle_holds_a_paddle_strength_above_one(engine):
    env = vecatari.AtariEnv("breakout", repeat_action_probability=0, engine=engine)
    env.ale.act(3, 1000.0)
    assert_identical(pickle.loads(pickle.dumps(env)).step(2), env.step(2))
