from contextlib import closing

import pytest
from kafka import KafkaConsumer, KafkaProducer

from tests.servers import wait_until
from tests.support.kafka_topics import read_values
from thawrec.producers import Producer
from thawrec.stream.errors import ThawrecError
from thawrec.stream.kafka.group_member import GroupMember
from thawrec.stream.kafka.settings import KafkaSettings


def get_options(assignments, client_type=KafkaProducer):
    return KafkaSettings(kafka_option=assignments.split()).get_client_options(client_type)


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("security_protocol=ssl", {"security_protocol": "SSL"}),
        ("SECURITY.PROTOCOL=Sasl_Ssl sasl_mechanism=scram-sha-256", {"sasl_mechanism": "SCRAM-SHA-256"}),
        ("compression_type=none", {"compression_type": None}),
        ("compression.type=ZSTD", {"compression_type": "zstd"}),
        ("acks=ALL", {"acks": -1}),
        ("enable_idempotence=no", {"enable_idempotence": False}),
        ("request_timeout_ms=120000 delivery_timeout_ms=120000", {"delivery_timeout_ms": 120_000}),
    ],
)
def test_option_is_normalized(assignment, expected):
    assert expected.items() <= get_options(assignment).items()


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        ("security_protocol=tls", "expected one of PLAINTEXT, SSL, SASL_PLAINTEXT, SASL_SSL"),
        ("security_protocol=sasl_ssl sasl_mechanism=scram", "expected one of .*SCRAM-SHA-256"),
        ("security_protocol=sasl_ssl", "requires --kafka-option sasl_mechanism"),
        ("ssl_cafile=ca.pem", "ssl_cafile requires --kafka-option security_protocol=SSL"),
        ("security_protocol=ssl sasl_plain_username=zoe", "requires --kafka-option security_protocol=SASL_SSL"),
        ("security_protocol=ssl ssl_ciphers=HIGH", "does not apply 'ssl_ciphers'"),
        ("security_protocol=ssl ssl_check_hostname=null", "expected true or false"),
        ("compression_type=brotli", "expected one of none, gzip"),
        ("linger_ms=true", "expected a non-negative integer"),
        ("request_timeout_ms=-1", "expected a non-negative integer"),
        (
            "request_timeout_ms=9000 delivery_timeout_ms=8000",
            "delivery_timeout_ms must be greater than request_timeout_ms",
        ),
    ],
)
def test_invalid_or_ineffective_option_is_rejected(assignments, message):
    with pytest.raises(ThawrecError, match=message):
        get_options(assignments)


def test_timeouts_without_conflict_keep_their_defaults():
    assert "connections_max_idle_ms" not in get_options("request_timeout_ms=60000", KafkaConsumer)


@pytest.mark.apache_kafka("consumer groups")
@pytest.mark.parametrize(
    "assignments",
    [
        "compression_type=none request_timeout_ms=600000 heartbeat_interval_ms=6000",
        "delivery_timeout_ms=9000 connections_max_idle_ms=9000",
    ],
)
def test_all_clients_accept_timeouts_that_conflict_with_defaults(settings, open_source, assignments, monkeypatch):
    monkeypatch.setenv("THAWREC_KAFKA_OPTION", assignments)
    settings = KafkaSettings(kafka=settings.kafka, namespace=settings.namespace)
    source = open_source(settings)
    with Producer(kafka=settings.kafka, namespace=settings.namespace) as producer:
        producer.rate("zoe", "i1", 5)
    assert b"zoe" in read_values(source, 1)[0]
    with closing(GroupMember(settings)) as group:
        group.join()
        wait_until(lambda: group.assignment)
