"""Reads the records that a test has sent."""

from contextlib import closing

from kafka import KafkaConsumer, TopicPartition

from tests.servers import wait_until
from thawrec.stream.kafka.clients import connect
from thawrec.stream.kafka.settings import KafkaSettings
from thawrec.stream.serialization.record_decoder import RecordDecoder
from thawrec.stream.settings import EVENT_TYPES


def fetch_records(kafka, namespace, event_types):
    """Return all records on the topics of `event_types`, by event type."""
    settings = KafkaSettings(kafka=kafka, namespace=namespace)
    types_by_topic = {settings.get_topic(event_type): event_type for event_type in event_types}
    records = {event_type: [] for event_type in event_types}
    with closing(connect(KafkaConsumer, settings, auto_offset_reset="earliest", fetch_max_wait_ms=50)) as consumer:
        partitions = [
            TopicPartition(topic, index) for topic in types_by_topic for index in consumer.partitions_for_topic(topic)
        ]
        consumer.assign(partitions)
        end_offsets = consumer.end_offsets(partitions)

        def poll_to_end():
            for partition, polled_records in consumer.poll(100).items():
                records[types_by_topic[partition.topic]] += polled_records
            return all(consumer.position(partition) >= offset for partition, offset in end_offsets.items())

        wait_until(poll_to_end, "the end of the topics")
    return records


def fetch_events(kafka, namespace, event_types=EVENT_TYPES):
    """Return the decoded events on the topics of `event_types`, all of which must be valid."""
    batch = RecordDecoder((1, 5)).decode(fetch_records(kafka, namespace, event_types))
    assert not batch.rejected_events
    return batch
