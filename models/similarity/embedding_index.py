"""Compares items by the `embedding` of their events, and finds their nearest neighbors.

A small catalog is searched exactly. A large one is scanned through 4-bit product quantization (Faiss), and the callers
compute the exact cosines of the result. Unlike a graph index, that is built in about a second for 100,000 items, so it
needs no checkpoint.
"""

from typing import Any, NamedTuple

import numpy as np
lazy import faiss

from ..numeric.arrays import NO_INDICES, Float32Array, IndexArray, ensure_capacity
from ..numeric.jit import kernel
from ..numeric.ragged_array import RaggedView
from ..state.profile_table import ProfileTable

MAX_EXACT_COMPONENTS = 1 << 21
"""The catalog is searched exactly while its embeddings have at most this many components in total."""
_MIN_QUANTIZED_ITEMS = 512
_TRAINING_ITEM_COUNT = 2048
_MAX_SUBQUANTIZER_COUNT = 96
_ITEMS_PER_CHUNK = 4096
_PRIOR_ITEM_COUNT = 10


class EmbeddingVectors(NamedTuple):
    """The kernels' view of an `EmbeddingIndex`. An update invalidates it."""

    rows: RaggedView  # by item, as stored
    inverse_norms: Float32Array  # by item; 0 if its embedding is missing, zero or not of length `size`
    size: int
    mean_cosine: float  # between two random items. For many text models it is far above 0.


class EmbeddingIndex:
    """Indexes the embeddings that have the most common size. Others occur only after `--embedding-size` has changed.

    Attributes:
        vectors: The embeddings as of `update_items`.
        items: The items that have one, ascending.
    """

    def __init__(self, profiles: ProfileTable) -> None:
        self._profiles = profiles
        self.vectors = EmbeddingVectors(profiles.perception.rows, np.zeros(0, np.float32), 0, 0.0)
        self.items = NO_INDICES
        self._matrix: Float32Array | None = None  # the unit vectors of `items`, for exact search
        self._quantized_index: Any = None
        self._quantized_items = NO_INDICES  # by row of that index; a replaced embedding keeps its row
        self._trained_item_count = 0

    def update_items(self, items: IndexArray, item_count: int) -> None:
        """Read the embeddings of the distinct `items`."""
        rows, inverse_norms = self._profiles.perception.rows, ensure_capacity(self.vectors.inverse_norms, item_count)
        self.vectors = self.vectors._replace(rows=rows, inverse_norms=inverse_norms)
        if not rows.size[items].any() and not inverse_norms[items].any():
            return
        if (size := self._profiles.get_vector_size() or 0) != self.vectors.size:
            items, self._quantized_index = np.arange(item_count, dtype=np.int32), None
        self.vectors = self.vectors._replace(size=size)
        _compute_inverse_norms(self.vectors, items)
        self.items, self._matrix = np.flatnonzero(inverse_norms).astype(np.int32), None
        sample = self.get_unit_vectors(self._sample_items(_MIN_QUANTIZED_ITEMS))
        total, count = sample.sum(axis=0), len(sample)
        mean_cosine = (float(total @ total) - count) / (count + _PRIOR_ITEM_COUNT) ** 2
        self.vectors = self.vectors._replace(mean_cosine=max(mean_cosine, 0.0))
        if self._quantized_index and len(self._quantized_items) + len(items) <= 2 * self._trained_item_count:
            self._add_quantized_items(items[inverse_norms[items] > 0])
        else:
            self._quantized_index = None

    def get_unit_vectors(self, items: IndexArray) -> Float32Array:
        """Return an array with the shape (items, size). An item without an embedding has zeros."""
        return self.sum_unit_vectors(items[:, None], np.ones((len(items), 1), np.float32))

    def sum_unit_vectors(self, items: IndexArray, weights: Float32Array) -> Float32Array:
        """Return the weighted sum for each row of `items`, which is padded with -1."""
        sums = np.zeros((len(items), self.vectors.size), np.float32)
        _sum_unit_vectors(self.vectors, np.ascontiguousarray(items), weights, sums)
        return sums

    def prepare_search(self) -> None:
        """Build the index that `find_neighbors` reads, unless it is current."""
        item_count, size = len(self.items), self.vectors.size
        if self._matrix is not None or self._quantized_index:
            return
        if item_count * size <= MAX_EXACT_COMPONENTS or item_count < _MIN_QUANTIZED_ITEMS:
            self._matrix = self.get_unit_vectors(self.items)
            return
        faiss.omp_set_num_threads(1)
        subquantizer_count = min(size, _MAX_SUBQUANTIZER_COUNT)
        padded_size = -(-size // subquantizer_count) * subquantizer_count
        description = f"Pad{padded_size},PQ{subquantizer_count}x4fs"
        self._quantized_index = faiss.index_factory(size, description, faiss.METRIC_L2)
        self._quantized_index.train(self.get_unit_vectors(self._sample_items(_TRAINING_ITEM_COUNT)))
        self._quantized_items, self._trained_item_count = NO_INDICES, item_count
        self._add_quantized_items(self.items)

    def find_neighbors(self, queries: Float32Array, count: int) -> IndexArray:
        """Return at most `count` near items for each of `queries`, in any order and padded with -1.

        Call `prepare_search` first. A row may have duplicates, and items whose embedding has changed.
        """
        count = min(count, len(self.items))
        if self._matrix is not None:
            return self.items[np.argpartition(queries @ self._matrix.T, -count)[:, -count:]]
        faiss.omp_set_num_threads(1)  # the setting applies to the calling thread
        rows = self._quantized_index.search(queries, count)[1]
        return np.where(rows < 0, np.int32(-1), self._quantized_items[rows])

    def _sample_items(self, count: int) -> IndexArray:
        """Return between `count` and twice as many items, or all."""
        return self.items[:: max(len(self.items) // count, 1)]

    def _add_quantized_items(self, items: IndexArray) -> None:
        for start in range(0, len(items), _ITEMS_PER_CHUNK):
            self._quantized_index.add(self.get_unit_vectors(items[start : start + _ITEMS_PER_CHUNK]))
        self._quantized_items = np.concatenate([self._quantized_items, items])


@kernel
def _compute_inverse_norms(vectors: EmbeddingVectors, items: IndexArray) -> None:
    for item in items:
        start, squared_norm = vectors.rows.start[item], 0.0
        for position in range(start, start + vectors.size * (vectors.rows.size[item] == vectors.size)):
            squared_norm += np.float64(vectors.rows.values[position]) ** 2
        vectors.inverse_norms[item] = 1 / np.sqrt(squared_norm) if squared_norm > 1e-60 else 0


@kernel
def _sum_unit_vectors(vectors: EmbeddingVectors, items: IndexArray, weights: Float32Array, sums: Float32Array) -> None:
    for row in range(len(items)):
        for index, item in enumerate(items[row]):
            if 0 <= item < len(vectors.inverse_norms) and vectors.inverse_norms[item]:
                values, factor = vectors.rows.values[vectors.rows.start[item] :], vectors.inverse_norms[item]
                for component in range(vectors.size):
                    sums[row, component] += weights[row, index] * factor * values[component]


@kernel
def compute_embedding_similarities(
    vectors: EmbeddingVectors, queries: Float32Array, items: IndexArray, similarities: Float32Array
) -> None:
    """Write how far the product of each of `items` with its row's query exceeds `mean_cosine`, on a scale of 0 to 1."""
    for row in range(len(items)):
        for column, item in enumerate(items[row]):
            if 0 <= item < len(vectors.inverse_norms) and vectors.inverse_norms[item]:
                values, product = vectors.rows.values[vectors.rows.start[item] :], np.float32(0)
                for component in range(vectors.size):
                    product += queries[row, component] * values[component]
                excess = product * vectors.inverse_norms[item] - vectors.mean_cosine
                similarities[row, column] = max(excess / (1 - vectors.mean_cosine), 0)
