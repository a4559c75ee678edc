"""The newest value of every event, with the rules for late, repeated and deleting events."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..numeric.arrays import (
    NO_INDICES,
    NO_TIMESTAMP,
    BoolArray,
    Float32Array,
    IndexArray,
    TimestampArray,
    ensure_capacity,
    sort_unique,
)
from .edge_table import NO_CHANGES, NO_EDGES, EdgeChanges, EdgeColumns, EdgeTable
from .erasure import is_after_erasure
from .feedback_store import FeedbackChanges, FeedbackStore
from .hashed_retractions import INTERACTIONS, LINKS, RATINGS, derive_retraction_key, find_retracted
from .implied_ratings import FeedbackSettings
from .interaction_table import TOMBSTONE_FLAG, InteractionRows
from .latest_values import LatestValues
from .profile_table import ProfileContents, ProfileFields, ProfileTable
from .snapshot import NEVER_SEEN, StateSnapshot
from .vocabulary import Vocabulary, hash_id

__all__ = ["ChangeSet", "StateSnapshot", "StateStore"]

_RATINGS_ONLY = FeedbackSettings((0, 1), {}, ())

type Profiles = Sequence[ProfileFields | None] | ProfileContents


class ChangeSet(NamedTuple):
    """The changes that one call made to a `StateStore`."""

    ratings: EdgeChanges = NO_CHANGES  # of the effective ratings
    links: EdgeChanges = NO_CHANGES
    updated_users: IndexArray = NO_INDICES  # their profile was replaced or erased
    updated_items: IndexArray = NO_INDICES  # their profile was replaced, they were withdrawn, or their stock changed
    affected_users: IndexArray = NO_INDICES  # users whose own data changed, with duplicates
    erased_users: IndexArray = NO_INDICES  # users whose events up to some timestamp were deleted; later ones remain
    removed_user_ids: Sequence[str] = ()  # the ids that were masked
    is_stock_update: bool = False  # whether only the availability of `updated_items` changed


class StateStore:
    """Applies batches of events. The arguments of each `apply_` and `upsert_` method have one element per event.

    Args:
        snapshot: The initial events, if any.
        feedback_settings: The weights that turn interactions into ratings. By default they have no effect.

    Attributes:
        users: The user ids.
        items: The item ids.
        feedback: Ratings, seen flags, interactions and aliases.
        links: Edges from a user to a followee, with the weight as value. A mutual link is two edges.
        user_profiles: The newest `users` event of each user.
        item_profiles: The newest `items` event of each item.
        user_filters: The terms of each user's stored filter.
        out_of_stock: Whether each item's newest `available` is false.
        item_first_seen_at: By item, the timestamp of the oldest description or feedback, or `NEVER_SEEN`.
        pruned_counts: None unless a shard has removed other shards' feedback. Then its totals, with the shape
            (item count at that time, len(PRUNED_COLUMNS)). It is never modified.
        erased_at: By user, the timestamp of the newest erasure, or `NO_TIMESTAMP`.
        last_event_time: By user, the timestamp of the newest event, or 0.
    """

    def __init__(
        self, snapshot: StateSnapshot | None = None, feedback_settings: FeedbackSettings = _RATINGS_ONLY
    ) -> None:
        self.users = Vocabulary(snapshot.users, snapshot.erased_id_hashes) if snapshot else Vocabulary()
        self.items = Vocabulary(snapshot.items if snapshot else ())
        user_count, item_count = len(self.users), len(self.items)
        self.feedback = FeedbackStore(user_count, item_count, feedback_settings, snapshot)
        self.links = EdgeTable(user_count, user_count, snapshot.links if snapshot else NO_EDGES)
        self.user_profiles = ProfileTable(snapshot.user_profiles if snapshot else None)
        self.item_profiles = ProfileTable(snapshot.item_profiles if snapshot else None, has_items=True)
        self.user_filters = LatestValues[tuple[str, ...]](user_count, snapshot.user_filters if snapshot else {})
        self.out_of_stock = LatestValues[bool](item_count, snapshot.out_of_stock if snapshot else {})
        self.item_first_seen_at = snapshot.get_first_seen_times().copy() if snapshot else np.zeros(0, np.int64)
        self.pruned_counts = snapshot.pruned_counts if snapshot else None
        self.erased_at: TimestampArray = snapshot.erased_at.copy() if snapshot else np.zeros(0, np.int64)
        self._hashed_retractions = snapshot.hashed_retractions if snapshot else {}
        self._retraction_keys = dict(snapshot.retraction_keys) if snapshot else {}
        self._has_erasures = bool((self.erased_at != NO_TIMESTAMP).any())
        self.last_event_time: TimestampArray = np.where(self.user_profiles.present, self.user_profiles.ts, 0)
        for edges in (self.feedback.explicit_ratings.columns, self.feedback.explicit_seen.columns, self.links.columns):
            self._record_event_times(edges.source, edges.ts)
        self._record_event_times(self.feedback.interactions.rows.user, self.feedback.interactions.rows.ts)
        self._record_event_times(*self.user_filters.get_timestamps())

    @property
    def ratings(self) -> EdgeTable:
        """Edges from an account to an item. The value is the effective rating: explicit, or implied by interactions."""
        return self.feedback.ratings

    @property
    def seen(self) -> EdgeTable:
        """Edges from an account to an item that it has seen."""
        return self.feedback.seen

    def restore_erasures(self, erased_at_by_id_hash: Mapping[str, int]) -> ChangeSet:
        """Apply the result of `StateSnapshot.get_erasures` to a store that has no users yet."""
        users = self.users.add_masked(list(erased_at_by_id_hash))
        self._reserve_tables()
        return self._erase_users(users, np.array(list(erased_at_by_id_hash.values()), np.int64))

    def apply_ratings(
        self,
        user_ids: Sequence[str],
        item_ids: Sequence[str],
        values: Float32Array,
        timestamps: TimestampArray,
        is_deleted: BoolArray,
    ) -> ChangeSet:
        """Apply `ratings` events. A NaN in `values` marks the item as seen, or with `is_deleted` is a retraction."""
        users = self.users.intern(user_ids)
        events = EdgeColumns(users, self.items.intern(item_ids), values, timestamps)
        self._reserve_tables()
        np.minimum.at(self.item_first_seen_at, events.target, timestamps)
        if retractions := self._hashed_retractions:
            is_retracted = find_retracted(
                retractions, RATINGS, self._has_erasure(users), timestamps, user_ids, item_ids
            )
            events, is_deleted = events.take(~is_retracted), is_deleted[~is_retracted]
        is_seen = np.isnan(events.value) & ~is_deleted
        seen_events = NO_EDGES
        # Seen flags have their own table, so that seeing an item again never overwrites its rating.
        if (changes_seen_flag := is_seen | is_deleted).any():
            seen_events = events._replace(value=np.where(is_seen, np.float32(1), np.float32(np.nan)))
            seen_events = self._accept_edges(seen_events.take(changes_seen_flag))
            events = events.take(~is_seen)
        changes = self.feedback.apply_ratings(self._accept_edges(events), seen_events)
        return _to_change_set(changes, self._update_id_masks(users, user_ids))

    def apply_interactions(
        self,
        user_ids: Sequence[str],
        item_ids: Sequence[str],
        type_names: Sequence[str],
        timestamps: TimestampArray,
        is_deleted: BoolArray,
    ) -> ChangeSet:
        """Apply `interactions` events. `is_deleted` retracts the earlier interactions of that user, item and type."""
        users = self.users.intern(user_ids)
        type_codes = self.feedback.encode_types(type_names) | is_deleted * np.uint8(TOMBSTONE_FLAG)
        events = InteractionRows(users, self.items.intern(item_ids), type_codes, timestamps)
        self._reserve_tables()
        np.minimum.at(self.item_first_seen_at, events.item, timestamps)
        if self._has_erasures:
            has_erasure, id_columns = self._has_erasure(users), (user_ids, item_ids, type_names)
            is_retracted = find_retracted(self._hashed_retractions, INTERACTIONS, has_erasure, timestamps, *id_columns)
            events = events.take((timestamps > self.erased_at[users]) & ~is_retracted)
        self._record_event_times(events.user, events.ts)
        return _to_change_set(self.feedback.apply_interactions(events), self._update_id_masks(users, user_ids))

    def apply_aliases(self, user_ids: Sequence[str], alias_ids: Sequence[str], timestamps: TimestampArray) -> ChangeSet:
        """Merge the past and future feedback of each of `alias_ids` into the corresponding user's."""
        users, aliases = self.users.intern(user_ids), self.users.intern(alias_ids)
        self._reserve_tables()
        self.feedback.aliases.claims.apply(EdgeColumns(users, aliases, np.ones(len(users), np.float32), timestamps))
        is_retained = timestamps > self.erased_at[users]
        self._record_event_times(users[is_retained], timestamps[is_retained])
        change_set = self._erase_users(aliases, self.erased_at[users])
        changes = FeedbackChanges(change_set.ratings, np.concatenate([change_set.affected_users, users]))
        previous_accounts = self.feedback.aliases.get_accounts(aliases)
        changes = changes.concatenate(self.feedback.update_accounts(aliases, self.erased_at))
        removed_ids = self._update_id_masks(users, user_ids) + self._update_id_masks(aliases, alias_ids)
        removed_ids += [*change_set.removed_user_ids, *self._update_id_masks(previous_accounts)]
        return change_set._replace(
            ratings=changes.ratings, affected_users=changes.affected_users, removed_user_ids=removed_ids
        )

    def apply_links(
        self,
        user_ids: Sequence[str],
        friend_ids: Sequence[str],
        weights: Float32Array,
        timestamps: TimestampArray,
        is_mutual: BoolArray,
    ) -> ChangeSet:
        """Apply `social` events. A NaN in `weights` deletes the link."""
        previous_user_count = len(self.users)
        pairs = np.stack([self.users.intern(user_ids), self.users.intern(friend_ids)], axis=1)
        self._reserve_tables()
        events = EdgeColumns(pairs.ravel(), pairs[:, ::-1].flatten(), weights.repeat(2), timestamps.repeat(2))
        if self._hashed_retractions or not is_mutual.all():
            has_erasure = self._has_erasure(pairs[:, 0]) | self._has_erasure(pairs[:, 1])
            is_forward, is_backward = (
                ~find_retracted(self._hashed_retractions, LINKS, has_erasure, timestamps, *id_columns)
                for id_columns in ((user_ids, friend_ids), (friend_ids, user_ids))
            )
            events = events.take(np.stack([is_forward, is_backward & is_mutual], axis=1).ravel())
        changes = self.links.apply(self._accept_edges(events, are_links=True))
        removed_ids = self._update_id_masks(pairs[:, 0], user_ids) + self._update_id_masks(pairs[:, 1], friend_ids)
        # A user also becomes known by being followed.
        new_users = pairs[(pairs >= previous_user_count) | self._has_erasure(pairs)]
        return ChangeSet(
            links=changes, affected_users=np.concatenate([changes.source, new_users]), removed_user_ids=removed_ids
        )

    def upsert_users(
        self, user_ids: Sequence[str], timestamps: Sequence[int] | TimestampArray, profiles: Profiles
    ) -> ChangeSet:
        """Apply `users` events. None in `profiles` erases all of the user's events up to its timestamp."""
        users = self.users.intern(user_ids)
        self._reserve_tables()
        ts, contents = np.array(timestamps, np.int64), ProfileContents.from_fields(profiles)
        updated_users = self.user_profiles.apply(users, ts, contents)
        change_set = self._erase_users(users[contents.is_deletion], ts[contents.is_deletion])
        is_retained = ts > self.erased_at[users]
        self._record_event_times(users[is_retained], ts[is_retained])
        return change_set._replace(
            updated_users=np.concatenate([updated_users, change_set.updated_users]),
            affected_users=np.concatenate([users[is_retained], change_set.affected_users]),
            removed_user_ids=[*change_set.removed_user_ids, *self._update_id_masks(users, user_ids)],
        )

    def upsert_items(
        self, item_ids: Sequence[str], timestamps: Sequence[int] | TimestampArray, profiles: Profiles
    ) -> ChangeSet:
        """Apply `items` events. None in `profiles` withdraws the item."""
        items = self.items.intern(item_ids)
        self._reserve_tables()
        ts, contents = np.array(timestamps, np.int64), ProfileContents.from_fields(profiles)
        np.minimum.at(self.item_first_seen_at, items, ts)
        return ChangeSet(updated_items=self.item_profiles.apply(items, ts, contents))

    def apply_filters(
        self, user_ids: Sequence[str], filters: Sequence[Sequence[str]], timestamps: TimestampArray
    ) -> ChangeSet:
        """Replace the stored filter of each user with its valid terms in `filters`. An empty one removes it."""
        users = self.users.intern(user_ids)
        self._reserve_tables()
        rows = np.flatnonzero(timestamps > self.erased_at[users])
        self.user_filters.apply(users[rows], timestamps[rows], (tuple(filters[row]) for row in rows.tolist()))
        self._record_event_times(users[rows], timestamps[rows])
        _, aliases = self.feedback.aliases.get_members(sort_unique(users[rows]))
        affected_users = np.concatenate([users[rows], aliases])
        return ChangeSet(affected_users=affected_users, removed_user_ids=self._update_id_masks(users, user_ids))

    def apply_availability(
        self, item_ids: Sequence[str], is_in_stock: BoolArray, timestamps: TimestampArray
    ) -> ChangeSet:
        """Apply the `available` field of `items` events."""
        items = self.items.intern(item_ids)
        self._reserve_tables()
        changed_items = self.out_of_stock.apply(items, timestamps, (~is_in_stock).tolist())
        return ChangeSet(updated_items=changed_items, is_stock_update=True)

    def has_filter(self, users: IndexArray) -> BoolArray:
        """Return whether a stored filter binds each of `users`: their own, or their account's. User -1 has none."""
        if not self.user_filters:
            return np.zeros(len(users), np.bool_)
        has_value = self.user_filters.has_value
        has_filter: BoolArray = (has_value[users] | has_value[self.feedback.aliases.get_accounts(users)]) & (users >= 0)
        return has_filter

    def get_filters(self, user: int) -> tuple[tuple[str, ...], ...]:
        """Return the terms of each stored filter that binds `user`."""
        owners = {user, *self.feedback.aliases.get_accounts(np.array([user], np.int32)).tolist()}
        return tuple(terms for owner in owners if (terms := self.user_filters.get(owner)))

    def is_available(self, items: IndexArray) -> BoolArray:
        """Return whether each of `items` is in stock, and either has a profile or is rated and not withdrawn."""
        profiles, rating_counts = self.item_profiles, self.ratings.by_target.degrees
        is_listed = profiles.present[items] | ((profiles.ts[items] == NO_TIMESTAMP) & (rating_counts[items] > 0))
        return is_listed & ~self.out_of_stock.has_value[items]

    def create_snapshot(self) -> StateSnapshot:
        return self.prepare_snapshot()()

    def prepare_snapshot(self, *, for_training: bool = False) -> Callable[[], StateSnapshot]:
        """Return a function that returns the current contents. It does most of the copying, and runs on any thread.

        Args:
            for_training: Whether to give the effective ratings as if they were explicit, with no aliases, and no
                interactions but the impressions of each account. Otherwise it gives the events as they were sent.
        """
        user_ids, item_ids = self.users.ids.create_snapshot(), self.items.ids.create_snapshot()
        erased_id_hashes = self.users.erased_id_hashes.copy()
        erased_at = self.erased_at[: len(self.users)].copy()
        profiles = self.user_profiles.create_snapshot(), self.item_profiles.create_snapshot()
        # Training learns from what users chose, whatever their filters and today's stock are.
        user_filters = {} if for_training else self.user_filters.create_snapshot()
        out_of_stock = {} if for_training else self.out_of_stock.create_snapshot()
        first_seen_at = self.item_first_seen_at[: len(self.items)].copy()
        retraction_keys = {} if for_training else self._retraction_keys.copy()
        feedback, type_names = self.feedback, list(self.feedback.interaction_types.ids)
        tables = (self.ratings, self.seen) if for_training else (feedback.explicit_ratings, feedback.explicit_seen)
        copy_edges = [table.prepare_snapshot() for table in (*tables, self.links, feedback.aliases.claims)]
        copy_interactions, weights = feedback.interactions.prepare_snapshot(), feedback.type_weights.weights
        has_merged_users = for_training and len(feedback.aliases.claims) > 0
        accounts = feedback.aliases.get_accounts(np.arange(len(self.users) if has_merged_users else 0, dtype=np.int32))

        def copy_store() -> StateSnapshot:
            (ratings, seen, links, aliases), interactions = (copy() for copy in copy_edges), copy_interactions()
            if for_training:
                aliases, interactions = NO_EDGES, interactions.take(weights[interactions.type] == 0)
            if has_merged_users:
                interactions = interactions._replace(user=accounts[interactions.user])
            ids = user_ids, erased_id_hashes, erased_at, item_ids
            return StateSnapshot(
                *ids,
                ratings,
                seen,
                links,
                *profiles,
                interactions,
                type_names,
                aliases,
                user_filters,
                out_of_stock,
                first_seen_at,
                hashed_retractions=self._hashed_retractions,
                retraction_keys=retraction_keys,
                pruned_counts=None if for_training else self.pruned_counts,
            )

        return copy_store

    def _reserve_tables(self) -> None:
        user_count, item_count = len(self.users), len(self.items)
        self.feedback.reserve(user_count, item_count)
        self.links.reserve(user_count, user_count)
        self.user_profiles.reserve(user_count)
        self.item_profiles.reserve(item_count)
        self.user_filters.reserve(user_count)
        self.out_of_stock.reserve(item_count)
        self.item_first_seen_at = ensure_capacity(self.item_first_seen_at, item_count, NEVER_SEEN)
        self.erased_at = ensure_capacity(self.erased_at, user_count, NO_TIMESTAMP)
        self.last_event_time = ensure_capacity(self.last_event_time, user_count)

    def _accept_edges(self, events: EdgeColumns, *, are_links: bool = False) -> EdgeColumns:
        """Return those `events` that no erasure covers, and record their timestamps in `last_event_time`."""
        if self._has_erasures:
            is_retained = is_after_erasure(events, self.erased_at, are_links=are_links)
            events = events if is_retained.all() else events.take(is_retained)
        self._record_event_times(events.source, events.ts)
        return events

    def _record_event_times(self, users: IndexArray, timestamps: TimestampArray) -> None:
        np.maximum.at(self.last_event_time, users, timestamps)
        if len(self.feedback.aliases.claims):
            np.maximum.at(self.last_event_time, self.feedback.aliases.get_accounts(users), timestamps)

    def _erase_users(self, users: IndexArray, timestamps: TimestampArray) -> ChangeSet:
        """Delete all data of `users` and of their aliases, up to the corresponding `timestamps`."""
        claims, levels = self.feedback.aliases.claims.by_source, [NO_INDICES]
        while (is_newer := timestamps > self.erased_at[users]).any():
            np.maximum.at(self.erased_at, users, timestamps)
            levels.append(users := sort_unique(users[is_newer]))
            users, timestamps = claims.get_neighbors(users), self.erased_at[users].repeat(claims.degrees[users])
        return self._delete_erased_events(sort_unique(np.concatenate(levels)))

    def _delete_erased_events(self, users: IndexArray) -> ChangeSet:
        """Delete the events of the erased `users`, which are ascending and distinct, up to `erased_at`."""
        if not len(users):
            return ChangeSet()
        self._has_erasures = True
        deletions = ProfileContents.from_fields([None] * len(users))
        updated_users = self.user_profiles.apply(users, self.erased_at[users], deletions)
        self.user_filters.erase(users, self.erased_at[users])
        self.last_event_time[users[self.last_event_time[users] <= self.erased_at[users]]] = 0
        changes = self.feedback.erase_users(users, self.erased_at)
        link_changes = self._delete_erased_links(users)
        related_users = np.concatenate([users, changes.affected_users, link_changes.source, link_changes.target])
        return ChangeSet(
            ratings=changes.ratings,
            links=link_changes,
            updated_users=updated_users,
            affected_users=np.concatenate([users, changes.affected_users]),
            erased_users=users,
            removed_user_ids=self._update_id_masks(related_users),
        )

    def _has_erasure(self, users: IndexArray) -> BoolArray:
        return self.erased_at[users] != NO_TIMESTAMP if self._has_erasures else np.zeros(users.shape, np.bool_)

    def _delete_erased_links(self, users: IndexArray) -> EdgeChanges:
        """Delete the links from and to `users`, up to `erased_at`."""
        edges_by_side = []
        for as_target in (False, True):
            edges = self.links.columns.take(self.links.find_rows(users, as_target=as_target))
            edges_by_side.append(edges.take(~is_after_erasure(edges, self.erased_at, are_links=True)))
        erased_edges = EdgeColumns(*map(np.concatenate, zip(*edges_by_side, strict=True)))
        return self.links.apply(erased_edges._replace(value=np.full_like(erased_edges.value, np.nan)))

    def _update_id_masks(self, users: IndexArray, user_ids: Sequence[str] = ()) -> list[str]:
        """Mask the ids of erased `users` without live data, and return them. Restore the others from `user_ids`."""
        rows = np.flatnonzero(self._has_erasure(users))
        if not len(rows):
            return []
        users = users[rows]
        has_data = (
            self.user_profiles.present[users] | self.user_filters.has_value[users] | self.feedback.has_events(users)
        )
        for adjacency in (self.links.by_source, self.links.by_target):
            has_data |= adjacency.degrees[users] > 0
        if user_ids:
            for row, user in zip(rows[has_data].tolist(), users[has_data].tolist(), strict=True):
                self.users.unmask(user_ids[row], user)
        masked_ids = map(self.users.mask, sort_unique(users[~has_data]).tolist())
        removed_ids = [user_id for user_id in masked_ids if user_id is not None]
        for user_id in {*removed_ids, *(user_ids[row] for row in rows[~has_data].tolist() if user_ids)}:
            self._retraction_keys[hash_id(user_id)] = derive_retraction_key(user_id)
        return removed_ids


def _to_change_set(changes: FeedbackChanges, removed_user_ids: list[str]) -> ChangeSet:
    return ChangeSet(ratings=changes.ratings, affected_users=changes.affected_users, removed_user_ids=removed_user_ids)
