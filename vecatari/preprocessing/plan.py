"""Compiles frame options into the PLAN struct and the filter tables that the frame kernels read."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from vecatari.config.options import FrameOptions
from vecatari.hardware.constants import PADDED_ROW_COUNT
from vecatari.hardware.framebuffer import ROW_CHUNK_SIZE, WHOLE_ROW
from vecatari.jit.pointers import allocate, describe_buffer, get_array_address
from vecatari.jit.simd import GATHER_GROUP_SIZE, GATHER_INDEX_BITS, GATHER_TABLE_SIZE, INTERLEAVED_PLANES, TILE_SIZE
from vecatari.preprocessing.filters import Filter, Taps, make_filter
from vecatari.preprocessing.structs import (
    MAX_STRIP_WIDTH,
    PLAN,
    ROW_BLOCK_SIZE,
    SOURCE_VECTOR_SIZE,
    STRIP,
    WORKSPACE,
    Arithmetic,
    GrayConversion,
    PlanStruct,
    StackPadding,
    Stage,
)

_GRAY_WEIGHTS = {
    # These two have 15 fractional bits, so their sums are exact.
    "luma": (9798 / 2**15, 19235 / 2**15, 3735 / 2**15, 0.5),
    "mean": (10923 / 2**15, 10923 / 2**15, 10923 / 2**15, 0.5),
    "truncated_luma": (0.299, 0.587, 1 - (0.299 + 0.587), 0.0),
}
# The offset, the multiplier and the divisor. For every byte x, float32(3 * x) * float32(1 / 765) equals the float32
# quotient x / 255, which is slower to compute. The product x * float32(1 / 255) does not.
_SCALES = {None: (0, 0, 1), "unit": (0, 3, 255), "centered": (128, 1, 128)}
_MAX_CACHED_OUTPUT_BYTES = 4 << 20
_MAX_RETAINED_PIXELS = 128 * 128  # Of an intermediate image that each env retains, so that it is updated incrementally.


@dataclass(frozen=True, eq=False)
class SourceFormat:
    """The format of a source frame. An engine's screen has a `palette` of shape (256, 4): red, green, blue and gray."""

    height: int
    width: int
    planes: int = 3
    palette: np.ndarray | None = None


class Plan:
    """The pipeline from frames of one `SourceFormat` to observations.

    Attributes:
        address: Address of the PLAN struct, valid while this object is alive.
        shape: Shape of one env's observation.
        dtype: Type of its items.
        bounds: Its smallest and largest possible values.
        nbytes: Its size in bytes.
        frame_size: Bytes in one unscaled frame.
        frame_width: Pixels in one row of a frame.
        stack_size: Bytes in one env's frame ring.
        intermediate_size: Bytes of the intermediate image that each env retains, or 0.
        workspace_sizes: Minimum size in bytes of each buffer of a WORKSPACE, by field name.

    Raises:
        ValueError: If `options.crop` selects no pixels.
    """

    def __init__(self, options: FrameOptions, source_format: SourceFormat) -> None:
        structs = allocate(1, PLAN)
        self._struct = plan = structs[0]
        self._tables: list[np.ndarray] = []
        self.address = get_array_address(structs)
        self.workspace_sizes = dict.fromkeys(WORKSPACE.names or (), 0)
        self.intermediate_size = 0
        self._stage_strips: list[tuple[np.ndarray, np.ndarray]] = []  # The STRIP structs, and their source columns.

        is_ram = options.obs_type == "ram"
        height, width, plane_count = (1, source_format.width, 1) if is_ram else self._add_stages(options, source_format)
        depth = options.stack_num
        self.frame_size, self.frame_width = plane_count * height * width, width
        self.stack_size = depth * self.frame_size
        # The annotation of `Box` rejects `np.dtype`, although `Box` accepts it.
        self.dtype: Any = np.dtype(np.float32 if options.scale else np.uint8)
        image_shapes = {
            "stack": (depth, height, width, plane_count) if plane_count > 1 else (depth, height, width),
            "chw": (depth * plane_count, height, width),
            "hwc": (height, width, depth * plane_count),
        }
        ram_shape = (depth, width) if options.layout == "stack" else (depth * width,)
        self.shape: tuple[int, ...] = ram_shape if is_ram else image_shapes[options.layout]
        self.nbytes = self.stack_size * self.dtype.itemsize

        plan["plane_size"], plan["plane_count"], plan["depth"] = height * width, plane_count, depth
        plan["padding"] = StackPadding[options.stack_padding.upper()]
        interleaved_counts = {"stack": plane_count, "chw": 1, "hwc": depth * plane_count}
        plan["interleaved_plane_count"] = 1 if is_ram else interleaved_counts[options.layout]
        offset, multiplier, divisor = _SCALES[options.scale]
        plan["offset"], plan["multiplier"], plan["factor"] = offset, multiplier, 1 / (multiplier * divisor or 1)
        self.bounds: tuple[float, float] = (-offset / divisor, 1.0) if options.scale else (0, 255)
        if plan["interleaved_plane_count"] > 1:
            self._reserve_workspace(
                padded_stack=self.stack_size,
                unscaled=self.stack_size if options.scale else 0,
                plane_offsets=8 * (depth * plane_count + INTERLEAVED_PLANES),
            )

    @property
    def fields(self) -> PlanStruct:
        """The PLAN struct."""
        return self._struct

    def output_newest_frame_only(self) -> None:
        """Makes an observation the `frame_size` bytes of the newest frame, for a consumer that stacks frames."""
        self._struct["newest_frame_only"] = True
        self.shape, self.dtype, self.nbytes = (self.frame_size,), np.dtype(np.uint8), self.frame_size
        self.bounds = (0, 255)

    def select_store_method(self, env_count: int) -> None:
        """Makes scaled observations bypass the cache, if those of `env_count` envs exceed its capacity."""
        self._struct["bypasses_cache"] = self.dtype == np.float32 and env_count * self.nbytes > _MAX_CACHED_OUTPUT_BYTES

    def _add_stages(self, options: FrameOptions, source_format: SourceFormat) -> tuple[int, int, int]:
        """Fills in one stage for each resize, and returns the height, width and plane count of an output frame."""
        source_size, palette = (source_format.height, source_format.width), source_format.palette
        crop = options.crop or (slice(None), slice(None))
        rows, columns = np.arange(source_size[0])[crop[0]], np.arange(source_size[1])[crop[1]]
        if not (len(rows) and len(columns)):
            raise ValueError(f"crop={options.crop} leaves nothing of a {source_size[0]}x{source_size[1]} frame")
        size = (options.img_height or len(rows), options.img_width or len(columns))
        target_sizes = [size] if options.resize_via in (None, size) else [options.resize_via, size]

        is_gray = options.obs_type == "grayscale"
        uses_gray_palette = is_gray and palette is not None and options.gray_method == "palette"
        plane_count = 1 if uses_gray_palette else source_format.planes
        column_masks = np.full(source_size[1], WHOLE_ROW)  # For each source column, the chunks on which it depends.
        if palette is None:
            self._reserve_workspace(planar_source=plane_count * math.prod(source_size) + SOURCE_VECTOR_SIZE)
        else:
            column_masks |= 2 << np.arange(source_size[1]) // ROW_CHUNK_SIZE
            colors = palette[:, 3:] if uses_gray_palette else palette[:, :3]
            self._struct["stages"][0]["palette"][: colors.size] = colors.reshape(128, 2, -1).T.ravel()
            self._struct["stages"][0]["is_source_screen"] = True

        conversion = GrayConversion.AFTER_RESIZE if options.gray_after_resize else GrayConversion.BEFORE_RESIZE
        self._struct["stage_count"] = len(target_sizes)
        for stage, target_size in zip(self._struct["stages"], target_sizes, strict=False):
            stage["source_plane_count"] = plane_count
            stage["source_height"], stage["source_width"] = source_size
            if is_gray and plane_count == 3 and (target_size is size or not options.gray_after_resize):
                stage["gray_conversion"] = conversion
                stage["gray_weights"] = _GRAY_WEIGHTS.get(options.gray_method, _GRAY_WEIGHTS["luma"])
            stage["plane_count"] = 1 if stage["gray_conversion"] == GrayConversion.BEFORE_RESIZE else plane_count
            stage["height"], stage["width"] = target_size
            resize_filter = make_filter(options.interpolation, (len(rows), len(columns)), target_size)
            column_masks = self._set_filter(stage, resize_filter, rows, columns, column_masks)
            plane_count = plane_count if stage["gray_conversion"] == GrayConversion.NEVER else 1
            source_size, rows, columns = target_size, np.arange(target_size[0]), np.arange(target_size[1])

        if len(target_sizes) == 2:
            pixel_count = math.prod(target_sizes[0])
            image_size = int(self._struct["stages"][1]["source_plane_count"]) * pixel_count + SOURCE_VECTOR_SIZE
            if palette is not None and pixel_count <= _MAX_RETAINED_PIXELS:
                self.intermediate_size = image_size
            else:
                self._reserve_workspace(intermediate_image=image_size)
                self._widen_intermediate_strip_masks()
        return *size, plane_count

    def _widen_intermediate_strip_masks(self) -> None:
        """Makes the first stage compute a strip whenever the second computes one that reads it."""
        (strips, _), (reading_strips, source_columns) = self._stage_strips
        reader_masks = np.zeros(self._struct["stages"][0]["width"], np.int64)
        np.bitwise_or.at(reader_masks, source_columns, reading_strips["chunk_mask"][:, None, None])
        strip_columns = strips["output_start"][:, None] + np.arange(self._struct["stages"][0]["strip_width"])
        strips["chunk_mask"] = np.bitwise_or.reduce(reader_masks[strip_columns], axis=1)

    def _set_filter(
        self, stage: Stage, resize_filter: Filter, rows: np.ndarray, columns: np.ndarray, column_masks: np.ndarray
    ) -> np.ndarray:
        """Fills in the filter of `stage`. Its taps index the cropped `rows` and `columns`, so cropping is free.

        Returns the chunk mask of each output column, given `column_masks` for the source columns.
        """
        row_taps, column_taps = resize_filter.rows, resize_filter.columns
        weight_dtype = np.int32 if resize_filter.fixed_point else np.float32
        stage["gain"], stage["bias"] = resize_filter.gain, resize_filter.bias
        if resize_filter.fixed_point:
            stage["arithmetic"] = Arithmetic.FIXED_POINT
            for field, value in vars(resize_filter.fixed_point).items():
                stage[field] = value
        source_height, height = int(stage["source_height"]), int(stage["height"])
        source_rows = rows[row_taps.source_indices]
        stage["row_tap_count"], stage["source_rows"] = source_rows.shape[1], self._add_table(source_rows, np.uint32)
        stage["span_height"] = span_height = int(np.ptp(source_rows, axis=1).max()) + 1
        stage["span_starts"] = self._add_table(
            np.minimum(source_rows.min(axis=1), source_height - span_height), np.uint32
        )
        stage["row_weights"] = self._add_table(row_taps.weights, weight_dtype)
        column_taps = Taps(columns[column_taps.source_indices], column_taps.weights)
        output_masks = np.bitwise_or.reduce(column_masks[column_taps.source_indices], axis=1)
        self._set_strips(stage, column_taps, weight_dtype, output_masks)

        window_width = int(stage["window_width"])
        mask_count = max(source_height + span_height, height, PADDED_ROW_COUNT) + ROW_BLOCK_SIZE
        line_count = source_height * int(stage["source_plane_count"]) + TILE_SIZE
        self._reserve_workspace(
            dirty_masks=mask_count,
            stale_masks=mask_count,
            required_masks=mask_count,
            intermediate_masks=mask_count,
            span_masks=mask_count,
            output_rows=4 * height,
            window_offsets=8 * source_height,
            line_offsets=4 * source_height,
            source_lines=line_count * window_width,
            columns=4 * TILE_SIZE * window_width,
            output_lines=3 * height * MAX_STRIP_WIDTH,
            resized_lines=4 * line_count * MAX_STRIP_WIDTH,
        )
        return output_masks

    def _set_strips(self, stage: Stage, taps: Taps, weight_dtype: type, output_masks: np.ndarray) -> None:
        """Divides the output columns into strips, and fills in the horizontal filter of each."""
        strip_columns, window_width = _select_strips(taps.source_indices)
        source_columns = taps.source_indices[strip_columns]
        strips = allocate(len(strip_columns), STRIP)
        strips["output_start"] = strip_columns[:, 0]
        last_window_start = max(0, int(stage["source_width"]) - window_width)
        strips["window_start"] = np.minimum(source_columns.min(axis=(1, 2)), last_window_start)
        strips["chunk_mask"] = np.bitwise_or.reduce(output_masks[strip_columns], axis=1)
        self._stage_strips.append((strips, source_columns))
        stage["strips"], stage["window_width"] = describe_buffer(strips), window_width
        stage["strip_width"], stage["column_tap_count"] = source_columns.shape[1:]

        window_columns, weights = source_columns - strips["window_start"][:, None, None], taps.weights[strip_columns]
        lanes = np.minimum(np.arange(MAX_STRIP_WIDTH), stage["strip_width"] - 1)  # Unused lanes repeat the last column.
        groups = window_columns[:, lanes].reshape(len(strips), MAX_STRIP_WIDTH // GATHER_GROUP_SIZE, -1)
        if np.ptp(groups, axis=2).max() < GATHER_TABLE_SIZE:
            stage["gathers_columns"] = True
            strips["table_starts"] = np.minimum(groups.min(axis=2), window_width - GATHER_TABLE_SIZE)
            indices = (groups - strips["table_starts"][:, :, None]).reshape(len(strips), MAX_STRIP_WIDTH, -1)
            window_columns, weights = indices.swapaxes(1, 2) | GATHER_INDEX_BITS, weights[:, lanes].swapaxes(1, 2)
        stage["window_columns"] = self._add_table(window_columns, np.uint32)
        stage["column_weights"] = self._add_table(weights, weight_dtype)

    def _reserve_workspace(self, **required_sizes: int) -> None:
        for field, required_size in required_sizes.items():
            self.workspace_sizes[field] = max(self.workspace_sizes[field], required_size)

    def _add_table(self, values: np.ndarray, dtype: type) -> tuple[int, int]:
        """Copies `values` to an array that this plan owns, and returns the value of a BUFFER that refers to it."""
        table = allocate(values.shape, dtype)
        table[...] = values
        self._tables.append(table)
        return describe_buffer(table)


def _select_strips(source_columns: np.ndarray) -> tuple[np.ndarray, int]:
    """Returns the output columns, with a row for each strip, and the window width, for the taps' `source_columns`.

    The result has the fewest strips whose windows fit one vector. If those would be narrower than half of
    MAX_STRIP_WIDTH, it has the fewest strips possible.
    """
    width, layouts = len(source_columns), []
    for max_strip_width in range(MAX_STRIP_WIDTH, MAX_STRIP_WIDTH // 2 - 1, -1):
        strip_width = math.ceil(width / math.ceil(width / max_strip_width))
        starts = np.minimum(np.arange(0, width, strip_width), width - strip_width)
        strip_columns = starts[:, None] + np.arange(strip_width)
        span = int(np.ptp(source_columns[strip_columns], axis=(1, 2)).max()) + 1
        layouts.append((strip_columns, _round_up(span, SOURCE_VECTOR_SIZE)))
        if span <= SOURCE_VECTOR_SIZE:
            return layouts[-1]
    return layouts[0]


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
