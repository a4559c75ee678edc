import logging
import random
from contextlib import closing

import pytest

from scripts.stack.kafka import run_kafka_tool
from tests.support.factories import make_batch
from tests.support.kafka_topics import create_topic
from tests.support.reference_state import RatingEvent
from tests.support.sent_records import fetch_events
from thawrec.producers import bounded_producer
from thawrec.producers.batch_producer import BatchProducer
from thawrec.stream.errors import UnavailableError
from thawrec.stream.kafka.settings import KafkaSettings

pytestmark = pytest.mark.apache_kafka("topic settings and quotas")


def make_incompressible_ratings(count):
    rng = random.Random(0)
    return make_batch([RatingEvent(rng.randbytes(100).hex(), "i1", 5) for _ in range(count)])


def assert_delivered_in_order(settings, batch):
    with closing(BatchProducer(settings, ["ratings"])) as producer:
        assert sum(producer.send(batch)) == len(batch)
    assert list(fetch_events(settings.kafka, settings.namespace, ["ratings"]).ratings.user) == batch.ratings.user


@pytest.fixture
def short_timeouts(monkeypatch):
    monkeypatch.setitem(bounded_producer._DEFAULT_TIMEOUTS, "delivery_timeout_ms", 3000)
    monkeypatch.setattr(bounded_producer, "_TIMEOUT_MARGIN_SECONDS", 0)


@pytest.fixture
def throttled_client_id(kafka, namespace):
    arguments = "--alter", "--entity-type", "clients", "--entity-name", namespace
    run_kafka_tool("configs", kafka, *arguments, "--add-config", "producer_byte_rate=25000")
    yield namespace
    run_kafka_tool("configs", kafka, *arguments, "--delete-config", "producer_byte_rate")


def test_a_batch_that_exceeds_the_topic_limit_is_split_and_delivered(kafka, namespace, caplog):
    settings = KafkaSettings(kafka=kafka, namespace=namespace, kafka_option=["linger_ms=500"])
    create_topic(settings, configs={"max.message.bytes": "100000"})
    with caplog.at_level(logging.WARNING):
        assert_delivered_in_order(settings, make_incompressible_ratings(5000))
    assert "splitting batch" in caplog.text


def test_a_quota_that_delays_records_beyond_the_timeout_does_not_fail_them(
    kafka, namespace, throttled_client_id, short_timeouts, caplog
):
    settings = KafkaSettings(kafka=kafka, namespace=namespace, kafka_option=[f"client_id={throttled_client_id}"])
    with caplog.at_level(logging.WARNING):
        assert_delivered_in_order(settings, make_incompressible_ratings(2400))
    throttle_times_ms = [record.args[-1] for record in caplog.records if "throttled by broker" in record.msg]
    assert max(throttle_times_ms) > 3000


def test_an_outage_fails_the_send(dedicated_kafka, namespace, short_timeouts):
    settings = KafkaSettings(kafka=dedicated_kafka.bootstrap, namespace=namespace)
    with closing(BatchProducer(settings, ["ratings"])) as producer:
        dedicated_kafka.kill()
        with pytest.raises(UnavailableError, match="no acknowledgment for 3 s"):
            list(producer.send(make_incompressible_ratings(10)))
