"""The components that `consume` and the demo share, from an event batch to a written list."""

from collections.abc import Callable, Sequence
from typing import Protocol

from .processing.engine import RecommenderEngine
from .processing.stream_processor import StreamProcessor, UpdateListener
from .publishing.backlog import ListOwnership
from .publishing.catalog_publisher import CatalogPublisher
from .publishing.global_keys import GlobalKeyPublisher, GlobalKeyWriter
from .publishing.list_channel import ListChannel
from .publishing.list_types import UserLists
from .publishing.publisher import ListWriter
from .publishing.titles import TitlePublisher, TitleWriter
from .publishing.user_invalidation import UserListInvalidator
from .quality.monitor import QualityMonitor
from .retention.compaction import Reindexing
from .retention.scheduler import CompactionScheduler
from .scheduling.job_runner import JobRunner
from .serving.responder import QueryResponder
from .sharding.owned_users import OwnedUsers

_BATCH_SECONDS = 0.005
_IDLE_BATCH_SECONDS = 0.025


class OutputWriter(ListWriter, TitleWriter, GlobalKeyWriter, Protocol):
    """`RedisWriter` or `InMemoryStore`."""


class ServiceCore:
    """Connects `processor` → `invalidator` → `backlog` → `publisher` → the writer, for users' lists.

    `catalog_publisher` has the same stages for the other lists, and `responder` answers queries.

    Args:
        engine: The model state.
        writer: The destination of all keys.
        jobs: Runs rebuilds and training.
        listeners: Further receivers of change sets.
        cold_only: Whether only cold users get a list.
        replica_id: Identifies this replica's contribution to the quality figures. It must be stable across restarts.
    """

    def __init__(
        self,
        engine: RecommenderEngine,
        writer: OutputWriter,
        jobs: JobRunner,
        listeners: Sequence[UpdateListener] = (),
        *,
        cold_only: bool = False,
        replica_id: str = "local",
    ) -> None:
        self.engine, self.jobs = engine, jobs
        self.invalidator = UserListInvalidator(UserLists(engine, cold_only=cold_only))
        self.user_channel = channel = ListChannel(self.invalidator, writer)
        self.backlog, self.cache, self.publisher = channel.backlog, channel.cache, channel.publisher
        self.catalog_publisher, self.responder = CatalogPublisher(engine, writer), QueryResponder(engine)
        self.title_publisher = TitlePublisher(engine, writer)
        self.global_key_publisher = GlobalKeyPublisher(engine, writer)
        self.quality_monitor = QualityMonitor(engine, self.backlog, self.cache, replica_id)
        self.processor = StreamProcessor(
            engine,
            jobs,
            [self.quality_monitor, self.invalidator, self.catalog_publisher, self.title_publisher, *listeners],
            self._on_model_updated,
        )
        self.compaction_scheduler = CompactionScheduler(engine, jobs, self._on_compacted)
        self.compaction_listeners: list[Callable[[Reindexing], None]] = []
        """Called after each compaction. Whatever holds a user or item index must be among them."""
        self.owned_users = OwnedUsers(engine, engine.shard_policy.shard) if engine.shard_policy else None
        if self.owned_users:
            self.processor.listeners.append(self.owned_users)

    @property
    def has_ready_lists(self) -> bool:
        """Whether `publish_batch` has work now."""
        return self.user_channel.has_ready_work

    @property
    def pending_list_count(self) -> int:
        """The number of users' lists that are known to be stale."""
        return self.user_channel.pending_count

    def assign_users(self, assignment: ListOwnership) -> None:
        """Take over the lists of `assignment`, whose keys may be in any state, and enqueue all of them."""
        self.assign_user_lists(assignment)
        self.assign_catalog(assignment)

    def assign_user_lists(self, assignment: ListOwnership) -> None:
        self.user_channel.assign_lists(assignment)
        self.invalidator.enqueue_recently_active_users()

    def assign_catalog(self, assignment: ListOwnership | None) -> None:
        """Take over the lists that belong to no user, and the titles. With None, this replica writes none of them."""
        self.catalog_publisher.assign_lists(assignment)
        self.title_publisher.enqueue_all_items()

    def publish_batch(self, fencing_token: int, *, is_idle: bool = False) -> None:
        """Publish the most urgent users' lists for a few milliseconds, or longer if `is_idle` with no recent query."""
        is_long_batch = is_idle and not self.responder.is_active
        self.user_channel.publish_batch(fencing_token, _IDLE_BATCH_SECONDS if is_long_batch else _BATCH_SECONDS)

    def _on_model_updated(self) -> None:
        self.invalidator.enqueue_all_lists()
        self.catalog_publisher.request_full_refresh()

    def _on_compacted(self, reindexing: Reindexing) -> None:
        self.user_channel.reindex(reindexing.new_users, reindexing.new_items, reindexing.expired_users)
        self.invalidator.schedule_deletions(reindexing.removed_user_ids)
        self.catalog_publisher.reindex(reindexing.new_items)
        self.title_publisher.reindex(reindexing.new_items)
        self.quality_monitor.reindex(reindexing.new_users)
        if self.owned_users:
            self.owned_users.reindex(reindexing.new_users)
        for listener in self.compaction_listeners:
            listener(reindexing)
