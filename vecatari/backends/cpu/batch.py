"""A batch in this process: it owns the envs, their engine, and the thread pool that runs their tasks."""

import functools
import secrets
from collections.abc import Callable

import numpy as np

from vecatari.backends.cpu import work_queue
from vecatari.backends.cpu.resource_limits import get_cpu_count, require_memory
from vecatari.backends.cpu.thread_pool import PythonJob, ThreadPoolOwner
from vecatari.batch import jobs
from vecatari.batch.control import Start, Status, Threads
from vecatari.batch.forks import register_after_fork
from vecatari.batch.interface import Batch
from vecatari.config.batch_spec import BatchSpec
from vecatari.config.options import MAX_FRAME_CAP
from vecatari.engines.base import Engine
from vecatari.episode import kernels
from vecatari.episode.settings import write_start_operations
from vecatari.episode.structs import ENV
from vecatari.games import rollover
from vecatari.hardware.constants import RAM_SIZE
from vecatari.hardware.palette import get_palette
from vecatari.jit.library import Export
from vecatari.jit.once import lazy_attribute
from vecatari.jit.pointers import allocate, describe_buffer
from vecatari.preprocessing.pipeline import PipelineMemory, get_pipeline_bytes
from vecatari.preprocessing.rgb import convert_to_rgb
from vecatari.snapshots.format_2 import select_sections
from vecatari.snapshots.jobs import restore_env
from vecatari.snapshots.serializer import StateSerializer
from vecatari.snapshots.state import State

_FUNCTION_NAMES = {
    work_queue: ("submit", "wait", "cancel"),
    kernels: ("step_env", "reset_env", "observe_env", "write_row"),
    jobs: ("run_step", "run_queued_step", "run_start", "run_observe"),
}
"""The exports whose addresses a CONTROL holds."""


class CpuBatch(Batch):
    """Runs the envs on threads. `build_check.create_batch` selects `engine_type`, and checks its machine code.

    Whatever changes an env in Python, as ALE needs, runs on a worker, where no signal handler can interrupt it.
    """

    def __init__(self, batch_spec: BatchSpec, engine_type: type[Engine], newest_frame_only: bool = False) -> None:
        options, size = batch_spec.options, len(batch_spec.games)
        self._engine_type, self._thread_count = engine_type, min(options.num_threads or get_cpu_count(), size)
        super().__init__(batch_spec, engine_type.name, newest_frame_only)
        self.env_structs = allocate(size, ENV)
        plans = list(self._plans.values())
        self._pipeline_memory = PipelineMemory(plans, self.env_structs["stack"], self._thread_count + 1)
        consoles = allocate(size, engine_type.console_dtype)

        referents = [self._memory, self._plans, self._pipeline_memory, self.env_structs]
        self._pool_owner = ThreadPoolOwner(
            size, self._thread_count, self.control_address, referents, options.thread_affinity_offset
        )
        self._pool_owner.get_pool().first_touch([consoles, self._pipeline_memory.frame_rings])
        self.engine = engine_type(batch_spec.games, options.repeat_action_probability, consoles)
        referents.append(self.engine)
        self._idle_cloners: list[StateSerializer] = []
        self._job_errors: list[BaseException] = []
        if self.engine.loads_in_python:
            self._wait_for_rows = functools.partial(_wait_and_raise, self._wait_for_rows, self.engine, self._job_errors)

        for plan in plans:
            plan.select_store_method(size)
        self._initialize_envs()
        self._initialize_control()
        register_after_fork(self._detach_pool)

    def _require_memory(self) -> None:
        options, size, plan = self.batch_spec.options, self.size, self.plan
        # While a step fills one array of observations, its caller still holds the previous one.
        observation_count = (1 + options.copy) * (1 + (options.autoreset_mode == "SameStep"))
        env_bytes = size * (self._engine_type.bytes_per_env + observation_count * plan.nbytes)
        pipeline_bytes = get_pipeline_bytes(list(self._plans.values()), size, self._thread_count + 1)
        space_bytes = 2 * (plan.nbytes + plan.stack_size)  # The bounds of one env's observation space.
        require_memory(env_bytes + pipeline_bytes + space_bytes, f"{size:,} envs with observations of {plan.shape}")

    def _initialize_envs(self) -> None:
        batch_spec, abis, envs = self.batch_spec, self.engine.abis, self.env_structs
        abis["mode"], abis["difficulty"] = batch_spec.modes, batch_spec.difficulties
        # ALE counts an episode's frames in 32 bits, which a game that never ends would overflow within a day.
        abis["max_episode_frames"] = batch_spec.options.console_frame_cap or MAX_FRAME_CAP
        envs["abi"], envs["plan"] = self.engine.addresses, [self._plans[game].address for game in batch_spec.games]
        if batch_spec.options.reward_rollover:
            envs["rollover"] = [rollover.pack_rollover(game.rollover) for game in batch_spec.games]
        write_start_operations(envs, batch_spec.options, self.action_sets)

    def _initialize_control(self) -> None:
        control, engine = self.control, self.engine
        control["context"]["envs"] = describe_buffer(self.env_structs)
        control["context"]["workspaces"] = describe_buffer(self._pipeline_memory.workspaces)
        control["caller_thread_index"], control["caller_steps"] = self._thread_count, not engine.steps_in_python
        control["caller_starts"] = not (engine.steps_in_python or engine.loads_in_python)
        # The caller of a partial batch resumes while other envs step, so it replaces a worker whose CPU it would need.
        control["caller_sends"] = self._pool_owner.get_pool().fills_cpus and self._thread_count > 1
        for module, names in _FUNCTION_NAMES.items():
            for name in names:
                control[name] = getattr(module, name).address

    def _start_threads(self, threads: Threads) -> None:
        pool = self._pool_owner.get_pool()
        pool.start_workers(caller_participates=threads < Threads.BACKGROUND)
        self.control["entropy"], self.control["pool"] = secrets.randbits(62), pool.address
        self.control["threads"] = threads

    def _stop_threads(self) -> None:
        self._detach_pool()
        self._pool_owner.close()

    def _detach_pool(self) -> None:
        self.control["threads"], self.control["pool"] = Threads.NONE, 0

    def _close(self) -> None:
        self._stop_threads()
        super()._close()
        del self.engine, self.env_structs

    def _prepare_restore(
        self, env_indices: np.ndarray, states: list[State], include_rng: bool, observations: np.ndarray
    ) -> Start:
        self._restorer.prepare_restore(env_indices, states, include_rng, observations)
        self._restore_job: Export | PythonJob = restore_env
        if self.engine.loads_in_python:
            states_by_env = dict(zip(env_indices.tolist(), states, strict=True))
            restore = functools.partial(_restore_with_engine_state, self.engine, states_by_env, include_rng)
            self._restore_job = PythonJob(restore, self._job_errors)
        self.control["restore_env"] = self._restore_job.address
        self.control["restore_argument"] = self._restorer.arguments_address
        # An env that was never reset lacks an emulator, random streams of its own, `start_frame` and `start_time`.
        options = self.batch_spec.options
        needs_game = self.engine.loads_in_python or options.record_episode_statistics
        needs_rng = not include_rng or options.has_noop_rng or any(state.is_compact for state in states)
        return Start.INITIALIZE_AND_RESTORE if needs_game or needs_rng else Start.RESTORE

    def _set_start_frames(self, start_frames: np.ndarray) -> None:
        self.env_structs["result"]["start_frame"] = self.columns["start_frame"][:] = start_frames

    def _clone(self, env_indices: np.ndarray, compact: bool) -> list[State]:
        """A signal handler that interrupts a clone finds no idle serializer, and creates another."""
        cloner = self._idle_cloners.pop() if self._idle_cloners else self._create_serializer()
        states = cloner.clone(self._pool_owner.get_pool().run, env_indices, compact)
        self._idle_cloners.append(cloner)
        return states

    def _get_ram(self, env_indices: np.ndarray) -> np.ndarray:
        return self.engine.abis["ram"][env_indices, :RAM_SIZE]

    def _get_screens(self, env_indices: np.ndarray) -> tuple[np.ndarray, ...]:
        self._pool_owner.get_pool().run(kernels.render_screen, env_indices, 0)
        addresses = self.engine.abis["latest"][env_indices].tolist()
        hardware_specs = (self.batch_spec.games[index].hardware for index in env_indices)
        return tuple(
            convert_to_rgb(address, hardware.height, get_palette(hardware.pal))
            for address, hardware in zip(addresses, hardware_specs, strict=True)
        )

    def _get_frames(self, env_indices: np.ndarray) -> np.ndarray:
        rings, newest_indices = self._pipeline_memory.frame_rings, self.env_structs["stack"]["newest_index"]
        slots = (newest_indices[env_indices, None] - np.arange(rings.shape[1])) % rings.shape[1]
        return rings[env_indices[:, None], slots]

    def _set_ram(self, env_indices: np.ndarray, addresses: np.ndarray, values: np.ndarray) -> None:
        write = functools.partial(self.engine.write_ram, env_indices, addresses, values)
        if not self.engine.loads_in_python:
            return write()
        job = PythonJob(lambda *unused: write(), self._job_errors)
        self._pool_owner.get_pool().run(job, np.arange(1), 0, caller_participates=False)
        if self._job_errors:
            raise self._job_errors.pop()

    @lazy_attribute
    def _restorer(self) -> StateSerializer:
        return self._create_serializer()

    def _create_serializer(self) -> StateSerializer:
        return StateSerializer(self.engine, self.metadata, self.env_structs, select_sections(self.batch_spec.options))


def _restore_with_engine_state(
    engine: Engine, states_by_env: dict[int, State], include_rng: bool, context: int, env_index: int, *arguments: int
) -> None:
    state = states_by_env[env_index]
    restore_env.call(context, env_index, *arguments)
    engine.restore_engine_states(
        np.array([env_index]), [state._expand_engine_state()], include_rng and not state.is_compact
    )


def _wait_and_raise(wait_for_rows: Callable[[], int], engine: Engine, job_errors: list[BaseException]) -> int:
    """Raises the exception of a task that ran Python code, once the call's other tasks have finished."""
    if (status := wait_for_rows()) == Status.RUNNING:
        return status
    engine.raise_pending_error()
    if job_errors:
        error = job_errors[0]
        job_errors.clear()
        raise error
    return status
