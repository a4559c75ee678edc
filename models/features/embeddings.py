"""The dot product of an item's embedding with mean embeddings that describe the user."""

from typing import NamedTuple

import numpy as np

from ..feedback.relevance import RelevanceTransform, compute_signed_preference
from ..numeric.arrays import BoolArray, Float32Array, IndexArray
from ..numeric.jit import inline_kernel, kernel
from ..numeric.ragged_array import RaggedView
from ..numeric.simd import VECTOR_WIDTH, load_vector, reduce_sum, store_vector
from ..query import Histories
from ..ranking.reasons import Reason
from ..retrieval.social import FOLLOWEES, TWO_HOP_NEIGHBORS
from ..similarity.item_embeddings import EMBEDDING_SIZE, EmbeddingView, ItemEmbeddings, add_vector
from ..state.adjacency import get_last_neighbor_range
from .extractor import FeatureBatch, FeatureExtractor
from .feature import Feature, Input, Prior
from .neighborhood import SHARE_SCALE
from .segments import SEGMENT_IS_LINKED

_MAX_HISTORY_LENGTH = 512
_VALUE_SCALE = 3.0
"""Brings a cosine to the magnitude of the other features."""


class _EmbeddingContext(NamedTuple):
    embeddings: EmbeddingView
    histories: Histories
    user_attributes: RaggedView
    transform: RelevanceTransform
    # (lists, candidates)
    items: IndexArray
    followee_shares: Float32Array
    two_hop_shares: Float32Array
    retrieved_count: int


class EmbeddingFeatures(FeatureExtractor):
    """These features support no reason: two items can have close embeddings without a common user."""

    required_components = (ItemEmbeddings,)
    features = (
        Feature("history_similarity", "own taste", Reason.SIMILAR, Prior(0, 0.9, 0.9), Input.OWN_RATINGS),
        # The lower bound makes a low rating affect the list even if the training data had none.
        Feature("dislike_distance", "dislikes", Reason.SIMILAR, Prior(0, 0.3, 0.3), Input.OWN_RATINGS, lower_bound=0.2),
        Feature("followee_similarity", "friends taste", Reason.FRIENDS, Prior(0.3, 0.2, 0.1), Input.LINKS),
        Feature("two_hop_similarity", "network taste", Reason.NETWORK, Prior(0.6, 0.4, 0.2), Input.LINKS),
        Feature("attribute_similarity", "attributes taste", Reason.ATTRIBUTES, Prior(0.8, 0.5, 0.2), Input.ATTRIBUTES),
    )

    def extract(self, batch: FeatureBatch, values: Float32Array) -> None:
        model, candidates = self.model, batch.candidates
        context = _EmbeddingContext(
            self.components[ItemEmbeddings].view,
            batch.query.get_histories(model.store.ratings.by_source),
            model.store.user_profiles.attributes.rows,
            RelevanceTransform.from_scale(model.scale),
            candidates.items,
            candidates.group_shares[candidates.group_indices[FOLLOWEES]],
            candidates.group_shares[candidates.group_indices[TWO_HOP_NEIGHBORS]],
            candidates.retrieved_count,
        )
        _compute_values(
            context,
            batch.query.users,
            SEGMENT_IS_LINKED[batch.segments],
            np.empty((2, EMBEDDING_SIZE), np.float32),
            np.empty(candidates.items.shape[1], np.uint32),
            values,
        )


@inline_kernel
def _write_dot_products(
    vectors: Float32Array, candidate_rows: IndexArray, vector_sum: Float32Array, weight_sum: float, output: Float32Array
) -> None:
    """Write each candidate's dot product with `vector_sum / weight_sum`. A zero sum leaves `output` unchanged."""
    low = load_vector(vector_sum, 0) * (_VALUE_SCALE / weight_sum)
    high = load_vector(vector_sum, VECTOR_WIDTH) * (_VALUE_SCALE / weight_sum)
    for column in range(len(candidate_rows) if reduce_sum(low * low + high * high) else 0):
        vector = vectors[candidate_rows[column]]
        output[column] = reduce_sum(low * load_vector(vector, 0) + high * load_vector(vector, VECTOR_WIDTH))


@inline_kernel
def _sum_history(
    context: _EmbeddingContext, row: int, preferred: Float32Array, disliked: Float32Array
) -> tuple[float, float]:
    """Sum the embeddings of the user's items by signed preference. Return 1 + the weight of each sum."""
    embeddings, preferred_weight, disliked_weight = context.embeddings, 1.0, 1.0
    ratings, keys = context.histories
    start, stop = get_last_neighbor_range(ratings, np.int64(keys[row]), np.int64(_MAX_HISTORY_LENGTH))
    for position in range(start, stop):
        rating = ratings.entries[position]
        item_row = embeddings.item_rows[rating.neighbor]
        preference = compute_signed_preference(context.transform, rating.value) * np.float32(item_row > 0)
        add_vector(preferred if preference > 0 else disliked, embeddings.vectors[item_row], preference)
        preferred_weight += max(preference, 0.0)
        disliked_weight -= min(preference, 0.0)
    return preferred_weight, disliked_weight


@inline_kernel
def _write_group_similarity(
    vectors: Float32Array, candidate_rows: IndexArray, shares: Float32Array, total: Float32Array, output: Float32Array
) -> None:
    """Describe a group by the embeddings of the first `len(shares)` candidates, weighted by their `shares`."""
    total[:] = 0
    low, high, weight_sum = load_vector(total, 0), load_vector(total, VECTOR_WIDTH), np.float32(1)
    for column in range(len(shares)):
        vector, weight = vectors[candidate_rows[column]], shares[column] * np.float32(SHARE_SCALE)
        low, high = low + load_vector(vector, 0) * weight, high + load_vector(vector, VECTOR_WIDTH) * weight
        weight_sum += weight
    store_vector(total, 0, low)
    store_vector(total, VECTOR_WIDTH, high)
    _write_dot_products(vectors, candidate_rows, total, np.float64(weight_sum), output)


@inline_kernel
def _sum_attributes(context: _EmbeddingContext, user: int, total: Float32Array) -> None:
    attributes, codes = context.user_attributes, context.embeddings.attribute_codes
    total[:] = 0
    for offset in range(attributes.size[user] if user >= 0 else 0):
        code = attributes.values[attributes.start[user] + offset]
        if codes[code % len(codes)] == code:
            add_vector(total, context.embeddings.attribute_vectors[code % len(codes)], 1.0)


@kernel
def _compute_values(
    context: _EmbeddingContext,
    users: IndexArray,
    is_linked: BoolArray,
    sums: Float32Array,
    candidate_rows: IndexArray,
    values: Float32Array,
) -> None:
    """`sums` and `candidate_rows` are scratch arrays."""
    history_values, dislike_values, followee_values, two_hop_values, attribute_values = values
    vectors, retrieved_count = context.embeddings.vectors, context.retrieved_count
    for row in range(len(users)):
        user, items = np.int64(users[row]), context.items[row]
        for column in range(len(items)):
            candidate_rows[column] = context.embeddings.item_rows[items[column]] if items[column] >= 0 else 0

        sums[:] = 0
        preferred_weight, disliked_weight = _sum_history(context, row, sums[0], sums[1])
        _write_dot_products(vectors, candidate_rows, sums[0], preferred_weight, history_values[row])
        _write_dot_products(vectors, candidate_rows, sums[1], disliked_weight, dislike_values[row])

        if is_linked[row]:  # `Query.extra_items` are left out of the sums, so that they do not affect other scores
            shares = context.followee_shares[row, :retrieved_count]
            _write_group_similarity(vectors, candidate_rows, shares, sums[0], followee_values[row])
            shares = context.two_hop_shares[row, :retrieved_count]
            _write_group_similarity(vectors, candidate_rows, shares, sums[0], two_hop_values[row])

        _sum_attributes(context, user, sums[0])
        _write_dot_products(vectors, candidate_rows, sums[0], 1.0, attribute_values[row])
