"""User-based collaborative filtering.

S(a, v) is the cosine similarity of two whole rating rows, and r′(a, i) = Σ S(a, v)·r(v, i) / Σ |S(a, v)| over the
neighbors v who rated i.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..model import Model
from ..numeric.arrays import Float32Array, IndexArray, StateDict
from ..numeric.jit import kernel
from ..numeric.simd import prefetch
from ..numeric.sparse_accumulator import SparseAccumulator, clear_accumulator, find_index, get_or_insert
from ..numeric.top_k import mask_top_k
from ..ranking.ranked_lists import RankedLists, insert_item, qualifies_for_top_k
from ..ranking.reasons import Reason
from ..ranking.shrinkage import apply_support_shrinkage
from ..retrieval.eligibility import EligibilityFilter, is_eligible
from ..similarity.rating_neighbors import RatingNorms, find_cosine_neighbors
from ..state.adjacency import get_last_neighbor_range
from ..state.edge_table import EdgeTableView
from ..state.store import ChangeSet
from .base import Recommender

MAX_RATER_COUNT = 2048
"""The number of co-raters that are compared with a user."""
SUPPORT_FLOOR_FRACTION = 0.25
"""The support floor, as a fraction of Σ |S| over all neighbors."""
_MAX_HISTORY_LENGTH = 64
"""The number of latest ratings that are read of the user, and of each neighbor."""
_NEIGHBOR_COUNT = 64
_WEIGHTED_RATING_SUM, _WEIGHT_SUM = range(2)


class _Workspace(NamedTuple):
    squared_norms: NDArray[np.float64]
    co_raters: SparseAccumulator
    neighbor_indices: IndexArray  # the indices in `co_raters` of the most similar ones
    candidates: SparseAccumulator  # by item: Σ S·r, and Σ |S|


class UserCFRecommender(Recommender):
    """The strategy `user-cf`."""

    def __init__(self, model: Model, state: StateDict | None = None) -> None:
        super().__init__(model)
        self._norms = RatingNorms(model.store.ratings)
        self._co_raters = SparseAccumulator.empty(MAX_RATER_COUNT)
        self._candidates = SparseAccumulator.empty(_NEIGHBOR_COUNT * _MAX_HISTORY_LENGTH, 2)

    def apply_changes(self, change_set: ChangeSet) -> None:
        self._norms.apply_changes(change_set.ratings)

    def rank(self, lists: RankedLists) -> None:
        floor_fraction = SUPPORT_FLOOR_FRACTION * self.model.settings.support_floor
        model, workspace = self.model, self._get_workspace()
        _rank_items(
            lists, model.store.ratings.view, model.eligibility, workspace, float(model.scale[0]), floor_fraction
        )

    def score_items(self, user: int, items: IndexArray) -> Float32Array:
        """Return r′ without shrinkage. Items that no neighbor rated score below the scale, in order of popularity."""
        (low, high), rating_counts = self.model.scale, self.model.item_statistics.rating_counts[items]
        scores = (np.minimum(low, -high) - (high - low) / (1 + rating_counts)).astype(np.float32)
        _predict_ratings(self.model.store.ratings.view, self._get_workspace(), user, items, scores)
        return scores

    def _get_workspace(self) -> _Workspace:
        neighbor_indices = np.empty(_NEIGHBOR_COUNT + 1, np.int32)
        return _Workspace(self._norms.squared_norms, self._co_raters, neighbor_indices, self._candidates)


@kernel
def _accumulate_candidates(ratings: EdgeTableView, workspace: _Workspace, user: int) -> float:
    """Fill `workspace.candidates` with the items that the neighbors of `user` rated. Return their Σ |S|."""
    co_raters, candidates, entries = workspace.co_raters, workspace.candidates, ratings.by_source.entries
    history_length = np.int64(_MAX_HISTORY_LENGTH)
    find_cosine_neighbors(ratings, workspace.squared_norms, user, history_length, np.int64(MAX_RATER_COUNT), co_raters)
    mask_top_k(co_raters.sums[0, : co_raters.size[0]], np.int64(_NEIGHBOR_COUNT))
    neighbor_count = 0
    for index in range(co_raters.size[0]):
        workspace.neighbor_indices[neighbor_count] = index
        neighbor_count += co_raters.sums[0, index] != 0
    neighbor_indices = workspace.neighbor_indices[:neighbor_count]
    for index in neighbor_indices:  # so that the cache misses of the neighbors' ratings overlap
        start, _ = get_last_neighbor_range(ratings.by_source, np.int64(co_raters.keys[index]), history_length)
        prefetch(entries[:, None], start)
    total_weight = 0.0
    for index in neighbor_indices:
        similarity = co_raters.sums[0, index]
        total_weight += abs(similarity)
        start, stop = get_last_neighbor_range(ratings.by_source, np.int64(co_raters.keys[index]), history_length)
        for entry_index in range(start, stop):
            candidate = get_or_insert(candidates, np.int64(entries[entry_index].neighbor))
            candidates.sums[_WEIGHTED_RATING_SUM, candidate] += similarity * entries[entry_index].value
            candidates.sums[_WEIGHT_SUM, candidate] += abs(similarity)
    clear_accumulator(co_raters)
    return total_weight


@kernel
def _predict_ratings(
    ratings: EdgeTableView, workspace: _Workspace, user: int, items: IndexArray, scores: Float32Array
) -> None:
    """Write r′ to `scores` for those `items` that a neighbor of `user` rated."""
    candidates = workspace.candidates
    _accumulate_candidates(ratings, workspace, user)
    for index in range(len(items)):
        candidate = find_index(candidates, np.int64(items[index]))
        if candidate >= 0:
            scores[index] = candidates.sums[_WEIGHTED_RATING_SUM, candidate] / candidates.sums[_WEIGHT_SUM, candidate]
    clear_accumulator(candidates)


@kernel
def _rank_items(
    lists: RankedLists,
    ratings: EdgeTableView,
    eligibility: EligibilityFilter,
    workspace: _Workspace,
    min_rating: float,
    floor_fraction: float,
) -> None:
    candidates = workspace.candidates
    for row in range(len(lists.users)):
        user = np.int64(lists.users[row])
        support_floor = floor_fraction * _accumulate_candidates(ratings, workspace, user)
        for candidate in range(candidates.size[0]):
            item, support = np.int64(candidates.keys[candidate]), np.float64(candidates.sums[_WEIGHT_SUM, candidate])
            prediction = candidates.sums[_WEIGHTED_RATING_SUM, candidate] / support
            score = np.float32(apply_support_shrinkage(prediction, min_rating, support, support_floor))
            if qualifies_for_top_k(lists, row, item, score) and is_eligible(eligibility, user, item):
                insert_item(lists, row, item, score, Reason.NEIGHBORS.value)
        clear_accumulator(candidates)
