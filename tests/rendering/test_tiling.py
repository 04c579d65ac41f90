"""Tests the arrangement of frames in a grid."""

import numpy as np
import pytest

from vecatari.rendering.tiling import tile


def test_tile_fills_rows_and_pads_with_black():
    frames = [np.full((1, 2), 1, np.uint8), np.full((2, 2), 2, np.uint8), np.full((2, 1), 3, np.uint8)]
    assert tile(frames).tolist() == [[1, 1, 2, 2], [0, 0, 2, 2], [3, 0, 0, 0], [3, 0, 0, 0]]
    assert tile(frames, columns=3).tolist() == [[1, 1, 2, 2, 3, 0], [0, 0, 2, 2, 3, 0]]
    rgb_grid = tile(np.ones((5, 210, 160, 3), np.uint8))
    assert (rgb_grid.shape, rgb_grid.dtype) == ((420, 480, 3), np.uint8)


@pytest.mark.parametrize("frames", [[], [np.ones(3)], [np.ones((2, 2)), np.ones((2, 2, 3))]])
def test_tile_rejects_invalid_shapes(frames):
    with pytest.raises(ValueError, match="frames must be"):
        tile(frames)
