"""One console that the calling thread drives directly, with no episode logic and no work queue."""

import functools
import itertools
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from vecatari.backends.cpu import console_kernels, known_answers
from vecatari.backends.cpu.batch import CpuBatch
from vecatari.backends.cpu.console_kernels import CONSOLE_CONTROL, IMAGE_CACHE, OUTCOME_FORMAT
from vecatari.backends.cpu.interrupts import PythonWorker, run_to_completion
from vecatari.hardware.constants import RAM_SIZE, SCREEN_WIDTH
from vecatari.hardware.palette import get_palette
from vecatari.jit.cpython import create_builtin, get_api_address
from vecatari.jit.pointers import allocate, get_array_address
from vecatari.snapshots.state import State, match_states

Outcome = tuple[float, bool, bool, int, int, int]
"""The reward, terminated, truncated, the lives, the episode's frame number and the total frame number."""

_ENV_INDICES = np.arange(1)
_UINT8 = np.dtype(np.uint8)


class ScreenReader:
    """Reads a console's screen as `colors`, which has one row of 1 or 3 channels for each palette index."""

    def __init__(self, control: np.ndarray, height: int, colors: np.ndarray) -> None:
        channel_count, pixel_count = colors.shape[1], height * SCREEN_WIDTH
        self.shape = (height, SCREEN_WIDTH) if channel_count == 1 else (height, SCREEN_WIDTH, channel_count)
        cache = allocate(1, IMAGE_CACHE)
        cache["colors"][0].reshape(256, 4)[:, :channel_count] = colors
        cache["image"][0].reshape(-1, channel_count)[:pixel_count] = colors[0]
        cache["channel_count"], cache["pixel_count"] = channel_count, pixel_count
        cache["control"] = get_array_address(control)
        self._copy_screen = create_builtin(console_kernels.copy_screen, cache)

    def read_image(self) -> np.ndarray:
        image = np.empty(self.shape, _UINT8)
        self._copy_screen(image)
        return image

    def write_image(self, out: np.ndarray) -> None:
        """`out` must have passed `validate_output` for uint8 and `shape`."""
        self._copy_screen(out)


class Console:
    """Drives the console of `batch`, which has one env. The batch owns the memory, and serializes the states.

    Its functions and readers are valid only while this object is alive. A call that is interrupted takes effect
    completely or not at all.

    Attributes:
        load: `(seed)` powers the console on, with an int32 seed for the sticky actions.
        reset: `()` starts a new game.
        emulate: `(action, frame_count[, strength])` takes two valid integers and a float32 array that scales the
            paddle movement, and returns the reward.
        get_outcome: `()` returns the `Outcome` of the latest of these calls.
        ram: A view of the RAM.
    """

    def __init__(self, batch: CpuBatch) -> None:
        self._batch, self.engine, self.game = batch, batch.engine, batch.batch_spec.games[0]
        # This also initializes the parts of an env that a State holds besides the console.
        batch.reset(None, seeds=[known_answers.SEED])
        self._control = control = allocate(1, CONSOLE_CONTROL)
        engine = self.engine
        control["abi"] = engine.addresses
        for name in ("PyLong_AsLongLong", "PyLong_FromLongLong"):
            control[name] = get_api_address(name)
        self._worker = PythonWorker() if engine.loads_in_python else None
        self.load = self._make_atomic(create_builtin(console_kernels.load_console, control), engine.loads_in_python)
        self.reset = self._make_atomic(create_builtin(console_kernels.reset_console, control), engine.steps_in_python)
        self._emulate_frames = create_builtin(console_kernels.emulate_frames, control)
        self.emulate = self._make_atomic(self._emulate_frames, engine.steps_in_python)
        self._advance_iterator = self._make_atomic(next, engine.steps_in_python)
        self.get_outcome: Callable[[], Outcome] = functools.partial(
            struct.Struct(OUTCOME_FORMAT).unpack_from, control.view(np.uint8).data
        )
        self.ram = engine.abis["ram"][0, :RAM_SIZE]

        height, palette = self.game.hardware.height, get_palette(self.game.hardware.pal)
        self.rgb_reader = ScreenReader(control, height, palette[:, :3])
        self.gray_reader = ScreenReader(control, height, palette[:, 3:])
        self.index_reader = ScreenReader(control, height, np.arange(256, dtype=np.uint8)[:, None])

    def emulate_random_count(
        self, action: int, generator: np.random.Generator, bounds: tuple[int, int], strength: np.ndarray
    ) -> None:
        """Calls `emulate` with a frame count of `generator.integers(*bounds)`."""
        # Built-in iterators chain the two calls, so that no bytecode, and hence no interrupt, runs between them.
        frame_counts = itertools.starmap(generator.integers, [bounds])
        self._advance_iterator(map(self._emulate_frames, [action], frame_counts, [strength]))

    def select_variant(self, mode: int | None, difficulty: int | None) -> None:
        """Selects the mode of the next reset, and sets the difficulty. None keeps the current value."""
        mode = int(self.engine.abis["mode"][0]) if mode is None else mode
        difficulty = int(self.engine.abis["difficulty"][0]) if difficulty is None else difficulty
        run_to_completion(self.engine.set_mode, 0, mode, difficulty)

    def set_ram(self, address: int, value: int) -> None:
        run_to_completion(self.engine.write_ram, 0, address, value)

    def clone(self) -> State:
        return self._batch.clone(_ENV_INDICES)[0]

    def validate_state(self, state: State) -> None:
        """Raises ValueError if `state` is of another game or engine."""
        match_states([state], _ENV_INDICES, self._batch.metadata)

    def restore(self, state: State) -> None:
        """Restores `state`, which must have been validated, with its random number generators."""
        run_to_completion(self._restore_state, state)

    def _restore_state(self, state: State) -> None:
        self._batch.restore(None, [state], _ENV_INDICES, True)
        self.emulate(0, 0)  # Updates the outcome.

    def _make_atomic(self, function: Callable[..., int], calls_python: bool) -> Callable[..., int]:
        """Returns the built-in `function`, wrapped if the engine calls back into Python during it."""
        if self._worker is None or not calls_python:
            return function
        engine = self.engine

        def call_and_raise(*arguments: Any) -> int:
            result = function(*arguments)
            engine.raise_pending_error()
            return result

        return functools.partial(self._worker.run_function, call_and_raise)
