"""Erasure and withdrawal against wrong clocks, rows that are sent again, and a reset."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.service.checkpoint_inspection import find_files_containing, read_stored_state
from tests.support.kafka_topics import create_topic, open_admin
from thawrec.stream.kafka.clients import fetch_topic_configs
from thawrec.stream.kafka.settings import KafkaSettings

pytestmark = pytest.mark.apache_kafka("consumer groups and topic settings")

ERASED_USER = "eve-to-be-erased"
OTHER_RATING = {"user": "fred", "item": "i1", "rating": 5}


def test_replicas_agree_on_an_erasure_despite_wrong_clocks_and_resent_rows(service, tmp_path):
    replicas = [service.fork_replica(state_name="live")]
    service.wait_until_settled()
    local_time = (datetime.now(UTC) + timedelta(hours=9)).replace(tzinfo=None).isoformat()
    timestamps = [time.time() + 2, time.time() + 20 * 3600, local_time, time.time(), None]
    ratings = [{"user": ERASED_USER, "item": f"old-{n}", "rating": 5, "ts": ts} for n, ts in enumerate(timestamps)]
    service.send_events("ratings", [OTHER_RATING, *ratings])
    service.send_events("users", [{"user": ERASED_USER, "deleted": True, "ts": int(time.time())}])
    service.wait_until_settled(ratings=1, users=1)
    (path := tmp_path / "ratings.csv").write_text(f"user,item,rating\n{ERASED_USER},old-0,5\n")
    service.run_command("produce", "--ratings", path)
    service.send_events("ratings", [OTHER_RATING | {"item": "i2"}])
    service.wait_until_settled(ratings=2, users=1)
    assert not service.get_items(ERASED_USER)

    service.send_events("ratings", [{"user": ERASED_USER, "item": "new", "rating": 4}])
    replicas.append(service.fork_replica(state_name="new"))
    service.wait_for_replica_count(2, ratings=3, users=2)
    assert service.get_items(ERASED_USER)
    for replica in replicas:
        replica.stop()
    assert read_stored_state(replicas[0].state_directory) == read_stored_state(replicas[1].state_directory)


def test_produce_restores_a_withdrawn_item_from_an_undated_row(service, tmp_path):
    service.fork_replica()
    service.send_events("items", [{"item": "i1", "deleted": True}, {"item": "i2"}])
    service.wait_until_settled(items=1)
    (path := tmp_path / "items.csv").write_text("item,title\ni1,Back\n")
    service.run_command("produce", "--items", path)
    service.wait_until_settled(items=2)


def test_erasures_outlast_a_reset_and_apply_to_a_later_backfill(service, tmp_path):
    (ratings_path := tmp_path / "ratings.csv").write_text(
        f"user,item,rating,ts\n{ERASED_USER},i1,5,1700000000\nfred,i1,4,1700000000\n"
    )
    (users_path := tmp_path / "users.csv").write_text(f"user,deleted\n{ERASED_USER},true\n")
    state_directory = service.directory / "state"
    replay = "replay", "--strategy", "popularity", "--scale", 1, 5, "--state-dir", state_directory
    reset = "reset", "--state-dir", state_directory, "--yes"
    service.run_command(*replay, "--users", users_path)
    assert "kept 1 erasures" in service.run_command(*reset).stdout

    service.run_command(*replay, "--ratings", ratings_path)
    assert len(read_stored_state(state_directory)["ratings"]) == 1
    service.run_command(*reset)

    service.send_events("ratings", [OTHER_RATING, OTHER_RATING | {"user": ERASED_USER, "ts": 1_700_000_000}])
    replica = service.fork_replica()
    service.wait_until_settled(events=2, ratings=1, users=1)
    replica.stop()
    assert not find_files_containing(state_directory, ERASED_USER)


def test_an_existing_topic_keeps_its_timestamp_type_and_an_inherited_one_is_logged(service):
    name, settings = "message.timestamp.type", KafkaSettings(kafka=service.kafka, namespace=service.namespace)
    create_topic(settings, "ratings")
    create_topic(settings, "social", configs={name: "CreateTime"})
    replica = service.fork_replica()
    service.wait_until_settled()
    topics = list(map(settings.get_topic, ["ratings", "social", "users"]))
    with open_admin(settings) as admin:
        entries = fetch_topic_configs(admin, topics, [name])
    assert [entries[topic][name]["value"] for topic in topics] == ["CreateTime", "CreateTime", "LogAppendTime"]
    assert f"the record timestamps of {topics[0]}, so" in replica.log
