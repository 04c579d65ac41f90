"""Defines the catalog entries whose ROM ids start with A to B."""

from vecatari.games.catalog import controls, formulas, rollovers
from vecatari.games.catalog.fields import get_high_nibble, get_low_nibble, get_ram_range, to_int8
from vecatari.games.catalog.scripts import SELECT_AT_RANDOM, hold_action, hold_select, play_action, select_until
from vecatari.games.expressions import Expr, Memory, decode_bcd, latch_condition, mode, ram, where
from vecatari.games.spec import RESET, ArcadeGameSpec, GameSpec, HardwareSpec, Rollover, ScriptLoop
from vecatari.hardware.actions import Action, Controller
from vecatari.hardware.cartridges import Cartridge


def _define_backgammon() -> GameSpec:
    # A point holds a signed count of pieces, negative for the player's. ALE adds them up in signed bytes.
    points = get_ram_range(0x81, 0x8D) + get_ram_range(0x8F, 0x9B)
    player_pieces = to_int8(-formulas.sum_values((point > 127) * point for point in points))
    opponent_pieces = to_int8(formulas.sum_values((point < 128) * point for point in points))
    player_borne_off, opponent_borne_off = to_int8(-ram[0x80]), to_int8(ram[0x8E])
    is_consistent = (player_pieces + player_borne_off == 15) & (opponent_pieces + opponent_borne_off == 15)
    result = is_consistent * where(player_borne_off == 15, 1, -(opponent_borne_off == 15))
    return GameSpec(
        "backgammon",
        reward=result,
        game_over=latch_condition("over", result != 0),
        actions=controls.parse_actions("FIRE RIGHT LEFT"),
        difficulties=(3,),
        choose_mode=select_until(ram[0xDC] == 3, frames=1),
        hardware=HardwareSpec(left=Controller.PADDLES, paddle_max=1_000_000),
    )


def _update_beam_rider_lives(previous: Expr) -> Expr:
    # The counter also decreases by one between sectors, so a loss only counts while the ship explodes.
    ram_lives = ram[0x85] + 1
    return where((ram_lives == previous - 1) & (ram[0x8C] != 1), previous, ram_lives)


def _get_boxer_score(address: int) -> Expr:
    return where(ram[address] == 0xC0, 100, decode_bcd(address))  # $C0 is drawn as "KO".


_ALIEN_DIGITS = [(ram[address] != 0x80) * (ram[address] >> 3) for address in range(0x83, 0x8C, 2)]  # Glyph pointers.
_BATTLE_ZONE_DIGITS = [get_high_nibble(0x9E), get_low_nibble(0x9E), get_high_nibble(0x9D)]
_BLACKJACK_BROKE = (ram[0x86] == 0x0B) & (ram[0x89] == 0xBB)
_BLACKJACK_CHIPS = ~_BLACKJACK_BROKE * decode_bcd(0x86, 0x89)

ENTRIES = [
    GameSpec(
        "adventure",
        reward=latch_condition("won", ram[0xB9] == 0x12),  # The chalice is in the yellow castle.
        game_over=(ram[0xB9] == 0x12) | (ram[0xE0] == 2),  # Or a dragon has eaten the player.
        lives=1,
        modes=range(3),
        difficulties=controls.BOTH_SWITCHES,
        choose_mode=[ScriptLoop((ram[0xDD] >> 1) & 3 == mode, [SELECT_AT_RANDOM, play_action(Action.NOOP)]), RESET],
        hardware=HardwareSpec(pal=True),
    ),
    GameSpec(
        "air_raid",
        score=decode_bcd(0xA8, 0xA9, 0xAA),
        game_over=ram[0xA7] == 0xFF,
        actions=controls.SIDEWAYS_FIRING,
        modes=range(1, 9),
        choose_mode=[hold_select(20), *select_until(ram[0xAA] == mode, frames=10)],
        start=[hold_action(Action.FIRE)],
        hardware=HardwareSpec(pal=True),
        rollover=rollovers.SIX_DIGITS,
    ),
    GameSpec(
        "alien",
        score=formulas.join_digits(_ALIEN_DIGITS) * 10,
        game_over=get_low_nibble(0xC0) == 0,
        lives=get_low_nibble(0xC0),
        starting_lives=3,
        modes=range(4),
        difficulties=controls.BOTH_SWITCHES,
        choose_mode=select_until(ram[0x81] == mode, frames=1),
        rollover=rollovers.SIX_DIGITS,
    ),
    ArcadeGameSpec(
        "amidar",
        score=decode_bcd(0xDB, 0xDA, 0xD9),
        game_over=ram[0xD6] == 0x80,
        lives=get_low_nibble(0xD6),
        starting_lives=11,
        actions=controls.FOUR_WAYS_FIRING,
        difficulties=(0, 3),
        hardware=HardwareSpec(boot_difficulty=3),
        rollover=rollovers.SIX_DIGITS,
    ),
    GameSpec(
        "assault",
        score=decode_bcd(0x80, 0x81, 0x82),
        game_over=ram[0xE5] == 0,
        lives=ram[0xE5],
        starting_lives=4,
        actions=controls.parse_actions("NOOP FIRE UP RIGHT LEFT RIGHTFIRE LEFTFIRE"),
    ),
    ArcadeGameSpec(
        "asterix",
        score=decode_bcd(0xDE, 0xDF, 0xE0),
        game_over=(get_low_nibble(0xD3) == 1) & (ram[0xC7] == 1),  # The last life's death timer expires.
        lives=get_low_nibble(0xD3),
        starting_lives=3,
        actions=controls.EIGHT_WAYS,
        start=[hold_action(Action.FIRE)],
        hardware=HardwareSpec(Cartridge.F8),
        rollover=rollovers.SIX_DIGITS,
    ),
    GameSpec(
        "asteroids",
        reward=formulas.get_wrapped_delta(decode_bcd(0xBD, 0xBE) * 10, 100_000),
        game_over=get_high_nibble(0xBC) == 0,
        lives=get_high_nibble(0xBC),
        starting_lives=4,
        actions=controls.exclude_actions("DOWNRIGHT DOWNLEFT DOWNRIGHTFIRE DOWNLEFTFIRE"),
        modes=(*range(32), 128),
        difficulties=(0, 3),
        choose_mode=select_until(ram[0x80] == mode),
        hardware=HardwareSpec(Cartridge.F8, hmove_blanks=False),
    ),
    ArcadeGameSpec(
        "atlantis",
        reward=formulas.get_delta_while(ram[0xF1] != 0xFF, decode_bcd(0xA1, 0xA3, 0xA2) * 100),
        game_over=ram[0xF1] == 0xFF,
        lives=ram[0xF1],
        starting_lives=6,
        actions=controls.parse_actions("NOOP FIRE RIGHTFIRE LEFTFIRE"),
        modes=range(4),
        choose_mode=select_until(ram[0x8D] == mode),
        rollover=Rollover(100_000_000, 50_000),
    ),
    ArcadeGameSpec(
        "atlantis2",
        reward=formulas.get_delta_while(ram[0xF1] != 0xFF, decode_bcd(0xA3, 0xA2, 0xA1)),
        game_over=ram[0xF1] == 0xFF,
        lives=ram[0xF1],
        starting_lives=6,
        actions=controls.parse_actions("NOOP FIRE RIGHTFIRE LEFTFIRE"),
        rollover=rollovers.SIX_DIGITS,
    ),
    _define_backgammon(),
    ArcadeGameSpec(
        "bank_heist",
        score=decode_bcd(0xD8, 0xD9, 0xDA),
        game_over=(ram[0xD5] == 0) & (ram[0xCE] == 1),  # The last life's death timer expires.
        lives=ram[0xD5],
        starting_lives=4,
        modes=range(0, 32, 4),
        difficulties=controls.BOTH_SWITCHES,
        choose_mode=select_until(ram[0x80] == mode, frames=1),
        rollover=rollovers.SIX_DIGITS,
    ),
    GameSpec(
        "basic_math",
        score=decode_bcd(0x84),
        game_over=ram[0x86] != 0,
        actions=controls.FOUR_WAYS_OR_FIRE,
        modes=range(5, 9),
        difficulties=(0, 2, 3),
        choose_mode=select_until(ram[0xC5] == mode),
    ),
    GameSpec(
        "battle_zone",
        score=formulas.join_displayed_digits(_BATTLE_ZONE_DIGITS) * 1000,
        game_over=get_low_nibble(0xBA) == 0,
        lives=get_low_nibble(0xBA),
        starting_lives=5,
        modes=range(1, 4),
        choose_mode=select_until(ram[0xA1] == mode),
        hardware=HardwareSpec(Cartridge.F8, hmove_blanks=False),
        rollover=rollovers.SIX_DIGITS,
    ),
    ArcadeGameSpec(
        "beam_rider",
        score=decode_bcd(0x8B, 0x8A, 0x89),
        game_over=ram[0x85] == 0xFF,
        lives=Memory("lives", _update_beam_rider_lives, initial=3).current,
        starting_lives=3,
        actions=controls.parse_actions("NOOP FIRE UP RIGHT LEFT UPRIGHT UPLEFT RIGHTFIRE LEFTFIRE"),
        difficulties=controls.LEFT_SWITCH,
        start=[hold_action(Action.RIGHT)],
        hardware=HardwareSpec(Cartridge.F8),
    ),
    ArcadeGameSpec(
        "berzerk",
        score=decode_bcd(0xDD, 0xDE, 0xDF),
        game_over=ram[0xDA] == 0xFF,
        lives=ram[0xDA] + 1,
        starting_lives=3,
        modes=(*range(1, 10), 16, 17, 18),
        choose_mode=[play_action(Action.NOOP, 20), *select_until(ram[0x80] == mode)],
        rollover=rollovers.SIX_DIGITS,
    ),
    GameSpec(
        "blackjack",
        score=_BLACKJACK_CHIPS,
        game_over=_BLACKJACK_BROKE | (_BLACKJACK_CHIPS >= 1000),
        actions=controls.VERTICAL_OR_FIRE,
        difficulties=controls.BOTH_SWITCHES,
        hardware=HardwareSpec(left=Controller.PADDLES, paddle_max=795_000),
    ),
    GameSpec(
        "bowling",
        score=decode_bcd(0xA6, 0xA1),
        game_over=ram[0xA4] > 0x10,  # Past the tenth frame.
        lives=0,
        starting_lives=0,
        actions=controls.VERTICAL_FIRING,
        modes=(0, 2, 4),
        difficulties=controls.LEFT_SWITCH,
        choose_mode=select_until(ram[0x82] == mode),
    ),
    GameSpec(
        "boxing",
        score=_get_boxer_score(0x92) - _get_boxer_score(0x93),
        # Or the clock expires.
        game_over=formulas.has_winner(_get_boxer_score(0x92), _get_boxer_score(0x93), winning_score=100)
        | ((get_high_nibble(0x90) == 0) & (ram[0x91] == 0)),
        lives=0,
        starting_lives=0,
        difficulties=controls.BOTH_SWITCHES,
    ),
    GameSpec(
        "breakout",
        score=decode_bcd(get_low_nibble(0xCC), 0xCD),
        game_over=latch_condition("started", ram[0xB9] == 5) & (ram[0xB9] == 0),
        lives=ram[0xB9],
        starting_lives=5,
        actions=controls.SIDEWAYS_OR_FIRE,
        modes=range(0, 48, 4),
        difficulties=controls.LEFT_SWITCH,
        choose_mode=select_until(ram[0xB2] == mode, frames=1),
        hardware=HardwareSpec(left=Controller.PADDLES),
        rollover=Rollover(1000, 30),
    ),
]
