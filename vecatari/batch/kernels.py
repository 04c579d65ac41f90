"""The calls on a batch, in compiled code that needs no GIL. Python and XLA programs both run these.

A `begin_` function validates a call, and then makes all of its changes to the CONTROL and submits all of its tasks. It
returns the number of rows that the call will return, or a Status if it has changed nothing. `wait_for_rows` then waits
until those rows can be gathered. Whoever finds a call unfinished, such as a signal handler, can wait for it too.
"""

import numpy as np

from vecatari.batch.control import Control, Delivery, Start, Status, Threads
from vecatari.batch.result_queue import is_pending, push_env, read_env, reserve_position
from vecatari.episode.seeds import NO_SEED, SEED
from vecatari.episode.structs import Autoreset
from vecatari.hardware.actions import Action
from vecatari.jit import inline, kernel, to_int64
from vecatari.jit.cpython import read_perf_counter
from vecatari.jit.intrinsics import call_address
from vecatari.jit.pointers import Address, Array, as_array, copy_items, fill_bytes, view_array

_ACTION_TABLE_WIDTH = len(Action)
_SEED_SIZE = SEED.itemsize


@kernel
def select_default_envs(control: Control) -> int:
    """Fills `control.env_indices` with the envs that the latest call returned, and returns their number."""
    indices = as_array(control.env_indices, np.int64)
    copy_items(indices, 0, as_array(control.returned, np.int64), 0, control.returned_count)
    return control.returned_count


@kernel
def begin_step(control: Control, delivery: int, count: int, strengths: Address, observations: Address) -> int:
    """Steps the first `count` of `control.env_indices`, with the same items of `control.action_indices`.

    Args:
        control: The batch.
        delivery: A Delivery. DIRECT requires all envs in order, and no `batch_size`.
        count: The number of envs.
        strengths: The address of `count` float32 values, or 0 if the actions are not continuous.
        observations: For DIRECT, the address of an array with a row for each env.
    """
    status = validate_envs(control, count, True)
    if status < 0:
        return status
    env_indices, started = as_array(control.env_indices, np.int64), as_array(control.started, np.uint8)
    needs_reset, unstarted_count, reset_count = as_array(control.needs_reset, np.uint8), 0, 0
    for row in range(count):
        env_index, action_index = env_indices[row], as_array(control.action_indices, np.int64)[row]
        if not (started[env_index] or control.starts_on_step):
            return reject(control, Status.NOT_STARTED.value, env_index, 0, 0)
        action = _decode_action(control, env_index, action_index)
        if action < 0 and not (control.ignores_unused_actions and (needs_reset[env_index] or not started[env_index])):
            max_index = _count_actions(control, env_index) - 1
            return reject(control, Status.INVALID_ACTION.value, action_index, env_index, max_index)
        if needs_reset[env_index] and control.context.autoreset == Autoreset.Disabled:
            return reject(control, Status.NEEDS_RESET.value, env_index, 0, 0)
        as_array(control.context.actions, np.int32)[env_index] = action
        if strengths:
            as_array(control.context.strengths, np.float32)[env_index] = view_array(strengths, 4 * count, np.float32)[
                row
            ]
        unstarted_count += not started[env_index]
        reset_count += needs_reset[env_index] != 0

    # For a single background task of a caller that participates, no worker would be woken.
    participates = control.caller_sends and count > 1 if _is_partial(control) else delivery != Delivery.QUEUE
    participates = participates and (control.caller_starts if unstarted_count else control.caller_steps)
    if not _has_threads(control, participates):
        return Status.NEEDS_THREADS.value

    control.step_count += 1
    is_direct = delivery == Delivery.DIRECT
    _order_tasks(control, as_array(control.step_order, np.int64) if is_direct else env_indices, count, reset_count)
    for row in range(0 if is_direct else count):
        reserve_position(control.queue, env_indices[row])
        if not _is_partial(control):
            push_env(control.queue, env_indices[row])
    # A partial batch writes each observation only when it is gathered, which saves a copy.
    target = observations if is_direct else 0 if _is_partial(control) else control.observations
    _submit(control, control.run_queued_step if _is_partial(control) else control.run_step, target, count, participates)
    if delivery == Delivery.QUEUE:
        return 0
    control.is_running, control.is_cancelable = True, is_direct
    return _select_returned_rows(control) if is_direct else _receive_rows(control)


@kernel
def begin_start(control: Control, delivery: int, start: int, count: int, seeds: Address, observations: Address) -> int:
    """Resets or restores the first `count` of `control.env_indices`. `synchronize` must have returned True.

    New games or states for all envs discard the pending results, and turn REPEAT into QUEUE_AND_RECEIVE. The column
    "is_selected" marks the envs that the call starts.

    Args:
        control: The batch.
        delivery: A Delivery. DIRECT requires that the batch has no `batch_size`.
        start: A Start.
        count: The number of envs.
        seeds: The address of `count` SEED structs, which replace the deferred seeds unless they are NO_SEED, or 0.
        observations: The address of an array with a row for each env, which is the batch's own unless it is DIRECT.
    """
    env_indices, is_selected = as_array(control.env_indices, np.int64), as_array(control.is_selected, np.uint8)
    is_whole = count == len(env_indices) and start != Start.NEXT_EPISODE and start != Start.NEXT_LIFE
    if is_whole and delivery == Delivery.REPEAT:
        delivery = Delivery.QUEUE_AND_RECEIVE.value
    status = validate_envs(control, count, not is_whole)
    if status == 0 and not is_whole and (delivery == Delivery.DIRECT or delivery == Delivery.REPEAT):
        status = _validate_other_envs(control, start < Start.RESTORE.value)
    if status < 0:
        return status
    if not _has_threads(control, control.caller_starts):
        return Status.NEEDS_THREADS.value

    queue, control.start = control.queue, start
    if is_whole:
        queue.head = queue.tail
    fill_bytes(is_selected, 0, len(is_selected), 0)
    for row in range(count):
        is_selected[env_indices[row]] = True
        if seeds and view_array(seeds + row * _SEED_SIZE, 8, np.int64)[0] != NO_SEED:
            source = view_array(seeds + row * _SEED_SIZE, _SEED_SIZE, np.uint8)
            copy_items(as_array(control.seeds, np.uint8), env_indices[row] * _SEED_SIZE, source, 0, _SEED_SIZE)
        if delivery == Delivery.QUEUE or delivery == Delivery.QUEUE_AND_RECEIVE:
            reserve_position(queue, env_indices[row])
            push_env(queue, env_indices[row])
    copy_items(as_array(control.task_indices, np.int64), 0, env_indices, 0, count)
    _submit(control, control.run_start, observations, count, control.caller_starts)
    if delivery == Delivery.DIRECT:
        _observe_other_envs(control, observations)

    row_count = _receive_rows(control) if delivery == Delivery.QUEUE_AND_RECEIVE else _select_returned_rows(control)
    control.is_running, control.is_cancelable, control.max_unfinished = True, True, 0
    return row_count


@kernel
def begin_receive(control: Control) -> int:
    """Selects the next pending results, which stay pending until `finish_receive`."""
    status = validate_envs(control, 0, False)
    if status == 0 and control.queue.tail == control.queue.head:
        return Status.NOTHING_PENDING.value
    return status if status < 0 else _select_pending_rows(control)


@kernel
def finish_receive(control: Control) -> None:
    control.queue.head += control.row_count
    _record_returned_rows(control)


@kernel
def wait_for_rows(control: Control) -> int:
    """Waits for one time slice at most. Returns the number of rows that end an episode, or a Status."""
    if control.pool and not call_address(control.wait, (control.pool, control.max_unfinished)):
        return Status.RUNNING.value
    _resolve_rows(control)
    if control.has_failed:
        control.has_failed = False
        return Status.ENGINE_FAILED.value
    rows, ended, ended_count = as_array(control.rows, np.int64), as_array(control.ended, np.uint8), 0
    for row in range(control.row_count):
        ended_count += ended[rows[row]]
    return ended_count


@kernel
def synchronize(control: Control) -> bool:
    """Waits for one time slice at most, and returns whether all tasks have finished. Pending results stay pending."""
    if control.pool and not call_address(control.wait, (control.pool, 0)):
        return False
    if control.is_running:
        _resolve_rows(control)
    return True


@kernel
def cancel_call(control: Control) -> None:
    """Ends the tasks of an interrupted call that may use its caller's memory. Background steps continue."""
    if control.is_running and control.is_cancelable and control.pool:
        call_address(control.cancel, (control.pool,))
        _resolve_rows(control)


@kernel
def validate_envs(control: Control, count: int, rejects_pending: bool) -> int:
    """Returns 0 if a call on the first `count` of `control.env_indices` can begin, and marks those envs."""
    if control.threads == Threads.NONE:
        return Status.NEEDS_THREADS.value
    if control.is_running:
        return Status.RUNNING.value
    call_marks = as_array(control.call_marks, np.int64)
    control.call_count += 1
    for row in range(count):
        env_index = as_array(control.env_indices, np.int64)[row]
        if not 0 <= env_index < len(call_marks):
            return reject(control, Status.INVALID_INDEX.value, env_index, len(call_marks) - 1, 0)
        if call_marks[env_index] == control.call_count:
            return reject(control, Status.DUPLICATE_INDEX.value, env_index, 0, 0)
        if rejects_pending and is_pending(control.queue, env_index):
            return reject(control, Status.IN_FLIGHT.value, env_index, 0, 0)
        call_marks[env_index] = control.call_count
    return 0


@kernel
def _validate_other_envs(control: Control, requires_games: bool) -> int:
    """Returns 0 if a start can return the same envs as the previous call, including those that it does not start."""
    started, call_marks = as_array(control.started, np.uint8), as_array(control.call_marks, np.int64)
    for env_index in range(len(started) if requires_games else 0):
        if not started[env_index] and call_marks[env_index] != control.call_count:
            return reject(control, Status.NOT_STARTED.value, env_index, 0, 0)
    for row in range(control.returned_count):
        env_index = as_array(control.returned, np.int64)[row]
        if is_pending(control.queue, env_index):
            return reject(control, Status.IN_FLIGHT.value, env_index, 0, 0)
    return 0


@kernel
def _observe_other_envs(control: Control, observations: Address) -> None:
    """Submits a task for each env that is not selected, unless `observations` holds its observation already."""
    is_selected, is_buffered = as_array(control.is_selected, np.uint8), as_array(control.is_buffered, np.uint8)
    task_count = 0
    for env_index in range(len(is_selected)):
        if not is_selected[env_index] and not (is_buffered[env_index] and observations == control.observations):
            as_array(control.task_indices, np.int64)[task_count] = env_index
            task_count += 1
    _submit(control, control.run_observe, observations, task_count, control.caller_starts)


@kernel
def _order_tasks(control: Control, env_indices: Array, count: int, reset_count: int) -> None:
    """Puts the `reset_count` envs that autoreset first, since an uncached reset takes as long as dozens of steps."""
    task_indices, next_reset_position, next_step_position = as_array(control.task_indices, np.int64), 0, reset_count
    for row in range(count):
        if as_array(control.needs_reset, np.uint8)[env_indices[row]]:
            task_indices[next_reset_position] = env_indices[row]
            next_reset_position += 1
        else:
            task_indices[next_step_position] = env_indices[row]
            next_step_position += 1


@kernel
def _submit(control: Control, job: Address, observations: Address, count: int, participates: int) -> None:
    if control.records_time:
        control.context.time = read_perf_counter(control.python)
    if control.pool:
        task_indices = control.task_indices.address
        call_address(control.submit, (control.pool, job, observations, task_indices, count, to_int64(participates)))


@kernel
def _select_returned_rows(control: Control) -> int:
    control.row_count, control.has_all_rows = control.returned_count, not _is_partial(control)
    control.queue_position, control.max_unfinished = -1, 0
    copy_items(as_array(control.rows, np.int64), 0, as_array(control.returned, np.int64), 0, control.row_count)
    return control.row_count


@kernel
def _select_pending_rows(control: Control) -> int:
    pending_count = control.queue.tail - control.queue.head
    control.row_count, control.queue_position = min(pending_count, control.batch_size), control.queue.head
    control.has_all_rows, control.max_unfinished = False, pending_count - control.row_count
    return control.row_count


@inline
def _receive_rows(control: Control) -> int:
    control.queue.head += _select_pending_rows(control)
    return control.row_count


@kernel
def _resolve_rows(control: Control) -> None:
    """Fills `control.rows`, once those envs have finished, and ends a running call."""
    for row in range(control.row_count if control.queue_position >= 0 else 0):
        as_array(control.rows, np.int64)[row] = read_env(control.queue, control.queue_position + row)
    if control.is_running:
        _record_returned_rows(control)
        control.is_running = False


@inline
def _record_returned_rows(control: Control) -> None:
    if _is_partial(control):
        control.returned_count = control.row_count
        copy_items(as_array(control.returned, np.int64), 0, as_array(control.rows, np.int64), 0, control.row_count)


@inline
def _is_partial(control: Control) -> bool:
    return control.batch_size < control.started.size


@inline
def _has_threads(control: Control, participates: int) -> bool:
    return participates != 0 or control.threads == Threads.BACKGROUND


@inline
def _decode_action(control: Control, env_index: int, action_index: int) -> int:
    """Returns ALE's number for `action_index` in the action set of env `env_index`, or -1 if it is out of range."""
    if not 0 <= action_index < _ACTION_TABLE_WIDTH:
        return -1
    return to_int64(as_array(control.action_table, np.int8)[env_index * _ACTION_TABLE_WIDTH + action_index])


@kernel
def _count_actions(control: Control, env_index: int) -> int:
    count = 0
    while _decode_action(control, env_index, count) >= 0:
        count += 1
    return count


@inline
def reject(control: Control, status: int, first_value: int, second_value: int, third_value: int) -> int:
    control.error_values[0], control.error_values[1], control.error_values[2] = first_value, second_value, third_value
    return status
