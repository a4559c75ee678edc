"""The stored events and the models that all recommenders share: item statistics, factors and clusters."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .clustering.cluster_model import ClusterModel
from .factorization.online_model import OnlineFactorModel
from .feedback.relevance import get_positive_threshold
from .numeric.arrays import (
    BoolArray,
    Float32Array,
    IndexArray,
    StateDict,
    decode_json_array,
    encode_json_array,
    flatten_state,
    get_substate,
    sort_unique,
)
from .popularity.item_statistics import ItemStatistics
from .retrieval.eligibility import EligibilityFilter
from .settings import ModelSettings
from .state.filter_index import FilterIndex
from .state.implied_ratings import FeedbackSettings
from .state.store import ChangeSet, StateSnapshot, StateStore


class Model:
    """Composes the store with the models that are derived from it.

    Apply events to `store`, then pass the `ChangeSet` to `apply_changes`, and then to the recommender.

    Args:
        settings: The model settings.
        scale: The lowest and the highest rating.
        snapshot: The initial events. If None, the store is empty.
        state: The result of `prepare_state` for `snapshot`. Components whose settings differ from it are refitted.
    """

    def __init__(
        self,
        settings: ModelSettings,
        scale: tuple[float, float],
        snapshot: StateSnapshot | None = None,
        state: StateDict | None = None,
    ) -> None:
        self.settings = settings
        self.scale = scale
        self.positive_threshold = get_positive_threshold(scale)
        feedback_settings = FeedbackSettings(scale, settings.interaction_weights, settings.repeatable_types)
        self.store = store = StateStore(snapshot, feedback_settings)
        self.item_statistics = ItemStatistics(store, self.positive_threshold, settings.top_k)
        self.filter_index = FilterIndex(store)

        stored_settings = decode_json_array(state["settings"]) if state else {}
        self.factors = OnlineFactorModel(scale, settings.factors, settings.seed)
        if state and stored_settings["factors"] == self._get_component_settings()["factors"]:
            self.factors.load_state(get_substate(state, "factors"))
        else:
            ratings = store.ratings.columns
            self.factors.reserve(len(store.users), len(store.items))
            self.factors.fit(ratings.source, ratings.target, ratings.value, store.feedback.implied_values)

        has_same_settings = stored_settings == self._get_component_settings()
        cluster_state = get_substate(state, "rebuilt") if state and has_same_settings else None
        self.clustering = ClusterModel(settings, store, self.factors, self.positive_threshold, cluster_state)

    @property
    def eligibility(self) -> EligibilityFilter:
        """The inputs of `is_eligible` for the current store."""
        ratings, seen = self.store.feedback.exclusion_tables
        return EligibilityFilter(self.item_statistics.is_available, ratings.view, seen.view)

    def has_ratings(self, users: IndexArray) -> BoolArray:
        """Return whether each of `users` has a rating. User -1 has none."""
        has_ratings = users >= 0
        has_ratings[has_ratings] = self.store.ratings.by_source.degrees[users[has_ratings]] > 0
        return has_ratings

    def is_cold(self, users: IndexArray) -> BoolArray:
        """Return whether each of `users` has at most `settings.cold_ratings` ratings."""
        return self.store.ratings.by_source.degrees[users] <= self.settings.cold_ratings

    def apply_changes(self, change_set: ChangeSet) -> tuple[Float32Array, Float32Array]:
        """Update every component after `change_set` was applied to `store`.

        Returns:
            The new rating values, and the prediction for each of them before it was learned.
        """
        self.factors.reserve(len(self.store.users), len(self.store.items))
        self.item_statistics.apply_changes(change_set)
        self.filter_index.apply_changes(change_set)
        self.clustering.apply_changes(change_set)

        changes, erased_users = change_set.ratings, change_set.erased_users
        if not len(changes.row) and not len(erased_users):
            return changes.new, changes.new
        ratings = self.store.ratings.columns
        table = ratings.source, ratings.target, ratings.value, self.store.feedback.implied_values
        if len(erased_users):
            self.factors.erase_users(erased_users)
            # Ratings that are newer than the erasure remain, even if they arrived before it.
            remaining_rows = np.sort(self.store.ratings.find_rows(erased_users))
            self.factors.learn_rows(remaining_rows, *table)
        rows = sort_unique(changes.row[changes.new != changes.old])
        rows = rows[~np.isnan(ratings.value[rows])]
        return ratings.value[rows], self.factors.learn_rows(rows, *table)

    def prepare_state(self) -> Callable[[], StateDict]:
        """Return a function that returns the components' current state, without the store. It runs on any thread."""
        copy_factors = self.factors.prepare_state(len(self.store.users), len(self.store.items))
        state = flatten_state(rebuilt=self.clustering.get_state())
        state["settings"] = encode_json_array(self._get_component_settings())
        return lambda: state | flatten_state(factors=copy_factors())

    def _get_component_settings(self) -> dict[str, list[Any]]:
        """Return the settings on which each component's state depends, by checkpoint key."""
        settings = self.settings
        return {
            "factors": [*self.scale, settings.factors, settings.seed],
            "clusters": [settings.clusters, settings.cold_ratings, settings.strategy],
        }
