"""The names of EnvPool's package of this name."""

from vecatari.adapters.envpool.python.protocol import EnvPool, EnvSpec, GymnasiumEnvPool, __getattr__  # noqa: F401

__all__ = ["EnvPool", "EnvSpec", "GymnasiumEnvPool"]
