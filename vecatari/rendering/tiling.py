"""Arranges the frames of a batch in one image."""

import math
from collections.abc import Sequence

import numpy as np

from vecatari.config import validation


def tile(frames: Sequence[np.ndarray] | np.ndarray, columns: int | None = None) -> np.ndarray:
    """Arranges frames in a grid, row by row.

    Every cell has the largest height and width among the frames. A smaller frame is at the top left of its cell, and
    the remaining pixels are black.

    Args:
        frames: One or more frames, all of shape (H, W) or all of shape (H, W, C) with the same C.
        columns: The number of columns. By default it is the square root of the frame count, rounded up.

    Returns:
        A new image with as many dimensions as a frame.

    Raises:
        ValueError: If `frames` is empty or has other shapes, or if `columns` is less than 1.
    """
    images = [np.asarray(frame) for frame in frames]
    if len({image.shape[2:] for image in images}) != 1 or any(image.ndim not in (2, 3) for image in images):
        shapes = sorted({image.shape for image in images})
        raise ValueError(f"frames must be one or more of shape (H, W), or all of shape (H, W, C), got {shapes}")
    columns = math.ceil(math.sqrt(len(images))) if columns is None else validation.validate_int("columns", columns, 1)
    cell_height, cell_width = np.max([image.shape[:2] for image in images], axis=0)
    shape = (math.ceil(len(images) / columns) * cell_height, columns * cell_width, *images[0].shape[2:])
    grid = np.zeros(shape, np.result_type(*{image.dtype for image in images}))
    for index, image in enumerate(images):
        top, left = index // columns * cell_height, index % columns * cell_width
        grid[top : top + image.shape[0], left : left + image.shape[1]] = image
    return grid


def pad_screens(screens: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
    """Appends black rows to screens of shape (H, W, 3), up to the largest H."""
    height = max(map(len, screens))
    return tuple(
        screen if len(screen) == height else np.pad(screen, [(0, height - len(screen)), (0, 0), (0, 0)])
        for screen in screens
    )
