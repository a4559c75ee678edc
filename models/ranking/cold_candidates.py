"""Orders the caller's candidates that have no feedback by their content. No learned feature tells them apart."""

import numpy as np

from ..component import ComponentSet
from ..features.extractor import FeatureBatch
from ..feedback.recent_items import get_recent_items
from ..model import Model
from ..numeric.arrays import Float32Array, IndexArray
from ..similarity.item_content import ContentComparator, ItemContent
from .linear_ranker import LinearRanker
from .reranker import RerankingStep

_EXPANSION_ITEM_COUNT = 32
_EXPANSION_WEIGHT = 1.0
"""The total weight of the best retrieved items in the user's profile, relative to that of their recent likes."""
_INTEREST_FEATURE = "interest_match"


class ColdCandidateOrder(RerankingStep):
    """Compares them with the user's recent likes and with the best retrieved items (pseudo-relevance feedback).

    They exchange scores among themselves, so the other candidates keep their positions.
    """

    required_components = (ItemContent,)

    def __init__(self, model: Model, components: ComponentSet) -> None:
        super().__init__(model, components)
        self._comparator = ContentComparator()

    def adjust_scores(self, batch: FeatureBatch, ranker: LinearRanker, scores: Float32Array) -> None:
        if not batch.query.ranks_only_extra_items or not len(self.model.store.items):
            return
        columns = slice(batch.candidates.retrieved_count, None)
        items = batch.candidates.items[:, columns]
        is_cold = (items >= 0) & (self.model.item_statistics.rating_counts[items] == 0)
        if not len(rows := np.flatnonzero(is_cold.sum(axis=1) > 1)):
            return
        profile = self._create_profile(batch, scores)
        affinities = self._comparator.compute_similarities(self.components[ItemContent], *profile, items).sum(axis=0)
        for feature, values in zip(batch.features, batch.values, strict=True):
            if feature.name == _INTEREST_FEATURE:
                affinities += values[:, columns]
        for row in rows.tolist():
            cold_columns, row_scores = np.flatnonzero(is_cold[row]), scores[row, columns]
            order = np.argsort(-affinities[row, cold_columns], kind="stable")
            # Adding the affinities separates equal scores, whose tie would go to the lower item index.
            descending_scores = np.sort(row_scores[cold_columns])[::-1]
            row_scores[cold_columns[order]] = descending_scores + affinities[row, cold_columns[order]]

    def _create_profile(self, batch: FeatureBatch, scores: Float32Array) -> tuple[IndexArray, Float32Array]:
        """Return the items that describe each list's user, and their weights."""
        model, query, retrieved_count = self.model, batch.query, batch.candidates.retrieved_count
        liked_items = get_recent_items(model.store.ratings.view, model.scale, query.users, query.seeds).items
        retrieved_items = batch.candidates.items[:, :retrieved_count]
        retrieved_scores = np.where(retrieved_items >= 0, scores[:, :retrieved_count], -np.inf)
        best_items = np.take_along_axis(retrieved_items, np.argsort(-retrieved_scores)[:, :_EXPANSION_ITEM_COUNT], 1)
        parts = (liked_items, 1.0), (best_items, _EXPANSION_WEIGHT)
        weights = np.hstack(
            [weight * (part >= 0) / np.maximum((part >= 0).sum(1, keepdims=True), 1) for part, weight in parts]
        )
        return np.hstack([liked_items, best_items]), (weights / (1 + _EXPANSION_WEIGHT)).astype(np.float32)
