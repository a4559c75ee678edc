"""Top-k selection: from an array, in place inside a kernel, and incrementally under changing scores."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import NO_INDICES, Float32Array, IndexArray, sort_unique
from .jit import kernel

type Scorer = Callable[[IndexArray], NDArray[Any]]
"""Maps items to their scores, with -inf for an ineligible item."""

_MAX_BISECTION_STEPS = 20
_MAX_PENDING_INVALIDATIONS = 64


def select_top_k(items: IndexArray, scores: NDArray[Any], count: int) -> IndexArray:
    """Return the `count` `items` with the highest `scores`, best first.

    `items` must be ascending, so that the lower index wins a tie. Items with a score of -inf are excluded.
    """
    is_selected = scores > -np.inf
    if count < len(items):
        is_selected &= scores >= np.partition(scores, -count)[-count]
    return items[is_selected][np.argsort(-scores[is_selected], kind="stable")[:count]]


@kernel
def mask_top_k(values: Float32Array, count: int) -> None:
    """Set all `values` to zero except the `count` with the largest magnitude. The lower index wins a tie."""
    if len(values) <= count:
        return
    low, high, count_above_high = np.float32(0), np.float32(0), 0
    for index in range(len(values)):
        high = max(high, abs(values[index]))
    # Counting vectorizes, so bisecting for the threshold is several times faster than a heap.
    for _ in range(_MAX_BISECTION_STEPS):
        middle, count_above = (low + high) * np.float32(0.5), np.int32(0)
        for index in range(len(values)):
            count_above = np.int32(count_above + (abs(values[index]) > middle))
        if count_above > count:
            low = middle
        else:
            high, count_above_high = middle, count_above
            if count_above == count:
                break
    remaining_count, ties_end = count - count_above_high, 0
    while remaining_count and ties_end < len(values):
        magnitude = abs(values[np.uint64(ties_end)])
        remaining_count, ties_end = remaining_count - ((magnitude > low) & (magnitude <= high)), ties_end + 1
    for index in range(len(values)):
        values[index] = values[index] if abs(values[index]) > (low if index < ties_end else high) else np.float32(0)


class TopKCache:
    """The exact top `count` items. The whole catalog is scored again only if the lowest cached score has dropped."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._top_items: IndexArray | None = None
        self._threshold = (-np.inf, 0)  # the sort key (score, -index) of the last of `_top_items`
        self._invalidated_items: list[IndexArray] = []

    def invalidate_items(self, items: IndexArray) -> None:
        """Record that the scores of `items` may have changed."""
        if len(self._invalidated_items) > _MAX_PENDING_INVALIDATIONS:
            self.reset()
        elif len(items) and self._top_items is not None:
            self._invalidated_items.append(items)

    def reset(self) -> None:
        """Record that any score may have changed."""
        self._top_items, self._invalidated_items = None, []

    def get_top_items(self, scorer: Scorer, item_count: int) -> IndexArray:
        """Return the items in `range(item_count)` that `scorer` ranks highest, best first."""
        if self._top_items is not None and self._invalidated_items:
            previous_threshold = self._threshold
            self._select_items(scorer, sort_unique(np.concatenate([self._top_items, *self._invalidated_items])))
            if self._threshold < previous_threshold:
                self._top_items = None
        if self._top_items is None:
            return self._select_items(scorer, np.arange(item_count, dtype=np.int32))
        return self._top_items

    def _select_items(self, scorer: Scorer, candidates: IndexArray) -> IndexArray:
        items = select_top_k(candidates, scorer(candidates), self._count) if len(candidates) else NO_INDICES
        self._threshold = (scorer(items[-1:])[0], -int(items[-1])) if len(items) == self._count else (-np.inf, 0)
        self._top_items, self._invalidated_items = items, []
        return items
