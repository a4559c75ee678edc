"""A priority queue of indices, in which each index occurs at most once."""

from collections import deque
from enum import IntEnum
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from ...models.numeric.arrays import NO_INDICES, IndexArray, ensure_capacity, sort_unique
from ...models.numeric.index_mapping import move_rows
from ...models.numeric.jit import kernel

_MIN_BATCH_FRACTION = 1 / 32
"""Every priority gets at least this fraction of each batch, so that none starves."""
_MAX_COUNTED_CHUNKS = 64


class RefreshPriority(IntEnum):
    """Higher values are dequeued first."""

    FULL_REFRESH = 1
    FULL_REFRESH_COLD = 2
    FOLLOWEE_EVENT = 3  # a user whom they follow has rated
    USER_EVENT = 4  # their own event
    COLD_USER_EVENT = 5

    CATALOG_EVENT = FOLLOWEE_EVENT  # the item or category is new or was changed
    RETRY = FOLLOWEE_EVENT  # the write was rejected, or the key is missing
    WITHDRAWAL = USER_EVENT  # the list contains a withdrawn item, or belongs to one


class RefreshQueue:
    """The users or items whose keys are stale. It costs one byte per index, plus four while the index is enqueued."""

    def __init__(self) -> None:
        self._priority_by_index = np.zeros(0, np.uint8)  # 0 if not enqueued
        self._chunks: dict[RefreshPriority, deque[IndexArray]] = {
            priority: deque() for priority in reversed(RefreshPriority)
        }
        self._count = 0

    def __len__(self) -> int:
        return self._count

    @property
    def is_full_refresh_running(self) -> bool:
        return bool(self._chunks[RefreshPriority.FULL_REFRESH] or self._chunks[RefreshPriority.FULL_REFRESH_COLD])

    def estimate_count(self, priority: RefreshPriority) -> int:
        """Return the approximate number of indices with `priority`. A long queue is undercounted."""
        return sum(map(len, islice(self._chunks[priority], _MAX_COUNTED_CHUNKS)))

    def enqueue(self, indices: IndexArray, priority: RefreshPriority = RefreshPriority.FULL_REFRESH) -> None:
        """Add `indices`. Those that are already enqueued keep the higher of their two priorities."""
        if not len(indices):
            return
        self._priority_by_index = ensure_capacity(self._priority_by_index, int(indices.max()) + 1)
        indices = indices.astype(np.int32)
        promoted_count, added_count = _raise_priorities(self._priority_by_index, indices, priority.value)
        if promoted_count:
            self._count += added_count
            self._chunks[priority].append(np.sort(indices[:promoted_count]))

    def dequeue(self, max_count: int) -> IndexArray:
        """Remove and return up to `max_count` indices, by priority."""
        priorities = [priority for priority, chunks in self._chunks.items() if chunks]
        reserved_count = max(1, int(max_count * _MIN_BATCH_FRACTION))
        parts = [NO_INDICES, *(self._dequeue_priority(priority, reserved_count) for priority in priorities[1:])]
        for priority in priorities:
            parts.append(self._dequeue_priority(priority, max_count - sum(map(len, parts))))
        if not self._count:
            for chunks in self._chunks.values():
                chunks.clear()
        return np.concatenate(parts)

    def reindex(self, new_indices: IndexArray) -> None:
        """Replace each index with its element of `new_indices`, and drop those for which that is -1."""
        priorities = np.zeros(new_indices.max(initial=-1) + 1, np.uint8)
        move_rows(self._priority_by_index, new_indices, priorities)
        self._priority_by_index, self._count = priorities, int(np.count_nonzero(priorities))
        for priority, chunks in self._chunks.items():
            indices = new_indices[np.concatenate([NO_INDICES, *chunks])]
            chunks.clear()
            indices = indices[indices >= 0]
            # An obsolete entry may repeat an index, and `_dequeue_priority` needs those of a chunk to be distinct.
            indices = indices[priorities[indices] == priority.value]
            if len(indices):
                chunks.append(sort_unique(indices))

    def _dequeue_priority(self, priority: RefreshPriority, max_count: int) -> IndexArray:
        chunks, dequeued = self._chunks[priority], NO_INDICES
        while chunks and (remaining_count := max_count - len(dequeued)) > 0:
            indices = chunks.popleft()
            if len(indices) > remaining_count:
                chunks.appendleft(indices[remaining_count:])
                indices = indices[:remaining_count]
            # An index that was promoted has left an obsolete entry at its previous priority.
            indices = indices[self._priority_by_index[indices] == priority.value]
            self._priority_by_index[indices] = 0
            dequeued = np.concatenate([dequeued, indices])
        self._count -= len(dequeued)
        return dequeued


@kernel
def _raise_priorities(priority_by_index: NDArray[np.uint8], indices: IndexArray, priority: int) -> tuple[int, int]:
    """Raise `indices` to `priority`, and move those that were lower to the front of `indices`.

    Returns:
        How many were lower, and how many of those were not enqueued.
    """
    promoted_count = added_count = 0
    for index in indices:
        if priority_by_index[index] < priority:
            added_count += priority_by_index[index] == 0
            priority_by_index[index], indices[promoted_count] = priority, index
            promoted_count += 1
    return promoted_count, added_count
