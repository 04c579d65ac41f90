"""Compares `vecatari.adapters.envpool` with the real EnvPool on unusual calls: the results, or the exception's type."""

import importlib
import operator
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

from tests.support.vector_references import assert_same_tree, create_envpools
from vecatari.adapters import envpool as adapter

envpool = pytest.importorskip("envpool")
pytestmark = pytest.mark.usefixtures("interpreted")

MODULES = adapter, envpool


def compare_rollouts(actual, expected):
    assert_same_tree(actual.reset(), expected.reset())
    for action in (1, 2, 2, 3):
        actions = np.full(len(expected), action)
        assert_same_tree(actual.step(actions), expected.step(actions))


NO_IDS = np.array([], int)
CALLS = [
    lambda envs: envs.step(np.array([-1, 99]), np.array([2, 0])),  # An env that starts ignores its action.
    lambda envs: envs.reset(),
    lambda envs: envs.reset(NO_IDS),
    lambda envs: envs.reset(np.array([])),
    lambda envs: envs.recv(),
    lambda envs: envs.step(NO_IDS, NO_IDS),
    lambda envs: envs.step(np.ones(3, int), NO_IDS),
    lambda envs: (envs.send(NO_IDS, NO_IDS), envs.recv())[1],
    lambda envs: envs.step(np.array([2, 3, 3, 99]), np.array([2])),
    lambda envs: envs.step(np.array([1, 2, 3, 0])),
    lambda envs: envs.step(np.array([[3, 2], [2, 3], [3, 1]])),
    lambda envs: envs.step(np.array([2.9, 3.1]), np.array([1.5, 0])),
    lambda envs: envs.step(np.array([2, 3], object), np.array([True, False])),
    lambda envs: envs.step(np.array([2, 3, 1], np.uint8), np.array([0, 1, 2], np.uint8)),
    lambda envs: envs.reset(np.array([[1], [0]])),
    lambda envs: (envs.send(np.array([2, 3]), np.array([1])), envs.recv())[1],
    lambda envs: (envs.close(), envs.step(np.array([1, 2, 3])))[1],
    lambda envs: (envs.send(np.array([1, 2, 3])), envs.close(), envs.close(), envs.recv())[-1],
    lambda envs: envs.reset(),
]


@pytest.mark.parametrize("env_type", ["gymnasium", "dm"])
def test_unusual_calls_match(env_type, engine):
    actual = adapter.make("Breakout-v5", env_type, num_envs=3, engine=engine)
    expected = envpool.make("Breakout-v5", env_type, num_envs=3)
    for call in CALLS:
        assert_same_tree(call(actual), call(expected))


def test_an_env_whose_episode_has_ended_ignores_an_invalid_action():
    actual, expected = pools = create_envpools("breakout", max_episode_steps=-1)
    for envs in pools:
        envs.reset(), envs.step(np.array([1, 1])), envs.send(np.array([-1, 4]))
    assert_same_tree(actual.recv(), expected.recv())
    with pytest.raises(ValueError, match="action 4 for env 1 is out of range"):
        actual.step(np.array([0, 4]))
    with pytest.raises(ValueError, match="one for each env"):
        actual.step(np.array([0]))


def test_an_asynchronous_pool_takes_empty_ids():
    def list_received_ids(envs):
        first_ids = envs.reset()[1]["env_id"]
        envs.send(NO_IDS, NO_IDS)
        return sorted([*first_ids, *envs.reset(NO_IDS)[1]["env_id"], *envs.step(NO_IDS, NO_IDS)[4]["env_id"]])

    actual, expected = map(list_received_ids, create_envpools("pong", num_envs=3, batch_size=1))
    assert actual == expected == [0, 1, 2]


def test_rendering_before_a_reset_and_after_close_matches():
    actual, expected = pools = create_envpools("breakout", render_mode="rgb_array", render_width=-1, render_height=99.0)
    assert_same_tree(actual.render(), expected.render())
    for envs in pools:
        envs.reset(np.array([1])), envs.close()
    assert_same_tree(actual.render([1.0, 0]), expected.render([1.0, 0]))


def test_a_closed_pool_has_no_threads_and_is_freed():
    def count_workers():
        return sum(thread.name == "vecatari" for thread in set(threading.enumerate()) - earlier_threads)

    earlier_threads = set(threading.enumerate())
    envs = adapter.make_gymnasium("Pong-v5", num_envs=2, num_threads=2)
    for _ in range(2):
        envs.close()
        assert count_workers() == 0
        envs.step(np.zeros(2, int))
        assert count_workers() > 0
    batch_reference = weakref.ref(envs._batch)
    del envs
    assert batch_reference() is None and count_workers() == 0


def test_a_program_exits_with_steps_in_flight():
    program = (
        "from vecatari.adapters import ale_py, envpool;"
        "pools = envpool.make_gymnasium('Pong-v5', num_envs=64, frame_skip=99),"
        "ale_py.AtariVectorEnv('pong', 64, frameskip=99);"
        "[envs.reset() for envs in pools]; [envs.send([0] * 64) for envs in pools]"
    )
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)


def test_the_classes_take_a_generated_config():
    def create_pool(module):
        base_path = envpool.make_spec("Pong-v5").config.base_path
        spec_class = module.atari.AtariEnvSpec
        config = spec_class.gen_config(task="breakout", num_envs=2, base_path=base_path)
        return module.atari.AtariGymnasiumEnvPool(spec_class(config))

    actual, expected = map(create_pool, MODULES)
    assert actual.config == expected.config
    compare_rollouts(actual, expected)


@pytest.mark.parametrize("module_name", ["", ".python", ".registration", ".atari", ".python.protocol"])
def test_submodules_have_the_public_names(module_name):
    actual, expected = (importlib.import_module(module.__name__ + module_name) for module in MODULES)
    names = getattr(expected, "__all__", None) or [name for name in envpool.__all__ if hasattr(expected, name)]
    if module_name == ".registration":
        names = [name for name in names if name.islower()]
    assert names and all(hasattr(actual, name) for name in names)
    assert not module_name or operator.attrgetter(module_name[1:])(adapter) is actual
    assert adapter.atari.registration.atari_game_list == envpool.atari.registration.atari_game_list


@pytest.mark.parametrize(
    "options",
    [
        {"num_envs": True, "frame_skip": np.int8(3), "stack_num": True, "seed": np.int64(-7), "task": b"pong"},
        {"episodic_life": None, "gray_scale": 2, "use_fire_reset": 0.0, "reward_clip": np.True_},
        {"repeat_action_probability": 3, "thread_affinity_offset": -9, "mode": -5},
        {"repeat_action_probability": -1.0, "num_envs": 2, "seed": np.array([1.5, 2.0])},
    ],
)
def test_unusual_options_match(options):
    actual, expected = (module.make_gymnasium("Breakout-v5", **options) for module in MODULES)
    assert actual.config | {"base_path": ""} == expected.config | {"base_path": ""}
    compare_rollouts(actual, expected)


def test_a_registered_task_matches(monkeypatch):
    monkeypatch.setattr(adapter.factories, "_OPTIONS_BY_TASK_ID", {})
    for name in ("specs", "envpools"):
        monkeypatch.setattr(envpool.registration.registry, name, {})
    for module in MODULES:
        class_names = "AtariEnvSpec", "AtariDMEnvPool", "AtariGymnasiumEnvPool"
        module.register("Small-v0", "envpool.atari", *class_names, aliases=["Alias-v0"], task="breakout", img_width=9)
    assert adapter.list_all_envs() == envpool.list_all_envs()
    compare_rollouts(*(module.make_gymnasium("Alias-v0") for module in MODULES))


@pytest.mark.parametrize(
    "options",
    [
        {"task_id": "Missing-v5"},
        {"env_type": "jax"},
        {"seed": 2**31},
        {"seed": [1, 2]},
        {"num_envs": 0},
        {"num_envs": 1, "batch_size": 2},
        {"mode": 99},
        {"frameskip": 4},
        {"gray_scale": "yes"},
        {"render_mode": "text"},
    ],
)
def test_an_invalid_option_raises_the_type_that_envpool_raises(options):
    arguments = {"task_id": "Pong-v5", "env_type": "gymnasium"} | options
    with pytest.raises(Exception) as expected_error:
        envpool.make(**arguments)
    with pytest.raises(expected_error.type):
        adapter.make(**arguments)
