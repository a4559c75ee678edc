"""Taxonomy-based recommendation (Weng and others, after Ziegler), which compares users and items by category vector.

w(b) = (1 + |paths of b|) · c(user, b) · Σ c(user, v) / (|A| + 1), over the set A of neighbors v who rated item b
"""

from typing import NamedTuple

import numpy as np

from ..features.categories import find_category_causes
from ..features.extractor import ListedItems
from ..model import Model
from ..numeric.arrays import Float32Array, IndexArray, StateDict
from ..numeric.item_masks import is_allowed
from ..numeric.jit import kernel
from ..numeric.ragged_array import RaggedView
from ..numeric.sparse_accumulator import SparseAccumulator, clear_accumulator, find_index, get_or_insert
from ..query import Histories
from ..ranking.ranked_lists import RankedLists, append_fallback_items, insert_item, qualifies_for_top_k
from ..ranking.reasons import Reason
from ..retrieval.eligibility import EligibilityFilter, is_eligible
from ..similarity.category_index import TOP_ITEMS_PER_CATEGORY, CategoryIndex
from ..similarity.category_vectors import (
    CategoryIndexView,
    CategoryVector,
    add_interests,
    build_user_vector,
    clear_vector,
    correlate_vectors,
    correlate_with_item,
    count_paths,
    dot_with_item,
    get_inverse_norm,
)
from ..state.adjacency import Adjacency, get_last_neighbor_range
from ..state.store import ChangeSet
from .base import Recommender

USER_SAMPLE_SIZE = 128
"""The number of users who are compared with the target user. Up to this many users, the search is exhaustive."""
_NEIGHBOR_COUNT = 48
_MAX_HISTORY_LENGTH = 64
_SEED_COUNT = 16
"""The number of latest items, and of top categories, whose raters are sampled."""
_SUPPORT_FLOOR_FRACTION = 0.3
"""The minimum |A| of an item, as a fraction of the largest |A| of an eligible item."""
_MIN_CORRELATION = 1e-6  # so that rounding cannot make a correlation of zero positive
_SIMILARITY_SUM, _NEIGHBOR_SUPPORT = range(2)


class _Workspace(NamedTuple):
    """The inputs and the scratch space of one call."""

    categories: CategoryIndexView
    top_items_by_category: RaggedView
    ratings_by_user: Adjacency
    ratings_by_item: Adjacency
    user_count: int
    min_rating: float  # lower ratings are ignored
    user_vector: CategoryVector
    other_vector: CategoryVector
    top_categories: RankedLists  # one row, of categories
    sampled_users: SparseAccumulator
    neighbors: RankedLists  # one row, of users
    candidates: SparseAccumulator  # by item: Σ c(user, v), and |A|


class TaxonomyRecommender(Recommender):
    """The strategy `taxonomy`."""

    def __init__(self, model: Model, state: StateDict | None = None) -> None:
        super().__init__(model)
        self._categories = CategoryIndex(model.store)
        self._user_vector, self._other_vector = CategoryVector.empty(), CategoryVector.empty()
        self._sampled_users = SparseAccumulator.empty(USER_SAMPLE_SIZE)
        self._candidates = SparseAccumulator.empty(_NEIGHBOR_COUNT * _MAX_HISTORY_LENGTH, 2)

    def apply_changes(self, change_set: ChangeSet) -> None:
        self._categories.apply_changes(change_set)

    def rank(self, lists: RankedLists) -> None:
        floor_fraction = _SUPPORT_FLOOR_FRACTION if self.model.settings.support_floor else 0.0
        fallback_items = _create_single_list(lists.items.shape[1] * 2)
        workspace = self._get_workspace()
        _rank_items(workspace, self.model.eligibility, floor_fraction, lists, fallback_items)
        histories = Histories(workspace.ratings_by_user, lists.users)
        listed = ListedItems(lists.items, lists.reasons, lists.causes)
        find_category_causes(workspace.categories, histories, self.model.positive_threshold, listed)

    def score_items(self, user: int, items: IndexArray) -> Float32Array:
        """Return w for each of `items`, without the support floor."""
        scores = np.empty(len(items), np.float32)
        _score_items(self._get_workspace(), user, items, scores)
        return scores

    def _get_workspace(self) -> _Workspace:
        model, categories, store = self.model, self._categories, self.model.store
        self._user_vector = categories.ensure_vector_capacity(self._user_vector)
        self._other_vector = categories.ensure_vector_capacity(self._other_vector)
        return _Workspace(
            categories.get_view(),
            categories.get_top_items(),
            store.ratings.by_source,
            store.ratings.by_target,
            len(store.users),
            sum(model.scale) / 2 if model.settings.support_floor else -np.inf,
            self._user_vector,
            self._other_vector,
            _create_single_list(_SEED_COUNT),
            self._sampled_users,
            _create_single_list(_NEIGHBOR_COUNT),
            self._candidates,
        )


def _create_single_list(length: int) -> RankedLists:
    return RankedLists.empty(np.zeros(1, np.int32), length)


@kernel
def _push_top_k(single_list: RankedLists, key: int, score: float) -> None:
    if qualifies_for_top_k(single_list, np.int64(0), key, np.float32(score)):
        insert_item(single_list, np.int64(0), key, np.float32(score), Reason.CATEGORY.value)


@kernel
def _add_latest_raters(users: SparseAccumulator, ratings_by_item: Adjacency, item: int, max_count: int) -> None:
    start, stop = get_last_neighbor_range(ratings_by_item, item, max_count)
    for index in range(start, stop):
        get_or_insert(users, np.int64(ratings_by_item.entries[index].neighbor))


@kernel
def _sample_users(workspace: _Workspace, user: int) -> None:
    """Select all users, or else recent raters of the latest items of `user` and of their top categories' top items."""
    sampled_users, top_items = workspace.sampled_users, workspace.top_items_by_category
    clear_accumulator(sampled_users)
    if workspace.user_count <= USER_SAMPLE_SIZE:
        for other_user in range(workspace.user_count):
            get_or_insert(sampled_users, other_user)
        return
    start, stop = get_last_neighbor_range(workspace.ratings_by_user, user, _SEED_COUNT)
    for index in range(start, stop):
        rating = workspace.ratings_by_user.entries[index]
        if rating.value >= workspace.min_rating:
            quota = USER_SAMPLE_SIZE // 2 // (stop - start)
            _add_latest_raters(sampled_users, workspace.ratings_by_item, np.int64(rating.neighbor), quota)
    for rank in range(TOP_ITEMS_PER_CATEGORY):
        for category in workspace.top_categories.items[0, : workspace.top_categories.size[0]]:
            if rank < top_items.size[category]:
                item = np.int64(top_items.values[top_items.start[category] + rank])
                _add_latest_raters(sampled_users, workspace.ratings_by_item, item, USER_SAMPLE_SIZE // _SEED_COUNT)
        if sampled_users.size[0] == USER_SAMPLE_SIZE:
            break


@kernel
def _accumulate_candidates(workspace: _Workspace, user: int) -> None:
    """Build the vector of `user`, find their neighbors, and fill `workspace.candidates` with the neighbors' items."""
    user_vector, other_vector, neighbors = workspace.user_vector, workspace.other_vector, workspace.neighbors
    categories, ratings, candidates = workspace.categories, workspace.ratings_by_user, workspace.candidates
    history_length, min_rating = np.int64(_MAX_HISTORY_LENGTH), workspace.min_rating
    clear_accumulator(candidates)
    build_user_vector(user_vector, categories, ratings, user, history_length, min_rating)
    neighbors.size[0] = workspace.top_categories.size[0] = 0
    if get_inverse_norm(user_vector) == 0:
        return
    for category in user_vector.nonzero_indices[: user_vector.size[0]]:
        _push_top_k(workspace.top_categories, np.int64(category), np.float64(user_vector.scores[category]))
    _sample_users(workspace, user)
    for other_user in workspace.sampled_users.keys[: workspace.sampled_users.size[0]]:
        build_user_vector(other_vector, categories, ratings, np.int64(other_user), history_length, min_rating)
        similarity = correlate_vectors(user_vector, other_vector, categories)
        if similarity > _MIN_CORRELATION and other_user != user and ratings.spans[other_user].size:
            _push_top_k(neighbors, np.int64(other_user), similarity)
    for rank in range(neighbors.size[0]):
        start, stop = get_last_neighbor_range(ratings, np.int64(neighbors.items[0, rank]), history_length)
        for index in range(start, stop):
            if ratings.entries[index].value >= min_rating:
                candidate = get_or_insert(candidates, np.int64(ratings.entries[index].neighbor))
                candidates.sums[_SIMILARITY_SUM, candidate] += neighbors.scores[0, rank]
                candidates.sums[_NEIGHBOR_SUPPORT, candidate] += 1


@kernel
def _score_candidate(
    categories: CategoryIndexView, user_vector: CategoryVector, candidates: SparseAccumulator, candidate: int
) -> float:
    item = np.int64(candidates.keys[candidate])
    similarity = candidates.sums[_SIMILARITY_SUM, candidate] / (candidates.sums[_NEIGHBOR_SUPPORT, candidate] + 1)
    return (1 + count_paths(categories.paths, item)) * correlate_with_item(user_vector, categories, item) * similarity


@kernel
def _score_items(workspace: _Workspace, user: int, items: IndexArray, scores: Float32Array) -> None:
    categories, user_vector, candidates = workspace.categories, workspace.user_vector, workspace.candidates
    _accumulate_candidates(workspace, user)
    for index in range(len(items)):
        candidate = find_index(candidates, np.int64(items[index]))
        scores[index] = _score_candidate(categories, user_vector, candidates, candidate) if candidate >= 0 else 0


@kernel
def _rank_items(
    workspace: _Workspace,
    eligibility: EligibilityFilter,
    floor_fraction: float,
    lists: RankedLists,
    fallback_items: RankedLists,
) -> None:
    candidates, supports = workspace.candidates, workspace.candidates.sums[_NEIGHBOR_SUPPORT]
    for row in range(len(lists.users)):
        user = np.int64(lists.users[row])
        _accumulate_candidates(workspace, user)
        max_support = 0.0
        for candidate in range(candidates.size[0]):
            item = np.int64(candidates.keys[candidate])
            is_higher = supports[candidate] > max_support and is_allowed(lists.masks, row, item)
            if is_higher and is_eligible(eligibility, user, item):
                max_support = supports[candidate]
        for candidate in range(candidates.size[0]):
            if supports[candidate] >= floor_fraction * max_support:
                item = np.int64(candidates.keys[candidate])
                score = np.float32(_score_candidate(workspace.categories, workspace.user_vector, candidates, candidate))
                is_ranked = score > _MIN_CORRELATION and qualifies_for_top_k(lists, row, item, score)
                if is_ranked and is_eligible(eligibility, user, item):
                    insert_item(lists, row, item, score, Reason.CATEGORY.value)
        if lists.size[row] < lists.items.shape[1]:
            _append_top_category_items(workspace, eligibility, lists, row, fallback_items)
        _assign_interest_reasons(workspace, lists, row)


@kernel
def _append_top_category_items(
    workspace: _Workspace, eligibility: EligibilityFilter, lists: RankedLists, row: int, fallback_items: RankedLists
) -> None:
    """Fill list `row` from the user's top categories, by correlation times rating count, since w is 0 there."""
    candidates, top_items = workspace.candidates, workspace.top_items_by_category
    fallback_items.size[0] = 0
    clear_accumulator(candidates)
    for category in workspace.top_categories.items[0, : workspace.top_categories.size[0]]:
        for index in range(top_items.start[category], top_items.start[category] + top_items.size[category]):
            get_or_insert(candidates, np.int64(top_items.values[index]))
    for key in candidates.keys[: candidates.size[0]]:
        item = np.int64(key)
        correlation = correlate_with_item(workspace.user_vector, workspace.categories, item)
        is_match = correlation > _MIN_CORRELATION and is_allowed(lists.masks, row, item)
        if is_match and is_eligible(eligibility, np.int64(lists.users[row]), item):
            _push_top_k(fallback_items, item, correlation * (1 + workspace.ratings_by_item.spans[item].size))
    append_fallback_items(
        lists, row, eligibility, fallback_items.items[0, : fallback_items.size[0]], Reason.CATEGORY.value
    )


@kernel
def _assign_interest_reasons(workspace: _Workspace, lists: RankedLists, row: int) -> None:
    """Set the reason `interests` where they give more than half of an item's dot product with the user's vector."""
    interests, categories = workspace.other_vector, workspace.categories
    clear_vector(interests)
    add_interests(interests, categories, np.int64(lists.users[row]))
    for rank in range(lists.size[row]):
        item = np.int64(lists.items[row, rank])
        if 2 * dot_with_item(interests, categories, item) > dot_with_item(workspace.user_vector, categories, item):
            lists.reasons[row, rank] = Reason.INTERESTS.value
