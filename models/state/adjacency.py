"""Adjacency lists in a single memory pool, so that a kernel reads a key's neighbors without following pointers."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..numeric.arrays import IndexArray, ensure_capacity, expand_ranges, reserve_capacity
from ..numeric.jit import kernel

_SPAN_DTYPE = np.dtype([("start", np.int32), ("size", np.int32), ("capacity", np.int32)], align=True)
_ENTRY_DTYPE = np.dtype([("neighbor", np.int32), ("value", np.float32)], align=True)

_SIZE_CLASSES = np.unique((2 * 1.5 ** np.arange(51)).astype(np.int64))[1:]
"""The capacities in which spans are allocated, so that one key can reuse the span that another has released."""


class Adjacency(NamedTuple):
    """The neighbors of a key are `entries[start : start + size]`, where `start` and `size` are from `spans[key]`.

    They are in insertion order, except that a deletion moves the last entry to the index of the deleted one.
    """

    spans: NDArray[Any]
    entries: NDArray[Any]
    # By size class, the start of a free span (or -1), whose first entry links to the next one.
    # The last element is the end of the allocated part of `entries`.
    free_lists: NDArray[np.int64]

    @classmethod
    def from_capacities(cls, capacities: NDArray[Any]) -> Adjacency:
        """Allocate an empty span for each key, with the given `capacities`."""
        spans, total_capacity = np.zeros(len(capacities), _SPAN_DTYPE), int(capacities.sum())
        if total_capacity:  # zero pages use no memory until they are written
            spans["capacity"], spans["start"] = capacities, np.cumsum(capacities, dtype=np.int32) - capacities
        entries = reserve_capacity(np.zeros(0, _ENTRY_DTYPE), total_capacity)
        return cls(spans, entries, np.append(np.full(len(_SIZE_CLASSES), -1), total_capacity))

    @property
    def degrees(self) -> IndexArray:
        """The number of neighbors of each key, followed by zeros for the spare capacity."""
        return self.spans["size"]

    def get_entries(self, key: int) -> NDArray[Any]:
        """Return a view of the (neighbor, value) records of `key`."""
        start, size, _ = self.spans[key].item()
        return self.entries[start : start + size]

    def get_neighbors(self, keys: IndexArray) -> IndexArray:
        """Return the concatenated neighbors of `keys`, with duplicates."""
        spans = self.spans[keys]
        return self.entries["neighbor"][expand_ranges(spans["start"], spans["size"])]

    def reserve_keys(self, key_count: int) -> Adjacency:
        """Return an adjacency with the same contents and spans for at least `key_count` keys."""
        return self if key_count <= len(self.spans) else self._replace(spans=ensure_capacity(self.spans, key_count))

    def grow_pool(self) -> Adjacency:
        """Return an adjacency with the same contents and a larger `entries`."""
        return self._replace(entries=reserve_capacity(self.entries, len(self.entries) + 1))


@kernel
def get_last_neighbor_range(adjacency: Adjacency, key: int, max_count: int) -> tuple[int, int]:
    """Return the start and stop in `adjacency.entries` of the last `max_count` neighbors of `key`. Key -1 has none."""
    if key < 0:
        return 0, 0
    span = adjacency.spans[key]
    stop = np.int64(span.start) + span.size
    return stop - min(span.size, max_count), stop


@kernel
def get_degree(adjacency: Adjacency, key: int) -> int:
    """Return the number of neighbors of `key`. Key -1 has none."""
    return adjacency.spans[key].size if key >= 0 else 0


@kernel
def grow_span(adjacency: Adjacency, key: int) -> bool:
    """Move the span of `key` to the next size class. Return False if that first needs `Adjacency.grow_pool`."""
    span, entries, free_lists = adjacency.spans[key], adjacency.entries, adjacency.free_lists
    size_class = 0
    while _SIZE_CLASSES[size_class] <= span.capacity:
        size_class += 1
    start = free_lists[size_class]
    if start >= 0:
        free_lists[size_class] = entries[start].neighbor
    elif free_lists[-1] + _SIZE_CLASSES[size_class] <= len(entries):
        start = free_lists[-1]
        free_lists[-1] += _SIZE_CLASSES[size_class]
    else:
        return False
    for offset in range(span.size):
        entries[start + offset] = entries[span.start + offset]
    if size_class:
        entries[span.start].neighbor, free_lists[size_class - 1] = free_lists[size_class - 1], span.start
    span.start, span.capacity = start, _SIZE_CLASSES[size_class]
    return True
