"""Defines the decorators for kernels: numba functions on structs and addresses, with no allocation and no GIL.

numba would optimize and assemble every function again for each of its transitive callers. Kernels are compiled only to
LLVM IR instead, and a `Library` optimizes and assembles the whole program once.
"""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import numba.extending
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, compiler, typed_passes, untyped_passes
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, type_callable

from vecatari.jit.once import build_once
from vecatari.jit.target import BOUNDS_CHECKS

intrinsic: Any = numba.extending.intrinsic
"""numba's decorator, typed as Any because its annotations count the typing context as an argument of every call."""

to_int64: Any = np.int64
"""Converts any integer to int64. numba's `int` keeps the type, and signed with unsigned would unify to a float."""


def kernel(function: Callable[..., Any], inlining: str | None = None) -> Any:
    """Lets other kernels call `function`. Python can still call it too, unless it uses an intrinsic."""

    @functools.wraps(function)  # numba binds the arguments of a call to this signature.
    def infer_signature(*argument_types: Any) -> Any:
        return lower_kernel(function, tuple(map(types.unliteral, argument_types)), inlining).signature

    def lower_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = lower_kernel(function, signature.args, inlining)
        context.add_linking_libs([result.library, *result.library.callees])
        if inlining == "never" and not BOUNDS_CHECKS:
            return _call_through_wrapper(context, builder, result, arguments)
        return context.call_internal(builder, result.fndesc, signature, arguments)

    type_callable(function)(lambda context: infer_signature)
    lower_builtin(function, types.VarArg(types.Any))(lower_call)
    vars(function)["inlining"] = inlining  # For the function's fingerprint.
    return function


def _call_through_wrapper(context: Any, builder: Any, result: Any, arguments: Any) -> Any:
    """Calls the kernel `result`, which cannot raise, through a function that returns its value in a register.

    numba's convention passes two more pointers into the caller's stack, which costs even the paths without the call.
    """
    packer, signature = context.get_arg_packer(result.signature.args), result.signature
    wrapper_type = ir.FunctionType(context.get_value_type(signature.return_type), packer.argument_types)
    wrapper = cgutils.get_or_insert_function(builder.module, wrapper_type, f"{result.fndesc.mangled_name}.noinline")
    if not wrapper.blocks:
        wrapper.linkage = "linkonce_odr"
        wrapper.attributes.add("noinline")
        body = ir.IRBuilder(wrapper.append_basic_block())
        wrapper_arguments = packer.from_arguments(body, wrapper.args)
        body.ret(context.call_internal_no_propagate(body, result.fndesc, signature, wrapper_arguments)[1])
    return builder.call(wrapper, packer.as_arguments(builder, arguments))


def inline(function: Callable[..., Any]) -> Any:
    """Like `kernel`, but always inlined. Use it where a call would cost more than the body."""
    return kernel(function, "always")


def noinline(function: Callable[..., Any]) -> Any:
    """Like `kernel`, but never inlined. Use it where inlining would cause register spills in the caller."""
    return kernel(function, "never")


def struct(**fields: Any) -> np.dtype:
    """Returns the dtype of an aligned C struct. Each of `fields` is a type, or a (type, shape) pair."""
    return np.dtype(list(fields.items()), align=True)


@build_once
def lower_kernel(function: Callable[..., Any], argument_types: tuple[Any, ...], inlining: str | None) -> Any:
    """Compiles `function` for `argument_types`. The `library` of numba's result holds unoptimized IR."""
    flags: Any = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_rewrites = True
    flags.nrt = False  # Reference counts on every access would cost several times the work itself.
    flags.error_model = "numpy"
    flags.boundscheck = BOUNDS_CHECKS
    flags.forceinline = inlining == "always" or (inlining == "never" and not BOUNDS_CHECKS)
    typing_context, target_context = cpu_target.typing_context, cpu_target.target_context
    library = _IrLibrary(target_context.codegen(), function.__name__)
    return compiler.compile_extra(
        typing_context, target_context, function, argument_types, None, flags, {}, library, _KernelCompiler
    )


def collect_modules(results: Iterable[Any]) -> list[Any]:
    """Returns the distinct LLVM modules of `results`, from `lower_kernel`, and of their callees."""
    libraries = dict.fromkeys(library for result in results for library in (result.library, *result.library.callees))
    for library in libraries:
        library._ensure_finalized()
    return [library._final_module for library in libraries]


class _KernelCompiler(compiler.CompilerBase):
    """numba's nopython pipeline, without the passes for features that kernels do not use."""

    def define_pipelines(self) -> list[Any]:
        unused_passes = {
            untyped_passes.WithLifting,
            untyped_passes.RewriteDynamicRaises,
            untyped_passes.InlineInlinables,
            untyped_passes.FindLiterallyCalls,
            untyped_passes.LiteralUnroll,
            untyped_passes.LiteralPropagationSubPipelinePass,
            typed_passes.InlineOverloads,
            typed_passes.IRLegalization,  # It inserts a `del` for each variable, which only reference counting needs.
            typed_passes.AnnotateTypes,
            typed_passes.DumpParforDiagnostics,
        }
        if not any(map(inspect.iscode, self.state.func_id.code.co_consts)):
            unused_passes |= {untyped_passes.InlineClosureLikes, untyped_passes.MakeFunctionToJitFunction}
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [item for item in pipeline.passes if item[0] not in unused_passes]
        pipeline.finalize()
        return [pipeline]


class _IrLibrary(codegen.JITCodeLibrary):
    """A numba code library that skips optimization and machine code generation."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.callees: dict[_IrLibrary, None] = {}
        """The direct and indirect callees, as an ordered set in which each follows one of its callers."""

    def add_linking_library(self, library: Any) -> None:
        """Records a kernel as a callee, where numba would copy it into every transitive caller."""
        if isinstance(library, _IrLibrary):
            self.callees[library] = None
        else:
            super().add_linking_library(library)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
