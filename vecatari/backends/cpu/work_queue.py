"""The compiled side of the thread pool: one work queue for each thread, and the loops that the threads run.

Each queue serves a fixed range of envs, so that an env tends to stay in one core's cache. A thread empties its own
queue and then steals from the others. The design has no step whose cost grows with the whole pool:

- A task updates only the counters of its own queue.
- An idle worker polls one bit mask for each group of 16 queues, and never the queues themselves.
- A thread that starts working wakes two sleeping workers if tasks remain, so wake-ups spread as a tree.

An idle thread spins for a bounded time before it sleeps, and only while most of its recent waits were short.
"""

from typing import TypeAlias

import numpy as np

from vecatari.jit import inline, kernel, struct
from vecatari.jit.intrinsics import (
    ATOMIC,
    atomic_add,
    atomic_and,
    atomic_load,
    atomic_or,
    atomic_store,
    atomic_swap,
    call_address,
    compare_and_swap,
    count_trailing_zeros,
    pause,
    read_clock,
)
from vecatari.jit.library import Library
from vecatari.jit.pointers import BUFFER, CACHE_LINE, Address, Array, Struct, as_array, view_array

GROUP_SIZE = 16
_PADDING = (np.uint8, CACHE_LINE)

TASK = struct(job=np.int64, argument=np.int64, index=np.int64)

WAITER = struct(
    wake_lock=np.int64,  # A held lock. The thread sleeps by acquiring it, and another wakes it by releasing it.
    spin_credit=np.int64,  # Rises with short waits and falls with long ones. The thread spins while it is positive.
)
Waiter: TypeAlias = Struct

WORK_QUEUE = struct(
    head=ATOMIC,  # The number of tasks ever taken,
    tail=ATOMIC,  # submitted,
    finished=ATOMIC,  # and finished.
    awaited=ATOMIC,  # The value of `finished` at which to wake the caller.
    tasks=BUFFER,  # A ring of TASK structs, whose length is a power of two.
    staged_tail=np.int64,  # `tail` plus the tasks that the caller has written but not yet published.
    worker=WAITER,
    padding=(np.uint8, 2 * CACHE_LINE - 72),
)
WorkQueue: TypeAlias = Struct

GROUP = struct(nonempty=ATOMIC, sleeping=ATOMIC, padding=(np.uint8, 2 * CACHE_LINE - 16))
"""One bit for each of GROUP_SIZE queues and their workers."""

POOL = struct(
    queues=BUFFER,
    groups=BUFFER,
    size=np.int64,  # The indices of tasks are below it.
    context=np.int64,
    caller_participates=ATOMIC,  # The caller then serves queue 0, whose worker sleeps.
    stopping=ATOMIC,
    spin_ticks=np.int64,  # The longest spin, in ticks of `read_clock`.
    slice_ticks=np.int64,  # The longest that `wait` runs tasks before it returns to Python.
    acquire_lock=np.int64,
    release_lock=np.int64,
    padding=_PADDING,
    caller_sleeping=ATOMIC,
    caller=WAITER,
)
Pool: TypeAlias = Struct

SLICE_MICROSECONDS = 50_000
"""The caller returns to Python this often, so that signal handlers run."""
_FOREVER = -1
_WAKE_FAN_OUT = 2
_MAX_SPIN_CREDIT = 8
_LONG_WAIT_PENALTY = 3
_NONE = -1
_CANCEL_SLICE_COUNT = 5

LIBRARY = Library("workers")


@LIBRARY.export()
def get_ticks() -> int:
    return read_clock()


@LIBRARY.export(POOL, int, int, int, int, int)
def submit(pool: Pool, job: Address, argument: int, indices: Address, count: int, caller_participates: int) -> None:
    """Queues `job` for each of the `count` int64 values at `indices`."""
    queues = as_array(pool.queues, WORK_QUEUE)
    for position in range(count):
        index = view_array(indices, 8 * count, np.int64)[position]
        queue = queues[index * len(queues) // pool.size]
        tasks = as_array(queue.tasks, TASK)
        task = tasks[queue.staged_tail & (len(tasks) - 1)]
        task.job, task.argument, task.index = job, argument, index
        queue.staged_tail += 1
    _publish_tasks(pool, count, caller_participates)


@kernel
def _publish_tasks(pool: Pool, count: int, caller_participates: int) -> None:
    """Makes the `count` staged tasks visible, and starts the wake-up tree."""
    queues, groups = as_array(pool.queues, WORK_QUEUE), as_array(pool.groups, GROUP)
    if atomic_load(pool.caller_participates) != caller_participates:
        atomic_swap(pool.caller_participates, caller_participates)
    for group_index in range(len(groups)):
        first, mask = group_index * GROUP_SIZE, 0
        for queue_index in range(first, min(first + GROUP_SIZE, len(queues))):
            queue = queues[queue_index]
            if queue.staged_tail != atomic_load(queue.tail):
                atomic_store(queue.tail, queue.staged_tail)
                mask |= 1 << queue_index - first
        if mask:
            atomic_or(groups[group_index].nonempty, mask)
    for _ in range(min(_WAKE_FAN_OUT, count - caller_participates)):
        _wake_worker(pool, 0)


@LIBRARY.export(POOL, int)
def work(pool: Pool, worker_index: int) -> None:
    """The main loop of a worker thread. It returns after `stop`."""
    wake_count = _WAKE_FAN_OUT
    while not atomic_load(pool.stopping):
        queue_index = _find_work(pool, worker_index)
        if queue_index == _NONE:
            _wait_for_work(pool, worker_index)
            wake_count = _WAKE_FAN_OUT
        elif _run_task(pool, queue_index, worker_index, wake_count):
            wake_count = 0


@LIBRARY.export(POOL, int)
def wait(pool: Pool, max_unfinished: int) -> bool:
    """Returns True once at most `max_unfinished` tasks are unfinished, or False if the time slice ends before."""
    return _wait_for_one_slice(pool, max_unfinished)


@kernel
def _wait_for_one_slice(pool: Pool, max_unfinished: int) -> bool:
    """The caller of a stopped pool runs all tasks itself, as in an `atexit` callback."""
    if not (atomic_load(pool.caller_participates) or atomic_load(pool.stopping)):
        return _sleep_until_finished(pool, max_unfinished)
    start_time, thread_index = read_clock(), len(as_array(pool.queues, WORK_QUEUE))
    while True:
        if max_unfinished and _count_all_unfinished(pool) <= max_unfinished:
            return True
        queue_index = _find_nonempty_queue(pool, 0)
        if queue_index == _NONE:
            break
        _run_task(pool, queue_index, thread_index, 0)
        if read_clock() - start_time > pool.slice_ticks:
            return False
    if max_unfinished:
        return _sleep_until_finished(pool, max_unfinished)
    start_time = read_clock()
    finished = _spin_until_finished(pool, start_time) or _sleep_until_finished(pool, max_unfinished)
    _update_spin_credit(pool, pool.caller, start_time)
    return finished


@LIBRARY.export(POOL)
def cancel(pool: Pool) -> None:
    """Returns when no task is unfinished. It drops those that no thread has taken within a few time slices."""
    for _ in range(_CANCEL_SLICE_COUNT):
        if _wait_for_one_slice(pool, 0):
            return
    queues = as_array(pool.queues, WORK_QUEUE)
    for queue_index in range(len(queues)):
        queue = queues[queue_index]
        tail = atomic_load(queue.tail)
        atomic_add(queue.finished, tail - atomic_swap(queue.head, tail))
        _mark_empty(pool, queue_index)
    while not _wait_for_one_slice(pool, 0):
        pass


@LIBRARY.export(POOL)
def stop(pool: Pool) -> None:
    """Makes every worker return from `work` after its current task."""
    atomic_swap(pool.stopping, 1)
    queues, groups = as_array(pool.queues, WORK_QUEUE), as_array(pool.groups, GROUP)
    for index in range(len(queues)):
        _wake(pool, queues[index].worker, groups[index // GROUP_SIZE].sleeping, 1 << index % GROUP_SIZE)


@inline
def _find_work(pool: Pool, worker_index: int) -> int:
    """Returns the queue from which a worker should take a task, or _NONE."""
    if worker_index == 0 and atomic_load(pool.caller_participates):
        return _NONE
    return _find_nonempty_queue(pool, worker_index)


@kernel
def _find_nonempty_queue(pool: Pool, home_index: int) -> int:
    """Returns `home_index` if that queue has tasks, or else the next queue that has some, or _NONE."""
    groups = as_array(pool.groups, GROUP)
    group_index, home_bit = home_index // GROUP_SIZE, home_index % GROUP_SIZE
    for _ in range(len(groups)):
        mask = atomic_load(groups[group_index].nonempty)
        if mask:
            home = as_array(pool.queues, WORK_QUEUE)[home_index]
            if atomic_load(home.head) < atomic_load(home.tail):  # Its group's mask may not be published yet.
                return home_index
            return group_index * GROUP_SIZE + _next_bit(mask, home_bit)
        group_index = group_index + 1 if group_index + 1 < len(groups) else 0
    return _NONE


@inline
def _next_bit(mask: int, first_bit: int) -> int:
    """Returns the first set bit of `mask` from `first_bit` on, wrapping around."""
    upper_bits = mask >> first_bit << first_bit
    return count_trailing_zeros(upper_bits if upper_bits else mask)


@kernel
def _run_task(pool: Pool, queue_index: int, thread_index: int, wake_count: int) -> bool:
    """Takes a task, wakes up to `wake_count` workers for the others, and runs it. Returns False if none was left."""
    queue = as_array(pool.queues, WORK_QUEUE)[queue_index]
    tasks = as_array(queue.tasks, TASK)
    while True:
        head, tail = atomic_load(queue.head), atomic_load(queue.tail)
        if head >= tail:
            _mark_empty(pool, queue_index)
            return False
        task = tasks[head & (len(tasks) - 1)]
        job, argument, index = task.job, task.argument, task.index  # The slot can be reused once `head` passes it.
        if compare_and_swap(queue.head, head, head + 1) == head:
            break
    if head + 1 == tail:
        _mark_empty(pool, queue_index)
    for _ in range(wake_count):
        _wake_worker(pool, queue_index)

    call_address(job, (pool.context, index, argument, thread_index))
    if atomic_add(queue.finished, 1) + 1 == atomic_load(queue.awaited):
        _wake(pool, pool.caller, pool.caller_sleeping, 1)
    return True


@kernel
def _mark_empty(pool: Pool, queue_index: int) -> None:
    """Clears a queue's `nonempty` bit, and sets it again if the caller has submitted more in the meantime."""
    queue = as_array(pool.queues, WORK_QUEUE)[queue_index]
    nonempty, bit = as_array(pool.groups, GROUP)[queue_index // GROUP_SIZE].nonempty, 1 << queue_index % GROUP_SIZE
    atomic_and(nonempty, ~bit)
    if atomic_load(queue.head) < atomic_load(queue.tail):
        atomic_or(nonempty, bit)


@kernel
def _wake_worker(pool: Pool, home_index: int) -> None:
    """Wakes one sleeping worker if tasks are queued: one whose own queue has tasks, or failing that any other."""
    groups, fallback_index, has_tasks = as_array(pool.groups, GROUP), _NONE, False
    for offset in range(len(groups)):
        group_index = (home_index // GROUP_SIZE + offset) % len(groups)
        sleeping, nonempty = atomic_load(groups[group_index].sleeping), atomic_load(groups[group_index].nonempty)
        if group_index == 0:
            sleeping &= ~atomic_load(pool.caller_participates)
        has_tasks |= nonempty != 0
        while sleeping & nonempty:
            bit_index = _next_bit(sleeping & nonempty, home_index % GROUP_SIZE)
            if _wake_worker_at(pool, group_index * GROUP_SIZE + bit_index):
                return
            sleeping ^= 1 << bit_index
        if sleeping:
            fallback_index = group_index * GROUP_SIZE + count_trailing_zeros(sleeping)
    if has_tasks and fallback_index != _NONE:
        _wake_worker_at(pool, fallback_index)


@inline
def _wake_worker_at(pool: Pool, index: int) -> bool:
    sleeping = as_array(pool.groups, GROUP)[index // GROUP_SIZE].sleeping
    return _wake(pool, as_array(pool.queues, WORK_QUEUE)[index].worker, sleeping, 1 << index % GROUP_SIZE)


@kernel
def _wait_for_work(pool: Pool, worker_index: int) -> None:
    worker, start_time = as_array(pool.queues, WORK_QUEUE)[worker_index].worker, read_clock()
    is_replaced = worker_index == 0 and atomic_load(pool.caller_participates) != 0
    while not is_replaced and _may_spin(pool, worker, start_time) and not _has_reason_to_run(pool, worker_index):
        pause()
    if not _has_reason_to_run(pool, worker_index):
        sleeping = as_array(pool.groups, GROUP)[worker_index // GROUP_SIZE].sleeping
        bit = 1 << worker_index % GROUP_SIZE
        atomic_or(sleeping, bit)
        _sleep(pool, worker, sleeping, bit, 0 if _has_reason_to_run(pool, worker_index) else _FOREVER)
    _update_spin_credit(pool, worker, start_time)


@inline
def _has_reason_to_run(pool: Pool, worker_index: int) -> bool:
    return _find_work(pool, worker_index) != _NONE or atomic_load(pool.stopping) != 0


@inline
def _may_spin(pool: Pool, waiter: Waiter, start_time: int) -> bool:
    return waiter.spin_credit > 0 and 0 <= read_clock() - start_time < pool.spin_ticks


@inline
def _update_spin_credit(pool: Pool, waiter: Waiter, start_time: int) -> None:
    change = 1 if read_clock() - start_time < pool.spin_ticks else -_LONG_WAIT_PENALTY
    waiter.spin_credit = min(max(waiter.spin_credit + change, -_LONG_WAIT_PENALTY), _MAX_SPIN_CREDIT)


@inline
def _count_unfinished(queue: WorkQueue) -> int:
    return atomic_load(queue.tail) - atomic_load(queue.finished)


@inline
def _count_all_unfinished(pool: Pool) -> int:
    queues, count = as_array(pool.queues, WORK_QUEUE), 0
    for queue_index in range(len(queues)):
        count += _count_unfinished(queues[queue_index])
    return count


@kernel
def _spin_until_finished(pool: Pool, start_time: int) -> bool:
    """Returns whether all tasks finished before the caller had to stop spinning."""
    queues = as_array(pool.queues, WORK_QUEUE)
    for queue_index in range(len(queues)):
        while _count_unfinished(queues[queue_index]):
            if not _may_spin(pool, pool.caller, start_time):
                return False
            pause()
    return True


@kernel
def _sleep_until_finished(pool: Pool, max_unfinished: int) -> bool:
    """Returns True once at most `max_unfinished` tasks are unfinished, or False if the time slice ends before."""
    start_time = read_clock()
    while 0 <= read_clock() - start_time < pool.slice_ticks:
        if atomic_load(pool.caller_participates) and _find_nonempty_queue(pool, 0) != _NONE:
            return False  # A task was hidden for a moment by `_mark_empty`, and the caller must take it.
        atomic_swap(pool.caller_sleeping, 1)
        excess_count, is_armed = _arm_wake_up(pool, max_unfinished)
        _sleep(pool, pool.caller, pool.caller_sleeping, 1, SLICE_MICROSECONDS if is_armed else 0)
        if excess_count <= 0:
            return True
    return False


@kernel
def _arm_wake_up(pool: Pool, max_unfinished: int) -> tuple[int, bool]:
    """Sets `awaited` counts of which at least one is reached by the time that `max_unfinished` tasks remain.

    Returns how many tasks must still finish, and whether the caller may sleep until one of those counts is reached.
    """
    queues = as_array(pool.queues, WORK_QUEUE)
    unfinished_count = busy_queue_count = longest_count = longest_index = 0
    for queue_index in range(len(queues)):
        count = _count_unfinished(queues[queue_index])
        unfinished_count, busy_queue_count = unfinished_count + count, busy_queue_count + (count > 0)
        if count > longest_count:
            longest_count, longest_index = count, queue_index
    excess_count = unfinished_count - max_unfinished
    if excess_count <= 0:
        return excess_count, False
    if longest_count > max_unfinished:
        queue = queues[longest_index]
        atomic_swap(queue.awaited, atomic_load(queue.tail) - max_unfinished)
        return excess_count, _count_unfinished(queue) > max_unfinished

    # Some busy queue has to finish at least its equal share of the excess.
    share = (excess_count + busy_queue_count - 1) // busy_queue_count
    for queue_index in range(len(queues)):
        atomic_swap(queues[queue_index].awaited, atomic_load(queues[queue_index].finished) + share)
    for queue_index in range(len(queues)):
        unfinished_count -= _count_unfinished(queues[queue_index])
    return excess_count, unfinished_count == 0  # The shares hold only if no task finished while they were set.


@kernel
def _sleep(pool: Pool, waiter: Waiter, sleeping: Array, bit: int, timeout_microseconds: int) -> None:
    """Sleeps until `_wake` or the timeout.

    The thread has set its `bit` in `sleeping` and then checked its condition again, so no wake-up can be lost.
    """
    was_woken = np.int32(call_address(pool.acquire_lock, (waiter.wake_lock, timeout_microseconds, np.int32(0))))
    if not was_woken and not atomic_and(sleeping, ~bit) & bit:
        # Another thread cleared the bit and will release `wake_lock`; acquire it to consume that signal.
        call_address(pool.acquire_lock, (waiter.wake_lock, _FOREVER, np.int32(0)))


@kernel
def _wake(pool: Pool, waiter: Waiter, sleeping: Array, bit: int) -> bool:
    """Wakes the thread whose `bit` is set in `sleeping`. Returns False if it was not asleep."""
    if not (atomic_load(sleeping) & bit and atomic_and(sleeping, ~bit) & bit):
        return False
    call_address(pool.release_lock, (waiter.wake_lock,))
    return True
