"""Reads and edits the parts of ALE's state that its Python API does not expose."""

import struct

import ale_py
import numpy as np

CLOCKS_PER_LINE = 228
CPU_JAMMED = 2


class AleStateEditor:
    """ALE's serialized state: 32-bit integers, in sections that begin with a chip's name.

    It shares no code with the engine's parser, so that tests can check the game catalog's hardware facts against ALE.
    """

    def __init__(self, ale):
        self.data = bytearray(ale.cloneState().serialize())

    def _view_integers(self, offset, count):
        return np.frombuffer(self.data, "<i4", count, offset)

    def _view_section(self, name, count):
        label = struct.pack("<i", len(name)) + name.encode()
        return self._view_integers(self.data.index(label) + len(label), count)

    @property
    def cartridge(self):
        start = self.data.index(b"Cartridge")
        return self.data[start : start + self._view_integers(start - 4, 1)[0]].decode().removeprefix("Cartridge")

    @property
    def superchip(self):
        return self._view_section(f"Cartridge{self.cartridge}", 130)[2:]

    @property
    def displayed_lines(self):
        frame_start, display_start, display_end = self._view_section("TIA", 3)
        return (display_start - frame_start) // CLOCKS_PER_LINE, (display_end - frame_start) // CLOCKS_PER_LINE

    @property
    def left_paddle(self):
        return self._view_integers(0, 1)[0]

    def jam_cpu(self):
        self._view_section("M6502Low", 14)[-1] = CPU_JAMMED

    def clear_golf_rules(self):
        """Zeroes miniature_golf's five counters, which ALE serializes as booleans and deserializes as integers."""
        self._view_integers(len(self.data) - 8 * 4, 5)[:] = 0

    def to_ale_state(self):
        return ale_py.ALEState(bytes(self.data))
