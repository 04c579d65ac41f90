"""Copies the rows of some envs from the result columns and the observations to a caller's arrays."""

import enum
from typing import TypeAlias

import numpy as np

from vecatari.batch.control import Control
from vecatari.jit import inline, kernel, struct, to_int64
from vecatari.jit.intrinsics import call_address
from vecatari.jit.pointers import Address, Array, Struct, as_array, copy_items, fill_bytes, get_address, view_array


class Conversion(enum.IntEnum):
    """Each member but the first is named after the dtypes of a column and of the array that it is gathered into."""

    none = 0
    bool_to_int32 = 1
    int64_to_int32 = 2
    float32_to_int32 = 3
    float64_to_float32 = 4


SELECTOR = struct(
    column=np.int64,  # The column's address.
    item_size=np.int64,
    conversion=np.int64,
    mask=np.int64,  # The address of a bool for each env, whose row is skipped if that is False, or 0.
)
"""How to gather one column."""
Selector: TypeAlias = Struct


def get_conversion(column_dtype: np.dtype, dtype: np.dtype) -> Conversion:
    return Conversion.none if dtype == column_dtype else Conversion[f"{column_dtype}_to_{dtype}"]


@kernel
def gather_column(selector: Selector, rows: Array, has_all_rows: int, target: Address) -> None:
    """Writes the items of the envs `rows` to `target`. `has_all_rows` says that they are all envs in order."""
    size = selector.item_size
    if has_all_rows and not selector.mask and selector.conversion == Conversion.none:
        _copy_bytes(target, selector.column, len(rows) * size)
        return
    for row in range(len(rows)):
        if selector.mask and not view_array(selector.mask + rows[row], 1, np.uint8)[0]:
            continue
        if selector.conversion == Conversion.none:
            _copy_bytes(target + row * size, selector.column + rows[row] * size, size)
        else:
            _convert_item(target + row * 4, selector.column + rows[row] * size, selector.conversion)


@kernel
def gather_observations(control: Control, rows: Array, target: Address) -> None:
    """Writes the observations of the idle envs `rows` to `target`. An env that is not started shows zeros."""
    size = control.context.observation_size
    for row in range(len(rows)):
        env_index, row_address = rows[row], target + row * size
        if not as_array(control.started, np.uint8)[env_index]:
            fill_bytes(view_array(row_address, size, np.uint8), 0, size, 0)
        elif as_array(control.is_buffered, np.uint8)[env_index]:
            _copy_bytes(row_address, control.observations + env_index * size, size)
        else:
            call_address(control.write_row, (get_address(control), env_index, row_address, control.caller_thread_index))


@inline
def _convert_item(target: Address, source: Address, conversion: int) -> None:
    if conversion == Conversion.float64_to_float32:
        view_array(target, 4, np.float32)[0] = view_array(source, 8, np.float64)[0]
    elif conversion == Conversion.float32_to_int32:
        view_array(target, 4, np.int32)[0] = to_int64(view_array(source, 4, np.float32)[0])
    elif conversion == Conversion.int64_to_int32:
        view_array(target, 4, np.int32)[0] = view_array(source, 8, np.int64)[0]
    else:
        view_array(target, 4, np.int32)[0] = view_array(source, 1, np.uint8)[0]


@inline
def _copy_bytes(target: Address, source: Address, size: int) -> None:
    copy_items(view_array(target, size, np.uint8), 0, view_array(source, size, np.uint8), 0, size)
