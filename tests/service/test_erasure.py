"""An erased user is permanently removed from Redis, checkpoints and logs, and a withdrawn item from every list."""

import os
import time
from functools import partial
from unittest.mock import patch

import pytest

from tests.service.checkpoint_inspection import find_files_containing, read_latest_checkpoint, read_stored_state
from tests.service.event_generators import generate_bulk_ratings, generate_genre_items, generate_genre_ratings
from thawrec.models.state.vocabulary import hash_id

pytestmark = pytest.mark.apache_kafka("consumer groups")

RATINGS = generate_genre_ratings()
ERASED_USER, EVENT_TS = "eve-to-be-erased", 1_700_000_000
ERASED_ALIAS = f"{ERASED_USER}-visitor"  # every search for the user's id also finds it
ERASURE = {"user": ERASED_USER, "deleted": True, "ts": EVENT_TS + 100}


def send_user_events(service):
    service.send_events(
        "ratings", [{"user": ERASED_USER, "item": f"jazz-{n}", "rating": 5, "ts": EVENT_TS} for n in range(10)]
    )
    service.send_events("ratings", [{"user": ERASED_USER, "item": "punk-1", "seen": True, "ts": EVENT_TS}])
    service.send_events(
        "interactions", [{"user": user, "item": "punk-2", "ts": EVENT_TS} for user in (ERASED_USER, ERASED_ALIAS)]
    )
    service.send_events("users", [{"user": ERASED_USER, "alias": ERASED_ALIAS, "ts": EVENT_TS}])
    pairs = [(ERASED_USER, "jazz-fan-1"), ("jazz-fan-2", ERASED_USER)]
    service.send_events(
        "social", [{"user": user, "friend": friend, "mutual": False, "ts": EVENT_TS} for user, friend in pairs]
    )
    service.send_events(
        "users", [{"user": ERASED_USER, "attributes": {"town": "Eveville"}, "perception": [0.5], "ts": EVENT_TS}]
    )


def start_replica_with_user(service, *flags, **options):
    service.send_events("ratings", RATINGS, per_record=100)
    send_user_events(service)
    replica = service.fork_replica(*flags, **options)
    service.wait_until_settled(ratings=len(RATINGS) + 10, interactions=2, links=2, users=122)
    assert service.get_items(ERASED_USER)
    return replica


def assert_user_erased(service, ratings=None):
    service.wait_until_settled(ratings=ratings or len(RATINGS), interactions=0, links=0)
    assert not [
        key
        for key in service.get_all_keys()
        if ERASED_USER in key or ERASED_USER.encode() in (service.redis.dump(key) or b"")
    ]


def assert_checkpoints_exclude_user(directory):
    assert not find_files_containing(directory, ERASED_USER) + find_files_containing(directory, "Eveville")
    snapshot = read_latest_checkpoint(directory).snapshot
    assert snapshot.store.erased_id_hashes.keys() == {hash_id(ERASED_USER), hash_id(ERASED_ALIAS)}
    user_index = snapshot.store.erased_id_hashes[hash_id(ERASED_USER)]
    assert not len(snapshot.store.interactions.ts)
    assert not any(user_index in rows.source for rows in (snapshot.store.ratings, snapshot.store.seen))
    assert not any(user_index in column for column in snapshot.store.links[:2])
    for name in ("factors.user", "factors.user_notes", "rebuilt.user"):
        assert not snapshot.model_state[f"model.{name}"][user_index].any()
    assert snapshot.model_state["model.rebuilt.label"][user_index] == -1


def test_erasure_covers_redis_and_checkpoints_and_survives_late_events_and_restart(service):
    replica = start_replica_with_user(service, "--checkpoint-seconds", 1)
    service.send_events("ratings", [{"user": ERASED_USER, "item": "jazz-1", "rating": "bad"}])
    service.wait_until(
        lambda: len(find_files_containing(replica.state_directory, ERASED_USER)) >= 2,
        "both checkpoints to contain the user",
    )
    service.send_events("users", [ERASURE])
    assert_user_erased(service)
    service.wait_until(
        lambda: not find_files_containing(replica.state_directory, ERASED_USER), "checkpoint cleanup on an idle stream"
    )
    assert_checkpoints_exclude_user(replica.state_directory)

    send_user_events(service)
    assert_user_erased(service)
    replica.kill()
    restarted = service.fork_replica()
    send_user_events(service)
    assert_user_erased(service)
    restarted.stop()
    assert_checkpoints_exclude_user(restarted.state_directory)
    assert not find_files_containing(service.directory, ERASED_USER)  # includes the logs

    service.fork_replica()
    service.send_events("ratings", [{"user": ERASED_USER, "item": "punk-2", "rating": 5, "ts": EVENT_TS + 101}])
    service.wait_until_settled(ratings=len(RATINGS) + 1, links=0, users=121)  # the ID can be reused, with no history
    assert service.get_items(ERASED_USER)


def test_stop_after_erasure_leaves_no_checkpoint_with_user(service):
    start_replica_with_user(service).stop()
    replica = service.fork_replica()
    service.send_events("users", [ERASURE])
    assert_user_erased(service)
    replica.stop()
    assert_checkpoints_exclude_user(replica.state_directory)


def test_orphaned_key_of_erased_user_is_deleted_after_crash(create_deployment, kafka, dedicated_redis):
    service = create_deployment(kafka, dedicated_redis.url)
    replica = start_replica_with_user(service, "--checkpoint-seconds", 0.2)
    dedicated_redis.stop()
    service.send_events("users", [ERASURE])
    service.wait_until(
        lambda: read_latest_checkpoint(replica.state_directory).snapshot.store.erased_id_hashes,
        "a checkpoint of the erasure",
    )
    replica.kill()
    dedicated_redis.start()
    assert service.wait_until(lambda: service.get_items(ERASED_USER), "Redis to load")
    service.fork_replica()
    service.wait_until(lambda: not service.get_items(ERASED_USER), "the key's deletion")
    assert_user_erased(service)


def block_rebuilds_while_exists(flag_file):
    from thawrec.models.clustering.recluster_job import ReclusterJob

    run = ReclusterJob.run

    def run_when_unblocked(self):
        while flag_file.exists():
            flag_file.with_suffix(".blocked").touch()
            time.sleep(0.05)
        return run(self)

    patch.object(ReclusterJob, "run", run_when_unblocked).start()


def test_concurrent_rebuild_does_not_restore_erased_user(service, tmp_path):
    flag_file, total = tmp_path / "hold", len(RATINGS) + 60_001
    replica = start_replica_with_user(service, initializer=partial(block_rebuilds_while_exists, flag_file))
    service.send_events(
        "ratings", generate_bulk_ratings(60_000), per_record=1000
    )  # a smaller model is rebuilt synchronously
    service.wait_until_settled(ratings=total + 9)
    flag_file.touch()
    service.send_events("ratings", [{"user": "zoe", "item": "jazz-1", "rating": 5}])
    service.wait_until(flag_file.with_suffix(".blocked").exists, "a rebuild to begin")
    service.send_events("users", [ERASURE])
    service.wait_until(lambda: not service.get_items(ERASED_USER), "the key's deletion")
    service.wait_until(lambda: service.get_json("status")["ratings"] == total, "a new status")
    rebuild_count = service.get_json("status")["rebuilds"]
    flag_file.unlink()
    service.wait_until(lambda: f"rebuild {rebuild_count + 1} " in replica.log, "the swap")
    replica.stop()  # before another rebuild could overwrite this one's result
    assert_checkpoints_exclude_user(replica.state_directory)
    assert not service.get_items(ERASED_USER)


def test_unused_state_slot_is_cleared_on_idle_stream(service):
    flags = ("--state-slots", "--checkpoint-seconds", 0.2)
    active = start_replica_with_user(service, *flags)
    stopped = service.fork_replica(*flags)
    service.wait_for_replica_count(2)
    stopped.stop()
    service.send_events("users", [ERASURE])
    assert_user_erased(service)
    service.wait_until(
        lambda: not find_files_containing(active.state_directory / "slot-0", ERASED_USER), "cleanup of the active slot"
    )
    service.wait_until_idle()
    for path in find_files_containing(active.state_directory / "slot-1", ERASED_USER):
        os.utime(path, (time.time() - 301,) * 2)
    service.wait_until(
        lambda: not find_files_containing(active.state_directory, ERASED_USER), "the abandoned slot to be cleared"
    )
    assert len(read_stored_state(active.state_directory / "slot-0")["ratings"]) == len(RATINGS)


def test_withdrawn_item_is_replaced_in_every_list(service):
    for state_name in "ab":
        service.fork_replica(state_name=state_name)
    service.send_events("items", generate_genre_items())
    service.send_events("ratings", RATINGS, per_record=100)
    service.wait_for_replica_count(2, ratings=len(RATINGS))

    def get_lists():
        return [service.get_json("default")["items"], *map(service.get_items, service.get_users_with_lists())]

    item = service.get_json("default")["items"][0]
    assert sum(item in items for items in get_lists()) > 5
    service.send_events("items", [{"item": item, "deleted": True}])
    service.send_events("ratings", [{"user": "zoe", "item": item, "rating": 5}])
    service.wait_until(lambda: not any(item in items for items in get_lists()), "the item's removal")
    service.wait_for_replica_count(2, items=79)
    assert all(len(items) == 20 and item not in items for items in get_lists())
    assert not service.redis.hexists(f"{service.key_prefix}:titles", item)

    service.send_events("items", [{"item": item, "title": "Back"}])
    service.wait_until(lambda: item in service.get_json("default")["items"], "the item to return")
