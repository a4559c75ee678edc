"""The lists `popular`, `trending` and `new`. Each is an exact order of the whole catalog."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..numeric.arrays import IndexArray
from ..numeric.top_k import select_top_k
from ..popularity.decayed_counter import DecayedCounter, fit_counter
from ..popularity.popularity_model import PopularityModel
from ..popularity.trend_scores import compute_trend_scores, get_trend_reasons
from ..ranking.explanation import relabel_unrated_items
from ..ranking.ranked_lists import RankedLists
from ..ranking.reasons import Reason
from ..recommenders.base import Recommender
from ..retrieval.top_items import select_top_items
from ..state.store import ChangeSet

_LEADING_ITEM_COUNT = 512
_REFIT_GROWTH_FACTOR = 1.25
_INDEX_BITS = 20
"""In the sort key of `new`, the item index is added below the timestamp, so that the later item wins a tie."""


class _Order(NamedTuple):
    scores: NDArray[Any]  # by item
    leading_items: IndexArray


class NamedLists:
    """Caches each order until the model changes."""

    def __init__(self, recommender: Recommender) -> None:
        self._recommender, self._model = recommender, recommender.model
        self._orders: dict[str, _Order] = {}
        self._ordered_counter: DecayedCounter | None = None
        # Only for a strategy without a `PopularityModel`, and from the first request for `trending`
        self._own_counter: tuple[DecayedCounter, bool] | None = None
        self._refit_row_count = 0.0

    def apply_changes(self, change_set: ChangeSet) -> None:
        """Update the lists after `change_set` was applied to the model."""
        self._orders.clear()
        if self._own_counter and len(change_set.ratings.row):
            self._own_counter[0].ensure_capacity(len(self._model.store.items))
            self._own_counter[0].apply_changes(change_set.ratings)

    def fill_lists(self, name: str, lists: RankedLists) -> None:
        """Write the list `name`, one of `LIST_NAMES`, to the empty `lists`."""
        model, k = self._model, lists.items.shape[1]
        if not len(model.store.items):
            return
        scores, leading_items = self._get_order(name)
        lists.items[:] = select_top_items(scores, leading_items, model.eligibility, lists.users, lists.masks, k)
        lists.size[:] = (lists.items >= 0).sum(axis=1)
        lists.scores[:] = 1 / np.arange(1, k + 1) if name == "new" else scores[lists.items]
        lists.reasons[:] = Reason.NEW if name == "new" else Reason.POPULAR
        if name == "trending":
            counter, is_informative = self._get_counter()
            reasons = get_trend_reasons(counter, lists.items.ravel(), has_informative_timestamps=is_informative)
            lists.reasons[:] = reasons.reshape(lists.items.shape)
        relabel_unrated_items(model.store.ratings.by_target, lists)

    def _get_order(self, name: str) -> _Order:
        statistics, item_count = self._model.item_statistics, len(self._model.store.items)
        if name == "popular":
            return _Order(statistics.rating_counts[:item_count], statistics.get_popular_items())
        if name == "new":
            if name not in self._orders:
                first_seen_at = self._model.store.item_first_seen_at[:item_count]
                self._orders[name] = self._create_order((first_seen_at << _INDEX_BITS) + np.arange(item_count))
            return self._orders[name]
        counter, is_informative = self._get_counter()
        if name not in self._orders or counter is not self._ordered_counter:
            counter.ensure_capacity(item_count)
            scores = compute_trend_scores(counter, slice(item_count), has_informative_timestamps=is_informative)
            self._orders[name], self._ordered_counter = (
                self._create_order(np.abs(scores)),
                counter,
            )  # rounding can leave -1e-9
        return self._orders[name]

    def _create_order(self, scores: NDArray[Any]) -> _Order:
        items = np.flatnonzero(self._model.item_statistics.is_available[: len(scores)]).astype(np.int32)
        return _Order(scores, select_top_k(items, scores[items], _LEADING_ITEM_COUNT))

    def _get_counter(self) -> tuple[DecayedCounter, bool]:
        """Return the decayed like counts, and whether their timestamps are informative."""
        if components := self._recommender.get_components():
            popularity = components[PopularityModel]
            return popularity.counter, len(popularity.forecast_parameters) > 0
        store, scale = self._model.store, self._model.scale
        ratings = store.ratings.columns
        if not self._own_counter or len(ratings.ts) > self._refit_row_count:  # half-lives are fractions of the stream
            state, ordered = fit_counter(ratings, len(store.items), scale)
            self._own_counter = DecayedCounter(store.ratings, scale, state), ordered.is_informative
            self._refit_row_count = _REFIT_GROWTH_FACTOR * len(ratings.ts)
        return self._own_counter
