"""A user's most recent items, weighted by recency and preference."""

from typing import NamedTuple

import numpy as np

from ..numeric.arrays import Float32Array, IndexArray, TimestampArray
from ..numeric.jit import kernel
from ..numeric.ragged_array import RaggedView
from ..query import NO_SEEDS
from ..state.adjacency import get_last_neighbor_range
from ..state.edge_table import EdgeTableView, find_edge_row
from .relevance import RelevanceTransform, compute_relevance

MAX_RECENT_ITEMS = 8
_MAX_ITEMS_SCANNED = 24
"""An adjacency list is in order of first occurrence, so this many of its last entries are sorted by timestamp."""
_RECENCY_DECAY = 0.7
_SEED_TIMESTAMP = np.iinfo(np.int64).max


class RecentItems(NamedTuple):
    """Both arrays have the shape (users, MAX_RECENT_ITEMS), newest first."""

    items: IndexArray  # padded with -1
    weights: Float32Array  # each row sums to 1, or to 0 if the user likes none of the items


def get_recent_items(
    ratings: EdgeTableView, scale: tuple[float, float], users: IndexArray, seeds: RaggedView = NO_SEEDS
) -> RecentItems:
    """Return the recent items of `users`. The corresponding `seeds` are newer than any rating."""
    shape = len(users), MAX_RECENT_ITEMS
    recent = RecentItems(np.full(shape, -1, np.int32), np.zeros(shape, np.float32))
    timestamps = np.empty(MAX_RECENT_ITEMS, np.int64)
    _find_recent_items(ratings, RelevanceTransform.from_scale(scale), users, seeds, timestamps, recent)
    return recent


@kernel
def _find_recent_items(
    ratings: EdgeTableView,
    transform: RelevanceTransform,
    users: IndexArray,
    seeds: RaggedView,
    timestamps: TimestampArray,
    recent: RecentItems,
) -> None:
    for row in range(len(users)):
        items, weights = recent.items[row], recent.weights[row]
        count = seed_count = min(seeds.size[row], MAX_RECENT_ITEMS) if len(seeds.size) else 0
        for index in range(seed_count):
            items[index] = seeds.values[seeds.start[row] + seeds.size[row] - 1 - index]
            weights[index], timestamps[index] = 1, _SEED_TIMESTAMP
        start, stop = get_last_neighbor_range(ratings.by_source, np.int64(users[row]), np.int64(_MAX_ITEMS_SCANNED))
        for position in range(stop - 1, start - 1, -1):
            entry = ratings.by_source.entries[position]
            relevance = compute_relevance(transform, entry.value) * np.float32(entry.neighbor not in items[:seed_count])
            ts, index = ratings.rows.ts[find_edge_row(ratings, users[row], entry.neighbor)], count
            while relevance > 0 and index and ts > timestamps[index - 1]:
                index -= 1
            if relevance > 0 and index < MAX_RECENT_ITEMS:
                count = min(count + 1, MAX_RECENT_ITEMS)
                for moved in range(count - 1, index, -1):
                    items[moved], weights[moved] = items[moved - 1], weights[moved - 1]
                    timestamps[moved] = timestamps[moved - 1]
                # The fourth power makes a purchase count about 2.5 times as much as a view.
                items[index], weights[index], timestamps[index] = entry.neighbor, relevance**4, ts
        total = 0.0
        for index in range(count):
            weights[index] *= _RECENCY_DECAY**index
            total += weights[index]
        for index in range(count):
            weights[index] /= total
