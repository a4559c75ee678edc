"""Ratings, seen flags, interactions and aliases as they were sent, and the effective ratings that follow from them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...stream.events.id_columns import DictionaryIdColumn
from ..numeric.arrays import NO_INDICES, NO_TIMESTAMP, BoolArray, IndexArray, TimestampArray, ensure_capacity
from .alias_table import AliasTable
from .edge_table import NO_CHANGES, NO_EDGES, EdgeChanges, EdgeColumns, EdgeTable
from .implied_ratings import FeedbackSettings, RawFeedback, list_implied_values, resolve_feedback
from .interaction_table import TOMBSTONE_FLAG, TYPE_CAPACITY, InteractionChanges, InteractionRows, InteractionTable
from .snapshot import StateSnapshot
from .vocabulary import Vocabulary


class FeedbackChanges(NamedTuple):
    ratings: EdgeChanges = NO_CHANGES  # of the effective ratings
    affected_users: IndexArray = NO_INDICES  # accounts whose list may have changed, with duplicates

    def concatenate(self, later: FeedbackChanges) -> FeedbackChanges:
        ratings = EdgeChanges._make(
            np.concatenate([self.ratings[index], later.ratings[index]]) for index in range(len(NO_CHANGES))
        )
        return FeedbackChanges(ratings, np.concatenate([self.affected_users, later.affected_users]))


class FeedbackStore:
    """Derives one effective rating per (account, item), which is all that the models read.

    Until the first interaction or alias, the effective tables are the explicit tables, so they cost nothing.

    Args:
        user_count: The number of users.
        item_count: The number of items.
        settings: The rating scale and the interaction weights.
        snapshot: The initial events, if any.

    Attributes:
        explicit_ratings: The newest rating of each (user, item), under the id that sent it.
        explicit_seen: The same for seen flags.
        interactions: The interactions, under the id that sent them.
        interaction_types: The names of the type codes in `interactions`.
        implied_values: The ratings that those types can imply, dislikes aside.
        aliases: Maps ids to accounts.
        ratings: The effective ratings, explicit or implied by interactions.
        seen: The effective seen flags.
        impression_counts: By item, the number of impression triples.
        triple_counts: By user, the number of interaction triples. It may lack the rows of the last users.
    """

    def __init__(
        self, user_count: int, item_count: int, settings: FeedbackSettings, snapshot: StateSnapshot | None = None
    ) -> None:
        self._settings, self._user_count, self._item_count = settings, user_count, item_count
        self.ratings = self.explicit_ratings = EdgeTable(
            user_count, item_count, snapshot.ratings if snapshot else NO_EDGES
        )
        self.seen = self.explicit_seen = EdgeTable(user_count, item_count, snapshot.seen if snapshot else NO_EDGES)
        self.interactions, self.aliases = InteractionTable(), AliasTable()
        self.interaction_types = Vocabulary(snapshot.interaction_types if snapshot else ())
        self._encode_type_weights()
        self.impression_counts: IndexArray = NO_INDICES
        self.triple_counts: IndexArray = NO_INDICES
        self.reserve(user_count, item_count)
        if snapshot:
            self.aliases.update_accounts(self.aliases.claims.apply(snapshot.aliases).target, snapshot.erased_at)
            self._count_triples(self.interactions.apply(snapshot.interactions))
        interactions = self._select_feedback(self.interactions.rows)
        if settings.repeatable_types or len(interactions.ts) or len(self.aliases.claims):
            self.ratings, self.seen = EdgeTable(user_count, item_count), EdgeTable(user_count, item_count)
            senders, items = _merge_pairs(self.explicit_ratings.columns, self.explicit_seen.columns, interactions)
            self._resolve(self.aliases.get_accounts(senders), items)

    @property
    def has_interactions(self) -> bool:
        """Whether the stream has ever had an interaction."""
        return len(self.interaction_types) > 0

    @property
    def exclusion_tables(self) -> tuple[EdgeTable, EdgeTable]:
        """The tables whose edges rule an item out of a user's list."""
        return self.seen if self._settings.repeatable_types else self.ratings, self.seen

    def reserve(self, user_count: int, item_count: int) -> None:
        """Allow events on that many users and items."""
        self._user_count, self._item_count = user_count, item_count
        for table in (self.explicit_ratings, self.explicit_seen, self.ratings, self.seen):
            table.reserve(user_count, item_count)
        self.interactions.reserve(user_count)
        self.aliases.reserve(user_count)
        self.impression_counts = ensure_capacity(self.impression_counts, item_count)

    def encode_types(self, names: Sequence[str]) -> np.ndarray:
        """Return the uint8 code of each interaction type in `names`.

        Raises:
            ValueError: The store would have more than `TYPE_CAPACITY` types.
        """
        if isinstance(names, DictionaryIdColumn):  # its dictionary may include types that no row has
            used_codes, type_codes = np.flatnonzero(np.bincount(names.codes)), np.zeros(len(names.names), np.uint8)
            type_codes[used_codes] = self.encode_types(names.names[used_codes].tolist())
            return type_codes[names.codes]
        type_count, codes = len(self.interaction_types), self.interaction_types.intern(names)
        if len(self.interaction_types) > TYPE_CAPACITY:
            raise ValueError(f"at most {TYPE_CAPACITY} interaction types can be stored")
        if len(self.interaction_types) > type_count:
            self._encode_type_weights()
        return codes.astype(np.uint8)

    def apply_ratings(self, ratings: EdgeColumns, seen: EdgeColumns) -> FeedbackChanges:
        """Apply events to the explicit ratings and seen flags."""
        rating_changes, seen_changes = self.explicit_ratings.apply(ratings), self.explicit_seen.apply(seen)
        users = np.concatenate([rating_changes.source, seen_changes.source])
        if self.ratings is self.explicit_ratings:
            return FeedbackChanges(rating_changes, users)
        accounts = self.aliases.get_accounts(users)
        items = np.concatenate([rating_changes.target, seen_changes.target])
        return FeedbackChanges(self._resolve(accounts, items), accounts)

    def apply_interactions(self, events: InteractionRows, *, stores_tombstones: bool = True) -> FeedbackChanges:
        """Apply `events`, as `InteractionTable.apply` does."""
        changes = self.interactions.apply(events, stores_tombstones=stores_tombstones)
        self._count_triples(changes)
        feedback, affected_users = self._select_feedback(changes.events), self.aliases.get_accounts(changes.events.user)
        return FeedbackChanges(self._resolve(self.aliases.get_accounts(feedback.user), feedback.item), affected_users)

    def update_accounts(self, aliases: IndexArray, erased_at: TimestampArray) -> FeedbackChanges:
        """Resolve `aliases` again, as `AliasTable.update_accounts` does, and move their feedback accordingly."""
        users, previous_accounts = self.aliases.update_accounts(aliases, erased_at)
        if not len(users):
            return FeedbackChanges()
        self._separate_effective_tables()
        senders, items = _merge_pairs(*self.find_user_events(users))
        accounts = [previous_accounts[np.searchsorted(users, senders)], self.aliases.get_accounts(senders)]
        changes = self._resolve(np.concatenate(accounts), np.tile(items, 2))
        return FeedbackChanges(changes, np.concatenate([previous_accounts, self.aliases.get_accounts(users)]))

    def erase_users(self, users: IndexArray, erased_at: TimestampArray) -> FeedbackChanges:
        """Delete the events that `users` sent, up to their timestamps in `erased_at`, which is indexed by user."""
        *edge_tables, interactions = self.find_user_events(users)
        ratings, seen = (_to_tombstones(edges.take(edges.ts <= erased_at[edges.source])) for edges in edge_tables)
        interactions = interactions.take(interactions.ts <= erased_at[interactions.user])
        retractions = interactions._replace(type=interactions.type | np.uint8(TOMBSTONE_FLAG))
        changes = self.apply_ratings(ratings, seen)
        changes = changes.concatenate(self.apply_interactions(retractions, stores_tombstones=False))
        return changes.concatenate(self.update_accounts(users, erased_at))

    def has_events(self, users: IndexArray) -> BoolArray:
        """Return whether a rating, seen flag, interaction or valid alias names each of `users`."""
        has_events: BoolArray = self.explicit_ratings.by_source.degrees[users] > 0
        has_events |= self.explicit_seen.by_source.degrees[users] > 0
        if len(self.interactions):
            has_events |= self.interactions.has_user(users)
        if len(self.aliases.claims):
            has_events |= self.aliases.has_alias_relation(users)
        return has_events

    def _encode_type_weights(self) -> None:
        self.type_weights = self._settings.encode(self.interaction_types.ids)
        self.implied_values = list_implied_values(self.type_weights)

    def find_user_events(self, users: IndexArray) -> tuple[EdgeColumns, EdgeColumns, InteractionRows]:
        """Return the live ratings and seen flags of `users`, and their interactions with tombstones."""
        ratings, seen = (
            table.columns.take(table.find_rows(users)) for table in (self.explicit_ratings, self.explicit_seen)
        )
        return ratings, seen, self.interactions.find_user_rows(users)

    def _select_feedback(self, rows: InteractionRows) -> InteractionRows:
        """Return the `rows` whose type has a nonzero weight."""
        is_feedback = np.abs(self.type_weights.weights[rows.type & np.uint8(TOMBSTONE_FLAG - 1)]) > 0
        return rows if is_feedback.all() else rows.take(is_feedback)

    def _count_triples(self, changes: InteractionChanges) -> None:
        if not len(changes.triple_deltas):
            return
        self.triple_counts = ensure_capacity(self.triple_counts, self._user_count)
        np.add.at(self.triple_counts, changes.events.user, changes.triple_deltas.astype(np.int32))
        is_impression = self.type_weights.weights[changes.events.type & np.uint8(TOMBSTONE_FLAG - 1)] == 0
        deltas = changes.triple_deltas[is_impression].astype(np.int32)
        np.add.at(self.impression_counts, changes.events.item[is_impression], deltas)

    def _separate_effective_tables(self) -> None:
        """Copy the explicit tables. The originals become the effective ones, since models hold their rows."""
        if self.ratings is self.explicit_ratings:
            self.explicit_ratings = EdgeTable(self._user_count, self._item_count, self.ratings.columns)
            self.explicit_seen = EdgeTable(self._user_count, self._item_count, self.seen.columns)

    def _resolve(self, accounts: IndexArray, items: IndexArray) -> EdgeChanges:
        """Recompute the effective rating and seen flag of each (account, item)."""
        if not len(items):
            return NO_CHANGES
        self._separate_effective_tables()
        ratings, seen = (
            EdgeColumns(accounts, items, np.empty(len(items), np.float32), np.empty(len(items), np.int64))
            for _ in range(2)
        )
        raw = RawFeedback(self.explicit_ratings.view, self.explicit_seen.view, self.interactions.view)
        resolve_feedback(raw, self.type_weights, *self.aliases.get_members(accounts), ratings, seen)
        if len(self.seen) or not np.isnan(seen.value).all():
            self.seen.apply(seen, overwrite=True)
        return self.ratings.apply(ratings, overwrite=True)


def _to_tombstones(edges: EdgeColumns) -> EdgeColumns:
    return edges._replace(value=np.full_like(edges.value, np.nan))


def _merge_pairs(
    ratings: EdgeColumns, seen: EdgeColumns, interactions: InteractionRows
) -> tuple[IndexArray, IndexArray]:
    """Return the users and items of all these events in timestamp order, which adjacency lists then follow."""
    timestamps = np.concatenate([ratings.ts, seen.ts, interactions.ts])
    order = np.argsort(timestamps, kind="stable")[np.count_nonzero(timestamps == NO_TIMESTAMP) :]
    users = np.concatenate([ratings.source, seen.source, interactions.user])
    return users[order], np.concatenate([ratings.target, seen.target, interactions.item])[order]
