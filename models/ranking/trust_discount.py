"""Discounts the collaborative evidence for an item that new accounts appear to promote."""

import numpy as np

from ..features.extractor import FeatureBatch
from ..numeric.arrays import BoolArray, Float32Array, IndexArray
from ..numeric.jit import kernel
from ..popularity.popularity_model import PopularityModel
from .linear_ranker import LinearRanker
from .reasons import Reason
from .reranker import RerankingStep

_IS_DISCOUNTED = ~np.isin(list(Reason), [Reason.POPULAR, Reason.TRENDING, Reason.FRIENDS, Reason.INTERESTS])
"""By reason. Popularity is computed from trusted counts already, and users choose their own followees and interests."""


class TrustDiscount(RerankingStep):
    """Accounts that also rate a few popular items become the neighbors of every user who has those items."""

    required_components = (PopularityModel,)

    def adjust_scores(self, batch: FeatureBatch, ranker: LinearRanker, scores: Float32Array) -> None:
        trust, is_discounted = self.components[PopularityModel].counter.trust, _IS_DISCOUNTED[ranker.feature_reasons]
        items = batch.candidates.items
        _discount_scores(trust, is_discounted, ranker.weights, batch.segments, batch.values, items, scores)


@kernel
def _discount_scores(
    trust: Float32Array,
    is_discounted: BoolArray,
    weights: Float32Array,
    segments: IndexArray,
    values: Float32Array,
    items: IndexArray,
    scores: Float32Array,
) -> None:
    """Multiply each positive term of a score by the item's trust."""
    for row in range(len(items)):
        for column, item in enumerate(items[row]):
            for feature in range(len(values) if item >= 0 and trust[item] < 1 else 0):
                term = weights[segments[row], feature] * values[feature, row, column]
                scores[row, column] -= is_discounted[feature] * max(term, 0) * (1 - trust[item])
