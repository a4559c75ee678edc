"""Finds users with similar ratings through the raters of each item, without a users × users matrix."""

import numpy as np
from numpy.typing import NDArray

from ..numeric.arrays import Float32Array, IndexArray, ensure_capacity
from ..numeric.jit import kernel
from ..numeric.simd import prefetch
from ..numeric.sparse_accumulator import SparseAccumulator, get_or_insert
from ..state.adjacency import get_last_neighbor_range
from ..state.edge_table import EdgeChanges, EdgeTable, EdgeTableView


class RatingNorms:
    """Maintains `squared_norms`, each user's Σ r² over `ratings`."""

    def __init__(self, ratings: EdgeTable) -> None:
        self._ratings = ratings
        self.squared_norms: NDArray[np.float64] = np.zeros(len(ratings.by_source.degrees))
        columns = ratings.columns
        _add_squares(self.squared_norms, columns.source, columns.value, 1.0)

    def apply_changes(self, changes: EdgeChanges) -> None:
        """Update the norms after `changes` were applied to the table."""
        rating_counts = self._ratings.by_source.degrees
        self.squared_norms = ensure_capacity(self.squared_norms, len(rating_counts))
        _add_squares(self.squared_norms, changes.source, changes.new, 1.0)
        _add_squares(self.squared_norms, changes.source, changes.old, -1.0)
        # No rounding error may remain of an erased user.
        self.squared_norms[changes.source[rating_counts[changes.source] == 0]] = 0


@kernel
def _add_squares(squared_norms: NDArray[np.float64], users: IndexArray, values: Float32Array, sign: float) -> None:
    for index in range(len(users)):
        if not np.isnan(values[index]):
            squared_norms[users[index]] += sign * np.float64(values[index]) ** 2


@kernel
def find_cosine_neighbors(
    ratings: EdgeTableView,
    squared_norms: NDArray[np.float64],
    user: int,
    max_item_count: int,
    max_rater_count: int,
    neighbors: SparseAccumulator,
) -> None:
    """Find the users who rated the same items as `user`.

    Args:
        ratings: The rating table.
        squared_norms: The array of `RatingNorms`.
        user: The user whose neighbors are searched.
        max_item_count: How many of the user's latest ratings to read.
        max_rater_count: How many raters to read in total. Each item contributes an equal number of its latest ones.
        neighbors: Empty. Receives the users, with the cosine similarity of their rating rows in column 0.
    """
    history, raters = ratings.by_source.entries, ratings.by_target.entries
    history_start, history_stop = get_last_neighbor_range(ratings.by_source, user, max_item_count)
    for history_index in range(history_start, history_stop):
        item, quota = np.int64(history[history_index].neighbor), max_rater_count // (history_stop - history_start)
        start, stop = get_last_neighbor_range(ratings.by_target, item, quota)
        for rater_index in range(start, stop):  # with many users, cache misses are most of the cost
            prefetch(squared_norms[:, None], np.int64(raters[rater_index].neighbor))
        for rater_index in range(start, stop):
            rater = np.int64(raters[rater_index].neighbor)
            index = get_or_insert(neighbors, rater) if rater != user else -1
            if index >= 0:
                neighbors.sums[0, index] += history[history_index].value * raters[rater_index].value
    for index in range(neighbors.size[0]):
        norm_product = squared_norms[user] * squared_norms[neighbors.keys[index]]
        neighbors.sums[0, index] = neighbors.sums[0, index] / np.sqrt(norm_product) if norm_product > 0 else 0.0
