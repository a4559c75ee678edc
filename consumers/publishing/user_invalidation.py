"""Decides which users' lists a change outdates, and with which priority they are refreshed."""

from collections.abc import Iterable
from time import monotonic, time
from typing import override

import numpy as np

from ...models.numeric.arrays import IndexArray
from ...models.state.store import ChangeSet
from .invalidation import ListInvalidator
from .list_types import UserLists
from .refresh_queue import RefreshPriority, RefreshQueue

_MAX_FANOUT = 10_000
"""More followers than this wait for the full refresh, because they would delay every other user's followers."""
_FANOUT_BATCH_SIZE = 1024
_RECENT_ACTIVITY_SECONDS = 60
_FILTER_SCAN_INTERVAL_SECONDS = 0.25


class UserListInvalidator(ListInvalidator):
    def __init__(self, list_type: UserLists) -> None:
        super().__init__(list_type)
        self._fanout_queue = RefreshQueue()  # users who have rated, and whose followers are not yet enqueued
        self._described_items = RefreshQueue()  # a stored filter may no longer allow them
        self._filters_scanned_at = 0.0

    @property
    @override
    def has_ready_work(self) -> bool:
        return bool(self._fanout_queue)

    @property
    @override
    def pending_count(self) -> int:
        return super().pending_count + len(self._fanout_queue) + bool(self._described_items)

    @override
    def on_updates(self, change_sets: list[ChangeSet]) -> None:
        super().on_updates(change_sets)
        backlog = self.backlog
        for change_set in change_sets:
            self.schedule_deletions(change_set.removed_user_ids)
            if backlog.assignment is None:
                continue
            self._enqueue_cold_first(
                change_set.affected_users, RefreshPriority.COLD_USER_EVENT, RefreshPriority.USER_EVENT
            )
            if len(change_set.erased_users):
                followers = change_set.links.source
                is_high_fanout = len(followers) > _MAX_FANOUT
                backlog.enqueue(
                    followers, RefreshPriority.FULL_REFRESH if is_high_fanout else RefreshPriority.FOLLOWEE_EVENT
                )
            if self._engine.store.user_filters and not change_set.is_stock_update:
                self._described_items.enqueue(change_set.updated_items)
            if self._engine.recommender.uses_social_graph:
                self._fanout_queue.enqueue(change_set.ratings.source)

    @override
    def reindex(self, new_indices: IndexArray, new_items: IndexArray) -> None:
        self._fanout_queue.reindex(new_indices)
        self._described_items.reindex(new_items)

    @override
    def enqueue_indirect_changes(self, seconds_per_list: float) -> None:
        """Also enqueue one batch of followers, and the filtered lists whose items have changed."""
        super().enqueue_indirect_changes(seconds_per_list)
        if self._described_items and monotonic() - self._filters_scanned_at > _FILTER_SCAN_INTERVAL_SECONDS:
            self._enqueue_filtered_lists(self._described_items.dequeue(len(self._described_items)))
        if self._fanout_queue:
            self._enqueue_followers(self._fanout_queue.dequeue(_FANOUT_BATCH_SIZE))

    def schedule_deletions(self, user_ids: Iterable[str]) -> None:
        """Delete the lists of the removed `user_ids`, whichever replica of this shard they are assigned to."""
        policy = self._engine.shard_policy
        self.backlog.pending_deletions.update(filter(policy.shard.owns_user, user_ids) if policy else user_ids)

    def enqueue_recently_active_users(self) -> None:
        """Put recently active users ahead of the full refresh: their previous owner may have missed their events."""
        is_recent = self._engine.store.last_event_time > 1000 * (time() - _RECENT_ACTIVITY_SECONDS)
        self.backlog.enqueue(np.flatnonzero(is_recent).astype(np.int32), RefreshPriority.FOLLOWEE_EVENT)

    @override
    def _enqueue_full_refresh(self, indices: IndexArray) -> None:
        self._enqueue_cold_first(indices, RefreshPriority.FULL_REFRESH_COLD, RefreshPriority.FULL_REFRESH)

    def _enqueue_cold_first(
        self, users: IndexArray, cold_priority: RefreshPriority, warm_priority: RefreshPriority
    ) -> None:
        is_cold = self._engine.model.is_cold(users)
        self.backlog.enqueue(users.compress(is_cold), cold_priority)
        self.backlog.enqueue(users.compress(~is_cold), warm_priority)

    def _enqueue_filtered_lists(self, changed_items: IndexArray) -> None:
        store, self._filters_scanned_at = self._engine.store, monotonic()
        is_unchanged = np.ones(len(store.items), np.bool_)
        is_unchanged[changed_items] = False
        users = self.cache.find_lists_with_unavailable_items(is_unchanged)
        self.backlog.enqueue(users[store.has_filter(users)], RefreshPriority.WITHDRAWAL)

    def _enqueue_followers(self, users: IndexArray) -> None:
        followers = self._engine.store.links.by_target
        is_high_fanout = followers.degrees[users] > _MAX_FANOUT
        self.backlog.enqueue(followers.get_neighbors(users[~is_high_fanout]), RefreshPriority.FOLLOWEE_EVENT)
        self.backlog.enqueue(followers.get_neighbors(users[is_high_fanout]), RefreshPriority.FULL_REFRESH)
