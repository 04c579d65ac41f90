"""Translates the arguments of ale-py's vector env into a batch spec and a seed for each env."""

from typing import Any

from vecatari.config import validation
from vecatari.config.batch_spec import BatchSpec, build_batch_spec
from vecatari.config.option_values import normalize_value
from vecatari.config.options import MAX_FRAME_CAP, MAX_THREADS
from vecatari.env.drop_in_arguments import clamp_option, validate_integer
from vecatari.env.gymnasium_compat import AutoresetMode

_CLAMPED_OPTIONS = {
    "num_threads": (0, MAX_THREADS),
    "thread_affinity_offset": (-1, float("inf")),
    "max_num_frames_per_episode": (0, MAX_FRAME_CAP),
    "repeat_action_probability": (0, 1),
    "noop_max": (0, float("inf")),
}
"""ale-py plays a value outside these bounds as the nearest bound."""


def translate_arguments(game: str, num_envs: int, arguments: dict[str, Any]) -> BatchSpec:
    """Returns the spec of a batch that plays as ale-py does with the keyword `arguments`.

    The caller must quantize continuous actions, and reset at every step if the spec's frame cap is 0.
    """
    if isinstance(arguments["frameskip"], float):
        raise TypeError(f"frameskip must be an integer, got {arguments['frameskip']!r}")
    options = arguments | {name: clamp_option(arguments[name], *bounds) for name, bounds in _CLAMPED_OPTIONS.items()}
    options |= {name: bool(normalize_value(arguments[name])) for name in ("full_action_space", "continuous")}
    threshold = arguments["continuous_action_threshold"] if options["continuous"] else 0
    options["continuous_action_threshold"] = clamp_option(threshold, 0, 1)
    validation.validate_int("max_num_frames_per_episode", options["max_num_frames_per_episode"], 0)  # Rejects None.
    is_same_step = arguments["autoreset_mode"] in ("SameStep", AutoresetMode.SAME_STEP)
    if is_same_step and options["max_num_frames_per_episode"] == 0:
        options["max_num_frames_per_episode"] = 1  # In this mode, ale-py tests the cap only after a frame.
    batch_spec = build_batch_spec(game, num_envs, "ale_vector", options)
    validation.validate_choice("autoreset_mode", batch_spec.options.autoreset_mode, ("NextStep", "SameStep"))
    return batch_spec


def expand_seeds(seed: Any, env_count: int) -> list[int | None]:
    """Returns a seed or None for each of the `env_count` envs that are being reset."""
    if seed is None:
        return [None] * env_count
    if validation.is_sequence(seed):
        seeds = [validate_integer("each seed", item, None) for item in validation.to_builtin(seed)]
        if len(seeds) != env_count:
            raise ValueError(f"seed must have one item for each of the {env_count} envs being reset, got {len(seeds)}")
    else:
        first_seed = validate_integer("seed", seed, None)
        seeds = list(range(first_seed, first_seed + env_count))
    return [item if item >= 0 else None for item in seeds]
