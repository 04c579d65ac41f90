"""The settings of `ALEInterface`: their defaults, their text, and the values with which a console can run."""

import numbers
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from vecatari.config import validation
from vecatari.env.drop_in_arguments import convert_argument_errors, validate_integer
from vecatari.hardware.constants import POWER_ON_SEED

UNSEEDED = -1

_FIXED_SETTINGS: dict[str, Any] = {
    "frame_skip": 1,
    "system_random_seed": POWER_ON_SEED,
    "paddle_min": -1,
    "paddle_max": -1,
    "reward_min": -(2**31),
    "reward_max": 2**31 - 1,
    "color_averaging": False,
    "sound": "false",
    "sound_obs": False,
    "truncate_on_loss_of_life": False,
    "cpu": "low",
    "record_screen_dir": "",
    "record_sound_filename": "",
}
"""The settings with which a ROM loads only at their default value."""

DEFAULT_SETTINGS: dict[str, Any] = _FIXED_SETTINGS | {
    "random_seed": UNSEEDED,
    "repeat_action_probability": 0.25,
    "max_num_frames_per_episode": 0,
    "display_screen": False,
    # The rest affect no result in ALE.
    "rom_file": "",
    "max_num_frames": 0,
    "restricted_action_set": False,
    "run_length_encoding": True,
    "send_rgb": False,
    "palette": "standard",
    "clipvol": "true",
    "fragsize": 64,
    "freq": 31400,
    "tiafreq": 31400,
    "volume": 100,
}


@convert_argument_errors()
def validate_setting(key: str, value: Any) -> Any:
    """Returns `value` as a built-in type. Raises InvalidArgumentError if ALE has no setting `key` of that type."""
    default = DEFAULT_SETTINGS[validation.validate_choice("key", key, DEFAULT_SETTINGS)]
    value = validation.to_builtin(value)
    if type(default) is int:
        return validate_integer(key, value, -(2**31), 2**31 - 1)
    if type(default) is float:
        if not isinstance(value, numbers.Real) or np.isnan(float(value)):
            raise TypeError(f"{key} must be a number, got {value!r}")
        return float(value)
    return value if isinstance(value, str) else validation.validate_bool(key, value)


def format_setting(value: Any) -> str:
    """Returns the text that ALE stores for `value`, and from which each of its getters converts."""
    if isinstance(value, float):
        return f"{np.float32(value):.6g}"
    return str(int(value) if isinstance(value, bool) else value)


def parse_number(text: str) -> float:
    """Returns the number at the start of `text`, or 0 if there is none."""
    match = re.match(r"[-+]?[\d.]+(e[-+]\d+)?", text)
    return float(match[0]) if match else 0.0


def require_supported_settings(settings: Mapping[str, Any]) -> None:
    """Raises NotImplementedError if `settings` select a feature that vecatari lacks."""
    effective_settings = {**settings, "frame_skip": max(1, settings["frame_skip"])}
    for key, default in _FIXED_SETTINGS.items():
        if effective_settings[key] != default and not {effective_settings[key], default} <= {False, "false"}:
            raise NotImplementedError(f"vecatari supports only {key}={default!r}, got {settings[key]!r}")
