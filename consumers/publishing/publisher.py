"""Drains the backlog in short batches: ranks lists, writes those that changed, and deletes those of removed ids."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from time import monotonic, time
from typing import Protocol

import numpy as np
import orjson

from ...models.numeric.arrays import IndexArray, TimestampArray
from ...models.ranking.ranked_lists import RankedLists
from ...stream.errors import UnavailableError
from ...stream.redis.key_schema import ListGroup
from ...stream.redis.lua_scripts import KeyOutcome
from .backlog import PublishBacklog
from .list_types import ListType
from .published_cache import PublishedListCache
from .refresh_queue import RefreshPriority, RefreshQueue
from .serialization import serialize_lists

_LOWER_PRIORITY_HEADROOM = 1.15
"""Enlarges a batch by the entries that the queue reserves for lower priorities."""
_MAX_BATCH_SIZE = 4096
_PATCH_BATCH_SIZE = 1024
_DELETION_BATCH_SIZE = 1000
_RETRY_INTERVAL_SECONDS = 0.25
_COST_SMOOTHING_FACTOR = 0.25
_FRESHNESS_SAMPLE_COUNT = 2000


class ListWriter(Protocol):
    """See the methods of `RedisWriter`, which return the ids whose keys they did not change."""

    def write_lists(
        self, list_ids: Sequence[str], payloads: Iterable[bytes], fencing_token: int, group: ListGroup
    ) -> dict[str, KeyOutcome]: ...
    def delete_lists(self, list_ids: Sequence[str], fencing_token: int, group: ListGroup) -> list[str]: ...


@dataclass
class PublishStatistics:
    ranked_count: int = 0
    written_count: int = 0
    busy_seconds: float = 0.0
    seconds_per_list: float = 1e-4
    """A moving average of the time to rank and write one list."""
    freshness_samples: deque[float] = field(default_factory=lambda: deque(maxlen=_FRESHNESS_SAMPLE_COUNT))
    """The most recent delays from a user's event to their new list, in seconds."""


class RecommendationPublisher:
    """Publishes the lists of `list_type` that are in `backlog` through `writer`."""

    def __init__(
        self, list_type: ListType, writer: ListWriter, backlog: PublishBacklog, cache: PublishedListCache
    ) -> None:
        self._list_type, self._writer, self._backlog, self._cache = list_type, writer, backlog, cache
        self._retried_at = 0.0
        self._started_at_ms = 1000 * time()
        self.statistics = PublishStatistics()

    def publish_batch(self, fencing_token: int, target_seconds: float) -> None:
        """Do the most urgent work, for about `target_seconds`.

        Raises:
            UnavailableError: `writer` is unavailable. The work stays in the backlog.
        """
        backlog, statistics = self._backlog, self.statistics
        self._cache.reserve(len(self._backlog.vocabulary))
        if monotonic() - self._retried_at > _RETRY_INTERVAL_SECONDS:
            self._retried_at = monotonic()
            backlog.enqueue_retries()
        if backlog.pending_deletions:
            self._delete_unknown_lists(fencing_token)
        if backlog.patch_queue:
            self._process_queue(backlog.patch_queue, _PATCH_BATCH_SIZE, self._patch_lists, fencing_token)
        batch_size = self._get_batch_size(target_seconds)
        started_at = monotonic()
        list_count = self._process_queue(backlog.refresh_queue, batch_size, self._refresh_lists, fencing_token)
        if list_count >= self._list_type.min_batch_size:
            seconds_per_list = (monotonic() - started_at) / list_count
            statistics.seconds_per_list += _COST_SMOOTHING_FACTOR * (seconds_per_list - statistics.seconds_per_list)

    def _get_batch_size(self, target_seconds: float) -> int:
        """Kafka is polled between batches, so they are short. They grow if users' own events would fall behind."""
        seconds_per_list = self.statistics.seconds_per_list
        batch_size = 0 if self._backlog.patch_queue else target_seconds / seconds_per_list
        urgent_count = 0
        for priority, max_seconds in self._list_type.max_batch_seconds_by_priority.items():
            urgent_count += self._backlog.refresh_queue.estimate_count(priority)
            batch_size = max(batch_size, min(_LOWER_PRIORITY_HEADROOM * urgent_count, max_seconds / seconds_per_list))
        return min(int(max(batch_size, self._list_type.min_batch_size)), _MAX_BATCH_SIZE)

    def _process_queue(
        self, queue: RefreshQueue, max_count: int, publish: Callable[[IndexArray, int], None], fencing_token: int
    ) -> int:
        """Dequeue up to `max_count` lists, pass those whose id is not erased to `publish`, and return their count."""
        started_at, indices, list_ids = monotonic(), queue.dequeue(max_count), self._backlog.vocabulary.ids
        if not len(indices):
            return 0
        is_erased = np.fromiter((list_ids[index] is None for index in indices.tolist()), np.bool_, len(indices))
        self._cache.record_deleted(indices[is_erased])
        try:
            publish(indices[~is_erased], fencing_token)
        except UnavailableError:
            self._cache.invalidate(indices)
            self._backlog.refresh_queue.enqueue(indices, RefreshPriority.USER_EVENT)
            raise
        self.statistics.busy_seconds += monotonic() - started_at
        return len(indices)

    def _refresh_lists(self, indices: IndexArray, fencing_token: int) -> None:
        list_type = self._list_type
        has_list = list_type.has_list(indices)
        self._delete_known_lists(indices[~has_list], fencing_token)
        lists = list_type.rank_lists(indices[has_list])
        self.statistics.ranked_count += len(lists.users)
        if not list_type.stores_empty_lists:
            self._delete_known_lists(lists.users[lists.size == 0], fencing_token)
            lists = lists.take(lists.size > 0)
        self._write_changed_lists(lists, list_type.get_event_times(lists.users), fencing_token)

    def _patch_lists(self, indices: IndexArray, fencing_token: int) -> None:
        """Remove or replace withdrawn items, which is several times faster than ranking. Ranking follows."""
        self._backlog.refresh_queue.enqueue(indices, RefreshPriority.FULL_REFRESH)
        item_statistics = self._list_type.engine.model.item_statistics
        lists = self._cache.get_available_lists(indices, item_statistics.is_available)
        self._list_type.fill_lists(lists)
        self._write_changed_lists(lists, self._cache.event_times[lists.users], fencing_token)

    def _write_changed_lists(self, lists: RankedLists, event_times: TimestampArray, fencing_token: int) -> None:
        is_changed = self._cache.find_changed(lists, event_times)
        lists, event_times = lists.take(is_changed), event_times[is_changed]
        if not len(event_times):
            return
        engine, group = self._list_type.engine, self._list_type.group
        payloads = map(orjson.dumps, serialize_lists(engine, lists, event_times, has_users=group == "user"))
        rejections = self._writer.write_lists(self._backlog.get_ids(lists.users), payloads, fencing_token, group)
        is_new_event = (event_times > self._cache.event_times[lists.users]) & (event_times > self._started_at_ms)
        if rejections:
            is_new_event &= ~np.isin(lists.users, self._backlog.vocabulary.find_indices(list(rejections)))
        self.statistics.freshness_samples.extend(np.maximum(time() - event_times[is_new_event] / 1000, 0).tolist())
        self.statistics.written_count += len(event_times) - len(rejections)
        self._cache.record_written(lists, event_times)
        if rejections:
            self._handle_rejections(rejections)

    def _handle_rejections(self, rejections: dict[str, KeyOutcome]) -> None:
        """A list whose key is foreign stays recorded as written, so that `KeyReconciler` checks and reports it."""
        self._schedule_retry([list_id for list_id, outcome in rejections.items() if outcome is KeyOutcome.RETRY])
        if list_ids := [list_id for list_id, outcome in rejections.items() if outcome is KeyOutcome.OUT_OF_MEMORY]:
            indices = self._backlog.vocabulary.find_indices(list_ids)
            self._cache.invalidate(indices)
            self._backlog.defer(indices)

    def _delete_known_lists(self, indices: IndexArray, fencing_token: int) -> None:
        if not len(indices := self._cache.exclude_deleted(indices)):
            return
        rejected_ids = self._writer.delete_lists(self._backlog.get_ids(indices), fencing_token, self._list_type.group)
        self._cache.record_deleted(indices)
        self._schedule_retry(rejected_ids)

    def _delete_unknown_lists(self, fencing_token: int) -> None:
        pending_deletions = self._backlog.pending_deletions
        list_ids = [pending_deletions.pop() for _ in range(min(len(pending_deletions), _DELETION_BATCH_SIZE))]
        unknown_positions = np.flatnonzero(self._backlog.vocabulary.find_indices(list_ids) < 0).tolist()
        try:
            unknown_ids = [list_ids[position] for position in unknown_positions]
            rejected_ids = self._writer.delete_lists(unknown_ids, fencing_token, self._list_type.group)
        except UnavailableError:
            pending_deletions.update(list_ids)
            raise
        self._backlog.schedule_retry(rejected_ids)

    def _schedule_retry(self, list_ids: list[str]) -> None:
        self._cache.invalidate(self._backlog.vocabulary.find_indices(list_ids))
        self._backlog.schedule_retry(list_ids)
