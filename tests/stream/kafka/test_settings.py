import logging
import threading
from contextlib import closing

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType
from pydantic import ValidationError

from tests.servers import wait_until
from tests.support.kafka_topics import create_topic, open_admin, poll_until, read_values
from thawrec.stream.errors import ThawrecError
from thawrec.stream.events.batch import RejectedEvent
from thawrec.stream.kafka.clients import connect, connect_admin
from thawrec.stream.kafka.dead_letter_buffer import DeadLetterBuffer
from thawrec.stream.kafka.dead_letters import DeadLetterProducer, read_dead_letters
from thawrec.stream.kafka.group_member import GroupMember
from thawrec.stream.kafka.settings import KafkaSettings
from thawrec.stream.kafka.source import KafkaSource

REJECTED_EVENT = RejectedEvent("json", "not JSON", {"topic": "t", "partition": 0, "offset": 0, "line": 1}, b"private")


def test_topic_and_group_names_default_to_the_namespace():
    settings = KafkaSettings(namespace="shop", social_topic="follows")
    assert settings.all_topics == [
        "shop.ratings",
        "shop.interactions",
        "follows",
        "shop.users",
        "shop.items",
        "shop.dead-letters",
    ]
    assert (settings.group_id, KafkaSettings(group="mine").group_id) == ("shop", "mine")


@pytest.mark.parametrize(
    "invalid_fields",
    [{"kafka": "user:secret@host:9092"}, {"kafka": "host:port"}, {"dead_letters_topic": "thawrec.ratings"}],
)
def test_invalid_brokers_and_duplicate_topics_are_rejected(invalid_fields):
    with pytest.raises(ValidationError) as error_info:
        KafkaSettings(**invalid_fields)
    assert "secret" not in str(error_info.value)


def test_options_are_typed_and_passed_to_the_clients_that_accept_them(tmp_path):
    config = tmp_path / "kafka.conf"
    config.write_text(
        "# comment\n\nsecurity.protocol = SASL_SSL\nsasl_plain_password=0012=#\nsasl.mechanism=PLAIN\nlinger_ms=1\n"
    )
    assignments = ["linger_ms=5", "ssl_check_hostname=False", "api_version=2.1", "acks=all"]
    settings = KafkaSettings(kafka="a:1,[::1]:2", kafka_config=config, kafka_option=assignments)
    expected = {"linger_ms": 5, "ssl_check_hostname": False, "api_version": (2, 1), "sasl_plain_password": "0012=#"}
    assert expected.items() <= settings.get_client_options(KafkaProducer, linger_ms=9).items()
    assert "linger_ms" not in settings.get_client_options(KafkaConsumer)


@pytest.mark.parametrize(
    "assignment",
    ["hunter2", "hunter2=1", "linger_ms=hunter2", "auto_offset_reset=hunter2", "sasl_plain_password=hunter2"],
)
def test_invalid_option_is_rejected_without_quoting_it(assignment):
    with pytest.raises(ThawrecError, match="--kafka-option") as error_info:
        KafkaSettings(kafka_option=[assignment]).get_client_options(KafkaAdminClient)
    assert "hunter2" not in str(error_info.value)


def test_reprs_and_dumps_contain_no_secret(monkeypatch):
    monkeypatch.setenv("THAWREC_KAFKA_PASSWORD", "hunter2")
    monkeypatch.setenv("THAWREC_KAFKA_OPTION", "security_protocol=SASL_SSL sasl_mechanism=PLAIN ssl_password=hunter2")
    settings = KafkaSettings()
    assert settings.get_client_options(KafkaConsumer)["sasl_plain_password"] == "hunter2"
    assert "hunter2" not in f"{settings!r} {settings} {settings.model_dump()}"


def make_sasl_settings(broker, namespace, mechanism="PLAIN", username="owner", **overrides):
    options = broker.get_client_options(mechanism, username) | overrides
    assignments = [f"{name}={value}" for name, value in options.items() if value]
    return KafkaSettings(kafka=broker.bootstrap, namespace=namespace, kafka_option=assignments)


def send_record(settings, event_type, value):
    with closing(connect(KafkaProducer, settings)) as producer:
        producer.send(settings.get_topic(event_type), value).get(60)


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_all_clients_work_over_sasl_and_tls_and_log_no_secret(secure_kafka, namespace, mechanism, caplog):
    caplog.set_level(logging.DEBUG)
    settings = make_sasl_settings(secure_kafka, namespace, mechanism)
    buffer = DeadLetterBuffer()
    with (
        closing(KafkaSource(settings)) as source,
        closing(GroupMember(settings)) as group,
        closing(DeadLetterProducer(settings, buffer)) as dead_letter_producer,
    ):
        send_record(settings, "ratings", b"private" * 100_000)
        assert read_values(source, 1) == [b"private" * 100_000]
        group.join()
        wait_until(lambda: group.assignment)
        buffer.extend([REJECTED_EVENT])
        dead_letter_producer.submit_buffered()
        assert dead_letter_producer.flush(60)
    assert len(read_dead_letters(settings, 5)) == 1
    leaks = {
        record.name
        for record in caplog.records
        for secret in (secure_kafka.password, "private")
        if secret in record.getMessage()
    }
    assert not leaks


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"sasl_plain_password": "hunter2"}, "Authentication failed"),
        ({"ssl_cafile": None, "bootstrap_timeout_ms": 3000}, "certificate verify failed"),
        ({"ssl_cafile": "/no/such/file", "bootstrap_timeout_ms": 3000}, "No such file"),
    ],
)
def test_failed_authentication_names_its_cause_and_leaks_no_thread(secure_kafka, namespace, overrides, cause):
    previous_threads = set(threading.enumerate())
    with pytest.raises(ThawrecError, match=cause) as error_info:
        connect_admin(make_sasl_settings(secure_kafka, namespace, **overrides))
    assert "hunter2" not in str(error_info.value)
    assert set(threading.enumerate()) <= previous_threads


def test_only_the_ratings_topic_is_required_and_no_create_permission(secure_kafka, namespace):
    owner_settings = make_sasl_settings(secure_kafka, namespace)
    limited_settings = make_sasl_settings(secure_kafka, namespace, username=secure_kafka.limited_username)
    with pytest.raises(ThawrecError, match=r"ratings does not exist.*--ratings-topic"):
        KafkaSource(limited_settings)
    create_topic(owner_settings)
    buffer = DeadLetterBuffer()
    with (
        closing(KafkaSource(limited_settings)) as source,
        closing(GroupMember(limited_settings)) as group,
        closing(DeadLetterProducer(limited_settings, buffer)) as dead_letter_producer,
    ):
        assert list(source.get_position()) == [owner_settings.get_topic("ratings")]
        assert source.get_problems() == {}
        group.join()
        wait_until(lambda: group.assignment)
        buffer.extend([REJECTED_EVENT] * 50)
        dead_letter_producer.submit_buffered()
        wait_until(lambda: dead_letter_producer.failed_count == 50)
        create_topic(owner_settings, "social")
        send_record(owner_settings, "social", b"link")
        assert read_values(source, 1) == [b"link"]


def test_unauthorized_users_topic_is_a_problem_or_an_error(secure_kafka, namespace, open_source):
    owner_settings = make_sasl_settings(secure_kafka, namespace)
    limited_settings = make_sasl_settings(secure_kafka, namespace, username=secure_kafka.limited_username)
    users_topic = owner_settings.get_topic("users")
    position = open_source(owner_settings).get_position()
    running_source = open_source(limited_settings.model_copy(update={"items_topic": f"{namespace}.absent"}))
    assert "absent does not exist" in running_source.get_problems()["topics"]
    resource = ResourcePattern(ResourceType.TOPIC, users_topic)
    with open_admin(owner_settings) as admin:
        admin.create_acls(
            [ACL(f"User:{secure_kafka.limited_username}", "*", ACLOperation.ALL, ACLPermissionType.DENY, resource)]
        )
    with pytest.raises(ThawrecError, match=users_topic):
        poll_until(running_source, lambda: False)

    assert (
        f"not authorized to read topic {users_topic}, so no erasure"
        in open_source(limited_settings).get_problems()["topics"]
    )
    with pytest.raises(ThawrecError, match=f"no longer authorized to read topic {users_topic}"):
        KafkaSource(limited_settings, position)
    with pytest.raises(ThawrecError, match=f"not authorized to read topic {users_topic}.*--users-topic"):
        KafkaSource(limited_settings.model_copy(update={"users_topic": users_topic}))


@pytest.mark.parametrize(("allowed_type", "denied_type"), [("ratings", "interactions"), ("interactions", "ratings")])
def test_one_feedback_topic_is_enough(secure_kafka, namespace, open_source, allowed_type, denied_type):
    owner_settings = make_sasl_settings(secure_kafka, namespace)
    limited_settings = make_sasl_settings(secure_kafka, namespace, username=secure_kafka.limited_username)
    create_topic(owner_settings, allowed_type)
    send_record(owner_settings, allowed_type, b"event")
    resource = ResourcePattern(ResourceType.TOPIC, owner_settings.get_topic(denied_type))
    with open_admin(owner_settings) as admin:
        admin.create_acls(
            [ACL(f"User:{secure_kafka.limited_username}", "*", ACLOperation.ALL, ACLPermissionType.DENY, resource)]
        )
    source = open_source(limited_settings)
    assert read_values(source, 1) == [b"event"]
    assert ("topics" in source.get_problems()) == (denied_type == "ratings")  # release 0.1 had no interactions topic


def test_position_without_an_interactions_topic_can_be_extended_to_any(kafka, namespace, open_source):
    settings = KafkaSettings(kafka=kafka, namespace=namespace)
    position = open_source(settings).get_position()
    released_position = {topic: position[topic] for topic in position.keys() - {settings.get_topic("interactions")}}
    settings = settings.model_copy(update={"interactions_topic": f"{namespace}.clicks"})
    create_topic(settings, "interactions")
    for value in b"expired", b"click":
        send_record(settings, "interactions", value)
    with open_admin(settings) as admin:
        admin.delete_records({TopicPartition(f"{namespace}.clicks", 0): 1})
    for stored_position in released_position, position:
        assert read_values(open_source(settings, stored_position), 1) == [b"click"]


def test_ratings_topic_may_have_the_default_name_of_the_interactions_topic():
    settings = KafkaSettings(namespace="shop", ratings_topic="shop.interactions")
    assert settings.all_topics[:2] == ["shop.interactions", "shop.interaction-events"]


def test_lowercase_security_options_connect_over_tls(secure_kafka, namespace):
    settings = make_sasl_settings(secure_kafka, namespace, security_protocol="sasl_ssl", sasl_mechanism="plain")
    with closing(connect_admin(settings)) as admin:
        assert admin.describe_cluster()["brokers"]
