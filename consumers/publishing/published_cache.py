"""This replica's record of each list in Redis, with which it skips unchanged writes."""

import numpy as np

from ...models.numeric.arrays import BoolArray, IndexArray, TimestampArray, ensure_capacity, reserve_capacity
from ...models.numeric.index_mapping import move_rows
from ...models.numeric.item_masks import NO_MASKS
from ...models.numeric.jit import kernel
from ...models.ranking.ranked_lists import NO_CAUSE, RankedLists

# Values of `event_times` that are not timestamps.
_UNKNOWN, _DELETED = -1, -2
_EXPIRED_ITEM = -2
"""Differs from every item and from the padding, so that a list with an expired item is written again."""
_REINDEX_BLOCK_SIZE = 2048
"""In lists. Temporary arrays of this size stay in the CPU cache."""


class PublishedListCache:
    """Stores the items, reasons and causes of lists with up to `top_k` entries, by list index."""

    def __init__(self, top_k: int) -> None:
        self._items = np.zeros((0, top_k), np.int32)
        self._causes = np.zeros((0, top_k), np.int32)
        self._reasons = np.zeros((0, top_k), np.uint8)
        self.event_times: TimestampArray = np.zeros(0, np.int64)
        """Each list's `as_of` in milliseconds. Negative if the key is deleted or its contents are unknown."""

    @property
    def items(self) -> IndexArray:
        """Shape (lists, top_k), padded with -1. A row is valid only if its event time is not negative."""
        return self._items

    def reserve(self, list_count: int) -> None:
        self._items = reserve_capacity(self._items, list_count)
        self._causes = reserve_capacity(self._causes, list_count)
        self._reasons = reserve_capacity(self._reasons, list_count)
        self.event_times = ensure_capacity(self.event_times, list_count, _UNKNOWN)

    def reindex(self, new_indices: IndexArray, new_items: IndexArray) -> None:
        """Follow a compaction. The arguments give the new index for each old one, or -1."""
        items, causes, reasons, event_times = self._items, self._causes, self._reasons, self.event_times
        self._items, self._causes, self._reasons, self.event_times = items[:0], causes[:0], reasons[:0], event_times[:0]
        self.reserve(new_indices.max(initial=0) + 1)
        # The last two elements serve the indices `_EXPIRED_ITEM` and -1.
        item_lookup = np.append(
            np.where(new_items < 0, _EXPIRED_ITEM, new_items), np.array([_EXPIRED_ITEM, -1], np.int32)
        )
        for start in range(0, len(new_indices), _REINDEX_BLOCK_SIZE):
            block = slice(start, min(start + _REINDEX_BLOCK_SIZE, len(new_indices)))
            move_rows(item_lookup.take(items[block]), new_indices[block], self._items)
            move_rows(item_lookup.take(causes[block]), new_indices[block], self._causes)
            move_rows(reasons[block], new_indices[block], self._reasons)
        move_rows(event_times, new_indices, self.event_times)

    def find_changed(self, lists: RankedLists, event_times: TimestampArray) -> BoolArray:
        """Return whether each of `lists` differs from the published one in any stored field."""
        indices = lists.users
        is_entry_changed = (self._items[indices] != lists.items) | (self._reasons[indices] != lists.reasons)
        is_entry_changed |= self._causes[indices] != lists.causes
        is_changed: BoolArray = is_entry_changed.any(axis=1) | (self.event_times[indices] != event_times)
        return is_changed

    def record_written(self, lists: RankedLists, event_times: TimestampArray) -> None:
        self._items[lists.users] = lists.items
        self._causes[lists.users] = lists.causes
        self._reasons[lists.users] = lists.reasons
        self.event_times[lists.users] = event_times

    def record_deleted(self, indices: IndexArray) -> None:
        self.event_times[indices], self._items[indices] = _DELETED, -1

    def invalidate(self, indices: IndexArray | slice = slice(None)) -> None:
        """Forget the lists of `indices`, by default of all, so that their next write or deletion is not skipped."""
        self.event_times[indices] = _UNKNOWN

    def is_known(self, indices: IndexArray) -> BoolArray:
        """Return whether each of `indices` was written or deleted since it was last invalidated."""
        is_known: BoolArray = self.event_times[indices] != _UNKNOWN
        return is_known

    def exclude_deleted(self, indices: IndexArray) -> IndexArray:
        """Return those of `indices` that may still have a key."""
        return indices[self.event_times[indices] != _DELETED]

    def get_published_indices(self, start: int, stop: int) -> IndexArray:
        """Return the indices in `range(start, stop)` whose list was written."""
        return (start + np.flatnonzero(self.event_times[start:stop] >= 0)).astype(np.int32)

    def find_lists_with_unavailable_items(self, is_available: BoolArray) -> IndexArray:
        """Return the indices of the lists that contain or name an item for which `is_available` is false."""
        has_unavailable_item = np.zeros(len(self.event_times), np.bool_)
        for items in (self._items, self._causes):
            _flag_unavailable_items(items, self.event_times, is_available, has_unavailable_item)
        return np.flatnonzero(has_unavailable_item).astype(np.int32)

    def get_available_lists(self, indices: IndexArray, is_available: BoolArray) -> RankedLists:
        """Return the lists of `indices` without unavailable items. Scores are not cached, so they count down."""
        indices = indices[self.event_times[indices] >= 0]
        items, top_k = self._items[indices], self._items.shape[1]
        is_retained = (items >= 0) & is_available[items]
        order = np.argsort(~is_retained, axis=1, kind="stable")
        items = np.take_along_axis(np.where(is_retained, items, np.int32(-1)), order, 1)
        reasons = np.take_along_axis(self._reasons[indices], order, 1)
        scores = np.tile(np.arange(top_k, 0, -1, dtype=np.float32), (len(indices), 1))
        causes = self._causes[indices]
        causes = np.take_along_axis(
            np.where(is_retained & (causes >= 0) & is_available[causes], causes, np.int32(NO_CAUSE)), order, 1
        )
        return RankedLists(indices, is_retained.sum(axis=1, dtype=np.int32), items, scores, reasons, causes, NO_MASKS)


@kernel
def _flag_unavailable_items(
    items: IndexArray, event_times: TimestampArray, is_available: BoolArray, has_unavailable_item: BoolArray
) -> None:
    for index in range(len(has_unavailable_item)):
        if event_times[index] >= 0:
            for rank in range(items.shape[1]):
                has_unavailable_item[index] |= items[index, rank] >= 0 and not is_available[items[index, rank]]
