"""The correlation of an item's categories with those of the user's items, and with the user's stated interests."""

import numpy as np

from ..component import ComponentSet
from ..feedback.relevance import RelevanceTransform, compute_signed_preference
from ..model import Model
from ..numeric.arrays import BoolArray, Float32Array, IndexArray
from ..numeric.jit import inline_kernel, kernel
from ..numeric.ragged_array import RaggedView
from ..numeric.simd import prefetch
from ..query import Histories
from ..ranking.reasons import Reason
from ..retrieval.interests import Categories
from ..similarity.category_targets import write_interest_categories
from ..similarity.category_tree import NO_CATEGORY
from ..similarity.category_vectors import (
    CategoryIndexView,
    CategoryVector,
    add_interests,
    add_item,
    clear_vector,
    correlate_with_item,
    get_inverse_norm,
    update_moments,
)
from ..state.adjacency import get_last_neighbor_range
from .extractor import FeatureBatch, FeatureExtractor, ListedItems
from .feature import Feature, Input, Prior

_MAX_HISTORY_LENGTH = 32
_MAX_CAUSES_COMPARED = 8
_MAX_ENTRIES_COMPARED = 32
_MAX_INTERESTS_COMPARED = 32


class CategoryFeatures(FeatureExtractor):
    """The reasons are supported for an item in a category of a recent like, and in that of a stated interest."""

    required_components = (Categories,)
    features = (
        Feature(
            "category_match", "categories", Reason.CATEGORY, Prior(0, 0.4, 0.4), Input.OWN_RATINGS | Input.CATEGORIES
        ),
        Feature(
            "interest_match", "interests", Reason.INTERESTS, Prior(2, 1.5, 0.5), Input.INTERESTS | Input.CATEGORIES
        ),
    )

    def __init__(self, model: Model, components: ComponentSet) -> None:
        super().__init__(model, components)
        self._vector = CategoryVector.empty()

    def extract(self, batch: FeatureBatch, values: Float32Array) -> None:
        categories = self.components[Categories]
        if categories.view.tree.used_count:
            self._vector = categories.index.ensure_vector_capacity(self._vector)
            histories = batch.query.get_histories(self.model.store.ratings.by_source)
            transform = RelevanceTransform.from_scale(self.model.scale)
            users, items = batch.query.users, batch.candidates.items
            _compute_values(categories.view, histories, transform, self._vector, users, items, values)
            stamps = np.zeros((2, categories.view.tree.capacity + 1), np.int32)
            scratch = stamps, np.empty(_MAX_INTERESTS_COMPARED, np.int32)
            threshold = self.model.positive_threshold
            _mark_reasons(categories.view, histories, threshold, users, items, *scratch, batch.is_supported)

    def find_causes(self, batch: FeatureBatch, listed: ListedItems) -> None:
        if (view := self.components[Categories].view).tree.used_count:
            histories = batch.query.get_histories(self.model.store.ratings.by_source)
            find_category_causes(view, histories, self.model.positive_threshold, listed)

    def get_available_inputs(self) -> Input:
        store = self.model.store
        inputs = Input.CATEGORIES if store.item_profiles.categories.rows.size.any() else Input.NONE
        return inputs | Input.INTERESTS if store.user_profiles.categories.rows.size.any() else inputs


def find_category_causes(
    index: CategoryIndexView, histories: Histories, positive_threshold: float, listed: ListedItems
) -> None:
    """Give each item with the reason `CATEGORY` the recent like that shares the most categories with it, if any."""
    if Reason.CATEGORY.value in listed.reasons:
        _find_causes(index.paths, histories, positive_threshold, listed)


@inline_kernel
def _compute_overlap(paths: RaggedView, item: int, other: int) -> float:
    """Return the number of path entries of `item` that `other` shares, reduced slightly by the size of `other`."""
    other_categories, shared_count = paths.values[paths.start[other] : paths.start[other] + paths.size[other]], 0
    for category in paths.values[paths.start[item] : paths.start[item] + min(paths.size[item], _MAX_ENTRIES_COMPARED)]:
        shared_count += category != NO_CATEGORY and category in other_categories[:_MAX_ENTRIES_COMPARED]
    return shared_count * (1 + 1 / (1 + len(other_categories)))


@kernel
def _find_causes(paths: RaggedView, histories: Histories, positive_threshold: float, listed: ListedItems) -> None:
    for row in range(len(listed.items)):
        key = np.int64(histories.keys[row])
        start, stop = get_last_neighbor_range(histories.ratings, key, np.int64(_MAX_CAUSES_COMPARED))
        for index in range(listed.items.shape[1]):
            if listed.reasons[row, index] != Reason.CATEGORY.value or listed.causes[row, index] >= 0:
                continue
            max_overlap = 0.0
            for position in range(stop - 1, start - 1, -1):
                rating = histories.ratings.entries[position]
                if rating.value >= positive_threshold:
                    overlap = _compute_overlap(paths, listed.items[row, index], rating.neighbor)
                    if overlap > max_overlap:
                        listed.causes[row, index], max_overlap = rating.neighbor, overlap


@inline_kernel
def _mark_stamped_items(
    paths: RaggedView, items: IndexArray, stamps: IndexArray, stamp: int, is_marked: BoolArray
) -> None:
    stamps[NO_CATEGORY + 1] = 0
    for column, item in enumerate(items):
        is_stamped = False
        for entry in range(paths.size[item] if item >= 0 else 0):
            is_stamped |= stamps[np.uint32(paths.values[np.uint64(paths.start[item] + entry)] + 1)] == stamp
        is_marked[column] |= is_stamped


@kernel
def _mark_reasons(
    index: CategoryIndexView,
    histories: Histories,
    positive_threshold: float,
    users: IndexArray,
    items: IndexArray,
    stamps: IndexArray,
    interests: IndexArray,
    is_supported: BoolArray,
) -> None:
    """`interests` is a scratch array, and `stamps` has zeros by category + 1, for likes and for interests."""
    paths, like_stamps, interest_stamps = index.paths, stamps[0], stamps[1]
    for row in range(len(users)):
        key = np.int64(histories.keys[row])
        start, stop = get_last_neighbor_range(histories.ratings, key, np.int64(_MAX_HISTORY_LENGTH))
        for rating in histories.ratings.entries[start:stop]:
            for entry in range(paths.size[rating.neighbor] if rating.value >= positive_threshold else 0):
                like_stamps[paths.values[paths.start[rating.neighbor] + entry] + 1] = row + 1
        if stop > start:
            _mark_stamped_items(paths, items[row], like_stamps, row + 1, is_supported[Reason.CATEGORY.value, row])
        interest_count = write_interest_categories(index, np.int64(users[row]), interests)
        if interest_count:
            for category in interests[:interest_count]:
                interest_stamps[category + 1] = row + 1
            _mark_stamped_items(paths, items[row], interest_stamps, row + 1, is_supported[Reason.INTERESTS.value, row])


@inline_kernel
def _prefetch_paths(index: CategoryIndexView, items: IndexArray, row: int) -> None:
    """Prefetch the path offsets of the next row's items, and the paths of this row's."""
    for item in items[min(row + 1, len(items) - 1)]:
        prefetch(index.paths.start, np.int64(item))
        prefetch(index.paths.size, np.int64(item))
        prefetch(index.inverse_norms, np.int64(item))
    for item in items[row]:
        position = index.paths.start[item] if item >= 0 else 0
        prefetch(index.paths.values, position)
        prefetch(index.weights, position)


@inline_kernel
def _write_correlations(
    index: CategoryIndexView, vector: CategoryVector, items: IndexArray, output: Float32Array
) -> None:
    update_moments(vector, index)
    for column in range(len(items) if get_inverse_norm(vector) else 0):
        if items[column] >= 0:
            output[column] = correlate_with_item(vector, index, items[column])


@kernel
def _compute_values(
    index: CategoryIndexView,
    histories: Histories,
    transform: RelevanceTransform,
    vector: CategoryVector,
    users: IndexArray,
    items: IndexArray,
    values: Float32Array,
) -> None:
    category_values, interest_values = values
    user_ratings, keys = histories
    for row in range(len(users)):
        user = np.int64(users[row])
        _prefetch_paths(index, items, row)
        clear_vector(vector)
        start, stop = get_last_neighbor_range(user_ratings, np.int64(keys[row]), np.int64(_MAX_HISTORY_LENGTH))
        for position in range(start, stop):
            if compute_signed_preference(transform, user_ratings.entries[position].value) > 0:
                add_item(vector, index, user_ratings.entries[position].neighbor)
        _write_correlations(index, vector, items[row], category_values[row])
        clear_vector(vector)
        add_interests(vector, index, user)
        _write_correlations(index, vector, items[row], interest_values[row])
