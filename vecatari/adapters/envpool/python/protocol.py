"""The classes of EnvPool's module of this name, which programs import for their type annotations."""

from typing import Any

from vecatari.adapters.envpool.gym_api import GymnasiumEnvPool
from vecatari.adapters.envpool.pool import EnvPool
from vecatari.adapters.envpool.spec import ArraySpec, EnvSpec

__all__ = ["ArraySpec", "EnvPool", "EnvSpec", "GymnasiumEnvPool"]


def __getattr__(name: str) -> Any:
    """Imports DMEnvPool at its first use, because it needs the extra `dm`."""
    if name != "DMEnvPool":
        raise AttributeError(f"vecatari's replacement for envpool has no attribute {name!r}")
    from vecatari.adapters.envpool.dm_api import DMEnvPool

    return DMEnvPool
