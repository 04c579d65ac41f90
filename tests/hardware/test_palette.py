"""Compares the stored palettes with the colors that ALE renders."""

import numpy as np
import pytest

from tests.support.custom_roms import load_in_ale, make_rom_image
from vecatari.hardware.palette import get_palette

VSYNC, WSYNC, COLUBK = 0x00, 0x02, 0x09


def build_color_bar_program(line_count):
    """Returns a program that displays palette index 2 * n on line n, and repeats from line 128."""
    bars = [0x8A, 0x0A, 0x85, COLUBK, 0x85, WSYNC, 0xE8, 0xD0, 0xF7]  # TXA, ASL, STA COLUBK, STA WSYNC, INX, BNE
    sync = [0xA9, 2, 0x85, VSYNC, 0x85, WSYNC, 0x85, WSYNC, 0xA9, 0, 0x85, VSYNC]
    return make_rom_image([*bars, *[0x85, WSYNC] * (line_count - 258), *sync, 0x4C, 0x00, 0xF0])


def measure_palette(line_count, directory):
    ale = load_in_ale(build_color_bar_program(line_count), directory)
    indices, first_rows = np.unique(ale.getScreen()[:, 80], return_index=True)
    return indices, np.column_stack([ale.getScreenRGB()[first_rows, 80], ale.getScreenGrayscale()[first_rows, 80]])


@pytest.mark.parametrize(("pal", "line_count", "first_index"), [(False, 262, 0), (True, 312, 0), (True, 313, 1)])
def test_palette_matches_ale(pal, line_count, first_index, tmp_path):
    indices, colors = measure_palette(line_count, tmp_path)
    assert indices.tolist() == list(range(first_index, 256, 2))
    np.testing.assert_array_equal(get_palette(pal)[indices], colors)
