"""Emulates the DPC, the coprocessor in Pitfall II's cartridge, as ALE does.

Registers. Cartridge offsets $00-$3F are read-only and $40-$7F are write-only. Bits 2-0 of an offset select one of eight
data fetchers, and bits 5-3 select a function:

    function  read                                           write
    0         random byte (fetchers 0-3), music level (4-7)  top; also clears the flag
    1         graphics byte                                  bottom
    2         graphics byte AND flag                         counter bits 7-0
    3         0                                              counter bits 10-8; bit 4 is the music mode (fetchers 5-7)
    4, 5      0                                              ignored
    6         0                                              sets the random byte to 1
    7         flag                                           ignored

Fetchers. Each is an 11-bit down counter that indexes the 2K graphics ROM from its last byte, with a flag of $00 or $FF.
Every read compares the counter's low byte with the top, which sets the flag, and otherwise with the bottom, which
clears it. The read returns values from after that comparison and before the counter's decrement.

Music. In music mode a fetcher is a square wave generator. A 15,750 Hz oscillator decrements its low byte instead of
the reads, with a period of top + 1 ticks, and a write to the low byte loads the top. The flag is clear at or below the
bottom and set from there up to the top. The oscillator is evaluated lazily: a read of the level applies all ticks since
the previous such read at once, and every other access sees the counters as that read left them.

Random byte. An 8-bit linear feedback shift register, which the cartridge clocks before it decodes an access.
"""

from typing import Any

import numpy as np

from vecatari.engines.native.structs import Dpc
from vecatari.jit import inline, to_int64
from vecatari.jit.pointers import Array

_RANDOM_READS_END = 4
_FIRST_VOICE = 5  # The first fetcher that has a music mode.
_COUNTER_MASK, _HIGH_BITS, _LOW_BYTE = 0x7FF, 0x700, 0xFF
_FLAG_SET = 0xFF
_LAST_GRAPHICS_INDEX = 0x27FF  # In the image, the graphics ROM follows two 4K program banks.

_OSCILLATOR_HZ = 15750.0
_CPU_HZ = round(3_579_575 / 3, 8)

_FEEDBACK_TAPS = 0b1011_1000
_NEXT_RANDOM = np.array(
    [(byte << 1 | ~(byte & _FEEDBACK_TAPS).bit_count() & 1) & 0xFF for byte in range(256)], np.uint8
)

# By read function: the masks of the graphics byte, of that byte AND the flag, and of the flag. A read ORs the three.
_OUTPUT_MASKS = np.zeros((8, 3), np.uint8)
_OUTPUT_MASKS[1, 0] = _OUTPUT_MASKS[2, 1] = _OUTPUT_MASKS[7, 2] = 0xFF

_WRITE_TOP, _WRITE_BOTTOM, _WRITE_LOW_BYTE, _WRITE_HIGH_BITS, _RESET_RANDOM = 0, 1, 2, 3, 6


@inline
def _convert_to_ticks(cycles: Any) -> Any:
    # States store `fraction`, so its rounding is part of their format: keep the order of these operations.
    return cycles * _OSCILLATOR_HZ / _CPU_HZ


_TICKS_BY_CYCLES = _convert_to_ticks(np.arange(256, dtype=np.int64))


@inline
def clock_random(chip: Dpc) -> None:
    chip.random = _NEXT_RANDOM[chip.random]


@inline
def read_register(chip: Dpc, image: Array, now: int, fetcher: int, function: int) -> int:
    """Returns the result of read `function` of `fetcher` at CPU cycle `now`. `image` is the whole ROM."""
    counter, flag = _step_fetcher(chip, fetcher)
    if function:
        graphics = image[np.uint64(_LAST_GRAPHICS_INDEX - counter)]
        graphics_mask = _OUTPUT_MASKS[function, 0] | flag & _OUTPUT_MASKS[function, 1]
        return to_int64(graphics & graphics_mask | flag & _OUTPUT_MASKS[function, 2])
    return to_int64(chip.random) if fetcher < _RANDOM_READS_END else _read_music_level(chip, now)


@inline
def write_register(chip: Dpc, value: int, offset: int) -> None:
    """Writes the byte `value` to `offset`, which is from DPC_READS_END up to DPC_WRITES_END."""
    function, fetcher = offset >> 3 & 7, offset & 7
    if function == _WRITE_LOW_BYTE:
        _set_counter_bits(
            chip, fetcher, _LOW_BYTE, to_int64(chip.tops[fetcher] if chip.music_enabled[fetcher] else value)
        )
    elif function == _WRITE_HIGH_BITS:
        _set_counter_bits(chip, fetcher, _HIGH_BITS, value << 8)
        chip.music_enabled[fetcher] = value >> 4 & (fetcher >= _FIRST_VOICE)
    elif function == _WRITE_TOP:
        chip.tops[fetcher], chip.flags[fetcher] = value, 0
    elif function == _WRITE_BOTTOM:
        chip.bottoms[fetcher] = value
    elif function == _RESET_RANDOM:
        chip.random = 1


@inline
def _set_counter_bits(chip: Dpc, fetcher: int, mask: int, bits: int) -> None:
    chip.counters[fetcher] = to_int64(chip.counters[fetcher]) & ~mask | bits & mask


@inline
def _step_fetcher(chip: Dpc, fetcher: int) -> tuple[int, int]:
    """Applies the side effects of any read to `fetcher`. Returns the counter and the flag that the read outputs."""
    counter = to_int64(chip.counters[fetcher])
    at_top, at_bottom = counter & _LOW_BYTE == chip.tops[fetcher], counter & _LOW_BYTE == chip.bottoms[fetcher]
    flag = to_int64(chip.flags[fetcher]) * (not at_bottom) | _FLAG_SET * at_top
    chip.flags[fetcher] = flag
    chip.counters[fetcher] = counter - (chip.music_enabled[fetcher] == 0) & _COUNTER_MASK
    return counter, flag


@inline
def _read_music_level(chip: Dpc, now: int) -> int:
    tick_count, level = _consume_ticks(chip, now), 0
    for fetcher in range(_FIRST_VOICE, _FIRST_VOICE + 3):
        if chip.music_enabled[fetcher] and tick_count > 0:
            _advance_voice(chip, fetcher, tick_count)
    for fetcher in range(_FIRST_VOICE, _FIRST_VOICE + 3):  # The voices have the volumes 4, 5 and 6.
        level += (fetcher - 1) * ((chip.music_enabled[fetcher] != 0) & (chip.flags[fetcher] != 0))
    return level


@inline
def _consume_ticks(chip: Dpc, now: int) -> int:
    """Returns the oscillator's whole ticks from `chip.music_time` to `now`. `chip.fraction` keeps the remainder."""
    cycles = now - chip.music_time
    elapsed_ticks = _TICKS_BY_CYCLES[cycles] if 0 <= cycles < len(_TICKS_BY_CYCLES) else _convert_to_ticks(cycles)
    ticks = elapsed_ticks + chip.fraction
    chip.music_time, chip.fraction = now, ticks - np.trunc(ticks)
    return to_int64(ticks)


@inline
def _advance_voice(chip: Dpc, fetcher: int, tick_count: int) -> None:
    top, bottom = to_int64(chip.tops[fetcher]), to_int64(chip.bottoms[fetcher])
    phase = _advance_phase(to_int64(chip.counters[fetcher]) & _LOW_BYTE, top + 1, tick_count)
    _set_counter_bits(chip, fetcher, _LOW_BYTE, phase)
    if phase <= max(top, bottom):  # Above both limits, the flag keeps its value.
        chip.flags[fetcher] = _FLAG_SET * (phase > bottom)


@inline
def _advance_phase(phase: int, period: int, tick_count: int) -> int:
    """Returns (`phase` - `tick_count`) modulo `period`, for a `phase` below `period`.

    A larger `phase`, which a write of the top can leave, falls by `tick_count` modulo `period` and is not reduced
    itself, except that a `period` of 1 always gives 0.
    """
    if period == 1:
        return 0
    distance = tick_count if tick_count < period else tick_count % period  # Usually 1, so it avoids the division.
    return phase - distance + period * (distance > phase)
