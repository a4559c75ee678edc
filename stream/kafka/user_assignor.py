"""A replica's subset of the users, and the assignor that distributes the subsets through the consumer group."""

import json
import time
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .internals import AbstractPartitionAssignor, ConsumerProtocolAssignment, ConsumerProtocolSubscription


@dataclass(frozen=True, order=True, slots=True)
class UserAssignment:
    """The users whose id has a CRC-32 of `index` modulo `count`, the number of group members."""

    index: int
    count: int

    def owns_user(self, user_id: str) -> bool:
        return zlib.crc32(user_id.encode()) % self.count == self.index

    @property
    def is_leader(self) -> bool:
        """Whether this replica writes the global keys and the dead letters."""
        return self.index == 0


class UserAssignor(AbstractPartitionAssignor):
    """Assigns each member users and no partitions, so that the replica count is independent of the partition count.

    Members that write to different key prefixes must not divide the users. Only those with the prefix of the senior
    member get an assignment: the one that has been assigned before, or else the one that started first.

    Args:
        key_prefix: The member's Redis key prefix. None is compatible with every prefix, like a member of release 0.1.

    Attributes:
        conflicting_key_prefix: The senior member's prefix, if this member was denied an assignment.
    """

    name = "thawrec-shares"  # the group protocol's name, which replicas of different releases must agree on

    def __init__(self, key_prefix: str | None = None) -> None:
        self.assignment: UserAssignment | None = None
        self.conflicting_key_prefix: str | None = None
        self.join_requested_at = 0.0
        self._key_prefix, self._started_at, self._is_new = key_prefix, time.time(), True

    def metadata(self, topics: Iterable[str]) -> Any:
        """Return the subscription. kafka-python calls this at the start of each attempt to join."""
        self.assignment, self.join_requested_at = None, time.monotonic()
        claim = {"key_prefix": self._key_prefix, "is_new": self._is_new, "started_at": self._started_at}
        return ConsumerProtocolSubscription(0, list(topics), json.dumps(claim).encode() if self._key_prefix else b"")

    def assign(self, cluster: Any, members: list[Any]) -> dict[str, Any]:
        claims: dict[str, dict[str, Any]] = {
            member.member_id: json.loads(bytes(member.metadata.user_data))
            for member in members
            if member.metadata.user_data
        }
        senior_claim: dict[str, Any] = min(
            claims.values(), key=lambda claim: (claim["is_new"], claim["started_at"]), default={}
        )
        results: dict[str, object] = {
            member_id: senior_claim["key_prefix"]
            for member_id, claim in claims.items()
            if claim["key_prefix"] != senior_claim["key_prefix"]
        }
        accepted_members = sorted(
            (member for member in members if member.member_id not in results),
            key=lambda member: member.group_instance_id or member.member_id,
        )
        results |= {member.member_id: [index, len(accepted_members)] for index, member in enumerate(accepted_members)}
        return {
            member_id: ConsumerProtocolAssignment(0, [], json.dumps(result).encode())
            for member_id, result in results.items()
        }

    def on_assignment(self, assignment: Any, generation: int) -> None:
        result = json.loads(bytes(assignment.user_data))
        if isinstance(result, str):
            self.conflicting_key_prefix = result
        else:
            self.assignment, self._is_new = UserAssignment(*result), False
