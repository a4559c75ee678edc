"""Reads the summaries of other shards' users who have become friends or aliases of this shard's users."""

import logging
from collections.abc import Collection
from time import monotonic

import numpy as np
from pydantic import ValidationError

from ...models.numeric.arrays import IndexArray, sort_unique
from ...models.state.store import ChangeSet
from ...stream.errors import UnavailableError
from ...stream.events.batch import EventBatch
from ...stream.redis.writer import RedisWriter
from ...stream.shard import get_shard_index
from ..processing.engine import RecommenderEngine
from ..publishing.refresh_queue import RefreshPriority, RefreshQueue
from .owned_users import OwnedUsers
from .ownership import find_friends
from .summary import Summary, has_claim, has_summary, to_event_batch

logger = logging.getLogger(__name__)

_BATCH_SIZE = 256
_RETRY_INTERVAL_SECONDS = 0.5


class SummaryImporter:
    """A listener of `StreamProcessor`, after `owned_users`.

    Pending users are not checkpointed, so every summary is read again after a start. That changes nothing, since the
    store ignores repeated events, and those that an erasure covers.
    """

    def __init__(
        self, engine: RecommenderEngine, writer: RedisWriter, owned_users: OwnedUsers, shard_count: int
    ) -> None:
        self._engine, self._writer, self._owned_users, self._shard_count = engine, writer, owned_users, shard_count
        self._queue, self._retry_queue, self._retried_at = RefreshQueue(), RefreshQueue(), 0.0
        self._claim_count = 0
        self._enqueue_new_aliases()
        friends = np.flatnonzero(find_friends(engine.store.links.columns, owned_users.mask)).astype(np.int32)
        self._enqueue_foreign_users(friends, RefreshPriority.FULL_REFRESH)

    @property
    def has_ready_work(self) -> bool:
        is_retry_due = monotonic() - self._retried_at > _RETRY_INTERVAL_SECONDS
        return bool(self._queue) or (is_retry_due and bool(self._retry_queue))

    def on_updates(self, change_sets: list[ChangeSet]) -> None:
        is_owned = self._owned_users.mask
        for links in (change_set.links for change_set in change_sets if len(change_set.links.row)):
            for users, friends in (links.source, links.target), (links.target, links.source):
                is_new_friend = is_owned[users] & np.isnan(links.old) & ~np.isnan(links.new)
                self._enqueue_foreign_users(friends[is_new_friend], RefreshPriority.FOLLOWEE_EVENT)
        self._enqueue_new_aliases()

    def reindex(self, new_users: IndexArray) -> None:
        self._claim_count = len(self._engine.store.feedback.aliases.claims.columns.ts)
        for queue in (self._queue, self._retry_queue):
            queue.reindex(new_users)

    def read_batch(self, ready_shard_indices: Collection[int]) -> EventBatch:
        """Return the events of the next summaries. Only a shard in `ready_shard_indices` has current ones.

        Raises:
            UnavailableError: Redis is unreachable. The users stay enqueued.
        """
        store = self._engine.store
        if monotonic() - self._retried_at > _RETRY_INTERVAL_SECONDS:
            self._retried_at = monotonic()
            self._queue.enqueue(self._retry_queue.dequeue(_BATCH_SIZE), RefreshPriority.FULL_REFRESH)
        users = self._queue.dequeue(_BATCH_SIZE)
        users = users[has_summary(store, users)]
        id_by_user = {user: user_id for user in users.tolist() if (user_id := store.users.ids[user]) is not None}
        users = np.array(list(id_by_user), np.int32)
        ready_ids = [
            key for key in id_by_user.values() if get_shard_index(key, self._shard_count) in ready_shard_indices
        ]
        try:
            summaries = self._read_summaries(ready_ids)
        except UnavailableError:
            self._retry_queue.enqueue(users)
            raise
        is_pending = [
            user_id not in summaries or (needs_all_events and not summaries[user_id].complete)
            for user_id, needs_all_events in zip(id_by_user.values(), has_claim(store, users).tolist(), strict=True)
        ]
        self._retry_queue.enqueue(users[np.array(is_pending, np.bool_)])
        return to_event_batch(summaries)

    def _read_summaries(self, user_ids: list[str]) -> dict[str, Summary]:
        summaries = {}
        for user_id, payload in self._writer.read_lists(user_ids, "summary").items():
            try:
                summaries[user_id] = Summary.model_validate_json(payload)
            except ValidationError:
                logger.warning("ignored a malformed summary in Redis")  # the error's message may contain an id
        return summaries

    def _enqueue_new_aliases(self) -> None:
        claims = self._engine.store.feedback.aliases.claims.columns
        if len(claims.ts) > self._claim_count:
            members = self._find_connected_ids(claims.source[self._claim_count :])
            self._claim_count = len(claims.ts)
            resident_users = self._find_connected_ids(members[self._owned_users.mask[members]])
            self._enqueue_foreign_users(resident_users, RefreshPriority.USER_EVENT)

    def _find_connected_ids(self, users: IndexArray) -> IndexArray:
        claims = self._engine.store.feedback.aliases.claims
        connected = frontier = sort_unique(users)
        while len(frontier):
            neighbors = [adjacency.get_neighbors(frontier) for adjacency in (claims.by_source, claims.by_target)]
            frontier = np.setdiff1d(np.concatenate(neighbors), connected)
            connected = np.concatenate([connected, frontier])
        return connected

    def _enqueue_foreign_users(self, users: IndexArray, priority: RefreshPriority) -> None:
        """Do nothing until a compaction has pruned events, or may be about to."""
        if self._engine.store.pruned_counts is not None or self._engine.batch_log is not None:
            self._queue.enqueue(users[~self._owned_users.mask[users]], priority)
