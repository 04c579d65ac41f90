"""Tests that the pickles in pickle_1/ continue as in the version that wrote them. Ray's tests load the sharded one."""

import gymnasium
import pytest

from tests.support import stored_pickles

pytestmark = pytest.mark.usefixtures("interpreted")


@pytest.mark.parametrize("name", [name for name in stored_pickles.FACTORIES if name != "sharded"])
def test_a_stored_pickle_continues_identically(name):
    with stored_pickles.load_pickle(name) as envs:
        stored_pickles.assert_continues_as_stored(name, envs)


@pytest.mark.parametrize("name", ["make_vec", "make_vec_cleanrl", "rllib"])
def test_a_stored_spec_creates_equivalent_envs(name):
    with stored_pickles.load_pickle(name) as loaded, gymnasium.make_vec(loaded.spec) as created:
        assert type(created) is type(loaded)
        assert (created.games, created.observation_space) == (loaded.games, loaded.observation_space)


def test_one_changed_ram_byte_changes_the_continuation():
    with stored_pickles.load_pickle("make_vec") as envs:
        envs.set_ram(1, 13, 10)  # The opponent's score.
        with pytest.raises(AssertionError, match=r"make_vec\.pickle: expected"):
            stored_pickles.assert_continues_as_stored("make_vec", envs)
