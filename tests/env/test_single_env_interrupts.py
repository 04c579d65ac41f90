"""Interrupts each method of the single env, and checks that the env is as before or as after the call."""

import gc
import pickle
import random
import signal
import time

import numpy as np
import pytest

import vecatari
from tests.support.interrupts import count_checkpoints, interrupt_at

pytestmark = pytest.mark.usefixtures("interpreted")

CALLS = {
    "step": lambda env, state: env.step(np.array([0.7, 3, 1], np.float32)),
    "reset": lambda env, state: env.reset(),
    "seeded_reset": lambda env, state: env.reset(seed=5),
    "seed_game": lambda env, state: env.seed_game(5),
    "load_game": lambda env, state: env.load_game(),
    "loadROM": lambda env, state: env.ale.loadROM("breakout"),
    "act": lambda env, state: env.ale.act(3, 0.3),
    "restoreState": lambda env, state: env.restore_state(state),
    "cloneState": lambda env, state: env.clone_state(),
    "setMode": lambda env, state: env.ale.setMode(8),
    "setDifficulty": lambda env, state: env.ale.setDifficulty(0),
    "setRAM": lambda env, state: env.ale.setRAM(57, 2),
    "render": lambda env, state: env.render(),
    "pickle": lambda env, state: pickle.dumps(env),
}
ROM_LOADING_CALLS = ("seeded_reset", "load_game", "loadROM")


class Scenario:
    """An env in the middle of a game, with a random frame skip, sticky actions and paddles."""

    def __init__(self, engine):
        self.env = env = vecatari.AtariEnv(
            "breakout", 4, 1, frameskip=(2, 6), continuous=True, render_mode="rgb_array", engine=engine
        )
        env.reset(seed=0)
        self.earlier_state = env.clone_state()
        for _ in range(8):
            CALLS["step"](env, None)
        self._state, self._generator_state = env.clone_state(include_rng=True), env.np_random.bit_generator.state

    def rewind(self):
        self.env.restore_state(self._state)
        self.env.np_random.bit_generator.state = self._generator_state
        self.env.ale.setInt("random_seed", 1)

    def observe(self):
        """Returns the env's state, and the results of a frame at full paddle strength."""
        env, ale = self.env, self.env.ale
        before = ale.cloneSystemState().serialize(), ale.getFrameNumber(), ale.getInt("random_seed")
        ale.act(4)
        return before, str(env.np_random.bit_generator.state), ale.cloneSystemState().serialize()

    def observe_outcomes(self, call):
        """Returns the observations without `call` and after it."""
        self.rewind()
        before = self.observe()
        self.rewind()
        call(self.env, self.earlier_state)
        return before, self.observe()


@pytest.fixture(params=["native", "ale", "portable"])
def scenario(request, monkeypatch):
    monkeypatch.setenv("VECATARI_ALE_PORTABLE", "1" if request.param == "portable" else "")
    gc.disable()  # An exception in a finalizer would be discarded.
    yield Scenario("native" if request.param == "native" else "ale")
    gc.enable()


def test_an_interrupt_at_any_call_boundary_loses_nothing(scenario, longer):
    rng = random.Random(0)
    for name, call in CALLS.items():

        def run_call(call=call):
            call(scenario.env, scenario.earlier_state)

        outcomes = scenario.observe_outcomes(call)
        point_count = count_checkpoints(run_call)
        sample_count = 60 if scenario.env.engine == "native" else 1 if name in ROM_LOADING_CALLS else 6
        for interrupt_index in rng.sample(range(point_count), min(point_count, sample_count * longer)):
            scenario.rewind()
            interrupt_at(run_call, interrupt_index)
            assert scenario.observe() in outcomes, f"{name} at point {interrupt_index} of {point_count}"


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="the platform has no interval timer")
@pytest.mark.parametrize("name", ["step", "reset", "seeded_reset", "restoreState"])
def test_a_signal_at_a_random_time_propagates_and_loses_nothing(scenario, name, longer):
    rng, call = random.Random(0), CALLS[name]
    outcomes = scenario.observe_outcomes(call)
    start_time = time.perf_counter()
    call(scenario.env, scenario.earlier_state)
    duration = time.perf_counter() - start_time
    previous_handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for _ in range((30 if duration < 0.01 else 1) * longer):
            scenario.rewind()
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-6, duration))
                call(scenario.env, scenario.earlier_state)
                for _ in range(10_000):
                    time.sleep(0.001)
            assert scenario.observe() in outcomes
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous_handler)
