"""Sends an `EventBatch` to Kafka in timestamp order, as records of many events, at full speed or paced."""

import secrets
import time
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..stream.events.batch import MISSING_TIMESTAMP, EventBatch
from ..stream.kafka.clients import create_topics
from ..stream.kafka.settings import KafkaSettings
from ..stream.settings import EventType
from .bounded_producer import UNLIMITED_DELIVERY_TIMEOUT_MS, BoundedProducer
from .json_encoder import EncodedEvents, JsonEventEncoder

RECORD_BYTES = 64 << 10
_CHUNK_EVENT_COUNT = 32_768
_PACING_INTERVAL_SECONDS = 0.01
_PARTITION = 0
"""A single partition preserves the order of the events, which breaks ties between equal timestamps."""


class BatchProducer:
    """Connects on construction, so that a wrong address is reported before a large file is read."""

    def __init__(self, settings: KafkaSettings, event_types: Sequence[EventType]) -> None:
        self._producer = BoundedProducer(
            settings,
            event_types,
            compression_type="lz4",
            batch_size=512 << 10,
            linger_ms=5,
            delivery_timeout_ms=UNLIMITED_DELIVERY_TIMEOUT_MS,  # under a quota, the backlog can take hours to drain
        )
        self._settings = settings
        self._load_metadata(event_types)

    def add_event_type(self, event_type: EventType) -> None:
        """Prepare to send a type that the constructor was not given."""
        create_topics(self._settings, [self._settings.get_topic(event_type)])
        self._load_metadata([event_type])

    def send(self, batch: EventBatch, rate: float | None = None, speed: float | None = None) -> Iterator[int]:
        """Send `batch`. The iterator ends once Kafka has acknowledged every event.

        Args:
            batch: The events, with each type but profiles sorted by timestamp.
            rate: The maximum number of events per second.
            speed: If given, dated events other than profiles are paced by their timestamps, sped up by this factor.

        Yields:
            The number of events that were queued since the previous value.

        Raises:
            ThawrecError: A delivery failed, or Kafka stopped responding.
        """
        dated_item_ids = {item.id for item in batch.items if item.ts != MISSING_TIMESTAMP}
        if availability := batch.availability:
            dated_item_ids.update(availability.take(availability.ts != MISSING_TIMESTAMP).item)
        encoder = JsonEventEncoder(dated_item_ids)
        started_at, first_ts, sent_count = time.monotonic(), _get_first_timestamp(batch), 0
        for chunk in batch.iter_chunks(_CHUNK_EVENT_COUNT):
            parts = encoder.encode(chunk)
            ts = np.concatenate([part.ts for part in parts])
            due_seconds = np.zeros(len(ts))  # relative to `started_at`
            if rate:
                order = np.argsort(ts, kind="stable") if len(parts) > 1 else slice(None)
                due_seconds[order] = (sent_count + np.arange(len(ts))) / rate
            if speed and chunk.get_timed_columns():
                due_seconds = np.maximum(due_seconds, (ts - first_ts) / 1000 / speed)
            yield from self._send_when_due(parts, due_seconds, started_at)
            sent_count += len(chunk)
        self._producer.flush()

    def close(self) -> None:
        self._producer.close()

    def _load_metadata(self, event_types: Sequence[EventType]) -> None:
        """Load it before sending, since a throttled connection cannot fetch it."""
        for event_type in event_types:
            self._producer.get_partition(event_type, b"")

    def _send_when_due(
        self, parts: list[EncodedEvents], due_seconds: NDArray[np.float64], started_at: float
    ) -> Iterator[int]:
        schedules = np.split(due_seconds, np.cumsum([len(part.lines) for part in parts])[:-1])
        sent_counts = [0] * len(parts)
        while True:
            elapsed_seconds = time.monotonic() - started_at
            due_counts = [int(np.searchsorted(schedule, elapsed_seconds, "right")) for schedule in schedules]
            for part, start, stop in zip(parts, sent_counts, due_counts, strict=True):
                self._send_lines(part.event_type, part.lines[start:stop])
            self._producer.raise_delivery_errors()
            yield sum(due_counts) - sum(sent_counts)
            if sum(sent_counts := due_counts) == len(due_seconds):
                return
            time.sleep(_PACING_INTERVAL_SECONDS)

    def _send_lines(self, event_type: EventType, lines: pa.StringArray) -> None:
        """Send `lines` as records of about `RECORD_BYTES`."""
        _, offset_buffer, data = lines.buffers()
        offsets = np.frombuffer(offset_buffer, np.int32)[lines.offset :][: len(lines) + 1]
        first_lines = np.flatnonzero(np.diff(offsets[:-1] // RECORD_BYTES, prepend=-1))
        for start, stop in pairwise([*first_lines.tolist(), len(lines)]):
            value = bytes(memoryview(data)[offsets[start] : offsets[stop] - 1])
            unique_key = secrets.token_hex(12).encode()  # so that log compaction retains the record
            self._producer.send(event_type, value, unique_key, event_count=stop - start, partition=_PARTITION)


def _get_first_timestamp(batch: EventBatch) -> int:
    """Return the earliest timestamp among the dated events other than profiles."""
    firsts = [columns.ts[columns.ts > MISSING_TIMESTAMP][:1] for columns in batch.get_timed_columns().values()]
    return int(min((ts[0] for ts in firsts if len(ts)), default=MISSING_TIMESTAMP))
