"""The Stable-Baselines3 adapters: `make_atari_env` has SB3's own interface, and `make_vec_env` has vecatari's."""

from vecatari.adapters.sb3.atari_env import make_atari_env
from vecatari.adapters.sb3.vec_env import AtariVecEnv, make_vec_env

__all__ = ["AtariVecEnv", "make_atari_env", "make_vec_env"]
