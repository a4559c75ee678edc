"""End-to-end tests: events from Kafka become recommendation lists in Redis."""

import json

import confluent_kafka
import pytest

from tests.service.event_generators import compute_genre_fraction, generate_genre_items, generate_genre_ratings
from thawrec.stream.events.timestamps import get_time_ms

pytestmark = pytest.mark.apache_kafka("consumer groups")

RATINGS = generate_genre_ratings()


def read_filmtrust(public_data_directory):
    rows = {
        name: (public_data_directory / f"filmtrust/{name}.txt").read_text().splitlines()
        for name in ("ratings", "trust")
    }
    return [[line.split() for line in lines] for lines in rows.values()]


def assert_serves_filmtrust(service, ratings, trust):
    users = {row[0] for row in ratings} | {user for row in trust for user in row[:2]}
    status = service.wait_until_settled(
        ratings=len({(user, item) for user, item, _ in ratings}), links=len(trust), rejected=0
    )
    assert status["users"] == len(users)
    assert status["rebuilds"] >= 3
    assert service.get_users_with_lists() == users
    lists = {user: service.get_json(f"user:{user}") for user in users}
    for recommendations in lists.values():
        assert len(set(recommendations["items"])) == len(recommendations["reasons"]) == 20
        assert recommendations["scores"] == sorted(recommendations["scores"], reverse=True)
    assert not any(item in lists[user]["items"] for user, item, _ in ratings)


def test_filmtrust_from_produce_command(service, public_data_directory):
    service.spawn_replica(scale=(0.5, 4))
    directory = public_data_directory / "filmtrust"
    service.run_command(
        "produce", "--ratings", directory / "ratings.txt", "--social", directory / "trust.txt", "--directed"
    )
    assert_serves_filmtrust(service, *read_filmtrust(public_data_directory))
    assert json.loads(service.run_command("get", "1", "--json").stdout)["items"] == service.get_items("1")


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_filmtrust_from_confluent_kafka(service, public_data_directory, codec):
    ratings, trust = read_filmtrust(public_data_directory)
    producer = confluent_kafka.Producer({"bootstrap.servers": service.kafka, "compression.type": codec})
    for user, item, rating in ratings:
        event = {"user": int(user), "item": item, "rating": float(rating)}
        producer.produce(f"{service.namespace}.ratings", json.dumps(event))
    for user, friend, _ in trust:
        producer.produce(f"{service.namespace}.social", json.dumps({"user": user, "friend": friend, "mutual": False}))
    assert producer.flush(120) == 0
    service.spawn_replica(scale=(0.5, 4))
    assert_serves_filmtrust(service, ratings, trust)


def test_new_user_gets_friends_genre_without_rated_or_seen_items(service):
    service.spawn_replica()
    service.send_events("ratings", RATINGS, per_record=50)
    for genre in ("jazz", "punk"):
        service.send_events("social", [{"user": f"new-{genre}", "friend": f"{genre}-fan-{n}"} for n in range(3)])
    service.wait_until_settled(ratings=len(RATINGS), links=12)
    for genre in ("jazz", "punk"):
        assert compute_genre_fraction(genre, service.get_items(f"new-{genre}")[:10]) >= 0.9

    first, second = service.get_items("new-jazz")[:2]
    service.send_events("ratings", [{"user": "new-jazz", "item": first, "rating": 5}], partition=0)
    ts = get_time_ms() + 1
    service.wait_until(lambda: get_time_ms() >= ts, "a timestamp after the rating's")
    service.send_events("ratings", [{"user": "new-jazz", "item": second, "seen": True, "ts": ts}], partition=0)
    service.wait_until(lambda: service.get_as_of("new-jazz") == ts / 1000, "the new list")
    assert not {first, second} & set(service.get_items("new-jazz"))
    assert len(service.get_json("default")["items"]) == 20


@pytest.mark.parametrize("strategy", ["blend", "tosocial", "popularity", "mf", "user-cf", "taxonomy"])
def test_each_strategy_recommends_preferred_genre(service, strategy):
    # Popularity is not personalized, so the expected genre must be the majority's.
    ratings = [event for event in RATINGS if strategy != "popularity" or not event["user"].startswith("punk")]
    ratings += [{"user": "zoe", "item": f"jazz-{n}", "rating": 5} for n in range(4)]
    service.send_events("items", generate_genre_items())
    service.send_events("ratings", ratings, per_record=100)
    service.send_events("social", [{"user": "zoe", "friend": f"jazz-fan-{n}"} for n in range(3)])
    service.spawn_replica("--strategy", strategy)
    service.wait_until_settled(ratings=len(ratings), strategy=strategy)
    assert compute_genre_fraction("jazz", service.get_items("zoe")[:10]) >= 0.9


def test_invalid_event_is_dead_lettered_and_rest_of_record_is_processed(service):
    service.spawn_replica()
    valid_events = [{"user": "zoe", "item": f"i{n}", "rating": 4} for n in range(3)]
    service.send_events(
        "ratings",
        [valid_events[0], b"{broken", {"user": "zoe", "item": "i9", "rating": 11}, valid_events[1]],
        per_record=4,
    )
    service.send_events("ratings", valid_events[2:])
    service.wait_until_settled(ratings=3, rejected=2, dead_letters_pending=0)
    dead_letters = service.read_dead_letters()
    locations = [
        (dead_letter["topic"], dead_letter["partition"], dead_letter["offset"], dead_letter["line"])
        for dead_letter in dead_letters
    ]
    assert sorted(locations) == [(f"{service.namespace}.ratings", 0, 0, line) for line in (2, 3)]
    assert all(dead_letter["reason"] for dead_letter in dead_letters)
    assert "outside the scale 1 to 5" in service.replicas[0].log


def test_restart_resumes_from_checkpoint(service):
    replica = service.spawn_replica()
    service.send_events("ratings", RATINGS[:2000], per_record=20)
    before = service.wait_until_settled(ratings=2000)
    replica.stop()
    service.send_events("ratings", RATINGS[2000:], per_record=20)
    service.spawn_replica(scale=None)
    after = service.wait_until_settled(ratings=len(RATINGS))
    assert after["events"] == len(RATINGS)
    assert after["rebuilds"] > before["rebuilds"]


def test_idle_stream_triggers_rebuild(service):
    service.spawn_replica()
    service.send_events("ratings", RATINGS[:3])
    status = service.wait_until_settled(ratings=3, rebuilds=1)
    assert status["diff"] < status["threshold"]


def test_publish_cold_writes_keys_only_for_cold_users(service):
    service.spawn_replica("--publish", "cold")
    service.send_events("ratings", RATINGS + [{"user": "zoe", "item": f"jazz-{n}", "rating": 5} for n in range(5)], 100)
    service.wait_until_settled(ratings=len(RATINGS) + 5)
    assert service.get_users_with_lists() == {"zoe"}
    service.send_events("ratings", [{"user": "zoe", "item": "jazz-5", "rating": 5}])
    service.wait_until_settled(ratings=len(RATINGS) + 6)
    assert service.get_users_with_lists() == set()
