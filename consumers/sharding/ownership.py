"""Classifies the users of a store by their relation to a shard."""

from collections.abc import Iterable

import numpy as np

from ...models.feedback.timestamps import compute_occurrence_index
from ...models.numeric.arrays import BoolArray
from ...models.retrieval.social import MAX_FOLLOWEES, MAX_FOLLOWERS
from ...models.state.edge_columns import EdgeColumns
from ...stream.shard import Shard


def find_owned_users(shard: Shard, user_ids: Iterable[str | None]) -> BoolArray:
    """Return whether `shard` owns each of `user_ids`. A masked id has no owner, since every shard has its erasure."""
    return np.fromiter((user_id is not None and shard.owns_user(user_id) for user_id in user_ids), np.bool_)


def find_friends(links: EdgeColumns, is_selected: BoolArray) -> BoolArray:
    """Return a mask of the followees and followers that retrieval reads for the users in the mask `is_selected`."""
    is_friend, links = np.zeros(len(is_selected), np.bool_), links.drop_tombstones()
    for users, friends, limit in (
        (links.source, links.target, MAX_FOLLOWEES),
        (links.target, links.source, MAX_FOLLOWERS),
    ):
        rows = np.flatnonzero(is_selected[users])[::-1]
        is_friend[friends[rows[compute_occurrence_index(users[rows]) < limit]]] = True
    return is_friend
