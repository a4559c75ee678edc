"""Two-dimensional arrays whose rows differ in length."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .arrays import IndexArray, StateDict, ensure_capacity, expand_ranges
from .jit import kernel


class RaggedView(NamedTuple):
    """Row r is `values[start[r] : start[r] + size[r]]`."""

    start: NDArray[np.int64]
    size: IndexArray
    values: NDArray[Any]

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[float]], dtype: DTypeLike) -> RaggedView:
        sizes = np.fromiter(map(len, rows), np.int32, len(rows))
        return cls.from_sizes(sizes, np.fromiter(chain.from_iterable(rows), dtype))

    @classmethod
    def from_sizes(cls, sizes: IndexArray, values: NDArray[Any]) -> RaggedView:
        """Split `values` into consecutive rows of the given `sizes`."""
        return cls(np.cumsum(sizes, dtype=np.int64) - sizes, sizes, values)

    @classmethod
    def from_state(cls, state: StateDict) -> RaggedView:
        return cls(state["start"], state["size"], state["values"])

    def get_state(self) -> StateDict:
        """Return a compact copy by checkpoint key."""
        rows = self.compact()
        return {"start": rows.start, "size": rows.size, "values": rows.values}

    def get_row(self, row: int) -> NDArray[Any]:
        return self.values[self.start[row] : self.start[row] + self.size[row]]

    def take(self, rows: NDArray[np.integer]) -> RaggedView:
        """Return a compact copy of `rows`."""
        return RaggedView(self.start[rows], self.size[rows], self.values).compact()

    def join_rows(self, other: RaggedView) -> RaggedView:
        """Return a compact copy in which each row is followed by the same row of `other`."""
        sizes = self.size + other.size
        joined = RaggedView.from_sizes(sizes, np.empty(sizes.sum(), self.values.dtype))
        joined.values[expand_ranges(joined.start, self.size)] = self.compact().values
        joined.values[expand_ranges(joined.start + self.size, other.size)] = other.compact().values
        return joined

    def compact(self) -> RaggedView:
        """Return a copy whose rows are contiguous and in order, without the values of replaced rows."""
        compacted = RaggedView.from_sizes(self.size.copy(), np.empty(self.size.sum(), self.values.dtype))
        _gather_values(self, compacted.values)
        return compacted


class RaggedArray:
    """A mutable `RaggedView` with copy-on-write snapshots. A row can only be replaced as a whole."""

    def __init__(self, rows: RaggedView) -> None:
        self.rows = rows
        self._value_count = len(rows.values)
        self._is_shared = True  # with a snapshot, so `start` and `size` must be copied before they change

    @classmethod
    def empty(cls, dtype: DTypeLike) -> RaggedArray:
        return cls(RaggedView(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0, dtype)))

    def reserve(self, row_count: int) -> None:
        """Append empty rows until there are at least `row_count`."""
        self.rows = RaggedView(
            ensure_capacity(self.rows.start, row_count), ensure_capacity(self.rows.size, row_count), self.rows.values
        )

    def replace(self, rows: IndexArray, contents: RaggedView) -> None:
        """Set the distinct `rows` to the compact `contents`. Values are append-only, so snapshots can share them."""
        if not len(rows):
            return
        added_count = len(contents.values)
        if self._value_count + added_count > len(self.rows.values):
            compacted = self.rows.compact()
            self._value_count = len(compacted.values)
            capacity = 2 * (self._value_count + added_count) + len(compacted.size) // 8
            self.rows = compacted._replace(values=ensure_capacity(compacted.values, capacity))
        elif self._is_shared:
            self.rows = RaggedView(self.rows.start.copy(), self.rows.size.copy(), self.rows.values)
        self._is_shared = False
        self.rows.values[self._value_count : self._value_count + added_count] = contents.values
        self.rows.start[rows] = self._value_count + contents.start
        self.rows.size[rows] = contents.size
        self._value_count += added_count

    def create_snapshot(self, row_count: int) -> RaggedView:
        """Return a view of the first `row_count` rows that later changes do not affect."""
        self._is_shared = True
        return RaggedView(self.rows.start[:row_count], self.rows.size[:row_count], self.rows.values)


@kernel
def _gather_values(rows: RaggedView, output: NDArray[Any]) -> None:
    output_start = 0
    for row in range(len(rows.size)):
        for offset in range(rows.size[row]):
            output[output_start + offset] = rows.values[rows.start[row] + offset]
        output_start += rows.size[row]
