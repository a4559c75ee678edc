"""The event time below which events have expired."""

from collections.abc import Sequence
from dataclasses import replace
from time import time
from typing import Any

import numpy as np

from ...models.numeric.arrays import NO_TIMESTAMP, TimestampArray
from ...models.state.expiry import ExpiryRule
from ...models.state.snapshot import StateSnapshot
from ...models.state.string_list import StringSequence
from ...models.state.vocabulary import hash_id
from ...stream.events.batch import MISSING_TIMESTAMP, EventBatch, InteractionColumns, RatingColumns
from .settings import RetentionPolicy

QUORUM_SIZE = 3
"""How many user ids must reach a time before the stream has. One device sends as a visitor and as an account."""
_ID_HASH_LENGTH = 8
"""Enough to tell the ids of a quorum apart."""


class Watermark:
    """Trails the stream time, which is the newest time that the feedback of `QUORUM_SIZE` user ids has reached.

    That depends only on the set of events, so replicas agree whatever their read order. The local clock bounds it, so
    that wrong producer clocks, however many, expire nothing that is younger than the retention period.

    Attributes:
        policy: The retention period, and what it applies to.
        compacted_at_ms: `timestamp_ms` at the snapshot of the last compaction.
        late_event_count: The number of events that this process has dropped.
    """

    def __init__(self, policy: RetentionPolicy) -> None:
        self.policy = policy
        self.compacted_at_ms = self.late_event_count = 0
        self._newest_ts_by_id_hash: dict[str, int] = {}
        self._has_undated_rows = False

    @property
    def timestamp_ms(self) -> int:
        """The watermark in epoch milliseconds, or 0 until there is a stream time."""
        return max(min(self._stream_time_ms, int(1000 * time())) - self.policy.period_ms, 0)

    def get_expiry_rule(self, *, is_caught_up: bool = True) -> ExpiryRule:
        """Return what has expired. Unless `is_caught_up`, an unread topic may hold any user's recent events."""
        return ExpiryRule(self.timestamp_ms, self.policy.expires_ratings, expires_profiles=is_caught_up)

    def advance(self, batch: EventBatch) -> None:
        """Update the watermark for the events of `batch`. Repeating a batch has no effect."""
        for events in (batch.ratings, batch.interactions):
            if events:
                self._record_timestamps(events.user, events.ts)
        self._detect_undated_rows(*(events.ts if events else None for events in (batch.ratings, batch.interactions)))

    def drop_late_events(self, batch: EventBatch) -> EventBatch:
        """Return `batch` without the feedback that has expired.

        A late event may replace or retract an undated row, as it did on a replica that read it in time. So if there
        are such rows, late events are applied, and left to the next compaction.
        """
        if self._has_undated_rows:
            return batch
        rule = self.get_expiry_rule()
        return replace(
            batch,
            interactions=self._drop_late_rows(batch.interactions, rule),
            ratings=self._drop_late_rows(batch.ratings, rule) if rule.expires_ratings else batch.ratings,
        )

    def get_state(self) -> dict[str, Any]:
        """Return the JSON object that a checkpoint stores."""
        return {"newest": dict(self._newest_ts_by_id_hash), "compacted_at": self.compacted_at_ms}

    def load_state(self, state: dict[str, Any] | None, store: StateSnapshot) -> None:
        """Resume from a checkpoint. If it was written without retention, `state` is None and its rows set the time."""
        self._detect_undated_rows(np.concatenate([store.ratings.ts, store.seen.ts]), store.interactions.ts)
        if state:
            self._newest_ts_by_id_hash, self.compacted_at_ms = state["newest"], state["compacted_at"]
            return
        newest_ts = np.full(len(store.users), NO_TIMESTAMP, np.int64)
        for users, *_, timestamps in (store.ratings, store.seen, store.interactions):
            np.maximum.at(newest_ts, users, timestamps)
        self._record_timestamps(store.users, newest_ts)

    @property
    def _stream_time_ms(self) -> int:
        timestamps = self._newest_ts_by_id_hash.values()
        return min(timestamps) if len(timestamps) == QUORUM_SIZE else MISSING_TIMESTAMP

    def _record_timestamps(self, user_ids: Sequence[str] | StringSequence, timestamps: TimestampArray) -> None:
        newest = self._newest_ts_by_id_hash
        rows, visited_ids = np.flatnonzero(timestamps > self._stream_time_ms), set[str | None]()
        for row in map(int, rows[np.argsort(timestamps[rows], kind="stable")[::-1]]):
            if (user_id := user_ids[row]) not in visited_ids:
                visited_ids.add(user_id)
                id_hash = hash_id(str(user_id))[:_ID_HASH_LENGTH]
                newest[id_hash] = max(int(timestamps[row]), newest.get(id_hash, NO_TIMESTAMP))
                if len(visited_ids) == QUORUM_SIZE:
                    break
        self._newest_ts_by_id_hash = dict(sorted(newest.items(), key=lambda entry: entry[1])[-QUORUM_SIZE:])

    def _detect_undated_rows(self, rating_ts: TimestampArray | None, interaction_ts: TimestampArray | None) -> None:
        for timestamps in (interaction_ts, rating_ts if self.policy.expires_ratings else None):
            self._has_undated_rows |= timestamps is not None and MISSING_TIMESTAMP in timestamps

    def _drop_late_rows[C: (RatingColumns, InteractionColumns)](self, events: C | None, rule: ExpiryRule) -> C | None:
        if not events or (is_retained := rule.is_retained(events.ts)).all():
            return events
        self.late_event_count += len(events) - int(np.count_nonzero(is_retained))
        return events.take(is_retained) or None
