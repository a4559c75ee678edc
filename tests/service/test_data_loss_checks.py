"""The service exits rather than silently lose data, and each recovery step in its error message works."""

import json
import shutil

import pytest

from tests.service.event_generators import generate_genre_ratings
from thawrec.consumers.checkpointing.store import NEWEST_FILENAME

pytestmark = pytest.mark.apache_kafka("DeleteRecords")

RATINGS = generate_genre_ratings()
LATER_RATINGS = [{"user": "zoe", "item": f"jazz-{n}", "rating": 5} for n in range(3)]


@pytest.fixture
def running_replica(service):
    """A replica that has served the first 1,000 ratings."""
    service.create_topic("ratings")
    service.send_events("ratings", RATINGS[:1000], per_record=10)
    replica = service.fork_replica()
    service.wait_until_settled(ratings=1000)
    return replica


def assert_startup_fails(service, cause, **options):
    """Assert that startup fails with `cause` and both recovery steps, and leaves the lists unchanged."""
    before = {user: service.get_json(f"user:{user}") for user in service.get_users_with_lists()}
    message = service.fork_replica(**options).wait_for_error_exit()
    assert cause in message
    assert "--accept-gap" in message
    assert "thawrec reset --state-dir" in message
    assert {user: service.get_json(f"user:{user}") for user in service.get_users_with_lists()} == before


def accept_gap(service, rating_count, **options):
    """Recover with --accept-gap, and assert that a restart after an immediate crash does not need the flag again."""
    replica = service.fork_replica("--accept-gap", **options)
    service.wait_until(lambda: service.wait_until_settled(ratings=rating_count)["checkpoint_at"], "a checkpoint")
    assert "as --accept-gap allows" in replica.log
    replica.kill()
    service.fork_replica(**options)
    service.send_events("ratings", [{"user": "jazz-fan-1", "item": "new", "rating": 5, "ts": 1_750_000_000}])
    service.wait_until(lambda: service.get_as_of("jazz-fan-1") == 1_750_000_000, "a new list")
    service.wait_until_settled(ratings=rating_count + 1)


def reset_deployment(service, rating_count):
    service.run_command("reset", "--state-dir", service.directory / "state", "--yes")
    assert not service.get_all_keys()
    service.fork_replica()
    service.wait_until_settled(ratings=rating_count)


def test_offsets_expired_after_checkpoint_fail_startup(service, running_replica):
    running_replica.stop()
    service.send_events("ratings", RATINGS[1000:1100], per_record=10)
    service.truncate_topic("ratings")
    service.send_events("ratings", LATER_RATINGS)
    assert_startup_fails(service, "offsets 100 to 109")
    accept_gap(service, 1003)


def test_offsets_expired_while_paused_stop_replica(service, running_replica):
    running_replica.pause()
    for start in (1000, 1100):  # an in-flight fetch may receive the first batch
        service.send_events("ratings", RATINGS[start : start + 100], per_record=10)
    service.truncate_topic("ratings")
    running_replica.resume()
    assert "expired before they were read" in running_replica.wait_for_error_exit()
    assert service.get_json("status")["state"] == "stopped"
    reset_deployment(service, 0)


@pytest.mark.parametrize(("recover", "rating_count"), [(accept_gap, 1003), (reset_deployment, 3)])
def test_recreated_topic_fails_startup(service, running_replica, recover, rating_count):
    service.recreate_topic("ratings")
    assert "was deleted" in running_replica.wait_for_error_exit()
    service.send_events("ratings", LATER_RATINGS)
    assert_startup_fails(service, "created again")
    recover(service, rating_count)
    assert "zoe" in service.get_users_with_lists()


def test_missing_checkpoint_with_truncated_topic_and_existing_lists_fails_startup(service, running_replica):
    running_replica.stop()
    service.truncate_topic("ratings")
    service.send_events("ratings", LATER_RATINGS)
    assert_startup_fails(service, "there is no checkpoint", state_name="new")

    shutil.copy(running_replica.state_directory / NEWEST_FILENAME, service.directory / "new")
    restored = service.fork_replica(state_name="new")
    service.wait_until_settled(ratings=1003)
    restored.stop()

    accept_gap(service, 3, state_name="newer")
    assert service.get_users_with_lists() == {"zoe", "jazz-fan-1"}


def test_backfill_checkpoint_with_truncated_topic_and_existing_lists_fails_startup(service, running_replica, tmp_path):
    running_replica.stop()
    service.truncate_topic("ratings")
    export = tmp_path / "export.jsonl"
    export.write_text("".join(json.dumps(event) + "\n" for event in RATINGS[:500]))
    state_directory = service.directory / "backfill"
    service.run_command(
        "replay", "--ratings", export, "--state-dir", state_directory, "--strategy", "tosocial", "--scale", 1, 5
    )
    assert_startup_fails(service, "is a backfill without Kafka offsets", state_name="backfill")
    accept_gap(service, 500, state_name="backfill")


def test_misspelled_users_topic_fails_restart(service, running_replica):
    running_replica.stop()
    service.environment["THAWREC_USERS_TOPIC"] = f"{service.namespace}.usres"
    assert_startup_fails(service, f"was reading topic {service.namespace}.users")


def test_crash_before_first_periodic_checkpoint_on_truncated_topic_restarts(service):
    service.send_events("ratings", RATINGS[:10])
    service.truncate_topic("ratings")
    service.send_events("ratings", LATER_RATINGS)
    replica = service.fork_replica()
    service.wait_until_settled(ratings=3)
    replica.kill()
    service.fork_replica()
    service.wait_until_settled(ratings=3)


def test_checkpoint_or_lists_from_other_topics_fail_startup(service, running_replica):
    running_replica.stop()
    service.environment["THAWREC_RATINGS_TOPIC"] = f"{service.namespace}.stars"
    service.send_events("ratings", LATER_RATINGS)
    assert_startup_fails(service, f"belong to another deployment, with topic {service.namespace}.ratings")
    service.redis.delete(f"{service.key_prefix}:deployment")  # as release 0.1 leaves the prefix
    assert_startup_fails(service, f"was reading topic {service.namespace}.ratings")
    assert_startup_fails(service, "more events than these topics ever held", state_name="new")
    accept_gap(service, 1003)


def test_reset_requires_confirmation_and_clears_only_its_namespace(service, running_replica):
    other_namespace_key = f"{service.namespace}-other:user:zoe"
    service.redis.set(other_namespace_key, "kept", ex=3600)
    command = ("reset", "--state-dir", running_replica.state_directory)
    assert "stop the service first" in service.run_command(*command, "--yes", check=False).stderr
    running_replica.stop()
    keys = service.get_all_keys()
    assert "add --yes" in service.run_command(*command, check=False).stderr
    assert service.get_all_keys() == keys
    reset_deployment(service, 1000)
    assert len(service.get_users_with_lists()) == 120
    assert service.redis.get(other_namespace_key) == b"kept"
