"""Creates the dict of arrays that a call returns, through the C API, which is three times as fast as Python code."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from vecatari.batch.control import CONTROL
from vecatari.batch.gather import SELECTOR
from vecatari.batch.jobs import LIBRARY
from vecatari.batch.results import ColumnTree, describe_selector, parse_leaf
from vecatari.jit import struct
from vecatari.jit.cpython import NDARRAY, Ndarray, create_builtin, get_argument, get_int_argument, get_length
from vecatari.jit.intrinsics import call_address
from vecatari.jit.pointers import Address, allocate, as_struct, get_address, get_array_address, view_array

NODE = struct(
    selector=SELECTOR,
    parent=np.int64,  # The index of the node of the dict that holds this one,
    key=np.int64,  # and the Python object under which it does.
    dtype=np.int64,  # The Python object of an array's dtype, or 0 for a dict.
    ndim=np.int32,
    shape=(np.int64, 5),
    value=np.int64,  # The latest object that was created, without a reference.
    target=np.int64,  # The address into which `selector` gathers, or 0 for a dict.
)
"""One dict or array of a tree, whose root is the first node."""

NODE_SIZE = NODE.itemsize


class Selection:
    """The columns of `tree` in the batch with `control` and `columns`.

    A row that a column's mask excludes is 0, unless `reused_arrays` has an array for that column to be gathered into.
    Such a column must be at the top of the tree.

    Attributes:
        nodes: The NODE structs, through which `gather_rows` fills the latest result of `allocate_arrays`.
    """

    def __init__(
        self,
        tree: ColumnTree,
        control: np.ndarray,
        columns: Mapping[str, np.ndarray],
        reused_arrays: Mapping[str, np.ndarray],
    ) -> None:
        entries: list[tuple[int, Any, Any]] = [(0, None, tree)]
        for index, (_, _, value) in enumerate(entries):  # It grows during the iteration.
            entries += [(index, *item) for item in value.items()] if isinstance(value, dict) else []
        self.nodes = allocate(len(entries), NODE)
        self._referents: list[Any] = [entries]
        self._reused_arrays = {}
        for node, (parent, key, value) in zip(self.nodes, entries, strict=True):
            node["parent"], node["key"] = parent, id(key)
            if not isinstance(value, dict):
                name, dtype = parse_leaf(value)
                self._referents.append(dtype := np.dtype(dtype or columns[name].dtype))
                node["selector"], node["dtype"] = describe_selector(columns, name, dtype), id(dtype)
                node["ndim"], node["shape"][: columns[name].ndim] = columns[name].ndim, columns[name].shape
                if name in reused_arrays:
                    node["ndim"], self._reused_arrays[key] = 0, reused_arrays[name]
                    node["target"] = get_array_address(reused_arrays[name])
        self._create_tree = create_builtin(create_tree, control)

    def allocate_arrays(self, row_count: int) -> dict[str, Any]:
        """Returns a dict with the structure of the tree, whose arrays have `row_count` rows."""
        values = self._create_tree(self.nodes, row_count)
        for key, array in self._reused_arrays.items():
            values[key] = array[:row_count]
        return values


@LIBRARY.export(NDARRAY, int, int)
def create_tree(bound_array: Ndarray, arguments: Address, argument_count: int) -> Address:
    """The built-in function `create_tree(nodes, row_count)`. An array with no axes is a placeholder."""
    python, node_array = as_struct(bound_array.data, CONTROL).python, get_argument(arguments, 0)
    nodes = view_array(node_array.data, NODE_SIZE * get_length(node_array), NODE)
    root = nodes[0].value = call_address(python.PyDict_New, ())
    for index in range(1, len(nodes) if root else 0):
        node = nodes[index]
        if node.dtype:
            node.shape[0] = get_int_argument(python, arguments, 1)
            call_address(python.Py_IncRef, (node.dtype,))  # NumPy takes a reference.
            create_array = python.array_zeros if node.selector.mask else python.array_empty
            node.value = call_address(create_array, (node.ndim, get_address(node.shape), node.dtype, np.int32(0)))
            if node.value and node.ndim:
                node.target = as_struct(node.value, NDARRAY).data
        else:
            node.value = call_address(python.PyDict_New, ())
        item = nodes[node.parent].value, node.key, node.value
        has_failed = not node.value or np.int32(call_address(python.PyDict_SetItem, item)) < 0
        call_address(python.Py_DecRef, (node.value,))
        if has_failed:
            call_address(python.Py_DecRef, (root,))
            return 0
    return root
