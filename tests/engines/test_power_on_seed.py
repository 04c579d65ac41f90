"""Tests that the engines agree when ALE has another default for `system_random_seed`."""

from unittest import mock

import ale_py
import numpy as np

import vecatari
from vecatari.engines.ale import symbols


def create_interface_with_another_default():
    ale = ale_py.ALEInterface()
    ale.setInt("system_random_seed", 1)
    return ale


def record_ram(engine):
    # Solaris reads the power-on state of the console.
    with vecatari.make("Solaris", 1, obs_type="ram", engine=engine) as envs:
        return [envs.reset(seed=0)[0], *(envs.step([1])[0] for _ in range(20))]


def test_the_ale_engine_ignores_the_default_power_on_seed(monkeypatch, interpreted):
    expected = record_ram("native")
    patched_module = mock.Mock(wraps=ale_py, ALEInterface=mock.Mock(side_effect=create_interface_with_another_default))
    patched_module.LoggerMode, patched_module.Action = ale_py.LoggerMode, ale_py.Action
    monkeypatch.setattr(symbols, "ale_py", patched_module)
    np.testing.assert_array_equal(record_ram("ale"), expected)
