"""A rebuild: new clusters and a new diff(t), computed from snapshots so that it can run in a background thread."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..factorization.online_model import FactorMatrices
from ..numeric.arrays import IndexArray, StateDict, ensure_capacity
from ..settings import ModelSettings
from ..state.edge_table import EdgeChanges, EdgeColumns, count_live_edges
from .clusters import NO_CLUSTER, Clusters, compute_row_metric, label_users, summarize_clusters
from .drift import DriftTracker


class ReclusterResult(NamedTuple):
    """The outputs of a rebuild."""

    drift: DriftTracker
    clusters: Clusters

    def apply_changes(self, changes: EdgeChanges, positive_threshold: float) -> ReclusterResult:
        """Return the result after the rating `changes`. Its arrays are updated in place if their capacity allows."""
        user_count, item_count = (int(keys.max(initial=-1)) + 1 for keys in (changes.source, changes.target))
        clusters = self.clusters.ensure_capacity(user_count, item_count)
        self.drift.apply_changes(changes)
        clusters.apply_changes(changes, positive_threshold)
        return ReclusterResult(self.drift, clusters)

    def get_state(self) -> StateDict:
        """Return the arrays for `ReclusterJob.restore`."""
        factors = self.drift.factors
        return {
            "user": factors.user,
            "item": factors.item,
            "label": self.clusters.labels[: len(factors.user)].copy(),
            "scalars": np.array([factors.mean, self.drift.diff_at_rebuild]),
        }


class ReclusterJob(NamedTuple):
    """The inputs of a rebuild."""

    settings: ModelSettings
    positive_threshold: float
    factors: FactorMatrices
    ratings: EdgeColumns
    previous_labels: IndexArray

    def run(self) -> ReclusterResult:
        """Cluster the warm users."""
        settings, factors, ratings = self.settings, self.factors, self.ratings
        metric = self._compute_metric(factors)
        is_warm = count_live_edges(ratings.source, ratings.value, len(factors.user)) > settings.cold_ratings
        labels = label_users(factors, metric, is_warm, settings.clusters, settings.seed, self.previous_labels)
        clusters = summarize_clusters(factors, metric, labels, ratings, self.positive_threshold)
        return ReclusterResult(DriftTracker(factors, ratings), clusters)

    def restore(self, state: StateDict) -> ReclusterResult:
        """Return the rebuild that `ReclusterResult.get_state` stored, with its sums recomputed over `ratings`."""
        mean, diff_at_rebuild = state["scalars"].tolist()
        factors = FactorMatrices(mean, state["user"], state["item"])
        labels = ensure_capacity(state["label"], len(self.factors.user), NO_CLUSTER)
        drift = DriftTracker(factors, self.ratings)
        drift.diff_at_rebuild = diff_at_rebuild
        metric = self._compute_metric(factors)
        return ReclusterResult(
            drift, summarize_clusters(factors, metric, labels, self.ratings, self.positive_threshold)
        )

    def _compute_metric(self, factors: FactorMatrices) -> NDArray[np.float64]:
        if not self.settings.strategy_spec.uses_weighted_cluster_metric:
            return compute_row_metric(factors)
        item_count = len(factors.item)
        rating_counts = count_live_edges(self.ratings.target, self.ratings.value, item_count)
        return compute_row_metric(factors, rating_counts[:item_count])
