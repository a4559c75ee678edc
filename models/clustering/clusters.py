"""Clusters of the warm users' rows of predicted ratings, computed without the users × items matrix.

With x = [p_u, b_u], Y = [Q, 1] and LLᵀ = YᵀY, the distance between two users' rows is ‖(x_u - x_v)L‖. So k-means on
xL equals k-means on the rows, and a cluster's consensus (its mean row) is the prediction for its mean x.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..factorization.online_model import FactorMatrices
from ..numeric.arrays import BoolArray, Float32Array, IndexArray, ensure_capacity
from ..numeric.jit import kernel
from ..numeric.kmeans import compute_centroids, fit_kmeans
from ..numeric.simd import prefetch
from ..state.edge_table import EdgeChanges, EdgeColumns

NO_CLUSTER = -1
_PREFETCH_DISTANCE = 16


class Clusters(NamedTuple):
    """k clusters. The labels and centroids are those of the last rebuild; the counts are updated with every event."""

    labels: IndexArray  # (users,): `NO_CLUSTER` for a user who was cold or unknown
    sizes: IndexArray  # (k,)
    consensus: FactorMatrices  # `user` holds the centroids, so `predict_rating(consensus, c, i)` is c's consensus for i
    directions: Float32Array  # (k, rank + 1)
    offsets: Float32Array  # (k,): the cluster nearest to x minimizes offsets[c] - x·directions[c]
    rating_counts: IndexArray  # (items, k): the number of members who rated the item
    like_counts: IndexArray  # (items, k): the number of members who liked it

    def ensure_capacity(self, user_count: int, item_count: int) -> Clusters:
        """Return these clusters, or a copy with rows for `user_count` users and `item_count` items."""
        if user_count <= len(self.labels) and item_count <= len(self.like_counts):
            return self
        return self._replace(
            labels=ensure_capacity(self.labels, user_count, NO_CLUSTER),
            rating_counts=ensure_capacity(self.rating_counts, item_count),
            like_counts=ensure_capacity(self.like_counts, item_count),
        )

    def apply_changes(self, changes: EdgeChanges, positive_threshold: float) -> None:
        """Update the counts in place for the rating `changes`."""
        _update_counts(self, changes.source, changes.target, changes.old, positive_threshold, -1)
        _update_counts(self, changes.source, changes.target, changes.new, positive_threshold, 1)

    def erase_users(self, users: IndexArray, remaining_ratings: EdgeColumns, positive_threshold: float) -> None:
        """Remove the distinct `users` from their clusters, and their `remaining_ratings` from the counts."""
        _update_counts(
            self, remaining_ratings.source, remaining_ratings.target, remaining_ratings.value, positive_threshold, -1
        )
        labels = self.labels[users]
        np.subtract.at(self.sizes, labels[labels != NO_CLUSTER], np.int32(1))
        self.labels[users] = NO_CLUSTER

    def get_consensus(self, cluster: int) -> Float32Array:
        """Return the mean prediction of `cluster` for each item that was known at the last rebuild."""
        centroid, item_factors = self.consensus.user[cluster], self.consensus.item
        cluster_bias = centroid[-1] + np.float32(self.consensus.mean)
        predictions: Float32Array = item_factors[:, :-1] @ centroid[:-1] + item_factors[:, -1] + cluster_bias
        return predictions


def compute_row_metric(factors: FactorMatrices, item_weights: NDArray[np.integer] | None = None) -> NDArray[np.float64]:
    """Return L, of shape (rank + 1, rank + 1).

    Args:
        factors: The factors whose rows of predictions are compared.
        item_weights: The rating count of each item. If given, the rows are centered and weighted by it, so that the
            distance ignores the user's bias and the noise in the factors of rarely rated items.
    """
    design = factors.item.astype(np.float64)
    design[:, -1] = 1
    if item_weights is not None:
        total_weight = max(item_weights.sum(), 1)
        design -= item_weights.astype(np.float64) @ design / total_weight
        design *= np.sqrt(item_weights / total_weight)[:, None]
    eigenvalues, eigenvectors = np.linalg.eigh(design.T @ design)  # YᵀY can be singular, which rules out Cholesky
    metric: NDArray[np.float64] = eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))
    return metric


def label_users(
    factors: FactorMatrices,
    metric: NDArray[np.float64],
    is_warm: BoolArray,
    cluster_count: int,
    seed: int,
    previous_labels: IndexArray,
) -> IndexArray:
    """Return each user's cluster by k-means, or `NO_CLUSTER` for a cold user.

    Args:
        factors: The factors to cluster.
        metric: The result of `compute_row_metric`.
        is_warm: Which users to cluster, shape (users,).
        cluster_count: The maximum number of clusters.
        seed: The random seed of k-means.
        previous_labels: The labels for a warm start, of any length.
    """
    user_count = len(is_warm)
    labels = np.full(user_count, NO_CLUSTER, np.int32)
    points = factors.user.compress(is_warm, axis=0) @ metric.astype(np.float32)
    initial_labels = ensure_capacity(previous_labels, user_count, NO_CLUSTER)[:user_count][is_warm]
    labels[is_warm] = fit_kmeans(points, cluster_count, seed, initial_labels)
    return labels


def summarize_clusters(
    factors: FactorMatrices,
    metric: NDArray[np.float64],
    labels: IndexArray,
    ratings: EdgeColumns,
    positive_threshold: float,
) -> Clusters:
    """Return the centroids and counts for `labels`, which covers every user in `ratings`. `factors` may cover fewer."""
    sizes = np.bincount(labels[labels != NO_CLUSTER]).astype(np.int32)
    centroids = compute_centroids(factors.user, labels, len(sizes))
    directions = centroids @ metric @ metric.T
    item_count = max(len(factors.item), int(ratings.target.max(initial=-1)) + 1)
    clusters = Clusters(
        labels,
        sizes,
        factors._replace(user=centroids),
        directions.astype(np.float32),
        ((directions * centroids).sum(axis=1) / 2).astype(np.float32),
        np.zeros((item_count, len(sizes)), np.int32),
        np.zeros((item_count, len(sizes)), np.int32),
    )
    _update_counts(clusters, ratings.source, ratings.target, ratings.value, positive_threshold, 1)
    return clusters


@kernel
def _update_counts(
    clusters: Clusters, users: IndexArray, items: IndexArray, values: Float32Array, positive_threshold: float, sign: int
) -> None:
    for index in range(len(values)):
        prefetch(clusters.labels, np.int64(users[min(index + _PREFETCH_DISTANCE, len(values) - 1)]))
        cluster = NO_CLUSTER if np.isnan(values[index]) else clusters.labels[users[index]]
        if cluster != NO_CLUSTER:
            clusters.rating_counts[items[index], cluster] += sign
            clusters.like_counts[items[index], cluster] += sign * (values[index] >= positive_threshold)
