"""Runs the calls of an XLA program on a batch, without Python: it maps the program's buffers to the batch kernels.

A handle is an int32 array with a row (env index, counter) for each env. A request has these int32 operands:

1. The session's ID, in its first item.
2. The handle.
3. The indices of the envs to act on.
4. For each of them, an action, or the low and the high word of a seed.
5. For each of them, the bits of a float32 strength, or whether to reset it.

Its results are the next handle, the observations and the requested columns. A send returns no rows.
"""

import enum
from typing import TypeAlias

import numpy as np

from vecatari.batch import kernels
from vecatari.batch.control import CONTROL, Control, Delivery, Start, Status
from vecatari.batch.gather import SELECTOR, Conversion, gather_column, gather_observations
from vecatari.episode.seeds import NO_SEED, SEED
from vecatari.jit import kernel, struct, to_int64, xla_ffi
from vecatari.jit.intrinsics import ATOMIC, atomic_load, atomic_swap, call_address
from vecatari.jit.library import Library
from vecatari.jit.pointers import (
    BUFFER,
    Address,
    Array,
    Struct,
    allocate_on_stack,
    as_array,
    as_struct,
    copy_items,
    fill_bytes,
    get_address,
    view_array,
)
from vecatari.xla.errors import MESSAGE_SIZE, Error, format_message

MAX_COLUMN_COUNT = 64
_OPERAND_COUNT, _MAX_RESULT_COUNT = 5, 2 + MAX_COLUMN_COUNT


class Operation(enum.IntEnum):
    STEP = 0
    STEP_RETURNED = 1  # Steps the envs that the latest call returned, instead of those in the operand.
    SEND = 2
    RECEIVE = 3
    RESET = 4
    RESET_FROM_BASE_SEED = 5  # Each env adds its index to its seed.


SESSION = struct(
    next=np.int64,  # The address of the next session of the process, or 0.
    lock=np.int64,  # Held during each request.
    acquire_lock=np.int64,
    release_lock=np.int64,
    is_blocked=ATOMIC,  # Whether a Python call on the batch is in progress.
    id=ATOMIC,  # 0 while the session is unused, when the remaining fields refer to freed memory.
    control=np.int64,
    layout=np.int64,  # A hash of all that determines the shapes of a request's buffers.
    selectors=BUFFER,  # A SELECTOR for each column.
    seeds=BUFFER,  # A SEED for each row of the current request.
    counters=BUFFER,  # int32: each env's value in a valid handle, less the number of steps that Python has made.
    step_count=np.int64,  # The part of `control.step_count` that requests have made.
)
"""Connects programs to one batch. It is reused instead of freed, since a request may be reading it."""
Session: TypeAlias = Struct

REQUEST = struct(
    first_session=np.int64,
    layout=np.int64,
    operation=np.int64,
    start=np.int64,  # The Start of a reset.
    is_strict=np.int64,  # If False, the handle is returned unchanged.
    has_strengths=np.int64,
    handle_row_count=np.int64,
    env_count=np.int64,  # The length of the last three operands.
    row_count=np.int64,  # The length of the results after the handle.
    column_count=np.int64,
    columns=(np.uint8, (MAX_COLUMN_COUNT, 2)),  # The index of each column's selector, and a Conversion.
)
Request: TypeAlias = Struct

_SELECTOR_SIZE = SELECTOR.itemsize

LIBRARY = Library("xla")


@LIBRARY.export(xla_ffi.CALL_FRAME)
def handle_ffi_call(frame: xla_ffi.CallFrame) -> Address:
    """The FFI handler. The call's attribute is a REQUEST."""
    if xla_ffi.answer_metadata_query(frame):
        return 0
    operands, results = allocate_on_stack(_OPERAND_COUNT, np.int64), allocate_on_stack(_MAX_RESULT_COUNT, np.int64)
    xla_ffi.read_buffer_addresses(frame.operands, operands)
    xla_ffi.read_buffer_addresses(frame.results, results)
    message = allocate_on_stack(MESSAGE_SIZE, np.uint8)
    if _run_request(as_struct(xla_ffi.get_attribute_address(frame), REQUEST), operands, results, message):
        return 0
    return xla_ffi.create_error(frame, get_address(message))


@LIBRARY.export(REQUEST, int, int, int)
def handle_host_call(request: Request, operands: Address, results: Address, message: Address) -> bool:
    """Runs a request for a Python callback. `operands` and `results` are arrays of addresses."""
    return _run_request(
        request,
        view_array(operands, 8 * _OPERAND_COUNT, np.int64),
        view_array(results, 8 * _MAX_RESULT_COUNT, np.int64),
        view_array(message, MESSAGE_SIZE, np.uint8),
    )


@LIBRARY.export(SESSION, int)
def block_requests(session: Session, waits: int) -> bool:
    """Makes later requests fail. Returns whether none is in progress, for which it waits if `waits` is set."""
    atomic_swap(session.is_blocked, 1)
    if not np.int32(call_address(session.acquire_lock, (session.lock, np.int32(waits)))):
        return False
    call_address(session.release_lock, (session.lock,))
    return True


@kernel
def _run_request(request: Request, operands: Array, results: Array, message: Array) -> bool:
    """Returns False after it has written the `message` of an error. The lock serializes the threads of XLA."""
    session, session_id = as_struct(request.first_session, SESSION), view_array(operands[0], 4, np.int32)[0]
    while session.next and atomic_load(session.id) != session_id:
        session = as_struct(session.next, SESSION)
    status, values = Error.CLOSED.value, allocate_on_stack(3, np.int64)
    if session_id and atomic_load(session.id) == session_id:  # In a forked child, a closed session may be locked.
        call_address(session.acquire_lock, (session.lock, np.int32(1)))
        if atomic_load(session.id) != session_id:
            status = Error.CLOSED.value
        elif atomic_load(session.is_blocked):
            status = Error.PYTHON_CALL.value
        else:
            control = as_struct(session.control, CONTROL)
            status = _run_call(session, control, request, operands, results)
            copy_items(values, 0, control.error_values, 0, len(values))
        call_address(session.release_lock, (session.lock,))
    if status < 0:
        format_message(message, status, values)
    return status >= 0


@kernel
def _run_call(session: Session, control: Control, request: Request, operands: Array, results: Array) -> int:
    """Returns a Status or an Error if it is negative."""
    handle, size = view_array(operands[1], 8 * request.handle_row_count, np.int32), control.started.size
    if request.layout != session.layout:
        return Error.OTHER_LAYOUT.value
    if max(request.handle_row_count, request.env_count) > size:
        return kernels.reject(
            control, Error.TOO_MANY_ROWS.value, max(request.handle_row_count, request.env_count), size, 0
        )
    while control.is_running:  # Ctrl-C has interrupted a Python call.
        kernels.wait_for_rows(control)
    status = _validate_handle(session, control, handle) if request.is_strict else 0
    if status < 0:
        return status

    env_indices = view_array(operands[2], 4 * request.env_count, np.int32)
    is_direct = _load_env_indices(control, env_indices) and control.batch_size == size
    if request.operation >= Operation.RESET.value:
        status = _begin_reset(session, control, request, operands, results[1] if is_direct else 0)
    elif request.operation == Operation.RECEIVE:
        is_direct, status = False, _validate_row_count(control, request, 0)
        status = status if status < 0 else kernels.begin_receive(control)
    else:
        status = _begin_step(control, request, operands, results[1] if is_direct and request.row_count else 0)
        session.step_count += status >= 0
    if status >= 0 and request.row_count:
        status = _gather_results(session, control, request, env_indices, results, is_direct)
    if status >= 0:
        _write_handle(session, request, handle, view_array(results[0], 4 * len(handle), np.int32))
    return status


@kernel
def _validate_handle(session: Session, control: Control, handle: Array) -> int:
    for row in range(len(handle) // 2):
        as_array(control.env_indices, np.int64)[row] = handle[2 * row]
    status = kernels.validate_envs(control, len(handle) // 2, False)
    for row in range(len(handle) // 2 if status == 0 else 0):
        counter = as_array(session.counters, np.int32)[handle[2 * row]] + control.step_count - session.step_count
        if handle[2 * row + 1] != np.int32(counter):
            return kernels.reject(control, Error.STALE_HANDLE.value, to_int64(handle[2 * row]), 0, 0)
    return status


@kernel
def _write_handle(session: Session, request: Request, handle: Array, next_handle: Array) -> None:
    copy_items(next_handle, 0, handle, 0, len(handle))
    for row in range(len(handle) // 2 if request.is_strict else 0):
        as_array(session.counters, np.int32)[handle[2 * row]] += 1
        next_handle[2 * row + 1] += 1


@kernel
def _load_env_indices(control: Control, env_indices: Array) -> bool:
    """Fills `control.env_indices`, and returns whether they are all envs in order."""
    in_order_count = 0
    for row in range(len(env_indices)):
        as_array(control.env_indices, np.int64)[row] = env_indices[row]
        in_order_count += env_indices[row] == row
    return in_order_count == control.started.size


@kernel
def _validate_row_count(control: Control, request: Request, sent_count: int) -> int:
    """A program's results have a fixed length, which the pending results must fill after `sent_count` more."""
    pending_count = control.queue.tail - control.queue.head + sent_count
    if request.row_count and request.row_count != min(pending_count, control.batch_size):
        return kernels.reject(control, Error.WRONG_ROW_COUNT.value, request.row_count, pending_count, 0)
    return 0


@kernel
def _begin_step(control: Control, request: Request, operands: Array, direct_observations: Address) -> int:
    count = request.env_count
    if request.operation == Operation.STEP_RETURNED and kernels.select_default_envs(control) != count:
        return kernels.reject(control, Error.WRONG_ROW_COUNT.value, count, control.returned_count, 0)
    status = _validate_row_count(control, request, count)
    if status < 0:
        return status
    for row in range(count):
        as_array(control.action_indices, np.int64)[row] = view_array(operands[3], 4 * count, np.int32)[row]
    delivery = Delivery.QUEUE if request.operation == Operation.SEND else Delivery.QUEUE_AND_RECEIVE
    delivery = Delivery.DIRECT if direct_observations else delivery
    strengths = operands[4] if request.has_strengths else 0
    status = kernels.begin_step(control, delivery.value, count, strengths, direct_observations)
    if status == Status.INVALID_ACTION and request.has_strengths:
        return kernels.reject(control, Error.INVALID_CONTINUOUS_ACTION.value, control.error_values[1], 0, 0)
    return status


@kernel
def _begin_reset(
    session: Session, control: Control, request: Request, operands: Array, direct_observations: Address
) -> int:
    """Compacts `control.env_indices` to the rows that the mask selects, and starts those envs."""
    while not kernels.synchronize(control):
        pass
    status, count = kernels.validate_envs(control, request.env_count, False), 0
    env_indices, seeds = as_array(control.env_indices, np.int64), as_array(session.seeds, SEED)
    has_base_seed = request.operation == Operation.RESET_FROM_BASE_SEED
    for row in range(request.env_count if status == 0 else 0):
        env_index, seed = env_indices[row], view_array(operands[3], 8 * request.env_count, np.int64)[row]
        if view_array(operands[4], 4 * request.env_count, np.int32)[row]:
            env_indices[count], seeds[count].value = env_index, seed + env_index if has_base_seed else seed
            if min(seed, seeds[count].value) < (0 if has_base_seed else NO_SEED):
                return kernels.reject(control, Error.INVALID_SEED.value, seed, env_index, 0)
            count += 1
        elif not as_array(control.started, np.uint8)[env_index]:
            return kernels.reject(control, Status.NOT_STARTED.value, env_index, 0, 0)
    if status < 0:
        return status
    is_partial = control.batch_size < len(env_indices)
    if is_partial and control.returned_count != request.row_count and request.start != Start.NEW_GAME:
        return kernels.reject(control, Error.WRONG_ROW_COUNT.value, request.row_count, control.returned_count, 0)
    delivery = Delivery.REPEAT if is_partial else Delivery.DIRECT if direct_observations else Delivery.NONE
    observations = direct_observations if direct_observations else control.observations
    return kernels.begin_start(control, delivery.value, request.start, count, session.seeds.address, observations)


@kernel
def _gather_results(
    session: Session, control: Control, request: Request, env_indices: Array, results: Array, is_direct: bool
) -> int:
    status = kernels.wait_for_rows(control)
    while status == Status.RUNNING:
        status = kernels.wait_for_rows(control)
    if status < 0:
        return status
    rows = as_array(control.rows, np.int64)[: request.row_count]
    if request.operation >= Operation.RESET.value and control.batch_size == control.started.size:
        for row in range(len(rows)):  # A start selects all envs, and the request may have only some.
            rows[row] = env_indices[row]

    selector = as_struct(get_address(allocate_on_stack(_SELECTOR_SIZE, np.uint8)), SELECTOR)
    for index in range(request.column_count):
        column, target = as_array(session.selectors, SELECTOR)[request.columns[index, 0]], results[2 + index]
        selector.column, selector.item_size, selector.mask = column.column, column.item_size, column.mask
        selector.conversion = request.columns[index, 1]
        if selector.mask:
            size = len(rows) * (selector.item_size if selector.conversion == Conversion.none else 4)
            fill_bytes(view_array(target, size, np.uint8), 0, size, 0)
        gather_column(selector, rows, to_int64(is_direct), target)
    if not is_direct:
        gather_observations(control, rows, results[1])
    if request.operation == Operation.RECEIVE:
        kernels.finish_receive(control)
    return 0
