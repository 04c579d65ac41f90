"""Tests which bytes of a native console `write_ram` sets."""

import numpy as np
import pytest

from vecatari.engines.native.engine import NativeEngine
from vecatari.games import GAMES

pytestmark = pytest.mark.usefixtures("interpreted")


def test_a_write_sets_only_the_ram_and_the_data_bus():
    engine = NativeEngine([GAMES["pong"]] * 3, 0)
    expected = engine.consoles.copy()
    expected["abi"]["ram"][:, [3, 127]] = [[4, 3], [0, 9], [2, 1]]
    expected["machine"]["cpu"]["bus"] = [4, 9, 2]
    engine.write_ram(np.array([2, 0]), np.array([127, 3]), np.array([[1, 2], [3, 4]], np.uint8))
    engine.write_ram(1, 127, 9)
    assert (engine.consoles == expected).all()
