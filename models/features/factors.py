"""What the factor model and the user's cluster predict for an item, beyond what they predict for every user."""

from typing import NamedTuple

import numpy as np

from ..clustering.assignment import ClusterVoteContext, infer_own_cluster, predict_cluster, select_cluster_by_vote
from ..factorization.online_model import FactorMatrices
from ..numeric.arrays import BoolArray, Float32Array, IndexArray
from ..numeric.dot_product import compute_dot_product
from ..numeric.jit import inline_kernel, kernel
from ..numeric.simd import prefetch
from ..numeric.sparse_accumulator import SparseAccumulator, clear_accumulator, get_or_insert
from ..ranking.reasons import Reason
from ..retrieval.neighborhoods import Neighborhoods
from ..retrieval.profiles import ATTRIBUTE_NEIGHBORS, PERCEPTION_NEIGHBORS
from ..retrieval.social import FOLLOWEES
from ..state.adjacency import Adjacency, get_degree
from .extractor import FeatureBatch, FeatureExtractor
from .feature import Feature, Input, Prior

_VOTING_GROUPS = FOLLOWEES, ATTRIBUTE_NEIGHBORS, PERCEPTION_NEIGHBORS
"""For a user without ratings, the first of these groups that has a voter selects the cluster."""
_SMOOTHING_LIKES = 2


class _FactorContext(NamedTuple):
    user_ratings: Adjacency
    factors: FactorMatrices
    centroids: FactorMatrices
    cluster_like_counts: IndexArray  # (items, clusters)
    cluster_fractions: Float32Array  # (clusters,): of all warm users
    like_counts: IndexArray  # (items,)
    rating_multiplier: float  # converts to a rating scale of width 4


class FactorFeatures(FeatureExtractor):
    """The reason `CLUSTER` is supported if a member of the selected cluster liked the item."""

    features = (
        Feature("cluster_likes", "cluster likes", Reason.CLUSTER, Prior(0.1, 0.1, 0.1), Input.CLUSTER),
        Feature("cluster_prediction", "consensus", Reason.CLUSTER, Prior(0.1, 0.1, 0.1), Input.CLUSTER),
        Feature("user_prediction", "predicted", Reason.PREDICTED, Prior(0, 0.2, 0.2), Input.OWN_RATINGS),
    )

    def extract(self, batch: FeatureBatch, values: Float32Array) -> None:
        model, clusters = self.model, self.model.clustering.clusters
        context = _FactorContext(
            model.store.ratings.by_source,
            model.factors.current,
            clusters.consensus,
            clusters.like_counts,
            (clusters.sizes / max(clusters.sizes.sum(), 1)).astype(np.float32),
            model.item_statistics.like_counts,
            4 / (model.scale[1] - model.scale[0]),
        )
        like_ratios, is_liked_in_cluster = values[0], batch.is_supported[Reason.CLUSTER]
        like_ratios.fill(1)
        user_clusters = self._select_clusters(batch)
        _compute_values(context, batch.query.users, user_clusters, batch.candidates.items, values, is_liked_in_cluster)
        np.log(like_ratios, out=like_ratios)

    def _select_clusters(self, batch: FeatureBatch) -> IndexArray:
        """Return each user's cluster, or -1."""
        users, neighborhoods = batch.query.users, batch.candidates.neighborhoods
        groups = np.array([batch.candidates.group_indices[group] for group in _VOTING_GROUPS], np.int32)
        clusters, voters = np.empty(len(users), np.int32), SparseAccumulator.empty(neighborhoods.users.shape[1])
        context, threshold = self.model.clustering.create_vote_context(), self.model.positive_threshold
        if histories := batch.query.seeded_histories:  # the users' factors know nothing of the seeds
            _predict_clusters(context._replace(ratings_by_user=histories.ratings), threshold, histories.keys, clusters)
        else:
            _select_clusters(context, threshold, users, neighborhoods, groups, voters, clusters)
        return clusters


@kernel
def _predict_clusters(
    context: ClusterVoteContext, positive_threshold: float, keys: IndexArray, clusters: IndexArray
) -> None:
    for row in range(len(keys)):
        clusters[row] = predict_cluster(context, positive_threshold, np.int64(keys[row]))


@kernel
def _select_clusters(
    context: ClusterVoteContext,
    positive_threshold: float,
    users: IndexArray,
    neighborhoods: Neighborhoods,
    voting_groups: IndexArray,
    voters: SparseAccumulator,
    clusters: IndexArray,
) -> None:
    for row in range(len(users)):
        cluster = infer_own_cluster(context, positive_threshold, np.int64(users[row]))
        for group in voting_groups:
            if cluster >= 0:
                break
            for index in range(neighborhoods.counts[row]):
                weight = neighborhoods.weights[row, index, group]
                if weight > 0:
                    voters.sums[0, get_or_insert(voters, np.int64(neighborhoods.users[row, index]))] = weight
            cluster = select_cluster_by_vote(context, voters)
            clear_accumulator(voters)
        clusters[row] = cluster


@inline_kernel
def _dot_factors(factors: FactorMatrices, user: int, item: int) -> float:
    """Return p_u·q_i: the prediction without the global mean and the biases. It is 0 for an item without factors."""
    if item >= len(factors.item):
        return np.float32(0)
    return compute_dot_product(factors.user[user], factors.item[item], 0, factors.user.shape[1] - 1)


@kernel
def _compute_values(
    context: _FactorContext,
    users: IndexArray,
    clusters: IndexArray,
    items: IndexArray,
    values: Float32Array,
    is_liked_in_cluster: BoolArray,
) -> None:
    like_ratios, cluster_predictions, user_predictions = values
    for row in range(len(users)):
        user, cluster, row_items = np.int64(users[row]), np.int64(clusters[row]), items[row]
        for column in range(len(row_items) if cluster >= 0 else 0):
            prefetch(context.factors.item, np.int64(row_items[column]))
            prefetch(context.centroids.item, np.int64(row_items[column]))
            prefetch(context.cluster_like_counts, np.int64(row_items[column]))
        for column in range(len(row_items) if get_degree(context.user_ratings, user) else 0):
            item = np.int64(row_items[column])
            if item >= 0:
                user_predictions[row, column] = _dot_factors(context.factors, user, item) * context.rating_multiplier
        for column in range(len(row_items) if cluster >= 0 else 0):
            item = np.int64(row_items[column])
            if item >= 0:
                prediction = _dot_factors(context.centroids, cluster, item)
                cluster_predictions[row, column] = prediction * context.rating_multiplier
                like_count = context.cluster_like_counts[item, cluster]
                expected_count = context.like_counts[item] * context.cluster_fractions[cluster]
                like_ratios[row, column] = (like_count + _SMOOTHING_LIKES) / (expected_count + _SMOOTHING_LIKES)
                is_liked_in_cluster[row, column] |= like_count > 0
