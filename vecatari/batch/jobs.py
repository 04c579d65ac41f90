"""The tasks of a batch. Each runs an episode kernel on one env, and updates that env's items of the CONTROL with it."""

import numpy as np

from vecatari.batch.control import CONTROL, Control, Start
from vecatari.batch.result_queue import push_env
from vecatari.episode.seeds import NO_SEED, SEED
from vecatari.jit import inline, kernel
from vecatari.jit.intrinsics import call_address
from vecatari.jit.library import Library
from vecatari.jit.pointers import Address, allocate_on_stack, as_array, as_struct, fill_bytes, get_address, view_array

_SEED_SIZE = SEED.itemsize

LIBRARY = Library("batch")
job = LIBRARY.export(CONTROL, int, int, int)


@job
def run_step(control: Control, env_index: int, observations: Address, thread_index: int) -> None:
    _step_env(control, env_index, observations, thread_index)


@job
def run_queued_step(control: Control, env_index: int, observations: Address, thread_index: int) -> None:
    """As `run_step`, for a partial batch, whose results are queued in the order in which the envs finish."""
    _step_env(control, env_index, observations, thread_index)
    push_env(control.queue, env_index)


@job
def run_start(control: Control, env_index: int, observations: Address, thread_index: int) -> None:
    """Resets or restores the env, according to `control.start`."""
    start, is_started = control.start, as_array(control.started, np.uint8)[env_index] != 0
    if start < Start.RESTORE.value:
        keeps_seed = is_started and start == Start.NEXT_LIFE
        is_unseeded = as_array(control.seeds, SEED)[env_index].value == NO_SEED
        has_ended = start == Start.NEXT_EPISODE and as_array(control.needs_reset, np.uint8)[env_index] != 0
        may_continue = keeps_seed or (has_ended and is_unseeded)
        _reset_env(control, env_index, observations, thread_index, keeps_seed, may_continue)
    elif is_started or start == Start.RESTORE or _reset_env(control, env_index, 0, thread_index, True, False):
        call_address(control.restore_env, (get_address(control), env_index, control.restore_argument, thread_index))
        _record_output(control, env_index, observations)


@job
def run_observe(control: Control, env_index: int, observations: Address, thread_index: int) -> None:
    """Reports the env as a reset would, without changing it. An env that is not started shows zeros."""
    if as_array(control.started, np.uint8)[env_index]:
        call_address(control.observe_env, (get_address(control), env_index, observations, thread_index))
        _record_output(control, env_index, observations)
    else:
        size = control.context.observation_size
        fill_bytes(view_array(observations + env_index * size, size, np.uint8), 0, size, 0)


@inline
def _step_env(control: Control, env_index: int, observations: Address, thread_index: int) -> None:
    if as_array(control.started, np.uint8)[env_index]:
        call_address(control.step_env, (get_address(control), env_index, observations, thread_index))
        _record_output(control, env_index, observations)
    else:
        _reset_env(control, env_index, observations, thread_index, False, False)


@kernel
def _reset_env(
    control: Control, env_index: int, observations: Address, thread_index: int, keeps_seed: bool, may_continue: bool
) -> bool:
    """Returns whether the reset succeeded. It consumes the env's deferred seed, unless `keeps_seed` is set."""
    seed = as_array(control.seeds, SEED)[env_index]
    if keeps_seed or seed.value == NO_SEED:
        seed = as_struct(get_address(allocate_on_stack(_SEED_SIZE, np.uint8)), SEED)
        seed.value = NO_SEED if as_array(control.started, np.uint8)[env_index] else control.entropy + env_index
    arguments = get_address(control), env_index, observations, thread_index, get_address(seed), np.int64(may_continue)
    if not call_address(control.reset_env, arguments):
        control.has_failed = True
        return False
    seed.value = NO_SEED
    _record_output(control, env_index, observations)
    return True


@inline
def _record_output(control: Control, env_index: int, observations: Address) -> None:
    """Records that the env is started, and has written to `observations`. Threads share these cache lines."""
    started, is_buffered = as_array(control.started, np.uint8), as_array(control.is_buffered, np.uint8)
    if not started[env_index] or is_buffered[env_index] != (observations == control.observations):
        started[env_index], is_buffered[env_index] = True, observations == control.observations
