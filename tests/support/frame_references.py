"""A reference implementation of the frame options, using OpenCV, Pillow and scikit-image."""

import cv2
import numpy as np
import skimage.transform
from PIL import Image

OPENCV_INTERPOLATIONS = {"area": cv2.INTER_AREA, "bilinear": cv2.INTER_LINEAR, "nearest": cv2.INTER_NEAREST}
EXACT_INTERPOLATIONS = [*OPENCV_INTERPOLATIONS, "pillow_bilinear"]
LUMA_WEIGHTS = np.array([0.299, 0.587, 1 - (0.299 + 0.587)])


def resize_image(image, size, interpolation):
    if interpolation == "antialias":
        return (skimage.transform.resize(image, size) * 255).astype(np.uint8)
    if interpolation == "pillow_bilinear":
        return np.array(Image.fromarray(np.ascontiguousarray(image)).resize(size[::-1], Image.Resampling.BILINEAR))
    return cv2.resize(np.ascontiguousarray(image), size[::-1], interpolation=OPENCV_INTERPOLATIONS[interpolation])


def convert_to_gray(image, method):
    if image.ndim == 2:
        return image
    if method == "mean":
        return np.rint(image.mean(axis=2)).astype(np.uint8)
    if method == "truncated_luma":
        return (image * LUMA_WEIGHTS).sum(axis=2).astype(np.uint8)
    return cv2.cvtColor(np.ascontiguousarray(image), cv2.COLOR_RGB2GRAY)


def compute_frame(images, options):
    """Returns one frame of a stack, from the one or two `images` that are max-pooled."""
    image = np.max(images, axis=0)[options.crop or np.s_[:, :]]
    is_gray = options.obs_type == "grayscale"
    if is_gray and not options.gray_after_resize:
        image = convert_to_gray(image, options.gray_method)
    size = (options.img_height or image.shape[0], options.img_width or image.shape[1])
    for target_size in filter(None, (options.resize_via, size)):
        image = resize_image(image, target_size, options.interpolation)
    return convert_to_gray(image, options.gray_method) if is_gray else image


def compute_observation(frames, options):
    """Returns the observation after `frames`, which are all of an episode's frames so far."""
    offset, divisor = {None: (0, None), "unit": (0, 255), "centered": (128, 128)}[options.scale]
    frames = [(np.float32(frame) - offset) / divisor if divisor else frame for frame in frames[-options.stack_num :]]
    padding = frames[0] if options.stack_padding == "reset" else np.zeros_like(frames[0])
    padding_frames = [padding] * (options.stack_num - len(frames))
    stack = np.stack(frames + padding_frames if options.stack_padding == "trailing_zero" else padding_frames + frames)
    if options.layout == "stack":
        return stack
    merged = np.concatenate([np.atleast_3d(frame) for frame in stack], axis=2)
    return merged if options.layout == "hwc" else merged.transpose(2, 0, 1)


def assert_within_levels(max_levels, actual, expected, level_size=1.0):
    """Asserts a difference of at most `max_levels` byte values. One byte value is `level_size` in these arrays."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert np.abs(actual.astype(np.float64) - expected).max() <= (max_levels and max_levels + 1e-4) * level_size
