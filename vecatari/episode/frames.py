"""What steps and episode starts share: emulating frames, testing for the end of a game, and pushing observations."""

from vecatari.engines import abi as engine
from vecatari.engines.abi import CONSOLE_ABI, ConsoleAbi
from vecatari.episode.pcg64 import draw_int
from vecatari.episode.structs import Context, Env
from vecatari.games.rollover import correct_reward, read_counter
from vecatari.hardware.framebuffer import SCREEN
from vecatari.jit import inline, kernel, to_int64
from vecatari.jit.pointers import Address, as_struct, get_address
from vecatari.preprocessing.frame_stack import push_frame
from vecatari.preprocessing.structs import PLAN, Workspace

NO_FRAME_LIMIT = 1 << 31
_PREFETCH_SIZE = SCREEN.itemsize


@kernel
def repeat_action(context: Context, env: Env, action: int, strength: float, frame_limit: int) -> int:
    """Repeats `action` for one frame skip or `frame_limit` frames. Returns the number of frames emulated."""
    abi, episode = as_struct(env.abi, CONSOLE_ABI), env.episode
    abi.strength, first_frame = strength, abi.episode_frame_number
    for remaining_frames in range(min(draw_int(env.rng, context.skip_low, context.skip_high), frame_limit), 0, -1):
        if not context.observes_ram:
            abi.prefetch_address = _get_prefetch_address(env, abi, remaining_frames)
        emulate_frame(env, abi, action)
        if context.stop_skip_at_end and engine.is_finished(abi):
            break
        if context.stop_skip_at_life_loss and is_life_lost(context, abi, episode.lives):
            break
    episode.ended = engine.is_finished(abi) or (context.episodic_life and is_life_lost(context, abi, episode.lives))
    episode.lives = abi.lives
    return max(1, abi.episode_frame_number - first_frame)


@inline
def is_life_lost(context: Context, abi: ConsoleAbi, previous_lives: int) -> bool:
    """By default the last life does not count, since some games show 0 lives for a while before they end."""
    return abi.lives < previous_lives and (abi.lives > 0 or context.count_last_life)


@kernel
def is_capped(context: Context, env: Env) -> bool:
    return (
        engine.is_truncated(as_struct(env.abi, CONSOLE_ABI))
        or 0 < context.max_steps <= env.progress.step_count
        or 0 < context.max_step_frames <= env.progress.frame_count
    )


@kernel
def is_game_finished(context: Context, env: Env) -> bool:
    """Whether the env's next episode will be a new game, rather than the next life of this one."""
    return (
        as_struct(env.abi, CONSOLE_ABI).game_over != 0
        or is_capped(context, env)
        or (env.episode.ended and context.life_loss_ends_game)
    )


@inline
def emulate_frame(env: Env, abi: ConsoleAbi, action: int) -> None:
    """Emulates one frame and adds its reward to the score."""
    counter = read_counter(env.rollover, abi.ram)
    engine.act(abi, action)
    env.episode.score += correct_reward(env.rollover, to_int64(abi.reward), counter, abi.ram)


@inline
def _get_prefetch_address(env: Env, abi: ConsoleAbi, remaining_frames: int) -> Address:
    """An observation uses two screens, the frame ring and the output row. Each frame of a skip prefetches one."""
    if remaining_frames <= 2:
        return abi.previous if remaining_frames == 1 else abi.latest
    ring = env.stack.frames
    if remaining_frames == 3:
        return ring.address
    if as_struct(env.plan, PLAN).bypasses_cache or not env.observation_address:
        return ring.address + max(0, ring.size - _PREFETCH_SIZE)  # No output row is needed, so take the ring's end.
    return env.observation_address


@kernel
def push_observation(context: Context, env: Env, frame_count: int, workspace: Workspace) -> None:
    """Adds the RAM or the screen to the frame stack. Two screens are pooled only if `frame_count` is above 1."""
    abi = as_struct(env.abi, CONSOLE_ABI)
    latest_address = previous_address = get_address(abi.ram)
    if not context.observes_ram:
        is_pooled = context.maxpool and frame_count > 1
        engine.render_frame(abi, is_pooled)
        latest_address, previous_address = abi.latest, abi.previous if is_pooled else abi.latest
    push_frame(as_struct(env.plan, PLAN), env.stack, latest_address, previous_address, workspace)
