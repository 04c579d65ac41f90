"""`envs.xla()` under JAX's transformations, platforms and caches."""

import gc
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import vecatari

jax = pytest.importorskip("jax")

from tests.support.jax_rollouts import scan_steps  # noqa: E402

NOOPS = np.zeros(2, np.int32)


@pytest.fixture
def make_started(closing):
    def make_started(**options):
        envs = closing(vecatari.make("Pong", 2, obs_type="ram", **options))
        envs.reset(seed=0)
        return envs, *envs.xla()

    return make_started


def test_several_devices():
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("check_devices.py")]
    variables = {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
    subprocess.run(command, env=os.environ | variables, check=True, timeout=300)


@pytest.mark.usefixtures("replace_failed_jax_token")
@pytest.mark.parametrize("control_flow", ["cond", "while_loop"])
def test_mapped_predicate_steps_all_envs_and_leaves_stale_rows(make_started, control_flow):
    envs, handle, _, step = make_started()

    def step_rows(handle):
        return step(handle, NOOPS[:1])[0]

    def step_if(handle, is_selected):
        if control_flow == "cond":
            return jax.lax.cond(is_selected, step_rows, lambda handle: handle, handle)
        carry = handle, is_selected
        return jax.lax.while_loop(lambda carry: carry[1], lambda carry: (step_rows(carry[0]), False), carry)[0]

    handles = jax.vmap(step_if)(handle[:, None], np.array([True, False]))
    expected = make_started()[0]
    expected.step(NOOPS)
    assert envs.clone_state() == expected.clone_state()
    with pytest.raises((RuntimeError, ValueError), match="stale for env 1"):
        jax.block_until_ready(step(handles[:, 0], NOOPS))


def test_unmapped_predicates_work_under_vmap(make_started):
    envs, handle, _, step = make_started()

    def step_in_odd_iterations(index, handle):
        return jax.lax.cond(index % 2, lambda handle: step(handle, NOOPS[:1])[0], lambda handle: handle, handle)

    jax.vmap(lambda handle: jax.lax.fori_loop(0, 6, step_in_odd_iterations, handle))(handle[:, None])
    expected = make_started()[0]
    for _ in range(3):
        expected.step(NOOPS)
    assert envs.clone_state() == expected.clone_state()


def test_gradients_treat_results_as_constants(make_started):
    _, handle, _, step = make_started(continuous=True)

    def compute_loss(actions):
        return actions.sum() * step(handle, actions)[1][-1]["frame_number"][0]

    loss, gradient = jax.value_and_grad(compute_loss)(np.full((2, 3), 0.5, np.float32))
    assert loss > 0
    np.testing.assert_array_equal(gradient, loss / 3)


def test_missing_cpu_backend_is_reported(make_started, monkeypatch):
    envs = make_started()[0]
    get_devices = jax.devices
    monkeypatch.setattr(jax, "devices", lambda backend: get_devices("absent"))
    with pytest.raises(RuntimeError, match="add cpu"):
        envs.xla()


@pytest.mark.usefixtures("replace_failed_jax_token")
def test_program_of_closed_envs_does_not_step_later_envs(make_started):
    envs, handle, _, step = make_started()
    program = jax.jit(step).lower(handle, NOOPS).compile()
    envs.close()
    _, handle, _, step = make_started()
    with pytest.raises((RuntimeError, ValueError), match="closed"):
        jax.block_until_ready(program(handle, NOOPS))
    jax.block_until_ready(step(handle, NOOPS))


def test_closed_envs_leave_no_objects():
    def count_objects_after_rounds(round_count):
        for _ in range(round_count):
            with vecatari.make("Pong", 2, obs_type="ram", num_threads=1) as envs:
                handle, reset, step = envs.xla()
                scan_steps(step, reset(handle, 0)[0], NOOPS[None])
        del envs, handle, reset, step
        gc.collect(), gc.collect()  # JAX's weakly keyed caches release their values in the first collection.
        return len(gc.get_objects())

    baseline = count_objects_after_rounds(2)
    assert count_objects_after_rounds(8) - baseline < 8
