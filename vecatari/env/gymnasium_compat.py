"""Everything that differs between Gymnasium 0.29, 1.0 and later releases."""

import enum
from typing import TYPE_CHECKING, Any, NoReturn

import gymnasium
import numpy as np
from gymnasium import vector
from packaging.version import Version

from vecatari.episode.columns import INFO_NAMES
from vecatari.pickling.loader import Reduction, reduce_to_loader

_RELEASE = Version(gymnasium.__version__).release
_STATISTIC_DTYPES = {"r": np.float32, "l": np.int32, "t": np.float32}  # Those of 0.29's `RecordEpisodeStatistics`.


def require_gymnasium(version: str, feature: str) -> None:
    """Raises ImportError, which names `feature`, if the imported Gymnasium is older than `version`."""
    if Version(version).release > _RELEASE:
        raise ImportError(f"{feature} needs Gymnasium {version} or later, but {gymnasium.__version__} is installed")


def reject_make_vec(**unused: Any) -> NoReturn:
    """The vector entry point on 0.29, whose `make_vec` passes it neither the id nor the caller's options."""
    raise ImportError(
        f'make_vec with vectorization_mode="custom" needs Gymnasium 1.0 or later, but {gymnasium.__version__} is '
        "installed: call vecatari.make"
    )


def get_np_random_seed(env: Any) -> int | None:
    """Returns the seed of `env.np_random` if it is known. 0.29 does not keep it."""
    return env._np_random_seed if _RELEASE >= (1, 0) else None


def _split_final_info(info: dict[str, Any]) -> dict[str, Any]:
    """Converts the final entries of a step's `info`, in place, to 0.29's object arrays with one item for each env."""
    if "final_obs" not in info:
        return info
    observations, mask, columns = info.pop("final_obs"), info.pop("_final_obs"), info["final_info"]
    final_observations, final_infos = np.full(len(mask), None), np.full(len(mask), None)
    for row, observation in zip(np.flatnonzero(np.asarray(mask)), observations[mask], strict=True):
        final_observations[row] = observation
        final_infos[row] = {name: columns[name][row].item() for name in INFO_NAMES}
        if "episode" in columns and columns["_episode"][row]:
            final_infos[row]["episode"] = {
                name: np.array([columns["episode"][name][row].item()], dtype)
                for name, dtype in _STATISTIC_DTYPES.items()
            }
    info.update(final_observation=final_observations, _final_observation=mask, final_info=final_infos)
    return info


if TYPE_CHECKING or _RELEASE >= (1, 1):
    from gymnasium.vector import AutoresetMode as AutoresetMode
else:

    class AutoresetMode(enum.Enum):
        """The enum of Gymnasium 1.1. There, its pickles load as Gymnasium's own."""

        NEXT_STEP, SAME_STEP, DISABLED = "NextStep", "SameStep", "Disabled"

        def __reduce_ex__(self, protocol: Any) -> Reduction:
            return reduce_to_loader(type(self), {"value": self.value})


DEFAULT_OPTIONS = {} if _RELEASE >= (1, 0) else {"autoreset_mode": "SameStep"}
"""The options of a vector env whose defaults in the installed release are not those of `Options`."""
VECTOR_ENTRY_POINT = "vecatari:make" if _RELEASE >= (1, 0) else f"{__name__}:reject_make_vec"
convert_step_info = None if _RELEASE >= (1, 0) else _split_final_info
"""Converts the info of a step from the layout of Gymnasium 1.1 to the installed release's. None if they are equal."""

if TYPE_CHECKING or _RELEASE >= (1, 0):
    from gymnasium.vector import VectorEnv as VectorEnv
    from gymnasium.vector import VectorWrapper as VectorWrapper
else:
    VectorWrapper = vector.VectorEnvWrapper

    class VectorEnv(vector.VectorEnv):
        """Implements the two-phase calls of 0.29 with a subclass's `reset`, `send` and `recv`."""

        is_vector_env = True
        viewer = None
        reset = gymnasium.Env.reset  # Only seeds `np_random`, as in later releases.

        def reset_async(self, seed: Any = None, options: dict[str, Any] | None = None) -> None:
            """Stores the arguments for `reset_wait`."""
            self._reset_arguments = {"seed": seed, "options": options}

        def reset_wait(self, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
            """Runs `reset`. An argument that is None takes its value from `reset_async`."""
            stored = vars(self).pop("_reset_arguments", {})
            return self.reset(
                seed=stored.get("seed") if seed is None else seed, options=options or stored.get("options")
            )

        def step_async(self, actions: Any) -> None:
            """Runs `send`."""
            self.send(actions)

        def step_wait(self, **unused: Any) -> Any:
            """Runs `recv`."""
            return self.recv()
