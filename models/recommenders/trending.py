"""Ranks items by their time-decayed likes. Every user gets the same order."""

from typing import NamedTuple

import numpy as np

from ..model import Model
from ..numeric.arrays import Float32Array, IndexArray, StateDict
from ..numeric.jit import kernel
from ..numeric.top_k import TopKCache
from ..popularity.counted_ratings import has_same_ratings
from ..popularity.decayed_counter import DecayedCounter, fit_counter
from ..popularity.trend_scores import compute_trend_scores, get_trend_reasons
from ..ranking.ranked_lists import RankedLists, insert_item, qualifies_for_top_k
from ..retrieval.eligibility import EligibilityFilter, is_eligible
from ..state.edge_table import EdgeColumns
from ..state.store import ChangeSet, StateSnapshot
from ..training.trainer import find_missed_changes
from .base import Recommender

_CANDIDATE_COUNT = 1024
"""In addition to `top_k`."""


class _TrainingResult(NamedTuple):
    state: StateDict
    ratings: EdgeColumns  # the rating table as of the snapshot


class TrendingRecommender(Recommender):
    """The strategy `trending`. Training recounts the ratings, because the half-lives are fractions of the stream."""

    is_trainable = True
    is_personalized = False

    def __init__(self, model: Model, state: StateDict | None = None) -> None:
        super().__init__(model)
        self._candidates = TopKCache(model.settings.top_k + _CANDIDATE_COUNT)
        ratings = model.store.ratings.columns
        can_restore = state and has_same_ratings(state, ratings)
        self._load_state(state if state and can_restore else self._fit_state(ratings, len(model.store.items)))

    def apply_changes(self, change_set: ChangeSet) -> None:
        self._counter.ensure_capacity(len(self.model.store.items))
        if len(change_set.ratings.row) and self._counter.apply_changes(change_set.ratings):
            self._candidates.reset()
        self._candidates.invalidate_items(change_set.ratings.target)
        self._candidates.invalidate_items(change_set.updated_items)

    def train(self, snapshot: StateSnapshot) -> _TrainingResult:
        return _TrainingResult(self._fit_state(snapshot.ratings, len(snapshot.items)), snapshot.ratings)

    def load_training_result(self, result: _TrainingResult) -> None:
        self._load_state(result.state)
        self.apply_changes(find_missed_changes(result.ratings, self.model.store.ratings.columns))

    def rank(self, lists: RankedLists) -> None:
        items = self._candidates.get_top_items(self._get_retrieval_scores, len(self.model.store.items))
        reasons = get_trend_reasons(self._counter, items, has_informative_timestamps=self._has_informative_timestamps)
        _fill_lists(lists, self.model.eligibility, items, self._compute_shares(items), reasons)

    def score_items(self, user: int, items: IndexArray) -> Float32Array:
        """Return each item's mean share of the likes in three windows, or its share of all likes without timestamps."""
        return self._compute_shares(items)

    def get_state(self) -> StateDict:
        return self._counter.get_state() | {"is_informative": np.array(self._has_informative_timestamps)}

    def _fit_state(self, ratings: EdgeColumns, item_count: int) -> StateDict:
        state, ordered = fit_counter(ratings, item_count, self.model.scale)
        return state | {"is_informative": np.array(ordered.is_informative)}

    def _load_state(self, state: StateDict) -> None:
        self._counter = DecayedCounter(self.model.store.ratings, self.model.scale, state)
        self._counter.ensure_capacity(len(self.model.store.items))
        self._has_informative_timestamps = bool(state["is_informative"])
        self._candidates.reset()

    def _compute_shares(self, items: IndexArray) -> Float32Array:
        return compute_trend_scores(self._counter, items, has_informative_timestamps=self._has_informative_timestamps)

    def _get_retrieval_scores(self, items: IndexArray) -> Float32Array:
        is_available = self.model.item_statistics.is_available[items]
        return np.where(is_available, self._compute_shares(items), np.float32(-np.inf))


@kernel
def _fill_lists(
    lists: RankedLists, eligibility: EligibilityFilter, items: IndexArray, scores: Float32Array, reasons: np.ndarray
) -> None:
    """Insert the first eligible `items`, which are in descending order of `scores`, into each list."""
    for row in range(len(lists.users)):
        for index in range(len(items)):
            if lists.size[row] == lists.items.shape[1]:
                break
            item, score = np.int64(items[index]), scores[index]
            if qualifies_for_top_k(lists, row, item, score) and is_eligible(
                eligibility, np.int64(lists.users[row]), item
            ):
                insert_item(lists, row, item, score, reasons[index])
