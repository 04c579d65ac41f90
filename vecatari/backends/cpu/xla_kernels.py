"""Steps and resets a batch for an XLA program, without Python: it checks the handle and fills the program's buffers.

A handle is an int32 array with a row (env index, counter) for each env that a call acts on, in any order. Every other
buffer of the call has the same rows. A call that succeeds increments its envs' counters.

The operands are the session's ID in each row, the handle, and then, for a step, int32 actions and optional float32
strengths, or for a reset, int64 seeds and an optional bool mask. The results are the new handle, the observations, the
requested columns, and optionally the final observations.
"""

import enum
from typing import TypeAlias

import numpy as np

from vecatari.backends.cpu.batch_kernels import CONTROL, Control, Status, decode_action
from vecatari.episode.columns import COLUMN_COUNT
from vecatari.episode.results import COLUMN
from vecatari.episode.structs import NO_SEED
from vecatari.jit import inline, kernel, struct, to_int64, xla_ffi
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

MAX_OPERAND_COUNT, MAX_RESULT_COUNT = 4, COLUMN_COUNT + 3
MESSAGE_SIZE = 256
_TEMPLATE_SIZE = 200  # Leaves room for two numbers of 20 characters.
_PLACEHOLDER, _MINUS, _ZERO = b"%-0"


class Operation(enum.IntEnum):
    STEP = 0
    RESET = 1
    RESET_FROM_BASE_SEED = 2  # Each env adds its index to its row's seed.


class Error(enum.IntEnum):
    """Why a request is rejected. The values up to INVALID_SEED are faults in the operands."""

    NONE = 0
    INVALID_INDEX = 1
    DUPLICATE_INDEX = 2
    INVALID_ACTION = 3
    INVALID_CONTINUOUS_ACTION = 4
    INVALID_SEED = 5
    STALE_HANDLE = 6
    NOT_STARTED = 7
    NEEDS_RESET = 8
    ENGINE_FAILED = 9
    PYTHON_CALL = 10
    STEP_IN_FLIGHT = 11
    CLOSED = 12


MESSAGES = {
    Error.NONE: "",
    Error.INVALID_INDEX: "row % of the handle has env index %, which is out of range: pass rows of a handle from xla()",
    Error.DUPLICATE_INDEX: "the handle has env % twice: under vmap, reshape the handle and map over it too",
    Error.INVALID_ACTION: "action % for env % is out of range",
    Error.INVALID_CONTINUOUS_ACTION: (
        "the action for env % is out of range: the radius and the trigger are from 0 to 1, and the angle from -pi to pi"
    ),
    Error.INVALID_SEED: "seed % for env % is out of range: a seed is not negative, except -1 in an array for no seed",
    Error.STALE_HANDLE: (
        "the handle is stale for env %: it was used before, is of other envs, or Python has stepped the envs since. "
        "Use the handle that the latest call returned, or call xla() again"
    ),
    Error.NOT_STARTED: "env % has not been reset, or a call on it was interrupted: call reset() without a mask",
    Error.NEEDS_RESET: "env % has ended and autoreset is disabled: call reset() with a reset_mask",
    Error.ENGINE_FAILED: "the engine could not load the ROM of env %: call envs.reset() from Python to see the cause",
    Error.PYTHON_CALL: "a Python call on the envs is in progress: wait for the program's results before that call",
    Error.STEP_IN_FLIGHT: "the envs have a step in flight: call recv() first",
    Error.CLOSED: "the envs are closed",
}
"""Each % is replaced with a number."""
_TEMPLATES = np.array([MESSAGES[error] for error in Error], f"S{_TEMPLATE_SIZE}").view(np.uint8)

SESSION = struct(
    next=np.int64,  # The address of the next session of the process, or 0.
    id=ATOMIC,  # 0 while the session is unused.
    lock=np.int64,  # Held during each request.
    acquire_lock=np.int64,
    release_lock=np.int64,
    unavailable_reason=ATOMIC,  # An Error. Unless it is NONE, the remaining fields may refer to freed memory.
    control=np.int64,
    step_batch=np.int64,
    reset_batch=np.int64,
    observations=np.int64,  # The batch's own array, for a handle that does not hold all envs in order.
    clock_gettime=np.int64,  # 0 unless statistics are recorded.
    clock_id=np.int64,
    clock_offset=np.float64,  # From that clock to `time.perf_counter()`.
    is_float_column=(np.uint8, COLUMN_COUNT),
    # These have one item for each env.
    counters=BUFFER,  # int32
    initial_seeds=BUFFER,  # int64: for a first reset that has no seed.
    env_mask=BUFFER,  # bool: the envs of the current request. The other four hold its operands, in env order.
    actions=BUFFER,
    strengths=BUFFER,
    seeds=BUFFER,
    reset_mask=BUFFER,
)
"""The connection between programs and one batch. It is reused for later batches, since a request may be reading it."""
Session: TypeAlias = Struct

REQUEST = struct(
    first_session=np.int64,
    operation=np.int64,
    row_count=np.int64,
    column_mask=np.int64,  # Bit i requests the column COLUMN_NAMES[i].
    max_item_size=np.int64,  # 4 if the 64-bit columns are converted to 32 bits, or else 8.
)
Request: TypeAlias = Struct

LIBRARY = Library("xla")


@LIBRARY.export(xla_ffi.CALL_FRAME)
def handle_ffi_call(frame: xla_ffi.CallFrame) -> Address:
    """The FFI handler. The call's attribute is a REQUEST."""
    if xla_ffi.answer_metadata_query(frame):
        return 0
    operands, results = allocate_on_stack(MAX_OPERAND_COUNT, np.int64), allocate_on_stack(MAX_RESULT_COUNT, np.int64)
    xla_ffi.read_buffer_addresses(frame.operands, operands)
    xla_ffi.read_buffer_addresses(frame.results, results)
    message = allocate_on_stack(MESSAGE_SIZE, np.uint8)
    error = _run_request(as_struct(xla_ffi.get_attribute_address(frame), REQUEST), operands, results, message)
    if error == Error.NONE:
        return 0
    code = xla_ffi.INVALID_ARGUMENT if error <= Error.INVALID_SEED.value else xla_ffi.FAILED_PRECONDITION
    return xla_ffi.create_error(frame, code, get_address(message))


@LIBRARY.export(REQUEST, int, int, int)
def handle_host_call(request: Request, operands: Address, results: Address, message: Address) -> int:
    """Runs a request for a Python callback, and returns an Error, which `message` then describes.

    `operands` and `results` are arrays of MAX_OPERAND_COUNT and MAX_RESULT_COUNT addresses, padded with 0.
    """
    return _run_request(
        request,
        view_array(operands, 8 * MAX_OPERAND_COUNT, np.int64),
        view_array(results, 8 * MAX_RESULT_COUNT, np.int64),
        view_array(message, MESSAGE_SIZE, np.uint8),
    )


@LIBRARY.export(SESSION, int)
def block_requests(session: Session, reason: int) -> None:
    """Makes later requests fail with the Error `reason`, and waits for the one in progress."""
    atomic_swap(session.unavailable_reason, reason)
    _acquire_lock(session)
    call_address(session.release_lock, (session.lock,))


@LIBRARY.export(SESSION, int)
def unblock_requests(session: Session, remaining_reason: int) -> None:
    """Ends `block_requests`. Requests keep failing if the Error `remaining_reason` is not NONE."""
    atomic_swap(session.unavailable_reason, remaining_reason)


@inline
def _acquire_lock(session: Session) -> None:
    call_address(session.acquire_lock, (session.lock, np.int32(1)))


@kernel
def _run_request(request: Request, operands: Array, results: Array, message: Array) -> int:
    """Returns an Error. XLA may run requests for different envs on several threads, which the lock serializes."""
    session, session_id = as_struct(request.first_session, SESSION), view_array(operands[0], 4, np.int32)[0]
    while session.next and atomic_load(session.id) != session_id:
        session = as_struct(session.next, SESSION)
    if atomic_load(session.id) != session_id:
        return _report_error(message, Error.CLOSED.value, 0, 0)
    operands = operands[1:]
    handle = view_array(operands[0], 8 * request.row_count, np.int32)
    _acquire_lock(session)
    reason = atomic_load(session.unavailable_reason)
    error = _report_error(message, reason if atomic_load(session.id) == session_id else Error.CLOSED.value, 0, 0)
    if error == Error.NONE:
        error = _select_envs(session, handle, message)
    if error == Error.NONE:
        control = as_struct(session.control, CONTROL)
        observations = results[1] if _has_all_envs_in_order(session, handle) else session.observations
        if session.clock_gettime:
            control.batch.time = _read_time(session)
        if request.operation == Operation.STEP:
            error = _step_envs(session, handle, operands, observations, message)
        else:
            error = _reset_envs(session, handle, operands, observations, message, request.operation)
        if error == Error.NONE:
            _write_results(session, request, handle, observations, results)
    call_address(session.release_lock, (session.lock,))
    return error


@kernel
def _select_envs(session: Session, handle: Array, message: Array) -> int:
    """Validates `handle` and fills `session.env_mask`. Returns an Error."""
    counters, env_mask = as_array(session.counters, np.int32), as_array(session.env_mask, np.uint8)
    fill_bytes(env_mask, 0, len(env_mask), 0)
    for row in range(len(handle) // 2):
        env_index = _get_env_index(handle, row)
        if not 0 <= env_index < len(counters):
            return _report_error(message, Error.INVALID_INDEX.value, row, env_index)
        if env_mask[env_index]:
            return _report_error(message, Error.DUPLICATE_INDEX.value, env_index, 0)
        if handle[2 * row + 1] != counters[env_index]:
            return _report_error(message, Error.STALE_HANDLE.value, env_index, 0)
        env_mask[env_index] = True
    return Error.NONE.value


@kernel
def _step_envs(session: Session, handle: Array, operands: Array, observations: Address, message: Array) -> int:
    control, row_count = as_struct(session.control, CONTROL), len(handle) // 2
    actions, strengths = as_array(session.actions, np.int32), as_array(session.strengths, np.float32)
    for row in range(row_count):
        env_index = _get_env_index(handle, row)
        actions[env_index] = view_array(operands[1], 4 * row_count, np.int32)[row]
        if operands[2]:
            strengths[env_index] = view_array(operands[2], 4 * row_count, np.float32)[row]
    strengths_address = get_address(strengths) if operands[2] else 0
    arguments = session.control, session.env_mask.address, get_address(actions), strengths_address, observations
    status = call_address(session.step_batch, arguments)
    if status >= 0:
        return Error.NONE.value

    for row in range(row_count):  # Finds an env that caused the status.
        env_index = _get_env_index(handle, row)
        action = to_int64(actions[env_index])
        if status == Status.NEEDS_RESET and as_array(control.needs_reset, np.uint8)[env_index]:
            return _report_error(message, Error.NEEDS_RESET.value, env_index, 0)
        if status == Status.INVALID_ACTION and decode_action(control, env_index, action) < 0:
            if operands[2]:
                return _report_error(message, Error.INVALID_CONTINUOUS_ACTION.value, env_index, 0)
            return _report_error(message, Error.INVALID_ACTION.value, action, env_index)
    return _report_error(message, Error.NOT_STARTED.value, _find_unstarted_env(control, handle, 0), 0)


@kernel
def _reset_envs(
    session: Session, handle: Array, operands: Array, observations: Address, message: Array, operation: int
) -> int:
    control, row_count = as_struct(session.control, CONTROL), len(handle) // 2
    seeds, reset_mask = as_array(session.seeds, np.int64), as_array(session.reset_mask, np.uint8)
    has_base_seed = operation == Operation.RESET_FROM_BASE_SEED
    for row in range(row_count):
        env_index, seed = _get_env_index(handle, row), view_array(operands[1], 8 * row_count, np.int64)[row]
        reset_mask[env_index] = view_array(operands[2], row_count, np.uint8)[row] if operands[2] else 1
        seeds[env_index] = seed + env_index if has_base_seed else seed
        if reset_mask[env_index] and min(seed, seeds[env_index]) < (0 if has_base_seed else NO_SEED):
            return _report_error(message, Error.INVALID_SEED.value, seed, env_index)
        if seed == NO_SEED and not as_array(control.started, np.uint8)[env_index]:
            seeds[env_index] = as_array(session.initial_seeds, np.int64)[env_index]
    mask_address = get_address(reset_mask) if operands[2] else 0
    arguments = session.control, session.env_mask.address, mask_address, get_address(seeds), observations
    status = call_address(session.reset_batch, arguments)
    if status == Status.OK:
        return Error.NONE.value
    if status == Status.ENGINE_FAILED:
        return _report_error(message, Error.ENGINE_FAILED.value, _find_unstarted_env(control, handle, 0), 0)
    return _report_error(message, Error.NOT_STARTED.value, _find_unstarted_env(control, handle, operands[2]), 0)


@kernel
def _find_unstarted_env(control: Control, handle: Array, excluded_rows: Address) -> int:
    """Returns the first env of `handle` that is not started. `excluded_rows` is 0, or has a bool for each row."""
    for row in range(len(handle) // 2):
        is_excluded = excluded_rows != 0 and view_array(excluded_rows + row, 1, np.uint8)[0] != 0
        if not is_excluded and not as_array(control.started, np.uint8)[_get_env_index(handle, row)]:
            return _get_env_index(handle, row)
    return -1


@kernel
def _write_results(session: Session, request: Request, handle: Array, observations: Address, results: Array) -> None:
    control, counters = as_struct(session.control, CONTROL), as_array(session.counters, np.int32)
    result_index = 2
    for column_index in range(COLUMN_COUNT):
        if request.column_mask >> column_index & 1:
            column = as_array(control.batch.columns, COLUMN)[column_index]
            is_float = session.is_float_column[column_index]
            _gather_column(column, is_float, request.max_item_size, handle, results[result_index])
            result_index += 1

    new_handle, row_size = view_array(results[0], 4 * len(handle), np.int32), control.batch.observation_size
    final_observations = results[result_index]
    for row in range(request.row_count):
        env_index = _get_env_index(handle, row)
        counters[env_index] += 1
        new_handle[2 * row], new_handle[2 * row + 1] = env_index, counters[env_index]
        if observations != results[1]:
            _copy_row(results[1], row, observations, env_index, row_size)
        if not final_observations:
            continue
        if as_array(control.terminated, np.uint8)[env_index] or as_array(control.truncated, np.uint8)[env_index]:
            _copy_row(final_observations, row, control.batch.final_observations, env_index, row_size)
        else:
            fill_bytes(view_array(final_observations + row * row_size, row_size, np.uint8), 0, row_size, 0)


@kernel
def _gather_column(column: Struct, is_float: bool, max_item_size: int, handle: Array, target: Address) -> None:
    """Writes the items of `column` for the envs of `handle`, with 64-bit ones converted to `max_item_size`."""
    row_count = len(handle) // 2
    for row in range(row_count):
        env_index = _get_env_index(handle, row)
        if column.item_size != 8 or max_item_size == 8:
            _copy_row(target, row, column.data.address, env_index, column.item_size)
        elif is_float:
            view_array(target, 4 * row_count, np.float32)[row] = as_array(column.data, np.float64)[env_index]
        else:
            view_array(target, 4 * row_count, np.int32)[row] = as_array(column.data, np.int64)[env_index]


@inline
def _copy_row(target: Address, target_row: int, source: Address, source_row: int, row_size: int) -> None:
    source_bytes = view_array(source + source_row * row_size, row_size, np.uint8)
    copy_items(view_array(target + target_row * row_size, row_size, np.uint8), 0, source_bytes, 0, row_size)


@inline
def _get_env_index(handle: Array, row: int) -> int:
    return to_int64(handle[2 * row])


@inline
def _has_all_envs_in_order(session: Session, handle: Array) -> bool:
    in_order_count = 0
    for row in range(len(handle) // 2):
        in_order_count += _get_env_index(handle, row) == row
    return in_order_count == session.env_mask.size


@inline
def _read_time(session: Session) -> float:
    timespec = allocate_on_stack(2, np.int64)
    call_address(session.clock_gettime, (np.int32(session.clock_id), get_address(timespec)))
    return timespec[0] + timespec[1] * 1e-9 + session.clock_offset


@kernel
def _report_error(message: Array, error: int, first_number: int, second_number: int) -> int:
    """Writes the null-terminated message of `error` with the two numbers in its placeholders, and returns `error`."""
    length, template_index, number = 0, error * _TEMPLATE_SIZE, first_number
    while _TEMPLATES[template_index]:
        if _TEMPLATES[template_index] == _PLACEHOLDER:
            length, number = _write_decimal(message, length, number), second_number
        else:
            message[length] = _TEMPLATES[template_index]
            length += 1
        template_index += 1
    message[length] = 0
    return error


@kernel
def _write_decimal(message: Array, start: int, number: int) -> int:
    """Writes `number` from index `start`, and returns the index after its last digit."""
    if number < 0:
        message[start] = _MINUS
        start += 1
    magnitude, ten, end = np.uint64(abs(number)), np.uint64(10), start + 1
    remaining = magnitude // ten
    while remaining:
        remaining, end = remaining // ten, end + 1
    for index in range(end - 1, start - 1, -1):
        message[index], magnitude = _ZERO + to_int64(magnitude % ten), magnitude // ten
    return end
