"""Counts the distinct items in the published lists, with a k-minimum-values sketch that merges across replicas."""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from ...models.numeric.arrays import ensure_capacity
from ...models.state.vocabulary import Vocabulary
from ..publishing.published_cache import PublishedListCache

type Sketch = NDArray[np.uint32]
"""The smallest `SKETCH_SIZE` hashes of a set of item ids, in ascending order."""

SKETCH_SIZE = 4096
"""A count below this is exact. A larger one has a standard error of 1.6%."""
_MAX_ENTRIES_PER_SCAN, _MAX_HASHES_PER_SCAN = 500_000, 5_000
"""Each takes a few milliseconds."""


def estimate_distinct_count(sketches: Iterable[Sketch]) -> float:
    """Return the size of the union of the sets that `sketches` describe. There must be at least one."""
    hashes = np.unique(np.concatenate(list(sketches)))
    if len(hashes) < SKETCH_SIZE:
        return len(hashes)
    return (SKETCH_SIZE - 1) * 2**32 / int(hashes[SKETCH_SIZE - 1])


class CoverageScanner:
    """Scans the lists in `cache` in short steps. `items` has their ids, so a compaction needs a new scanner."""

    def __init__(self, cache: PublishedListCache, items: Vocabulary) -> None:
        self._cache, self._items = cache, items
        self._hashes = np.zeros(0, np.uint32)  # by item; 0 until it is computed
        self._is_listed = np.zeros(0, np.bool_)
        self._next_list = 0

    def scan_lists(self, list_count: int) -> Sketch | None:
        """Do the next step over the first `list_count` lists. Return their sketch if it completes a pass."""
        item_ids, cache = self._items.ids, self._cache
        self._hashes = ensure_capacity(self._hashes, len(item_ids))
        self._is_listed = ensure_capacity(self._is_listed, len(item_ids))
        if self._next_list < list_count:
            start, self._next_list = self._next_list, self._next_list + _MAX_ENTRIES_PER_SCAN // cache.items.shape[1]
            items = cache.items[cache.get_published_indices(start, min(self._next_list, list_count))]
            self._is_listed[items[items >= 0]] = True
        if self._next_list < list_count:
            return None
        listed_items = np.flatnonzero(self._is_listed)
        unhashed_items = listed_items[self._hashes[listed_items] == 0]
        items_to_hash = unhashed_items[:_MAX_HASHES_PER_SCAN]
        self._hashes[items_to_hash] = [_hash_id(str(item_ids[item])) for item in items_to_hash.tolist()]
        if len(unhashed_items) > len(items_to_hash):
            return None
        self._next_list, self._is_listed[:] = 0, False
        return np.sort(self._hashes[listed_items])[:SKETCH_SIZE]


def _hash_id(item_id: str) -> int:
    return int.from_bytes(blake2b(item_id.encode(), digest_size=4).digest()) or 1
