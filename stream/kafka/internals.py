"""Every use of kafka-python's private API. tests/stream/kafka/test_internals.py has the contract tests."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.codec import snappy_decode
from kafka.consumer.fetcher import ConsumerRecord, Fetcher
from kafka.coordinator.assignors.abstract import AbstractPartitionAssignor
from kafka.errors import (
    IllegalStateError,
    KafkaConnectionError,
    SaslAuthenticationFailedError,
    UnsupportedSaslMechanismError,
    for_code,
)
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.sasl import SASL_MECHANISMS
from kafka.net.selector import NetworkSelector
from kafka.protocol.consumer import OffsetForLeaderEpochRequest
from kafka.protocol.consumer.metadata import ConsumerProtocolAssignment, ConsumerProtocolSubscription
from kafka.record.util import decode_varint, encode_varint

from ..errors import ThawrecError

__all__ = [
    "AUTHENTICATION_ERRORS",
    "SASL_MECHANISMS",
    "AbstractPartitionAssignor",
    "ConsumerProtocolAssignment",
    "ConsumerProtocolSubscription",
    "ConsumerRecord",
    "EpochEnd",
    "HeartbeatTimes",
    "NetworkFactory",
    "RawBatch",
    "abandon_producer",
    "abort_pending_batches",
    "decode_varint",
    "enable_raw_batches",
    "encode_varint",
    "fetch_epoch_ends",
    "get_heartbeat_times",
    "get_log_append_time",
    "is_producer_throttled",
    "poll_coordinator",
    "poll_raw_batches",
    "request_rejoin",
    "seek_with_epoch",
    "snappy_decode",
]

AUTHENTICATION_ERRORS = (SaslAuthenticationFailedError, UnsupportedSaslMechanismError)

_MAX_ABORT_ATTEMPTS = 100


class _ErrorRecordingConnectionManager(KafkaConnectionManager):
    """Records why a bootstrap connection failed. kafka-python reports any cause, even a bad password, as a timeout."""

    bootstrap_error: Exception | None = None

    def get_connection(self, *args: Any, **kwargs: Any) -> Any:
        if self.bootstrapped:
            return super().get_connection(*args, **kwargs)
        if isinstance(self.bootstrap_error, AUTHENTICATION_ERRORS):
            raise self.bootstrap_error
        connection = super().get_connection(*args, **kwargs)
        connection.init_future.add_errback(self._record_error, connection)
        return connection

    def _record_error(self, connection: Any, error: Exception) -> None:
        # kafka-python discards an authentication error that arrives together with the end of the connection.
        is_handshake_complete = connection.parser and connection.broker_version_data
        if connection.sasl_enabled and is_handshake_complete and type(error) is KafkaConnectionError:
            error = SaslAuthenticationFailedError("Authentication failed: the broker closed the connection")
        self.bootstrap_error = error


class NetworkFactory:
    """The `kafka_client` option of one client. It exposes the network layer if the client's constructor fails."""

    def __init__(self) -> None:
        self._network: Any = None
        self._manager: _ErrorRecordingConnectionManager | None = None

    def __call__(self, **config: Any) -> Any:
        selector = NetworkSelector(**config)
        self._manager = _ErrorRecordingConnectionManager(selector, **config)
        # kafka-python does not forward this option, so a consumer would recreate a deleted topic.
        self._manager.cluster.config["allow_auto_create_topics"] = config.get("allow_auto_create_topics", False)
        self._network = KafkaNetClient(selector, self._manager)
        return self._network

    @property
    def bootstrap_error(self) -> Exception | None:
        """The error of the latest failed bootstrap connection."""
        return self._manager.bootstrap_error if self._manager else None

    def close(self) -> None:
        """Stop the I/O thread, which a failed constructor leaves running."""
        if self._network is not None:
            self._network.close()


class RawBatch(NamedTuple):
    """A record batch whose records are not yet decompressed. See https://kafka.apache.org/documentation/#recordbatch."""

    offset: int  # the last offset; kafka-python reads it under this name
    base_offset: int
    fetch_offset: int  # the first requested offset, which can be inside the batch
    leader_epoch: int
    record_count: int  # less than the offset range after compaction
    timestamp_type: int  # 0 for CreateTime, 1 for LogAppendTime
    base_timestamp_ms: int  # with LogAppendTime, the timestamp of every record
    compression_type: int
    body: bytes
    is_crc_valid: bool
    is_visible: bool  # false for a transaction marker or an aborted batch


class _RawBatchRecords(Fetcher.PartitionRecords):
    """Yields a `RawBatch` per batch, where the base class yields a `ConsumerRecord` per record."""

    def _unpack_records(self, partition: Any, batches: Any, *_: object) -> Iterator[RawBatch]:
        for batch in batches:
            if batch.magic < 2:
                raise ThawrecError(f"topic {partition.topic} has records in a format older than Kafka 0.11")
            is_crc_valid, timestamp_type = batch.validate_crc(), batch.timestamp_type
            self.leader_epoch, self.next_fetch_offset = batch.leader_epoch, batch.next_offset
            body = bytes(memoryview(batch._buffer)[batch.HEADER_STRUCT.size :])
            yield RawBatch(
                self.next_fetch_offset - 1,
                batch.base_offset,
                self.fetch_offset,
                self.leader_epoch,
                batch.records_count,
                timestamp_type,
                batch.max_timestamp if timestamp_type else batch.first_timestamp,
                batch.compression_type,
                body,
                is_crc_valid,
                not is_crc_valid or self._is_visible(batch),
            )
        self.drain()

    def _is_visible(self, batch: Any) -> bool:
        if not batch.is_transactional:
            return not batch.is_control_batch
        self._consume_aborted_transactions_up_to(batch.last_offset)
        if batch.is_control_batch and batch.records_count and self._contains_abort_marker(batch):
            self.aborted_producer_ids.discard(batch.producer_id)
        return not (batch.is_control_batch or self._is_batch_aborted(batch))


def enable_raw_batches(consumer: KafkaConsumer) -> None:
    """Make `consumer.poll` return `RawBatch` objects. `max_poll_records` then counts batches."""
    consumer._fetcher.PartitionRecords = _RawBatchRecords


def poll_raw_batches(consumer: KafkaConsumer, timeout_seconds: float) -> dict[TopicPartition, list[RawBatch]]:
    """Poll a consumer that was passed to `enable_raw_batches`, and send the next fetch requests."""
    batches = consumer.poll(timeout_seconds * 1000)
    if batches:
        consumer._fetcher.send_fetches()  # a poll that had to wait does not prefetch, which leaves the broker idle
    return batches


def seek_with_epoch(consumer: KafkaConsumer, partition: TopicPartition, offset: int, leader_epoch: int) -> None:
    """Seek so that `poll` raises `LogTruncationError` if the record before `offset` was lost. `seek` takes no epoch."""
    consumer._subscription.seek(partition, OffsetAndMetadata(offset, "", leader_epoch))


class EpochEnd(NamedTuple):
    """The leader's newest epoch up to the requested one, and the offset after its last record. -1 if unknown."""

    leader_epoch: int
    end_offset: int


def fetch_epoch_ends(
    admin: Any, leader_epochs: Mapping[TopicPartition, int], leader_ids: Mapping[TopicPartition, int]
) -> dict[TopicPartition, EpochEnd]:
    """Send OffsetForLeaderEpoch (KIP-320) for `leader_epochs` to the brokers `leader_ids`.

    Raises:
        KafkaError: A request failed, or the response has an error for a partition.
    """
    partition_type = OffsetForLeaderEpochRequest.OffsetForLeaderTopic.OffsetForLeaderPartition
    topics_by_leader: dict[int, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for partition, leader_epoch in leader_epochs.items():
        topics_by_leader[leader_ids[partition]][partition.topic].append(
            partition_type(partition=partition.partition, current_leader_epoch=-1, leader_epoch=leader_epoch)
        )

    async def send_request(leader_id: int, topics: dict[str, list[Any]]) -> Any:
        request = OffsetForLeaderEpochRequest(replica_id=-1, topics=list(topics.items()))
        return await admin._manager.send(request, node_id=leader_id)

    epoch_ends = {}
    for leader_id, topics in topics_by_leader.items():
        for topic in admin._manager.run(send_request, leader_id, topics).topics:
            for result in topic.partitions:
                if result.error_code:
                    raise for_code(result.error_code)(topic.topic)
                partition = TopicPartition(topic.topic, result.partition)
                epoch_ends[partition] = EpochEnd(result.leader_epoch, result.end_offset)
    return epoch_ends


class HeartbeatTimes(NamedTuple):
    """Monotonic times of a group member's latest heartbeat request, heartbeat response and session start."""

    sent_at: float
    received_at: float
    reset_at: float


def get_heartbeat_times(consumer: KafkaConsumer) -> HeartbeatTimes:
    """Return the only evidence that the broker still regards `consumer` as a member of its group."""
    heartbeat = consumer._coordinator.heartbeat
    return HeartbeatTimes(heartbeat.last_send, heartbeat.last_receive, heartbeat.last_reset)


def poll_coordinator(consumer: KafkaConsumer, timeout_seconds: float) -> None:
    """Join the group if necessary, and return as soon as no rebalance is in progress. It fetches no records."""
    consumer._coordinator.poll(timeout_ms=timeout_seconds * 1000)


def request_rejoin(consumer: KafkaConsumer) -> None:
    """Make the next `poll_coordinator` send a JoinGroup request."""
    consumer._coordinator.request_rejoin()


def abort_pending_batches(producer: Any) -> None:
    """Fail all unacknowledged batches. With one outstanding, `close(timeout=0)` raises and the retries continue."""
    producer._accumulator.close()
    for _ in range(_MAX_ABORT_ATTEMPTS):
        with suppress(IllegalStateError):
            producer._accumulator.abort_incomplete_batches()
            return
        time.sleep(0.001)  # it stopped at a batch that was just acknowledged, which the I/O thread is about to remove


def get_log_append_time(future: Any) -> int | None:
    """Return the broker's timestamp of the acknowledged record of `future`, or None if its topic uses CreateTime."""
    _, timestamp_ms, _ = future._produce_future.value
    return None if timestamp_ms == -1 else timestamp_ms


def is_producer_throttled(producer: Any) -> bool:
    """Return whether a broker has told `producer` to pause, because it exceeded a quota."""
    network = producer._sender._client
    return any(network.throttle_delay(broker.node_id) > 0 for broker in producer._metadata.brokers())


def abandon_producer(producer: Any) -> None:
    """In a forked process, disable the finalizers of `producer`. They would wait for the parent's I/O thread."""
    producer._closed = True
