"""The table of like counts: one row for each item, and one column for each half-life.

Age is measured in ratings, not in seconds: the age of a rating is the number of timestamped ratings after it. One set
of half-lives therefore suits any event rate, and a wrong timestamp affects only its own rating.

The *early* columns weight a like by how early it comes in its user's history. They show what new users like, and a
single heavy rater adds little to them.

The raw table also counts the likes of new accounts separately. `TrustedCounts` derives the table that lists read.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..numeric.arrays import Float32Array, IndexArray
from ..numeric.jit import inline_kernel, kernel

WINDOW_COUNT = 6
LONG_TERM_DIVISOR = 2
WINDOW_DIVISORS = LONG_TERM_DIVISOR * 4.0 ** np.arange(-1, WINDOW_COUNT - 1)
"""The half-life of each window is the stream length divided by this, except that window 0 never decays."""

# The columns. `LIKES` and `EARLY_LIKES` are each the first of `WINDOW_COUNT` columns.
LIKES = 0
LONG_TERM_LIKES = 1  # the half-life is 1/2 of the stream
MEDIUM_TERM_LIKES = 2  # 1/8
RECENT_LIKES = 3  # 1/32
SHORT_TERM_LIKES = 4  # 1/128
EARLY_LIKES = 6
BURST_LIKES = 12  # the half-life is the square root of the stream length
RATINGS = 13
COLUMN_COUNT = 14
# Only in the raw table
NEW_ACCOUNT_LIKES = 14  # the first of `WINDOW_COUNT` columns
NEW_ACCOUNT_BURST_LIKES = 20
RAW_COLUMN_COUNT = 21

NEW_ACCOUNT_RATINGS = 4
"""This many of a user's first ratings are those of a new account."""
NEW_ACCOUNT_EARLY_WEIGHT = np.float32(0.8)
"""They share one weight in the early columns, so that withheld likes can be subtracted from those exactly."""

_EARLY_HALF_WEIGHT_LENGTH = 10
"""A user's tenth rating has half the weight in the early columns."""
_MIN_RELEVANCE = 0.001
"""Ranks items by rating count where nothing is liked, as with clicks that are sent as 1 on a scale of 1 to 5."""
_MIN_STREAM_LENGTH = 20_000
_ROWS_PER_BLOCK = 64
"""A single row is too short for a loop to vectorize."""


class WeightedRatings(NamedTuple):
    """Ratings in the form in which they are counted."""

    items: IndexArray
    relevance: Float32Array  # from 0 to 1
    history_lengths: IndexArray  # the user's rating count, including this rating

    def take(self, rows: slice | NDArray[np.intp]) -> WeightedRatings:
        """Return contiguous columns, because a kernel would be compiled again for strided ones."""
        return WeightedRatings._make(np.ascontiguousarray(column[rows]) for column in self)


class HalfLives(NamedTuple):
    """Lengths in ratings."""

    stream_length: float
    burst: float

    @classmethod
    def from_stream_length(cls, timestamped_count: int) -> HalfLives:
        stream_length = float(max(timestamped_count, _MIN_STREAM_LENGTH))
        return cls(stream_length, stream_length**0.5)

    @property
    def by_column(self) -> Float32Array:
        windows = np.append(np.inf, self.stream_length / WINDOW_DIVISORS[1:])
        return np.array([*windows, *windows, self.burst, np.inf, *windows, self.burst], np.float32)


def compute_counts(ratings: WeightedRatings, timestamped_count: int, item_count: int, stride: int = 1) -> Float32Array:
    """Return the raw table, with the shape (item_count, RAW_COLUMN_COUNT).

    Args:
        ratings: The ratings in time order.
        timestamped_count: This many of the last ratings have a timestamp. The others count only where nothing decays.
        item_count: The number of rows.
        stride: Only one in this many ratings is counted.
    """
    counts = np.zeros((item_count, RAW_COLUMN_COUNT), np.float32)
    ages = np.arange(len(ratings.items) - 1, -1, -stride, dtype=np.int32).astype(np.float32)
    ages[ages >= timestamped_count] = np.inf
    _add_ratings(counts, HalfLives.from_stream_length(timestamped_count), ratings.take(slice(None, None, stride)), ages)
    return counts


def compute_totals(counts: Float32Array) -> Float32Array:
    """Return the sum of each column. On narrow rows, `einsum` is several times faster than `sum`."""
    return np.asarray(np.einsum("ic->c", counts), np.float32)


@inline_kernel
def _compute_decay_factor(age: float, half_life: float) -> float:
    return np.exp2(np.float32(-age / half_life)) if age < 24 * half_life else np.float32(0)


@inline_kernel
def add_rating(
    counts: Float32Array, half_lives: HalfLives, relevance: float, history_length: int, age: float, sign: float
) -> None:
    """Add one rating to an item's `counts` if `sign` is 1, or subtract it if `sign` is -1."""
    like = sign * max(relevance, _MIN_RELEVANCE)
    is_new = history_length <= NEW_ACCOUNT_RATINGS
    early_weight = _EARLY_HALF_WEIGHT_LENGTH / (history_length + _EARLY_HALF_WEIGHT_LENGTH)
    early_like, new_like = like * (NEW_ACCOUNT_EARLY_WEIGHT if is_new else early_weight), like * is_new
    decay = np.float64(_compute_decay_factor(age, half_lives.stream_length / LONG_TERM_DIVISOR))
    counts[LIKES] += like
    counts[EARLY_LIKES] += early_like
    counts[NEW_ACCOUNT_LIKES] += new_like
    for window in range(1, WINDOW_COUNT):
        counts[LIKES + window] += like * decay
        counts[EARLY_LIKES + window] += early_like * decay
        counts[NEW_ACCOUNT_LIKES + window] += new_like * decay
        decay = (decay * decay) ** 2 if decay > 0.01 else np.float64(0)  # the next half-life is a quarter as long
    burst_decay = _compute_decay_factor(age, half_lives.burst)
    counts[BURST_LIKES] += like * burst_decay
    counts[NEW_ACCOUNT_BURST_LIKES] += new_like * burst_decay
    counts[RATINGS] += sign


@kernel
def _add_ratings(counts: Float32Array, half_lives: HalfLives, ratings: WeightedRatings, ages: Float32Array) -> None:
    for index in range(len(ages)):
        relevance, history_length = ratings.relevance[index], ratings.history_lengths[index]
        add_rating(counts[ratings.items[index]], half_lives, relevance, history_length, np.float64(ages[index]), 1.0)


def decay_counts(counts: Float32Array, decay_factors: Float32Array) -> None:
    """Multiply each column of `counts` by its entry in `decay_factors`, in place."""
    _multiply_blocks(counts.reshape(-1, copy=False), np.tile(decay_factors, _ROWS_PER_BLOCK))


@kernel
def _multiply_blocks(values: Float32Array, factors: Float32Array) -> None:
    for start in range(0, len(values), len(factors)):
        block = values[start : start + len(factors)]
        for index in range(len(block)):
            product = block[index] * factors[index]
            block[index] = product if product > np.float32(1e-9) else np.float32(0)  # subnormal numbers are slow
