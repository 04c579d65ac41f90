"""Defines the catalog entries whose ROM ids start with P to S."""

from vecatari.games.catalog import controls, formulas, rollovers
from vecatari.games.catalog.fields import get_high_nibble, get_low_nibble, is_bit_set, to_int8
from vecatari.games.catalog.scripts import hold_action, hold_select, select_until
from vecatari.games.expressions import Memory, decode_bcd, get_previous_value, latch_condition, mode, ram, where
from vecatari.games.spec import ArcadeGameSpec, GameSpec, HardwareSpec, Rollover
from vecatari.hardware.actions import RESET_SWITCH, Action, Controller
from vecatari.hardware.cartridges import Cartridge


def _define_qbert() -> GameSpec:
    # The spare lives count down from 2, past zero. The game may restart before a frame ends on -2.
    spare_lives = to_int8(ram[0x88])
    previous_spare_lives = get_previous_value("spare", spare_lives, initial=2)
    game_over = (spare_lives == -2) | ((spare_lives == 2) & (previous_spare_lives == -1))
    return ArcadeGameSpec(
        "qbert",
        reward=formulas.get_delta_while(~game_over, decode_bcd(0xD9, 0xDA, 0xDB)),
        game_over=game_over,
        lives=Memory("lives", lambda previous: previous - (spare_lives == previous_spare_lives - 1), initial=4).current,
        starting_lives=4,
        actions=controls.FOUR_WAYS_OR_FIRE,
        difficulties=controls.LEFT_SWITCH,
        hardware=HardwareSpec(first_line=40),
        rollover=rollovers.SIX_DIGITS,
    )


def _define_riverraid() -> GameSpec:
    # Score and lives are stored as pointers to glyphs of eight bytes. Those after the ten digits are blank.
    glyphs = [ram[address] for address in range(0xCD, 0xD8, 2)]
    jets = ram[0xC0]
    return ArcadeGameSpec(
        "riverraid",
        score=formulas.join_digits(((glyph & 7 == 0) & (glyph < 80)) * (glyph >> 3) for glyph in glyphs),
        game_over=(jets == 0x58) & get_previous_value("last_jet", jets == 0x59),
        lives=where(jets == 0x58, 4, where(jets == 0x59, 1, (jets >> 3) + 1)),
        starting_lives=4,
        difficulties=controls.LEFT_SWITCH,
        rollover=rollovers.SIX_DIGITS,  # At a million the digits turn into exclamation marks, which read as 0.
    )


_SUPERMAN_AT_WORK = is_bit_set(0x9F, 6) & (ram[0x81] == 0xF2) & (ram[0x80] == 0xAC)  # Clark Kent, in the Daily Planet.

ENTRIES = [
    ArcadeGameSpec(
        "pacman",
        score=decode_bcd(0xD0, 0xCE, 0xCC),
        game_over=(ram[0x98] == 0) & (ram[0xE4] == 0x3F),  # The last life's death animation ends.
        lives=ram[0x98] + 1,
        starting_lives=4,
        actions=controls.FOUR_WAYS,
        modes=range(8),
        difficulties=controls.LEFT_SWITCH,
        choose_mode=select_until((ram[0xCC] == mode + 1) & (ram[0xE6] == 0)),  # $E6 is 0 for one player.
        hardware=HardwareSpec(pal=True),
        rollover=rollovers.SIX_DIGITS,
    ),
    ArcadeGameSpec(
        "phoenix",
        score=decode_bcd(0xC9, 0xC8) * 100 + get_high_nibble(0xC7) * 10,
        game_over=ram[0xCC] == 0x80,
        lives=ram[0xCB] & 7,
        starting_lives=5,
        actions=controls.parse_actions("NOOP FIRE RIGHT LEFT DOWN RIGHTFIRE LEFTFIRE DOWNFIRE"),
        hardware=HardwareSpec(Cartridge.F8),
        rollover=rollovers.SIX_DIGITS,
    ),
    ArcadeGameSpec(
        "pitfall",
        score=decode_bcd(0xD5, 0xD6, 0xD7),
        game_over=(get_high_nibble(0x80) == 0) & (ram[0x9E] != 0),  # The logo starts to scroll.
        # Stored as the tally marks' pixels.
        lives=1 + (get_high_nibble(0x80) == 0x8) + (get_high_nibble(0x80) == 0xA) * 2,
        starting_lives=3,
        start=[hold_action(Action.UP)],
        rollover=rollovers.SIX_DIGITS,
    ),
    GameSpec(
        "pitfall2",
        score=decode_bcd(0xC7, 0xC8, 0xC9),
        game_over=decode_bcd(0xC7, 0xC8, 0xC9) == 199_000,  # A perfect game.
        start=[hold_action(Action.UP)],
        hardware=HardwareSpec(Cartridge.DPC),
        rollover=rollovers.SIX_DIGITS,
    ),
    GameSpec(
        "pong",
        score=ram[0x8E] - ram[0x8D],
        game_over=formulas.has_winner(ram[0x8E], ram[0x8D], winning_score=21),
        lives=0,
        starting_lives=0,
        actions=controls.SIDEWAYS_FIRING,
        modes=(0, 1),
        difficulties=controls.BOTH_SWITCHES,
        choose_mode=select_until(ram[0x96] == mode),
        hardware=HardwareSpec(left=Controller.PADDLES, right=Controller.PADDLES, swap_paddles=True),
    ),
    ArcadeGameSpec(
        "pooyan",
        score=decode_bcd(0x88, 0x89, 0x8A),
        game_over=(ram[0x96] == 0) & (ram[0x98] == 5),
        lives=(ram[0x96] & 7) + 1,
        starting_lives=3,
        actions=controls.VERTICAL_FIRING,
        modes=(10, 30, 50, 70),
        choose_mode=[hold_select(2), *select_until(ram[0xBD] == mode)],
        hardware=HardwareSpec(first_line=26, lines=220),
        rollover=rollovers.SIX_DIGITS,
    ),
    GameSpec(
        "private_eye",
        score=decode_bcd(0xC8, 0xC9, 0xCA),
        game_over=ram[0xC2] > 1,  # The copyright notice starts to scroll.
        lives=0,
        starting_lives=0,
        modes=range(5),
        difficulties=controls.BOTH_SWITCHES,
        choose_mode=select_until(ram[0x80] == mode),
        start=[hold_action(Action.UP)],
        hardware=HardwareSpec(Cartridge.F8),
        # The game treats a sum of 800,000 or more as negative and clears it, so play cannot reach the limit.
        # A reward of 100 can follow the clear in the same frame.
        rollover=Rollover(1_000_000, largest_gain=25_000, cleared=decode_bcd(0xC8, 0xC9, 0xCA) <= 100),
    ),
    _define_qbert(),
    _define_riverraid(),
    ArcadeGameSpec(
        "road_runner",
        score=formulas.join_displayed_digits(get_low_nibble(address) for address in range(0xCC, 0xC8, -1)) * 100,
        game_over=(ram[0xC4] & 7 == 0) & ((ram[0xB9] != 0) | (ram[0xBD] != 0)),  # The last bird is knocked away.
        lives=(ram[0xC4] & 7) + 1,
        starting_lives=3,
        hardware=HardwareSpec(Cartridge.F6),
        rollover=rollovers.SIX_DIGITS,
    ),
    ArcadeGameSpec(
        "robotank",
        score=ram[0xB6] * 12 + ram[0xB5],  # Squadrons and single tanks destroyed.
        game_over=(ram[0xA8] == 0) & (ram[0xB4] == 0xFF),
        lives=get_low_nibble(0xA8) + 1,
        starting_lives=4,
        hardware=HardwareSpec(Cartridge.FE),
        rollover=Rollover(256 * 12, 12),
    ),
    ArcadeGameSpec(
        "seaquest",
        score=decode_bcd(0xB8, 0xB9, 0xBA),
        game_over=ram[0xA3] != 0,
        lives=ram[0xBB] + 1,
        starting_lives=4,
        difficulties=controls.LEFT_SWITCH,
    ),
    GameSpec(
        "sir_lancelot",
        score=decode_bcd(0x9E, 0x9F, 0xA0),
        game_over=(ram[0xA9] == 0) & (ram[0xA7] == 0xA0),
        lives=ram[0xA9],
        starting_lives=3,
        actions=controls.SIDEWAYS_FIRING,
        start=[hold_action(RESET_SWITCH), hold_action(Action.LEFT)],
        hardware=HardwareSpec(Cartridge.F8, pal=True),
        rollover=rollovers.SIX_DIGITS,
    ),
    GameSpec(
        "skiing",
        score=-(ram[0xE8] * 6000 + decode_bcd(0xE9, 0xEA)),  # The clock, in hundredths of a second.
        game_over=ram[0x91] == 0xFF,
        lives=0,
        starting_lives=0,
        actions=controls.parse_actions("NOOP RIGHT LEFT"),
        legal_actions=controls.EIGHT_WAYS,
        start=[hold_action(Action.DOWN, 16)],
    ),
    GameSpec(
        "solaris",
        score=decode_bcd(0xDE, 0xDD, 0xDC) * 10,
        game_over=ram[0xD9] == 0,
        lives=get_low_nibble(0xD9),
        starting_lives=3,
        hardware=HardwareSpec(Cartridge.F6),
        rollover=Rollover(10_000_000, 50_000),
    ),
    ArcadeGameSpec(
        "space_invaders",
        reward=formulas.get_wrapped_delta(decode_bcd(0xE6, 0xE8), 10_000),
        game_over=is_bit_set(0x98, 7) | (ram[0xC9] == 0),
        lives=ram[0xC9],
        starting_lives=3,
        actions=controls.SIDEWAYS_FIRING,
        modes=range(16),
        difficulties=controls.LEFT_SWITCH,
        choose_mode=select_until(ram[0xDC] == mode),
    ),
    GameSpec(
        "space_war",
        score=decode_bcd(0xA7),
        game_over=(decode_bcd(0xA7) == 10) | (ram[0x80] == 0),  # Or the clock expires.
        modes=range(6, 18),
        choose_mode=select_until(decode_bcd(0xA7) == mode),
        hardware=HardwareSpec(pal=True),
    ),
    ArcadeGameSpec(
        "star_gunner",
        score=formulas.join_displayed_digits(get_low_nibble(address) for address in range(0x86, 0x82, -1)) * 100,
        game_over=ram[0x87] == 0,
        lives=where(latch_condition("started", ram[0x87] == 5), get_low_nibble(0x87), 5),
        starting_lives=5,
        modes=range(4),
        choose_mode=select_until(ram[0xF4] == mode, frames=15),
        rollover=rollovers.SIX_DIGITS,
    ),
    GameSpec(
        "superman",
        reward=_SUPERMAN_AT_WORK * (5999 - decode_bcd(0xE3) * 60 - decode_bcd(0xE2)),  # The seconds left until 99:59.
        game_over=_SUPERMAN_AT_WORK,
        difficulties=controls.BOTH_SWITCHES,
    ),
    GameSpec(
        "surround",
        score=decode_bcd(0xF7) - decode_bcd(0xF6),
        game_over=formulas.has_winner(decode_bcd(0xF7), decode_bcd(0xF6), winning_score=10),
        actions=controls.FOUR_WAYS,
        modes=(0, 2),
        difficulties=controls.BOTH_SWITCHES,
        choose_mode=select_until(ram[0xF9] == mode + 1),
        hardware=HardwareSpec(swap_ports=True),
    ),
]
