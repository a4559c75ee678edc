"""Connects a replica to the other shards: it writes and reads summaries, and finds the lead shard."""

from time import monotonic

from ...stream.redis.writer import RedisWriter
from ..core import ServiceCore
from ..monitoring.status import ReplicaStatus
from ..retention.compaction import Reindexing
from .owned_users import OwnedUsers, ShardAssignment
from .status import find_lead_shard, find_ready_shards
from .summary_importer import SummaryImporter
from .summary_publisher import SummaryPublisher

_COOLDOWN_FACTOR = 7
"""While events arrive, summaries get at most an eighth of the loop's time."""


class ShardExchange:
    """Registers itself with `core`.

    Attributes:
        lead_shard_index: The shard that writes the keys that belong to no user, or None until one has caught up.
    """

    def __init__(self, core: ServiceCore, writer: RedisWriter, owned_users: OwnedUsers) -> None:
        self._processor, self._writer, self.shard = core.processor, writer, owned_users.shard
        self._publisher = SummaryPublisher(core.engine, writer)
        self._importer = SummaryImporter(core.engine, writer, owned_users, self.shard.shard_count)
        self._ready_shard_indices: set[int] = set()
        self.lead_shard_index: int | None = None
        self._resumes_at = 0.0
        core.processor.listeners += [self._publisher, self._importer]
        core.compaction_listeners.append(self._on_compacted)

    def read_shard_statuses(self) -> None:
        """Update `lead_shard_index` and the set of shards whose summaries are current. Call it every second."""
        statuses = list(map(ReplicaStatus.model_validate, self._writer.replicas().values()))
        self._ready_shard_indices = find_ready_shards(statuses)
        self.lead_shard_index = find_lead_shard(statuses)

    def assign_users(self, assignment: ShardAssignment) -> None:
        self._publisher.assign_users(assignment)

    def has_ready_work(self, *, is_idle: bool) -> bool:
        has_work = self._importer.has_ready_work or self._publisher.has_ready_work
        return has_work and (is_idle or monotonic() >= self._resumes_at)

    def exchange_batch(self, fencing_token: int, *, is_idle: bool) -> None:
        """Write one batch of summaries, and apply one. Raise `UnavailableError` during an outage."""
        if (started_at := monotonic()) < self._resumes_at and not is_idle:
            return
        if self._publisher.pending_count:
            self._publisher.publish_batch(fencing_token)
        if self._importer.has_ready_work and (batch := self._importer.read_batch(self._ready_shard_indices)):
            counters = self._processor.engine.counters
            event_count = counters.event_count
            self._processor.process_batch(batch)
            counters.event_count = event_count  # they were counted when they were read from Kafka
        self._resumes_at = (now := monotonic()) + _COOLDOWN_FACTOR * (now - started_at)

    def _on_compacted(self, reindexing: Reindexing) -> None:
        self._publisher.reindex(reindexing)
        self._importer.reindex(reindexing.new_users)
