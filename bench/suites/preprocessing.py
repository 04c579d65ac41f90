"""Compares the whole frame pipeline with `cv2.resize` alone, on consecutive screens of random play.

The input of both is in the CPU cache, as it is right after the emulator has rendered it.
"""

import itertools
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import TypeAlias

import numpy as np

from bench import ale_instance
from bench.ale_instance import FRAMESKIP
from vecatari.benchmark.suite import Case, Cases, Settings
from vecatari.benchmark.timing import Comparison, Schedule, TimedRun, compare_timed_runs
from vecatari.config.options import FrameOptions
from vecatari.games import GAMES
from vecatari.hardware.constants import SCREEN_WIDTH
from vecatari.hardware.framebuffer import SCREEN, replace_row
from vecatari.hardware.palette import get_palette
from vecatari.jit import struct
from vecatari.jit.library import Library
from vecatari.jit.pointers import (
    BUFFER,
    Struct,
    allocate,
    as_array,
    as_struct,
    describe_buffer,
    get_address,
    get_array_address,
)
from vecatari.preprocessing.frame_stack import push_frame, write_observation
from vecatari.preprocessing.pipeline import PipelineMemory
from vecatari.preprocessing.plan import Plan, SourceFormat
from vecatari.preprocessing.structs import FRAME_STACK, PLAN, WORKSPACE

DEFAULTS = Settings(warm_steps=100, schedule=Schedule(seconds=0.6, warmup=0.06))
_STEP_COUNT = 400

_PIPELINE_STATE = struct(
    screens=(SCREEN, 2),
    stack=FRAME_STACK,
    source_frames=BUFFER,  # One step's frames, as palette indices.
    height=np.int64,
    # Addresses.
    plan=np.int64,
    workspace=np.int64,
    observation=np.int64,
)
_PipelineState: TypeAlias = Struct

LIBRARY = Library("preprocessing")


@LIBRARY.export(_PIPELINE_STATE)
def update_screens(state: _PipelineState) -> None:
    """Copies the changed rows of each frame to a screen and marks them dirty, as the ALE engine does.

    The native engine skips this pass, because it marks rows while it renders them.
    """
    source_frames = as_array(state.source_frames, np.uint8)
    for frame in range(FRAMESKIP):
        for row in range(state.height):
            replace_row(state.screens[frame % 2], row, source_frames, (frame * state.height + row) * SCREEN_WIDTH)


@LIBRARY.export(_PIPELINE_STATE)
def update_observation(state: _PipelineState) -> None:
    plan, workspace = as_struct(state.plan, PLAN), as_struct(state.workspace, WORKSPACE)
    push_frame(plan, state.stack, get_address(state.screens[1]), get_address(state.screens[0]), workspace)
    write_observation(plan, state.stack, state.observation, workspace)


class Pipeline:
    """One env's default pipeline, without an emulator: grayscale, max-pooling, resize, stacking and the output copy."""

    def __init__(self, game: str) -> None:
        hardware = GAMES[game].hardware
        self._plan = plan = Plan(
            FrameOptions(), SourceFormat(hardware.height, SCREEN_WIDTH, palette=get_palette(hardware.pal))
        )
        self._state = state = allocate(1, _PIPELINE_STATE)
        self._memory = PipelineMemory([plan], state["stack"], 1)
        self.source_frames = allocate((FRAMESKIP, hardware.height, SCREEN_WIDTH))
        self.observation = allocate(plan.shape)
        state["source_frames"] = describe_buffer(self.source_frames)
        state["height"], state["plan"] = hardware.height, plan.address
        state["workspace"] = get_array_address(self._memory.workspaces)
        state["observation"] = get_array_address(self.observation)
        self.update_screens = partial(update_screens.call, get_array_address(state))
        self.update_observation = partial(update_observation.call, get_array_address(state))

    def load_frames(self, frames: np.ndarray) -> None:
        self.source_frames[...] = frames
        self.update_screens()

    def update_screens_and_observe(self) -> None:
        self.update_screens()
        self.update_observation()


def create_cases(settings: Settings) -> Cases:
    for game in settings.games:
        yield Case("1 thread", game, partial(_measure_game, game, settings))


def record_steps(game: str, skipped_step_count: int, step_count: int) -> np.ndarray:
    """Returns screens of random play as palette indices, of shape (step_count, FRAMESKIP, height, SCREEN_WIDTH)."""
    ale = ale_instance.create_ale(game)
    frames = itertools.islice(
        ale_instance.play_random_frames(ale, skipped_step_count + step_count), skipped_step_count * FRAMESKIP, None
    )
    return np.array([ale.getScreen() for _ in frames]).reshape(step_count, FRAMESKIP, -1, SCREEN_WIDTH)


def _measure_game(game: str, settings: Settings) -> Comparison:
    import cv2

    steps = record_steps(game, settings.warm_steps, _STEP_COUNT)
    gray_frames = get_palette(GAMES[game].hardware.pal)[:, 3][steps[:, -2:]].max(axis=1)
    pipeline, diffing_pipeline = Pipeline(game), Pipeline(game)
    gray_frame, resized = np.empty_like(gray_frames[0]), np.empty_like(pipeline.observation[0])
    resize = partial(cv2.resize, gray_frame, resized.shape[::-1], resized, interpolation=cv2.INTER_AREA)
    timed_runs = {
        "pipeline": _make_timed_run(steps, pipeline.load_frames, pipeline.update_observation),
        "with row diff": _make_timed_run(
            steps, partial(np.copyto, diffing_pipeline.source_frames), diffing_pipeline.update_screens_and_observe
        ),
        "cv2.resize": _make_timed_run(gray_frames, partial(np.copyto, gray_frame), resize),
    }
    return compare_timed_runs(timed_runs, list(timed_runs)[:2], settings.schedule, "steps/s")


def _make_timed_run(
    inputs: np.ndarray, prepare: Callable[[np.ndarray], None], run_step: Callable[[], object]
) -> TimedRun:
    """Returns a function that times `run_step`, excluding `prepare`.

    It makes only whole passes over `inputs`, so that every sample covers the same screens.
    """

    def measure_passes(seconds: float) -> tuple[int, float]:
        deadline, step_count, elapsed = perf_counter() + seconds, 0, 0.0
        while not step_count or perf_counter() < deadline:
            for item in inputs:
                prepare(item)
                start = perf_counter()
                run_step()
                elapsed += perf_counter() - start
            step_count += len(inputs)
        return step_count, elapsed

    return measure_passes
