"""Create, write and read Kafka topics in tests. Records are written by librdkafka, as an external client would."""

from contextlib import closing

import confluent_kafka
from kafka import KafkaAdminClient

from tests.servers import wait_until


def open_admin(settings):
    return closing(KafkaAdminClient(**settings.get_client_options(KafkaAdminClient)))


def create_topic(settings, event_type="ratings", partition_count=1, **options):
    with open_admin(settings) as admin:
        topic_options = {"num_partitions": partition_count, **options}
        admin.create_topics({settings.get_topic(event_type): topic_options}, wait_for_metadata=True)


def create_producer(settings, **options):
    return confluent_kafka.Producer({"bootstrap.servers": settings.kafka, "log_level": 0, **options})


def send_values(settings, values, event_type="ratings", partition=0, options=None, **record_fields):
    producer, errors = create_producer(settings, **options or {}), []
    for value in values:
        producer.produce(
            settings.get_topic(event_type),
            value,
            partition=partition,
            on_delivery=lambda error, _: errors.append(error),
            **record_fields,
        )
    assert producer.flush(120) == 0
    assert not any(errors)


def make_values(start, stop):
    return [b"%d" % number for number in range(start, stop)]


def read_records(source, min_count):
    """Poll `source` until it has returned at least `min_count` records of any event type."""
    records = []

    def poll_once():
        for polled_records in source.poll(0.1).values():
            records.extend(polled_records)
        return len(records) >= min_count

    wait_until(poll_once, f"{min_count} records", interval=0, timeout=60)
    return records


def read_values(source, min_count):
    return [record.value for record in read_records(source, min_count)]


def poll_until(source, condition):
    """Poll `source` until `condition` is true, and fail if it returns a record."""

    def poll_once():
        if source.poll(0.05):
            raise RuntimeError("the source returned an unexpected record")
        return condition()

    wait_until(poll_once, interval=0, timeout=60)
