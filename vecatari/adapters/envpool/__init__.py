"""A replacement for the Atari envs of the package `envpool`: the same calls, and the same results from one seed."""

from typing import Any

from vecatari.adapters.envpool import atari, python, registration, versions
from vecatari.adapters.envpool.factories import (
    list_all_envs,
    make,
    make_dm,
    make_gym,
    make_gymnasium,
    make_spec,
    register,
)
from vecatari.adapters.envpool.gym_api import GymnasiumEnvPool, LegacyGymEnvPool
from vecatari.adapters.envpool.pool import EnvPool
from vecatari.adapters.envpool.spec import EnvSpec

__all__ = [
    "EnvPool",
    "EnvSpec",
    "GymnasiumEnvPool",
    "LegacyGymEnvPool",
    "atari",
    "list_all_envs",
    "make",
    "make_dm",
    "make_gym",
    "make_gymnasium",
    "make_spec",
    "python",
    "register",
    "registration",
]


def __getattr__(name: str) -> Any:
    """Provides `DMEnvPool`, and `__version__`, which is the release of EnvPool that `make` reproduces by default."""
    return versions.select_version() if name == "__version__" else python.protocol.__getattr__(name)
