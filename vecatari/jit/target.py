"""Describes the target processor, and runs LLVM to optimize IR, emit object files and load them.

`NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` select a target other than the host, as they do for numba.
"""

from typing import Any

import llvmlite.binding as llvm
from numba import config
from numba.core import codegen

from vecatari.jit.once import build_once
from vecatari.windows import adapt_triple

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

_numba_config = vars(config)
CPU: str = _numba_config["CPU_NAME"] or llvm.get_host_cpu_name()
# `NUMBA_CPU_NAME` implies a feature set, which must not be combined with the host's.
FEATURES: str = _numba_config["CPU_FEATURES"] or ("" if _numba_config["CPU_NAME"] else codegen.get_host_cpu_features())
TRIPLE = adapt_triple(llvm.get_process_triple())
BOUNDS_CHECKS = bool(_numba_config["BOUNDSCHECK"])
IDENTITY = f"{TRIPLE} {CPU} {FEATURES} LLVM {llvm.llvm_version_info} bounds {BOUNDS_CHECKS}"
# The loader creates no stubs for Mach-O on Arm, where a direct call reaches only 128 MiB. The large model calls every
# external function through the global offset table.
_CODE_MODEL = "large" if "apple" in TRIPLE else "small"


def has_feature(feature: str) -> bool:
    return f"+{feature}" in FEATURES.split(",")


def _create_target_machine(level: int = 2) -> Any:
    target = llvm.Target.from_triple(TRIPLE)
    return target.create_target_machine(CPU, FEATURES, opt=level, reloc="pic", codemodel=_CODE_MODEL, jit=True)


def optimize_module(module: Any, exports: set[str]) -> None:
    """Optimizes `module` as a whole program, in which only the symbols in `exports` stay visible."""
    builder = _prepare_module(module, exports)
    builder.getModulePassManager().run(module, builder)


def run_quick_passes(module: Any, exports: set[str]) -> None:
    """Like `optimize_module` with only the fast passes, for large generated code."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_instruction_combine_pass()
    passes.add_jump_threading_pass()
    passes.add_dead_store_elimination_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, _prepare_module(module, exports))


def _prepare_module(module: Any, exports: set[str]) -> Any:
    """Sets the target of `module`, internalizes every symbol not in `exports`, and returns a pass builder."""
    machine = _create_target_machine()
    module.triple, module.data_layout = TRIPLE, str(machine.target_data)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in exports:
            value.linkage = "internal"
    return llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))


def emit_object_file(module: Any, level: int = 2) -> bytes:
    """Returns `module` as an object file, generated at the optimization `level`."""
    # The loader puts its table of external functions, such as memcpy, in a writable page, but does not reserve one.
    module.link_in(llvm.parse_assembly("@vecatari_writable_page = global i64 1"))
    return _create_target_machine(level).emit_object(module)


@build_once
def load_object_file(object_file: bytes) -> Any:
    """Returns an LLVM execution engine that resolves the exports. The code is never unloaded."""
    empty_module = llvm.parse_assembly("")
    empty_module.triple = TRIPLE
    # llvmlite's memory manager keeps an object's sections within reach of each other's relative addresses.
    engine = llvm.create_mcjit_compiler(empty_module, _create_target_machine(), use_lmm=True)
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_file))
    engine.finalize_object()
    return engine
