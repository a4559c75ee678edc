"""Sums by integer key, in a fixed amount of memory that is independent of the size of the key space."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arrays import Float32Array, IndexArray
from .jit import inline_kernel, kernel

_SLOTS_PER_KEY = 8
"""At this load factor, a lookup nearly always needs a single probe."""


class SparseAccumulator(NamedTuple):
    """`keys[: size[0]]` are the inserted keys in order, and `sums[c, n]` is the sum of column c for `keys[n]`."""

    slots: NDArray[np.uint16]  # a key's index + 1, or 0. A dense array over all keys would not fit the CPU cache.
    keys: IndexArray
    sums: Float32Array
    size: NDArray[np.int64]

    @classmethod
    def empty(cls, capacity: int, column_count: int = 1) -> SparseAccumulator:
        """Allocate an accumulator for `capacity` keys, which must be less than 2¹⁶."""
        slots = np.zeros(1 << (_SLOTS_PER_KEY * capacity).bit_length(), np.uint16)
        sums = np.zeros((column_count, capacity), np.float32)
        return cls(slots, np.zeros(capacity, np.int32), sums, np.zeros(1, int))


@inline_kernel
def _find_slot(accumulator: SparseAccumulator, key: int) -> np.uint64:
    """Return the slot of `key`, or the empty slot at which it would be inserted."""
    mask = np.uint64(len(accumulator.slots) - 1)
    slot = np.uint64(key) & mask
    while accumulator.slots[slot] and accumulator.keys[np.uint32(accumulator.slots[slot] - 1)] != key:
        slot = (slot + np.uint64(key * 0x9E3779B1 >> 16 | 1)) & mask
    return slot


@inline_kernel
def find_index(accumulator: SparseAccumulator, key: int) -> int:
    """Return the index of `key`, or -1 if it is absent."""
    return np.int64(accumulator.slots[_find_slot(accumulator, key)]) - 1


@inline_kernel
def get_or_insert(accumulator: SparseAccumulator, key: int) -> int:
    """Return the index of `key`, inserting it if absent. Return -1 if `key` is absent and `accumulator` is full."""
    slot = _find_slot(accumulator, key)
    index = np.int64(accumulator.slots[slot]) - 1
    if index < 0 and accumulator.size[0] < len(accumulator.keys):
        index = accumulator.size[0]
        accumulator.size[0] = accumulator.slots[slot] = index + 1
        accumulator.keys[index] = key
    return index


@kernel
def clear_accumulator(accumulator: SparseAccumulator) -> None:
    """Remove all keys, and reset their sums to zero."""
    size = accumulator.size[0]
    for slot in range(len(accumulator.slots) if size else 0):
        accumulator.slots[slot] = 0
    for column in range(len(accumulator.sums)):
        for index in range(size):
            accumulator.sums[column, index] = 0
    accumulator.size[0] = 0
