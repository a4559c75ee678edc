"""Conditions that keep events from being read although Kafka is available."""

import logging
from collections.abc import Collection

from kafka import TopicPartition

from ..errors import ThawrecError
from ..settings import EVENT_TYPES
from .metadata_poller import TopicMetadata
from .offsets import format_partition
from .settings import KafkaSettings

MAX_TRANSACTION_SECONDS = 10.0
"""An open transaction is a problem once it has blocked a partition for this long."""

logger = logging.getLogger(__name__)


class TopicMonitor:
    """Derives status problems from successive `TopicMetadata`. `route_topics` are those that only --route names."""

    def __init__(self, settings: KafkaSettings, route_topics: Collection[str] = ()) -> None:
        self._settings, self._route_topics = settings, route_topics
        self._blocked_since: dict[tuple[TopicPartition, int], float] = {}  # by partition and last stable offset
        self.problems: dict[str, str] = {}
        """Error messages by status component, as of the latest `update`."""

    def validate_access(self, metadata: TopicMetadata) -> None:
        """Raise `ThawrecError` if no feedback topic is readable, or a topic named by a flag is unauthorized."""
        ratings_topic, interactions_topic = map(self._settings.get_topic, ("ratings", "interactions"))
        is_ratings_topic_required = self._settings.ratings_topic or interactions_topic not in metadata.topic_ids
        if is_ratings_topic_required and ratings_topic not in metadata.topic_ids:
            raise ThawrecError(
                f"topic {ratings_topic} does not exist or is not authorized, and could not be created. "
                "Create it, or pass an existing topic as --ratings-topic or --interactions-topic."
            )
        for event_type in EVENT_TYPES:
            if (topic := self._settings.get_topic_override(event_type)) in metadata.unauthorized_topics:
                raise ThawrecError(
                    f"not authorized to read topic {topic}. Check --{event_type}-topic, or grant Describe and Read."
                )
        if topics := metadata.unauthorized_topics.intersection(self._route_topics):
            raise ThawrecError(
                f"not authorized to read topic {min(topics)}. Check --route, or grant Describe and Read."
            )
        if interactions_topic in metadata.unauthorized_topics:
            logger.info("not authorized to read topic %s; grant Describe and Read to use it", interactions_topic)

    def update(self, metadata: TopicMetadata) -> None:
        messages = {"topics": self._check_topics(metadata), "transaction": self._check_transactions(metadata)}
        self.problems = {component: "; ".join(causes) for component, causes in messages.items() if causes}

    def _check_topics(self, metadata: TopicMetadata) -> list[str]:
        """A topic with the default name may be absent, because a deployment need not use every event type."""
        causes = []
        for event_type in EVENT_TYPES:
            topic = self._settings.get_topic(event_type)
            consequence = f"no {'erasure' if event_type == 'users' else f'{event_type} event'} is applied"
            # ACLs from release 0.1 omit the interactions topic. `validate_access` covers it if a flag names it.
            if topic in metadata.unauthorized_topics and event_type == "interactions":
                continue
            if topic in metadata.unauthorized_topics:
                causes.append(f"not authorized to read topic {topic}, so {consequence} (grant Describe and Read)")
            elif topic not in metadata.topic_ids and self._settings.get_topic_override(event_type):
                causes.append(f"topic {topic} does not exist, so {consequence} (check --{event_type}-topic)")
        return causes + [
            f"topic {topic} does not exist or is not authorized, so none of its events is applied (check --route)"
            for topic in self._route_topics
            if topic not in metadata.topic_ids
        ]

    def _check_transactions(self, metadata: TopicMetadata) -> list[str]:
        self._blocked_since = {
            (partition, end_offset): self._blocked_since.get((partition, end_offset), metadata.requested_at)
            for partition, end_offset in metadata.end_offsets.items()
            if end_offset < metadata.high_watermarks[partition]
        }
        return [
            f"an open transaction at offset {end_offset} of {format_partition(partition)} has blocked "
            f"{metadata.high_watermarks[partition] - end_offset:,} records for {blocked_seconds:.0f} s"
            for (partition, end_offset), blocked_since in sorted(self._blocked_since.items())
            if (blocked_seconds := metadata.requested_at - blocked_since) >= MAX_TRANSACTION_SECONDS
        ]
