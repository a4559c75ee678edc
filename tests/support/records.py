"""Factories for Kafka records, and conversion of batches to tuples."""

import json
import math
from typing import NamedTuple

RECORD_TIMESTAMP_MS = 1_750_000_000_123


class Record(NamedTuple):
    value: bytes | None
    key: bytes | None = None
    timestamp: int = RECORD_TIMESTAMP_MS
    topic: str = "topic"
    partition: int = 2
    offset: int = 7
    timestamp_type: int = 1  # LogAppendTime


def encode_event(event):
    return event if isinstance(event, bytes) else json.dumps(event).encode()


def make_record(*events, **attributes):
    return Record(b"\n".join(map(encode_event, events)), **attributes)


def get_rating_rows(batch):
    """Return (user, item, rating or "seen" or "deleted", ts) for each rating event."""
    if not (ratings := batch.ratings):
        return []
    values = [
        "deleted" if is_deleted else "seen" if math.isnan(value) else value
        for value, is_deleted in zip(ratings.value.tolist(), ratings.deleted, strict=True)
    ]
    return list(zip(ratings.user, ratings.item, values, ratings.ts.tolist(), strict=True))


def get_link_rows(batch):
    """Return (user, friend, weight or "deleted", mutual, ts) for each link."""
    if not (links := batch.links):
        return []
    weights = ["deleted" if math.isnan(weight) else weight for weight in links.weight.tolist()]
    return list(zip(links.user, links.friend, weights, links.mutual.tolist(), links.ts.tolist(), strict=True))


def get_interaction_rows(batch):
    """Return (user, item, type, ts, deleted) for each interaction."""
    if not (events := batch.interactions):
        return []
    return list(zip(events.user, events.item, events.type, events.ts.tolist(), events.deleted.tolist(), strict=True))


def get_alias_rows(batch):
    """Return (user, alias, ts) for each alias."""
    return (
        list(zip(aliases.user, aliases.alias, aliases.ts.tolist(), strict=True)) if (aliases := batch.aliases) else []
    )
