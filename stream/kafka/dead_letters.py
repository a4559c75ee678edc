"""Write and read the dead-letter topic. A dead letter is a rejected event with its reason and source location."""

import json
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from typing import Any

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError

from ..errors import ThawrecError, UnavailableError
from ..events.batch import RejectedEvent
from .clients import connect, create_topics
from .dead_letter_buffer import MAX_PAYLOAD_BYTES, DeadLetterBuffer
from .internals import ConsumerRecord, abort_pending_batches
from .settings import KafkaSettings

_BATCH_SIZE = 1000
_DEDUPLICATION_WINDOW = 50_000  # more dead letters than can be written between two commits
_RETRY_INTERVAL_SECONDS = 1

logger = logging.getLogger(__name__)


class MissingTopicError(ThawrecError):
    """The dead-letter topic does not exist, or is not authorized."""


class DeadLetterProducer:
    """Writes the events in `buffer` from a background thread, and removes each once its write succeeds or fails.

    It connects when it has the first event. It skips events that are among the topic's latest records, because an
    earlier producer may have crashed between writing them and committing.

    Args:
        settings: The brokers and the topic.
        buffer: The events to write. Others may only append to it, until `close`.
        writer_lock: Producers that share it run one after another, so that each sees all records of the previous one.

    Attributes:
        failed_count: The number of events that were removed from `buffer` because Kafka rejected them.
    """

    def __init__(
        self,
        settings: KafkaSettings,
        buffer: DeadLetterBuffer,
        writer_lock: AbstractContextManager[object] | None = None,
    ) -> None:
        self.failed_count = 0
        self._settings, self._topic = settings, settings.get_topic("dead-letters")
        self._buffer = buffer
        self._writer_lock = writer_lock or nullcontext()
        self._submitted_count = 0  # of the oldest events in `buffer`
        self._written_hashes: set[int] = set()
        self._is_closed = False
        self._state_changed = threading.Condition()
        self._producer: Any = None
        self._thread = threading.Thread(target=self._run, name="thawrec-dead-letters", daemon=True)
        self._thread.start()

    def submit_buffered(self) -> None:
        """Start writing the events that are now in the buffer, without blocking. Later events need another call."""
        with self._state_changed:
            self._submitted_count = len(self._buffer)
            self._state_changed.notify_all()

    def flush(self, timeout_seconds: float) -> bool:
        """Return whether Kafka acknowledged all submitted events within `timeout_seconds`."""
        with self._state_changed:
            previous_failed_count = self.failed_count
            is_complete = self._state_changed.wait_for(lambda: not self._submitted_count, timeout_seconds)
            return is_complete and self.failed_count == previous_failed_count

    def close(self) -> None:
        """Stop sending and retrying, without blocking. Unacknowledged events remain in the buffer."""
        with self._state_changed:
            self._is_closed = True
            self._state_changed.notify_all()
        if producer := self._producer:
            abort_pending_batches(producer)

    def _close_kafka_producer(self) -> None:
        """Wait for the responses to in-flight requests, whose records Kafka may still append."""
        producer, self._producer = self._producer, None
        if producer:
            with suppress(KafkaError):
                producer.close(timeout=producer.config["request_timeout_ms"] / 1000)

    def _run(self) -> None:
        with self._writer_lock:
            self._write_until_closed()
            self._close_kafka_producer()

    def _write_until_closed(self) -> None:
        while batch := self._wait_for_batch():
            errors = self._write_when_available(batch)
            if any(getattr(error, "retriable", False) for error in errors):
                errors = self._write_when_available(batch)  # after an outage that was longer than the delivery timeout
            with self._state_changed:
                if self._is_closed:
                    return
                if errors:
                    logger.error("%d dead letters were not written to %s: %s", len(errors), self._topic, errors[0])
                self.failed_count += len(errors)
                self._buffer.remove_oldest(len(batch))
                self._submitted_count -= len(batch)
                self._state_changed.notify_all()

    def _wait_for_batch(self) -> list[RejectedEvent]:
        """Return the next submitted events, or an empty list after `close`."""
        with self._state_changed:
            self._state_changed.wait_for(lambda: self._submitted_count or self._is_closed)
            return [] if self._is_closed else self._buffer.get_oldest(min(self._submitted_count, _BATCH_SIZE))

    def _write_when_available(self, batch: list[RejectedEvent]) -> list[Exception]:
        """Return one error per event that was not written. Retry for as long as Kafka is unavailable."""
        while not self._is_closed:
            try:
                errors = self._write_batch(batch)
            except UnavailableError:
                time.sleep(_RETRY_INTERVAL_SECONDS)
                continue
            except Exception as error:  # this thread must survive every error, and report it
                errors = [error] * len(batch)
            if errors:
                self._close_kafka_producer()  # an idempotent producer does not recover from a rejected batch
            return errors
        return []

    def _write_batch(self, batch: list[RejectedEvent]) -> list[Exception]:
        if not (producer := self._producer):
            create_topics(self._settings, [self._topic])
            self._written_hashes = self._read_recent_hashes()
            options = {"linger_ms": 20, "batch_size": 256 << 10, "max_block_ms": 5000}
            producer = self._producer = connect(KafkaProducer, self._settings, **options)
        values = [] if self._is_closed else map(_serialize_dead_letter, batch)
        try:
            futures = [producer.send(self._topic, value) for value in values if hash(value) not in self._written_hashes]
        finally:
            producer.flush()  # also returns normally after failed deliveries
        return [future.exception for future in futures if not future.succeeded()]

    def _read_recent_hashes(self) -> set[int]:
        try:
            return {hash(record.value) for record in _read_tail(self._settings, _DEDUPLICATION_WINDOW)}
        except MissingTopicError:
            return set()
        except KafkaError as error:
            if error.retriable:  # such as a leader election, which is also when the writing replica tends to change
                raise UnavailableError(f"topic {self._topic} is temporarily unreadable") from None
            return set()  # such as a missing Read permission; a duplicate is better than a loss


def _serialize_dead_letter(event: RejectedEvent) -> bytes:
    payload = event.payload[:MAX_PAYLOAD_BYTES].decode(errors="backslashreplace")
    fields = {"reason": event.reason, "code": event.code, **event.source_location, "payload": payload}
    return json.dumps(fields | {"truncated": len(event.payload) > MAX_PAYLOAD_BYTES}).encode()


def read_dead_letters(settings: KafkaSettings, max_count: int) -> list[dict[str, Any]]:
    """Return the latest `max_count` dead letters, oldest first, each with its write time in epoch seconds as `at`.

    Raises:
        MissingTopicError: The topic does not exist, or is not authorized.
        ThawrecError: Kafka is unavailable or returned an error.
    """
    topic = settings.get_topic("dead-letters")
    try:
        records = list(_read_tail(settings, max_count))
    except KafkaError as error:
        raise ThawrecError(f"cannot read topic {topic}: {error}") from None
    dead_letters = []
    for record in sorted(records, key=lambda record: record.timestamp)[-max_count:]:
        try:
            dead_letters.append(json.loads(record.value) | {"at": record.timestamp / 1000})
        except ValueError, TypeError:
            logger.warning("the record at offset %d of topic %s is not a JSON object", record.offset, topic)
    return dead_letters


def _read_tail(settings: KafkaSettings, record_count: int) -> Iterator[ConsumerRecord]:
    """Yield the last `record_count` records of each partition of the dead-letter topic."""
    topic = settings.get_topic("dead-letters")
    options = {"auto_offset_reset": "earliest", "allow_auto_create_topics": False, "fetch_max_wait_ms": 100}
    with closing(connect(KafkaConsumer, settings, **options)) as consumer:
        partitions = [TopicPartition(topic, partition) for partition in consumer.partitions_for_topic(topic)]
        if not partitions:
            raise MissingTopicError(f"topic {topic} does not exist or is not authorized; check --kafka and --namespace")
        consumer.assign(partitions)
        start_offsets, end_offsets = consumer.beginning_offsets(partitions), consumer.end_offsets(partitions)
        for partition in partitions:
            consumer.seek(partition, max(start_offsets[partition], end_offsets[partition] - record_count))
        last_response_at = time.monotonic()
        while any(consumer.position(partition) < end_offset for partition, end_offset in end_offsets.items()):
            if time.monotonic() - last_response_at > consumer.config["request_timeout_ms"] / 1000:
                raise UnavailableError(f"Kafka timed out while topic {topic} was being read")
            for records in consumer.poll(100).values():
                yield from records
                last_response_at = time.monotonic()
