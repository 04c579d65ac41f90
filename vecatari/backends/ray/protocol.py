"""Encodes the report that a shard returns after a step: each env's results, and a delta of its observation.

Ray inlines a return value of under 100 KiB in the reply to the call. A larger one goes through the object store, which
takes longer than the step itself. Most of an observation is frames that the caller already has, and most of the newest
frame equals the previous one, so the delta is usually a few hundred bytes for each env.
"""

import math
import pickle
from typing import NamedTuple

import numpy as np

from vecatari.config.options import FrameOptions
from vecatari.episode.results import RESULT
from vecatari.preprocessing.plan import Plan

Rows = np.ndarray | slice
"""Env indices within a shard, or `slice(None)` for all of its envs."""

_MAX_INLINE_BYTES = 100_000
_MAX_CHUNK_COUNT = 64  # Ray inlines up to 10 MiB of one call's results.
_SIZE_MARGIN = 1.3
_SIZE_ESTIMATE_DECAY = 0.98
_SPARE_FRAME_COUNT = 32


class ShardReport(NamedTuple):
    """The results of a step, reset or restore for a subset of a shard's envs."""

    env_results: np.ndarray
    """RESULT structs."""
    started: np.ndarray
    word_offsets: np.ndarray | None
    """The offsets of `word_values` in the predicted observations, or None if they are complete observations."""
    word_values: np.ndarray
    final_observations: np.ndarray | None
    """The final observations of the envs that ended, in same-step mode."""


class DeltaCodec:
    """Delta-encodes or decodes the observations of one shard.

    The shard and the caller each keep an instance with the latest observations, so both compute the same prediction:
    each stack shifts by one frame, and its newest frame repeats. The observations are a sliding window over a longer
    buffer, so shifting all stacks only advances the window.
    """

    def __init__(self, env_count: int, plan: Plan, options: FrameOptions) -> None:
        frame_bytes = plan.nbytes // options.stack_num
        word_dtype = np.dtype(f"u{math.gcd(frame_bytes, 8)}")
        is_frame_major = options.stack_num > 1 and (options.layout != "hwc" or options.obs_type == "ram")
        self._shift_words = frame_bytes // word_dtype.itemsize if is_frame_major else 0
        self._shape = env_count, plan.nbytes // word_dtype.itemsize
        self._buffer = np.zeros(math.prod(self._shape) + _SPARE_FRAME_COUNT * self._shift_words, word_dtype)
        self._offset_dtype = np.min_scalar_type(len(self._buffer))
        self._plan = plan
        self._window_start = 0
        self._move_window(0)

    @property
    def observations(self) -> np.ndarray:
        """A view of the latest observations, which the next `encode` or `decode` invalidates."""
        return self._words.view(self._plan.dtype).reshape(-1, *self._plan.shape)

    def encode(
        self, rows: Rows, observations: np.ndarray, *, is_keyframe: bool
    ) -> tuple[np.ndarray | None, np.ndarray]:
        """Stores `observations`, and returns the offsets and values of the words that differ from the prediction.

        With `is_keyframe`, it returns None and all words.
        """
        words = observations.reshape(len(observations), -1).view(self._buffer.dtype)
        if is_keyframe:
            self._words[rows] = words
            return None, words
        predicted = self._predict(rows)
        word_offsets = np.flatnonzero(words != predicted)
        word_values = words.take(word_offsets)
        self._apply_delta(rows, predicted, word_offsets, word_values)
        return word_offsets.astype(self._offset_dtype), word_values

    def decode(self, rows: Rows, word_offsets: np.ndarray | None, word_values: np.ndarray) -> None:
        """Updates the observations of `rows` from the return values of `encode`."""
        if word_offsets is None:
            self._words[rows] = word_values
        else:
            self._apply_delta(rows, self._predict(rows), word_offsets, word_values)

    def _predict(self, rows: Rows) -> np.ndarray:
        """Returns the predicted words of `rows`: a view of the buffer for a slice, and otherwise a copy."""
        shift_words = self._shift_words
        if not shift_words:
            return self._words[rows]
        if not isinstance(rows, slice):
            return np.concatenate([self._words[rows, shift_words:], self._words[rows, -shift_words:]], axis=1)
        if self._window_start == _SPARE_FRAME_COUNT * shift_words:
            self._buffer[: self._words.size] = self._buffer[self._window_start :]
            self._window_start = 0
        self._move_window(self._window_start + shift_words)
        frames = self._words.view(
            f"V{shift_words * self._words.itemsize}"
        )  # In two dimensions, NumPy would copy twice.
        frames[:, -1] = frames[:, -2]
        return self._words

    def _apply_delta(
        self, rows: Rows, predicted: np.ndarray, word_offsets: np.ndarray, word_values: np.ndarray
    ) -> None:
        predicted.put(word_offsets, word_values)
        if not isinstance(rows, slice):
            self._words[rows] = predicted

    def _move_window(self, window_start: int) -> None:
        self._window_start = window_start
        self._words: np.ndarray = self._buffer[window_start : window_start + math.prod(self._shape)].reshape(
            self._shape
        )


def update_size_estimate(estimate: float, actual_size: float) -> float:
    """Returns the next estimate of a report's size, which rises at once and decays slowly.

    Sizes jump when episodes start, and an underestimate costs more than an overestimate.
    """
    return max(actual_size, estimate * _SIZE_ESTIMATE_DECAY)


def get_chunk_count(report_bytes: float) -> int:
    """Returns the number of chunks that lets Ray inline about `report_bytes`. A wrong estimate costs only time."""
    chunk_count = math.ceil(report_bytes * _SIZE_MARGIN / _MAX_INLINE_BYTES)
    return chunk_count if 1 <= chunk_count <= _MAX_CHUNK_COUNT else 1


def pack_report(report: ShardReport, chunk_count: int) -> bytes | list[bytes]:
    """Serializes `report` into `chunk_count` bytes objects, which Ray transfers without serializing them again.

    A single chunk is returned without a list, as Ray requires for `num_returns=1`.
    """
    data = pickle.dumps((report.env_results.tobytes(), *report[1:]), pickle.HIGHEST_PROTOCOL)
    chunk_size = math.ceil(len(data) / chunk_count)
    return (
        data
        if chunk_count == 1
        else [data[index * chunk_size : (index + 1) * chunk_size] for index in range(chunk_count)]
    )


def unpack_report(chunks: list[bytes]) -> ShardReport:
    env_results, *other_fields = pickle.loads(b"".join(chunks))
    return ShardReport(np.frombuffer(env_results, RESULT), *other_fields)
