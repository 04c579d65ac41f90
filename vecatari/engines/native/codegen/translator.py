"""Translates a ROM to machine code.

Each entry of the control flow graph starts a *fragment*, with the instructions that only that entry reaches. Paths that
meet again within the fragment are merged. A *join* that another fragment also reaches, or that starts a loop, starts a
fragment too.

A fragment starts with a guard, which checks that the frame can neither overrun nor reach the instruction limit inside
it, and otherwise passes its first instruction to the interpreter. The instructions therefore need no such checks.
"""

from collections import defaultdict

from vecatari.engines.native.codegen import regions
from vecatari.engines.native.codegen.discovery import ControlFlowGraph, get_instruction_key
from vecatari.engines.native.codegen.idle_loops import find_idle_loop
from vecatari.engines.native.codegen.interpreter import INTERPRET, RESUME
from vecatari.engines.native.codegen.ir import CodeBuilder, Value
from vecatari.engines.native.codegen.memory_access import Cpu
from vecatari.engines.native.codegen.module import Module
from vecatari.engines.native.codegen.regions import Fragment, Jump
from vecatari.engines.native.codegen.registers import MAX_INSTRUCTIONS, ONE_INSTRUCTION
from vecatari.engines.native.codegen.rom import Rom

FUNCTIONS = "vecatari_functions"
"""The symbol of an array of addresses: the interpreter's, and then each translated function's."""
KEYS = "vecatari_keys"
"""The symbol of an int32 array: the function count, and then each function's key."""

_MAX_PATH_INSTRUCTIONS = 64
# The stack pointers for which all of an instruction's stack accesses are in RAM. The interpreter handles others.
_RAM_STACK_RANGES = {"JSR": (0x81, 0xFF), "RTS": (0x80, 0xFD), "BRK": (0x82, 0xFF), "RTI": (0x80, 0xFC)}


def compile_rom(rom: Rom, graph: ControlFlowGraph) -> bytes:
    """Returns the object file with the translation of the instructions in `graph`."""
    module = Module()
    fragments = _emit_fragments(module, rom, graph)
    regions.define_functions(module, fragments)
    entry_keys = [fragment.key for fragment in fragments]
    module.declare_function(INTERPRET)
    module.declare_function(RESUME)
    functions = ", ".join(f"ptr @{name}" for name in (INTERPRET, *map(regions.format_function_name, entry_keys)))
    module.add_text(f"@{FUNCTIONS} = constant [{len(entry_keys) + 1} x ptr] [{functions}]")
    key_table = ", ".join(f"i32 {value}" for value in (len(entry_keys), *entry_keys))
    module.add_text(f"@{KEYS} = constant [{len(entry_keys) + 1} x i32] [{key_table}]")
    module.add_text(f"@rom = constant [{len(rom.image)} x i8] [{', '.join(f'i8 {byte}' for byte in rom.image)}]")
    return module.build_object_file({FUNCTIONS, KEYS})


def _emit_fragments(module: Module, rom: Rom, graph: ControlFlowGraph) -> list[Fragment]:
    """Returns a fragment for each entry of `graph` and for each key that a fragment jumps to."""
    fragments: dict[int, Fragment] = {}
    emitted_keys: set[int] = set()
    # A join is left over if only the interpreter, or a branch that is never taken, leads to it.
    joins = [key for key, count in graph.predecessor_counts.items() if count > 1 and key in graph.instructions]
    for root_key in (*sorted(graph.entries), *sorted(joins)):
        pending_keys = [root_key] if root_key in graph.entries or root_key not in emitted_keys else []
        while pending_keys:
            key = pending_keys.pop()
            if key not in fragments:
                graph.entries.add(key)
                emitter = _FragmentEmitter(module.create_code_builder(regions.format_prefix(key)), rom, graph)
                fragments[key] = emitter.emit_fragment(key)
                pending_keys += [jump.key for jump in fragments[key].jumps]
                emitted_keys |= emitter.emitted_keys
    return list(fragments.values())


class _FragmentEmitter:
    def __init__(self, code: CodeBuilder, rom: Rom, graph: ControlFlowGraph) -> None:
        self._code, self._rom, self._graph = code, rom, graph
        self.emitted_keys: set[int] = set()
        self._jumps: list[Jump] = []
        self._paths_by_join: defaultdict[int, list[tuple[Jump, Cpu]]] = defaultdict(list)
        """The paths that are suspended until all predecessors of their join are emitted."""
        self._max_instruction_count = 0
        self._last_tia_write_cycle = -1

    def emit_fragment(self, key: int) -> Fragment:
        code, bank_map = self._code, self._rom.get_required_bank_map(key)
        cpu = Cpu(code, key & 0xFFFF, self._rom, bank_map)
        if idle_loop := find_idle_loop(self._rom, key):
            idle_loop.skip_iterations(cpu)
        # After skipped iterations, the guard's result is valid for only one more iteration.
        self._emit_path(cpu, key, stop_at_branch=idle_loop is not None)
        for paths in self._paths_by_join.values():  # These joins have a predecessor outside the fragment.
            self._jumps += [jump for jump, _ in paths]
        body, code.lines = code.lines, []
        self._emit_guard(code, Cpu(code, key & 0xFFFF))
        return Fragment(key, [*code.lines, f"br label %{code.prefix}body", *body], self._jumps)

    def _emit_guard(self, code: CodeBuilder, cpu: Cpu) -> None:
        if self._last_tia_write_cycle >= 0:
            # An instruction takes at least two cycles, so a frame that has not overrun is below the instruction limit.
            last_write_cycle = cpu.unmasked_now + self._last_tia_write_cycle & 0xFFFFFFFF
            may_end_early = code.emit_less_than(last_write_cycle, cpu.load_field("video.overrun_cycle", bits=64)) ^ 1
        else:
            may_end_early = (
                code.emit_less_than(cpu.time, (MAX_INSTRUCTIONS - self._max_instruction_count) * ONE_INSTRUCTION) ^ 1
            )
        with code.emit_exit_if(may_end_early, unlikely=True):
            _emit_interpreter_jump(cpu)

    def _emit_path(self, cpu: Cpu, key: int, *, stop_at_branch: bool = False) -> None:
        """Emits the instruction `key`, and those after it up to the end of the path."""
        while True:
            self.emitted_keys.add(key)
            self._emit_stack_check(cpu, self._graph.instructions[key].name)
            cpu.fetch_byte()
            self._graph.instructions[key].emit_execution(cpu)
            self._max_instruction_count = max(self._max_instruction_count, cpu.instruction_count)
            self._last_tia_write_cycle = max(self._last_tia_write_cycle, cpu.last_tia_write_cycle)
            self._emit_dispatch_check(cpu)
            ends_fragment = stop_at_branch and cpu.branch is not None
            if cpu.branch:
                self._emit_branch(cpu, ends_fragment)
            successor = self._continue_or_jump(cpu, ends_fragment=ends_fragment)
            if successor is None:
                return
            cpu, key = successor

    def _emit_stack_check(self, cpu: Cpu, name: str) -> None:
        if name in _RAM_STACK_RANGES and isinstance(cpu.sp, Value):
            low, high = _RAM_STACK_RANGES[name]
            is_in_range = self._code.emit_less_than(cpu.sp - low & 0xFF, high - low + 1)
            if isinstance(is_in_range, Value):
                with self._code.emit_exit_if(is_in_range ^ 1, unlikely=True):
                    _emit_interpreter_jump(cpu.copy_state())
                cpu.assume_stack_range(low, high)

    def _emit_dispatch_check(self, cpu: Cpu) -> None:
        needs_dispatch, cpu.needs_dispatch = self._code.emit_nonzero(cpu.needs_dispatch), 0
        if isinstance(needs_dispatch, Value):
            with self._code.emit_exit_if(needs_dispatch, unlikely=True):
                branch_cpu = cpu.copy_state()
                branch_cpu.spill_registers()
                branch_cpu.emit_jump(f"@{RESUME}")

    def _emit_branch(self, cpu: Cpu, ends_fragment: bool) -> None:
        """Emits the pending branch, and leaves `cpu` at the successor that the caller continues with."""
        assert cpu.branch
        (taken, target, cycles), cpu.branch = cpu.branch, None
        if isinstance(taken, Value):
            with self._code.emit_exit_if(taken):
                branch_cpu = cpu.copy_state()
                branch_cpu.pc = target
                branch_cpu.add_cycles(cycles)
                if successor := self._continue_or_jump(branch_cpu, ends_fragment=ends_fragment):
                    self._emit_path(*successor)
        elif taken:
            cpu.pc = target
            cpu.add_cycles(cycles)

    def _continue_or_jump(self, cpu: Cpu, *, ends_fragment: bool) -> tuple[Cpu, int] | None:
        """Returns the CPU and the key with which the path continues, or ends the path and returns None."""
        graph = self._graph
        key = get_instruction_key(cpu.bank_map, cpu.pc) if isinstance(cpu.pc, int) else None
        if key is None or key not in graph.instructions:
            cpu.spill_registers()
            cpu.emit_dispatch()
            return None
        if key in graph.entries or ends_fragment or cpu.instruction_count >= _MAX_PATH_INSTRUCTIONS:
            self._jumps.append(self._suspend_path(cpu, key))
            return None
        if graph.predecessor_counts[key] == 1:
            return cpu, key
        paths = self._paths_by_join[key]
        paths.append((self._suspend_path(cpu, key), cpu))
        return (self._merge_paths(key), key) if len(paths) == graph.predecessor_counts[key] else None

    def _suspend_path(self, cpu: Cpu, key: int) -> Jump:
        arguments = cpu.get_arguments()  # It can emit code, which must precede the end of the block.
        return Jump(self._code.suspend_block(), key, arguments)

    def _merge_paths(self, key: int) -> Cpu:
        """Continues all paths to the join `key` as one, and returns its CPU."""
        paths = self._paths_by_join.pop(key)
        cpu = Cpu(self._code, key & 0xFFFF, self._rom, self._rom.get_required_bank_map(key))
        cpu.set_arguments(self._code.merge_blocks([(jump.label, jump.arguments) for jump, _ in paths]))
        cpu.max_cycles = max(path_cpu.max_cycles for _, path_cpu in paths)
        cpu.instruction_count = max(path_cpu.instruction_count for _, path_cpu in paths)
        return cpu


def _emit_interpreter_jump(cpu: Cpu) -> None:
    cpu.spill_registers()
    cpu.emit_jump(f"@{INTERPRET}")
