"""Validates EnvPool's options, and translates them into a batch spec and a seed for each env."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from vecatari.adapters.envpool.versions import get_behavior, get_missing_names
from vecatari.config import validation
from vecatari.config.batch_spec import BatchSpec, build_batch_spec
from vecatari.config.option_values import normalize_value
from vecatari.config.options import MAX_ENVS, MAX_FRAME_CAP, MAX_FRAMESKIP, MAX_IMAGE_SIZE, MAX_NOOPS, MAX_THREADS
from vecatari.env.drop_in_arguments import clamp_option, validate_integer
from vecatari.pickling.loader import pickle_by_fields

INT32_BOUNDS = -(2**31), 2**31 - 1
_SHARED_OPTION_NAMES = (
    "batch_size",
    "stack_num",
    "noop_max",
    "episodic_life",
    "use_fire_reset",
    "img_height",
    "img_width",
    "full_action_space",
    "continuous",
)


@pickle_by_fields
class Config(NamedTuple):
    """The options that any version of EnvPool has for Atari, with their defaults. An empty `base_path` is ale-py."""

    num_envs: int = 1
    batch_size: int = 0
    num_threads: int = 0
    max_num_players: int = 1
    thread_affinity_offset: int = -1
    base_path: str = ""
    seed: int = 42
    env_seed: Any = ()
    gym_reset_return_info: bool = True
    max_episode_steps: int = MAX_FRAME_CAP
    stack_num: int = 4
    frame_skip: int = 4
    noop_max: int = 30
    zero_discount_on_life_loss: bool = False
    episodic_life: bool = False
    reward_clip: bool = False
    use_fire_reset: bool = True
    img_height: int = 84
    img_width: int = 84
    task: str = "pong"
    mode: int = -1
    difficulty: int = -1
    full_action_space: bool = False
    repeat_action_probability: float = 0.0
    use_inter_area_resize: bool = True
    gray_scale: bool = True
    # Stored pickles pass the fields above by position.
    continuous: bool = False
    continuous_action_threshold: float = 0.5


_INTEGER_BOUNDS: dict[str, tuple[int, int]] = {
    "num_envs": (1, MAX_ENVS),
    "max_num_players": (1, INT32_BOUNDS[1]),
    "num_threads": (0, INT32_BOUNDS[1]),
    "frame_skip": (1, MAX_FRAMESKIP),
    "noop_max": (0, MAX_NOOPS),
    "img_height": (1, MAX_IMAGE_SIZE),
    "img_width": (1, MAX_IMAGE_SIZE),
}


def list_option_names(version: str) -> list[str]:
    """Returns the fields of `Config` that EnvPool `version` has, in its order."""
    names, missing_names = list(Config._fields[:-2]), get_missing_names(version)
    index = names.index("repeat_action_probability")
    return [name for name in (*names[:index], *Config._fields[-2:], *names[index:]) if name not in missing_names]


def build_config(options: dict[str, Any], version: str) -> Config:
    """Returns the keyword arguments of `make` with their defaults, and with a list for "seed" moved to "env_seed"."""
    validation.validate_names(options, Config._fields)
    if validation.is_sequence(options.get("seed")):
        if "env_seed" in options:
            raise ValueError("pass either a list for seed or env_seed, not both")
        options = options | {"seed": 0, "env_seed": options["seed"]}
    for name, release in get_missing_names(version).items():
        if name in options:
            raise TypeError(f'EnvPool {version} has no option {name}: pass envpool_version="{release}" or a later one')
    return Config(**options)


def validate_config(config: Config, version: str) -> Config:
    """Returns `config` with each value in the type of its default. `translate_config` validates the rest."""
    values, minimums = config._asdict(), get_behavior(version).minimums
    for name, default in Config._field_defaults.items():
        if isinstance(default, str):
            values[name] = os.fsdecode(values[name])
        elif isinstance(default, bool):
            values[name] = _convert_flag(name, values[name])
        elif isinstance(default, int):
            low, high = _INTEGER_BOUNDS.get(name, INT32_BOUNDS)
            values[name] = validate_integer(name, normalize_value(values[name]), minimums.get(name, low), high)
    num_envs = values["num_envs"]
    values["batch_size"] = validation.validate_int("batch_size", values["batch_size"], 0, num_envs) or num_envs
    values["env_seed"] = _validate_env_seeds(config.env_seed, num_envs)
    return Config(**values)


def translate_config(config: Config, version: str, engine: str) -> BatchSpec:
    """Returns the spec of a batch that plays as EnvPool `version` does with `config`."""
    options = {name: getattr(config, name) for name in _SHARED_OPTION_NAMES} | {
        "engine": engine,
        "num_threads": min(config.num_threads, MAX_THREADS),
        "thread_affinity_offset": max(-1, config.thread_affinity_offset),
        "repeat_action_probability": clamp_option(config.repeat_action_probability, 0, 1),
        "max_episode_steps": max(1, config.max_episode_steps),  # EnvPool tests the cap only after a step.
        "continuous_action_threshold": config.continuous_action_threshold if config.continuous else 0,
        "frameskip": config.frame_skip,
        "reward_clipping": config.reward_clip,
        "mode": None if config.mode < 0 else config.mode,
        "difficulty": None if config.difficulty < 0 else config.difficulty,
        "interpolation": "area" if config.use_inter_area_resize else "bilinear",
        "obs_type": "grayscale" if config.gray_scale else "rgb",
    }
    game = Path(config.base_path, "atari", "roms", f"{config.task}.bin") if config.base_path else config.task
    return build_batch_spec(game, config.num_envs, "envpool", options | get_behavior(version).batch_options)


def get_env_seeds(config: Config) -> list[int]:
    """Returns each env's seed as an unsigned 32-bit value."""
    return [seed % 2**32 for seed in config.env_seed or range(config.seed, config.seed + config.num_envs)]


def _convert_flag(name: str, value: Any) -> bool:
    value = normalize_value(value)
    if not isinstance(value, int | float | None):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def _validate_env_seeds(seeds: Any, num_envs: int) -> list[int]:
    if not validation.is_sequence(seeds):
        raise TypeError(f"env_seed must be a list of seeds, got {seeds!r}")
    if len(seeds) not in (0, num_envs):
        raise ValueError(f"a list of seeds must have one item for each of {num_envs} envs, got {len(seeds)}")
    return [validation.validate_int("each seed", int(seed), *INT32_BOUNDS) for seed in seeds]
