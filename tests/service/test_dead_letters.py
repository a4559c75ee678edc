"""Each rejected event gets one dead letter, or its loss is reported."""

import threading
from unittest.mock import patch

import pytest
from kafka import TopicPartition

from tests.service.checkpoint_inspection import find_files_containing, read_latest_checkpoint
from tests.service.load_generator import LoadGenerator, repeat_in_background

pytestmark = pytest.mark.apache_kafka("consumer groups")


def test_failed_dead_letter_is_reported_and_processing_continues(service):
    service.create_topic("dead-letters", configs={"max.message.bytes": "1000"})
    replica = service.fork_replica()
    service.send_events("ratings", [b"private" * 1000, {"user": "zoe", "item": "i1", "rating": 5}])
    status = service.wait_until_settled(ratings=1, rejected=1, dead_letters_failed=1, dead_letters_pending=0)
    assert "dead letters" in status["problems"]
    assert "were not written" in replica.log
    assert "private" not in replica.log
    service.send_events("ratings", [b"small"])
    service.wait_until_settled(rejected=2, dead_letters_failed=1, dead_letters_pending=0)
    assert [dead_letter["payload"] for dead_letter in service.read_dead_letters()] == ["small"]


def block_dead_letter_writes():
    patch(
        "thawrec.stream.kafka.dead_letters.DeadLetterProducer._write_batch", lambda *_: threading.Event().wait()
    ).start()


def disable_offset_commits():
    patch("thawrec.stream.kafka.group_member.GroupMember.commit").start()


def test_dead_letter_pending_at_checkpoint_is_written_after_crash(service):
    service.send_events("ratings", [b"pending \xff"])
    replica = service.fork_replica("--checkpoint-seconds", 0.1, initializer=block_dead_letter_writes)
    service.wait_until_settled(rejected=1, dead_letters_pending=1)
    service.wait_until(
        lambda: (
            read_latest_checkpoint(replica.state_directory).position[service.get_topic("ratings")]["offsets"] == [1]
        ),
        "a checkpoint",
    )
    replica.kill()
    service.fork_replica("--checkpoint-seconds", 0.1)
    service.wait_until_settled(rejected=1, dead_letters_pending=0)
    assert [dead_letter["payload"] for dead_letter in service.read_dead_letters()] == ["pending \\xff"]
    service.wait_until(
        lambda: not find_files_containing(replica.state_directory, b"pending".hex()), "checkpoints without the payload"
    )


def test_written_but_uncommitted_dead_letter_is_not_duplicated(service):
    service.send_events("ratings", [b"once"])
    replica = service.fork_replica(initializer=disable_offset_commits)
    service.wait_until_settled(rejected=1, dead_letters_pending=0)
    replica.kill()
    service.send_events("ratings", [b"once"])  # a distinct event with an identical payload
    service.fork_replica()
    service.wait_until_settled(rejected=2, dead_letters_pending=0)
    assert [dead_letter["offset"] for dead_letter in service.read_dead_letters()] == [0, 1]


def test_offsets_are_committed_under_continuous_invalid_events(service):
    def get_committed_offset():
        offsets = admin.list_group_offsets(service.namespace)[service.namespace]
        return getattr(offsets.get(TopicPartition(service.get_topic("ratings"), 0)), "offset", 0)

    service.fork_replica()
    service.wait_until_settled()
    load = LoadGenerator(service)
    with repeat_in_background(load, 0.002), service.connect_admin() as admin:
        service.wait_until(lambda: get_committed_offset() > 300, "commits")
    service.wait_until_settled(rejected=load.invalid_count, dead_letters_pending=0)
    load.assert_dead_lettered_exactly_once()
