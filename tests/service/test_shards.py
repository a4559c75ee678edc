"""Shards as real processes: failover, a lost shard, data loss in Redis, summaries, and resharding."""

import asyncio
from collections import Counter

import pytest

from tests.service.checkpoint_inspection import find_files_containing, read_stored_state
from tests.support.sharding import find_user_ids
from thawrec.stream.redis.async_reader import AsyncReader
from thawrec.stream.redis.query_queue import UnansweredQueryError
from thawrec.stream.redis.reader import Reader
from thawrec.stream.shard import Shard

pytestmark = pytest.mark.apache_kafka("consumer groups")

FIRST, SECOND = (find_user_ids(Shard(index, 2), 20) for index in range(2))
USERS = FIRST + SECOND


def start_shard(service, index, count=2, name=None):
    flags = "--shard", f"{index}/{count}", "--shared-events", 10, "--checkpoint-seconds", 0.5
    return service.fork_replica(*flags, state_name=name or f"shard-{index}-of-{count}")


def send_ratings(service, user_ids, first_item=0):
    """Send five ratings per user, and return their (user, item) pairs."""
    pairs = [(user, f"i{first_item + (index + n) % 12}") for index, user in enumerate(user_ids) for n in range(5)]
    events = [
        {"user": user, "item": item, "rating": 5, "ts": 1_700_000_000 + n} for n, (user, item) in enumerate(pairs)
    ]
    service.send_events("ratings", events, per_record=10)
    return set(pairs)


def test_shards_survive_a_killed_replica_a_lost_shard_and_data_loss(service):
    send_ratings(service, USERS)
    service.send_events("ratings", [b"not json"])
    first, standby, second = start_shard(service, 0), start_shard(service, 0, name="standby"), start_shard(service, 1)
    service.wait_until_settled(users=40, ratings=200, replicas=3, shards=2, missing_shards=[])
    assert service.get_users_with_lists() == set(USERS)
    assert "shard count of 2" in start_shard(service, 2, 3).wait_for_error_exit()

    async def query_every_user():
        reader = AsyncReader(service.environment["THAWREC_REDIS"], service.namespace)
        pages = await asyncio.gather(*(reader.get(user, k=20, filter=["-category:none"]) for user in USERS))
        await reader.close()
        return {len(page["items"]) for page in pages}

    def has_answers():
        try:
            return asyncio.run(query_every_user()) == {7}  # 12 items, without the 5 that only the owner knows are rated
        except UnansweredQueryError:
            return False

    service.wait_until(
        lambda: all(status["stored_events"] < 130 for status in service.get_replica_statuses()), "pruning"
    )
    service.wait_until(has_answers, "every user's query to reach the owning shard")

    first.kill()
    send_ratings(service, USERS, first_item=20)
    service.wait_until_settled(users=40, ratings=400, replicas=2)

    standby.kill()
    service.send_events("users", [{"user": user, "deleted": True} for user in (FIRST[0], SECOND[0])])
    service.send_events("items", [{"item": "late", "title": "Late", "categories": ["Fresh"]}])
    service.wait_until(lambda: service.get_json("category:Fresh"), "shard 1 to take over the catalog lists")
    status = service.get_json("status")
    assert status["missing_shards"] == [0]
    assert "0/2" in status["problems"]["shards"]
    assert service.get_users_with_lists() == set(USERS) - {SECOND[0]}
    with Reader(service.environment["THAWREC_REDIS"], service.namespace) as reader, pytest.raises(UnansweredQueryError):
        reader.get(FIRST[1], filter=["-category:none"])

    first = start_shard(service, 0)
    service.wait_until_settled(users=38, ratings=380)
    service.redis.delete(*service.get_all_keys())
    remaining_users = set(USERS) - {FIRST[0], SECOND[0]}
    service.wait_until(lambda: service.get_users_with_lists() == remaining_users, "the lists to be written again")
    service.wait_until(lambda: service.get_json("item:i0") and service.get_json("default"), "the catalog lists")
    for replica in (first, second):
        replica.stop()
        assert not find_files_containing(replica.state_directory, FIRST[0])
    assert len(service.read_dead_letters()) == 1


def test_a_new_friend_or_alias_on_another_shard_brings_its_pruned_feedback(service):
    (account, follower), (alias, friend) = FIRST[:2], SECOND[:2]
    pairs = send_ratings(service, USERS)
    first, _ = start_shard(service, 0), start_shard(service, 1)
    service.wait_until_settled(users=40)

    def get_stored_pairs():
        has_checkpoint = (first.state_directory / "checkpoint.npz").exists()
        ratings = read_stored_state(first.state_directory)["ratings"] if has_checkpoint else pairs
        return {pair for pair in ratings if pair[0] in (alias, friend)}

    service.wait_until(lambda: not get_stored_pairs(), "shard 0 to prune both users")
    service.send_events("users", [{"user": account, "alias": alias}])
    service.send_events("social", [{"user": follower, "friend": friend}])
    service.wait_until(lambda: service.get_json(f"summary:{friend}"), "the friend's summary")
    rated_items = {item for user, item in pairs if user in (account, alias)}
    service.wait_until(lambda: rated_items.isdisjoint(service.get_items(account)), "the alias's ratings to be merged")

    def has_imported():
        service.send_events("items", [{"item": "i0", "title": "Makes a checkpoint due"}])
        return get_stored_pairs() == {pair for pair in pairs if pair[0] in (alias, friend)}

    service.wait_until(has_imported, "shard 0 to import both summaries")
    service.send_events("users", [{"user": user, "deleted": True} for user in (account, friend)])
    service.wait_until(lambda: not any(":summary:" in key for key in service.get_all_keys()), "the summaries to go")
    service.wait_until_settled(users=37)
    assert service.get_users_with_lists() == set(USERS) - {account, alias, friend}


def test_resharding_from_different_offsets_loses_no_event_and_restores_no_erased_user(service):
    pairs = send_ratings(service, USERS)
    views = [{"user": user, "item": "i0", "type": "view", "ts": 1_700_000_000} for user in USERS]
    service.send_events("interactions", views)
    service.send_events("social", [{"user": FIRST[1], "friend": SECOND[1]}])
    service.send_events("ratings", [b"not json"])
    behind, ahead = start_shard(service, 0), start_shard(service, 1)
    service.wait_until_settled(users=40, ratings=200, interactions=40, links=2)
    behind.stop()
    for event_type in ("ratings", "interactions", "social"):  # so these events can come only from the checkpoints
        service.truncate_topic(event_type)
    erased = {FIRST[0], SECOND[0]}
    pairs |= send_ratings(service, USERS, first_item=20)
    service.send_events("users", [{"user": user, "deleted": True} for user in erased])
    service.wait_until(lambda: service.get_items(SECOND[0]) is None, "shard 1 to read ahead")
    ahead.stop()

    targets = [service.directory / f"shard-{index}-of-3" for index in range(3)]
    sources = "--source", ahead.state_directory, "--source", behind.state_directory
    target_flags = [word for target in targets for word in ("--target", target)]
    assert "every shard" in service.run_command("reshard", *sources[:2], *target_flags, check=False).stderr
    service.run_command("reshard", *sources, *target_flags, "--shared-events", 10)
    replicas = [start_shard(service, index, 3) for index in range(3)]
    service.wait_until_settled(users=38, ratings=380, interactions=38, links=2, shards=3)
    service.wait_until(lambda: service.get_users_with_lists() == set(USERS) - erased, "the erased lists to go")
    for replica in replicas:
        replica.stop()
    source_flags = [word for target in targets for word in ("--source", target)]
    service.run_command("reshard", *source_flags, "--target", service.directory / "whole")
    state = read_stored_state(service.directory / "whole")
    assert set(state["ratings"]) == {pair for pair in pairs if pair[0] not in erased}
    assert state["users"] == set(USERS) - erased
    assert len(service.read_dead_letters()) == 1


def test_the_status_adds_up_the_users_of_each_variant(service):
    send_ratings(service, USERS)
    for index in range(2):
        flags = "--shard", f"{index}/2", "--experiment", "tosocial=50,popularity=50"
        service.fork_replica(*flags, state_name=f"shard-{index}")
    status = service.wait_until_settled(users=40, missing_shards=[])
    variants = [service.get_json(f"user:{user}")["variant"] for user in USERS]
    assert {name: variant["users"] for name, variant in status["variants"].items()} == Counter(variants)
