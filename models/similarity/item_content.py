"""The content vector of each item: its labels, its words and its embedding."""

from threading import RLock

import numpy as np

from ..component import Component
from ..model import Model
from ..numeric.arrays import NO_INDICES, BoolArray, Float32Array, IndexArray, StateDict, ensure_capacity, sort_unique
from ..numeric.ragged_array import RaggedView
from ..state.store import ChangeSet
from .embedding_index import EmbeddingIndex, compute_embedding_similarities
from .term_index import TermIndex, compute_term_cosines

EMBEDDING = 2
"""The channel after `LABELS` and `WORDS`."""
CHANNEL_COUNT = 3
ITEMS_PER_TERM = 256

# Work that is proportional to the catalog is amortized, in units of items. Small catalogs never lag.
_BASE_BUDGET = 512
_BUDGET_PER_UPDATED_ITEM = 16
_MAX_UNUSED_TERM_FRACTION = 0.75


class ItemContent(Component):
    """A function of the store. It is built on first use, so that training and lists without content pay nothing.

    Its methods may be called on several threads. `terms` and `embeddings` are valid after `update_vectors`.

    Attributes:
        version: Changes whenever a vector does.
    """

    name = "content"
    _is_outdated: BoolArray  # by item
    _has_outdated_items: bool
    _budget: int
    _recent_items: IndexArray  # updated since all weights were computed
    _postings: RaggedView | None
    _recent_postings: RaggedView | None

    def __init__(self, model: Model, state: StateDict) -> None:
        super().__init__(model, state)
        self._lock, self.version = RLock(), 0
        self._reset_indexes()

    def apply_changes(self, change_set: ChangeSet) -> None:
        self._budget += len(change_set.ratings.row)
        if len(items := change_set.updated_items) and not change_set.is_stock_update:
            self._is_outdated = ensure_capacity(self._is_outdated, len(self.model.store.items))
            self._is_outdated[items] = self._has_outdated_items = True

    def update_vectors(self) -> None:
        """Read the profiles that have changed."""
        with self._lock:
            if not self._has_outdated_items:
                return
            items, item_count = np.flatnonzero(self._is_outdated).astype(np.int32), len(self.model.store.items)
            self._is_outdated[items] = self._has_outdated_items = False
            self.terms.update_items(items, item_count)
            self.embeddings.update_items(items, item_count)
            self.version += 1
            self._budget += _BUDGET_PER_UPDATED_ITEM * len(items)
            self._recent_items, self._recent_postings = sort_unique(np.concatenate([self._recent_items, items])), None
            if _BASE_BUDGET + _BUDGET_PER_UPDATED_ITEM * len(self._recent_items) < item_count:
                self.terms.update_weights(items)
            elif self.terms.unused_term_fraction > _MAX_UNUSED_TERM_FRACTION and len(items) < self._count_profiles():
                self._reset_indexes()
                self.update_vectors()
            else:
                self.terms.update_weights(np.arange(item_count, dtype=np.int32))
                self._recent_items, self._postings = NO_INDICES, None

    def prepare_search(self) -> tuple[RaggedView, RaggedView]:
        """Prepare `embeddings.find_neighbors`, and return the postings of the catalog and of its latest updates.

        Each term has its `ITEMS_PER_TERM` most rated items. The postings of the catalog may have outdated entries.
        """
        with self._lock:
            self.update_vectors()
            self.embeddings.prepare_search()
            item_count = len(self.model.store.items)
            if self._postings is None or (self._budget and _BASE_BUDGET + self._budget >= item_count):
                items = np.flatnonzero(self.terms.vectors.entries.size).astype(np.int32)
                order = np.argsort(-self.model.item_statistics.rating_counts[items], kind="stable")
                self._postings, self._budget = self.terms.create_postings(items[order], ITEMS_PER_TERM), 0
                self._recent_postings = None
            if self._recent_postings is None:
                self._recent_postings = self.terms.create_postings(self._recent_items[::-1].copy(), ITEMS_PER_TERM)
            return self._postings, self._recent_postings

    def _count_profiles(self) -> int:
        return int(np.count_nonzero(self.model.store.item_profiles.present))

    def _reset_indexes(self) -> None:
        profiles = self.model.store.item_profiles
        self.terms, self.embeddings = TermIndex(profiles), EmbeddingIndex(profiles)
        self._is_outdated = profiles.present.copy()
        self._has_outdated_items, self._budget = True, 0
        self._recent_items, self._postings, self._recent_postings = NO_INDICES, None, None


class ContentComparator:
    """Computes content similarities. It holds a scratch array, so each thread needs its own instance."""

    def __init__(self) -> None:
        self._term_scores: Float32Array = np.zeros(0, np.float32)

    def compute_similarities(
        self, content: ItemContent, profile_items: IndexArray, profile_weights: Float32Array, items: IndexArray
    ) -> Float32Array:
        """Return the weighted mean similarity of each of `items` to the `profile_items` of its row, from 0 to 1.

        Args:
            content: The item vectors.
            profile_items: The shape is (lists, n), padded with -1.
            profile_weights: Parallel to `profile_items`. Each row sums to at most 1.
            items: The shape is (lists, candidates), padded with -1.

        Returns:
            An array with the shape (`CHANNEL_COUNT`, lists, candidates).
        """
        content.update_vectors()
        vectors, embeddings = content.terms.vectors, content.embeddings
        self._term_scores = ensure_capacity(self._term_scores, len(vectors.item_counts))
        profile_items, items = np.ascontiguousarray(profile_items), np.ascontiguousarray(items)
        similarities = np.zeros((CHANNEL_COUNT, *items.shape), np.float32)
        compute_term_cosines(vectors.entries, profile_items, profile_weights, items, self._term_scores, similarities)
        if len(embeddings.items):
            queries = embeddings.sum_unit_vectors(profile_items, profile_weights)
            compute_embedding_similarities(embeddings.vectors, queries, items, similarities[EMBEDDING])
        return similarities
