"""EnvPool's Gymnasium interface, and the interface that its older versions had under gym before 0.26."""

import warnings
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from vecatari.adapters.envpool.info import create_gym_format
from vecatari.adapters.envpool.pool import EnvPool
from vecatari.adapters.envpool.rendering import Renderer
from vecatari.adapters.envpool.spec import EnvSpec
from vecatari.batch.results import ResultFormat
from vecatari.config import validation
from vecatari.env.drop_in_arguments import convert_argument_errors
from vecatari.env.gymnasium_compat import AutoresetMode


def _convert_step(observations: Any, info: dict[str, Any]) -> Any:
    return observations, info.pop("step_reward"), info.pop("is_terminated"), info.pop("is_truncated"), info


def _convert_legacy_step(observations: Any, info: dict[str, Any]) -> Any:
    truncated = info["TimeLimit.truncated"] = info.pop("is_truncated")
    return observations, info.pop("step_reward"), info.pop("is_terminated") | truncated, info


class GymnasiumEnvPool(EnvPool, VectorEnv, gymnasium.Env):  # type: ignore[misc]
    """`step` returns `(obs, reward, terminated, truncated, info)`, and `reset` returns `(obs, info)`.

    As in EnvPool, `observation_space` and `action_space` are those of one env.
    """

    is_vector_env = True

    def __init__(self, spec: EnvSpec, renderer: Renderer | None = None, engine: str = "auto") -> None:
        super().__init__(spec, renderer, engine)
        self.closed, self.num_envs, self.render_mode = False, len(self), self._renderer.render_mode
        self.metadata = {"render_modes": ["rgb_array", "human"], "autoreset_mode": AutoresetMode.NEXT_STEP}
        self.observation_space = self.single_observation_space = spec.observation_space
        self.action_space = self.single_action_space = spec.action_space

    def reset(self, env_id: Any = None, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        """Starts new games, as `EnvPool.reset` does.

        Args:
            env_id: The indices of the envs to reset, by default all.
            seed: It is ignored with a warning, as in EnvPool. Pass the seed to `make`.
            options: `{"reset_mask": mask}` selects the envs instead of `env_id`.

        Returns:
            The observations and the info of the selected envs only.

        Raises:
            ValueError: The mask is empty or has the wrong shape, or `env_id` is also set.
        """
        if seed is not None:
            warnings.warn("reset() ignores seed, as in EnvPool: pass seed to make()", stacklevel=2)
        with convert_argument_errors():
            validation.validate_names(options or {}, ["reset_mask"])
        if options and options.get("reset_mask") is not None:
            if env_id is not None:
                raise ValueError('pass either env_id or options["reset_mask"], not both')
            mask = validation.validate_reset_mask({"reset_mask": np.asarray(options["reset_mask"], bool)}, len(self))
            if not len(env_id := np.flatnonzero(mask)):  # type: ignore[arg-type]
                raise ValueError("reset_mask must select at least one env")
        return super().reset(env_id)

    def close(self, **unused: Any) -> None:
        """Runs `EnvPool.close`, and sets `closed`."""
        super().close()
        self.closed = True

    def __del__(self) -> None:
        """Does nothing. Gymnasium's finalizer would call `close`, which cannot run while the interpreter exits."""

    def _create_result_format(self) -> ResultFormat:
        return create_gym_format(self.spec, _convert_step)

    def _convert_to_reset(self, result: Any, return_info: bool) -> Any:
        return result[0], result[-1]


class LegacyGymEnvPool(EnvPool):
    """`step` returns `(obs, reward, done, info)`, with the truncations in `info["TimeLimit.truncated"]`.

    `reset` returns the observations, and with `gym_reset_return_info=True` also the info.
    """

    reward_range = -float("inf"), float("inf")

    def __init__(self, spec: EnvSpec, renderer: Renderer, engine: str, spaces: Any) -> None:
        """`spaces` is the module `gym.spaces` or `gymnasium.spaces`."""
        super().__init__(spec, renderer, engine)
        self.metadata = {"render_modes": ["rgb_array", "human"]}
        self.observation_space = spaces.Box(0, 255, spec.observation_space.shape, np.uint8)
        space = spec.action_space
        self.action_space = spaces.Box(space.low, space.high) if space.shape else spaces.Discrete(int(space.n))

    @property
    def unwrapped(self) -> "LegacyGymEnvPool":
        """The envs themselves, for gym's wrappers."""
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Stores the spaces themselves, since they may be gym's."""
        return super().__getstate__() | {"observation_space": self.observation_space, "action_space": self.action_space}

    def _initialize_from_data(self, spec: EnvSpec, renderer: Renderer, engine: str) -> None:
        LegacyGymEnvPool.__init__(self, spec, renderer, engine, gymnasium.spaces)

    def _create_result_format(self) -> ResultFormat:
        return create_gym_format(self.spec, _convert_legacy_step)

    def _convert_to_reset(self, result: Any, return_info: bool) -> Any:
        return (result[0], result[-1]) if return_info else result[0]
