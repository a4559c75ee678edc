"""The service on existing infrastructure: authentication, custom topic and key names, and custom event schemas."""

import json

import confluent_kafka
import pytest

from scripts.stack.kafka import run_kafka_tool
from tests.service.checkpoint_inspection import find_files_containing
from tests.service.event_generators import compute_genre_fraction, generate_genre_ratings

pytestmark = pytest.mark.apache_kafka("consumer groups")

RATINGS = generate_genre_ratings()


@pytest.fixture
def secure_service(create_deployment, secure_kafka, secure_redis, tmp_path_factory):
    """A deployment that cannot create topics. Kafka credentials come from a file, Redis's from the environment."""
    service = create_deployment(secure_kafka.bootstrap, secure_redis.url)
    service.kafka_options |= secure_kafka.get_client_options()
    config = tmp_path_factory.mktemp("secrets") / "kafka.conf"
    options = secure_kafka.get_client_options(username=secure_kafka.limited_username)
    config.write_text("".join(f"{name}={value}\n" for name, value in options.items()))
    service.environment |= {
        "THAWREC_KAFKA_CONFIG": str(config),
        "THAWREC_REDIS": secure_redis.url.replace(f":{secure_redis.password}@", ""),
        "THAWREC_REDIS_PASSWORD": secure_redis.password,
    }
    return service


def test_sasl_and_tls_work_with_only_ratings_topic_and_leak_no_secret(secure_service, secure_kafka, secure_redis):
    service = secure_service
    assert "Create it" in service.fork_replica().wait_for_error_exit()
    service.create_topic("ratings")
    service.send_events("ratings", [*RATINGS, b"lost"], per_record=100)
    replica = service.fork_replica()
    status = service.wait_until_settled(ratings=len(RATINGS), dead_letters_failed=1)
    assert "dead letters" in status["problems"]
    assert len(service.get_users_with_lists()) == status["users"]
    with service.connect_admin() as admin:
        assert [topic for topic in admin.list_topics() if service.namespace in topic] == [service.get_topic("ratings")]

    for event_type in ("social", "dead-letters"):
        service.create_topic(event_type)
    service.send_events("social", [*({"user": "zoe", "friend": f"jazz-fan-{n}"} for n in range(3)), b"kept"])
    service.wait_until_settled(links=6, rejected=2, dead_letters_pending=0, dead_letters_failed=1)
    assert [dead_letter["payload"] for dead_letter in service.read_dead_letters()] == ["kept"]
    assert (
        compute_genre_fraction("jazz", json.loads(service.run_command("get", "zoe", "--json").stdout)["items"][:10])
        >= 0.9
    )

    secure_redis.restart()  # outage messages are likely to leak credentials
    service.wait_until_settled()
    for key in service.get_all_keys():
        assert secure_redis.password.encode() not in (service.redis.dump(key) or b"")
    assert secure_redis.password not in json.dumps([service.get_json("status"), service.get_replica_statuses()])
    replica.stop()
    assert "Redis" in replica.log
    assert not find_files_containing(service.directory, secure_kafka.password)  # logs and checkpoints


@pytest.mark.parametrize(("variable", "cause"), [("KAFKA", "Authentication failed"), ("REDIS", "password")])
def test_wrong_password_is_reported_without_its_value(secure_service, variable, cause):
    secure_service.environment[f"THAWREC_{variable}_PASSWORD"] = "hunter2"
    replica = secure_service.fork_replica("--connect-seconds", 0)
    assert cause in replica.wait_for_error_exit()
    assert "hunter2" not in replica.log


def test_custom_topic_group_and_prefix_names_and_kafka_tool_reports_lag(service):
    name = service.namespace
    service.key_prefix, group = f"shop:{name}", f"{name}-readers"
    service.environment |= {"THAWREC_RATINGS_TOPIC": f"{name}-stars", "THAWREC_DEAD_LETTERS_TOPIC": f"{name}-rejected"}
    replica = service.fork_replica("--group", group, "--key-prefix", service.key_prefix)
    service.send_events("ratings", [*RATINGS[:99], b"junk"])
    service.wait_until_settled(ratings=99, dead_letters_pending=0)
    assert not list(service.redis.scan_iter(f"{name}:*", 5000))
    assert [dead_letter["topic"] for dead_letter in service.read_dead_letters()] == [f"{name}-stars"]

    def describe_group_offsets():
        table = run_kafka_tool("consumer-groups", service.kafka, "--describe", "--group", group)
        return [row[3:6] for row in map(str.split, table.splitlines()) if row[1:2] == [f"{name}-stars"]]

    service.wait_until(lambda: describe_group_offsets() == [["100", "100", "0"]], "a commit")
    replica.pause()
    service.send_events("ratings", RATINGS[100:130])
    assert describe_group_offsets() == [["100", "130", "30"]]


def test_added_partitions_are_read_while_running_and_after_restart(service):
    service.create_topic("ratings")
    replica = service.fork_replica()
    service.wait_until_settled()
    for partition in (1, 2):
        with service.connect_admin() as admin:
            admin.create_partitions({service.get_topic("ratings"): partition + 1})
        service.reset_producer()
        service.send_events("ratings", RATINGS[100 * partition - 100 : 100 * partition], partition=partition)
        if partition == 2:
            service.fork_replica()
        service.wait_until_settled(ratings=100 * partition, events=100 * partition)
        if partition == 1:
            replica.stop()


def test_aborted_transactions_are_ignored(service):
    service.fork_replica()
    service.wait_until_settled()
    producer = confluent_kafka.Producer({"bootstrap.servers": service.kafka, "transactional.id": service.namespace})
    producer.init_transactions(120)
    for user in ("first", "aborted", "last"):
        producer.begin_transaction()
        producer.produce(service.get_topic("ratings"), json.dumps({"user": user, "item": "i1", "rating": 5}))
        producer.flush(120)
        (producer.abort_transaction if user == "aborted" else producer.commit_transaction)(120)
    service.wait_until(lambda: "last" in service.get_users_with_lists(), "the last transaction")
    service.wait_until_settled(ratings=2, events=2, rejected=0)
    assert service.get_users_with_lists() == {"first", "last"}


def test_field_mapping_applies_to_backfill_and_topic_and_overlap_counts_once(service, tmp_path):
    def to_custom_schema(event, **overrides):
        return {
            "reader": event["user"],
            "book": {"isbn": event["item"]},
            "stars": event["rating"],
            "at": event["ts"],
        } | overrides

    service.environment |= {
        "THAWREC_MAP": "ratings.user=reader ratings.item=book.isbn ratings.rating=stars ratings.ts=at",
        "THAWREC_DELETED_IF": "ratings.status=removed",
    }
    export = tmp_path / "export.jsonl"
    export.write_text("".join(json.dumps(to_custom_schema(event)) + "\n" for event in RATINGS[:2000]))
    service.send_events("ratings", map(to_custom_schema, RATINGS[:1500]), per_record=100)
    service.truncate_topic("ratings")
    service.send_events("ratings", map(to_custom_schema, RATINGS[1500:]), per_record=100)
    service.send_events("ratings", [to_custom_schema(RATINGS[0], status="removed", at=1_750_000_000)])
    service.run_command("replay", "--ratings", export, "--state-dir", tmp_path / "state", "--strategy", "tosocial")

    replica = service.fork_replica(scale=None)
    status = service.wait_until_settled(ratings=len(RATINGS) - 1, rejected=0, backfilled=2000)
    assert len(service.get_users_with_lists()) == status["users"] == 120
    replica.stop()

    assert "reflect a backfill" in service.fork_replica(state_name="empty").wait_for_error_exit()
    service.run_command("replay", "--ratings", export, "--state-dir", tmp_path / "state", "--strategy", "tosocial")
    service.fork_replica()
    service.wait_until_settled(ratings=len(RATINGS) - 1, events=status["events"] + 2000)  # the deletion persists
