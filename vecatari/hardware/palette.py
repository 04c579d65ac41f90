"""Maps palette indices to the colors that ALE gives them.

`palette.json` holds the 128 colors of each TV standard, measured by running a test pattern on ALE. The odd indices and
the grayscale values are computed from them. tests/hardware/test_palette.py repeats the measurement.
"""

import importlib.resources
import json

import numpy as np

from vecatari.jit.once import build_once

_MEASURED_COLORS = json.loads(importlib.resources.files(__package__).joinpath("palette.json").read_text())


@build_once
def get_palette(pal: bool) -> np.ndarray:
    """Returns the PAL palette if `pal`, else the NTSC one: 256 uint8 rows of red, green, blue and gray."""
    hex_colors = " ".join(_MEASURED_COLORS["pal" if pal else "ntsc"])
    colors = np.frombuffer(bytes.fromhex(hex_colors), np.uint8).reshape(128, 3)
    table = np.zeros((256, 4), np.uint8)
    table[0::2, :3] = colors
    # An odd index is the gray of the preceding index, which PAL displays after a frame with an odd line count.
    table[1::2, :3] = np.floor(colors @ [0.2989, 0.587, 0.114] + 0.5)[:, None]
    # ALE's grayscale value is the blue channel of the next index, even where that index is not a gray.
    table[:-1, 3] = table[1:, 2]
    return table
