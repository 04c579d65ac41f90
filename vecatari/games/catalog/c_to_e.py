"""Defines the catalog entries whose ROM ids start with C to E."""

from vecatari.games import spec
from vecatari.games.catalog import controls, formulas, rollovers
from vecatari.games.catalog.fields import get_high_nibble, get_low_nibble, get_ram_range, is_bit_set, to_int8
from vecatari.games.catalog.scripts import hold_action, hold_select, play_action, select_until
from vecatari.games.expressions import Memory, decode_bcd, latch_condition, latch_value, mode, ram, where
from vecatari.games.spec import RESET, ArcadeGameSpec, GameSpec, HardwareSpec, Rollover, ScriptLoop
from vecatari.hardware.actions import Action, Controller
from vecatari.hardware.cartridges import Cartridge

_CENTIPEDE_SCORE = decode_bcd(0xF4, 0xF5, 0xF6)
_CRAZY_CLIMBER_SCORE = formulas.join_digits(reversed(get_ram_range(0x82, 0x85))) * 100


def _define_casino() -> GameSpec:
    chips = decode_bcd(0x8C, 0x95)
    solitaire, locked = ram[0xD4] == 3, is_bit_set(0xD3, 7)
    return GameSpec(
        "casino",
        # While the controls are locked, ALE repeats the last reward.
        reward=latch_value("reward", formulas.get_delta(chips), when=solitaire | ~locked),
        game_over=where(solitaire, (chips > 0) & (ram[0x9E] == 0xAA), (chips == 0) | (locked & (ram[0x9E] != 0))),
        actions=controls.VERTICAL_OR_FIRE,
        modes=(0, 2, 3),
        difficulties=controls.BOTH_SWITCHES,
        choose_mode=select_until(ram[0xD4] == mode),
        start=[hold_action(Action.NOOP, 60), hold_action(Action.FIRE, 2)],
        hardware=HardwareSpec(left=Controller.PADDLES),
    )


def _define_darkchambers() -> GameSpec:
    # The game is endless, so ALE stops it when the level or the score decreases.
    level, score = ram[0xD5], decode_bcd(0xCF, 0xCC) * 10
    max_level = Memory("level", lambda previous: where(level < previous, previous, level))
    level_decreased = level < max_level.previous
    max_score = Memory("score", lambda previous: where(level_decreased | (score < previous), previous, score))
    health = ram[0xCA] & 0x1F
    return GameSpec(
        "darkchambers",
        reward=max_score.current - max_score.previous,
        game_over=latch_condition("over", level_decreased | (score < max_score.previous) | (health == 0)),
        start=[hold_action(Action.NOOP, 486)],
        hardware=HardwareSpec(Cartridge.F6SC, hmove_blanks=False),
    )


def _build_double_dunk_menu_script() -> list[spec.ScriptStep]:
    """Each bit of the mode is a line of the game's menu, and a flag in $80."""

    def tap_action(action: Action) -> list[spec.ScriptCommand]:
        return [play_action(action), play_action(Action.NOOP)]

    next_line = ScriptLoop(ram[0xB0], tap_action(Action.DOWN), until_changed=True)
    steps: list[spec.ScriptStep] = [hold_select(), next_line]
    for line, flag in enumerate((3, 4, 2, 5)):
        requested_flag, current_flag = (mode >> line) & 1, is_bit_set(0x80, flag)
        steps += [
            next_line,
            ScriptLoop(current_flag >= requested_flag, tap_action(Action.RIGHT)),
            ScriptLoop(current_flag <= requested_flag, tap_action(Action.LEFT)),
        ]
    return [*steps, RESET, *tap_action(Action.UPFIRE)]


ENTRIES = [
    GameSpec(
        "carnival",
        score=decode_bcd(0xAD, 0xAE) * 10,
        game_over=ram[0x83] == 0,  # Out of bullets.
        lives=0,
        starting_lives=0,
        actions=controls.SIDEWAYS_FIRING,
        hardware=HardwareSpec(first_line=26, lines=214),
        rollover=rollovers.FIVE_DIGITS,
    ),
    _define_casino(),
    ArcadeGameSpec(
        "centipede",
        reward=formulas.get_positive_delta(_CENTIPEDE_SCORE),
        game_over=is_bit_set(0xA6, 6),
        lives=(get_high_nibble(0xED) & 7) + 1,
        starting_lives=3,
        modes=(22, 86),
        choose_mode=select_until(ram[0xA7] == mode),
        hardware=HardwareSpec(Cartridge.F8),
        rollover=rollovers.make_six_digit_rollover(_CENTIPEDE_SCORE),
    ),
    GameSpec(
        "chopper_command",
        score=decode_bcd(0xEC, 0xEE) * 100,
        game_over=latch_condition("started", is_bit_set(0xC2, 0)) & (get_low_nibble(0xE4) == 0),
        lives=get_low_nibble(0xE4),
        starting_lives=3,
        modes=(0, 2),
        difficulties=controls.LEFT_SWITCH,
        choose_mode=select_until(ram[0xE0] == mode),
    ),
    GameSpec(
        "crazy_climber",
        reward=formulas.get_positive_delta(_CRAZY_CLIMBER_SCORE),
        game_over=ram[0xAA] == 0,
        lives=ram[0xAA],
        starting_lives=5,
        actions=controls.EIGHT_WAYS,
        modes=range(4),
        difficulties=controls.LEFT_SWITCH,
        choose_mode=select_until(ram[0x80] == mode),
        hardware=HardwareSpec(Cartridge.F8),
        rollover=rollovers.make_six_digit_rollover(_CRAZY_CLIMBER_SCORE),
    ),
    GameSpec(
        "crossbow",
        score=decode_bcd(0x8B, 0x8C, 0x8D),
        game_over=ram[0xE7] == 0x82,
        modes=(0, 2, 4, 6),
        difficulties=controls.LEFT_SWITCH,
        choose_mode=select_until(ram[0x8D] == mode + 1),
        hardware=HardwareSpec(Cartridge.F6),
        rollover=rollovers.SIX_DIGITS,
    ),
    _define_darkchambers(),
    GameSpec(
        "defender",
        score=formulas.join_displayed_digits(get_low_nibble(address) for address in range(0xA1, 0x9B, -1)),
        game_over=ram[0xC2] == 0,
        lives=ram[0xC2],
        starting_lives=3,
        modes=(*range(1, 10), 16),
        difficulties=controls.LEFT_SWITCH,
        choose_mode=select_until(ram[0x9B] == mode),
        rollover=rollovers.SIX_DIGITS,
    ),
    ArcadeGameSpec(
        "demon_attack",
        # At power-on the score's bytes hold a signature.
        score=((ram[0x81] != 0xAB) | (ram[0x83] != 0xCD) | (ram[0x85] != 0xEA)) * decode_bcd(0x81, 0x83, 0x85),
        game_over=(ram[0xF2] == 0) & (ram[0xF1] == 0xBD),
        lives=ram[0xF2] + 1,
        starting_lives=4,
        actions=controls.SIDEWAYS_FIRING,
        modes=(1, 3, 5, 7),
        difficulties=controls.LEFT_SWITCH,
        choose_mode=select_until(ram[0xEA] == mode, frames=1),
        rollover=rollovers.SIX_DIGITS,
    ),
    GameSpec(
        "donkey_kong",
        score=decode_bcd(0x87, 0x88) * 100,
        game_over=(ram[0xA3] == 0) & (ram[0x8F] == 3) & (ram[0x8B] == 0x1F),
        lives=ram[0xA3],
        starting_lives=2,
        rollover=rollovers.SIX_DIGITS,
    ),
    GameSpec(
        "double_dunk",
        score=decode_bcd(0xF6) - decode_bcd(0xF7),
        game_over=((decode_bcd(0xF6) >= 24) | (decode_bcd(0xF7) >= 24)) & (ram[0xFE] == 0xE7),
        lives=0,
        starting_lives=0,
        modes=range(16),
        choose_mode=_build_double_dunk_menu_script(),
        start=[hold_action(Action.UPFIRE)],
        hardware=HardwareSpec(Cartridge.F6),
    ),
    GameSpec(
        "earthworld",
        score=decode_bcd(0xA7),  # Clues found.
        game_over=decode_bcd(0xA7) == 10,
        hardware=HardwareSpec(Cartridge.F8),
    ),
    GameSpec(
        "elevator_action",
        score=decode_bcd(0x87, 0x88, 0x89),
        game_over=(ram[0x83] == 0) & (ram[0x81] != 0),  # $81 is 0 on the title screen.
        lives=ram[0x83],
        starting_lives=4,
        start=[hold_action(Action.FIRE, 16)],
        hardware=HardwareSpec(Cartridge.F8SC),
        rollover=rollovers.SIX_DIGITS,
    ),
    GameSpec(
        "enduro",
        # $AD is the day. The cars left to pass count down from 200 on the first, and from 300 after it.
        score=(ram[0xAD] != 0) * (ram[0xAD] * 300 - 100 - decode_bcd(0xAC, 0xAB)),
        game_over=ram[0xAF] == 0xFF,
        lives=0,
        starting_lives=0,
        actions=controls.parse_actions("NOOP FIRE RIGHT LEFT DOWN DOWNRIGHT DOWNLEFT RIGHTFIRE LEFTFIRE"),
        start=[hold_action(Action.FIRE)],
        # Day $99 ends with no car left to pass, and day 0 follows.
        rollover=Rollover(0x99 * 300 - 100, largest_gain=1),
    ),
    GameSpec(
        "entombed",
        score=ram[0xE3],
        game_over=ram[0xC7] & 3 == 0,
        difficulties=controls.RIGHT_SWITCH,
        start=[hold_action(Action.FIRE), hold_action(Action.NOOP, 5)],
        rollover=Rollover(256, 1),
    ),
    GameSpec(
        "et",
        score=decode_bcd(0xDF, 0xE0, 0xE1),
        game_over=(ram[0xE5] == 0xFF) & (ram[0x80] == 8),
        lives=to_int8(ram[0xE5] + 1),
        starting_lives=3,
        modes=range(3),
        difficulties=controls.BOTH_SWITCHES,
        choose_mode=select_until(ram[0xEA] == mode + 1, frames=25),
        hardware=HardwareSpec(Cartridge.F8),
        rollover=rollovers.SIX_DIGITS,
    ),
]
