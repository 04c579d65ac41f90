"""Emits one request of `backends.cpu.xla_kernels` as a JAX operation."""

import functools
import secrets
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback

from vecatari.backends.cpu import xla_kernels
from vecatari.backends.cpu.xla_kernels import REQUEST, Operation
from vecatari.backends.cpu.xla_session import run_host_request
from vecatari.episode.columns import COLUMN_NAMES, allocate_columns
from vecatari.jit.once import build_once

_COLUMN_TEMPLATES = allocate_columns(1)[0]


class RequestSpec(NamedTuple):
    """The static part of a request. JAX's caches hold it, so it must not reference the envs."""

    session_address: int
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


def create_request_runner() -> Callable[..., Response]:
    """Returns a compiled `run_request` for one batch. JAX frees the programs of a function when it is deleted."""
    return jax.jit(functools.partial(run_request), static_argnums=0)


def run_request(spec: RequestSpec, *operands: jax.Array) -> Response:
    """Runs a request. `operands` must have exactly the shapes and dtypes that `xla_kernels` describes."""
    handle, observations, *remaining = _run_on_rows(spec, *operands)
    columns = dict(zip(spec.ordered_column_names, remaining, strict=False))
    return Response(handle, observations, columns, remaining[-1] if spec.has_final_observations else None)


def _run_on_rows(spec: RequestSpec, *operands: jax.Array) -> list[jax.Array]:
    @jax.custom_batching.custom_vmap
    def run_on_platform(*arrays: jax.Array) -> list[jax.Array]:
        on_cpu, on_accelerator = functools.partial(call_handler, spec), functools.partial(call_host, spec)
        return jax.lax.platform_dependent(*arrays, cpu=on_cpu, default=on_accelerator)

    @run_on_platform.def_vmap
    def run_merged_rows(axis_size: int, is_batched: list[bool], *arrays: jax.Array) -> tuple[list[Any], list[bool]]:
        """Merges the mapped axis into the rows, so that all envs step in parallel in one request."""
        batched_arrays = [
            array if has_axis else jnp.broadcast_to(array, (axis_size, *array.shape))
            for array, has_axis in zip(arrays, is_batched, strict=True)
        ]
        leading_shape = batched_arrays[0].shape[:2]
        results = _run_on_rows(spec, *(jax.lax.collapse(array, 0, 2) for array in batched_arrays))
        return [result.reshape(*leading_shape, *result.shape[1:]) for result in results], [True] * len(results)

    return run_on_platform(*operands)


def call_handler(spec: RequestSpec, *operands: jax.Array) -> list[jax.Array]:
    """Emits a call of the FFI handler, which needs buffers in host memory."""
    request, result_types = _describe_request(spec, len(operands[0]))
    call = jax.ffi.ffi_call(_register_handler(), result_types, has_side_effect=True)
    return list(call(*operands, request=request.view(np.int64)))


def call_host(spec: RequestSpec, *operands: jax.Array) -> list[jax.Array]:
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
    fields = spec.session_address, spec.operation, row_count, column_mask, convert_dtype(np.int64).itemsize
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
