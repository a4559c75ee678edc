"""Decides whether a replica belongs in the consumer group, and tracks the users that are assigned to it."""

import logging
from collections.abc import Callable, Sequence
from time import monotonic

from ...stream.kafka.group_member import GroupMember
from ...stream.kafka.user_assignor import UserAssignment
from ..monitoring.status import Readiness, ReplicaStatus
from ..processing.prefetching_source import PrefetchingSource

logger = logging.getLogger(__name__)

_MAX_CAUGHT_UP_LAG_SECONDS = 1
_MAX_READY_LAG_SECONDS = 10
_MODEL_UPDATE_TIMEOUT_SECONDS = 10
"""How long the first full refresh waits for a rebuild or training run that is due."""
_MAX_REDIS_OUTAGE_SECONDS = 4
"""After this long without Redis, a replica leaves its users to its peers."""


class Membership:
    """Keeps only the replicas with the highest readiness in `group`, so a lagging one serves only if no other can.

    `on_rebalance` is called with `assignment` whenever that has changed.
    """

    def __init__(
        self, group: GroupMember, source: PrefetchingSource, on_rebalance: Callable[[UserAssignment | None], None]
    ) -> None:
        self._group, self._source, self._on_rebalance = group, source, on_rebalance
        self._first_caught_up_at: float | None = None
        self.readiness = Readiness.STARTING
        self.assignment: UserAssignment | None = None
        """The users whose lists this replica writes. None while it is starting or outside the group."""

    @property
    def is_caught_up(self) -> bool:
        """Whether every record that is older than `_MAX_CAUGHT_UP_LAG_SECONDS` has been read."""
        return monotonic() - self._source.caught_up_at < _MAX_CAUGHT_UP_LAG_SECONDS

    def update_membership(
        self, peer_statuses: Sequence[ReplicaStatus] | None, is_model_update_pending: bool, redis_outage_seconds: float
    ) -> None:
        """Join or leave the group, and adopt its current assignment.

        Args:
            peer_statuses: The statuses of the other replicas, or None if they have not been read yet.
            is_model_update_pending: Whether a rebuild or training run is running or due. It delays the first lists.
            redis_outage_seconds: The duration of the current Redis outage, or 0.
        """
        self._update_readiness(is_model_update_pending)
        if peer_statuses is None or (peer_statuses and redis_outage_seconds > _MAX_REDIS_OUTAGE_SECONDS):
            self._group.leave()
        elif all(self.readiness >= peer.readiness for peer in peer_statuses):
            self._group.join()  # even while starting, because one replica must write dead letters and commit offsets
        else:
            self._group.leave()
        assignment = None if self.readiness is Readiness.STARTING else self._group.assignment
        if assignment != self.assignment:
            self.assignment = assignment
            if assignment:
                logger.info("serving share %d of %d", assignment.index + 1, assignment.count)
            self._on_rebalance(assignment)

    def _update_readiness(self, is_model_update_pending: bool) -> None:
        now = monotonic()
        if self.is_caught_up:
            self._first_caught_up_at = self._first_caught_up_at or now
            is_waiting = is_model_update_pending and now - self._first_caught_up_at < _MODEL_UPDATE_TIMEOUT_SECONDS
            if not (self.readiness is Readiness.STARTING and is_waiting):
                self.readiness = Readiness.READY
        elif self.readiness is Readiness.READY and now - self._source.caught_up_at > _MAX_READY_LAG_SECONDS:
            self.readiness = Readiness.LAGGING
