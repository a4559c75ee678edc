"""Several replicas on one consumer group."""

import json
import shutil
import signal
import time
from functools import partial
from unittest.mock import patch

import pytest

from tests.service.checkpoint_inspection import get_counts, read_stored_state
from tests.service.event_generators import generate_bulk_ratings, generate_genre_ratings
from tests.service.load_generator import LoadGenerator, repeat_in_background
from thawrec.stream.events.timestamps import get_time_ms
from thawrec.stream.kafka.user_assignor import UserAssignment

pytestmark = pytest.mark.apache_kafka("consumer groups")

RATINGS = generate_genre_ratings()
MAX_FAILOVER_SECONDS = 15


def wait_for_assignment(service, replicas, index):
    """Wait until all `replicas` have an assignment, and return the one with assignment `index`."""
    count = len(replicas)
    service.wait_until(
        lambda: sum(f"of {count}\n" in get_last_assignment(replica) for replica in replicas) == count, "assignments"
    )
    return next(replica for replica in replicas if get_last_assignment(replica) == f"{index + 1} of {count}\n")


def get_last_assignment(replica):
    return replica.log.rpartition("serving share ")[2].partition("\n")[0] + "\n"


def wait_for_refreshed_lists(service, users):
    """Send each user an event, and wait for the lists that reflect it."""
    ts = get_time_ms()
    service.send_events("social", [{"user": user, "friend": "star", "mutual": False, "ts": ts} for user in users], 100)
    service.wait_until(lambda: all(service.get_as_of(user) == ts / 1000 for user in users), "new lists")


def test_each_list_and_global_key_has_one_writer(create_deployment, kafka, dedicated_redis):
    service = create_deployment(kafka, dedicated_redis.url)
    for state_name in "abc":  # the slow log records the client name of every command
        service.fork_replica("--redis", f"{dedicated_redis.url}?client_name={state_name}", state_name=state_name)
    service.wait_for_replica_count(3)
    dedicated_redis.execute_command("CONFIG SET slowlog-log-slower-than 0 slowlog-max-len 1000000")
    service.send_events("ratings", RATINGS, per_record=100)
    service.send_events("items", [{"item": "jazz-1", "title": "One"}])
    statuses = service.wait_for_replica_count(3, ratings=len(RATINGS))

    writers = {}
    for _, _, _, (command, *arguments), _, client in service.redis.execute_command("SLOWLOG", "GET", -1):
        keys = arguments[:1] if command in (b"SET", b"HSET") else []
        if command == b"EVAL" and arguments[0].startswith(b"\nlocal function read"):
            keys = arguments[2 : 2 + int(arguments[1])]
        for key in keys if client else []:
            writers.setdefault(key.decode().removeprefix(f"{service.key_prefix}:"), set()).add(client)
    assert len(writers["default"] | writers["dashboard"] | writers["titles"] | writers["status"]) == 1
    writers_by_assignment = [
        set().union(
            *(names for key, names in writers.items() if key.startswith("user:") and assignment.owns_user(key[5:]))
        )
        for assignment in (UserAssignment(index, 3) for index in range(3))
    ]
    assert sorted(map(sorted, writers_by_assignment)) == [[b"a"], [b"b"], [b"c"]]
    assert len(service.get_users_with_lists()) == 120

    assert all(get_counts(status) == get_counts(statuses[0]) for status in statuses)
    service.wait_until_settled(replicas=3, ratings=len(RATINGS))
    assert all(0 < service.redis.ttl(f"{service.key_prefix}:replica:{status['replica']}") <= 5 for status in statuses)


def test_three_replicas_under_load_survive_kills_and_pauses(service):
    service.create_topic("ratings", partitions=3)
    replicas = [service.fork_replica("--checkpoint-seconds", 2, state_name=state_name) for state_name in "abc"]
    service.wait_for_replica_count(3)
    load, watched = LoadGenerator(service), [f"watched-{n}" for n in range(30)]
    with repeat_in_background(load):
        for index in (0, 2):  # the leader, then another
            killed = wait_for_assignment(service, replicas, index)
            killed.kill()
            killed_at = time.monotonic()
            wait_for_refreshed_lists(service, watched)
            assert time.monotonic() - killed_at < MAX_FAILOVER_SECONDS
            replicas.remove(killed)
            wait_for_assignment(service, replicas, 0)
            replicas.append(service.fork_replica("--checkpoint-seconds", 2, state_name=killed.state_directory.name))

        paused = wait_for_assignment(service, replicas, 1)
        paused.pause()
        wait_for_refreshed_lists(service, watched)
        paused.resume()
    statuses = service.wait_for_replica_count(
        3, ratings=load.rating_count, rejected=load.invalid_count, dead_letters_pending=0, problems={}
    )
    assert all(get_counts(status) == get_counts(statuses[0]) for status in statuses)
    assert service.get_users_with_lists() == {*load.users, *watched, "star"}
    load.assert_dead_lettered_exactly_once()

    for replica in replicas:
        replica.process.send_signal(signal.SIGTERM)
    assert [replica.wait() for replica in replicas] == [0, 0, 0]
    assert (
        read_stored_state(replicas[0].state_directory)
        == read_stored_state(replicas[1].state_directory)
        == read_stored_state(replicas[2].state_directory)
    )
    assert service.get_json("status")["state"] == "stopped"
    assert not service.get_replica_statuses()


def test_status_reports_unserved_users_after_leader_crash(service):
    replicas = [service.fork_replica(state_name=state_name) for state_name in "ab"]
    service.send_events("ratings", RATINGS, per_record=100)
    service.wait_for_replica_count(2, ratings=len(RATINGS))
    service.wait_until_settled(replicas=2)
    wait_for_assignment(service, replicas, 0).kill()
    status = service.wait_until(
        lambda: (status := service.get_json("status"))["replicas"] == 1 and status, "the remaining replica's status"
    )
    assert (status["state"], status["ratings"]) == ("joining", len(RATINGS))
    assert status["pending_lists"] >= 60
    service.wait_until_settled(replicas=1)


def pause_before_write_if_exists(flag_file):
    """Send SIGSTOP to the process after its lists are ranked and before they are written."""
    from thawrec.stream.redis.writer import RedisWriter

    write = RedisWriter.write_lists

    def pause_and_write(self, users, *arguments):
        if flag_file.exists() and {"eve", "zoe"} <= set(users):
            flag_file.unlink()
            signal.raise_signal(signal.SIGSTOP)
            rejected_users = write(self, users, *arguments)
            print("stale write attempted", flush=True)
            signal.raise_signal(signal.SIGSTOP)
            return rejected_users
        return write(self, users, *arguments)

    patch.object(RedisWriter, "write_lists", pause_and_write).start()


def test_paused_replica_cannot_overwrite_newer_list_or_restore_erased_user(service, tmp_path):
    flag_file = tmp_path / "pause"
    service.send_events("ratings", RATINGS, per_record=100)
    paused = service.fork_replica(state_name="a", initializer=partial(pause_before_write_if_exists, flag_file))
    service.wait_until_settled(ratings=len(RATINGS))
    flag_file.touch()
    service.send_events("ratings", [{"user": user, "item": "jazz-1", "rating": 5} for user in ("eve", "zoe")], 2)
    service.wait_until(lambda: not flag_file.exists(), "the replica to pause")

    service.fork_replica(state_name="b")
    service.wait_until(lambda: service.get_items("eve"), "the failover")
    service.send_events("users", [{"user": "eve", "deleted": True}])
    wait_for_refreshed_lists(service, ["zoe"])
    service.wait_for_replica_count(1, users=122)
    as_of = service.get_as_of("zoe")
    service.replicas[1].pause()  # so that it cannot repair a stale write
    paused.resume()
    service.wait_until(lambda: "stale write attempted" in paused.log, "the stale write")
    assert service.get_as_of("zoe") == as_of
    assert not service.get_items("eve")

    service.replicas[1].resume()
    service.wait_until(lambda: paused.resume() or len(service.get_replica_statuses()) == 2, "both to report")
    service.wait_for_replica_count(2, users=122)
    assert not service.get_items("eve")


def test_replica_disconnected_from_redis_releases_assignment(create_deployment, kafka, dedicated_redis):
    service = create_deployment(kafka, dedicated_redis.url)
    dedicated_redis.execute_command("ACL SETUSER b on >secret ~* +@all")
    service.fork_replica(state_name="a")
    service.fork_replica("--redis", dedicated_redis.url.replace("//", "//b:secret@"), state_name="b")
    service.wait_for_replica_count(2)
    dedicated_redis.execute_command("ACL SETUSER b off")
    dedicated_redis.execute_command("CLIENT KILL USER b")
    wait_for_refreshed_lists(service, [f"u{n}" for n in range(30)])
    dedicated_redis.execute_command("ACL SETUSER b on")
    service.wait_for_replica_count(2, users=31)


def test_rolling_restart_with_state_slots_keeps_every_list(service):
    flags = ("--state-slots", "--checkpoint-seconds", 1)
    replicas = [service.fork_replica(*flags) for _ in range(3)]
    load = LoadGenerator(service)
    for _ in range(10):
        load()
    service.wait_for_replica_count(3, users=len(load.users))
    keys, fencing_tokens = [f"{service.key_prefix}:user:{user}" for user in load.users], dict.fromkeys(load.users, 0)

    def assert_tokens_are_monotonic(_):
        for user, body in zip(load.users, service.redis.mget(keys), strict=True):
            fencing_token = json.loads(body)["clock"]
            assert fencing_token >= fencing_tokens[user]
            fencing_tokens[user] = fencing_token

    def count_assignments():
        return sum(replica.log.count("serving share") for replica in service.replicas)

    before = count_assignments()
    with repeat_in_background(load), repeat_in_background(assert_tokens_are_monotonic):
        for index in range(3):
            replicas[index].stop()
            replicas[index] = service.fork_replica(*flags)
            wait_for_assignment(service, replicas, 0)
    service.wait_for_replica_count(3, ratings=load.rating_count, events=load.rating_count, dead_letters_pending=0)
    assert count_assignments() - before <= 3 * (2 + 3)  # one rebalance as each leaves, and one as it joins
    load.assert_dead_lettered_exactly_once()
    assert sorted(path.name for path in replicas[0].state_directory.iterdir()) == ["slot-0", "slot-1", "slot-2"]


def test_new_slot_copies_running_replica_and_backfill_updates_every_slot(service, tmp_path):
    flags = ("--state-slots", "--checkpoint-seconds", 0.2)
    service.send_events("ratings", RATINGS, per_record=100)
    first = service.fork_replica(*flags)
    service.wait_until_settled(ratings=len(RATINGS))
    service.wait_until(
        lambda: len(read_stored_state(first.state_directory / "slot-0")["ratings"]) == len(RATINGS), "a checkpoint"
    )
    service.truncate_topic("ratings")
    second = service.fork_replica(*flags, scale=None)
    service.wait_for_replica_count(2, ratings=len(RATINGS))
    assert "starting from a copy" in second.log

    (tmp_path / "old.csv").write_text("user,item,rating\nzoe,jazz-1,5\n")
    backfill = (
        "replay",
        "--ratings",
        tmp_path / "old.csv",
        "--state-dir",
        first.state_directory,
        "--strategy",
        "tosocial",
    )
    assert "is in use" in service.run_command(*backfill, check=False).stderr
    for replica in (first, second):
        replica.stop()
    service.run_command(*backfill)
    for _ in range(2):
        service.fork_replica(*flags)
    service.wait_for_replica_count(2, ratings=len(RATINGS) + 1)


def stall_polling_while_exists(flag_file):
    from thawrec.stream.kafka.source import KafkaSource

    poll = KafkaSource.poll

    def poll_or_stall(self, timeout):
        return time.sleep(0.05) or {} if flag_file.exists() and self.fencing_token > 40 else poll(self, timeout)

    patch.object(KafkaSource, "poll", poll_or_stall).start()


def test_copied_replica_has_no_assignment_and_writes_nothing_until_caught_up(service, tmp_path):
    service.send_events("ratings", RATINGS, per_record=100)
    first = service.fork_replica(state_name="a")
    service.wait_until_settled(ratings=len(RATINGS))
    first.stop()
    shutil.copytree(first.state_directory, tmp_path / "b")
    first = service.fork_replica(state_name="a")
    service.send_events("ratings", generate_bulk_ratings(100_000), per_record=1000)
    total = len(RATINGS) + 100_000
    service.wait_until_settled(ratings=total)

    flag_file = tmp_path / "slow"
    flag_file.touch()
    copy = service.fork_replica(state_name="b", initializer=partial(stall_polling_while_exists, flag_file))

    def assert_lagging_after(seconds):
        min_status_time = time.time() + seconds
        status = service.wait_until(
            lambda: next(
                (s for s in service.get_replica_statuses() if s["ratings"] < total and s["at"] > min_status_time), None
            ),
            "the copy",
        )
        assert (status["state"], status["share"], status["lists_written"]) == ("catching up", None, 0)
        assert status["lag"] > 0

    assert_lagging_after(3)
    service.wait_until_settled(ratings=total, replicas=2)
    assert first.log.count("serving share") == 1

    first.stop()  # even as the only replica, the copy must not overwrite newer lists
    lists = list(map(service.redis.get, keys := [f"{service.key_prefix}:user:{user}" for user in ("b1", "jazz-fan-1")]))
    assert_lagging_after(3)
    assert list(map(service.redis.get, keys)) == lists
    assert service.get_json("status")["state"] == "catching up"

    flag_file.unlink()
    service.wait_for_replica_count(1, ratings=total, events=total)
    assert "serving share 1 of 1" in copy.log


def test_lagging_replica_releases_assignment_until_caught_up(service, tmp_path):
    flag_file = tmp_path / "slow"
    service.send_events("ratings", RATINGS, per_record=50)
    service.fork_replica(state_name="a")
    service.fork_replica(state_name="b", initializer=partial(stall_polling_while_exists, flag_file))
    service.wait_for_replica_count(2, ratings=len(RATINGS))
    flag_file.touch()
    service.wait_until(
        lambda: any(status["state"] == "catching up" for status in service.get_replica_statuses()), "the replica to lag"
    )
    wait_for_refreshed_lists(service, [f"u{n}" for n in range(30)])
    assert service.wait_until_settled(replicas=2)["users"] == 151
    flag_file.unlink()
    service.wait_for_replica_count(2, users=151)
