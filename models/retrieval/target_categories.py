"""Supplies the items that calibration needs: the most popular eligible ones in each of a list's target categories."""

from typing import NamedTuple

import numpy as np

from ..numeric.arrays import IndexArray
from ..numeric.item_masks import ItemMasks, is_allowed
from ..numeric.jit import kernel
from ..numeric.ragged_array import RaggedView
from ..popularity.popularity_model import PopularityModel
from ..query import Query
from ..similarity.category_targets import MAX_SHARED_CATEGORIES, find_category_targets, is_in_category
from ..similarity.category_tree import NO_CATEGORY
from .eligibility import EligibilityFilter, is_eligible
from .interests import Categories
from .source import ItemSource

_SHARED_CATEGORY_QUOTAS = 12, 6, 6
_INTEREST_QUOTA = 16
"""It is divided among the user's interests."""
_RETRIEVAL_SCORE = 0.01


class _Context(NamedTuple):
    paths: RaggedView
    eligibility: EligibilityFilter
    users: IndexArray
    masks: ItemMasks


class TargetCategorySource(ItemSource):
    """Up to half of a category's quota is from the currently popular items, and the rest from its most rated."""

    name = "target_categories"
    quota = reserved_count = sum(_SHARED_CATEGORY_QUOTAS) + _INTEREST_QUOTA
    required_components = (Categories, PopularityModel)

    def retrieve(self, query: Query) -> tuple[IndexArray, float]:
        categories = self.components[Categories]
        targets = find_category_targets(self.model, categories.view, query)
        if categories.ranked_items is None or targets.max(initial=NO_CATEGORY) == NO_CATEGORY:
            return np.empty((1, 0), np.int32), _RETRIEVAL_SCORE
        items = np.full((len(query.users), self.quota), -1, np.int32)
        context = _Context(categories.view.paths, self.model.eligibility, query.users, query.masks)
        _retrieve_items(
            context, targets, self.components[PopularityModel].popular_items, categories.ranked_items, items
        )
        return items, _RETRIEVAL_SCORE


@kernel
def _append_items(
    context: _Context, row: int, category: int, source_items: IndexArray, items: IndexArray, size: int, max_size: int
) -> int:
    """Append the eligible `source_items` in `category` to `items[:size]` until `max_size`, and return the new size."""
    for item in source_items:
        if size >= max_size:
            break
        if (
            is_allowed(context.masks, row, item)
            and is_in_category(context.paths, item, category)
            and item not in items[:size]
            and is_eligible(context.eligibility, np.int64(context.users[row]), np.int64(item))
        ):
            items[size] = item
            size += 1
    return size


@kernel
def _retrieve_items(
    context: _Context, targets: IndexArray, popular_items: IndexArray, ranked_items: RaggedView, items: IndexArray
) -> None:
    for row in range(len(targets)):
        interest_count = size = 0
        for category in targets[row, MAX_SHARED_CATEGORIES:]:
            interest_count += category != NO_CATEGORY
        for slot, category in enumerate(targets[row]):
            if category != NO_CATEGORY:
                is_shared = slot < MAX_SHARED_CATEGORIES
                quota = _SHARED_CATEGORY_QUOTAS[slot] if is_shared else _INTEREST_QUOTA // interest_count
                start, max_size = ranked_items.start[category], size + quota
                most_rated = ranked_items.values[start : start + ranked_items.size[category]]
                size = _append_items(context, row, category, popular_items, items[row], size, size + quota // 2)
                size = _append_items(context, row, category, most_rated, items[row], size, max_size)
