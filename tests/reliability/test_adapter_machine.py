"""Tests that any sequence of calls on an adapter gives the results of plain envs that have no reset cache."""

import importlib.util

import numpy as np
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.support.adapter_drivers import ALL_ENVS, DRIVERS, ENV_COUNT, SCAN_LENGTH, Driver, EnvPoolDriver
from tests.support.trajectories import make_random_actions
from vecatari.hardware.constants import RAM_SIZE

GAMES = st.sampled_from(["breakout", "space_invaders", "pong"])
OPTIONS = st.fixed_dictionaries(
    {
        "max_steps": st.sampled_from([60, 7]),
        "episodic_life": st.booleans(),
        "repeat_action_probability": st.sampled_from([0.25, 0]),
        "num_threads": st.integers(1, 2),
    }
)
SEEDS = st.integers(0, 2**31 - 1 - ENV_COUNT)
SUBSETS = st.just(ALL_ENVS) | st.lists(st.sampled_from(ALL_ENVS), min_size=1, unique=True)
HAS_JAX = importlib.util.find_spec("jax") is not None


class ReferenceDriver(Driver):
    def __init__(self, envs):
        self.envs = envs
        envs._batch.engine.disable_reset_cache()


def assert_arrays_equal(actual, expected):
    for actual_array, expected_array in zip(actual, expected, strict=True):
        assert actual_array.shape == expected_array.shape
        np.testing.assert_array_equal(actual_array, expected_array)


class AdapterMachine(RuleBasedStateMachine):
    """Only the adapter is pickled and receives invalid calls, so the reference shows what they must not change."""

    def __init__(self, driver_type):
        super().__init__()
        self.driver_type, self.drivers, self.saved_states = driver_type, [], []

    @initialize(game=GAMES, seed=SEEDS, options=OPTIONS)
    def make_envs(self, game, seed, options):
        self.adapter = self.driver_type(game, seed, engine="native", **options)
        self.reference = ReferenceDriver(self.adapter.create_reference())
        self.drivers = [self.adapter, self.reference]
        assert_arrays_equal(*(driver.reset(ALL_ENVS, seed) for driver in self.drivers))

    @rule(env_indices=SUBSETS, seed=st.none() | SEEDS)
    def reset(self, env_indices, seed):
        env_indices = sorted(env_indices) if self.adapter.can_reset_subset else ALL_ENVS
        seed = seed if self.adapter.can_reseed else None
        if self.adapter.is_plain_reset(env_indices):
            assert_arrays_equal(*(driver.reset(env_indices, seed) for driver in self.drivers))

    @rule(env_indices=SUBSETS, step_count=st.integers(1, 30), seed=SEEDS)
    def step(self, env_indices, step_count, seed):
        env_indices = env_indices if self.adapter.can_step_subset else ALL_ENVS
        for actions in make_random_actions(self.reference.envs, step_count, seed)[:, env_indices]:
            assert_arrays_equal(*(driver.step(env_indices, actions) for driver in self.drivers))

    @precondition(lambda self: HAS_JAX and self.driver_type.has_compiled_step)
    @rule(seed=SEEDS, invalid_index=st.none() | st.integers(0, SCAN_LENGTH - 1))
    def scan_steps(self, seed, invalid_index):
        """An invalid action stops the program, whose earlier steps have taken effect."""
        actions = make_random_actions(self.reference.envs, SCAN_LENGTH, seed)
        expected = [self.reference.step(ALL_ENVS, row) for row in actions[:invalid_index]]
        # The drop-ins would ignore the invalid action of an env that resets.
        if invalid_index is None or self.reference.envs._batch.columns["needs_reset"][-1]:
            expected += [self.reference.step(ALL_ENVS, row) for row in actions[len(expected) :]]
            assert_arrays_equal(self.adapter.scan_steps(actions), map(np.stack, zip(*expected, strict=True)))
            return
        actions[invalid_index, -1] = 18
        with pytest.raises((RuntimeError, ValueError), match="action 18 for env 2 is out of range"):
            self.adapter.scan_steps(actions)

    @rule(env_index=st.sampled_from(ALL_ENVS), byte_count=st.sampled_from([1, 8, RAM_SIZE]), seed=SEEDS)
    def write_ram_and_reset(self, env_index, byte_count, seed):
        rng = np.random.default_rng(seed)
        addresses, values = rng.permutation(RAM_SIZE)[:byte_count], rng.integers(256, size=byte_count)
        for driver in self.drivers:
            driver.set_ram(env_index, addresses, values)
        self.reset([env_index], None)

    @rule(compact=st.booleans())
    def clone_states(self, compact):
        compact &= self.reference.envs.options.obs_type == "ram"
        self.saved_states.append([driver.clone_states(compact) for driver in self.drivers])

    @precondition(lambda self: self.saved_states)
    @rule(index=st.integers(0, 10), order=st.permutations(ALL_ENVS))
    def restore_states(self, index, order):
        for driver, states in zip(self.drivers, self.saved_states[index % len(self.saved_states)], strict=True):
            driver.restore_states([states[env_index] for env_index in order])
        self.step(ALL_ENVS, 2, index)

    @rule()
    def replace_with_pickled_copy(self):
        self.adapter.replace_with_pickled_copy()

    # The drop-ins ignore the action of an env that resets, and the single env takes -1 for its last action.
    @precondition(lambda self: not self.reference.envs._batch.columns["needs_reset"].all())
    @rule(action=st.sampled_from([18, -19, 2**40, "FIRE"]))
    def step_with_invalid_action(self, action):
        with pytest.raises((TypeError, ValueError, RuntimeError), match=r"action|FIRE"):
            self.adapter.step(ALL_ENVS, np.array([action] * ENV_COUNT))

    @precondition(lambda self: self.driver_type.can_reseed)
    @rule()
    def reset_with_invalid_seed(self):
        with pytest.raises(TypeError, match="seed"):
            self.adapter.reset(ALL_ENVS, 0.5)

    @invariant()
    def assert_envs_equal(self):
        assert_arrays_equal(*(driver.get_ram() for driver in self.drivers))
        if self.adapter.batch is not None:
            assert self.adapter.clone_states(False) == self.reference.clone_states(False)

    def teardown(self):
        for driver in self.drivers:
            driver.close()


@pytest.mark.extended_by_extras
@pytest.mark.parametrize("name", DRIVERS)
def test_random_call_sequences_on_an_adapter_match_plain_envs(name, longer, request):
    pytest.importorskip(DRIVERS[name].library)
    if HAS_JAX and DRIVERS[name].has_compiled_step:
        request.getfixturevalue("replace_failed_jax_token")
    # Shrinking a failure would compile new JAX programs for minutes.
    machine_settings = settings(max_examples=3 * longer, stateful_step_count=20, phases=[Phase.generate])
    run_state_machine_as_test(lambda: AdapterMachine(DRIVERS[name]), settings=machine_settings)


def test_an_extra_step_of_the_adapter_is_a_failure():
    machine = AdapterMachine(EnvPoolDriver)
    machine.make_envs("pong", 0, {"max_steps": 60})
    machine.adapter.step(ALL_ENVS, [0] * ENV_COUNT)
    with pytest.raises(AssertionError):
        machine.assert_envs_equal()
    machine.teardown()
