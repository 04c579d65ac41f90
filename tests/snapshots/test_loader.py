"""Tests that every kind of object pickles as a call of `load_pickled`, with what a program has added to it."""

import copy
import gc
import pickle
import pickletools
import threading
from functools import partial

import gymnasium
import numpy as np
import pytest

import vecatari
from tests.snapshots.stored_objects import CASES, compute_results_digest
from tests.support.interrupts import call_with_handler_at, count_checkpoints
from vecatari.adapters import ale_py, envpool
from vecatari.pickling.loader import CLASS_PATHS

pytestmark = pytest.mark.usefixtures("interpreted")


def copy_by_pickling(value):
    return pickle.loads(pickle.dumps(value))


def list_strings(value):
    """With protocol 3, a global is the one string "module name"."""
    return {argument for _, argument, _ in pickletools.genops(pickle.dumps(value, 3)) if isinstance(argument, str)}


@pytest.mark.parametrize("name", CASES)
def test_a_copy_needs_only_the_loader(name):
    pytest.importorskip(CASES[name].library)
    original = CASES[name].create()
    strings = list_strings(original)
    assert {string for string in strings if string.startswith(("vecatari ", "vecatari."))} <= {"vecatari load_pickled"}

    private_names = {key for key in getattr(original, "__dict__", ()) if key.startswith("_")}
    if CASES[name].library == "torchrl":  # The others are TorchRL's own.
        private_names &= {"_batch", "_initial_attributes"}
    assert strings & private_names <= {"_metadata", "_owner"}  # Those of Gymnasium's wrapper, and of the program.

    copied = copy.deepcopy(original)
    gc.collect(0)  # The finalizer of an object that was created for the copy must not close it.
    assert type(copied) is type(original)
    assert compute_results_digest(name, copied) == compute_results_digest(name, original)


def test_the_stored_kinds_never_change():
    kinds = """state options step_options evaluation_result arrays_by_game vector_env single_env ale_interface ale_state
        preprocess record_frames ale_py dm_env dm_env_single envpool_gymnasium envpool_gym envpool_dm envpool_spec
        envpool_array_spec envpool_config envpool_observation envpool_players rllib sb3 sb3_atari_env sharded_env
        tianshou torch torchrl"""
    assert set(kinds.split()) <= CLASS_PATHS.keys()


class CountingEnv(vecatari.AtariEnv):
    def __init__(self, limit):
        self._limit = limit
        super().__init__("pong")
        self._count = 1


class LockingEnvs(ale_py.AtariVectorEnv):
    def __init__(self):
        super().__init__("pong", 1)
        self.lock = threading.Lock()

    def __getstate__(self):
        return super().__getstate__() | {"lock": None}

    def __setstate__(self, state):
        super().__setstate__(state)
        self.lock = threading.Lock()


class FlatPreprocess(vecatari.wrappers.Preprocess):
    def __init__(self, envs):
        super().__init__(envs, frameskip=1)
        self.single_observation_space = gymnasium.spaces.flatten_space(self.single_observation_space)


@pytest.mark.parametrize("copy_value", [copy_by_pickling, copy.deepcopy])
def test_subclasses_keep_their_attributes_and_their_pickling_methods(copy_value):
    env = copy_value(copy_value(CountingEnv(5)))
    assert (type(env), env._limit, env._count) == (CountingEnv, 5, 1)
    envs = copy_value(LockingEnvs())
    assert type(envs) is LockingEnvs and not envs.lock.locked()
    wrapper = copy_value(copy_value(FlatPreprocess(vecatari.make("pong", preset="raw"))))
    assert (type(wrapper), wrapper.single_observation_space.shape) == (FlatPreprocess, (4 * 84 * 84,))


def test_an_attribute_that_cannot_be_pickled_raises_instead_of_being_dropped():
    with vecatari.make("pong") as envs:
        envs.lock = threading.Lock()
        with pytest.raises(TypeError, match="lock"):
            pickle.dumps(envs)


def test_an_adapter_and_its_vector_env_stay_views_of_one_batch():
    pytest.importorskip("dm_env")
    original = CASES["dm_env"].create()
    adapter, envs = copy_by_pickling((original, original.batch))
    adapter.step(np.ones(2, int))
    assert adapter.batch is envs and not np.array_equal(envs.get_ram(), original.batch.get_ram())
    adapter.close()
    with pytest.raises(RuntimeError, match="closed"):
        pickle.dumps(adapter)


def test_a_pool_keeps_its_rendering_options_and_shares_its_spaces_with_its_spec():
    pool = copy_by_pickling(envpool.make("Pong-v5", "gymnasium", render_mode="rgb_array", render_width=20))
    pool.reset()
    assert pool.render().shape[2] == 20 and pool.action_space is pool.spec.action_space


def test_an_open_monitor_file_makes_pickling_raise(tmp_path):
    pytest.importorskip("stable_baselines3")
    from vecatari.adapters import sb3

    envs = sb3.make_vec_env("pong", monitor_dir=tmp_path)
    with pytest.raises(TypeError, match="cannot pickle"):
        pickle.dumps(envs)
    envs.close()


@pytest.mark.parametrize("name", ["envpool_unstarted", "ale_py", "dm_env", "sb3_atari_env"])
def test_a_copy_from_a_signal_handler_has_the_games_before_or_after_a_step(name):
    pytest.importorskip(CASES[name].library)
    serialized, actions = pickle.dumps(CASES[name].create()), np.ones(2, int)

    def read_games(envs):
        progress = envs._batch.export_progress()
        return tuple(progress["states"].values()), tuple(progress["seeds"])

    envs = pickle.loads(serialized)
    before, checkpoint_count, after = read_games(envs), count_checkpoints(lambda: envs.step(actions)), read_games(envs)
    checkpoints = []
    for index in range(0, checkpoint_count, -(-checkpoint_count // 8)):
        envs = pickle.loads(serialized)
        call_with_handler_at(
            partial(envs.step, actions), index, lambda envs=envs: checkpoints.append(pickle.dumps(envs))
        )
    assert {read_games(pickle.loads(checkpoint)) for checkpoint in checkpoints} == {before, after}
