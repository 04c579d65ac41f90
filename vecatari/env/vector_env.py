"""The public vector env: Gymnasium's view of a batch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded

from vecatari.backends.cpu.build_check import create_batch
from vecatari.batch.control import Start
from vecatari.batch.interface import Batch
from vecatari.batch.ram_writes import expand_ram_writes
from vecatari.config import validation
from vecatari.config.batch_spec import BatchSpec, GameName, build_batch_spec
from vecatari.config.foreign_options import FOREIGN_OPTIONS
from vecatari.config.seeding import expand_seeds
from vecatari.env import pickled_data
from vecatari.env.gymnasium_compat import DEFAULT_OPTIONS, AutoresetMode, VectorEnv, convert_step_info
from vecatari.env.results import ResetResult, StepResult, VectorFormats, create_xla_formats
from vecatari.env.spaces import make_action_space, make_action_spaces, make_observation_spaces
from vecatari.games import get_title
from vecatari.hardware.constants import CONSOLE_FPS
from vecatari.pickling.loader import Picklable
from vecatari.rendering.tiling import pad_screens, tile
from vecatari.rendering.window import MAX_DISPLAYED_ENVS, Window
from vecatari.snapshots.state import State

PER_ENV_METHODS = ("get_action_meanings", "get_ram", "get_screens", "clone_state", "render")
_SHARED_ATTRIBUTES = ("engine", "metadata", "options", "render_mode", "spec")


def make(
    game: GameName | Sequence[GameName], num_envs: int = 1, *, preset: str = "gymnasium", **options: Any
) -> "AtariVectorEnv":
    """Creates Atari envs that step together.

    Args:
        game: A game's name in any spelling, an ale-py id, or the path of a ROM. The games of a list are assigned to
            the envs round-robin.
        num_envs: The number of envs.
        preset: The name of a set of option values.
        **options: Fields of `Options`. An explicit option overrides the preset. On Gymnasium 0.29, `autoreset_mode`
            defaults to "SameStep", and the info has that release's `final_observation` and `final_info`.

    Returns:
        The envs, which must be reset before their first step.

    Raises:
        TypeError: An option is unknown or has the wrong type.
        ValueError: A game is unknown, or an option's value is invalid.
        MemoryError: The envs need more memory than is available.
    """
    return AtariVectorEnv(create_batch(build_batch_spec(game, num_envs, preset, DEFAULT_OPTIONS | options)))


class AtariVectorEnv(Picklable, VectorEnv):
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

    closed = True  # If creating or unpickling the envs fails, Gymnasium's finalizer must find nothing to close.

    def __init__(self, batch: Batch) -> None:
        batch.reset_error_type, batch_spec = ResetNeeded, batch.batch_spec
        self._batch, self._formats = batch, VectorFormats(batch, convert_step_info)
        self._window: Window | None = None
        self.closed = False
        self.options = options = batch_spec.options
        self.games = tuple(game.name for game in batch_spec.games)
        self.engine, self.num_envs, self.batch_size = batch.engine_name, batch.size, batch.batch_size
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

        self.single_observation_space, self.observation_space = make_observation_spaces(
            batch.stacked_plan, self.batch_size
        )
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
        seeds, mask = expand_seeds(seed, self._batch.size), validation.validate_reset_mask(options, self._batch.size)
        validation.validate_names(options or {}, ["reset_mask"])
        if mask is None:
            result = self._batch.reset(self._formats.reset, None, None if seed is None else seeds)
        else:
            env_indices = np.flatnonzero(mask)
            selected_seeds = [seeds[index] for index in env_indices.tolist()]
            result = self._batch.reset(self._formats.reset, env_indices, selected_seeds, Start.NEXT_EPISODE)
            seeds = seeds if isinstance(seeds, range) else selected_seeds
        if seed is not None:
            super().reset(seed=next((value for value in seeds if value is not None), None))
        self._update_window()
        return result

    def step(self, actions: Any, *, env_ids: Any = None, out: np.ndarray | None = None) -> StepResult:
        """Steps all envs. With a `batch_size`, it steps the envs last returned, and returns the first to finish.

        Args:
            actions: One action for each env, as anything that `np.asarray` accepts.
            env_ids: The indices of other envs to step. The call is then a `send` to those envs and a `recv`.
            out: A C-contiguous array of the shape and dtype of `observation_space`, which receives the observations.

        Returns:
            The observations, rewards, terminations, truncations and info.

        Raises:
            TypeError: `actions` or `out` has the wrong type. No env has moved after any of these errors.
            ValueError: An action is out of range, or an array has the wrong shape.
            gymnasium.error.ResetNeeded: An env has not been reset, or has ended while autoreset is disabled.
            RuntimeError: An env has a step in flight.
        """
        result_format = self._formats.step if env_ids is None else self._formats.receive
        result = self._batch.step(result_format, actions, env_ids, out)
        if self._window is not None:
            self._update_window()
        return result

    def send(self, actions: Any, env_ids: Any = None) -> None:
        """Starts a step in the background, and returns immediately. It raises the errors that `step` does.

        Args:
            actions: One action for each of `env_ids`.
            env_ids: The indices of the envs to step: by default all, or with a `batch_size` those last returned.
        """
        self._batch.send(actions, env_ids)

    def recv(self, *, out: np.ndarray | None = None) -> StepResult:
        """Waits for the steps that were sent, or with a `batch_size` for that many of them.

        Args:
            out: An array that receives the observations, as for `step`.

        Returns:
            The same results as `step`, with the env of each row in `info["env_id"]`.

        Raises:
            RuntimeError: No step has been sent.
        """
        result = self._batch.receive(self._formats.receive, out)
        if self._window is not None:
            self._update_window()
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
        from vecatari.xla.functions import BatchFunctions

        functions = BatchFunctions(self, self._batch, *create_xla_formats(self.options))
        return functions.create_handle(), functions.reset, functions.step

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
        return self._batch.clone(env_indices, compact)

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
                With sticky actions, a compact state needs `include_rng=False`.
        """
        env_indices = validation.validate_indices("indices", indices, len(self.games))
        include_rng = validation.validate_bool("include_rng", include_rng)
        result = self._batch.restore(self._formats.reset, states, env_indices, include_rng)
        self._update_window()
        return result

    def get_ram(self) -> np.ndarray:
        """Reads the consoles' RAM.

        Returns:
            A uint8 array of shape (num_envs, 128).
        """
        return self._batch.get_ram()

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
        self._batch.set_ram(*expand_ram_writes(env, address, value, len(self.games)))

    def get_screens(self, indices: Any = None) -> tuple[np.ndarray, ...]:
        """Reads the consoles' screens, without preprocessing.

        Args:
            indices: An env's index or a list of them. The default is all envs.

        Returns:
            One uint8 RGB image of shape (height, 160, 3) for each of `indices`.
        """
        return self._batch.get_screens(validation.validate_indices("indices", indices, len(self.games)))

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

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Calls a method or reads an attribute of each env, as Gymnasium's `SyncVectorEnv.call` does.

        Args:
            name: `get_action_meanings`, `get_ram`, `get_screens`, `clone_state`, `render`, `action_space`,
                `observation_space`, `engine`, `metadata`, `options`, `render_mode`, `spec`, or a name from `set_attr`.
            *args: Must be empty.
            **kwargs: Must be empty.

        Returns:
            One result for each env.

        Raises:
            AttributeError: `name` is none of those.
            TypeError: There are arguments.
        """
        if args or kwargs:
            raise TypeError(f"call({name!r}) takes no further arguments: call the vector env's own method instead")
        if name == "get_action_meanings":
            return tuple(map(self.get_action_meanings, range(self.num_envs)))
        if name in PER_ENV_METHODS:
            results = getattr(self, name)()
            return (None,) * self.num_envs if results is None else tuple(results)
        attributes = self._collect_env_attributes() | vars(self).get("_stored_attributes", {})
        if name not in attributes:
            raise AttributeError(f"the envs have no {name!r}: expected {', '.join([*PER_ENV_METHODS, *attributes])}")
        return attributes[name]

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Returns `call(name)`, as Gymnasium's vector envs do."""
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Stores a value for each env, which `get_attr` returns. It has no effect on the games.

        Args:
            name: A public name that is neither an option nor an attribute of the envs.
            values: A list or tuple with a value for each env, or one value for all.

        Raises:
            AttributeError: `name` is private, an option or an attribute, which are fixed when the envs are made.
            ValueError: `values` has the wrong length.
        """
        if name.startswith("_") or name in FOREIGN_OPTIONS or hasattr(self.options, name) or hasattr(self, name):
            raise AttributeError(f"cannot set {name!r}: options and attributes are fixed when the envs are made")
        values = tuple(values) if isinstance(values, list | tuple) else (values,) * self.num_envs
        if len(values) != self.num_envs:
            raise ValueError(f"values must be one value or one for each of {self.num_envs} envs, got {len(values)}")
        vars(self).setdefault("_stored_attributes", {})[name] = values  # Pickles keep what `__init__` has not set.

    def close_extras(self, **unused: Any) -> None:
        """Stops the threads and closes the window. Gymnasium's `close` calls it."""
        self._batch.close()
        if self._window is not None:
            self._window.close()

    def __enter__(self) -> "AtariVectorEnv":
        return self

    def __exit__(self, *unused: Any) -> None:
        self.close()

    def _export_data(self) -> dict[str, Any]:
        return pickled_data.export_batch(self._batch) | pickled_data.export_rngs(self)

    def _import_data(self, data: dict[str, Any]) -> None:
        self._initialize_from_data(pickled_data.read_batch_spec(data), data)
        self._batch.import_progress(data)
        pickled_data.import_rngs(self, data)

    def _initialize_from_data(self, batch_spec: BatchSpec, data: dict[str, Any]) -> None:
        AtariVectorEnv.__init__(self, create_batch(batch_spec))

    def _collect_env_attributes(self) -> dict[str, tuple[Any, ...]]:
        attributes = {name: (getattr(self, name),) * self.num_envs for name in _SHARED_ATTRIBUTES}
        return attributes | {
            "observation_space": (self.single_observation_space,) * self.num_envs,
            "action_space": tuple(make_action_space(count, self.options.continuous) for count in self.action_counts),
        }

    def _update_window(self) -> None:
        """Draws on the calling thread, since some platforms restrict windows to the main thread."""
        if self._window is not None and not self._window.closed:
            env_indices = np.flatnonzero(self._batch.started)[:MAX_DISPLAYED_ENVS]
            if len(env_indices):
                self._window.show_frame(tile(self.get_screens(env_indices)))


def get_batch(envs: AtariVectorEnv) -> Batch:
    """Returns the batch of which `envs` is a view, for another view."""
    return envs._batch
