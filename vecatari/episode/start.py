"""Starts an episode: a new game or the next life, the no-op start and the fire reset."""

import numpy as np

from vecatari.engines import abi as engine
from vecatari.engines.abi import CONSOLE_ABI
from vecatari.episode.frames import NO_FRAME_LIMIT, emulate_frame, is_game_finished, push_observation, repeat_action
from vecatari.episode.pcg64 import draw_int, scale_word, seed_pcg64, seed_pcg64_from_pool
from vecatari.episode.seed_sequence import generate_word
from vecatari.episode.structs import BatchStruct, Env, FireReset, LifeLossReset, SeedMethod
from vecatari.hardware.actions import Action
from vecatari.hardware.mt19937 import draw_masked_int, draw_word, seed_mt19937
from vecatari.jit import inline, kernel, to_int64
from vecatari.jit.pointers import as_struct
from vecatari.preprocessing.structs import Workspace

_NOOP, _FIRE = int(Action.NOOP), int(Action.FIRE)
_FULL_STRENGTH = np.float32(1)
_ENGINE_FAILED, _RESUMED = -1, -2


@kernel
def start_episode(batch: BatchStruct, env: Env, may_continue: bool, workspace: Workspace) -> bool:
    """Starts a life, performs the fire reset, and pushes the first frame. Returns False if the engine failed."""
    frame_count = _start_life(batch, env, may_continue)
    for action_index in range(2 if env.fire_reset == FireReset.steps else 0):
        if frame_count != _ENGINE_FAILED:
            action = to_int64(env.fire_actions[action_index])
            frame_count = repeat_action(batch, env, action, _FULL_STRENGTH, NO_FRAME_LIMIT)
            if env.episode.ended:
                frame_count = _start_life(batch, env, True)
    if frame_count == _ENGINE_FAILED:
        return False
    if frame_count == _RESUMED:
        env.stack.frame_count = 1
        return True
    if batch.life_loss_reset != LifeLossReset.noop_start:  # A reset of the console clears the stack in any case.
        env.stack.frame_count = 0
    push_observation(batch, env, frame_count, workspace)
    return True


@kernel
def _start_life(batch: BatchStruct, env: Env, may_continue: bool) -> int:
    """Continues the game if `may_continue` and it is not over, or else starts a new game.

    Returns the number of frames that the first observation may be pooled over, or _ENGINE_FAILED. It returns _RESUMED
    if it played no frame, so that the newest frame of the stack is the first observation.
    """
    abi, frame_count = as_struct(env.abi, CONSOLE_ABI), 0
    if may_continue and not is_game_finished(batch, env):
        if batch.life_loss_reset == LifeLossReset.noop_start:
            frame_count = _play_start_frames(batch, env, _draw_noop_count(batch, env))
        elif batch.life_loss_reset == LifeLossReset.resume:
            frame_count = _RESUMED
        else:
            skip_count = repeat_action(batch, env, _NOOP, _FULL_STRENGTH, NO_FRAME_LIMIT)
            frame_count = 0 if engine.is_finished(abi) else skip_count
    if frame_count == 0:
        frame_count = _start_game(batch, env)
    env.episode.lives, env.episode.ended = abi.lives, False
    return frame_count


@inline
def _start_game(batch: BatchStruct, env: Env) -> int:
    """Resets the console and plays the no-op start. Returns what `_play_start_frames` returns."""
    if not _seed_console(batch, env):
        return _ENGINE_FAILED
    env.progress.step_count = env.progress.frame_count = 0
    as_struct(env.abi, CONSOLE_ABI).strength, noop_count = _FULL_STRENGTH, _draw_noop_count(batch, env)
    starts_with_noop_frames = env.fire_reset != FireReset.first_frame and not batch.noops_are_steps
    played_count = _reset_console(batch, env, noop_count if starts_with_noop_frames else 0)
    return _play_start_frames(batch, env, noop_count - played_count)


@kernel
def _draw_noop_count(batch: BatchStruct, env: Env) -> int:
    """Returns the number of NOOP frames or steps in a no-op start. A frame of FIRE replaces one of them."""
    if batch.seed_method == SeedMethod.mt19937:  # As libstdc++'s `uniform_int_distribution` draws it.
        offset = -1
        while offset < 0:
            offset = scale_word(to_int64(draw_word(env.noop_rng)), to_int64(batch.noop_high - batch.noop_low))
        frame_count = batch.noop_low + offset
    elif batch.seed_method == SeedMethod.random_state:
        frame_count = batch.noop_low + draw_masked_int(env.noop_rng, to_int64(batch.noop_high - batch.noop_low))
    else:
        frame_count = draw_int(env.rng, batch.noop_low, batch.noop_high)
    has_fire_frame = env.fire_reset == FireReset.first_frame or env.fire_reset == FireReset.last_frame
    return max(0, frame_count - 1) if has_fire_frame else frame_count


@kernel
def _play_start_frames(batch: BatchStruct, env: Env, noop_count: int) -> int:
    """Plays `noop_count` frames or steps of NOOP, and the frame of FIRE if there is one.

    Returns the number of frames that the first observation may be pooled over, or _ENGINE_FAILED.
    """
    abi, frame_count = as_struct(env.abi, CONSOLE_ABI), 1
    abi.strength = _FULL_STRENGTH
    if env.fire_reset == FireReset.first_frame:
        emulate_frame(env, abi, _FIRE)
    for _ in range(noop_count):
        if batch.noops_are_steps:
            frame_count = repeat_action(batch, env, _NOOP, _FULL_STRENGTH, NO_FRAME_LIMIT)
        else:
            emulate_frame(env, abi, _NOOP)
        if env.episode.ended if batch.noops_are_steps else engine.is_finished(abi):
            if not _seed_console(batch, env):
                return _ENGINE_FAILED
            _reset_console(batch, env, 0)
            frame_count = 1
    if env.fire_reset == FireReset.last_frame:
        emulate_frame(env, abi, _FIRE)
        return 1
    return frame_count


@kernel
def _seed_console(batch: BatchStruct, env: Env) -> bool:
    """In a seeded reset, seeds the env's random streams and loads the ROM. Returns False if the engine failed."""
    if not env.is_reseeding:
        return True
    # Only Gymnasium's start of no-op frames passes the seed again when it starts over.
    env.is_reseeding = batch.seed_method == SeedMethod.seed_sequence and not batch.noops_are_steps
    if batch.seed_method == SeedMethod.default_rng:
        seed_pcg64_from_pool(env.rng, env.seed_pool)
        console_seed = draw_int(env.rng, 0, 1 << 31)
    else:  # ale-py derives two seeds: one for `np_random`, and a signed one for the console.
        seed_pcg64(env.rng, generate_word(env.seed_pool, 0))
        console_seed = generate_word(env.seed_pool, 1)
    if batch.seed_method == SeedMethod.mt19937 or batch.seed_method == SeedMethod.random_state:
        seed_mt19937(env.noop_rng, to_int64(env.seed_word))
    if batch.seed_method == SeedMethod.mt19937:  # The C++ vector envs pass the seed itself to the console too.
        console_seed = to_int64(env.seed_word)
    return engine.load_rom(as_struct(env.abi, CONSOLE_ABI), np.int32(console_seed))


@kernel
def _reset_console(batch: BatchStruct, env: Env, noop_count: int) -> int:
    """Starts a new game. Returns how many of the `noop_count` no-op frames the engine has already played."""
    abi = as_struct(env.abi, CONSOLE_ABI)
    played_count = engine.reset_game(abi, noop_count)
    env.episode.score, env.start_time, env.stack.frame_count = abi.reward, batch.time, 0
    env.episode.lives, env.result.start_frame = abi.lives, abi.episode_frame_number - played_count
    return played_count
