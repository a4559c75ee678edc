"""Crashes, corrupt checkpoints and full disks: no event is lost or counted twice."""

import os
import random
import signal
import time
from collections import defaultdict
from functools import partial
from unittest.mock import patch

import pytest

from tests.service.checkpoint_inspection import get_counts, read_latest_checkpoint, read_stored_state
from tests.service.event_generators import compute_genre_fraction, generate_genre_ratings, generate_mixed_events
from thawrec.consumers.checkpointing.store import NEWEST_FILENAME, PREVIOUS_FILENAME

pytestmark = pytest.mark.apache_kafka("consumer groups")

RATINGS = generate_genre_ratings()
KILL_COUNT = 50


def send_mixed_events(service, events):
    events_by_type = defaultdict(list)
    for event_type, event in events:
        events_by_type[event_type].append(event)
    for event_type, typed_events in events_by_type.items():
        service.send_events(event_type, typed_events, per_record=10)


def kill_during_checkpoint(replica):
    """Try to kill `replica` during a checkpoint write, and return whether it left a partial file."""
    partial_file, deadline = replica.state_directory / "checkpoint.partial", time.monotonic() + 2
    while time.monotonic() < deadline:
        if partial_file.exists():
            replica.pause()
            time.sleep(0.01)
            if partial_file.exists():
                break
            replica.resume()
    replica.kill()
    return partial_file.exists()


def test_state_after_fifty_kills_equals_uninterrupted_run(service):
    service.create_topic("ratings", partitions=3)
    events, rng, interrupted_write_count = list(generate_mixed_events(600 * KILL_COUNT)), random.Random(0), 0
    for iteration in range(KILL_COUNT):
        replica = service.fork_replica("--checkpoint-seconds", rng.choice([0.01, 0.1, 0.5]))
        send_mixed_events(service, events[2 * iteration :: 2 * KILL_COUNT])
        if iteration % 10:  # every tenth replica is killed during startup
            service.wait_until(lambda replica=replica: "starting with" in replica.log, "the loop to start")
        send_mixed_events(service, events[2 * iteration + 1 :: 2 * KILL_COUNT])
        if iteration % 3 == 1:
            interrupted_write_count += kill_during_checkpoint(replica)
        else:
            time.sleep(rng.uniform(0, 1.5))
            replica.kill()
        assert "corrupt" not in replica.log
    assert interrupted_write_count >= 3
    assert read_latest_checkpoint(service.directory / "state").position[service.get_topic("ratings")]["offsets"] > [0]

    recovered = service.fork_replica()
    recovered_status = service.wait_until_settled(dead_letters_pending=0)
    users_with_lists = service.get_users_with_lists()
    recovered.stop()
    invalid_values = [event["rating"] for _, event in events if str(event.get("rating")).startswith("bad")]
    dead_letter_values = [dead_letter["payload"].rsplit('"', 2)[1] for dead_letter in service.read_dead_letters()]
    assert sorted(dead_letter_values) == sorted(invalid_values)

    service.key_prefix = f"{service.namespace}-reference"
    reference = service.fork_replica(
        "--key-prefix", service.key_prefix, "--group", service.key_prefix, state_name="reference"
    )
    assert get_counts(service.wait_until_settled(events=len(events) - len(invalid_values))) == get_counts(
        recovered_status
    )
    reference.stop()
    expected = read_stored_state(reference.state_directory)
    assert read_stored_state(recovered.state_directory) == expected
    assert users_with_lists == expected["users"]
    assert expected["erased"]


def process_and_stop(service, ratings, total, *flags):
    service.send_events("ratings", ratings, per_record=100)
    replica = service.fork_replica(*flags)
    status = service.wait_until_settled(ratings=total)
    replica.stop()
    return replica, status


def corrupt_file(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(os.urandom(512))


def test_corrupt_checkpoint_falls_back_and_two_require_backup(service):
    replica, _ = process_and_stop(service, RATINGS[:2000], 2000)
    backup = (replica.state_directory / NEWEST_FILENAME).read_bytes()
    corrupt_file(replica.state_directory / NEWEST_FILENAME)
    replica, status = process_and_stop(service, RATINGS[2000:], len(RATINGS))
    assert "is corrupt" in status["problems"]["recovery"]
    assert "ERROR" in replica.log
    assert status["events"] == len(RATINGS)

    for name in (NEWEST_FILENAME, PREVIOUS_FILENAME):
        corrupt_file(replica.state_directory / name)
    assert "Put a backup" in service.fork_replica().wait_for_error_exit()
    (replica.state_directory / NEWEST_FILENAME).write_bytes(backup)
    _, status = process_and_stop(service, [], len(RATINGS))
    assert (status["events"], status["problems"]) == (len(RATINGS), {})


def test_full_disk_preserves_checkpoints_and_processing_continues(service, limited_disk):
    flags = ("--state-dir", limited_disk.path, "--checkpoint-seconds", 0.1)
    process_and_stop(service, RATINGS[:1000], 1000, *flags)
    replica = service.fork_replica(*flags)
    service.wait_until_idle()  # a checkpoint in progress would free the disk space of an old one
    limited_disk.fill(replica)
    service.send_events("ratings", RATINGS[1000:], per_record=100)
    service.wait_until(
        lambda: "checkpoint" in service.wait_until_settled(ratings=len(RATINGS))["problems"], "the error"
    )
    original_contents = [(limited_disk.path / name).read_bytes() for name in (NEWEST_FILENAME, PREVIOUS_FILENAME)]
    service.wait_until(lambda: replica.log.count("the checkpoint failed") > 1, "a retry")
    assert [
        (limited_disk.path / name).read_bytes() for name in (NEWEST_FILENAME, PREVIOUS_FILENAME)
    ] == original_contents
    assert len(read_stored_state(limited_disk.path)["ratings"]) == 1000

    limited_disk.free(replica)
    service.wait_until_settled(problems={})
    assert len(read_stored_state(limited_disk.path)["ratings"]) == len(RATINGS)

    service.wait_until_idle()
    limited_disk.fill(replica)
    service.send_events("ratings", [{"user": "zoe", "item": "jazz-1", "rating": 5}])
    service.wait_until_settled(ratings=len(RATINGS) + 1)
    replica.process.send_signal(signal.SIGTERM)
    assert "the last checkpoint failed" in replica.wait_for_error_exit()
    limited_disk.free(replica)
    process_and_stop(service, [], len(RATINGS) + 1, *flags)


def test_state_directory_is_locked_by_one_process(service, tmp_path):
    first = service.fork_replica()
    service.wait_until_settled()
    (tmp_path / "ratings.csv").write_text("user,item,rating\nzoe,i1,5\n")
    assert "is in use" in service.fork_replica().wait_for_error_exit()
    backfill = service.run_command(
        "replay", "--ratings", tmp_path / "ratings.csv", "--state-dir", first.state_directory, check=False
    )
    assert "is in use" in backfill.stderr
    first.kill()
    service.fork_replica()
    service.wait_until_settled()


def test_changed_settings_refit_from_stored_events(service):
    ratings = RATINGS + [{"user": "zoe", "item": f"punk-{n}", "rating": 5} for n in range(5)]
    process_and_stop(service, ratings, len(ratings))
    service.truncate_topic("ratings")  # only the checkpoint has the ratings now
    for flags in (("--factors", 4), ("--clusters", 2), ("--strategy", "popularity", "--top-k", 7)):
        replica = service.fork_replica(*flags, scale=None)
        status = service.wait_until_settled(ratings=len(ratings), events=len(ratings))
        if "--strategy" in flags:
            assert status["strategy"] == "popularity"
            assert service.get_json("user:zoe")["reasons"] == ["popular"] * 7
        else:
            assert compute_genre_fraction("punk", service.get_items("zoe")[:10]) >= 0.9
            assert len(service.get_json("dashboard")["clusters"]) == (2 if "--clusters" in flags else 8)
        replica.stop()
        factor_count = (
            read_latest_checkpoint(replica.state_directory).snapshot.model_state["model.factors.user"].shape[1]
        )
        assert (factor_count < 15) == ("--factors" in flags)
    assert "outside --scale 1 3" in service.fork_replica(scale=(1, 3)).wait_for_error_exit()


def fail_rebuilds_while_exists(flag_file):
    from thawrec.models.clustering.recluster_job import ReclusterJob

    run = ReclusterJob.run

    def run_or_fail(self):
        if flag_file.exists():
            raise MemoryError("out of memory")
        return run(self)

    patch.object(ReclusterJob, "run", run_or_fail).start()


def test_failed_rebuild_is_reported_and_processing_continues(service, tmp_path):
    flag_file = tmp_path / "broken"
    service.fork_replica(initializer=partial(fail_rebuilds_while_exists, flag_file))
    service.wait_until_settled()
    flag_file.touch()
    service.send_events("ratings", RATINGS, per_record=100)
    status = service.wait_until_settled(ratings=len(RATINGS), rebuilds=0)
    assert "out of memory" in status["problems"]["rebuild"]
    assert len(service.get_users_with_lists()) == status["users"]
    flag_file.unlink()
    status = service.wait_until_settled(problems={})
    assert status["rebuilds"]
    assert status["diff"] < status["threshold"]
