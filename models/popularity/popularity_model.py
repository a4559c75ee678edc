"""The pipeline's popularity component: decayed like counts, the forecast parameters and the most popular items."""

import numpy as np

from ..component import Component, TrainingData
from ..model import Model
from ..numeric.arrays import Float32Array, IndexArray, StateDict
from ..numeric.index_mapping import IndexMapping
from ..numeric.top_k import TopKCache
from ..query import Query
from ..settings import ModelSettings
from ..state.store import ChangeSet
from .counted_ratings import has_same_ratings
from .decayed_counter import COUNTER_KEYS, DecayedCounter, fit_counter
from .decayed_counts import BURST_LIKES, COLUMN_COUNT, EARLY_LIKES, LIKES, compute_totals
from .forecast import MIXTURE_SIZE, compute_forecasts
from .forecast_tuning import tune_forecast
from .item_statistics import PRUNED_COLUMNS

_BURST_WEIGHT = 0.1
"""Makes an item with a burst a candidate even where the forecast reacts slowly."""
_REINDEXED_KEYS = {"forecast_parameters"}
"""What a compaction keeps. The likes are counted again, but tuning the forecast again would change most lists."""


def get_popular_item_count(settings: ModelSettings) -> int:
    """Return the maximum length of `PopularityModel.popular_items`."""
    return 200 + 2 * settings.top_k


class PopularityModel(Component):
    """The last four attributes are valid after `prepare_query`.

    Attributes:
        counter: The decayed like counts.
        forecast_parameters: The result of `tune_forecast`. It has no rows if the timestamps are not informative.
        popular_items: The most popular available items, in descending order of `popular_item_shares`.
        popular_item_shares: The highest estimate of each one's share of the next likes.
        max_likes: The highest like count among them.
        max_forecasts: The highest forecast among them, for each row of `forecast_parameters`.
    """

    name = "popularity"
    trained_keys = (*COUNTER_KEYS, "forecast_parameters")
    popular_items: IndexArray
    popular_item_shares: Float32Array
    max_likes: float
    max_forecasts: Float32Array

    def __init__(self, model: Model, state: StateDict) -> None:
        super().__init__(model, state)
        if state.keys() == _REINDEXED_KEYS:
            state = state | fit_counter(model.store.ratings.columns, len(model.store.items), model.scale)[0]
        self.counter = DecayedCounter(model.store.ratings, model.scale, state)
        if (pruned_counts := model.store.pruned_counts) is not None and "includes_pruned_counts" not in state:
            self.counter.raw_counts[: len(pruned_counts), PRUNED_COLUMNS] += pruned_counts
            self.counter.raw_totals = compute_totals(self.counter.raw_counts)
        self.forecast_parameters: Float32Array = state["forecast_parameters"]
        self._top_items = TopKCache(get_popular_item_count(model.settings))
        self._is_prepared = False
        self._column_weights = np.zeros(COLUMN_COUNT, np.float32)
        self._column_weights[BURST_LIKES] = _BURST_WEIGHT
        if len(self.forecast_parameters):
            self._column_weights[:MIXTURE_SIZE] = self.forecast_parameters[:, :MIXTURE_SIZE].mean(axis=0)
        else:
            self._column_weights[[LIKES, EARLY_LIKES]] = 0.5

    @classmethod
    def fit(cls, data: TrainingData) -> StateDict:
        state, ordered = fit_counter(data.ratings, data.item_count, data.scale)
        return state | {"forecast_parameters": tune_forecast(ordered, data.item_count, data.settings.cold_ratings)}

    @classmethod
    def can_restore(cls, model: Model, state: StateDict) -> bool:
        if state.keys() == _REINDEXED_KEYS:
            return True
        return super().can_restore(model, state) and has_same_ratings(state, model.store.ratings.columns)

    @classmethod
    def reindex_state(cls, state: StateDict, users: IndexMapping, items: IndexMapping) -> StateDict:
        return {key: state[key] for key in _REINDEXED_KEYS}

    def apply_changes(self, change_set: ChangeSet) -> None:
        self._is_prepared = False
        self._top_items.invalidate_items(change_set.updated_items)
        if len(change_set.ratings.row):
            self.counter.ensure_capacity(len(self.model.store.items))
            if self.counter.apply_changes(change_set.ratings):
                self._top_items.reset()
            self._top_items.invalidate_items(change_set.ratings.target)

    def prepare_query(self, query: Query) -> None:
        if self._is_prepared:
            return
        self._is_prepared = True
        counter, item_count = self.counter, len(self.model.store.items)
        counter.ensure_capacity(item_count)
        items = self._top_items.get_top_items(self._estimate_shares, item_count)
        forecasts = compute_forecasts(counter.counts, counter.totals, items, self.forecast_parameters)
        shares = np.maximum(self._estimate_shares(items), forecasts.max(axis=0, initial=0))
        order = np.argsort(-shares, kind="stable")
        self.popular_items, self.popular_item_shares = items[order], shares[order]
        self.max_likes = float(counter.counts[items, LIKES].max(initial=0))
        self.max_forecasts = forecasts.max(axis=1, initial=0)

    def get_state(self) -> StateDict:
        state = self.counter.get_state() | {"forecast_parameters": self.forecast_parameters}
        return state if self.model.store.pruned_counts is None else state | {"includes_pruned_counts": np.array(True)}

    def _estimate_shares(self, items: IndexArray) -> Float32Array:
        """Return a linear mix of each item's column shares, or -inf if it is unavailable.

        Unlike the forecast, this is cheap enough to compute for the whole catalog.
        """
        weights = self._column_weights / (self.counter.totals + 1)
        shares = np.einsum("ic,c->i", self.counter.counts.take(items, axis=0), weights)
        return np.where(self.model.item_statistics.is_available[items], shares, np.float32(-np.inf))
