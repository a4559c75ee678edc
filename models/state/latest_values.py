"""A last-write-wins value that few users or items have, and that is stored apart from their profiles."""

from collections.abc import Iterable

import numpy as np

from ..numeric.arrays import NO_TIMESTAMP, BoolArray, IndexArray, TimestampArray, ensure_capacity

type TimedValues[T] = dict[int, tuple[int, T]]
"""By user or item index, the timestamp and the value of the newest event."""


class LatestValues[T]:
    """A value that is false, such as an empty filter, is a tombstone.

    Attributes:
        has_value: By index, whether its value is true.
    """

    def __init__(self, index_count: int, entries: TimedValues[T]) -> None:
        self._entries = dict(entries)
        self.has_value: BoolArray = np.zeros(index_count, np.bool_)
        self.has_value[[index for index, (_, value) in entries.items() if value]] = True

    def __bool__(self) -> bool:
        """Return whether there is any value or tombstone."""
        return bool(self._entries)

    def get(self, index: int) -> T | None:
        return entry[1] if (entry := self._entries.get(index)) else None

    def get_timestamps(self) -> tuple[IndexArray, TimestampArray]:
        """Return every index that has a value or a tombstone, and its timestamp."""
        return np.fromiter(self._entries, np.int32), np.fromiter((ts for ts, _ in self._entries.values()), np.int64)

    def reserve(self, index_count: int) -> None:
        self.has_value = ensure_capacity(self.has_value, index_count)

    def apply(self, indices: IndexArray, timestamps: TimestampArray, values: Iterable[T]) -> IndexArray:
        """Apply one event per index, and return the distinct indices that changed. The later event wins a tie."""
        changed_indices = set()
        for index, ts, value in zip(indices.tolist(), timestamps.tolist(), values, strict=True):
            old_ts, old_value = self._entries.get(index, (NO_TIMESTAMP, None))
            if ts >= old_ts:
                self._entries[index], self.has_value[index] = (ts, value), bool(value)
                if value != old_value and (value or old_value):
                    changed_indices.add(index)
        return np.array(sorted(changed_indices), np.int32)

    def erase(self, indices: IndexArray, cutoffs: TimestampArray) -> None:
        """Delete the entry of each of `indices` unless it is newer than the corresponding cutoff."""
        for index, cutoff in zip(indices.tolist(), cutoffs.tolist(), strict=True):
            if index in self._entries and self._entries[index][0] <= cutoff:
                del self._entries[index]
                self.has_value[index] = False

    def create_snapshot(self) -> TimedValues[T]:
        return self._entries.copy()


def reindex_values[T](entries: TimedValues[T], new_indices: IndexArray) -> TimedValues[T]:
    """Return `entries` under their `new_indices`, without those whose new index is -1."""
    return {int(new_indices[index]): entry for index, entry in entries.items() if new_indices[index] >= 0}
