"""The names of EnvPool's package of this name."""

from typing import Any

from vecatari.adapters.envpool.atari import registration
from vecatari.adapters.envpool.gym_api import GymnasiumEnvPool as AtariGymnasiumEnvPool
from vecatari.adapters.envpool.python import protocol
from vecatari.adapters.envpool.spec import EnvSpec as AtariEnvSpec

__all__ = ["AtariEnvSpec", "AtariGymnasiumEnvPool", "registration"]


def __getattr__(name: str) -> Any:
    return protocol.__getattr__("DMEnvPool" if name == "AtariDMEnvPool" else name)
