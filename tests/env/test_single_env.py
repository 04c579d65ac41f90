"""Compares the single env and its `ale` with ale-py's, and runs them under Gymnasium's tools."""

import copy
import inspect
import itertools
import pickle

import ale_py
import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import AtariPreprocessing
from hypothesis import given, settings
from hypothesis import strategies as st

import vecatari
from tests.support.drop_in_comparisons import assert_identical, compare_envs, compare_steps, create_env_pair
from vecatari.backends.cpu import console_check, known_answers
from vecatari.engines.native.engine import InterpretedEngine
from vecatari.env.registration import get_id_arguments
from vecatari.games import GAMES, get_title

pytestmark = pytest.mark.usefixtures("interpreted")

GETTERS = [
    *("lives", "game_over", "game_truncated", "getFrameNumber", "getEpisodeFrameNumber", "getRAM", "getRAMSize"),
    *("getScreen", "getScreenRGB", "getScreenGrayscale", "getScreenDims", "getMinimalActionSet", "getLegalActionSet"),
    *("getAvailableModes", "getAvailableDifficulties"),
]


def assert_same_consoles(actual, expected):
    for name in GETTERS:
        assert_identical(getattr(actual, name)(), getattr(expected, name)(), name)


def play_steps(env, step_count=20):
    return [env.step(step_index % 4) for step_index in range(step_count)]


def test_results_equal_ale_through_game_ends(engine):
    events = compare_envs(*create_env_pair("Breakout-v5", engine), 330)
    assert events["terminations"] and events["rewards"]


@settings(max_examples=6)
@given(st.data())
def test_results_equal_ale_for_any_arguments(data):
    game = GAMES[data.draw(st.sampled_from(["breakout", "air_raid", "space_invaders", "freeway"]))]
    arguments = {
        "mode": st.sampled_from([None, *game.modes]),
        "difficulty": st.sampled_from([None, *game.difficulties]),
        "obs_type": st.sampled_from(["rgb", "grayscale", "ram"]),
        "frameskip": st.sampled_from([1, 3, (2, 5)]),
        "repeat_action_probability": st.floats(0, 1),
        "full_action_space": st.booleans(),
        "continuous": st.booleans(),
        "continuous_action_threshold": st.floats(0.1, 0.9),
        "max_num_frames_per_episode": st.none() | st.integers(20, 150),
    }
    envs = create_env_pair(f"{get_title(game.name)}-v5", **data.draw(st.fixed_dictionaries(arguments)))
    compare_envs(*envs, 80, data.draw(st.integers(0, 2**70)))


def test_atari_preprocessing_gives_the_same_results():
    envs = create_env_pair("BreakoutNoFrameskip-v4", max_num_frames_per_episode=301)
    assert compare_envs(*(AtariPreprocessing(env) for env in envs), 100, seed=3)["truncations"]


def test_signature_ids_and_methods_equal_ale():
    actual_parameters = list(inspect.signature(vecatari.AtariEnv).parameters.values())[:-1]
    expected_parameters = inspect.signature(ale_py.env.AtariEnv).parameters.values()
    assert [(item.name, item.default) for item in actual_parameters] == [
        (item.name, item.default) for item in expected_parameters
    ]
    for actual_class, expected_class in (
        (vecatari.AtariEnv, ale_py.env.AtariEnv),
        (vecatari.ALEInterface, ale_py.ALEInterface),
        (vecatari.ALEState, ale_py.ALEState),
    ):
        assert {name for name in dir(expected_class) if not name.startswith("_")} <= set(dir(actual_class))
    defaults = {item.name: item.default for item in actual_parameters}
    for spec in [spec for spec in gymnasium.registry.values() if spec.entry_point == "ale_py.env:AtariEnv"]:
        game_id = gymnasium.spec(f"vecatari/{spec.id.removeprefix('ALE/')}").kwargs["game"]
        assert defaults | get_id_arguments(game_id) == defaults | spec.kwargs

    actual, expected = (env.unwrapped for env in create_env_pair("Boxing-v5"))
    assert actual.get_action_meanings() == expected.get_action_meanings()
    assert actual.get_keys_to_action() == expected.get_keys_to_action()
    for position in itertools.product((-1, 0, 1), (-1, 0, 1), (False, True)):
        assert actual.map_action_idx(*position) == expected.map_action_idx(*position)


@pytest.mark.parametrize(("engine", "portable"), [("native", ""), ("ale", ""), ("ale", "1")])
def test_the_interface_equals_ale(engine, portable, monkeypatch):
    monkeypatch.setenv("VECATARI_ALE_PORTABLE", portable)
    actual, expected = vecatari.ALEInterface(engine), ale_py.ALEInterface()

    def call_both(name, *arguments):
        assert_identical(getattr(actual, name)(*arguments), getattr(expected, name)(*arguments), name)

    def act_both(frame_count):
        for frame in range(frame_count):
            call_both("act", (ale_py.Action.FIRE, 3, np.int64(4))[frame // 5 % 3], 0.5 if frame % 4 else 1.0)
        assert_same_consoles(actual, expected)

    call_both("setInt", "random_seed", 5)
    call_both("setInt", "max_num_frames_per_episode", 90)
    call_both("setFloat", "repeat_action_probability", 0.3)
    call_both("loadROM", ale_py.roms.get_rom_path("breakout"))
    assert_same_consoles(actual, expected)
    act_both(30)
    call_both("setDifficulty", 1)
    act_both(10)
    call_both("setMode", 8)
    call_both("reset_game")
    call_both("setRAM", 57, 2)
    act_both(100)
    assert actual.game_truncated() and not actual.game_over(with_truncation=False)
    for key in ("random_seed", "frame_skip", "max_num_frames", "system_random_seed", "paddle_min", "paddle_max"):
        call_both("getInt", key)
    for key in ("color_averaging", "display_screen", "sound", "sound_obs", "truncate_on_loss_of_life"):
        call_both("getBool", key)
    call_both("getFloat", "repeat_action_probability")
    call_both("getString", "rom_file")
    for name in ("getRAM", "getScreen", "getScreenRGB", "getScreenGrayscale"):
        out = np.empty_like(getattr(expected, name)())
        assert getattr(actual, name)(out) is None
        assert_identical(out, getattr(expected, name)(), name)


def test_a_restore_without_rng_continues_as_ale_does(engine):
    envs = [env.unwrapped for env in create_env_pair("Breakout-v5", engine, repeat_action_probability=0.8)]
    compare_envs(*envs, 30)
    states = [env.clone_state() for env in envs]
    for name in ("getFrameNumber", "getEpisodeFrameNumber", "getCurrentMode", "getDifficulty"):
        assert getattr(states[0], name)() == getattr(states[1], name)()
    for seed in range(3):
        compare_steps(*envs, 20, seed)
        assert envs[0].clone_state() != states[0]
        for env, state in zip(envs, states, strict=True):
            env.restore_state(state)
        assert envs[0].clone_state() == states[0]
    assert compare_steps(*envs, 250)["terminations"]


def test_states_pickles_and_copies_continue_identically(engine):
    env = gymnasium.make("vecatari/Breakout-v4", engine=engine, repeat_action_probability=0.5, mode=4)
    pickle.loads(pickle.dumps(env)).reset()
    env.reset(seed=1)
    play_steps(env)
    copies = [pickle.loads(pickle.dumps(env)), copy.deepcopy(env)]
    state, screen, generator = (
        env.unwrapped.ale.cloneSystemState(),
        env.unwrapped._get_obs(),
        copy.deepcopy(env.np_random),
    )
    expected = play_steps(env), env.reset()
    for env_copy in copies:
        assert env_copy.spec == env.spec and env_copy.unwrapped.engine == engine
        assert_identical((play_steps(env_copy), env_copy.reset()), expected)
    env.unwrapped.restore_state(pickle.loads(pickle.dumps(state)))
    env.np_random = generator
    assert_identical(env.unwrapped.ale.getScreenRGB(), screen)
    assert_identical((play_steps(env), env.reset()), expected)


def test_changing_an_observation_does_not_affect_the_next():
    actual, expected = create_env_pair("Pong-v5")
    actual.reset(seed=0)[0].fill(7)
    expected.reset(seed=0)
    compare_steps(actual, expected, 2)


def test_check_env_passes():
    check_env(gymnasium.make("vecatari/Pong-v5").unwrapped, skip_render_check=True)


@pytest.mark.parametrize("vectorization_mode", ["sync", "async"])
def test_gymnasium_vector_envs_equal_the_batch(vectorization_mode, closing):
    actual = closing(gymnasium.make_vec("vecatari/Breakout-v5", 2, vectorization_mode))
    expected = closing(gymnasium.make_vec("vecatari/Breakout-v5", 2, preset="raw"))
    assert isinstance(expected, vecatari.AtariVectorEnv)
    assert_identical(actual.reset(seed=1)[0], expected.reset(seed=1)[0])
    for step_index in range(30):
        actions = np.array([step_index % 4, 1])
        assert_identical(actual.step(actions)[0], expected.step(actions)[0])


def test_render_modes(monkeypatch):
    env = gymnasium.make("vecatari/Pong-v5", render_mode="rgb_array_list")
    observations = [env.reset(seed=0)[0], env.step(0)[0]]
    assert_identical(env.render(), observations)

    pytest.importorskip("pygame")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    with vecatari.AtariEnv("pong", render_mode="human") as env:
        frames = []
        monkeypatch.setattr(env._window, "_draw_frame", frames.append)
        assert_identical(frames, [env.reset(seed=0)[0], env.step(0)[0]])
        assert env.render() is None


def test_replace_ale_envs_redirects_the_ids_of_ale_py(monkeypatch):
    for env_id, spec in gymnasium.registry.items():
        monkeypatch.setitem(gymnasium.registry, env_id, spec)
    expected = gymnasium.make("PongNoFrameskip-v4")
    vecatari.replace_ale_envs()
    actual = gymnasium.make("PongNoFrameskip-v4")
    assert isinstance(actual.unwrapped, vecatari.AtariEnv) and actual.spec.id == "PongNoFrameskip-v4"
    compare_envs(actual, expected, 5)


def test_the_entry_point_of_released_specs_resolves():
    spec = gymnasium.envs.registration.EnvSpec("X-v5", "vecatari.env:_refuse_single_env", kwargs={"game": "Pong-v5"})
    assert isinstance(gymnasium.make(spec).unwrapped, vecatari.AtariEnv)


def test_wrong_kernels_are_rejected(monkeypatch):
    monkeypatch.setitem(known_answers.ANSWERS, "pong-gray", known_answers.ANSWERS["pong-gray"] | {"screens": "0"})
    monkeypatch.setattr("vecatari.jit.cache.CacheEntry.remove", lambda entry: None)
    with pytest.raises(RuntimeError, match="wrong screens here"):
        console_check.check_console_kernels.__wrapped__(InterpretedEngine)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda env: env.step(6), ValueError, "from 0 to 5"),
        (lambda env: env.step(-7), ValueError, "from 0 to 5"),
        (lambda env: env.step(1.5), TypeError, "must be an integer"),
        (lambda env: env.reset(seed=-1), ValueError, "seed must be"),
        (lambda env: env.render(), gymnasium.error.Error, "render_mode"),
        (lambda env: vecatari.AtariEnv("boxing").ale.act(18), ValueError, "from 0 to 17"),
        (lambda env: env.ale.act(0, float("nan")), ValueError, "paddle_strength"),
        (lambda env: env.ale.setRAM(128, 0), ValueError, "index"),
        (lambda env: env.ale.setMode(9), RuntimeError, "mode of Pong"),
        (lambda env: env.ale.getScreenRGB(np.zeros((210, 160), np.uint8)), ValueError, "shape"),
        (lambda env: env.ale.getScreen(np.zeros((160, 210), np.uint8).T), ValueError, "contiguous"),
        (lambda env: env.ale.getRAM(np.frombuffer(bytes(128), np.uint8)), ValueError, "writable"),
        (lambda env: env.ale.getAudio(), NotImplementedError, "sound"),
        (lambda env: (env.ale.setInt("frame_skip", 2), env.reset(seed=1)), NotImplementedError, "frame_skip=1"),
        (lambda env: (env.ale.setBool("color_averaging", True), env.load_game()), NotImplementedError, "color_aver"),
        (lambda env: env.ale.loadROM("missing.bin"), ValueError, "no ROM file"),
        (lambda env: env.restore_state(ale_py.ALEState()), TypeError, "vecatari env"),
        (lambda env: env.restore_state(vecatari.AtariEnv("boxing").clone_state()), ValueError, "of Boxing"),
        (lambda env: vecatari.ALEState(b"\1damaged"), ValueError, "not a vecatari state"),
        (lambda env: vecatari.ALEInterface().lives(), RuntimeError, "loadROM"),
        (lambda env: vecatari.AtariEnv("pong", sound_obs=True), NotImplementedError, "sound"),
        (lambda env: vecatari.AtariEnv("pong", frameskip=0), ValueError, "frameskip"),
    ],
)
def test_invalid_calls_raise_and_change_nothing(call, error, message):
    env = vecatari.AtariEnv("pong")
    env.reset(seed=0)
    state = env.clone_state(include_rng=True)
    with pytest.raises(error, match=message):
        call(env)
    assert env.clone_state(include_rng=True) == state


def test_a_tensor_seed_equals_an_integer_seed(torch):
    env = vecatari.AtariEnv("pong")
    assert_identical(env.reset(seed=torch.tensor(3)), env.reset(seed=3))


def test_an_interface_rejects_an_unknown_engine():
    with pytest.raises(ValueError, match="engine must be one of"):
        vecatari.ALEInterface("stella")
