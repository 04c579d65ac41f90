"""All that differs between the supported versions of JAX, or that JAX does not document."""

from typing import Any

import jax


def is_partitioned(lowering_context: Any) -> bool:
    """Returns True if XLA divides the operation among several devices, which it does not inside a `shard_map`."""
    return getattr(lowering_context.module_context.axis_context, "num_devices", 1) > 1


def allow_in_shard_map(primitive: Any) -> None:
    """Before JAX 0.6.1, `shard_map` has a table of rules instead of varying axes in each array's type."""
    if not hasattr(jax, "shard_map"):
        from jax.experimental import shard_map

        shard_map.register_standard_check(primitive)
        shard_map.register_standard_rewrite(primitive)
