"""Keeps the summaries of this replica's users in Redis."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress
from time import monotonic

import numpy as np

from ...models.numeric.arrays import IndexArray
from ...models.state.store import ChangeSet
from ...stream.errors import UnavailableError
from ...stream.redis.lua_scripts import KeyOutcome
from ...stream.redis.writer import RedisWriter
from ..processing.engine import RecommenderEngine
from ..publishing.backlog import PublishBacklog
from ..publishing.refresh_queue import RefreshPriority
from ..retention.compaction import Reindexing
from .owned_users import ShardAssignment
from .summary import create_summaries, has_summary

_BATCH_SIZE, _DELETION_BATCH_SIZE = 128, 1000
_RETRY_INTERVAL_SECONDS = 1


class SummaryPublisher:
    """A listener of `StreamProcessor`. Summaries are fenced like lists, so a paused replica cannot restore one."""

    def __init__(self, engine: RecommenderEngine, writer: RedisWriter) -> None:
        self._engine, self._writer = engine, writer
        self._backlog = PublishBacklog(engine.store.users)
        self._scan: Iterator[list[str]] | None = None
        self._retried_at = 0.0

    @property
    def pending_count(self) -> int:
        return self._backlog.pending_count + (self._scan is not None)

    @property
    def has_ready_work(self) -> bool:
        return self._backlog.has_ready_work or self._scan is not None

    def assign_users(self, assignment: ShardAssignment) -> None:
        """Rewrite every summary of `assignment`, and scan for those that must not exist."""
        self._backlog.assign(assignment)
        self._enqueue_all_users()
        self._scan = self._writer.scan_list_ids("summary")

    def on_updates(self, change_sets: list[ChangeSet]) -> None:
        store, backlog = self._engine.store, self._backlog
        if backlog.assignment is None:
            return
        for change_set in change_sets:
            backlog.pending_deletions.update(filter(backlog.assignment.owns_user, change_set.removed_user_ids))
            for users in (change_set.erased_users, change_set.links.source, change_set.links.target):
                backlog.enqueue(users, RefreshPriority.USER_EVENT)
            users = change_set.affected_users
            backlog.enqueue(users[has_summary(store, users)], RefreshPriority.FOLLOWEE_EVENT)

    def reindex(self, reindexing: Reindexing) -> None:
        self._backlog.reindex(self._engine.store.users, reindexing.new_users, reindexing.expired_users)
        if self._engine.watermark:  # any summary may contain expired events
            self._enqueue_all_users()

    def publish_batch(self, fencing_token: int) -> None:
        """Write and delete one batch. Raise `UnavailableError` during an outage, and keep the work."""
        backlog, store = self._backlog, self._engine.store
        if monotonic() - self._retried_at > _RETRY_INTERVAL_SECONDS:
            self._retried_at = monotonic()
            backlog.enqueue_retries()
        if self._scan is not None:
            self._schedule_orphan_deletions(self._scan)
        users = backlog.refresh_queue.dequeue(_BATCH_SIZE)
        users = users[[store.users.ids[user] is not None for user in users.tolist()]]
        user_ids, is_written = backlog.get_ids(users), has_summary(store, users)
        deletions = backlog.pending_deletions
        removed_ids = [deletions.pop() for _ in range(min(len(deletions), _DELETION_BATCH_SIZE))]
        is_unknown = store.users.find_indices(removed_ids) < 0
        with self._retry_after_outage(user_ids + removed_ids):
            deleted_ids = [*compress(user_ids, ~is_written), *compress(removed_ids, is_unknown)]
            backlog.schedule_retry(list(compress(removed_ids, ~is_unknown)))
            backlog.schedule_retry(self._writer.delete_lists(deleted_ids, fencing_token, "summary"))
            self._write_summaries(users[is_written], fencing_token)

    def _write_summaries(self, users: IndexArray, fencing_token: int) -> None:
        if len(users):
            payloads = (summary.model_dump_json().encode() for summary in create_summaries(self._engine.store, users))
            rejections = self._writer.write_lists(self._backlog.get_ids(users), payloads, fencing_token, "summary")
            self._backlog.schedule_retry([key for key, outcome in rejections.items() if outcome != KeyOutcome.FOREIGN])

    def _enqueue_all_users(self) -> None:
        users = np.arange(len(self._engine.store.users), dtype=np.int32)
        self._backlog.enqueue(users[has_summary(self._engine.store, users)], RefreshPriority.FULL_REFRESH)

    def _schedule_orphan_deletions(self, scan: Iterator[list[str]]) -> None:
        try:
            user_ids = next(scan, None)
        except UnavailableError:
            self._scan = self._writer.scan_list_ids("summary")
            raise
        if user_ids is None:
            self._scan = None
        elif assignment := self._backlog.assignment:
            users = self._engine.store.users.find_indices(user_ids)
            self._backlog.pending_deletions.update(filter(assignment.owns_user, compress(user_ids, users < 0)))
            users = users[users >= 0]
            self._backlog.enqueue(users[~has_summary(self._engine.store, users)], RefreshPriority.USER_EVENT)

    @contextmanager
    def _retry_after_outage(self, user_ids: list[str]) -> Iterator[None]:
        try:
            yield
        except UnavailableError:
            self._backlog.schedule_retry(user_ids)
            raise
