"""The `xla()` methods of the replacements for EnvPool and for ale-py's vector env."""

import functools
import gc
import weakref

import ale_py.vector_env
import numpy as np
import pytest

from vecatari.adapters import envpool
from vecatari.adapters.ale_py import AtariVectorEnv

jax = pytest.importorskip("jax")

from tests.support.jax_rollouts import get_item, has_cpu_callback, scan_steps  # noqa: E402
from vecatari.xla import compat  # noqa: E402

ENV_COUNT = 3
ACTIONS = np.random.default_rng(0).integers(4, size=(60, ENV_COUNT), dtype=np.int32)
ENVPOOL_OPTIONS = {"num_envs": ENV_COUNT, "episodic_life": True, "max_episode_steps": 45, "seed": 3}


def assert_trees_equal(actual, expected):
    jax.tree.map(functools.partial(np.testing.assert_array_equal, strict=True), actual, expected)


@pytest.fixture
def make_pool(closing):
    return lambda env_type="gymnasium", **options: closing(
        envpool.make("Breakout-v5", env_type, **ENVPOOL_OPTIONS | options)
    )


@pytest.mark.parametrize("env_type", ["gymnasium", "gym", "dm"])
def test_envpool_functions_equal_the_methods(make_pool, env_type):
    if env_type == "dm":
        pytest.importorskip("dm_env")
    options = {"gym_reset_return_info": env_type != "gym"}
    pool, jax_pool = make_pool(env_type, **options), make_pool(env_type, **options)
    handle, recv, send, step = jax_pool.xla()
    pool.reset(), jax_pool.reset()
    handle, results = scan_steps(step, handle, ACTIONS)
    for index, actions in enumerate(ACTIONS):
        assert_trees_equal(get_item(results, index), pool.step(actions))
    for env_ids in ([2, 0, 1], [1]):
        action = {"action": ACTIONS[0, env_ids], "env_id": np.array(env_ids)}
        handle, result = jax.jit(step)(handle, action)
        assert_trees_equal(result, pool.step(action))
    assert_trees_equal(recv(send(handle, ACTIONS[1]))[1], pool.step(ACTIONS[1]))


def test_envpool_step_equals_that_of_envpool(make_pool):
    reference = pytest.importorskip("envpool").make_gymnasium("Breakout-v5", **ENVPOOL_OPTIONS)
    results = []
    for pool in (make_pool(), reference):
        handle, _, _, step = pool.xla()
        pool.reset()
        results.append(scan_steps(step, handle, ACTIONS)[1])
    assert_trees_equal(*results)


def step_before_a_reset(pool, handle, recv, send, step):
    return scan_steps(step, handle, ACTIONS[:3])[1]


def reuse_the_first_handle(pool, handle, recv, send, step):
    pool.reset()
    first_result = jax.block_until_ready(step(handle, ACTIONS[0])[1])
    return first_result, pool.step(ACTIONS[1]), pool.reset(), step(handle, ACTIONS[2])[1]


def receive_with_the_handle_from_before_send(pool, handle, recv, send, step):
    pool.reset()
    send(handle, ACTIONS[0])  # Inside one program, EnvPool may run `recv` first and return uninitialized memory.
    return recv(handle)[1]


def mix_with_python_calls(pool, handle, recv, send, step):
    pool.async_reset()
    first_result = jax.block_until_ready(recv(handle)[1])
    jax.block_until_ready(send(handle, ACTIONS[0]))
    second_result = pool.recv()
    pool.send(ACTIONS[1])
    return first_result, second_result, recv(handle)[1]


def pass_floats_and_extra_actions(pool, handle, recv, send, step):
    pool.reset()
    return step(handle, np.arange(5.0), np.array([2.0, 0, 1]))[1]


def pass_invalid_actions_to_envs_that_reset(pool, handle, recv, send, step):
    return step(handle, np.array([-1, 99, 0]))[1]


def step_after_close(pool, handle, recv, send, step):
    pool.reset()
    pool.close()
    return jax.block_until_ready(step(handle, ACTIONS[0])[1]), pool.xla()[3](handle, ACTIONS[1])[1]


@pytest.mark.parametrize(
    "run_calls",
    [
        step_before_a_reset,
        reuse_the_first_handle,
        receive_with_the_handle_from_before_send,
        mix_with_python_calls,
        pass_floats_and_extra_actions,
        pass_invalid_actions_to_envs_that_reset,
        step_after_close,
    ],
)
def test_envpool_functions_accept_what_envpool_accepts(make_pool, run_calls):
    reference = pytest.importorskip("envpool").make_gymnasium("Breakout-v5", **ENVPOOL_OPTIONS)
    assert_trees_equal(*(jax.block_until_ready(run_calls(pool, *pool.xla())) for pool in (make_pool(), reference)))


@pytest.mark.parametrize("uses_callback", [False, True])
def test_envpool_recv_follows_a_slow_send_without_its_handle(make_pool, monkeypatch, uses_callback):
    monkeypatch.setattr(compat, "is_partitioned", lambda context: uses_callback)
    pool, jax_pool = make_pool(), make_pool()
    handle, recv, send, _ = jax_pool.xla()
    pool.reset(), jax_pool.reset()

    @jax.jit
    def run_policy_and_step(handle, weights):
        send(handle, (weights @ weights @ weights)[0, :ENV_COUNT] > 0)
        return recv(handle)[1]

    weights = np.ones((400, 400), np.float32)
    assert has_cpu_callback(run_policy_and_step, handle, weights) == uses_callback
    assert_trees_equal(run_policy_and_step(handle, weights), pool.step(np.ones(ENV_COUNT)))


def test_each_env_of_an_asynchronous_envpool_equals_a_synchronous_one(make_pool):
    pool, async_pool = make_pool(), make_pool(batch_size=2)
    expected = [pool.reset()[0], *(pool.step(np.ones(ENV_COUNT, int))[0] for _ in range(20))]
    handle, recv, _, step = async_pool.xla()
    async_pool.async_reset()

    def step_returned_envs(carry, _):
        handle, result = carry
        return step(handle, np.ones(2, int), result[-1]["env_id"]), result

    _, (observations, *_, info) = scan_steps(step_returned_envs, recv(handle), np.arange(20))
    for env_index in range(ENV_COUNT):
        actual = np.asarray(observations)[np.asarray(info["env_id"]) == env_index]
        np.testing.assert_array_equal(actual, np.stack(expected)[: len(actual), env_index])


@pytest.mark.usefixtures("replace_failed_jax_token")
def test_envpool_functions_reject_invalid_calls(make_pool):
    pool = make_pool()
    handle, recv, _, step = pool.xla()
    pool.reset()
    for message, call in {
        "env index -1": lambda: step(handle, [0], [-1]),
        "env 1 more than once": lambda: step(handle, [0, 0], [1, 1]),
        "action 4 for env 2": lambda: step(handle, [4], [2]),
        "in flight, found 0": lambda: recv(handle),
    }.items():
        with pytest.raises((RuntimeError, ValueError), match=message):
            jax.block_until_ready(call())


@pytest.mark.usefixtures("replace_failed_jax_token")
def test_a_program_fails_after_its_pool_is_freed(engine):
    pool = envpool.make("Breakout-v5", "gymnasium", engine=engine, **ENVPOOL_OPTIONS)
    handle, reference = pool.xla()[0], weakref.ref(pool._batch)
    program = jax.jit(pool.xla()[3]).lower(handle, ACTIONS[0]).compile()
    jax.block_until_ready(program(handle, ACTIONS[0]))
    del pool
    gc.collect()
    assert reference() is None
    with pytest.raises((RuntimeError, ValueError), match="closed"):
        jax.block_until_ready(program(handle, ACTIONS[0]))


@pytest.mark.parametrize(
    ("options", "actions"),
    [
        ({}, ACTIONS),
        ({"max_num_frames_per_episode": 0}, ACTIONS[:3]),
        (
            {"continuous": True, "continuous_action_threshold": 1.5, "full_action_space": True},
            np.random.default_rng(0).uniform(-4, 4, (20, ENV_COUNT, 3)),
        ),
    ],
    ids=["discrete", "no frames", "continuous"],
)
def test_ale_py_functions_equal_those_of_ale_py(closing, options, actions):
    pytest.importorskip("chex")
    results = []
    for env_type in (AtariVectorEnv, ale_py.vector_env.AtariVectorEnv):
        handle, reset, step = closing(env_type("breakout", ENV_COUNT, **options)).xla()
        handle, reset_result = reset(handle, 4)
        results.append((reset_result, scan_steps(step, handle, actions)[1]))
    assert_trees_equal(*results)


def test_ale_py_functions_accept_what_ale_py_accepts(closing):
    pytest.importorskip("chex")

    def run_calls(env_type):
        envs, other_envs = (closing(env_type("breakout", ENV_COUNT, episodic_life=True)) for _ in range(2))
        handle, reset, step = envs.xla()
        calls = [
            lambda: reset(handle, np.array([1.0, 2, 3]))[1],
            lambda: step(handle, ACTIONS[0])[1],
            lambda: envs.step(ACTIONS[1]),
            lambda: jax.vmap(step)(handle[None], ACTIONS[2:3])[1],
            lambda: reset(handle, 7, np.array([False, True, True]))[1],
            lambda: reset(handle, None, np.zeros(ENV_COUNT, bool))[1],
            lambda: reset(handle, -2)[1],
            lambda: other_envs.reset(seed=9),
            lambda: step(other_envs.xla()[0], ACTIONS[3])[1],
            lambda: envs.close(),
            lambda: step(handle, ACTIONS[4])[1],
        ]
        return [jax.tree.map(np.array, call()) for call in calls]

    assert_trees_equal(run_calls(AtariVectorEnv), run_calls(ale_py.vector_env.AtariVectorEnv))


@pytest.mark.usefixtures("replace_failed_jax_token")
def test_ale_py_functions_reject_forged_handles_and_those_of_other_shapes(closing):
    handle, reset, _ = closing(AtariVectorEnv("breakout", ENV_COUNT)).xla()
    other_handle = closing(AtariVectorEnv("breakout", ENV_COUNT, img_height=200)).xla()[0]
    for invalid_handle, message in ((other_handle, "other shapes"), (0 * handle, "closed"), (-handle, "closed")):
        with pytest.raises((RuntimeError, ValueError), match=message):
            jax.block_until_ready(reset(invalid_handle, 0))


def test_ale_py_functions_equal_the_methods_in_same_step_mode(closing):
    options = {"max_num_frames_per_episode": 150, "autoreset_mode": "SameStep"}
    envs, jax_envs = (closing(AtariVectorEnv("breakout", ENV_COUNT, **options)) for _ in range(2))
    handle, reset, step = jax_envs.xla()
    handle, result = reset(handle, [4, 2, 9])
    assert_trees_equal(result, envs.reset(seed=[4, 2, 9]))
    mask = np.array([False, True, True])
    handle, result = jax.jit(reset)(handle, 20, mask)
    assert_trees_equal(result, envs.reset(seed=20, options={"reset_mask": mask}))
    _, results = scan_steps(step, handle, ACTIONS)
    assert results[-1]["final_obs"].any()
    for index, actions in enumerate(ACTIONS):
        expected = envs.step(actions)
        expected[-1].setdefault("final_obs", np.zeros_like(expected[0]))
        assert_trees_equal(get_item(results, index), expected)


def test_ale_py_functions_with_a_batch_size_equal_the_methods(closing):
    envs, jax_envs = (closing(AtariVectorEnv("breakout", ENV_COUNT, batch_size=2)) for _ in range(2))
    handle, reset, step = jax_envs.xla()
    handle, result = reset(handle, 4)
    assert_trees_equal(result, envs.reset(seed=4))
    actual, expected = step(handle, [1, 1])[1], envs.step([1, 1])
    assert_trees_equal(*(jax.tree.map(np.zeros_like, result) for result in (actual, expected)))


@pytest.mark.parametrize("seed", [2**31 - 1, np.uint32(2**31 + 5), np.int64(2**32 - 2), np.arange(3) + 2**31])
def test_ale_py_seeds_above_int32_equal_those_of_the_method(closing, seed):
    envs, jax_envs = (closing(AtariVectorEnv("breakout", ENV_COUNT)) for _ in range(2))
    handle, reset, _ = jax_envs.xla()
    is_traced = isinstance(seed, np.uint32)  # As from `jax.random.bits`.
    (jax.jit(reset) if is_traced else reset)(handle, seed)
    envs.reset(seed=seed)
    actual, expected = (
        [(state.key, state._extension) for state in e._batch.clone(np.arange(3))] for e in (jax_envs, envs)
    )
    assert actual == expected
