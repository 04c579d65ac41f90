"""Compares the frame pipeline with OpenCV, Pillow and scikit-image, over all of its options."""

import dataclasses

import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from tests.support import frame_references as reference
from vecatari.config.options import StepOptions
from vecatari.hardware.constants import SCREEN_WIDTH
from vecatari.hardware.framebuffer import ROW_CHUNK_SIZE, SCREEN, WHOLE_ROW
from vecatari.hardware.palette import get_palette
from vecatari.jit.pointers import allocate, are_guards_intact, get_array_address, get_row_addresses
from vecatari.preprocessing.pipeline import PipelineMemory
from vecatari.preprocessing.plan import Plan, SourceFormat
from vecatari.wrappers.images import IMAGE_ENV, ImageStacks, make_image_batch, observe_env

SCREEN_HEIGHTS = (210, 214, 220, 230, 250)
SINGLE_ENV_MASK = np.ones(1, bool)

sizes = st.integers(1, 300) | st.sampled_from([21, 32, 35, 40, 42, 70, 80, 84, 105, 160, 210])
slice_bounds = st.none() | st.integers(-40, 200)
slices = st.builds(slice, st.none() | st.integers(0, 40), slice_bounds, st.sampled_from([None, None, 2, 3]))
slices |= st.builds(slice, slice_bounds, st.none(), st.sampled_from([-1, -2]))
shapes = st.tuples(sizes, sizes)
seeds = st.integers(0, 2**32)


def make_options_strategy(**overrides):
    strategies = {
        "obs_type": st.sampled_from(["grayscale", "rgb"]),
        "crop": st.none() | st.tuples(slices, slices),
        "img_height": sizes | st.none(),
        "img_width": sizes | st.none(),
        "interpolation": st.sampled_from(reference.EXACT_INTERPOLATIONS),
        "resize_via": st.none() | shapes,
        "gray_method": st.sampled_from(["luma", "mean", "truncated_luma"]),
        "gray_after_resize": st.booleans(),
        "scale": st.sampled_from([None, "unit", "centered"]),
        "stack_num": st.integers(1, 5),
        "stack_padding": st.sampled_from(["reset", "zero", "trailing_zero"]),
        "layout": st.sampled_from(["stack", "chw", "hwc"]),
        "num_threads": st.just(1),
    }
    return st.builds(StepOptions, **strategies | overrides)


def assume_crop_is_nonempty(options, shape):
    if options.crop:
        assume(np.empty(shape[:2])[options.crop].size)


def check_images(options, shape, seed, step_count, max_levels):
    assume_crop_is_nonempty(options, shape)
    stacks, frames = ImageStacks(1, shape, options), []
    observation = allocate((1, *stacks.plan.shape), stacks.plan.dtype)
    rng = np.random.default_rng(seed)
    for step in range(step_count):
        pooled_images = rng.integers(0, 256, (1 + step % 2, *shape), np.uint8)
        for image in pooled_images:
            stacks.capture_images([image], SINGLE_ENV_MASK)
        frames.append(reference.compute_frame(pooled_images, options))
        reference.assert_within_levels(
            max_levels, stacks.write_observations(observation)[0], reference.compute_observation(frames, options)
        )
    assert are_guards_intact()


@settings(max_examples=400)
@given(make_options_strategy(), shapes, seeds)
@example(StepOptions(img_height=None, img_width=1, gray_method="luma"), (2000, 210), 0)  # 1 / (1 / 210) != 210
def test_color_images_equal_reference(options, shape, seed):
    check_images(options, (*shape, 3), seed, step_count=options.stack_num + 1, max_levels=0)


@settings(max_examples=150)
@given(make_options_strategy(obs_type=st.just("grayscale")), shapes, seeds)
def test_gray_images_equal_reference(options, shape, seed):
    check_images(options, shape, seed, step_count=2, max_levels=0)


@settings(max_examples=200)
@given(make_options_strategy(crop=st.none(), resize_via=st.none()), st.tuples(*[st.integers(1, 60)] * 2), st.data())
def test_integer_ratios_equal_opencv(options, size, data):
    """OpenCV has separate code paths for integer ratios, which round differently."""
    options = dataclasses.replace(options, img_height=size[0], img_width=size[1])
    shape = [length * data.draw(st.integers(1, 6)) for length in size]
    check_images(options, (*shape, 3), seed=0, step_count=1, max_levels=0)


@settings(max_examples=100)
@given(make_options_strategy(interpolation=st.just("antialias"), resize_via=st.none(), scale=st.none()), shapes, seeds)
def test_antialiasing_is_within_one_level_of_scikit_image(options, shape, seed):
    check_images(options, (*shape, 3), seed, step_count=1, max_levels=1)


@pytest.mark.parametrize("interpolation", reference.EXACT_INTERPOLATIONS)
@pytest.mark.parametrize("size", [(1, 1), (1, 2048), (2048, 1), (2048, 2048)])
def test_extreme_sizes_equal_reference(size, interpolation):
    options = StepOptions(img_height=size[0], img_width=size[1], interpolation=interpolation, stack_num=1)
    image = np.random.default_rng(0).integers(0, 256, (210, 160), np.uint8)
    stacks = ImageStacks(1, image.shape, options)
    stacks.begin_episodes([image], SINGLE_ENV_MASK)
    observation = stacks.write_observations(allocate((1, 1, *size)))
    reference.assert_within_levels(0, observation[0, 0], reference.resize_image(image, size, interpolation))


@pytest.mark.parametrize("stack_num", [2, 5, 6, 16, 17, 33])
@pytest.mark.parametrize("obs_type", ["grayscale", "rgb"])
def test_any_channel_count_is_interleaved(obs_type, stack_num):
    options = StepOptions(obs_type=obs_type, img_height=8, img_width=12, stack_num=stack_num, layout="hwc")
    check_images(options, (20, 20, 3), seed=0, step_count=stack_num + 2, max_levels=0)


@pytest.mark.parametrize("layout", ["stack", "chw", "hwc"])
@pytest.mark.parametrize("scale", ["unit", "centered"])
@pytest.mark.parametrize("size", [(1, 2), (7, 9)])
def test_non_temporal_stores_equal_reference_at_any_alignment(size, scale, layout):
    options = StepOptions(obs_type="rgb", img_height=size[0], img_width=size[1], scale=scale, layout=layout)
    image = np.random.default_rng(0).integers(0, 256, (20, 20, 3), np.uint8)
    stacks = ImageStacks(1, image.shape, options)
    stacks.plan.select_store_method(env_count=1 << 20)
    assert stacks.plan.fields["bypasses_cache"]
    stacks.begin_episodes([image], SINGLE_ENV_MASK)
    expected = reference.compute_observation([reference.compute_frame([image], options)], options)
    for offset in range(16):
        buffer = allocate(offset + expected.size, np.float32)
        actual = stacks.write_observations(buffer[offset:].reshape(1, *expected.shape))
        assert np.array_equal(actual[0], expected) and not buffer[:offset].any() and are_guards_intact()


def test_truncated_luma_equals_numpy_where_the_exact_sum_is_an_integer():
    """For these colors, the order of the floating-point operations determines the result."""
    red, green, blue = np.ogrid[:256, :256, :256]
    colors = np.argwhere((299 * red + 587 * green) % 1000 == -114 * blue % 1000).astype(np.uint8)[:, None]
    options = StepOptions(img_height=None, img_width=None, gray_method="truncated_luma", stack_num=1)
    stacks = ImageStacks(1, colors.shape, options)
    stacks.begin_episodes([colors], SINGLE_ENV_MASK)
    actual = stacks.write_observations(allocate((1, *stacks.plan.shape)))
    assert np.array_equal(actual[0, 0], reference.convert_to_gray(colors, "truncated_luma"))


class ScreenStack:
    """One frame stack whose input is an engine's: two screens of palette indices with a chunk mask for each row."""

    def __init__(self, options, height, pal):
        self.plan = Plan(options, SourceFormat(height, SCREEN_WIDTH, palette=get_palette(pal)))
        self.screens, self.env_structs = allocate(2, SCREEN), allocate(1, IMAGE_ENV)
        self.memory = PipelineMemory([self.plan], self.env_structs["stack"], 1)
        self.batch_struct = make_image_batch(self.env_structs, self.plan, self.memory)

    def write_screen(self, screen_index, image, *, mark_all_dirty=False):
        pixels = self.screens["pixels"][screen_index, : image.size].reshape(image.shape)
        changed_chunks = (pixels != image).reshape(len(image), -1, ROW_CHUNK_SIZE).any(axis=2)
        chunk_masks = np.packbits(changed_chunks, axis=1, bitorder="little")[:, 0] << 1
        self.screens["dirty_rows"][screen_index, : len(image)] |= WHOLE_ROW if mark_all_dirty else chunk_masks
        pixels[:] = image

    def push_and_observe(self, screen_indices):
        addresses = get_row_addresses(self.screens)[screen_indices]
        self.env_structs["latest"], self.env_structs["previous"] = addresses[0], addresses[-1]
        self.env_structs["capture_count"] = 1
        observation = allocate(self.plan.shape, self.plan.dtype)
        observe_env.call(get_array_address(self.batch_struct), 0, get_array_address(observation), 0)
        return observation


def generate_screens(rng, height, step_count):
    """Yields two images with runs of equal rows and a few changes per step, and the indices of those to pool."""
    images = np.repeat(rng.integers(0, 128, (2, height // 2, SCREEN_WIDTH), np.uint8) * 2, 2, axis=1)
    images[1, : height * 3 // 4] = images[0, : height * 3 // 4]
    for _ in range(step_count):
        for _ in range(rng.integers(4)):
            screen_index, top, left = rng.integers([2, height, SCREEN_WIDTH])
            images[screen_index, top : top + rng.integers(1, 9), left : left + rng.integers(1, 40)] = rng.integers(256)
        yield images, [[0, 1], [1, 0], [0, 1], [1, 0], [0], [1]][rng.integers(6)]


@settings(max_examples=200)
@given(
    make_options_strategy(gray_method=st.sampled_from(["palette", "luma", "mean", "truncated_luma"])),
    st.sampled_from(SCREEN_HEIGHTS),
    st.booleans(),
    seeds,
)
@example(StepOptions(), 210, False, 0)
def test_screens_equal_reference(options, height, pal, seed):
    assume_crop_is_nonempty(options, (height, SCREEN_WIDTH))
    uses_gray_palette = options.obs_type == "grayscale" and options.gray_method == "palette"
    colors = get_palette(pal)[:, 3] if uses_gray_palette else get_palette(pal)[:, :3]
    stack, frames = ScreenStack(options, height, pal), []
    for images, pooled_indices in generate_screens(np.random.default_rng(seed), height, step_count=5):
        for screen_index, image in enumerate(images):
            stack.write_screen(screen_index, image)
        frames.append(reference.compute_frame(colors.take(images[pooled_indices], axis=0), options))
        reference.assert_within_levels(
            0, stack.push_and_observe(pooled_indices), reference.compute_observation(frames, options)
        )
    assert are_guards_intact()


@settings(max_examples=100)
@example(StepOptions(resize_via=(200, 150)), 210, 0)
@given(
    make_options_strategy(interpolation=st.sampled_from([*reference.EXACT_INTERPOLATIONS, "antialias"])),
    st.sampled_from(SCREEN_HEIGHTS),
    seeds,
)
def test_incremental_update_equals_full_update(options, height, seed):
    assume_crop_is_nonempty(options, (height, SCREEN_WIDTH))
    incremental_stack, full_stack = ScreenStack(options, height, False), ScreenStack(options, height, False)
    steps = generate_screens(np.random.default_rng(seed), height, step_count=12)
    for step, (images, pooled_indices) in enumerate(steps):
        for screen_index, image in enumerate(images):
            incremental_stack.write_screen(screen_index, image)
            full_stack.write_screen(screen_index, image, mark_all_dirty=True)
        incremental_stack.memory._workspace_buffers["intermediate_image"][0][:] = step  # As another env would.
        if step == 7:  # A new episode.
            incremental_stack.env_structs["stack"]["frame_count"] = full_stack.env_structs["stack"]["frame_count"] = 0
        assert np.array_equal(
            incremental_stack.push_and_observe(pooled_indices), full_stack.push_and_observe(pooled_indices)
        )


@pytest.mark.parametrize("resize_via", [None, (100, 100), (200, 150)])
def test_clean_chunks_are_not_recomputed(resize_via):
    """Otherwise `test_incremental_update_equals_full_update` would compare two full updates."""
    stack = ScreenStack(StepOptions(stack_num=1, resize_via=resize_via), 210, False)
    black_observation = stack.push_and_observe([0])
    stack.screens["pixels"] = 14
    assert np.array_equal(stack.push_and_observe([0]), black_observation)
    assert np.array_equal(stack.push_and_observe([1]), black_observation)
    stack.screens["dirty_rows"][1, 0] = 1 << 1  # The first chunk.
    _, rows, columns = np.nonzero(stack.push_and_observe([1]) != black_observation)
    assert set(rows) == {0} and columns.min() == 0 and columns.max() < 42
