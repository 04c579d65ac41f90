"""Generates the interpreter, which runs any ROM: a function for each opcode, and a frame's entry and exit.

After each instruction it dispatches again, so it returns to translated code as soon as there is any.
"""

import functools
from typing import Any

import llvmlite.binding as llvm

from vecatari.engines.native.codegen.memory_access import Cpu
from vecatari.engines.native.codegen.module import ARGUMENT_REGISTERS, Module, format_call, load_module
from vecatari.engines.native.codegen.opcodes import INSTRUCTIONS, Instruction
from vecatari.engines.native.codegen.operations import INDIRECT_JUMPS
from vecatari.engines.native.codegen.registers import MAX_INSTRUCTIONS
from vecatari.jit.build_job import BuildJob
from vecatari.jit.cache import CacheEntry
from vecatari.jit.once import build_once
from vecatari.jit.scheduler import load_or_build

RUN = "vecatari_run"
"""The C function that runs a console until its frame ends or reaches the instruction limit."""
INTERPRET = "vecatari_interpret"
"""The function that runs one instruction, or exits if the frame has reached the instruction limit."""
RESUME = "vecatari_resume"
"""The function that dispatches on the stored program counter, or exits if the frame has ended."""

EXECUTED, JUMPED_TO = 1, 2
"""The trace flags of an instruction key: it was executed, and it was the target of an indirect jump."""


def compute_cache_entry() -> CacheEntry:
    return CacheEntry.from_sources("interpreter", _build_interpreter)


@build_once
def get_build_job() -> BuildJob:
    return BuildJob(compute_cache_entry(), _build_interpreter, get_build_job)


@build_once
def _load_interpreter() -> Any:
    engine = load_module(load_or_build(get_build_job()).object_file)
    for symbol in (INTERPRET, RESUME):
        llvm.add_symbol(symbol, engine.get_function_address(symbol))
    return engine


def get_symbol_address(symbol: str) -> int:
    return _load_interpreter().get_function_address(symbol)


def _build_interpreter() -> bytes:
    module = Module()
    function_names = {instruction: f"opcode_{opcode:02x}" for opcode, instruction in enumerate(INSTRUCTIONS)}
    emitters = {INTERPRET: _emit_opcode_dispatch, RESUME: _emit_resume, "leave": _emit_frame_exit}
    emitters |= {name: functools.partial(_emit_opcode, instruction) for instruction, name in function_names.items()}
    for name, emit_body in emitters.items():
        cpu = Cpu(module.create_code_builder())
        emit_body(cpu)
        module.define_function(name, cpu.code.lines)
    opcode_table = ", ".join(f"ptr @{function_names[instruction]}" for instruction in INSTRUCTIONS)
    module.add_text(f"@opcodes = constant [256 x ptr] [{opcode_table}]")
    entry_lines = _emit_frame_entry(Cpu(module.create_code_builder()))
    module.add_text("\n".join([f"define void @{RUN}(ptr %console) nounwind {{", *entry_lines, "}"]))
    return module.build_object_file({RUN, INTERPRET, RESUME})


def _emit_frame_entry(cpu: Cpu) -> list[str]:
    for name in ("a", "x", "y", "carry"):
        setattr(cpu, name, cpu.load_field(f"machine.cpu.{name}"))
    cpu.set_negative_and_zero(cpu.load_field("machine.cpu.negative"), cpu.load_field("machine.cpu.zero"))
    registers = [
        cpu.load_field("machine.cpu.now", bits=32),
        *(getattr(cpu, name) for name in list(ARGUMENT_REGISTERS)[1:]),
    ]
    return [*cpu.code.lines, format_call(f"@{RESUME}", registers), "ret void"]


def _emit_frame_exit(cpu: Cpu) -> None:
    for name in ("a", "x", "y", "carry", "negative", "zero"):
        cpu.store_field(f"machine.cpu.{name}", getattr(cpu, name))
    cpu.store_field("machine.cpu.now", cpu.now, bits=32)
    cpu.code.lines.append("ret void")


def _emit_resume(cpu: Cpu) -> None:
    with cpu.code.emit_exit_if(cpu.code.emit_equal(cpu.load_field("machine.tia.partial_frame"), 0), unlikely=True):
        cpu.emit_jump("@leave")
    cpu.emit_dispatch()


def _emit_opcode_dispatch(cpu: Cpu) -> None:
    with cpu.code.emit_exit_if(cpu.code.emit_less_than(MAX_INSTRUCTIONS - 1, cpu.time >> 32), unlikely=True):
        cpu.emit_jump("@leave")
    _emit_trace_update(cpu, EXECUTED)
    opcode = cpu.fetch_byte()
    cpu.spill_registers()
    cpu.emit_jump(cpu.code.emit_load_pointer("@opcodes", 8 * opcode))


def _emit_opcode(instruction: Instruction, cpu: Cpu) -> None:
    instruction.emit_execution(cpu)
    if cpu.branch:
        taken, target, cycles = cpu.branch
        cpu.pc = cpu.code.emit_select(taken, target, cpu.pc)
        cpu.add_cycles(cpu.code.emit_select(taken, cycles, 0))
    if instruction.name in INDIRECT_JUMPS:
        _emit_trace_update(cpu, JUMPED_TO)
    cpu.spill_registers()
    cpu.emit_jump("@leave" if instruction.name == "JAM" else f"@{RESUME}")


def _emit_trace_update(cpu: Cpu, flag: int) -> None:
    code = cpu.code

    def emit_flag_store() -> None:
        trace, key = code.emit_load_pointer(*cpu.locate_game_field("trace")), cpu.compute_key()
        code.emit_store(trace, key, code.emit_load(trace, key) | flag)

    code.emit_if_any(
        [code.emit_nonzero(code.emit_load(*cpu.locate_game_field("trace"), 64))], emit_flag_store, unlikely=True
    )
