"""A request of `kernels` as a JAX primitive."""

import functools
import secrets
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir, xla

from vecatari.jit.once import build_once
from vecatari.jit.pointers import get_array_address
from vecatari.xla import compat, kernels
from vecatari.xla.connection import FIRST_SESSION_ADDRESS
from vecatari.xla.kernels import REQUEST, Operation


class RequestSpec(NamedTuple):
    """The static fields of a REQUEST. JAX's caches hold them, so none is specific to one batch.

    `item_types` has the shape and dtype of one row of each result after the handle.
    """

    layout: int
    is_strict: bool
    has_strengths: bool
    operation: Operation
    start: int
    row_count: int
    columns: tuple[tuple[int, int], ...]
    item_types: tuple[tuple[tuple[int, ...], np.dtype], ...]

    @property
    def is_ordered(self) -> bool:
        """Whether JAX keeps such requests in program order, so that `recv` may take the handle from before `send`."""
        return self.operation in (Operation.SEND, Operation.RECEIVE)


@functools.partial(jax.jit, static_argnums=0)
def run_request(spec: RequestSpec, session_id: Any, handle: Any, env_indices: Any, *operands: Any) -> list[jax.Array]:
    """Takes the operands that `kernels` describes, and fills in zeros for the missing ones.

    `env_indices` defaults to those of the handle, and is cut to the length of `operands`.
    """
    env_indices = (handle[:, 0] if env_indices is None else env_indices)[: len(operands[0]) if operands else 1]
    padding = [jnp.zeros(len(env_indices), np.int32)] * (2 - len(operands))
    return _request_p.bind(jnp.full(1, session_id, np.int32), handle, env_indices, *operands, *padding, spec=spec)


def _infer_types(session_id: Any, handle: Any, *operands: Any, spec: RequestSpec) -> tuple[list[Any], Any]:
    """The results vary over the same axes of a `shard_map` as the handle."""
    results = [compat.make_replicated_type(handle, (spec.row_count, *shape), dtype) for shape, dtype in spec.item_types]
    return [handle, *results], {compat.ORDERED_EFFECT if spec.is_ordered else compat.UNORDERED_EFFECT}


def _merge_mapped_axis(operands: Any, axes: Any, *, spec: RequestSpec) -> tuple[list[jax.Array], list[int]]:
    """Merges the axis of a `vmap` into the rows, so that all envs step in parallel in one request."""
    size = next(operand.shape[axis] for operand, axis in zip(operands, axes, strict=True) if axis is not None)
    operands = [
        jnp.broadcast_to(operand, (size, *operand.shape)) if axis is None else jnp.moveaxis(operand, axis, 0)
        for operand, axis in zip(operands, axes, strict=True)
    ]
    merged_spec = spec._replace(row_count=size * spec.row_count)
    results = _request_p.bind(*(jax.lax.collapse(operand, 0, 2) for operand in operands), spec=merged_spec)
    return [result.reshape(size, len(result) // size, *result.shape[1:]) for result in results], [0] * len(results)


def _lower_to_handler(context: Any, *operands: Any, spec: RequestSpec) -> Any:
    """XLA cannot partition a handler with side effects among devices, so such a program uses the callback."""
    if compat.is_partitioned(context):
        return _lower_to_callback(context, *operands, spec=spec)
    request = _encode_request(spec, *context.avals_in[1:3]).view(np.int64)
    lower = functools.partial(jax.ffi.ffi_lowering(_register_handler(), has_side_effect=True), request=request)
    return compat.lower_in_order(lower, context, *operands) if spec.is_ordered else lower(context, *operands)


def _call_host(*operands: jax.Array, spec: RequestSpec) -> list[jax.Array]:
    """Emits a callback, for which JAX copies the operands to the host and the results back to the device."""
    request = _encode_request(spec, *operands[1:3])
    result_types = [jax.ShapeDtypeStruct(operands[1].shape, np.int32)]
    result_types += [jax.ShapeDtypeStruct((spec.row_count, *shape), dtype) for shape, dtype in spec.item_types]

    def run_on_host(*arrays: Any) -> list[np.ndarray]:
        inputs = list(map(np.ascontiguousarray, arrays))
        results = [np.empty(result_type.shape, result_type.dtype) for result_type in result_types]
        addresses = [np.array(list(map(get_array_address, group)), np.int64) for group in (inputs, results)]
        message = np.zeros(kernels.MESSAGE_SIZE, np.uint8)
        if not kernels.handle_host_call.call(*map(get_array_address, (request, *addresses, message))):
            raise RuntimeError(message.tobytes().partition(b"\0")[0].decode())
        return results

    return io_callback(run_on_host, result_types, *operands, ordered=spec.is_ordered)


def _encode_request(spec: RequestSpec, handle: Any, env_indices: Any) -> np.ndarray:
    request, column_count = np.zeros(1, REQUEST), len(spec.columns)
    for name in ("layout", "operation", "start", "is_strict", "has_strengths", "row_count"):
        request[name] = getattr(spec, name)
    request["first_session"], request["column_count"] = FIRST_SESSION_ADDRESS, column_count
    request["handle_row_count"], request["env_count"] = handle.shape[0], env_indices.shape[0]
    request["columns"][0, :column_count] = np.reshape(spec.columns, (-1, 2))
    return request


@build_once
def _register_handler() -> str:
    """Returns the handler's name. It is unique, since another process must not run a program that holds an address."""
    name = f"vecatari_{secrets.token_hex(8)}"
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(kernels.handle_ffi_call.address), platform="cpu")
    return name


_lower_to_callback = mlir.lower_fun(_call_host, multiple_results=True)
_request_p = Primitive("vecatari_request")
_request_p.multiple_results = True
_request_p.def_impl(functools.partial(xla.apply_primitive, _request_p))
_request_p.def_effectful_abstract_eval(_infer_types)
batching.primitive_batchers[_request_p] = _merge_mapped_axis
mlir.register_lowering(_request_p, _lower_to_callback)
mlir.register_lowering(_request_p, _lower_to_handler, platform="cpu")
compat.allow_in_shard_map(_request_p)
