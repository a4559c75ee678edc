"""Describes the consumer group from outside, before a replica joins it."""

from contextlib import closing, suppress
from typing import NamedTuple

from kafka.errors import KafkaError

from ..errors import UnavailableError
from .clients import connect_admin
from .settings import KafkaSettings


class GroupDescription(NamedTuple):
    member_instance_ids: list[str | None]
    """One entry per member: its group instance id, or None for a dynamic member."""
    has_committed_offsets: bool


def fetch_cluster_id(settings: KafkaSettings) -> str | None:
    """Return the id of the Kafka cluster, or None if the brokers do not disclose one.

    Raises:
        UnavailableError: Kafka is unreachable.
    """
    with closing(connect_admin(settings)) as admin:
        try:
            return admin.describe_cluster().get("cluster_id")
        except KafkaError as error:
            if error.retriable:
                raise UnavailableError(f"Kafka at {settings.kafka} is unavailable: {error}") from None
            return None


def describe_group(settings: KafkaSettings) -> GroupDescription | None:
    """Describe `settings.group_id`. Return None if it has no coordinator yet, or the ACLs or the brokers forbid it.

    Raises:
        UnavailableError: Kafka is unreachable.
    """
    group_id = settings.group_id
    with closing(connect_admin(settings)) as admin, suppress(KafkaError):
        offsets = admin.list_group_offsets(group_id)[group_id]
        members = admin.describe_groups([group_id])[group_id]["members"]
        return GroupDescription([member.get("group_instance_id") for member in members], bool(offsets))
    return None
