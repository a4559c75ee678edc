"""Ranks items by the number of distinct users who rated them."""

import numpy as np

from ..numeric.arrays import Float32Array, IndexArray
from ..ranking.ranked_lists import RankedLists
from .base import Recommender


class PopularityRecommender(Recommender):
    """The strategy `popularity`."""

    is_personalized = False

    def rank(self, lists: RankedLists) -> None:
        """Leave `lists` empty: `recommend` fills them in order of popularity."""

    def score_items(self, user: int, items: IndexArray) -> Float32Array:
        """Return the rating count of each of `items`."""
        return self.model.item_statistics.rating_counts[items].astype(np.float32)
