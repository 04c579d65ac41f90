"""Lists a `GameSpec` for each of ale-py's single-player games."""

from vecatari.games.catalog import a_to_b, c_to_e, f_to_j, k_to_o, p_to_s, t_to_z
from vecatari.games.spec import GameSpec

GAMES: dict[str, GameSpec] = {
    game.name: game for module in (a_to_b, c_to_e, f_to_j, k_to_o, p_to_s, t_to_z) for game in module.ENTRIES
}
"""The entries, keyed by ale-py's ROM ids."""

STANDARD_57: tuple[str, ...] = tuple(
    """
    alien amidar assault asterix asteroids atlantis bank_heist battle_zone beam_rider berzerk bowling boxing breakout
    centipede chopper_command crazy_climber defender demon_attack double_dunk enduro fishing_derby freeway frostbite
    gopher gravitar hero ice_hockey jamesbond kangaroo krull kung_fu_master montezuma_revenge ms_pacman name_this_game
    phoenix pitfall pong private_eye qbert riverraid road_runner robotank seaquest skiing solaris space_invaders
    star_gunner surround tennis time_pilot tutankham up_n_down venture video_pinball wizard_of_wor yars_revenge zaxxon
    """.split()  # noqa: SIM905
)
"""The ROM ids of the Atari-57 benchmark."""

ATARI_100K: tuple[str, ...] = tuple(
    """
    alien amidar assault asterix bank_heist battle_zone boxing breakout chopper_command crazy_climber demon_attack
    freeway frostbite gopher hero jamesbond kangaroo krull kung_fu_master ms_pacman pong private_eye qbert road_runner
    seaquest up_n_down
    """.split()  # noqa: SIM905
)
"""The ROM ids of the 26 games of the Atari 100k benchmark."""

ATARI_5: tuple[str, ...] = ("battle_zone", "double_dunk", "name_this_game", "phoenix", "qbert")
"""The ROM ids of Atari-5 (Aitchison, Sweetser and Hutter, 2023)."""
