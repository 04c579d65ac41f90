"""A `Batch` that forwards each operation to shards in Ray actors, and keeps a copy of their latest results."""

import contextlib
import dataclasses
import itertools
import pickle
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from vecatari.backends.base import Batch, DecodedActions, Output, OutputFactory
from vecatari.backends.cpu.resource_limits import require_memory
from vecatari.backends.ray import protocol
from vecatari.backends.ray.actors import RemoteCall, ShardActors
from vecatari.backends.ray.shard import ShardSpec
from vecatari.config.batch_spec import BatchSpec
from vecatari.episode.columns import STEP_COLUMN_NAMES, view_columns
from vecatari.episode.results import RESULT
from vecatari.snapshots.state import State

Placement = tuple[int, dict[str, Any], float]
"""`num_shards`, `actor_options` and `start_timeout`. Pickles store this tuple."""

_OBSERVATION_COPY_COUNT = 3  # One in the codecs, and two that the caller holds.


class ShardedBatch(Batch):
    """Each shard runs a contiguous range of the envs. Envs that one `send` gives to a shard finish together."""

    def __init__(self, batch_spec: BatchSpec, placement: Placement) -> None:
        super().__init__(batch_spec)
        shard_count, actor_options, start_timeout = placement
        size, plan, options = self.size, self.plan, batch_spec.options
        require_memory(_OBSERVATION_COPY_COUNT * size * plan.nbytes, f"{size:,} observations of {plan.shape}")
        self._env_results = np.zeros(size, RESULT)
        self.columns = view_columns(self._env_results)
        self.observations = np.zeros((size, *plan.shape), plan.dtype)
        self.final_observations = np.zeros((size * (options.autoreset_mode == "SameStep"), *plan.shape), plan.dtype)

        bounds = [size * shard_index // shard_count for shard_index in range(shard_count + 1)]
        self._env_slices = [slice(*pair) for pair in itertools.pairwise(bounds)]
        # Callers may write to their arrays, so they only get copies of the codecs' observations.
        self._codecs = [
            protocol.DeltaCodec(env_slice.stop - env_slice.start, plan, options) for env_slice in self._env_slices
        ]
        self._pending_calls: list[tuple[RemoteCall, protocol.Rows]] = []
        self._is_pending = np.zeros(size, bool)  # True for each env that has a pending call.
        self._report_bytes_per_env = np.zeros(shard_count)
        self.actors = ShardActors(self._env_slices, actor_options)
        try:
            self.actors.wait_until_ready(start_timeout)
            self._create_shard_batches()
        except BaseException:
            self.actors.close()
            raise

    def reset(
        self, env_indices: np.ndarray, seeds: Sequence[int | None], observations: np.ndarray, *, may_continue: bool
    ) -> None:
        self._replace_env_states("reset", env_indices, seeds, may_continue)
        self.observe(env_indices, observations)

    def observe(self, env_indices: np.ndarray, observations: np.ndarray) -> None:
        for shard_index, positions, rows in self._group_by_shard(env_indices):
            observations[env_indices[positions]] = self._codecs[shard_index].observations[rows]

    def step(
        self, actions: DecodedActions, observations: np.ndarray, create_output: OutputFactory[Output]
    ) -> tuple[Output, bool]:
        """Steps all envs. Each shard's observations are copied while later shards are still running."""
        with self._cancel_on_error():
            for shard_index, env_slice in enumerate(self._env_slices):
                self._submit_step(shard_index, slice(None), actions, env_slice)
            output, arrays = create_output(observations)
            for env_slice, codec in zip(self._env_slices, self._codecs, strict=True):
                self._apply_report(*self._pending_calls.pop(0))
                observations[env_slice] = codec.observations
        for name, array in zip(STEP_COLUMN_NAMES, arrays, strict=True):
            array[:] = self.columns[name]
        return output, bool((self.columns["terminated"] | self.columns["truncated"]).any())

    def send(self, actions: DecodedActions, env_indices: np.ndarray) -> None:
        for shard_index, positions, rows in self._group_by_shard(env_indices):
            self._submit_step(shard_index, rows, actions, positions)

    def wait_for_finished(self, sent_indices: np.ndarray, count: int) -> np.ndarray:
        with self._cancel_on_error():
            while len(finished := np.flatnonzero(~self._is_pending[sent_indices])) < count:
                call_index = self.actors.wait_for_finished([call for call, _ in self._pending_calls])
                self._apply_report(*self._pending_calls.pop(call_index))
        return finished[:count]

    def gather(self, env_indices: np.ndarray, rows: np.ndarray) -> None:
        for shard_index, positions, shard_rows in self._group_by_shard(env_indices):
            rows[positions] = self._codecs[shard_index].observations[shard_rows]

    def synchronize(self) -> None:
        with self._cancel_on_error():
            while self._pending_calls:
                self._apply_report(*self._pending_calls.pop(0))

    def cancel_pending(self) -> None:
        self.started[:] = self._is_pending[:] = False
        self._pending_calls.clear()

    def clone(self, env_indices: np.ndarray, compact: bool = False) -> list[State]:
        return self._query_envs("clone", env_indices, compact)

    def restore(
        self, env_indices: np.ndarray, states: Sequence[State], include_rng: bool, observations: np.ndarray
    ) -> None:
        self._replace_env_states("restore", env_indices, states, include_rng)
        self.observe(env_indices, observations)

    def set_start_frames(self, start_frames: np.ndarray) -> None:
        self._env_results["start_frame"] = start_frames
        for shard_index, env_slice in enumerate(self._env_slices):
            self.actors.get_results(
                self.actors.submit(shard_index, "call_batch_method", "set_start_frames", start_frames[env_slice])
            )

    def get_ram(self) -> np.ndarray:
        calls = [
            self.actors.submit(shard_index, "call_batch_method", "get_ram")
            for shard_index in range(len(self._env_slices))
        ]
        return np.concatenate([self.actors.get_results(call)[0] for call in calls])

    def set_ram(self, env_indices: np.ndarray, addresses: np.ndarray, values: np.ndarray) -> None:
        calls = [
            self.actors.submit(shard_index, "call_batch_method", "set_ram", rows, addresses, values[positions])
            for shard_index, positions, rows in self._group_by_shard(env_indices)
        ]
        for call in calls:
            self.actors.get_results(call)

    def get_screens(self, env_indices: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple(map(np.array, self._query_envs("get_screens", env_indices)))  # Ray's arrays are read-only.

    def close(self) -> None:
        self.actors.close()

    def _create_shard_batches(self) -> None:
        batch_spec, calls = self.batch_spec, []
        for shard_index, (env_slice, default_thread_count) in enumerate(
            zip(self._env_slices, self.actors.thread_counts, strict=True)
        ):
            thread_count = batch_spec.options.num_threads or default_thread_count
            options = dataclasses.replace(
                batch_spec.options, engine=self.engine_type.name, num_threads=thread_count, copy=False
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

    def _replace_env_states(
        self, method_name: str, env_indices: np.ndarray, per_env_arguments: Sequence[Any], shared_argument: Any
    ) -> None:
        """Runs the `Shard` method `reset` or `restore` on `env_indices`, and waits for the keyframes."""
        with self._cancel_on_error():
            for shard_index, positions, rows in self._group_by_shard(env_indices):
                arguments = rows, [per_env_arguments[position] for position in positions], shared_argument
                self._submit_request(shard_index, rows, method_name, arguments, len(rows) * self.plan.nbytes)
            self.synchronize()
        self.started[env_indices] = True

    @contextlib.contextmanager
    def _cancel_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.cancel_pending()
            raise

    def _submit_step(
        self, shard_index: int, rows: protocol.Rows, actions: DecodedActions, positions: np.ndarray | slice
    ) -> None:
        action_ids, paddle_strengths = actions
        shard_actions = DecodedActions(
            action_ids[positions], None if paddle_strengths is None else paddle_strengths[positions]
        )
        self._submit_request(
            shard_index,
            rows,
            "step",
            (rows, shard_actions),
            len(shard_actions[0]) * self._report_bytes_per_env[shard_index],
        )

    def _submit_request(
        self,
        shard_index: int,
        rows: protocol.Rows,
        method_name: str,
        arguments: tuple[Any, ...],
        estimated_bytes: float,
    ) -> None:
        chunk_count = protocol.get_chunk_count(estimated_bytes)
        call = self.actors.submit(
            shard_index,
            "execute_request",
            pickle.dumps((method_name, arguments, chunk_count)),
            result_count=chunk_count,
        )
        self._pending_calls.append((call, rows))
        self._is_pending[self._env_slices[shard_index]][rows] = True

    def _apply_report(self, call: RemoteCall, rows: protocol.Rows) -> None:
        """Waits for `call`, and copies its report into the results and observations of `rows`."""
        chunks, env_slice = self.actors.get_results(call), self._env_slices[call.shard_index]
        report = protocol.unpack_report(chunks)
        self._env_results[env_slice][rows] = env_results = report.env_results
        self._codecs[call.shard_index].decode(rows, report.word_offsets, report.word_values)
        if report.final_observations is not None:
            self.final_observations[env_slice][protocol.get_ended_rows(rows, env_results)] = report.final_observations
        self._is_pending[env_slice][rows] = False
        if report.word_offsets is not None:
            self._report_bytes_per_env[call.shard_index] = protocol.update_size_estimate(
                self._report_bytes_per_env[call.shard_index], sum(map(len, chunks)) / len(env_results)
            )
