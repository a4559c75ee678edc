"""Reads everything that the engine stores about one user."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from ...models.numeric.arrays import NO_INDICES, NO_TIMESTAMP, IndexArray
from ...models.state.edge_columns import EdgeColumns
from ...models.state.interaction_table import TOMBSTONE_FLAG
from ...models.state.vocabulary import hash_id
from ..processing.engine import RecommenderEngine
from ..publishing.serialization import get_item_title

type JsonObject = dict[str, Any]


class UserInspector:
    """Builds parts of the output of `thawrec inspect --json`, and changes nothing in `engine`.

    Timestamps are epoch seconds, and 0 for an event without one.

    Args:
        engine: The state to read.
        user_id: The user, who may be unknown or erased.
        max_row_count: The limit on each table of events, which keeps the newest. If None, there is none.
    """

    def __init__(self, engine: RecommenderEngine, user_id: str, max_row_count: int | None = None) -> None:
        self._engine, self._store, self._user_id = engine, engine.store, user_id
        self._max_row_count = max_row_count
        self._user = int(self._store.users.find_indices([user_id])[0])
        self._cluster_labels = engine.model.clustering.clusters.labels

    def get_user_data(self) -> JsonObject:
        """Return everything that is stored about the user. Deleted ratings and links have the value None.

        The feedback of an account includes that of its aliases, and `sent_by` is the id in each event. `row_counts` has
        the length of each table before `max_row_count` applies.
        """
        store, feedback, user = self._store, self._store.feedback, self._user
        header = {"known": user >= 0, "erased_at": self._get_erasure_time()}
        if user < 0:
            return header
        users = np.array([user], np.int32)
        account = int(feedback.aliases.get_accounts(users)[0])
        senders = feedback.aliases.get_members(users)[1] if account == user else users
        links, profile = store.links.columns, store.user_profiles.get(user)
        tables = {
            "ratings": _select_sources(feedback.explicit_ratings.columns, senders),
            "seen": _select_sources(feedback.explicit_seen.columns, senders).drop_tombstones(),
            "follows": _select_sources(links, users),
            "followers": links.take(np.flatnonzero(links.target == user)),
        }
        rows = {name: _list_newest_first(edges, self._max_row_count) for name, edges in tables.items()}
        interaction_count, interactions = self._list_interactions(senders)
        return header | {
            "cold": bool(self._engine.model.is_cold(users)[0]),
            "profile": None if profile is None else profile | {"ts": int(store.user_profiles.ts[user]) / 1000},
            "filter": self._describe_filter(),
            "ratings": [
                self._describe_feedback(sender, item, timestamp, rating=value)
                for sender, item, value, timestamp in rows["ratings"]
            ],
            "seen": [self._describe_feedback(sender, item, timestamp) for sender, item, _, timestamp in rows["seen"]],
            "interactions": interactions,
            "alias_of": None if account == user else store.users.ids[account],
            "aliases": self._list_aliases(senders, account),
            "follows": [self._describe_link(followee, weight, ts) for _, followee, weight, ts in rows["follows"]],
            "followers": [self._describe_link(follower, weight, ts) for follower, _, weight, ts in rows["followers"]],
            "row_counts": {name: len(edges.ts) for name, edges in tables.items()} | {"interactions": interaction_count},
            "cluster": self._get_cluster_number(user),
            "factors": [round(value, 4) for value in self._engine.model.factors.current.user[user].tolist()],
        }

    def count_likes(self, item_ids: Sequence[str]) -> list[JsonObject]:
        """For each of `item_ids`, return the followees who liked it, and its likes overall and in the cluster."""
        store, user = self._store, self._user
        followees = store.links.by_source.get_entries(user)["neighbor"] if user >= 0 else NO_INDICES
        cluster, evidence = self._cluster_labels[user] if user >= 0 else -1, []
        for item in store.items.find_indices(item_ids).tolist():
            users = NO_INDICES
            if item >= 0:
                ratings = store.ratings.by_target.get_entries(item)
                users = ratings["neighbor"][ratings["value"] >= np.float64(self._engine.model.positive_threshold)]
            friends = users[np.isin(users, followees)][: self._max_row_count]
            evidence.append(
                {
                    "title": get_item_title(self._engine, item) if item >= 0 else None,
                    "likes": len(users),
                    "liked_by_friends": [store.users.ids[friend] for friend in friends.tolist()],
                    "likes_in_cluster": int((self._cluster_labels[users] == cluster).sum()) if cluster >= 0 else None,
                }
            )
        return evidence

    def _get_erasure_time(self) -> float | None:
        store = self._store
        user = self._user if self._user >= 0 else store.users.erased_id_hashes.get(hash_id(self._user_id))
        return None if user is None or store.erased_at[user] == NO_TIMESTAMP else int(store.erased_at[user]) / 1000

    def _describe_filter(self) -> JsonObject | None:
        """Return the user's own stored filter. One that was removed has no terms."""
        filters = self._store.user_filters
        if (terms := filters.get(self._user)) is None:
            return None
        users, timestamps = filters.get_timestamps()
        return {"terms": list(terms), "ts": timestamps[users == self._user].item() / 1000}

    def _list_interactions(self, senders: IndexArray) -> tuple[int, list[JsonObject]]:
        """Return the number of stored occasions and retractions, and the newest of them."""
        feedback = self._store.feedback
        rows, type_names = feedback.interactions.find_user_rows(senders), feedback.interaction_types.ids
        newest_rows = rows.take(np.argsort(-rows.ts, kind="stable")[: self._max_row_count])
        return len(rows.ts), [
            self._describe_feedback(
                sender, item, ts / 1000, type=type_names[code & ~TOMBSTONE_FLAG], deleted=code >= TOMBSTONE_FLAG
            )
            for sender, item, code, ts in zip(*(column.tolist() for column in newest_rows), strict=True)
        ]

    def _list_aliases(self, senders: IndexArray, account: int) -> list[JsonObject]:
        """Return the aliases that `senders` named, and whether each one's feedback now counts for `account`."""
        aliases, user_ids = self._store.feedback.aliases, self._store.users.ids
        return [
            {
                "alias": user_ids[alias],
                "merged": bool(aliases.get_accounts(np.array([alias]))[0] == account),
                "ts": timestamp,
            }
            for _, alias, _, timestamp in _list_newest_first(_select_sources(aliases.claims.columns, senders), None)
            if user_ids[alias] is not None  # an erased alias
        ]

    def _describe_feedback(self, sender: int, item: int, timestamp: float, **fields: object) -> JsonObject:
        item_fields = {"item": self._store.items.ids[item], "title": get_item_title(self._engine, item)}
        return item_fields | fields | {"ts": timestamp, "sent_by": self._store.users.ids[sender]}

    def _describe_link(self, other_user: int, weight: float | None, timestamp: float) -> JsonObject:
        cluster_number = self._get_cluster_number(other_user)
        return {"user": self._store.users.ids[other_user], "weight": weight, "cluster": cluster_number, "ts": timestamp}

    def _get_cluster_number(self, user: int) -> int | None:
        """Return the cluster of `user`, numbered from 1 as on the dashboard."""
        return int(self._cluster_labels[user]) + 1 or None


def _select_sources(edges: EdgeColumns, sources: IndexArray) -> EdgeColumns:
    """Scan the rows, since the adjacency lists omit tombstones. For few `sources`, "sort" compares with each one."""
    return edges.take(np.flatnonzero(np.isin(edges.source, sources, kind="sort")))


def _list_newest_first(edges: EdgeColumns, max_count: int | None) -> list[tuple[int, int, float | None, float]]:
    """Return the source, target, value and epoch seconds of the newest edges. A tombstone has the value None."""
    edges = edges.take(np.argsort(-edges.ts, kind="stable")[:max_count])
    values = orjson.loads(orjson.dumps(edges.value, option=orjson.OPT_SERIALIZE_NUMPY))  # 4.9, not 4.900000095
    return list(zip(edges.source.tolist(), edges.target.tolist(), values, (edges.ts / 1000).tolist(), strict=True))
