"""Builds batches and engines from the events of `reference_state`."""

import itertools
import math

import numpy as np

from tests.support.reference_state import (
    DELETED,
    SCALE,
    AliasEvent,
    InteractionEvent,
    ItemEvent,
    LinkEvent,
    RatingEvent,
    UserEvent,
)
from thawrec.consumers.processing.engine import RecommenderEngine
from thawrec.models.settings import ModelSettings
from thawrec.stream.events.batch import (
    AliasColumns,
    EventBatch,
    InteractionColumns,
    LinkColumns,
    ProfileEvent,
    RatingColumns,
)


def make_batch(events):
    def get_columns(event_class):
        return [
            list(column) for column in zip(*(event for event in events if isinstance(event, event_class)), strict=True)
        ]

    def to_float_array(values):
        return np.array([math.nan if isinstance(value, str) else value for value in values], np.float32)

    batch = EventBatch()
    if ratings := get_columns(RatingEvent):
        is_deleted = np.array([value == DELETED for value in ratings[2]])
        batch.ratings = RatingColumns(
            ratings[0], ratings[1], to_float_array(ratings[2]), np.array(ratings[3], np.int64), is_deleted
        )
    if links := get_columns(LinkEvent):
        batch.links = LinkColumns(
            links[0], links[1], to_float_array(links[2]), np.array(links[4], np.int64), np.array(links[3])
        )
    if interactions := get_columns(InteractionEvent):
        timestamps, is_deleted = np.array(interactions[4], np.int64), np.array(interactions[3])
        batch.interactions = InteractionColumns(*interactions[:3], timestamps, is_deleted)
    if aliases := get_columns(AliasEvent):
        batch.aliases = AliasColumns(aliases[0], aliases[1], np.array(aliases[2], np.int64))
    for profiles, event_class in ((batch.users, UserEvent), (batch.items, ItemEvent)):
        profiles += [
            ProfileEvent(event[0], event.ts, event.fields) for event in events if isinstance(event, event_class)
        ]
    return batch


def make_rating_grid(user_count=30, item_count=40):
    """Return each user's ratings of one third of the items."""
    pairs = itertools.product(range(user_count), range(item_count))
    return [RatingEvent(f"u{u}", f"i{i}", 1.0 + (u * i) % 5, 1000 * (u + i)) for u, i in pairs if (u + i) % 3 == 0]


def make_engine(events=(), **settings):
    engine = RecommenderEngine(ModelSettings(**{"strategy": "tosocial"} | settings), SCALE)
    engine.process_batch(make_batch(events))
    return engine
