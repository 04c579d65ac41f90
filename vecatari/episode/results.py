"""The structs in which the episode kernels report results."""

import numpy as np

from vecatari.jit import struct
from vecatari.jit.pointers import BUFFER

INFO = struct(
    lives=np.int64,
    episode_frame_number=np.int64,
    frame_number=np.int64,
    score=np.int64,
    game_over=np.bool_,
    unclipped_reward=np.float32,
)
"""The keys of `info` and their dtypes. Every info dict, `final_info` and the columns behind them derive from it."""

DETAILS = struct(
    step_count=np.int32,  # `PROGRESS.step_count`.
    step_frames=np.int32,  # `PROGRESS.frame_count`.
    is_first=np.bool_,  # Whether the results are those of a reset, a next-step autoreset or a restore.
    lives_changed=np.bool_,  # Whether the step lost or gained a life,
    lives_decreased=np.bool_,  # and whether it lost one.
    console_game_over=np.bool_,  # ALE's flag, which no cap sets.
    ended=np.bool_,  # Whether the step set `terminated` or `truncated`,
    game_ended=np.bool_,  # and whether that was the end of a game rather than of a life.
    frame_count=np.int32,  # The number of valid frames in the frame stack.
)
"""Results that `info` omits, and that the interfaces of other libraries need."""

STATISTICS = struct(r=np.float64, l=np.int64, t=np.float64)
"""A finished game's unclipped score, length in frames and duration in seconds, under the keys of `info["episode"]`."""

RESULT = struct(
    reward=np.float32,
    terminated=np.bool_,
    truncated=np.bool_,
    info=INFO,
    details=DETAILS,
    # The other fields change only when an episode ends or starts.
    final_info=INFO,
    statistics=STATISTICS,
    needs_reset=np.bool_,
    start_frame=np.int64,  # `episode_frame_number` after the console's reset: selecting a mode takes frames.
)
"""What the latest step, reset or restore of an env reported."""

COLUMN = struct(result_offset=np.int64, item_size=np.int64, data=BUFFER)
"""A contiguous array that holds one scalar field of every env's RESULT."""
