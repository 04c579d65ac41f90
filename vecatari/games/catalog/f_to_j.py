"""Defines the catalog entries whose ROM ids start with F to J."""

from vecatari.games.catalog import controls, formulas, rollovers
from vecatari.games.catalog.fields import get_low_nibble, is_bit_set
from vecatari.games.catalog.scripts import hold_action, select_until
from vecatari.games.expressions import decode_bcd, mode, ram, where
from vecatari.games.spec import RESET, ArcadeGameSpec, GameSpec, HardwareSpec, Rollover
from vecatari.hardware.actions import Action
from vecatari.hardware.cartridges import Cartridge

_HANGMAN_RESULT = formulas.get_delta(decode_bcd(0xEB) - decode_bcd(0xEC))
_ICE_HOCKEY_GOALS = formulas.get_delta(decode_bcd(0x8A) - decode_bcd(0x8B))
_JOURNEY_CASH = formulas.get_delta(decode_bcd(0x90, 0x91, 0x92))

ENTRIES = [
    GameSpec(
        "fishing_derby",
        score=decode_bcd(0xBD) - decode_bcd(0xBE),
        game_over=formulas.has_winner(ram[0xBD], ram[0xBE], winning_score=0x99),
        lives=0,
        starting_lives=0,
        difficulties=controls.BOTH_SWITCHES,
    ),
    GameSpec(
        "flag_capture",
        score=decode_bcd(0xEA),
        game_over=ram[0xEB] == 0,  # The clock.
        modes=range(8, 11),
        choose_mode=select_until(ram[0xD6] == mode),
        rollover=Rollover(100, 1),
    ),
    GameSpec(
        "freeway",
        reward=formulas.get_delta(decode_bcd(0xE7)) > 0,
        game_over=ram[0x96] == 1,
        lives=0,
        starting_lives=0,
        actions=controls.parse_actions("NOOP UP DOWN"),
        modes=range(8),
        difficulties=controls.LEFT_SWITCH,
        choose_mode=select_until(ram[0x80] == mode, frames=1),
    ),
    ArcadeGameSpec(
        "frogger",
        score=decode_bcd(0xCC, 0xCE),
        game_over=ram[0xD0] == 0xFF,
        lives=ram[0xD0],
        starting_lives=4,
        actions=controls.FOUR_WAYS,
        modes=range(3),
        difficulties=controls.LEFT_SWITCH,
        choose_mode=select_until(ram[0xDD] == mode * 2 + 1),
        rollover=rollovers.FOUR_DIGITS,
    ),
    ArcadeGameSpec(
        "frostbite",
        score=decode_bcd(0xC8, 0xC9, 0xCA),
        game_over=(get_low_nibble(0xCC) == 0) & is_bit_set(0xF1, 7),
        lives=get_low_nibble(0xCC) + 1,
        starting_lives=4,
        modes=(0, 2),
        choose_mode=select_until(ram[0x80] == mode, frames=1),
        rollover=rollovers.SIX_DIGITS,
    ),
    ArcadeGameSpec(
        "galaxian",
        reward=formulas.get_wrapped_delta(decode_bcd(0xAC, 0xAD, 0xAE), 1_000_000),
        game_over=is_bit_set(0xBF, 7),
        lives=ram[0xB9] + 1,
        starting_lives=4,
        actions=controls.SIDEWAYS_FIRING,
        modes=range(1, 10),
        difficulties=controls.LEFT_SWITCH,
        choose_mode=select_until(ram[0xB3] == mode, frames=1),
        hardware=HardwareSpec(Cartridge.F8),
    ),
    GameSpec(
        "gopher",
        score=decode_bcd(0xB0, 0xB1, 0xB2),
        game_over=ram[0xB4] & 7 == 0,
        lives=formulas.sum_values(is_bit_set(0xB4, carrot) for carrot in range(3)),
        starting_lives=3,
        actions=controls.parse_actions("NOOP FIRE UP RIGHT LEFT UPFIRE RIGHTFIRE LEFTFIRE"),
        modes=(0, 2),
        difficulties=controls.LEFT_SWITCH,
        choose_mode=[RESET, *select_until(ram[0xD3] == mode, frames=5)],
        start=[hold_action(Action.FIRE)],
        rollover=rollovers.SIX_DIGITS,
    ),
    ArcadeGameSpec(
        "gravitar",
        score=decode_bcd(0x87, 0x88, 0x89),
        game_over=ram[0x81] == 1,  # $81 is the screen: 0 for the title, 1 after the last ship.
        lives=where(ram[0x81] == 0, 6, ram[0x84] + 1),
        starting_lives=6,
        modes=range(5),
        choose_mode=select_until(ram[0x80] == mode, frames=10),
        start=[hold_action(Action.FIRE, 16)],
        hardware=HardwareSpec(Cartridge.F8),
        rollover=rollovers.SIX_DIGITS,
    ),
    GameSpec(
        "hangman",
        reward=_HANGMAN_RESULT,
        game_over=(_HANGMAN_RESULT != 0) | formulas.has_overflowed(0xF1),  # An episode is one word.
        modes=range(4),
        difficulties=controls.LEFT_SWITCH,
        choose_mode=select_until(ram[0xEE] == mode),
    ),
    ArcadeGameSpec(
        "haunted_house",
        # Escaping is worth 100, and lighting a match -1.
        reward=(ram[0x99] == 0x44) * 100 - (formulas.get_delta(decode_bcd(0x82), "matches") != 0),
        game_over=(ram[0x99] == 0x44) | (ram[0x96] == 0),
        lives=ram[0x96],
        starting_lives=9,
        modes=range(9),
        difficulties=controls.LEFT_SWITCH,
        choose_mode=select_until(ram[0xCC] == mode),
    ),
    GameSpec(
        "hero",
        score=decode_bcd(0xB7, 0xB8, 0xB9),
        game_over=ram[0xB3] == 0,
        lives=ram[0xB3],
        starting_lives=4,
        modes=range(5),
        choose_mode=select_until(ram[0x80] == mode, frames=1),
        hardware=HardwareSpec(Cartridge.F8),
        rollover=rollovers.make_symbol_rollover(0xB7, 0xBB),
    ),
    GameSpec(
        "human_cannonball",
        score=decode_bcd(0xB6),
        game_over=formulas.has_winner(decode_bcd(0xB6), decode_bcd(0xB7), winning_score=7),  # Hits against misses.
        modes=range(8),
        difficulties=controls.LEFT_SWITCH,
        choose_mode=select_until((ram[0xB6] == mode + 1) & (ram[0xB7] == 1)),  # $B7 shows the number of players.
    ),
    GameSpec(
        "ice_hockey",
        reward=where(_ICE_HOCKEY_GOALS > 1, 1, _ICE_HOCKEY_GOALS),
        game_over=(ram[0x87] == 0) & (ram[0x86] == 0),  # The clock.
        lives=0,
        starting_lives=0,
        modes=(0, 2),
        difficulties=controls.BOTH_SWITCHES,
        choose_mode=select_until(ram[0x80] == mode),
    ),
    ArcadeGameSpec(
        "jamesbond",
        score=decode_bcd(0xDE, 0xDD, 0xDC),
        game_over=(get_low_nibble(0x86) == 0) & (ram[0x8C] == 0x68),
        lives=get_low_nibble(0x86) + 1,
        starting_lives=6,
        modes=(0, 1),
        choose_mode=select_until((ram[0x8C] == mode) | (ram[0x8C] == mode + 0x48), frames=20),
        hardware=HardwareSpec(Cartridge.E0),
        # In mode 1, `game_over` misses the game's end. The counter then shows the menu, which reads 10,000 or more.
        rollover=Rollover(1_000_000, largest_gain=10_000),
    ),
    GameSpec(
        "journey_escape",
        reward=(_JOURNEY_CASH != 50_000) * _JOURNEY_CASH,  # The starting cash is not a reward.
        game_over=(ram[0x95] == 0) & (ram[0x96] == 0),  # The clock.
        lives=0,
        starting_lives=0,
        actions=controls.exclude_actions("FIRE UPFIRE"),
        difficulties=controls.LEFT_SWITCH,
        start=[hold_action(Action.FIRE)],
        hardware=HardwareSpec(lines=230),
        rollover=rollovers.SIX_DIGITS,
    ),
]
