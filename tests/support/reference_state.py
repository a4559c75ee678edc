"""Hypothesis strategies for events, helpers that apply events to a model, and a naive reference for the store."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from thawrec.models.model import Model
from thawrec.models.settings import ModelSettings

SCALE = (1.0, 5.0)
SEEN, DELETED = "seen", "deleted"


class RatingEvent(NamedTuple):
    user: str
    item: str
    value: float | str
    ts: int = 0


class InteractionEvent(NamedTuple):
    user: str
    item: str
    type: str = "click"
    deleted: bool = False
    ts: int = 0


class AliasEvent(NamedTuple):
    user: str
    alias: str
    ts: int = 0


class LinkEvent(NamedTuple):
    user: str
    friend: str
    weight: float | str = 1.0
    mutual: bool = True
    ts: int = 0


class UserEvent(NamedTuple):
    user: str
    fields: dict | None
    ts: int = 0


class ItemEvent(NamedTuple):
    item: str
    fields: dict | None
    ts: int = 0


user_ids = st.sampled_from("abcdef")
_item_ids = st.sampled_from([f"i{index}" for index in range(8)])
_timestamps = st.integers(0, 12).map(lambda seconds: seconds * 1000)
category_paths = st.lists(st.lists(st.sampled_from("XYZ"), min_size=1, max_size=3), max_size=2)
_rating_values = st.sampled_from([1.0, 2.0, 3.0, 4.0, 4.5, 5.0, 5.0, SEEN, DELETED])
_link_weights = st.sampled_from([1.0, 1.0, 0.5, DELETED])
user_fields = st.fixed_dictionaries(
    {},
    optional={
        "attributes": st.dictionaries(st.sampled_from(["age", "town"]), st.sampled_from("pq"), min_size=1),
        "interests": category_paths,
        "perception": st.lists(st.sampled_from([-1.0, 0.0, 0.5, 1.0]), min_size=2, max_size=2),
    },
)
_item_fields = st.fixed_dictionaries({"categories": category_paths})

rating_events = st.builds(RatingEvent, user_ids, _item_ids, _rating_values, _timestamps)
link_events = st.builds(LinkEvent, user_ids, user_ids, _link_weights, st.booleans(), _timestamps).filter(
    lambda link: link.user != link.friend
)
_user_events = st.builds(UserEvent, user_ids, st.one_of(user_fields, user_fields, st.none()), _timestamps)
item_events = st.builds(ItemEvent, _item_ids, _item_fields | st.none(), _timestamps)
_event_strategies = st.sampled_from([rating_events] * 6 + [link_events] * 2 + [_user_events, item_events])
batches = st.lists(
    _event_strategies.flatmap(lambda events: st.lists(events, min_size=1, max_size=8)), min_size=1, max_size=12
)


def make_model(**settings):
    return Model(ModelSettings(**settings), SCALE)


def apply_events(model, events, *recommenders):
    """Apply `events` in order. Consecutive events of the same type form one batch."""
    for event_type, batch in itertools.groupby(events, type):
        change_set = _apply_batch(model.store, event_type, *zip(*batch, strict=True))
        model.apply_changes(change_set)
        for recommender in recommenders:
            recommender.apply_changes(change_set)


def rebuild_clusters(model, *recommenders):
    model.clustering.finish_rebuild(model.clustering.prepare_rebuild()())
    for recommender in recommenders:
        recommender.on_clusters_updated()


def _apply_batch(store, event_type, *columns):
    if event_type in (UserEvent, ItemEvent):
        upsert = store.upsert_users if event_type is UserEvent else store.upsert_items
        return upsert(columns[0], columns[2], columns[1])
    timestamps = np.array(columns[-1], np.int64)
    if event_type is AliasEvent:
        return store.apply_aliases(columns[0], columns[1], timestamps)
    if event_type is InteractionEvent:
        return store.apply_interactions(*columns[:3], timestamps, np.array(columns[3]))
    values = np.array([math.nan if isinstance(value, str) else value for value in columns[2]], np.float32)
    if event_type is LinkEvent:
        return store.apply_links(columns[0], columns[1], values, timestamps, np.array(columns[3]))
    is_deleted = np.array([value == DELETED for value in columns[2]])
    return store.apply_ratings(columns[0], columns[1], values, timestamps, is_deleted)


def get_live_edges(table, source_vocabulary, target_vocabulary):
    """Return the values of the live edges of `table`, by (source id, target id)."""
    return {
        (source_vocabulary.ids[source], target_vocabulary.ids[target]): float(value)
        for source, target, value, _ in zip(*table.columns.drop_tombstones(), strict=True)
    }


class ReferenceState:
    """The expected contents of a store after `events`."""

    def __init__(self, events):
        erased_at = {}
        for event in events:
            if isinstance(event, UserEvent) and event.fields is None:
                erased_at[event.user] = max(event.ts, erased_at.get(event.user, -1))
        versions = {table: {} for table in ("ratings", "seen", "links", "users", "items")}
        sequence_numbers, mentioned_users = itertools.count(), set()

        def add_version(table, key, value, ts, *users):
            mentioned_users.update(users)
            if all(ts > erased_at.get(user, -1) for user in users):
                is_deletion = value in (None, DELETED)
                versions[table].setdefault(key, []).append((ts, is_deletion, next(sequence_numbers), value))

        for event in events:
            match event:
                case RatingEvent(user, item, value, ts):
                    if value != SEEN:
                        add_version("ratings", (user, item), value, ts, user)
                    if value in (SEEN, DELETED):
                        add_version("seen", (user, item), 1.0 if value == SEEN else value, ts, user)
                case LinkEvent(user, friend, weight, mutual, ts):
                    for pair in [(user, friend), (friend, user)][: 1 + mutual]:
                        add_version("links", pair, weight, ts, user, friend)
                case UserEvent(user, fields, ts):
                    add_version("users", user, fields, ts, user)
                case ItemEvent(item, fields, ts):
                    add_version("items", item, fields, ts)
        self.ratings, self.seen, self.links, self.users, self.items = (
            {key: newest[3] for key, history in table.items() if not (newest := max(history))[1]}
            for table in versions.values()
        )
        active_users = {user for user, _ in [*self.ratings, *self.seen]} | set(itertools.chain(*self.links, self.users))
        self.known_users = (mentioned_users - set(erased_at)) | active_users
        self.available_items = {item for _, item in self.ratings if item not in versions["items"]} | set(self.items)
