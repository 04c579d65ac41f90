"""Tests that any sequence of valid and invalid calls gives the same results on both engines."""

import contextlib
import pickle
import re

import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import vecatari
from tests.support.invalid_calls import INVALID_CALLS
from tests.support.state_editor import StateEditor
from tests.support.trajectories import AUTORESET_MODES, compute_digest, make_random_actions, split_rows
from vecatari.config.presets import PRESETS
from vecatari.engines.native.engine import get_reset_cache
from vecatari.hardware.constants import RAM_SIZE

ENV_COUNT = 2
OPTIONS = st.fixed_dictionaries(
    {
        "game": st.sampled_from(["breakout", "pong", "space_invaders", "air_raid"]),
        "preset": st.sampled_from(list(PRESETS)),
        "autoreset_mode": st.sampled_from(AUTORESET_MODES),
        "max_num_frames_per_episode": st.sampled_from([90, 400, 40]),
    },
    optional={
        "frameskip": st.sampled_from([1, 3, (2, 6)]),
        "repeat_action_probability": st.sampled_from([0.25, 0.8, 0]),
        "noop_max": st.integers(0, 30),
        "stack_num": st.integers(1, 5),
        "obs_type": st.sampled_from(["rgb", "ram", "grayscale"]),
        "num_threads": st.integers(1, 2),
    }
    | dict.fromkeys(["episodic_life", "use_fire_reset", "maxpool", "continuous", "copy"], st.booleans()),
)
SEEDS = st.integers(0, 2**40)
SUBSETS = st.lists(st.integers(0, ENV_COUNT - 1), min_size=1, unique=True)
ALWAYS_INVALID_CALLS = [entry for entry in INVALID_CALLS if entry[2] != "call send"]
# An expected error is its type and a pattern for its message.
IN_FLIGHT = RuntimeError, "has a step in flight"
NOTHING_SENT = RuntimeError, "has nothing to return"
EPISODE_ENDED = ResetNeeded, "has ended and autoreset is disabled"
NOT_CONTINUOUS = ValueError, r"actions must have shape \(\d, 3\)"
NOT_RAM = ValueError, "needs obs_type='ram'"
NO_STICKY_RNG = ValueError, "include_rng=False"


class EngineComparisonMachine(RuleBasedStateMachine):
    """Predicts which calls must fail, so that an unexpected error on both engines does not count as agreement."""

    def __init__(self, **fixed_options):
        super().__init__()
        self.fixed_options, self.envs, self.states, self.in_flight = fixed_options, {}, [], set()

    def call_both_engines(self, call, *expected_errors):
        """Returns whether `call` succeeded, with equal results on both engines.

        Given any `expected_errors` that are not None, both must instead raise the same one, and change nothing.
        """
        expected_errors, results = [error for error in expected_errors if error], []
        for envs in self.envs.values():
            if not expected_errors:
                results.append(call(envs))
                continue
            expected_states = envs.clone_state()
            with pytest.raises(Exception) as raised:
                call(envs)
            if not any(
                isinstance(raised.value, error_type) and re.search(pattern, str(raised.value))
                for error_type, pattern in expected_errors
            ):
                raise raised.value
            results.append(repr(raised.value))
            assert envs.clone_state() == expected_states
        assert results[0] == results[1]
        return not expected_errors

    def predict_in_flight_error(self, env_indices=range(ENV_COUNT)):
        return IN_FLIGHT if self.in_flight.intersection(env_indices) else None

    def predict_step_error(self, env_indices=range(ENV_COUNT)):
        envs = self.envs["native"]
        if error := self.predict_in_flight_error(env_indices):
            return error
        ended = any(
            StateEditor.from_state(state).fields["env.episode.ended"] for state in envs.clone_state(env_indices)
        )
        return EPISODE_ENDED if ended and envs.autoreset_mode is AutoresetMode.DISABLED else None

    @initialize(options=OPTIONS, seed=SEEDS)
    def make_envs(self, options, seed):
        get_reset_cache.cache_clear()
        options = options | self.fixed_options
        self.envs = {
            engine: vecatari.make(num_envs=ENV_COUNT, engine=engine, **options) for engine in ("ale", "native")
        }
        ale, native = (split_rows(envs.reset(seed=seed)) for envs in self.envs.values())
        assert ale == native

    @rule(seed=st.none() | SEEDS)
    def reset(self, seed):
        self.call_both_engines(lambda envs: split_rows(envs.reset(seed=seed)))
        self.in_flight.clear()

    @rule(env_indices=SUBSETS, seed=st.none() | SEEDS)
    def reset_masked_envs(self, env_indices, seed):
        options = {"reset_mask": np.isin(range(ENV_COUNT), env_indices)}
        self.call_both_engines(
            lambda envs: split_rows(envs.reset(seed=seed, options=options)), self.predict_in_flight_error()
        )

    @rule(step_count=st.integers(1, 25), seed=SEEDS)
    def step(self, step_count, seed):
        for action in make_random_actions(self.envs["ale"], step_count, seed):
            self.call_both_engines(lambda envs, action=action: split_rows(envs.step(action)), self.predict_step_error())

    @rule(env_indices=SUBSETS, seed=SEEDS, should_receive=st.booleans())
    def send(self, env_indices, seed, should_receive):
        actions = make_random_actions(self.envs["ale"], 1, seed)[0, env_indices]
        if self.call_both_engines(lambda envs: envs.send(actions, env_indices), self.predict_step_error(env_indices)):
            self.in_flight.update(env_indices)
        if should_receive:
            self.recv()

    @rule()
    def recv(self):
        keys = "lives", "score", "frame_number", "env_id"
        self.call_both_engines(lambda envs: split_rows(envs.recv(), keys), None if self.in_flight else NOTHING_SENT)
        self.in_flight.clear()

    @rule(env_indices=SUBSETS, byte_count=st.sampled_from([1, 8, RAM_SIZE]), seed=SEEDS)
    def write_ram_and_reset(self, env_indices, byte_count, seed):
        rng = np.random.default_rng(seed)
        addresses, values = rng.permutation(RAM_SIZE)[:byte_count], rng.integers(256, size=byte_count)
        self.call_both_engines(lambda envs: envs.set_ram(env_indices, addresses, values))
        self.reset(None)

    @rule(free_bytes=st.sampled_from([100_000, 0]))
    def fill_reset_cache(self, free_bytes):
        """Leaves room for a few entries or none. A pickled copy gets a new cache."""
        self.envs["native"].get_ram()  # Waits for the steps in flight, which may be writing entries.
        for cache in self.envs["native"]._batch.engine._reset_caches.values():
            cache["used_size"] = np.maximum(cache["used_size"], cache["arena"].size - free_bytes & -64)
        get_reset_cache.cache_clear()

    @rule(index=st.integers(0, ENV_COUNT - 1), compact=st.booleans())
    def clone_state(self, index, compact):
        if compact and self.envs["ale"].options.obs_type != "ram":
            self.call_both_engines(lambda envs: envs.clone_state(compact=True), NOT_RAM)
            compact = False
        states = {engine: envs.clone_state([index], compact=compact)[0] for engine, envs in self.envs.items()}
        self.states.append({engine: vecatari.State.from_bytes(state.to_bytes()) for engine, state in states.items()})

    @precondition(lambda self: self.states)
    @rule(state_index=st.integers(0, 10), env_indices=SUBSETS, include_rng=st.booleans(), step_count=st.integers(0, 10))
    def restore_state(self, state_index, env_indices, include_rng, step_count):
        states = self.states[state_index % len(self.states)]
        if include_rng and states["ale"].is_compact and self.envs["ale"].options.repeat_action_probability:
            self.call_both_engines(lambda envs: envs.restore_state(states[envs.engine], env_indices), NO_STICKY_RNG)
            include_rng = False
        if len(env_indices) == ENV_COUNT:
            self.in_flight.clear()
        self.call_both_engines(
            lambda envs: split_rows(envs.restore_state(states[envs.engine], env_indices, include_rng=include_rng)),
            self.predict_in_flight_error(),
        )
        self.step(step_count, state_index)

    @rule(engine=st.sampled_from(["ale", "native"]))
    def replace_with_pickled_copy(self, engine):
        """Replaces only the envs of `engine`, so that the copy is compared with an original."""
        with contextlib.closing(self.envs[engine]) as original:
            self.envs[engine] = pickle.loads(pickle.dumps(original))

    @rule(entry=st.sampled_from(ALWAYS_INVALID_CALLS))
    def make_invalid_call(self, entry):
        call, error_type, pattern = entry
        pattern = pattern.replace("0 to 5", r"0 to \d")  # The entries are written for Pong's six actions.
        action_error = NOT_CONTINUOUS if self.envs["ale"].options.continuous else None
        self.call_both_engines(call, (error_type, pattern), action_error, self.predict_in_flight_error())

    @invariant()
    def assert_consoles_equal(self):
        ale, native = (
            [compute_digest(envs.get_ram()), *map(compute_digest, envs.get_screens())] for envs in self.envs.values()
        )
        assert ale == native

    def teardown(self):
        for envs in self.envs.values():
            envs.close()
        get_reset_cache.cache_clear()


@pytest.mark.parametrize(("options", "example_count"), [({}, 7), ({"obs_type": "ram"}, 3)], ids=["any", "compact"])
def test_random_call_sequences_agree_on_both_engines(options, example_count, longer):
    run_state_machine_as_test(
        lambda: EngineComparisonMachine(**options),
        settings=settings(max_examples=example_count * longer, stateful_step_count=20),
    )


def test_an_unexpected_error_from_both_engines_is_a_failure(monkeypatch):
    def raise_error(*arguments, **keywords):
        raise ValueError("injected fault")

    machine = EngineComparisonMachine()
    machine.make_envs({"game": "pong"}, seed=0)
    machine.clone_state(0, False)
    for method in ("step", "send", "recv", "reset", "restore_state"):
        monkeypatch.setattr(vecatari.AtariVectorEnv, method, raise_error)
    for run_rule in [
        lambda: machine.step(1, 0),
        lambda: machine.send([0], 0, False),
        machine.recv,
        lambda: machine.reset_masked_envs([0], None),
        lambda: machine.restore_state(0, [0], True, 0),
        lambda: machine.make_invalid_call(INVALID_CALLS[0]),
    ]:
        with pytest.raises(ValueError, match="injected fault"):
            run_rule()
    machine.teardown()
