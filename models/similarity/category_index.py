"""Maintains the category tree, each item's category vector, and the most rated items of each category."""

import numpy as np

from ..numeric.arrays import Float32Array, IndexArray, ensure_capacity, sort_unique
from ..numeric.jit import kernel
from ..numeric.ragged_array import RaggedArray, RaggedView
from ..state.store import ChangeSet, StateStore
from .category_tree import NO_CATEGORY, CategoryTree, update_path_counts
from .category_vectors import CategoryIndexView, CategoryVector, compute_item_weights

TOP_ITEMS_PER_CATEGORY = 32
_RANKED_ITEMS_PER_CATEGORY = 2048

# Work that is proportional to the catalog is amortized, in units of path entries. Small catalogs never lag.
_BASE_BUDGET = 4096
_TOP_ITEMS_BUDGET_PER_CHANGE = 64
_CACHE_BUDGET_PER_UPDATED_ENTRY = 8


class CategoryIndex:
    """An index of the item categories in `store`. It is a function of the store, so it has no checkpoint state.

    A category that comes into or out of use changes every item's vector. That only invalidates the cached vectors:
    kernels compute the same values on demand, and each `get_view` caches a bounded number of them again.
    """

    def __init__(self, store: StateStore) -> None:
        self._store = store
        self._tree = CategoryTree.empty()
        self._paths = RaggedArray.empty(np.int32)
        self._max_entry_count = 0
        self._weights: Float32Array = np.zeros(0, np.float32)
        self._inverse_norms: Float32Array = np.zeros(0, np.float32)
        self._cached_item_count = self._cache_budget = 0
        self._scratch_vector = CategoryVector.empty()
        self._top_items: RaggedArray | None = None
        self._truncated_top_items: RaggedView | None = None
        self._change_count_since_top_items = 0
        self._update_items(np.flatnonzero(store.item_profiles.categories.rows.size).astype(np.int32))

    def apply_changes(self, change_set: ChangeSet) -> None:
        """Update the index after `change_set` was applied to the store."""
        self._change_count_since_top_items += len(change_set.ratings.row) + len(change_set.updated_items)
        if len(change_set.updated_items):
            self._update_items(change_set.updated_items)

    def get_view(self) -> CategoryIndexView:
        """Return the input of the kernels in `category_vectors`."""
        self._reserve_items()
        start, item_count = self._cached_item_count, len(self._store.items)
        if start < item_count:
            budget, self._cache_budget = _BASE_BUDGET + self._cache_budget, 0
            entry_counts = self._paths.rows.size[start : min(start + budget, item_count)]
            self._cached_item_count += min(int(np.searchsorted(entry_counts.cumsum(), budget)) + 1, len(entry_counts))
            self._cache_weights(np.arange(start, self._cached_item_count, dtype=np.int32))
        interests = self._store.user_profiles.categories.rows
        return CategoryIndexView(
            self._tree, self._paths.rows, self._weights, self._inverse_norms, self._cached_item_count, interests
        )

    def ensure_vector_capacity(self, vector: CategoryVector) -> CategoryVector:
        """Return `vector`, or a new zero vector if it is too small for this index."""
        if len(vector.scores) >= self._tree.capacity and len(vector.scratch_weights) >= self._max_entry_count:
            return vector
        return CategoryVector.empty(self._tree.capacity, self._max_entry_count)

    def get_top_items(self) -> RaggedView:
        """Return the first `TOP_ITEMS_PER_CATEGORY` items of each row of `get_ranked_items`."""
        rows = self.get_ranked_items()
        if self._truncated_top_items is None:
            self._truncated_top_items = rows._replace(size=np.minimum(rows.size, TOP_ITEMS_PER_CATEGORY))
        return self._truncated_top_items

    def get_ranked_items(self) -> RaggedView:
        """Return up to `_RANKED_ITEMS_PER_CATEGORY` items per category, in descending order of rating count.

        In a large catalog the rows lag behind the latest changes, but a category that is in use always has its row.
        """
        change_count = self._change_count_since_top_items
        budget = _BASE_BUDGET + change_count * _TOP_ITEMS_BUDGET_PER_CHANGE
        if self._top_items is None or (change_count and budget >= len(self._paths.rows.values)):
            items = np.flatnonzero(self._paths.rows.size).astype(np.int32)
            capacities = np.minimum(self._tree.path_counts, _RANKED_ITEMS_PER_CATEGORY)
            self._top_items = RaggedArray(RaggedView.from_sizes(capacities, np.empty(capacities.sum(), np.int32)))
            self._fill_top_items(self._top_items.rows, slice(None), items)
            self._change_count_since_top_items = 0
        return self._top_items.rows

    def _reserve_items(self) -> None:
        if (item_count := len(self._store.items)) > len(self._inverse_norms):
            self._inverse_norms = ensure_capacity(self._inverse_norms, item_count)
            self._paths.reserve(len(self._inverse_norms))

    def _update_items(self, items: IndexArray) -> None:
        """Read the categories of the distinct `items` from the store."""
        self._reserve_items()
        codes = self._store.item_profiles.categories.rows
        self._tree, paths = self._tree.insert_paths(RaggedView(codes.start[items], codes.size[items], codes.values))
        self._max_entry_count = max(self._max_entry_count, int(paths.size.max(initial=0)))
        self._cache_budget += _CACHE_BUDGET_PER_UPDATED_ENTRY * (len(paths.values) + len(items))
        is_new = (paths.values != NO_CATEGORY) & (self._tree.path_counts[paths.values] == 0)
        # Adding first keeps a category in use if it is on both the old and the new paths.
        has_tree_changed = update_path_counts(self._tree, paths.values, 1)
        has_tree_changed |= update_path_counts(self._tree, self._paths.rows.take(items).values, -1)
        previous_values = self._paths.rows.values
        self._paths.replace(items, paths)
        if has_moved := self._paths.rows.values is not previous_values:
            self._weights = np.zeros(len(self._paths.rows.values), np.float32)
        if has_tree_changed or has_moved:
            self._cached_item_count = 0
        self._cache_weights(items[items < self._cached_item_count])
        if self._top_items is not None and is_new.any():
            self._add_top_items(self._top_items, sort_unique(paths.values[is_new]), items)

    def _cache_weights(self, items: IndexArray) -> None:
        self._scratch_vector = self.ensure_vector_capacity(self._scratch_vector)
        scratch_scores = self._scratch_vector.scratch_scores
        _compute_weights(self._tree, self._paths.rows, items, scratch_scores, self._weights, self._inverse_norms)

    def _add_top_items(self, top_items: RaggedArray, new_categories: IndexArray, items: IndexArray) -> None:
        """Set the rows of `new_categories`, which only `items` are in."""
        capacities = np.minimum(self._tree.path_counts[new_categories], _RANKED_ITEMS_PER_CATEGORY)
        top_items.reserve(self._tree.capacity)
        top_items.replace(new_categories, RaggedView.from_sizes(capacities, np.empty(capacities.sum(), np.int32)))
        self._fill_top_items(top_items.rows, new_categories, np.sort(items))

    def _fill_top_items(self, top_items: RaggedView, categories: IndexArray | slice, items: IndexArray) -> None:
        """Fill the rows of `categories`, up to their current sizes, with the most rated of the ascending `items`."""
        capacities, self._truncated_top_items = np.zeros(len(top_items.size), np.int32), None
        capacities[categories], top_items.size[categories] = top_items.size[categories], 0
        order = np.argsort(-self._store.ratings.by_target.degrees[items], kind="stable")
        _append_items(self._paths.rows, items[order], capacities, top_items)


@kernel
def _compute_weights(
    tree: CategoryTree,
    paths: RaggedView,
    items: IndexArray,
    scratch_scores: Float32Array,
    weights: Float32Array,
    inverse_norms: Float32Array,
) -> None:
    for item in items:
        inverse_norms[item] = compute_item_weights(
            tree, paths, np.int64(item), scratch_scores, weights[paths.start[item] :]
        )


@kernel
def _append_items(paths: RaggedView, items: IndexArray, capacities: IndexArray, top_items: RaggedView) -> None:
    """Append each of `items` once to the rows of its categories that are below their `capacities`."""
    for item in items:
        for category in paths.values[paths.start[item] : paths.start[item] + paths.size[item]]:
            if category != NO_CATEGORY and top_items.size[category] < capacities[category]:
                end = top_items.start[category] + top_items.size[category]
                if not top_items.size[category] or top_items.values[end - 1] != item:
                    top_items.values[end] = item
                    top_items.size[category] += 1
