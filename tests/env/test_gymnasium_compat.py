"""The vector env has the contract of the installed Gymnasium. These tests run on every supported release."""

import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import RecordEpisodeStatistics
from packaging.version import Version

import vecatari
from vecatari.adapters import envpool, rllib
from vecatari.adapters.ale_py import AtariVectorEnv as AlePyVectorEnv
from vecatari.benchmark.standalone.targets import create_gymnasium_env

RELEASE = Version(gymnasium.__version__).release
only_0_29 = pytest.mark.skipif(RELEASE >= (1, 0), reason="tests the contract of Gymnasium 0.29")
pytestmark = pytest.mark.usefixtures("interpreted")

GAME = "BreakoutNoFrameskip-v4"
ENV_COUNT = 3
FRAME_CAP = 700  # Some games end earlier, so that a step ends the episodes of only some envs.
STEP_COUNT = 1500
OPTIONS = {"preset": "raw", "obs_type": "ram", "max_num_frames_per_episode": FRAME_CAP}


def make_reference_envs():
    """Gymnasium's own vector env, over shimmy's env where that is installed, and otherwise over vecatari's."""
    is_shimmy = GAME in gymnasium.registry and gymnasium.spec(GAME).entry_point.startswith("shimmy")
    env_id = GAME if is_shimmy else f"vecatari/{GAME}"

    def make_env():
        return RecordEpisodeStatistics(gymnasium.make(env_id, obs_type="ram", max_num_frames_per_episode=FRAME_CAP))

    return SyncVectorEnv([make_env] * ENV_COUNT)


def generate_actions():
    return np.random.default_rng(0).integers(4, size=(STEP_COUNT, ENV_COUNT))


def step_in_two_phases(envs, actions):
    envs.step_async(actions)
    return envs.step_wait()


def assert_same_final_info(actual, expected):
    assert ("episode" in actual) == ("episode" in expected)
    for name, value in expected.items():
        if name != "episode":
            assert (actual[name], type(actual[name])) == (value, type(value))
    assert actual["episode"].keys() == expected["episode"].keys()
    for name, value in expected["episode"].items():
        assert (actual["episode"][name].shape, actual["episode"][name].dtype) == (value.shape, value.dtype)
        assert name == "t" or actual["episode"][name] == value


def test_the_default_autoreset_mode_is_that_of_sync_vector_env(closing):
    envs, reference = closing(vecatari.make(GAME, ENV_COUNT, **OPTIONS)), closing(make_reference_envs())
    np.testing.assert_array_equal(envs.reset(seed=1)[0], reference.reset(seed=1)[0])
    flag_counts = np.zeros(2, int)
    for actions in generate_actions():
        actual, expected = envs.step(actions)[:4], reference.step(actions)[:4]
        assert all(map(np.array_equal, actual, expected))
        flag_counts += np.sum(actual[2:], axis=1)
    assert flag_counts.all()


@only_0_29
@pytest.mark.parametrize("step", [vecatari.AtariVectorEnv.step, step_in_two_phases])
@pytest.mark.parametrize("copy", [True, False])
def test_the_final_entries_equal_those_of_sync_vector_env(closing, step, copy):
    envs = closing(vecatari.make(GAME, ENV_COUNT, record_episode_statistics=True, copy=copy, **OPTIONS))
    reference = closing(make_reference_envs())
    envs.reset(seed=1), reference.reset(seed=1)
    endings = []
    for actions in generate_actions():
        actual, expected = step(envs, actions)[-1], reference.step(actions)[-1]
        assert {key for key in actual if "final" in key} == {key for key in expected if "final" in key}
        assert np.array_equal(actual["lives"], expected["lives"])
        if "final_info" in expected:
            endings.append((actual, expected))
    assert len(endings) > 2
    for actual, expected in endings:  # After the last step, since no step may overwrite a final observation.
        for key in ("final_observation", "_final_observation", "final_info", "_final_info"):
            assert (actual[key].shape, actual[key].dtype) == (expected[key].shape, expected[key].dtype)
            assert key == "final_info" or all(map(np.array_equal, actual[key], expected[key]))
        for actual_item, expected_item in zip(actual["final_info"], expected["final_info"], strict=True):
            if expected_item is None:
                assert actual_item is None
            else:
                assert_same_final_info(actual_item, expected_item)


@only_0_29
def test_a_lost_life_has_final_info_without_statistics(closing):
    envs = closing(vecatari.make(GAME, preset="cleanrl"))
    envs.reset(seed=0)
    infos = [envs.step([0])[-1] for _ in range(200)]
    final_infos = [info["final_info"][0] for info in infos if "final_info" in info][:5]
    assert [info["lives"] for info in final_infos] == [4, 3, 2, 1, 0]
    assert ["episode" in info for info in final_infos] == [False] * 4 + [True]


@only_0_29
def test_tensor_envs_have_the_same_final_entries(closing, torch):
    from vecatari.adapters.torch import make

    infos = []
    for factory in (make, vecatari.make):
        envs = closing(factory(GAME, 2, max_episode_steps=2, record_episode_statistics=True))
        envs.reset(seed=0), envs.step([1, 1])
        infos.append(envs.step([2, 3])[-1])
    actual, expected = infos
    assert torch.equal(actual["final_observation"][1], torch.from_numpy(expected["final_observation"][1]))
    assert_same_final_info(actual["final_info"][1], expected["final_info"][1])


@only_0_29
def test_a_reset_in_two_phases_takes_the_seed_from_either_call(closing):
    envs = closing(vecatari.make(GAME, 2))
    expected = envs.reset(seed=5)[1]["episode_frame_number"].tolist()
    for async_arguments, wait_arguments in [({"seed": 5}, {}), ({}, {"seed": 5})]:
        envs.reset_async(**async_arguments)
        assert envs.reset_wait(**wait_arguments)[1]["episode_frame_number"].tolist() == expected
    assert envs.reset_wait()[1]["episode_frame_number"].tolist() != expected


@only_0_29
def test_the_wrappers_of_0_29_accept_the_envs(closing):
    envs = closing(vecatari.make(GAME, 2, max_episode_steps=3))
    wrapped = gymnasium.wrappers.VectorListInfo(RecordEpisodeStatistics(gymnasium.vector.VectorEnvWrapper(envs)))
    wrapped.reset(seed=0)
    infos = [wrapped.step(np.array([0, 1]))[-1] for _ in range(3)][-1]
    assert [(info["episode"]["l"], info["final_observation"].shape) for info in infos] == [(3, (4, 84, 84))] * 2


@only_0_29
def test_the_vector_entry_point_names_both_versions():
    with pytest.raises(ImportError, match=f"Gymnasium 1.0 or later, but {gymnasium.__version__} is installed"):
        gymnasium.make_vec(f"vecatari/{GAME}", 2, vectorization_mode="custom")


@pytest.mark.skipif(RELEASE >= (1, 1), reason="tests releases without autoreset modes")
def test_the_wrappers_name_both_versions(closing, tmp_path):
    envs = closing(vecatari.make(GAME, preset="raw"))
    for wrapper, arguments in [(vecatari.wrappers.Preprocess, ()), (vecatari.wrappers.RecordFrames, (tmp_path,))]:
        with pytest.raises(ImportError, match=f"{wrapper.__name__} needs Gymnasium 1.1.* {gymnasium.__version__} is"):
            wrapper(envs, *arguments)
    assert not envs.closed


def test_pickles_continue_the_games_and_np_random(closing):
    for env, action in [(vecatari.make(GAME, 2), [1, 2]), (gymnasium.make(f"vecatari/{GAME}").unwrapped, 1)]:
        closing(env).reset(seed=3)
        copied = closing(pickle.loads(pickle.dumps(env)))
        assert copied.np_random.random() == env.np_random.random()
        np.testing.assert_array_equal(copied.step(action)[0], env.step(action)[0])


def test_call_and_get_attr_equal_those_of_sync_vector_env(closing):
    envs = closing(vecatari.make(GAME, 2, preset="raw", render_mode="rgb_array"))
    reference = closing(
        SyncVectorEnv([lambda: gymnasium.make(f"vecatari/{GAME}", render_mode="rgb_array").unwrapped] * 2)
    )
    for each in (envs, reference):
        each.reset(seed=0)
        each.set_attr("task_id_offset", [4, 5])
        each.set_attr("label", "train")
    for name in ("get_action_meanings", "action_space", "observation_space", "render_mode", "task_id_offset", "label"):
        assert envs.call(name) == envs.get_attr(name) == reference.get_attr(name)
    np.testing.assert_array_equal(envs.call("render"), reference.call("render"))
    assert closing(pickle.loads(pickle.dumps(envs))).get_attr("task_id_offset") == (4, 5)


def test_call_has_each_games_own_result(closing):
    envs = closing(vecatari.make(["Breakout", "Pong"], 2))
    envs.reset(seed=0)
    assert envs.get_attr("action_space") == (Discrete(4), Discrete(6))
    assert [len(meanings) for meanings in envs.call("get_action_meanings")] == [4, 6]
    assert [state.game for state in envs.call("clone_state")] == ["breakout", "pong"]


def test_call_and_set_attr_reject_what_has_no_meaning(closing):
    envs = closing(vecatari.make(GAME, 2))
    for name in ("frameskip", "frame_skip", "_frameskip", "render_mode", "action_space"):
        with pytest.raises(AttributeError, match=f"cannot set '{name}'"):
            envs.set_attr(name, 1)
    with pytest.raises(ValueError, match="each of 2 envs, got 3"):
        envs.set_attr("label", [1, 2, 3])
    with pytest.raises(AttributeError, match="no 'label': expected get_action_meanings"):
        envs.get_attr("label")
    with pytest.raises(TypeError, match="takes no further arguments"):
        envs.call("clone_state", include_rng=True)


@only_0_29
def test_rllib_and_the_benchmark_peer_name_both_versions():
    for factory in (rllib.make_runner_env, create_gymnasium_env):
        with pytest.raises(ImportError, match=f"1.0 or later, but {gymnasium.__version__} is installed"):
            factory("Pong")


def test_the_drop_in_adapters_step_on_every_release(closing):
    for envs in (AlePyVectorEnv("breakout", 2), envpool.make_gymnasium("Breakout-v5", num_envs=2)):
        closing(envs).reset()
        assert envs.step(np.array([0, 1]))[0].shape == (2, 4, 84, 84)


def test_a_pickled_autoreset_mode_loads_on_every_release(closing):
    envs = closing(vecatari.make(GAME, autoreset_mode="SameStep"))
    assert b"gymnasium_compat" not in pickle.dumps(envs)
    assert closing(pickle.loads(pickle.dumps(envs))).metadata["autoreset_mode"] is envs.autoreset_mode
    assert vecatari.load_pickled("autoreset_mode", 2, {"value": "SameStep"}) is envs.autoreset_mode
