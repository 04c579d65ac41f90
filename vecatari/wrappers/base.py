"""The base class of the wrappers, which guards their calls against reentry and makes them picklable."""

import pickle
from collections.abc import Callable
from typing import Any

from gymnasium.vector import VectorEnv, VectorWrapper

from vecatari.backends.cpu.forks import register_after_fork
from vecatari.env.call_guard import CallGuard, Result
from vecatari.env.step_results import Info
from vecatari.env.vector_env import AtariVectorEnv

WrappedStep = tuple[Any, Any, Any, Any, Info]
"""The result of a step. Gymnasium 1.2's `VectorWrapper` takes no type arguments, so it accepts no narrower type."""


class Wrapper(VectorWrapper):
    """Subclasses implement `_reset` and `_step`. A signal handler that resets, steps or closes during those raises."""

    def __init__(self, envs: VectorEnv) -> None:
        super().__init__(envs)
        self._create_guard()

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        """Resets the wrapped envs.

        Args:
            seed: None, an integer, or one seed for each env.
            options: Passed to the wrapped envs. `options["reset_mask"]`, a boolean array, selects the envs to reset.

        Returns:
            The observations and the info dict.

        Raises:
            RuntimeError: If called during another call on this wrapper, as from a signal handler.
        """
        with self._guard.get_write_lock("reset"):
            return self._run_body(self._reset, seed, options)

    def step(self, actions: Any) -> WrappedStep:
        """Steps the wrapped envs.

        Args:
            actions: One action for each env.

        Returns:
            The observations, rewards, terminated flags, truncated flags and info dict.

        Raises:
            RuntimeError: If called during another call on this wrapper, as from a signal handler.
        """
        with self._guard.get_write_lock("step"):
            return self._run_body(self._step, actions)

    def close(self, **options: Any) -> None:
        """Closes the wrapped envs and releases this wrapper's resources.

        Args:
            **options: Passed to `close` of the wrapped envs.

        Raises:
            RuntimeError: If called during another call on this wrapper, as from a signal handler.
        """
        with self._guard.get_write_lock("close"):
            self._close(**options)

    def __getstate__(self) -> dict[str, Any] | bytes:
        """From a signal handler, serializes the wrapped envs too before the interrupted call can advance them."""
        if self._guard.call_lock._is_owned():
            return self._guard.run_reader("pickling", pickle.dumps, vars(self))
        return vars(self)

    def __setstate__(self, state: dict[str, Any] | bytes) -> None:
        vars(self).update(pickle.loads(state) if isinstance(state, bytes) else state)
        self._create_guard()

    def _create_guard(self) -> None:
        self._guard = CallGuard()
        register_after_fork(self._guard.reset_after_fork)

    def _run_body(self, body: Callable[..., Result], *arguments: Any) -> Result:
        """Returns `body(*arguments)`.

        Envs of other libraries and envs with a window run on the calling thread, which OpenGL or SDL may require.
        """
        if isinstance(self.env, AtariVectorEnv) and self.env.render_mode != "human":
            return self._guard.run_atomically(body, *arguments)
        return self._guard.run_inline(body, *arguments)

    def _reset(self, seed: Any, options: dict[str, Any] | None) -> tuple[Any, Info]:
        raise NotImplementedError

    def _step(self, actions: Any) -> WrappedStep:
        raise NotImplementedError

    def _close(self, **options: Any) -> None:
        self.env.close(**options)

    def __del__(self) -> None:
        """Does nothing. Gymnasium 1.2's finalizer closes the wrapped envs, even if `__init__` rejected them."""
