"""The changes that outdate lists of every type: the withdrawal of an item, and the start of a full refresh."""

from time import monotonic

import numpy as np

from ...models.numeric.arrays import IndexArray
from ...models.state.store import ChangeSet
from .backlog import PublishBacklog
from .list_types import ListType
from .published_cache import PublishedListCache
from .refresh_queue import RefreshPriority

_WITHDRAWAL_SCAN_INTERVAL_SECONDS = 0.25
_MAX_WITHDRAWAL_RANKING_SECONDS = 1
"""Lists that contain a withdrawn item are patched first if ranking them all would take longer than this."""


class ListInvalidator:
    """Turns change sets and model updates into entries of `backlog`. A subclass adds the rules of one `list_type`."""

    def __init__(self, list_type: ListType) -> None:
        self.list_type, self._engine = list_type, list_type.engine
        self.backlog = PublishBacklog(list_type.vocabulary)
        self.cache = PublishedListCache(self._engine.settings.top_k)
        self.has_withdrawals = False
        """Whether an item became unavailable, and the lists that contain it are not yet enqueued."""
        self._withdrawals_scanned_at = 0.0
        self._change_count_at_full_refresh = -1

    @property
    def has_ready_work(self) -> bool:
        """Whether `enqueue_indirect_changes` has work that waits for no interval."""
        return False

    @property
    def has_all_ids(self) -> bool:
        """Whether the vocabulary is complete, so that a key with an unknown id is an orphan."""
        return True

    @property
    def pending_count(self) -> int:
        """The number of changes that `enqueue_indirect_changes` has not yet handled."""
        return int(self.has_withdrawals)

    @property
    def has_changes_since_full_refresh(self) -> bool:
        return self._engine.counters.change_count > self._change_count_at_full_refresh

    def on_updates(self, change_sets: list[ChangeSet]) -> None:
        """Enqueue the lists that `change_sets` affect directly, and record the rest for `enqueue_indirect_changes`."""
        if self.backlog.assignment is None:
            return
        is_available = self._engine.model.item_statistics.is_available
        for change_set in change_sets:
            if len(change_set.updated_items):
                self.has_withdrawals |= not is_available[change_set.updated_items].all()

    def reindex(self, new_indices: IndexArray, new_items: IndexArray) -> None:
        """Renumber the lists and items that this object holds, after a compaction."""

    def enqueue_indirect_changes(self, seconds_per_list: float) -> None:
        """Enqueue the lists with withdrawn items. Ranking one costs `seconds_per_list`."""
        if not self.has_withdrawals or monotonic() - self._withdrawals_scanned_at <= _WITHDRAWAL_SCAN_INTERVAL_SECONDS:
            return
        self.has_withdrawals, self._withdrawals_scanned_at = False, monotonic()
        indices = self.cache.find_lists_with_unavailable_items(self._engine.model.item_statistics.is_available)
        should_patch = len(indices) * seconds_per_list > _MAX_WITHDRAWAL_RANKING_SECONDS
        queue = self.backlog.patch_queue if should_patch else self.backlog.refresh_queue
        queue.enqueue(indices, RefreshPriority.WITHDRAWAL)

    def enqueue_all_lists(self) -> None:
        """Start a full refresh."""
        self._change_count_at_full_refresh = self._engine.counters.change_count
        self._enqueue_full_refresh(np.arange(len(self.list_type.vocabulary), dtype=np.int32))

    def request_full_refresh(self) -> None:
        """Make `RefreshScheduler` start a full refresh after its cooldown, even without a further event."""
        self._change_count_at_full_refresh = -1

    def _enqueue_full_refresh(self, indices: IndexArray) -> None:
        self.backlog.enqueue(indices, RefreshPriority.FULL_REFRESH)
