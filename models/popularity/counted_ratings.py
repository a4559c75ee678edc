"""Records how each row of the rating table was counted, so that exactly the same amounts can be subtracted."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..numeric.arrays import IndexArray, StateDict, reserve_capacity
from ..numeric.jit import inline_kernel, kernel
from ..state.edge_table import EdgeColumns

NO_POSITION = 0
MAX_HISTORY_LENGTH = np.iinfo(np.uint16).max
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class CountedRatings(NamedTuple):
    """The first two arrays are indexed by row, and may have spare capacity."""

    positions: IndexArray  # the rating's rank by time from 1, or `NO_POSITION` without a timestamp
    history_lengths: NDArray[np.uint16]  # 0 for a tombstone
    checksum: NDArray[np.uint64]  # (1,): the XOR of the hashes of the live rows, which detects reordered rows

    @classmethod
    def empty(cls, row_count: int) -> CountedRatings:
        return cls(np.zeros(0, np.int32), np.zeros(0, np.uint16), np.zeros(1, np.uint64)).ensure_capacity(row_count + 1)

    @classmethod
    def from_state(cls, state: StateDict, stored_row_count: int, rows: EdgeColumns) -> CountedRatings:
        """Return arrays for the table `rows`. Those in `state` are copied unless they have spare capacity."""
        stored = cls(state["positions"], state["history_lengths"], state["checksum"].copy())
        if stored_row_count <= len(rows.ts):
            return stored.ensure_capacity(stored_row_count + 1)
        # A checkpoint omits the tombstones of erased users. That renumbers the rows, but keeps their order.
        counted = cls.empty(len(rows.ts))._replace(checksum=stored.checksum)
        live_rows = np.flatnonzero(~np.isnan(rows.value))
        counted.positions[live_rows] = stored.positions[stored.history_lengths > 0]
        counted.history_lengths[live_rows] = stored.history_lengths[stored.history_lengths > 0]
        return counted

    def get_state(self, row_count: int | None) -> StateDict:
        """Return views of the first `row_count` rows, or of the whole capacity for None."""
        return {
            "positions": self.positions[:row_count],
            "history_lengths": self.history_lengths[:row_count],
            "checksum": self.checksum.copy(),
        }

    def ensure_capacity(self, row_count: int) -> CountedRatings:
        positions, lengths = (
            reserve_capacity(self.positions, row_count),
            reserve_capacity(self.history_lengths, row_count),
        )
        return CountedRatings(positions, lengths, self.checksum)

    def copy(self, row_count: int) -> CountedRatings:
        trimmed = CountedRatings(self.positions[:row_count], self.history_lengths[:row_count], self.checksum)
        return trimmed.ensure_capacity(row_count + 1)


@inline_kernel
def hash_row(counted: CountedRatings, row: int, user: int, item: int, rating: float) -> np.uint64:
    entry = np.uint64(counted.positions[row]) << np.uint64(16) | np.uint64(counted.history_lengths[row])
    key = (np.uint64(user) << np.uint64(32) | np.uint64(item)) * _HASH_MULTIPLIER
    key = (key ^ key >> np.uint64(32) ^ np.uint64(np.float32(rating).view(np.uint32))) * _HASH_MULTIPLIER
    return (key ^ key >> np.uint64(32) ^ entry) * _HASH_MULTIPLIER


@kernel
def compute_checksum(rows: EdgeColumns, counted: CountedRatings) -> int:
    """Return the value that `counted.checksum` has if `counted` describes `rows`."""
    checksum = np.uint64(0)
    for row in range(len(rows.value)):
        if not np.isnan(rows.value[row]):
            checksum ^= hash_row(counted, row, rows.source[row], rows.target[row], rows.value[row])
    return checksum


def has_same_ratings(state: StateDict, rows: EdgeColumns) -> bool:
    """Return whether the checkpoint `state` describes the live ratings of `rows`, in the same order."""
    stored_row_count, live_count = len(state["positions"]), np.count_nonzero(state["history_lengths"])
    if stored_row_count < len(rows.ts) or live_count != np.count_nonzero(~np.isnan(rows.value)):
        return False
    counted = CountedRatings.from_state(state, stored_row_count, rows)
    return compute_checksum(rows, counted) == int(counted.checksum[0])
