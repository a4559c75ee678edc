"""Keeps Redis in step with the model for the lists that are assigned to this replica."""

import logging
from time import monotonic

from ...stream.kafka.user_assignor import UserAssignment
from ...stream.redis.writer import RedisWriter
from ..core import ServiceCore
from ..monitoring.publishing_monitor import PublishingMonitor
from ..retention.compaction import Reindexing
from ..sharding.exchange import ShardExchange
from ..sharding.owned_users import ShardAssignment
from .reconciler import KeyReconciler

logger = logging.getLogger(__name__)

_IDLE_TIMEOUT_SECONDS = 0.25
_CHECK_BATCH_SIZE, _CATALOG_CHECK_BATCH_SIZE = 1000, 250
_CATALOG_COOLDOWN_FACTOR = 7
"""While events or users' lists need the loop, catalog lists get at most an eighth of its time, withdrawals aside."""


class RedisSynchronizer:
    """Drives the publishers of `core`, and republishes after a rebalance or after data loss in Redis.

    Methods that use `writer` raise `UnavailableError` during an outage, and lose no work.
    """

    def __init__(self, core: ServiceCore, writer: RedisWriter) -> None:
        self._core, self._writer = core, writer
        self._reconciler = KeyReconciler(writer, core.invalidator, _CHECK_BATCH_SIZE)
        catalog = core.catalog_publisher
        self._catalog_reconcilers = self._item_reconciler, _, _ = [
            KeyReconciler(writer, channel.invalidator, _CATALOG_CHECK_BATCH_SIZE)
            for channel in (catalog.item_channel, catalog.category_channel, catalog.named_channel)
        ]
        self._catalog_resumes_at = 0.0
        core.compaction_listeners.append(self._on_compacted)
        self._monitor = PublishingMonitor(core, writer, [self._reconciler, *self._catalog_reconcilers])
        self._assignment: UserAssignment | None = None
        self._exchange = ShardExchange(core, writer, core.owned_users) if core.owned_users else None

    @property
    def has_ready_work(self) -> bool:
        """Whether `publish_batch` has work now."""
        if not self._assignment:
            return False
        if self._core.has_ready_lists or self._reconciler.is_scanning or self._has_ready_titles:
            return True
        if self._exchange and self._exchange.has_ready_work(is_idle=self._is_idle):
            return True
        is_scanning = any(reconciler.is_scanning for reconciler in self._catalog_reconcilers)
        return (is_scanning or self._core.catalog_publisher.has_ready_work) and self._is_catalog_batch_due

    @property
    def is_catalog_refresh_due(self) -> bool:
        """`is_full_refresh_due`, for the lists of items and categories."""
        if self._exchange and self._exchange.lead_shard_index is None:
            return True
        return self._is_lead_shard and self._is_idle and self._core.catalog_publisher.has_changes_since_full_refresh

    @property
    def is_full_refresh_due(self) -> bool:
        """Whether the stream is idle, and events have arrived since the last full refresh began."""
        return self._core.invalidator.has_changes_since_full_refresh and self._is_idle

    def get_problems(self) -> dict[str, str]:
        """Return a message for each current problem, by label. A replica without an assignment has none."""
        return self._monitor.get_problems(self._assignment.count) if self._assignment else {}

    def on_rebalance(self, assignment: UserAssignment | None) -> None:
        """Republish the users of `assignment`, or stop publishing if it is None."""
        self._assignment = assignment
        self._core.quality_monitor.stop_measuring()
        self._monitor.restart_backlog_timer()
        self._republish_assigned_lists()

    def publish_batch(self, fencing_token: int) -> None:
        """Do one short batch each of reconciliation, users' lists, titles and catalog lists."""
        if not self._assignment:
            return
        self._reconciler.reconcile_batch()
        self._core.user_channel.refresh_scheduler.start_refresh_if_due(is_idle=self._is_idle)
        self._core.publish_batch(fencing_token, is_idle=self._is_idle)
        if not self._core.pending_list_count:
            self._monitor.restart_backlog_timer()
        if self._has_ready_titles:
            self._core.title_publisher.publish_batch()
        if self._is_catalog_batch_due:
            self._publish_catalog_batch(fencing_token)
        if self._exchange:
            self._exchange.exchange_batch(fencing_token, is_idle=self._is_idle)

    def run_maintenance(self, fencing_token: int) -> None:
        """Check for data loss, write the leader's keys, and exchange the quality aggregate. Call it every second."""
        if self._writer.detect_data_loss() and self._assignment:
            logger.warning("Redis has lost data; writing every list again")
            self._republish_assigned_lists()
        if self._exchange:
            was_lead_shard = self._is_lead_shard
            self._exchange.read_shard_statuses()
            if self._is_lead_shard != was_lead_shard:
                self._assign_catalog()
        if self._is_leader:
            self._core.global_key_publisher.publish(fencing_token)
            if (title_count := self._writer.count_titles()) is not None:
                self._core.title_publisher.reconcile(title_count, is_out_of_memory=self._writer.is_out_of_memory)
        self._core.quality_monitor.refresh_lists()
        self._core.quality_monitor.exchange_aggregate(self._writer)

    @property
    def _is_idle(self) -> bool:
        return self._core.processor.idle_seconds >= _IDLE_TIMEOUT_SECONDS

    @property
    def _is_leader(self) -> bool:
        return self._assignment is not None and self._assignment.is_leader and self._is_lead_shard

    @property
    def _is_lead_shard(self) -> bool:
        return not self._exchange or self._exchange.lead_shard_index == self._exchange.shard.shard_index

    @property
    def _has_ready_titles(self) -> bool:
        return self._is_leader and self._core.title_publisher.has_ready_work

    @property
    def _is_catalog_batch_due(self) -> bool:
        if not self._is_lead_shard:
            return False
        is_loop_free = self._is_idle and not self._core.has_ready_lists and not self._core.responder.is_active
        return is_loop_free or monotonic() >= self._catalog_resumes_at or self._core.catalog_publisher.has_withdrawals

    def _publish_catalog_batch(self, fencing_token: int) -> None:
        started_at = monotonic()
        for reconciler in self._catalog_reconcilers:
            reconciler.reconcile_batch()
        self._core.catalog_publisher.publish_batch(fencing_token, is_idle=self._is_idle)
        self._catalog_resumes_at = (now := monotonic()) + _CATALOG_COOLDOWN_FACTOR * (now - started_at)

    def _on_compacted(self, reindexing: Reindexing) -> None:
        self._reconciler.reindex(reindexing.new_users)
        self._item_reconciler.reindex(reindexing.new_items)

    def _republish_assigned_lists(self) -> None:
        if not (assignment := self._assignment):
            return
        if self._exchange:
            self._exchange.assign_users(shard_assignment := ShardAssignment(self._exchange.shard, assignment))
            self._core.assign_user_lists(shard_assignment)
        else:
            self._core.assign_user_lists(assignment)
        self._core.quality_monitor.start_measuring(assignment.index, assignment.count)
        self._reconciler.start_orphan_scan()
        self._assign_catalog()

    def _assign_catalog(self) -> None:
        self._core.assign_catalog(self._assignment if self._is_lead_shard else None)
        for reconciler in self._catalog_reconcilers:
            reconciler.start_orphan_scan()
