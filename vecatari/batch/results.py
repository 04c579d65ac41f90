"""Describes what a call on a batch returns, in terms of its result columns."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from vecatari.batch.gather import SELECTOR, get_conversion
from vecatari.episode.columns import MASK_NAMES
from vecatari.jit.pointers import allocate, get_array_address

ColumnTree: TypeAlias = Mapping[str, Any]
"""Maps each key to the name of a column, to a (name, dtype) pair that converts that column, or to another tree."""


@dataclass(frozen=True, eq=False)
class ResultFormat:
    """The results that one interface returns. A batch prepares each instance once, so create it once.

    Attributes:
        columns: The columns to gather.
        convert: Takes the observations and a dict of new arrays with the structure of `columns`, and returns the
            result, which by default is that pair. It must not reference the batch, which keeps it alive.
        ending_columns: The columns that are added to that dict if some row ends an episode.
    """

    columns: ColumnTree
    convert: Callable[[Any, dict[str, Any]], Any] = lambda observations, values: (observations, values)
    ending_columns: ColumnTree = field(default_factory=dict)


class Selection:
    """The columns of `tree` in one batch, whose `columns` it takes.

    A row that a column's mask excludes is 0, unless `reused_arrays` has an array for that column to be gathered into.
    """

    def __init__(
        self, tree: ColumnTree, columns: Mapping[str, np.ndarray], reused_arrays: Mapping[str, np.ndarray]
    ) -> None:
        leaves = list(list_leaves(tree))
        self._tree, self._keys = tree, tuple(tree)
        self._is_nested = any(isinstance(value, Mapping) for value in tree.values())
        self._item_shapes = [columns[name].shape[1:] for name, _ in leaves]
        self.dtypes = [np.dtype(dtype or columns[name].dtype) for name, dtype in leaves]
        self._allocate = np.zeros if any(name in MASK_NAMES for name, _ in leaves) else np.empty
        self._reused_arrays = {
            index: reused_arrays[name] for index, (name, _) in enumerate(leaves) if name in reused_arrays
        }
        self._shapes: tuple[int, list[tuple[int, ...]]] = -1, []  # For the latest row count.
        self.selectors = allocate(len(leaves), SELECTOR)
        for index, (name, _) in enumerate(leaves):
            self.selectors[index] = describe_selector(columns, name, self.dtypes[index])

    def allocate_arrays(self, row_count: int) -> tuple[list[np.ndarray], dict[str, Any]]:
        """Returns an array for each of `selectors`, and a dict of the same arrays with the structure of the tree."""
        cached_count, shapes = self._shapes
        if cached_count != row_count:
            shapes = [
                (0 if index in self._reused_arrays else row_count, *shape)
                for index, shape in enumerate(self._item_shapes)
            ]
            self._shapes = row_count, shapes
        arrays = list(map(self._allocate, shapes, self.dtypes))
        for index, array in self._reused_arrays.items():
            arrays[index] = array[:row_count]
        return arrays, build_tree(self._tree, iter(arrays)) if self._is_nested else dict(zip(self._keys, arrays))  # noqa: B905


def describe_selector(columns: Mapping[str, np.ndarray], name: str, dtype: np.dtype) -> tuple[int, ...]:
    """Returns the SELECTOR that gathers the column `name` as `dtype`."""
    column = columns[name]
    mask = get_array_address(columns[MASK_NAMES[name]]) if name in MASK_NAMES else 0
    return get_array_address(column), column[:1].nbytes, get_conversion(column.dtype, dtype), mask


def list_leaves(tree: ColumnTree) -> Iterator[tuple[str, Any]]:
    """Yields the name of each column of `tree` in depth-first order, with its dtype or None."""
    return itertools.chain.from_iterable(
        list_leaves(value) if isinstance(value, Mapping) else [(value, None) if isinstance(value, str) else value]
        for value in tree.values()
    )


def build_tree(tree: ColumnTree, arrays: Iterator[Any]) -> dict[str, Any]:
    """Returns `tree` with its columns replaced by `arrays`, which are in the order of `list_leaves`."""
    return {key: build_tree(value, arrays) if type(value) is dict else next(arrays) for key, value in tree.items()}
