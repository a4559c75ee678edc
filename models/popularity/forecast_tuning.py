"""Selects the forecast parameters by a grid search, backtested on earlier points of the stream.

Parameters are scored by the nDCG of their top ten, and not by a likelihood. An unpredictable hit costs every top ten
the same, but would move a maximum-likelihood fit far from the best ranking.
"""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from ..feedback.relevance import DCG_CUTOFF, DCG_DISCOUNTS, compute_ideal_dcg
from ..numeric.arrays import BoolArray, Float32Array, IndexArray
from ..numeric.top_k import select_top_k
from .decayed_counter import OrderedRatings
from .decayed_counts import RATINGS, WINDOW_DIVISORS, WeightedRatings, compute_counts, compute_totals
from .forecast import MIXTURE_SIZE, compute_forecasts

COLD_PARAMETERS, WARM_PARAMETERS = 0, 1
"""The rows of the result of `tune_forecast`: for users with at most `cold_ratings` ratings, and with more."""

_HORIZON = 1 / 8
"""The length of a fold's validation period, as a fraction of its training period."""
_FOLD_COUNT = 12
"""Consecutive folds are half a horizon apart."""
_FOLD_WEIGHT_DECAY = 0.9
"""Each fold has this fraction of the weight of the next later one."""
_TEMPERATURE = 0.01
"""Parameters that score this fraction below the best get 1/e of its weight. The mean is more stable than the best."""
_CANDIDATE_COUNT = 200
_MAX_RATINGS_PER_FOLD = 300_000
_PSEUDO_USER_COUNT = 10
"""The gains of cold and of warm users are smoothed with this many average users, because either may be rare."""


def _build_parameters(divisor: float, early_fraction: float, *exponents: float) -> list[float]:
    """The mixture is a Gaussian over the windows' log half-lives, centered on the stream length / `divisor`."""
    window_weights = np.exp(-0.4 * np.log(WINDOW_DIVISORS / divisor) ** 2)
    return [*np.outer([1 - early_fraction, early_fraction], window_weights / window_weights.sum()).ravel(), *exponents]


PARAMETER_GRID: Float32Array = np.array(
    [
        _build_parameters(*point)
        for point in product((0.4, 1, 2, 4, 8, 16, 32, 64, 128), (0, 0.5, 1), (0, 0.2, 0.4), (0, 0.5, 1), (0, 0.6))
    ],
    np.float32,
)


def tune_forecast(ordered: OrderedRatings, item_count: int, cold_ratings: int) -> Float32Array:
    """Return the rows `COLD_PARAMETERS` and `WARM_PARAMETERS`, or no rows if the timestamps are not informative."""
    if not ordered.is_informative:
        return PARAMETER_GRID[:0]
    users, ratings, offset = ordered.users, ordered.ratings, len(ordered.users) - ordered.timestamped_count
    mean_scores, fold_weights = np.zeros((2, len(PARAMETER_GRID))), _FOLD_WEIGHT_DECAY ** np.arange(_FOLD_COUNT)
    for fold, fold_weight in enumerate(fold_weights / fold_weights.sum()):
        train_count = int(ordered.timestamped_count / (1 + _HORIZON) ** (1 + fold / 2))
        start, stop = offset + train_count, offset + int(train_count * (1 + _HORIZON))
        if stop > start:
            stride = start // _MAX_RATINGS_PER_FOLD + 1  # samples of the ratings and of the users preserve the shares
            counts = compute_counts(ratings.take(slice(start)), train_count, item_count, stride)
            rows = start + np.flatnonzero(users[start:stop] % stride == 0)
            gains = _compute_item_gains(users[rows] // stride, ratings.take(rows), counts[:, RATINGS] > 0, cold_ratings)
            top_items = _rank_top_items(counts)
            scores = gains[:, top_items] @ DCG_DISCOUNTS[: top_items.shape[1]]
            mean_scores += fold_weight * scores / (scores.mean(axis=1, keepdims=True) + 1e-12)
    weights = np.exp((mean_scores - mean_scores.max(axis=1, keepdims=True)) / _TEMPERATURE)
    return np.asarray(weights @ PARAMETER_GRID / weights.sum(axis=1, keepdims=True), np.float32)


def _rank_top_items(counts: Float32Array) -> IndexArray:
    """Return the best items for each row of `PARAMETER_GRID`, with the shape (rows, at most DCG_CUTOFF)."""
    totals = compute_totals(counts)
    share_sums = counts[:, :MIXTURE_SIZE] @ (1 / (totals[:MIXTURE_SIZE] + _CANDIDATE_COUNT))
    candidates = select_top_k(np.arange(len(counts), dtype=np.int32), share_sums, _CANDIDATE_COUNT)
    return candidates[np.argsort(-compute_forecasts(counts, totals, candidates, PARAMETER_GRID))[:, :DCG_CUTOFF]]


def _compute_item_gains(
    users: IndexArray, validation: WeightedRatings, is_in_train: BoolArray, cold_ratings: int
) -> NDArray[np.float64]:
    """Return the nDCG that each item would gain in first position, summed over cold and over warm users: (2, items)."""
    relevance = validation.relevance * is_in_train[validation.items]
    relevance_sums = np.bincount(users, relevance)
    first_history_lengths = np.full(users.max(initial=0) + 1, np.iinfo(np.int32).max, np.int32)
    np.minimum.at(first_history_lengths, users, validation.history_lengths)
    gains, is_warm = (
        relevance / compute_ideal_dcg(relevance_sums[users]),
        first_history_lengths[users] > cold_ratings + 1,
    )
    item_gains = np.empty((2, len(is_in_train)))
    item_gains[COLD_PARAMETERS] = np.bincount(validation.items, gains * ~is_warm, len(is_in_train))
    item_gains[WARM_PARAMETERS] = np.bincount(validation.items, gains * is_warm, len(is_in_train))
    user_count = max(np.count_nonzero(relevance_sums), _PSEUDO_USER_COUNT)
    return item_gains + item_gains.sum(axis=0) * _PSEUDO_USER_COUNT / user_count
