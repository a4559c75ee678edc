"""Corrects event timestamps for wrong producer clocks, so that a deletion covers everything that was sent before it.

On a topic, each result depends only on the event and its Kafka record, never on the reader's clock or on other
records. All replicas therefore agree, whenever and in whichever order they read. `resolve_ties` follows these rules.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .batch import MISSING_TIMESTAMP, EventBatch, ProfileEvent
from .limits import MAX_CLOCK_SKEW_MS
from .timestamps import MIN_PLAUSIBLE_TIMESTAMP_MS

type TimestampArray = NDArray[np.int64]
type BoolArray = NDArray[np.bool_]

_SECOND_MS = 1000
_UTC_OFFSET_STEP_MS = 30 * 60_000
_MAX_NEGATIVE_UTC_OFFSET_MS = 12 * 3_600_000
_MAX_SEND_DELAY_MS = 10_000
_TIMESTAMP_BITS = 42
_MAX_TIMESTAMP_MS = (1 << _TIMESTAMP_BITS) - 1
"""In the year 2109, so a greater timestamp is rejected just the same."""


def convert_local_times(ts: TimestampArray, record_ts: TimestampArray, is_zoneless: BoolArray) -> TimestampArray:
    """Add the UTC offset to each `is_zoneless` timestamp that is the record's time in a zone west of UTC.

    A local time east of UTC is later than `record_ts`, which bounds it.
    """
    offsets, remainders = np.divmod(record_ts - ts + MAX_CLOCK_SKEW_MS, _UTC_OFFSET_STEP_MS)
    offsets *= _UTC_OFFSET_STEP_MS
    is_zone_offset = (offsets > 0) & (offsets <= _MAX_NEGATIVE_UTC_OFFSET_MS)
    is_local = is_zoneless & is_zone_offset & (remainders <= MAX_CLOCK_SKEW_MS + _MAX_SEND_DELAY_MS)
    return np.where(is_local, ts + offsets, ts)


def round_up_deletions(ts: TimestampArray, is_deleted: BoolArray) -> TimestampArray:
    """Move each deletion that is dated in whole seconds to the last millisecond of its second."""
    is_truncated = is_deleted & (ts % _SECOND_MS == 0) & (ts != MISSING_TIMESTAMP)
    return np.where(is_truncated, ts + _SECOND_MS - 1, ts)


def bound_by_record_time(ts: TimestampArray, record_ts: TimestampArray) -> TimestampArray:
    """Return the earlier of `ts` and `record_ts`. A `record_ts` that is implausible, such as 0, bounds nothing."""
    return np.where(record_ts < MIN_PLAUSIBLE_TIMESTAMP_MS, ts, np.minimum(ts, record_ts))


def extend_erasures(
    ts: TimestampArray, record_ts: TimestampArray, is_erasure: BoolArray, *, has_broker_time: bool
) -> TimestampArray:
    """Make each erasure whose `ts` is within `MAX_CLOCK_SKEW_MS` of its record cover all records sent before it.

    An older erasure is part of a replayed history, in which later events are a new sign-up, and keeps its `ts`.

    Args:
        ts: The timestamps of the events, after `bound_by_record_time`.
        record_ts: The timestamps of their records.
        is_erasure: Which events are erasures.
        has_broker_time: Whether the broker set `record_ts`. If producers did, an earlier record may have a later one.
    """
    is_current = is_erasure & (ts >= record_ts - MAX_CLOCK_SKEW_MS)
    return np.where(is_current, np.maximum(ts, record_ts + (0 if has_broker_time else MAX_CLOCK_SKEW_MS)), ts)


def add_line_tags(record_ts: TimestampArray) -> TimestampArray:
    """Return the timestamp of each line's record, with the line's number from 1 in its unused high bits.

    A live parser keeps that tag in the `ts` of the events that take their record's time. They can then be traced to
    their lines, however routes and validation have split them. A poll has fewer than 2 ** 21 lines.
    """
    return np.minimum(record_ts, _MAX_TIMESTAMP_MS) | np.arange(1, len(record_ts) + 1) << _TIMESTAMP_BITS


def split_line_tags(tagged_ts: TimestampArray) -> tuple[NDArray[np.int64], TimestampArray]:
    """Return the line index of each of `tagged_ts`, which is -1 without a tag, and its timestamp."""
    return (tagged_ts >> _TIMESTAMP_BITS) - 1, tagged_ts & _MAX_TIMESTAMP_MS


def correct_file_times(batch: EventBatch, loaded_at: int) -> None:
    """Apply the same rules in place to a sorted `batch` from files, with `loaded_at` as the record's time.

    An undated erasure or withdrawal gets `loaded_at`, since it would otherwise delete nothing that is dated.
    """
    for columns in batch.get_timed_columns().values():
        if columns.ts[-1] > loaded_at:
            columns.ts = np.minimum(columns.ts, loaded_at)
    batch.users, batch.items = (_correct_profile_times(events, loaded_at) for events in (batch.users, batch.items))


def fill_missing_times(batch: EventBatch, default_ts: int) -> None:
    """Give `default_ts` in place to the undated events of `batch`, except for erasures and withdrawals."""
    for columns in batch.get_timed_columns().values():
        columns.ts = np.where(columns.ts == MISSING_TIMESTAMP, default_ts, columns.ts)
    batch.users, batch.items = (
        [
            event._replace(ts=default_ts) if event.ts == MISSING_TIMESTAMP and event.fields is not None else event
            for event in events
        ]
        for events in (batch.users, batch.items)
    )


def _correct_profile_times(events: Sequence[ProfileEvent], loaded_at: int) -> list[ProfileEvent]:
    ts = np.array([event.ts for event in events], np.int64)
    is_deleted = np.array([event.fields is None for event in events], np.bool_)
    new_ts = np.minimum(round_up_deletions(ts, is_deleted), loaded_at)
    new_ts[is_deleted & (ts == MISSING_TIMESTAMP)] = loaded_at
    corrected_events = list(events)
    for row in np.flatnonzero(new_ts != ts).tolist():
        corrected_events[row] = events[row]._replace(ts=int(new_ts[row]))
    return corrected_events
