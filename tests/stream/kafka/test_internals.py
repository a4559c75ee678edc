"""Contract tests for kafka-python's private API. A failure after an upgrade means that internals.py must change."""

import ast
import inspect
import threading
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.errors import KafkaConnectionError, KafkaTimeoutError, LogTruncationError, UnknownTopicOrPartitionError
from kafka.producer.record_accumulator import RecordAccumulator

from scripts.stack import find_free_port
from tests.servers import wait_until
from tests.support.kafka_topics import create_topic, make_values, open_admin, send_values
from thawrec.stream.kafka import internals
from thawrec.stream.kafka.clients import connect

PUBLIC_MODULES = {"kafka", "kafka.admin", "kafka.errors", "kafka.partitioner"}
TIMESTAMP_MS = int(time.time() * 1000)
ROOT = Path(__file__).parents[3]

requires_apache_kafka = pytest.mark.apache_kafka("CreateTopics")


@pytest.fixture
def partition(settings):
    """A partition with one batch of five records."""
    create_topic(settings)
    send_values(settings, make_values(0, 5), options={"linger.ms": 60_000}, timestamp=TIMESTAMP_MS)
    return TopicPartition(settings.get_topic("ratings"), 0)


@pytest.fixture
def consumer(settings, partition):
    with closing(connect(KafkaConsumer, settings, auto_offset_reset="none")) as consumer:
        consumer.assign([partition])
        internals.enable_raw_batches(consumer)
        yield consumer


def test_no_other_module_imports_private_kafka_modules():
    importers = {
        path.name
        for package in ("cli", "consumers", "producers", "stream")
        for path in (ROOT / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and not node.level
        if node.module.startswith("kafka.") and node.module not in PUBLIC_MODULES
    }
    assert importers == {"internals.py"}


def test_overridden_method_and_record_fields_are_unchanged():
    assert list(inspect.signature(Fetcher.PartitionRecords._unpack_records).parameters)[:3] == ["self", "tp", "records"]
    assert " ".join(internals.ConsumerRecord._fields) == (
        "topic partition leader_epoch offset timestamp timestamp_type key value headers checksum "
        "serialized_key_size serialized_value_size serialized_header_size"
    )


def test_network_factory_exposes_the_bootstrap_error_and_stops_the_thread():
    previous_threads, factory = set(threading.enumerate()), internals.NetworkFactory()
    with pytest.raises(KafkaTimeoutError):
        KafkaAdminClient(
            bootstrap_servers=f"127.0.0.1:{find_free_port()}", bootstrap_timeout_ms=500, kafka_client=factory
        )
    assert isinstance(factory.bootstrap_error, KafkaConnectionError)
    factory.close()
    assert set(threading.enumerate()) <= previous_threads


@requires_apache_kafka
def test_poll_returns_raw_batches_and_advances_the_position(consumer, partition):
    internals.seek_with_epoch(consumer, partition, 2, 0)
    (batch,) = wait_until(lambda: internals.poll_raw_batches(consumer, 0.1))[partition]
    assert batch._replace(body=b"") == (4, 0, 2, 0, 5, 0, TIMESTAMP_MS, 0, b"", True, True)
    assert consumer.position(partition) == 5


@requires_apache_kafka
def test_seek_with_epoch_makes_poll_detect_truncation(consumer, partition):
    internals.seek_with_epoch(consumer, partition, 9, 0)
    with pytest.raises(LogTruncationError):
        wait_until(lambda: internals.poll_raw_batches(consumer, 0.1))


@requires_apache_kafka
def test_fetch_epoch_ends_returns_the_end_of_a_known_epoch(settings, partition):
    with open_admin(settings) as admin:
        leader_id = admin.describe_topics([partition.topic])[0]["partitions"][0]["leader_id"]
        assert internals.fetch_epoch_ends(admin, {partition: 0}, {partition: leader_id}) == {partition: (0, 5)}
        assert internals.fetch_epoch_ends(admin, {partition: 7}, {partition: leader_id}) == {partition: (-1, -1)}
        absent_partition = partition._replace(partition=1)
        with pytest.raises(UnknownTopicOrPartitionError):
            internals.fetch_epoch_ends(admin, {absent_partition: 0}, {absent_partition: leader_id})


@requires_apache_kafka
def test_coordinator_joins_sends_heartbeats_and_rejoins_on_request(settings, partition):
    def poll_generation():
        internals.poll_coordinator(member, 10)
        return member.group_metadata().generation_id

    with closing(connect(KafkaConsumer, settings, group_id=settings.group_id, heartbeat_interval_ms=100)) as member:
        member.subscribe([partition.topic])
        member.partitions_for_topic(partition.topic)  # late metadata would cause a second rebalance
        wait_until(lambda: poll_generation() > 0)
        joined_at = time.monotonic()
        wait_until(lambda: poll_generation() and joined_at < internals.get_heartbeat_times(member).received_at)
        heartbeat, generation = internals.get_heartbeat_times(member), poll_generation()
        assert 0 < min(heartbeat) <= max(heartbeat) <= time.monotonic()
        internals.request_rejoin(member)
        wait_until(lambda: poll_generation() > generation)


def test_abort_pending_batches_continues_after_a_just_acknowledged_batch():
    accumulator, partition = RecordAccumulator(batch_size=1000), TopicPartition("topic", 0)
    for _ in range(30):
        accumulator.append(partition, 0, None, b"x" * 900, [])
    acknowledged_batch = accumulator._batches[partition].popleft()
    acknowledged_batch.complete(0, -1)
    with patch("time.sleep", lambda _: accumulator.deallocate(acknowledged_batch)):  # as the I/O thread would
        internals.abort_pending_batches(SimpleNamespace(_accumulator=accumulator))
    assert not accumulator.has_incomplete
