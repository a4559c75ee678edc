"""The stages that keep the lists of one type up to date."""

from ...models.numeric.arrays import IndexArray
from .backlog import ListOwnership
from .invalidation import ListInvalidator
from .publisher import ListWriter, RecommendationPublisher
from .refresh_scheduler import RefreshScheduler


class ListChannel:
    """Connects `invalidator` → `backlog` → `publisher` → `writer`."""

    def __init__(self, invalidator: ListInvalidator, writer: ListWriter) -> None:
        self.invalidator, self.list_type = invalidator, invalidator.list_type
        self.backlog, self.cache = invalidator.backlog, invalidator.cache
        self.publisher = RecommendationPublisher(self.list_type, writer, self.backlog, self.cache)
        self.refresh_scheduler = RefreshScheduler(invalidator, self.publisher.statistics)

    @property
    def has_ready_work(self) -> bool:
        """Whether `publish_batch` has work now."""
        return self.invalidator.has_ready_work or self.backlog.has_ready_work

    @property
    def pending_count(self) -> int:
        """The number of lists that are known to be stale. A change whose lists are not yet enqueued counts as one."""
        return self.invalidator.pending_count + self.backlog.pending_count

    def assign_lists(self, assignment: ListOwnership | None) -> None:
        """Take over the lists of `assignment`, whose keys may be in any state, and enqueue all of them."""
        self.backlog.assign(assignment)
        self.cache.invalidate()
        self.invalidator.enqueue_all_lists()

    def publish_batch(self, fencing_token: int, target_seconds: float) -> None:
        """Publish the most urgent lists. See `RecommendationPublisher.publish_batch`."""
        self.invalidator.enqueue_indirect_changes(self.publisher.statistics.seconds_per_list)
        self.publisher.publish_batch(fencing_token, target_seconds)

    def reindex(self, new_indices: IndexArray, new_items: IndexArray, expired_indices: IndexArray) -> None:
        """Follow a compaction, and start a full refresh, which writes only the lists that the compaction changed.

        `new_indices` and `new_items` give the new index of each list and of each item, or -1. `expired_indices` are
        the old indices of the lists to delete.
        """
        self.backlog.reindex(self.list_type.vocabulary, new_indices, expired_indices)
        self.cache.reindex(new_indices, new_items)
        self.invalidator.reindex(new_indices, new_items)
        self.invalidator.enqueue_all_lists()
