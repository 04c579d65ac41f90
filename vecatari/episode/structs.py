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

NO_SEED = -1
"""In `BATCH.seeds`: the env's random streams continue."""
PREMIXED_SEED = -2
"""In `BATCH.seeds`: the seed does not fit in an int64, and the caller has written its `seed_pool` and `seed_word`."""


class Autoreset(enum.IntEnum):
    """The members have the names of Gymnasium's `AutoresetMode` values."""

    NextStep = 0
    SameStep = 1
    Disabled = 2


class FireReset(enum.IntEnum):
    """The members have the names of the values of the option `fire_reset_method`."""

    disabled = 0
    steps = 1
    first_frame = 2
    last_frame = 3


class LifeLossReset(enum.IntEnum):
    """The members have the names of the values of the option `life_loss_reset`."""

    noop_step = 0
    noop_start = 1
    new_game = 2
    resume = 3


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

ENV = struct(
    episode=EPISODE,
    progress=PROGRESS,
    rng=PCG64,
    stack=FRAME_STACK,
    result=RESULT,
    start_time=np.float64,  # `BATCH.time` at the console's reset.
    observation_address=np.int64,  # Where the current step will write its observation, to prefetch, or 0.
    is_reseeding=np.bool_,  # Whether the current reset has a seed.
    seed_pool=(np.uint32, POOL_SIZE),  # That seed, mixed as by NumPy's `SeedSequence`.
    seed_word=np.uint32,  # Its low 32 bits.
    # Constants.
    abi=np.int64,
    plan=np.int64,
    rollover=ROLLOVER,
    fire_reset=np.int32,  # A FireReset.
    fire_actions=(np.int32, 2),
    noop_rng=MT19937,  # Only some seed methods use it. It is large, so it follows the fields that a step reads.
    padding=(np.uint8, CACHE_LINE),  # Adjacent envs may run on different threads.
)
Env: TypeAlias = Struct

BATCH = struct(
    envs=BUFFER,
    workspaces=BUFFER,
    columns=BUFFER,
    # The inputs, with one item for each env.
    actions=BUFFER,  # int32: ALE's action numbers.
    strengths=BUFFER,  # float32: how far each action turns a paddle.
    seeds=BUFFER,  # int64
    observation_size=np.int64,
    final_observations=np.int64,
    time=np.float64,  # `time.perf_counter()` at the latest call, if statistics are recorded.
    # The options.
    autoreset=np.int32,
    skip_low=np.int32,
    skip_high=np.int32,
    noop_low=np.int32,
    noop_high=np.int32,  # Excluded, like `skip_high`.
    life_loss_reset=np.int32,  # A LifeLossReset.
    max_steps=np.int32,  # The caps on the fields of PROGRESS, or 0 for none.
    max_step_frames=np.int32,
    seed_method=np.int32,  # A SeedMethod.
    noops_are_steps=np.bool_,
    count_last_life=np.bool_,
    termination_hides_truncation=np.bool_,
    truncation_hides_termination=np.bool_,
    life_loss_info=np.bool_,
    stop_skip_at_life_loss=np.bool_,
    episodic_life=np.bool_,
    reward_clipping=np.bool_,
    stop_skip_at_end=np.bool_,
    maxpool=np.bool_,
    observes_ram=np.bool_,
)
BatchStruct: TypeAlias = Struct
