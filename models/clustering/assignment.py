"""Assigns a user to a cluster: by their factors, by their ratings, or by the votes of their neighbors."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..numeric.arrays import Float32Array
from ..numeric.jit import inline_kernel, kernel
from ..numeric.sparse_accumulator import SparseAccumulator
from ..state.adjacency import Adjacency, get_degree, get_last_neighbor_range
from .clusters import NO_CLUSTER, Clusters

PRIOR_MEMBER_COUNT = 20
"""A cluster's like rates are smoothed with this many pseudo-members, who have the rates of all members."""
_MAX_HISTORY_LENGTH = 32
_TOLERANCE = 1e-6


class ClusterVoteContext(NamedTuple):
    """The inputs of this module's kernels, for one thread. Any change to the model invalidates it."""

    clusters: Clusters
    user_factors: Float32Array
    ratings_by_user: Adjacency
    cold_ratings: int
    selects_by_average: bool
    min_similarity: float  # ε
    scratch: NDArray[np.float64]  # (2, k)


@inline_kernel
def infer_own_cluster(context: ClusterVoteContext, positive_threshold: float, user: int) -> int:
    """Return the cluster that the ratings of `user` indicate, or `NO_CLUSTER` without ratings or clusters.

    A few ratings hardly change a user's factors, so for a cold user naive Bayes is more accurate than the distance.
    """
    if 0 < get_degree(context.ratings_by_user, user) <= context.cold_ratings:
        return predict_cluster(context, positive_threshold, user)
    return get_nearest_cluster(context, user)


@kernel
def get_nearest_cluster(context: ClusterVoteContext, user: int) -> int:
    """Return the cluster of `user` at the last rebuild, or else the one nearest to their factors, or `NO_CLUSTER`."""
    if not get_degree(context.ratings_by_user, user):
        return NO_CLUSTER
    clusters = context.clusters
    nearest_cluster, min_distance = clusters.labels[user], np.inf
    if nearest_cluster == NO_CLUSTER:
        for cluster in range(len(clusters.sizes)):
            distance = clusters.offsets[cluster]
            for dimension in range(context.user_factors.shape[1]):
                distance -= context.user_factors[user, dimension] * clusters.directions[cluster, dimension]
            if distance < min_distance and clusters.sizes[cluster]:
                nearest_cluster, min_distance = cluster, distance
    return nearest_cluster


@kernel
def predict_cluster(context: ClusterVoteContext, positive_threshold: float, user: int) -> int:
    """Return the most probable cluster by naive Bayes on the latest likes and dislikes of `user`, or `NO_CLUSTER`."""
    clusters, ratings = context.clusters, context.ratings_by_user
    log_posteriors, agreement_counts = context.scratch[0], context.scratch[1]
    member_count = 0
    for cluster in range(len(clusters.sizes)):
        member_count += clusters.sizes[cluster]
        log_posteriors[cluster] = np.log(np.float64(clusters.sizes[cluster]))
    start, stop = get_last_neighbor_range(ratings, user, np.int64(_MAX_HISTORY_LENGTH))
    for index in range(start, stop if member_count else start):
        item, is_like = ratings.entries[index].neighbor, ratings.entries[index].value >= positive_threshold
        total_agreement_count = 0.5
        for cluster in range(len(clusters.sizes)):
            like_count = clusters.like_counts[item, cluster]
            agreement_counts[cluster] = like_count if is_like else clusters.rating_counts[item, cluster] - like_count
            total_agreement_count += agreement_counts[cluster]
        for cluster in range(len(clusters.sizes)):
            smoothed_count = agreement_counts[cluster] + PRIOR_MEMBER_COUNT * total_agreement_count / member_count
            log_posteriors[cluster] += np.log(smoothed_count / (clusters.sizes[cluster] + PRIOR_MEMBER_COUNT))
    best_cluster, max_log_posterior = NO_CLUSTER, -np.inf
    for cluster in range(len(clusters.sizes)):
        if log_posteriors[cluster] > max_log_posterior + _TOLERANCE:
            best_cluster, max_log_posterior = cluster, log_posteriors[cluster]
    return best_cluster


@inline_kernel
def get_vote(context: ClusterVoteContext, neighbors: SparseAccumulator, index: int) -> int:
    """Return the cluster of the neighbor at `index`, or `NO_CLUSTER` if they are cold or not similar enough."""
    neighbor, min_similarity = (
        np.int64(neighbors.keys[index]),
        0.0 if context.selects_by_average else context.min_similarity,
    )
    if neighbors.sums[0, index] < min_similarity - _TOLERANCE:
        return NO_CLUSTER
    if get_degree(context.ratings_by_user, neighbor) <= context.cold_ratings:
        return NO_CLUSTER
    return get_nearest_cluster(context, neighbor)


@kernel
def select_cluster_by_vote(context: ClusterVoteContext, neighbors: SparseAccumulator) -> int:
    """Return the cluster that the warm users in `neighbors` vote for, or `NO_CLUSTER`.

    Column 0 of `neighbors` holds the similarities l(u, v). Selection by threshold maximizes the number of voters with
    l ≥ ε, and selection by average maximizes their mean l. Each measure breaks the other's ties, and then the lower
    cluster index wins.
    """
    voter_counts, similarity_sums = context.scratch[0], context.scratch[1]
    for cluster in range(len(voter_counts)):
        voter_counts[cluster] = similarity_sums[cluster] = 0
    for index in range(neighbors.size[0]):
        cluster = get_vote(context, neighbors, index)
        if cluster != NO_CLUSTER:
            voter_counts[cluster] += 1
            similarity_sums[cluster] += neighbors.sums[0, index]
    best_cluster, best_score, best_tie_breaker = NO_CLUSTER, 0.0, np.inf
    for cluster in range(len(voter_counts)):
        voter_count = voter_counts[cluster]
        mean = similarity_sums[cluster] / max(voter_count, 1.0)
        score, tie_breaker = (mean, voter_count) if context.selects_by_average else (voter_count, mean)
        wins_tie = score > best_score - _TOLERANCE and tie_breaker > best_tie_breaker + _TOLERANCE
        if score > best_score + _TOLERANCE or wins_tie:
            best_cluster, best_score, best_tie_breaker = cluster, score, tie_breaker
    return best_cluster
