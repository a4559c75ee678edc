"""Finds the new items that suit a user: those that share content with their recent likes or match their interests."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..feedback.recent_items import MAX_RECENT_ITEMS, RecentItems
from ..numeric.arrays import Float32Array, IndexArray
from ..numeric.jit import kernel
from ..numeric.ragged_array import RaggedView
from ..numeric.sparse_accumulator import SparseAccumulator, clear_accumulator, get_or_insert
from ..popularity.new_item_pool import NewItemPool, hash_ids
from ..similarity.item_content import ItemContent
from ..similarity.term_index import LABELS, TermVectors, find_term, get_channel, get_row_range
from ..state.profile_table import PATH_END
from ..state.store import StateStore
from .item_scores import ItemScores, get_item_slot
from .similar_content import add_postings, clear_totals

IS_INTEREST = 0
"""The column of `AffinityBuffer.items.scores` that is positive if the item matches a stated interest."""

_ITEMS_PER_TERM = 32
_MAX_TERMS_PER_ITEM = 24
_MAX_INTEREST_ENTRIES = 48
_MAX_POSTINGS_PER_LIST = 512
_MAX_EMBEDDED_ITEMS = 1024
_MAX_EMBEDDING_COMPONENTS = 1 << 17
"""Limits the embeddings that each list is compared with."""
_MIN_EMBEDDING_SIMILARITY = 0.1
_INTEREST_AFFINITY = 0.5
_MIN_SHARING_ITEMS = 3
_WEIGHT, _LABEL_COUNT = range(2)


class PoolView(NamedTuple):
    items: IndexArray
    item_hashes: NDArray[np.int64]  # by item
    postings: RaggedView
    embedded_items: IndexArray


class UserContent(NamedTuple):
    """The inputs of `compute_affinities` for a batch of lists."""

    pool: PoolView
    vectors: TermVectors
    interests: RaggedView  # by user
    recent: RecentItems
    embedding_similarities: Float32Array  # (lists, embedded items)


class AffinityBuffer(NamedTuple):
    """Scratch arrays for one thread. `items.totals` holds the affinities."""

    terms: SparseAccumulator
    items: ItemScores

    @classmethod
    def empty(cls) -> AffinityBuffer:
        item_count = _MAX_POSTINGS_PER_LIST + (_MAX_INTEREST_ENTRIES + 1) * _ITEMS_PER_TERM + _MAX_EMBEDDED_ITEMS
        return cls(SparseAccumulator.empty(MAX_RECENT_ITEMS * _MAX_TERMS_PER_ITEM, 2), ItemScores.empty(item_count, 1))

    def ensure_capacity(self, item_count: int) -> AffinityBuffer:
        return self._replace(items=self.items.ensure_capacity(item_count))


class NewItemIndex:
    """An index of the content of a `NewItemPool`. Where it is truncated, each window keeps other items."""

    def __init__(self) -> None:
        self._indexed_items: IndexArray | None = None
        self._indexed_versions = -1, -1

    def update(self, store: StateStore, content: ItemContent, pool: NewItemPool) -> None:
        """Rebuild the index if the pool, its window or any item's content has changed."""
        content.update_vectors()
        self._store, self._content = store, content
        if pool.items is self._indexed_items and (content.version, pool.window) == self._indexed_versions:
            return
        self._indexed_items, self._indexed_versions = pool.items, (content.version, pool.window)
        item_hashes, embeddings = np.zeros(len(store.items), np.int64), content.embeddings
        item_hashes[pool.items] = hash_ids(store.items.ids, pool.items, pool.window)
        items = pool.items[np.argsort(item_hashes[pool.items], kind="stable")]
        embedded_count = min(_MAX_EMBEDDING_COMPONENTS // max(embeddings.vectors.size, 1), _MAX_EMBEDDED_ITEMS)
        embedded_items = items[embeddings.vectors.inverse_norms[items] > 0][:embedded_count]
        self._embedding_matrix = embeddings.get_unit_vectors(embedded_items)
        self._view = PoolView(items, item_hashes, content.terms.create_postings(items, _ITEMS_PER_TERM), embedded_items)

    def describe_users(self, recent: RecentItems) -> UserContent:
        """Return the inputs for the users whose likes are `recent`. Call `update` first."""
        embeddings = self._content.embeddings
        similarities = embeddings.sum_unit_vectors(*recent) @ self._embedding_matrix.T
        similarities -= embeddings.vectors.mean_cosine
        similarities /= 1 - embeddings.vectors.mean_cosine
        interests = self._store.user_profiles.categories.rows
        return UserContent(self._view, self._content.terms.vectors, interests, recent, similarities)


@kernel
def compute_affinities(users: UserContent, row: int, user: int, buffer: AffinityBuffer) -> bool:
    """Sum each new item's similarities to the recent likes of list `row`, and add its matches with the interests.

    Returns:
        Whether `user` states any interest.
    """
    terms, entries, postings = buffer.terms, users.vectors.entries, users.pool.postings
    for index in range(MAX_RECENT_ITEMS):
        start, stop = get_row_range(entries, np.int64(users.recent.items[row, index]))
        for position in range(start, min(stop, start + _MAX_TERMS_PER_ITEM)):
            entry = entries.values[position]
            term_index = get_or_insert(terms, np.int64(entry.term))
            terms.sums[_WEIGHT, term_index] += users.recent.weights[row, index] * entry.weight
            terms.sums[_LABEL_COUNT, term_index] += get_channel(entry.field) == LABELS
    budget = _MAX_POSTINGS_PER_LIST
    for index in range(terms.size[0]):
        if budget > 0:
            budget -= add_postings(postings, np.int64(terms.keys[index]), terms.sums[_WEIGHT, index], buffer.items)
    for index, similarity in enumerate(users.embedding_similarities[row]):
        if similarity >= _MIN_EMBEDDING_SIMILARITY:
            buffer.items.totals[get_item_slot(buffer.items, users.pool.embedded_items[index])] += similarity

    start, stop = get_row_range(users.interests, user)
    for position in range(start + 1, min(stop, start + _MAX_INTEREST_ENTRIES)):
        if users.interests.values[position] == PATH_END:
            term = find_term(users.vectors, users.interests.values[position - 1])
            first, last = get_row_range(postings, term)
            for posting in postings.values[first:last]:
                slot = get_item_slot(buffer.items, posting.item)
                buffer.items.totals[slot] += _INTEREST_AFFINITY * (1 + posting.weight)
                buffer.items.scores[slot, IS_INTEREST] = 1
    return stop > start


@kernel
def has_shared_labels(users: UserContent, row: int, item: int, buffer: AffinityBuffer) -> bool:
    """Return whether `item` has every label that all of several recent likes share. Call `compute_affinities` first."""
    like_count, entries = 0, users.vectors.entries
    for liked_item in users.recent.items[row]:
        like_count += liked_item >= 0
    start, stop = get_row_range(entries, item)
    for index in range(buffer.terms.size[0] if like_count >= _MIN_SHARING_ITEMS else 0):
        is_missing = buffer.terms.sums[_LABEL_COUNT, index] == like_count
        for position in range(start, stop):
            is_missing &= entries.values[position].term != buffer.terms.keys[index]
        if is_missing:
            return False
    return True


@kernel
def clear_affinities(buffer: AffinityBuffer) -> None:
    clear_accumulator(buffer.terms)
    for slot in range(buffer.items.size[0]):
        buffer.items.scores[slot, IS_INTEREST] = 0
    clear_totals(buffer.items)
