"""Compares `make_atari_env` with the function of Stable-Baselines3."""

import inspect
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

pytest.importorskip("stable_baselines3")

from stable_baselines3.common import env_util
from stable_baselines3.common.monitor import load_results
from stable_baselines3.common.vec_env import SubprocVecEnv

import vecatari
from tests.support.drop_in_comparisons import compare_atari_envs
from vecatari.adapters.sb3 import make_atari_env

pytestmark = pytest.mark.usefixtures("interpreted")
FRAME_LIMIT = "max_num_frames_per_episode"


def test_the_signature_equals_sb3():
    actual, expected = (
        [
            (name, parameter.default, parameter.kind)
            for name, parameter in inspect.signature(function).parameters.items()
        ]
        for function in (make_atari_env, env_util.make_atari_env)
    )
    assert actual == expected


def test_results_and_monitor_files_equal_sb3(engine, tmp_path):
    directories = [tmp_path / "actual", tmp_path / "expected"]
    events = compare_atari_envs(
        "BreakoutNoFrameskip-v4",
        220,
        engine=engine,
        reset_steps=[40],
        monitor_dirs=list(map(str, directories)),
        start_index=3,
        monitor_kwargs={"info_keywords": ("frame_number",)},
    )
    assert events["batches"] and events["games"] and events["lives"]
    actual, expected = (
        (sorted(path.name for path in directory.iterdir()), load_results(directory)[["r", "l", "frame_number"]])
        for directory in directories
    )
    assert actual[0] == expected[0]
    assert sorted(actual[1].values.tolist()) == sorted(expected[1].values.tolist())


@pytest.mark.parametrize("reset_step", [9, 10, 11])
def test_a_reset_starts_a_new_game_only_directly_after_a_game_end(reset_step):
    arguments = {"env_kwargs": {FRAME_LIMIT: 40}, "wrapper_kwargs": {"noop_max": 0}}
    assert compare_atari_envs("FreewayNoFrameskip-v4", 24, 1, reset_steps=[reset_step], **arguments)["games"]


def test_a_reset_continues_only_the_envs_with_a_game_in_progress():
    events = compare_atari_envs(
        "FreewayNoFrameskip-v4", 24, 3, reset_steps=range(0, 24, 2), env_kwargs={FRAME_LIMIT: 60}
    )
    assert events["games"]


@settings(max_examples=8)
@given(st.data())
def test_results_equal_sb3_for_any_arguments(data):
    wrapper_kwargs = {
        "noop_max": st.integers(0, 40),
        "frame_skip": st.integers(1, 6),
        "screen_size": st.sampled_from([42, 64, 84, 100]),
        "terminal_on_life_loss": st.booleans(),
        "clip_reward": st.booleans(),
    }
    env_kwargs = {
        "difficulty": st.sampled_from([None, 1]),
        "full_action_space": st.booleans(),
        "repeat_action_probability": st.floats(0, 1),
        FRAME_LIMIT: st.integers(150, 400),
    }
    events = compare_atari_envs(
        data.draw(st.sampled_from(["Breakout", "Freeway", "SpaceInvaders"])) + "NoFrameskip-v4",
        80,
        n_envs=1,
        seed=data.draw(st.integers(0, 2**31)),
        wrapper_kwargs=data.draw(st.fixed_dictionaries(wrapper_kwargs)),
        env_kwargs=data.draw(st.fixed_dictionaries(env_kwargs)),
    )
    assert events["batches"]


@pytest.mark.parametrize(
    ("env_id", "arguments", "is_batch"),
    [
        ("ale_py:ALE/Breakout-v5", {"env_kwargs": {"frameskip": 1}}, True),
        pytest.param(
            "BreakoutNoFrameskip-v0",
            {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}},
            True,
            marks=pytest.mark.skipif(sys.platform != "linux", reason="needs a safe fork"),
        ),
        ("ALE/Breakout-v5", {}, False),
        ("BreakoutNoFrameskip-v4", {"wrapper_kwargs": {"action_repeat_probability": 0.25}}, False),
    ],
)
def test_other_ids_and_classes_equal_sb3(env_id, arguments, is_batch):
    assert compare_atari_envs(env_id, 40, 1, **arguments)["batches"] == is_batch


def test_ids_always_run_on_vecatari(closing):
    assert closing(make_atari_env("vecatari:vecatari/PongNoFrameskip-v4")).batch.games == ("pong",)
    assert isinstance(closing(make_atari_env("ALE/Pong-v5")).envs[0].unwrapped, vecatari.AtariEnv)


@pytest.mark.parametrize("name", ["wrapper_kwargs", "env_kwargs", "monitor_kwargs", "vec_env_kwargs"])
def test_unknown_arguments_raise(name):
    with pytest.raises(TypeError, match="unknown_name"):
        make_atari_env("PongNoFrameskip-v4", **{name: {"unknown_name": 1}})
