"""Finds the instructions in a ROM: those that a trace executed, probable code between them, and all that they reach.

A false positive only costs build time, and a false negative only costs speed.
"""

import collections
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vecatari.engines.native.codegen.interpreter import EXECUTED, JUMPED_TO
from vecatari.engines.native.codegen.opcodes import INSTRUCTIONS, Instruction
from vecatari.engines.native.codegen.operations import BRANCHES, INDIRECT_JUMPS
from vecatari.engines.native.codegen.rom import BankMap, Rom, compute_instruction_key, get_segment_index
from vecatari.hardware import tia_registers as tia
from vecatari.hardware.cartridges import SEGMENT_SIZE

# Games rarely use these. One that is not in the trace is assumed to be data after an always-taken branch.
_RARE_OPERATIONS = {
    "JAM",
    "BRK",
    "IGN",
    "SLO",
    "RLA",
    "SRE",
    "RRA",
    "SAX",
    "LAX",
    "DCP",
    "ISB",
    "ANC",
    "ASR",
    "ARR",
    "ANE",
}
_RARE_OPERATIONS |= {"LXA", "SBX", "SHA", "SHX", "SHY", "SHS", "LAS", "CLI", "RTI"}
_MIN_GUESSED_INSTRUCTIONS = 8  # Data rarely decodes to this many plausible instructions.


@dataclass
class ControlFlowGraph:
    """The instructions, and the number of direct predecessors of each, by key.

    `entries` has the keys that are reached through a dispatch, or that have no known predecessor.
    """

    instructions: dict[int, Instruction]
    predecessor_counts: collections.Counter[int]
    entries: set[int]


def get_instruction_key(bank_map: BankMap, address: int) -> int | None:
    """Returns the key of the instruction at `address`, or None if its slice is unknown in `bank_map`."""
    slice_index = bank_map[get_segment_index(address)]
    return None if slice_index is None else compute_instruction_key(slice_index, address)


def discover_code(rom: Rom, trace: np.ndarray) -> ControlFlowGraph:
    search = _CodeSearch(rom, set(np.flatnonzero(trace & EXECUTED).tolist()))
    for key in sorted(search.executed_keys):
        search.add_reachable_code(key)
    # The untraced targets of a jump table lie between known instructions, in slices that contain code.
    for start in sorted({key - key % SEGMENT_SIZE for key in search.instructions}):
        for key in range(start, start + SEGMENT_SIZE):
            if search.is_probable_code(key):
                search.add_reachable_code(key)
    entries = {
        key
        for key in search.instructions
        if not search.predecessor_counts[key]
        or key in search.dispatched_keys
        or trace[key] & JUMPED_TO
        or key & 0xFFFF in search.unresolved_targets
    }
    return ControlFlowGraph(search.instructions, search.predecessor_counts, entries)


class _CodeSearch:
    def __init__(self, rom: Rom, executed_keys: set[int]) -> None:
        self._rom, self.executed_keys = rom, executed_keys
        self.instructions: dict[int, Instruction] = {}
        self.predecessor_counts: collections.Counter[int] = collections.Counter()
        self.dispatched_keys: set[int] = set()
        self.unresolved_targets: set[int] = set()
        """Successor addresses whose slice is unknown at compile time."""
        self._covered_offsets: set[int] = set()  # The ROM offsets of the known instructions' bytes.

    def add_reachable_code(self, first_key: int) -> None:
        """Adds every instruction that is reachable from the instruction `first_key`."""
        rom = self._rom
        pending = [(first_key, rom.get_required_bank_map(first_key))]
        while pending:
            key, bank_map = pending.pop()
            decoded = None if key in self.instructions else self._decode_if_plausible(key)
            if decoded is None:
                continue
            self.instructions[key] = decoded[0]
            self._covered_offsets.update(_get_rom_offsets(key, decoded[0]))
            for next_bank_map, address, is_direct in _iterate_successors(rom, bank_map, key & 0xFFFF, *decoded):
                next_key = get_instruction_key(next_bank_map, address)
                if next_key is None:
                    self.unresolved_targets.add(address)
                else:
                    pending.append((next_key, next_bank_map))
                    if is_direct and get_instruction_key(rom.get_required_bank_map(key), address) == next_key:
                        self.predecessor_counts[next_key] += 1
                    else:
                        self.dispatched_keys.add(next_key)

    def is_probable_code(self, key: int) -> bool:
        """Returns whether `key` starts a long run of common instructions that ends at a jump or at known code.

        The run must not overlap the bytes of a known instruction.
        """
        instruction_count = 0
        while key not in self.instructions:
            decoded = self._decode_if_plausible(key)
            if decoded is None or not self._covered_offsets.isdisjoint(_get_rom_offsets(key, decoded[0])):
                return False
            key, instruction_count = key + decoded[0].length, instruction_count + 1
            if decoded[0].name in ("JMP", *INDIRECT_JUMPS):
                break
            if key % SEGMENT_SIZE < decoded[0].length:  # Any slice may be mapped to the next segment.
                break
        return instruction_count >= _MIN_GUESSED_INSTRUCTIONS

    def _decode_if_plausible(self, key: int) -> tuple[Instruction, int] | None:
        decoded = decode_instruction(self._rom, key)
        if (
            decoded is None
            or decoded[0].name == "JAM"
            or (decoded[0].name in _RARE_OPERATIONS and key not in self.executed_keys)
        ):
            return None
        return decoded


def _get_rom_offsets(key: int, instruction: Instruction) -> range:
    start = (key >> 16) * SEGMENT_SIZE + key % SEGMENT_SIZE
    return range(start, start + instruction.length)


def decode_instruction(rom: Rom, key: int) -> tuple[Instruction, int] | None:
    """Returns the instruction at `key` and its operand, or None unless all of its bytes are constant."""
    bank_map, address = rom.get_required_bank_map(key), key & 0xFFFF
    opcode = rom.read_constant_byte(bank_map, address)
    if opcode is None:
        return None
    operand = [rom.read_constant_byte(bank_map, address + offset) for offset in range(1, INSTRUCTIONS[opcode].length)]
    return None if None in operand else (INSTRUCTIONS[opcode], int.from_bytes(bytes(operand), "little"))  # type: ignore[arg-type]


def _iterate_successors(
    rom: Rom, bank_map: BankMap, address: int, instruction: Instruction, operand: int
) -> Iterator[tuple[BankMap, int, bool]]:
    """Yields each successor's bank map and address, and whether translated code reaches it without a dispatch."""
    name, next_address = instruction.name, address + instruction.length & 0xFFFF
    if name in BRANCHES:
        yield bank_map, next_address + (operand ^ 0x80) - 0x80 & 0xFFFF, True
    if name in ("JMP", "JSR"):
        yield bank_map, operand, True
    if name == "JSR":
        yield bank_map, next_address, False
    elif name != "JMP" and name not in INDIRECT_JUMPS:
        new_bank_map = rom.get_bank_map_after_access(bank_map, operand) if instruction.mode == "a" else None
        may_end_frame = instruction.mode in ("z", "a") and operand == tia.VSYNC and name.startswith("ST")
        yield new_bank_map or bank_map, next_address, not (new_bank_map or may_end_frame)
