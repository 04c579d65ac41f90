"""The batch kernels as built-in functions, which are bound to a CONTROL and take Python objects.

No signal handler runs inside one, and a fork by another thread sees a call either before or after it begins.
"""

import numpy as np

from vecatari.batch import kernels
from vecatari.batch.control import CONTROL, Control, Status, Threads
from vecatari.batch.gather import gather_column, gather_observations
from vecatari.batch.jobs import LIBRARY
from vecatari.batch.result_queue import push_env
from vecatari.batch.selection import NODE, NODE_SIZE
from vecatari.jit import inline, kernel, to_int64
from vecatari.jit.cpython import NDARRAY, Ndarray, get_argument, get_int_argument, get_length
from vecatari.jit.intrinsics import call_address
from vecatari.jit.pointers import Address, Array, as_array, as_struct, get_address, view_array

builtin = LIBRARY.export(NDARRAY, int, int)


@builtin
def begin_step(bound_array: Ndarray, arguments: Address, argument_count: int) -> Address:
    """`begin_step(delivery, env_indices, actions, strengths, observations)`. All but `actions` may be None.

    `env_indices` and `actions` may be any objects, since it checks them itself.
    """
    control = as_struct(bound_array.data, CONTROL)
    count = _read_env_indices(control, get_argument(arguments, 1))
    status = Status.UNSUPPORTED_ARGUMENT.value
    if count > 0 and _read_integers(control, get_argument(arguments, 2), control.action_indices.address) == count:
        strengths, observations = _get_data(control, arguments, 3), _get_data(control, arguments, 4)
        status = kernels.begin_step(
            control, get_int_argument(control.python, arguments, 0), count, strengths, observations
        )
    return _create_int(control, status)


@builtin
def begin_start(bound_array: Ndarray, arguments: Address, argument_count: int) -> Address:
    """`begin_start(delivery, start, env_indices, seeds, observations)`. `seeds` may be None."""
    control = as_struct(bound_array.data, CONTROL)
    delivery, start = get_int_argument(control.python, arguments, 0), get_int_argument(control.python, arguments, 1)
    seeds, observations = _get_data(control, arguments, 3), _get_data(control, arguments, 4)
    count = _read_env_indices(control, get_argument(arguments, 2))
    status = count if count < 0 else kernels.begin_start(control, delivery, start, count, seeds, observations)
    return _create_int(control, status)


@builtin
def begin_receive(bound_array: Ndarray, arguments: Address, argument_count: int) -> Address:
    control = as_struct(bound_array.data, CONTROL)
    return _create_int(control, kernels.begin_receive(control))


@builtin
def finish_receive(bound_array: Ndarray, arguments: Address, argument_count: int) -> Address:
    control = as_struct(bound_array.data, CONTROL)
    kernels.finish_receive(control)
    return _create_int(control, 0)


@builtin
def wait_for_rows(bound_array: Ndarray, arguments: Address, argument_count: int) -> Address:
    control = as_struct(bound_array.data, CONTROL)
    thread_state = call_address(control.python.PyEval_SaveThread, ())
    status = kernels.wait_for_rows(control)
    call_address(control.python.PyEval_RestoreThread, (thread_state,))
    return _create_int(control, status)


@builtin
def gather_rows(bound_array: Ndarray, arguments: Address, argument_count: int) -> Address:
    """`gather_rows(env_indices, observations, nodes)` fills the arrays that a Selection has just allocated.

    `env_indices` is a contiguous int64 array, or None for the rows of the current call. `observations` may be None.
    """
    control = as_struct(bound_array.data, CONTROL)
    rows, has_all_rows = as_array(control.rows, np.int64)[: control.row_count], control.has_all_rows
    if _get_data(control, arguments, 0):
        env_indices = get_argument(arguments, 0)
        rows, has_all_rows = view_array(env_indices.data, 8 * get_length(env_indices), np.int64), 0
    node_array = get_argument(arguments, 2)
    nodes = view_array(node_array.data, NODE_SIZE * get_length(node_array), NODE)
    for index in range(len(nodes)):
        if nodes[index].target:
            gather_column(nodes[index].selector, rows, has_all_rows, nodes[index].target)
    if _get_data(control, arguments, 1):
        _gather_without_gil(control, rows, _get_data(control, arguments, 1))
    return _create_int(control, 0)


@builtin
def synchronize(bound_array: Ndarray, arguments: Address, argument_count: int) -> Address:
    """Returns 0 if all tasks have finished within a time slice, or else a Status."""
    control = as_struct(bound_array.data, CONTROL)
    if control.threads == Threads.NONE:
        return _create_int(control, Status.NEEDS_THREADS.value)
    thread_state = call_address(control.python.PyEval_SaveThread, ())
    has_finished = kernels.synchronize(control)
    call_address(control.python.PyEval_RestoreThread, (thread_state,))
    return _create_int(control, 0 if has_finished else Status.RUNNING.value)


@LIBRARY.export(CONTROL)
def cancel_call(control: Control) -> None:
    kernels.cancel_call(control)


@LIBRARY.export(CONTROL, int)
def push_finished_env(control: Control, env_index: int) -> None:
    """Does for a task that ran elsewhere what `run_queued_step` does at its end."""
    push_env(control.queue, env_index)


@inline
def _gather_without_gil(control: Control, rows: Array, observations: Address) -> None:
    thread_state = call_address(control.python.PyEval_SaveThread, ())
    gather_observations(control, rows, observations)
    call_address(control.python.PyEval_RestoreThread, (thread_state,))


@kernel
def _read_env_indices(control: Control, argument: Ndarray) -> int:
    if get_address(argument) == control.python.none:
        return kernels.select_default_envs(control)
    return _read_integers(control, argument, control.env_indices.address)


@kernel
def _read_integers(control: Control, array: Ndarray, target: Address) -> int:
    """Copies an int32 or int64 vector with at most one item for each env, and returns its length, or else a Status."""
    python = control.python
    if array.type != python.ndarray_type or array.ndim != 1:
        return Status.UNSUPPORTED_ARGUMENT.value
    length, is_int64 = get_length(array), array.dtype == python.int64_dtype
    if length > control.started.size or not (is_int64 or array.dtype == python.int32_dtype):
        return Status.UNSUPPORTED_ARGUMENT.value
    for index in range(length):
        address = array.data + index * _read_int64(array.strides)
        value = _read_int64(address) if is_int64 else to_int64(view_array(address, 4, np.int32)[0])
        view_array(target, 8 * length, np.int64)[index] = value
    return length


@inline
def _get_data(control: Control, arguments: Address, index: int) -> Address:
    """Returns the address of the data of an argument that is an ndarray, or 0 for None."""
    argument = get_argument(arguments, index)
    return 0 if get_address(argument) == control.python.none else argument.data


@inline
def _create_int(control: Control, value: int) -> Address:
    return call_address(control.python.PyLong_FromLongLong, (value,))


@inline
def _read_int64(address: Address) -> int:
    return view_array(address, 8, np.int64)[0]
