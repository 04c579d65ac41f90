"""Defines the ALE engine's console struct, and its ABI functions as kernels that call ALE's C++ methods."""

from typing import TypeAlias

import numpy as np

from vecatari.engines.abi import CONSOLE_ABI
from vecatari.games.bytecode import MAX_OPERATIONS, RULE_PROGRAM, RULE_SLOT_COUNT, evaluate_rules
from vecatari.hardware.constants import MAX_SCREEN_HEIGHT, RAM_SIZE, SCREEN_WIDTH
from vecatari.hardware.framebuffer import SCREEN, replace_row
from vecatari.jit import inline, kernel, pointers, struct, to_int64
from vecatari.jit.intrinsics import call_address
from vecatari.jit.library import Library
from vecatari.jit.pointers import Address, Array, Struct, as_struct, copy_items, get_address, view_array

METHOD_TABLE = struct(
    act=np.int64,
    reset_game=np.int64,
    lives=np.int64,
    game_over=np.int64,
    getFrameNumber=np.int64,
    getEpisodeFrameNumber=np.int64,
)
"""The addresses of the `ALEInterface` methods with these names. Each takes a console's `interface` first."""

ACTION_REQUEST = struct(action=np.int32, strength=np.float32)
ACTION_HISTORY_SIZE = 2048
"""The number of past frames among which `recover_held_action` searches for the held action."""

MARKER_COLORS = np.array([[0xF3, 0xE7], [0xFB, 0xEF]], np.uint8)
"""For each of ALE's two frame buffers, the two alternating colors with which a restore fills it.

ALE cannot load its frame buffers, so these colors mark the pixels that no frame has drawn since the restore. Only PAL
games show odd colors, and these four remain distinct when ALE converts them to gray.
"""

CONSOLE = struct(
    abi=CONSOLE_ABI,
    methods=METHOD_TABLE,
    interface=np.int64,  # The first argument of `methods`.
    # The addresses at which `methods` leave the RAM and the screen's palette indices.
    ram_address=np.int64,
    pixels_address=np.int64,
    height=np.int64,
    newest_index=np.int64,  # The index of the latest frame in `screens`.
    screens=(SCREEN, 2),
    # The rest is state that ALE does not serialize. The held action is the one from `request_count` frames ago.
    held_action=np.int32,
    held_strength=np.float32,
    request_count=np.int64,
    action_history=(ACTION_REQUEST, ACTION_HISTORY_SIZE),  # A ring buffer, indexed by `request_count`.
    reset_mode=np.int64,  # The game mode of the instance's latest reset.
    # The address of a RULE_PROGRAM, or 0. It tracks the rule variables of a game if ALE serializes them incorrectly.
    rule_program=np.int64,
    rules=(np.int64, RULE_SLOT_COUNT),
    is_restored=np.int64,  # Whether a state was restored since the latest reset.
    restored_screens=(SCREEN, 2),  # If so, the true values of the pixels that have one of the MARKER_COLORS.
)
AleConsole: TypeAlias = Struct

LIBRARY = Library("ale")


@LIBRARY.export(CONSOLE, int)
def ale_act(console: AleConsole, action: int) -> None:
    abi = console.abi
    previous_frame_number = abi.episode_frame_number
    request = console.action_history[console.request_count % ACTION_HISTORY_SIZE]
    request.action, request.strength = action, abi.strength
    console.request_count += 1
    abi.reward = call_address(console.methods.act, (console.interface, np.int32(action), abi.strength))
    _read_outcome(console)
    if abi.episode_frame_number != previous_frame_number:
        _copy_screen(console)
        if console.rule_program:
            _run_rules(console, as_struct(console.rule_program, RULE_PROGRAM).on_frame)


@LIBRARY.export(CONSOLE)
def ale_reset(console: AleConsole) -> None:
    call_address(console.methods.reset_game, (console.interface,))
    _read_new_game(console)


@LIBRARY.export(CONSOLE)
def ale_read_new_game(console: AleConsole) -> None:
    _read_new_game(console)


@kernel
def _read_new_game(console: AleConsole) -> None:
    """Initializes `console` from an ALE instance that has just been loaded or reset."""
    console.abi.reward = console.held_action = console.request_count = console.is_restored = 0
    console.held_strength, console.reset_mode = 1, console.abi.mode
    _read_outcome(console)
    for _ in range(2):  # ALE does not expose the previous frame, and no screen of the previous game may remain.
        _copy_screen(console)
    if console.rule_program:
        _run_rules(console, as_struct(console.rule_program, RULE_PROGRAM).on_reset)
        _run_rules(console, as_struct(console.rule_program, RULE_PROGRAM).on_frame)


@LIBRARY.export(CONSOLE, int)
def ale_render(console: AleConsole, include_previous: int) -> None:
    console.abi.latest = get_address(console.screens[console.newest_index])
    console.abi.previous = get_address(console.screens[1 - console.newest_index])


@LIBRARY.export(CONSOLE)
def ale_before_clone(console: AleConsole) -> int:
    return console.newest_index


@LIBRARY.export(CONSOLE, int)
def ale_after_restore(console: AleConsole, include_rng: int) -> None:
    console.newest_index, console.request_count, console.is_restored = 0, 0, 1
    for screen_index in range(2):
        screen = console.screens[screen_index]
        copy_items(console.restored_screens[screen_index].pixels, 0, screen.pixels, 0, console.height * SCREEN_WIDTH)
        pointers.fill_bytes(screen.dirty_rows, 0, MAX_SCREEN_HEIGHT, 1)


@kernel
def _run_rules(console: AleConsole, operation_range: Struct) -> None:
    program = as_struct(console.rule_program, RULE_PROGRAM)
    values = pointers.allocate_on_stack(MAX_OPERATIONS, np.int64)
    evaluate_rules(program, operation_range, console.abi.ram, to_int64(console.abi.mode), console.rules, values)


@inline
def _call_getter(console: AleConsole, method: Address) -> np.int32:
    return np.int32(call_address(method, (console.interface,)))


@kernel
def _read_outcome(console: AleConsole) -> None:
    """Copies ALE's lives, game-over flag, frame counters and RAM into `console.abi`."""
    abi, methods = console.abi, console.methods
    abi.lives = _call_getter(console, methods.lives)
    abi.game_over = np.uint8(call_address(methods.game_over, (console.interface, np.int32(0))))
    abi.episode_frame_number = _call_getter(console, methods.getEpisodeFrameNumber)
    # ALE's counter has 32 bits and overflows in a long run, so only its increment is added.
    abi.frame_number += np.int32(_call_getter(console, methods.getFrameNumber) - abi.frame_number)
    copy_items(abi.ram, 0, view_array(console.ram_address, RAM_SIZE, np.uint8), 0, RAM_SIZE)


@kernel
def _copy_screen(console: AleConsole) -> None:
    """Copies ALE's screen over the older of `console.screens`.

    Every frame is copied, because ALE exposes only its latest one and any frame may be an episode's second to last.
    """
    console.newest_index = 1 - console.newest_index
    screen = console.screens[console.newest_index]
    pixels = view_array(console.pixels_address, console.height * SCREEN_WIDTH, np.uint8)
    if console.is_restored:
        for screen_index in range(2):
            _replace_markers(pixels, console.restored_screens[screen_index].pixels, screen_index)
    for row in range(console.height):
        replace_row(screen, row, pixels, row * SCREEN_WIDTH)


@inline
def _replace_markers(pixels: Array, restored_pixels: Array, screen_index: int) -> None:
    """Replaces the `MARKER_COLORS[screen_index]` in `pixels` with the corresponding `restored_pixels`.

    `pixels` is a copy of ALE's frame buffer, which every frame overwrites. A frame draws one contiguous range of the
    buffer, so markers remain only at its two ends. After a partial frame, ALE converts the undrawn end to gray.
    """
    last_ungrayed = _replace_marker_run(pixels, restored_pixels, screen_index, len(pixels) - 1, -1, True)
    _replace_marker_run(pixels, restored_pixels, screen_index, last_ungrayed, -1, False)
    _replace_marker_run(pixels, restored_pixels, screen_index, 0, 1, False)


@kernel
def _replace_marker_run(
    pixels: Array, restored_pixels: Array, screen_index: int, start: int, step: int, grayed: bool
) -> int:
    """Replaces the run of markers that extends from `start` in the direction `step`, and returns its exclusive end.

    A single pixel with a marker's color was drawn by the game, so it is kept.
    """
    end = start
    while 0 <= end < len(pixels) and pixels[end] == _get_displayed_color(MARKER_COLORS[screen_index, end & 1], grayed):
        end += step
    if abs(end - start) < 2:
        return start
    for offset in range(start, end, step):
        pixels[offset] = _get_displayed_color(restored_pixels[offset], grayed)
    return end


@inline
def _get_displayed_color(color: int, grayed: bool) -> int:
    return (to_int64(color) & 0x0F) >> 1 if grayed else to_int64(color)
