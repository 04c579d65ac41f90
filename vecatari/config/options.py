"""Defines the options of `make` and of the wrappers as immutable dataclasses, validated on construction."""

import dataclasses
import enum
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from vecatari.config import validation
from vecatari.config.foreign_options import FOREIGN_OPTIONS
from vecatari.config.option_values import normalize_value
from vecatari.config.presets import PRESETS
from vecatari.pickling.loader import Reduction, reduce_to_loader

MAX_ENVS = 1 << 20
MAX_IMAGE_SIZE = 2048
MAX_STACK = 1024
MAX_FRAMESKIP = 1000
MAX_NOOPS = 10_000
MAX_THREADS = 1024
MAX_FRAME_CAP = 2**31 - 1
ENGINE_CHOICES = ("auto", "native", "ale")

Validator = Callable[[str, Any], Any]


@dataclass(init=False, repr=False, eq=False)
class Crop(tuple[slice, slice]):
    """The row and column slices, usable as an array index.

    Its fields hold each slice as (start, stop, step), so that `dataclasses.asdict` returns JSON-serializable data.
    """

    rows: tuple[int | None, ...]
    columns: tuple[int | None, ...]

    def __init__(self, slices: Iterable[slice]) -> None:
        self.rows, self.columns = ((axis.start, axis.stop, axis.step) for axis in self)

    def __reduce__(self) -> Reduction:
        """Copies and pickles are plain tuples."""
        return tuple, (tuple(self),)


def _define_option(default: Any, validator: Validator, **limits: Any) -> Any:
    return dataclasses.field(default=default, metadata={"validator": partial(validator, **limits)})


def _define_choice(*choices: str | None) -> Any:
    """Returns a dataclass field that accepts one of `choices`. The first is the default."""
    return _define_option(choices[0], validation.validate_choice, choices=choices)  # type: ignore[arg-type]


def _validate_image_size(name: str, value: Any) -> int | None:
    return None if value is None else validation.validate_int(name, value, 1, MAX_IMAGE_SIZE)


def _validate_resize_via(name: str, value: Any) -> tuple[int, ...] | None:
    if value is None:
        return None
    return tuple(
        validation.validate_int(name, size, 1, MAX_IMAGE_SIZE)
        for size in validation.validate_pair(name, value, "(height, width)")
    )


def _validate_crop(name: str, value: Any) -> Crop | None:
    if value is None:
        return None
    description = "a pair of slices of integers, such as np.s_[34:194, :] or [[34, 194], [0, 160]]"
    if isinstance(value, Mapping) and value.keys() <= {"rows", "columns"}:
        value = value.get("rows"), value.get("columns")
    axes = validation.validate_pair(name, value, description)
    try:
        return Crop([_to_slice(axis) for axis in axes])
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be {description}, got {value!r}: {error}") from error


def _to_slice(axis: Any) -> slice:
    """Accepts a slice, [start, stop], [start, stop, step], or None for the whole axis."""
    if axis is None:
        return slice(None)
    bounds = [axis.start, axis.stop, axis.step] if isinstance(axis, slice) else axis
    if not validation.is_sequence(bounds) or len(bounds) not in (2, 3):
        raise TypeError(f"expected [start, stop] or [start, stop, step], got {axis!r}")
    result = slice(*(None if bound is None else validation.validate_int("each bound", bound, None) for bound in bounds))
    if result.step == 0:
        raise ValueError("step must not be 0")
    return result


def _validate_frameskip(name: str, value: Any) -> int | tuple[int, int]:
    if not validation.is_sequence(value):
        return validation.validate_int(name, value, 1, MAX_FRAMESKIP)
    low, high = validation.validate_pair(name, value, "an integer or (low, high)")
    low = validation.validate_int(f"{name}'s low", low, 1, MAX_FRAMESKIP)
    return low, validation.validate_int(f"{name}'s high, which is excluded,", high, low + 1, MAX_FRAMESKIP + 1)


def _validate_count(name: str, value: Any, high: int) -> int:
    return 0 if value is None else validation.validate_int(name, value, 0, high)


def _validate_per_env(name: str, value: Any) -> int | tuple[int | None, ...] | None:
    if validation.is_sequence(value):
        return tuple(None if item is None else validation.validate_int(name, item, 0) for item in value)
    return None if value is None else validation.validate_int(name, value, 0)


def _validate_autoreset_mode(name: str, value: Any) -> str:
    mode_name = value.value if isinstance(value, enum.Enum) else value
    return validation.validate_choice(name, mode_name, ("NextStep", "SameStep", "Disabled"))


@dataclass(frozen=True)
class FrameOptions:
    """The options that convert a source frame to an observation.

    Attributes:
        obs_type: "grayscale", "rgb" or "ram". RAM observations are not cropped, resized or converted.
        crop: The row and column slices to keep, or None for the whole frame.
        img_height: The height after resizing, or None to keep the cropped height.
        img_width: The width after resizing, or None to keep the cropped width.
        interpolation: The resize filter: "area", "bilinear", "nearest", "antialias" or "pillow_bilinear".
        resize_via: An intermediate (height, width) to resize to first, or None.
        gray_method: "palette" for ALE's gray values, "luma" for OpenCV's, "truncated_luma" for the luma
            in double precision, rounded down, or "mean" for the channels' mean.
        gray_after_resize: Whether the conversion to gray follows the resize. "palette" does not support this.
        scale: None for uint8, "unit" for float32 x / 255, or "centered" for float32 (x - 128) / 128.
        stack_num: The number of frames in an observation, oldest first.
        stack_padding: "reset" fills a new stack with the episode's first frame. "zero" puts zeros before its
            frames, and "trailing_zero" puts zeros after them.
        layout: "stack" gives the frames their own axis. "chw" and "hwc" concatenate them as channels.
    """

    obs_type: str = _define_choice("grayscale", "rgb", "ram")
    crop: tuple[slice, slice] | None = _define_option(None, _validate_crop)
    img_height: int | None = _define_option(84, _validate_image_size)
    img_width: int | None = _define_option(84, _validate_image_size)
    interpolation: str = _define_choice("area", "bilinear", "nearest", "antialias", "pillow_bilinear")
    resize_via: tuple[int, int] | None = _define_option(None, _validate_resize_via)
    gray_method: str = _define_choice("palette", "luma", "mean", "truncated_luma")
    gray_after_resize: bool = _define_option(False, validation.validate_bool)
    scale: str | None = _define_choice(None, "unit", "centered")
    stack_num: int = _define_option(4, partial(validation.validate_int, low=1, high=MAX_STACK))
    stack_padding: str = _define_choice("reset", "zero", "trailing_zero")
    layout: str = _define_choice("stack", "chw", "hwc")

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, field.metadata["validator"](field.name, getattr(self, field.name)))

    def to_builtin_dict(self) -> dict[str, Any]:
        """Returns the options in built-in types, as pickles store them: `crop` is a plain tuple of slices."""
        return vars(self) | {"crop": self.crop and tuple(self.crop)}


@dataclass(frozen=True)
class StepOptions(FrameOptions):
    """The frame options and the options of a step, which also apply to wrapped third-party envs.

    Attributes:
        frameskip: The frames per step, or a (low, high) range to draw from, with `high` excluded.
        maxpool: Whether a step's frame is the pixel-wise maximum of its last two frames.
        autoreset_mode: "NextStep", "SameStep" or "Disabled", as in Gymnasium.
        num_threads: The number of threads, or 0 for the number of usable cores.
        copy: If False, calls return preallocated observation arrays, which the next call overwrites.
    """

    frameskip: int | tuple[int, int] = _define_option(4, _validate_frameskip)
    maxpool: bool = _define_option(True, validation.validate_bool)
    autoreset_mode: str = _define_option("NextStep", _validate_autoreset_mode)
    num_threads: int = _define_option(0, partial(_validate_count, high=MAX_THREADS))
    copy: bool = _define_option(True, validation.validate_bool)

    @property
    def skip_range(self) -> tuple[int, int]:
        """The (low, high) range of `frameskip`, with `high` excluded."""
        return (self.frameskip, self.frameskip + 1) if isinstance(self.frameskip, int) else self.frameskip

    @property
    def mean_skip(self) -> float:
        """The expected number of frames per step."""
        return (sum(self.skip_range) - 1) / 2

    def __reduce__(self) -> Reduction:
        return reduce_to_loader(type(self), self.to_builtin_dict())


@dataclass(frozen=True)
class Options(StepOptions):
    """All options of `make`: the frame options, the step options, and those of the emulator and its episodes.

    Attributes:
        engine: "native", "ale", or "auto" for the native engine wherever it is verified.
        batch_size: The number of envs that a call covers, or 0 for all.
        thread_affinity_offset: Pins worker thread i to usable CPU number `thread_affinity_offset + i`. -1 pins none.
        render_mode: None, "rgb_array" or "human".
        repeat_action_probability: The probability, on each frame, that the previous action repeats.
        mode: The game mode, as one value or one for each env. None selects the game's default.
        difficulty: The difficulty, in the same forms as `mode`.
        full_action_space: Whether to use all legal actions instead of the game's minimal set.
        continuous: Whether an action is a (radius, angle, trigger) vector.
        continuous_action_threshold: The value at which a continuous direction or trigger activates.
        noop_max: A game starts with `noop_min` to this many NOOP frames. 0 disables them.
        max_num_frames_per_episode: The frame count at which a game is truncated. 0 means 2**31 - 1.
        episodic_life: Whether a lost life terminates the episode. `life_loss_reset` starts the next one.
        use_fire_reset: Whether each episode starts by pressing FIRE, in games that have FIRE.
        reward_clipping: Whether a step's reward is replaced by its sign.
        reward_rollover: Whether a score counter that wraps yields the points scored instead of ALE's reward.
        stop_skip_at_end: If False, sticky actions are still drawn for the rest of a skip after the game ends.
        record_episode_statistics: Whether `info["episode"]` reports each finished game.
        seed_method: "seed_sequence" derives an env's random streams from its seed as Gymnasium does. "mt19937" passes
            the seed's low 32 bits to ALE and to an MT19937 that draws the no-op counts. "default_rng" draws ALE's seed
            and the no-op counts from NumPy's `default_rng(seed)`. "random_state" draws those counts from NumPy's
            `RandomState(seed)`.
        noop_min: The smallest number of NOOP frames, unless `noop_max` is 0.
        noop_max_inclusive: If False, the largest number of NOOP frames is `noop_max - 1`.
        noop_unit: "frames", or "steps" to count the no-op start in steps, which restart a game that they terminate.
        fire_reset_method: "steps" takes a step of action 1 and one of action 2 after the no-op start. "first_frame"
            and "last_frame" make that frame of the no-op start a frame of FIRE.
        life_loss_reset: With `episodic_life`, "noop_step" continues the game with a NOOP step and a new frame stack,
            "noop_start" continues the game and the stack with another no-op start, and "new_game" starts a new game.
            "resume" plays no frame, and starts a new stack with the last frame. "checked_noop_start" is "noop_start",
            but a game that ends in any of its frames restarts, and so does the count for `max_episode_steps`.
            "recounted_noop_start" is "noop_start", but restarts the frame count of `cap_counts_reset_frames=False`.
        count_last_life: Whether a drop to 0 lives counts as a lost life, if the game is not yet over.
        stop_skip_at_life_loss: With `episodic_life`, whether a step ends on the frame that loses a life.
        life_loss_info: Whether a lost life sets `terminated` without ending the episode.
        max_episode_steps: The step count, over all lives, at which a game is truncated. 0 means no such cap.
        cap_counts_reset_frames: If False, `max_num_frames_per_episode` counts only the frames of the agent's steps.
        end_priority: The only flag that is set when a step both terminates and truncates, or None to set both.
        maxpool_at_end: If False, a step that stops after fewer frames than the smallest `frameskip` is not pooled.
    """

    engine: str = _define_choice(*ENGINE_CHOICES)
    batch_size: int = _define_option(0, partial(_validate_count, high=MAX_ENVS))
    thread_affinity_offset: int = _define_option(-1, partial(validation.validate_int, low=-1))
    render_mode: str | None = _define_choice(None, "rgb_array", "human")
    repeat_action_probability: float = _define_option(0.25, validation.validate_fraction)
    mode: int | tuple[int | None, ...] | None = _define_option(None, _validate_per_env)
    difficulty: int | tuple[int | None, ...] | None = _define_option(None, _validate_per_env)
    full_action_space: bool = _define_option(False, validation.validate_bool)
    continuous: bool = _define_option(False, validation.validate_bool)
    continuous_action_threshold: float = _define_option(0.5, validation.validate_fraction)
    noop_max: int = _define_option(30, partial(validation.validate_int, low=0, high=MAX_NOOPS))
    max_num_frames_per_episode: int = _define_option(108_000, partial(_validate_count, high=MAX_FRAME_CAP))
    episodic_life: bool = _define_option(False, validation.validate_bool)
    use_fire_reset: bool = _define_option(False, validation.validate_bool)
    reward_clipping: bool = _define_option(False, validation.validate_bool)
    reward_rollover: bool = _define_option(True, validation.validate_bool)
    stop_skip_at_end: bool = _define_option(True, validation.validate_bool)
    record_episode_statistics: bool = _define_option(False, validation.validate_bool)
    seed_method: str = _define_choice("seed_sequence", "mt19937", "default_rng", "random_state")
    noop_min: int = _define_option(1, partial(validation.validate_int, low=0, high=MAX_NOOPS))
    noop_max_inclusive: bool = _define_option(True, validation.validate_bool)
    noop_unit: str = _define_choice("frames", "steps")
    fire_reset_method: str = _define_choice("steps", "first_frame", "last_frame")
    life_loss_reset: str = _define_choice(
        "noop_step", "noop_start", "new_game", "resume", "checked_noop_start", "recounted_noop_start"
    )
    count_last_life: bool = _define_option(False, validation.validate_bool)
    stop_skip_at_life_loss: bool = _define_option(False, validation.validate_bool)
    life_loss_info: bool = _define_option(False, validation.validate_bool)
    max_episode_steps: int = _define_option(0, partial(_validate_count, high=MAX_FRAME_CAP))
    cap_counts_reset_frames: bool = _define_option(True, validation.validate_bool)
    end_priority: str | None = _define_choice(None, "terminated", "truncated")
    maxpool_at_end: bool = _define_option(True, validation.validate_bool)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.obs_type == "grayscale" and self.gray_after_resize and self.gray_method == "palette":
            raise ValueError('gray_after_resize needs a gray_method such as "luma": resized pixels have no palette')
        if self.noop_range[0] >= self.noop_range[1]:
            raise ValueError(
                f"noop_min must be at most {self.noop_range[1] - 1} with noop_max={self.noop_max}, got {self.noop_min}"
            )

    @property
    def noop_range(self) -> tuple[int, int]:
        """The (low, high) range of the no-op count, with `high` excluded."""
        return (self.noop_min, self.noop_max + self.noop_max_inclusive) if self.noop_max else (0, 1)

    @property
    def has_noop_rng(self) -> bool:
        """Whether the no-op counts come from an MT19937 of their own."""
        return self.seed_method in ("mt19937", "random_state")

    @property
    def console_frame_cap(self) -> int:
        """The cap on all frames of a game, or 0 for none."""
        return self.max_num_frames_per_episode if self.cap_counts_reset_frames else 0

    @property
    def step_frame_cap(self) -> int:
        """The cap on the frames of the agent's steps in a game, or 0 for none."""
        return 0 if self.cap_counts_reset_frames else self.max_num_frames_per_episode


_OptionsT = TypeVar("_OptionsT", bound=FrameOptions)


def _build_advice(names: set[str]) -> dict[str, str]:
    """Returns hints for options outside `names`, the valid ones. A wrapper takes only some options of `make`."""
    make_only = {field.name for field in dataclasses.fields(Options)} - names
    advice = FOREIGN_OPTIONS | {name: f"`{name}`" for name in make_only}
    for name, text in advice.items():
        if unavailable := make_only.intersection(re.findall(r"`(\w+)`", text)):
            advice[name] = f"this wrapper has no equivalent; `{min(unavailable)}` is an option of `vecatari.make`"
    return advice


def resolve_options(
    options_type: type[_OptionsT],
    explicit_options: Mapping[str, Any],
    preset: str,
    implied_options: Mapping[str, Any] = {},
) -> _OptionsT:
    """Returns validated options. `explicit_options` override `implied_options`, which override `preset`."""
    names = {field.name for field in dataclasses.fields(options_type)}
    validation.validate_names(explicit_options, names | {"grayscale"}, _build_advice(names))
    normalized = {name: normalize_value(value) for name, value in explicit_options.items()}
    if "grayscale" in normalized:
        obs_type = "grayscale" if validation.validate_bool("grayscale", normalized.pop("grayscale")) else "rgb"
        if normalized.setdefault("obs_type", implied_options.get("obs_type", obs_type)) not in (obs_type, "ram"):
            raise ValueError(
                f"grayscale={explicit_options['grayscale']} contradicts obs_type={explicit_options['obs_type']!r}"
            )
    merged = {**PRESETS[validation.validate_choice("preset", preset, PRESETS)], **implied_options, **normalized}
    return options_type(**{name: value for name, value in merged.items() if name in names})
