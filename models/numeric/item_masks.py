"""Bitsets that restrict the items of each list in a batch."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arrays import NO_INDICES, BoolArray, IndexArray
from .jit import inline_kernel

type Bitset = NDArray[np.uint64]
"""Bit `item % 64` of word `item // 64` is set if the item is allowed."""

WORD_BITS = 64
MAX_MASKED_LISTS = 256
"""Each list may need its own bitset, so larger batches are split."""


class ItemMasks(NamedTuple):
    """Lists with the same restriction share a bitset."""

    bitset_indices: IndexArray  # by list, with -1 for an unrestricted one; empty if all are unrestricted
    bitsets: Bitset  # (bitsets, words)

    @property
    def is_unrestricted(self) -> bool:
        return not len(self.bitset_indices)

    def take(self, rows: NDArray[Any] | slice) -> ItemMasks:
        return self if self.is_unrestricted else ItemMasks(self.bitset_indices[rows], self.bitsets)


NO_MASKS = ItemMasks(NO_INDICES, np.zeros((0, 0), np.uint64))


def pack_bitset(is_allowed: BoolArray) -> Bitset:
    """Convert `is_allowed`, whose length is a multiple of `WORD_BITS`."""
    return np.packbits(is_allowed, bitorder="little").view(np.uint64)


def create_bitset(items: IndexArray, word_count: int) -> Bitset:
    """Return the bitset that allows only `items`."""
    bitset = np.zeros(word_count, np.uint64)
    np.bitwise_or.at(bitset, items // WORD_BITS, np.uint64(1) << (items % WORD_BITS).astype(np.uint64))
    return bitset


@inline_kernel
def get_bitset_index(masks: ItemMasks, row: int) -> int:
    """Return the index in `masks.bitsets` for list `row`, or -1 if it is unrestricted."""
    return np.int64(masks.bitset_indices[row]) if len(masks.bitset_indices) else -1


@inline_kernel
def is_allowed(masks: ItemMasks, row: int, item: int) -> bool:
    """Return whether list `row` may contain `item`."""
    index = get_bitset_index(masks, row)
    return index < 0 or masks.bitsets[index, np.int64(item) >> 6] >> np.uint64(np.int64(item) & 63) & np.uint64(1) != 0
