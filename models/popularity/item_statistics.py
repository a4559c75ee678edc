"""Per-item rating counts, like counts and availability, updated with each change to the stored events."""

import numpy as np
from numpy.typing import NDArray

from ..numeric.arrays import BoolArray, Float32Array, IndexArray, ensure_capacity
from ..numeric.jit import kernel
from ..numeric.top_k import TopKCache
from ..state.store import ChangeSet, StateStore
from .decayed_counts import EARLY_LIKES, LIKES, RATINGS

PRUNED_COLUMNS = [RATINGS, LIKES, EARLY_LIKES]
"""The columns of the decayed counts that `StateStore.pruned_counts` has. None of them decays."""
_POPULAR_ITEM_COUNT = 256


class ItemStatistics:
    """Exact functions of `store`. The arrays are indexed by item, and may be longer than the item count.

    Args:
        store: The stored events.
        positive_threshold: The lowest rating that counts as a like.
        top_k: The length of a list.
    """

    def __init__(self, store: StateStore, positive_threshold: float, top_k: int) -> None:
        self._store, self._positive_threshold = store, positive_threshold
        ratings, item_count = store.ratings.columns, len(store.items)
        is_positive = ratings.value >= np.float64(positive_threshold)
        self.like_counts: IndexArray = np.bincount(ratings.target[is_positive], minlength=item_count).astype(np.int32)
        self.is_available: BoolArray = store.is_available(np.arange(item_count, dtype=np.int32))
        self._popular_items = TopKCache(_POPULAR_ITEM_COUNT + top_k)
        self._pruned_rating_counts: IndexArray | None = None
        if store.pruned_counts is not None:
            pruned_counts = ensure_capacity(store.pruned_counts[:, 0].round().astype(np.int32), item_count)
            self._pruned_rating_counts = pruned_counts
            self._total_rating_counts = pruned_counts[:item_count] + store.ratings.by_target.degrees[:item_count]

    @property
    def rating_counts(self) -> IndexArray:
        """The number of users who rated each item. On a shard it includes the ratings that were pruned."""
        return (
            self._store.ratings.by_target.degrees if self._pruned_rating_counts is None else self._total_rating_counts
        )

    def get_popular_items(self) -> IndexArray:
        """Return up to `_POPULAR_ITEM_COUNT + top_k` available items, in descending order of rating count."""
        return self._popular_items.get_top_items(self.get_popularity, len(self._store.items))

    def get_popularity(self, items: IndexArray) -> NDArray[np.float64]:
        """Return the rating count of each of `items`, or -inf for an unavailable item."""
        return np.where(self.is_available[items], self.rating_counts[items], -np.inf)

    def apply_changes(self, change_set: ChangeSet) -> None:
        """Update the statistics after `change_set` was applied to the store."""
        item_count, ratings = len(self._store.items), change_set.ratings
        self.like_counts = ensure_capacity(self.like_counts, item_count)
        self.is_available = ensure_capacity(self.is_available, item_count)
        if self._pruned_rating_counts is not None:
            self._pruned_rating_counts = pruned_counts = ensure_capacity(self._pruned_rating_counts, item_count)
            self._total_rating_counts = totals = ensure_capacity(self._total_rating_counts, item_count)
            totals[ratings.target] = (
                pruned_counts[ratings.target] + self._store.ratings.by_target.degrees[ratings.target]
            )
        may_change_availability = ~self.is_available.take(ratings.target) | np.isnan(ratings.new)
        if len(items := np.concatenate([ratings.target[may_change_availability], change_set.updated_items])):
            self.is_available[items] = self._store.is_available(items)
        for items in (ratings.target, change_set.updated_items):
            if len(items):
                self._popular_items.invalidate_items(items)
        if len(ratings.row):
            _update_like_counts(self.like_counts, ratings.target, ratings.old, ratings.new, self._positive_threshold)


@kernel
def _update_like_counts(
    like_counts: IndexArray, items: IndexArray, old_values: Float32Array, new_values: Float32Array, threshold: float
) -> None:
    for index in range(len(items)):
        like_counts[items[index]] += np.int32(new_values[index] >= threshold) - np.int32(old_values[index] >= threshold)
