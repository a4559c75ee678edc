"""The offsets of the rejected events, and the progress of the repair that reads them again. Checkpoints store both."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter
from typing import Self

from pydantic import BaseModel, Field
lazy from kafka import TopicPartition

from ...stream.events.batch import RejectedEvent
from ...stream.registry.wire_format import REGISTRY_REQUIRED
from ...stream.serialization.tie_breaker import RecentDeletions
from ..monitoring.status import RepairStatus
lazy from ...stream.kafka.offsets import Offsets, get_source_offset, get_source_partition

NO_REGISTRY = "no_registry"
"""The cause of an event that was rejected for lack of `--schema-registry`. Any other cause is a reason code."""
MAX_RANGE_COUNT = 128
"""Per partition. Beyond it, the closest ranges are merged, and then also contain records that were accepted."""

_get_start = attrgetter("start")


@dataclass(slots=True)
class OffsetRange:
    """The offsets from `start` up to but excluding `end`, and the number of rejected events in them by cause."""

    start: int
    end: int
    counts: Counter[str]

    def split(self, offset: int) -> tuple[OffsetRange, OffsetRange]:
        """Return the ranges before and from `offset`, which is inside. The counts are divided by length."""
        fraction = (offset - self.start) / (self.end - self.start)
        earlier_counts = +Counter({cause: int(count * fraction) for cause, count in self.counts.items()})
        return OffsetRange(self.start, offset, earlier_counts), OffsetRange(
            offset, self.end, self.counts - earlier_counts
        )


class RejectionIndex(BaseModel):
    """Ascending, disjoint ranges of offsets that contain every rejected event, in bounded memory."""

    ranges: dict[str, dict[int, list[OffsetRange]]] = {}
    """By topic and partition. No list is empty."""

    def add_events(self, events: Iterable[RejectedEvent]) -> None:
        """Record `events`, which came from Kafka."""
        new_ranges: dict[TopicPartition, list[OffsetRange]] = {}
        counts = Counter((get_source_partition(event), get_source_offset(event), get_cause(event)) for event in events)
        for (partition, offset, cause), count in counts.items():
            new_ranges.setdefault(partition, []).append(OffsetRange(offset, offset + 1, Counter({cause: count})))
        for partition, ranges in new_ranges.items():
            self.add_ranges(partition, ranges)

    def add_ranges(self, partition: TopicPartition, new_ranges: list[OffsetRange]) -> None:
        ranges = _merge_ranges(sorted(self._get_ranges(partition) + new_ranges, key=_get_start), max_gap=0)
        if len(ranges) > MAX_RANGE_COUNT:
            gaps = sorted(later.start - earlier.end for earlier, later in pairwise(ranges))
            ranges = _merge_ranges(ranges, max_gap=gaps[-MAX_RANGE_COUNT // 2])
        self._set_ranges(partition, ranges)

    def add_index(self, other: Self) -> None:
        for partition in other.get_first_offsets():
            self.add_ranges(partition, other._get_ranges(partition))

    def remove_from(self, offsets: Offsets) -> Self:
        """Remove and return what is at or after `offsets`. Other partitions are unchanged."""
        removed = type(self)()
        for partition, offset in offsets.items():
            ranges = [
                part
                for whole in self._get_ranges(partition)
                for part in (whole.split(offset) if whole.start < offset < whole.end else [whole])
            ]
            self._set_ranges(partition, [part for part in ranges if part.start < offset])
            removed._set_ranges(partition, [part for part in ranges if part.start >= offset])
        return removed

    def has_event(self, event: RejectedEvent) -> bool:
        """Return whether the record of `event` is in a range."""
        ranges, offset = self._get_ranges(get_source_partition(event)), get_source_offset(event)
        index = bisect_right(ranges, offset, key=_get_start)
        return index > 0 and offset < ranges[index - 1].end

    def get_first_offsets(self, causes: Collection[str] | None = None) -> Offsets:
        """Return the start of each partition's first range, or of the first with one of `causes`."""
        offsets: Offsets = {}
        for partition, offset_range in self._iter_ranges():
            if causes is None or not offset_range.counts.keys().isdisjoint(causes):
                offsets.setdefault(partition, offset_range.start)
        return offsets

    def count_by_code(self) -> Counter[str]:
        """Return the number of events by reason code."""
        counts = Counter[str]()
        for _, offset_range in self._iter_ranges():
            counts.update(offset_range.counts)
        return Counter({REGISTRY_REQUIRED.code: counts.pop(NO_REGISTRY, 0)}) + counts

    def _iter_ranges(self) -> Iterator[tuple[TopicPartition, OffsetRange]]:
        for topic, ranges_by_partition in self.ranges.items():
            for partition, ranges in ranges_by_partition.items():
                yield from ((TopicPartition(topic, partition), offset_range) for offset_range in ranges)

    def _get_ranges(self, partition: TopicPartition) -> list[OffsetRange]:
        return self.ranges.get(partition.topic, {}).get(partition.partition, [])

    def _set_ranges(self, partition: TopicPartition, ranges: list[OffsetRange]) -> None:
        if ranges:
            self.ranges.setdefault(partition.topic, {})[partition.partition] = ranges
        else:
            self.ranges.get(partition.topic, {}).pop(partition.partition, None)


class RepairState(BaseModel):
    """The field names of this module are checkpoint keys."""

    rejections: RejectionIndex = Field(default_factory=RejectionIndex)
    """The events that count as rejected."""
    retried: RejectionIndex = Field(default_factory=RejectionIndex)
    """The rejected events that the running repair took from `rejections`."""
    cursors: list[tuple[str, int, int]] = []
    """The topic, partition and next offset of each partition that the running repair has not finished."""
    recent_deletions: RecentDeletions = {}
    """The state of the running repair's decoder."""
    status: RepairStatus | None = None
    """Of the running or the last repair."""

    def get_cursors(self) -> Offsets:
        return {TopicPartition(topic, partition): offset for topic, partition, offset in self.cursors}

    def set_cursors(self, offsets: Offsets) -> None:
        self.cursors = [(partition.topic, partition.partition, offset) for partition, offset in offsets.items()]


def get_cause(event: RejectedEvent) -> str:
    """Return `NO_REGISTRY`, or the reason code of `event`."""
    needs_registry = event.code == REGISTRY_REQUIRED.code and REGISTRY_REQUIRED.reason in event.reason
    return NO_REGISTRY if needs_registry else event.code


def _merge_ranges(ranges: list[OffsetRange], max_gap: int) -> list[OffsetRange]:
    """Merge, in place, those of the ascending `ranges` that are at most `max_gap` offsets apart."""
    merged = ranges[:1]
    for offset_range in ranges[1:]:
        if offset_range.start - merged[-1].end <= max_gap:
            merged[-1].end = max(merged[-1].end, offset_range.end)
            merged[-1].counts.update(offset_range.counts)
        else:
            merged.append(offset_range)
    return merged
