"""An open-addressing hash index from (source, target) to a row.

A slot holds row + 1 in its low bits and a fingerprint of the key in the remaining bits. An empty slot is 0.
"""

import numpy as np
from numpy.typing import NDArray

from ..numeric.arrays import IndexArray
from ..numeric.jit import inline_kernel, kernel
from ..numeric.simd import prefetch

type PairHashIndex = NDArray[np.uint32]

_REHASH_LOAD_FACTOR = 11 / 16
_MAX_LOAD_FACTOR = 3 / 4
_PREFETCH_DISTANCE = 32
_SLOTS_PER_PAGE = 1024


class IncrementalRehasher:
    """Builds the next index in steps while the current one fills, since a full rehash would stall the event loop."""

    _next_slots: PairHashIndex
    _prefaulted_slot_count: int
    _inserted_row_count: int

    def __init__(self) -> None:
        self._start_rehash(0)

    def ensure_capacity(
        self, slots: PairHashIndex, sources: IndexArray, targets: IndexArray, row_count: int
    ) -> PairHashIndex:
        """Return `slots`, which indexes `sources` and `targets`, or a larger index if `row_count` rows need one."""
        progress = (row_count / len(slots) - _REHASH_LOAD_FACTOR) / (_MAX_LOAD_FACTOR - _REHASH_LOAD_FACTOR)
        if progress <= 0:
            return slots
        slot_count = max(2 * len(slots), 1 << int(row_count / _MAX_LOAD_FACTOR).bit_length())
        if len(self._next_slots) < slot_count:
            self._start_rehash(slot_count)
        # The first write to a page is slow, and a few thousand insertions would write to every page at once.
        # So the first half of the progress prefaults the pages, and the second half inserts the rows.
        prefaulted_count = int(min(2 * progress, 1) * slot_count)
        if not self._inserted_row_count:
            self._next_slots[self._prefaulted_slot_count : prefaulted_count : _SLOTS_PER_PAGE] = 0
            self._prefaulted_slot_count = max(self._prefaulted_slot_count, prefaulted_count)
        stop = max(self._inserted_row_count, int(min(2 * progress - 1, 1) * len(sources)))
        _insert_rows(self._next_slots, sources[:stop], targets[:stop], self._inserted_row_count)
        self._inserted_row_count = stop
        if progress > 1:
            slots = self._next_slots
            self._start_rehash(0)
        return slots

    def _start_rehash(self, slot_count: int) -> None:
        self._next_slots = np.zeros(slot_count, np.uint32)
        self._prefaulted_slot_count = self._inserted_row_count = 0


@inline_kernel
def _hash_pair(source: int, target: int, mask: int) -> tuple[int, int]:
    """Return the first slot to probe for the pair, and its fingerprint."""
    mixed = (np.uint64(source) << np.uint64(32) | np.uint64(target)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    bits = np.int64(mixed >> np.uint64(32))
    return bits & mask, bits & ~mask


@inline_kernel
def find_slot(
    slots: PairHashIndex, sources: IndexArray, targets: IndexArray, source: int, target: int
) -> tuple[int, int, int]:
    """Look up (`source`, `target`). Return its row or -1, the last probed slot, and its fingerprint."""
    mask = len(slots) - 1
    slot, fingerprint = _hash_pair(source, target, mask)
    while slots[slot]:
        row = (slots[slot] & mask) - 1
        if slots[slot] & ~mask == fingerprint and sources[row] == source and targets[row] == target:
            return row, slot, fingerprint
        slot = (slot + 1) & mask
    return -1, slot, fingerprint


@inline_kernel
def prefetch_slot(slots: PairHashIndex, sources: IndexArray, targets: IndexArray, index: int) -> None:
    """Prefetch the first slot to probe for (`sources[index]`, `targets[index]`)."""
    prefetch(slots, _hash_pair(np.int64(sources[index]), np.int64(targets[index]), len(slots) - 1)[0])


@kernel
def _insert_rows(slots: PairHashIndex, sources: IndexArray, targets: IndexArray, start_row: int) -> None:
    mask = len(slots) - 1
    for row in range(start_row, len(sources)):
        if row + _PREFETCH_DISTANCE < len(sources):
            prefetch_slot(slots, sources, targets, row + _PREFETCH_DISTANCE)
        slot, fingerprint = _hash_pair(np.int64(sources[row]), np.int64(targets[row]), mask)
        while slots[slot]:
            slot = (slot + 1) & mask
        slots[slot] = fingerprint | (row + 1)
