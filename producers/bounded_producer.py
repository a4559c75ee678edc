"""A Kafka producer that bounds its backlog, reports every failed delivery and survives a fork.

kafka-python's producer does none of these.
"""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from weakref import WeakSet

from kafka import KafkaProducer
from kafka.errors import KafkaError, KafkaTimeoutError
from kafka.partitioner import murmur2

from ..stream.errors import ThawrecError, UnavailableError
from ..stream.kafka.clients import connect, create_topics
from ..stream.kafka.internals import abandon_producer, abort_pending_batches, is_producer_throttled
from ..stream.kafka.settings import KafkaSettings
from ..stream.settings import EventType

MAX_BACKLOG_BYTES = 32 << 20
UNLIMITED_DELIVERY_TIMEOUT_MS = 2**31 - 1
"""A `delivery_timeout_ms` with which a record waits for as long as Kafka acknowledges or throttles earlier ones."""

_RECORD_OVERHEAD_BYTES = 1024  # the memory of a queued record, excluding its value
_DEFAULT_TIMEOUTS = {"max_block_ms": 10_000, "request_timeout_ms": 10_000, "delivery_timeout_ms": 30_000}
_TIMEOUT_MARGIN_SECONDS = 5
_THROTTLE_CHECK_SECONDS = 0.5

logger = logging.getLogger(__name__)


class BoundedProducer:
    """A thread-safe producer. In a forked process it reconnects, and leaves earlier records to the parent.

    Args:
        settings: The brokers, the topics and the user's Kafka options.
        event_types: The types whose topics are created if they are missing.
        options: kafka-python options, which the user's options override.

    Raises:
        ThawrecError: Kafka is unavailable or rejects the connection.
    """

    _failed_event_count: int
    _first_error: Exception | None

    def __init__(self, settings: KafkaSettings, event_types: Sequence[EventType], **options: Any) -> None:
        self._settings = settings
        create_topics(settings, map(settings.get_topic, event_types))
        self._connect = partial(connect, KafkaProducer, settings, metrics_enabled=False, **_DEFAULT_TIMEOUTS | options)
        self._reset_state()
        self._is_closed = False
        self._producer: Any = self._connect()
        timeout_ms = self._producer.config["delivery_timeout_ms"]
        if timeout_ms == UNLIMITED_DELIVERY_TIMEOUT_MS:
            timeout_ms = _DEFAULT_TIMEOUTS["delivery_timeout_ms"]
        self._stall_timeout_seconds = timeout_ms / 1000 + _TIMEOUT_MARGIN_SECONDS
        _instances.add(self)

    def get_partition(self, event_type: EventType, key: bytes) -> int:
        """Return the partition to which Kafka's default partitioner assigns `key`."""
        topic = self._settings.get_topic(event_type)
        try:
            with self._send_lock:
                return (murmur2(key) & 0x7FFFFFFF) % len(self._get_producer().partitions_for(topic))
        except KafkaError as error:
            raise self._create_error(f"cannot send to {topic} (does it exist?)", error) from None

    def send(
        self, event_type: EventType, value: bytes, key: bytes, event_count: int = 1, partition: int | None = None
    ) -> Any:
        """Queue a record of `event_count` events, and return its future. Block while the backlog is full."""
        self._wait_until(lambda: self._backlog_bytes <= MAX_BACKLOG_BYTES)
        topic, size_bytes = self._settings.get_topic(event_type), len(value) + _RECORD_OVERHEAD_BYTES
        with self._send_lock:
            producer = self._get_producer()
            try:
                future = producer.send(topic, value, key, partition=partition)
            except KafkaError as error:
                raise self._create_error(f"cannot send to {topic} (does it exist?)", error) from None
            with self._condition:
                self._backlog_bytes += size_bytes
                self._pending_futures.add(future)
            future.add_both(self._on_delivery, future, topic, size_bytes, event_count)
        return future

    def wait_for_result(self, future: Any) -> None:
        """Wait until the record of `future` is acknowledged or has failed."""
        self._wait_until(lambda: future not in self._pending_futures)

    def wait_for_ack(self, future: Any) -> None:
        """Wait until the record of `future` is acknowledged. Raise `ThawrecError` if its delivery failed."""
        self.wait_for_result(future)
        if future.failed():
            raise self._create_error("the event may not have been delivered", future.exception)

    def raise_delivery_errors(self) -> None:
        """Raise `ThawrecError` if a delivery has failed since the previous call."""
        with self._condition:
            failed_count, error = self._failed_event_count, self._first_error
            self._failed_event_count, self._first_error = 0, None
        if error:
            raise self._create_error(f"{failed_count:,} of the events may not have been delivered", error)

    def flush(self) -> None:
        """Wait for the result of every record sent so far. Raise `ThawrecError` if any delivery failed."""
        self._wait_for_pending_records()
        self.raise_delivery_errors()

    def close(self) -> None:
        """Discard the backlog and disconnect. Call `flush` first."""
        self._is_closed = True
        self._disconnect()

    def _reset_state(self) -> None:
        self._producer = None
        self._send_lock = threading.Lock()
        self._condition = threading.Condition()
        self._pending_futures: set[Any] = set()
        self._backlog_bytes = 0
        self._last_result_at = 0.0
        self._failed_event_count = 0
        self._first_error = None
        self._has_rejected_batch = False

    def _reset_after_fork(self) -> None:
        """Drop the parent's connection and locks, since neither its I/O thread nor a lock's owner exists here."""
        if self._producer is not None:
            abandon_producer(self._producer)
        self._reset_state()

    def _get_producer(self) -> Any:
        if self._is_closed:
            raise ThawrecError("the producer is closed")
        # After Kafka has rejected a batch, kafka-python fails every later send to that partition.
        if self._has_rejected_batch:
            self._wait_for_pending_records()
            self._disconnect()
            self._has_rejected_batch = False
        if self._producer is None:
            self._producer = self._connect()
        return self._producer

    def _disconnect(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            abort_pending_batches(producer)
            producer.close(timeout=0)

    def _wait_for_pending_records(self) -> None:
        # `KafkaProducer.flush` raises if it splits an oversized batch, although the records are then delivered.
        with self._condition:
            futures = list(self._pending_futures)
        for future in futures:
            self.wait_for_result(future)

    def _wait_until(self, predicate: Callable[[], bool]) -> None:
        """Wait for `predicate`. Raise `UnavailableError` if Kafka neither responds nor throttles for too long."""
        with self._condition:
            active_at = time.monotonic()
            while not self._condition.wait_for(predicate, _THROTTLE_CHECK_SECONDS):
                now, producer = time.monotonic(), self._producer
                if producer is not None and is_producer_throttled(producer):
                    active_at = now
                elif now - max(active_at, self._last_result_at) > self._stall_timeout_seconds:
                    raise UnavailableError(
                        f"Kafka at {self._settings.kafka}: some events may not have been delivered: "
                        f"no acknowledgment for {self._stall_timeout_seconds:g} s"
                    )

    def _on_delivery(self, future: Any, topic: str, size_bytes: int, event_count: int, result: object) -> None:
        with self._condition:
            self._pending_futures.discard(future)
            self._backlog_bytes -= size_bytes
            self._last_result_at = time.monotonic()
            if isinstance(result, Exception) and not self._is_closed:
                self._has_rejected_batch |= not isinstance(result, KafkaTimeoutError)
                if not self._first_error:
                    logger.error("a delivery to %s failed: %s", topic, result)
                    self._first_error = result
                self._failed_event_count += event_count
            self._condition.notify_all()

    def _create_error(self, message: str, cause: Exception) -> ThawrecError:
        error_type = UnavailableError if getattr(cause, "retriable", False) else ThawrecError
        return error_type(f"Kafka at {self._settings.kafka}: {message}: {cause}")


_instances: WeakSet[BoundedProducer] = WeakSet()


def _reset_instances() -> None:
    for instance in _instances:
        instance._reset_after_fork()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_reset_instances)
