"""Items that share a category or a title word with the user's recent items. They reach the long tail of a catalog."""

from abc import abstractmethod

import numpy as np

from ..component import ComponentSet
from ..feedback.recent_items import MAX_RECENT_ITEMS, RecentItems, get_recent_items
from ..model import Model
from ..numeric.arrays import IndexArray
from ..numeric.item_masks import ItemMasks
from ..numeric.jit import inline_kernel, kernel
from ..numeric.ragged_array import RaggedView
from ..numeric.simd import prefetch
from ..numeric.sparse_accumulator import SparseAccumulator, clear_accumulator, get_or_insert
from ..query import Query
from ..similarity.category_index import TOP_ITEMS_PER_CATEGORY
from ..similarity.title_index import TitleIndex
from ..state.adjacency import Adjacency
from .interests import Categories
from .item_scores import ItemScores, emit_top_items, get_item_slot
from .source import ItemSource, SourceResult, create_source_result

_MAX_TERMS = 2 * MAX_RECENT_ITEMS
_MAX_ENTRIES_PER_ITEM = 12
_SMOOTHING_RATINGS = 1
_WEIGHT, _RECENT_INDEX = range(2)
"""The columns of a term: the second is the index of the newest recent item that has it."""


class _ContentSource(ItemSource):
    """Each recent item divides its weight among its terms, and each term among its top items by rating count."""

    def __init__(self, model: Model, components: ComponentSet) -> None:
        super().__init__(model, components)
        self._terms = SparseAccumulator.empty(_MAX_TERMS, 2)
        self._item_scores = ItemScores.empty(_MAX_TERMS * TOP_ITEMS_PER_CATEGORY, channel_count=1)

    @abstractmethod
    def _get_index(self) -> tuple[RaggedView, RaggedView] | None:
        """Return the terms of each item, where negative entries are ignored, and the top items of each term."""

    def retrieve(self, query: Query) -> SourceResult:
        store, index = self.model.store, self._get_index()
        result = create_source_result(len(query.users), self.quota if index else 0, channel_count=1)
        if index:
            self._item_scores = self._item_scores.ensure_capacity(len(store.items))
            recent = get_recent_items(store.ratings.view, self.model.scale, query.users, query.seeds)
            adjacencies = store.ratings.by_target, store.feedback.exclusion_tables[0].by_source
            _retrieve_items(
                *index, *adjacencies, query.users, query.masks, recent, self._terms, self._item_scores, result
            )
        return result


class CategorySource(_ContentSource):
    name = "categories"
    quota = 48
    required_components = (Categories,)

    def _get_index(self) -> tuple[RaggedView, RaggedView] | None:
        categories = self.components[Categories]
        return None if categories.top_items is None else (categories.view.paths, categories.top_items)


class TitleSource(_ContentSource):
    name = "titles"
    quota = 24
    required_components = (TitleIndex,)

    def _get_index(self) -> tuple[RaggedView, RaggedView] | None:
        titles = self.components[TitleIndex]
        return (titles.item_words, titles.word_items) if len(titles.word_items.values) else None


@inline_kernel
def _add_item_terms(
    item_terms: RaggedView, item: int, recent_index: int, weight: float, terms: SparseAccumulator
) -> None:
    start, term_count = item_terms.start[item], 0
    entries = item_terms.values[start : start + min(item_terms.size[item], _MAX_ENTRIES_PER_ITEM)]
    for term in entries:
        term_count += term >= 0
    for term in entries:
        index = get_or_insert(terms, np.int64(term)) if term >= 0 else -1
        if index >= 0:
            if not terms.sums[_WEIGHT, index]:
                terms.sums[_RECENT_INDEX, index] = recent_index
            terms.sums[_WEIGHT, index] += weight / term_count


@kernel
def _retrieve_items(
    item_terms: RaggedView,
    term_items: RaggedView,
    item_users: Adjacency,
    exclusions: Adjacency,
    users: IndexArray,
    masks: ItemMasks,
    recent: RecentItems,
    terms: SparseAccumulator,
    buffer: ItemScores,
    result: SourceResult,
) -> None:
    for row in range(len(users)):
        for index in range(MAX_RECENT_ITEMS):
            if 0 <= recent.items[row, index] < len(item_terms.size):
                _add_item_terms(
                    item_terms, np.int64(recent.items[row, index]), index, recent.weights[row, index], terms
                )
        for index in range(terms.size[0]):
            start = term_items.start[terms.keys[index]]
            top_items, total = term_items.values[start : start + term_items.size[terms.keys[index]]], 0
            for item in top_items:
                prefetch(buffer.slots, np.int64(item))
                total += item_users.spans[item].size + _SMOOTHING_RATINGS
            for item in top_items:
                rating_count = item_users.spans[item].size + _SMOOTHING_RATINGS
                slot, score = get_item_slot(buffer, item), terms.sums[_WEIGHT, index] * rating_count / total
                buffer.scores[slot, 0] += score
                buffer.scores[slot, 1 + np.int64(terms.sums[_RECENT_INDEX, index])] += score
        emit_top_items(buffer, exclusions, np.int64(users[row]), masks, 0.1, row, recent.items[row], result)
        clear_accumulator(terms)
