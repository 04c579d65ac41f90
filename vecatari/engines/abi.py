"""Defines the binary interface through which the episode kernels load, reset, step and render a console.

Every engine's console struct begins with a CONSOLE_ABI. The engine's four functions take the address of that struct as
their first argument, and keep its fields up to date.
"""

from typing import TypeAlias

import numpy as np

from vecatari.hardware.constants import RAM_SIZE
from vecatari.jit import inline, struct, to_int64
from vecatari.jit.intrinsics import call_address
from vecatari.jit.pointers import Struct, get_address

CONSOLE_ABI = struct(
    ram=(np.uint8, 2 * RAM_SIZE),  # The console's RAM, then the Superchip RAM if the engine stores it here.
    # The results of the latest `act`, `reset_game` or `load_rom`.
    reward=np.int32,
    lives=np.int32,
    game_over=np.int32,
    episode_frame_number=np.int32,
    frame_number=np.int64,
    # The results of `render_frame`: the addresses of the SCREENs of the latest frame and of the frame before it.
    latest=np.int64,
    previous=np.int64,
    # Settings, which the caller writes.
    mode=np.int32,
    difficulty=np.int32,
    max_episode_frames=np.int32,
    strength=np.float32,  # Scales the paddle movement of the next `act`.
    prefetch_address=np.int64,  # The start of a screen-sized memory range that the next `act` may prefetch.
    # The addresses of the engine's functions.
    load=np.int64,
    reset=np.int64,
    act=np.int64,
    render=np.int64,
)
ConsoleAbi: TypeAlias = Struct


@inline
def load_rom(abi: ConsoleAbi, seed: int) -> bool:
    """Powers the console on as ALE's `loadROM` does: seeds the sticky actions, and resets once in the default mode.

    Returns False on failure. `Engine.raise_pending_error` then raises it, and no other function may be called.
    """
    return call_address(abi.load, (get_address(abi), to_int64(seed))) != 0


@inline
def reset_game(abi: ConsoleAbi, noop_count: int) -> int:
    """Starts a new game with `abi.mode` and `abi.difficulty`.

    The engine may also play up to `noop_count` frames of NOOP, as `act` would with a strength of 1, but none that
    finishes the game. It returns their number, and leaves the sum of their rewards in `abi.reward`.
    """
    return call_address(abi.reset, (get_address(abi), to_int64(noop_count)))


@inline
def act(abi: ConsoleAbi, action: int) -> None:
    """Draws the sticky-action random numbers, then emulates one frame unless `is_finished(abi)` is true."""
    call_address(abi.act, (get_address(abi), to_int64(action)))


@inline
def render_frame(abi: ConsoleAbi, include_previous: bool) -> None:
    """Updates the screen at `abi.latest`, and with `include_previous` also the screen at `abi.previous`."""
    call_address(abi.render, (get_address(abi), to_int64(include_previous)))


@inline
def is_truncated(abi: ConsoleAbi) -> bool:
    return 0 < abi.max_episode_frames <= abi.episode_frame_number


@inline
def is_finished(abi: ConsoleAbi) -> bool:
    return abi.game_over != 0 or is_truncated(abi)
