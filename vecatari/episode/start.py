"""Starts an episode by running the env's start operations, which `settings.py` derives from the options."""

import numpy as np

from vecatari.engines import abi as engine
from vecatari.engines.abi import CONSOLE_ABI
from vecatari.episode.frames import NO_FRAME_LIMIT, emulate_frame, is_game_finished, push_observation, repeat_action
from vecatari.episode.pcg64 import draw_int, scale_word, seed_pcg64, seed_pcg64_from_pool
from vecatari.episode.seed_sequence import generate_word
from vecatari.episode.structs import Context, Env, SeedMethod, StartOperation
from vecatari.hardware.actions import Action
from vecatari.hardware.mt19937 import draw_masked_int, draw_word, seed_mt19937
from vecatari.jit import kernel, noinline, to_int64
from vecatari.jit.pointers import Struct, as_struct
from vecatari.preprocessing.structs import Workspace

_NOOP = int(Action.NOOP)
_FULL_STRENGTH = np.float32(1)


@kernel
def start_episode(context: Context, env: Env, may_continue: bool, workspace: Workspace) -> bool:
    """Runs the start operations, and pushes the first frame. Returns False if the engine failed to load the ROM."""
    as_struct(env.abi, CONSOLE_ABI).strength, env.start.has_failed = _FULL_STRENGTH, False
    _start_life(context, env, may_continue)
    for operation in env.start.every_episode:
        _run_operation(context, env, operation)
        if env.episode.ended:
            _start_life(context, env, True)
    if env.start.is_resumed:
        env.stack.frame_count = 1
    elif not env.start.has_failed:
        push_observation(context, env, env.start.skip_count, workspace)
    return not env.start.has_failed


@kernel
def _start_life(context: Context, env: Env, may_continue: bool) -> None:
    """Continues the game if `may_continue` and it is not finished, or else starts a new game."""
    env.start.needs_new_game = not may_continue or is_game_finished(context, env)
    if not env.start.needs_new_game:
        for operation in env.start.next_life:
            _run_operation(context, env, operation)
    if env.start.needs_new_game:
        env.progress.step_count = env.progress.frame_count = 0
        for operation in env.start.new_game:
            _run_operation(context, env, operation)
    env.episode.lives, env.episode.ended = as_struct(env.abi, CONSOLE_ABI).lives, False


@noinline
def _run_operation(context: Context, env: Env, operation: Struct) -> None:
    abi, kind, argument = as_struct(env.abi, CONSOLE_ABI), operation.kind, to_int64(operation.argument)
    if kind == StartOperation.none or env.start.has_failed:
        return
    env.start.skip_count, env.start.is_resumed = 1, kind == StartOperation.resume
    if kind == StartOperation.apply_seed:
        _apply_seed(context, env)
    elif kind == StartOperation.reset:
        _reset_console(context, env, 0)
    elif kind == StartOperation.noop_frames or kind == StartOperation.noop_steps:
        _play_noops(context, env, _draw_noop_count(context, env) - argument, kind == StartOperation.noop_steps)
    elif kind == StartOperation.reset_and_noop_frames:
        noop_count = max(0, _draw_noop_count(context, env) - argument)
        _play_noops(context, env, noop_count - _reset_console(context, env, noop_count), False)
    elif kind == StartOperation.frame:
        emulate_frame(env, abi, argument)
    elif kind == StartOperation.step:
        env.start.skip_count = repeat_action(context, env, argument, _FULL_STRENGTH, NO_FRAME_LIMIT)
        env.start.needs_new_game = engine.is_finished(abi)
    elif kind == StartOperation.clear_stack:
        env.stack.frame_count = 0
    elif kind == StartOperation.clear_frame_count:
        env.progress.frame_count = 0
    elif kind == StartOperation.check_restart:
        if engine.is_finished(abi):
            _reset_console(context, env, 0)
        if env.stack.frame_count == 0:
            env.progress.step_count = env.progress.frame_count = 0


@kernel
def _play_noops(context: Context, env: Env, noop_count: int, plays_steps: bool) -> None:
    """Plays `noop_count` frames or steps of NOOP. After one that ends the episode, it resets the console."""
    abi = as_struct(env.abi, CONSOLE_ABI)
    for _ in range(noop_count):
        if plays_steps:
            env.start.skip_count = repeat_action(context, env, _NOOP, _FULL_STRENGTH, NO_FRAME_LIMIT)
        else:
            emulate_frame(env, abi, _NOOP)
        if env.episode.ended if plays_steps else engine.is_finished(abi):
            _apply_seed(context, env)
            if env.start.has_failed:
                return
            _reset_console(context, env, 0)
            env.start.skip_count = 1


@kernel
def _apply_seed(context: Context, env: Env) -> None:
    if not env.is_reseeding:
        return
    if context.seed_method == SeedMethod.default_rng:
        seed_pcg64_from_pool(env.rng, env.seed_pool)
        console_seed = draw_int(env.rng, 0, 1 << 31)
    else:  # ale-py derives two seeds: one for `np_random`, and a signed one for the console.
        seed_pcg64(env.rng, generate_word(env.seed_pool, 0))
        console_seed = generate_word(env.seed_pool, 1)
    if context.seed_method == SeedMethod.mt19937 or context.seed_method == SeedMethod.random_state:
        seed_mt19937(env.noop_rng, to_int64(env.seed_word))
    if context.seed_method == SeedMethod.mt19937:  # The C++ vector envs pass the seed itself to the console too.
        console_seed = to_int64(env.seed_word)
    env.is_reseeding = context.reuses_seed
    env.start.has_failed = not engine.load_rom(as_struct(env.abi, CONSOLE_ABI), np.int32(console_seed))


@kernel
def _draw_noop_count(context: Context, env: Env) -> int:
    value_count = to_int64(context.noop_high - context.noop_low)
    if context.seed_method == SeedMethod.mt19937:  # As libstdc++'s `uniform_int_distribution` draws it.
        offset = -1
        while offset < 0:
            offset = scale_word(to_int64(draw_word(env.noop_rng)), value_count)
        return context.noop_low + offset
    if context.seed_method == SeedMethod.random_state:
        return context.noop_low + draw_masked_int(env.noop_rng, value_count)
    return draw_int(env.rng, context.noop_low, context.noop_high)


@kernel
def _reset_console(context: Context, env: Env, noop_count: int) -> int:
    """Starts a new game. Returns how many of the `noop_count` no-op frames the engine has already played."""
    abi = as_struct(env.abi, CONSOLE_ABI)
    played_count = engine.reset_game(abi, noop_count)
    env.episode.score, env.start_time, env.stack.frame_count = abi.reward, context.time, 0
    env.episode.lives, env.result.start_frame = abi.lives, abi.episode_frame_number - played_count
    return played_count
