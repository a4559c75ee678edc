"""Compiles filters to bitsets of items, through an inverted index of the items' terms."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...stream.queries.item_filter import NO_FILTER, FilterTerm, ItemFilter, parse_filter
from ..numeric.arrays import NO_INDICES, BoolArray, IndexArray, sort_unique
from ..numeric.item_masks import NO_MASKS, WORD_BITS, Bitset, ItemMasks, create_bitset, pack_bitset
from ..numeric.ragged_array import RaggedView
from .filter_terms import encode_term
from .store import ChangeSet, StateStore

MAX_CACHE_BYTES = 32 << 20
MAX_CACHED_FILTERS = 2048
_ITEMS_PER_PENDING_UPDATE = 32
"""The index is rebuilt once this fraction of the items has changed. Until then a second index covers those."""


class Restriction(NamedTuple):
    """The items that one list may contain."""

    item_filter: ItemFilter = NO_FILTER
    excluded_items: IndexArray = NO_INDICES
    candidate_items: IndexArray | None = None  # None allows all


class _Postings(NamedTuple):
    codes: NDArray[np.int64]  # ascending
    rows: IndexArray  # parallel to `codes`

    @classmethod
    def from_rows(cls, terms: RaggedView) -> _Postings:
        """Invert the compact `terms`."""
        order = np.argsort(terms.values)
        return cls(terms.values[order], np.arange(len(terms.size), dtype=np.int32).repeat(terms.size)[order])

    def match_filter(self, item_filter: ItemFilter, row_count: int) -> BoolArray:
        is_match = ~self._match_any(item_filter.excluded, row_count)
        for alternatives in item_filter.required:
            is_match &= self._match_any(alternatives, row_count)
        return is_match

    def _match_any(self, terms: Iterable[FilterTerm], row_count: int) -> BoolArray:
        is_match = np.zeros(row_count, np.bool_)
        for code in map(encode_term, terms):
            is_match[self.rows[self.codes.searchsorted(code) : self.codes.searchsorted(code, "right")]] = True
        return is_match


class FilterIndex:
    """A function of `store` that is built by the first filter, so that a stream without filters pays nothing."""

    def __init__(self, store: StateStore) -> None:
        self._store = store
        self._postings: _Postings | None = None
        self._updated_items = NO_INDICES  # since `_postings` was built
        self._updated_postings: _Postings | None = None
        self._cache: OrderedDict[ItemFilter, Bitset] = OrderedDict()
        self._word_count = 0

    def apply_changes(self, change_set: ChangeSet) -> None:
        """Update the index after `change_set` was applied to the store."""
        if self._postings is None or not len(change_set.updated_items) or change_set.is_stock_update:
            return
        self._cache.clear()
        self._updated_items = sort_unique(np.concatenate([self._updated_items, change_set.updated_items]))
        self._updated_postings = None
        if len(self._updated_items) * _ITEMS_PER_PENDING_UPDATE > len(self._store.items):
            self._postings, self._updated_items = None, NO_INDICES

    def create_masks(self, users: IndexArray, restrictions: Sequence[Restriction] = ()) -> ItemMasks:
        """Return the masks of the lists of `users`: their stored filters, narrowed by `restrictions` (one per list)."""
        has_stored_filter = self._store.has_filter(users)
        if not restrictions and not has_stored_filter.any():
            return NO_MASKS
        if (word_count := -(-len(self._store.item_profiles.ts) // WORD_BITS) or 1) != self._word_count:
            self._word_count = word_count
            self._cache.clear()
        indices, bitsets, shared_indices = np.full(len(users), -1, np.int32), list[Bitset](), dict[object, int]()
        for row in range(len(users)) if restrictions else np.flatnonzero(has_stored_filter).tolist():
            item_filter, excluded_items, candidate_items = restrictions[row] if restrictions else Restriction()
            stored_filters = self._store.get_filters(int(users[row])) if has_stored_filter[row] else ()
            is_shared = candidate_items is None and not len(excluded_items)
            if is_shared and not stored_filters and item_filter == NO_FILTER:
                continue
            key = (item_filter, stored_filters) if is_shared else row
            if key not in shared_indices:
                for terms in stored_filters:
                    item_filter = item_filter.intersect(parse_filter(terms))
                bitset = self._compile_filter(item_filter)
                if len(excluded_items):
                    bitset = bitset & ~create_bitset(excluded_items, word_count)
                if candidate_items is not None:
                    bitset = bitset & create_bitset(candidate_items, word_count)
                shared_indices[key] = len(bitsets)
                bitsets.append(bitset)
            indices[row] = shared_indices[key]
        return ItemMasks(indices, np.array(bitsets)) if bitsets else NO_MASKS

    def _compile_filter(self, item_filter: ItemFilter) -> Bitset:
        """Return the matching items, from a least-recently-used cache. The result must not be modified."""
        if (bitset := self._cache.get(item_filter)) is not None:
            self._cache.move_to_end(item_filter)
            return bitset
        self._cache[item_filter] = bitset = pack_bitset(self._match_items(item_filter))
        if len(self._cache) > min(MAX_CACHED_FILTERS, MAX_CACHE_BYTES // bitset.nbytes):
            self._cache.popitem(last=False)
        return bitset

    def _match_items(self, item_filter: ItemFilter) -> BoolArray:
        terms, bit_count = self._store.item_profiles.attributes.rows, self._word_count * WORD_BITS
        if item_filter == NO_FILTER:
            return np.ones(bit_count, np.bool_)
        if self._postings is None:
            self._postings = _Postings.from_rows(terms.compact())
        is_match = self._postings.match_filter(item_filter, bit_count)
        if len(updated_items := self._updated_items):
            if self._updated_postings is None:
                self._updated_postings = _Postings.from_rows(terms.take(updated_items))
            is_match[updated_items] = self._updated_postings.match_filter(item_filter, len(updated_items))
        return is_match
