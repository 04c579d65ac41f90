"""Python calls and running programs exclude each other, also around Ctrl-C, a signal handler, a fork and exit."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import vecatari
from tests.support.interrupts import count_checkpoints, interrupt_at

jax = pytest.importorskip("jax")

NOOPS = np.zeros(2, np.int32)
ENDLESS_PROGRAM = """
    import contextlib, os, threading, jax, numpy as np, vecatari

    envs, is_running = vecatari.make("Pong", 2, batch_size=1, num_threads=2), threading.Event()
    envs.reset(seed=0)
    handle, _, step = envs.xla()

    def take_step(handle):
        return step(handle, np.zeros(1, int))[0]

    @jax.jit
    def step_endlessly(handle):
        handle = jax.experimental.io_callback(lambda handle: is_running.set() or handle, handle, take_step(handle))
        return jax.lax.while_loop(lambda handle: handle[0, 0] == 0, take_step, handle)

    def run_program():
        with contextlib.suppress(RuntimeError, ValueError):
            jax.block_until_ready(step_endlessly(handle))

    thread = threading.Thread(target=run_program, daemon=True)
    thread.start()
    is_running.wait()
"""


def run_beside_a_program(source):
    program = textwrap.dedent(ENDLESS_PROGRAM) + textwrap.dedent(source)
    subprocess.run([sys.executable, "-W", "ignore", "-c", program], check=True, timeout=300)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fork_and_exit_during_a_program():
    run_beside_a_program("""
        for _ in range(10):
            if not (child_id := os.fork()):
                with contextlib.suppress(RuntimeError):  # The child may have copied a step in progress.
                    envs.reset(seed=0), envs.step([0])
                envs.close()
                os._exit(0)
            assert os.waitpid(child_id, 0)[1] == 0
        assert thread.is_alive()
    """)


@pytest.mark.parametrize("batch_size", [0, 1])
def test_programs_run_after_ctrl_c_during_a_python_step(closing, batch_size):
    envs = closing(vecatari.make("Pong", 2, obs_type="ram", batch_size=batch_size))
    envs.reset(seed=0)
    step, actions = envs.xla()[2], NOOPS[: envs.batch_size]

    def step_from_python():
        envs.step(actions)

    step_from_python()
    indices = range(count_checkpoints(step_from_python))
    for index in [*indices[:30], *indices[30:-30:20], *indices[-30:]]:  # Those in the middle allocate the results.
        interrupt_at(step_from_python, index)
        observations, *_, info = step(envs.xla()[0], actions)[1]
        np.testing.assert_array_equal(np.asarray(observations)[:, -1], envs.get_ram()[info["env_id"]])


@pytest.mark.usefixtures("replace_failed_jax_token")
def test_programs_stay_excluded_after_a_nested_read(closing):
    envs = closing(vecatari.make("Pong", 2, obs_type="ram"))
    envs.reset(seed=0)
    handle, _, step = envs.xla()
    messages = []

    class Actions:
        def __array__(self, dtype=None, copy=None):
            envs.get_ram()  # As a signal handler may during `step`.
            with pytest.raises((RuntimeError, ValueError)) as error:
                jax.block_until_ready(step(handle, NOOPS))
            messages.append(str(error.value))
            return NOOPS

    envs.step(Actions())
    assert "Python call" in messages[0]
