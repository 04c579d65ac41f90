"""The errors of a request, whose messages are formatted without Python."""

import enum

import numpy as np

from vecatari.batch.control import MESSAGES, Status
from vecatari.jit import kernel, to_int64
from vecatari.jit.pointers import Array

MESSAGE_SIZE = 320
_TEMPLATE_SIZE = MESSAGE_SIZE - 3 * 20  # Leaves room for three numbers.
_PLACEHOLDER, _MINUS, _ZERO = b"{-0"


class Error(enum.IntEnum):
    """Why a request is rejected, besides the members of Status."""

    CLOSED = min(Status) - 1
    PYTHON_CALL = CLOSED - 1
    OTHER_LAYOUT = CLOSED - 2
    TOO_MANY_ROWS = CLOSED - 3
    STALE_HANDLE = CLOSED - 4
    WRONG_ROW_COUNT = CLOSED - 5
    INVALID_SEED = CLOSED - 6
    INVALID_CONTINUOUS_ACTION = CLOSED - 7


_MESSAGES: dict[int, str] = MESSAGES | {
    Status.NEEDS_THREADS: "the envs' threads have stopped: call xla() again",
    Status.ENGINE_FAILED: "the engine could not load a ROM: call reset() from Python to see the cause",
    Error.CLOSED: "the envs are closed",
    Error.PYTHON_CALL: "a Python call on the envs is in progress: wait for the program's results before that call",
    Error.OTHER_LAYOUT: "the handle is of envs with other shapes or options than those of the function",
    Error.TOO_MANY_ROWS: "the call has {} rows for {} envs: under vmap, reshape the handle and map over it too",
    Error.STALE_HANDLE: (
        "the handle is stale for env {}: it was used before, is of other envs, or Python has stepped the envs since. "
        "Use the handle that the latest call returned, or call xla() again"
    ),
    Error.WRONG_ROW_COUNT: "the call returns {} rows, so it needs that many envs in flight, found {}",
    Error.INVALID_SEED: "seed {} for env {} is out of range: a seed is not negative, except -1 in an array for no seed",
    Error.INVALID_CONTINUOUS_ACTION: (
        "the action for env {} is out of range: radius and trigger are from 0 to 1, and the angle from -pi to pi"
    ),
}
_TEMPLATES = np.array([_MESSAGES.get(-index, "") for index in range(1 - min(Error))], f"S{_TEMPLATE_SIZE}").view(
    np.uint8
)


@kernel
def format_message(message: Array, status: int, values: Array) -> None:
    """Writes the null-terminated message of `status`, with `values` in its placeholders."""
    length, template_index, value_index = 0, -status * _TEMPLATE_SIZE, 0
    while _TEMPLATES[template_index]:
        if _TEMPLATES[template_index] == _PLACEHOLDER:
            length = _write_decimal(message, length, values[value_index])
            template_index, value_index = template_index + 2, value_index + 1
        else:
            message[length] = _TEMPLATES[template_index]
            template_index, length = template_index + 1, length + 1
    message[length] = 0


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
