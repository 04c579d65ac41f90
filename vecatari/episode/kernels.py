"""The episode logic of one env, on either engine: resets, frame skip, lives, rewards and autoreset.

Most exports take the CONTEXT, an env's index, the address of an array with one observation for each env, and the index
of the thread. If that address is 0, they write no observation, and `write_row` can do so later.
"""

import numpy as np

from vecatari.engines import abi as engine
from vecatari.engines.abi import CONSOLE_ABI
from vecatari.episode.columns import FIELD_COUNT, STEP_FIELD_COUNT, write_columns
from vecatari.episode.frames import (
    NO_FRAME_LIMIT,
    is_capped,
    is_game_finished,
    is_life_lost,
    push_observation,
    repeat_action,
)
from vecatari.episode.seeds import SEED, apply_seed
from vecatari.episode.start import start_episode
from vecatari.episode.structs import CONTEXT, ENV, Autoreset, Context, Env
from vecatari.jit import inline, kernel, to_int64
from vecatari.jit.library import Library
from vecatari.jit.pointers import Address, Struct, as_array, as_struct
from vecatari.preprocessing.frame_stack import write_observation
from vecatari.preprocessing.structs import PLAN, WORKSPACE, Workspace

LIBRARY = Library("episode")
job = LIBRARY.export(CONTEXT, int, int, int)


@job
def step_env(context: Context, env_index: int, observations: Address, thread_index: int) -> None:
    """Takes one step with the env's item of `context.actions`, or starts the next episode if the last one has ended."""
    env, workspace = as_array(context.envs, ENV)[env_index], as_array(context.workspaces, WORKSPACE)[thread_index]
    result, env.is_reseeding = env.result, False
    if env.episode.ended:
        if start_episode(context, env, True, workspace):
            _report_start(context, env_index, observations, workspace)
        return

    env.observation_address = _get_row_address(context, env_index, observations) if observations else 0
    action, strength = (
        as_array(context.actions, np.int32)[env_index],
        as_array(context.strengths, np.float32)[env_index],
    )
    frame_count = _take_step(context, env, to_int64(action), strength)
    is_pooled = context.maxpool_at_end or frame_count >= context.skip_low
    push_observation(context, env, frame_count if is_pooled else 1, workspace)
    _fill_info(context, env, result.info)
    if not (result.terminated or result.truncated):
        _report_results(context, env_index, observations, workspace, STEP_FIELD_COUNT)
        return

    result.details.game_ended = result.info.game_over
    if result.info.game_over:
        _fill_statistics(context, env)
    if context.autoreset == Autoreset.SameStep:
        _fill_info(context, env, result.final_info)
        result.final_info.unclipped_reward = result.info.unclipped_reward
        final_address = _get_row_address(context, env_index, context.final_observations)
        write_observation(as_struct(env.plan, PLAN), env.stack, final_address, workspace)
        if env.episode.ended:  # `life_loss_info` sets `terminated` without ending the episode.
            start_episode(context, env, True, workspace)  # It has no seed, so the engine loads nothing and cannot fail.
            _fill_info(context, env, result.info)
    _report_results(context, env_index, observations, workspace, FIELD_COUNT)


@LIBRARY.export(CONTEXT, int, int, int, SEED, int)
def reset_env(
    context: Context, env_index: int, observations: Address, thread_index: int, seed: Struct, may_continue: int
) -> bool:
    """Starts an episode with `seed`, and returns False if the engine failed. `may_continue` resumes a game."""
    env, workspace = as_array(context.envs, ENV)[env_index], as_array(context.workspaces, WORKSPACE)[thread_index]
    env.is_reseeding = apply_seed(env, seed)
    if not start_episode(context, env, may_continue != 0, workspace):
        return False
    _report_start(context, env_index, observations, workspace)
    return True


@job
def observe_env(context: Context, env_index: int, observations: Address, thread_index: int) -> None:
    """Reports the env's current observation and info as a reset would, without changing the env."""
    _report_start(context, env_index, observations, as_array(context.workspaces, WORKSPACE)[thread_index])


@job
def refill_stack(context: Context, env_index: int, observations: Address, thread_index: int) -> None:
    """As `observe_env`, after starting a new frame stack from the console's RAM or screens, pooled as in a step."""
    env, workspace = as_array(context.envs, ENV)[env_index], as_array(context.workspaces, WORKSPACE)[thread_index]
    env.stack.frame_count = 0
    push_observation(context, env, to_int64(context.skip_high) - 1, workspace)
    _report_start(context, env_index, observations, workspace)


@job
def render_screen(context: Context, env_index: int, unused: int, thread_index: int) -> None:
    """Brings the console's latest screen up to date."""
    engine.render_frame(as_struct(as_array(context.envs, ENV)[env_index].abi, CONSOLE_ABI), False)


@job
def write_row(context: Context, env_index: int, row: Address, thread_index: int) -> None:
    """Writes the env's current observation to the address `row`."""
    env, workspace = as_array(context.envs, ENV)[env_index], as_array(context.workspaces, WORKSPACE)[thread_index]
    write_observation(as_struct(env.plan, PLAN), env.stack, row, workspace)


@inline
def _take_step(context: Context, env: Env, action: int, strength: float) -> int:
    """Plays the agent's `action`, and sets the reward and the flags. Returns the number of frames emulated."""
    abi, episode, progress, result = as_struct(env.abi, CONSOLE_ABI), env.episode, env.progress, env.result
    initial_score, initial_lives = episode.score, episode.lives
    frame_limit = max(1, context.max_step_frames - progress.frame_count) if context.max_step_frames else NO_FRAME_LIMIT
    frame_count = repeat_action(context, env, action, strength, frame_limit)
    if context.max_steps or context.max_step_frames:
        progress.step_count += 1
        progress.frame_count += frame_count

    reward = result.info.unclipped_reward = episode.score - initial_score
    result.reward = (reward > 0) - (reward < 0) if context.reward_clipping else reward
    reports_life_loss = context.episodic_life or context.life_loss_info
    terminated = abi.game_over != 0 or (reports_life_loss and is_life_lost(context, abi, initial_lives))
    truncated = is_capped(context, env)
    episode.ended = episode.ended or truncated
    result.terminated = terminated and not (truncated and context.truncation_hides_termination)
    result.truncated = truncated and not (terminated and context.termination_hides_truncation)
    result.details.is_first, result.details.lives_changed = False, abi.lives != initial_lives
    result.details.lives_decreased = abi.lives < initial_lives
    return frame_count


@kernel
def _report_start(context: Context, env_index: int, observations: Address, workspace: Workspace) -> None:
    """Reports an env whose episode has just started or been restored, with no reward and no flags."""
    env = as_array(context.envs, ENV)[env_index]
    result = env.result
    result.reward, result.terminated, result.truncated, result.info.unclipped_reward = 0, False, False, 0
    result.details.is_first, result.details.lives_changed, result.details.lives_decreased = True, False, False
    _fill_info(context, env, result.info)
    _report_results(context, env_index, observations, workspace, FIELD_COUNT)


@kernel
def _report_results(
    context: Context, env_index: int, observations: Address, workspace: Workspace, field_count: int
) -> None:
    """Writes the env's row of `observations`, of the first `field_count` result columns and of the RAM column."""
    env = as_array(context.envs, ENV)[env_index]
    result, details = env.result, env.result.details
    result.needs_reset, details.ended = env.episode.ended, result.terminated or result.truncated
    details.game_ended = details.game_ended and details.ended
    details.step_count, details.frame_count = env.progress.step_count, env.stack.frame_count
    details.step_frames = env.progress.frame_count
    details.console_game_over = as_struct(env.abi, CONSOLE_ABI).game_over != 0
    write_columns(context, env, env_index, field_count)
    if observations:
        row_address = _get_row_address(context, env_index, observations)
        write_observation(as_struct(env.plan, PLAN), env.stack, row_address, workspace)


@inline
def _get_row_address(context: Context, env_index: int, observations: Address) -> Address:
    return observations + env_index * context.observation_size


@inline
def _fill_info(context: Context, env: Env, info: Struct) -> None:
    """Sets the entries that describe the env's state: all but `unclipped_reward`."""
    abi = as_struct(env.abi, CONSOLE_ABI)
    info.lives, info.episode_frame_number, info.frame_number = abi.lives, abi.episode_frame_number, abi.frame_number
    info.score, info.game_over = env.episode.score, is_game_finished(context, env)


@inline
def _fill_statistics(context: Context, env: Env) -> None:
    result = env.result
    result.statistics.r, result.statistics.t = env.episode.score, context.time - env.start_time
    # A restored game may have had a shorter reset than the one that set `start_frame`.
    result.statistics.l = max(0, result.info.episode_frame_number - result.start_frame)
