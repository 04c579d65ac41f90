"""Adds frames to an env's frame stack, and writes the stack as an observation."""

import numpy as np

from vecatari.hardware.framebuffer import SCREEN, WHOLE_ROW
from vecatari.jit import inline, noinline
from vecatari.jit.pointers import Address, as_array, as_struct, copy_items, fill_bytes, get_address, view_array
from vecatari.preprocessing.changes import collect_dirty_masks, find_required_rows, find_stale_rows
from vecatari.preprocessing.color import Source, pool_packed_images
from vecatari.preprocessing.layout import interleave_planes
from vecatari.preprocessing.resize import run_stage
from vecatari.preprocessing.scaling import scale_bytes
from vecatari.preprocessing.structs import FrameStack, PlanStruct, StackPadding, Stage, Workspace

_PADDING = -1  # The ring offset that denotes a frame of zeros.


@noinline
def push_frame(plan: PlanStruct, stack: FrameStack, latest: Address, previous: Address, workspace: Workspace) -> None:
    """Preprocesses the maximum of the source frames `latest` and `previous`, and adds the result to `stack`.

    To begin an episode, set `stack.frame_count` to 0 first. If the sources are SCREENs, only the pixels that depend on
    changes since the newest frame are recomputed.
    """
    frame_size = plan.plane_count * plan.plane_size
    frames, previous_index = as_array(stack.frames, np.uint8), stack.newest_index
    stack.newest_index = previous_index + 1 if previous_index + 1 < plan.depth else 0
    stack.frame_count = min(stack.frame_count + 1, plan.depth)
    image = view_array(get_address(frames) + stack.newest_index * frame_size, frame_size, np.uint8)
    if plan.stage_count == 0:
        copy_items(image, 0, view_array(latest, frame_size, np.uint8), 0, frame_size)
        return

    stage, dirty_masks = plan.stages[0], as_array(workspace.dirty_masks, np.uint8)
    if stage.is_source_screen:
        collect_dirty_masks(stage, stack, latest, previous, dirty_masks)
        if plan.depth > 1:
            copy_items(image, 0, frames, previous_index * frame_size, frame_size)
        latest_pixels = get_address(as_struct(latest, SCREEN).pixels)
        source = latest_pixels, get_address(as_struct(previous, SCREEN).pixels), latest_pixels
    else:
        fill_bytes(dirty_masks, 0, stage.source_height, WHOLE_ROW)
        pool_packed_images(stage, latest, previous, as_array(workspace.planar_source, np.uint8))
        source = _get_planar_source(stage, workspace.planar_source.address)

    stale_masks = as_array(workspace.stale_masks, np.uint8)
    if plan.stage_count == 1:
        find_stale_rows(stage, dirty_masks, stale_masks, workspace)
        run_stage(stage, source, image, stale_masks, workspace)
        return

    last_stage, intermediate_masks = plan.stages[1], as_array(workspace.intermediate_masks, np.uint8)
    find_stale_rows(stage, dirty_masks, intermediate_masks, workspace)
    find_stale_rows(last_stage, intermediate_masks, stale_masks, workspace)
    buffer = stack.intermediate_image
    if not buffer.size:  # The workspace holds another env's image, so unchanged pixels must be computed too.
        buffer = workspace.intermediate_image
        find_required_rows(last_stage, stale_masks, intermediate_masks, workspace)
    run_stage(stage, source, as_array(buffer, np.uint8), intermediate_masks, workspace)
    run_stage(last_stage, _get_planar_source(last_stage, buffer.address), image, stale_masks, workspace)


@inline
def _get_planar_source(stage: Stage, image: Address) -> Source:
    plane_pitch = stage.source_height * stage.source_width if stage.source_plane_count > 1 else 0
    return image, image + plane_pitch, image + 2 * plane_pitch


@noinline
def write_observation(plan: PlanStruct, stack: FrameStack, destination: Address, workspace: Workspace) -> None:
    """Writes `stack` to `destination` in the layout and scale of `plan`, oldest frame first."""
    frame_size, frames = plan.plane_count * plan.plane_size, as_array(stack.frames, np.uint8)
    if plan.newest_frame_only:
        frame = view_array(destination, frame_size, np.uint8)
        copy_items(frame, 0, frames, stack.newest_index * frame_size, frame_size)
        return
    if plan.interleaved_plane_count == 1:
        _write_planes(plan, stack, destination, plan.multiplier != 0)
        return

    is_partial = stack.frame_count < plan.depth
    if is_partial:
        _write_planes(plan, stack, workspace.padded_stack.address, False)
        frames = as_array(workspace.padded_stack, np.uint8)
    plane_offsets = as_array(workspace.plane_offsets, np.int64)
    for position in range(plan.depth):
        frame_offset = position * frame_size if is_partial else _get_frame_offset(plan, stack, position)
        for plane in range(plan.plane_count):
            plane_offsets[np.uint64(position * plan.plane_count + plane)] = frame_offset + plane * plan.plane_size
    size = plan.depth * frame_size
    unscaled = view_array(workspace.unscaled.address if plan.multiplier else destination, size, np.uint8)
    interleave_planes(plan, frames, plane_offsets, unscaled)
    if plan.multiplier:
        scale_bytes(plan, get_address(unscaled), destination, size)


@inline
def _get_frame_offset(plan: PlanStruct, stack: FrameStack, position: int) -> int:
    """Returns the offset in the ring of the frame at `position` in the observation, or _PADDING."""
    age = (stack.frame_count if plan.padding == StackPadding.TRAILING_ZERO else plan.depth) - 1 - position
    if plan.padding != StackPadding.RESET and not 0 <= age < stack.frame_count:
        return _PADDING
    index = stack.newest_index - min(age, stack.frame_count - 1)
    return (index if index >= 0 else index + plan.depth) * plan.plane_count * plan.plane_size


@noinline
def _write_planes(plan: PlanStruct, stack: FrameStack, destination: Address, is_scaled: bool) -> None:
    """Writes the frames of `stack` and its padding to `destination`, as float32 if `is_scaled` and else as bytes."""
    frame_size = plan.plane_count * plan.plane_size
    output_size = 4 * frame_size if is_scaled else frame_size
    for position in range(plan.depth):
        output = view_array(destination + position * output_size, output_size, np.uint8)
        frame_offset = _get_frame_offset(plan, stack, position)
        if frame_offset == _PADDING:
            fill_bytes(output, 0, output_size, 0 if is_scaled else plan.offset)  # That byte scales to 0.
        elif is_scaled:
            scale_bytes(plan, stack.frames.address + frame_offset, get_address(output), frame_size)
        else:
            copy_items(output, 0, as_array(stack.frames, np.uint8), frame_offset, frame_size)
