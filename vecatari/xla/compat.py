"""All that differs between the supported versions of JAX, or that JAX does not document."""

import importlib
from collections.abc import Callable
from typing import Any

import jax
from jax.experimental import io_callback

(UNORDERED_EFFECT,) = jax.make_jaxpr(lambda: jax.ffi.ffi_call("", (), has_side_effect=True)())().effects
(ORDERED_EFFECT,) = jax.make_jaxpr(lambda: io_callback(print, None, ordered=True))().effects
"""JAX keeps an operation that has one of these effects even if its results are unused."""
(_TOKEN_TYPE,) = jax.make_jaxpr(jax.lax.create_token)().out_avals


def is_partitioned(context: Any) -> bool:
    """Returns True if XLA divides the operation among several devices, which it does not inside a `shard_map`."""
    return getattr(context.module_context.axis_context, "num_devices", 1) > 1


def make_replicated_type(array_type: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    """Returns `array_type` with another `shape` and `dtype`, and not sharded. In JAX 0.5.0, a type has no sharding."""
    if not hasattr(array_type, "sharding"):
        return array_type.update(shape=shape, dtype=dtype)
    replicated = jax.sharding.NamedSharding(array_type.sharding.mesh, jax.sharding.PartitionSpec())
    return array_type.update(shape=shape, dtype=dtype, sharding=replicated)


def lower_in_order(lower: Callable[..., Any], context: Any, *operands: Any) -> Any:
    """Runs the lowering rule `lower` with the token of ORDERED_EFFECT as its last operand and its last result."""
    tokens = context.tokens_in
    extended = context.replace(avals_in=[*context.avals_in, _TOKEN_TYPE], avals_out=[*context.avals_out, _TOKEN_TYPE])
    *results, token = lower(extended, *operands, tokens.get(ORDERED_EFFECT))
    context.set_tokens_out(tokens.update_tokens(type(tokens)({ORDERED_EFFECT: token})))
    return results


def allow_in_shard_map(primitive: Any) -> None:
    """Before JAX 0.6.1, `shard_map` has tables of rules instead of varying axes in each array's type."""
    if not hasattr(jax, "shard_map"):
        shard_map = importlib.import_module("jax.experimental.shard_map")
        shard_map.register_standard_check(primitive)
        shard_map.register_standard_rewrite(primitive)
