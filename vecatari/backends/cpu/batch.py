"""A batch in this process: it owns the memory, the engine and the thread pool that runs the episode jobs."""

import secrets
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from vecatari.backends.base import Batch, DecodedActions, Output, OutputFactory
from vecatari.backends.cpu import batch_kernels, work_queue
from vecatari.backends.cpu.batch_kernels import CONTROL, Status
from vecatari.backends.cpu.build_check import select_checked_engine
from vecatari.backends.cpu.resource_limits import get_cpu_count, require_memory
from vecatari.backends.cpu.thread_pool import ThreadPool, ThreadPoolOwner
from vecatari.config.batch_spec import BatchSpec
from vecatari.config.options import MAX_FRAME_CAP
from vecatari.engines.base import Engine
from vecatari.episode import kernels
from vecatari.episode.columns import allocate_columns
from vecatari.episode.settings import write_settings, write_start_operations
from vecatari.episode.structs import ENV, NO_SEED, PREMIXED_SEED
from vecatari.games import rollover
from vecatari.hardware.constants import RAM_SIZE
from vecatari.hardware.palette import get_palette
from vecatari.jit.cpython import create_builtin, describe_python_api
from vecatari.jit.library import Export
from vecatari.jit.once import lazy_attribute
from vecatari.jit.pointers import allocate, describe_buffer, get_array_address
from vecatari.preprocessing.pipeline import PipelineMemory, get_pipeline_bytes
from vecatari.preprocessing.rgb import convert_to_rgb
from vecatari.snapshots.format_2 import select_sections
from vecatari.snapshots.serializer import StateSerializer
from vecatari.snapshots.state import State

_SEED_BITS = 63
_RUNNING, _EPISODE_ENDED = int(Status.RUNNING), int(Status.EPISODE_ENDED)


class CpuBatch(Batch):
    """Runs the envs on threads. `unchecked_engine` is for the build check, which needs a batch to check an engine."""

    def __init__(self, batch_spec: BatchSpec, unchecked_engine: type[Engine] | None = None) -> None:
        super().__init__(batch_spec)
        self.engine_type = unchecked_engine or select_checked_engine(self.engine_type, batch_spec, CpuBatch)
        options, size, plan = batch_spec.options, self.size, self.plan
        thread_count = min(options.num_threads or get_cpu_count(), size)
        self._require_memory(thread_count)

        self._thread_count, self._is_partial = thread_count, 0 < options.batch_size < size
        # Consecutive envs of one game find its machine code in the caches and in the branch predictor.
        self._step_order = np.argsort([game.name for game in batch_spec.games], kind="stable").astype(np.int64)

        self._control = allocate(1, CONTROL)
        self.control_address = get_array_address(self._control)
        """The first argument of `batch_kernels.step_batch` and `reset_batch`. Read `pool` first, in case of a fork."""
        self.env_structs = allocate(size, ENV)
        self.columns, self._column_structs = allocate_columns(size)
        self._actions, self._seeds = allocate(size, np.int32), allocate(size, np.int64)
        self._strengths = allocate(size, np.float32)
        self.observations = allocate((size, *plan.shape), plan.dtype)
        final_count = size if options.autoreset_mode == "SameStep" else 0
        self.final_observations = allocate((final_count, *plan.shape), plan.dtype)
        self._pipeline_memory = PipelineMemory(list(self.plans.values()), self.env_structs["stack"], thread_count + 1)
        consoles = allocate(size, self.engine_type.console_dtype)

        referents = [*vars(self).values(), self.action_table]
        self._pool_owner = ThreadPoolOwner(
            size, thread_count, self.control_address, referents, options.thread_affinity_offset
        )
        self._attached_pool: ThreadPool | None = None
        self._pool_owner.get_pool().first_touch([consoles, self._pipeline_memory.frame_rings])
        self.engine = self.engine_type(batch_spec.games, options.repeat_action_probability, consoles)
        referents.append(self.engine)
        self._caller_steps = not self.engine.steps_in_python
        self._caller_resets = self._caller_steps and not self.engine.loads_in_python

        for each in self.plans.values():
            each.select_store_method(size)
        self._initialize_envs()
        self._initialize_control()
        self._records_statistics, self._time = options.record_episode_statistics, self._control["batch"]["time"]
        self._begin_step = create_builtin(batch_kernels.begin_step, self._control)
        self._finish_step = create_builtin(batch_kernels.finish_step, self._control)

    @property
    def pool(self) -> ThreadPool:
        """The thread pool, ready for the batch kernels. A forked process gets a new one."""
        pool = self._pool_owner.get_pool()
        if pool is not self._attached_pool:
            pool.start_workers(caller_participates=self._caller_resets)
            self._control["pool"], self._control["pool_indices"] = pool.address, describe_buffer(pool.indices)
            self._attached_pool = pool
        return pool

    @property
    def serial_ticks(self) -> np.ndarray:
        """The clock ticks for which no env ran before each of the latest steps, in no particular order."""
        return self._control["serial_ticks"][0].copy()

    def reset(
        self, env_indices: np.ndarray, seeds: Sequence[int | None], observations: np.ndarray, *, may_continue: bool
    ) -> None:
        started_flags = self.started[env_indices].tolist()
        self._seeds[env_indices] = list(map(self._encode_seed, env_indices.tolist(), seeds, started_flags))
        self._time[0] = time.perf_counter()
        job = kernels.reset_or_continue_env if may_continue else kernels.reset_env
        self._run_job(job, env_indices, get_array_address(observations), may_load_rom=True)
        self.started[env_indices] = True

    def observe(self, env_indices: np.ndarray, observations: np.ndarray) -> None:
        self._run_job(kernels.observe_env, env_indices, get_array_address(observations))

    def step(
        self, actions: DecodedActions, observations: np.ndarray, create_output: OutputFactory[Output]
    ) -> tuple[Output, bool]:
        self.pool  # noqa: B018  Replaces the pool after a fork.
        strengths = () if actions.strengths is None else (actions.strengths,)
        result = self.try_step(actions.indices, observations, create_output, *strengths)
        if result is None:
            raise RuntimeError("the envs changed between the validation of a step and its start")
        return result

    def try_step(
        self, actions: Any, observations: np.ndarray, create_output: OutputFactory[Output], *strengths: np.ndarray
    ) -> tuple[Output, bool] | None:
        """As `step`, for unvalidated `actions`. Returns None, with nothing changed, if the kernel rejects the step.

        No step may be in flight, and the process must not have forked since the last call of `step`.
        """
        if self._records_statistics:
            self._time[0] = time.perf_counter()
        try:
            if self._begin_step(actions, observations, *strengths):
                return None
            output, arrays = create_output(observations)
            while (status := self._finish_step(*arrays)) == _RUNNING:
                pass
            if self.engine.steps_in_python:
                self.engine.raise_pending_error()
        except BaseException:
            self.cancel_pending()
            raise
        return output, status == _EPISODE_ENDED

    def step_subset(self, actions: DecodedActions, env_indices: np.ndarray) -> None:
        """Steps `env_indices` into `self.observations`, with the calling thread as one of the workers."""
        self._set_actions(actions, env_indices)
        self._run_job(kernels.step_env, env_indices, get_array_address(self.observations))

    def send(self, actions: DecodedActions, env_indices: np.ndarray) -> None:
        self._set_actions(actions, env_indices)
        pool, is_partial = self.pool, self._is_partial
        # The caller of a partial batch resumes while other envs step, so it replaces a worker whose CPU it would need.
        participates = is_partial and pool.fills_cpus and self._thread_count > 1 and self._caller_steps
        observations = 0 if is_partial else get_array_address(self.observations)  # See `gather`.
        pool.submit_background(kernels.step_env, env_indices, observations, caller_participates=participates)

    def wait_for_finished(self, sent_indices: np.ndarray, count: int) -> np.ndarray:
        pool = self.pool
        pool.wait(max_unfinished=len(sent_indices) - count)
        self.engine.raise_pending_error()
        return pool.sort_by_finish_time(sent_indices)[:count] if count < len(sent_indices) else np.arange(count)

    def gather(self, env_indices: np.ndarray, rows: np.ndarray) -> None:
        """A partial batch writes `rows` directly from the frame stacks, which saves a copy of each observation."""
        if self._is_partial:
            indices = np.ascontiguousarray(env_indices, np.int64)
            arguments = get_array_address(indices), len(indices), get_array_address(rows), self._thread_count
            kernels.gather_observations.call(self.control_address, *arguments)
        else:
            self.observations.take(env_indices, 0, rows, "clip")  # In its default mode, it copies through a buffer.

    def synchronize(self) -> None:
        self.pool.wait()

    def cancel_pending(self) -> None:
        self.started[:] = False
        self.pool.cancel()

    def clone(self, env_indices: np.ndarray, compact: bool = False) -> list[State]:
        return self._serializer.clone(self._run_snapshot_job, env_indices, compact)

    def restore(
        self, env_indices: np.ndarray, states: Sequence[State], include_rng: bool, observations: np.ndarray
    ) -> None:
        # An env that was never reset lacks an emulator, random streams of its own, `start_frame` and `start_time`.
        needs_rng = not include_rng or self.batch_spec.options.has_noop_rng  # A state may lack that one.
        needs_reset = self.engine.loads_in_python or needs_rng or self._records_statistics
        new_indices = env_indices[~self.started[env_indices]]
        if len(new_indices) and (needs_reset or any(state.is_compact for state in states)):
            self.reset(new_indices, [None] * len(new_indices), observations, may_continue=False)
        self.started[env_indices] = False  # Until the restore is complete, in case of Ctrl-C.
        self._serializer.restore(self._run_snapshot_job, env_indices, states, include_rng, observations)
        self.started[env_indices] = True

    def set_start_frames(self, start_frames: np.ndarray) -> None:
        self.env_structs["result"]["start_frame"] = self.columns["start_frame"][:] = start_frames

    def get_ram(self) -> np.ndarray:
        return self.engine.abis["ram"][:, :RAM_SIZE].copy()

    def set_ram(self, env_indices: np.ndarray, addresses: np.ndarray, values: np.ndarray) -> None:
        self.engine.write_ram(env_indices, addresses, values)

    def get_screens(self, env_indices: np.ndarray) -> tuple[np.ndarray, ...]:
        self._run_job(kernels.render_screen, env_indices, 0)
        addresses = self.engine.abis["latest"][env_indices].tolist()
        hardware_specs = (self.batch_spec.games[index].hardware for index in env_indices)
        return tuple(
            convert_to_rgb(address, hardware.height, get_palette(hardware.pal))
            for address, hardware in zip(addresses, hardware_specs, strict=True)
        )

    def close(self) -> None:
        self._pool_owner.close()

    @lazy_attribute
    def _serializer(self) -> StateSerializer:
        return StateSerializer(self.engine, self.metadata, self.env_structs, select_sections(self.batch_spec.options))

    def _encode_seed(self, env_index: int, seed: int | None, is_started: bool) -> int:
        """Returns the env's item of `BATCH.seeds`. An env that has neither a seed nor a game gets a random seed."""
        if seed is None:
            return NO_SEED if is_started else secrets.randbits(_SEED_BITS)
        if seed >> _SEED_BITS:
            self.env_structs["seed_pool"][env_index] = np.random.SeedSequence(seed).pool
            self.env_structs["seed_word"][env_index] = seed % 2**32
            return PREMIXED_SEED
        return seed

    def _set_actions(self, actions: DecodedActions, env_indices: np.ndarray) -> None:
        self._actions[env_indices] = self.action_table[env_indices, actions.indices]
        if actions.strengths is not None:
            self._strengths[env_indices] = actions.strengths
        if self._records_statistics:
            self._time[0] = time.perf_counter()

    def _run_job(self, job: Export, env_indices: np.ndarray, argument: int, *, may_load_rom: bool = False) -> None:
        """Runs an episode job, and waits for it and for any steps in flight."""
        pool, participates = self.pool, self._caller_resets if may_load_rom else self._caller_steps
        try:  # Not `pool.run`, which would cancel the tasks before `started` is cleared.
            pool.submit(job, env_indices, argument, caller_participates=participates)
            pool.wait()
            self.engine.raise_pending_error()
        except BaseException:
            self.cancel_pending()
            raise

    def _run_snapshot_job(self, job: Export, env_indices: np.ndarray, argument: int) -> None:
        self.pool.run(job, env_indices, argument, caller_participates=True)

    def _require_memory(self, thread_count: int) -> None:
        options, size, plan = self.batch_spec.options, self.size, self.plan
        # While a step fills one array of observations, its caller still holds the previous one.
        observation_count = (1 + options.copy) * (1 + (options.autoreset_mode == "SameStep"))
        env_bytes = size * (self.engine_type.bytes_per_env + observation_count * plan.nbytes)
        pipeline_bytes = get_pipeline_bytes(list(self.plans.values()), size, thread_count + 1)
        space_bytes = 2 * (plan.nbytes + plan.stack_size)  # The bounds of one env's observation space.
        require_memory(env_bytes + pipeline_bytes + space_bytes, f"{size:,} envs with observations of {plan.shape}")

    def _initialize_envs(self) -> None:
        batch_spec, abis, envs = self.batch_spec, self.engine.abis, self.env_structs
        abis["mode"], abis["difficulty"] = batch_spec.modes, batch_spec.difficulties
        # ALE counts an episode's frames in 32 bits, which a game that never ends would overflow within a day.
        abis["max_episode_frames"] = batch_spec.options.console_frame_cap or MAX_FRAME_CAP
        envs["abi"], envs["plan"] = self.engine.addresses, [self.plans[game].address for game in batch_spec.games]
        if batch_spec.options.reward_rollover:
            envs["rollover"] = [rollover.pack_rollover(game.rollover) for game in batch_spec.games]
        write_start_operations(envs, batch_spec.options, self.action_sets)
        self._strengths[:] = 1

    def _initialize_control(self) -> None:
        control, batch = self._control, self._control["batch"]
        write_settings(batch, self.batch_spec.options)
        batch["observation_size"] = self.plan.nbytes
        batch["final_observations"] = get_array_address(self.final_observations)
        batch["envs"], batch["columns"] = describe_buffer(self.env_structs), describe_buffer(self._column_structs)
        batch["workspaces"] = describe_buffer(self._pipeline_memory.workspaces)
        batch["actions"], batch["strengths"] = describe_buffer(self._actions), describe_buffer(self._strengths)
        batch["seeds"] = describe_buffer(self._seeds)

        control["started"] = describe_buffer(self.started)
        for name in ("needs_reset", "terminated", "truncated"):
            control[name] = describe_buffer(self.columns[name])
        control["action_table"] = describe_buffer(self.action_table)
        control["step_order"] = describe_buffer(self._step_order)
        control["caller_steps"], control["caller_resets"] = self._caller_steps, self._caller_resets
        control["submit"], control["wait"] = work_queue.submit.address, work_queue.wait.address
        for name in ("step_env", "reset_env", "reset_or_continue_env", "observe_env"):
            control[name] = getattr(kernels, name).address
        control["python"] = describe_python_api()
