"""Defines the catalog entries whose ROM ids start with T to Z."""

from vecatari.games.catalog import controls, formulas, rollovers
from vecatari.games.catalog.fields import get_high_nibble, get_low_nibble, get_ram_range, is_bit_set, to_int8
from vecatari.games.catalog.scripts import hold_action, hold_select, play_action, select_until
from vecatari.games.expressions import decode_bcd, get_previous_value, latch_condition, latch_value, mode, ram, where
from vecatari.games.spec import ArcadeGameSpec, GameSpec, HardwareSpec, Rollover, ScriptLoop
from vecatari.hardware.actions import Action
from vecatari.hardware.cartridges import Cartridge


def _define_tennis() -> GameSpec:
    player_games, opponent_games = ram[0xC7], ram[0xC8]
    games_delta = formulas.get_delta(player_games - opponent_games, "games")
    points_delta = formulas.get_delta(ram[0xC5] - ram[0xC6], "points")
    return GameSpec(
        "tennis",
        reward=where(games_delta != 0, games_delta, points_delta),
        game_over=((player_games >= 6) & (player_games - opponent_games >= 2))
        | ((opponent_games >= 6) & (opponent_games - player_games >= 2))
        | formulas.has_winner(player_games, opponent_games, winning_score=7),
        lives=0,
        starting_lives=0,
        modes=(0, 2),
        difficulties=controls.BOTH_SWITCHES,
        choose_mode=select_until(ram[0x80] == mode),
    )


def _define_tetris() -> GameSpec:
    lines, game_over = decode_bcd(0xF2, 0xF1), is_bit_set(0xF3, 7)
    cleared_count = lines - get_previous_value("score", ~game_over * lines)
    return GameSpec(
        "tetris",
        reward=(cleared_count > 0) * cleared_count,
        game_over=game_over,
        lives=0,
        starting_lives=0,
        actions=controls.parse_actions("NOOP FIRE RIGHT LEFT DOWN"),
        rollover=Rollover(10_000, largest_gain=10, counter=lines),  # Four lines at once count as ten.
    )


def _define_tic_tac_toe_3d() -> GameSpec:
    is_won = (ram[0xFF] == 0xF3) & (ram[0xFE] == 0x10)  # The return address on the stack while a line is flashed.
    is_draw = ~formulas.any_of(cell == 0 for cell in get_ram_range(0x9A, 0xD9))
    return GameSpec(
        "tic_tac_toe_3d",
        reward=is_won * where(ram[0xE1] == 8, 1, -1),
        game_over=latch_condition("over", is_won | is_draw),
        actions=controls.EIGHT_WAYS_OR_FIRE,
        modes=range(9),
        difficulties=controls.RIGHT_SWITCH,
        choose_mode=select_until(ram[0x88] == mode),
    )


def _define_video_checkers() -> GameSpec:
    # A square holds $10 for a man or $20 for a king, plus $80 for the computer's.
    squares = [
        square
        for first_address in (0x80, 0x89, 0x92, 0x9B)
        for square in get_ram_range(first_address, first_address + 7)
    ]
    player_has_pieces = formulas.any_of((square == 0x10) | (square == 0x20) for square in squares)
    opponent_has_pieces = formulas.any_of((square == 0x90) | (square == 0xA0) for square in squares)
    is_giveaway = mode > 10
    return GameSpec(
        "video_checkers",
        reward=where(player_has_pieces, ~opponent_has_pieces, -1) * where(is_giveaway, -1, 1),
        game_over=latch_condition("over", ~player_has_pieces | ~opponent_has_pieces),
        actions=controls.parse_actions("FIRE UPRIGHT UPLEFT DOWNRIGHT DOWNLEFT"),
        modes=(*range(1, 10), *range(11, 20)),
        choose_mode=select_until(ram[0xF6] == mode + is_giveaway * 6, frames=1),
    )


def _define_video_cube() -> GameSpec:
    """A mode's hundreds choose the cube, and its units the game's variation 1, 3 or 9."""
    faces = [get_ram_range(first_address, first_address + 8) for first_address in range(0xA0, 0xD6, 9)]
    solved = formulas.sum_values(formulas.all_of(tile == face[0] for tile in face[1:]) for face in faces)
    timed_out = formulas.has_overflowed(0xDB)
    cube, variation = where(mode < 100, 1, mode // 100), mode % 100
    return GameSpec(
        "video_cube",
        reward=where(timed_out, -1, formulas.get_delta(solved)),
        game_over=timed_out | (solved == 6),
        modes=[hundreds + units for hundreds in range(0, 5100, 100) for units in range(3)],
        difficulties=controls.LEFT_SWITCH,
        choose_mode=[
            *select_until(ram[0xFB] & 0x1F == where(variation == 2, 8, variation * 2)),
            ScriptLoop(decode_bcd(0x9F) == cube, [play_action(Action.RIGHT)]),
        ],
        start=[hold_action(Action.NOOP, 61), hold_action(Action.FIRE), hold_action(Action.NOOP, 2)],
    )


def _define_word_zapper() -> GameSpec:
    # Until the game's clock runs, the other bytes are invalid and ALE repeats its last reward and game-over flag.
    running, words = ram[0xCF] != 0, 2 - to_int8(ram[0xDC])
    return GameSpec(
        "word_zapper",
        reward=latch_value("reward", formulas.get_delta_while(running, words), when=running),
        game_over=latch_value("over", (words == 3) | (ram[0xDE] == 0), when=running),
        modes=range(24),
        difficulties=controls.BOTH_SWITCHES,
        choose_mode=select_until(ram[0xDB] == mode),
        start=[hold_action(Action.NOOP, 486), hold_action(Action.FIRE), hold_action(Action.NOOP, 2)],
    )


_CHECKMATE = (ram[0xE1] == 0x82) & (ram[0xEE] < 2)  # On White's turn, $EE is 0 if Black is mated and 1 if White is.
_WOR_DIGITS = decode_bcd(0x88, 0x86)

ENTRIES = [
    _define_tennis(),
    _define_tetris(),
    _define_tic_tac_toe_3d(),
    ArcadeGameSpec(
        "time_pilot",
        score=decode_bcd(0x8F, 0x8D) * 100,
        game_over=ram[0xA0] != 0,
        # Only read in flight.
        lives=latch_value("lives", (ram[0x8B] & 7) + 1, when=get_low_nibble(0x80) == 2, initial=5),
        starting_lives=5,
        actions=controls.FOUR_WAYS_FIRING,
        difficulties=(0, 1, 2),
        hardware=HardwareSpec(Cartridge.F8),
        rollover=rollovers.SIX_DIGITS,
    ),
    GameSpec(
        "trondead",
        score=decode_bcd(0xBD, 0xBE, 0xBF),
        game_over=ram[0xC8] == 5,  # Hits taken.
        lives=5 - ram[0xC8],
        starting_lives=5,
        difficulties=controls.LEFT_SWITCH,
        rollover=rollovers.SIX_DIGITS,
    ),
    GameSpec(
        "turmoil",
        score=(decode_bcd(0x8A, 0x89) + ram[0xD3]) * 10,  # $D3 holds points not yet added to the score.
        game_over=(ram[0xB9] == 0) & (ram[0xC5] == 1),
        lives=ram[0xB9],
        starting_lives=4,
        actions=controls.exclude_actions("UPFIRE DOWNFIRE UPRIGHTFIRE UPLEFTFIRE DOWNRIGHTFIRE DOWNLEFTFIRE"),
        modes=range(9),
        choose_mode=select_until(ram[0xEA] == mode),
        start=[hold_action(Action.FIRE)],
        rollover=rollovers.FIVE_DIGITS,
    ),
    GameSpec(
        "tutankham",
        score=decode_bcd(0x9A, 0x9C),
        game_over=(ram[0x9E] == 0) & (ram[0x81] != 0x84),
        lives=ram[0x9E] & 3,
        starting_lives=3,
        actions=controls.parse_actions("NOOP UP RIGHT LEFT DOWN UPFIRE RIGHTFIRE LEFTFIRE"),
        modes=(0, 4, 8, 12),
        choose_mode=select_until(ram[0xAB] == mode),
        hardware=HardwareSpec(Cartridge.E0),
        rollover=rollovers.FOUR_DIGITS,
    ),
    ArcadeGameSpec(
        "up_n_down",
        score=decode_bcd(0x80, 0x81, 0x82),
        game_over=(get_low_nibble(0x86) == 0) & (ram[0x94] > 0x40),  # The last life's death timer expires.
        lives=get_low_nibble(0x86) + 1,
        starting_lives=5,
        actions=controls.VERTICAL_FIRING,
        difficulties=controls.BOTH_SWITCHES,
        start=[hold_action(Action.FIRE)],
        hardware=HardwareSpec(Cartridge.F8, first_line=30),
        rollover=rollovers.SIX_DIGITS,
    ),
    ArcadeGameSpec(
        "venture",
        score=decode_bcd(0xC7, 0xC8) * 100,
        game_over=(ram[0xC6] == 0) & (ram[0xCD] == 0xFF) & is_bit_set(0xBF, 7),
        lives=(ram[0xC6] & 7) + 1,
        starting_lives=4,
        difficulties=controls.BOTH_SWITCHES,
        rollover=rollovers.SIX_DIGITS,
    ),
    _define_video_checkers(),
    GameSpec(
        "video_chess",
        reward=_CHECKMATE * (1 - ram[0xEE] * 2),
        game_over=latch_condition("over", _CHECKMATE),
        actions=controls.EIGHT_WAYS_OR_FIRE,
        modes=range(5),
        choose_mode=select_until(ram[0xEA] == mode, frames=1),
    ),
    _define_video_cube(),
    ArcadeGameSpec(
        "video_pinball",
        score=decode_bcd(0xB4, 0xB2, 0xB0),
        game_over=is_bit_set(0xAF, 0),
        lives=4 - (ram[0x99] & 7) + is_bit_set(0xA8, 0),  # The ball's number, and an extra ball.
        starting_lives=3,
        actions=controls.parse_actions("NOOP FIRE UP RIGHT LEFT DOWN UPFIRE RIGHTFIRE LEFTFIRE"),
        modes=(0, 2),
        difficulties=controls.LEFT_SWITCH,
        choose_mode=select_until(ram[0xC1] == mode),
        rollover=rollovers.SIX_DIGITS,
    ),
    ArcadeGameSpec(
        "wizard_of_wor",
        score=(_WOR_DIGITS - (_WOR_DIGITS >= 8000) * 8000) * 100,  # Bit 7 of $88 is not part of the score.
        game_over=(get_low_nibble(0x8D) == 0) & (ram[0xF4] == 0xF8),
        # Only read while the player waits to enter.
        lives=latch_value("lives", get_low_nibble(0x8D), when=~is_bit_set(0xD7, 0), initial=3),
        starting_lives=3,
        actions=controls.FOUR_WAYS_FIRING,
        difficulties=controls.LEFT_SWITCH,
        hardware=HardwareSpec(swap_ports=True),
        rollover=Rollover(200_000, 10_000),
    ),
    _define_word_zapper(),
    GameSpec(
        "yars_revenge",
        score=decode_bcd(0xE0, 0xE1, 0xE2),
        game_over=get_high_nibble(0x9E) == 0,
        lives=get_high_nibble(0x9E),
        starting_lives=4,
        modes=(0, 32, 64, 96),
        difficulties=controls.LEFT_SWITCH,
        choose_mode=[hold_select(2), *select_until(ram[0xE3] == mode, frames=1)],
        start=[hold_action(Action.FIRE)],
        rollover=rollovers.SIX_DIGITS,
    ),
    GameSpec(
        "zaxxon",
        score=decode_bcd(0xE8, 0xE9) * 100,
        game_over=ram[0xEA] & 7 == 0,
        lives=ram[0xEA] & 7,
        starting_lives=5,
        modes=(0, 8, 16, 24),
        choose_mode=select_until(ram[0x82] == mode, frames=10),
        hardware=HardwareSpec(Cartridge.F8),
        rollover=rollovers.SIX_DIGITS,
    ),
]
