"""Validation of event values, one column at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..setting_types import UNKNOWN_SCALE
from .limits import MAX_EVENT_BYTES, MAX_FUTURE_MS
from .timestamps import get_time_ms, to_milliseconds

type FloatArray = NDArray[np.float64]
type BoolArray = NDArray[np.bool_]


class ValidationFailure(NamedTuple):
    """Why an event is rejected. `code` is public and serves as a metric label. `reason` never quotes the event."""

    code: str
    reason: str


NO_SCALE = ValidationFailure("no_scale", "rating: the service has no rating scale; restart it with --scale LOW HIGH")
EVENT_TOO_LARGE = ValidationFailure("too_large", f"the event is over {MAX_EVENT_BYTES:,} bytes")


class ColumnValidator:
    """Records the first validation failure of each of `row_count` rows.

    Attributes:
        is_valid: A mask of the rows that have not been rejected.
        failures: The row indices that each failure applies to.
    """

    def __init__(self, row_count: int) -> None:
        self.is_valid = np.ones(row_count, bool)
        self.failures: list[tuple[NDArray[np.intp], ValidationFailure]] = []

    def reject(self, mask: BoolArray, code: str, reason: str) -> None:
        """Reject the rows in `mask`. A row that is already rejected keeps its first failure."""
        if np.count_nonzero(mask):
            self.failures.append((np.flatnonzero(mask & self.is_valid), ValidationFailure(code, reason)))
            self.is_valid &= ~mask

    def iter_failures(self) -> Iterator[tuple[int, ValidationFailure]]:
        """Yield the index and the failure of each rejected row."""
        return ((row, failure) for rows, failure in self.failures for row in rows.tolist())

    def validate_timestamps(self, epochs: FloatArray, default_ts: NDArray[np.int64] | int) -> NDArray[np.int64]:
        """Reject timestamps that are out of range.

        Args:
            epochs: Epoch times in any unit. NaN means that the event has none.
            default_ts: The timestamp in milliseconds that replaces NaN.

        Returns:
            Timestamps in milliseconds, with 0 for rejected rows.
        """
        ts = np.where(np.isnan(epochs), default_ts, to_milliseconds(epochs))
        self.reject(ts < 0, "bad_time", "ts: is before 1970")
        self.reject(ts > get_time_ms() + MAX_FUTURE_MS, "future_time", "ts: is more than a day in the future")
        return np.where(self.is_valid, ts, 0).astype(np.int64)

    def validate_rating_range(self, ratings: NDArray[np.floating], scale: tuple[float, float]) -> None:
        """Reject `ratings` that are outside `scale`. NaN is accepted."""
        if scale == UNKNOWN_SCALE:
            self.reject(~np.isnan(ratings), *NO_SCALE)
            return
        low, high = scale
        is_outside = (ratings < low) | (ratings > high)
        self.reject(is_outside, "out_of_scale", f"rating: is outside the scale {low:g} to {high:g}")
