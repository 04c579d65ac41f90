"""Compiles kernels to C functions, which Python and other libraries call.

Every export takes and returns 64-bit integers. An argument declared as a struct is passed as its address.
"""

import ctypes
import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from vecatari.jit import target
from vecatari.jit.build_job import Artifact, BuildJob
from vecatari.jit.cache import CacheEntry
from vecatari.jit.decorators import collect_modules, kernel, lower_kernel
from vecatari.jit.once import build_once, lazy_attribute
from vecatari.jit.scheduler import load_or_build

WORD = ir.IntType(64)

_LIBRARIES: dict[str, "Library"] = {}


class Library:
    """A set of exports that are compiled to one object file on first use.

    A compiler process finds the library by importing the module that created it, so create it at module level.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._module_name = sys._getframe(1).f_globals["__name__"]
        self._exports: dict[str, Export] = {}
        _LIBRARIES[name] = self

    def export(self, *arguments: np.dtype | type[int], constant: int | None = None) -> Callable[[Any], "Export"]:
        """Returns a decorator that exports a function whose parameter types are `arguments`.

        If `constant` is set, the export is specialized for that value of one more, final parameter.
        """

        def add_export(function: Callable[..., Any]) -> Export:
            export = Export(self, function, arguments, () if constant is None else (constant,))
            self._exports[export.symbol] = export
            return export

        return add_export

    def compute_cache_entry(self) -> CacheEntry:
        exports = [self._exports[symbol].get_definition() for symbol in sorted(self._exports)]
        return CacheEntry.from_sources(self._name, exports, Library.build, Export.emit_wrapper, kernel)

    @property
    @build_once
    def build_job(self) -> BuildJob:
        locate = functools.partial(_locate_build_job, self._module_name, self._name)
        return BuildJob(self.compute_cache_entry(), global_compiler_lock(self.build), locate)

    def get_artifact(self) -> Artifact:
        return load_or_build(self.build_job)

    def get_symbol_address(self, symbol: str) -> int:
        return target.load_object_file(self.get_artifact().object_file).get_function_address(symbol)

    def publish_symbols(self) -> None:
        """Registers the exports' symbols with LLVM, so that object files loaded later can link to them."""
        for symbol, export in self._exports.items():
            llvm.add_symbol(symbol, export.address)

    def build(self) -> bytes:
        """Compiles the object file, without using the cache."""
        context = cpu_target.target_context
        wrappers = context.create_module(self._name)
        kernels = [export.emit_wrapper(context, wrappers) for export in self._exports.values()]
        module = llvm.parse_assembly(str(wrappers))
        for kernel_module in collect_modules(kernels):
            module.link_in(kernel_module, preserve=True)
        target.optimize_module(module, set(self._exports))
        return target.emit_object_file(module)


def list_build_jobs() -> list[BuildJob]:
    """Returns the job of every library whose module has been imported."""
    return [library.build_job for library in _LIBRARIES.copy().values()]


def _locate_build_job(module_name: str, library_name: str) -> BuildJob:
    importlib.import_module(module_name)
    return _LIBRARIES[library_name].build_job


class Export:
    """A kernel exported as a C function. Calling it releases the GIL."""

    def __init__(
        self, library: Library, function: Callable[..., Any], arguments: tuple[Any, ...], constants: tuple[int, ...]
    ) -> None:
        self._library = library
        self._function = function
        self._arguments = arguments
        self._constants = constants
        self.symbol = "_".join(["vecatari", function.__name__, *(str(int(value)) for value in constants)])

    @lazy_attribute
    def address(self) -> int:
        return self._library.get_symbol_address(self.symbol)

    @lazy_attribute
    def call(self) -> Callable[..., int]:
        return get_c_function_type(len(self._arguments))(self.address)

    def get_definition(self) -> tuple[Any, ...]:
        return self.symbol, self._function, self._arguments, self._constants

    def get_fingerprint_source(self) -> tuple[Any, ...]:
        """Generated code links to an export by its symbol, so it does not depend on the kernel's body."""
        return self.symbol, self._arguments

    def emit_wrapper(self, context: Any, module: ir.Module) -> Any:
        """Adds the C function to `module`, and returns the kernel that it calls."""
        argument_types = tuple(
            numba.int64 if argument_type is int else numba.from_dtype(argument_type)
            for argument_type in self._arguments
        )
        lowered = lower_kernel(self._function, argument_types + (numba.int64,) * len(self._constants), "always")
        wrapper = ir.Function(module, ir.FunctionType(WORD, [WORD] * len(argument_types)), self.symbol)
        builder = ir.IRBuilder(wrapper.append_basic_block())
        arguments = [
            word if argument_type == numba.int64 else builder.inttoptr(word, context.get_value_type(argument_type))
            for word, argument_type in zip(wrapper.args, argument_types, strict=True)
        ]
        arguments += [WORD(int(value)) for value in self._constants]
        status, result = context.call_internal_no_propagate(builder, lowered.fndesc, lowered.signature, arguments)
        if target.BOUNDS_CHECKS:
            with builder.if_then(status.is_error):
                cgutils.printf(builder, f"{self.symbol} indexed out of bounds\n")
                builder.call(cgutils.get_or_insert_function(module, ir.FunctionType(ir.VoidType(), []), "abort"), [])
        return_type = lowered.signature.return_type
        builder.ret(WORD(0) if return_type == numba.none else context.cast(builder, result, return_type, numba.int64))
        return lowered


def get_c_function_type(argument_count: int) -> Any:
    """Returns the ctypes type of an export, which can also wrap a Python function as a callback."""
    return ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * argument_count)
