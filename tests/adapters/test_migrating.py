"""Compares the tables of docs/migrating.md with the installed libraries."""

import ast
import inspect
import re
from pathlib import Path

import gymnasium
import pytest
from ale_py.env import AtariEnv
from ale_py.vector_env import AtariVectorEnv

from vecatari.config.batch_spec import build_batch_spec
from vecatari.config.foreign_options import FOREIGN_OPTIONS

MIGRATION_GUIDE = (Path(__file__).parents[2] / "docs" / "migrating.md").read_text()


def get_parameter_defaults(*functions):
    return {
        name: parameter.default
        for function in functions
        for name, parameter in inspect.signature(function).parameters.items()
    }


def get_envpool_defaults():
    return pytest.importorskip("envpool").make_spec("Pong-v5").config._asdict() | {"env_type": inspect.Parameter.empty}


def get_sb3_defaults():
    pytest.importorskip("stable_baselines3")
    from stable_baselines3.common import atari_wrappers, env_util, vec_env

    return get_parameter_defaults(atari_wrappers.AtariWrapper, env_util.make_atari_env, vec_env.VecFrameStack)


def get_gymnasium_defaults():
    return get_parameter_defaults(
        gymnasium.wrappers.AtariPreprocessing.__init__, gymnasium.wrappers.FrameStackObservation.__init__
    )


DEFAULTS_BY_LIBRARY = {
    "EnvPool": get_envpool_defaults,
    "ale-py": lambda: get_parameter_defaults(AtariEnv, AtariVectorEnv),
    "Gymnasium": get_gymnasium_defaults,
    "Stable-Baselines3": get_sb3_defaults,
}
POSITIONAL_PARAMETERS = {"self", "env", "venv", "game", "num_envs"}
SB3_ADAPTER_PARAMETERS = {"n_envs", "seed", "monitor_dir"}


def parse_table_cell(cell):
    return inspect.Parameter.empty if cell == "Required" else ast.literal_eval(cell.strip("`"))


def get_vecatari_defaults(library):
    if library != "Stable-Baselines3":
        preset = {"EnvPool": "envpool", "ale-py": "ale_vector"}.get(library, "gymnasium")
        return vars(build_batch_spec("pong", 1, preset, {}).options)
    from vecatari.adapters.sb3 import make_vec_env

    return vars(make_vec_env("pong").batch.options)


@pytest.mark.parametrize("library", DEFAULTS_BY_LIBRARY)
def test_a_table_matches_the_defaults_and_the_error_messages(library):
    library_defaults, actual_defaults = DEFAULTS_BY_LIBRARY[library](), get_vecatari_defaults(library)
    [table] = re.findall(rf"^\| {library} [\d.]+ \|.*\n.*\n((?:\|.*\n)+)", MIGRATION_GUIDE, re.MULTILINE)
    listed_names = set()
    for line in table.splitlines():
        name, library_default, advice, actual_default = (cell.strip() for cell in line.split("|")[1:-1])
        name = name.strip("`")
        listed_names.add(name)
        assert library_default == "Varies" or library_defaults[name] == parse_table_cell(library_default), line
        if name in FOREIGN_OPTIONS:
            assert advice[0].lower() + advice[1:] == FOREIGN_OPTIONS[name]
        if actual_default:
            assert actual_defaults[advice.split("`")[1]] == parse_table_cell(actual_default), line

    shared_names = library_defaults.keys() & actual_defaults.keys()
    # These mean the same whether they are given as 0, as the enum or as their values. AtariEnv is the preset "raw".
    equivalent_names = {"batch_size", "autoreset_mode", "obs_type"}
    assert {
        name for name in shared_names if library_defaults[name] != actual_defaults[name]
    } - equivalent_names <= listed_names
    foreign_names = library_defaults.keys() - shared_names - POSITIONAL_PARAMETERS - {"grayscale"}
    assert foreign_names <= FOREIGN_OPTIONS.keys()
    assert foreign_names - (SB3_ADAPTER_PARAMETERS if library == "Stable-Baselines3" else set()) <= listed_names
