"""Compares each entry's controls and hardware with ALE. tests/engines/native/test_rules.py compares its rules."""

import ale_py
import pytest
from ale_py import roms

from tests.support.ale_states import AleStateEditor
from vecatari.games import GAMES, STANDARD_57
from vecatari.hardware.actions import Controller
from vecatari.hardware.cartridges import Cartridge


def test_the_catalog_has_every_single_player_rom():
    assert set(roms.get_all_rom_ids()) - set(GAMES) == {"combat", "joust", "maze_craze", "warlords"}
    assert list(GAMES) == sorted(GAMES)
    assert set(GAMES) <= set(roms.get_all_rom_ids())
    assert len(set(STANDARD_57) & set(GAMES)) == 57


@pytest.mark.parametrize("name", GAMES)
def test_controls_and_hardware(name, capfd):
    game, hardware = GAMES[name], GAMES[name].hardware
    ale = ale_py.ALEInterface()
    ale.setLoggerMode(ale_py.LoggerMode.Info)  # ALE reports the TV format only in its log.
    ale.loadROM(roms.get_rom_path(game.name))
    ale.setLoggerMode(ale_py.LoggerMode.Error)
    (tv_format,) = (line for line in capfd.readouterr().err.splitlines() if "Display Format" in line)
    assert tv_format.endswith("PAL" if hardware.pal else "NTSC")

    assert list(game.actions) == [action.value for action in ale.getMinimalActionSet()]
    assert list(game.legal_actions) == [action.value for action in ale.getLegalActionSet()]
    assert list(game.modes) == ale.getAvailableModes()
    assert list(game.difficulties) == ale.getAvailableDifficulties()

    assert ale.cloneState().getCurrentMode() == game.modes[0]
    assert ale.cloneState().getDifficulty() == 0  # Even in backgammon, which does not list it.
    snapshot = AleStateEditor(ale)
    assert snapshot.cartridge in (("2K", "4K") if hardware.cartridge is Cartridge.PLAIN else (hardware.cartridge.name,))
    assert ale.getScreenDims() == (hardware.height, 160)
    assert snapshot.displayed_lines == (hardware.first_line, hardware.first_line + hardware.height)

    ale.reset_game()
    ale.act(ale_py.Action.NOOP)
    assert game.starting_lives == ale.lives()

    for _ in range(40):
        ale.act(ale_py.Action.LEFT)
    if Controller.PADDLES in (hardware.left, hardware.right):
        assert AleStateEditor(ale).left_paddle == hardware.paddle_max
    else:
        assert AleStateEditor(ale).left_paddle == snapshot.left_paddle
