"""Defines the thread pool jobs that serialize an env to bytes and restore it from them, on either engine.

The bytes hold the fixed-size fields, then the latest screen and the previous one, then the frames of the frame stack
from newest to oldest. A compact state has only the first `compact_size` bytes of the fields.
"""

import enum
from typing import TypeAlias

import numpy as np

from vecatari.episode.structs import CONTEXT, ENV, Context, Env
from vecatari.hardware.constants import SCREEN_WIDTH
from vecatari.hardware.framebuffer import SCREEN
from vecatari.hardware.image_codec import decode_image, encode_image, skip_images
from vecatari.jit import inline, pointers, struct
from vecatari.jit.intrinsics import call_address
from vecatari.jit.library import Library
from vecatari.jit.pointers import BUFFER, Address, Struct, as_array, as_struct, copy_items, get_address, view_array
from vecatari.preprocessing.structs import FrameStack

FIELD_RANGE = struct(in_console=np.int64, offset=np.int64, size=np.int64, is_rng=np.int64)
"""A contiguous byte range of stored fields, in the console struct if `in_console` is set, or else in the env struct."""
FieldRange: TypeAlias = Struct


class Contents(enum.IntEnum):
    """The part of a state that a job copies. Each member includes the ones before it."""

    COMPACT_FIELDS = 0
    SCREENS = 1
    FRAME_STACK = 2


STATE_BUFFER = struct(
    data=BUFFER,
    written_size=np.int64,
    screen_size=np.int64,
    contents=np.int64,
    # For a restore: the addresses of new values for these fields of the env, or 0 to keep a field.
    progress=np.int64,
    noop_rng=np.int64,
)
"""One env's destination for `clone_env`, which sets `written_size`, or its source for `restore_env`."""

JOB_ARGUMENTS = struct(
    state_buffers=BUFFER,  # One STATE_BUFFER for each env.
    field_ranges=BUFFER,
    compact_size=np.int64,  # One of `field_ranges` ends at this offset.
    screens_offset=np.int64,  # The offset of `screens` in the console struct.
    frame_size=np.int64,
    frame_width=np.int64,
    include_rng=np.int64,
    observations=np.int64,  # The address of the array to which `restore_env` writes.
    # The addresses of the engine's two hooks, and of two episode kernels.
    before_clone=np.int64,
    after_restore=np.int64,
    observe_env=np.int64,
    refill_stack=np.int64,
)
JobArguments: TypeAlias = Struct

_SCREEN_STRUCT_SIZE = SCREEN.itemsize
_PROGRESS_SIZE = ENV["progress"].itemsize
_NOOP_RNG_SIZE = ENV["noop_rng"].itemsize

LIBRARY = Library("snapshots")


@LIBRARY.export(CONTEXT, int, JOB_ARGUMENTS, int)
def clone_env(context: Context, env_index: int, arguments: JobArguments, thread_index: int) -> None:
    """Serializes env `env_index` into its state buffer."""
    env, buffer = as_array(context.envs, ENV)[env_index], as_array(arguments.state_buffers, STATE_BUFFER)[env_index]
    latest_index = call_address(arguments.before_clone, (env.abi,))
    data, field_ranges, offset = as_array(buffer.data, np.uint8), as_array(arguments.field_ranges, FIELD_RANGE), 0
    for range_index in range(len(field_ranges)):
        field_range = field_ranges[range_index]
        field_bytes = view_array(_get_range_address(env, field_range), field_range.size, np.uint8)
        copy_items(data, offset, field_bytes, 0, field_range.size)
        offset += field_range.size
        if buffer.contents == Contents.COMPACT_FIELDS and offset == arguments.compact_size:
            buffer.written_size = offset
            return

    previous_image = 0
    for age in range(2):
        screen = view_array(_get_pixels_address(env, arguments, latest_index ^ age), buffer.screen_size, np.uint8)
        offset = encode_image(data, offset, screen, previous_image, SCREEN_WIDTH)
        previous_image = get_address(screen)

    previous_image = 0
    for age in range(env.stack.frame_count):
        frame = view_array(_get_frame_address(env.stack, arguments, age), arguments.frame_size, np.uint8)
        offset = encode_image(data, offset, frame, previous_image, arguments.frame_width)
        previous_image = get_address(frame)
    buffer.written_size = offset


@LIBRARY.export(CONTEXT, int, JOB_ARGUMENTS, int)
def restore_env(context: Context, env_index: int, arguments: JobArguments, thread_index: int) -> None:
    """Restores env `env_index` from its state buffer, and writes its observation and info."""
    env, buffer = as_array(context.envs, ENV)[env_index], as_array(arguments.state_buffers, STATE_BUFFER)[env_index]
    data, field_ranges, offset = as_array(buffer.data, np.uint8), as_array(arguments.field_ranges, FIELD_RANGE), 0
    _replace_field(get_address(env.progress), buffer.progress, _PROGRESS_SIZE)
    _replace_field(get_address(env.noop_rng), buffer.noop_rng, _NOOP_RNG_SIZE)
    is_compact = buffer.contents == Contents.COMPACT_FIELDS
    for range_index in range(len(field_ranges)):
        field_range = field_ranges[range_index]
        if arguments.include_rng or not field_range.is_rng:
            field_bytes = view_array(_get_range_address(env, field_range), field_range.size, np.uint8)
            copy_items(field_bytes, 0, data, offset, field_range.size)
        offset += field_range.size
        if is_compact and offset == arguments.compact_size:
            break

    previous_image = 0
    for age in range(2):
        screen = view_array(_get_pixels_address(env, arguments, age), buffer.screen_size, np.uint8)
        if is_compact:
            pointers.fill_bytes(screen, 0, buffer.screen_size, 0)
        else:
            offset = decode_image(data, offset, screen, previous_image, SCREEN_WIDTH)
        previous_image = get_address(screen)

    if buffer.contents != Contents.FRAME_STACK:
        env.stack.frame_count = 1  # The stored count may exceed the depth of this env's stack.
    previous_image = 0
    env.stack.newest_index, env.stack.pooled_screens[0], env.stack.pooled_screens[1] = env.stack.frame_count - 1, 0, 0
    for age in range(env.stack.frame_count if buffer.contents == Contents.FRAME_STACK else 0):
        frame = view_array(_get_frame_address(env.stack, arguments, age), arguments.frame_size, np.uint8)
        offset = decode_image(data, offset, frame, previous_image, arguments.frame_width)
        previous_image = get_address(frame)

    call_address(arguments.after_restore, (env.abi, 0 if is_compact else arguments.include_rng))
    report_job = arguments.observe_env if buffer.contents == Contents.FRAME_STACK else arguments.refill_stack
    call_address(report_job, (get_address(context), env_index, arguments.observations, thread_index))


@LIBRARY.export(int, int, int, int, int, int)
def find_images_end(data: Address, data_size: int, offset: int, image_count: int, image_size: int, width: int) -> int:
    """Exports `skip_images` to Python, for the `data_size` bytes at `data`."""
    return skip_images(view_array(data, data_size, np.uint8), offset, image_count, image_size, width)


@inline
def _replace_field(field: Address, value: Address, size: int) -> None:
    if value:
        copy_items(view_array(field, size, np.uint8), 0, view_array(value, size, np.uint8), 0, size)


@inline
def _get_range_address(env: Env, field_range: FieldRange) -> Address:
    return (env.abi if field_range.in_console else get_address(env)) + field_range.offset


@inline
def _get_pixels_address(env: Env, arguments: JobArguments, screen_index: int) -> Address:
    screen_address = env.abi + arguments.screens_offset + screen_index * _SCREEN_STRUCT_SIZE
    return get_address(as_struct(screen_address, SCREEN).pixels)


@inline
def _get_frame_address(stack: FrameStack, arguments: JobArguments, age: int) -> Address:
    """Returns the address of the frame that is `age` positions before the newest in the ring buffer `stack.frames`."""
    offset = (stack.newest_index - age) * arguments.frame_size
    return stack.frames.address + offset + (stack.frames.size if offset < 0 else 0)
