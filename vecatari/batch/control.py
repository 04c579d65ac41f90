"""The struct that holds all state of a batch besides its envs, and the constants of the calls on it."""

import enum
from typing import TypeAlias

import numpy as np

from vecatari.batch.result_queue import RESULT_QUEUE
from vecatari.episode.structs import CONTEXT
from vecatari.jit import struct
from vecatari.jit.cpython import PYTHON_API
from vecatari.jit.pointers import BUFFER, Struct


class Delivery(enum.IntEnum):
    """What becomes of the results of a step or a start."""

    DIRECT = 0  # The call returns a row for every env, and the envs write their observations to the caller's array.
    QUEUE = 1  # They wait in the result queue.
    QUEUE_AND_RECEIVE = 2  # They join the result queue, and the call returns the first results in it.
    # Only a start can use these.
    REPEAT = 3  # The call returns the same envs as the previous call of a partial batch.
    NONE = 4  # They only update the columns.


class Start(enum.IntEnum):
    """How an env gets its next episode."""

    NEW_GAME = 0
    NEXT_EPISODE = 1  # An env without a seed continues its game if its episode has ended with only a lost life.
    NEXT_LIFE = 2  # An unfinished game continues as after a lost life. A deferred seed stays deferred.
    RESTORE = 3
    INITIALIZE_AND_RESTORE = 4  # An env that is not started gets a game first, for whatever its state does not hold.


class Threads(enum.IntEnum):
    """Which worker threads are running. Each member includes the ones before it."""

    NONE = 0
    FOREGROUND = 1  # Enough for a caller that runs tasks itself.
    BACKGROUND = 2


class Status(enum.IntEnum):
    """Why a call is rejected, which changes nothing, or has not finished."""

    RUNNING = -1  # Wait again.
    NEEDS_THREADS = -2
    UNSUPPORTED_ARGUMENT = -3  # Convert the arrays to int64.
    INVALID_INDEX = -4
    DUPLICATE_INDEX = -5
    INVALID_ACTION = -6
    NOT_STARTED = -7
    NEEDS_RESET = -8
    IN_FLIGHT = -9
    NOTHING_PENDING = -10
    ENGINE_FAILED = -11  # The call has finished, but some env could not load its ROM. That env keeps its seed.


MESSAGES = {
    Status.INVALID_INDEX: "env index {} is out of range: the indices are from 0 to {}",
    Status.DUPLICATE_INDEX: "the call names env {} more than once",
    Status.INVALID_ACTION: "action {} for env {} is out of range: actions are from 0 to {}",
    Status.NOT_STARTED: "env {} has no game yet: call reset() first",
    Status.NEEDS_RESET: "env {} has ended and autoreset is disabled: call reset() with a reset_mask",
    Status.IN_FLIGHT: "env {} has a step in flight: call recv() first",
    Status.NOTHING_PENDING: "recv() has nothing to return: call send() first",
    Status.ENGINE_FAILED: "the engine could not load a ROM",
}
"""The placeholders take the items of `CONTROL.error_values`."""

CONTROL = struct(
    context=CONTEXT,  # First, so that the address of a CONTROL is also the context of the episode jobs.
    queue=RESULT_QUEUE,
    # These have one item for each env.
    started=BUFFER,  # bool: whether it has been reset or restored.
    is_buffered=BUFFER,  # bool: whether its latest observation is in `observations`.
    seeds=BUFFER,  # SEED: the seed of its next reset.
    call_marks=BUFFER,  # int64: the latest `call_count` that named it.
    needs_reset=BUFFER,  # These three are result columns.
    ended=BUFFER,
    is_selected=BUFFER,
    action_table=BUFFER,  # int8: a row that maps an action's index to ALE's number, or to -1 if it is out of range.
    # These are lists of up to one int64 for each env.
    env_indices=BUFFER,  # The two inputs of a call, which its caller fills.
    action_indices=BUFFER,
    step_order=BUFFER,  # Every env, in the order in which a step of all envs queues them.
    task_indices=BUFFER,
    rows=BUFFER,  # The envs that the current call returns.
    returned=BUFFER,  # The envs that the latest call returned, on which a partial batch acts by default.
    returned_count=np.int64,
    step_count=np.int64,  # The number of calls that have stepped envs.
    # The current call.
    call_count=np.int64,
    row_count=np.int64,
    has_all_rows=np.int64,  # Whether `rows` is every env in order.
    queue_position=np.int64,  # Where `rows` starts in the result queue, or -1 if it is known already.
    max_unfinished=np.int64,  # The number of tasks that may outlast the call.
    is_running=np.int64,  # Whether it has changed the envs, and its tasks may be unfinished.
    is_cancelable=np.int64,  # Whether all unfinished tasks are its own.
    has_failed=np.int64,
    start=np.int64,  # A Start.
    restore_env=np.int64,  # The job that restores a state, and its argument.
    restore_argument=np.int64,
    error_values=(np.int64, 3),
    # Settings.
    batch_size=np.int64,
    observations=np.int64,  # The batch's own array.
    starts_on_step=np.int64,  # Whether a step resets an env that is not started, instead of being rejected.
    ignores_unused_actions=np.int64,  # Whether an env that a step resets may get an action that is out of range.
    records_time=np.int64,
    entropy=np.int64,  # An env that has neither a game nor a seed gets this seed plus its index.
    # The thread pool, which is 0 if the host runs the tasks elsewhere.
    pool=np.int64,
    threads=np.int64,  # A Threads.
    caller_thread_index=np.int64,
    caller_steps=np.int64,  # Whether the calling thread runs the tasks of a step itself,
    caller_starts=np.int64,  # those of a start,
    caller_sends=np.int64,  # and those of a partial batch's step.
    # The addresses of functions in work_queue.py, episode/kernels.py and jobs.py.
    submit=np.int64,
    wait=np.int64,
    cancel=np.int64,
    step_env=np.int64,
    reset_env=np.int64,
    observe_env=np.int64,
    write_row=np.int64,
    run_step=np.int64,
    run_queued_step=np.int64,
    run_start=np.int64,
    run_observe=np.int64,
    python=PYTHON_API,
)
Control: TypeAlias = Struct
