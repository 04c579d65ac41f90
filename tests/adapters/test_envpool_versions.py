"""Tests the choice of the EnvPool release, and compares the adapter with digests that the real releases recorded.

`python -m tests.adapters.envpool_releases.sweep PYTHON --games --write-digests` records those of one release.
"""

import importlib.metadata
import json
import pickle
import sys
import types

import gymnasium
import numpy as np
import pytest

import vecatari
from tests.adapters.envpool_releases import cases
from tests.adapters.envpool_releases.recorder import draw_actions
from tests.snapshots import stored_objects
from tests.support.vector_references import assert_same_tree
from vecatari.adapters import envpool as adapter

pytestmark = pytest.mark.usefixtures("interpreted")

DIGESTS = json.loads(cases.DIGESTS_PATH.read_text())


def set_installed_version(monkeypatch, envpool_version):
    """None means that EnvPool is not installed."""
    get_version = importlib.metadata.version

    def get_patched_version(name):
        return (envpool_version or get_version("missing-distribution")) if name == "envpool" else get_version(name)

    monkeypatch.setattr(importlib.metadata, "version", get_patched_version)


@pytest.mark.parametrize(
    ("version", "name"), [(version, name) for version in DIGESTS for name in cases.list_quick_cases(version)]
)
def test_results_equal_those_of_the_release(version, name):
    pytest.importorskip("dm_env")
    recording = cases.record_adapter(version, cases.list_quick_cases(version)[name])
    assert cases.compute_digest(recording) == DIGESTS[version][name]


@pytest.mark.parametrize(
    ("installed_version", "expected_version", "row_count"),
    [(None, "1.4.0", 250), ("0.6.1.post1", "0.6.1", 210), ("1.2.5", "1.2.5", 210), ("2.0", "1.4.0", 250)],
)
def test_the_installed_version_is_the_default(installed_version, expected_version, row_count, monkeypatch, closing):
    set_installed_version(monkeypatch, installed_version)
    envs = closing(adapter.make_gymnasium("AirRaid-v5", render_mode="rgb_array"))
    assert adapter.__version__ == envs.spec.envpool_version == expected_version
    envs.reset()
    assert envs.render().shape[1] == row_count


@pytest.mark.parametrize(
    ("installed_version", "selected_version", "gym_version", "result_count"),
    [
        (None, None, None, 5),
        (None, None, "0.26.2", 5),
        (None, None, "0.25.2", 4),
        ("1.2.5", None, "0.25.2", 5),
        ("1.0.1", None, "0.25.2", 4),
        ("0.8.4", None, "0.26.2", 5),
        ("1.2.5", "0.6.6", "0.23.1", 4),
        (None, "0.8.4", None, 5),
        (None, "1.4.0", "0.23.1", 5),
    ],
)
def test_the_version_selects_the_gym_interface(
    installed_version, selected_version, gym_version, result_count, monkeypatch
):
    set_installed_version(monkeypatch, installed_version)
    gym = gym_version and types.SimpleNamespace(__version__=gym_version, spaces=gymnasium.spaces)
    monkeypatch.setitem(sys.modules, "gym", gym)
    assert len(adapter.make_gym("Pong-v5", envpool_version=selected_version).step([0])) == result_count


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"envpool_version": "0.5.3"}, 'envpool_version must be from "0.6.0" to "1.4.0"'),
        ({"envpool_version": "newest"}, "envpool_version must be from"),
        ({"envpool_version": 1.4}, "envpool_version must be from"),
        ({"envpool_version": "0.8.4", "mode": 1}, 'EnvPool 0.8.4 has no option mode: pass envpool_version="1.1.1"'),
        ({"envpool_version": "1.2.5", "continuous": True}, "has no option continuous"),
        ({"envpool_version": "1.4.0", "max_episode_steps": 0}, "max_episode_steps must be from 1"),
        ({"envpool_version": "1.4.0", "continuous": True, "continuous_action_threshold": 2}, "threshold must be"),
    ],
)
def test_options_that_the_version_rejects_raise(options, message):
    with pytest.raises(ValueError, match=message):
        adapter.make_spec("Pong-v5", **options)


@pytest.mark.parametrize("version", ["0.6.6", "1.2.5", "1.4.0"])
@pytest.mark.parametrize("env_type", ["gymnasium", "dm"])
def test_a_pickle_keeps_its_version(version, env_type, monkeypatch, closing):
    pytest.importorskip("dm_env")
    set_installed_version(monkeypatch, version)
    envs = closing(adapter.make("Pacman-v5", env_type, episodic_life=True, frame_skip=16, max_episode_steps=100))
    results = [envs.step([0]) for _ in range(80)]
    serialized = pickle.dumps((envs, results[-1]))
    set_installed_version(monkeypatch, "0.9.1")
    loaded_envs, loaded_result = pickle.loads(serialized)
    assert closing(loaded_envs).config == envs.config
    assert_same_tree(loaded_result, results[-1])
    for _ in range(40):
        assert_same_tree(loaded_envs.step([1]), envs.step([1]))


@pytest.mark.parametrize("name", ["envpool", "envpool_async", "envpool_spec"])
@pytest.mark.parametrize("installed_version", [None, "0.6.6"])
def test_a_pickle_of_0_2_continues_as_1_2_5(name, installed_version, monkeypatch):
    set_installed_version(monkeypatch, installed_version)
    loaded = pickle.loads(stored_objects.read_pickle(name, "0_2"))
    assert getattr(loaded, "spec", loaded).envpool_version == "1.2.5"
    assert stored_objects.compute_results_digest(name, loaded) == stored_objects.read_manifest("0_2")[name]["sha256"]


def test_the_preset_stays_that_of_1_2_5(closing):
    expected = closing(vecatari.make("AirRaid", preset="envpool")).reset(seed=42)[0]
    for version, is_equal in {"1.2.5": True, "1.4.0": False}.items():
        actual = closing(adapter.make_gymnasium("AirRaid-v5", envpool_version=version)).reset()[0]
        assert np.array_equal(actual, expected) == is_equal


@pytest.mark.parametrize(("version", "discount"), [("1.2.5", 0), ("1.4.0", 1)])
def test_the_discount_at_a_gained_life(version, discount, closing):
    pytest.importorskip("dm_env")
    envs = closing(adapter.make_dm("Breakout-v5", envpool_version=version, zero_discount_on_life_loss=True))
    envs.reset()
    envs.step([0])
    envs._batch.set_ram(np.array([0]), np.array([57]), np.array([[6]], np.uint8))
    time_step = envs.step([0])
    assert (time_step.observation.lives[0], time_step.discount[0]) == (6, discount)


def test_invalid_continuous_actions_raise_and_change_nothing(closing):
    envs = closing(adapter.make_gymnasium("Pong-v5", envpool_version="1.4.0", continuous=True))
    envs.reset()
    for action, message in ([[0, np.nan, 0]], "must be finite"), ([0], r"must have shape \(1, 3\)"):
        with pytest.raises(ValueError, match=message):
            envs.step(action)
    with pytest.raises(ValueError, match="must be from 0 to 0, got 1"):
        envs.step([[0, 0, 0]], [1])
    assert envs.step({"action": np.zeros((2, 3)), "env_id": [0]})[4]["elapsed_step"] == [1]


@pytest.mark.parametrize(
    "options", [{"envpool_version": "1.4.0", "continuous": True}, {"envpool_version": "0.6.6", "max_episode_steps": 50}]
)
def test_xla_equals_step(options, closing):
    jax = pytest.importorskip("jax")
    actual, expected = (
        closing(adapter.make_gymnasium("Breakout-v5", num_envs=2, episodic_life=True, **options)) for _ in range(2)
    )
    assert_same_tree(actual.reset(), expected.reset())
    handle, _, _, step = actual.xla()
    step, rng = jax.jit(step), np.random.RandomState(0)
    for _ in range(60):
        actions = draw_actions(rng, expected)
        handle, result = step(handle, actions)
        assert_same_tree(jax.device_get(result), expected.step(actions))


def test_async_resets_that_continue_games_replace_pending_steps(closing):
    envs = closing(adapter.make_gym("Pong-v5", envpool_version="0.8.4", num_envs=4, batch_size=2, episodic_life=True))
    for _ in range(2):
        envs.async_reset()
    assert sorted(np.concatenate([envs.recv()[4]["env_id"] for _ in range(2)])) == [0, 1, 2, 3]
