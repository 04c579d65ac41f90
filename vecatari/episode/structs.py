"""The structs that the episode kernels read and write."""

import enum
from typing import TypeAlias

import numpy as np

from vecatari.episode.pcg64 import PCG64
from vecatari.episode.results import RESULT
from vecatari.episode.seed_sequence import POOL_SIZE
from vecatari.games.rollover import ROLLOVER
from vecatari.hardware.mt19937 import MT19937
from vecatari.jit import struct
from vecatari.jit.pointers import BUFFER, CACHE_LINE, Struct
from vecatari.preprocessing.structs import FRAME_STACK


class Autoreset(enum.IntEnum):
    """The members have the names of Gymnasium's `AutoresetMode` values."""

    NextStep = 0
    SameStep = 1
    Disabled = 2


class StartOperation(enum.IntEnum):
    """The operations of an episode start. A no-op operation subtracts its argument from the count that it draws."""

    none = 0  # Pads a list.
    apply_seed = 1  # In a seeded reset, seeds the env's generators and loads the ROM.
    reset = 2  # Resets the console, and clears the frame stack.
    noop_frames = 3
    noop_steps = 4
    reset_and_noop_frames = 5  # Equals `reset`, then `noop_frames`, but the engine can take the frames from its cache.
    frame = 6  # Plays one frame of the action in the argument.
    step = 7  # Plays one frame skip of the action in the argument. If that finishes the game, a new game follows.
    clear_stack = 8
    resume = 9  # If no operation follows, the stack keeps only its newest frame, and no frame is pushed.
    check_restart = 10  # Resets the console if the game is over. If any operation has reset it, zeroes PROGRESS.
    clear_frame_count = 11  # Zeroes `PROGRESS.frame_count`.


class SeedMethod(enum.IntEnum):
    """The members have the names of the values of the option `seed_method`."""

    seed_sequence = 0
    mt19937 = 1
    default_rng = 2
    random_state = 3


EPISODE = struct(
    score=np.int64,
    lives=np.int32,  # The value after the previous step, to detect a lost life.
    ended=np.bool_,
)
"""The part of an env that a snapshot stores, besides its random stream, its frame stack and its console."""

PROGRESS = struct(step_count=np.int64, frame_count=np.int64)
"""The agent's steps in the current game, and their frames. Both stay 0 unless a cap needs one of them."""

_OPERATION_LIST = (struct(kind=np.uint8, argument=np.uint8), 4)
START = struct(
    # Constants. An episode starts with `new_game` or `next_life`, and then `every_episode`.
    new_game=_OPERATION_LIST,
    next_life=_OPERATION_LIST,
    every_episode=_OPERATION_LIST,  # After an item that ends the episode, one of the other two lists runs again.
    # The results of the latest operation.
    has_failed=np.bool_,
    needs_new_game=np.bool_,
    is_resumed=np.bool_,
    skip_count=np.int64,  # The number of frames that the first observation may be pooled over.
)

ENV = struct(
    episode=EPISODE,
    progress=PROGRESS,
    rng=PCG64,
    stack=FRAME_STACK,
    result=RESULT,
    start_time=np.float64,  # `CONTEXT.time` at the console's reset.
    observation_address=np.int64,  # Where the current step will write its observation, to prefetch, or 0.
    is_reseeding=np.bool_,  # Whether the current reset has a seed.
    seed_pool=(np.uint32, POOL_SIZE),  # That seed, mixed as by NumPy's `SeedSequence`.
    seed_word=np.uint32,  # Its low 32 bits.
    # Constants.
    abi=np.int64,
    plan=np.int64,
    rollover=ROLLOVER,
    # Only an episode start uses these, so they follow the fields that a step reads.
    start=START,
    noop_rng=MT19937,  # Only some seed methods use it.
    padding=(np.uint8, CACHE_LINE),  # Adjacent envs may run on different threads.
)
Env: TypeAlias = Struct

CONTEXT = struct(
    envs=BUFFER,
    workspaces=BUFFER,
    columns=BUFFER,
    # The inputs, with one item for each env.
    actions=BUFFER,  # int32: ALE's action numbers.
    strengths=BUFFER,  # float32: how far each action turns a paddle.
    observation_size=np.int64,
    final_observations=np.int64,
    time=np.float64,  # `time.perf_counter()` at the latest call, if statistics are recorded.
    # The options.
    autoreset=np.int32,
    skip_low=np.int32,
    skip_high=np.int32,
    noop_low=np.int32,
    noop_high=np.int32,  # Excluded, like `skip_high`.
    max_steps=np.int32,  # The caps on the fields of PROGRESS, or 0 for none.
    max_step_frames=np.int32,
    seed_method=np.int32,  # A SeedMethod.
    reuses_seed=np.bool_,  # Whether a game that ends during a seeded reset restarts with that seed.
    life_loss_ends_game=np.bool_,
    count_last_life=np.bool_,
    termination_hides_truncation=np.bool_,
    truncation_hides_termination=np.bool_,
    life_loss_info=np.bool_,
    stop_skip_at_life_loss=np.bool_,
    episodic_life=np.bool_,
    reward_clipping=np.bool_,
    stop_skip_at_end=np.bool_,
    maxpool=np.bool_,
    maxpool_at_end=np.bool_,
    observes_ram=np.bool_,
)
"""What the kernels of all envs of a batch share."""
Context: TypeAlias = Struct
