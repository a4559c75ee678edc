"""The new items that are being explored, and how many likes each should have earned by now."""

from collections.abc import Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from ..component import Component
from ..model import Model
from ..numeric.arrays import (
    NO_INDICES,
    NO_TIMESTAMP,
    Float32Array,
    IndexArray,
    StateDict,
    TimestampArray,
    ensure_capacity,
)
from ..numeric.index_mapping import IndexMapping
from ..numeric.jit import inline_kernel, kernel
from ..query import Query
from ..state.store import ChangeSet

WINDOW_MS = 24 * 3600 * 1000
MAX_AGE_MS = 14 * WINDOW_MS
MAX_RATING_COUNT = 20
"""An item with this much feedback is left to the ranker."""
PRIOR_LIKE_COUNT = 2
MIN_QUALITY = 0.3
"""An item is dropped once its posterior mean is below this fraction of an average item's rate of likes."""

_EXPLORATION_LIKE_FRACTION = 0.001
"""Without impressions, the whole pool is expected to earn one like for this fraction of all feedback."""
_RESPONSE_RATE_RANGE = 0.01, 0.1
"""Limits the measured likes per impression, because a stream may have the impressions of only some screens."""
_TIMESTAMP_SAMPLE_SIZE = 1 << 14
# A refresh is proportional to the catalog, so it is amortized, in units of items. Small catalogs never lag.
_BASE_BUDGET = 4096
_BUDGET_PER_CHANGE, _BUDGET_PER_LIST = 64, 16
_USERS_PER_BUDGET_UNIT = 16


class Evidence(NamedTuple):
    """The inputs of `get_posterior`. The arrays are indexed by item."""

    like_counts: IndexArray
    rating_counts: IndexArray
    impression_counts: NDArray[np.integer]
    likes_per_impression: float
    estimated_likes: Float32Array  # what an average item would have earned, judging by the volume of the stream


@inline_kernel
def get_posterior(evidence: Evidence, item: int) -> tuple[float, float]:
    """Return the shape and the rate of a gamma distribution over the item's likes, relative to an average item's."""
    exposure = max(evidence.likes_per_impression * evidence.impression_counts[item], evidence.estimated_likes[item])
    like_count = evidence.like_counts[item]
    return float(PRIOR_LIKE_COUNT + like_count), PRIOR_LIKE_COUNT + exposure + evidence.rating_counts[item] - like_count


@kernel
def _compute_qualities(evidence: Evidence, items: IndexArray, qualities: Float32Array) -> None:
    for index in range(len(items)):
        shape, rate = get_posterior(evidence, np.int64(items[index]))
        qualities[index] = shape / rate


def hash_ids(ids: Sequence[str | None], indices: IndexArray, seed: int) -> NDArray[np.int64]:
    """Return a 32-bit hash of each id. Indices would not do, because they differ between replicas."""
    return np.array([crc32((ids[index] or "").encode(), seed) for index in indices.tolist()], np.int64)


class NewItemPool(Component):
    """An item is new for `MAX_AGE_MS` from its first event, by the clock of the stream.

    An undated item is new if it has no feedback when lists are first ranked. It has no maximum age, since the clock
    jumps between a backfill and the live events.

    Attributes:
        items: The pool as of `prepare_query`, ascending. The array is replaced only if its contents change.
        window: The number of `WINDOW_MS` intervals from the epoch to the newest event of any user.
    """

    name = "new_items"

    def __init__(self, model: Model, state: StateDict) -> None:
        super().__init__(model, state)
        self._undated_entered_at: TimestampArray = state.get("entered_at", np.zeros(0, np.int64)).copy()
        self._estimated_likes: Float32Array = np.zeros(0, np.float32)
        self._likes_per_impression = 0.0
        self.items, self.window = NO_INDICES, 0
        self._is_outdated, self._budget = True, np.inf

    @classmethod
    def reindex_state(cls, state: StateDict, users: IndexMapping, items: IndexMapping) -> StateDict:
        return {"entered_at": items.take_rows(state["entered_at"])}

    def get_state(self) -> StateDict:
        return {"entered_at": self._undated_entered_at[: len(self.model.store.items)].copy()}

    def apply_changes(self, change_set: ChangeSet) -> None:
        self._is_outdated = True
        self._budget += _BUDGET_PER_CHANGE * (len(change_set.affected_users) + len(change_set.updated_items))

    def prepare_query(self, query: Query) -> None:
        store = self.model.store
        if self._is_outdated and self.model.settings.exploration:
            self._budget += _BUDGET_PER_LIST * len(query.users)
            if _BASE_BUDGET + self._budget >= len(store.items) + len(store.users) // _USERS_PER_BUDGET_UNIT:
                items = self._select_items()
                self.items = self.items if np.array_equal(items, self.items) else items
                self._is_outdated, self._budget = False, 0

    def get_evidence(self) -> Evidence:
        statistics, impression_counts = self.model.item_statistics, self.model.store.feedback.impression_counts
        counts = statistics.like_counts, statistics.rating_counts, impression_counts
        return Evidence(*counts, self._likes_per_impression, self._estimated_likes)

    def _select_items(self) -> IndexArray:
        store, statistics = self.model.store, self.model.item_statistics
        item_count = len(store.items)
        is_described = store.item_profiles.present[:item_count] & statistics.is_available[:item_count]
        if not is_described.any():
            return NO_INDICES
        now_ms = int(store.last_event_time.max(initial=0))
        self.window = now_ms // WINDOW_MS
        rating_counts, first_seen_at = statistics.rating_counts[:item_count], store.item_first_seen_at[:item_count]
        self._undated_entered_at = ensure_capacity(self._undated_entered_at, item_count, NO_TIMESTAMP)
        entered_at, is_undated = self._undated_entered_at[:item_count], first_seen_at == 0
        entered_at[is_described & is_undated & (rating_counts == 0) & (entered_at == NO_TIMESTAMP)] = now_ms
        is_new = np.where(is_undated, entered_at != NO_TIMESTAMP, first_seen_at > now_ms - MAX_AGE_MS)
        items = np.flatnonzero(is_new & is_described & (rating_counts < MAX_RATING_COUNT)).astype(np.int32)
        if not len(items):
            return items
        self._estimate_exposure(items, np.where(is_undated[items], entered_at[items], first_seen_at[items]))
        qualities = np.empty(len(items), np.float32)
        _compute_qualities(self.get_evidence(), items, qualities)
        return items[qualities >= MIN_QUALITY]

    def _estimate_exposure(self, items: IndexArray, entered_at: TimestampArray) -> None:
        store = self.model.store
        step = len(store.ratings.columns.ts) // _TIMESTAMP_SAMPLE_SIZE + 1
        timestamps = np.sort(store.ratings.columns.ts[::step])
        later_counts = step * (len(timestamps) - timestamps.searchsorted(entered_at, "right"))
        self._estimated_likes = ensure_capacity(self._estimated_likes, len(store.items))
        self._estimated_likes[items] = _EXPLORATION_LIKE_FRACTION * later_counts / len(items)
        response_rate = len(store.ratings) / (store.feedback.impression_counts.sum() + 1)
        self._likes_per_impression = float(np.clip(response_rate, *_RESPONSE_RATE_RANGE))
