"""Keeps the table of decayed like counts current as ratings are added, replaced and deleted."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..feedback.relevance import RelevanceTransform, compute_relevance
from ..feedback.timestamps import (
    argsort_by_time,
    compute_occurrence_index,
    find_backfill_end,
    has_informative_timestamps,
)
from ..numeric.arrays import Float32Array, IndexArray, StateDict, TimestampArray, ensure_capacity
from ..numeric.jit import inline_kernel, kernel
from ..numeric.simd import prefetch
from ..state.adjacency import Adjacency, get_degree
from ..state.edge_table import EdgeChanges, EdgeColumns, EdgeTable, count_live_edges
from .counted_ratings import MAX_HISTORY_LENGTH, NO_POSITION, CountedRatings, compute_checksum, hash_row
from .decayed_counts import (
    COLUMN_COUNT,
    RATINGS,
    RAW_COLUMN_COUNT,
    HalfLives,
    WeightedRatings,
    add_rating,
    compute_counts,
    compute_totals,
    decay_counts,
)
from .trusted_counts import TrustedCounts

COUNTER_KEYS = "counts", "totals", "knots", "positions", "history_lengths", "checksum", "progress"

_PREFETCH_DISTANCE = 8
_KNOT_COUNT = 1024
_KNOT_COVERAGE = 0.998
"""The knots end at this fraction of the ratings, before any timestamp that is far in the future."""
_ITEMS_PER_RATING = 256
"""A pass over all items is made at most once per (item count / this) ratings, which bounds its cost per rating."""
_MAX_STALE_FRACTION = 1 / 64
"""`totals` is recomputed once this fraction of the ratings has changed."""


class OrderedRatings(NamedTuple):
    """The live ratings in time order. The last `timestamped_count` of them have a usable timestamp."""

    users: IndexArray
    ratings: WeightedRatings
    timestamped_count: int
    is_informative: bool  # see `has_informative_timestamps`


def fit_counter(rows: EdgeColumns, item_count: int, scale: tuple[float, float]) -> tuple[StateDict, OrderedRatings]:
    """Return the state of a `DecayedCounter` for all `rows` of a rating table, and the ratings that it counts."""
    live = rows.drop_tombstones()
    order, is_informative = argsort_by_time(live.ts), has_informative_timestamps(live.ts)
    timestamped_count, knots = _compute_knots(live.ts[order])
    users, relevance = live.source[order], RelevanceTransform.from_scale(scale).to_squared_relevance(live.value)[order]
    # Without informative timestamps the order of a history is unknown, so each rating is treated as its user's last.
    lengths = compute_occurrence_index(users) + 1 if is_informative else count_live_edges(users, relevance, 0)[users]
    ratings = WeightedRatings(live.target[order], relevance, np.minimum(lengths, MAX_HISTORY_LENGTH, out=lengths))

    # The spare capacity is allocated here, so that the thread that owns the model need not copy these arrays.
    row_count, table_rows = len(rows.ts), order if live is rows else np.flatnonzero(~np.isnan(rows.value))[order]
    counted = CountedRatings.empty(row_count)
    ranks = np.arange(timestamped_count - len(users) + 1, timestamped_count + 1, dtype=np.int32)
    counted.positions[:row_count][table_rows] = np.maximum(ranks, NO_POSITION, out=ranks)
    counted.history_lengths[:row_count][table_rows] = lengths
    counted.checksum[0] = compute_checksum(rows, counted)
    del live, order, table_rows, ranks  # training is the peak of memory use, and each of these is large

    counts = compute_counts(ratings, timestamped_count, item_count)
    state: StateDict = {
        "counts": counts,
        "totals": compute_totals(counts),
        "knots": knots,
        **counted.get_state(row_count=None),
        "progress": np.array([timestamped_count, timestamped_count, timestamped_count, 0, row_count]),
    }
    return state, OrderedRatings(users, ratings, timestamped_count, is_informative)


def _compute_knots(sorted_timestamps_ms: TimestampArray) -> tuple[int, NDArray[np.float64]]:
    """Return the number of usable timestamps, and a (2, knots) array of some of them and their positions."""
    usable = sorted_timestamps_ms[
        np.searchsorted(sorted_timestamps_ms, find_backfill_end(sorted_timestamps_ms), "right") :
    ]
    indices = np.linspace(0, len(usable) * _KNOT_COVERAGE, _KNOT_COUNT if len(usable) else 0).astype(np.int64)
    return len(usable), np.stack([usable[indices], indices + 1]).astype(np.float64)


class DecayedCounter:
    """`raw_counts` is always the sum of one contribution for each live rating, however the changes were batched.

    A rating keeps the position and the history length that it had when it was counted. `fit_counter` assigns them anew.

    Attributes:
        raw_counts: The raw table. It may have more rows than there are items.
        raw_totals: The sums of its columns, as of a bounded number of changes ago.
        clock: The number of timestamped ratings at the last fit, plus the user-item pairs that were rated since.

    Args:
        table: The live rating table.
        scale: The lowest and the highest rating.
        state: The result of `fit_counter`, which is consumed, or of `get_state`.
    """

    def __init__(self, table: EdgeTable, scale: tuple[float, float], state: StateDict) -> None:
        self._table, self._transform = table, RelevanceTransform.from_scale(scale)
        self.raw_counts: Float32Array = state["counts"].copy()
        self.raw_totals: Float32Array = state["totals"]
        self._knots = state["knots"]
        stream_length, self.clock, self._decay_position, self._stale_count, row_count = state["progress"].tolist()
        self._half_lives = HalfLives.from_stream_length(stream_length)
        self._min_decay_interval = float(self._half_lives.by_column.min()) / 2
        self._pending_degree_changes: IndexArray = np.zeros(0, np.int32)

        self._counted = CountedRatings.from_state(state, row_count, table.columns)
        self._row_count: int = min(row_count, len(table.columns.ts))
        self._shared_row_count = 0  # a checkpoint may be reading these rows, so they are copied before a change
        self._trusted: TrustedCounts | None = None  # computed by the first read after every row has changed

    @property
    def counts(self) -> Float32Array:
        """`TrustedCounts.counts`. The first read after a change must be on the thread that owns the model."""
        return self._get_trusted_counts().counts

    @property
    def trust(self) -> Float32Array:
        """`TrustedCounts.trust`, with the same restriction as `counts`."""
        return self._get_trusted_counts().trust

    @property
    def totals(self) -> Float32Array:
        """The part of `raw_totals` that corresponds to the columns of `counts`."""
        return self.raw_totals[:COLUMN_COUNT]

    def get_state(self) -> StateDict:
        self._shared_row_count = row_count = self._row_count
        progress = int(self._half_lives.stream_length), self.clock, self._decay_position, self._stale_count, row_count
        return {
            "counts": self.raw_counts.copy(),
            "totals": self.raw_totals,
            "knots": self._knots,
            **self._counted.get_state(row_count),
            "progress": np.array(progress),
        }

    def ensure_capacity(self, item_count: int) -> None:
        self.raw_counts = ensure_capacity(self.raw_counts, item_count)

    def apply_changes(self, changes: EdgeChanges) -> bool:
        """Apply the `changes` that were last made to the table. Return whether every item's share has changed."""
        self._prepare_rows(changes.row)
        min_interval = len(self.raw_counts) / _ITEMS_PER_RATING
        decay_interval = math.ceil(max(self._min_decay_interval, min_interval))
        positions = self._assign_positions(changes, decay_interval)
        if elapsed := (self.clock - self._decay_position) // decay_interval * decay_interval:
            self._decay_position += elapsed
            decay_counts(self.raw_counts, np.exp2(-elapsed / self._half_lives.by_column))
        _apply_changes(
            _UpdateContext(self._transform, self._half_lives, self._decay_position, self._table.by_source),
            changes,
            positions,
            self._pending_degree_changes,
            self._counted,
            self.raw_counts,
        )
        self._stale_count += len(changes.row)
        if elapsed or self._stale_count > max(self.raw_totals[RATINGS] * _MAX_STALE_FRACTION, min_interval):
            self.raw_totals, self._stale_count = compute_totals(self.raw_counts), 0
            self._trusted = None
            return True
        if self._trusted and len(self._trusted.trust) == len(self.raw_counts):
            self._trusted.update(self.raw_counts, self.raw_totals, changes.target)
        return False

    def _get_trusted_counts(self) -> TrustedCounts:
        if not self._trusted or len(self._trusted.trust) != len(self.raw_counts):
            self._trusted = TrustedCounts.from_raw_counts(self.raw_counts, self.raw_totals)
        return self._trusted

    def _prepare_rows(self, changed_rows: IndexArray) -> None:
        if self._shared_row_count and changed_rows.min() < self._shared_row_count:
            self._counted, self._shared_row_count = self._counted.copy(self._row_count), 0
        self._row_count = max(self._row_count, int(changed_rows.max()) + 1)
        self._counted = self._counted.ensure_capacity(self._row_count)
        self._pending_degree_changes = ensure_capacity(self._pending_degree_changes, len(self._table.by_source.spans))

    def _assign_positions(self, changes: EdgeChanges, decay_interval: int) -> IndexArray:
        """Advance `clock`, and return the position of each change.

        A rating from before the last knot is positioned by its timestamp. A later one is positioned by its arrival,
        rounded down to the last decay step. Repeating a rating does not advance the clock, so it ages no other item.
        """
        (knot_times_ms, knot_positions), timestamps_ms = self._knots, changes.new_ts
        first_time_ms, last_time_ms = (int(knot_times_ms[0]), int(knot_times_ms[-1])) if len(knot_times_ms) else (1, 1)
        positions = np.full(len(timestamps_ms), NO_POSITION, np.int32)
        if timestamps_ms.min() < last_time_ms and len(knot_times_ms):
            is_late = (timestamps_ms >= first_time_ms) & (timestamps_ms < last_time_ms)
            positions[is_late] = np.interp(timestamps_ms[is_late], knot_times_ms, knot_positions)
        self.clock = _position_by_arrival(
            changes, last_time_ms, self.clock, self._decay_position, decay_interval, positions
        )
        return positions


@kernel
def _position_by_arrival(
    changes: EdgeChanges, min_time_ms: int, clock: int, decay_position: int, decay_interval: int, positions: IndexArray
) -> int:
    """Write the positions of the changes from `min_time_ms` on, and return the new clock."""
    for index in range(len(positions)):
        if changes.new_ts[index] >= min_time_ms:
            clock += changes.old_ts[index] < min_time_ms and not np.isnan(changes.new[index])
            while clock - decay_position >= decay_interval:
                decay_position += decay_interval
            positions[index] = max(decay_position, 1)
    return clock


class _UpdateContext(NamedTuple):
    transform: RelevanceTransform
    half_lives: HalfLives
    decay_position: int  # the position at which a rating has the age 0
    user_ratings: Adjacency


@inline_kernel
def _count_row(
    context: _UpdateContext, counted: CountedRatings, row: int, rating: float, sign: float, counts: Float32Array
) -> None:
    position, relevance = counted.positions[row], compute_relevance(context.transform, rating)
    age = np.inf if position == NO_POSITION else np.float64(max(context.decay_position - position, 0))
    add_rating(counts, context.half_lives, relevance * relevance, np.int32(counted.history_lengths[row]), age, sign)


@inline_kernel
def _get_degree_change(changes: EdgeChanges, index: int) -> int:
    return np.int32(np.isnan(changes.old[index])) - np.int32(np.isnan(changes.new[index]))


@kernel
def _apply_changes(
    context: _UpdateContext,
    changes: EdgeChanges,
    positions: IndexArray,
    pending_degree_changes: IndexArray,
    counted: CountedRatings,
    counts: Float32Array,
) -> None:
    """Apply `changes` in order. `pending_degree_changes` is a scratch array of zeros, by user."""
    checksum = counted.checksum[0]
    for index in range(len(positions)):
        pending_degree_changes[changes.source[index]] += _get_degree_change(changes, index)
    for index in range(len(positions)):
        upcoming = min(index + _PREFETCH_DISTANCE, len(positions) - 1)
        prefetch(counts, np.int64(changes.target[upcoming]))
        prefetch(context.user_ratings.spans, np.int64(changes.source[upcoming]))
        row, user, item = changes.row[index], np.int64(changes.source[index]), changes.target[index]
        item_counts = counts[item]
        pending_degree_changes[user] -= _get_degree_change(changes, index)
        if not np.isnan(changes.old[index]):
            _count_row(context, counted, row, changes.old[index], -1.0, item_counts)
            checksum ^= hash_row(counted, row, user, item, changes.old[index])
            counted.positions[row] = counted.history_lengths[row] = 0
            has_ratings = item_counts[RATINGS] > 0
            for column in range(RAW_COLUMN_COUNT):  # removes rounding errors
                item_counts[column] = max(item_counts[column], 0) if has_ratings else 0
        if not np.isnan(changes.new[index]):
            degree = get_degree(context.user_ratings, user) - pending_degree_changes[user]
            counted.positions[row], counted.history_lengths[row] = positions[index], min(degree, MAX_HISTORY_LENGTH)
            checksum ^= hash_row(counted, row, user, item, changes.new[index])
            _count_row(context, counted, row, changes.new[index], 1.0, item_counts)
    counted.checksum[0] = checksum
