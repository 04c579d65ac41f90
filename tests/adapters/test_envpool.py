"""Compares `vecatari.adapters.envpool` with the real EnvPool."""

import copy
import inspect
import subprocess
import sys
import types
from collections import Counter

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.adapters.test_envpool_versions import set_installed_version
from tests.support.vector_references import (
    assert_same_tree,
    compare_envpool_results,
    compare_with_envpool,
    create_envpools,
)
from vecatari.adapters import envpool as adapter

envpool = pytest.importorskip("envpool")
pytestmark = pytest.mark.usefixtures("interpreted")

OPTIONS = st.fixed_dictionaries(
    {
        "game": st.sampled_from(["breakout", "air_raid", "freeway", "space_invaders"]),
        "env_type": st.sampled_from(["gymnasium", "dm"]),
        "seed": st.integers(0, 2**31 - 1),
        "max_episode_steps": st.integers(0, 70),
    },
    optional={
        "stack_num": st.integers(1, 5),
        "frame_skip": st.integers(1, 9),
        "noop_max": st.integers(1, 60),
        "img_height": st.integers(20, 230),
        "img_width": st.integers(20, 170),
        "repeat_action_probability": st.sampled_from([0.25, 0.9]),
        "difficulty": st.sampled_from([-1, 0]),
    }
    | dict.fromkeys(["episodic_life", "zero_discount_on_life_loss", "reward_clip", "use_fire_reset"], st.booleans())
    | dict.fromkeys(["full_action_space", "use_inter_area_resize", "gray_scale"], st.booleans()),
)


def test_default_options_match_through_game_ends():
    events = compare_with_envpool("breakout", 300)
    assert events["game_over"] and events["reward"]


def test_lost_lives_and_caps_match(engine):
    options = {"episodic_life": True, "max_episode_steps": 160, "repeat_action_probability": 0.25}
    events = compare_with_envpool("breakout", 330, engine=engine, **options)
    assert events["lost_life"] and events["game_over"] and events["cap"]


def test_the_dm_interface_zeroes_the_discount_at_a_lost_life():
    events = compare_with_envpool("breakout", 200, "dm", zero_discount_on_life_loss=True)
    assert events["zero_discount"] > events["episode_end"] > 0


def test_a_game_that_ends_during_the_noops_after_a_lost_life_matches():
    options = {"episodic_life": True, "noop_max": 3000, "num_envs": 1, "seed": 3}
    assert compare_with_envpool("space_invaders", 250, **options)["lost_life"]


def test_a_mode_a_difficulty_and_a_list_of_seeds_match():
    options = {"mode": 3, "difficulty": 1, "seed": [7, 2**31 - 1], "reward_clip": True}
    assert compare_with_envpool("space_invaders", 100, **options)["reward"]


def test_random_options_match(longer):
    @settings(max_examples=10 * longer)
    @given(OPTIONS)
    def compare_options(options):
        compare_with_envpool(step_count=90, num_envs=1, **options)

    compare_options()


def test_calls_on_subsets_match_even_before_the_first_reset():
    actual, expected = create_envpools("breakout", num_envs=3, episodic_life=True, frame_skip=8)
    rng, events = np.random.default_rng(0), Counter()
    assert_same_tree(actual.reset(np.array([1])), expected.reset(np.array([1])))
    for index in range(120):
        env_ids = rng.permutation(3)[: 3 - index % 3].astype(np.int32)
        actions = rng.integers(4, size=len(env_ids))
        if index % 20 == 19:
            options = {"reset_mask": np.isin(range(3), env_ids)}
            assert_same_tree(actual.reset(options=options), expected.reset(options=options))
        elif index % 2:
            results = [envs.step(actions.astype(float), env_ids) for envs in (actual, expected)]
            events += compare_envpool_results(*results, expected.config)
        else:
            for envs in (actual, expected):
                envs.send({"action": actions.astype(np.int32), "env_id": env_ids})
            events += compare_envpool_results(actual.recv(), expected.recv(), expected.config)
    assert events["lost_life"]


def test_each_env_has_envpools_trajectory_in_async_mode():
    def record_trajectories(envs):
        trajectories = [[] for _ in range(4)]
        envs.async_reset()
        result = envs.recv()
        while min(map(len, trajectories)) < 40:
            observations, reward, terminated, truncated, info = result
            assert len(observations) == 2
            for row, env_id in enumerate(info["env_id"]):
                arrays = observations, reward, terminated, truncated, info["ram"], info["elapsed_step"]
                trajectories[env_id].append(tuple(array[row] for array in arrays))
            result = envs.step(np.array([len(trajectories[env_id]) % 4 for env_id in info["env_id"]]), info["env_id"])
        return tuple(tuple(trajectory[:40]) for trajectory in trajectories)

    pools = create_envpools("breakout", num_envs=4, batch_size=2, max_episode_steps=25)
    assert all(envs.is_async for envs in pools)
    assert_same_tree(*map(record_trajectories, pools))


@pytest.mark.parametrize("is_gym_imported", [False, True])
def test_the_older_gym_interface_has_four_results(is_gym_imported, monkeypatch):
    class GymDiscrete(gymnasium.spaces.Discrete):
        pass

    gym = types.SimpleNamespace(
        __version__="0.23.1", spaces=types.SimpleNamespace(Box=gymnasium.spaces.Box, Discrete=GymDiscrete)
    )
    monkeypatch.setitem(sys.modules, "gym", gym if is_gym_imported else None)
    set_installed_version(monkeypatch, None)
    options = {"num_envs": 2, "episodic_life": True, "max_episode_steps": 45}
    actual = adapter.make_gym("Breakout-v5", **options, **({} if is_gym_imported else {"gym_reset_return_info": False}))
    expected = envpool.make_gymnasium("Breakout-v5", **options)
    assert isinstance(actual.action_space, GymDiscrete) == is_gym_imported
    assert_same_tree(actual.reset(), expected.reset()[0])
    done_count = 0
    for _ in range(50):
        observations, reward, terminated, truncated, info = expected.step(np.array([1, 2]))
        result = observations, reward, terminated | truncated, info | {"TimeLimit.truncated": truncated}
        assert_same_tree(actual.step(np.array([1, 2])), result)
        done_count += result[2].sum()
    assert done_count > 2


def test_task_ids_specs_and_attributes_match():
    assert adapter.list_all_envs() == [
        task_id for task_id, entry in envpool.registration.registry.specs.items() if entry[0] == "envpool.atari"
    ]
    for name in ("make", "make_gym", "make_gymnasium", "make_dm", "make_spec"):
        assert list(inspect.signature(getattr(adapter, name)).parameters) == list(
            inspect.signature(getattr(envpool, name)).parameters
        )
    options = {"num_envs": 3, "gray_scale": False, "img_width": 50, "seed": [1, 2, 3]}
    actual, expected = (module.make_spec("Skiing-v5", **options) for module in (adapter, envpool))
    assert list(actual.config._replace(base_path="")._asdict().items()) == list(
        expected.config._replace(base_path="")._asdict().items()
    )
    assert (actual.observation_space, actual.action_space) == (expected.observation_space, expected.action_space)
    assert (actual.observation_spec(), actual.action_spec()) == (expected.observation_spec(), expected.action_spec())
    for name in ("state_array_spec", "action_array_spec"):
        for (key, spec), (expected_key, expected_spec) in zip(
            getattr(actual, name).items(), getattr(expected, name).items(), strict=True
        ):
            assert key == expected_key and spec._asdict().items() <= vars(expected_spec).items()

    actual, expected = create_envpools("pong", base_path=expected.config.base_path)
    for name in ("config", "num_envs", "is_async", "metadata", "single_action_space", "observation_space"):
        assert getattr(actual, name) == getattr(expected, name), name
    assert isinstance(actual, gymnasium.vector.VectorEnv) and isinstance(actual, gymnasium.Env)
    assert str(actual).partition("(")[2] == str(expected).partition("(")[2]
    assert adapter.__version__ == envpool.__version__


@pytest.mark.parametrize("size", [{}, {"render_width": 50, "render_height": 70, "render_env_id": 1}])
def test_rendered_screens_match(size):
    actual, expected = pools = create_envpools("air_raid", render_mode="rgb_array", **size)
    for envs in pools:
        envs.reset()
    for env_ids in (None, [1, 0, 1]):
        assert_same_tree(actual.render(env_ids), expected.render(env_ids))


def test_results_are_not_overwritten_and_a_copy_continues_identically():
    envs = adapter.make_dm("Breakout-v5", num_envs=2, episodic_life=True, zero_discount_on_life_loss=True)
    envs.reset()
    first_result = envs.step([1, 1])
    first_copy = copy.deepcopy(first_result)
    for _ in range(70):
        envs.send([1, 2])
        envs_copy = copy.deepcopy(envs)
        assert_same_tree(envs_copy.recv(), envs.recv())
        assert_same_tree(envs_copy.step([1, 3]), envs.step([1, 3]))
    assert_same_tree(first_result, first_copy)


@pytest.mark.parametrize(
    ("arguments", "error_type", "message"),
    [
        ({"task_id": "CartPole-v1"}, ValueError, "task_id must be an Atari id"),
        ({"env_type": "jax"}, ValueError, "env_type must be one of"),
        ({"noop_max": 0}, ValueError, "noop_max must be from 1"),
        ({"frameskip": 4}, TypeError, "did you mean 'frame_skip'"),
        ({"batch_size": 3}, ValueError, "batch_size must be from 0 to 1"),
        ({"seed": 2**31}, ValueError, "seed must be from"),
        ({"seed": [1, 2]}, ValueError, "one item for each of 1 envs"),
        ({"mode": 99}, ValueError, "mode of Pong must be one of"),
        ({"gym_reset_return_info": False}, ValueError, 'needs env_type="gym"'),
    ],
)
def test_invalid_options_raise(arguments, error_type, message):
    with pytest.raises(error_type, match=message):
        adapter.make(**{"task_id": "Pong-v5", "env_type": "gymnasium", **arguments})


def test_calls_that_hang_or_crash_envpool_raise_and_change_nothing():
    envs = adapter.make_gymnasium("Pong-v5", num_envs=3, batch_size=2)
    with pytest.raises(RuntimeError, match="needs batch_size=2 envs in flight, found 0"):
        envs.recv()
    with pytest.raises(RuntimeError, match="found 1"):
        envs.step([0], [0])
    with pytest.raises(ValueError, match="must be from 0 to 2, got 3"):
        envs.send([0], [3])
    envs.send([0], [2])
    with pytest.raises(RuntimeError, match="env 2 has a step in flight"):
        envs.send([0, 0], [0, 2])
    assert sorted(envs.step([0], [0])[4]["env_id"]) == [0, 2]


def test_the_adapter_imports_neither_envpool_nor_dm_env():
    program = (
        "import sys; sys.modules.update(envpool=None, dm_env=None); from vecatari.adapters import envpool;"
        "print(envpool.make_gym('Pong-v5').reset()[0].shape)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "(1, 4, 84, 84)"


def test_a_dict_without_actions_is_rejected(closing):
    with pytest.raises(ValueError, match='must have the key "action"'):
        closing(adapter.make_gym("Pong-v5")).step({"actions": [0]})
