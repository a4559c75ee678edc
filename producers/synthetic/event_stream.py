"""Replays a synthetic data set with current timestamps."""

import random
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...stream.events.batch import EventBatch
from ...stream.events.timestamps import get_time_ms
from ...stream.serialization.record_decoder import RecordDecoder
from .dataset import SCALE, SyntheticDataset

_INVALID_EVENT_FRACTION = 1 / 2000
_INVALID_EVENTS = (
    b'{"user": "u1", "item": "i1", "rating": 11}',
    b'{"user": "u1", "item": "i1", "rating": 0}',
    b'{"user": "u1", "rating": 4}',
    b'{"user": "u1", "item": "i1", "rat',
    b'{"user": "u1", "item": "i1", "rating": 4, "ts": "last week"}',
)


class _Record(NamedTuple):
    value: bytes
    timestamp: int
    timestamp_type: int = 0
    topic: str = "generated"
    partition: int = 0
    offset: int = 0
    key: None = None


def stream_synthetic_events(dataset: SyntheticDataset, batch_size: int) -> Iterator[EventBatch]:
    """Yield the catalog, then batches of `batch_size` events with the profiles of the users who joined.

    A batch is timestamped when it is yielded. Occasionally an invalid event is passed through the real decoder.
    """
    events, decoder, rng = dataset.to_event_batch(), RecordDecoder(SCALE), random.Random(0)
    pending_profiles = deque(events.users)
    yield EventBatch(items=events.items)
    for batch in EventBatch(events.ratings, events.links, interactions=dataset.generate_interactions()).iter_chunks(
        batch_size
    ):
        edge_columns, now = batch.get_timed_columns().values(), get_time_ms()
        last_ts = max(columns.ts[-1] for columns in edge_columns)
        batch.users = profiles = []
        while pending_profiles and pending_profiles[0].ts <= last_ts:
            profiles.append(pending_profiles.popleft()._replace(ts=now))
        for columns in edge_columns:
            columns.ts = np.full_like(columns.ts, now)
        if rng.random() < batch_size * _INVALID_EVENT_FRACTION:
            record = _Record(rng.choice(_INVALID_EVENTS), now)
            batch.rejected_events = decoder.decode({"ratings": [record]}).rejected_events
        yield batch
