"""Computes the taps of each interpolation: the source pixels and weights of every output pixel, along one axis."""

from dataclasses import dataclass

import numpy as np

_OPENCV_WEIGHT_SCALE = 2048  # OpenCV's bilinear weights are integers with this denominator.
_PILLOW_WEIGHT_BITS = 22  # The fractional bits of Pillow's weights.
_MIN_COVERAGE = 1e-3  # OpenCV's area resize ignores a source pixel of which an output pixel covers a smaller fraction.


@dataclass(frozen=True)
class Taps:
    """The source indices and weights along one axis. Both have shape (output pixel count, tap count)."""

    source_indices: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class FixedPoint:
    """The rounding of a resize with integer weights.

    The horizontal pass computes `(weighted_sum + horizontal_bias) >> horizontal_shift`. The vertical pass shifts each
    product right by `product_shift`, and computes `(sum + vertical_bias) >> vertical_shift`.
    """

    horizontal_bias: int
    horizontal_shift: int
    product_shift: int
    vertical_bias: int
    vertical_shift: int


_OPENCV_FIXED_POINT = FixedPoint(
    horizontal_bias=0, horizontal_shift=4, product_shift=16, vertical_bias=2, vertical_shift=2
)
_PILLOW_FIXED_POINT = FixedPoint(  # Each pass rounds half up to a byte.
    horizontal_bias=1 << (_PILLOW_WEIGHT_BITS - 1),
    horizontal_shift=_PILLOW_WEIGHT_BITS,
    product_shift=0,
    vertical_bias=1 << (_PILLOW_WEIGHT_BITS - 1),
    vertical_shift=_PILLOW_WEIGHT_BITS,
)


@dataclass(frozen=True)
class Filter:
    """A separable resize. Without `fixed_point`, an output byte is `rint(weighted_sum * gain + bias)` in float32."""

    rows: Taps
    columns: Taps
    fixed_point: FixedPoint | None = None
    gain: float = 1.0
    bias: float = 0.0


def make_filter(interpolation: str, source_size: tuple[int, int], target_size: tuple[int, int]) -> Filter:
    """Returns the filter that resizes from `source_size` to `target_size`, which are (height, width).

    "antialias" follows scikit-image, and "pillow_bilinear" follows Pillow. The other interpolations follow OpenCV,
    including its special cases.
    """
    vertical, horizontal = axes = list(zip(source_size, target_size, strict=True))
    if source_size == target_size or interpolation == "nearest":
        return Filter(_make_nearest_taps(*vertical), _make_nearest_taps(*horizontal))
    if interpolation == "antialias":
        # The bias truncates, except that a rounding error does not lower the value of a uniform area.
        return Filter(_make_antialias_taps(*vertical), _make_antialias_taps(*horizontal), bias=-0.499)
    if interpolation == "pillow_bilinear":
        return Filter(_make_triangle_taps(*vertical), _make_triangle_taps(*horizontal), _PILLOW_FIXED_POINT)
    if all(source == 2 * target for source, target in axes):
        return Filter(_make_box_taps(*vertical), _make_box_taps(*horizontal), gain=0.25, bias=0.125)  # Rounds half up.
    # OpenCV tests its rounded scale, so it does not treat some integer ratios, such as 49 and 210, as integers.
    if interpolation == "area" and all(_get_scale(source, target).is_integer() for source, target in axes):
        gain = target_size[0] * target_size[1] / (source_size[0] * source_size[1])
        return Filter(_make_box_taps(*vertical), _make_box_taps(*horizontal), gain=gain)
    if interpolation == "area" and all(source >= target for source, target in axes):
        return Filter(_make_area_taps(*vertical), _make_area_taps(*horizontal))

    get_positions = _get_upscaled_area_positions if interpolation == "area" else _get_bilinear_positions
    rows, row_fractions = get_positions(*vertical)
    columns, column_fractions = get_positions(*horizontal)
    # Beyond the left and right edges, OpenCV gives one pixel the whole weight. Vertically it blends a row with itself.
    column_fractions[(columns < 0) | (columns >= source_size[1] - 1)] = 0
    return Filter(
        _make_linear_taps(rows, row_fractions, source_size[0]),
        _make_linear_taps(columns, column_fractions, source_size[1]),
        fixed_point=_OPENCV_FIXED_POINT,
    )


def _get_scale(source_length: int, target_length: int) -> float:
    """Returns `source_length / target_length`, with the rounding error of OpenCV's computation."""
    return 1 / (target_length / source_length)


def _make_nearest_taps(source_length: int, target_length: int) -> Taps:
    indices = np.floor(np.arange(target_length) * _get_scale(source_length, target_length)).astype(np.int64)
    return Taps(np.minimum(indices, source_length - 1)[:, None], np.ones((target_length, 1)))


def _make_box_taps(source_length: int, target_length: int) -> Taps:
    """Returns taps that sum equal blocks of pixels. `source_length` must be a multiple of `target_length`."""
    indices = np.arange(source_length).reshape(target_length, -1)
    return Taps(indices, np.ones(indices.shape))


def _make_area_taps(source_length: int, target_length: int) -> Taps:
    """Returns taps that weight each source pixel by the fraction of it that the output pixel covers."""
    scale = _get_scale(source_length, target_length)
    starts = np.arange(target_length)[:, None] * scale
    indices = np.floor(starts + _MIN_COVERAGE).astype(np.int64) + np.arange(int(np.ceil(scale)) + 1)
    coverage = np.minimum(indices + 1, np.minimum(starts + scale, source_length)) - np.maximum(indices, starts)
    weights = np.where(coverage > _MIN_COVERAGE, coverage, 0) / np.minimum(scale, source_length - starts)
    tap_count = np.count_nonzero(weights, axis=1).max()
    # A tap of weight 0 repeats the previous index, so that the output does not depend on an additional source row.
    indices = np.maximum.accumulate(np.where(weights > 0, indices, 0), axis=1)
    return Taps(indices[:, :tap_count], weights[:, :tap_count])


def _get_bilinear_positions(source_length: int, target_length: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns, for each output pixel, the index of the source pixel before its center and the weight of the next."""
    centers = ((np.arange(target_length) + 0.5) * _get_scale(source_length, target_length) - 0.5).astype(np.float32)
    return np.floor(centers).astype(np.int64), centers - np.floor(centers)


def _get_upscaled_area_positions(source_length: int, target_length: int) -> tuple[np.ndarray, np.ndarray]:
    """Like `_get_bilinear_positions`, but the weight is the fraction of the output pixel that overlaps the next."""
    output_indices = np.arange(target_length)
    first_indices = np.floor(output_indices * _get_scale(source_length, target_length)).astype(np.int64)
    overlap = ((output_indices + 1) - (first_indices + 1) * (target_length / source_length)).astype(np.float32)
    return first_indices, np.where(overlap > 0, overlap - np.floor(overlap), np.float32(0))


def _make_linear_taps(first_indices: np.ndarray, fractions: np.ndarray, source_length: int) -> Taps:
    indices = np.clip(first_indices[:, None] + np.arange(2), 0, source_length - 1)
    return Taps(indices, np.rint(np.stack([1 - fractions, fractions], axis=1) * _OPENCV_WEIGHT_SCALE))


def _make_triangle_taps(source_length: int, target_length: int) -> Taps:
    """Returns the taps of a triangle filter whose radius is one source or output pixel, whichever is larger.

    The part of the triangle outside the image is discarded, and the rest is normalized.
    """
    scale = source_length / target_length
    radius = max(scale, 1.0)
    centers = (np.arange(target_length)[:, None] + 0.5) * scale
    starts, stops = (np.clip(centers + side + 0.5, 0, source_length).astype(np.int64) for side in (-radius, radius))
    indices = starts + np.arange((stops - starts).max())
    heights = np.maximum(1 - np.abs((indices - centers + 0.5) * (1 / radius)), 0) * (indices < stops)
    weights = heights / heights.cumsum(axis=1)[:, -1:]  # Unlike `sum`, `cumsum` adds in order, as Pillow does.
    return Taps(np.minimum(indices, stops - 1), np.floor(weights * (1 << _PILLOW_WEIGHT_BITS) + 0.5))


def _make_antialias_taps(source_length: int, target_length: int) -> Taps:
    """Returns taps that combine a Gaussian blur and linear interpolation, with the image mirrored at its edges."""
    sigma = max(0.0, (source_length / target_length - 1) / 2)
    radius = int(4 * sigma + 0.5)
    gaussian = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2) if radius else np.ones(1)
    gaussian /= gaussian.sum()
    centers = (np.arange(target_length)[:, None] + 0.5) * source_length / target_length - 0.5
    fractions = centers % 1
    weights = (1 - fractions) * np.append(gaussian, 0) + fractions * np.append(0, gaussian)
    period = max(1, 2 * source_length - 2)
    indices = (np.floor(centers).astype(np.int64) + np.arange(-radius, radius + 2)) % period
    return Taps(np.minimum(indices, period - indices), weights)
