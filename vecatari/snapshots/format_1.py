"""Lists the fixed-size fields of a state: their paths in the env and console structs, their order, types and bounds.

These tables define version 1 of the byte format, which is little-endian and has no padding. A path is not stored, so it
may change when a struct field is renamed. Any other change needs a new format version, and a reader for this one.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vecatari.config.options import MAX_STACK
from vecatari.engines.native.controllers import PADDLE_MIN
from vecatari.hardware.actions import Action
from vecatari.hardware.constants import MAX_SCREEN_HEIGHT, SCREEN_WIDTH
from vecatari.hardware.tia_registers import CLOCKS_PER_LINE, CYCLES_PER_LINE


class Field(NamedTuple):
    path: str  # "env" or "console", then the names of the nested struct fields.
    format_code: str  # In the syntax of the `struct` module, with a repeat count for an array.
    bounds: tuple[float, float] | None = None  # Inclusive. None means that every value is safe.

    @property
    def size(self) -> int:
        return struct.calcsize(f"<{self.format_code}")

    @property
    def item_count(self) -> int:
        return int(self.format_code[:-1] or 1)


class Layout:
    """One engine's fields: those that `State.key` covers, then the counters, then the random number generators.

    `engine_key_fields` and `engine_rng_fields` are appended to the corresponding fields that all engines share.
    """

    def __init__(self, engine_key_fields: Sequence[Field], engine_rng_fields: Sequence[Field]) -> None:
        key_fields = [*_SHARED_KEY_FIELDS, *engine_key_fields]
        self.rng_fields = [*_SHARED_RNG_FIELDS, *engine_rng_fields]
        self.fields = [*key_fields, *_COUNTER_FIELDS, *self.rng_fields]
        self.key_size = sum(field.size for field in key_fields)
        self.dtype = np.dtype([(field.path, np.dtype(f"<{field.format_code}")) for field in self.fields])
        self.size = self.dtype.itemsize

        # One `unpack_from` call reads every value that has bounds, and skips the other fields as padding.
        format_codes = (field.format_code if field.bounds else f"{field.size}x" for field in self.fields)
        self._bounded_values = struct.Struct("<" + "".join(format_codes))
        self._value_fields = [field for field in self.fields if field.bounds for _ in range(field.item_count)]
        self._lower_bounds, self._upper_bounds = np.array([field.bounds for field in self._value_fields]).T

    def parse_fields(self, data: bytes) -> np.void:
        """Returns the fields at the start of `data`, indexed by path. Raises ValueError if one is out of bounds."""
        values = np.array(self._bounded_values.unpack_from(data), float)
        in_bounds = (self._lower_bounds <= values) & (values <= self._upper_bounds)
        if not in_bounds.all():
            index = in_bounds.argmin()
            field = self._value_fields[index]
            raise ValueError(f"{field.path} cannot be {values[index]:g}: its inclusive bounds are {field.bounds}")
        return np.frombuffer(data, self.dtype, 1)[0]


_BOOLEAN = (0, 1)
_ACTION_BOUNDS = (0, len(Action) - 1)
_STRENGTH_BOUNDS = (-64, 64)
_MAX_CYCLE = CYCLES_PER_LINE << 18  # The cycle counter is rebased below this value, even in a frame that never ends.

_SHARED_KEY_FIELDS = [
    Field("env.episode.score", "q", (-(2**62), 2**62)),
    Field("env.episode.lives", "i"),
    Field("env.episode.ended", "B", _BOOLEAN),
    Field("console.abi.ram", "256B"),
    Field("console.abi.lives", "i"),
    Field("console.abi.game_over", "i", _BOOLEAN),
    Field("console.abi.mode", "i"),
    Field("console.abi.difficulty", "i"),
]
_COUNTER_FIELDS = [
    Field("console.abi.episode_frame_number", "i", (0, 2**31 - 1)),
    Field("console.abi.frame_number", "q", (0, 2**62)),
    Field("env.stack.frame_count", "q", (1, MAX_STACK)),
]
_SHARED_RNG_FIELDS = [
    Field("env.rng.state_high", "Q"),
    Field("env.rng.state_low", "Q"),
    Field("env.rng.increment_high", "Q"),
    Field("env.rng.increment_low", "Q"),
    Field("env.rng.has_spare", "I", _BOOLEAN),
    Field("env.rng.spare", "I"),
]

NATIVE_KEY_FIELDS = [
    Field("console.machine.cpu.now", "i", (0, _MAX_CYCLE)),
    Field("console.machine.cpu.pc", "H"),
    Field("console.machine.cpu.a", "B"),
    Field("console.machine.cpu.x", "B"),
    Field("console.machine.cpu.y", "B"),
    Field("console.machine.cpu.sp", "B"),
    Field("console.machine.cpu.negative", "B", _BOOLEAN),
    Field("console.machine.cpu.overflow", "B", _BOOLEAN),
    Field("console.machine.cpu.decimal", "B", _BOOLEAN),
    Field("console.machine.cpu.interrupt", "B", _BOOLEAN),
    Field("console.machine.cpu.zero", "B", _BOOLEAN),
    Field("console.machine.cpu.carry", "B", _BOOLEAN),
    Field("console.machine.cpu.bus", "B"),
    Field("console.machine.cpu.jammed", "B", _BOOLEAN),
    Field("console.machine.bank_map", "4B"),
    Field("console.machine.riot.set_cycle", "i"),
    Field("console.machine.riot.expired_read_delay", "i"),
    Field("console.machine.riot.count", "B"),
    Field("console.machine.riot.shift", "B"),
    Field("console.machine.riot.port_a_direction", "B"),
    Field("console.machine.tia.registers", "64B"),
    Field("console.machine.tia.delayed_graphics", "2B"),
    Field("console.machine.tia.delayed_ball_enable", "B"),
    Field("console.machine.tia.positions", "5B", (0, SCREEN_WIDTH - 1)),
    Field("console.machine.tia.first_copy_hidden", "2B", _BOOLEAN),
    Field("console.machine.tia.playfield_reflected", "B", _BOOLEAN),
    Field("console.machine.tia.starfield_enabled", "B", _BOOLEAN),
    Field("console.machine.tia.starfield_phase", "B", (0, 3)),
    Field("console.machine.tia.starfield_shape", "B", (0, 3)),
    Field("console.machine.tia.color_loss", "B", _BOOLEAN),
    Field("console.machine.tia.partial_frame", "B", _BOOLEAN),
    Field("console.machine.tia.grayed", "B", _BOOLEAN),
    Field("console.machine.tia.collisions", "i", (0, 0xFFFF)),
    Field("console.machine.tia.beam", "i", (0, MAX_SCREEN_HEIGHT * CLOCKS_PER_LINE)),
    Field("console.machine.tia.hmove_blank_end", "i", (0, (MAX_SCREEN_HEIGHT + 1) * CLOCKS_PER_LINE)),
    Field("console.machine.tia.last_hmove_cycle", "i", (-_MAX_CYCLE, _MAX_CYCLE)),
    Field("console.machine.tia.vsync_end_cycle", "i", (0, 2**31 - 1)),
    Field("console.machine.tia.dump_release_cycle", "i", (-_MAX_CYCLE, _MAX_CYCLE)),
    Field("console.machine.tia.frame_start_cycle", "i", (0, CYCLES_PER_LINE - 1)),
    Field("console.machine.dpc.fraction", "d", (-1, 1)),
    Field("console.machine.dpc.music_time", "i"),
    Field("console.machine.dpc.counters", "8H", (0, 0x7FF)),
    Field("console.machine.dpc.tops", "8B"),
    Field("console.machine.dpc.bottoms", "8B"),
    Field("console.machine.dpc.flags", "8B"),
    Field("console.machine.dpc.music_enabled", "8B", _BOOLEAN),
    Field("console.machine.dpc.random", "B"),
    Field("console.machine.controllers.held_action", "i", _ACTION_BOUNDS),
    Field("console.machine.controllers.held_strength", "f", _STRENGTH_BOUNDS),
    Field("console.machine.controllers.paddle", "i", (PADDLE_MIN, 1_000_000)),
    Field("console.machine.rules", "12q"),
]
# The words of each MT19937 are rotated so that the next one to be drawn is first.
_NATIVE_RNG_FIELDS = [Field("console.sticky_rng.words", "624I"), Field("console.console_rng.words", "624I")]

_ALE_KEY_FIELDS = [
    Field("console.held_action", "i", _ACTION_BOUNDS),
    Field("console.held_strength", "f", _STRENGTH_BOUNDS),
    Field("console.rules", "12q"),
]

LAYOUTS = {"native": Layout(NATIVE_KEY_FIELDS, _NATIVE_RNG_FIELDS), "ale": Layout(_ALE_KEY_FIELDS, [])}
