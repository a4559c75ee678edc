"""Orders a deletion and a later event with the same key, when both take their time from records of one millisecond.

The store lets a deletion win a tie, whatever the read order. So the later event is dated one millisecond after it.
The result depends only on the earlier records of the partition, and not on how they were fetched.
"""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from ..events.batch import EventBatch, ProfileColumns, ProfileEvent
from ..events.event_time import BoolArray, TimestampArray, split_line_tags
from ..events.limits import MAX_CLOCK_SKEW_MS

type _Entries = dict[str, tuple[int, int, bool]]
"""By the digest of a deleted key: the record time, the time and the `deleted` of the key's last event."""
type RecentDeletions = dict[str, _Entries]
"""By topic and partition. It is JSON, and must be stored with the position."""

_KEYS = {
    "ratings": ("ratings", ("user", "item")),
    "interactions": ("interactions", ("user", "item", "type")),
    "links": ("links", ("user", "friend")),
    "aliases": ("users", ("user",)),
    "filters": ("users", ("user",)),
    "availability": ("availability", ("item",)),
}
"""The key space and the key fields of each result of `EventBatch.get_timed_columns`."""


class LineSources(NamedTuple):
    """The Kafka record of each line that was parsed from one topic."""

    topic: str
    partitions: NDArray[np.int64]
    record_ts: TimestampArray


class _Table(NamedTuple):
    """Events whose keys are in `key_space`. A deletion covers the other tables of its key space too."""

    key_space: str
    key_columns: Sequence[Sequence[str]]
    lines: NDArray[np.int64]  # -1 for an event that has its own time
    ts: TimestampArray
    is_deleted: BoolArray


def resolve_ties(batch: EventBatch, sources: LineSources, recent_deletions: RecentDeletions) -> None:
    """Replace the timestamps of `batch`, which have line tags, with the final ones, and update `recent_deletions`."""
    column_tables = list(_untag_columns(batch))
    profile_tables = [_untag_profiles(name, events) for name in ("users", "items") if (events := getattr(batch, name))]
    # Within one line the profile comes last, so that an erasure covers the alias beside it.
    _delay_later_events([*column_tables, *profile_tables], sources, recent_deletions)
    for table in profile_tables:
        if isinstance(events := getattr(batch, table.key_space), ProfileColumns):
            events.ts = table.ts
        elif (table.lines >= 0).any():
            rows = zip(events, table.ts.tolist(), strict=True)
            setattr(batch, table.key_space, [ProfileEvent(event.id, ts, event.fields) for event, ts in rows])


def _untag_columns(batch: EventBatch) -> Iterator[_Table]:
    for name, columns in batch.get_timed_columns().items():
        lines, columns.ts = split_line_tags(columns.ts)
        key_space, key_fields = _KEYS[name]
        is_deleted = getattr(columns, "deleted", np.zeros(len(columns), bool))
        yield _Table(key_space, [getattr(columns, field) for field in key_fields], lines, columns.ts, is_deleted)


def _untag_profiles(name: str, events: Sequence[ProfileEvent]) -> _Table:
    ids, ts, contents = (
        (events.ids, events.ts, events.documents) if isinstance(events, ProfileColumns) else zip(*events, strict=True)
    )
    is_deleted = np.array([content is None for content in contents])
    return _Table(name, [ids], *split_line_tags(np.asarray(ts, np.int64)), is_deleted)


def _delay_later_events(tables: list[_Table], sources: LineSources, recent_deletions: RecentDeletions) -> None:
    deleted_ids = {
        column[row]
        for table in tables
        for row in np.flatnonzero(table.is_deleted & (table.lines >= 0)).tolist()
        for column in table.key_columns[: 2 if table.key_space == "links" else 1]
    }
    if not tables or not (deleted_ids or recent_deletions):
        return
    names = {partition: f"{sources.topic}/{partition}" for partition in np.unique(sources.partitions).tolist()}
    entries = {partition: recent_deletions.pop(name, {}) for partition, name in names.items()}
    newest_ts = np.full(max(names) + 1, -1)
    newest_ts[list(names)] = [max((ts for _, ts, _ in entries[key].values()), default=-1) for key in names]
    candidates = []
    for table_index, table in enumerate(tables):
        is_candidate = table.ts <= newest_ts[sources.partitions[table.lines]]
        if deleted_ids:
            is_candidate |= np.fromiter(map(deleted_ids.__contains__, table.key_columns[0]), bool, len(table.ts))
        rows = np.flatnonzero(is_candidate & (table.lines >= 0)).tolist()
        candidates += [(line, table_index, row) for line, row in zip(table.lines[rows].tolist(), rows, strict=True)]
    for line, table_index, row in sorted(candidates):
        _delay_event(tables[table_index], row, entries[int(sources.partitions[line])])
    for partition, name in names.items():
        # If producers set the record times, those of one partition may decrease.
        cutoff_ms = int(sources.record_ts[sources.partitions == partition][-1]) - MAX_CLOCK_SKEW_MS
        if recent_entries := {digest: entry for digest, entry in entries[partition].items() if entry[1] >= cutoff_ms}:
            recent_deletions[name] = recent_entries


def _delay_event(table: _Table, row: int, entries: _Entries) -> None:
    """Date the event in `row` no earlier than its key's last event in `entries`, and after it if that deleted."""
    key = [column[row] for column in table.key_columns]
    key = sorted(key) if table.key_space == "links" else key  # a mutual link stands for both directions
    digest = blake2b(orjson.dumps([table.key_space, key]), digest_size=12).hexdigest()
    record_ts, is_deleted = int(table.ts[row]), bool(table.is_deleted[row])
    last_record_ts, last_ts, was_deleted = entries.get(digest, (-1, -1, False))
    if is_tie := last_record_ts <= record_ts <= last_ts:
        table.ts[row] = last_ts + (was_deleted and not is_deleted)
    if is_tie or is_deleted:
        entries[digest] = record_ts, int(table.ts[row]), is_deleted
