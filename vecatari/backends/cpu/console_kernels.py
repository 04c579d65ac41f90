"""Built-in functions that drive one console from Python, frame by frame. They hold the GIL, and validate nothing."""

from typing import TypeAlias

import numpy as np

from vecatari.engines import abi as engine
from vecatari.engines.abi import CONSOLE_ABI
from vecatari.hardware.constants import MAX_SCREEN_HEIGHT, SCREEN_WIDTH
from vecatari.hardware.framebuffer import ROW_CHUNK_SIZE, SCREEN
from vecatari.jit import inline, struct, to_int64
from vecatari.jit.cpython import NDARRAY, Ndarray
from vecatari.jit.intrinsics import call_address
from vecatari.jit.library import Library
from vecatari.jit.pointers import Address, Struct, as_struct, copy_items, view_array
from vecatari.jit.simd import is_any_set, load, store

CONSOLE_CONTROL = struct(
    # The outcome of the latest call, in the layout of OUTCOME_FORMAT.
    reward=np.float64,
    terminated=np.bool_,
    truncated=np.bool_,
    lives=np.int64,
    episode_frame_number=np.int64,
    frame_number=np.int64,
    # The addresses of the console, and of two functions of CPython's C API.
    abi=np.int64,
    PyLong_AsLongLong=np.int64,
    PyLong_FromLongLong=np.int64,
)
ConsoleControl: TypeAlias = Struct
OUTCOME_FORMAT = "d??qqq"
"""The leading fields of a CONSOLE_CONTROL, in the syntax of the `struct` module."""

_MAX_PIXEL_COUNT = MAX_SCREEN_HEIGHT * SCREEN_WIDTH

IMAGE_CACHE = struct(
    image=(np.uint8, 3 * _MAX_PIXEL_COUNT),  # The conversion of `indices`.
    indices=(np.uint8, _MAX_PIXEL_COUNT),  # The screen that was read last.
    colors=(np.uint8, 4 * 256),  # Four bytes for each palette index, of which `channel_count` are used.
    channel_count=np.int64,
    pixel_count=np.int64,
    control=np.int64,
)
"""The screen in one pixel format. Most of a frame equals the frame before, so only the differences are converted."""
ImageCache: TypeAlias = Struct

LIBRARY = Library("single-console")
builtin = LIBRARY.export(NDARRAY, int, int)


@builtin
def load_console(bound_array: Ndarray, arguments: Address, argument_count: int) -> Address:
    """`load_console(seed)` powers the console on."""
    control = as_struct(bound_array.data, CONSOLE_CONTROL)
    engine.load_rom(as_struct(control.abi, CONSOLE_ABI), _get_int_argument(control, arguments, 0))
    return _report_outcome(control, 0)


@builtin
def reset_console(bound_array: Ndarray, arguments: Address, argument_count: int) -> Address:
    """`reset_console()` starts a new game."""
    control = as_struct(bound_array.data, CONSOLE_CONTROL)
    engine.reset_game(as_struct(control.abi, CONSOLE_ABI), 0)
    return _report_outcome(control, 0)


@builtin
def emulate_frames(bound_array: Ndarray, arguments: Address, argument_count: int) -> Address:
    """`emulate_frames(action, frame_count[, strength])` repeats `action` without drawing."""
    control = as_struct(bound_array.data, CONSOLE_CONTROL)
    abi, action, reward = as_struct(control.abi, CONSOLE_ABI), _get_int_argument(control, arguments, 0), 0
    if argument_count > 2:
        abi.strength = view_array(as_struct(_get_argument(arguments, 2), NDARRAY).data, 1, np.float32)[0]
    for _ in range(_get_int_argument(control, arguments, 1)):
        engine.act(abi, action)
        reward += abi.reward
    abi.strength = 1
    return _report_outcome(control, reward)


@builtin
def copy_screen(bound_array: Ndarray, arguments: Address, argument_count: int) -> Address:
    """`copy_screen(out)` draws the latest frame, and writes it to `out` in the format of the bound IMAGE_CACHE."""
    cache = as_struct(bound_array.data, IMAGE_CACHE)
    control = as_struct(cache.control, CONSOLE_CONTROL)
    abi = as_struct(control.abi, CONSOLE_ABI)
    engine.render_frame(abi, False)
    pixels = as_struct(abi.latest, SCREEN).pixels
    for start in range(0, cache.pixel_count, ROW_CHUNK_SIZE):
        chunk = load(pixels, start, ROW_CHUNK_SIZE)
        if is_any_set(chunk != load(cache.indices, start, ROW_CHUNK_SIZE)):
            store(cache.indices, start, chunk)
            _convert_chunk(cache, start)
    size = cache.pixel_count * cache.channel_count
    copy_items(
        view_array(as_struct(_get_argument(arguments, 0), NDARRAY).data, size, np.uint8), 0, cache.image, 0, size
    )
    return call_address(control.PyLong_FromLongLong, (0,))


@inline
def _convert_chunk(cache: ImageCache, start: int) -> None:
    """Converts the ROW_CHUNK_SIZE pixels from `cache.indices[start]` into `cache.image`."""
    image, colors, indices = cache.image, cache.colors, cache.indices
    if cache.channel_count == 1:
        for offset in range(ROW_CHUNK_SIZE):
            copy_items(image, start + offset, colors, 4 * to_int64(indices[np.uint64(start + offset)]), 1)
        return
    # Four bytes are copied in one instruction, and the next pixel overwrites the fourth.
    for offset in range(ROW_CHUNK_SIZE - 1):
        copy_items(image, 3 * (start + offset), colors, 4 * to_int64(indices[np.uint64(start + offset)]), 4)
    last_pixel = start + ROW_CHUNK_SIZE - 1
    copy_items(image, 3 * last_pixel, colors, 4 * to_int64(indices[last_pixel]), 3)


@inline
def _report_outcome(control: ConsoleControl, reward: int) -> Address:
    """Writes the outcome to `control`, and returns `reward` as a Python object."""
    abi = as_struct(control.abi, CONSOLE_ABI)
    control.reward, control.terminated, control.truncated = reward, abi.game_over != 0, engine.is_truncated(abi)
    control.lives, control.frame_number = abi.lives, abi.frame_number
    control.episode_frame_number = abi.episode_frame_number
    return call_address(control.PyLong_FromLongLong, (reward,))


@inline
def _get_argument(arguments: Address, index: int) -> Address:
    return view_array(arguments + 8 * index, 8, np.int64)[0]


@inline
def _get_int_argument(control: ConsoleControl, arguments: Address, index: int) -> int:
    return call_address(control.PyLong_AsLongLong, (_get_argument(arguments, index),))
