"""Tests the entry points of the registered ids."""

import gymnasium
import pytest

import vecatari


def test_rl_zoo3_recognizes_every_id_as_atari():
    """Without this substring, its `ExperimentManager.is_atari` is false and it trains an MLP on raw frames."""
    entry_points = {spec.entry_point for spec in gymnasium.registry.values() if spec.namespace == "vecatari"} - {None}
    assert entry_points and all("AtariEnv" in entry_point for entry_point in entry_points)


@pytest.mark.parametrize("entry_point", ["vecatari.env:_refuse_single_env", "vecatari.env:make_registered_env"])
def test_the_entry_point_of_a_stored_spec_resolves(closing, entry_point):
    spec = gymnasium.envs.registration.EnvSpec("X-v5", entry_point, kwargs={"game": "Pong-v5"})
    assert isinstance(closing(gymnasium.make(spec)).unwrapped, vecatari.AtariEnv)
