"""Fixtures for the tests of the native engine."""

import dataclasses
import hashlib

import pytest
from ale_py import roms

from tests.support.custom_roms import load_in_ale
from tests.support.engine_pairs import EditablePair
from vecatari.games import GAMES
from vecatari.games.spec import HardwareSpec
from vecatari.hardware.cartridges import Cartridge


@pytest.fixture
def make_engine_pair(monkeypatch, tmp_path):
    """A factory of EditablePairs for a custom ROM image, which is served as an ale-py ROM with Superman's rules."""

    def make_pair(image, cartridge=Cartridge.PLAIN, **settings):
        name, get_installed_rom_path = f"program_{hashlib.sha256(image).hexdigest()[:8]}", roms.get_rom_path
        pal = load_in_ale(image, tmp_path).getScreenDims()[0] > HardwareSpec().height
        monkeypatch.setattr(
            roms,
            "get_rom_path",
            lambda rom_name: tmp_path / "superman.bin" if rom_name == name else get_installed_rom_path(rom_name),
        )
        game = dataclasses.replace(GAMES["superman"], name=name, hardware=HardwareSpec(cartridge, pal=pal))
        return EditablePair(game, **settings)

    return make_pair
