"""Exchanges the replicas' statuses through Redis, and selects the replica that writes the service status."""

from time import monotonic

from ...stream.redis.writer import RedisWriter
from ..monitoring.status import ReplicaStatus, ServiceStatus, aggregate_statuses
from ..sharding.status import aggregate_shard_statuses

STATUS_TTL_SECONDS = 5
_MAX_STATUS_AGE_SECONDS = 2
"""A peer whose status is unchanged for longer is left out of the service status."""


class ReplicaRegistry:
    def __init__(self, writer: RedisWriter, replica_id: str) -> None:
        self._writer, self.replica_id = writer, replica_id
        self.peer_statuses: list[ReplicaStatus] | None = None
        """The statuses of this shard's other replicas at the last `report_status`, or None before the first."""
        self._first_seen_at: dict[tuple[str, float], float] = {}  # by the local clock, since the peers' may differ

    def report_status(self, local_status: ReplicaStatus) -> None:
        """Read the peers' statuses and write `local_status`. One replica also writes the service status."""
        statuses, now = self._read_peer_statuses(), monotonic()
        self.peer_statuses = [status for status in statuses if status.shard == local_status.shard]
        status_by_version = {(status.replica_id, status.reported_at): status for status in statuses}
        self._first_seen_at = {version: self._first_seen_at.get(version, now) for version in status_by_version}
        active_peers = [
            status
            for version, status in status_by_version.items()
            if now - self._first_seen_at[version] < _MAX_STATUS_AGE_SECONDS
        ]
        ordered, service_status = sorted([local_status, *active_peers], key=_get_writer_precedence), None
        if ordered[0] is local_status and local_status.shard:
            service_status = aggregate_shard_statuses(ordered, local_status.shard[1])
        elif ordered[0] is local_status:
            service_status = aggregate_statuses(local_status, active_peers)
        self._write_statuses(local_status, service_status)

    def deregister(self, local_status: ReplicaStatus) -> None:
        """Delete this replica's status, and report the service as stopped if no peer remains.

        The deletion comes first, so that the last of several replicas that stop together finds no peer.
        """
        self._writer.delete_status(self.replica_id)
        if not self._read_peer_statuses():
            service_status = aggregate_statuses(local_status, [])
            service_status.state, service_status.replica_count = "stopped", 0
            self._write_statuses(local_status, service_status)
            self._writer.delete_status(self.replica_id)

    def _read_peer_statuses(self) -> list[ReplicaStatus]:
        return [
            ReplicaStatus.model_validate(status)
            for replica_id, status in self._writer.replicas().items()
            if replica_id != self.replica_id
        ]

    def _write_statuses(self, local_status: ReplicaStatus, service_status: ServiceStatus | None) -> None:
        service_json = service_status.to_json() if service_status else None
        self._writer.write_status(self.replica_id, local_status.to_json(), STATUS_TTL_SECONDS, service_json)


def _get_writer_precedence(status: ReplicaStatus) -> tuple[bool, int, tuple[int, int], str]:
    """The leader comes first. Without one, as during a rebalance or a Kafka outage, the highest readiness does."""
    is_leader = status.assignment is not None and status.assignment[0] == 0
    return not is_leader, -status.readiness, status.shard or (0, 1), status.replica_id
