"""The items with the highest popularity or popularity forecast, in the whole catalog and within a filter."""

import numpy as np

from ..component import ComponentSet
from ..model import Model
from ..numeric.arrays import Float32Array, IndexArray
from ..popularity.decayed_counts import LIKES, MEDIUM_TERM_LIKES
from ..popularity.popularity_model import PopularityModel, get_popular_item_count
from ..query import Query
from .source import ItemSource
from .top_items import select_top_items

_RETRIEVAL_WEIGHT = 4
_MIN_SCORE = 1e-12
"""Keeps an item without likes retrievable."""
_NO_PROPOSALS = np.empty((1, 0), np.int32)


class PopularItemSource(ItemSource):
    name = "popular"
    required_components = (PopularityModel,)
    reserved_count = 32
    """In a long tail, a popular item's share of all likes is far below a rare item's share of a few users' likes."""

    def __init__(self, model: Model, components: ComponentSet) -> None:
        super().__init__(model, components)
        self.quota = get_popular_item_count(model.settings)

    def retrieve(self, query: Query) -> tuple[IndexArray, Float32Array]:
        popularity = self.components[PopularityModel]
        return popularity.popular_items[None], _RETRIEVAL_WEIGHT * popularity.popular_item_shares + _MIN_SCORE


class FilteredItemSource(ItemSource):
    """The most liked items that a list's mask allows, so that a narrow filter has candidates too."""

    name = "filtered"
    quota = 96
    required_components = (PopularityModel,)
    reserved_count = PopularItemSource.reserved_count

    def retrieve(self, query: Query) -> tuple[IndexArray, Float32Array | float]:
        if query.masks.is_unrestricted:
            return _NO_PROPOSALS, _MIN_SCORE
        model, popularity = self.model, self.components[PopularityModel]
        column = MEDIUM_TERM_LIKES if len(popularity.forecast_parameters) else LIKES
        like_counts = popularity.counter.counts[: len(model.store.items), column]
        rows = np.flatnonzero(query.masks.bitset_indices >= 0)
        items = np.full((len(query.users), self.quota), -1, np.int32)
        lists = query.users[rows], query.masks.take(rows)
        items[rows] = select_top_items(like_counts, popularity.popular_items, model.eligibility, *lists, self.quota)
        if not len(like_counts):
            return items, _MIN_SCORE
        return items, like_counts[items] * (_RETRIEVAL_WEIGHT / (popularity.counter.totals[column] + 1)) + _MIN_SCORE


class MostRatedItemSource(ItemSource):
    """The most rated items that a list's mask allows. They only take the candidate slots that no other source fills."""

    name = "most_rated"
    quota = 48

    def retrieve(self, query: Query) -> tuple[IndexArray, float]:
        model, statistics = self.model, self.model.item_statistics
        order = statistics.rating_counts[: len(model.store.items)], statistics.get_popular_items()
        return select_top_items(*order, model.eligibility, query.users, query.masks, self.quota), _MIN_SCORE
