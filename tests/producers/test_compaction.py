"""A replica that reads a compacted topic reaches the same state as one that read every record."""

from contextlib import closing

import pytest

from tests.servers import wait_until
from tests.support.factories import make_batch, make_engine
from tests.support.kafka_topics import create_topic
from tests.support.records import get_alias_rows
from tests.support.reference_state import RatingEvent, get_live_edges
from tests.support.sent_records import fetch_events, fetch_records
from thawrec.producers import Producer
from thawrec.producers.batch_producer import BatchProducer
from thawrec.stream.kafka.settings import KafkaSettings
from thawrec.stream.settings import EVENT_TYPES

pytestmark = pytest.mark.apache_kafka("log compaction")

COMPACTION_CONFIGS = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}


def send_markers(producer, weight):
    producer.rate("marker", "marker", weight)
    # An interaction's key includes `ts`, so only the value's spelling of the id can differ between these records.
    producer.record_interaction(125 if weight == 1.25 else "125", "marker", ts=1_700_000_000)
    producer.befriend("marker", "other marker", weight=weight)
    producer.describe_user("marker", perception=[weight])
    producer.flush()


def wait_for_compaction(producer, kafka, namespace):
    """Send markers, and overwrite them until the log cleaner has removed the first ones."""
    send_markers(producer, 1.25)

    def is_compacted():
        send_markers(producer, 2)
        records = fetch_records(kafka, namespace, EVENT_TYPES)
        values = (record.value for topic_records in records.values() for record in topic_records)
        return not any(b"1.25" in value or b'"user":125' in value for value in values)

    wait_until(is_compacted, "log compaction", interval=1)


def test_compaction_keeps_the_effect_of_every_event_and_removes_an_erased_profile(kafka, namespace):
    settings = KafkaSettings(kafka=kafka, namespace=namespace)
    for event_type in EVENT_TYPES:
        create_topic(settings, event_type, configs=COMPACTION_CONFIGS)
    with closing(BatchProducer(settings, ["ratings"])) as batch_producer:
        for item in "file-1", "file-2":
            list(batch_producer.send(make_batch([RatingEvent("ann", item, 3)])))
    with Producer(kafka, namespace=namespace) as producer:
        producer.rate("zoe", "erased", 5)
        producer.describe_user("eve", attributes={"town": "Eveville"})
        producer.erase("eve")
        producer.erase("zoe")
        producer.describe_user("zoe", attributes={"town": "Zurich"})
        producer.rate("zoe", "new", 5)
        producer.add_alias("zoe", "phone")
        producer.add_alias("zoe", "laptop")
        producer.describe_user("zoe", attributes={"town": "Zurich"})
        producer.record_interaction("phone", "viewed", "view", ts=1_700_000_000)
        for interaction_type in "view", "view", "cart":
            producer.record_interaction("laptop", "viewed", interaction_type)
        producer.retract_interaction("laptop", "viewed", "cart")
        producer.rate("ann", "rated", 4)
        producer.see("ann", "rated")
        producer.rate("ann", "updated", 2, ts=1_700_000_010)
        producer.rate("ann", "updated", 1, ts=1_700_000_000)
        producer.befriend("ann", "bob")
        producer.unfollow("ann", "bob")
        wait_for_compaction(producer, kafka, namespace)

    batch, engine = fetch_events(kafka, namespace), make_engine()
    engine.process_batch(batch)
    store = engine.store
    assert ("zoe", "viewed") in get_live_edges(store.ratings, store.users, store.items)
    assert sorted(row[:2] for row in get_alias_rows(batch)) == [("zoe", "laptop"), ("zoe", "phone")]
    assert len(store.feedback.interactions) == 2  # the marker, and the laptop's views; the erasure covers the phone's
    assert get_live_edges(store.feedback.explicit_ratings, store.users, store.items) == {
        ("zoe", "new"): 5,
        ("ann", "file-1"): 3,
        ("ann", "file-2"): 3,
        ("ann", "rated"): 4,
        ("ann", "updated"): 2,
        ("marker", "marker"): 2,
    }
    assert set(get_live_edges(store.seen, store.users, store.items)) == {("ann", "rated")}
    assert {pair for pair in get_live_edges(store.links, store.users, store.users) if "ann" in pair} == {("bob", "ann")}
    assert store.user_profiles.get(store.users.ids.index("zoe")) == {"attributes": {"town": "Zurich"}}
    assert "Eveville" not in repr(list(batch.users))
