"""Stops two deployments from sharing a Redis key prefix or a consumer group.

With one prefix, each would delete the other's lists as orphans. With one group, each would serve half of its users.
"""

from time import monotonic, sleep
from typing import NamedTuple

import orjson

from ...stream.errors import ThawrecError
from ...stream.kafka.group_description import describe_group, fetch_cluster_id
from ...stream.kafka.group_member import to_group_instance_id
from ...stream.redis.writer import RedisWriter
from ..settings import ServiceSettings

_EXPIRY_TIMEOUT_SECONDS = 10
"""Covers the status TTL and the group's session timeout, for which a crashed replica still appears to be running."""
_POLL_INTERVAL_SECONDS = 0.5


class DeploymentConflictError(ThawrecError):
    """Another deployment or application uses this deployment's key prefix or consumer group."""


class DeploymentId(NamedTuple):
    """What all replicas of a deployment have in common. Redis stores it as the owner of the key prefix."""

    cluster_id: str | None
    ratings_topic: str
    group_id: str  # that of shard 0
    shard_count: int = 1

    @classmethod
    def from_json(cls, payload: bytes) -> DeploymentId:
        fields = orjson.loads(payload)
        return cls(fields["cluster"], fields["ratings_topic"], fields["group"], fields.get("shards", 1))

    def to_json(self) -> bytes:
        fields = {"cluster": self.cluster_id, "ratings_topic": self.ratings_topic, "group": self.group_id}
        return orjson.dumps(fields | {"shards": self.shard_count} if self.shard_count > 1 else fields)

    def __str__(self) -> str:
        return f"topic {self.ratings_topic} and group {self.group_id} in Kafka cluster {self.cluster_id}"


class DeploymentGuard:
    """Call `check_exclusive_use`, `find_previous_owner` and `claim_prefix` at startup, and `renew_claim` afterwards.

    The constructor and every method raise `UnavailableError` if a server that they need is unreachable.
    """

    def __init__(self, settings: ServiceSettings, writer: RedisWriter) -> None:
        self._settings, self._writer = settings, writer
        shard_count = settings.shard_policy.shard.shard_count if settings.shard_policy else 1
        self._deployment = DeploymentId(
            fetch_cluster_id(settings), settings.get_topic("ratings"), settings.base_group_id, shard_count
        )
        self._stored_owner = b""
        self.is_claim_lost = False

    def check_exclusive_use(self, replica_id: str) -> None:
        """Raise `DeploymentConflictError` if a running deployment or another application uses the prefix or the group.

        `replica_id` identifies this replica's own membership, which outlives a crash.
        """
        writer = self._writer
        if (collection_keys := writer.find_collection_keys()) and not writer.is_prefix_in_use():
            raise DeploymentConflictError(
                f"the Redis key {collection_keys[0]} was not written by thawrec; use another --key-prefix"
            )
        deadline = monotonic() + _EXPIRY_TIMEOUT_SECONDS
        while conflict := self._find_prefix_conflict() or self._find_group_conflict(replica_id):
            if monotonic() >= deadline:
                raise DeploymentConflictError(conflict)
            sleep(_POLL_INTERVAL_SECONDS)

    def find_previous_owner(self, *, has_kafka_position: bool) -> str | None:
        """Describe the stopped deployment that wrote the lists under the prefix, if it read other events.

        A changed group or shard count alone is not reported, because the users are the same.

        Args:
            has_kafka_position: Whether this replica's checkpoint has offsets, and so comes from an earlier run.
        """
        if self._stored_owner:
            owner = DeploymentId.from_json(self._stored_owner)
            has_same_events = (owner.cluster_id, owner.ratings_topic) == (
                self._deployment.cluster_id,
                self._deployment.ratings_topic,
            )
            return None if has_same_events or not self._writer.has_lists() else str(owner)
        # Release 0.1 stores no owner. If it served this deployment, it has left a checkpoint or committed offsets.
        if has_kafka_position or not self._writer.has_lists():
            return None
        group = describe_group(self._settings)
        is_new_group = group is not None and not (group.has_committed_offsets or group.member_instance_ids)
        return f"a group other than {self._deployment.group_id}" if is_new_group else None

    def claim_prefix(self) -> None:
        """Replace the owner that `check_exclusive_use` read. Raise `DeploymentConflictError` if it has changed."""
        self._write_claim(self._stored_owner)

    def renew_claim(self) -> None:
        """Restore the claim after data loss. Raise `DeploymentConflictError` if another deployment has taken over."""
        self._write_claim(b"")

    def _write_claim(self, replaced_owner: bytes) -> None:
        owner = self._writer.claim_prefix(self._deployment.to_json(), replaced_owner)
        if owner and DeploymentId.from_json(owner) != self._deployment:
            self.is_claim_lost = True
            raise DeploymentConflictError(self._format_owner_conflict(DeploymentId.from_json(owner)))

    def _find_prefix_conflict(self) -> str | None:
        self._stored_owner, statuses = self._writer.get_prefix_owner() or b"", self._writer.replicas().values()
        if self._stored_owner:
            owner = DeploymentId.from_json(self._stored_owner)
            return self._format_owner_conflict(owner) if statuses and owner != self._deployment else None
        # Release 0.1 stores no owner. If its serving replicas belong to this deployment, they are in this group.
        if any(status["share"] for status in statuses):
            group = describe_group(self._settings)
            if group is not None and not group.member_instance_ids:
                return self._format_prefix_conflict(f"a group other than {self._deployment.group_id}")
        return None

    def _find_group_conflict(self, replica_id: str) -> str | None:
        """A replica registers in Redis before it joins, so members without a registration write somewhere else."""
        if self._writer.has_registered_replicas() or not (group := describe_group(self._settings)):
            return None
        has_other_members = bool(set(group.member_instance_ids) - {to_group_instance_id(replica_id)})
        if not has_other_members or self._writer.has_registered_replicas():  # one may have joined in between
            return None
        return format_group_conflict(self._settings, "another key prefix or another Redis")

    def _format_owner_conflict(self, owner: DeploymentId) -> str:
        shard_count = self._deployment.shard_count
        if owner._replace(shard_count=shard_count) != self._deployment:
            return self._format_prefix_conflict(str(owner))
        return (
            f"the service runs with a shard count of {owner.shard_count}, and this process with {shard_count}; "
            "correct --shard, or stop every shard and run 'thawrec reshard'"
        )

    def _format_prefix_conflict(self, owner_description: str) -> str:
        return (
            f"the key prefix {self._writer.keys.prefix} is in use by another deployment, with {owner_description}; "
            "give this one its own --key-prefix or --namespace"
        )


def format_group_conflict(settings: ServiceSettings, destination: str) -> str:
    """Return the error message for a group whose members write to `destination`."""
    return (
        f"the consumer group {settings.group_id} is in use by another deployment, which writes to {destination}; "
        "give this one its own --group or --namespace"
    )
