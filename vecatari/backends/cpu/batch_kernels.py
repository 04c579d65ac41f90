"""A whole step or reset of a batch in compiled code: validation, action decoding, the workers, and the outputs.

`step_batch` and `reset_batch` are C functions that need no GIL. Python calls the two halves of the step as built-in
functions instead, so that it can create the result arrays while the workers run, and handle signals.
"""

import enum
from typing import TypeAlias

import numpy as np

from vecatari.episode.results import COLUMN
from vecatari.episode.structs import BATCH, ENV, NO_SEED, Autoreset
from vecatari.hardware.actions import Action
from vecatari.jit import inline, kernel, struct, to_int64
from vecatari.jit.cpython import NDARRAY, PYTHON_API, Ndarray
from vecatari.jit.intrinsics import call_address, read_clock
from vecatari.jit.library import Library
from vecatari.jit.pointers import BUFFER, Address, Array, Struct, as_array, as_struct, copy_items, view_array

SERIAL_SAMPLE_COUNT = 64
_ACTION_TABLE_WIDTH = len(Action)


class Status(enum.IntEnum):
    """The result of a call. After a negative one other than ENGINE_FAILED, no env has changed."""

    OK = 0
    EPISODE_ENDED = 1  # The step is complete, and some env is terminated or truncated.
    RUNNING = 2
    INVALID_ACTION = -1
    NOT_STARTED = -2
    NEEDS_RESET = -3
    INVALID_SEED = -4
    ENGINE_FAILED = -5  # Some env could not load its ROM, and is no longer started.


CONTROL = struct(
    batch=BATCH,  # First, so that the address of a CONTROL is also the context of the episode jobs.
    started=BUFFER,  # These four have a bool for each env.
    needs_reset=BUFFER,
    terminated=BUFFER,
    truncated=BUFFER,
    action_table=BUFFER,  # `Batch.action_table`.
    step_order=BUFFER,  # int64: the index of every env, in the order in which a step queues them.
    caller_steps=np.int64,  # Whether the calling thread runs step jobs, and reset jobs, itself.
    caller_resets=np.int64,
    # The thread pool, its `indices`, and the functions of work_queue.py and episode/kernels.py.
    pool=np.int64,
    pool_indices=BUFFER,
    submit=np.int64,
    wait=np.int64,
    step_env=np.int64,
    reset_env=np.int64,
    reset_or_continue_env=np.int64,
    observe_env=np.int64,
    python=PYTHON_API,
    # For the benchmark: when the workers finished the previous step, and a ring of the ticks from there to the next.
    finish_time=np.int64,
    step_count=np.int64,
    serial_ticks=(np.int64, SERIAL_SAMPLE_COUNT),
)
Control: TypeAlias = Struct

LIBRARY = Library("batch")


@LIBRARY.export(CONTROL, int, int, int, int)
def step_batch(control: Control, env_mask: Address, actions: Address, strengths: Address, observations: Address) -> int:
    """Steps envs, and returns a Status. No other call on the batch may be in progress, and no step in flight.

    Args:
        control: The batch, whose columns receive the results.
        env_mask: One bool for each env, or 0 for all envs. The other envs, and their rows of each array, are ignored.
        actions: One int32 index into the action table for each env.
        strengths: One float32 for each env, or 0 if the actions are not continuous.
        observations: Receives one observation for each env.
    """
    status = _begin_step(control, env_mask, actions, 4, 4, strengths, observations)
    if status == Status.OK:
        status = _wait_for_step(control)
        while status == Status.RUNNING:
            status = _wait_for_step(control)
    return status


@LIBRARY.export(CONTROL, int, int, int, int)
def reset_batch(control: Control, env_mask: Address, mask: Address, seeds: Address, observations: Address) -> int:
    """Resets envs as `AtariVectorEnv.reset` does, and returns a Status. The conditions are those of `step_batch`.

    Args:
        control: The batch, whose columns receive the results.
        env_mask: As for `step_batch`.
        mask: One bool for each env, or 0 to start a new game in all. An env that is not reset reports its observation.
        seeds: One int64 for each env. NO_SEED is allowed only for an env that has been started.
        observations: Receives one observation for each env.
    """
    started, indices = as_array(control.started, np.uint8), as_array(control.pool_indices, np.int64)
    envs, reset_count, observe_count = as_array(control.batch.envs, ENV), 0, 0
    for env_index in range(len(started)):
        if _is_selected(env_mask, env_index):
            seed, is_selected = _read_int64(seeds, env_index), _is_selected(mask, env_index)
            if is_selected and seed < NO_SEED:
                return Status.INVALID_SEED.value
            if not started[env_index] and (seed == NO_SEED or not is_selected):
                return Status.NOT_STARTED.value
    for env_index in range(len(started)):
        if _is_selected(env_mask, env_index) and _is_selected(mask, env_index):
            as_array(control.batch.seeds, np.int64)[env_index] = _read_int64(seeds, env_index)
            envs[env_index].result.terminated = True  # A reset that succeeds clears it.
            indices[reset_count] = env_index
            reset_count += 1
    job = control.reset_or_continue_env if mask else control.reset_env
    call_address(control.submit, (control.pool, job, observations, reset_count, control.caller_resets))
    for env_index in range(len(started)):
        if _is_selected(env_mask, env_index) and not _is_selected(mask, env_index):
            indices[observe_count] = env_index
            observe_count += 1
    call_address(
        control.submit, (control.pool, control.observe_env, observations, observe_count, control.caller_resets)
    )
    while not call_address(control.wait, (control.pool, 0)):
        pass
    status = Status.OK.value
    for env_index in range(len(started)):
        if _is_selected(env_mask, env_index):
            started[env_index] = not envs[env_index].result.terminated
            status = status if started[env_index] else Status.ENGINE_FAILED.value
    return status


@LIBRARY.export(NDARRAY, int, int)
def begin_step(bound_array: Ndarray, arguments: Address, argument_count: int) -> Address:
    """The built-in function `begin_step(actions, observations[, strengths])`, which returns a Status.

    `actions` may be any object. The result is INVALID_ACTION unless it is an int32 or int64 array of the right shape.
    """
    control = as_struct(bound_array.data, CONTROL)
    python, actions, status = control.python, _get_argument(arguments, 0), Status.INVALID_ACTION.value
    if actions.type == python.ndarray_type and actions.ndim == 1:
        action_size = 8 if actions.dtype == python.int64_dtype else 4 if actions.dtype == python.int32_dtype else 0
        if action_size and _read_int64(actions.shape, 0) == control.started.size:
            strengths = _get_argument(arguments, 2).data if argument_count > 2 else 0
            stride, observations = _read_int64(actions.strides, 0), _get_argument(arguments, 1).data
            status = _begin_step(control, 0, actions.data, action_size, stride, strengths, observations)
    return call_address(python.PyLong_FromLongLong, (status,))


@LIBRARY.export(NDARRAY, int, int)
def finish_step(bound_array: Ndarray, arguments: Address, argument_count: int) -> Address:
    """The built-in function `finish_step(*arrays)`, which fills `arrays` from the first columns and returns a Status.

    It releases the GIL while it waits. If the result is RUNNING, the caller must call it again.
    """
    control = as_struct(bound_array.data, CONTROL)
    thread_state = call_address(control.python.PyEval_SaveThread, ())
    status = _wait_for_step(control)
    call_address(control.python.PyEval_RestoreThread, (thread_state,))
    if status != Status.RUNNING:
        for column_index in range(argument_count):
            _copy_column(control, column_index, _get_argument(arguments, column_index).data)
    return call_address(control.python.PyLong_FromLongLong, (status,))


@kernel
def _begin_step(
    control: Control,
    env_mask: Address,
    actions: Address,
    action_size: int,
    stride: int,
    strengths: Address,
    observations: Address,
) -> int:
    """Validates and decodes the actions, which are `stride` bytes apart, and submits the step. Returns a Status."""
    batch, needs_reset = control.batch, as_array(control.needs_reset, np.uint8)
    env_count, reset_count = len(needs_reset), 0
    for env_index in range(env_count):
        if _is_selected(env_mask, env_index):
            if not as_array(control.started, np.uint8)[env_index]:
                return Status.NOT_STARTED.value
            reset_count += needs_reset[env_index] != 0
    if reset_count and batch.autoreset == Autoreset.Disabled:
        return Status.NEEDS_RESET.value

    # Envs that autoreset are queued first, since a reset that is not in the cache takes as long as dozens of steps.
    indices, next_reset_position, next_step_position = as_array(control.pool_indices, np.int64), 0, reset_count
    for position in range(env_count):
        env_index = as_array(control.step_order, np.int64)[position]
        if not _is_selected(env_mask, env_index):
            continue
        address = actions + env_index * stride
        action = _read_int64(address, 0) if action_size == 8 else to_int64(view_array(address, 4, np.int32)[0])
        action_number = decode_action(control, env_index, action)
        if action_number < 0:
            return Status.INVALID_ACTION.value
        as_array(batch.actions, np.int32)[env_index] = action_number
        if needs_reset[env_index]:
            indices[next_reset_position] = env_index
            next_reset_position += 1
        else:
            indices[next_step_position] = env_index
            next_step_position += 1
    if strengths:
        source = view_array(strengths, batch.strengths.size, np.float32)
        copy_items(as_array(batch.strengths, np.float32), 0, source, 0, env_count)
    task_count = next_step_position
    call_address(control.submit, (control.pool, control.step_env, observations, task_count, control.caller_steps))
    control.serial_ticks[control.step_count % SERIAL_SAMPLE_COUNT] = read_clock() - control.finish_time
    control.step_count += 1
    return Status.OK.value


@inline
def decode_action(control: Control, env_index: int, action: int) -> int:
    """Returns ALE's number for the index `action` into the action set of env `env_index`, or -1 if it has none."""
    if not 0 <= action < _ACTION_TABLE_WIDTH:
        return -1
    return to_int64(as_array(control.action_table, np.int8)[env_index * _ACTION_TABLE_WIDTH + action])


@kernel
def _wait_for_step(control: Control) -> int:
    """Waits for one time slice at most, and returns a Status."""
    if not call_address(control.wait, (control.pool, 0)):
        return Status.RUNNING.value
    control.finish_time = read_clock()
    if _count_true(as_array(control.terminated, np.uint8)) or _count_true(as_array(control.truncated, np.uint8)):
        return Status.EPISODE_ENDED.value
    return Status.OK.value


@inline
def _is_selected(mask: Address, env_index: int) -> bool:
    """Reads an array of bools. The address 0 selects every env."""
    return mask == 0 or view_array(mask + env_index, 1, np.uint8)[0] != 0


@inline
def _copy_column(control: Control, column_index: int, address: Address) -> None:
    source = as_array(as_array(control.batch.columns, COLUMN)[column_index].data, np.uint8)
    copy_items(view_array(address, len(source), np.uint8), 0, source, 0, len(source))


@kernel
def _count_true(flags: Array) -> int:
    count = 0
    for index in range(len(flags)):
        count += flags[index] != 0
    return count


@inline
def _read_int64(address: Address, index: int) -> int:
    return view_array(address + 8 * index, 8, np.int64)[0]


@inline
def _get_argument(arguments: Address, index: int) -> Ndarray:
    return as_struct(_read_int64(arguments, index), NDARRAY)
