"""Tests that the guard check detects a write outside any buffer that kernels use, whether it is live or freed."""

import ctypes
import gc
import weakref
from pathlib import Path
from unittest import mock

import gymnasium
import numpy as np
import pytest

import vecatari
from tests.support.engine_pairs import EditablePair
from tests.wrappers.test_preprocess import NO_RESIZE_OPTIONS, make_counter_envs
from vecatari.adapters import rllib
from vecatari.games import GAMES
from vecatari.jit.pointers import CACHE_LINE, allocate, are_guards_intact, get_array_address
from vecatari.wrappers import Preprocess


def write_byte(array, offset):
    ctypes.memset(get_array_address(array) + offset, 0, 1)


def assert_guarded(array):
    """Writes past the end of `array` only after reading a guard byte there, so that a failure corrupts nothing."""
    assert ctypes.string_at(get_array_address(array) + array.nbytes, CACHE_LINE) == b"\xa5" * CACHE_LINE
    assert are_guards_intact()
    write_byte(array, array.nbytes)
    assert not are_guards_intact()


@pytest.mark.parametrize("is_freed", [False, True], ids=["live", "freed"])
@pytest.mark.parametrize("offset", [-CACHE_LINE, -1, 0, 99, 100, 99 + CACHE_LINE])
def test_a_write_outside_an_allocation_is_reported_once(offset, is_freed):
    array = allocate((5, 5), np.int32)
    base = weakref.ref(array.base)
    write_byte(array, offset)
    if is_freed:
        del array
    assert (base() is None) == is_freed
    assert are_guards_intact() == (0 <= offset < 100)
    assert are_guards_intact()


def test_guards_are_checked_until_the_last_view_is_freed():
    view = allocate((5, 5))[1:][3:]
    write_byte(view, view.nbytes)
    del view
    assert not are_guards_intact()


def test_the_consoles_of_a_freed_pair_are_checked():
    pair = EditablePair(GAMES["pong"])
    consoles = pair.engines[1].consoles
    base = weakref.ref(consoles.base)
    write_byte(consoles, -1)
    del pair, consoles
    gc.collect()
    assert base() is None and not are_guards_intact()


def test_a_kernel_that_overruns_the_default_observations_is_detected(closing):
    envs = closing(vecatari.make("Pong", 2))
    assert_guarded(envs.reset(seed=0)[0])
    envs._batch.control["context"]["observation_size"] += 1  # Shifts env 1's row by one byte.
    envs.step([0, 0])
    assert not are_guards_intact()


@pytest.mark.parametrize("copy", [True, False])
def test_every_image_that_an_env_returns_is_guarded(closing, copy):
    options = {"autoreset_mode": "SameStep", "noop_max": 0, "max_num_frames_per_episode": 4, "copy": copy}
    envs = closing(vecatari.make("Pong", 2, **options))
    arrays = [envs.reset(seed=0)[0], envs.restore_state(envs.clone_state())[0], *envs.get_screens()]
    envs.send([0, 0], [1, 0])
    for observations, *_, info in (envs.recv(), envs.step([0, 0])):
        arrays += [observations] if copy else [observations, info["final_obs"]]  # Compiled code allocates a copy.
    for array in arrays:
        assert_guarded(array)


def test_an_rllib_runners_observations_are_guarded(closing):
    assert_guarded(closing(gymnasium.make_vec(rllib.ENV_ID, 2, game="pong")).reset(seed=0)[0])


@pytest.mark.parametrize("copy", [True, False])
def test_the_outputs_of_preprocess_are_guarded(closing, monkeypatch, copy):
    """`final_obs` is a copy of the array that the kernel writes, so this takes the kernel's own arguments."""
    envs = closing(Preprocess(make_counter_envs([1, 1], "SameStep"), frameskip=1, copy=copy, **NO_RESIZE_OPTIONS))
    monkeypatch.setattr(envs._stacks, "write_observations", observe := mock.Mock(wraps=envs._stacks.write_observations))
    envs.reset(seed=0)
    assert "final_obs" in envs.step(np.zeros(2, int))[-1] and observe.call_count == 3
    for call in observe.call_args_list:
        assert_guarded(call.args[0])


def test_an_overwritten_guard_fails_only_the_test_that_wrote_it(pytester):
    pytester.makeconftest((Path(__file__).parents[1] / "conftest.py").read_text())
    pytester.makepyfile(
        """
        from tests.reliability.test_guards import allocate, write_byte

        def test_overrun():
            write_byte(allocate(8), 8)

        def test_no_overrun():
            write_byte(allocate(8), 7)
        """
    )
    result = pytester.runpytest_inprocess("-p", "no:cacheprovider")
    result.assert_outcomes(passed=2, errors=1)
    result.stdout.fnmatch_lines(["*ERROR at teardown of test_overrun*", "*a kernel wrote outside its buffer*"])
