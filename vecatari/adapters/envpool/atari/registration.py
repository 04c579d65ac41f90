"""The names of EnvPool's module of this name."""

from vecatari.games import GAMES

atari_game_list = sorted(GAMES)
