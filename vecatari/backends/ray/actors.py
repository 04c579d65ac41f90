"""Schedules and calls the Ray actors that run the shards. It is the only module of the backend that imports Ray."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import ray
from ray.exceptions import GetTimeoutError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from vecatari.backends.ray.shard import Shard

_RemoteShard: Any = ray.remote(Shard)


class ShardError(RuntimeError):
    """Raised when a shard's actor fails to start, or dies and loses the state of its envs."""


class RemoteCall(NamedTuple):
    """A submitted actor call, with one object reference for each of its return values."""

    shard_index: int
    object_refs: list[ray.ObjectRef]


def list_worker_nodes() -> list[dict[str, Any]]:
    """Returns the live nodes that have CPUs, in descending order of CPU count."""
    if not ray.is_initialized():
        raise RuntimeError("Ray is not initialized, and vecatari never starts it: call ray.init() first")
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    if not nodes:
        raise ShardError("no node of the Ray cluster has a CPU")
    return sorted(nodes, key=lambda node: -node["Resources"]["CPU"])


class ShardActors:
    """One actor for each of `env_slices`, assigned to the nodes round-robin.

    After any actor is lost, every call raises `ShardError`.
    """

    def __init__(self, env_slices: Sequence[slice], actor_options: Mapping[str, Any]) -> None:
        if actor_options.get("max_restarts"):
            raise ValueError("a restarted actor would have lost its games, so max_restarts must be 0")
        nodes = list_worker_nodes()
        shard_nodes = [nodes[shard_index % len(nodes)] for shard_index in range(len(env_slices))]
        shard_counts = collections.Counter(node["NodeID"] for node in shard_nodes)
        cpu_shares = [
            actor_options.get("num_cpus") or node["Resources"]["CPU"] / shard_counts[node["NodeID"]]
            for node in shard_nodes
        ]
        self.thread_counts = [max(1, int(cpu_share)) for cpu_share in cpu_shares]
        """The default thread count of each shard: its share of its node's CPUs."""
        self._env_slices = env_slices
        self._loss_message: str | None = None
        self._session_id = _get_session_id()
        self._actors = [
            _RemoteShard.options(**_build_actor_options(node, actor_options)).remote() for node in shard_nodes
        ]
        self._remote_methods: dict[tuple[int, str, int], Any] = {}

    def wait_until_ready(self, timeout_seconds: float) -> None:
        """Waits up to `timeout_seconds` for each actor to start, and raises `ShardError` if one does not."""
        try:
            for shard_index, actor in enumerate(self._actors):
                self.get_results(RemoteCall(shard_index, [actor.__ray_ready__.remote()]), timeout_seconds)
        except GetTimeoutError:
            raise ShardError(
                f"{self._describe_shard(shard_index)} did not start in {timeout_seconds:g} s: "
                "check that the cluster has the resources that actor_options asks for, or raise start_timeout"
            ) from None

    def submit(self, shard_index: int, method_name: str, *arguments: Any, result_count: int = 1) -> RemoteCall:
        """Starts a call of the `Shard` method `method_name`, which must return `result_count` values."""
        self._check_session()
        key = shard_index, method_name, result_count
        if key not in self._remote_methods:
            self._remote_methods[key] = getattr(self._actors[shard_index], method_name).options(
                num_returns=result_count
            )
        object_refs = self._remote_methods[key].remote(*arguments)
        return RemoteCall(shard_index, [object_refs] if result_count == 1 else object_refs)

    def get_results(self, call: RemoteCall, timeout_seconds: float | None = None) -> list[Any]:
        """Waits for the return values of `call`. An exception in the actor is raised with its original type."""
        self._check_session()
        try:
            return ray.get(call.object_refs, timeout=timeout_seconds)
        except RayTaskError as error:
            raise error.cause from error
        except GetTimeoutError:
            raise
        except RayError as error:
            shard_name = self._describe_shard(call.shard_index)
            self._loss_message = f"{shard_name} was lost with its actor: make new envs, and reset or restore them"
            raise ShardError(self._loss_message) from error

    def wait_for_finished(self, calls: Sequence[RemoteCall]) -> int:
        """Waits until any of `calls` has finished, and returns its index in `calls`."""
        self._check_session()
        object_refs = [call.object_refs[0] for call in calls]
        return object_refs.index(ray.wait(object_refs)[0][0])

    def raise_if_lost(self) -> None:
        if self._loss_message:
            raise ShardError(self._loss_message)

    def close(self) -> None:
        actors, self._actors, self._remote_methods = self._actors, [], {}
        if _get_session_id() == self._session_id:
            for actor in actors:
                ray.kill(actor)

    def _check_session(self) -> None:
        """Raises `ShardError` if Ray was shut down, because any Ray call would then start a new instance."""
        if _get_session_id() != self._session_id:
            self._loss_message = "Ray was shut down, and the shards with it"
        self.raise_if_lost()

    def _describe_shard(self, shard_index: int) -> str:
        env_slice = self._env_slices[shard_index]
        return f"shard {shard_index} (envs {env_slice.start} to {env_slice.stop - 1})"


def _get_session_id() -> str | None:
    return ray.get_runtime_context().get_worker_id() if ray.is_initialized() else None


def _build_actor_options(node: dict[str, Any], actor_options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the Ray options of an actor on `node`, overridden by `actor_options`.

    A shard runs only while its caller waits, so by default it reserves no CPU and never queues behind other actors. The
    node affinity is soft only for an actor that reserves resources, which `node` may lack. For any other actor, Ray
    ignores a soft affinity and picks a node at random.
    """
    reserves_resources = any(actor_options.get(name) for name in ("num_cpus", "num_gpus", "memory", "resources"))
    strategy = NodeAffinitySchedulingStrategy(node["NodeID"], soft=reserves_resources)
    return {"num_cpus": 0, "scheduling_strategy": strategy, "enable_task_events": False, **actor_options}
