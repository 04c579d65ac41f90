"""Result columns: for each scalar field of RESULT, and for the RAM, a contiguous array with one item for each env.

Workers write each env's results to the columns, so that the caller can copy a column without visiting every env.
"""

from typing import Any

import numpy as np

from vecatari.engines.abi import CONSOLE_ABI
from vecatari.episode.results import COLUMN, DETAILS, INFO, RESULT, STATISTICS
from vecatari.episode.structs import Context, Env
from vecatari.hardware.constants import RAM_SIZE
from vecatari.jit import inline, kernel
from vecatari.jit.pointers import (
    Address,
    Struct,
    allocate,
    as_array,
    as_struct,
    copy_items,
    describe_buffer,
    get_address,
    get_field_offset,
    view_array,
)

OUTCOME_NAMES = ("reward", "terminated", "truncated")
INFO_NAMES: tuple[str, ...] = INFO.names or ()
DETAIL_NAMES: tuple[str, ...] = DETAILS.names or ()
STATISTIC_NAMES: tuple[str, ...] = STATISTICS.names or ()

_FIELD_PATHS = {
    **{name: name for name in OUTCOME_NAMES},
    **{name: f"info.{name}" for name in INFO_NAMES},
    **{name: f"details.{name}" for name in DETAIL_NAMES},
    **{f"final_{name}": f"final_info.{name}" for name in INFO_NAMES},
    **{f"episode_{name}": f"statistics.{name}" for name in STATISTIC_NAMES},
    "needs_reset": "needs_reset",
    "start_frame": "start_frame",
}
FIELD_COUNT = len(_FIELD_PATHS)
STEP_NAMES = (*OUTCOME_NAMES, *INFO_NAMES, *DETAIL_NAMES)
"""The leading columns, which can change in a step that ends no episode."""
STEP_FIELD_COUNT = len(STEP_NAMES)

MASK_NAMES = {
    **{f"final_{name}": "ended" for name in (*INFO_NAMES, "obs")},
    **{f"episode_{name}": "game_ended" for name in STATISTIC_NAMES},
}
"""For each column that is valid only in some rows, the column that marks those rows."""


def view_columns(results: np.ndarray) -> dict[str, np.ndarray]:
    """Returns the fields of an array of RESULT structs, as strided views under the columns' names."""
    views = {}
    for name, path in _FIELD_PATHS.items():
        outer, _, inner = path.partition(".")
        views[name] = results[outer][inner] if inner else results[outer]
    return views


def allocate_columns(env_count: int) -> tuple[dict[str, np.ndarray], Any]:
    """Returns the columns by name, and the COLUMN structs that describe them to the kernels."""
    columns = {name: allocate(env_count, view.dtype) for name, view in view_columns(np.zeros(0, RESULT)).items()}
    descriptors = allocate(FIELD_COUNT + 1, COLUMN)
    descriptors[:FIELD_COUNT] = [
        (get_field_offset(RESULT, _FIELD_PATHS[name]), column.itemsize, describe_buffer(column))
        for name, column in columns.items()
    ]
    columns["ram"] = allocate((env_count, RAM_SIZE))
    descriptors[FIELD_COUNT] = 0, RAM_SIZE, describe_buffer(columns["ram"])
    return columns, descriptors


@kernel
def write_columns(context: Context, env: Env, env_index: int, field_count: int) -> None:
    """Copies `env.result` to row `env_index` of the first `field_count` columns, and the RAM to that of the last."""
    ram_column = as_array(as_array(context.columns, COLUMN)[FIELD_COUNT].data, np.uint8)
    copy_items(ram_column, env_index * RAM_SIZE, as_struct(env.abi, CONSOLE_ABI).ram, 0, RAM_SIZE)
    for column_index in range(field_count):
        column = as_array(context.columns, COLUMN)[column_index]
        field_address = get_address(env.result) + column.result_offset
        if column.item_size == 8:
            _update_item(column, env_index, field_address, np.int64)
        elif column.item_size == 4:
            _update_item(column, env_index, field_address, np.int32)
        else:
            _update_item(column, env_index, field_address, np.uint8)


@inline
def _update_item(column: Struct, env_index: int, field_address: Address, dtype: Any) -> None:
    """Stores only a changed value, since several threads share each cache line of a column."""
    items, value = as_array(column.data, dtype), view_array(field_address, column.item_size, dtype)[0]
    if items[env_index] != value:
        items[env_index] = value
