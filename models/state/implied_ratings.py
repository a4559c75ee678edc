"""The one function from an account's ratings and interactions on an item to the rating that every model reads."""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..numeric.arrays import NO_TIMESTAMP, BoolArray, Float32Array, IndexArray
from ..numeric.jit import inline_kernel, kernel
from .edge_table import EdgeColumns, EdgeTableView, find_edge_row
from .interaction_table import MAX_OCCASIONS, TOMBSTONE_FLAG, InteractionTableView, count_occasions, find_first_row

_MAX_REPEAT_BONUS = 0.45
"""Repeats raise a weight by less than this fraction, so that a type never overtakes the next default weight."""
_MIN_FRACTION, _LIKE_FRACTION, _MAX_FRACTION = 0.42, 0.7, 0.8
"""The fractions of the scale that a confidence of 0, 1 and infinity imply: no dislike, a like, and full relevance."""
_FRACTION_OFFSET = 2.0**-16
"""Added to those fractions, so that no implied rating equals a round explicit one, such as 7 of 10."""


class FeedbackSettings(NamedTuple):
    """How interactions are interpreted."""

    scale: tuple[float, float]
    weights: Mapping[str, float | None]  # by type name; a stored type without a weight has no effect
    repeatable_types: Collection[str]

    def encode(self, type_names: Iterable[str | None]) -> TypeWeights:
        """Return the settings by type code, where `type_names` are the names in order of code."""
        weights = np.full(2 * TOMBSTONE_FLAG, np.nan, np.float32)
        is_repeatable = np.zeros(len(weights), np.bool_)
        for code, name in enumerate(type_names):
            weights[code], is_repeatable[code] = self.weights.get(str(name)), name in self.repeatable_types
        low, high = map(float, self.scale)
        return TypeWeights(weights, is_repeatable, bool(self.repeatable_types), low, high - low)


class TypeWeights(NamedTuple):
    """`FeedbackSettings` for kernels."""

    weights: Float32Array  # by type code; NaN for a tombstone or a type without a weight
    is_repeatable: BoolArray  # by type code
    has_repeatable_types: bool
    min_rating: float
    rating_range: float


class RawFeedback(NamedTuple):
    """The events as they were sent, under the ids that sent them."""

    ratings: EdgeTableView
    seen: EdgeTableView
    interactions: InteractionTableView


@inline_kernel
def _convert_confidence(confidence: float) -> float:
    """Return the fraction of the scale that a positive `confidence` implies. It is strictly increasing."""
    if confidence < 1:
        return _MIN_FRACTION + (_LIKE_FRACTION - _MIN_FRACTION) * math.sqrt(confidence)
    return _MAX_FRACTION - (_MAX_FRACTION - _LIKE_FRACTION) / confidence


@inline_kernel
def _compute_implied_value(types: TypeWeights, weight: float, occasion_count: int) -> float:
    confidence = weight * (1 + _MAX_REPEAT_BONUS * (1 - 1 / occasion_count))
    return np.float32(types.min_rating + types.rating_range * (_convert_confidence(confidence) + _FRACTION_OFFSET))


def list_implied_values(types: TypeWeights) -> Float32Array:
    """Return the ratings that the types with a positive weight imply, on up to `MAX_OCCASIONS` occasions.

    Models recognize an implied rating by its value, because a training snapshot stores it like an explicit one.
    """
    weights = np.unique(types.weights[types.weights > 0])
    values = np.empty((len(weights), MAX_OCCASIONS), np.float32)
    _write_implied_values(types, weights, values)
    return values.ravel()


@kernel
def _write_implied_values(types: TypeWeights, weights: Float32Array, values: Float32Array) -> None:
    for row in range(len(weights)):
        for column in range(values.shape[1]):
            values[row, column] = _compute_implied_value(types, np.float64(weights[row]), column + 1)


@inline_kernel
def _find_newest_edge(table: EdgeTableView, users: IndexArray, item: int) -> tuple[float, int]:
    """Return the value and timestamp of the newest row. On a tie a tombstone wins, and then the lower value."""
    value, ts = np.float32(np.nan), np.int64(NO_TIMESTAMP)
    for user in users[: len(users) if table.counts[0] else 0]:
        row = find_edge_row(table, user, item)
        if row >= 0 and table.rows.ts[row] >= ts:
            row_value = table.rows.value[row]
            if table.rows.ts[row] > ts or np.isnan(row_value) or row_value < value:
                value, ts = row_value, table.rows.ts[row]
    return value, ts


@inline_kernel
def _infer_rating(
    table: InteractionTableView, types: TypeWeights, users: IndexArray, item: int
) -> tuple[float, int, bool]:
    """Return the implied rating or NaN, its timestamp, and whether an interaction rules out recommending `item`.

    A dislike overrides all but a later interaction of at least its weight. Otherwise the highest weight counts.
    """
    newest_ts, disliked_at, dislike_weight, is_consumed = np.int64(NO_TIMESTAMP), np.int64(NO_TIMESTAMP), 0.0, False
    max_weight, occasion_count, previous_type, can_share_occasions = 0.0, 0, np.int64(0), len(users) > 1
    for user in users:
        row = find_first_row(table, user, item)
        while row:
            weight, ts = np.float64(types.weights[table.rows.type[row]]), table.rows.ts[row]
            if ts != NO_TIMESTAMP and abs(weight) > 0:
                newest_ts = max(newest_ts, ts)
                is_consumed |= not types.is_repeatable[table.rows.type[row]]
                if weight < 0:
                    disliked_at, dislike_weight = max(disliked_at, ts), max(dislike_weight, -weight)
                elif weight >= max_weight:
                    can_share_occasions |= weight == max_weight and table.rows.type[row] != previous_type
                    max_weight, occasion_count = weight, occasion_count + 1 if weight == max_weight else 1
                    previous_type = np.int64(table.rows.type[row])
            row = np.int64(table.next_in_pair[row])
    if newest_ts == NO_TIMESTAMP:
        return np.float32(np.nan), newest_ts, False
    is_disliked = disliked_at != NO_TIMESTAMP
    for user in users[: len(users) if is_disliked else 0]:
        row = find_first_row(table, user, item)
        while row:
            if table.rows.ts[row] > disliked_at and types.weights[table.rows.type[row]] >= dislike_weight:
                is_disliked = False
            row = np.int64(table.next_in_pair[row])
    if is_disliked:
        return np.float32(types.min_rating), newest_ts, is_consumed
    if can_share_occasions and occasion_count > 1:  # the rows of a single triple are distinct occasions
        occasion_count = count_occasions(table, types.weights, users, item, max_weight)
    return _compute_implied_value(types, max_weight, occasion_count), newest_ts, is_consumed


@kernel
def resolve_feedback(
    raw: RawFeedback,
    types: TypeWeights,
    member_offsets: NDArray[np.int64],
    members: IndexArray,
    ratings: EdgeColumns,
    seen: EdgeColumns,
) -> None:
    """Fill in `value` and `ts` of `ratings` and `seen`, whose rows are the same (account, item) pairs.

    An explicit rating overrides interactions. If some type is repeatable, a rating no longer excludes its item from
    the lists, so `seen` then includes every item that must be excluded.

    Args:
        raw: The stored events.
        types: The weights of the interaction types.
        member_offsets: The ids of row n's account are `members[member_offsets[n] : member_offsets[n + 1]]`.
        members: See `member_offsets`.
        ratings: Output: the effective rating, or NaN.
        seen: Output: 1, or NaN.
    """
    for index in range(len(ratings.ts)):
        users, item = members[member_offsets[index] : member_offsets[index + 1]], np.int64(ratings.target[index])
        value, ts, is_consumed = _infer_rating(raw.interactions, types, users, item)
        explicit_value, explicit_ts = _find_newest_edge(raw.ratings, users, item)
        if not np.isnan(explicit_value):
            value, ts, is_consumed = explicit_value, max(ts, explicit_ts), True
        ratings.value[index], ratings.ts[index] = value, ts
        seen.value[index], seen.ts[index] = _find_newest_edge(raw.seen, users, item)
        if is_consumed and types.has_repeatable_types:
            seen.value[index], seen.ts[index] = 1, ts
