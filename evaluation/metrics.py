"""Ranking metrics, and their 95% confidence intervals over users."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from ..models.feedback.relevance import compute_dcg_discounts
from ..models.numeric.arrays import BoolArray, Float32Array, IndexArray

type MetricArray = NDArray[np.float64]
"""One value per test user, or NaN where the metric is undefined."""

RATED_ITEMS_CUTOFFS = (5, 10, 15, 20)
_RATED_ITEMS_DISCOUNTS = 1 / np.log2(np.maximum(np.arange(1, max(RATED_ITEMS_CUTOFFS) + 1), 2))
"""The papers use the original DCG, which does not discount rank 2."""


class ConfidenceInterval(NamedTuple):
    """A metric from 0 to 1, its 95% interval, and the sample size."""

    mean: float
    low: float
    high: float
    user_count: int

    @classmethod
    def from_standard_error(cls, mean: float, standard_error: float, user_count: int) -> ConfidenceInterval:
        margin = _compute_margin(standard_error, user_count)
        return cls(mean, max(mean - margin, 0.0), min(mean + margin, 1.0), user_count)


def compute_ndcg(is_hit: BoolArray, relevant_counts: NDArray[np.integer]) -> MetricArray:
    """Return nDCG@k for `is_hit`, of shape (users, k). It is NaN for a user whose relevant item count is 0."""
    k = is_hit.shape[1]
    discounts = compute_dcg_discounts(k)
    ideal_dcg = np.append(np.nan, np.cumsum(discounts))
    return is_hit @ discounts / ideal_dcg[np.minimum(relevant_counts, k)]


def compute_recall(is_hit: BoolArray, relevant_counts: NDArray[np.integer]) -> MetricArray:
    """Return recall@k, for the arguments of `compute_ndcg`."""
    return is_hit.sum(axis=1) / np.where(relevant_counts > 0, relevant_counts, np.nan)


def compute_rated_items_ndcg(gains: Float32Array) -> list[float]:
    """Return the papers' nDCG at each of `RATED_ITEMS_CUTOFFS`, or NaN where `gains` is shorter than the cutoff.

    `gains` are one user's test ratings, in ranked order.
    """
    length = min(len(gains), len(_RATED_ITEMS_DISCOUNTS))
    discounts = _RATED_ITEMS_DISCOUNTS[:length]
    dcg, ideal_dcg = (np.cumsum(ranking[:length] * discounts) for ranking in (gains, np.sort(gains)[::-1]))
    return [dcg[k - 1] / ideal_dcg[k - 1] if k <= length and ideal_dcg[k - 1] else np.nan for k in RATED_ITEMS_CUTOFFS]


def estimate_mean(values: MetricArray, users: IndexArray) -> ConfidenceInterval:
    """Return the mean of `values`, of which at least one is not NaN. A user who occurs in several folds counts once."""
    user_means = _average_by_user(values, users)
    standard_error = _compute_standard_error(user_means)
    return ConfidenceInterval.from_standard_error(float(user_means.mean()), standard_error, len(user_means))


def is_significantly_worse(values: MetricArray, best_values: MetricArray, users: IndexArray) -> bool:
    """Return whether the 95% interval of the paired differences `values - best_values` is entirely below zero."""
    differences = _average_by_user(best_values - values, users)
    return bool(differences.mean() > _compute_margin(_compute_standard_error(differences), len(differences)))


def estimate_coverage(lists: IndexArray, users: IndexArray, item_count: int) -> ConfidenceInterval:
    """Return the fraction of `item_count` items that occur in `lists`, of shape (users, k) and padded with -1.

    The interval is a jackknife estimate: omitting a user removes the items that were recommended only to them.
    """
    distinct_users, user_indices = np.unique(users, return_inverse=True)
    user_count = len(distinct_users)
    pair_users, pair_items = np.divmod(np.unique((user_indices[:, None] * item_count + lists)[lists >= 0]), item_count)
    recipient_counts = np.bincount(pair_items, minlength=item_count)
    exclusive_item_counts = np.bincount(pair_users, recipient_counts[pair_items] == 1, user_count)
    standard_error = float(np.sqrt((user_count - 1) * exclusive_item_counts.var())) / item_count
    coverage = int(np.count_nonzero(recipient_counts)) / item_count
    return ConfidenceInterval.from_standard_error(coverage, standard_error, user_count)


def _average_by_user(values: MetricArray, users: IndexArray) -> MetricArray:
    is_defined = ~np.isnan(values)
    user_indices = np.unique(users[is_defined], return_inverse=True)[1]
    return np.bincount(user_indices, values[is_defined]) / np.bincount(user_indices)


def _compute_standard_error(values: MetricArray) -> float:
    return float(values.std() / np.sqrt(max(len(values) - 1, 1)))


def _compute_margin(standard_error: float, user_count: int) -> float:
    """Return the half-width of the 95% interval by Student's t, which is infinite for a single user."""
    return float(stdtrit(user_count - 1, 0.975)) * standard_error if user_count > 1 else np.inf
