"""Atari 2600 games in lockstep behind `gymnasium.vector`."""

from vecatari import wrappers
from vecatari.env.ale_interface import ALEInterface
from vecatari.env.ale_state import ALEState
from vecatari.env.registration import make_registered_env as AtariEnvFactory
from vecatari.env.registration import register_envs, replace_ale_envs
from vecatari.env.single_env import AtariEnv
from vecatari.env.vector_env import AtariVectorEnv, make
from vecatari.evaluation import EvaluationResult, evaluate
from vecatari.pickling.loader import load_pickled
from vecatari.pickling.migration import install_old_names
from vecatari.snapshots.state import State

__all__ = [
    "ALEInterface",
    "ALEState",
    "AtariEnv",
    "AtariEnvFactory",
    "AtariVectorEnv",
    "EvaluationResult",
    "State",
    "evaluate",
    "load_pickled",
    "make",
    "replace_ale_envs",
    "wrappers",
]
__version__ = "0.2.0"

register_envs()
install_old_names()
