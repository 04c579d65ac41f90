"""A replacement for the Atari envs of the package `envpool`: the same calls, and the same results from one seed."""

from vecatari.adapters.envpool import atari, python, registration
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
__version__ = "1.2.5"  # The release of EnvPool that this package reproduces, for programs that check it.
__getattr__ = python.protocol.__getattr__  # For DMEnvPool.
