"""The calls that all of EnvPool's interfaces share. A subclass gives their results its interface's form."""

import abc
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from vecatari.adapters.envpool.actions import split_action_dict
from vecatari.adapters.envpool.config import get_env_seeds, translate_config
from vecatari.adapters.envpool.rendering import Renderer
from vecatari.adapters.envpool.spec import EnvSpec
from vecatari.backends.cpu.build_check import create_batch
from vecatari.batch.results import ResultFormat
from vecatari.config import validation


class EnvPool(abc.ABC):
    """Atari envs with EnvPool's calls. Create them with `make`.

    An env whose episode has ended, or that was never reset, ignores its next action and starts an episode.

    Attributes:
        spec: The options and the spaces.
        all_env_ids: The index of every env, as int32.
        is_async: Whether `batch_size` is below `num_envs`. Results then arrive in the order in which envs finish.
    """

    result_format: ResultFormat
    """The results of `step` in the subclass's interface."""

    def __init__(self, spec: EnvSpec, renderer: Renderer, engine: str) -> None:
        config = spec.config
        self.spec: Any = spec
        self.all_env_ids = np.arange(config.num_envs, dtype=np.int32)
        self.is_async = config.batch_size < config.num_envs
        self._renderer = renderer
        self._batch = create_batch(translate_config(config, engine))
        self._batch.defer_seeds(get_env_seeds(config))
        self._batch.allow_start_on_step()
        self._all_ids_bytes = self.all_env_ids.tobytes()

    @property
    def config(self) -> dict[str, Any]:
        """The options by name."""
        return self.spec.config._asdict()

    def reset(self, env_id: Any = None) -> Any:
        """Starts new games, even in envs that have only lost a life.

        Args:
            env_id: The indices of the envs to reset, by default all.

        Returns:
            The first results of those envs, or with `is_async` those of the first `batch_size` envs that are ready.

        Raises:
            RuntimeError: `env_id` selects some envs, and one of them has a step in flight.
        """
        env_indices = self._validate_env_ids(env_id)
        if len(env_indices) < len(self):
            self._require_full_batch(len(env_indices))
        result = self._batch.send_reset(env_indices, self.result_format)
        return self._convert_to_reset(result, self.spec.config.gym_reset_return_info)

    def async_reset(self) -> None:
        """Starts a new game in every env. `recv` returns their first results."""
        self._batch.send_reset()

    def step(self, action: Any, env_id: Any = None) -> Any:
        """Runs `send` and then `recv`.

        Args:
            action: As for `send`.
            env_id: As for `send`.

        Returns:
            The result of `recv`.
        """
        actions, env_id = _unpack_action(action, env_id)
        if not self.is_async:
            return self._batch.step(self.result_format, actions, None if self._is_all_envs(env_id) else env_id)
        self._require_full_batch(len(self) if env_id is None else np.size(env_id))
        self.send(actions, env_id)
        return self.recv()

    def send(self, action: Any, env_id: Any = None) -> None:
        """Starts a step in the background.

        Args:
            action: One action for each of `env_id`, or a dict with the keys "action" and "env_id".
            env_id: The indices of the envs to step, by default all.

        Raises:
            ValueError: An action or an index is out of range, or their counts differ. No env has moved.
            RuntimeError: One of the envs has a step in flight.
        """
        actions, env_id = _unpack_action(action, env_id)
        self._batch.send(actions, self.all_env_ids if env_id is None else env_id)

    def recv(self, reset: bool = False, return_info: bool = True) -> Any:
        """Waits for the envs that were sent, or with `is_async` for `batch_size` of them.

        Args:
            reset: Whether to return the results in the form of `reset`.
            return_info: Whether that form includes the info, in the older gym interface.

        Returns:
            The results, in the form of the interface.

        Raises:
            RuntimeError: Too few envs have been sent, so that EnvPool would wait forever.
        """
        self._require_full_batch(0)
        result = self._batch.receive(self.result_format)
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
        """Stops the threads and closes the window."""
        self._batch.close()
        self._renderer.close()

    def __len__(self) -> int:
        return len(self.all_env_ids)

    def __repr__(self) -> str:
        return repr(self.spec.config).replace("Config", type(self).__name__, 1)

    def __str__(self) -> str:
        """Overrides that of `gymnasium.Env`, which reads `spec.id`."""
        return repr(self)

    @abc.abstractmethod
    def _convert_to_reset(self, result: Any, return_info: bool) -> Any:
        """Returns the result of `reset` that corresponds to the `result` of `step`."""

    def _is_all_envs(self, env_id: Any) -> bool:
        """Recognizes the `info["env_id"]` of a step of all envs."""
        is_int32_vector = type(env_id) is np.ndarray and env_id.dtype == np.int32 and env_id.ndim == 1
        return is_int32_vector and env_id.tobytes() == self._all_ids_bytes

    def _validate_env_ids(self, env_id: Any) -> np.ndarray:
        env_indices = validation.validate_indices("env_id", env_id, len(self))
        if not len(env_indices):
            raise ValueError("env_id must name at least one env")
        return env_indices

    def _require_full_batch(self, added_count: int) -> None:
        """Raises unless `recv` can return a batch after `added_count` more envs have been sent."""
        if self.is_async and (count := self._batch.pending_count + added_count) < self._batch.batch_size:
            raise RuntimeError(f"a result needs batch_size={self._batch.batch_size} envs in flight, found {count}")


def _unpack_action(action: Any, env_id: Any) -> tuple[np.ndarray, Any]:
    """Returns the actions as an array, and the env indices. EnvPool casts floats and booleans to integers."""
    if type(action) is not np.ndarray:
        action, env_id = split_action_dict(action, env_id)
        action = np.asarray(action)
    return (action.astype(np.int32) if action.dtype.kind in "fb" else action), env_id
