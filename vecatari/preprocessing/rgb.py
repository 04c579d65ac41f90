"""Converts a whole screen to RGB, for rendering. NumPy's `take` would cost more than several env steps."""

import numpy as np

from vecatari.hardware.constants import SCREEN_WIDTH
from vecatari.hardware.framebuffer import SCREEN
from vecatari.jit import to_int64
from vecatari.jit.library import Library
from vecatari.jit.pointers import Address, as_struct, copy_items, get_array_address, view_array

_PALETTE_BYTES = 4 * 256

LIBRARY = Library("rgb")


def convert_to_rgb(screen: Address, height: int, palette: np.ndarray) -> np.ndarray:
    """Returns the first `height` rows of the SCREEN at `screen`, as a new array of shape (height, SCREEN_WIDTH, 3)."""
    image = np.empty((height, SCREEN_WIDTH, 3), np.uint8)
    apply_palette.call(screen, height * SCREEN_WIDTH, get_array_address(palette), get_array_address(image))
    return image


@LIBRARY.export(int, int, int, int)
def apply_palette(screen: Address, pixel_count: int, palette: Address, image: Address) -> None:
    """Copies 4 bytes per pixel, which is one instruction. The next pixel overwrites the fourth byte."""
    indices, last_pixel = as_struct(screen, SCREEN).pixels, pixel_count - 1
    colors, rgb = view_array(palette, _PALETTE_BYTES, np.uint8), view_array(image, 3 * pixel_count, np.uint8)
    for pixel in range(last_pixel):
        copy_items(rgb, 3 * pixel, colors, 4 * to_int64(indices[pixel]), 4)
    copy_items(rgb, 3 * last_pixel, colors, 4 * to_int64(indices[last_pixel]), 3)
