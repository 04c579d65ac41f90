"""Assembles the translator's fragments into LLVM functions.

The fragments of a loop form a *region*, which is one function. A jump within it is a branch, and so needs no prologue
or epilogue. Every fragment can also be entered through a function of its own name.
"""

from collections import defaultdict
from dataclasses import dataclass

from vecatari.engines.native.codegen.ir import Operand, format_phi
from vecatari.engines.native.codegen.module import ARGUMENT_REGISTERS, Module, format_call
from vecatari.engines.native.codegen.registers import RegisterFile

_MAX_LOOP_BYTES = 400  # A longer jump backward is probably the main loop, whose region would compile slowly.


@dataclass(frozen=True)
class Jump:
    """An empty block `label` that must continue at the fragment `key`, with `arguments` as ARGUMENT_REGISTERS."""

    label: str
    key: int
    arguments: list[Operand]


@dataclass(frozen=True)
class Fragment:
    """The IR of the code from one instruction up to its `jumps`. Its names start with `format_prefix(key)`."""

    key: int
    lines: list[str]
    jumps: list[Jump]


def format_function_name(key: int) -> str:
    return f"at_{key:05x}"


def format_prefix(key: int) -> str:
    return f"k{key:x}."


def define_functions(module: Module, fragments: list[Fragment]) -> None:
    """Defines a function for each of `fragments`, which must include the target of every jump."""
    for region in _find_regions(fragments):
        if len(region) == 1:
            module.define_function(format_function_name(region[0].key), _emit_region(module, region))
            continue
        region_name = f"region_{region[0].key:05x}"
        module.define_function(region_name, _emit_region(module, region))
        for fragment in region:
            registers = RegisterFile(module.create_code_builder(), fragment.key & 0xFFFF)
            registers.spill_registers()
            registers.emit_jump(f"@{region_name}")
            module.define_function(format_function_name(fragment.key), registers.code.lines)


def _find_regions(fragments: list[Fragment]) -> list[list[Fragment]]:
    """Groups the fragments that lie between the two ends of a short jump backward."""
    loop_ends: dict[int, int] = {}
    for fragment in fragments:
        for jump in fragment.jumps:
            if fragment.key - jump.key <= _MAX_LOOP_BYTES:
                loop_ends[jump.key] = max(loop_ends.get(jump.key, 0), fragment.key)
    regions: list[list[Fragment]] = []
    region_end = -1
    for fragment in sorted(fragments, key=lambda fragment: fragment.key):
        if fragment.key > region_end or fragment.key >> 16 != regions[-1][0].key >> 16:
            regions.append([])
        regions[-1].append(fragment)
        region_end = max(region_end, loop_ends.get(fragment.key, 0))
    return regions


def _emit_region(module: Module, region: list[Fragment]) -> list[str]:
    """Returns the body of the function for `region`. The stored program counter selects its first fragment."""
    registers = RegisterFile(module.create_code_builder())
    entry_jumps = [Jump(f"enter{fragment.key:x}", fragment.key, registers.get_arguments()) for fragment in region]
    cases = " ".join(f"i64 {jump.key & 0xFFFF}, label %{jump.label}" for jump in entry_jumps[1:])
    lines = [*registers.code.lines, f"switch i64 {registers.pc}, label %{entry_jumps[0].label} [{cases}]"]

    keys, jumps_by_key = {fragment.key for fragment in region}, defaultdict(list)
    for jump in (*entry_jumps, *(jump for fragment in region for jump in fragment.jumps)):
        jumps_by_key[jump.key].append(jump)
        lines.append(f"{jump.label}:")
        if jump.key in keys:
            lines.append(f"br label %{format_prefix(jump.key)}entry")
        else:
            lines += ["musttail " + format_call(f"@{format_function_name(jump.key)}", jump.arguments), "ret void"]
    for fragment in region:
        prefix = format_prefix(fragment.key)
        lines.append(f"{prefix}entry:")
        for index, name in enumerate(ARGUMENT_REGISTERS):
            phi = format_phi((jump.label, jump.arguments[index]) for jump in jumps_by_key[fragment.key])
            lines.append(f"%{prefix}{name} = {phi}")
        lines += fragment.lines
    return lines
