"""Describes what a call on a batch returns, in terms of its result columns."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from vecatari.batch.gather import get_conversion
from vecatari.episode.columns import MASK_NAMES
from vecatari.jit.pointers import get_array_address

ColumnTree: TypeAlias = dict[str, Any]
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


def describe_selector(columns: Mapping[str, np.ndarray], name: str, dtype: np.dtype) -> tuple[int, ...]:
    """Returns the SELECTOR that gathers the column `name` as `dtype`."""
    column = columns[name]
    mask = get_array_address(columns[MASK_NAMES[name]]) if name in MASK_NAMES else 0
    return get_array_address(column), column[:1].nbytes, get_conversion(column.dtype, dtype), mask


def list_leaves(tree: ColumnTree) -> Iterator[tuple[str, Any]]:
    """Yields the name of each column of `tree` in depth-first order, with its dtype or None."""
    for value in tree.values():
        yield from list_leaves(value) if isinstance(value, dict) else [parse_leaf(value)]


def parse_leaf(value: Any) -> tuple[str, Any]:
    """Returns the name of the column that an entry of a tree selects, and its dtype or None."""
    return (value, None) if isinstance(value, str) else value


def build_tree(tree: ColumnTree, arrays: Iterator[Any]) -> dict[str, Any]:
    """Returns `tree` with its columns replaced by `arrays`, which are in the order of `list_leaves`."""
    return {key: build_tree(value, arrays) if isinstance(value, dict) else next(arrays) for key, value in tree.items()}
