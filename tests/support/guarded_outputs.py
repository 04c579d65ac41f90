"""Adds guard bytes to the arrays that envs return, which the package allocates with plain NumPy for speed."""

import types

import numpy as np

from vecatari.backends.cpu import batch
from vecatari.batch import array_pool, outputs
from vecatari.jit.pointers import allocate
from vecatari.preprocessing import rgb
from vecatari.wrappers import preprocess

_UNINITIALIZED_BYTE = 0x5A


class _GuardedNumpy:
    """A replacement for a module's `np` whose allocation functions add guard bytes."""

    def __getattr__(self, name):
        setattr(self, name, getattr(np, name))
        return getattr(np, name)

    def zeros(self, shape, dtype=float):
        return np.zeros(shape, dtype) if np.dtype(dtype).kind not in "biuf" else allocate(shape, dtype)

    def empty(self, shape, dtype=float):
        """Fills the array with a nonzero byte, because zeros would hide a byte that no kernel writes."""
        array = allocate(shape, dtype)
        array.reshape(-1).view(np.uint8).fill(_UNINITIALIZED_BYTE)
        return array

    def zeros_like(self, array):
        return self.zeros(array.shape, array.dtype)

    def empty_like(self, array):
        return self.empty(array.shape, array.dtype)


def guard_outputs(monkeypatch):
    for module in (array_pool, outputs, preprocess):
        monkeypatch.setattr(module, "np", _GuardedNumpy())
    # The kernel in rgb.py must be compiled with the real `np`, so only this function gets other globals.
    monkeypatch.setattr(
        batch, "convert_to_rgb", types.FunctionType(rgb.convert_to_rgb.__code__, vars(rgb) | {"np": _GuardedNumpy()})
    )
