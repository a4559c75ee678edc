"""How often an item is liked together with the user's most recent items."""

import numpy as np

from ..feedback.relevance import RelevanceTransform, compute_signed_preference
from ..numeric.arrays import BoolArray, Float32Array, IndexArray
from ..numeric.jit import kernel
from ..query import Histories
from ..ranking.reasons import Reason
from ..similarity.item_cooccurrence import CooccurrenceView, ItemCooccurrence
from ..state.adjacency import Adjacency, get_last_neighbor_range
from .extractor import IS_COLLABORATIVE, FeatureBatch, FeatureExtractor, ListedItems
from .feature import Feature, Input, Prior

_MAX_HISTORY_LENGTH = 8
_SHARE_SCALE = 30
"""The value is log(1 + _SHARE_SCALE × the item's mean co-occurrence share)."""


class CooccurrenceFeatures(FeatureExtractor):
    """The reason `SIMILAR` is supported if the item is a neighbor of a recent like, which takes two common users."""

    required_components = (ItemCooccurrence,)
    features = (Feature("cooccurrence", "companions", Reason.SIMILAR, Prior(0, 0.4, 0.2), Input.OWN_RATINGS),)

    def extract(self, batch: FeatureBatch, values: Float32Array) -> None:
        view = self.components[ItemCooccurrence].view
        user_ratings, keys = batch.query.get_histories(self.model.store.ratings.by_source)
        transform, share_sums = RelevanceTransform.from_scale(self.model.scale), np.zeros(len(view.shares), np.float32)
        values.fill(1)
        _add_mean_shares(view, user_ratings, transform, keys, batch.candidates.items, share_sums, values[0])
        np.log(values, out=values)
        stamps, is_similar = np.zeros(len(view.shares), np.int32), batch.is_supported[Reason.SIMILAR]
        threshold, items = self.model.positive_threshold, batch.candidates.items
        _mark_similar_items(view, Histories(user_ratings, keys), threshold, items, stamps, is_similar)

    def find_causes(self, batch: FeatureBatch, listed: ListedItems) -> None:
        """The cause is the recent like with the highest co-occurrence share."""
        view, threshold = self.components[ItemCooccurrence].view, self.model.positive_threshold
        histories = batch.query.get_histories(self.model.store.ratings.by_source)
        _find_causes(view, histories, threshold, np.zeros(len(view.shares), np.int32), listed)


@kernel
def _add_mean_shares(
    view: CooccurrenceView,
    user_ratings: Adjacency,
    transform: RelevanceTransform,
    users: IndexArray,
    items: IndexArray,
    share_sums: Float32Array,
    values: Float32Array,
) -> None:
    """`share_sums` is a scratch array of zeros, with one entry for each row of `view.shares`."""
    for row in range(len(users)):
        start, stop = get_last_neighbor_range(user_ratings, np.int64(users[row]), np.int64(_MAX_HISTORY_LENGTH))
        preference_sum = np.float32(0)
        for position in range(start, stop):
            rating = user_ratings.entries[position]
            item_row = view.item_rows[rating.neighbor]
            preference = max(compute_signed_preference(transform, rating.value), 0)
            preference_sum += preference * (item_row > 0)
            neighbors, shares = view.neighbors[item_row], view.shares[item_row]
            for index in range(len(neighbors)):
                share_sums[np.uint32(neighbors[index])] += preference * shares[index]
        for column in range(items.shape[1] if preference_sum else 0):
            if items[row, column] >= 0:
                values[row, column] += _SHARE_SCALE * (share_sums[view.item_rows[items[row, column]]] / preference_sum)
        for position in range(start, stop):
            for neighbor in view.neighbors[view.item_rows[user_ratings.entries[position].neighbor]]:
                share_sums[np.uint32(neighbor)] = 0


@kernel
def _mark_similar_items(
    view: CooccurrenceView,
    histories: Histories,
    positive_threshold: float,
    items: IndexArray,
    stamps: IndexArray,
    is_similar: BoolArray,
) -> None:
    """`stamps` is a scratch array of zeros, with one entry for each row of `view.shares`."""
    for row in range(len(items)):
        key = np.int64(histories.keys[row])
        start, stop = get_last_neighbor_range(histories.ratings, key, np.int64(_MAX_HISTORY_LENGTH))
        for rating in histories.ratings.entries[start:stop]:
            if rating.value >= positive_threshold:
                for neighbor in view.neighbors[view.item_rows[rating.neighbor]]:
                    stamps[np.uint32(neighbor)] = row + 1
        stamps[0] = 0  # the padding, and the row of every item without neighbors
        for column in range(items.shape[1] if stop > start else 0):
            is_similar[row, column] |= stamps[np.uint32(view.item_rows[items[row, column]])] == row + 1


@kernel
def _find_causes(
    view: CooccurrenceView, histories: Histories, positive_threshold: float, slots: IndexArray, listed: ListedItems
) -> None:
    """`slots` is a scratch array of zeros, with one entry for each row of `view.shares`."""
    for row in range(len(listed.items)):
        items, causes, collaborative_count = listed.items[row], listed.causes[row], 0
        for index in range(len(items)):
            collaborative_count += IS_COLLABORATIVE[listed.reasons[row, index]]
        key = np.int64(histories.keys[row] if collaborative_count else -1)
        start, stop = get_last_neighbor_range(histories.ratings, key, np.int64(_MAX_HISTORY_LENGTH))
        likes = histories.ratings.entries[start:stop]
        # A slot holds the share in units of 2⁻²⁰, followed by the offset in `likes`, so that the maximum selects both.
        for offset in range(len(likes)):
            item_row = view.item_rows[likes[offset].neighbor]
            for index in range(view.neighbors.shape[1] if likes[offset].value >= positive_threshold else 0):
                slot = np.int32(view.shares[item_row, index] * 2**20) * _MAX_HISTORY_LENGTH + offset
                neighbor = np.uint32(view.neighbors[item_row, index])
                slots[neighbor] = max(slots[neighbor], slot)
        for index in range(len(items) if len(likes) else 0):
            if IS_COLLABORATIVE[listed.reasons[row, index]] and causes[index] < 0:
                slot = slots[view.item_rows[items[index]]]
                if slot >= _MAX_HISTORY_LENGTH:
                    causes[index] = likes[slot % _MAX_HISTORY_LENGTH].neighbor
        for offset in range(len(likes)):
            for neighbor in view.neighbors[view.item_rows[likes[offset].neighbor]]:
                slots[np.uint32(neighbor)] = 0
