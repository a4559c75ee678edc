"""Orders ratings by time, and detects timestamps that reflect a bulk import and not the time of rating."""

import numpy as np
from numpy.typing import NDArray

from ..numeric.arrays import IndexArray, TimestampArray
from ..numeric.jit import kernel

_SAMPLE_SIZE = 1024
_MIN_INFORMATIVE_RANGE_MS = 3_600_000
_LCG_MULTIPLIER = 6364136223846793005
"""Knuth's multiplier for a 64-bit linear congruential generator."""


def _get_sorted_sample(timestamps_ms: TimestampArray) -> TimestampArray:
    return np.sort(timestamps_ms[:: len(timestamps_ms) // _SAMPLE_SIZE + 1])


def has_informative_timestamps(timestamps_ms: TimestampArray) -> bool:
    """Return whether the nonzero `timestamps_ms` between the 25th and 95th percentile span at least one hour.

    A bulk import that was stamped at ingestion time does not, and must not be treated as a trend.
    """
    sample = _get_sorted_sample(timestamps_ms)
    without_outliers = sample[len(sample) // 4 : round(len(sample) * 0.95)]
    nonzero = without_outliers[without_outliers > 0]
    return bool(len(nonzero) and nonzero[-1] - nonzero[0] >= _MIN_INFORMATIVE_RANGE_MS)


def find_backfill_end(timestamps_ms: TimestampArray) -> int:
    """Return the last timestamp of an initial bulk import, or 0 if there is none.

    There is one if the timestamps are informative, but the 5th to 25th percentile of the nonzero ones span under 1 h.
    """
    if not has_informative_timestamps(timestamps_ms):
        return 0
    sample = _get_sorted_sample(timestamps_ms)
    nonzero = sample[sample > 0]
    start_ms, quartile_ms = int(nonzero[len(nonzero) // 20]), int(nonzero[len(nonzero) // 4])
    return start_ms + _MIN_INFORMATIVE_RANGE_MS - 1 if quartile_ms - start_ms < _MIN_INFORMATIVE_RANGE_MS else 0


def argsort_by_time(timestamps_ms: TimestampArray) -> NDArray[np.intp] | slice:
    """Return the index that sorts `timestamps_ms`. If they are informative, ties are shuffled deterministically.

    Otherwise, in a file with daily or monthly timestamps that is sorted by item, the last ids would appear to trend.
    """
    if not has_informative_timestamps(timestamps_ms):
        is_sorted = not (timestamps_ms[1:] < timestamps_ms[:-1]).any()
        return slice(None) if is_sorted else np.argsort(timestamps_ms, kind="stable")
    order = np.argsort(timestamps_ms, kind="stable")
    _shuffle_ties(np.ascontiguousarray(timestamps_ms), order)
    return order


@kernel
def _shuffle_ties(timestamps_ms: TimestampArray, order: NDArray[np.intp]) -> None:
    """Apply Fisher-Yates to each run of equal timestamps. Sorting by a random key would take 16 more bytes per row."""
    run_start, random_state = 0, np.uint64(0)
    for index in range(1, len(order)):
        if timestamps_ms[order[index]] != timestamps_ms[order[run_start]]:
            run_start = index
        random_state = random_state * np.uint64(_LCG_MULTIPLIER) + np.uint64(1)
        other = run_start + np.int64(random_state >> np.uint64(33)) % (index - run_start + 1)
        order[index], order[other] = order[other], order[index]


def compute_occurrence_index(keys: IndexArray) -> IndexArray:
    """Return, for each of the non-negative `keys`, the number of equal keys before it."""
    indices = np.empty(len(keys), np.int32)
    _count_occurrences(np.ascontiguousarray(keys, np.int32), np.zeros(keys.max(initial=0) + 1, np.int32), indices)
    return indices


@kernel
def _count_occurrences(keys: IndexArray, counts: IndexArray, indices: IndexArray) -> None:
    for index in range(len(keys)):
        indices[index] = counts[keys[index]]
        counts[keys[index]] += 1
