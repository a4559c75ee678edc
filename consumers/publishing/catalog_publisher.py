"""Publishes the lists of items and categories, and the named lists."""

from collections import deque

import numpy as np

from ...models.numeric.arrays import NO_INDICES, IndexArray
from ...models.state.store import ChangeSet
from ..processing.engine import RecommenderEngine
from .backlog import ListOwnership
from .catalog_invalidation import CategoryListInvalidator, ItemListInvalidator
from .catalog_lists import CategoryLists, NamedLists, SimilarItemLists
from .invalidation import ListInvalidator
from .list_channel import ListChannel
from .publisher import ListWriter
from .refresh_queue import RefreshPriority

_BATCH_SECONDS = 0.002
"""A user's event or a query may arrive during a batch, and waits for its end."""


class CatalogPublisher:
    """Gives one short batch to each of its `channels` in turn."""

    def __init__(self, engine: RecommenderEngine, writer: ListWriter) -> None:
        self.named_channel = ListChannel(ListInvalidator(NamedLists(engine)), writer)
        self.category_channel = ListChannel(CategoryListInvalidator(CategoryLists(engine)), writer)
        self.item_channel = ListChannel(ItemListInvalidator(SimilarItemLists(engine)), writer)
        self.channels = deque([self.named_channel, self.category_channel, self.item_channel])

    @property
    def has_ready_work(self) -> bool:
        return any(channel.has_ready_work for channel in self.channels)

    @property
    def has_withdrawals(self) -> bool:
        """Whether an enqueued list contains a withdrawn item, or belongs to one."""
        return any(
            channel.backlog.patch_queue or channel.backlog.refresh_queue.estimate_count(RefreshPriority.WITHDRAWAL)
            for channel in self.channels
        )

    @property
    def pending_count(self) -> int:
        """The number of lists that are known to be stale, and that this replica writes."""
        return sum(channel.pending_count for channel in self.channels if channel.backlog.assignment)

    @property
    def has_changes_since_full_refresh(self) -> bool:
        return any(channel.invalidator.has_changes_since_full_refresh for channel in self.channels)

    def on_updates(self, change_sets: list[ChangeSet]) -> None:
        for channel in self.channels:
            channel.invalidator.on_updates(change_sets)

    def request_full_refresh(self) -> None:
        for channel in self.channels:
            channel.invalidator.request_full_refresh()

    def assign_lists(self, assignment: ListOwnership | None) -> None:
        for channel in self.channels:
            channel.assign_lists(assignment)

    def reindex(self, new_items: IndexArray) -> None:
        """Follow a compaction, and delete the lists of the items whose element of `new_items` is -1."""
        self.item_channel.reindex(new_items, new_items, np.flatnonzero(new_items < 0).astype(np.int32))
        for channel in (self.named_channel, self.category_channel):
            channel.reindex(np.arange(len(channel.list_type.vocabulary), dtype=np.int32), new_items, NO_INDICES)

    def publish_batch(self, fencing_token: int, *, is_idle: bool = False) -> None:
        """Start the full refreshes that are due, and publish one batch of the next channel that has work.

        Raises:
            UnavailableError: The writer is unavailable. The work stays in the backlog.
        """
        for channel in self.channels:
            channel.refresh_scheduler.start_refresh_if_due(is_idle=is_idle)
        for _ in range(len(self.channels)):
            self.channels.rotate(-1)
            if (channel := self.channels[-1]).pending_count:
                channel.publish_batch(fencing_token, _BATCH_SECONDS)
                return
