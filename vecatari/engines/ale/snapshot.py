"""Parses, edits and validates ALE's serialized state.

It consists of 32-bit integers and length-prefixed strings, in sections that are named after the chips. ALE reads array
lengths, bank indices and positions from these bytes without checking them.
"""

import copy
import re
import struct
from collections.abc import Callable

import ale_py
import numpy as np

from vecatari.engines.ale import extended_layout, rng_text, symbols
from vecatari.engines.ale.extended_layout import encode_string
from vecatari.games.roms import get_rom_path
from vecatari.games.spec import GameSpec
from vecatari.hardware import mt19937
from vecatari.hardware.cartridges import CARTRIDGE_LAYOUTS, Cartridge, is_valid_bank_map
from vecatari.hardware.constants import RAM_SIZE, SCREEN_WIDTH
from vecatari.hardware.tia_registers import CLOCKS_PER_LINE
from vecatari.jit.dependencies import format_version_advice
from vecatari.jit.once import build_once

TRUE, FALSE = np.array([0xFAB1FAB2, 0xBAD1BAD2], np.uint32).view(np.int32).tolist()
"""The integers as which ALE serializes booleans."""

# Indices in `AleSnapshot.header`.
LEFT_PADDLE, RIGHT_PADDLE, FRAME_NUMBER, EPISODE_FRAME_NUMBER, MODE, DIFFICULTY = range(6)
# Indices in `AleSnapshot.cpu`.
PC, EXECUTION_STATUS = 5, 13
STOPPED_BIT = 1  # In EXECUTION_STATUS: the TIA stopped the CPU, so the frame is complete.
# Indices in `AleSnapshot.riot`.
RAM, TIMER_SHIFT = slice(1, 1 + RAM_SIZE), 2 + RAM_SIZE
# Indices in `AleSnapshot.tia`. The first five count color clocks.
FRAME_START, DISPLAY_START, DISPLAY_STOP, BEAM, CLOCKS_TO_LINE_END, LAST_LINE_COUNT = range(6)
ENABLED_OBJECTS, VBLANK, NUSIZ0, NUSIZ1, COLORS, CTRLPF = 8, 10, 11, 12, slice(13, 17), 17
MOTIONS, POSITIONS, HMOVE_BLANK, STARFIELD_ENABLED = slice(30, 35), slice(41, 46), 49, 50
PLAYFIELD_BIT = 0x20  # In ENABLED_OBJECTS.
# Indices in `AleSnapshot.cartridge_and_rules`.
E0_BANK_MAP = slice(1, 5)
_SUPERCHIP_LENGTH_PREFIXES, _DPC_LENGTH_PREFIXES = [1], [1, 10, 19, 28, 37]
_DPC_COUNTERS, _DPC_FRACTION = slice(20, 28), 43

# The name and the integer count of the sections of the CPU, the RIOT, the TIA and the TIA's sound.
_CHIP_SECTIONS = ((b"M6502Low", 14), (b"M6532", 136), (b"TIA", 54), (b"TIASound", 7))
CARTRIDGE_INTEGER_COUNTS = {
    Cartridge.PLAIN: 0,
    Cartridge.FE: 0,
    Cartridge.F8: 1,
    Cartridge.F6: 1,
    Cartridge.E0: 5,
    Cartridge.F8SC: 2 + RAM_SIZE,
    Cartridge.F6SC: 2 + RAM_SIZE,
    Cartridge.DPC: 44,
}

_INTEGER = struct.Struct("<i")
_FOOTER_SIZE = 2 * _INTEGER.size  # `paddle_limits`.
_RNG_TEXT_PATTERN = re.compile(rb"\d{1,10}( \d{1,10})*")
_CYCLE_LIMIT = 1 << 29


class AleSnapshot:
    """A parsed `ALEState` that includes its random number generators. Each section is a writable int32 array.

    `cartridge_and_rules` holds the cartridge's integers, then those of the game's rules. `console_rng` and `sticky_rng`
    are MT19937 generators in the indexed form of `rng_text`. `labels` holds the ROM's MD5, the name of the system and
    the name of the cartridge.
    """

    def __init__(self, data: bytes) -> None:
        """Raises ValueError unless `data` has the expected sections and lengths."""
        self._data, self._offset = data, 0
        self.header = self._read_integers(6)
        declared_size = self._read_integers(1)[0]
        if declared_size != (body_size := len(data) - self._offset - _FOOTER_SIZE):
            raise ValueError(f"ALE's snapshot declares a body of {declared_size} bytes, expected {body_size}")
        self.labels = [self._read_string(), self._read_string()]
        self.cycles, self.console_rng = self._read_integers(1), self._read_string()
        self.cpu, self.riot, self.tia, self.sound = (self._read_section(*section) for section in _CHIP_SECTIONS)
        self.labels.append(self._read_string())
        # The last string has only digits and spaces, so the last zero byte of the body is the top byte of its length.
        last_string_offset = data.rfind(b"\0", 0, len(data) - _FOOTER_SIZE) - 3
        self.cartridge_and_rules = self._read_integers((last_string_offset - self._offset) // _INTEGER.size)
        self.sticky_rng, self.paddle_limits = self._read_string(), self._read_integers(2)
        if self._offset != len(data):
            raise ValueError(f"ALE's snapshot ends at byte {self._offset}, expected {len(data)}")
        self.was_indexed = rng_text.has_index(self.sticky_rng)
        """Whether `data` has the indexed form. ALE on Windows and macOS writes the other, and 0.1.0 stored that."""
        if not self.was_indexed:
            self._convert_rngs(rng_text.to_indexed_form)

    @classmethod
    def from_instance(cls, ale: ale_py.ALEInterface) -> "AleSnapshot":
        """Returns the current state of `ale`. Raises RuntimeError if the installed build has another layout."""
        data = _serialize_instance(ale)
        try:
            return cls(extended_layout.to_stored_layout(data) if extended_layout.is_extended(data) else data)
        except ValueError as error:
            advice = format_version_advice("ale-py")
            raise RuntimeError(f"this build of ALE has an unsupported snapshot layout. {advice}") from error

    @property
    def is_frame_complete(self) -> bool:
        return bool(self.cpu[EXECUTION_STATUS] & STOPPED_BIT)

    @property
    def key_fields(self) -> bytes:
        """The sections that `State.key` covers, which exclude the random number generators and the frame counters."""
        sections = (self.header[:FRAME_NUMBER], self.cycles, self.cpu, self.riot, self.tia, self.cartridge_and_rules)
        return b"".join(section.tobytes() for section in sections)

    def load_into(self, ale: ale_py.ALEInterface) -> None:
        """Serializes the snapshot with its edits, and passes it to `ale.restoreState`."""
        has_indexed_rngs, is_extended = _detect_installed_layout()
        converted = copy.copy(self)
        if not has_indexed_rngs:
            converted._convert_rngs(rng_text.to_standard_form)
        data = converted.to_bytes()
        if is_extended:
            data = extended_layout.to_extended_layout(data, _serialize_instance(ale))
        ale.restoreState(ale_py.ALEState(data))

    def to_bytes(self) -> bytes:
        rom_md5, system_name, cartridge_name = map(encode_string, self.labels)
        chips = (self.cpu, self.riot, self.tia, self.sound)
        parts = [rom_md5, system_name, self.cycles.tobytes(), encode_string(self.console_rng)]
        parts += [encode_string(name) + chip.tobytes() for (name, _), chip in zip(_CHIP_SECTIONS, chips, strict=True)]
        parts += [cartridge_name, self.cartridge_and_rules.tobytes(), encode_string(self.sticky_rng)]
        return self.header.tobytes() + encode_string(b"".join(parts)) + self.paddle_limits.tobytes()

    def _convert_rngs(self, convert: Callable[[bytes], bytes]) -> None:
        self.console_rng, self.sticky_rng = convert(self.console_rng), convert(self.sticky_rng)

    def _read_bytes(self, size: int) -> bytes:
        if not 0 <= size <= len(self._data) - self._offset:
            raise ValueError(f"ALE's snapshot is truncated: cannot read {size} bytes at offset {self._offset}")
        self._offset += size
        return self._data[self._offset - size : self._offset]

    def _read_integers(self, count: int) -> np.ndarray:
        return np.frombuffer(bytearray(self._read_bytes(_INTEGER.size * count)), "<i4")

    def _read_string(self) -> bytes:
        return self._read_bytes(*_INTEGER.unpack(self._read_bytes(_INTEGER.size)))

    def _read_section(self, name: bytes, integer_count: int) -> np.ndarray:
        if self._read_string() != name:
            raise ValueError(f"ALE's snapshot lacks the section {name.decode()}")
        return self._read_integers(integer_count)


def _serialize_instance(ale: ale_py.ALEInterface) -> bytes:
    return ale.cloneState(include_rng=True).serialize()


@build_once
def _detect_installed_layout() -> tuple[bool, bool]:
    """Returns whether the installed ALE reads generators in the indexed form, and whether its layout is extended."""
    ale = symbols.create_interface()
    ale.loadROM(get_rom_path("breakout"))
    return AleSnapshot.from_instance(ale).was_indexed, extended_layout.is_extended(_serialize_instance(ale))


@build_once
def get_initial_snapshot(game: GameSpec) -> AleSnapshot:
    """Returns the snapshot of `game` directly after `loadROM`. The result is cached, so callers must not edit it."""
    ale = symbols.create_interface()
    ale.loadROM(get_rom_path(game.name))
    return AleSnapshot.from_instance(ale)


def validate_snapshot(game: GameSpec, snapshot: AleSnapshot) -> None:
    """Raises ValueError if `snapshot` could crash ALE, or make it abort after loading only a part."""
    initial = get_initial_snapshot(game)
    values, initial_values = snapshot.cartridge_and_rules, initial.cartridge_and_rules
    if snapshot.labels != initial.labels or len(values) != len(initial_values) or values[-1] != TRUE:
        raise ValueError(f"ALE's snapshot is not of the game {game.name}")
    checks = {
        "booleans": _has_valid_booleans(snapshot, initial),
        "random number generators": _is_valid_rng(snapshot.console_rng) and _is_valid_rng(snapshot.sticky_rng),
        "paddles": (snapshot.paddle_limits == initial.paddle_limits).all()
        and _is_in_range(snapshot.header[[LEFT_PADDLE, RIGHT_PADDLE]], 0, 1_000_000),
        "CPU": 0 <= snapshot.cpu[EXECUTION_STATUS] <= 3 and 0 <= snapshot.cycles[0] < _CYCLE_LIMIT,
        "RIOT": snapshot.riot[0] == RAM_SIZE and snapshot.riot[TIMER_SHIFT] in (0, 3, 6, 10),
        "TIA objects": _is_in_range(snapshot.tia[POSITIONS], 0, SCREEN_WIDTH - 1)
        and _is_in_range(snapshot.tia[MOTIONS], 0, 15),
        "beam position": _has_valid_beam(snapshot, initial),
        "cartridge": _is_valid_cartridge(game.hardware.cartridge, values, initial_values),
    }
    for component, is_valid in checks.items():
        if not is_valid:
            raise ValueError(f"ALE's snapshot has invalid values for its {component}")


def _is_in_range(values: np.ndarray, minimum: int, maximum: int) -> bool:
    return bool(minimum <= values.min() and values.max() <= maximum)


def _has_valid_booleans(snapshot: AleSnapshot, initial: AleSnapshot) -> bool:
    """Returns whether `snapshot` holds TRUE or FALSE at every index at which `initial` does."""
    values, initial_values = (
        np.concatenate([item.cpu, item.riot, item.tia, item.cartridge_and_rules]) for item in (snapshot, initial)
    )
    booleans = values[(initial_values == TRUE) | (initial_values == FALSE)]
    return bool(((booleans == TRUE) | (booleans == FALSE)).all())


def _is_valid_rng(text: bytes) -> bool:
    """Returns whether `text` is an MT19937 generator in the indexed form.

    Nearly all words must be distinct, because a generator with a constant output would hang a game in its menu.
    """
    tokens = text.split()
    if not _RNG_TEXT_PATTERN.fullmatch(text) or not rng_text.has_index(text):
        return False
    values = np.array(list(map(int, tokens)), np.int64)
    has_distinct_words = len(set(tokens)) > mt19937.STATE_SIZE - 8
    has_valid_index = values[-1] <= mt19937.STATE_SIZE
    return bool(has_distinct_words and values.max() < 1 << 32 and has_valid_index)


def _has_valid_beam(snapshot: AleSnapshot, initial: AleSnapshot) -> bool:
    frame_start, display_start, display_stop, beam, clocks_to_line_end = snapshot.tia[: CLOCKS_TO_LINE_END + 1].tolist()
    expected_display = (initial.tia[DISPLAY_START : DISPLAY_STOP + 1] - initial.tia[FRAME_START]).tolist()
    return (
        -CLOCKS_PER_LINE < frame_start <= 0
        and [display_start - frame_start, display_stop - frame_start] == expected_display
        and display_start <= beam <= display_stop
        and 0 <= clocks_to_line_end <= CLOCKS_PER_LINE
        and (beam - display_start + clocks_to_line_end) % CLOCKS_PER_LINE == 0
    )


def _is_valid_cartridge(scheme: Cartridge, values: np.ndarray, initial_values: np.ndarray) -> bool:
    """Returns whether `values` has valid bank indices and DPC registers, and the array lengths of `initial_values`."""
    if scheme in (Cartridge.PLAIN, Cartridge.FE):
        return True
    if scheme == Cartridge.E0:
        return values[0] == initial_values[0] and is_valid_bank_map(scheme, values[E0_BANK_MAP].tolist())
    layout = CARTRIDGE_LAYOUTS[scheme]
    length_prefixes = _SUPERCHIP_LENGTH_PREFIXES if layout.has_superchip else []
    if scheme == Cartridge.DPC:
        length_prefixes = _DPC_LENGTH_PREFIXES
        if not _is_in_range(values[_DPC_COUNTERS], 0, 0x7FF) or values[_DPC_FRACTION] < 0:
            return False
    has_valid_lengths = (values[length_prefixes] == initial_values[length_prefixes]).all()
    return bool(0 <= values[0] < layout.bank_count and has_valid_lengths)
