"""Distributes one batch over several machines as shards in Ray actors. The caller must start Ray."""

from vecatari.adapters.ray.env import ShardedVectorEnv, make
from vecatari.backends.ray.actors import ShardError

__all__ = ["ShardError", "ShardedVectorEnv", "make"]
