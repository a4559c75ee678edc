"""Expired users leave Redis and the checkpoints, across crashes and on every replica."""

import time

import pytest

from tests.service.checkpoint_inspection import find_files_containing, read_latest_checkpoint, read_stored_state

pytestmark = pytest.mark.apache_kafka("consumer groups")

DAY_SECONDS = 86_400
NOW = int(time.time()) - 3600
FLAGS = "--retention-days", 7.5, "--checkpoint-seconds", 0.5
OLD_USERS, NEW_USERS = ({f"{age}-visitor-{n}" for n in range(20)} for age in ("expiring", "current"))


def send_views(service, user_ids, item_prefix, days_ago):
    ts = NOW - days_ago * DAY_SECONDS
    events = [
        {"user": user, "item": f"{item_prefix}-{(index + n) % 8}", "type": "view", "ts": ts}
        for index, user in enumerate(sorted(user_ids))
        for n in range(3)
    ]
    service.send_events("interactions", events, per_record=10)


def send_old_events(service):
    ts = NOW - 30 * DAY_SECONDS
    send_views(service, OLD_USERS, "expiring-item", 30)
    account = {"user": "expiring-account", "alias": "expiring-visitor-0", "attributes": {"town": "expiring"}, "ts": ts}
    service.send_events("users", [account])
    service.send_events("ratings", [{"user": "rater", "item": "rated", "rating": 5, "ts": ts}])


def wait_for_expiry(service, *replicas):
    service.wait_until(lambda: service.get_users_with_lists() == NEW_USERS | {"rater"}, "the expired keys to go")
    service.wait_until(
        lambda: not any(b"expiring" in (service.redis.dump(key) or b"") for key in service.get_all_keys()),
        "the expired items to leave the lists",
    )
    for replica in replicas:
        service.wait_until(
            lambda directory=replica.state_directory: not find_files_containing(directory, "expiring"),
            "the expired ids to leave both checkpoints",
        )


def test_expiry_covers_redis_and_checkpoints_and_survives_a_crash(service):
    send_old_events(service)
    replica = service.fork_replica(*FLAGS)
    service.wait_until_settled(users=22)
    assert service.get_items("expiring-account")
    service.wait_until(lambda: find_files_containing(replica.state_directory, "expiring"), "a checkpoint")
    send_views(service, NEW_USERS, "item", 0)
    wait_for_expiry(service, replica)
    replica.kill()

    # The key that a crash between the checkpoint and the deletion would leave.
    prefix = f"{service.key_prefix}:user:"
    service.redis.copy(f"{prefix}rater", f"{prefix}expiring-visitor-1")
    send_views(service, OLD_USERS, "expiring-item", 8)
    replica = service.fork_replica(*FLAGS)
    status = service.wait_until_settled(users=21, ratings=1, late_events=60, watermark=NOW - 7.5 * DAY_SECONDS)
    assert 0 < status["memory_peak_ratio"] < 1
    wait_for_expiry(service, replica)


def test_an_erasure_older_than_the_retention_period_still_rejects_what_it_covers(service):
    erased_at = NOW - 30 * DAY_SECONDS
    send_old_events(service)
    service.send_events("users", [{"user": "erased", "deleted": True, "ts": erased_at}])
    replica = service.fork_replica(*FLAGS)
    service.wait_until_settled(users=22)
    send_views(service, NEW_USERS, "item", 0)
    wait_for_expiry(service, replica)
    replica.kill()

    event_count = read_latest_checkpoint(replica.state_directory).snapshot.counters.event_count
    service.send_events("ratings", [{"user": "erased", "item": "rated", "rating": 1, "ts": erased_at - 1}])
    service.send_events("social", [{"user": "erased", "friend": "rater", "ts": erased_at - 1}])
    service.fork_replica(*FLAGS)
    service.wait_until_settled(users=21, ratings=1, links=0, events=event_count + 2)
    assert service.get_items("erased") is None


def test_a_live_replica_and_one_that_catches_up_keep_the_same_events(service):
    send_old_events(service)
    live = service.fork_replica(*FLAGS, state_name="live")
    service.wait_until_settled(users=22)
    send_views(service, NEW_USERS, "item", 0)
    joining = service.fork_replica(*FLAGS, state_name="joining")
    service.wait_for_replica_count(2, users=21, watermark=NOW - 7.5 * DAY_SECONDS)
    wait_for_expiry(service, live, joining)
    for replica in (live, joining):
        replica.stop()
    assert read_stored_state(live.state_directory) == read_stored_state(joining.state_directory)
    stores = [read_latest_checkpoint(replica.state_directory).snapshot.store for replica in (live, joining)]
    assert [len(store.interactions.ts) for store in stores] == [60, 60]
