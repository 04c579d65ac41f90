"""Compiles Python kernels to machine code, and caches the compiled libraries on disk."""

from vecatari.jit import dependencies  # noqa: F401  Rejects an unsupported numba or llvmlite before their first use.
from vecatari.jit.decorators import inline, kernel, noinline, struct, to_int64

__all__ = ["inline", "kernel", "noinline", "struct", "to_int64"]
