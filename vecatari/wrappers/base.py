"""The base class of the wrappers, which guards their calls against reentry."""

from typing import Any

from gymnasium.vector import VectorEnv

from vecatari.batch.call_guard import CallGuard
from vecatari.env.gymnasium_compat import VectorWrapper, require_gymnasium
from vecatari.env.results import Info
from vecatari.pickling.loader import Picklable, Reduction

WrappedStep = tuple[Any, Any, Any, Any, Info]
"""The result of a step. Gymnasium 1.2's `VectorWrapper` takes no type arguments, so it accepts no narrower type."""


class Wrapper(Picklable, VectorWrapper):
    """Subclasses implement `_reset` and `_step`. A signal handler that calls the wrapper during those raises."""

    def __init__(self, envs: VectorEnv) -> None:
        require_gymnasium("1.1", type(self).__name__)  # The first with autoreset modes and masked resets.
        super().__init__(envs)
        self._guard = CallGuard()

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
        return self._guard.run("reset", self._reset, seed, options)

    def step(self, actions: Any) -> WrappedStep:
        """Steps the wrapped envs.

        Args:
            actions: One action for each env.

        Returns:
            The observations, rewards, terminated flags, truncated flags and info dict.

        Raises:
            RuntimeError: If called during another call on this wrapper, as from a signal handler.
        """
        return self._guard.run("step", self._step, actions)

    def close(self, **options: Any) -> None:
        """Closes the wrapped envs and releases this wrapper's resources.

        Args:
            **options: Passed to `close` of the wrapped envs.

        Raises:
            RuntimeError: If called during another call on this wrapper, as from a signal handler.
        """
        self._guard.close(lambda: self._close(**options))

    def __reduce__(self) -> Reduction:
        return self._guard.run("pickling", super().__reduce__)

    def _reset(self, seed: Any, options: dict[str, Any] | None) -> tuple[Any, Info]:
        raise NotImplementedError

    def _step(self, actions: Any) -> WrappedStep:
        raise NotImplementedError

    def _close(self, **options: Any) -> None:
        self.env.close(**options)

    def __del__(self) -> None:
        """Does nothing. Gymnasium 1.2's finalizer closes the wrapped envs, even if `__init__` rejected them."""
