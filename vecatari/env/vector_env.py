"""The public vector env. It serializes calls, runs them through a `BatchDriver`, and updates the window."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from vecatari.backends.base import Batch
from vecatari.backends.cpu.batch import CpuBatch
from vecatari.backends.cpu.forks import register_after_fork
from vecatari.config import validation
from vecatari.config.batch_spec import BatchSpec, GameName, build_batch_spec
from vecatari.config.seeding import expand_seeds
from vecatari.env import pickling
from vecatari.env.batch_driver import BatchDriver, ResetResult
from vecatari.env.call_guard import CallGuard, Result
from vecatari.env.partial_batches import PartialBatchEnvCount
from vecatari.env.ram_writes import expand_ram_writes
from vecatari.env.spaces import make_action_spaces, make_observation_spaces
from vecatari.env.step_results import StepResult, StepResults
from vecatari.games import get_title
from vecatari.hardware.constants import CONSOLE_FPS
from vecatari.rendering.tiling import pad_screens, tile
from vecatari.rendering.window import MAX_DISPLAYED_ENVS, Window
from vecatari.snapshots.state import State

if TYPE_CHECKING:
    from vecatari.env.xla.connection import XlaConnection


def make(
    game: GameName | Sequence[GameName], num_envs: int = 1, *, preset: str = "gymnasium", **options: Any
) -> "AtariVectorEnv":
    """Creates Atari envs that step together.

    Args:
        game: A game's name in any spelling, an ale-py id, or the path of a ROM. The games of a list are assigned to
            the envs round-robin.
        num_envs: The number of envs.
        preset: The name of a set of option values.
        **options: Fields of `Options`. An explicit option overrides the preset.

    Returns:
        The envs, which must be reset before their first step.

    Raises:
        TypeError: An option is unknown or has the wrong type.
        ValueError: A game is unknown, or an option's value is invalid.
        MemoryError: The envs need more memory than is available.
    """
    return AtariVectorEnv(build_batch_spec(game, num_envs, preset, options))


class AtariVectorEnv(VectorEnv):
    """The `gymnasium.vector.VectorEnv` that `make` returns.

    Calls from several threads are serialized, and a signal handler may read or pickle the envs during another call.
    After `close`, every method raises `RuntimeError`.

    Attributes:
        options: The resolved options.
        games: The name of each env's game.
        action_counts: The number of discrete actions of each env, which may differ between games.
        engine: The engine in use, "native" or "ale".
        batch_size: The number of envs that each call returns.
    """

    __module__ = "vecatari"  # The path that pickles hold.
    _max_free_arrays: int | None = 2
    """How many observation arrays that the caller has released are kept for reuse."""
    _results_type: type[StepResults] = StepResults
    num_envs = PartialBatchEnvCount()
    closed = True  # If creating or unpickling the envs fails, Gymnasium's finalizer must find nothing to close.

    def __init__(self, batch_spec: BatchSpec) -> None:
        self._guard = CallGuard()
        self._window: Window | None = None
        self._xla_connection: XlaConnection | None = None
        self._kernel_validates = not batch_spec.options.continuous  # Continuous actions are decoded in Python.
        batch = self._make_batch(batch_spec)
        driver = BatchDriver(batch, self._max_free_arrays, self._results_type)
        self._open_driver: BatchDriver | None = driver
        register_after_fork(self._recover_after_fork)
        self.closed = False
        self.options = options = batch_spec.options
        self.games = tuple(game.name for game in batch_spec.games)
        self.engine = batch.engine_type.name
        self.batch_size = driver.batch_size
        if driver.returns_all:
            self.num_envs = batch.size
        self.render_mode = options.render_mode
        self.autoreset_mode = AutoresetMode(options.autoreset_mode)
        fps = max(1, round(CONSOLE_FPS / options.mean_skip))
        self.metadata = {
            "autoreset_mode": self.autoreset_mode,
            "render_modes": ["rgb_array", "human"],
            "render_fps": fps,
        }
        if options.render_mode == "human":
            self._window = Window(", ".join(get_title(game.name) for game in batch_spec.distinct_games), fps)

        self.single_observation_space, self.observation_space = make_observation_spaces(batch.plan, self.batch_size)
        self.action_counts = tuple(map(len, batch.action_sets))
        self.single_action_space, self.action_space = make_action_spaces(
            self.action_counts, self.batch_size, options.continuous
        )

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> ResetResult:
        """Starts new games.

        Args:
            seed: An integer, which gives env i the seed `seed + i`, or a list with a seed or None for each env.
                Without a seed, an env's random streams continue. The first seed also seeds `np_random`.
            options: `{"reset_mask": mask}` resets only the envs of a boolean mask. An env that has no seed and has
                only lost a life then continues its game.

        Returns:
            The observations and the info.

        Raises:
            TypeError: `seed` or `options` has the wrong type.
            ValueError: A seed is negative, or a list has the wrong length.
            RuntimeError: A masked reset selects an env with a step in flight.
        """
        return self._write("reset", self._reset, seed, options)

    def step(self, actions: Any, *, out: np.ndarray | None = None) -> StepResult:
        """Steps all envs. With a `batch_size`, it steps the envs last returned, and returns the first to finish.

        Args:
            actions: One action for each env, as anything that `np.asarray` accepts.
            out: A C-contiguous array of the shape and dtype of `observation_space`, which receives the observations.

        Returns:
            The observations, rewards, terminations, truncations and info.

        Raises:
            TypeError: `actions` or `out` has the wrong type. No env has moved after any of these errors.
            ValueError: An action is out of range, or an array has the wrong shape.
            gymnasium.error.ResetNeeded: An env has not been reset, or has ended while autoreset is disabled.
            RuntimeError: An env has a step in flight.
        """
        guard = self._guard
        with guard.get_write_lock("step"):
            if guard.inline_allowed:
                return self._open_driver.step_all(actions, out, self._kernel_validates)  # type: ignore[union-attr]
            result = guard.run_atomically(self._step, actions, out)
            self._update_window()
            return result

    def send(self, actions: Any, env_ids: Any = None) -> None:
        """Starts a step in the background, and returns immediately. It raises the errors that `step` does.

        Args:
            actions: One action for each of `env_ids`.
            env_ids: The indices of the envs to step: by default all, or with a `batch_size` those last returned.
        """
        with self._guard.get_write_lock("send"):
            self._guard.run_atomically(lambda: self._driver.send(actions, env_ids))

    def recv(self, *, out: np.ndarray | None = None) -> StepResult:
        """Waits for the steps that were sent, or with a `batch_size` for that many of them.

        Args:
            out: An array that receives the observations, as for `step`.

        Returns:
            The same results as `step`, with the env of each row in `info["env_id"]`.

        Raises:
            RuntimeError: No step has been sent.
        """
        with self._guard.get_write_lock("recv"):
            result, update = self._guard.run_atomically(lambda: self._driver.peek_results(out))
            self._update_window()
            vars(self._driver).update(update)  # Last, so that an interrupt or a checkpoint keeps the results pending.
            if self._xla_connection is not None:
                self._xla_connection.admit_programs()
            return result

    def xla(self) -> tuple[Any, Callable[..., Any], Callable[..., Any]]:
        """Returns functions that step the envs inside `jax.jit`, `jax.lax.scan` and `jax.vmap`.

        Returns:
            The current handle, `reset(handle, seed=None, reset_mask=None)` and `step(handle, actions)`. Each function
            returns the next handle and a tuple of results. The functions keep the envs alive.

        Raises:
            ImportError: JAX is not installed.
            ValueError: The envs are sharded.
        """
        from vecatari.env.xla.functions import XlaFunctions
        from vecatari.env.xla.method_calls import create_xla_interface

        functions = XlaFunctions(self)
        return create_xla_interface(functions, self, functions, absent_seed=None)

    def clone_state(self, indices: Any = None, *, compact: bool = False) -> list[State]:
        """Takes snapshots. An env with a step in flight gives its state after that step.

        Args:
            indices: An env's index or a list of them. The default is all envs.
            compact: Whether to omit the screens, the frame stack and the large random streams, so that a state takes
                at most 1 KB. Only envs that observe RAM clone and restore such states.

        Returns:
            One state for each of `indices`.

        Raises:
            ValueError: `compact` is set, and the envs observe images.
            gymnasium.error.ResetNeeded: One of the envs has not been reset.
        """
        env_indices = validation.validate_indices("indices", indices, len(self.games))
        if (compact := validation.validate_bool("compact", compact)) and self.options.obs_type != "ram":
            raise ValueError(
                f"compact=True stores no images, so it needs obs_type='ram', got {self.options.obs_type!r}"
            )
        return self._read("clone_state", env_indices, lambda batch: batch.clone(env_indices, compact))

    def restore_state(
        self, states: State | Sequence[State], indices: Any = None, *, include_rng: bool = True
    ) -> ResetResult:
        """Restores snapshots. If a state has other frame options, its env starts a new frame stack from its screen.

        Args:
            states: One state for each of `indices`, or a single state for all of them.
            indices: An env's index or a list of them. The default is all envs.
            include_rng: If False, the envs keep their own random streams.

        Returns:
            The observations and the info, as from a reset of those envs.

        Raises:
            ValueError: A state is of another game or engine than its env, or is compact and its env observes images.
        """
        env_indices = validation.validate_indices("indices", indices, len(self.games))
        include_rng = validation.validate_bool("include_rng", include_rng)
        return self._write("restore_state", lambda: self._driver.restore(states, env_indices, include_rng))

    def get_ram(self) -> np.ndarray:
        """Reads the consoles' RAM.

        Returns:
            A uint8 array of shape (num_envs, 128).
        """
        return self._read("get_ram", slice(None), lambda batch: batch.get_ram())

    def set_ram(self, env: Any, address: Any, value: Any) -> None:
        """Writes bytes of the consoles' RAM: every address in `address`, in every env in `env`.

        Args:
            env: An env's index, a list of them, or None for all envs.
            address: An address from 0 to 127, a list of them, or None for all addresses.
            value: A byte from 0 to 255, or an array of them that broadcasts to (envs, addresses). An `env` or an
                `address` that is a single integer has no axis.

        Raises:
            TypeError: An argument does not hold integers.
            ValueError: An argument is out of range, or has the wrong shape.
        """
        env_indices, addresses, values = expand_ram_writes(env, address, value, len(self.games))
        with self._guard.get_write_lock("set_ram"):
            self._guard.run_atomically(
                lambda: self._driver.synchronize("set_ram", env_indices).set_ram(env_indices, addresses, values)
            )

    def get_screens(self, indices: Any = None) -> tuple[np.ndarray, ...]:
        """Reads the consoles' screens, without preprocessing.

        Args:
            indices: An env's index or a list of them. The default is all envs.

        Returns:
            One uint8 RGB image of shape (height, 160, 3) for each of `indices`.
        """
        env_indices = validation.validate_indices("indices", indices, len(self.games))
        return self._read("get_screens", env_indices, lambda batch: batch.get_screens(env_indices))

    def get_action_meanings(self, env: int | None = None) -> list[str]:
        """Names the discrete actions.

        Args:
            env: An env's index. It may be omitted if all envs have the same actions.

        Returns:
            The name of each action in order, such as "NOOP" and "FIRE".

        Raises:
            ValueError: `env` is out of range, or is omitted although the games have different action sets.
        """
        action_sets = self._batch.action_sets
        if env is None and action_sets.count(action_sets[0]) < len(action_sets):
            raise ValueError("the games have different action sets: pass an env's index to get_action_meanings()")
        env_index = 0 if env is None else validation.validate_int("env", env, 0, len(action_sets) - 1)
        return [action.name for action in action_sets[env_index]]

    def render(self) -> tuple[Any, ...] | None:
        """Renders all envs according to `render_mode`.

        Returns:
            For "rgb_array", the screens, padded to one height. For "human", None.

        Raises:
            RuntimeError: `render_mode` is None.
        """
        if self.render_mode is None:
            raise RuntimeError('render() needs render_mode="rgb_array" or "human"; get_screens() works without')
        if self.render_mode == "rgb_array":
            return pad_screens(self.get_screens())
        self._update_window()
        return None

    def close_extras(self, **unused: Any) -> None:
        """Stops the threads and closes the window. Gymnasium's `close` calls it."""
        with self._guard.get_write_lock("close"):
            self._guard.run_inline(self._close)

    def __enter__(self) -> "AtariVectorEnv":
        return self

    def __exit__(self, *unused: Any) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return self._read("pickling", slice(0), lambda batch: pickling.serialize_envs(self, self._driver))

    def __setstate__(self, data: dict[str, Any]) -> None:
        AtariVectorEnv.__init__(self, pickling.read_batch_spec(data))
        pickling.restore_envs(self, self._driver, data)

    def _make_batch(self, batch_spec: BatchSpec) -> Batch:
        return CpuBatch(batch_spec)

    @property
    def _driver(self) -> BatchDriver:
        if self._open_driver is None:
            raise RuntimeError("the envs are closed")
        return self._open_driver

    @property
    def _batch(self) -> Batch:
        return self._driver.batch

    def _read(self, caller: str, required_indices: Any, reader: Callable[[Batch], Result]) -> Result:
        """Runs `reader` for the public method `caller`, which needs the envs `required_indices` to be started."""
        return self._guard.run_reader(caller, lambda: reader(self._driver.synchronize(caller, required_indices)))

    def _write(self, caller: str, writer: Callable[..., Result], *arguments: Any) -> Result:
        """Runs `writer` for the public method `caller`, which changes the envs."""
        with self._guard.get_write_lock(caller):
            result = self._guard.run_atomically(writer, *arguments)
            self._update_window()
            return result

    def _step(self, actions: Any, out: np.ndarray | None) -> StepResult:
        driver = self._driver
        result = driver.step(actions, out)
        # Now the kernels and threads are ready. A local step of all envs is one native submission, which a signal
        # handler's read can complete, so later steps need no protection from handlers.
        is_local = isinstance(driver.batch, CpuBatch) and driver.returns_all
        self._guard.inline_allowed = is_local and not self._window and not self._xla_connection
        return result

    def _step_subset(self, actions: Any, env_ids: Any) -> StepResult:
        """Runs `send` and `recv` as one call, for adapters whose library steps a subset of the envs."""
        return self._write("step", lambda: self._driver.send_and_receive(actions, env_ids, None))

    def _reset(self, seed: Any, options: dict[str, Any] | None) -> ResetResult:
        env_count = len(self.games)
        seeds, mask = expand_seeds(seed, env_count), validation.validate_reset_mask(options, env_count)
        validation.validate_names(options or {}, ["reset_mask"])
        if mask is None:
            result = self._driver.reset_all(seeds)
        else:
            env_indices = np.flatnonzero(mask)
            selected_seeds = [seeds[index] for index in env_indices.tolist()]
            result = self._driver.reset_subset(mask, env_indices, selected_seeds)
            seeds = seeds if isinstance(seeds, range) else selected_seeds
        super().reset(seed=next((value for value in seeds if value is not None), None))
        return result

    def _connect_xla(self) -> "XlaConnection":
        """Returns the connection through which XLA programs share the batch, which the first call creates."""
        from vecatari.env.xla.connection import XlaConnection

        def create_connection() -> XlaConnection:
            if self._xla_connection is None:
                self._guard.inline_allowed = False
                self._guard.external_caller = self._xla_connection = XlaConnection(self, self._driver)
            return self._xla_connection

        with self._guard.get_write_lock("xla"):
            return self._guard.run_atomically(create_connection)

    def _recover_after_fork(self) -> None:
        """A call that another thread of the parent process was making never finishes in the child."""
        if self._xla_connection is not None:
            self._xla_connection.abandon()
            self._guard.external_caller = self._xla_connection = None
        if self._guard.reset_after_fork() and self._open_driver is not None:
            self._open_driver.batch.started[:] = False

    def _close(self) -> None:
        self._guard.inline_allowed = False
        if self._xla_connection is not None:
            self._xla_connection.close()
        driver, self._open_driver = self._open_driver, None
        if driver is not None:
            driver.batch.close()
        if self._window is not None:
            self._window.close()

    def _update_window(self) -> None:
        """Draws on the calling thread, since some platforms restrict windows to the main thread."""
        if self._window is not None and not self._window.closed:
            with self._guard.call_lock:
                env_indices = np.flatnonzero(self._batch.started)[:MAX_DISPLAYED_ENVS]
                if len(env_indices):
                    self._window.show_frame(tile(self.get_screens(env_indices)))
