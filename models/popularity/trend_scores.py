"""The score by which trending items are ordered."""

import numpy as np

from ..numeric.arrays import Float32Array, IndexArray
from ..numeric.jit import kernel
from ..ranking.reasons import Reason
from .decayed_counter import DecayedCounter
from .decayed_counts import COLUMN_COUNT, LIKES, MEDIUM_TERM_LIKES, RECENT_LIKES, SHORT_TERM_LIKES
from .forecast import is_rising

_UNTIMED_WEIGHTS = np.zeros(COLUMN_COUNT, np.float32)
_UNTIMED_WEIGHTS[LIKES] = 1
_TIMED_WEIGHTS = _UNTIMED_WEIGHTS * np.float32(1e-3)  # orders the items that have no recent likes
_TIMED_WEIGHTS[[MEDIUM_TERM_LIKES, RECENT_LIKES, SHORT_TERM_LIKES]] = 1 / 3


def compute_trend_scores(
    counter: DecayedCounter, items: IndexArray | slice, *, has_informative_timestamps: bool
) -> Float32Array:
    """Return each item's mean share of the likes in three windows, or its share of all likes without timestamps."""
    weights = _TIMED_WEIGHTS if has_informative_timestamps else _UNTIMED_WEIGHTS
    return np.einsum("ic,c->i", counter.counts[items], weights / (counter.totals + 1))


def get_trend_reasons(counter: DecayedCounter, items: IndexArray, *, has_informative_timestamps: bool) -> np.ndarray:
    """Return `TRENDING` for each of `items` that is rising, and `POPULAR` for the others."""
    reasons = np.full(len(items), Reason.POPULAR, np.uint8)
    _mark_rising_items(counter.counts, counter.totals, items if has_informative_timestamps else items[:0], reasons)
    return reasons


@kernel
def _mark_rising_items(counts: Float32Array, totals: Float32Array, items: IndexArray, reasons: np.ndarray) -> None:
    for index in range(len(items)):
        if items[index] >= 0 and is_rising(counts[items[index]], totals):
            reasons[index] = Reason.TRENDING.value
