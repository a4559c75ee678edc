"""Compares Redis with the known ids in small steps, to rewrite missing lists and delete orphaned ones."""

import math
from collections.abc import Iterator
from time import monotonic

import numpy as np

from ...models.numeric.arrays import IndexArray
from ...stream.errors import UnavailableError
from ...stream.redis.lua_scripts import KeyOutcome
from ...stream.redis.writer import RedisWriter
from .invalidation import ListInvalidator
from .refresh_queue import RefreshPriority

_CHECK_INTERVAL_SECONDS = 0.25
_SCAN_INTERVAL_SECONDS = 600


class KeyReconciler:
    """Checks `check_batch_size` keys at a time, of the lists that `invalidator` keeps fresh."""

    def __init__(self, writer: RedisWriter, invalidator: ListInvalidator, check_batch_size: int) -> None:
        self._writer, self._backlog, self._cache = writer, invalidator.backlog, invalidator.cache
        self._invalidator = invalidator
        self._group, self._check_batch_size = invalidator.list_type.group, check_batch_size
        self._scan: Iterator[list[str]] | None = None
        self._cursor = 0
        self._checked_at = 0.0
        self._scanned_at = monotonic()
        self._evicted_key_count = 0
        self.evicted_at = -math.inf
        """When a list was last found missing while Redis was evicting keys."""
        self.blocked_keys: set[str] = set()
        """The keys that contained another application's data in the current or the previous pass over all lists."""
        self._blocked_keys_in_pass: set[str] = set()

    @property
    def is_scanning(self) -> bool:
        return self._scan is not None

    def start_orphan_scan(self) -> None:
        """Scan for lists of unknown ids. Erased ids are not stored, so only a scan finds them after a crash."""
        if self._invalidator.list_type.has_fixed_ids:
            return
        self._scan = self._writer.scan_list_ids(self._group)

    def reindex(self, new_indices: IndexArray) -> None:
        self._cursor = int(np.count_nonzero(new_indices[: self._cursor] >= 0))

    def reconcile_batch(self) -> None:
        """Advance the orphan scan and the check for missing lists, each by one batch if it is due."""
        now = monotonic()
        if self._scan is not None:
            if self._invalidator.has_all_ids:
                self._schedule_orphan_deletions(self._scan)
            self._scanned_at = now
        elif now - self._scanned_at >= _SCAN_INTERVAL_SECONDS:
            self.start_orphan_scan()
        if now - self._checked_at >= _CHECK_INTERVAL_SECONDS:
            self._checked_at = now
            self._enqueue_missing_lists()

    def _schedule_orphan_deletions(self, scan: Iterator[list[str]]) -> None:
        try:
            list_ids = next(scan, None)
        except UnavailableError:
            self.start_orphan_scan()
            raise
        if list_ids is None:
            self._scan = None
        elif assignment := self._backlog.assignment:
            unknown_positions = np.flatnonzero(self._backlog.vocabulary.find_indices(list_ids) < 0).tolist()
            unknown_ids = (list_ids[position] for position in unknown_positions)
            self._backlog.pending_deletions.update(filter(assignment.owns_user, unknown_ids))

    def _enqueue_missing_lists(self) -> None:
        """Check the next batch of published lists, and enqueue those that are missing from Redis."""
        backlog, stop = self._backlog, self._cursor + self._check_batch_size
        list_ids = backlog.get_ids(self._cache.get_published_indices(self._cursor, stop))
        outcomes = self._writer.check_lists(list_ids, self._group) if list_ids else {}
        if KeyOutcome.MISSING in outcomes.values():
            self._detect_eviction()
        blocked_ids = {list_id for list_id, outcome in outcomes.items() if outcome is KeyOutcome.FOREIGN}
        blocked_keys = {self._writer.keys.format_list_key(self._group, list_id) for list_id in blocked_ids}
        self.blocked_keys |= blocked_keys
        self._blocked_keys_in_pass |= blocked_keys
        if missing_ids := list(outcomes.keys() - blocked_ids):
            indices = backlog.vocabulary.find_indices(missing_ids)
            self._cache.invalidate(indices)
            backlog.enqueue(indices, RefreshPriority.RETRY)
        self._cursor = stop if stop < len(backlog.vocabulary) else 0
        if not self._cursor:
            self.blocked_keys, self._blocked_keys_in_pass = self._blocked_keys_in_pass, set()

    def _detect_eviction(self) -> None:
        previous_count, self._evicted_key_count = self._evicted_key_count, self._writer.get_evicted_key_count()
        if self._evicted_key_count > previous_count:
            self.evicted_at = monotonic()
