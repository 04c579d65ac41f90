"""The calls that all of EnvPool's interfaces share. A subclass gives their results its interface's form."""

import abc
import dataclasses
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from vecatari.adapters.envpool.actions import convert_to_vector, unpack_action
from vecatari.adapters.envpool.config import Config, get_env_seeds, translate_config
from vecatari.adapters.envpool.rendering import Renderer
from vecatari.adapters.envpool.spec import EnvSpec
from vecatari.adapters.envpool.versions import get_behavior
from vecatari.backends.cpu.build_check import create_batch
from vecatari.batch.control import Start
from vecatari.batch.results import ResultFormat
from vecatari.config import validation
from vecatari.env import pickled_data
from vecatari.env.drop_in_arguments import InvalidArgumentError, convert_argument_errors
from vecatari.pickling.loader import Picklable, find_kind

_NO_ENVS = np.arange(0)


class EnvPool(Picklable, abc.ABC):
    """Atari envs with EnvPool's calls. Create them with `make`.

    An env whose episode has ended, or that was never reset, ignores its next action and starts an episode.

    Attributes:
        spec: The options and the spaces.
        all_env_ids: The index of every env, as int32.
        is_async: Whether `batch_size` is below `num_envs`. Results then arrive in the order in which envs finish.
    """

    def __init__(self, spec: EnvSpec, renderer: Renderer | None = None, engine: str = "auto") -> None:
        config, version = Config(**spec.config._asdict()), spec.envpool_version
        self.spec: Any = spec
        self.all_env_ids = np.arange(config.num_envs, dtype=np.int32)
        self.is_async = config.batch_size < config.num_envs
        self.result_format = self._create_result_format()
        self._renderer = renderer or Renderer()
        self._threshold = float(config.continuous_action_threshold) if config.continuous else None
        continues_game = config.episodic_life and get_behavior(version).reset_continues_game
        self._start = Start.NEXT_LIFE if continues_game else Start.NEW_GAME
        self._batch = create_batch(translate_config(config, version, engine))
        self._batch.defer_seeds(get_env_seeds(config))
        self._batch.allow_start_on_step()
        self._batch.ignore_unused_actions()
        self._all_ids_bytes = self.all_env_ids.tobytes()

    @property
    def config(self) -> dict[str, Any]:
        """The options by name."""
        return self.spec.config._asdict()

    @convert_argument_errors()
    def reset(self, env_id: Any = None) -> Any:
        """Starts new games. Before EnvPool 0.9.1, `episodic_life` makes it continue the games that are not over.

        Args:
            env_id: The indices of the envs to reset, by default all. It may be empty.

        Returns:
            The first results of those envs, or with `is_async` those of the first `batch_size` envs that are ready.

        Raises:
            RuntimeError: `env_id` selects some envs, and one of them has a step in flight.
        """
        env_ids = self.all_env_ids if env_id is None else convert_to_vector(env_id)
        env_indices = validation.validate_indices("env_id", env_ids, len(self))
        self._require_full_batch(len(env_indices))
        result = self._send_reset(env_indices, self.result_format) if len(env_indices) else self.recv()
        return self._convert_to_reset(result, self.spec.config.gym_reset_return_info)

    def async_reset(self) -> None:
        """Resets every env in the background. `recv` returns their first results."""
        self._send_reset(self.all_env_ids, None)

    def step(self, action: Any, env_id: Any = None) -> Any:
        """Runs `send` and then `recv`.

        Args:
            action: As for `send`.
            env_id: As for `send`.

        Returns:
            The result of `recv`.
        """
        actions, env_ids = unpack_action(action, env_id, self.all_env_ids, self._threshold)
        if self.is_async or not len(env_ids):
            self._require_full_batch(len(env_ids))
            self._send_actions(actions, env_ids)
            return self.recv()
        is_all_envs = len(env_ids) == self._batch.size and env_ids.tobytes() == self._all_ids_bytes
        try:
            return self._batch.step(self.result_format, actions, None if is_all_envs else env_ids)
        except ValueError as error:
            raise InvalidArgumentError(*error.args) from None

    def send(self, action: Any, env_id: Any = None) -> None:
        """Starts a step in the background.

        Args:
            action: One action for each of `env_id`, or a dict with the keys "action" and "env_id". Further actions
                are ignored.
            env_id: The indices of the envs to step, by default all. It may be empty.

        Raises:
            ValueError: An action or an index is out of range, or there are too few actions. No env has moved.
            RuntimeError: One of the envs has a step in flight.
        """
        self._send_actions(*unpack_action(action, env_id, self.all_env_ids, self._threshold))

    def recv(self, reset: bool = False, return_info: bool = True) -> Any:
        """Waits for the envs that were sent, or with `is_async` for `batch_size` of them.

        Args:
            reset: Whether to return the results in the form of `reset`.
            return_info: Whether that form includes the info, in the older gym interface.

        Returns:
            The results, in the form of the interface. They have no rows if no env was sent.

        Raises:
            RuntimeError: With `is_async`, too few envs have been sent, so that EnvPool would wait forever.
        """
        self._require_full_batch(0)
        if self.is_async or self._batch.pending_count:
            result = self._batch.receive(self.result_format)
        else:
            result = self._batch.read(self.result_format, _NO_ENVS)
        return self._convert_to_reset(result, return_info) if reset else result

    def xla(self) -> tuple[Any, Callable[..., Any], Callable[..., Any], Callable[..., Any]]:
        """Returns functions that step the envs inside JAX programs. Call `reset` or `async_reset` before they run.

        Returns:
            The current handle, `recv(handle)`, `send(handle, action, env_id=None)` and
            `step(handle, action, env_id=None)`. `send` returns the next handle, and the others return it together
            with the results of the method of the same name.

        Raises:
            ImportError: JAX is not installed.
        """
        from vecatari.adapters.envpool.xla import EnvPoolFunctions

        calls = EnvPoolFunctions(self, self._batch, self.result_format)
        return calls.create_handle(), calls.recv, calls.send, calls.step

    def render(self, env_ids: Any = None, camera_id: int | None = None) -> Any:
        """Renders envs according to the `render_mode` that was passed to `make`.

        Args:
            env_ids: An env's index or a list of them. The default is `render_env_id`.
            camera_id: It has no effect.

        Returns:
            For "rgb_array", a uint8 array of shape (len(env_ids), height, width, 3). For "human", None.

        Raises:
            RuntimeError: `render_mode` is None.
        """
        return self._renderer.render_envs(self._batch, env_ids)

    def seed(self, seed: Any = None) -> None:
        """Only warns, as in EnvPool.

        Args:
            seed: It has no effect.
        """
        warnings.warn("seed() has no effect: pass seed to make()", stacklevel=2)

    def close(self, **unused: Any) -> None:
        """Stops the threads and closes the window. As in EnvPool, the envs remain usable: a call restarts both."""
        self._batch.release_threads()
        self._renderer.close()

    def __len__(self) -> int:
        return len(self.all_env_ids)

    def __repr__(self) -> str:
        return repr(self.spec.config).replace("Config", type(self).__name__, 1)

    def __str__(self) -> str:
        """Overrides that of `gymnasium.Env`, which reads `spec.id`."""
        return repr(self)

    def _export_data(self) -> dict[str, Any]:
        data = {"spec": self.spec, "rendering": dataclasses.asdict(self._renderer)}
        return data | pickled_data.export_batch(self._batch) | pickled_data.export_rngs(self)

    def _import_data(self, data: dict[str, Any]) -> None:
        self._initialize_from_data(data["spec"], Renderer(**data["rendering"]), data["options"]["engine"])
        self._batch.defer_seeds([None] * len(self))
        self._batch.import_progress(data)
        pickled_data.import_rngs(self, data)

    def _initialize_from_data(self, spec: EnvSpec, renderer: Renderer, engine: str) -> None:
        find_kind(type(self))[1].__init__(self, spec, renderer, engine)

    @abc.abstractmethod
    def _create_result_format(self) -> ResultFormat:
        """Returns the results of `step` in the subclass's interface."""

    @abc.abstractmethod
    def _convert_to_reset(self, result: Any, return_info: bool) -> Any:
        """Returns the result of `reset` that corresponds to the `result` of `step`."""

    def _send_reset(self, env_indices: np.ndarray, result_format: ResultFormat | None) -> Any:
        """Only new games in all envs can replace the steps that are in flight."""
        replaces_steps = len(env_indices) == len(self) and self._batch.pending_count
        return self._batch.send_reset(env_indices, result_format, Start.NEW_GAME if replaces_steps else self._start)

    def _send_actions(self, actions: Any, env_ids: np.ndarray) -> None:
        try:
            if len(env_ids):
                self._batch.send(actions, env_ids)
        except ValueError as error:
            raise InvalidArgumentError(*error.args) from None

    def _require_full_batch(self, added_count: int) -> None:
        """Raises unless `recv` can return a batch after `added_count` more envs have been sent."""
        if self.is_async and (count := self._batch.pending_count + added_count) < self._batch.batch_size:
            raise RuntimeError(f"a result needs batch_size={self._batch.batch_size} envs in flight, found {count}")
