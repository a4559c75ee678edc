import json
import time
from contextlib import closing

import pytest
from kafka import TopicPartition

from scripts.stack import find_free_port
from tests.servers import wait_until
from tests.support.kafka_topics import (
    create_producer,
    create_topic,
    make_values,
    open_admin,
    poll_until,
    read_records,
    read_values,
    send_values,
)
from thawrec.stream.errors import ThawrecError, UnavailableError
from thawrec.stream.events.limits import MAX_RECORD_BYTES
from thawrec.stream.kafka import topic_monitor
from thawrec.stream.kafka.record_batches import MAX_CHUNK_BYTES
from thawrec.stream.kafka.settings import KafkaSettings
from thawrec.stream.kafka.source import MAX_POLL_BYTES, KafkaSource
from thawrec.stream.serialization.record_decoder import RecordDecoder

pytestmark = pytest.mark.apache_kafka("CreateTopics")


def send_and_read(settings, record_count):
    create_topic(settings)
    send_values(settings, make_values(0, record_count))
    with closing(KafkaSource(settings)) as source:
        read_records(source, record_count)
        return json.loads(json.dumps(source.get_position()))


def delete_records_before(settings, offset):
    with open_admin(settings) as client:
        client.delete_records({TopicPartition(settings.get_topic("ratings"), 0): offset})


def delete_topic(settings):
    with open_admin(settings) as client:
        client.delete_topics([settings.get_topic("ratings")])
        wait_until(lambda: settings.get_topic("ratings") not in client.list_topics())


def test_reads_every_partition_of_every_topic(settings, open_source):
    create_topic(settings, partition_count=3)
    source = open_source(settings)
    for partition in range(3):
        send_values(settings, [b"r%d" % partition], partition=partition)
    for event_type in ("social", "users", "items"):
        send_values(settings, [event_type.encode()], event_type)
    values_by_type = {}

    def poll_once():
        for event_type, records in source.poll(0.1).items():
            values_by_type.setdefault(event_type, set()).update(record.value for record in records)
        return source.fencing_token == 6

    wait_until(poll_once)
    assert values_by_type == {
        "ratings": {b"r0", b"r1", b"r2"},
        "social": {b"social"},
        "users": {b"users"},
        "items": {b"items"},
    }
    assert source.get_position()[settings.get_topic("ratings")]["offsets"] == [1, 1, 1]
    assert (source.lag, source.is_connected, source.has_expired_records) == (0, True, False)


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_reads_each_codec(settings, open_source, codec):
    create_topic(settings)
    sent_values = [b"x" * (number % 300) + b"%d" % number for number in range(3000)] + [b"", None]
    sent_at = int(time.time() * 1000) - 12_345
    options = {"compression.type": codec, "linger.ms": 200}
    send_values(settings, sent_values, options=options, key=b"key", timestamp=sent_at, headers=[("trace", b"\xff")])
    records = read_records(open_source(settings), len(sent_values))
    assert [(record.offset, record.value) for record in records] == list(enumerate(sent_values))
    assert {(record.key, record.timestamp) for record in records} == {(b"key", sent_at)}


def test_polls_are_bounded_and_any_position_resumes_exactly(settings, open_source):
    create_topic(settings)
    sent_values = [b"%07d" % number * 100 for number in range(9000)]
    send_values(settings, sent_values, options={"compression.type": "zstd", "linger.ms": 500, "batch.size": 900_000})
    source = open_source(settings)
    assert source.lag == len(sent_values)
    first_records = read_records(source, 1)
    assert sum(len(record.value) for record in first_records) <= MAX_POLL_BYTES + MAX_CHUNK_BYTES
    assert (source.fencing_token, source.lag) == (len(first_records), len(sent_values) - len(first_records))
    assert source.caught_up_at < 0
    assert (
        read_values(open_source(settings, source.get_position()), len(sent_values) - len(first_records))
        == sent_values[len(first_records) :]
    )


def test_long_topic_does_not_starve_short_topic(settings, open_source):
    create_topic(settings)
    create_topic(settings, "users")
    send_values(settings, [b"x" * 900_000] * 20)
    send_values(settings, [b"erasure"], "users")
    source = open_source(settings)
    wait_until(lambda: "users" in source.poll(0.1))
    assert source.lag > 10


def test_skips_aborted_transactions_and_waits_for_open_ones(settings, open_source, namespace):
    source = open_source(settings)
    client = create_producer(settings, **{"transactional.id": namespace})
    client.init_transactions(60)

    def begin_transaction(value):
        client.begin_transaction()
        client.produce(settings.get_topic("ratings"), value, partition=0)
        client.flush()

    for value in (b"aborted", b"committed", b"aborted", b"aborted"):
        begin_transaction(value)
        client.commit_transaction(60) if value == b"committed" else client.abort_transaction(60)
    assert read_values(source, 1) == [b"committed"]
    begin_transaction(b"open")
    now = time.monotonic()
    poll_until(source, lambda: source.caught_up_at > now and source.fencing_token == 8 and source.lag == 1)
    client.commit_transaction(60)
    assert read_values(source, 1) == [b"open"]
    poll_until(source, lambda: source.fencing_token == 10 and source.lag == 0)
    assert read_values(open_source(settings), 2) == [b"committed", b"open"]


def test_reads_added_partitions(settings, open_source):
    source = open_source(settings, send_and_read(settings, 3))
    with open_admin(settings) as client:
        client.create_partitions({settings.get_topic("ratings"): 2})
        client.wait_for_topics([settings.get_topic("ratings")])
    send_values(settings, [b"new"], partition=1)
    assert read_values(source, 1) == [b"new"]
    assert source.get_position()[settings.get_topic("ratings")]["offsets"] == [3, 1]


def test_first_start_reports_expired_records(settings, open_source):
    send_and_read(settings, 5)
    delete_records_before(settings, 3)
    source = open_source(settings)
    assert source.has_expired_records
    assert read_values(source, 2) == make_values(3, 5)


def test_offsets_that_expired_before_startup_raise(settings, open_source):
    position = send_and_read(settings, 3)
    send_values(settings, make_values(3, 8))
    delete_records_before(settings, 3)
    assert read_values(open_source(settings, position), 5) == make_values(3, 8)
    delete_records_before(settings, 6)
    with pytest.raises(ThawrecError, match=r"offsets 3 to 5 of .*ratings partition 0 expired.*--accept-gap.*reset"):
        KafkaSource(settings, position)
    assert read_values(open_source(settings, position, accept_gap=True), 2) == make_values(6, 8)


def test_offsets_that_expire_while_running_raise(settings, open_source):
    position = send_and_read(settings, 3)
    default_source, accepting_source = open_source(settings, position), open_source(settings, position, accept_gap=True)
    send_values(settings, make_values(3, 8))
    delete_records_before(settings, 6)
    with pytest.raises(ThawrecError, match="offsets 3 to 5"):
        read_records(default_source, 1)
    assert default_source.fencing_token == 3
    assert read_values(accepting_source, 2) == make_values(6, 8)


@pytest.mark.parametrize("record_count", [1, 9])
def test_recreated_topic_raises(settings, open_source, record_count):
    position = send_and_read(settings, 3)
    running_source = open_source(settings, position)
    delete_topic(settings)
    create_topic(settings)
    send_values(settings, make_values(100, 100 + record_count))
    with pytest.raises(ThawrecError, match=r"created again.*--accept-gap"):
        KafkaSource(settings, position)
    with pytest.raises(ThawrecError, match="created again"):
        read_records(running_source, 100)
    assert read_values(open_source(settings, position, accept_gap=True), record_count) == make_values(
        100, 100 + record_count
    )


def test_truncated_topic_raises_without_topic_ids(settings):
    position = send_and_read(settings, 3)
    position[settings.get_topic("ratings")] = {"id": None, "offsets": [7]}
    with pytest.raises(ThawrecError, match="ends at offset 3, but was read up to 7"):
        KafkaSource(settings, position)


def test_deleted_topic_raises_and_is_not_recreated(settings, open_source):
    position = send_and_read(settings, 3)
    source = open_source(settings, position)
    delete_topic(settings)
    with pytest.raises(ThawrecError, match="was deleted"):
        read_records(source, 1)
    with pytest.raises(ThawrecError, match="was deleted"):
        KafkaSource(settings, position)
    assert open_source(settings, position, accept_gap=True).fencing_token == 0


def test_unreachable_broker_raises_unavailable():
    settings = KafkaSettings(kafka=f"127.0.0.1:{find_free_port()}", kafka_option=["bootstrap_timeout_ms=300"])
    with pytest.raises(UnavailableError, match=settings.kafka):
        KafkaSource(settings)


def test_survives_paused_and_killed_broker_and_reports_corrupt_batch(dedicated_kafka, open_source):
    settings = KafkaSettings(kafka=dedicated_kafka.bootstrap)
    source = open_source(settings)
    for number, (start_outage, end_outage) in enumerate(
        [(dedicated_kafka.pause, dedicated_kafka.resume), (dedicated_kafka.kill, dedicated_kafka.start)]
    ):
        start_outage()
        failed_at = time.monotonic()
        poll_until(source, lambda: not source.is_connected)
        assert source.caught_up_at < failed_at
        end_outage()
        send_values(settings, [b"event %d" % number])
        assert read_values(source, 1) == [b"event %d" % number]
        poll_until(source, lambda since=failed_at: source.is_connected and source.caught_up_at > since)

    (segment,) = (dedicated_kafka.nodes[0].data_directory / "thawrec.ratings-0").glob("*.log")
    with segment.open("r+b") as file:
        file.seek(segment.read_bytes().index(b"event 0"))
        file.write(b"E")
    default_source = open_source(settings)
    for _ in range(2):
        with pytest.raises(ThawrecError, match=r"offset 0 of thawrec\.ratings partition 0 is corrupt.*--accept-gap"):
            read_records(default_source, 1)
    error_message = b"unreadable batch, offsets 0 to 0: CRC mismatch"
    assert read_values(open_source(settings, accept_gap=True), 2) == [error_message, b"event 1"]


def test_creates_three_replicas_and_follows_partition_to_its_new_leader(kafka_cluster, open_source):
    settings = KafkaSettings(kafka=kafka_cluster.bootstrap)
    source = open_source(settings)
    with open_admin(settings) as admin:
        topics = admin.describe_topics(settings.all_topics)
    assert [len(topic["partitions"][0]["replica_nodes"]) for topic in topics] == [3] * len(settings.all_topics)
    send_values(settings, make_values(0, 5))
    assert read_values(source, 5) == make_values(0, 5)
    position = source.get_position()
    kafka_cluster.find_leader(settings.get_topic("ratings"), 0).kill()
    killed_at = time.monotonic()
    send_values(settings, make_values(5, 9))
    assert read_values(source, 4) == make_values(5, 9)
    poll_until(source, lambda: source.caught_up_at > killed_at)
    assert read_values(open_source(settings, position), 4) == make_values(5, 9)  # a new leader epoch is no data loss


def test_batch_over_64_mib_keeps_its_valid_events(settings, open_source):
    create_topic(settings)
    event = b'{"user":"u%d","item":"i","rating":3,"padding":"' + b"x" * 200_000 + b'"}'
    values = [event % index for index in range(340)]
    values.insert(100, b" " * (MAX_RECORD_BYTES * 2))
    options = {"compression.type": "zstd", "linger.ms": 60_000, "batch.size": 200 << 20, "message.max.bytes": 200 << 20}
    send_values(settings, values, options=options)
    batch = RecordDecoder((1, 5)).decode({"ratings": read_records(open_source(settings), len(values))})
    assert list(batch.ratings.user) == [f"u{index}" for index in range(340)]
    assert [(event.code, event.source_location["offset"]) for event in batch.rejected_events] == [("too_large", 100)]


def test_records_behind_an_open_transaction_are_lag_and_a_problem(settings, open_source, namespace, monkeypatch):
    monkeypatch.setattr(topic_monitor, "MAX_TRANSACTION_SECONDS", 0.5)
    source = open_source(settings)
    producer = create_producer(settings, **{"transactional.id": namespace})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(settings.get_topic("ratings"), b"open", partition=0)
    producer.flush()
    send_values(settings, make_values(0, 20))
    poll_until(
        source, lambda: source.lag == 21 and "blocked 21 records" in source.get_problems().get("transaction", "")
    )
    producer.abort_transaction(60)
    assert read_values(source, 20) == make_values(0, 20)
    poll_until(source, lambda: source.lag == 0 and not source.get_problems())


@pytest.mark.parametrize("event_type", ["social", "users", "items"])
def test_changed_topic_flag_raises_and_creates_no_topic(settings, open_source, namespace, event_type):
    position = open_source(settings).get_position()
    misspelled_settings = settings.model_copy(update={f"{event_type}_topic": f"{namespace}.typo"})
    with pytest.raises(ThawrecError, match=rf"was reading topic {namespace}\.{event_type},.*--accept-gap"):
        KafkaSource(misspelled_settings, position)
    with open_admin(settings) as admin:
        assert f"{namespace}.typo" not in admin.list_topics()
    assert f"{namespace}.typo" in open_source(misspelled_settings, position, accept_gap=True).get_position()


def test_position_without_epochs_resumes_and_gains_them(settings, open_source):
    topic = settings.get_topic("ratings")
    source = open_source(settings, {topic: {"id": send_and_read(settings, 3)[topic]["id"], "offsets": [2]}})
    assert read_values(source, 1) == [b"2"]
    assert source.get_position()[topic]["epochs"] == [0]
