"""For each frequently rated item, the other items that its positive raters liked most.

A user has only a few dozen neighbors. Where each of them has rated a handful of items, that is too little evidence.
"""

from typing import NamedTuple

import numpy as np

from ..component import Component, TrainingData
from ..feedback.relevance import get_positive_threshold
from ..feedback.timestamps import compute_occurrence_index
from ..model import Model
from ..numeric.arrays import Float32Array, IndexArray, StateDict, ensure_capacity
from ..numeric.index_mapping import IndexMapping
from ..numeric.jit import kernel
from ..numeric.ragged_array import RaggedView
from ..numeric.top_k import mask_top_k
from ..query import Query
from .item_rows import assign_item_rows

NEIGHBOR_COUNT = 32
_MAX_USERS_PER_ITEM, _MAX_ITEMS_PER_USER = 1024, 32
"""Only this many of the most recent likes are read."""
_LENGTH_DAMPING = 5
_MAX_USER_WEIGHT = np.float32(1.001 / np.sqrt(2 + _LENGTH_DAMPING))
"""The most that one user adds to a pair. It is subtracted from each pair, so that none discloses one user's likes."""
_SMOOTHING_LIKES = 10
"""Added to the denominator of the shares, so that a few likes do not produce large ones."""


class CooccurrenceView(NamedTuple):
    item_rows: IndexArray  # (items,): see `assign_item_rows`
    neighbors: IndexArray  # (rows, NEIGHBOR_COUNT): other rows, padded with 0
    shares: Float32Array  # (rows, NEIGHBOR_COUNT): each one's share of the other likes of the item's positive raters


class ItemCooccurrence(Component):
    """`view` changes only by training, and covers every item after `prepare_query`."""

    name = "cooccurrence"
    trained_keys = "item_rows", "neighbors", "shares"

    def __init__(self, model: Model, state: StateDict) -> None:
        super().__init__(model, state)
        self._state = state
        self.view = CooccurrenceView(state["item_rows"], state["neighbors"], state["shares"])

    @classmethod
    def fit(cls, data: TrainingData) -> StateDict:
        ratings = data.sample.ratings
        item_rows, selected = assign_item_rows(np.bincount(ratings.target, minlength=data.item_count))
        rows = item_rows[ratings.target]
        is_counted = (rows > 0) & (ratings.value >= get_positive_threshold(data.scale))
        neighbors, shares = compute_cooccurrence(ratings.source[is_counted], rows[is_counted], len(selected) + 1)
        return {"item_rows": item_rows, "neighbors": neighbors, "shares": shares}

    @classmethod
    def reindex_state(cls, state: StateDict, users: IndexMapping, items: IndexMapping) -> StateDict:
        return state | {"item_rows": items.take_rows(state["item_rows"])}

    def prepare_query(self, query: Query) -> None:
        if (item_count := len(self.model.store.items)) > len(self.view.item_rows):
            self.view = self.view._replace(item_rows=ensure_capacity(self.view.item_rows, item_count))

    def get_state(self) -> StateDict:
        return self._state


class _Workspace(NamedTuple):
    weight_sums: Float32Array  # by item
    found_items: IndexArray
    found_weights: Float32Array  # parallel to `found_items`


def compute_cooccurrence(users: IndexArray, items: IndexArray, item_count: int) -> tuple[IndexArray, Float32Array]:
    """Return `CooccurrenceView.neighbors` and `.shares` for the likes (`users[n]`, `items[n]`), oldest first."""
    neighbors = np.zeros((item_count, NEIGHBOR_COUNT), np.int32)
    shares = np.zeros((item_count, NEIGHBOR_COUNT), np.float32)
    workspace = _Workspace(
        np.zeros(item_count, np.float32), np.zeros(item_count + 1, np.int32), np.zeros(item_count, np.float32)
    )
    item_users = _group_last_values(items, users, _MAX_USERS_PER_ITEM)
    user_items = _group_last_values(users, items, _MAX_ITEMS_PER_USER)
    _write_neighbors(item_users, user_items, workspace, neighbors, shares)
    return neighbors, shares


def _group_last_values(keys: IndexArray, values: IndexArray, max_count: int) -> RaggedView:
    """Return the last `max_count` values of each key."""
    sizes = np.bincount(keys).astype(np.int32)
    rows = RaggedView.from_sizes(sizes, np.empty_like(values))
    rows.values[rows.start[keys] + compute_occurrence_index(keys)] = values
    return RaggedView(rows.start + np.maximum(sizes - max_count, 0), np.minimum(sizes, max_count), rows.values)


@kernel
def _write_neighbors(
    item_users: RaggedView, user_items: RaggedView, workspace: _Workspace, neighbors: IndexArray, shares: Float32Array
) -> None:
    weight_sums, found_items, found_weights = workspace
    for item in range(len(item_users.size)):
        found_count = 0
        for user in item_users.values[item_users.start[item] : item_users.start[item] + item_users.size[item]]:
            start, size = user_items.start[user], int(user_items.size[user])
            user_weight = np.float32(1) / np.sqrt(np.float32(max(size, 2) + _LENGTH_DAMPING))
            for other in user_items.values[start : start + size]:
                found_items[found_count] = other  # kept only if it is new, without an unpredictable branch
                found_count += weight_sums[np.uint32(other)] == 0
                weight_sums[np.uint32(other)] += user_weight
        weight_sums[item], total_weight = 0, np.float32(_SMOOTHING_LIKES)
        for index in range(found_count):
            weight_sum, weight_sums[found_items[index]] = weight_sums[found_items[index]], 0
            total_weight += weight_sum
            found_weights[index] = max(weight_sum - _MAX_USER_WEIGHT, 0)
        mask_top_k(found_weights[:found_count], NEIGHBOR_COUNT)
        column = 0
        for index in range(found_count):
            if found_weights[index]:
                neighbors[item, column], shares[item, column] = found_items[index], found_weights[index] / total_weight
                column += 1
