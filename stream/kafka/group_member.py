"""Membership of the consumer group, maintained by a background thread. The member fetches no records."""

import hashlib
import logging
import math
import threading
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import Any, NamedTuple

from kafka import KafkaConsumer, OffsetAndMetadata
from kafka.admin import MemberToRemove
from kafka.errors import FencedInstanceIdError, KafkaError

from ..events.batch import RejectedEvent
from .clients import connect, connect_admin
from .internals import get_heartbeat_times, poll_coordinator, request_rejoin
from .offsets import NO_EPOCH, Offsets, Position, get_source_offset, get_source_partition, to_offsets
from .settings import KafkaSettings
from .user_assignor import UserAssignment, UserAssignor

_POLL_INTERVAL_SECONDS = 0.1
_RETRY_INTERVAL_SECONDS = 0.5
_COMMIT_READ_INTERVAL_SECONDS = 1.0
_REBALANCE_TIMEOUT_SECONDS = 10
_LEASE_FRACTION = 2 / 3
"""The fraction of the session timeout for which a heartbeat extends the lease. Kafka reassigns after all of it."""

logger = logging.getLogger(__name__)


class _Lease(NamedTuple):
    assignment: UserAssignment | None = None
    expires_at: float = -math.inf  # monotonic


def to_group_instance_id(instance_id: str) -> str:
    """Return the form of `instance_id` that Kafka sees, which has only the characters that Kafka allows."""
    return hashlib.sha256(instance_id.encode()).hexdigest()[:32]


class GroupMember:
    """One replica in the consumer group. No method except `close` blocks on the network.

    A replica that restarts with the same `instance_id` resumes its membership without waiting for the session timeout.
    It gets no assignment if its Redis `key_prefix` differs from that of the existing members.

    Attributes:
        committed: The group's committed offsets. They are read every second, and before a new assignment is exposed.
        error: The latest error that prevented this replica from joining, or None once it has an assignment.
    """

    def __init__(self, settings: KafkaSettings, instance_id: str | None = None, key_prefix: str | None = None) -> None:
        self.committed: Offsets = {}
        self.error: str | None = None
        self._settings = settings
        self._instance_id = to_group_instance_id(instance_id) if instance_id else None
        self._assignor = UserAssignor(key_prefix)
        self._lease = _Lease()
        self._position_to_commit: Position | None = None
        self._commits_read_at = -math.inf
        self._should_join = self._is_closed = False
        self._wakeup = threading.Event()
        self._thread = threading.Thread(target=self._run, name="thawrec-group", daemon=True)
        self._thread.start()

    @property
    def assignment(self) -> UserAssignment | None:
        """None outside the group, during a rebalance, and when the lease has expired (disconnected or suspended)."""
        assignment, expires_at = self._lease
        is_valid = self._should_join and assignment is self._assignor.assignment and time.monotonic() < expires_at
        return assignment if is_valid else None

    @property
    def conflicting_key_prefix(self) -> str | None:
        """The key prefix of the existing members, if this replica was denied an assignment because of it."""
        return self._assignor.conflicting_key_prefix

    def join(self) -> None:
        self._should_join = True
        self._wakeup.set()

    def leave(self) -> None:
        self._should_join = False

    def commit(self, position: Position) -> None:
        """Commit `position` asynchronously, if this replica is the leader. No committed offset decreases."""
        self._position_to_commit = position

    def select_uncommitted(self, rejected_events: Iterable[RejectedEvent]) -> list[RejectedEvent]:
        """Return the `rejected_events` at or after the committed offsets, which may have no dead letter yet."""
        committed = self.committed
        return [
            event
            for event in rejected_events
            if get_source_offset(event) >= committed.get(get_source_partition(event), 0)
        ]

    def close(self, timeout: float = 2.0) -> None:
        """Send the last commit and leave, so that the group rebalances at once. Wait at most `timeout` seconds."""
        self._is_closed, self._should_join = True, False
        self._wakeup.set()
        self._thread.join(timeout)

    def _run(self) -> None:
        while not self._is_closed:
            try:
                with closing(connect_admin(self._settings)) as admin:
                    while not self._is_closed:
                        self._read_commits(admin)
                        if self._should_join:
                            self._run_membership(admin)
                        else:
                            self._wakeup.wait(_COMMIT_READ_INTERVAL_SECONDS)
                            self._wakeup.clear()
            except FencedInstanceIdError:
                logger.warning("another replica has the same group instance id; rejoining without one")
                self._instance_id = None
            except Exception as error:  # this thread must survive every error, and report it
                if str(error) != self.error and not self._is_closed:
                    is_transient = isinstance(error, KafkaError) and error.retriable  # such as a coordinator change
                    level = logging.DEBUG if is_transient else logging.WARNING
                    logger.log(level, "cannot join consumer group %s: %s", self._settings.group_id, error)
                self.error = str(error)
                time.sleep(_RETRY_INTERVAL_SECONDS)

    def _run_membership(self, admin: Any) -> None:
        consumer = self._connect_consumer()
        try:
            while self._should_join:
                # The timeout must cover a whole rebalance. kafka-python discards a join that completes between two
                # short polls and joins again, which starts another rebalance for every member.
                poll_coordinator(consumer, _REBALANCE_TIMEOUT_SECONDS)
                if assignment := self._assignor.assignment:
                    self._renew_lease(assignment, consumer, admin)
                    self._send_commit(consumer)
                time.sleep(_POLL_INTERVAL_SECONDS)
            self._send_commit(consumer)
            if self._instance_id:  # closing a static member does not remove it from the group
                member = MemberToRemove(consumer.group_metadata().member_id, self._instance_id)
                admin.remove_group_members(self._settings.group_id, [member])
        finally:
            self._lease = _Lease()
            consumer.close(timeout_ms=1000)

    def _connect_consumer(self) -> Any:
        consumer = connect(
            KafkaConsumer,
            self._settings,
            group_id=self._settings.group_id,
            group_instance_id=self._instance_id,
            partition_assignment_strategy=[self._assignor],
            enable_auto_commit=False,
            allow_auto_create_topics=False,
            metrics_enabled=False,
            session_timeout_ms=6000,  # the brokers' default minimum
            heartbeat_interval_ms=500,
            max_poll_interval_ms=15_000,
            request_timeout_ms=5000,
            retry_backoff_ms=50,
        )
        self._assignor.assignment = None
        ratings_topic = self._settings.get_topic("ratings")
        consumer.subscribe([ratings_topic])
        with suppress(KafkaError):  # partition metadata that arrives after the join would cause a second rebalance
            consumer.partitions_for_topic(ratings_topic)
        return consumer

    def _renew_lease(self, assignment: UserAssignment, consumer: Any, admin: Any) -> None:
        """Extend the lease from the send time of the latest acknowledged request, whose response may be old."""
        session_seconds = consumer.config["session_timeout_ms"] / 1000
        lease_seconds = _LEASE_FRACTION * session_seconds
        is_new_assignment, expires_at = self._lease.assignment is not assignment, self._lease.expires_at
        if is_new_assignment or time.monotonic() - self._commits_read_at > _COMMIT_READ_INTERVAL_SECONDS:
            self._read_commits(admin)
        if is_new_assignment:
            expires_at, self.error = self._assignor.join_requested_at + lease_seconds, None
        heartbeat = get_heartbeat_times(consumer)
        if heartbeat.sent_at <= heartbeat.received_at:
            expires_at = max(expires_at, heartbeat.sent_at + lease_seconds)
        self._lease = _Lease(assignment, expires_at)
        if time.monotonic() - max(expires_at, heartbeat.reset_at) > session_seconds - lease_seconds:
            request_rejoin(consumer)  # a fenced member stops its heartbeats, and gets the error only from a join

    def _read_commits(self, admin: Any) -> None:
        self._commits_read_at = time.monotonic()
        commits = admin.list_group_offsets(self._settings.group_id)[self._settings.group_id]
        self.committed = {partition: commit.offset for partition, commit in commits.items()}

    def _send_commit(self, consumer: Any) -> None:
        position, assignment = self._position_to_commit, self._assignor.assignment
        if not (position and assignment and assignment.is_leader):
            return
        advanced_offsets = {
            partition: offset
            for partition, offset in to_offsets(position).items()
            if offset > self.committed.get(partition, -1)
        }
        if advanced_offsets:
            commits = {
                partition: OffsetAndMetadata(offset, "", NO_EPOCH) for partition, offset in advanced_offsets.items()
            }
            with suppress(KafkaError):  # a rebalance or an outage; the next iteration retries
                consumer.commit(commits, timeout_ms=1000)
                self.committed = self.committed | advanced_offsets
