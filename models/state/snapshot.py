"""An immutable copy of the store, and its checkpoint keys."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from ..numeric.arrays import (
    NO_TIMESTAMP,
    BoolArray,
    StateDict,
    TimestampArray,
    decode_json_array,
    encode_json_array,
    get_substate,
)
from ..numeric.index_mapping import IndexMapping
from .edge_columns import NO_EDGES, EdgeColumns
from .erasure import is_after_erasure
from .hashed_retractions import INTERACTIONS, LINKS, RATINGS, HashedRetractions, derive_retraction_key, hash_retraction
from .interaction_table import NO_INTERACTIONS, TOMBSTONE_FLAG, InteractionRows
from .latest_values import TimedValues, reindex_values
from .profile_table import ProfileSnapshot
from .string_list import StringSequence, encode_string_list
from .vocabulary import hash_id

_EDGE_COLUMN_KEYS = ("source", "target", "value", "ts")
"""The checkpoint keys of the fields of `EdgeColumns`, in order."""
_INTERACTION_COLUMN_KEYS = ("user", "item", "type", "ts")
NEVER_SEEN = 1 << 42
"""Greater than the timestamp of any event."""


class StateSnapshot(NamedTuple):
    """The contents of a `StateStore` at one time, including tombstones. Any thread may read it."""

    users: StringSequence
    erased_id_hashes: dict[str, int]
    erased_at: TimestampArray
    items: StringSequence
    ratings: EdgeColumns
    seen: EdgeColumns
    links: EdgeColumns
    user_profiles: ProfileSnapshot
    item_profiles: ProfileSnapshot
    interactions: InteractionRows = NO_INTERACTIONS
    interaction_types: Sequence[str | None] = ()  # the names of the codes in `interactions.type`
    aliases: EdgeColumns = NO_EDGES  # from a user to each alias that they named
    user_filters: TimedValues[tuple[str, ...]] = {}  # noqa: RUF012
    out_of_stock: TimedValues[bool] = {}  # noqa: RUF012
    item_first_seen_at: TimestampArray | None = None  # if None, it is derived from the other fields
    hashed_retractions: HashedRetractions = {}  # noqa: RUF012
    retraction_keys: dict[str, str] = {}  # noqa: RUF012  # of masked users, by id hash; never stored
    pruned_counts: np.ndarray | None = None  # see `StateStore`

    def select_users(self, is_selected: BoolArray) -> StateSnapshot:
        """Return the data of the users in the mask `is_selected`, reindexed in order so that a model of it is small."""
        users, new_indices = IndexMapping.from_mask(is_selected)
        links, aliases = (
            edges.take(is_selected[edges.source] & is_selected[edges.target]) for edges in (self.links, self.aliases)
        )
        interactions = self.interactions.take(is_selected[self.interactions.user])
        ratings, seen = (edges.take(is_selected[edges.source]) for edges in (self.ratings, self.seen))
        return self._replace(
            users=[self.users[user] for user in users.tolist()],
            erased_id_hashes={
                digest: int(new_indices[user]) for digest, user in self.erased_id_hashes.items() if is_selected[user]
            },
            erased_at=self.erased_at[users],
            ratings=ratings._replace(source=new_indices[ratings.source]),
            seen=seen._replace(source=new_indices[seen.source]),
            links=links._replace(source=new_indices[links.source], target=new_indices[links.target]),
            user_profiles=self.user_profiles.take(users),
            interactions=interactions._replace(user=new_indices[interactions.user]),
            aliases=aliases._replace(source=new_indices[aliases.source], target=new_indices[aliases.target]),
            user_filters=reindex_values(self.user_filters, new_indices),
        )

    def select_items(self, is_selected: BoolArray) -> StateSnapshot:
        """Return the snapshot with only the items in the mask `is_selected`, reindexed. No row may name another."""
        items, new_indices = mapping = IndexMapping.from_mask(is_selected)
        return self._replace(
            items=[self.items[item] for item in items.tolist()],
            ratings=self.ratings._replace(target=new_indices[self.ratings.target]),
            seen=self.seen._replace(target=new_indices[self.seen.target]),
            item_profiles=self.item_profiles.take(items),
            interactions=self.interactions._replace(item=new_indices[self.interactions.item]),
            out_of_stock=reindex_values(self.out_of_stock, new_indices),
            item_first_seen_at=self.get_first_seen_times()[items],
            pruned_counts=None if self.pruned_counts is None else mapping.take_rows(self.pruned_counts),
        )

    def get_first_seen_times(self) -> TimestampArray:
        """Return the timestamp of each item's oldest event, or `NEVER_SEEN`."""
        if self.item_first_seen_at is not None:
            return self.item_first_seen_at
        timestamps = np.where(self.item_profiles.ts == NO_TIMESTAMP, NEVER_SEEN, self.item_profiles.ts)
        np.minimum.at(timestamps, self.ratings.target, self.ratings.ts)
        return timestamps

    def drop_erased_rows(self) -> StateSnapshot:
        """Return the snapshot without the tombstones of erased users, as a checkpoint stores it."""
        if (self.erased_at == NO_TIMESTAMP).all():
            return self
        edge_rows, interactions = self._exclude_erased_rows()
        return self._replace(
            ratings=self.ratings.take(edge_rows["ratings"]),
            seen=self.seen.take(edge_rows["seen"]),
            links=self.links.take(edge_rows["links"]),
            interactions=interactions,
            hashed_retractions=self._hash_retractions(),
        )

    def get_erasures(self) -> dict[str, int]:
        """Return the timestamp of each user's newest erasure by the hash of their id, even if they signed up again."""
        erased_users = np.flatnonzero(self.erased_at != NO_TIMESTAMP).tolist()
        users_by_hash = {hash_id(user_id): user for user in erased_users if (user_id := self.users[user]) is not None}
        return {id_hash: int(self.erased_at[user]) for id_hash, user in (users_by_hash | self.erased_id_hashes).items()}

    def iter_arrays(self) -> Iterator[tuple[str, np.ndarray]]:
        """Yield (checkpoint key, array), building one array at a time.

        Erased users' tombstones are omitted or hashed. The item ids to which nothing else refers are omitted.
        """
        edge_rows: dict[str, BoolArray | slice] = dict.fromkeys(("ratings", "seen", "links"), slice(None))
        interactions, item_ids = self.interactions, self.items
        if (self.erased_at != NO_TIMESTAMP).any():
            edge_rows, interactions = self._exclude_erased_rows()
            is_referenced = self.item_profiles.ts != NO_TIMESTAMP
            for items in self.ratings.target[edge_rows["ratings"]], self.seen.target[edge_rows["seen"]]:
                is_referenced[items] = True
            is_referenced[interactions.item] = is_referenced[list(self.out_of_stock)] = True
            item_ids = list(self.items)
            for item in np.flatnonzero(~is_referenced).tolist():
                item_ids[item] = None
        users_json, items_json = (orjson.Fragment(encode_string_list(ids).tobytes()) for ids in (self.users, item_ids))
        yield "ids", encode_json_array({"users": users_json, "masked": self.erased_id_hashes, "items": items_json})
        yield "erased_at", self.erased_at
        for prefix, edges in ("ratings", self.ratings), ("seen", self.seen), ("links", self.links):
            columns: tuple[np.ndarray, ...] = (edges.source, edges.target, edges.value, edges.ts)
            for key, column in zip(_EDGE_COLUMN_KEYS, columns, strict=True):
                yield f"{prefix}.{key}", column[edge_rows[prefix]]
        # An erased user's aliases are kept, as hashes, so that a late erasure or alias event gives the same state.
        yield from zip((f"aliases.{key}" for key in _EDGE_COLUMN_KEYS), self.aliases, strict=True)
        yield from zip((f"interactions.{key}" for key in _INTERACTION_COLUMN_KEYS), interactions, strict=True)
        yield "interaction_types", encode_json_array(self.interaction_types)
        yield "user_filters", encode_json_array(list(self.user_filters.items()))
        yield "out_of_stock", encode_json_array(list(self.out_of_stock.items()))
        yield "hashed_retractions", encode_json_array(self._hash_retractions())
        yield "item_first_seen_at", self.get_first_seen_times()
        if self.pruned_counts is not None:
            yield "pruned_counts", self.pruned_counts
        for prefix, profiles in ("user_profiles", self.user_profiles), ("item_profiles", self.item_profiles):
            for key, array in profiles.get_state().items():
                yield f"{prefix}.{key}", array

    @classmethod
    def from_state(cls, state: StateDict) -> StateSnapshot:
        """Invert `iter_arrays`."""

        def read_edges(prefix: str) -> EdgeColumns:
            return EdgeColumns._make(state[f"{prefix}.{key}"] for key in _EDGE_COLUMN_KEYS)

        ids = decode_json_array(state["ids"])
        snapshot = cls(
            users=ids["users"],
            erased_id_hashes=ids["masked"],
            erased_at=state["erased_at"],
            items=ids["items"],
            ratings=read_edges("ratings"),
            seen=read_edges("seen"),
            links=read_edges("links"),
            user_profiles=ProfileSnapshot.from_state(get_substate(state, "user_profiles")),
            item_profiles=ProfileSnapshot.from_state(get_substate(state, "item_profiles")),
        )
        if "interaction_types" not in state:  # formats 1 to 3
            return snapshot
        return snapshot._replace(
            interactions=InteractionRows._make(state[f"interactions.{key}"] for key in _INTERACTION_COLUMN_KEYS),
            interaction_types=decode_json_array(state["interaction_types"]),
            aliases=read_edges("aliases"),
            user_filters={user: (ts, tuple(terms)) for user, (ts, terms) in decode_json_array(state["user_filters"])},
            out_of_stock={item: (ts, value) for item, (ts, value) in decode_json_array(state["out_of_stock"])},
            item_first_seen_at=state["item_first_seen_at"],
            hashed_retractions=decode_json_array(state["hashed_retractions"]),
            pruned_counts=state.get("pruned_counts"),
        )

    def _exclude_erased_rows(self) -> tuple[dict[str, BoolArray | slice], InteractionRows]:
        """Return a mask of the rows to store for each edge table, and the interactions to store.

        A masked user has only tombstones. One that is dated after the erasure would still reveal an item or a friend.
        """
        erased_at = self.erased_at.copy()
        erased_at[list(self.erased_id_hashes.values())] = np.iinfo(np.int64).max
        edge_rows: dict[str, BoolArray | slice] = {
            "ratings": is_after_erasure(self.ratings, erased_at),
            "seen": is_after_erasure(self.seen, erased_at),
            "links": is_after_erasure(self.links, erased_at, are_links=True),
        }
        return edge_rows, self.interactions.take(self.interactions.ts > erased_at[self.interactions.user])

    def _hash_retractions(self) -> HashedRetractions:
        """Return `hashed_retractions`, extended by the tombstones of masked users that no erasure covers."""
        keys = {
            user: key for id_hash, user in self.erased_id_hashes.items() if (key := self.retraction_keys.get(id_hash))
        }
        if not keys:
            return self.hashed_retractions
        is_masked = np.zeros(len(self.users), np.bool_)
        is_masked[list(keys)] = True
        retractions = {table: dict(entries) for table, entries in self.hashed_retractions.items()}

        def get_key(user: int) -> str:
            return keys.get(user) or derive_retraction_key(str(self.users[user]))

        def add_retraction(table: str, ts: int, user: int, *targets: str | None) -> None:
            entries, digest = retractions.setdefault(table, {}), hash_retraction(get_key(user), *map(str, targets))
            entries[digest] = max(ts, entries.get(digest, ts))

        ratings = self.ratings.take(is_masked[self.ratings.source])  # a seen flag has the same tombstone
        for user, item, _, ts in _iter_rows(ratings.take(is_after_erasure(ratings, self.erased_at))):
            add_retraction(RATINGS, ts, user, self.items[item])
        rows = self.interactions.take(is_masked[self.interactions.user])
        for user, item, code, ts in _iter_rows(rows.take(rows.ts > self.erased_at[rows.user])):
            add_retraction(INTERACTIONS, ts, user, self.items[item], self.interaction_types[code & ~TOMBSTONE_FLAG])
        links = self.links.take(is_masked[self.links.source] | is_masked[self.links.target])
        for user, friend, _, ts in _iter_rows(links.take(is_after_erasure(links, self.erased_at, are_links=True))):
            add_retraction(LINKS, ts, user, get_key(friend))
        return retractions


def _iter_rows(columns: Sequence[np.ndarray]) -> Iterator[tuple[Any, ...]]:
    return zip(*(column.tolist() for column in columns), strict=True)
