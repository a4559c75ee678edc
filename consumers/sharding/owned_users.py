"""Tracks which users of the live store a shard owns, and counts their events for the status."""

from time import monotonic
from typing import NamedTuple

import numpy as np

from ...models.numeric.arrays import NO_TIMESTAMP, BoolArray, IndexArray, ensure_capacity
from ...models.numeric.index_mapping import move_rows
from ...models.state.store import ChangeSet
from ...stream.kafka.user_assignor import UserAssignment
from ...stream.shard import Shard
from ..monitoring.status import ReplicaStatus
from ..processing.engine import RecommenderEngine
from .ownership import find_owned_users

_COUNT_COOLDOWN_FACTOR = 20
"""Counting reads every user, so it waits for this multiple of its last duration."""


class ShardAssignment(NamedTuple):
    """The `ListOwnership` of one replica of one shard."""

    shard: Shard
    replica_assignment: UserAssignment

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.shard.shard_count * self.replica_assignment.count

    def owns_user(self, user_id: str) -> bool:
        return self.shard.owns_user(user_id) and self.replica_assignment.owns_user(user_id)


class OwnedUsers:
    """A listener of `StreamProcessor` that hashes each id of `engine` once."""

    def __init__(self, engine: RecommenderEngine, shard: Shard) -> None:
        self._engine, self.shard = engine, shard
        self._is_owned = find_owned_users(shard, engine.store.users.ids)
        self._user_count = len(self._is_owned)
        self._counts, self._variant_counts, self._next_count_at = [0] * 4, list[int](), 0.0

    @property
    def mask(self) -> BoolArray:
        """By user index. It may be true for a masked id."""
        return self._is_owned[: self._user_count]

    def on_updates(self, change_sets: list[ChangeSet]) -> None:
        store = self._engine.store
        user_ids, known_count, self._user_count = store.users.ids, self._user_count, len(store.users)
        self._is_owned = ensure_capacity(self._is_owned, len(user_ids))
        self._is_owned[known_count : len(user_ids)] = find_owned_users(self.shard, user_ids[known_count:])
        for change_set in change_sets:  # an erased id may have been unmasked
            users = change_set.affected_users[store.erased_at[change_set.affected_users] != NO_TIMESTAMP]
            self._is_owned[users] |= find_owned_users(self.shard, map(user_ids.__getitem__, users.tolist()))

    def reindex(self, new_users: IndexArray) -> None:
        is_owned = np.zeros(len(self._engine.store.users), np.bool_)
        move_rows(self.mask, new_users, is_owned)
        self._is_owned, self._user_count = is_owned, len(is_owned)

    def update_status(self, status: ReplicaStatus) -> None:
        """Restrict the counts of `status` to the owned users, so that the shards' counts add up."""
        if (started_at := monotonic()) >= self._next_count_at:
            self._count_owned()
            self._next_count_at = monotonic() + _COUNT_COOLDOWN_FACTOR * (monotonic() - started_at)
        status.shard = self.shard
        status.user_count, status.rating_count, status.interaction_count, status.link_count = self._counts
        for variant, user_count in zip(status.variants.values(), self._variant_counts, strict=True):
            variant["users"] = user_count

    def _count_owned(self) -> None:
        store, is_owned, assigner = self._engine.store, self.mask.copy(), self._engine.variant_assigner
        is_owned[list(store.users.erased_id_hashes.values())] = False
        feedback = store.feedback
        columns = feedback.explicit_ratings.by_source.degrees, feedback.triple_counts, store.links.by_source.degrees
        self._counts = [int(np.count_nonzero(is_owned))]
        self._counts += [int(column[: len(is_owned)].sum(where=is_owned[: len(column)])) for column in columns]
        self._variant_counts = assigner.count_users(is_owned) if assigner else []
