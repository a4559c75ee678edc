"""Finds the events that a batch added to the store, and scores those of this replica's users."""

from time import time
from typing import NamedTuple

import numpy as np

from ...models.numeric.arrays import NO_INDICES, BoolArray, IndexArray, TimestampArray, ensure_capacity
from ...models.ranking.ranked_lists import UNKNOWN_USER
from ...stream.events.interaction_types import DEFAULT_INTERACTION_WEIGHTS
from ...stream.queries.list_request import MAX_K, ListRequest
from ..experiments.assignment import NO_UNIT
from ..processing.engine import RecommenderEngine
from ..publishing.backlog import PublishBacklog
from ..publishing.published_cache import PublishedListCache
from .counts import Counts
from .scoring import Feedback, GivenLists, History, score_feedback, score_impressions

_MAX_EVENT_AGE_MS = 3_600_000
"""An older event is imported history, and no response to a list, unless it continues a replay."""
_MAX_REPLAY_STEP_MS = 24 * 3_600_000
"""A replay that advances by more event time than this between two refreshes is a bulk import."""
_EXTRA_TRENDING_ITEMS = 200


class _RowCounts(NamedTuple):
    effective_ratings: int
    explicit_ratings: int
    interactions: int


class EventScorer:
    """The store appends a row for each new pair or occasion, and none for a redelivery. So new rows are new events.

    A compaction or a rebalance needs a new scorer.

    Args:
        engine: The model state.
        backlog: Knows which users this replica owns.
        cache: The users' published lists.
        inherited_user_count: The users below this index may have a list in Redis that `cache` lacks.
    """

    def __init__(
        self, engine: RecommenderEngine, backlog: PublishBacklog, cache: PublishedListCache, inherited_user_count: int
    ) -> None:
        self._engine, self._backlog, self._cache = engine, backlog, cache
        self.inherited_user_count = inherited_user_count
        self._row_counts = self._get_row_counts()
        self._new_rating_counts = self._trending_ranks = NO_INDICES
        purchase_weight = engine.settings.interaction_weights["purchase"] or 0
        self._conversion_weight = purchase_weight if purchase_weight >= 1 else DEFAULT_INTERACTION_WEIGHTS["purchase"]
        self.refresh_shared_lists()

    def refresh_shared_lists(self) -> None:
        """Rank the default list and the trending list. Call it whenever the default list is published."""
        engine, store = self._engine, self._engine.store
        self._default_items = engine.recommender.recommend(np.array([UNKNOWN_USER], np.int32)).items[0]
        request = ListRequest("named", "trending", min(engine.settings.top_k + _EXTRA_TRENDING_ITEMS, MAX_K))
        ((_, _, trending),) = engine.queries.execute_requests([request])
        self._trending_items = trending.items[0, : trending.size[0]].copy()
        self._trending_ranks = np.full(len(store.items), -1, np.int32)
        self._trending_ranks[self._trending_items] = np.arange(len(self._trending_items))
        self._now_ms = int(1000 * time())
        self._stream_time_ms = min(int(store.last_event_time[: len(store.users)].max(initial=0)), self._now_ms)

    def skip_new_events(self) -> None:
        """Exclude the events since the previous call from the sums."""
        self._row_counts = self._get_row_counts()

    def score_new_events(self, counts: Counts) -> None:
        """Add the events since the previous call to `counts`. Call it before their lists are published."""
        previous, self._row_counts = self._row_counts, self._get_row_counts()
        if previous == self._row_counts or self._default_items[0] < 0:  # the first events precede every list
            return
        feedback = self._engine.store.feedback
        ratings = feedback.explicit_ratings.columns.take(slice(previous.explicit_ratings, None))
        is_measured = self._is_measured(ratings.source, ratings.ts)
        users, items = ratings.source[is_measured], ratings.target[is_measured]
        if self._row_counts.interactions > previous.interactions:
            table, weights = feedback.interactions.view, feedback.type_weights.weights
            interactions = table.rows.take(slice(previous.interactions, self._row_counts.interactions))
            rows = np.flatnonzero(self._is_measured(interactions.user, interactions.ts))
            if (weights == 0).any():
                units = self._get_units(interactions.user[rows])
                score_impressions(table, weights, self._conversion_weight, previous.interactions + rows, units, counts)
            rows = rows[weights[interactions.type[rows]] > 0]
            users = np.concatenate([users, interactions.user[rows]])
            items = np.concatenate([items, interactions.item[rows]])
        self._score_feedback(users, items, previous.effective_ratings, counts)

    def _score_feedback(self, users: IndexArray, items: IndexArray, first_new_row: int, counts: Counts) -> None:
        model, store, cache = self._engine.model, self._engine.store, self._cache
        cache.reserve(len(store.users))
        is_list_known = (users >= self.inherited_user_count) | cache.is_known(users)
        users, items = users[is_list_known], items[is_list_known]
        self._new_rating_counts = ensure_capacity(self._new_rating_counts, len(store.users))
        self._trending_ranks = ensure_capacity(self._trending_ranks, len(store.items), -1)
        accounts, seen = store.feedback.aliases.get_accounts(users), store.feedback.explicit_seen.view
        score_feedback(
            Feedback(users, accounts, items, self._get_units(users), cache.event_times[users] >= 0),
            GivenLists(cache.items, self._default_items, self._trending_items, self._trending_ranks),
            History(store.ratings.view, seen, first_new_row, model.positive_threshold, model.settings.cold_ratings),
            self._new_rating_counts,
            np.zeros(self._row_counts.effective_ratings - first_new_row, np.bool_),
            counts,
        )

    def _is_measured(self, users: IndexArray, timestamps_ms: TimestampArray) -> BoolArray:
        is_current = timestamps_ms >= self._now_ms - _MAX_EVENT_AGE_MS
        if not is_current.all():
            offsets_ms = timestamps_ms - self._stream_time_ms
            is_current |= (offsets_ms >= -_MAX_EVENT_AGE_MS) & (offsets_ms <= _MAX_REPLAY_STEP_MS)
        return self._backlog.is_owned(users) & is_current

    def _get_units(self, users: IndexArray) -> IndexArray:
        assigner = self._engine.variant_assigner
        return assigner.get_units(users) if assigner else np.full(len(users), NO_UNIT, np.int32)

    def _get_row_counts(self) -> _RowCounts:
        feedback = self._engine.store.feedback
        return _RowCounts(
            int(feedback.ratings.view.counts[0]),
            int(feedback.explicit_ratings.view.counts[0]),
            int(feedback.interactions.view.row_count[0]),
        )
