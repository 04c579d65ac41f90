"""Reuses the memory of observation arrays that the caller has released.

A large new array costs a page fault for every 4 KiB, and threads that fault at the same time contend in the kernel.
"""

import collections
import ctypes
import weakref
from typing import Any

import numpy as np

_MIN_POOLED_BYTES = 1 << 17  # `malloc` reuses smaller blocks by itself, and faster.


class ArrayPool:
    """Provides arrays like `template`, and keeps up to `max_free_count` released ones (any number if it is None)."""

    def __init__(self, template: np.ndarray, max_free_count: int | None = 2) -> None:
        self._shape, self._dtype = template.shape, template.dtype
        self._buffer_type = ctypes.c_char * template.nbytes if template.nbytes >= _MIN_POOLED_BYTES else None
        self._released: collections.deque[Any] = collections.deque(maxlen=max_free_count)

    def acquire(self) -> np.ndarray:
        """Returns an uninitialized array, whose memory is released once it and all views of it are gone."""
        array = self._released.pop().key if self._released else np.empty(self._shape, self._dtype)
        if self._buffer_type is None:
            return array
        # The base of `flat` is not an ndarray, so NumPy makes `flat` the base of every view.
        buffer: Any = self._buffer_type.from_buffer(array.data)
        flat = np.frombuffer(buffer, self._dtype)
        buffer.reference = weakref.KeyedRef(flat, self._released.append, array)
        return flat.reshape(self._shape)
