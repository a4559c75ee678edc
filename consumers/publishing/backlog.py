"""The lists that this replica still has to write or delete."""

import math
from collections.abc import Sequence
from time import monotonic
from typing import Protocol

import numpy as np

from ...models.numeric.arrays import BoolArray, IndexArray, ensure_capacity
from ...models.numeric.index_mapping import move_rows
from ...models.state.vocabulary import Vocabulary
from .refresh_queue import RefreshPriority, RefreshQueue

_UNCHECKED, _OWNED, _NOT_OWNED = 0, 1, -1
_OUT_OF_MEMORY_BACKOFF_SECONDS = 1
_MIN_DEFERRED_BATCH_SIZE = 32


class ListOwnership(Protocol):
    """One of `count` disjoint subsets of the ids. Items and categories are divided by the same rule as users."""

    @property
    def count(self) -> int: ...
    def owns_user(self, list_id: str, /) -> bool: ...


class PublishBacklog:
    """Filled by `ListInvalidator` and `KeyReconciler`, and drained by `RecommendationPublisher`."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        """The ids of the current list indices."""
        self._ownership_by_index = np.zeros(0, np.int8)
        self._retry_list_ids: list[str] = []
        self._deferred_queue = RefreshQueue()
        self._deferred_at, self._deferred_batch_size = -math.inf, _MIN_DEFERRED_BATCH_SIZE
        self.assignment: ListOwnership | None = None
        self.refresh_queue = RefreshQueue()
        """The lists that must be ranked."""
        self.patch_queue = RefreshQueue()
        """The lists from which a withdrawn item must be removed before there is time to rank them."""
        self.pending_deletions: set[str] = set()
        """The ids whose keys must be deleted, unless they are known by then."""

    @property
    def has_ready_work(self) -> bool:
        """Whether there is work other than retries, which wait for their interval."""
        return bool(self.refresh_queue or self.patch_queue or self.pending_deletions)

    @property
    def deferred_count(self) -> int:
        """The number of new lists that wait for free memory in Redis."""
        return len(self._deferred_queue)

    @property
    def pending_count(self) -> int:
        queued_count = len(self.refresh_queue) + len(self.patch_queue) + len(self._deferred_queue)
        return queued_count + len(self.pending_deletions) + len(self._retry_list_ids)

    def assign(self, assignment: ListOwnership | None) -> None:
        """Switch to `assignment`, and drop the lists that were enqueued under the previous one."""
        self.assignment, self.refresh_queue, self.patch_queue = assignment, RefreshQueue(), RefreshQueue()
        self._deferred_queue = RefreshQueue()
        self._ownership_by_index[:] = _UNCHECKED

    def reindex(self, vocabulary: Vocabulary, new_indices: IndexArray, expired_indices: IndexArray) -> None:
        """Switch to the `vocabulary` of a compacted store, and schedule the deletion of `expired_indices`.

        Those are old indices. A replica without an assignment leaves them to the owners, or to its next orphan scan.
        """
        if self.assignment is not None:
            self.pending_deletions.update(self.get_ids(self._select_owned(expired_indices)))
        ownership = np.full(len(vocabulary), _UNCHECKED, np.int8)
        move_rows(self._ownership_by_index, new_indices, ownership)
        self.vocabulary, self._ownership_by_index = vocabulary, ownership
        for queue in (self.refresh_queue, self.patch_queue, self._deferred_queue):
            queue.reindex(new_indices)

    def get_ids(self, indices: IndexArray) -> list[str]:
        """Return the ids of `indices`, omitting those of erased users."""
        ids = self.vocabulary.ids
        return [list_id for index in indices.tolist() if (list_id := ids[index]) is not None]

    def enqueue(self, indices: IndexArray, priority: RefreshPriority) -> None:
        """Enqueue those of `indices` that belong to `assignment`."""
        if self.assignment is not None and len(indices):
            self.refresh_queue.enqueue(self._select_owned(indices), priority)

    def schedule_retry(self, list_ids: Sequence[str]) -> None:
        """Keep `list_ids`, whose write or deletion was rejected, until `enqueue_retries`."""
        self._retry_list_ids += list_ids

    def defer(self, indices: IndexArray) -> None:
        """Keep `indices`, whose lists Redis rejected for lack of memory, until `enqueue_retries`."""
        self._deferred_queue.enqueue(indices)
        self._deferred_at, self._deferred_batch_size = monotonic(), _MIN_DEFERRED_BATCH_SIZE

    def enqueue_retries(self) -> None:
        """Enqueue the known ids that were passed to `schedule_retry`, and schedule the others for deletion.

        Deferred lists return in batches that double until the next rejection, so a full Redis costs little ranking.
        """
        if self._deferred_queue and monotonic() - self._deferred_at > _OUT_OF_MEMORY_BACKOFF_SECONDS:
            self.enqueue(self._deferred_queue.dequeue(self._deferred_batch_size), RefreshPriority.FULL_REFRESH)
            self._deferred_batch_size *= 2
        list_ids, self._retry_list_ids = self._retry_list_ids, []
        indices = self.vocabulary.find_indices(list_ids)
        self.pending_deletions.update(list_ids[position] for position in np.flatnonzero(indices < 0).tolist())
        self.enqueue(indices[indices >= 0], RefreshPriority.RETRY)

    def is_owned(self, indices: IndexArray) -> BoolArray:
        """Return whether each of `indices` belongs to `assignment`."""
        assignment = self.assignment
        if assignment is None or assignment.count == 1:
            return np.full(len(indices), assignment is not None)
        list_ids = self.vocabulary.ids
        self._ownership_by_index = ownership = ensure_capacity(self._ownership_by_index, len(list_ids))
        unchecked_indices = indices[ownership[indices] == _UNCHECKED]
        ownership[unchecked_indices] = [
            _UNCHECKED
            if (list_id := list_ids[index]) is None
            else _OWNED
            if assignment.owns_user(list_id)
            else _NOT_OWNED
            for index in unchecked_indices.tolist()
        ]
        is_owned: BoolArray = ownership[indices] == _OWNED
        return is_owned

    def _select_owned(self, indices: IndexArray) -> IndexArray:
        return indices if self.assignment and self.assignment.count == 1 else indices[self.is_owned(indices)]
