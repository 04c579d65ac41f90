"""A `Batch` that runs its tasks in shards in Ray actors, and keeps a copy of their latest results.

The shards hold the games. After an exception such as Ctrl-C, the next call reads their results again.
"""

import contextlib
import dataclasses
import itertools
import pickle
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from vecatari.backends.cpu.resource_limits import require_memory
from vecatari.backends.ray import protocol
from vecatari.backends.ray.actors import RemoteCall, ShardActors
from vecatari.backends.ray.shard import ShardSpec
from vecatari.batch import bindings
from vecatari.batch.action_decoder import DecodedActions
from vecatari.batch.call_guard import Result
from vecatari.batch.control import Delivery, Start, Threads
from vecatari.batch.interface import Batch
from vecatari.batch.results import ResultFormat
from vecatari.config.batch_spec import BatchSpec
from vecatari.engines.registry import choose_engine
from vecatari.episode.columns import view_columns
from vecatari.episode.seeds import NO_SEED
from vecatari.snapshots.state import State

Placement = tuple[int, dict[str, Any], float]
"""`num_shards`, `actor_options` and `start_timeout`. Pickles store this tuple."""

_OBSERVATION_COPY_COUNT = 3  # One in the codecs, and two that the caller holds.


class ShardedBatch(Batch):
    """Each shard runs a contiguous range of the envs. Envs that one `send` gives to a shard finish together."""

    def __init__(self, batch_spec: BatchSpec, placement: Placement) -> None:
        super().__init__(batch_spec, choose_engine(batch_spec.options.engine, batch_spec.distinct_games).name)
        shard_count, actor_options, start_timeout = placement
        bounds = [self.size * shard_index // shard_count for shard_index in range(shard_count + 1)]
        self._env_slices = [slice(*pair) for pair in itertools.pairwise(bounds)]
        # Callers may write to their arrays, so they only get copies of the codecs' observations.
        self._codecs = [
            protocol.DeltaCodec(env_slice.stop - env_slice.start, self.plan, batch_spec.options)
            for env_slice in self._env_slices
        ]
        self._pending_calls: list[tuple[RemoteCall, protocol.Rows]] = []
        self._report_bytes_per_env = np.zeros(shard_count)
        self._target = self._memory.observations  # The array that receives the observations of the pending calls.
        self._memory.arrays["is_buffered"][:] = True
        self._is_stale = False
        self.actors = ShardActors(self._env_slices, actor_options)
        try:
            self.actors.wait_until_ready(start_timeout)
            self._create_shard_batches()
        except BaseException:
            self.actors.close()
            raise

    def _require_memory(self) -> None:
        size, plan = self.size, self.plan
        require_memory(_OBSERVATION_COPY_COUNT * size * plan.nbytes, f"{size:,} observations of {plan.shape}")

    def _start_threads(self, threads: Threads) -> None:
        self.control["threads"] = Threads.BACKGROUND

    def _stop_threads(self) -> None:
        self.control["threads"] = Threads.NONE

    def _close(self) -> None:
        self.actors.close()
        super()._close()

    def _read(self, name: str, function: Callable[..., Result], *arguments: Any) -> Result:
        """A call on shards takes many Python statements, so a signal handler cannot read them in the middle of one."""
        return self.guard.run(name, function, *arguments)

    def _begin_any_step(self, delivery: int, actions: Any, env_indices: Any, observations: np.ndarray | None) -> int:
        if self.control["is_running"][0]:
            self._synchronize()
        with self._update_shards():
            arrays, queue_tail = self._memory.arrays, self.control["queue"]["tail"]
            previous_tail = queue_tail[0]
            row_count = super()._begin_any_step(delivery, actions, env_indices, observations)
            count = self.size if delivery == Delivery.DIRECT else queue_tail[0] - previous_tail
            env_indices, action_indices = arrays["env_indices"][:count], arrays["action_indices"][:count]
            self._target = self._memory.observations if observations is None else observations
            for shard_index, positions, rows in self._group_by_shard(env_indices):
                strengths = None if self._threshold is None else self._memory.strengths[env_indices[positions]]
                shard_rows = slice(None) if delivery == Delivery.DIRECT else rows
                arguments = shard_rows, DecodedActions(action_indices[positions], strengths)
                report_bytes = len(rows) * self._report_bytes_per_env[shard_index]
                self._submit_request(shard_index, shard_rows, "step", arguments, report_bytes)
            return row_count

    def _prepare_restore(
        self, env_indices: np.ndarray, states: list[State], include_rng: bool, observations: np.ndarray
    ) -> Start:
        self._restore_arguments = states, include_rng
        return Start.RESTORE

    def _begin_any_start(
        self, delivery: int, start: Start, env_indices: np.ndarray, seeds: np.ndarray | None, observations: np.ndarray
    ) -> int:
        row_count = super()._begin_any_start(delivery, start, env_indices, seeds, observations)
        with self._update_shards():
            deferred_seeds = self._memory.arrays["seeds"]
            for shard_index, positions, rows in self._group_by_shard(env_indices):
                report_bytes = len(rows) * self.plan.nbytes
                if start == Start.RESTORE:
                    states, include_rng = self._restore_arguments
                    shard_states = [states[position] for position in positions]
                    self._submit_request(shard_index, rows, "restore", (rows, shard_states, include_rng), report_bytes)
                else:
                    shard_seeds = deferred_seeds[env_indices[positions]]
                    self._submit_request(shard_index, rows, "reset", (rows, start, shard_seeds), report_bytes)
            self._apply_reports(0)
            if start < Start.NEXT_LIFE:
                deferred_seeds["value"][env_indices] = NO_SEED
            self._copy_observations(observations)
        return row_count

    def _wait(self) -> int:
        with self._update_shards():
            self._apply_reports(self.control["max_unfinished"][0])
        return super()._wait()

    def _gather_latest(self, result_format: ResultFormat, env_indices: np.ndarray) -> Any:
        self._synchronize()
        self._copy_observations(self._memory.observations)
        return super()._gather_latest(result_format, env_indices)

    def _copy_observations(self, observations: np.ndarray) -> None:
        for env_slice, codec in zip(self._env_slices, self._codecs, strict=True):
            observations[env_slice] = codec.observations

    def _synchronize(self) -> None:
        self._target = self._memory.observations
        with self._update_shards():
            self._apply_reports(0)
        super()._synchronize()

    def _set_start_frames(self, start_frames: np.ndarray) -> None:
        self.columns["start_frame"][:] = start_frames
        for shard_index, env_slice in enumerate(self._env_slices):
            self.actors.get_results(
                self.actors.submit(shard_index, "call_batch_method", "_set_start_frames", start_frames[env_slice])
            )

    def _clone(self, env_indices: np.ndarray, compact: bool) -> list[State]:
        return self._query_envs("clone", env_indices, compact)

    def _get_ram(self, env_indices: np.ndarray) -> np.ndarray:
        return np.array(self._query_envs("_get_ram", env_indices))

    def _get_screens(self, env_indices: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple(map(np.array, self._query_envs("get_screens", env_indices)))  # Ray's arrays are read-only.

    def _get_frames(self, env_indices: np.ndarray) -> np.ndarray:
        return np.array(self._query_envs("get_frames", env_indices))

    def _set_ram(self, env_indices: np.ndarray, addresses: np.ndarray, values: np.ndarray) -> None:
        calls = [
            self.actors.submit(shard_index, "call_batch_method", "set_ram", rows, addresses, values[positions])
            for shard_index, positions, rows in self._group_by_shard(env_indices)
        ]
        for call in calls:
            self.actors.get_results(call)

    def _create_shard_batches(self) -> None:
        batch_spec, calls = self.batch_spec, []
        for shard_index, (env_slice, default_thread_count) in enumerate(
            zip(self._env_slices, self.actors.thread_counts, strict=True)
        ):
            thread_count = batch_spec.options.num_threads or default_thread_count
            options = dataclasses.replace(
                batch_spec.options, engine=self.engine_name, num_threads=thread_count, batch_size=0, copy=False
            )
            shard_spec = ShardSpec(
                batch_spec.games[env_slice],
                batch_spec.modes[env_slice],
                batch_spec.difficulties[env_slice],
                options,
                batch_spec.distinct_games,
            )
            calls.append(self.actors.submit(shard_index, "create_batch", shard_spec))
        for call in calls:
            self.actors.get_results(call)

    def _group_by_shard(self, env_indices: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yields `(shard_index, positions in env_indices, rows in the shard)` for each shard that has any of them."""
        for shard_index, env_slice in enumerate(self._env_slices):
            positions = np.flatnonzero((env_indices >= env_slice.start) & (env_indices < env_slice.stop))
            if len(positions):
                yield shard_index, positions, env_indices[positions] - env_slice.start

    def _query_envs(self, method_name: str, env_indices: np.ndarray, *arguments: Any) -> list[Any]:
        """Calls the `CpuBatch` method `method_name`, and returns its result for each of `env_indices`, in order."""
        groups = list(self._group_by_shard(env_indices))
        calls = [
            self.actors.submit(shard_index, "call_batch_method", method_name, rows, *arguments)
            for shard_index, _, rows in groups
        ]
        values_by_position: dict[int, Any] = {}
        for call, (_, positions, _) in zip(calls, groups, strict=True):
            values_by_position.update(zip(positions.tolist(), self.actors.get_results(call)[0], strict=True))
        return [values_by_position[position] for position in range(len(env_indices))]

    @contextlib.contextmanager
    def _update_shards(self) -> Iterator[None]:
        """If its body raises, the next one first replaces the pending calls by a report on every env."""
        self.actors.raise_if_lost()
        if self._is_stale:
            self._target, self._pending_calls = self._memory.observations, []
            for shard_index, _, rows in self._group_by_shard(self.columns["env_id"]):
                self._submit_request(shard_index, rows, "report", (rows,), len(rows) * self.plan.nbytes)
            self._apply_reports(0)
        self._is_stale = True
        yield
        self._is_stale = False

    def _submit_request(
        self, shard_index: int, rows: protocol.Rows, method_name: str, arguments: tuple[Any, ...], report_bytes: float
    ) -> None:
        chunk_count = protocol.get_chunk_count(report_bytes)
        request = pickle.dumps((method_name, arguments, chunk_count))
        call = self.actors.submit(shard_index, "execute_request", request, result_count=chunk_count)
        self._pending_calls.append((call, rows))

    def _apply_reports(self, max_unfinished: int) -> None:
        """Applies reports until at most `max_unfinished` envs are stepping. Each is copied while later shards run."""
        calls = self._pending_calls
        while calls and (not max_unfinished or len(self._memory.queue.list_reserved_envs()) > max_unfinished):
            call_index = self.actors.wait_for_finished([call for call, _ in calls]) if max_unfinished else 0
            self._apply_report(*calls.pop(call_index))
        self._target = self._memory.observations

    def _apply_report(self, call: RemoteCall, rows: protocol.Rows) -> None:
        """Waits for `call`, and copies its report into the results and observations of `rows`."""
        chunks, env_slice = self.actors.get_results(call), self._env_slices[call.shard_index]
        report, codec, columns = protocol.unpack_report(chunks), self._codecs[call.shard_index], self._memory.columns
        selection = env_slice if isinstance(rows, slice) else rows + env_slice.start
        for name, values in view_columns(report.env_results).items():
            columns[name][selection] = values
        self.started[selection] = report.started
        codec.decode(rows, report.word_offsets, report.word_values)
        self._target[selection] = codec.observations[rows]
        if report.final_observations is not None:
            ended_indices = columns["env_id"][selection][columns["ended"][selection]]
            columns["final_obs"][ended_indices] = report.final_observations
        if report.word_offsets is not None:
            self._report_bytes_per_env[call.shard_index] = protocol.update_size_estimate(
                self._report_bytes_per_env[call.shard_index], sum(map(len, chunks)) / len(report.env_results)
            )
        if self._is_partial:
            env_indices = columns["env_id"][selection]
            for env_index in env_indices[np.isin(env_indices, self._memory.queue.list_reserved_envs())].tolist():
                bindings.push_finished_env.call(self.control_address, env_index)
