"""Compares `vecatari.adapters.envpool` with the real EnvPool on unusual calls: the results, or the exception's type."""

import importlib
import operator

import numpy as np
import pytest

from tests.support.vector_references import assert_same_tree
from vecatari.adapters import envpool as adapter

envpool = pytest.importorskip("envpool")
pytestmark = pytest.mark.usefixtures("interpreted")

MODULES = adapter, envpool


def compare_rollouts(actual, expected):
    assert_same_tree(actual.reset(), expected.reset())
    for action in (1, 2, 2, 3):
        actions = np.full(len(expected), action)
        assert_same_tree(actual.step(actions), expected.step(actions))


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
