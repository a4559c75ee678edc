"""Item embeddings from a truncated SVD of the likes: items that the same users like have similar vectors.

The rating factors predict how a user would rate an item. These predict which items the user would choose. Heavy raters
and popular items are down-weighted. Each common attribute value has an embedding too: the mean of its users' items.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..component import Component, TrainingData
from ..feedback.relevance import RelevanceTransform
from ..model import Model
from ..numeric.arrays import Float32Array, IndexArray, StateDict, ensure_capacity
from ..numeric.index_mapping import IndexMapping
from ..numeric.jit import inline_kernel, kernel
from ..numeric.ragged_array import RaggedView
from ..numeric.simd import VECTOR_WIDTH, load_vector, prefetch, store_vector
from ..query import Query
from .item_rows import assign_item_rows
from .profile_neighbors import ATTRIBUTE_BUCKET_COUNT

EMBEDDING_SIZE = 2 * VECTOR_WIDTH
_DEGREE_DAMPING = 10
_ITERATION_COUNT = 6
_NOISE_FRACTION = 0.95
"""This fraction of the smallest eigenvalue is subtracted from each. In sparse data, chance alone produces that much."""
_EIGENVALUE_EXPONENT = 0.35
"""Each dimension is scaled by the remainder of its eigenvalue, raised to this power."""
_PREFETCH_DISTANCE = 12
_MIN_ATTRIBUTE_IMPORTANCE = 0.01
_MIN_USERS_PER_ATTRIBUTE_VALUE = 5
"""A rarer value has no embedding, because that would disclose the likes of its few users."""


class EmbeddingView(NamedTuple):
    item_rows: IndexArray  # (items,): see `assign_item_rows`
    vectors: Float32Array  # (rows, EMBEDDING_SIZE): row 0 is zeros
    attribute_codes: NDArray[np.int64]  # (buckets,): each code is at its remainder modulo the bucket count
    attribute_vectors: Float32Array  # (buckets, EMBEDDING_SIZE): the mean of the value's users, minus that of all users


class ItemEmbeddings(Component):
    """The embeddings change only by training.

    Attributes:
        view: The embeddings. They cover every item after `prepare_query`.
        attribute_importance: For each attribute bucket, how well its value predicts likes.
    """

    name = "embeddings"
    trained_keys = "item_rows", "vectors", "attribute_codes", "attribute_vectors"

    def __init__(self, model: Model, state: StateDict) -> None:
        super().__init__(model, state)
        self._state = state
        self.view = EmbeddingView(
            state["item_rows"], state["vectors"], state["attribute_codes"], state["attribute_vectors"]
        )
        norms = np.broadcast_to(np.linalg.norm(self.view.attribute_vectors, axis=1), ATTRIBUTE_BUCKET_COUNT)
        self.attribute_importance: Float32Array = norms + np.float32(_MIN_ATTRIBUTE_IMPORTANCE)

    @classmethod
    def fit(cls, data: TrainingData) -> StateDict:
        ratings, attributes = data.sample.ratings, data.sample.user_profiles.attributes
        item_degrees = np.bincount(ratings.target, minlength=data.item_count)
        item_rows, selected = assign_item_rows(item_degrees)
        zero_vector = np.zeros((1, EMBEDDING_SIZE), np.float32)
        state: StateDict = {
            "item_rows": item_rows,
            "vectors": zero_vector,
            "attribute_codes": np.zeros(1, np.int64),
            "attribute_vectors": zero_vector,
        }
        if not len(selected):
            return state

        user_degrees = np.bincount(ratings.source)
        ratings = ratings.take(item_rows[ratings.target] > 0)
        user_rows = (np.cumsum(user_degrees > 0, dtype=np.int32) - 1)[ratings.source]
        rows = item_rows[ratings.target]
        relevance = RelevanceTransform.from_scale(data.scale).to_linear_relevance(ratings.value)
        choices = (relevance + (relevance > 0)) / 2  # even a medium rating is strong evidence of co-occurrence
        norms = np.sqrt(
            (user_degrees[ratings.source] + _DEGREE_DAMPING) * (item_degrees[ratings.target] + _DEGREE_DAMPING)
        )
        weights = (choices / norms).astype(np.float32)
        del choices, norms
        state["vectors"] = vectors = compute_item_vectors(
            user_rows, rows, weights, len(selected) + 1, data.settings.seed
        )
        vectors[1:] -= np.average(vectors[1:], axis=0, weights=item_degrees[selected])

        users = np.flatnonzero(user_degrees)[: user_rows.max() + 1]
        if attributes.size[users].any():
            vector_sums = _multiply_sparse(user_rows, rows, relevance, vectors, len(users))
            user_vectors = (vector_sums / (np.bincount(user_rows, relevance)[:, None] + 1)).astype(np.float32)
            state["attribute_codes"], state["attribute_vectors"] = compute_attribute_vectors(
                user_vectors, attributes.take(users)
            )
        return state

    @classmethod
    def reindex_state(cls, state: StateDict, users: IndexMapping, items: IndexMapping) -> StateDict:
        return state | {"item_rows": items.take_rows(state["item_rows"])}

    def prepare_query(self, query: Query) -> None:
        if (item_count := len(self.model.store.items)) > len(self.view.item_rows):
            self.view = self.view._replace(item_rows=ensure_capacity(self.view.item_rows, item_count))

    def get_state(self) -> StateDict:
        return self._state


def compute_item_vectors(
    users: IndexArray, rows: IndexArray, weights: Float32Array, row_count: int, seed: int
) -> Float32Array:
    """Return a unit vector for each item row, from the truncated SVD of the matrix M[users, rows] = weights.

    Each dimension is scaled by how far its eigenvalue exceeds the noise level.

    The solver is shifted subspace iteration.
    On FilmTrust and MovieLens, the three solvers of `scipy.sparse.linalg.svds` take 3 to 8 times its CPU time, and
    importing them adds 0.5 s to every command that trains.
    """
    vectors = np.asarray(
        np.random.default_rng(seed).standard_normal((row_count, EMBEDDING_SIZE), np.float32), np.float32
    )
    vectors[0], shift = 0, np.float32(0)
    for iteration in range(_ITERATION_COUNT):
        user_vectors = _multiply_sparse(users, rows, weights, vectors, users.max() + 1)
        product = _multiply_sparse(rows, users, weights, user_vectors, row_count)
        del user_vectors
        product -= shift * vectors
        squared_norms, rotation = np.linalg.eigh((product.T @ product).astype(np.float64))
        is_nonzero = squared_norms > 1e-6 * squared_norms[-1]
        norms = np.sqrt(np.where(is_nonzero, squared_norms, np.inf))
        vectors, eigenvalues = product @ (rotation / norms).astype(np.float32), np.where(is_nonzero, norms + shift, 0)
        # Sparse data has many nearly equal eigenvalues. Centering the unwanted ones on 0 speeds up convergence.
        shift = np.float32(eigenvalues[0] / 2 if iteration else 0)
    vectors *= np.maximum(eigenvalues - _NOISE_FRACTION * eigenvalues[0], 0) ** _EIGENVALUE_EXPONENT
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + np.float32(1e-9))


def compute_attribute_vectors(
    user_vectors: Float32Array, attributes: RaggedView
) -> tuple[NDArray[np.int64], Float32Array]:
    """Return `EmbeddingView.attribute_codes` and `.attribute_vectors`.

    Args:
        user_vectors: Each user's mean item vector, with the shape (users, EMBEDDING_SIZE).
        attributes: The attribute codes of the same users, compacted.
    """
    codes, user_counts = np.unique(attributes.values, return_counts=True)
    common = np.argsort(user_counts, kind="stable")[-ATTRIBUTE_BUCKET_COUNT:]
    common_codes = codes[common[user_counts[common] >= _MIN_USERS_PER_ATTRIBUTE_VALUE]]
    bucket_codes = np.zeros(ATTRIBUTE_BUCKET_COUNT, np.int64)
    bucket_codes[common_codes % ATTRIBUTE_BUCKET_COUNT] = common_codes  # in a collision, the more common code is last

    buckets = (attributes.values % ATTRIBUTE_BUCKET_COUNT).astype(np.int32)
    has_bucket = bucket_codes[buckets] == attributes.values
    users = np.arange(len(user_vectors), dtype=np.int32).repeat(attributes.size)[has_bucket]
    buckets, centered = buckets[has_bucket], user_vectors - user_vectors.mean(axis=0)
    counts = np.bincount(buckets, minlength=ATTRIBUTE_BUCKET_COUNT)
    sums = _multiply_sparse(buckets, users, np.ones(len(users), np.float32), centered, ATTRIBUTE_BUCKET_COUNT)
    variance = float(np.square(centered).sum()) / len(centered)
    pseudo_counts = _estimate_shrinkage(bucket_codes >> 32, counts, sums, variance)
    return bucket_codes, (sums / (counts + pseudo_counts)[:, None]).astype(np.float32)


def _estimate_shrinkage(
    name_hashes: NDArray[np.int64], counts: NDArray[np.intp], sums: Float32Array, variance: float
) -> NDArray[np.float64]:
    """Return, for each bucket, the number of average users with which its mean is smoothed.

    That is the variance within the values of its attribute, divided by the variance between them. It is very large if
    the values differ only by chance.
    """
    _, attribute = np.unique(name_hashes, return_inverse=True)
    excess_squares = np.square(sums).sum(axis=1) / np.maximum(counts, 1) - variance * (counts > 0)
    explained_fraction = np.bincount(attribute, excess_squares) / (variance * np.bincount(attribute, counts) + 1e-12)
    return np.asarray(1 / explained_fraction.clip(1e-6, 0.5) - 1)[attribute]


def _multiply_sparse(
    rows: IndexArray, columns: IndexArray, weights: Float32Array, dense: Float32Array, row_count: int
) -> Float32Array:
    """Return M @ `dense`, where M has `row_count` rows and M[rows, columns] = weights."""
    product = np.zeros((row_count, EMBEDDING_SIZE), np.float32)
    _accumulate_product(rows, columns, weights, dense, product)
    return product


@inline_kernel
def add_vector(total: Float32Array, vector: Float32Array, weight: float) -> None:
    """Add `vector * weight` to `total`. Both have the length `EMBEDDING_SIZE`."""
    for start in range(0, EMBEDDING_SIZE, VECTOR_WIDTH):
        store_vector(total, start, load_vector(total, start) + load_vector(vector, start) * weight)


@kernel
def _accumulate_product(
    rows: IndexArray, columns: IndexArray, weights: Float32Array, dense: Float32Array, product: Float32Array
) -> None:
    for index in range(len(rows)):
        upcoming = min(index + _PREFETCH_DISTANCE, len(rows) - 1)
        prefetch(product, np.int64(rows[upcoming]))
        prefetch(dense, np.int64(columns[upcoming]))
        add_vector(product[rows[index]], dense[columns[index]], weights[index])
