"""Detect that reading on from a position would miss events. Each `find_` function maps topics to error messages."""

import time
from collections.abc import Mapping

from kafka import TopicPartition

from ..errors import ThawrecError
from .internals import EpochEnd, RawBatch
from .metadata_poller import TopicMetadata
from .offsets import LeaderEpochs, Offsets, Position, TopicIds, format_partition

_RECOVERY_HINT = (
    "To continue from the earliest available offsets, without the missing events, pass --accept-gap. "
    "To start from scratch, run 'thawrec reset --state-dir DIR'."
)
_MAX_SYNC_RESOLUTION_SECONDS = 3600
_SYNC_STEPS_PER_RETENTION = 8


class DataLossError(ThawrecError):
    """Events are missing from Kafka, or would be skipped."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}. {_RECOVERY_HINT}")


def find_lost_topics(topic_ids: TopicIds, offsets: Offsets, metadata: TopicMetadata) -> dict[str, str]:
    """Find the topics with a nonzero offset that were deleted or have a new id, and all newly unauthorized topics."""
    causes = {}
    for topic in {partition.topic for partition, offset in offsets.items() if offset}:
        if topic not in metadata.topic_ids:
            causes[topic] = f"topic {topic} was deleted"
        elif topic_ids[topic] and metadata.topic_ids[topic] and topic_ids[topic] != metadata.topic_ids[topic]:
            causes[topic] = f"topic {topic} was deleted and created again"
    for topic in metadata.unauthorized_topics & topic_ids.keys():
        causes[topic] = f"no longer authorized to read topic {topic}. Grant Describe and Read on it"
    return causes


def find_truncated_topics(offsets: Offsets, metadata: TopicMetadata) -> dict[str, str]:
    """Find the topics that end before `offsets`, which must have been read before `metadata` was requested."""
    return {
        partition.topic: f"{format_partition(partition)} ends at offset {end_offset}, but was read up to {offset}: "
        "it was created again or lost records"
        for partition, offset in offsets.items()
        if (end_offset := metadata.end_offsets.get(partition, 0)) < offset
    }


def find_diverged_topics(
    offsets: Offsets, leader_epochs: LeaderEpochs, epoch_ends: Mapping[TopicPartition, EpochEnd]
) -> dict[str, str]:
    """Find the topics that lost records before `offsets`, even if new records have since reused their offsets."""
    return {
        partition.topic: f"{format_partition(partition)} was read up to offset {offsets[partition]} in leader epoch "
        f"{leader_epochs[partition]}, but Kafka has since lost records of that epoch, and new ones reuse their offsets"
        for partition, epoch_end in epoch_ends.items()
        if epoch_end.end_offset < offsets[partition] or 0 <= epoch_end.leader_epoch < leader_epochs[partition]
    }


class TombstoneLossDetector:
    """Detects that compaction may have removed a tombstone before it was read, which leaves the start offset unchanged.

    Kafka keeps a tombstone for at least `delete.retention.ms`. One can therefore be missed only if unread offsets have
    been removed, and the reader was last caught up longer ago than that.

    Args:
        retention_seconds: `delete.retention.ms` in seconds, for each topic whose tombstones delete data.
        position: The position at startup. A topic without `synced_at` is not checked until the reader has caught up.
    """

    def __init__(self, retention_seconds: Mapping[str, float], position: Position) -> None:
        self._retention_seconds = retention_seconds
        self._synced_at = {topic: position[topic].get("synced_at") for topic in retention_seconds if topic in position}
        self._started_at = time.time()

    def record_caught_up(self, timestamp: float) -> None:
        """Record that everything that was readable at `timestamp`, in epoch seconds, has been read."""
        self._synced_at = dict.fromkeys(self._retention_seconds, timestamp)

    def add_sync_times(self, position: Position) -> None:
        """Set `synced_at` in `position`. It is rounded down, because every change of position causes a checkpoint."""
        for topic in position.keys() & self._retention_seconds.keys():
            resolution = min(self._retention_seconds[topic] / _SYNC_STEPS_PER_RETENTION, _MAX_SYNC_RESOLUTION_SECONDS)
            synced_at = self._synced_at.get(topic) or self._started_at
            position[topic]["synced_at"] = synced_at - synced_at % max(int(resolution), 1)

    def check_batch(self, partition: TopicPartition, batch: RawBatch, next_offset: int) -> str | None:
        """Return an error message if a tombstone from `next_offset` to the end of `batch` may have been removed."""
        if batch.base_offset <= next_offset and batch.record_count > batch.offset - batch.base_offset:
            return None
        topic = partition.topic
        synced_at = self._synced_at.get(topic)
        if synced_at is None or (age_seconds := time.time() - synced_at) < self._retention_seconds[topic]:
            return None
        return (
            f"compaction removed unread records between offsets {next_offset} and {batch.offset} of "
            f"{format_partition(partition)}, which was last fully read {age_seconds:.0f} s ago. That exceeds its "
            f"delete.retention.ms ({self._retention_seconds[topic]:g} s), so deletions may have been missed"
        )

    def accept_loss(self, topic: str) -> None:
        """Stop checking `topic` until the reader has caught up."""
        self._synced_at[topic] = None
