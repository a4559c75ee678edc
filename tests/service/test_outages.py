"""Kafka and Redis outages: the service reports them accurately, and recovers without intervention."""

import json
from unittest.mock import patch

import pytest
import redis

from scripts.stack import HOST
from tests.service.event_generators import generate_bulk_ratings, generate_genre_ratings
from tests.service.load_generator import LoadGenerator, repeat_in_background
from tests.service.probe_client import ProbeClient
from thawrec.stream.events.timestamps import get_time_ms
from thawrec.stream.redis.reader import Reader

pytestmark = pytest.mark.apache_kafka("consumer groups")

RATINGS = generate_genre_ratings()


def test_service_recovers_from_redis_pause_crash_and_data_loss(create_deployment, kafka, dedicated_redis):
    service, probes = create_deployment(kafka, dedicated_redis.url), ProbeClient()
    replica = service.fork_replica("--metrics-port", probes.port)
    service.send_events("ratings", generate_bulk_ratings(100_000), per_record=1000)
    service.wait_until_settled(ratings=100_000)

    dedicated_redis.pause()
    service.wait_until(lambda: "Redis is unavailable" in probes.get("healthz"), "the outage report")
    dedicated_redis.kill()
    rss_samples = []
    for iteration in range(1, 6):  # each round makes every list stale again
        newer = (line.replace(b"1700000000", b"170000000%d" % iteration) for line in generate_bulk_ratings(100_000))
        service.send_events("ratings", newer, per_record=1000)
        service.wait_until(
            lambda n=iteration: probes.get_metric("events") == 100_000 * (n + 1), "processing to continue"
        )
        rss_samples.append(replica.rss_megabytes)
    assert rss_samples[-1] < rss_samples[0] + 40
    assert probes.get_metric("pending_lists") >= 2000
    service.send_events("users", [{"user": "b7", "deleted": True}])

    dedicated_redis.start()
    service.wait_until_settled(users=1999, redis_up=True, problems={})
    assert service.get_json("user:b7") is None
    assert service.get_json("user:b8")["as_of"] == 1_700_000_005
    assert replica.log.count("is unavailable") == 1

    service.send_events("items", [{"item": "i1", "title": "One"}])
    service.wait_until_settled()
    keys = service.get_all_keys() - {f"{service.key_prefix}:fence:{{0}}"}
    for lose_data in (service.redis.flushall, lambda: dedicated_redis.restart(keep_data=False)):
        lose_data()
        service.wait_until(lambda: service.get_all_keys() >= keys, "every key to be restored")


def shorten_scan_interval():
    patch("thawrec.consumers.publishing.reconciler._SCAN_INTERVAL_SECONDS", 1).start()


def test_evicted_keys_are_restored_and_orphaned_keys_deleted(service):
    service.fork_replica(initializer=shorten_scan_interval)
    service.send_events("ratings", RATINGS, per_record=100)
    service.wait_until_settled(ratings=len(RATINGS))
    names = ("user:jazz-fan-3", "default", "status")
    service.redis.delete(*(f"{service.key_prefix}:{name}" for name in names))
    service.wait_until(lambda: all(map(service.get_json, names)), "the keys to be restored")
    service.redis.copy(f"{service.key_prefix}:user:jazz-fan-3", f"{service.key_prefix}:user:orphan")
    service.wait_until(lambda: not service.get_items("orphan"), "the orphaned key's deletion")


def test_service_recovers_from_kafka_pause_and_crash(create_deployment, dedicated_kafka, redis_url):
    service = create_deployment(dedicated_kafka.bootstrap, redis_url)
    replica, load = service.fork_replica(), LoadGenerator(service)
    service.wait_until_settled()
    for fail, recover in (
        (dedicated_kafka.pause, dedicated_kafka.resume),
        (dedicated_kafka.kill, dedicated_kafka.start),
    ):
        for _ in range(10):
            load()
        rss_before = replica.rss_megabytes
        fail()  # while dead letters are in flight
        service.wait_until(lambda: (service.get_json("status") or {}).get("state") == "cut off", "the outage report")
        service.wait_until(lambda: not service.get_replica_statuses()[0]["share"], "the assignment to expire")
        status = service.get_json("status")
        assert not status["kafka_up"]
        assert "kafka" in status["problems"]
        assert replica.rss_megabytes < rss_before + 100
        recover()
        service.reset_producer()
        load()
        service.wait_until_settled(
            ratings=load.rating_count, rejected=load.invalid_count, dead_letters_pending=0, problems={}
        )
    assert service.get_users_with_lists() == set(load.users)
    load.assert_dead_lettered_exactly_once()

    dedicated_kafka.kill()
    replica.stop()
    restarted = service.fork_replica("--connect-seconds", 600)
    service.wait_until(lambda: "retrying" in restarted.log, "a connection retry")
    dedicated_kafka.start()
    service.wait_until_settled(ratings=load.rating_count, events=load.rating_count)


def test_service_survives_kafka_leader_failure(create_deployment, kafka_cluster, redis_url):
    service = create_deployment(kafka_cluster.bootstrap, redis_url)
    service.create_topic("ratings", partitions=3)
    for state_name in "ab":
        service.fork_replica(state_name=state_name)
    service.wait_for_replica_count(2)
    load, leader = LoadGenerator(service), kafka_cluster.find_leader(service.get_topic("ratings"))
    with repeat_in_background(load):
        service.wait_until(lambda: service.get_json("status")["ratings"] > 200, "some load")
        leader.kill()
        before = load.rating_count
        service.wait_until(lambda: service.get_json("status")["ratings"] > before + 1000, "processing to continue")
    service.wait_for_replica_count(
        2, ratings=load.rating_count, events=load.rating_count, dead_letters_pending=0, problems={}
    )
    assert service.get_users_with_lists() == set(load.users)
    load.assert_dead_lettered_exactly_once()


def move_slots(source, target, others, slots):
    """Migrate `slots` from `source` to `target`, as `redis-cli --cluster reshard` does."""
    node_ids = [node.execute_command("CLUSTER MYID").split()[1] for node in (source, target)]
    with redis.Redis(HOST, source.port) as client:
        for slot in slots:
            target.execute_command(f"CLUSTER SETSLOT {slot} IMPORTING {node_ids[0]}")
            source.execute_command(f"CLUSTER SETSLOT {slot} MIGRATING {node_ids[1]}")
            while keys := client.execute_command("CLUSTER", "GETKEYSINSLOT", slot, 100):
                client.migrate(HOST, target.port, keys, 0, 60_000)
            for node in (target, source, *others):
                node.execute_command(f"CLUSTER SETSLOT {slot} NODE {node_ids[1]}")


def test_service_survives_redis_cluster_resharding_and_failover(create_deployment, kafka, replicated_redis_cluster):
    cluster = replicated_redis_cluster
    first, second, third = cluster.masters
    service = create_deployment(kafka, cluster.url, redis.RedisCluster.from_url(third.url, socket_timeout=10))
    for state_name in "ab":
        service.fork_replica(state_name=state_name)
    load = LoadGenerator(service, user_count=1000)
    service.send_events("ratings", [{"user": user, "item": "first", "rating": 3} for user in [*load.users, "eve"]], 100)
    service.wait_for_replica_count(2, users=1001)

    def assert_all_lists_refresh():
        ts = get_time_ms()
        events = [{"user": user, "item": "first", "rating": 4, "ts": ts} for user in load.users]
        service.send_events("ratings", events, per_record=100)
        service.wait_for_replica_count(2, ratings=load.rating_count + len(service.get_users_with_lists()))
        assert {reader.get(user)["as_of"] for user in load.users} == {ts / 1000}

    with Reader(cluster.url, service.key_prefix) as reader:

        def assert_user_has_list(iteration):
            assert not reader.get(load.users[iteration % 1000])["fallback"]

        with repeat_in_background(load), repeat_in_background(assert_user_has_list, 0.002):
            move_slots(first, second, [third], range(250))
        assert_all_lists_refresh()

        with repeat_in_background(load):
            first.kill()  # the node in the URL
            service.send_events("users", [{"user": "eve", "deleted": True}])
            service.wait_until(
                lambda: "role:master" in cluster.replicas[0].execute_command("INFO replication"), "the failover"
            )
        service.redis = redis.RedisCluster.from_url(third.url, socket_timeout=10)
        service.wait_for_replica_count(2, users=1000)
        assert service.get_users_with_lists() == set(load.users)
        assert_all_lists_refresh()
    assert json.loads(service.run_command("get", "eve", "--json", "--redis", third.url).stdout)["fallback"]
