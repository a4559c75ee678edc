"""Read all partitions of the event topics, from a position that the caller stores."""

import logging
import math
import time
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaError, LogTruncationError, OffsetOutOfRangeError

from ..errors import ThawrecError, UnavailableError
from ..events.routes import RouteGroup
from ..registry.transcoder import RecordTranscoder
from ..serialization.record_decoder import Record
from ..settings import EVENT_TYPES, EventType
from .clients import connect, create_topics, limit_dead_letter_retention
from .data_loss import (
    DataLossError,
    TombstoneLossDetector,
    find_diverged_topics,
    find_lost_topics,
    find_truncated_topics,
)
from .internals import ConsumerRecord, RawBatch, enable_raw_batches, poll_raw_batches, seek_with_epoch
from .metadata_poller import POLL_INTERVAL_SECONDS, TopicMetadata, TopicMetadataPoller
from .offsets import NO_EPOCH, Offsets, Position, format_partition, to_leader_epochs, to_offsets, to_position
from .record_batches import RECORD_OVERHEAD_BYTES, RecordChunk, unpack_batch
from .settings import KafkaSettings
from .topic_monitor import TopicMonitor

MAX_POLL_BYTES = 1280 << 10
"""A poll returns about this many bytes of ratings at most. A higher limit gives more throughput but longer stalls."""
_COST_MULTIPLIERS: dict[EventType, int] = {"ratings": 1, "interactions": 1, "social": 1, "users": 4, "items": 4}
"""The processing time per byte, relative to ratings."""

BROKER_TIMEOUT_SECONDS = 3.0
"""Kafka counts as disconnected after this long without a response, and a topic as deleted after this long absent."""

_MAX_CATCH_UP_TARGETS = 64
_ERASURE_EVENT_TYPES: tuple[EventType, ...] = ("users",)

logger = logging.getLogger(__name__)

type _TakenRecords = tuple[dict[EventType, list[ConsumerRecord]], dict[TopicPartition, RecordChunk]]
"""Records by event type, and the last chunk that was taken from each partition."""


class KafkaSource:
    """Creates the missing topics and reads them as one stream. It is not thread-safe.

    Args:
        settings: The brokers and topics.
        position: An earlier result of `get_position`, or None to start at the earliest available offsets.
        accept_gap: Log a warning instead of raising `DataLossError`, where reading can continue.
        tombstone_event_types: The event types for which a tombstone that compaction removed unread is data loss.
        route_groups: The routes of each topic. A topic that only they name is read too, but is not created. Its
            records are returned under the event type of its first route.
        transcoder: Converts records in the schema registry's format. While it lacks a schema, the position stays
            before them and `poll` returns nothing. It is closed with the source.

    Attributes:
        caught_up_at: The latest monotonic time such that `poll` has returned every record that was readable then.
        has_expired_records: Whether `position` is None and retention has already deleted records.

    Raises:
        DataLossError: Reading on from `position` would miss events.
        UnavailableError: Kafka is unreachable.
        ThawrecError: A required topic cannot be read.
    """

    def __init__(
        self,
        settings: KafkaSettings,
        position: Position | None = None,
        accept_gap: bool = False,
        tombstone_event_types: Collection[EventType] = _ERASURE_EVENT_TYPES,
        *,
        route_groups: Mapping[str, RouteGroup] | None = None,
        transcoder: RecordTranscoder | None = None,
    ) -> None:
        self.caught_up_at = -math.inf
        self._event_types = {settings.get_topic(event_type): event_type for event_type in EVENT_TYPES}
        self._route_topics = {topic: group for topic, group in (route_groups or {}).items() if not group.own_type}
        self._event_types |= {topic: group.routes[0].event_type for topic, group in self._route_topics.items()}
        self._accept_gap, self._transcoder = accept_gap, transcoder
        self._interactions_topic = settings.get_topic("interactions")
        stored_position = self._select_configured_topics(position or {}, settings.get_default_topic("interactions"))
        self._topic_ids = {topic: topic_position["id"] for topic, topic_position in stored_position.items()}
        self._offsets = to_offsets(stored_position)  # after the records that `poll` has returned
        self._leader_epochs = to_leader_epochs(stored_position)
        self._fetched_chunks: dict[TopicPartition, Iterator[RecordChunk]] = {}  # not yet returned; a round-robin queue
        self._next_records: _TakenRecords | None = None  # taken from the chunks, and waiting for a schema
        self._catch_up_targets: deque[TopicMetadata] = deque()  # whose end offsets have not been reached
        self._topics_verified_at = time.monotonic()
        self._poll_limit_bytes = MAX_POLL_BYTES // 32  # it starts low, because a new model is rebuilt every few events
        self._monitor = TopicMonitor(settings, self._route_topics)

        # Recreating a topic that was read from would hide its deletion.
        read_topics = () if accept_gap else {partition.topic for partition, offset in self._offsets.items() if offset}
        create_topics(settings, [topic for topic in settings.all_topics if topic not in read_topics])
        limit_dead_letter_retention(settings)
        self._poller = TopicMetadataPoller(settings, list(self._event_types))
        try:
            self._metadata = self._poller.fetch_metadata()
            self.has_expired_records = self._validate_position(is_first_start=not position)
            tombstone_topics = [
                topic for topic, event_type in self._event_types.items() if event_type in tombstone_event_types
            ]
            retention_seconds = self._poller.fetch_tombstone_retention_seconds(tombstone_topics)
            self._tombstones = TombstoneLossDetector(retention_seconds, stored_position)
            self._consumer = _connect_consumer(settings)
        except BaseException:
            self._poller.close()
            raise
        self._seek_to_position()
        self._apply_metadata(self._metadata)
        self._update_caught_up_time()
        self._poller.start()

    def poll(self, timeout_seconds: float) -> Mapping[EventType, Sequence[Record]]:
        """Return the next records as soon as there are any, or an empty dict after `timeout_seconds`.

        Raises:
            DataLossError: Reading on would miss events. The position is unchanged.
            ThawrecError: Kafka returned an error that is not retriable.
        """
        deadline = time.monotonic() + timeout_seconds
        while True:
            if self._poller.updates:
                self._apply_metadata(self._poller.updates.pop())
            wait_seconds = min(max(deadline - time.monotonic(), 0), POLL_INTERVAL_SECONDS)
            if not (self._fetched_chunks or self._next_records):
                self._fetch_batches(wait_seconds)
            try:
                records = self._read_records(wait_seconds)
            except ThawrecError:
                self._seek_to_position()  # otherwise the next poll would skip the batch that raised
                raise
            self._update_caught_up_time()
            if records or time.monotonic() >= deadline:
                return records

    def get_position(self) -> Position:
        """Return the JSON-serializable position after the records that `poll` has returned."""
        position = to_position(self._topic_ids, self._offsets, self._leader_epochs)
        self._tombstones.add_sync_times(position)
        return position

    def get_problems(self) -> dict[str, str]:
        """Map status components to messages about unreadable topics, open transactions and the schema registry."""
        return self._monitor.problems | (self._transcoder.get_problems() if self._transcoder else {})

    @property
    def fencing_token(self) -> int:
        """The sum of the offsets of all partitions, which grows with every record."""
        return sum(self._offsets.values())

    @property
    def lag(self) -> int:
        """The unread offset count, including offsets behind an open transaction. Stale unless `is_connected`."""
        metadata = self._get_latest_metadata()
        return sum(
            max(max(end_offset, metadata.high_watermarks[partition]) - self._offsets.get(partition, 0), 0)
            for partition, end_offset in metadata.end_offsets.items()
        )

    @property
    def is_connected(self) -> bool:
        """Whether the leader of every partition has responded within `BROKER_TIMEOUT_SECONDS`."""
        return time.monotonic() - self._get_latest_metadata().requested_at < BROKER_TIMEOUT_SECONDS

    def close(self) -> None:
        self._poller.close()
        self._consumer.close(timeout_ms=0)
        if self._transcoder:
            self._transcoder.close()

    def _get_latest_metadata(self) -> TopicMetadata:
        return [self._metadata, *self._poller.updates][-1]

    def _select_configured_topics(self, position: Position, optional_topic: str) -> Position:
        """Drop the topics that no flag names. That is data loss, because producers may still write to them.

        `optional_topic`, which an upgrade creates unasked, is exempt if nothing was read from it.
        """
        is_used = any(offset for partition, offset in to_offsets(position).items() if partition.topic == optional_topic)
        self._handle_data_loss(
            f"the checkpoint was reading topic {topic}, which is not among the configured topics "
            f"({', '.join(self._event_types)}), so its events would be ignored. Check --namespace and the topic flags"
            for topic in position
            if topic not in self._event_types and (topic != optional_topic or is_used)
        )
        return {topic: topic_position for topic, topic_position in position.items() if topic in self._event_types}

    def _validate_position(self, is_first_start: bool) -> bool:
        """Check the position against Kafka, extend it to all partitions, and return `has_expired_records`."""
        metadata = self._metadata
        causes = find_truncated_topics(self._offsets, metadata)
        causes |= find_lost_topics(self._topic_ids, self._offsets, metadata)
        epochs = {partition: epoch for partition, epoch in self._leader_epochs.items() if partition.topic not in causes}
        causes |= find_diverged_topics(self._offsets, epochs, self._poller.fetch_epoch_ends(epochs, metadata))
        self._handle_data_loss(causes.values())
        self._monitor.validate_access(metadata)

        new_topics = {self._interactions_topic, *self._route_topics} - self._topic_ids.keys()
        self._topic_ids = dict(metadata.topic_ids)
        self._leader_epochs = {partition: epoch for partition, epoch in epochs.items() if partition.topic not in causes}
        self._offsets = {
            partition: 0 if partition.topic in causes else self._offsets.get(partition, 0)
            for partition in metadata.end_offsets
        }
        start_offsets = self._poller.fetch_start_offsets(self._offsets)
        if is_first_start:
            self._offsets = start_offsets
        # As in a first start, the expired records of a new topic are not a gap.
        self._offsets |= {
            partition: offset for partition, offset in start_offsets.items() if partition.topic in new_topics
        }
        self._skip_expired_offsets(start_offsets)
        return is_first_start and any(start_offsets.values())

    def _skip_expired_offsets(self, start_offsets: Offsets) -> None:
        for partition, start_offset in start_offsets.items():
            if (offset := self._offsets[partition]) < start_offset:
                expired_range = f"offsets {offset} to {start_offset - 1} of {format_partition(partition)}"
                self._handle_data_loss([f"{expired_range} expired before they were read"])
                self._offsets[partition] = start_offset
                self._leader_epochs.pop(partition, None)

    def _handle_data_loss(self, causes: Iterable[str]) -> None:
        for cause in causes:
            if not self._accept_gap:
                raise DataLossError(cause)
            logger.warning("%s; continuing, as --accept-gap allows", cause)

    def _seek_to_position(self) -> None:
        self._fetched_chunks.clear()
        self._next_records = None
        self._consumer.assign(list(self._offsets))
        for partition, offset in self._offsets.items():
            seek_with_epoch(self._consumer, partition, offset, self._leader_epochs.get(partition, NO_EPOCH))

    def _apply_metadata(self, metadata: TopicMetadata) -> None:
        """Start reading new topics and partitions. A recreated topic lowers the fencing token and needs a restart."""
        causes = find_lost_topics(self._topic_ids, self._offsets, metadata)
        for topic, cause in causes.items():
            # Brokers learn of a new topic at different times, so a brief absence is not a deletion.
            if topic in metadata.topic_ids or metadata.requested_at - self._topics_verified_at > BROKER_TIMEOUT_SECONDS:
                raise DataLossError(cause)
        if causes:
            return
        self._metadata, self._topics_verified_at = metadata, metadata.requested_at
        self._topic_ids |= metadata.topic_ids
        self._monitor.update(metadata)
        if new_partitions := metadata.end_offsets.keys() - self._offsets.keys():
            logger.info("now also reading %s", ", ".join(map(format_partition, sorted(new_partitions))))
            self._offsets |= dict.fromkeys(new_partitions, 0)
            self._seek_to_position()
        if len(self._catch_up_targets) == _MAX_CATCH_UP_TARGETS:
            self._catch_up_targets.pop()
        self._catch_up_targets.append(metadata)

    def _update_caught_up_time(self) -> None:
        targets = self._catch_up_targets
        while targets and all(self._offsets[partition] >= end for partition, end in targets[0].end_offsets.items()):
            target = targets.popleft()
            self.caught_up_at = max(self.caught_up_at, target.requested_at)
            self._tombstones.record_caught_up(target.requested_at_epoch_seconds)

    def _fetch_batches(self, timeout_seconds: float) -> None:
        try:
            for partition, batches in poll_raw_batches(self._consumer, timeout_seconds).items():
                self._fetched_chunks[partition] = self._unpack_batches(partition, batches)
        except LogTruncationError as error:
            with suppress(UnavailableError):
                self._apply_metadata(self._poller.fetch_metadata())  # a recreated topic causes the same error
            raise DataLossError(f"Kafka lost records that had been read ({error})") from None
        except OffsetOutOfRangeError:
            self._handle_offset_out_of_range()
        except KafkaError as error:
            if not error.retriable:
                raise ThawrecError(f"cannot read from Kafka: {error}") from None
            time.sleep(timeout_seconds)

    def _handle_offset_out_of_range(self) -> None:
        try:
            metadata = self._poller.fetch_metadata()
            self._apply_metadata(metadata)
            for cause in find_truncated_topics(self._offsets, metadata).values():
                raise DataLossError(cause)
            self._skip_expired_offsets(self._poller.fetch_start_offsets(metadata.end_offsets))
        except UnavailableError:
            return  # the next fetch raises OffsetOutOfRangeError again
        self._seek_to_position()

    def _unpack_batches(self, partition: TopicPartition, batches: list[RawBatch]) -> Iterator[RecordChunk]:
        next_offset = self._offsets[partition]
        for batch in batches:
            if not batch.is_crc_valid:
                self._handle_data_loss(
                    [f"the batch at offset {batch.base_offset} of {format_partition(partition)} is corrupt"]
                )
            elif cause := self._tombstones.check_batch(partition, batch, next_offset):
                self._handle_data_loss([cause])
                self._tombstones.accept_loss(partition.topic)
            next_offset = batch.offset + 1
            yield from unpack_batch(partition, batch)

    def _read_records(self, timeout_seconds: float) -> Mapping[EventType, Sequence[Record]]:
        """Return the next records. The position advances last, so an error or a missing schema leaves it unchanged."""
        taken_records, last_chunks = self._next_records = self._next_records or self._take_records()
        records = self._transcoder.transcode(taken_records, timeout_seconds) if self._transcoder else taken_records
        if records is None:
            return {}
        self._next_records = None
        for partition, chunk in last_chunks.items():
            self._offsets[partition], self._leader_epochs[partition] = chunk.next_offset, chunk.leader_epoch
        return records

    def _take_records(self) -> _TakenRecords:
        """Take chunks from the partitions round-robin."""
        records: dict[EventType, list[ConsumerRecord]] = {}
        last_chunks: dict[TopicPartition, RecordChunk] = {}
        cost_bytes = 0
        while self._fetched_chunks and cost_bytes < self._poll_limit_bytes:
            partition = next(iter(self._fetched_chunks))
            chunks = self._fetched_chunks.pop(partition)
            if chunk := next(chunks, None):
                self._fetched_chunks[partition], last_chunks[partition] = chunks, chunk
                event_type = self._event_types[partition.topic]
                cost_bytes += _COST_MULTIPLIERS[event_type] * chunk.size_bytes + RECORD_OVERHEAD_BYTES
                if chunk.records:
                    records.setdefault(event_type, []).extend(chunk.records)
        self._poll_limit_bytes = min(self._poll_limit_bytes + cost_bytes // 4, MAX_POLL_BYTES)
        return records, last_chunks


def _connect_consumer(settings: KafkaSettings) -> KafkaConsumer:
    consumer = connect(
        KafkaConsumer,
        settings,
        auto_offset_reset="none",
        enable_auto_commit=False,
        isolation_level="read_committed",
        allow_auto_create_topics=False,
        metrics_enabled=False,
        request_timeout_ms=10_000,
        fetch_max_bytes=4 << 20,
        fetch_max_wait_ms=20,  # a partition that is not part of one fetch request waits this long for the next
        max_poll_records=5000,  # counts batches
    )
    enable_raw_batches(consumer)
    return consumer
