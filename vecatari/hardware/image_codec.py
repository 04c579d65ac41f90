"""Encodes an image as its differences from a reference: the previous image, or else its own earlier rows.

The image is divided into cells of 8 bytes, blocks of 8 cells and groups of 8 blocks. An encoded group is a one-byte
mask of the blocks that differ from the reference, then those blocks. An encoded block is a one-byte mask of the cells
that differ, then those cells. Trailing bytes that do not fill a block are stored verbatim at the end.

This encoding is part of version 1 of the state's byte format.
"""

from typing import Any

import numpy as np

from vecatari.jit import inline, kernel, to_int64
from vecatari.jit.intrinsics import count_trailing_zeros
from vecatari.jit.pointers import Address, Array, copy_items, get_address, view_array
from vecatari.jit.simd import load, mask_to_bits, store

_CELL_SIZE, _BLOCK_SIZE, _GROUP_SIZE = 8, 64, 512
_BIT_COUNTS = np.array([byte.bit_count() for byte in range(256)], np.int8)


def get_max_encoded_size(image_size: int) -> int:
    return image_size + image_size // _BLOCK_SIZE + image_size // _GROUP_SIZE + 1


@inline
def _get_prefix_size(image_size: int, width: int) -> int:
    """Returns the number of leading bytes that are stored verbatim in an image that is its own reference.

    It is the smallest number of whole rows that holds a block, and is also the distance from a byte to its reference.
    """
    return min(image_size, (_BLOCK_SIZE + width - 1) // width * width)


@inline
def _load_block(address: Address) -> Any:
    """Returns the block at `address` as a vector with one 64-bit lane for each of its 8 cells."""
    return load(view_array(address, _BLOCK_SIZE, np.int64), 0, _CELL_SIZE)


@kernel
def encode_image(encoded: Array, offset: int, image: Array, previous_image: Address, width: int) -> int:
    """Writes `image` into `encoded` at `offset`, and returns the end offset. `previous_image` is 0 if there is none."""
    start = 0 if previous_image else _get_prefix_size(len(image), width)
    reference = previous_image if previous_image else get_address(image) - start
    end = len(image) - (len(image) - start) % _BLOCK_SIZE
    copy_items(encoded, offset, image, 0, start)
    offset += start
    for group_start in range(start, end, _GROUP_SIZE):
        block_mask_offset, block_mask = offset, 0
        offset += 1
        for block_start in range(group_start, min(group_start + _GROUP_SIZE, end), _BLOCK_SIZE):
            cells = _load_block(get_address(image) + block_start)
            cell_mask = mask_to_bits(cells != _load_block(reference + block_start))
            if cell_mask:
                block_mask |= 1 << (block_start - group_start) // _BLOCK_SIZE
                encoded[offset] = cell_mask
                offset += 1
            while cell_mask:
                cell_start = block_start + _CELL_SIZE * count_trailing_zeros(cell_mask)
                copy_items(encoded, offset, image, cell_start, _CELL_SIZE)
                offset, cell_mask = offset + _CELL_SIZE, cell_mask & cell_mask - 1
        encoded[block_mask_offset] = block_mask
    copy_items(encoded, offset, image, end, len(image) - end)
    return offset + len(image) - end


@kernel
def decode_image(encoded: Array, offset: int, image: Array, previous_image: Address, width: int) -> int:
    """Fills `image` from `encoded` at `offset`, and returns the end offset. `previous_image` may be `image` itself.

    It checks no bounds, so `encoded` must come from `encode_image` or have been validated with `skip_images`.
    """
    start = 0 if previous_image else _get_prefix_size(len(image), width)
    reference = previous_image if previous_image else get_address(image) - start
    end = len(image) - (len(image) - start) % _BLOCK_SIZE
    copy_items(image, 0, encoded, offset, start)
    offset += start
    for group_start in range(start, end, _GROUP_SIZE):
        block_mask = to_int64(encoded[offset])
        offset += 1
        for block_start in range(group_start, min(group_start + _GROUP_SIZE, end), _BLOCK_SIZE):
            store(image, block_start, load(view_array(reference + block_start, _BLOCK_SIZE, np.uint8), 0, _BLOCK_SIZE))
            if block_mask & 1:
                cell_mask = to_int64(encoded[offset])
                offset += 1
                while cell_mask:
                    cell_start = block_start + _CELL_SIZE * count_trailing_zeros(cell_mask)
                    copy_items(image, cell_start, encoded, offset, _CELL_SIZE)
                    offset, cell_mask = offset + _CELL_SIZE, cell_mask & cell_mask - 1
            block_mask >>= 1
    copy_items(image, end, encoded, offset, len(image) - end)
    return offset + len(image) - end


@kernel
def skip_images(encoded: Array, offset: int, image_count: int, image_size: int, width: int) -> int:
    """Returns the end offset of `image_count` images that start at `offset`, each encoded against the previous one.

    The result is greater than `len(encoded)` if the data is truncated.
    """
    for image_index in range(image_count):
        start = 0 if image_index else _get_prefix_size(image_size, width)
        end = image_size - (image_size - start) % _BLOCK_SIZE
        offset += start
        for group_start in range(start, end, _GROUP_SIZE):
            if offset >= len(encoded):
                return offset + 1
            block_mask = encoded[offset] & (1 << min(_GROUP_SIZE, end - group_start) // _BLOCK_SIZE) - 1
            offset += 1
            for _ in range(_BIT_COUNTS[block_mask]):
                if offset >= len(encoded):
                    return offset + 1
                offset += 1 + _CELL_SIZE * _BIT_COUNTS[encoded[offset]]
        offset += image_size - end
    return offset
