"""Emits one request of `backends.cpu.xla_kernels` as a JAX operation."""

import functools
import secrets
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir, xla

from vecatari.backends.cpu import xla_kernels
from vecatari.backends.cpu.xla_kernels import REQUEST, Operation
from vecatari.backends.cpu.xla_session import FIRST_SESSION_ADDRESS, run_host_request
from vecatari.env.xla import compat
from vecatari.episode.columns import COLUMN_NAMES, allocate_columns
from vecatari.jit.once import build_once

_COLUMN_TEMPLATES = allocate_columns(1)[0]


class RequestSpec(NamedTuple):
    """The static part of a request. JAX's caches hold it, so nothing in it may be specific to one batch."""

    operation: Operation
    observation_shape: tuple[int, ...]
    observation_dtype: np.dtype
    column_names: frozenset[str]
    has_final_observations: bool

    @property
    def ordered_column_names(self) -> list[str]:
        return [name for name in COLUMN_NAMES if name in self.column_names]


class Response(NamedTuple):
    """The results of a request, each with the rows of its handle."""

    handle: jax.Array
    observations: jax.Array
    columns: dict[str, jax.Array]
    final_observations: jax.Array | None


def require_cpu_backend() -> None:
    """Raises unless JAX has a CPU device, on which its callbacks receive their operands."""
    try:
        jax.devices("cpu")
    except RuntimeError as error:
        platforms = jax.config.jax_platforms
        raise RuntimeError(f"xla() needs JAX's CPU backend: add cpu, as in JAX_PLATFORMS={platforms},cpu") from error


@functools.partial(jax.jit, static_argnums=0)
def run_request(spec: RequestSpec, session_id: Any, handle: jax.Array, *operands: jax.Array) -> Response:
    """Runs a request. `operands` must have exactly the shapes and dtypes that `xla_kernels` describes."""
    session_ids = jnp.full(len(handle), session_id, np.int32)
    handle, observations, *remaining = _request_p.bind(session_ids, handle, *operands, spec=spec)
    columns = dict(zip(spec.ordered_column_names, remaining, strict=False))
    return Response(handle, observations, columns, remaining[-1] if spec.has_final_observations else None)


def _infer_types(session_ids: Any, handle: Any, *operands: Any, spec: RequestSpec) -> tuple[list[Any], Any]:
    """The results vary over the same axes of a `shard_map` as the handle."""
    replicated = jax.NamedSharding(handle.sharding.mesh, jax.sharding.PartitionSpec())
    result_types = _describe_request(spec, handle.shape[0])[1][1:]
    results = [handle.update(shape=item.shape, dtype=item.dtype, sharding=replicated) for item in result_types]
    return [handle, *results], _EFFECTS


def _merge_mapped_axis(operands: Any, axes: Any, *, spec: RequestSpec) -> tuple[list[jax.Array], list[int]]:
    """Merges the axis of a `vmap` into the rows, so that all envs step in parallel in one request."""
    size = next(operand.shape[axis] for operand, axis in zip(operands, axes, strict=True) if axis is not None)
    operands = [
        jnp.broadcast_to(operand, (size, *operand.shape)) if axis is None else jnp.moveaxis(operand, axis, 0)
        for operand, axis in zip(operands, axes, strict=True)
    ]
    results = _request_p.bind(*(jax.lax.collapse(operand, 0, 2) for operand in operands), spec=spec)
    return [result.reshape(size, -1, *result.shape[1:]) for result in results], [0] * len(results)


def _lower_to_handler(context: Any, *operands: Any, spec: RequestSpec) -> Any:
    """XLA cannot partition a handler with side effects among devices, so such a program uses the callback."""
    if compat.is_partitioned(context):
        return _lower_to_callback(context, *operands, spec=spec)
    request = _describe_request(spec, context.avals_in[0].shape[0])[0].view(np.int64)
    return jax.ffi.ffi_lowering(_register_handler(), has_side_effect=True)(context, *operands, request=request)


def _call_host(*operands: jax.Array, spec: RequestSpec) -> list[jax.Array]:
    """Emits a callback, for which JAX copies the operands to the host and the results back to the device."""
    request, result_types = _describe_request(spec, len(operands[0]))

    def run_on_host(*arrays: Any) -> list[np.ndarray]:
        results = [np.empty(result_type.shape, result_type.dtype) for result_type in result_types]
        run_host_request(request, [np.ascontiguousarray(array) for array in arrays], results)
        return results

    return io_callback(run_on_host, result_types, *operands)


def _describe_request(spec: RequestSpec, row_count: int) -> tuple[np.ndarray, list[jax.ShapeDtypeStruct]]:
    """Returns the REQUEST, and the shape and dtype of each result."""
    convert_dtype = jax.dtypes.canonicalize_dtype
    column_mask = sum(1 << COLUMN_NAMES.index(name) for name in spec.column_names)
    fields = FIRST_SESSION_ADDRESS, spec.operation, row_count, column_mask, convert_dtype(np.int64).itemsize
    observations = jax.ShapeDtypeStruct((row_count, *spec.observation_shape), spec.observation_dtype)
    result_types = [jax.ShapeDtypeStruct((row_count, 2), np.int32), observations]
    for template in map(_COLUMN_TEMPLATES.__getitem__, spec.ordered_column_names):
        result_types.append(jax.ShapeDtypeStruct((row_count, *template.shape[1:]), convert_dtype(template.dtype)))
    return np.array([fields], REQUEST), result_types + [observations] * spec.has_final_observations


@build_once
def _register_handler() -> str:
    """Returns the handler's name. It is unique, since another process must not run a program that holds addresses."""
    name = f"vecatari_{secrets.token_hex(8)}"
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(xla_kernels.handle_ffi_call.address), platform="cpu")
    return name


_EFFECTS = jax.make_jaxpr(lambda: jax.ffi.ffi_call("", (), has_side_effect=True)())().effects
"""JAX keeps an operation that has these effects even if its results are unused."""
_lower_to_callback = mlir.lower_fun(_call_host, multiple_results=True)
_request_p = Primitive("vecatari_request")
_request_p.multiple_results = True
_request_p.def_impl(functools.partial(xla.apply_primitive, _request_p))
_request_p.def_effectful_abstract_eval(_infer_types)
batching.primitive_batchers[_request_p] = _merge_mapped_axis
mlir.register_lowering(_request_p, _lower_to_callback)
mlir.register_lowering(_request_p, _lower_to_handler, platform="cpu")
compat.allow_in_shard_map(_request_p)
