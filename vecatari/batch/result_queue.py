"""The queue of envs whose results have yet to be received.

Positions only grow. A call reserves one for each env that it sends, and the envs fill them in the order of `push_env`.
Advancing `head` receives results, even those whose envs are still stepping, so that one call can send and receive.
"""

from typing import Any, TypeAlias

import numpy as np

from vecatari.jit import inline, struct
from vecatari.jit.intrinsics import ATOMIC, atomic_add, atomic_load, atomic_store, pause
from vecatari.jit.pointers import BUFFER, CACHE_LINE, Struct, allocate, as_array, describe_buffer

SLOT = struct(value=ATOMIC)
"""An env at a position, as `position * env_count + env_index`. Every slot and every position starts at -1."""

RESULT_QUEUE = struct(
    slots=BUFFER,  # A ring with one SLOT for each env.
    positions=BUFFER,  # int64: each env's latest position.
    head=np.int64,  # The first position that has not been received,
    tail=np.int64,  # that has not been reserved,
    leading_padding=(np.uint8, CACHE_LINE),
    next_position=ATOMIC,  # and that has not been filled.
    trailing_padding=(np.uint8, CACHE_LINE),
)
ResultQueue: TypeAlias = Struct

_RESERVED = 2**63 - 1


class QueueMemory:
    """Owns the arrays of `queue`, a view of one RESULT_QUEUE, and gives host code access to it between calls."""

    def __init__(self, queue: Any, env_count: int) -> None:
        self._queue = queue
        self._slots, self._positions = allocate(env_count, np.int64), allocate(env_count, np.int64)
        self._slots[:] = self._positions[:] = -1
        queue["slots"], queue["positions"] = describe_buffer(self._slots), describe_buffer(self._positions)

    def __len__(self) -> int:
        return int(self._queue["tail"][0] - self._queue["head"][0])

    def list_envs(self) -> np.ndarray:
        """Returns the pending envs in order. Those of a partial batch that are still stepping come last."""
        env_indices = np.flatnonzero(self._positions >= self._queue["head"][0])
        return env_indices[self._positions[env_indices].argsort(kind="stable")]

    def list_reserved_envs(self) -> np.ndarray:
        """Returns the envs whose `push_env` is outstanding."""
        return np.flatnonzero(self._positions == _RESERVED)

    def load_envs(self, env_indices: np.ndarray) -> None:
        """Fills a queue that has never been used."""
        positions = self._positions[env_indices] = np.arange(len(env_indices))
        self._slots[positions] = positions * len(self._slots) + env_indices
        self._queue["tail"] = self._queue["next_position"] = len(env_indices)


@inline
def reserve_position(queue: ResultQueue, env_index: int) -> None:
    as_array(queue.positions, np.int64)[env_index] = _RESERVED
    queue.tail += 1


@inline
def push_env(queue: ResultQueue, env_index: int) -> None:
    """Fills the next reserved position, and publishes the env's results. Any thread may call it."""
    slots, position = as_array(queue.slots, SLOT), atomic_add(queue.next_position, 1)
    as_array(queue.positions, np.int64)[env_index] = position
    atomic_store(slots[position % len(slots)].value, position * len(slots) + env_index)


@inline
def read_env(queue: ResultQueue, position: int) -> int:
    """Returns the env at `position`, whose `push_env` must have begun."""
    slots = as_array(queue.slots, SLOT)
    slot, first_value = slots[position % len(slots)], position * len(slots)
    while atomic_load(slot.value) < first_value:
        pause()
    return atomic_load(slot.value) - first_value


@inline
def is_pending(queue: ResultQueue, env_index: int) -> bool:
    return queue.tail > queue.head and as_array(queue.positions, np.int64)[env_index] >= queue.head
