"""Appends seed items to copies of the users' histories, so that every stage treats them as just liked."""

import numpy as np

from ..numeric.arrays import IndexArray
from ..numeric.jit import kernel
from ..numeric.ragged_array import RaggedView
from ..query import Histories, Query
from ..state.adjacency import Adjacency, get_last_neighbor_range
from ..state.edge_table import EdgeTableView
from .recent_items import RecentItems, get_recent_items

_MAX_HISTORY_LENGTH = 512
"""No stage reads more of a user's latest ratings."""


def add_seeds(query: Query, seeds: RaggedView, user_ratings: Adjacency, like_rating: float) -> Query:
    """Return `query` with `seeds`, which are distinct within each list, and which replace ratings of the same items."""
    is_known, sizes = query.users >= 0, seeds.size.copy()
    sizes[is_known] += np.minimum(user_ratings.degrees[query.users[is_known]], _MAX_HISTORY_LENGTH)
    histories = Adjacency.from_capacities(sizes)
    _copy_histories(user_ratings, query.users, seeds, np.float32(like_rating), histories)
    return query._replace(seeds=seeds, seeded_histories=Histories(histories, np.arange(len(sizes), dtype=np.int32)))


def get_seed_items(query: Query, ratings: EdgeTableView) -> RecentItems:
    """Return the latest seeds of each list, without its user's ratings."""
    return get_recent_items(ratings, (0.0, 1.0), np.full_like(query.users, -1), query.seeds)


@kernel
def _copy_histories(
    user_ratings: Adjacency, users: IndexArray, seeds: RaggedView, like_rating: np.float32, histories: Adjacency
) -> None:
    for row in range(len(users)):
        span, seed_items = histories.spans[row], seeds.values[seeds.start[row] : seeds.start[row] + seeds.size[row]]
        start, stop = get_last_neighbor_range(user_ratings, np.int64(users[row]), np.int64(_MAX_HISTORY_LENGTH))
        for position in range(start, stop):
            if user_ratings.entries[position].neighbor not in seed_items:
                histories.entries[span.start + span.size] = user_ratings.entries[position]
                span.size += 1
        for item in seed_items:
            entry = histories.entries[span.start + span.size]
            entry.neighbor, entry.value = item, like_rating
            span.size += 1
