"""Undated events of one producer batch share a broker timestamp, and take effect in the order of their offsets."""

import orjson
import pytest

from tests.support.kafka_topics import create_producer
from thawrec.stream.kafka.settings import KafkaSettings

pytestmark = pytest.mark.apache_kafka("consumer groups")

EVENTS = {
    "items": [{"item": "i1", "deleted": True}, {"item": "i1", "title": "Up"}],
    "users": [{"user": "zoe", "deleted": True}, {"user": "zoe", "attributes": {"age": "9"}}],
    "ratings": [{"user": "ann", "item": "i1", "deleted": True}, {"user": "ann", "item": "i1", "rating": 5}],
}


def test_an_event_that_follows_its_deletion_in_one_batch_is_kept(service):
    service.fork_replica()
    service.wait_until_settled()
    producer = create_producer(KafkaSettings(kafka=service.kafka), **{"linger.ms": 500})
    for event_type, events in EVENTS.items():
        for event in events:
            producer.produce(service.get_topic(event_type), orjson.dumps(event), partition=0)
    producer.flush()
    status = service.wait_until_settled(events=6)
    assert (status["ratings"], status["users"], status["items"]) == (1, 2, 1)
