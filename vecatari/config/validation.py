"""Validates values that users pass. Each validator returns a normalized value, or raises TypeError or ValueError.

The `name` parameter is the name under which error messages refer to the value.
"""

import difflib
import numbers
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

_MIN_TYPO_LENGTH = 6  # One edit turns a shorter name into another word, such as "mode" into "model".


def to_builtin(value: Any) -> Any:
    """Converts any library's scalars, arrays, sequences and mappings to Python numbers, lists and dicts."""
    if isinstance(value, int | str | None):
        return value
    if isinstance(value, Mapping):
        return {key: to_builtin(item) for key, item in value.items()}
    if hasattr(type(value), "tolist"):
        return value.tolist()
    return [to_builtin(item) for item in value] if is_sequence(value) else value


def validate_int(name: str, value: Any, low: int | None, high: int | None = None) -> int:
    """Returns `value` as an int from `low` to `high`, inclusive. A bound of None is not checked."""
    value = to_builtin(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if (low is not None and int(value) < low) or (high is not None and int(value) > high):
        raise ValueError(
            f"{name} must be {f'{low} or more' if high is None else f'from {low} to {high:,}'}, got {value}"
        )
    return int(value)


def validate_fraction(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number from 0 to 1, got {value!r}")
    if not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be from 0 to 1, got {value}")
    return float(value)


def validate_bool(name: str, value: Any) -> bool:
    value = to_builtin(value)
    if not isinstance(value, numbers.Integral) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def validate_choice(name: str, value: Any, choices: Collection[str | None]) -> Any:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value


def is_sequence(value: Any) -> bool:
    """Returns True for any library's sequence or array of one or more dimensions, and False for text."""
    if isinstance(value, Sequence):
        return not isinstance(value, str | bytes | bytearray)
    return hasattr(type(value), "ndim") and value.ndim > 0


def validate_pair(name: str, value: Any, description: str) -> tuple[Any, Any]:
    if not is_sequence(value) or len(value) != 2:
        raise TypeError(f"{name} must be {description}, got {value!r}")
    return value[0], value[1]


def validate_names(names: Iterable[str], valid_names: Collection[str], advice: Mapping[str, str] = {}) -> None:
    """Raises TypeError for any of `names` not in `valid_names`. `advice` maps such names to a Markdown hint."""
    for name in names:
        if name not in valid_names:
            raise TypeError(f"unknown option {name!r}: {_suggest_option(str(name), valid_names, advice)}")


def _suggest_option(name: str, valid_names: Collection[str], advice: Mapping[str, str]) -> str:
    """Returns a hint for the unknown option `name`.

    Only typos are corrected. A name that is merely similar, as stack_size is to batch_size, often has another meaning.
    """
    candidates = {**advice, **{option: f"`{option}`" for option in valid_names}}
    by_spelling = {_normalize_name(candidate): text for candidate, text in candidates.items()}
    text = advice.get(name) or by_spelling.get(_find_closest_name(_normalize_name(name), by_spelling))
    if text is None:
        return f"the options are {', '.join(sorted(valid_names))}"
    return re.sub(r"^`(\w+)`$", r"did you mean '\1'?", text).replace("`", "")


def _normalize_name(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _find_closest_name(spelling: str, candidates: Iterable[str]) -> str:
    """Returns the candidate with the same initial that is within about one letter of `spelling`, or else ""."""
    same_initial = [name for name in candidates if name[0] == spelling[:1]]
    eligible_names = [name for name in same_initial if len(name) >= _MIN_TYPO_LENGTH or set(name) == set(spelling)]
    cutoff = (len(spelling) - 1) / len(spelling) if spelling else 1
    return "".join(difflib.get_close_matches(spelling, eligible_names, 1, cutoff))


def validate_indices(name: str, value: Any, num_envs: int, *, distinct: bool = True) -> np.ndarray:
    """Returns env indices as an int64 array. `value` is an integer, a sequence, or None for all envs."""
    if value is None:
        return np.arange(num_envs)
    indices = np.atleast_1d(value if isinstance(value, np.ndarray) else to_builtin(value))
    if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
        raise TypeError(f"{name} must be a list of env indices, got {value!r}")
    if indices.size and not 0 <= indices.min() <= indices.max() < num_envs:
        raise ValueError(
            f"{name} must be from 0 to {num_envs - 1}, got {indices[(indices < 0) | (indices >= num_envs)][0]}"
        )
    if distinct and len(set(indices.tolist())) < len(indices):
        raise ValueError(f"{name} names env {np.bincount(indices.astype(np.int64)).argmax()} more than once")
    return indices.astype(np.int64)


def validate_reset_mask(options: Any, num_envs: int) -> np.ndarray | None:
    """Returns the "reset_mask" in the `options` of `reset` as a boolean array, or None if it is absent."""
    if not isinstance(options, Mapping | None):
        raise TypeError(f"options must be a dict, got {options!r}")
    if not options or options.get("reset_mask") is None:
        return None
    mask = options["reset_mask"]
    mask = np.asarray(mask if isinstance(mask, np.ndarray) else to_builtin(mask))
    if mask.dtype != bool:
        raise TypeError(f"reset_mask must hold booleans, got {mask.dtype}")
    if mask.shape != (num_envs,):
        raise ValueError(f"reset_mask must have shape ({num_envs},), got {mask.shape}")
    return mask


def validate_int_array(name: str, value: Any, high: int) -> np.ndarray:
    """Returns `value`, an integer or an array of integers from 0 to `high`, as an int64 array of the same shape."""
    if not is_sequence(value):
        return np.array(validate_int(name, value, 0, high), np.int64)
    array = np.asarray(value if isinstance(value, np.ndarray) else to_builtin(value))
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, got {array.dtype}")
    for extreme in (array.min(), array.max()) if array.size else ():
        validate_int(name, extreme, 0, high)
    return array.astype(np.int64)


def validate_output(out: Any, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Accepts only an array of `shape` and `dtype` that a kernel can write to."""
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, got {type(out).__name__}")
    if out.shape != shape or out.dtype != dtype:
        raise ValueError(f"out must have shape {shape} and dtype {dtype}, got shape {out.shape} and dtype {out.dtype}")
    if not out.flags.carray:
        raise ValueError("out must be writable, aligned and C-contiguous")
    return out
