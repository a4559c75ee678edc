"""Write exactly one dead letter per rejected event, across restarts and changes of the leader replica."""

import threading
from collections.abc import Sequence
from copy import deepcopy

from kafka import TopicPartition

from ...stream.events.batch import RejectedEvent
from ...stream.kafka.dead_letter_buffer import DeadLetterBuffer
from ...stream.kafka.dead_letters import DeadLetterProducer
from ...stream.kafka.group_member import GroupMember
from ...stream.kafka.offsets import Position, format_partition, get_source_offset, get_source_partition
from ...stream.kafka.settings import KafkaSettings
from ...stream.serialization.record_decoder import NULL_RECORD_CODE


class DeadLetterCoordinator:
    """Buffers this replica's rejected events, and writes them while it is the leader.

    Every replica buffers an event until the group's committed offset has passed it, and the leader commits only up to
    its first unwritten event. A new or restarted leader therefore has exactly the events that may lack a dead letter.
    Without `is_writer`, as on every shard but the first, it only commits offsets.
    """

    def __init__(self, settings: KafkaSettings, group: GroupMember, *, is_writer: bool = True) -> None:
        self._settings, self._group, self._is_writer = settings, group, is_writer
        self._buffer = DeadLetterBuffer()
        self._producer: DeadLetterProducer | None = None  # only while this replica is the leader
        self._writer_lock = threading.Lock()  # a closed producer holds it until its last request has a response
        self._dropped_count = 0  # events that overflowed the buffer; they are lost unless another replica writes them
        self._last_dropped_events: dict[TopicPartition, RejectedEvent] = {}
        self._failed_count = 0  # without those of the open producer
        self._rejected_tombstone_count = 0
        self._last_rejected_tombstone: RejectedEvent | None = None

    @property
    def failed_count(self) -> int:
        """The number of events that will have no dead letter, because Kafka rejected it or the buffer was full."""
        return self._failed_count + (self._producer.failed_count if self._producer else 0)

    @property
    def pending_count(self) -> int:
        return len(self._buffer)

    def get_unacknowledged(self) -> list[RejectedEvent]:
        """Return the buffered events, which a checkpoint must store."""
        return self._buffer.get_oldest()

    def get_problems(self) -> dict[str, str]:
        """Map status components to messages about the dead letters and the deletions that failed since startup."""
        problems = {"dead letters": f"{self.failed_count} could not be written"} if self.failed_count else {}
        if event := self._last_rejected_tombstone:
            problems["tombstones"] = (
                f"{self._rejected_tombstone_count:,} null records deleted nothing; the latest, at offset "
                f"{get_source_offset(event)} of {format_partition(get_source_partition(event))}: {event.reason}"
            )
        return problems

    def add(self, rejected_events: Sequence[RejectedEvent]) -> None:
        """Buffer those of `rejected_events` that the group has not committed."""
        if tombstones := [event for event in rejected_events if event.code == NULL_RECORD_CODE]:
            self._rejected_tombstone_count += len(tombstones)
            self._last_rejected_tombstone = tombstones[-1]
        if not self._is_writer:
            return
        for event in self._buffer.extend(self._group.select_uncommitted(rejected_events)):
            self._dropped_count += 1
            self._last_dropped_events[get_source_partition(event)] = event

    def sync_commits(self, position: Position) -> None:
        """As the leader, write the buffered events and commit. Otherwise discard the committed ones.

        Call it every second, with a `position` up to which all rejected events have been passed to `add`.
        """
        assignment = self._group.assignment
        if assignment and assignment.is_leader:
            self._write_and_commit(position)
        else:
            self.close()
            self._discard_committed()

    def flush(self, position: Position, timeout_seconds: float) -> None:
        """Call `sync_commits`, wait up to `timeout_seconds` for the writes, and commit again."""
        self.sync_commits(position)
        if self._producer:
            self._producer.flush(timeout_seconds)
            self.sync_commits(position)

    def close(self) -> None:
        """Stop writing. Unacknowledged events remain buffered."""
        if self._producer:
            self._producer.close()
            self._failed_count += self._producer.failed_count
            self._producer = None

    def _write_and_commit(self, position: Position) -> None:
        if not self._producer:
            self._discard_committed()
            self._producer = DeadLetterProducer(self._settings, self._buffer, self._writer_lock)
        self._producer.submit_buffered()
        self._failed_count, self._dropped_count = self._failed_count + self._dropped_count, 0
        self._group.commit(_get_committable_position(position, self.get_unacknowledged()))

    def _discard_committed(self) -> None:
        self._buffer.retain_events(self._group.select_uncommitted)
        if not self._group.select_uncommitted(self._last_dropped_events.values()):
            self._dropped_count = 0


def _get_committable_position(position: Position, unwritten_events: list[RejectedEvent]) -> Position:
    """Return a copy of `position` in which no offset is past one of `unwritten_events`."""
    position = deepcopy(position)
    for event in unwritten_events:
        topic, partition = get_source_partition(event)
        if topic in position and partition < len(offsets := position[topic]["offsets"]):
            offsets[partition] = min(offsets[partition], get_source_offset(event))
    return position
