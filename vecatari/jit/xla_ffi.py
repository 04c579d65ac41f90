"""Lets a kernel be a handler of XLA's foreign function interface (FFI), which takes a CALL_FRAME.

Each struct holds the leading fields of its counterpart in jaxlib's `include/xla/ffi/api/c_api.h`.
"""

from typing import TypeAlias

import numpy as np

from vecatari.jit.decorators import inline, kernel, struct
from vecatari.jit.intrinsics import call_address
from vecatari.jit.pointers import Address, Array, Struct, allocate_on_stack, as_struct, get_address, view_array

_HEADER = {"struct_size": np.int64, "extension": np.int64}
_VERSION = struct(**_HEADER, major=np.int32, minor=np.int32)
_API = struct(**_HEADER, version=_VERSION, internal_api=np.int64, create_error=np.int64)
_METADATA_EXTENSION = struct(struct_size=np.int64, type=np.int32, next=np.int64, metadata=np.int64)
_METADATA = struct(struct_size=np.int64, version=_VERSION, traits=np.uint32)
_ERROR_ARGUMENTS = struct(**_HEADER, message=np.int64, code=np.int32)
_BUFFER = struct(**_HEADER, dtype=np.int32, data=np.int64)
_BUFFER_LIST = struct(**_HEADER, count=np.int64, types=np.int64, items=np.int64)
_ATTRIBUTE_LIST = struct(**_HEADER, count=np.int64, types=np.int64, names=np.int64, items=np.int64)
_ARRAY_ATTRIBUTE = struct(dtype=np.int32, length=np.int64, data=np.int64)

CALL_FRAME = struct(
    **_HEADER,
    api=np.int64,
    context=np.int64,
    stage=np.int32,
    operands=_BUFFER_LIST,
    results=_BUFFER_LIST,
    attributes=_ATTRIBUTE_LIST,
)
CallFrame: TypeAlias = Struct

_METADATA_EXTENSION_TYPE = 1
_FAILED_PRECONDITION = 9
_MINOR_VERSION = 3  # Versions 0.1 to 0.3 have the same layouts of these structs.
_VERSION_SIZE, _ERROR_ARGUMENTS_SIZE = _VERSION.itemsize, _ERROR_ARGUMENTS.itemsize


@kernel
def answer_metadata_query(frame: CallFrame) -> bool:
    """Returns True if `frame` is the query that XLA makes at registration. The handler must then return 0."""
    if not frame.extension or as_struct(frame.extension, _METADATA_EXTENSION).type != _METADATA_EXTENSION_TYPE:
        return False
    metadata = as_struct(as_struct(frame.extension, _METADATA_EXTENSION).metadata, _METADATA)
    version, metadata.traits = metadata.version, 0
    version.struct_size, version.extension, version.major = _VERSION_SIZE, 0, 0
    # XLA rejects a handler that is newer than itself. An XLA that passes no API here has version 0.1.
    version.minor = min(_MINOR_VERSION, as_struct(frame.api, _API).version.minor) if frame.api else 1
    return True


@kernel
def read_buffer_addresses(buffers: Struct, addresses: Array) -> None:
    """Fills `addresses` with the data addresses of a frame's `operands` or `results`."""
    items = view_array(buffers.items, 8 * buffers.count, np.int64)
    for index in range(min(len(addresses), len(items))):
        addresses[index] = as_struct(items[index], _BUFFER).data


@inline
def get_attribute_address(frame: CallFrame) -> Address:
    """Returns the address of the data of the call's only attribute, which is an array."""
    return as_struct(view_array(frame.attributes.items, 8, np.int64)[0], _ARRAY_ATTRIBUTE).data


@kernel
def create_error(frame: CallFrame, message: Address) -> Address:
    """Returns an error for the handler to return. XLA copies `message`, which is null-terminated."""
    address = get_address(allocate_on_stack(_ERROR_ARGUMENTS_SIZE, np.uint8))
    arguments = as_struct(address, _ERROR_ARGUMENTS)
    arguments.struct_size, arguments.extension = _ERROR_ARGUMENTS_SIZE, 0
    arguments.message, arguments.code = message, _FAILED_PRECONDITION
    return call_address(as_struct(frame.api, _API).create_error, (address,))
