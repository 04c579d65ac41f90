"""Tests shards in real Ray actors. The last test disconnects from the cluster."""

import pickle

import numpy as np
import pytest
import ray

import vecatari
from tests.support.partial_batches import assert_trajectories_equal_local
from tests.support.trajectories import assert_same_calls, count_rows, play_trajectory
from vecatari.adapters import ray as sharding
from vecatari.backends.ray.actors import list_worker_nodes

pytestmark = pytest.mark.usefixtures("cluster")


def get_actor_node_ids(envs):
    actors = envs._batch.actors._actors
    return ray.get([actor.__ray_call__.remote(lambda _: ray.get_runtime_context().get_node_id()) for actor in actors])


def test_a_mixed_batch_on_two_nodes_equals_a_local_one(closing):
    """Nine envs make shards of 4 and 5, so the second starts in the middle of the games, and needs several replies."""
    games = ["breakout", "seaquest", "space_invaders"]
    options = {"mode": [0, 0, 1, 4, 0, 2, 8, 0, 3], "difficulty": [0, 1, 0] * 3, "full_action_space": True}
    options |= {"autoreset_mode": "SameStep", "max_num_frames_per_episode": 150, "render_mode": "rgb_array"}
    sharded, local = closing(sharding.make(games, 9, **options)), closing(vecatari.make(games, 9, **options))
    first_node_id, second_node_id = (node["NodeID"] for node in list_worker_nodes())
    assert get_actor_node_ids(sharded) == [first_node_id, second_node_id]

    expected = play_trajectory(local, 50, seed=7)
    assert_same_calls(play_trajectory(sharded, 50, seed=7), expected)
    assert count_rows(expected, "truncated") >= 9
    with pytest.raises(ValueError, match="action 18 for env 8"):
        sharded.step([0] * 8 + [18])
    np.testing.assert_array_equal(sharded.get_ram(), local.get_ram())
    np.testing.assert_array_equal(sharded.render(), local.render())

    with pytest.raises(IndexError, match=r"^index 999 is out of bounds"):  # The exception keeps its type.
        sharded._batch.set_ram(np.array([0]), np.array([999]), np.array([[0]], np.uint8))

    actors = list(sharded._batch.actors._actors)
    sharded.close()
    with pytest.raises(RuntimeError, match="closed"):
        sharded.step([0] * 9)
    for actor in actors:
        with pytest.raises(ray.exceptions.RayActorError):
            for _ in range(10_000):  # `ray.kill` is asynchronous.
                ray.get(actor.__ray_ready__.remote())


def test_a_shard_that_cannot_be_scheduled_raises():
    with pytest.raises(sharding.ShardError, match=r"shard 0 \(envs 0 to 1\) did not start in 0.5 s"):
        sharding.make("pong", 2, num_shards=1, actor_options={"num_cpus": 64}, start_timeout=0.5)


def test_recovery_from_a_lost_actor_and_the_error_after_ray_shuts_down(cluster, closing):
    sharded = closing(sharding.make("pong", 4, batch_size=2))
    assert_trajectories_equal_local(sharded, closing(vecatari.make("pong", 4)), 40)
    checkpoint, states = pickle.dumps(sharded), sharded.clone_state()

    ray.kill(sharded._batch.actors._actors[1])
    with pytest.raises(sharding.ShardError, match=r"shard 1 \(envs 2 to 3\) was lost"):
        for _ in range(10_000):
            sharded.step([0, 0])
    for call in (sharded.reset, sharded.get_ram, sharded.recv):
        with pytest.raises(sharding.ShardError, match="shard 1"):
            call()

    recovered = closing(pickle.loads(checkpoint))
    assert recovered.clone_state() == states
    assert len(recovered.step([0, 0])[0]) == 2

    ray.shutdown()
    with pytest.raises(sharding.ShardError, match="Ray was shut down"):
        recovered.reset()
    recovered.close()
    assert not ray.is_initialized()
