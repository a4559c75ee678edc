"""Conditions of a reachable Redis that cost readers data: each is reported, and the service recovers from it."""

import json
from unittest.mock import patch

import pytest

from tests.service.event_generators import generate_bulk_ratings, generate_genre_ratings
from tests.service.probe_client import ProbeClient

pytestmark = pytest.mark.apache_kafka("consumer groups")

RATINGS = generate_genre_ratings()


def shorten_timeouts():
    patch("thawrec.consumers.monitoring.publishing_monitor._MIN_BACKLOG_TIMEOUT_SECONDS", 3).start()
    patch("thawrec.consumers.monitoring.problems.EVICTION_REPORT_SECONDS", 4).start()
    patch("thawrec.consumers.publishing.reconciler._SCAN_INTERVAL_SECONDS", 1).start()


def start_replica(service, *flags):
    probes = ProbeClient()
    return service.fork_replica("--metrics-port", probes.port, *flags, initializer=shorten_timeouts), probes


def wait_for_problem(service, probes, label, expected_codes=(200, 503, 503)):
    """Wait until the status, the metrics and the probes all show the problem `label`, and return its message."""

    def get_message():
        message = (service.get_json("status") or {}).get("problems", {}).get(label)
        assert message
        assert f'thawrec_problem{{part="{label}"}} 1' in probes.get("metrics")
        assert probes.get_status_codes() == list(expected_codes)
        return message

    return service.wait_until(get_message, f"the problem '{label}'")


def test_full_redis_is_reported_takes_erasures_and_is_freed_by_publish_cold(create_deployment, kafka, dedicated_redis):
    service = create_deployment(kafka, dedicated_redis.url)
    replica, probes = start_replica(service)
    service.send_events("ratings", generate_bulk_ratings(40_000), per_record=1000)
    service.wait_until_settled(ratings=40_000)
    list_bytes = sum(
        service.redis.strlen(f"{service.key_prefix}:user:{user}") for user in service.get_users_with_lists()
    )
    service.redis.config_set("maxmemory", service.redis.info("memory")["used_memory"] - list_bytes // 2)

    service.send_events("ratings", [{"user": "zoe", "item": "i1", "rating": 5}])
    service.send_events("users", [{"user": "b7", "deleted": True}])
    service.send_events("items", [{"item": "i1", "title": "One"}])
    assert "maxmemory" in wait_for_problem(service, probes, "redis memory")
    service.wait_until(lambda: service.get_json("user:b7") is None, "the erased user's list to be deleted")
    assert service.get_json("user:zoe") is None
    replica.stop()

    start_replica(service, "--publish", "cold")
    service.wait_until_settled(problems={})
    assert service.get_users_with_lists() == {"zoe"}
    service.wait_until(lambda: service.redis.hget(f"{service.key_prefix}:titles", "i1") == b"One", "the title")


def test_eviction_of_lists_is_reported(create_deployment, kafka, dedicated_redis):
    service = create_deployment(kafka, dedicated_redis.url)
    _, probes = start_replica(service)
    service.send_events("ratings", RATINGS, per_record=100)
    service.wait_until_settled(ratings=len(RATINGS))
    service.redis.expire(f"{service.key_prefix}:user:jazz-fan-3", 3600)  # makes it a candidate of volatile-lru
    dedicated_redis.execute_command("CONFIG SET maxmemory-policy volatile-lru maxmemory 1\r\nCONFIG SET maxmemory 0")
    assert "evicts lists" in wait_for_problem(service, probes, "redis memory")
    service.wait_until_settled(problems={})
    assert service.get_items("jazz-fan-3")


def test_lost_titles_are_reported_and_rewritten(service):
    _, probes = start_replica(service)
    titles_key, items = f"{service.key_prefix}:titles", [{"item": f"i{n}", "title": f"Title {n}"} for n in range(5)]
    service.send_events("items", [*items[:4], {"item": "untitled"}])
    service.wait_until_settled(items=5, problems={})
    service.redis.delete(titles_key)
    service.send_events("items", items[4:])  # recreates the hash with one field
    wait_for_problem(service, probes, "titles")
    service.wait_until_settled(problems={})
    assert (service.redis.hlen(titles_key), probes.get_metric("title_evictions")) == (5, 1)


def test_backlog_that_does_not_drain_is_reported(service):
    _, probes = start_replica(service)
    service.wait_until_settled()
    key = f"{service.key_prefix}:user:zoe"
    service.redis.set(key, json.dumps({"clock": 10**9, "items": []}, separators=(",", ":")))  # fences every write
    service.send_events("ratings", [{"user": "zoe", "item": "i1", "rating": 5}])
    wait_for_problem(service, probes, "backlog")
    service.redis.delete(key)
    service.wait_until_settled(problems={})
    assert probes.get_status_codes() == [200, 200, 200]


def test_foreign_keys_survive_and_a_blocked_list_is_reported(service):
    prefix = f"{service.key_prefix}:user:"
    service.redis.set(f"{prefix}42:cart", "3 books")
    service.redis.hset(f"{prefix}43", "name", "Zoe")
    service.redis.hset(f"{prefix}jazz-fan-3", "name", "Fred")
    replica, probes = start_replica(service)
    service.send_events("ratings", RATINGS, per_record=100)
    service.send_events("users", [{"user": "43", "deleted": True}])
    assert f"{prefix}jazz-fan-3" in wait_for_problem(service, probes, "foreign keys", (200, 200, 200))
    service.wait_until_settled(ratings=len(RATINGS))
    assert len(service.get_users_with_lists()) == 120 + 2
    assert service.redis.hgetall(f"{prefix}jazz-fan-3") == {b"name": b"Fred"}

    service.redis.delete(f"{prefix}jazz-fan-3")
    service.wait_until_settled(problems={})
    assert service.get_items("jazz-fan-3")
    replica.stop()
    service.run_command("reset", "--yes")
    assert service.get_all_keys() == {f"{prefix}42:cart", f"{prefix}43"}
    assert service.redis.getdel(f"{prefix}42:cart") == b"3 books"
