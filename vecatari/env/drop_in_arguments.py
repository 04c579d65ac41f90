"""Converts arguments as leniently as ale-py and EnvPool do, and raises the exception types that they raise."""

import contextlib
import operator
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from vecatari.config import validation
from vecatari.config.option_values import normalize_value

MAX_STRENGTH = 64.0  # It moves a paddle over its whole range in one frame.


class InvalidArgumentError(ValueError, TypeError, IndexError, RuntimeError, AssertionError, gymnasium.error.Error):
    """An argument is invalid. ale-py and EnvPool raise each base class for one, so their programs' handlers apply."""


@contextlib.contextmanager
def convert_argument_errors() -> Iterator[None]:
    """A context or decorator that raises a TypeError or ValueError again as InvalidArgumentError."""
    try:
        yield
    except InvalidArgumentError:
        raise
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(*error.args) from error


def validate_integer(name: str, value: Any, low: int | None, high: int | None = None) -> int:
    """As `validate_int`, for any value with `__index__`, such as a bool. Raises InvalidArgumentError."""
    if type(value) is int and (low is None or low <= value) and (high is None or value <= high):
        return value
    with contextlib.suppress(TypeError):
        value = operator.index(value)
    with convert_argument_errors():
        return validation.validate_int(name, value, low, high)


def encode_strength(strength: Any) -> np.ndarray:
    """Returns a float32 array of bounded values that move a paddle as `strength`, a number or an array, does in ALE."""
    select_minimum: Any = min if type(strength) is float else np.fmin  # NumPy is slow for one number.
    return np.array(select_minimum(MAX_STRENGTH, abs(strength)), np.float32)


def clamp_option(value: Any, low: float, high: float) -> Any:
    """Returns a number or a bool as the nearest number from `low` to `high`, and any other value for its validator."""
    value = normalize_value(value)
    value = int(value) if isinstance(value, bool) else value
    return min(max(value, low), high) if isinstance(value, int | float) else value
