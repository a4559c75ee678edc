"""ToSocialRec: a cold user gets the consensus θ of the cluster c that their warm neighbors vote for.

score(u, i) = (1 - w)·θ_c(i) + w·r′(u, i), where w grows with each of the user's ratings, to 1 once they are warm.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..clustering.assignment import ClusterVoteContext, get_vote, infer_own_cluster, select_cluster_by_vote
from ..clustering.bandit import select_cluster_by_bandit
from ..clustering.clusters import NO_CLUSTER
from ..factorization.online_model import FactorMatrices, predict_rating
from ..model import Model
from ..numeric.arrays import BoolArray, Float32Array, IndexArray, StateDict, sort_unique
from ..numeric.jit import inline_kernel, kernel
from ..numeric.sparse_accumulator import SparseAccumulator, clear_accumulator, find_index, get_or_insert
from ..numeric.top_k import TopKCache
from ..ranking.ranked_lists import RankedLists, insert_item, qualifies_for_top_k
from ..ranking.reasons import Reason
from ..ranking.shrinkage import apply_support_shrinkage
from ..retrieval.eligibility import EligibilityFilter, is_eligible
from ..retrieval.privacy import MIN_ANONYMOUS_NEIGHBORS, MIN_ANONYMOUS_SUPPORTERS, has_consented
from ..similarity.profile_neighbors import (
    ProfileNeighborIndex,
    ProfileNeighborView,
    find_attribute_neighbors,
    find_perception_neighbors,
)
from ..similarity.user_similarity import SIMILARITY_CODES, VP_FRIENDSHIP, SocialContext, score_followees
from ..state.adjacency import get_degree
from ..state.edge_table import EdgeTableView
from ..state.store import ChangeSet
from .base import Recommender

MAX_VOTER_COUNT = 256
GLOBAL_SUPPORT_WEIGHT = 0.01
"""An item's support in a cluster is its rating count there, plus this weight times its total rating count."""
SUPPORT_FLOOR_RANK = 10
"""A cluster's support floor is the support of the item at this rank."""
_CANDIDATE_COUNT = 256
"""Per cluster, in addition to `top_k`."""


class _ClusterAssignments(NamedTuple):
    """One row per user. The consensus of `NO_CLUSTER` is the prediction for an unknown user."""

    selected_clusters: IndexArray  # c
    own_clusters: IndexArray  # the cluster that the user's ratings indicate, or c without ratings
    own_weights: NDArray[np.float64]  # w
    reasons: NDArray[np.uint8]


class _ScoringContext(NamedTuple):
    consensus: FactorMatrices
    factors: FactorMatrices
    cluster_rating_counts: IndexArray  # (items, k)
    rating_counts: IndexArray  # (items,)
    min_rating: float
    support_floors: NDArray[np.float64]  # (k + 1,): the last one is for `NO_CLUSTER`


class ToSocialRecommender(Recommender):
    """The strategy `tosocial`."""

    uses_social_graph = True

    def __init__(self, model: Model, state: StateDict | None = None) -> None:
        super().__init__(model)
        self._profile_neighbors = ProfileNeighborIndex(model.store, model.settings, state)
        self._voters = SparseAccumulator.empty(MAX_VOTER_COUNT)
        self._candidate_count = _CANDIDATE_COUNT + model.settings.top_k
        self._visited_items = SparseAccumulator.empty(2 * self._candidate_count)
        self._candidates_by_cluster: dict[int, TopKCache] = {}

    def apply_changes(self, change_set: ChangeSet) -> None:
        self._profile_neighbors.apply_changes(change_set)
        if len(change_set.erased_users):  # their remaining ratings also leave the cluster counts
            self._candidates_by_cluster.clear()
        for cache in self._candidates_by_cluster.values():
            cache.invalidate_items(change_set.ratings.target)
            cache.invalidate_items(change_set.updated_items)

    def on_clusters_updated(self) -> None:
        self._candidates_by_cluster.clear()

    def get_state(self) -> StateDict:
        return self._profile_neighbors.get_state()

    def rank(self, lists: RankedLists) -> None:
        assignments, context = self._assign_clusters(lists.users), self._create_scoring_context()
        candidates = np.full((len(context.support_floors), self._candidate_count), -1, np.int32)
        for cluster in sort_unique(np.concatenate([assignments.selected_clusters, assignments.own_clusters])).tolist():
            cache = self._candidates_by_cluster.setdefault(cluster, TopKCache(self._candidate_count))
            items = cache.get_top_items(partial(self._get_retrieval_scores, cluster), len(self.model.store.items))
            candidates[cluster, : len(items)] = items
            if self.model.settings.support_floor and len(items):
                context.support_floors[cluster] = self._get_retrieval_scores(cluster, items[:SUPPORT_FLOOR_RANK])[-1]
        _rank_items(lists, self.model.eligibility, assignments, context, candidates, self._visited_items)

    def score_items(self, user: int, items: IndexArray) -> Float32Array:
        """Return score(user, i) for each of `items`, without shrinkage."""
        scores, assignments = np.empty(len(items), np.float32), self._assign_clusters(np.array([user], np.int32))
        _score_items(self._create_scoring_context(), assignments, user, items, scores)
        return scores

    def _assign_clusters(self, users: IndexArray) -> _ClusterAssignments:
        model = self.model
        assignments = _ClusterAssignments(
            np.empty_like(users), np.empty_like(users), np.empty(len(users)), np.empty(len(users), np.uint8)
        )
        _select_clusters(
            (MIN_ANONYMOUS_NEIGHBORS, MIN_ANONYMOUS_SUPPORTERS),
            assignments,
            users,
            model.clustering.create_vote_context(),
            model.positive_threshold,
            SocialContext.from_store(model.store),
            self._profile_neighbors.view,
            SIMILARITY_CODES[model.settings.score],
            self._voters,
        )
        if model.settings.selection == "bandit":
            scale = float(model.scale[0]), float(model.scale[1])
            _apply_bandit(assignments, users, model.clustering.create_vote_context(), scale)
        if not model.settings.support_floor:
            assignments.reasons[assignments.reasons == Reason.POPULAR] = Reason.PREDICTED
        return assignments

    def _create_scoring_context(self) -> _ScoringContext:
        """Return a context whose support floors are 0, which disables shrinkage."""
        model, clusters = self.model, self.model.clustering.clusters
        return _ScoringContext(
            clusters.consensus,
            model.factors.current,
            clusters.rating_counts,
            model.item_statistics.rating_counts,
            float(model.scale[0]),
            np.zeros(len(clusters.sizes) + 1),
        )

    def _get_retrieval_scores(self, cluster: int, items: IndexArray) -> NDArray[np.float64]:
        """Return the support of `items` in `cluster`, or its consensus if shrinkage is off. -inf excludes an item."""
        is_available, uses_support = self.model.item_statistics.is_available, self.model.settings.support_floor
        scores = np.empty(len(items))
        _compute_retrieval_scores(self._create_scoring_context(), is_available, uses_support, cluster, items, scores)
        return scores


@kernel
def _select_clusters(
    min_anonymous_counts: tuple[int, int],
    assignments: _ClusterAssignments,
    users: IndexArray,
    vote_context: ClusterVoteContext,
    positive_threshold: float,
    social_context: SocialContext,
    profiles: ProfileNeighborView,
    similarity_code: int,
    voters: SparseAccumulator,
) -> None:
    """Select by the first of these that applies: followees, own ratings, attribute neighbors, perception neighbors."""
    cold_ratings = vote_context.cold_ratings
    for row in range(len(users)):
        user = np.int64(users[row])
        rating_count = get_degree(vote_context.ratings_by_user, user)
        own_cluster = infer_own_cluster(vote_context, positive_threshold, user)
        cluster, reason = NO_CLUSTER, Reason.CLUSTER.value
        if rating_count <= cold_ratings:
            if similarity_code != VP_FRIENDSHIP:
                score_followees(social_context, similarity_code, user, voters)
                _exclude_identifiable_voters(vote_context, social_context.links, user, voters, *min_anonymous_counts)
            else:
                find_perception_neighbors(profiles, user, voters)
                reason = Reason.PERCEPTION.value
            cluster = _count_votes(vote_context, voters)
        if cluster == NO_CLUSTER and rating_count:
            cluster, reason = own_cluster, Reason.PREDICTED.value
        if cluster == NO_CLUSTER and not rating_count:
            find_attribute_neighbors(profiles, user, voters)
            cluster, reason = _count_votes(vote_context, voters), Reason.ATTRIBUTES.value
        if cluster == NO_CLUSTER and not rating_count:
            find_perception_neighbors(profiles, user, voters)
            cluster = _count_votes(vote_context, voters)
            reason = Reason.POPULAR.value if cluster == NO_CLUSTER else Reason.PERCEPTION.value
        assignments.selected_clusters[row], assignments.reasons[row] = cluster, reason
        assignments.own_clusters[row] = own_cluster if rating_count else cluster
        assignments.own_weights[row] = 1.0 if rating_count > cold_ratings else rating_count / (cold_ratings + 1)


@kernel
def _apply_bandit(
    assignments: _ClusterAssignments, users: IndexArray, vote_context: ClusterVoteContext, scale: tuple[float, float]
) -> None:
    """Let each known cold user's bandit select. Before their first rating, a vote of neighbors takes precedence."""
    for row in range(len(users)):
        user = np.int64(users[row])
        rating_count = get_degree(vote_context.ratings_by_user, user)
        has_no_vote = user >= 0 and assignments.selected_clusters[row] == NO_CLUSTER
        if rating_count <= vote_context.cold_ratings and (rating_count or has_no_vote):
            cluster = select_cluster_by_bandit(vote_context, scale, user)
            if cluster != NO_CLUSTER:
                assignments.selected_clusters[row], assignments.reasons[row] = cluster, Reason.CLUSTER.value
                assignments.own_clusters[row] = assignments.own_clusters[row] if rating_count else cluster


@kernel
def _exclude_identifiable_voters(
    vote_context: ClusterVoteContext,
    links: EdgeTableView,
    user: int,
    voters: SparseAccumulator,
    min_neighbors: int,
    min_supporters: int,
) -> None:
    """Apply the rule of `privacy` to the votes of the followees of `user`, which would disclose their clusters.

    An anonymous followee's vote counts only if there are enough anonymous votes in total and for the same cluster.
    Otherwise their similarity becomes negative, which is below every threshold.
    """
    vote_counts, anonymous_count = vote_context.scratch[0], 0
    for cluster in range(len(vote_counts)):
        vote_counts[cluster] = 0
    for index in range(voters.size[0]):
        cluster = _get_anonymous_vote(vote_context, links, user, voters, index)
        if cluster != NO_CLUSTER:
            vote_counts[cluster] += 1
            anonymous_count += 1
    for index in range(voters.size[0] if anonymous_count else 0):
        cluster = _get_anonymous_vote(vote_context, links, user, voters, index)
        if cluster != NO_CLUSTER and (anonymous_count < min_neighbors or vote_counts[cluster] < min_supporters):
            voters.sums[0, index] = -1


@inline_kernel
def _get_anonymous_vote(
    vote_context: ClusterVoteContext, links: EdgeTableView, user: int, voters: SparseAccumulator, index: int
) -> int:
    if has_consented(links, np.int64(voters.keys[index]), user):
        return NO_CLUSTER
    return get_vote(vote_context, voters, index)


@kernel
def _count_votes(vote_context: ClusterVoteContext, voters: SparseAccumulator) -> int:
    """Return the cluster that `voters` select, and clear them."""
    cluster = select_cluster_by_vote(vote_context, voters)
    clear_accumulator(voters)
    return cluster


@inline_kernel
def _get_support(context: _ScoringContext, cluster: int, item: int) -> float:
    member_count = context.cluster_rating_counts[item, cluster] if cluster != NO_CLUSTER else 0
    return GLOBAL_SUPPORT_WEIGHT * context.rating_counts[item] + member_count


@kernel
def _compute_retrieval_scores(
    context: _ScoringContext,
    is_available: BoolArray,
    uses_support: bool,
    cluster: int,
    items: IndexArray,
    scores: NDArray[np.float64],
) -> None:
    for index in range(len(items)):
        item = np.int64(items[index])
        score = (
            _get_support(context, cluster, item) if uses_support else predict_rating(context.consensus, cluster, item)
        )
        scores[index] = score if is_available[item] and (score or not uses_support) else -np.inf


@inline_kernel
def _score_item(context: _ScoringContext, assignments: _ClusterAssignments, row: int, user: int, item: int) -> float:
    cluster, own_cluster = np.int64(assignments.selected_clusters[row]), np.int64(assignments.own_clusters[row])
    score, weight, min_rating, floors = 0.0, assignments.own_weights[row], context.min_rating, context.support_floors
    if weight < 1:
        consensus, support = predict_rating(context.consensus, cluster, item), _get_support(context, cluster, item)
        score += (1 - weight) * apply_support_shrinkage(consensus, min_rating, support, floors[cluster])
    if weight > 0:
        prediction, support = predict_rating(context.factors, user, item), _get_support(context, own_cluster, item)
        score += weight * apply_support_shrinkage(prediction, min_rating, support, floors[own_cluster])
    return np.float32(score)


@kernel
def _score_items(
    context: _ScoringContext, assignments: _ClusterAssignments, user: int, items: IndexArray, scores: Float32Array
) -> None:
    for index in range(len(items)):
        scores[index] = _score_item(context, assignments, np.int64(0), user, np.int64(items[index]))


@kernel
def _rank_items(
    lists: RankedLists,
    eligibility: EligibilityFilter,
    assignments: _ClusterAssignments,
    context: _ScoringContext,
    candidates: IndexArray,
    visited_items: SparseAccumulator,
) -> None:
    """Rank the `candidates` (a row per cluster, padded with -1) of each user's selected and own cluster."""
    for row in range(len(lists.users)):
        user = np.int64(lists.users[row])
        cluster, own_cluster = assignments.selected_clusters[row], assignments.own_clusters[row]
        for source in range(1 + (own_cluster != cluster)):
            for index in range(candidates.shape[1]):
                item = np.int64(candidates[own_cluster if source else cluster, index])
                if item >= 0 and find_index(visited_items, item) < 0:
                    get_or_insert(visited_items, item)
                    score = _score_item(context, assignments, row, user, item)
                    if qualifies_for_top_k(lists, row, item, score) and is_eligible(eligibility, user, item):
                        insert_item(lists, row, item, score, assignments.reasons[row])
        clear_accumulator(visited_items)
