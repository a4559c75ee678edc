"""Data loss that leaves the start and end offsets plausible: a lost log tail, and a compacted tombstone."""

from contextlib import closing

import pytest
from kafka import KafkaConsumer, TopicPartition
from kafka.admin import ConfigResource

from scripts.stack import Kafka
from tests.servers import wait_until
from tests.support.kafka_topics import create_topic, make_values, open_admin, poll_until, read_values, send_values
from thawrec.stream.kafka.data_loss import DataLossError, find_diverged_topics
from thawrec.stream.kafka.internals import EpochEnd
from thawrec.stream.kafka.settings import KafkaSettings
from thawrec.stream.kafka.source import KafkaSource


@pytest.mark.parametrize(
    ("epoch_end", "has_diverged"),
    [((2, 30), False), ((2, 31), False), ((2, 29), True), ((1, 40), True), ((-1, -1), True)],
)
def test_log_has_diverged_unless_the_stored_epoch_reaches_the_stored_offset(epoch_end, has_diverged):
    partition = TopicPartition("topic", 0)
    assert (
        bool(find_diverged_topics({partition: 30}, {partition: 2}, {partition: EpochEnd(*epoch_end)})) == has_diverged
    )


def test_tail_lost_during_downtime_raises_although_new_records_refill_it(dedicated_kafka, open_source):
    settings = KafkaSettings(kafka=dedicated_kafka.bootstrap)
    create_topic(settings)
    send_values(settings, make_values(0, 10))
    (segment,) = (dedicated_kafka.nodes[0].data_directory / "thawrec.ratings-0").glob("*.log")
    flushed_bytes = segment.read_bytes()
    send_values(settings, make_values(10, 30))
    with closing(KafkaSource(settings)) as source:
        read_values(source, 30)
        position = source.get_position()
    dedicated_kafka.kill()
    segment.write_bytes(flushed_bytes)  # a power failure loses the page cache
    dedicated_kafka.start()
    send_values(settings, make_values(100, 130))
    with pytest.raises(DataLossError, match=r"ratings partition 0 was read up to offset 30 in leader epoch 0"):
        KafkaSource(settings, position)
    source = open_source(settings, position, accept_gap=True)
    assert read_values(source, 40) == make_values(0, 10) + make_values(100, 130)


def test_tombstone_compacted_during_downtime_raises(start_server, open_source):
    settings = KafkaSettings(kafka=start_server(Kafka, settings={"log.cleaner.backoff.ms": 50}).bootstrap)
    topic = settings.get_topic("users")
    configs = {
        "cleanup.policy": "compact",
        "delete.retention.ms": "100",
        "segment.ms": "1",
        "min.cleanable.dirty.ratio": "0",
    }
    create_topic(settings, "users", configs=configs)
    send_values(settings, [b"profile"], "users", key=b"zoe")
    with closing(KafkaSource(settings)) as source:
        read_values(source, 1)
        position = source.get_position()
    send_values(settings, [None], "users", key=b"zoe")

    def is_tombstone_removed():
        send_values(settings, [b"profile"], "users", key=b"fred")  # rolls the segment
        consumer.seek_to_beginning()
        records = consumer.poll(1000).get(partition)
        return records and all(record.key != b"zoe" for record in records)

    partition = TopicPartition(topic, 0)
    with closing(KafkaConsumer(bootstrap_servers=settings.kafka, fetch_max_wait_ms=20)) as consumer:
        consumer.assign([partition])
        wait_until(is_tombstone_removed, "compaction")

    source = open_source(settings, position)
    for _ in range(2):
        with pytest.raises(DataLossError, match=r"compaction removed .* of thawrec\.users partition 0.*--accept-gap"):
            read_values(source, 1)
        assert source.get_position()[topic] == position[topic]
    assert read_values(open_source(settings, position, accept_gap=True), 1)
    assert read_values(open_source(settings), 1)  # a first start has no state that the tombstone should delete
    assert read_values(open_source(settings, position, tombstone_event_types=[]), 1)

    with open_admin(settings) as admin:  # within delete.retention.ms, the same gap cannot contain a tombstone
        admin.alter_configs([ConfigResource("topic", topic, {"delete.retention.ms": "86400000"})])
        wait_until(lambda: "86400000" in str(admin.describe_configs([ConfigResource("topic", topic)])))
    assert read_values(open_source(settings, position), 1)


@pytest.mark.apache_kafka("CreateTopics")
def test_long_downtime_without_compaction_is_no_data_loss_and_advances_the_sync_time(settings, open_source):
    topic = settings.get_topic("users")
    position = open_source(settings).get_position()
    position[topic]["synced_at"] = 3600
    send_values(settings, make_values(0, 3), "users")
    source = open_source(settings, position)
    assert source.get_position()[topic]["synced_at"] == 3600
    assert read_values(source, 3) == make_values(0, 3)
    poll_until(source, lambda: source.get_position()[topic]["synced_at"] > 3600)
