import subprocess
import sys
import time
from contextlib import suppress
from datetime import datetime
from unittest.mock import patch

import numpy as np
import pytest

from tests.support.kafka_topics import create_topic
from tests.support.records import get_link_rows, get_rating_rows
from tests.support.sent_records import fetch_events
from thawrec.producers import InvalidEvent, InvalidEventError, Producer
from thawrec.stream.errors import ThawrecError, UnavailableError
from thawrec.stream.events.batch import ProfileEvent
from thawrec.stream.kafka.settings import KafkaSettings


def is_delivered(method, *arguments):
    with suppress(UnavailableError):
        method(*arguments)
        return True
    return False


def test_every_method_arrives_as_its_event(kafka, namespace):
    with Producer(kafka, namespace=namespace) as producer:
        producer.rate(np.int64(42), "i1", np.float32(4.5), ts=1)
        producer.see("42", "i1", ts=datetime(1970, 1, 1, 0, 0, 2))
        producer.retract(42, "i1", ts="1970-01-01T00:00:03Z")
        for ts, method in enumerate([producer.befriend, producer.unfriend, producer.follow, producer.unfollow]):
            method("zoe", "fred", ts=ts)
        producer.describe_user("zoe", attributes={"age": 25}, interests=["Books"], perception=(0.5,), ts=1)
        producer.erase("zoe", ts=2.5)
        producer.describe_item("i1", title="Algebra", categories=[["Books", "Maths"]], ts=1)
        producer.withdraw("i1", ts=2)
    batch = fetch_events(kafka, namespace)
    assert get_rating_rows(batch) == [
        ("42", "i1", 4.5, 1000),
        ("42", "i1", "seen", 2000),
        ("42", "i1", "deleted", 3000),
    ]
    assert [row[2:4] for row in get_link_rows(batch)] == [(1, True), ("deleted", True), (1, False), ("deleted", False)]
    profile = {"attributes": {"age": "25"}, "interests": [["Books"]], "perception": [0.5]}
    assert batch.users == [ProfileEvent("zoe", 1000, profile), *[ProfileEvent("zoe", 2500, None)] * 2]
    assert [item.fields for item in batch.items] == [{"title": "Algebra", "categories": [["Books", "Maths"]]}, None]


@pytest.mark.apache_kafka("topic settings")
@pytest.mark.parametrize("timestamp_type", ["LogAppendTime", "CreateTime"])
def test_a_sign_up_follows_an_erasure_and_is_delayed_only_under_producer_time(kafka, namespace, timestamp_type):
    settings = KafkaSettings(kafka=kafka, namespace=namespace)
    create_topic(settings, "users", configs={"message.timestamp.type": timestamp_type})
    with Producer(kafka, namespace=namespace) as producer:
        producer.erase("zoe")
        with patch("thawrec.producers.client.time", wraps=time) as time_spy:
            producer.describe_user("zoe")
    *erasures, sign_up = fetch_events(kafka, namespace).users
    assert sign_up.ts > max(erasure.ts for erasure in erasures)
    if timestamp_type == "LogAppendTime":
        assert sum(call.args[0] for call in time_spy.sleep.call_args_list) < 0.1


def test_a_rating_immediately_after_a_retraction_has_a_later_timestamp(kafka, namespace):
    with Producer(kafka, namespace=namespace) as producer:
        for _ in range(50):
            producer.retract("zoe", "i1")
            producer.rate("zoe", "i1", 5)
    ts = fetch_events(kafka, namespace).ratings.ts
    assert len(ts) == 100
    assert (ts[1::2] > ts[::2]).all()
    assert ts[0] / 1000 == pytest.approx(time.time(), abs=120)


def test_an_invalid_event_is_raised_and_not_sent(kafka, namespace):
    with Producer(kafka, namespace=namespace, scale=(1, 5)) as producer:
        for call, message in [
            (lambda: producer.rate("zoe", "i1", 6), "outside the scale"),
            (lambda: producer.rate("zoe", "i1", float("nan")), "rating"),
            (lambda: producer.rate("", "i1", 5), "user"),
            (lambda: producer.rate(object(), "i1", 5), "not JSON serializable"),
            (lambda: producer.rate("zoe", "i1", 5, ts=float("inf")), "ts"),
            (lambda: producer.befriend(1, "1"), "same as user"),
        ]:
            with pytest.raises(InvalidEventError, match=message):
                call()
    assert len(fetch_events(kafka, namespace)) == 0


def test_an_outage_is_reported_and_sending_resumes_after_it(dedicated_kafka, namespace, wait_until):
    options = ["request_timeout_ms=2000", "delivery_timeout_ms=4000"]
    producer = Producer(dedicated_kafka.bootstrap, namespace=namespace, kafka_option=options)
    producer.erase("ann")
    dedicated_kafka.kill()
    with pytest.raises(UnavailableError, match="may not have been delivered"):
        producer.erase("zoe")
    producer.describe_user("fred")
    with pytest.raises(UnavailableError, match="3 of the events may not have been delivered"):
        producer.flush()
    dedicated_kafka.start()
    wait_until(lambda: is_delivered(producer.erase, "bob"), "a delivery")
    producer.close()
    assert fetch_events(dedicated_kafka.bootstrap, namespace).users[-1].id == "bob"


@pytest.mark.apache_kafka("topic settings")
def test_a_rejected_event_does_not_block_later_ones(kafka, namespace):
    create_topic(KafkaSettings(kafka=kafka, namespace=namespace), "items", configs={"max.message.bytes": "1000"})
    with Producer(kafka, namespace=namespace) as producer:
        producer.describe_item("before")
        producer.flush()
        producer.describe_item("large", title="x" * 1500)
        with pytest.raises(ThawrecError, match="1 of the events"):
            producer.flush()
        producer.describe_item("after")
    assert [item.id for item in fetch_events(kafka, namespace).items] == ["before", "after"]


def test_the_client_loads_no_heavy_library():
    code = "import sys; from thawrec.producers import Producer; print({'numba', 'river', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_released_exception_name_is_an_alias():
    assert InvalidEvent is InvalidEventError


FORKING_PROGRAM = """
import os, sys
from thawrec.producers import Producer

with Producer(sys.argv[1], namespace=sys.argv[2], kafka_option=["linger_ms=500"]) as producer:
    producer.describe_item("before")
    if (pid := os.fork()) == 0:
        producer.describe_item("child")
        sys.exit()
    exit_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    producer.describe_item("after")
sys.exit(exit_code)
"""


def test_a_producer_created_before_a_fork_delivers_each_event_once(kafka, namespace):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FORKING_PROGRAM, kafka, namespace]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
    assert sorted(item.id for item in fetch_events(kafka, namespace).items) == ["after", "before", "child"]
