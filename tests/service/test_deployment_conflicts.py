"""A second deployment may share neither the key prefix nor the consumer group."""

from unittest.mock import patch

import pytest

from tests.service.event_generators import generate_genre_ratings

pytestmark = pytest.mark.apache_kafka("consumer groups")

RATINGS = generate_genre_ratings()


def shorten_expiry_timeout():
    patch("thawrec.consumers.coordination.deployment_guard._EXPIRY_TIMEOUT_SECONDS", 1).start()


def disable_claims():
    """Behave like release 0.1, which stores no owner in Redis."""
    patch("thawrec.stream.redis.writer.RedisWriter.claim_prefix", return_value=None).start()


def start_serving(service, **options):
    service.send_events("ratings", RATINGS, per_record=100)
    replica = service.fork_replica(**options)
    service.wait_until_settled(ratings=len(RATINGS))
    return replica


def get_startup_error(service, *flags):
    return service.fork_replica(*flags, state_name="second", initializer=shorten_expiry_timeout).wait_for_error_exit()


@pytest.mark.parametrize("initializer", [None, disable_claims], ids=["current", "release 0.1"])
def test_second_deployment_with_the_same_key_prefix_fails_startup(service, initializer):
    first = start_serving(service, initializer=initializer)
    flags = "--namespace", f"{service.namespace}-second", "--key-prefix", service.key_prefix
    assert "is in use by another deployment" in get_startup_error(service, *flags, "--accept-gap")
    first.stop()
    assert "belong to another deployment" in get_startup_error(service, *flags)
    assert len(service.get_users_with_lists()) == 120
    service.fork_replica(state_name="without-checkpoint")
    service.wait_until_settled(ratings=len(RATINGS))


def test_group_can_be_renamed_only_while_stopped(service):
    first, flags = start_serving(service), ("--group", f"{service.namespace}-renamed")
    assert "its own --key-prefix" in get_startup_error(service, *flags)
    first.kill()
    service.fork_replica(*flags)
    service.wait_until_settled(ratings=len(RATINGS))


def test_second_deployment_with_the_same_group_fails_startup(service):
    first, other_prefix = start_serving(service), f"{service.namespace}-second"
    assert "its own --group" in get_startup_error(service, "--key-prefix", other_prefix)
    assert first.log.count("serving share") == 1

    # A crashed replica's registration lets the second deployment pass the startup check, and reach the assignor.
    service.redis.set(f"{other_prefix}:clock", '{"clock":0}')
    service.redis.sadd(f"{other_prefix}:replicas", "crashed")
    assert f"writes to the key prefix {service.key_prefix};" in get_startup_error(service, "--key-prefix", other_prefix)
    service.wait_for_replica_count(1)
    assert "of 2" not in first.log

    first.kill()
    service.key_prefix = other_prefix
    service.fork_replica("--key-prefix", other_prefix)
    service.wait_until_settled(ratings=len(RATINGS))


def test_replica_exits_when_another_deployment_takes_over_its_prefix(service):
    first = start_serving(service)
    service.redis.set(f"{service.key_prefix}:deployment", '{"cluster":"c","ratings_topic":"t","group":"g"}')
    assert "topic t and group g" in first.wait_for_error_exit()
    assert service.get_json("status")["state"] == "serving"


def test_foreign_hash_under_the_name_of_the_titles_fails_startup(service):
    service.redis.hset(f"{service.key_prefix}:titles", "mr", "Mister")
    assert "was not written by thawrec" in get_startup_error(service)
    assert service.get_all_keys() == {f"{service.key_prefix}:titles"}
