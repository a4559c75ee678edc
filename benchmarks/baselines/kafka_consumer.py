"""kafka-python's consumer, tuned for throughput."""

from collections.abc import Iterable

from kafka import KafkaConsumer, TopicPartition


def create_consumer(bootstrap: str, topics: Iterable[str]) -> KafkaConsumer:
    """Return a consumer that is manually assigned partition 0 of each topic, which avoids the cost of a group join."""
    consumer = KafkaConsumer(bootstrap_servers=bootstrap, auto_offset_reset="earliest", max_poll_records=10_000)
    consumer.assign([TopicPartition(topic, 0) for topic in topics])
    return consumer
