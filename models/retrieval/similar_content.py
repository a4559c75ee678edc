"""The items whose content is nearest to that of the seeds. Neither needs any feedback."""

import numpy as np

from ..component import ComponentSet
from ..feedback.recent_items import MAX_RECENT_ITEMS, RecentItems
from ..feedback.seeds import get_seed_items
from ..model import Model
from ..numeric.arrays import BoolArray, Float32Array, IndexArray
from ..numeric.item_masks import ItemMasks, is_allowed
from ..numeric.jit import inline_kernel, kernel
from ..numeric.ragged_array import RaggedView
from ..numeric.top_k import mask_top_k
from ..query import Query
from ..similarity.embedding_index import compute_embedding_similarities
from ..similarity.item_content import ITEMS_PER_TERM, ItemContent
from ..similarity.term_index import get_row_range
from .item_scores import ItemScores, get_item_slot
from .source import ItemSource

_MAX_POSTINGS_PER_LIST = 8192
_NEIGHBOR_COUNT = 128
"""The embedding neighbors that are compared exactly, and to which the masks are applied."""
_RETRIEVAL_WEIGHT = 0.02


class SimilarTermSource(ItemSource):
    """The items with the highest TF-IDF cosine, among the most rated items of each of the seeds' terms."""

    name = "similar_terms"
    quota = 48
    reserved_count = 16
    required_components = (ItemContent,)

    def __init__(self, model: Model, components: ComponentSet) -> None:
        super().__init__(model, components)
        self._item_scores = ItemScores.empty(_MAX_POSTINGS_PER_LIST + MAX_RECENT_ITEMS * 2 * ITEMS_PER_TERM, 0)

    def retrieve(self, query: Query) -> tuple[IndexArray, Float32Array]:
        content, model = self.components[ItemContent], self.model
        postings = content.prepare_search()
        self._item_scores = self._item_scores.ensure_capacity(len(model.store.items))
        shape, seeds = (len(query.users), self.quota), get_seed_items(query, model.store.ratings.view)
        items, scores = np.full(shape, -1, np.int32), np.zeros(shape, np.float32)
        entries, is_available = content.terms.vectors.entries, model.item_statistics.is_available
        _retrieve_items(entries, postings, is_available, query.masks, seeds, self._item_scores, items, scores)
        return _select_proposals(items, scores, self.quota)


class SimilarEmbeddingSource(ItemSource):
    name = "similar_embeddings"
    quota = 48
    reserved_count = 16
    required_components = (ItemContent,)

    def retrieve(self, query: Query) -> tuple[IndexArray, Float32Array | float]:
        content = self.components[ItemContent]
        content.prepare_search()
        if not len((embeddings := content.embeddings).items):
            return np.empty((1, 0), np.int32), _RETRIEVAL_WEIGHT
        queries = embeddings.sum_unit_vectors(*get_seed_items(query, self.model.store.ratings.view))
        items = np.sort(embeddings.find_neighbors(queries, _NEIGHBOR_COUNT))
        items[:, 1:][items[:, 1:] == items[:, :-1]] = -1
        _remove_forbidden_items(self.model.item_statistics.is_available, query.masks, items)
        scores = np.zeros(items.shape, np.float32)
        compute_embedding_similarities(embeddings.vectors, queries, items, scores)
        return _select_proposals(items, scores, self.quota)


def _select_proposals(items: IndexArray, scores: Float32Array, count: int) -> tuple[IndexArray, Float32Array]:
    """Return the `count` best items with a positive score in each row, best first, and their retrieval scores."""
    columns = np.argsort(-scores, kind="stable")[:, :count]
    items, scores = np.take_along_axis(items, columns, 1), np.take_along_axis(scores, columns, 1)
    return np.where(scores > 0, items, np.int32(-1)), scores * np.float32(_RETRIEVAL_WEIGHT)


@kernel
def _remove_forbidden_items(is_available: BoolArray, masks: ItemMasks, items: IndexArray) -> None:
    for row in range(len(items)):
        for column, item in enumerate(items[row]):
            if item >= 0 and not (is_available[item] and is_allowed(masks, row, item)):
                items[row, column] = -1


@inline_kernel
def add_postings(postings: RaggedView, term: int, weight: float, buffer: ItemScores) -> int:
    """Add `weight` times the weight of each posting of `term` to `buffer.totals`. Return the number of postings."""
    start, stop = get_row_range(postings, term)
    for position in range(start, stop):
        posting = postings.values[position]
        buffer.totals[get_item_slot(buffer, posting.item)] += weight * posting.weight
    return stop - start


@inline_kernel
def clear_totals(buffer: ItemScores) -> None:
    """Undo `add_postings`."""
    for slot in range(1, buffer.size[0]):
        buffer.slots[buffer.items[slot]], buffer.totals[slot] = 0, 0
    buffer.size[0] = 1


@kernel
def _retrieve_items(
    entries: RaggedView,
    postings: tuple[RaggedView, RaggedView],
    is_available: BoolArray,
    masks: ItemMasks,
    seeds: RecentItems,
    buffer: ItemScores,
    items: IndexArray,
    scores: Float32Array,
) -> None:
    catalog_postings, recent_postings = postings
    for row in range(len(items)):
        for index in range(MAX_RECENT_ITEMS):
            start, stop = get_row_range(entries, np.int64(seeds.items[row, index]))
            budget = np.int64(_MAX_POSTINGS_PER_LIST * seeds.weights[row, index])
            for position in range(start, stop):
                entry = entries.values[position]
                term, weight = np.int64(entry.term), seeds.weights[row, index] * entry.weight
                if budget > 0:
                    budget -= add_postings(catalog_postings, term, weight, buffer)
                    budget -= add_postings(recent_postings, term, weight, buffer)
        for slot in range(1, buffer.size[0]):
            buffer.totals[slot] *= is_available[buffer.items[slot]] and is_allowed(masks, row, buffer.items[slot])
        mask_top_k(buffer.totals[: buffer.size[0]], np.int64(items.shape[1]))
        column = 0
        for slot in range(1, buffer.size[0]):
            if buffer.totals[slot] > 0:
                items[row, column], scores[row, column] = buffer.items[slot], buffer.totals[slot]
                column += 1
        clear_totals(buffer)
