"""`Batch`: resets, steps, sends and receives envs by index, and returns their results as named columns.

A call changes the envs in one built-in function, and the Python code around it only converts arguments and allocates
results. An exception or a signal handler therefore finds the envs either before the call or, once it has waited for
the tasks, after it.
"""

import abc
import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from vecatari.batch import bindings, layout
from vecatari.batch.action_decoder import decode_actions
from vecatari.batch.call_guard import CallGuard, Result
from vecatari.batch.control import MESSAGES, Delivery, Start, Status, Threads
from vecatari.batch.memory import BatchMemory
from vecatari.batch.outputs import BatchOutputs
from vecatari.batch.results import ResultFormat
from vecatari.config import validation
from vecatari.config.batch_spec import BatchSpec
from vecatari.episode.columns import MASK_NAMES, STEP_NAMES
from vecatari.episode.seeds import NO_SEED, encode_seeds
from vecatari.jit.cpython import create_builtin
from vecatari.jit.once import lazy_attribute
from vecatari.jit.pointers import get_array_address
from vecatari.snapshots.metadata import StateMetadata
from vecatari.snapshots.state import State, match_states

Seeds = Sequence[int | None]
"""A seed or None for each of some envs. None uses the env's deferred seed if it has one."""

_DIRECT, _QUEUE, _QUEUE_AND_RECEIVE = map(int, (Delivery.DIRECT, Delivery.QUEUE, Delivery.QUEUE_AND_RECEIVE))
_RUNNING = int(Status.RUNNING)


class Batch(abc.ABC):
    """The envs of `batch_spec`, on the engine called `engine_name`. A subclass runs their tasks.

    Calls from several threads are serialized. An invalid call raises and changes nothing. Unless a method says
    otherwise, `env_indices` is an int64 array of distinct, valid indices. With `newest_frame_only`, an observation is
    the bytes of the env's newest frame, while its states still hold the whole frame stack.

    Attributes:
        size: The number of envs.
        batch_size: The number of rows that a call returns, if enough results are pending.
        action_sets: Each env's actions, in the order of its action space.
        plan: The shape, dtype and bounds of one observation. `stacked_plan` has those that the options describe.
        columns: Each env's latest results, read-only. A row is stable while its env is not stepping.
        started: Whether each env has been reset or restored, read-only.
        reset_error_type: The exception for an env that needs a reset.
        outputs: Allocates the results.
        guard: Serializes the calls.
    """

    reset_error_type: type[Exception] = RuntimeError

    def __init__(self, batch_spec: BatchSpec, engine_name: str, newest_frame_only: bool = False) -> None:
        self.batch_spec, self.engine_name, self.guard = batch_spec, engine_name, CallGuard()
        options, action_sets = batch_spec.options, batch_spec.action_sets
        self.size = len(batch_spec.games)
        self.batch_size = options.batch_size or self.size
        self.action_sets = [action_sets[game] for game in batch_spec.games]
        self._plans = layout.create_plans(batch_spec)
        self.plan = self._plans[batch_spec.games[0]]
        self.stacked_plan = copy.copy(self.plan)
        for plan in self._plans.values() if newest_frame_only else ():
            plan.output_newest_frame_only()
        self._require_memory()

        self._memory = memory = BatchMemory(batch_spec, self.plan)
        self.control, self.control_address = memory.control, get_array_address(memory.control)
        self.columns = {name: column for name, column in memory.columns.items() if name != "final_obs"}
        self.started = memory.arrays["started"]
        self._is_partial = self.batch_size < self.size
        self._threshold = options.continuous_action_threshold if options.continuous else None
        self.outputs = BatchOutputs(memory, self.batch_size)
        if not options.copy:
            self.outputs.reuse_arrays()

        self._begin_step = create_builtin(bindings.begin_step, self.control)
        self._begin_start = create_builtin(bindings.begin_start, self.control)
        self._begin_receive = create_builtin(bindings.begin_receive, self.control)
        self._finish_receive = create_builtin(bindings.finish_receive, self.control)
        self._wait_for_rows = create_builtin(bindings.wait_for_rows, self.control)
        self._wait_for_tasks = create_builtin(bindings.synchronize, self.control)
        self._cancel_call = functools.partial(bindings.cancel_call.call, self.control_address)  # No Python code runs.

    @lazy_attribute
    def metadata(self) -> list[StateMetadata]:
        """The metadata of each env's states."""
        return layout.list_state_metadata(self.batch_spec, self.engine_name, self.plan)

    @property
    def pending_count(self) -> int:
        """The number of envs whose results `receive` has yet to return."""
        return self._read("pending_count", len, self._get_memory().queue)

    @property
    def pending_indices(self) -> np.ndarray:
        """Those envs."""
        return self._read("pending_indices", self._get_memory().queue.list_envs)

    @property
    def has_seed(self) -> np.ndarray:
        """Whether each env has a deferred seed."""
        return self._get_memory().arrays["seeds"]["value"] != NO_SEED

    def allow_start_on_step(self) -> None:
        """Makes a step reset an env that is not started, and ignore its action."""
        self.control["starts_on_step"] = True

    def ignore_unused_actions(self) -> None:
        """Makes a step accept an action that is out of range for an env that it resets."""
        self.control["ignores_unused_actions"] = True

    def defer_seeds(self, seeds: Seeds, env_indices: np.ndarray | None = None) -> None:
        """Sets the seed of each env's next reset, which consumes it. None discards an env's deferred seed."""
        selection = slice(None) if env_indices is None else env_indices
        self.guard.run("seed", self._get_memory().arrays["seeds"].__setitem__, selection, encode_seeds(seeds))

    def reset(
        self,
        result_format: ResultFormat | None,
        env_indices: np.ndarray | None = None,
        seeds: Seeds | np.ndarray | None = None,
        start: Start = Start.NEW_GAME,
    ) -> Any:
        """Starts episodes in `env_indices`, by default all envs. New games in all envs discard the pending results.

        `seeds` has one item for each of `env_indices`, and may be an array of SEED structs.

        Returns:
            The rows of all envs, or in a partial batch the same rows as the previous call or the first `batch_size`
            new games. The column "is_selected" marks `env_indices`. If `result_format` is None, it returns None.
        """
        encoded_seeds = seeds if seeds is None or isinstance(seeds, np.ndarray) else encode_seeds(seeds)
        return self.guard.run("reset", self._reset, result_format, env_indices, encoded_seeds, start)

    def send_reset(
        self,
        env_indices: np.ndarray | None = None,
        result_format: ResultFormat | None = None,
        start: Start = Start.NEW_GAME,
    ) -> Any:
        """Starts episodes, whose first results are queued. With a `result_format`, the same call runs `receive`."""
        return self.guard.run("reset", self._send_reset, env_indices, result_format, start)

    def restore(
        self, result_format: ResultFormat | None, states: Any, env_indices: np.ndarray, include_rng: bool
    ) -> Any:
        """Restores a State or one for each of `env_indices`, and returns what a reset of those envs would."""
        return self.guard.run("restore_state", self._restore, result_format, states, env_indices, include_rng)

    def step(self, result_format: ResultFormat, actions: Any, env_indices: Any = None, out: Any = None) -> Any:
        """Runs `send` and `receive` as one call."""
        return self.guard.run("step", self._step, result_format, actions, env_indices, out)

    def send(self, actions: Any, env_indices: Any = None) -> None:
        """Starts a background step. `env_indices` may be unvalidated, and by default is the rows last returned."""
        self.guard.run("send", self._begin_any_step, _QUEUE, actions, env_indices, None)

    def receive(self, result_format: ResultFormat, out: Any = None) -> Any:
        """Returns up to `batch_size` pending results: in the order sent, or in a partial batch the first to finish."""
        return self.guard.run("recv", self._receive, result_format, out)

    def read(self, result_format: ResultFormat, env_indices: np.ndarray) -> Any:
        """Returns the latest results of `env_indices` in new arrays, without the `ending_columns`."""
        return self.guard.run("read", self._gather_latest, result_format, env_indices)

    def clone(self, env_indices: np.ndarray, compact: bool = False) -> list[State]:
        return self._read_envs("clone_state", self._clone, env_indices, compact)

    def get_ram(self) -> np.ndarray:
        """Returns a copy of every env's RAM, of shape (size, 128)."""
        return self._read_envs("get_ram", self._get_ram, self.columns["env_id"])

    def get_screens(self, env_indices: np.ndarray) -> tuple[np.ndarray, ...]:
        """Returns the full-size RGB screens of `env_indices`."""
        return self._read_envs("get_screens", self._get_screens, env_indices)

    def get_frames(self, env_indices: np.ndarray) -> np.ndarray:
        """Returns the frame stacks of `env_indices`, newest first. The column "frame_count" counts the valid frames."""
        return self._read_envs("get_frames", self._get_frames, env_indices)

    def set_ram(self, env_indices: np.ndarray, addresses: np.ndarray, values: np.ndarray) -> None:
        """Writes the byte `values[i, j]` at `addresses[j]` in the RAM of env `env_indices[i]`."""
        self.guard.run("set_ram", self._call_on_idle_envs, self._set_ram, env_indices, addresses, values)

    def export_progress(self) -> dict[str, Any]:
        """Returns the games, the deferred seeds and the pending results, as plain data and States."""
        return self._read("pickling", self._export_progress)

    def import_progress(self, data: dict[str, Any]) -> None:
        """Loads the result of `export_progress` into a new batch. It may lack columns that were added since."""
        memory, pending = self._memory, data["pending"]
        started, sent, returned = (
            validation.validate_indices(key, list(data[key]), self.size) for key in ("states", "sent", "current")
        )
        self.restore(None, list(data["states"].values()), started, True)
        memory.queue.load_envs(sent)
        if self._is_partial:
            returned = returned[: self.batch_size]
            memory.arrays["returned"][: len(returned)], self.control["returned_count"] = returned, len(returned)
        for name in filter(pending.__contains__, self._list_stored_columns()):
            memory.columns[name][sent] = pending[name]
        for env_index, seed in data["seeds"].items():
            memory.arrays["seeds"][env_index] = tuple(seed)
        if "start_frames" in pending:
            self._set_start_frames(pending["start_frames"])

    def prepare_compiled_calls(self) -> dict[str, np.ndarray]:
        """Starts every thread that a caller of the kernels may need, and returns all columns. Call it under `guard`."""
        self._start_threads(Threads.BACKGROUND)
        if not self.control["pool"][0]:
            raise ValueError("xla() needs envs that run in this process, but these are sharded")
        return self._memory.columns

    def release_threads(self) -> None:
        """Waits for the steps in flight, and stops the threads. A later call starts them again."""
        self.guard.run("close", self._release_threads)

    def close(self) -> None:
        """Stops the threads or processes, and frees the envs. Later calls raise RuntimeError."""
        self.guard.close(self._close)

    def _step(self, result_format: ResultFormat, actions: Any, env_indices: Any, out: Any) -> Any:
        if out is not None:
            self.outputs.validate_out(out, self.batch_size)
        try:
            if env_indices is not None or self._is_partial:
                row_count = self._begin_any_step(_QUEUE_AND_RECEIVE, actions, env_indices, None)
                return self.outputs.collect_rows(result_format, row_count, out, False, self._wait)
            observations = self.outputs.acquire_observations() if out is None else out
            row_count = self._begin_any_step(_DIRECT, actions, None, observations)
            return self.outputs.collect_rows(result_format, row_count, observations, True, self._wait)
        except BaseException:
            self._cancel_call()
            raise

    def _begin_any_step(self, delivery: int, actions: Any, env_indices: Any, observations: np.ndarray | None) -> int:
        """Returns the row count. The kernel takes the common arguments as they are, and Python converts the others."""
        if (
            self._threshold is None
            and (row_count := self._begin_step(delivery, env_indices, actions, None, observations)) >= 0
        ):
            return row_count
        if env_indices is None and not self._is_partial:
            rows = self.columns["env_id"]
        elif env_indices is None:
            if self.control["is_running"][0]:  # An interrupted call has yet to determine the rows.
                self._synchronize()
            rows = self._memory.arrays["returned"][: self.control["returned_count"][0]]
        elif not len(rows := validation.validate_indices("env_ids", env_indices, self.size)):
            raise ValueError("env_ids must name at least one env")
        return self._begin(
            self._begin_step, delivery, rows, *decode_actions(actions, rows, self._threshold), observations
        )

    def _reset(
        self, result_format: ResultFormat | None, env_indices: np.ndarray | None, seeds: np.ndarray | None, start: Start
    ) -> Any:
        delivery, observations = self._prepare_start(result_format)
        return self._run_start(result_format, delivery, start, env_indices, seeds, observations)

    def _send_reset(self, env_indices: np.ndarray | None, result_format: ResultFormat | None, start: Start) -> Any:
        self._synchronize()
        delivery = _QUEUE if result_format is None else _QUEUE_AND_RECEIVE
        return self._run_start(result_format, delivery, start, env_indices, None, self._memory.observations)

    def _restore(
        self, result_format: ResultFormat | None, states: Any, env_indices: np.ndarray, include_rng: bool
    ) -> Any:
        states = match_states(states, env_indices, self.metadata)
        if (
            include_rng
            and self.batch_spec.options.repeat_action_probability
            and any(each.is_compact for each in states)
        ):
            raise ValueError(
                "a compact state has no random stream for sticky actions, so each restore would have another future: "
                "pass include_rng=False, or make the envs with repeat_action_probability=0"
            )
        delivery, observations = self._prepare_start(result_format)
        start = self._prepare_restore(env_indices, states, include_rng, observations)
        return self._run_start(result_format, delivery, start, env_indices, None, observations)

    def _prepare_start(self, result_format: ResultFormat | None) -> tuple[int, np.ndarray]:
        """Waits for all envs. Returns the start's Delivery, and the array to which the envs write."""
        self._synchronize()
        if result_format is None or self._is_partial:
            return Delivery.NONE if result_format is None else Delivery.REPEAT, self._memory.observations
        return _DIRECT, self.outputs.acquire_observations()

    def _run_start(
        self,
        result_format: ResultFormat | None,
        delivery: int,
        start: Start,
        env_indices: np.ndarray | None,
        seeds: np.ndarray | None,
        observations: np.ndarray,
    ) -> Any:
        env_indices = self.columns["env_id"] if env_indices is None else env_indices.astype(np.int64)
        if seeds is not None and len(seeds) != len(env_indices):
            raise ValueError(f"expected a seed or None for each of {len(env_indices)} envs, found {len(seeds)}")
        try:
            row_count = self._begin_any_start(delivery, start, env_indices, seeds, observations)
            if result_format is None:
                self._wait()
                return None
            is_direct = delivery == _DIRECT
            out = observations if is_direct else None
            return self.outputs.collect_rows(result_format, row_count, out, is_direct, self._wait)
        except BaseException:
            self._cancel_call()
            raise

    def _begin_any_start(
        self, delivery: int, start: Start, env_indices: np.ndarray, seeds: np.ndarray | None, observations: np.ndarray
    ) -> int:
        return self._begin(self._begin_start, delivery, start, env_indices, seeds, observations)

    def _receive(self, result_format: ResultFormat, out: Any) -> Any:
        if (row_count := self._begin_receive()) < 0:
            row_count = self._begin(self._begin_receive)
        if out is not None:
            self.outputs.validate_out(out, row_count)
        result = self.outputs.collect_rows(result_format, row_count, out, False, self._wait)
        self._finish_receive()  # Last, so that an interrupt or a checkpoint keeps the results pending.
        return result

    def _begin(self, begin: Callable[..., int], *arguments: Any) -> int:
        """Returns the row count from `begin(*arguments)`. It removes the cause of a Status, or else raises it."""
        while (status := begin(*arguments)) < 0:
            if status == Status.RUNNING:
                self._wait()
            elif status == Status.NEEDS_THREADS:
                self._start_threads(Threads(self.control["threads"][0] + 1))
            else:
                raise self._create_error(status, *self.control["error_values"][0])
        return status

    def _wait(self) -> int:
        """Waits for the rows of the current call, and returns how many of them end an episode."""
        while (status := self._wait_for_rows()) == _RUNNING:
            pass
        if status < 0:
            raise self._create_error(status)
        return status

    def _gather_latest(self, result_format: ResultFormat, env_indices: np.ndarray) -> Any:
        self._synchronize()
        return self.outputs.gather_latest(result_format, env_indices)

    def _create_error(self, status: int, *values: int) -> Exception:
        error_types: dict[Status, type[Exception]] = {
            Status.INVALID_INDEX: ValueError,
            Status.DUPLICATE_INDEX: ValueError,
            Status.INVALID_ACTION: ValueError,
            Status.NOT_STARTED: self.reset_error_type,
            Status.NEEDS_RESET: self.reset_error_type,
        }
        return error_types.get(Status(status), RuntimeError)(MESSAGES[Status(status)].format(*values))

    def _get_memory(self) -> BatchMemory:
        if self.guard.is_closed:
            raise RuntimeError("the envs are closed")
        return self._memory

    def _read(self, name: str, function: Callable[..., Result], *arguments: Any) -> Result:
        return self.guard.run_reader(name, function, *arguments)

    def _read_envs(
        self, name: str, function: Callable[..., Result], env_indices: np.ndarray, *arguments: Any
    ) -> Result:
        return self._read(name, self._call_on_idle_envs, function, env_indices, *arguments)

    def _call_on_idle_envs(self, function: Callable[..., Result], env_indices: np.ndarray, *arguments: Any) -> Result:
        self._synchronize()
        if b"\0" in (flags := self.started[env_indices].tobytes()):  # Much faster than `all()` when the cache is cold.
            raise self._create_error(Status.NOT_STARTED, env_indices[flags.index(0)])
        return function(env_indices, *arguments)

    def _export_progress(self) -> dict[str, Any]:
        self._synchronize()
        memory, started, sent = self._memory, np.flatnonzero(self.started), self._memory.queue.list_envs()
        pending = {name: memory.columns[name][sent] for name in self._list_stored_columns()}
        if self.batch_spec.options.record_episode_statistics:
            pending["start_frames"] = self.columns["start_frame"].copy()
        seeds = memory.arrays["seeds"]
        return {
            "states": dict(zip(started.tolist(), self._clone(started, False), strict=True)),
            "seeds": {
                index: [int(seeds["value"][index]), seeds["pool"][index].tolist()]
                for index in np.flatnonzero(self.has_seed).tolist()
            },
            "sent": sent.tolist(),
            "pending": pending,
            "current": memory.arrays["returned"][: self.control["returned_count"][0]].tolist(),
        }

    def _list_stored_columns(self) -> list[str]:
        """Returns the columns that a pending result has under the batch's options."""
        options = self.batch_spec.options
        masks = {"ended": options.autoreset_mode == "SameStep", "game_ended": options.record_episode_statistics}
        return [*STEP_NAMES, *(name for name, mask in MASK_NAMES.items() if masks[mask])]

    def _synchronize(self) -> None:
        """Waits for all tasks. The results of steps that were sent stay pending."""
        while status := self._wait_for_tasks():
            if status == Status.NEEDS_THREADS:
                self._start_threads(Threads.FOREGROUND)

    def _release_threads(self) -> None:
        if self.control["pool"][0]:
            self._synchronize()
        if self.guard.run_exclusively is None:  # A compiled caller could not start them again.
            self._stop_threads()

    def _close(self) -> None:
        """Frees the attributes that hold large arrays, since the caller may keep a closed batch."""
        for name in [name for name in vars(self) if name.startswith("_") or name == "outputs"]:
            delattr(self, name)

    @abc.abstractmethod
    def _require_memory(self) -> None:
        """Raises MemoryError unless the batch fits. It runs before anything large is allocated."""

    @abc.abstractmethod
    def _start_threads(self, threads: Threads) -> None:
        """Raises `control.threads` to at least `threads`."""

    @abc.abstractmethod
    def _stop_threads(self) -> None:
        """Sets `control.threads` to NONE first."""

    @abc.abstractmethod
    def _prepare_restore(
        self, env_indices: np.ndarray, states: list[State], include_rng: bool, observations: np.ndarray
    ) -> Start:
        """Makes the next start, whose kind it returns, restore `states`. It changes no env."""

    @abc.abstractmethod
    def _set_start_frames(self, start_frames: np.ndarray) -> None:
        """Sets each env's `start_frame`, from which its game's length is counted. States do not hold it."""

    @abc.abstractmethod
    def _clone(self, env_indices: np.ndarray, compact: bool) -> list[State]: ...

    @abc.abstractmethod
    def _get_ram(self, env_indices: np.ndarray) -> np.ndarray: ...

    @abc.abstractmethod
    def _get_screens(self, env_indices: np.ndarray) -> tuple[np.ndarray, ...]: ...

    @abc.abstractmethod
    def _get_frames(self, env_indices: np.ndarray) -> np.ndarray: ...

    @abc.abstractmethod
    def _set_ram(self, env_indices: np.ndarray, addresses: np.ndarray, values: np.ndarray) -> None: ...
