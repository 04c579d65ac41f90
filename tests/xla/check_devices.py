"""Programs on several CPU devices. `test_programs.py` runs this file in a process that has two."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import vecatari

ENV_COUNT = 4
ACTIONS = np.random.default_rng(0).integers(6, size=(10, ENV_COUNT), dtype=np.int32)
ROWS, COLUMNS = PartitionSpec("envs"), PartitionSpec(None, "envs")
MESH = Mesh(jax.devices(), "envs")
assert MESH.size == 2


@pytest.fixture
def rollout(closing):
    """A handle, a function that resets and steps its envs, and the observations that it must return."""
    envs, jax_envs = (closing(vecatari.make("Pong", ENV_COUNT, obs_type="ram")) for _ in range(2))
    envs.reset(seed=5)
    handle, reset, step = jax_envs.xla()

    def run_rollout(handle, actions):
        def take_step(carry, actions):
            handle, (observations, *_) = step(carry[0], actions)
            return (handle, observations), observations

        handle, (observations, _) = reset(handle, 5)
        return jax.lax.scan(take_step, (handle, observations), actions)[1]

    return handle, run_rollout, np.stack([envs.step(actions)[0] for actions in ACTIONS])


def test_shard_map_with_its_defaults(rollout):
    handle, run_rollout, expected = rollout
    shard_map = getattr(jax, "shard_map", None) or pytest.importorskip("jax.experimental.shard_map").shard_map
    program = jax.jit(shard_map(run_rollout, mesh=MESH, in_specs=(ROWS, COLUMNS), out_specs=COLUMNS))
    assert "callback" not in program.lower(handle, ACTIONS).as_text()
    np.testing.assert_array_equal(program(handle, ACTIONS), expected)


def test_pmap(rollout):
    handle, run_rollout, expected = rollout
    actual = jax.pmap(run_rollout, in_axes=(0, 1), out_axes=1)(handle.reshape(2, 2, 2), ACTIONS.reshape(-1, 2, 2))
    np.testing.assert_array_equal(np.reshape(np.asarray(actual), expected.shape), expected)


@pytest.mark.parametrize("mesh", [MESH, jax.make_mesh((2,), ("envs",))], ids=["Mesh", "make_mesh"])
@pytest.mark.parametrize("is_sharded", [False, True])
def test_sharded_and_replicated_inputs(rollout, mesh, is_sharded):
    handle, run_rollout, expected = rollout
    specs = (ROWS, COLUMNS) if is_sharded else (PartitionSpec(),) * 2
    inputs = jax.device_put((handle, jnp.asarray(ACTIONS)), tuple(NamedSharding(mesh, spec) for spec in specs))
    np.testing.assert_array_equal(jax.jit(run_rollout)(*inputs), expected)


def test_only_the_actions_are_sharded(rollout):
    handle, run_rollout, expected = rollout
    actions = jax.device_put(ACTIONS, NamedSharding(MESH, COLUMNS))
    np.testing.assert_array_equal(jax.jit(run_rollout)(handle, actions), expected)
