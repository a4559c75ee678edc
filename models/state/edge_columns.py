"""Edges and changes to edges, as parallel arrays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..numeric.arrays import NO_INDICES, BoolArray, Float32Array, IndexArray, TimestampArray
from ..numeric.jit import kernel


class EdgeColumns(NamedTuple):
    """Edges, or events on edges. A NaN `value` is a deletion, and its row is a tombstone."""

    source: IndexArray
    target: IndexArray
    value: Float32Array
    ts: TimestampArray

    def take(self, rows: BoolArray | NDArray[np.integer] | slice) -> EdgeColumns:
        return EdgeColumns(self.source[rows], self.target[rows], self.value[rows], self.ts[rows])

    def drop_tombstones(self) -> EdgeColumns:
        is_live = ~np.isnan(self.value)
        return self if is_live.all() else self.take(is_live)


class EdgeChanges(NamedTuple):
    """The events that modified a table, in order. `old` is NaN for an insertion, and `new` for a deletion."""

    row: IndexArray
    source: IndexArray
    target: IndexArray
    old: Float32Array
    new: Float32Array
    old_ts: TimestampArray
    new_ts: TimestampArray


NO_EDGES = EdgeColumns(NO_INDICES, NO_INDICES, np.zeros(0, np.float32), np.zeros(0, np.int64))
NO_CHANGES = EdgeChanges(NO_INDICES, NO_INDICES, NO_INDICES, NO_EDGES.value, NO_EDGES.value, NO_EDGES.ts, NO_EDGES.ts)


def count_live_edges(keys: IndexArray, values: Float32Array, min_length: int) -> IndexArray:
    """Return `np.bincount(keys[~np.isnan(values)], minlength=min_length)`, without copying a column."""
    counts = np.zeros(max(min_length, int(keys.max(initial=-1)) + 1), np.int32)
    _add_live_counts(keys, values, counts)
    return counts


@kernel
def _add_live_counts(keys: IndexArray, values: Float32Array, counts: IndexArray) -> None:
    for row in range(len(keys)):
        counts[keys[row]] += not np.isnan(values[row])
