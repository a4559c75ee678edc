"""A record on an event topic is applied, or the status reports why not."""

from unittest.mock import patch

import pytest

from tests.support.kafka_topics import create_producer, send_values
from thawrec.stream.kafka.settings import KafkaSettings

pytestmark = pytest.mark.apache_kafka("consumer groups")

RATINGS = [{"user": user, "item": f"{user}-item", "rating": 5, "ts": 1_700_000_000} for user in ("zoe", "fred", "ann")]


@pytest.fixture
def settings(service):
    return KafkaSettings(kafka=service.kafka, namespace=service.namespace)


def test_users_tombstone_erases_and_an_unusable_one_is_a_problem(service, settings):
    service.send_events("ratings", RATINGS)
    service.fork_replica()
    service.wait_until_settled(ratings=3)
    assert "zoe" in service.get_users_with_lists()
    send_values(settings, [None], "users", key=b"zoe")
    service.wait_until_settled(ratings=2, rejected=0, problems={})
    assert "zoe" not in service.get_users_with_lists()

    send_values(settings, [None], "users", key=b'{"name": "fred"}')
    problem = service.wait_until_settled(ratings=2, rejected=1)["problems"]["tombstones"]
    assert f"offset 1 of {settings.get_topic('users')} partition 0" in problem
    assert "fred" not in problem


def shorten_transaction_limit():
    patch("thawrec.stream.kafka.topic_monitor.MAX_TRANSACTION_SECONDS", 1).start()


def test_open_transaction_shows_as_lag_and_problem(service, settings):
    service.fork_replica(initializer=shorten_transaction_limit)
    service.wait_until_settled()
    producer = create_producer(settings, **{"transactional.id": service.namespace})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(settings.get_topic("ratings"), b"uncommitted", partition=0)
    producer.flush()
    service.send_events("ratings", RATINGS, partition=0)
    service.wait_until(lambda: "transaction" in service.get_json("status")["problems"], "the transaction problem")
    assert service.wait_until_settled(lag=4)["ratings"] == 0
    producer.abort_transaction(60)
    service.wait_until_settled(ratings=3, problems={})
