"""The value of `thawrec:summary:<id>`: a user's feedback, for the shards that store their friends or aliases.

Every shard reads every event, so it needs a summary only for what it pruned before the link or the alias existed.
Each element of `items` is [item id, value, timestamp in milliseconds]. The value is a rating, an interaction type, or
null for a seen flag. `complete` is true for a user with an alias claim, whose summary also has older events.
"""

from collections.abc import Mapping
from operator import itemgetter

import numpy as np
from pydantic import BaseModel

from ...models.feedback.timestamps import compute_occurrence_index
from ...models.numeric.arrays import BoolArray, IndexArray
from ...models.state.interaction_table import TOMBSTONE_FLAG
from ...models.state.store import StateStore
from ...stream.events.batch import EventBatch, InteractionColumns, RatingColumns
from .pruning import FRIEND_HISTORY_LENGTH

MAX_COMPLETE_LENGTH = 10_000
"""Bounds the size of a value, and the time to write it."""


class Summary(BaseModel):
    items: list[tuple[str, float | str | None, int]]
    complete: bool


def has_claim(store: StateStore, users: IndexArray) -> BoolArray:
    """Return whether each of `users` has named an alias, or was named as one."""
    claims = store.feedback.aliases.claims
    return (claims.by_source.degrees[users] > 0) | (claims.by_target.degrees[users] > 0)


def has_summary(store: StateStore, users: IndexArray) -> BoolArray:
    """Return whether each of `users` has a link or an alias claim."""
    links = store.links
    return has_claim(store, users) | (links.by_source.degrees[users] > 0) | (links.by_target.degrees[users] > 0)


def create_summaries(store: StateStore, users: IndexArray) -> list[Summary]:
    """Return the summary of each of the distinct `users`."""
    ratings, seen, interactions = store.feedback.find_user_events(users)
    interactions = interactions.take(interactions.type < TOMBSTONE_FLAG)
    type_names = np.array(store.feedback.interaction_types.ids, object)
    values = np.concatenate([ratings.value.astype(object), np.full(len(seen.ts), None), type_names[interactions.type]])
    has_weight = np.abs(store.feedback.type_weights.weights[interactions.type]) > 0
    is_feedback = np.concatenate([np.ones(len(ratings.ts), np.bool_), np.zeros(len(seen.ts), np.bool_), has_weight])
    senders, items, timestamps = (
        np.concatenate([table[column] for table in (ratings, seen, interactions)]) for column in (0, 1, 3)
    )
    sorter, is_complete = np.argsort(users), has_claim(store, users)
    positions = sorter[np.searchsorted(users, senders, sorter=sorter)].astype(np.int32)
    rows = np.flatnonzero(is_feedback | is_complete[positions])
    rows = rows[np.lexsort((timestamps[rows], is_feedback[rows]))[::-1]]
    limits = np.where(is_complete, MAX_COMPLETE_LENGTH, FRIEND_HISTORY_LENGTH)
    rows = rows[compute_occurrence_index(positions[rows]) < limits[positions[rows]]]

    summaries = [Summary.model_construct(items=[], complete=complete) for complete in is_complete.tolist()]
    columns = (column[rows].tolist() for column in (positions, items, values, timestamps))
    for position, item, value, ts in zip(*columns, strict=True):
        summaries[position].items.append((str(store.items.ids[item]), value, ts))
    return summaries


def to_event_batch(summaries: Mapping[str, Summary]) -> EventBatch:
    """Return the events of `summaries`, which are keyed by user id, in timestamp order."""
    rows = sorted(((user, *row) for user, summary in summaries.items() for row in summary.items), key=itemgetter(3))
    batch = EventBatch()
    if rating_rows := [row for row in rows if not isinstance(row[2], str)]:
        users, items, values, timestamps = map(list, zip(*rating_rows, strict=True))
        is_deleted = np.zeros(len(users), np.bool_)
        batch.ratings = RatingColumns(users, items, np.array(values, np.float32), np.array(timestamps), is_deleted)
    if interaction_rows := [row for row in rows if isinstance(row[2], str)]:
        users, items, types, timestamps = map(list, zip(*interaction_rows, strict=True))
        is_deleted = np.zeros(len(users), np.bool_)
        batch.interactions = InteractionColumns(users, items, types, np.array(timestamps), is_deleted)
    return batch
