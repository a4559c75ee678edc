"""The TF-IDF vectors of the items' terms, and inverted indexes over them."""

from itertools import batched
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy import pyarrow as pa

from ..numeric.arrays import NO_INDICES, Float32Array, IndexArray, ensure_capacity
from ..numeric.jit import inline_kernel, kernel
from ..numeric.ragged_array import RaggedArray, RaggedView
from ..state.profile_table import ProfileTable
from .content_terms import ItemTerms, extract_terms

LABELS, WORDS = range(2)
"""The channels. An item's vector has unit length in each, so that a long text does not outweigh its categories."""
MAX_TERMS_PER_ITEM = 128

_ENTRY_DTYPE = np.dtype([("term", np.int32), ("weight", np.float32), ("field", np.uint8)], align=True)
_POSTING_DTYPE = np.dtype([("item", np.int32), ("weight", np.float32)], align=True)
_CATEGORY_FIELD, _ATTRIBUTE_FIELD, _TITLE_FIELD, _DESCRIPTION_FIELD = range(4)
_FIELD_WEIGHTS = 1.0, 0.25, 1.0, 0.5
"""By field. A rare attribute value, such as a size, must not outweigh a category."""
_ITEMS_PER_CHUNK = 4096


class TermVectors(NamedTuple):
    """The kernels' view of a `TermIndex`. An update invalidates it."""

    entries: RaggedView  # by item, records of `term`, `weight` and `field`; the labels come first
    item_counts: IndexArray  # by term
    sorted_codes: NDArray[np.int64]
    sorted_terms: IndexArray  # parallel to `sorted_codes`


class TermIndex:
    """Holds the vectors of the items that were passed to `update_items`."""

    def __init__(self, profiles: ProfileTable) -> None:
        self._profiles = profiles
        self._entries = RaggedArray.empty(_ENTRY_DTYPE)
        self._item_counts, self._sorted_terms = NO_INDICES, NO_INDICES
        self._sorted_codes = np.zeros(0, np.int64)

    @property
    def vectors(self) -> TermVectors:
        return TermVectors(self._entries.rows, self._item_counts, self._sorted_codes, self._sorted_terms)

    @property
    def unused_term_fraction(self) -> float:
        return 1 - np.count_nonzero(self._item_counts) / max(len(self._sorted_codes), 1)

    def update_items(self, items: IndexArray, item_count: int) -> None:
        """Read the terms of the distinct `items`. Their weights are zero until `update_weights`."""
        self._entries.reserve(item_count)
        for chunk in map(np.array, batched(items, _ITEMS_PER_CHUNK, strict=False)):
            item_terms = extract_terms(self._profiles, chunk)
            terms = self._intern_codes(item_terms.codes.values)
            entries, sizes = np.zeros(len(terms), _ENTRY_DTYPE), np.zeros(len(chunk), np.int32)
            _fill_entries(item_terms, terms, np.full(len(self._sorted_codes), -1, np.int32), entries, sizes)
            entries = entries[: sizes.sum()]
            np.subtract.at(self._item_counts, self._entries.rows.take(chunk).values["term"], np.int32(1))
            np.add.at(self._item_counts, entries["term"], np.int32(1))
            self._entries.replace(chunk, RaggedView.from_sizes(sizes, entries))

    def update_weights(self, items: IndexArray) -> None:
        """Compute the weights of `items` from the current document frequencies."""
        _compute_weights(self.vectors, np.count_nonzero(self._entries.rows.size), items)

    def create_postings(self, items: IndexArray, max_items_per_term: int) -> RaggedView:
        """Return, by term, the (item, weight) records of the first `max_items_per_term` of `items` that have it."""
        capacities = np.zeros(len(self._sorted_codes), np.int32)
        _count_terms(self._entries.rows, items, capacities)
        np.minimum(capacities, max_items_per_term, out=capacities)
        postings = RaggedView.from_sizes(capacities.copy(), np.empty(capacities.sum(), _POSTING_DTYPE))
        postings.size.fill(0)
        _fill_postings(self._entries.rows, items, capacities, postings)
        return postings

    def _intern_codes(self, codes: NDArray[np.int64]) -> IndexArray:
        """Return the term of each of `codes`, adding the unknown ones."""
        encoded, term_count = pa.array(codes).dictionary_encode(), len(self._sorted_codes)
        distinct_codes = encoded.dictionary.to_numpy()
        new_codes = np.sort(distinct_codes)
        positions = self._sorted_codes.searchsorted(new_codes)
        if (is_new := positions == self._sorted_codes.searchsorted(new_codes, "right")).any():
            new_codes, positions = new_codes[is_new], positions[is_new]
            self._sorted_codes = np.insert(self._sorted_codes, positions, new_codes)
            self._sorted_terms = np.insert(self._sorted_terms, positions, term_count + np.arange(len(new_codes)))
            self._item_counts = ensure_capacity(self._item_counts, len(self._sorted_codes))
        terms: IndexArray = self._sorted_terms[self._sorted_codes.searchsorted(distinct_codes)]
        return terms.take(encoded.indices.to_numpy())


@inline_kernel
def get_row_range(rows: RaggedView, row: int) -> tuple[int, int]:
    """Return the range of `rows.values` for `row`, which is empty if `row` is out of range."""
    if 0 <= row < len(rows.size):
        return rows.start[row], rows.start[row] + rows.size[row]
    return np.int64(0), np.int64(0)


@inline_kernel
def get_channel(field: int) -> int:
    return LABELS if field <= _ATTRIBUTE_FIELD else WORDS


@kernel
def find_term(vectors: TermVectors, code: int) -> int:
    """Return the term with `code`, or -1."""
    position = np.searchsorted(vectors.sorted_codes, code)
    is_found = position < len(vectors.sorted_codes) and vectors.sorted_codes[position] == code
    return np.int64(vectors.sorted_terms[position]) if is_found else -1


@kernel
def _fill_entries(
    item_terms: ItemTerms, terms: IndexArray, last_rows: IndexArray, entries: NDArray[Any], sizes: IndexArray
) -> None:
    """Write the first `MAX_TERMS_PER_ITEM` distinct terms of each row to `entries`, and their number to `sizes`."""
    codes, entry_count = item_terms.codes, 0
    for row in range(len(sizes)):
        title_start = codes.start[row] + item_terms.label_counts[row]
        for position in range(codes.start[row], codes.start[row] + codes.size[row]):
            if codes.values[position] and last_rows[terms[position]] != row and sizes[row] < MAX_TERMS_PER_ITEM:
                text_field = (
                    _TITLE_FIELD if position < title_start + item_terms.title_counts[row] else _DESCRIPTION_FIELD
                )
                entries[entry_count].term = terms[position]
                is_category = position < codes.start[row] + item_terms.category_counts[row]
                label_field = _CATEGORY_FIELD if is_category else _ATTRIBUTE_FIELD
                entries[entry_count].field = label_field if position < title_start else text_field
                last_rows[terms[position]], sizes[row], entry_count = row, sizes[row] + 1, entry_count + 1


@kernel
def _compute_weights(vectors: TermVectors, document_count: int, items: IndexArray) -> None:
    entries = vectors.entries.values
    for item in items:
        start, stop = get_row_range(vectors.entries, np.int64(item))
        label_sum = word_sum = 0.0
        for position in range(start, stop):
            entry = entries[position]
            weight = np.log(np.float32(1 + document_count / vectors.item_counts[entry.term]))
            entry.weight = weight * _FIELD_WEIGHTS[entry.field]
            label_sum += entry.weight**2 * (get_channel(entry.field) == LABELS)
            word_sum += entry.weight**2 * (get_channel(entry.field) == WORDS)
        for position in range(start, stop):
            entries[position].weight /= np.sqrt(
                label_sum if get_channel(entries[position].field) == LABELS else word_sum
            )


@kernel
def _count_terms(entries: RaggedView, items: IndexArray, counts: IndexArray) -> None:
    for item in items:
        start, stop = get_row_range(entries, np.int64(item))
        for position in range(start, stop):
            counts[entries.values[position].term] += 1


@kernel
def _fill_postings(entries: RaggedView, items: IndexArray, capacities: IndexArray, postings: RaggedView) -> None:
    for item in items:
        start, stop = get_row_range(entries, np.int64(item))
        for position in range(start, stop):
            term = entries.values[position].term
            if postings.size[term] < capacities[term]:
                posting = postings.values[postings.start[term] + postings.size[term]]
                posting.item, posting.weight = item, entries.values[position].weight
                postings.size[term] += 1


@kernel
def compute_term_cosines(
    entries: RaggedView,
    profile_items: IndexArray,
    profile_weights: Float32Array,
    items: IndexArray,
    scratch: Float32Array,
    cosines: Float32Array,
) -> None:
    """Add the weighted sum of each item's cosines with the `profile_items` of its row to `cosines`.

    Args:
        entries: `TermVectors.entries`.
        profile_items: The shape is (lists, n), padded with -1.
        profile_weights: Parallel to `profile_items`.
        items: The shape is (lists, candidates), padded with -1.
        scratch: Zeros, at least one for each term. They are restored.
        cosines: The shape is (2 or more, lists, candidates), indexed by channel.
    """
    for row in range(len(items)):
        for index in range(profile_items.shape[1]):
            start, stop = get_row_range(entries, np.int64(profile_items[row, index]))
            for position in range(start, stop):
                scratch[entries.values[position].term] += profile_weights[row, index] * entries.values[position].weight
        for column in range(items.shape[1]):
            start, stop = get_row_range(entries, np.int64(items[row, column]))
            for position in range(start, stop):
                entry = entries.values[position]
                cosines[get_channel(entry.field), row, column] += scratch[entry.term] * entry.weight
        for item in profile_items[row]:
            start, stop = get_row_range(entries, np.int64(item))
            for position in range(start, stop):
                scratch[entries.values[position].term] = 0
