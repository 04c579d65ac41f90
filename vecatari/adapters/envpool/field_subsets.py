"""Named tuples with only some fields of another, since each version of EnvPool has its own options and results."""

import collections
import functools
from typing import Any

from vecatari.pickling.loader import Reduction, reduce_to_loader


class FieldSubset:
    """`FieldSubset(type_name, values)` returns a picklable named tuple with the keys of `values` as its fields."""

    def __new__(cls, type_name: str, values: dict[str, Any]) -> Any:
        return _create_tuple_type(type_name, tuple(values))(*values.values())


@functools.cache
def _create_tuple_type(type_name: str, field_names: tuple[str, ...]) -> Any:
    def reduce_tuple(instance: Any) -> Reduction:
        return reduce_to_loader(FieldSubset, {"type_name": type_name, "values": instance._asdict()})

    base_type = collections.namedtuple(type_name, field_names)  # type: ignore[misc]
    return type(type_name, (base_type,), {"__slots__": (), "__reduce__": reduce_tuple})
