"""`envs.xla()`: its trajectories equal those of the Python methods."""

import gc
import subprocess
import sys

import numpy as np
import pytest

import vecatari

jax = pytest.importorskip("jax")

from tests.support.jax_rollouts import assert_results_equal, get_item, has_cpu_callback, scan_steps  # noqa: E402
from vecatari.xla import compat  # noqa: E402

ENV_COUNT, STEP_COUNT = 4, 40
SHORT_GAMES = {"max_num_frames_per_episode": 70, "num_threads": 2, "record_episode_statistics": True}
ACTIONS = np.random.default_rng(0).integers(6, size=(STEP_COUNT, ENV_COUNT))


@pytest.fixture
def make_pair(closing):
    """A function that returns envs, and the result of `xla()` on equal envs."""

    def make_pair(game="Pong", **options):
        envs, jax_envs = (closing(vecatari.make(game, ENV_COUNT, **SHORT_GAMES | options)) for _ in range(2))
        return envs, *jax_envs.xla()

    return make_pair


def assert_scan_equal(envs, handle, reset, step, actions):
    handle, results = jax.jit(reset)(handle, 5)
    assert_results_equal(results, envs.reset(seed=5))
    _, results = scan_steps(step, handle, actions)
    assert results[3].any()
    for step_index, step_actions in enumerate(actions):
        assert_results_equal(get_item(results, step_index), envs.step(step_actions))


@pytest.mark.parametrize("autoreset_mode", ["NextStep", "SameStep"])
def test_scan_equals_python(make_pair, engine, autoreset_mode):
    assert_scan_equal(*make_pair(engine=engine, autoreset_mode=autoreset_mode), ACTIONS)


@pytest.mark.parametrize("preset", ["envpool", "ale_vector"])
def test_presets_equal_python(make_pair, preset):
    assert_scan_equal(*make_pair(preset=preset, obs_type="ram"), ACTIONS)


def test_traced_reset_mask_equals_python(make_pair, engine):
    envs, handle, reset, step = make_pair(engine=engine, autoreset_mode="Disabled")

    def step_and_reset(handle, actions):
        handle, step_results = step(handle, actions)
        handle, reset_results = reset(handle, reset_mask=step_results[2] | step_results[3])
        return handle, (step_results, reset_results)

    handle, results = reset(handle, [3, 1, 2**40, 7])
    assert_results_equal(results, envs.reset(seed=[3, 1, 2**40, 7]))
    _, (step_results, reset_results) = scan_steps(step_and_reset, handle, ACTIONS)
    ended = np.asarray(step_results[3])
    assert (ended.any(axis=1) & ~ended.all(axis=1)).any()
    for index, actions in enumerate(ACTIONS):
        assert_results_equal(get_item(step_results, index), envs.step(actions))
        assert_results_equal(get_item(reset_results, index), envs.reset(options={"reset_mask": ended[index]}))


def test_continuous_actions_equal_python(make_pair):
    envs, *functions = make_pair(continuous=True, obs_type="ram")
    envs.action_space.seed(0)
    assert_scan_equal(envs, *functions, np.stack([envs.action_space.sample() for _ in range(STEP_COUNT)]))


def test_x64_mode_keeps_64_bit_info(make_pair):
    with (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64():
        envs, handle, reset, step = make_pair(autoreset_mode="SameStep")
        assert jax.eval_shape(step, handle, ACTIONS[0])[1][-1]["frame_number"].dtype == np.int64
        assert_scan_equal(envs, handle, reset, step, ACTIONS)


def test_accelerator_callback_equals_python(make_pair, monkeypatch):
    monkeypatch.setattr(compat, "is_partitioned", lambda context: True)
    envs, handle, reset, step = make_pair(autoreset_mode="SameStep")
    assert_scan_equal(envs, handle, reset, step, ACTIONS)
    with pytest.raises(Exception, match="stale for env 0"):
        jax.block_until_ready(reset(handle, 5))


@pytest.mark.parametrize("rows", [[[0, 1], [2, 3]], [[3], [0]]])
def test_vmap_over_rows_equals_python(make_pair, rows):
    envs, handle, reset, step = make_pair(autoreset_mode="SameStep")
    rows = np.array(rows)

    def run_rollout(handle, actions):
        return jax.lax.scan(step, reset(handle, 5)[0], actions)[1]

    results = jax.jit(jax.vmap(run_rollout, in_axes=(0, 1), out_axes=1))(handle[rows], ACTIONS[:, rows])
    envs.reset(seed=5)
    for step_index, actions in enumerate(ACTIONS):
        np.testing.assert_array_equal(get_item(results[-1]["env_id"], step_index), rows)
        assert_results_equal(get_item(results, step_index), get_item_of_rows(envs.step(actions), rows))


def get_item_of_rows(results, rows):
    return get_item((*results[:-1], dict(results[-1])), rows)


def test_masked_reset_of_some_rows_equals_python(make_pair):
    envs, handle, reset, step = make_pair()
    envs.reset(seed=5), envs.step(ACTIONS[0])
    rows, handle = np.array([3, 1]), step(reset(handle, 5)[0], ACTIONS[0])[0]
    expected = envs.reset(seed=8, options={"reset_mask": np.arange(ENV_COUNT) == 1})
    assert_results_equal(reset(handle[rows], 8, np.array([False, True]))[1], get_item_of_rows(expected, rows))


def test_parts_of_a_handle_step_independently(make_pair):
    envs, handle, reset, step = make_pair()

    @jax.jit
    def run_halves(handle):
        return [jax.lax.scan(step, reset(handle[rows], 5)[0], ACTIONS[:, rows])[1][0] for rows in np.s_[:2, 2:]]

    envs.reset(seed=5)
    expected = np.stack([envs.step(actions)[0] for actions in ACTIONS])
    np.testing.assert_array_equal(np.concatenate(run_halves(handle), axis=1), expected)


def test_each_env_of_a_partial_batch_equals_python(make_pair):
    _, handle, reset, step = make_pair(batch_size=2, autoreset_mode="SameStep")
    envs = make_pair(autoreset_mode="SameStep")[0]
    assert not has_cpu_callback(step, handle, np.zeros(2, int))
    handle, (observations, info) = reset(handle, 5)
    np.testing.assert_array_equal(observations, envs.reset(seed=5)[0][info["env_id"]])
    _, results = scan_steps(step, handle, np.full((STEP_COUNT, 2), 2))
    expected = [envs.step(np.full(ENV_COUNT, 2)) for _ in range(STEP_COUNT)]
    for env_index in info["env_id"].tolist():
        actual = get_item(results, np.asarray(results[-1]["env_id"]) == env_index)
        assert len(actual[0])
        for step_index in range(len(actual[0])):
            assert_results_equal(get_item(actual, [step_index]), get_item_of_rows(expected[step_index], [env_index]))
    assert results[3].any()


def test_seed_forms(make_pair):
    envs, handle, reset, _ = make_pair(obs_type="ram")
    handle, (_, info) = reset(handle)
    assert (info["episode_frame_number"] > 0).all()
    seeds, mask = np.array([2**32 - 1, 1, 2, 3], np.uint32), np.array([False, True, False, True])
    handle, results = jax.jit(reset)(handle, seeds)
    assert_results_equal(results, envs.reset(seed=seeds))
    handle, results = reset(handle, [9, -1], mask)
    assert_results_equal(results, envs.reset(seed=[None, 9, None, None], options={"reset_mask": mask}))


def test_python_calls_follow_a_dispatched_program(closing):
    envs, jax_envs = (closing(vecatari.make("Pong", ENV_COUNT, copy=False)) for _ in range(2))
    handle, _, step = jax_envs.xla()
    jax_envs.reset(seed=5)  # It leaves the handle valid.
    matrix = np.ones((128, 128), np.float32)  # XLA runs a program asynchronously only if it has enough arithmetic.
    jax.jit(lambda handle, matrix: (jax.lax.scan(step, handle, ACTIONS)[0], matrix @ matrix))(handle, matrix)
    actual_ram = jax_envs.get_ram()
    envs.reset(seed=5)
    for actions in ACTIONS:
        envs.step(actions)
    np.testing.assert_array_equal(actual_ram, envs.get_ram())
    options = {"reset_mask": np.arange(ENV_COUNT) == 0}
    np.testing.assert_array_equal(jax_envs.reset(options=options)[0], envs.reset(options=options)[0])


def test_importing_vecatari_does_not_import_jax():
    subprocess.run([sys.executable, "-c", "import sys, vecatari; assert 'jax' not in sys.modules"], check=True)


@pytest.mark.parametrize("batch_size", [0, 2])
def test_compiled_programs_are_freed_with_their_envs(batch_size):
    def count_programs_after_a_step():
        with vecatari.make("Pong", ENV_COUNT, batch_size=batch_size) as envs:
            handle, reset, step = envs.xla()
            jax.block_until_ready(step(reset(handle, 0)[0], ACTIONS[0, : envs.batch_size]))
        del envs, reset, step
        gc.collect()
        return len(jax.devices()[0].client.live_executables())

    first_count = count_programs_after_a_step()
    assert count_programs_after_a_step() <= first_count


def test_actions_that_are_not_numbers_are_rejected(make_pair):
    _, handle, _, step = make_pair()
    with pytest.raises(TypeError, match="actions must be numbers"):
        step(handle, ["FIRE"] * ENV_COUNT)
