"""Defines the presets: named sets of option values that reproduce well-known wrapper stacks."""

from typing import Any

_DEEPMIND = {
    "repeat_action_probability": 0.0,
    "episodic_life": True,
    "use_fire_reset": True,
    "reward_clipping": True,
    "record_episode_statistics": True,
    "gray_method": "luma",
}

_CPP_VECTOR_ENV = {"repeat_action_probability": 0.0, "use_fire_reset": True, "seed_method": "mt19937"}

_ONE_COLOR_FRAME = {"obs_type": "rgb", "stack_num": 1, "layout": "hwc", "maxpool": False}

_BILINEAR = {"interpolation": "bilinear", "gray_after_resize": True, "maxpool": False}

_RESIZE_VIA_80 = _ONE_COLOR_FRAME | _BILINEAR | {"resize_via": (80, 80), "gray_method": "mean"}

_ONE_FRAME = {"stack_num": 1, "layout": "hwc"}

_RGB_64 = _ONE_FRAME | {"obs_type": "rgb", "img_height": 64, "img_width": 64, "repeat_action_probability": 0.0}

_PILLOW = {"interpolation": "pillow_bilinear", "gray_method": "truncated_luma", "cap_counts_reset_frames": False}

_DREAMER = _PILLOW | {"gray_after_resize": True, "noop_min": 0, "seed_method": "default_rng"}

PRESETS: dict[str, dict[str, Any]] = {
    "gymnasium": {},
    "raw": _ONE_COLOR_FRAME
    | {"img_height": None, "img_width": None, "noop_max": 0, "reward_rollover": False, "stop_skip_at_end": False},
    "sb3": _DEEPMIND | {"stack_padding": "zero"},
    "cleanrl": _DEEPMIND | {"gray_after_resize": True},
    "envpool": _CPP_VECTOR_ENV
    | {
        "crop": (slice(0, 210), slice(None)),
        "layout": "chw",
        "fire_reset_method": "last_frame",
        "life_loss_reset": "noop_start",
        "max_num_frames_per_episode": 0,
        "max_episode_steps": 27_000,
        "end_priority": "truncated",
    },
    "ale_vector": _CPP_VECTOR_ENV
    | {
        "stack_padding": "zero",
        "reward_clipping": True,
        "noop_min": 0,
        "noop_max_inclusive": False,
        "fire_reset_method": "first_frame",
        "life_loss_reset": "new_game",
        "stop_skip_at_life_loss": True,
        "cap_counts_reset_frames": False,
        "end_priority": "terminated",
    },
    "dopamine": _ONE_FRAME | {"noop_max": 0, "max_num_frames_per_episode": 100_000},
    "atari_100k": _ONE_FRAME
    | {
        "repeat_action_probability": 0.0,
        "noop_min": 0,
        "noop_max_inclusive": False,
        "noop_unit": "steps",
        "episodic_life": True,
        "life_loss_reset": "resume",
        "count_last_life": True,
        "stop_skip_at_life_loss": True,
        "max_episode_steps": 27_000,
        "reward_clipping": True,
        "record_episode_statistics": True,
    },
    "dqn_zoo": _PILLOW
    | {
        "repeat_action_probability": 0.0,
        "stack_padding": "trailing_zero",
        "layout": "hwc",
        "reward_clipping": True,
        "count_last_life": True,
        "seed_method": "random_state",
    },
    "dreamer": _ONE_FRAME | _DREAMER | {"img_height": 96, "img_width": 96, "full_action_space": True},
    "dreamer_100k": _RGB_64 | _DREAMER,
    "diamond": _RGB_64,
    "skimage": _ONE_COLOR_FRAME | {"interpolation": "antialias", "frameskip": (2, 5)},
    "ray": _RESIZE_VIA_80
    | {"crop": (slice(25, -25), slice(None)), "img_height": 80, "img_width": 80, "scale": "centered"},
    "universe": _RESIZE_VIA_80
    | {"crop": (slice(34, 194), slice(None)), "img_height": 42, "img_width": 42, "scale": "unit"},
    "a3c": _BILINEAR
    | {
        "img_height": 42,
        "img_width": 42,
        "gray_method": "luma",
        "scale": "unit",
        "stack_padding": "zero",
        "layout": "chw",
    },
}
