"""Shilling resistance: limits the likes of new accounts to what the likes of established accounts make plausible.

Let r be the ratio of the two kinds of like over all items. In each window, an item with e likes of established accounts
is expected to have r·e of new accounts, and has a limit of about 4r·e + 4. Likes within the limit count in full. Beyond
it, more likes count for less, but never for less than the expected number, so they cannot lower the item's count.

The higher r is, the less the absence of established accounts shows. The limit then also includes what the item's own
likes in the next longer window predict, so only a sudden rise is withheld. Where every account is new, nothing is.
"""

from typing import NamedTuple

import numpy as np

from ..numeric.arrays import Float32Array, IndexArray
from ..numeric.jit import inline_kernel, kernel
from .decayed_counts import (
    BURST_LIKES,
    COLUMN_COUNT,
    EARLY_LIKES,
    LIKES,
    MEDIUM_TERM_LIKES,
    NEW_ACCOUNT_BURST_LIKES,
    NEW_ACCOUNT_EARLY_WEIGHT,
    NEW_ACCOUNT_LIKES,
    RATINGS,
    RECENT_LIKES,
    WINDOW_COUNT,
)

_LIMIT_FACTOR = np.float32(4)
"""An item may be this many times as popular among new accounts as among established ones."""
_PRIOR_ESTABLISHED_LIKES, _MAX_UNSUPPORTED_LIKES = np.float32(5), np.float32(4)
"""Without established likes, the limit is r times the first, but little more than the second where likes decay."""
_PREDICTION_LIMIT_FACTOR, _FULL_PREDICTION_RATIO = np.float32(1.5), np.float32(4)
"""As r rises to the second, the limit becomes the first times the sum of the expected and the predicted likes."""
_MIN_LIMIT = np.float32(3)
"""However low r is, this many likes count."""
_MIN_SUSPICIOUS_LIKES = 8
"""Chance explains fewer withheld likes than this. With timestamps, only those of the medium term count."""


class TrustedCounts(NamedTuple):
    """Both arrays are indexed by item."""

    counts: Float32Array  # (items, COLUMN_COUNT)
    trust: Float32Array  # 1, or the fraction of the likes that counts if at least `_MIN_SUSPICIOUS_LIKES` do not

    @classmethod
    def empty(cls, item_count: int) -> TrustedCounts:
        return cls(np.zeros((item_count, COLUMN_COUNT), np.float32), np.ones(item_count, np.float32))

    @classmethod
    def from_raw_counts(cls, raw_counts: Float32Array, raw_totals: Float32Array) -> TrustedCounts:
        trusted = cls.empty(len(raw_counts))
        trusted.update(raw_counts, raw_totals, np.arange(len(raw_counts), dtype=np.int32))
        return trusted

    def update(self, raw_counts: Float32Array, raw_totals: Float32Array, items: IndexArray) -> None:
        """Recompute the rows of `items` from `raw_counts`, whose column sums are `raw_totals`."""
        _update_rows(raw_counts, raw_totals, items, self)


@inline_kernel
def _compute_new_account_ratio(raw_totals: Float32Array, window: int) -> float:
    new_likes = raw_totals[NEW_ACCOUNT_LIKES + window]
    return new_likes / (max(raw_totals[LIKES + window] - new_likes, np.float32(0)) + np.float32(0.01))


@inline_kernel
def _compute_limit(
    raw: Float32Array, raw_totals: Float32Array, column: int, new_column: int, ratio: float, longer_share: float
) -> float:
    """Return the limit in a decayed window. `longer_share` is the item's trusted share in a longer one."""
    established_total = max(raw_totals[column] - raw_totals[new_column], np.float32(0))
    # A rise of new accounts on other items, as in a campaign, raises the ratio in this window.
    window_ratio = max(ratio, (raw_totals[new_column] - raw[new_column]) / (established_total + np.float32(1)))
    prediction_weight = min(ratio / _FULL_PREDICTION_RATIO, np.float32(1)) ** 2
    expected_likes = window_ratio * max(raw[column] - raw[new_column], np.float32(0))
    return (
        (1 - prediction_weight) * _LIMIT_FACTOR * expected_likes
        + prediction_weight * _PREDICTION_LIMIT_FACTOR * (expected_likes + longer_share * raw_totals[new_column])
        + min(_PRIOR_ESTABLISHED_LIKES * window_ratio, _MAX_UNSUPPORTED_LIKES + ratio / np.float32(8))
    )


@inline_kernel
def _compute_excess(likes: float, new_likes: float, ratio: float, limit: float, fraction: float) -> tuple[float, float]:
    """Return the likes to withhold in one window, and the fraction of `new_likes` that counts, at most `fraction`."""
    limit = max(limit, _MIN_LIMIT)
    if new_likes > limit:
        fraction = min(fraction, (limit / new_likes) ** 3)
    expected_likes = ratio * max(likes - new_likes, np.float32(0))
    return max(new_likes - max(fraction * new_likes, expected_likes), np.float32(0)), fraction


@inline_kernel
def _write_excesses(raw: Float32Array, raw_totals: Float32Array, ratio: float, excesses: Float32Array) -> None:
    """Write the withheld likes of each window and of the burst to their columns of `excesses`.

    Each window inherits the fraction of the longer one. Otherwise an attack would count once it had decayed.
    """
    established_likes = max(raw[LIKES] - raw[NEW_ACCOUNT_LIKES], np.float32(0))
    limit = ratio * ((_LIMIT_FACTOR + ratio) * established_likes + _PRIOR_ESTABLISHED_LIKES)
    fraction: float = np.float32(1)
    share, recent_share = np.float32(0), np.float32(0)
    for window in range(WINDOW_COUNT):
        column, new_column = LIKES + window, NEW_ACCOUNT_LIKES + window
        if window:
            limit = _compute_limit(raw, raw_totals, column, new_column, ratio, share)
        if column < MEDIUM_TERM_LIKES and raw_totals[MEDIUM_TERM_LIKES]:
            # Items that newcomers see first collect such likes over years. The shorter windows catch a campaign.
            limit = max(limit, raw[column] - raw[new_column] + _MIN_LIMIT)
        excesses[column], fraction = _compute_excess(raw[column], raw[new_column], ratio, limit, fraction)
        share = (raw[new_column] - excesses[column]) / (raw_totals[new_column] + np.float32(1e-3))
        recent_share = share if column == RECENT_LIKES else recent_share
    limit = _compute_limit(raw, raw_totals, BURST_LIKES, NEW_ACCOUNT_BURST_LIKES, ratio, recent_share)
    excesses[BURST_LIKES] = _compute_excess(raw[BURST_LIKES], raw[NEW_ACCOUNT_BURST_LIKES], ratio, limit, fraction)[0]


@kernel
def _update_rows(raw_counts: Float32Array, raw_totals: Float32Array, items: IndexArray, trusted: TrustedCounts) -> None:
    """Likes that are withheld in one window are also withheld in the longer ones, which contain them."""
    ratio = max(_compute_new_account_ratio(raw_totals, 0), _compute_new_account_ratio(raw_totals, MEDIUM_TERM_LIKES))
    suspicion_column = MEDIUM_TERM_LIKES if raw_totals[MEDIUM_TERM_LIKES] else LIKES
    for item in items:
        raw, counts = raw_counts[item], trusted.counts[item]
        if raw[NEW_ACCOUNT_LIKES] <= _MIN_LIMIT:  # below every limit, as in most of a long tail
            for column in range(COLUMN_COUNT):
                counts[column] = raw[column]
            trusted.trust[item] = 1
            continue
        _write_excesses(raw, raw_totals, ratio, counts)
        excess, burst_excess = np.float32(0), counts[BURST_LIKES]
        for window in range(WINDOW_COUNT - 1, -1, -1):
            excess = max(excess, counts[LIKES + window], burst_excess * np.float32(window <= RECENT_LIKES))
            counts[LIKES + window] = max(raw[LIKES + window] - excess, 0)
            counts[EARLY_LIKES + window] = max(raw[EARLY_LIKES + window] - excess * NEW_ACCOUNT_EARLY_WEIGHT, 0)
        counts[BURST_LIKES], counts[RATINGS] = max(raw[BURST_LIKES] - burst_excess, 0), max(raw[RATINGS] - excess, 0)
        is_suspicious = raw[suspicion_column] - counts[suspicion_column] >= _MIN_SUSPICIOUS_LIKES
        trusted.trust[item] = counts[LIKES] / raw[LIKES] if is_suspicious else 1
