"""Defines the catalog entries whose ROM ids start with K to O."""

from vecatari.games.catalog import controls, formulas, rollovers
from vecatari.games.catalog.fields import get_high_nibble, get_low_nibble, get_ram_range
from vecatari.games.catalog.scripts import hold_action, select_until
from vecatari.games.expressions import Memory, decode_bcd, latch_condition, mode, ram, superchip, where
from vecatari.games.spec import ArcadeGameSpec, GameSpec, HardwareSpec, Rollover
from vecatari.hardware.actions import RESET_SWITCH, Action, Controller
from vecatari.hardware.cartridges import Cartridge


def _define_klax() -> GameSpec:
    drops, drops_allowed, wave = superchip[0xEE], superchip[0xE9], superchip[0x9D]
    # A cell of the bin has no tile if it holds 0, 2, 6, 10 or 14.
    bin_has_room = formulas.any_of((cell == 0) | (cell & 0xF3 == 2) for cell in get_ram_range(0xB3, 0xCB))
    playing = ram[0xA8] == 4
    return GameSpec(
        "klax",
        score=decode_bcd(superchip[0xB6], superchip[0xB5], superchip[0xB4]),
        game_over=((drops_allowed > 0) & (drops == drops_allowed)) | (playing & ~bin_has_room) | (wave == 0x99),
        modes=range(3),
        choose_mode=select_until(superchip[0xEA] == mode),
        start=[hold_action(Action.FIRE), hold_action(Action.NOOP)],
        hardware=HardwareSpec(Cartridge.F6SC, pal=True),
        # A warp scores up to 200,000 at once. `game_over` can miss the end, after which the score is cleared for
        # the title or for a continued game. $EC is the high byte of a glyph pointer, which is $9x on those screens.
        rollover=Rollover(1_000_000, largest_gain=250_000, cleared=get_high_nibble(0xEC) == 9),
    )


def _define_miniature_golf() -> GameSpec:
    """The reward for each hole is its par minus the strokes taken."""
    # The display shows the hole's number and par until the first stroke, then the round's strokes and 0.
    left_display, right_display, hole = decode_bcd(0x87), decode_bcd(0x88), decode_bcd(0xAF)
    shows_strokes, hole_changed = right_display == 0, formulas.get_delta(hole, "hole") != 0
    par = Memory("par", lambda previous: where(shows_strokes, previous, right_display)).previous
    counter = Memory("counter", lambda previous: where(shows_strokes, left_display, previous)).previous
    counter_at_tee = Memory("counter_at_tee", lambda previous: where(hole_changed, counter, previous)).previous
    # The counter has two digits, so its value before its last wrap is carried over.
    carried = Memory(
        "carried", lambda previous: ~hole_changed * previous + (shows_strokes & (left_display < counter)) * counter
    ).previous
    strokes = counter + carried - counter_at_tee
    return GameSpec(
        "miniature_golf",
        reward=(hole_changed & (strokes > 0)) * (par - strokes),
        game_over=latch_condition("over", hole_changed & (hole == 0)),
        difficulties=controls.LEFT_SWITCH,
    )


ENTRIES = [
    GameSpec(
        "kaboom",
        score=decode_bcd(0xA3, 0xA4, 0xA5),
        game_over=(ram[0xA1] == 0) | (decode_bcd(0xA3, 0xA4, 0xA5) == 999_999),  # $A1 counts the buckets.
        actions=controls.SIDEWAYS_OR_FIRE,
        start=[hold_action(Action.FIRE)],
        hardware=HardwareSpec(left=Controller.PADDLES),
    ),
    ArcadeGameSpec(
        "kangaroo",
        score=decode_bcd(0xA7, 0xA8) * 100,
        game_over=ram[0xAD] == 0xFF,
        lives=(ram[0xAD] & 7) + 1,
        starting_lives=3,
        modes=(0, 1),
        choose_mode=select_until(ram[0xBA] & 0x7F == mode),
        hardware=HardwareSpec(Cartridge.F8),
        rollover=rollovers.SIX_DIGITS,
    ),
    GameSpec(
        "keystone_kapers",
        score=decode_bcd(0x9B, 0x9C),
        game_over=(ram[0x96] == 0) & (ram[0x88] == 0),
        lives=ram[0x96],
        starting_lives=3,
        actions=controls.exclude_actions("UPRIGHTFIRE UPLEFTFIRE DOWNRIGHTFIRE DOWNLEFTFIRE"),
        start=[hold_action(RESET_SWITCH)],
        hardware=HardwareSpec(pal=True),
        rollover=rollovers.FOUR_DIGITS,
    ),
    GameSpec(
        "king_kong",
        score=decode_bcd(0x82, 0x83),
        game_over=ram[0xEE] == 0,
        lives=ram[0xEE],
        starting_lives=3,
        actions=controls.FOUR_WAYS_OR_FIRE,
        modes=range(4),
        choose_mode=select_until(ram[0xEC] == mode * 2),
        hardware=HardwareSpec(pal=True),
        rollover=rollovers.FOUR_DIGITS,
    ),
    _define_klax(),
    GameSpec(
        "koolaid",
        score=decode_bcd(0x80, 0x81) * 100,
        game_over=ram[0xD1] == 0x80,
        lives=0,
        starting_lives=0,
        actions=controls.EIGHT_WAYS,
        rollover=rollovers.SIX_DIGITS,
    ),
    ArcadeGameSpec(
        "krull",
        score=decode_bcd(0x9C, 0x9D, 0x9E),
        game_over=(ram[0x9F] == 0) & (ram[0xA2] == 3) & (ram[0x80] == 0x80),
        lives=(ram[0x9F] & 7) + 1,
        starting_lives=3,
        hardware=HardwareSpec(Cartridge.F8),
        rollover=rollovers.SIX_DIGITS,
    ),
    ArcadeGameSpec(
        "kung_fu_master",
        score=decode_bcd(0x98, 0x99, 0x9A),
        game_over=ram[0x9D] == 0xFF,
        lives=(ram[0x9D] & 7) + 1,
        starting_lives=4,
        actions=controls.exclude_actions("FIRE UPRIGHT UPLEFT UPFIRE"),
        hardware=HardwareSpec(Cartridge.F8),
        rollover=rollovers.make_symbol_rollover(0x98, 0xFF),
    ),
    GameSpec(
        "laser_gates",
        score=decode_bcd(0x80, 0x81, 0x82),
        game_over=ram[0x83] == 0,
        lives=0,
        starting_lives=0,
        start=[hold_action(RESET_SWITCH)],
        hardware=HardwareSpec(pal=True),
        rollover=Rollover(60_000, 10_000),  # The top byte counts in binary, so 160,000 reads as 100,000.
    ),
    GameSpec(
        "lost_luggage",
        score=decode_bcd(0x94, 0x95, 0x96),
        game_over=(ram[0xCA] == 0) & (ram[0xC8] == 0x0A) & (ram[0xA5] == 0) & (ram[0xA9] == 0),
        lives=ram[0xCA],
        starting_lives=3,
        actions=controls.EIGHT_WAYS,
        legal_actions=controls.EIGHT_WAYS,
        modes=(0, 1),
        difficulties=controls.LEFT_SWITCH,
        choose_mode=select_until(ram[0x94] == mode * 3 + 1),
        start=[hold_action(Action.FIRE)],
        rollover=rollovers.SIX_DIGITS,
    ),
    GameSpec(
        "mario_bros",
        score=decode_bcd(0x89, 0x8A) * 100,
        game_over=ram[0x87] == 0,
        lives=ram[0x87],
        starting_lives=5,
        modes=(0, 2, 4, 6),
        choose_mode=select_until(ram[0x80] == mode, frames=5),
        start=[hold_action(Action.NOOP, 10), hold_action(Action.FIRE, 7)],
        hardware=HardwareSpec(Cartridge.F8),
        rollover=rollovers.SIX_DIGITS,
    ),
    _define_miniature_golf(),
    ArcadeGameSpec(
        "montezuma_revenge",
        score=decode_bcd(0x93, 0x94, 0x95),
        game_over=(ram[0xBA] == 0) & (ram[0xFE] == 0x60),
        lives=(ram[0xBA] & 7) + 1,
        starting_lives=6,
        hardware=HardwareSpec(Cartridge.E0),
        rollover=rollovers.SIX_DIGITS,
    ),
    ArcadeGameSpec(
        "mr_do",
        score=decode_bcd(0x83, 0x82) * 10,
        game_over=ram[0xDA] == 0x40,
        lives=ram[0xDB],
        starting_lives=4,
        actions=controls.FOUR_WAYS_FIRING,
        modes=range(4),
        choose_mode=select_until(ram[0x80] == mode, frames=5),
        start=[hold_action(Action.FIRE)],
        hardware=HardwareSpec(Cartridge.F8, pal=True),
        rollover=rollovers.FIVE_DIGITS,
    ),
    ArcadeGameSpec(
        "ms_pacman",
        score=decode_bcd(0xFA, 0xF9, 0xF8),
        game_over=(get_low_nibble(0xFB) == 0) & (ram[0xA7] == 0x53),  # The last life's death timer expires.
        lives=(ram[0xFB] & 7) + 1,
        starting_lives=3,
        actions=controls.EIGHT_WAYS,
        modes=range(4),
        choose_mode=select_until((ram[0x99] == where(mode == 0, 1, mode)) & (ram[0xA1] == (mode == 0)), frames=10),
        hardware=HardwareSpec(Cartridge.F8, hmove_blanks=False),
        rollover=rollovers.SIX_DIGITS,
    ),
    GameSpec(
        "name_this_game",
        score=decode_bcd(0xC4, 0xC5, 0xC6),
        game_over=ram[0xC7] & 7 == 0,
        lives=ram[0xC7] & 7,
        starting_lives=3,
        actions=controls.SIDEWAYS_FIRING,
        modes=(8, 24, 40),
        difficulties=controls.LEFT_SWITCH,
        choose_mode=select_until(ram[0xDE] == mode),
        rollover=rollovers.SIX_DIGITS,
    ),
    GameSpec(
        "othello",
        score=decode_bcd(0xCE) - decode_bcd(0xD0),
        # $C0 names the side to move, and is briefly 0 between turns too.
        game_over=Memory("idle_frames", lambda previous: (ram[0xC0] == 0) * (previous + 1)).current > 50,
        actions=controls.EIGHT_WAYS_OR_FIRE,
        modes=range(3),
        difficulties=controls.RIGHT_SWITCH,
        choose_mode=select_until(ram[0xDE] == mode + 1),
    ),
]
