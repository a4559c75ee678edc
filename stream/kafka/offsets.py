"""The read position in the event topics, in its stored form and by partition."""

from collections.abc import Sequence
from copy import deepcopy
from typing import NotRequired, TypedDict

from kafka import TopicPartition

from ..errors import ThawrecError
from ..events.batch import RejectedEvent

NO_EPOCH = -1


class TopicPosition(TypedDict):
    """Checkpoints store these keys. Formats 1 to 3 have only `id` and `offsets`."""

    id: str | None
    offsets: list[int]  # by partition: the next offset to read
    epochs: NotRequired[list[int]]  # by partition: the leader epoch of the last batch read, or NO_EPOCH
    synced_at: NotRequired[float]  # epoch seconds; everything that was readable at that time has been read


type Position = dict[str, TopicPosition]
type Offsets = dict[TopicPartition, int]
type LeaderEpochs = dict[TopicPartition, int]
type TopicIds = dict[str, str | None]


def to_offsets(position: Position) -> Offsets:
    return {
        TopicPartition(topic, partition): offset
        for topic, topic_position in position.items()
        for partition, offset in enumerate(topic_position["offsets"])
    }


def to_leader_epochs(position: Position) -> LeaderEpochs:
    """Return the leader epochs of `position`, without the partitions whose epoch is unknown."""
    return {
        TopicPartition(topic, partition): leader_epoch
        for topic, topic_position in position.items()
        for partition, leader_epoch in enumerate(topic_position.get("epochs", []))
        if leader_epoch != NO_EPOCH
    }


def to_position(topic_ids: TopicIds, offsets: Offsets, leader_epochs: LeaderEpochs) -> Position:
    position: Position = {topic: {"id": topic_id, "offsets": [], "epochs": []} for topic, topic_id in topic_ids.items()}
    for partition, offset in sorted(offsets.items()):
        position[partition.topic]["offsets"].append(offset)
        position[partition.topic]["epochs"].append(leader_epochs.get(partition, NO_EPOCH))
    return position


def rewind_position(position: Position, offsets: Offsets) -> Position:
    """Return a copy of `position` that is no later than any of `offsets`."""
    position = deepcopy(position)
    for (topic, partition), offset in offsets.items():
        if offset < position[topic]["offsets"][partition]:
            position[topic]["offsets"][partition], position[topic]["epochs"][partition] = offset, NO_EPOCH
    return position


def merge_positions(positions: Sequence[Position | None]) -> Position | None:
    """Return the lowest offset of each partition in `positions`, or None if one of them has read nothing.

    Raises:
        ThawrecError: They have different topics, or different ids for one topic.
    """
    known_positions = list(filter(None, positions))
    if len(known_positions) < len(positions):
        return None
    topic_ids = [{topic: entry["id"] for topic, entry in position.items()} for position in known_positions]
    if any(ids != topic_ids[0] for ids in topic_ids):
        raise ThawrecError("the checkpoints were read from different topics; let every shard catch up, and stop it")
    offsets: Offsets = {}
    epochs: LeaderEpochs = {}
    sources = [(to_offsets(position), to_leader_epochs(position)) for position in known_positions]
    for partition in {partition for source_offsets, _ in sources for partition in source_offsets}:
        offsets[partition], epochs[partition] = min(
            (source_offsets.get(partition, 0), source_epochs.get(partition, NO_EPOCH))
            for source_offsets, source_epochs in sources
        )
    merged = to_position(topic_ids[0], offsets, epochs)
    for topic, entry in merged.items():
        if times := [position[topic]["synced_at"] for position in known_positions if "synced_at" in position[topic]]:
            entry["synced_at"] = min(times)
    return merged


def get_source_partition(event: RejectedEvent) -> TopicPartition:
    """Return the partition of the record that contained `event`."""
    return TopicPartition(event.source_location["topic"], event.source_location["partition"])


def get_source_offset(event: RejectedEvent) -> int:
    """Return the offset of the record that contained `event`."""
    return int(event.source_location["offset"])


def format_partition(partition: TopicPartition) -> str:
    return f"{partition.topic} partition {partition.partition}"
