"""Keeps the hash of item titles up to date. Only the leader writes it."""

import logging
import math
from collections.abc import Mapping
from time import monotonic
from typing import Protocol

import numpy as np

from ...models.numeric.arrays import IndexArray, ensure_capacity
from ...models.numeric.index_mapping import move_rows
from ...models.state.store import ChangeSet
from ..processing.engine import RecommenderEngine
from .refresh_queue import RefreshQueue
from .serialization import get_item_title

logger = logging.getLogger(__name__)

_BATCH_SIZE = 2000
_REWRITE_INTERVAL_SECONDS = 600
"""Titles have no fencing token, so all are rewritten at this interval in case a previous leader overwrote one."""


class TitleWriter(Protocol):
    def write_titles(self, titles: Mapping[str, str | None]) -> bool: ...


class TitlePublisher:
    def __init__(self, engine: RecommenderEngine, writer: TitleWriter) -> None:
        self._engine, self._writer = engine, writer
        self._queue = RefreshQueue()
        self._rejected_queue = RefreshQueue()
        self._is_stored = np.zeros(0, np.bool_)  # by item: whether this replica has written a title
        self._rewritten_at = monotonic()
        self.eviction_count = 0
        self.evicted_at = -math.inf

    @property
    def has_ready_work(self) -> bool:
        return bool(self._queue)

    def on_updates(self, change_sets: list[ChangeSet]) -> None:
        for change_set in change_sets:
            self._queue.enqueue(change_set.updated_items)

    def reindex(self, new_items: IndexArray) -> None:
        """Follow a compaction, which removes no item that has a title."""
        is_stored = np.zeros(len(self._engine.store.items), np.bool_)
        move_rows(self._is_stored, new_items, is_stored)
        self._is_stored = is_stored
        for queue in (self._queue, self._rejected_queue):
            queue.reindex(new_items)

    def enqueue_all_items(self) -> None:
        """Rewrite every title, assuming nothing about the stored ones."""
        self._is_stored[:] = False
        self._enqueue_described_items()

    def reconcile(self, stored_count: int, *, is_out_of_memory: bool) -> None:
        """Enqueue the titles that Redis has lost or rejected. `stored_count` is the current size of the hash."""
        if stored_count < (expected_count := np.count_nonzero(self._is_stored)):
            logger.warning("Redis has %d of %d titles; writing them again", stored_count, expected_count)
            self.eviction_count, self.evicted_at = self.eviction_count + 1, monotonic()
            self.enqueue_all_items()
        elif monotonic() - self._rewritten_at > _REWRITE_INTERVAL_SECONDS:
            self._enqueue_described_items()
        if not is_out_of_memory:
            self._queue.enqueue(self._rejected_queue.dequeue(len(self._rejected_queue)))

    def publish_batch(self) -> None:
        """Write up to `_BATCH_SIZE` titles. After an error they stay enqueued; rejected ones wait for `reconcile`."""
        item_ids, items = self._engine.store.items.ids, self._queue.dequeue(_BATCH_SIZE)
        titles = {str(item_ids[item]): get_item_title(self._engine, item) for item in items.tolist()}
        self._is_stored = ensure_capacity(self._is_stored, len(item_ids))
        self._is_stored[items] = False
        try:
            is_written = self._writer.write_titles(titles)
        except Exception:
            self._queue.enqueue(items)
            raise
        if is_written:
            self._is_stored[items] = list(map(bool, titles.values()))
        else:
            self._rejected_queue.enqueue(items)

    def _enqueue_described_items(self) -> None:
        self._rewritten_at = monotonic()
        self._queue.enqueue(np.flatnonzero(self._engine.store.item_profiles.ts >= 0).astype(np.int32))
