"""`envs.xla()`: invalid calls raise, and change no env."""

import gc
import threading
import weakref

import numpy as np
import pytest

import vecatari
from vecatari.engines.ale import engine as ale_engine

jax = pytest.importorskip("jax")
pytestmark = pytest.mark.usefixtures("replace_failed_jax_token")

ENV_COUNT = 3
NOOPS = np.zeros(ENV_COUNT, np.int32)


@pytest.fixture
def make_started(closing):
    def make_started(**options):
        envs = closing(vecatari.make("Pong", ENV_COUNT, obs_type="ram", **options))
        envs.reset(seed=0)
        return envs, *envs.xla()

    return make_started


def assert_raises(message, function, *arguments):
    """JAX reports a handler's error as a JaxRuntimeError or a ValueError, depending on how it dispatches."""
    with pytest.raises((RuntimeError, ValueError, TypeError), match=message):
        jax.block_until_ready(function(*arguments))


def test_invalid_arguments_change_nothing(make_started):
    envs, handle, reset, step = make_started()
    states = envs.clone_state()
    assert_raises("action 6 for env 2 is out of range", step, handle, [0, 5, 6])
    assert_raises("action -120 for env 0", jax.jit(step), handle, np.array([-120, 0, 0], np.int8))
    assert_raises("for env 1 is out of range", step, handle, [0, 2**32, 0])
    assert_raises("must be integers", step, handle, np.zeros(ENV_COUNT))
    assert_raises(r"shape \(3,\)", step, handle, [0, 0])
    assert_raises("handle must be", step, handle.ravel(), NOOPS)
    assert_raises("env index 3 is out of range", step, handle.at[1, 0].set(3), NOOPS)
    assert_raises("env index -1", step, handle.at[1, 0].set(-1), NOOPS)
    assert_raises("6 rows for 3 envs", jax.vmap(step, (None, 0)), handle, np.stack([NOOPS] * 2))
    assert_raises("env 0 more than once", step, handle[np.array([0, 0])], NOOPS[:2])
    assert_raises("seed -1 for env 0", reset, handle, -1)
    assert_raises("seed -2 for env 1", reset, handle, [0, -2, 0])
    assert_raises("seed -9223372036854775808 for env 0", reset, handle, np.full(ENV_COUNT, 2**64 - 1, np.uint64))
    assert_raises("seed must be", reset, handle, 1.5)
    assert_raises("seed must be", reset, handle, [1, 2])
    assert_raises("reset_mask must", reset, handle, None, NOOPS)
    assert envs.clone_state() == states
    jax.block_until_ready(step(handle, NOOPS))


@pytest.mark.parametrize("invalid_value", [np.nan, 1.5])
def test_invalid_continuous_action(make_started, invalid_value):
    _, handle, _, step = make_started(continuous=True)
    assert_raises("action for env 1 is out of range", step, handle, [[0, 0, 0], [invalid_value, 0, 0], [0, 0, 0]])


def test_stale_handles(make_started):
    envs, handle, reset, step = make_started()
    assert_raises("stale", step, make_started()[1], NOOPS)
    assert_raises("stale", jax.jit(lambda handle: (step(handle, NOOPS), step(handle, NOOPS))), handle)
    assert_raises("stale", reset, handle)
    for _ in range(2):
        handle = envs.xla()[0]
        with pytest.raises(ValueError, match="out of range"):
            envs.step(NOOPS - 1)
        handle, _ = step(handle, NOOPS)
        envs.step(NOOPS)
        assert_raises("stale", step, handle, NOOPS)
    envs.send(NOOPS)
    handle = envs.xla()[0]
    assert_raises("in flight", step, handle, NOOPS)
    assert_raises("in flight", step, handle[:1], NOOPS[:1])
    envs.recv()
    jax.block_until_ready(step(handle, NOOPS))


def test_envs_that_need_a_reset(closing):
    envs = closing(vecatari.make("Pong", ENV_COUNT, autoreset_mode="Disabled", max_num_frames_per_episode=50))
    handle, reset, step = envs.xla()
    assert_raises("env 0 has no game", step, handle, NOOPS)
    assert_raises("env 1 has no game", reset, handle, 0, np.array([True, False, True]))
    assert_raises("autoreset is disabled", jax.lax.scan, step, reset(handle, 0)[0], np.stack([NOOPS] * 20))


def test_rom_that_fails_to_load(closing, monkeypatch):
    handle, reset, step = closing(vecatari.make("Pong", ENV_COUNT, engine="ale")).xla()
    monkeypatch.setattr(ale_engine, "get_rom_path", None)
    assert_raises("could not load a ROM", reset, handle, 0)
    assert_raises("has no game", step, handle, NOOPS)


def test_closed_envs(make_started):
    envs, handle, _, step = make_started()
    envs.close()
    assert_raises("closed", step, handle, NOOPS)
    assert_raises("closed", envs.xla)


def test_functions_keep_the_envs_alive_and_a_compiled_program_does_not():
    envs = vecatari.make("Pong", ENV_COUNT)
    reference, (handle, reset, step) = weakref.ref(envs), envs.xla()
    del envs
    gc.collect()
    handle, _ = jax.block_until_ready(reset(handle, 0))
    program = jax.jit(step).lower(handle, NOOPS).compile()
    del reset, step
    gc.collect()
    assert reference() is None
    assert_raises("closed", program, handle, NOOPS)


@pytest.mark.parametrize("method", ["step", "close"])
def test_python_call_on_another_thread_stops_a_program(make_started, engine, method):
    envs, handle, _, step = make_started(engine=engine, num_threads=2)
    is_running = threading.Event()

    def call_method():
        is_running.wait()
        envs.step(NOOPS) if method == "step" else envs.close()

    def run_endlessly(handle):
        handle = jax.experimental.io_callback(lambda handle: is_running.set() or handle, handle, handle)
        return jax.lax.while_loop(lambda handle: handle[0, 0] == 0, lambda handle: step(handle, NOOPS)[0], handle)

    thread = threading.Thread(target=call_method, daemon=True)
    thread.start()
    assert_raises("Python call|stale|closed", jax.jit(run_endlessly), handle)
    thread.join()


def test_invalid_calls_with_a_batch_size(make_started):
    envs, handle, _, step = make_started(batch_size=2)
    assert_raises("action 6 for env 1", step, handle, [0, 6])
    assert_raises("whole handle", step, handle[:2], [0, 0])
    next_handle, _ = step(handle, [0, 0])
    assert_raises("stale", step, handle, [0, 0])
    envs.close()
    assert_raises("closed", step, next_handle, [0, 0])
