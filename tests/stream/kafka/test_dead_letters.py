import json
from contextlib import closing

import pytest

from scripts.stack import find_free_port
from tests.servers import wait_until
from tests.support.kafka_topics import create_topic, open_admin, send_values
from thawrec.cli.main import main
from thawrec.stream.events.batch import RejectedEvent
from thawrec.stream.kafka import dead_letter_buffer
from thawrec.stream.kafka.clients import DEAD_LETTER_LIMITS_MS, fetch_topic_configs
from thawrec.stream.kafka.dead_letter_buffer import MAX_PAYLOAD_BYTES, DeadLetterBuffer
from thawrec.stream.kafka.dead_letters import DeadLetterProducer, read_dead_letters
from thawrec.stream.kafka.settings import KafkaSettings

pytestmark = pytest.mark.apache_kafka("CreateTopics")


def make_rejected_event(offset, payload=b"{"):
    return RejectedEvent("json", "not JSON", {"topic": "ratings", "partition": 2, "offset": offset, "line": 1}, payload)


def write_dead_letters(settings, rejected_events):
    buffer = DeadLetterBuffer()
    with closing(DeadLetterProducer(settings, buffer)) as producer:
        buffer.extend(rejected_events)
        producer.submit_buffered()
        assert producer.flush(60)
        assert (len(buffer), producer.failed_count) == (0, 0)


def get_retention_configs(settings):
    topic = settings.get_topic("dead-letters")
    with open_admin(settings) as admin:
        entries = fetch_topic_configs(admin, [topic], DEAD_LETTER_LIMITS_MS)[topic]
    return {name: int(entry["value"]) for name, entry in entries.items()}


def test_dead_letter_has_reason_source_location_and_payload(settings):
    write_dead_letters(settings, [make_rejected_event(5, b"caf\xe9"), make_rejected_event(6, b"\x00" * 2_000_000)])
    small, large = read_dead_letters(settings, 10)
    assert small.pop("at") > 0
    source_location = {"topic": "ratings", "partition": 2, "offset": 5, "line": 1}
    assert small == {"reason": "not JSON", "code": "json", **source_location, "payload": "caf\\xe9", "truncated": False}
    assert (len(large["payload"]), large["truncated"]) == (MAX_PAYLOAD_BYTES, True)


def test_burst_is_written_completely(settings):
    create_topic(settings, "dead-letters", partition_count=3)
    write_dead_letters(settings, map(make_rejected_event, range(2500)))
    assert sorted(dead_letter["offset"] for dead_letter in read_dead_letters(settings, 5000)) == list(range(2500))


def test_rejected_writes_are_counted_and_later_ones_succeed(settings, caplog):
    create_topic(settings, "dead-letters", configs={"max.message.bytes": "1000"})
    buffer = DeadLetterBuffer()
    with closing(DeadLetterProducer(settings, buffer)) as producer:
        for offset, (payload, is_written) in enumerate([(b"private" * 1000, False), (b"{", True)]):
            buffer.extend([make_rejected_event(offset, payload)])
            producer.submit_buffered()
            assert producer.flush(60) == is_written
        assert producer.failed_count == 1
    assert "1 dead letters were not written" in caplog.text
    assert "private" not in caplog.text


def test_buffer_is_bounded_and_keeps_its_events_while_kafka_is_unavailable(monkeypatch):
    monkeypatch.setattr(dead_letter_buffer, "MAX_PENDING_BYTES", 100_000)
    settings = KafkaSettings(kafka=f"127.0.0.1:{find_free_port()}", kafka_option=["bootstrap_timeout_ms=100"])
    buffer = DeadLetterBuffer()
    dropped_events = buffer.extend(make_rejected_event(offset, b"x" * 1000) for offset in range(1000))
    with closing(DeadLetterProducer(settings, buffer)) as producer:
        producer.submit_buffered()
        assert not producer.flush(0.3)
    assert 0 < len(buffer) <= 100
    assert len(buffer) + len(dropped_events) == 1000


def test_new_topic_has_bounded_retention(settings):
    write_dead_letters(settings, [make_rejected_event(0)])
    assert get_retention_configs(settings) == DEAD_LETTER_LIMITS_MS


def test_existing_topic_gets_limits_only_where_it_inherits_a_longer_duration(settings, open_source):
    create_topic(settings, "dead-letters", configs={"retention.ms": "-1"})
    inherited_configs = get_retention_configs(settings)
    assert inherited_configs["segment.ms"] > DEAD_LETTER_LIMITS_MS["segment.ms"]
    open_source(settings.model_copy(update={"dead_letters_topic": settings.get_topic("dead-letters")}))
    assert get_retention_configs(settings) == inherited_configs
    open_source(settings)
    wait_until(lambda: get_retention_configs(settings) == DEAD_LETTER_LIMITS_MS | {"retention.ms": -1})


def test_command_prints_latest_dead_letters_with_escaped_payloads(settings, capsys):
    command = ["dead-letters", "--kafka", settings.kafka, "--namespace", settings.namespace]
    assert main(command) == 0
    stdout, stderr = capsys.readouterr()
    assert not stdout and f"{settings.get_topic('dead-letters')} does not exist" in stderr
    create_topic(settings, "dead-letters")
    main(command)
    assert "No dead letters" in capsys.readouterr().out
    send_values(settings, [b"junk", b"[]", None], "dead-letters")
    write_dead_letters(settings, [make_rejected_event(offset, b"\x1b[2J[red]") for offset in range(3)])
    assert main([*command, "--json", "--last", "2"]) == 0
    assert [json.loads(line)["offset"] for line in capsys.readouterr().out.splitlines()] == [1, 2]
    assert main(command) == 0
    assert capsys.readouterr().out.count("\\x1b[2J[red]") == 3
