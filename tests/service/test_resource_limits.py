"""The Redis key set stays bounded, and a user with many events does not starve other users."""

import itertools
import json
import time

import pytest

from tests.service.event_generators import generate_genre_ratings

pytestmark = pytest.mark.apache_kafka("consumer groups")

RATINGS = generate_genre_ratings()


def test_key_set_is_unchanged_by_rebuilds_and_unknown_user_lookups(service):
    service.send_events("ratings", RATINGS, per_record=100)
    service.fork_replica("--rebuild-rise", 0.5)
    before = service.wait_until_settled(ratings=len(RATINGS))
    keys, item_numbers = service.get_all_keys(), itertools.count()

    def trigger_rebuild_and_check_count():
        item = f"new-{next(item_numbers)}"  # no single prediction fits both a 1 and a 5
        service.send_events(
            "ratings", [{"user": f"jazz-fan-{n}", "item": item, "rating": (1, 5)[n % 2]} for n in range(4)], 4
        )
        return service.get_json("status")["rebuilds"] >= before["rebuilds"] + 100

    service.wait_until(trigger_rebuild_and_check_count, "a hundred rebuilds")
    assert json.loads(service.run_command("get", "unknown-user", "--json").stdout)["fallback"]
    service.wait_until_settled(users=before["users"])
    new_item_keys = {f"{service.key_prefix}:item:new-{number}" for number in range(next(item_numbers))}
    assert service.get_all_keys() == keys | new_item_keys


def test_user_with_million_followers_does_not_starve_others(create_deployment, kafka, dedicated_redis):
    service = create_deployment(kafka, dedicated_redis.url)
    dedicated_redis.execute_command("CONFIG SET appendonly no")
    link_template = b'{"user":"f%d","friend":"star","mutual":false,"ts":1700000000}'
    service.send_events("ratings", RATINGS, per_record=100)
    service.send_events("ratings", (b'{"user":"star","item":"s%d","rating":4}' % n for n in range(100_000)), 5000)
    service.send_events("social", (link_template % n for n in range(1_000_000)), 5000)
    service.fork_replica("--top-k", 5)
    service.wait_until(lambda: (service.get_json("status") or {}).get("state") == "serving", "the catch-up")
    assert service.get_json("status")["links"] == 1_000_000

    def assert_precedes_backlog(condition, description):
        """Measure latency in ranked lists rather than seconds, so that the result is independent of machine speed."""
        before = service.get_json("status")["lists_ranked"]
        service.wait_until(condition, description)
        now = time.time()
        status = service.wait_until(
            lambda: (status := service.get_json("status"))["at"] > now and status, "a new status"
        )
        assert status["lists_ranked"] - before < 500_000
        assert status["pending_lists"] > 100_000
        return status

    service.send_events("ratings", [{"user": "star", "item": "jazz-1", "rating": 5}])
    service.send_events("social", [{"user": "zoe", "friend": "star"}, {"user": "fred", "friend": "jazz-fan-1"}])
    assert_precedes_backlog(lambda: all(map(service.get_items, ("zoe", "fred", "star"))), "the new users' lists")

    service.send_events("users", [{"user": "star", "deleted": True}])
    assert_precedes_backlog(lambda: not service.get_items("star"), "the erasure")
    service.send_events("ratings", [{"user": "amy", "item": "jazz-1", "rating": 5}])
    status = assert_precedes_backlog(lambda: service.get_items("amy"), "another new user's list")
    assert (status["ratings"], status["links"]) == (len(RATINGS) + 1, 2)
