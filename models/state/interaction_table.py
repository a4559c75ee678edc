"""The newest occasions of each (user, item, type) triple, independent of event order and redelivery.

An occasion is a window of `OCCASION_MS`, stored as the newest timestamp in it. A counter would count a redelivered
event twice, and could not be split by an erasure or by expiry.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..numeric.arrays import (
    NO_INDICES,
    NO_TIMESTAMP,
    BoolArray,
    Float32Array,
    IndexArray,
    TimestampArray,
    reserve_capacity,
)
from ..numeric.jit import inline_kernel, kernel
from ..numeric.simd import prefetch
from .pair_index import IncrementalRehasher, PairHashIndex, find_slot, prefetch_slot

OCCASION_MS = 30 * 60_000
MAX_OCCASIONS = 8
"""Only this many of a triple's newest occasions are kept, which bounds the work per event."""
TYPE_CAPACITY = 1 << 7
TOMBSTONE_FLAG = TYPE_CAPACITY
"""Set in `type` for a retraction, which deletes the triple's occasions up to its timestamp."""

_PREFETCH_DISTANCE = 16


class InteractionRows(NamedTuple):
    """Occasions, or the events that produce them. A row whose `ts` is `NO_TIMESTAMP` is unused."""

    user: IndexArray
    item: IndexArray
    type: NDArray[np.uint8]
    ts: TimestampArray

    def take(self, rows: BoolArray | NDArray[np.integer] | slice) -> InteractionRows:
        return InteractionRows(self.user[rows], self.item[rows], self.type[rows], self.ts[rows])


NO_INTERACTIONS = InteractionRows(NO_INDICES, NO_INDICES, np.zeros(0, np.uint8), np.zeros(0, np.int64))


class InteractionChanges(NamedTuple):
    """The events that changed a table."""

    events: InteractionRows
    triple_deltas: NDArray[np.int8]  # 1 where the event added its triple, -1 where it deleted it, else 0


NO_INTERACTION_CHANGES = InteractionChanges(NO_INTERACTIONS, np.zeros(0, np.int8))


class InteractionTableView(NamedTuple):
    """The arrays of an `InteractionTable`, for kernels. Row 0 is unused, so that 0 ends a linked list."""

    rows: InteractionRows
    slots: PairHashIndex  # from (user, item) to the pair's first row
    next_in_pair: IndexArray  # by row
    next_of_user: IndexArray  # by row: the user's next older row
    first_of_user: IndexArray  # by user: the newest row
    row_count: NDArray[np.int64]  # (1,)


class InteractionTable:
    """Stores a row per occasion. Its length is the number of distinct (user, item, type) triples."""

    def __init__(self) -> None:
        no_user = np.full(1, -1, np.int32)
        rows = InteractionRows(no_user, no_user.copy(), np.zeros(1, np.uint8), np.full(1, NO_TIMESTAMP))
        links = np.zeros(1, np.int32), np.zeros(1, np.int32), NO_INDICES
        self.view = InteractionTableView(rows, np.zeros(16, np.uint32), *links, np.ones(1, np.int64))
        self._rehasher = IncrementalRehasher()
        self._triple_count = 0

    def __len__(self) -> int:
        return self._triple_count

    @property
    def rows(self) -> InteractionRows:
        """A view of all rows, including unused rows and tombstones."""
        return self.view.rows.take(slice(1, self.view.row_count[0]))

    def reserve(self, user_count: int) -> None:
        """Allow events whose user is below `user_count`."""
        if user_count > len(self.view.first_of_user):
            self.view = self.view._replace(first_of_user=reserve_capacity(self.view.first_of_user, user_count))

    def apply(self, events: InteractionRows, *, stores_tombstones: bool = True) -> InteractionChanges:
        """Apply `events`.

        Args:
            events: Interactions, and retractions with `TOMBSTONE_FLAG`. A retraction wins a tie.
            stores_tombstones: If False, a retraction also deletes an older tombstone and leaves no row. The caller
                must then drop late events itself.
        """
        if not len(events.ts):
            return NO_INTERACTION_CHANGES
        self._reserve_rows(int(self.view.row_count[0]) + len(events.ts))
        is_changed, triple_deltas = np.zeros(len(events.ts), np.bool_), np.zeros(len(events.ts), np.int8)
        _apply_events(self.view, events, stores_tombstones, is_changed, triple_deltas)
        self._triple_count += int(triple_deltas.sum())
        if is_changed.all():
            return InteractionChanges(events, triple_deltas)
        return InteractionChanges(events.take(is_changed), triple_deltas[is_changed])

    def find_user_rows(self, users: IndexArray) -> InteractionRows:
        """Return the occasions and tombstones of `users`."""
        rows = np.empty(_collect_user_rows(self.view, users, NO_INDICES), np.int32)
        _collect_user_rows(self.view, users, rows)
        return self.view.rows.take(rows)

    def has_user(self, users: IndexArray) -> BoolArray:
        """Return whether each of `users` has an occasion."""
        rows = self.find_user_rows(np.unique(users))
        return np.isin(users, rows.user[rows.type < TOMBSTONE_FLAG])

    def prepare_snapshot(self) -> Callable[[], InteractionRows]:
        """Return a function that copies the used rows, on any thread.

        Only `ts` is mutable, and the copy may include changes by later events. No undo log is needed, because
        applying those events again gives the same table.
        """
        rows = self.rows

        def copy_rows() -> InteractionRows:
            timestamps = rows.ts.copy()
            return rows._replace(ts=timestamps).take(timestamps != NO_TIMESTAMP)

        return copy_rows

    def _reserve_rows(self, row_count: int) -> None:
        view = self.view
        if any(row_count > len(column) for column in (*view.rows, view.next_in_pair, view.next_of_user)):
            self.view = view = view._replace(
                rows=InteractionRows._make(reserve_capacity(column, row_count) for column in view.rows),
                next_in_pair=reserve_capacity(view.next_in_pair, row_count),
                next_of_user=reserve_capacity(view.next_of_user, row_count),
            )
        # A rehash inserts every row in order, so a lookup still finds the first row of a pair.
        users, items = view.rows.user[: view.row_count[0]], view.rows.item[: view.row_count[0]]
        if (slots := self._rehasher.ensure_capacity(view.slots, users, items, row_count)) is not view.slots:
            self.view = view._replace(slots=slots)


@inline_kernel
def find_first_row(table: InteractionTableView, user: int, item: int) -> int:
    """Return the first row of the pair, or 0. `table.next_in_pair` links its other rows."""
    return max(find_slot(table.slots, table.rows.user, table.rows.item, np.int64(user), np.int64(item))[0], 0)


@kernel
def count_occasions(
    table: InteractionTableView, type_weights: Float32Array, users: IndexArray, item: int, weight: float
) -> int:
    """Return the number of occasions, up to `MAX_OCCASIONS`, on which any of `users` had `weight` on `item`.

    An occasion counts once, even if it has rows of several `users`, or of several types with that weight.
    """
    previous_occasion = np.int64(np.iinfo(np.int64).max)
    for occasion_count in range(MAX_OCCASIONS):
        newest_ts = np.int64(NO_TIMESTAMP)
        for user in users:
            row = find_first_row(table, user, item)
            while row:
                ts = table.rows.ts[row]
                if type_weights[table.rows.type[row]] == weight and ts // OCCASION_MS < previous_occasion:
                    newest_ts = max(newest_ts, ts)
                row = np.int64(table.next_in_pair[row])
        if newest_ts == NO_TIMESTAMP:
            return occasion_count
        previous_occasion = newest_ts // OCCASION_MS
    return MAX_OCCASIONS


@kernel
def _collect_user_rows(table: InteractionTableView, users: IndexArray, output_rows: IndexArray) -> int:
    """Write as many of the used rows of `users` as fit into `output_rows`, and return their total count."""
    count = 0
    for user in users:
        row = table.first_of_user[user]
        while row:
            if table.rows.ts[row] != NO_TIMESTAMP:
                if count < len(output_rows):
                    output_rows[count] = row
                count += 1
            row = table.next_of_user[row]
    return count


@inline_kernel
def _append_row(table: InteractionTableView, user: int, item: int, type_code: int, ts: int) -> None:
    rows, row = table.rows, table.row_count[0]
    first_row, slot, fingerprint = find_slot(table.slots, rows.user, rows.item, user, item)
    table.row_count[0] += 1
    rows.user[row], rows.item[row], rows.type[row], rows.ts[row] = user, item, type_code, ts
    table.next_of_user[row], table.first_of_user[user] = table.first_of_user[user], row
    if first_row < 0:
        table.slots[slot] = fingerprint | (row + 1)
    else:
        table.next_in_pair[row], table.next_in_pair[first_row] = table.next_in_pair[first_row], row


@inline_kernel
def _add_occasion(table: InteractionTableView, user: int, item: int, type_code: int, ts: int) -> tuple[bool, int]:
    """Return whether the table changed, and 1 if the triple is new."""
    timestamps, types = table.rows.ts, table.rows.type
    row, oldest_row, same_occasion_row = find_first_row(table, user, item), 0, 0
    row_count = used_count = 0
    while row:
        if types[row] == type_code | TOMBSTONE_FLAG and timestamps[row] >= ts:
            return False, 0
        if types[row] == type_code:
            row_count, used_count = row_count + 1, used_count + (timestamps[row] != NO_TIMESTAMP)
            if timestamps[row] // OCCASION_MS == ts // OCCASION_MS:
                same_occasion_row = row
            if not oldest_row or timestamps[row] < timestamps[oldest_row]:
                oldest_row = row
        row = np.int64(table.next_in_pair[row])
    if not same_occasion_row and used_count == row_count < MAX_OCCASIONS:
        _append_row(table, user, item, type_code, ts)
        return True, np.int64(used_count == 0)
    replaced_row = same_occasion_row if same_occasion_row else oldest_row
    is_newer = ts > timestamps[replaced_row]
    timestamps[replaced_row] = max(timestamps[replaced_row], ts)
    return is_newer, np.int64(used_count == 0)


@kernel
def _delete_occasions(
    table: InteractionTableView, user: int, item: int, tombstone_type: int, ts: int, stores_tombstone: bool
) -> tuple[bool, int]:
    """Return whether an occasion was deleted, and -1 if that was the triple's last."""
    timestamps, types = table.rows.ts, table.rows.type
    row, has_tombstone, deleted_count, retained_count = find_first_row(table, user, item), False, 0, 0
    while row:
        if types[row] == tombstone_type:
            has_tombstone = True
            if timestamps[row] <= ts:
                timestamps[row] = ts if stores_tombstone else NO_TIMESTAMP
        elif types[row] | TOMBSTONE_FLAG == tombstone_type and timestamps[row] > ts:
            retained_count += 1
        elif types[row] | TOMBSTONE_FLAG == tombstone_type and timestamps[row] != NO_TIMESTAMP:
            timestamps[row], deleted_count = NO_TIMESTAMP, deleted_count + 1
        row = np.int64(table.next_in_pair[row])
    if stores_tombstone and not has_tombstone:
        _append_row(table, user, item, tombstone_type, ts)
    return deleted_count > 0, -np.int64(deleted_count > 0 and retained_count == 0)


@kernel
def _apply_events(
    table: InteractionTableView,
    events: InteractionRows,
    stores_tombstones: bool,
    is_changed: BoolArray,
    triple_deltas: NDArray[np.int8],
) -> None:
    for index in range(len(events.ts)):
        if index + _PREFETCH_DISTANCE < len(events.ts):
            prefetch_slot(table.slots, events.user, events.item, index + _PREFETCH_DISTANCE)
            prefetch(table.first_of_user, np.int64(events.user[index + _PREFETCH_DISTANCE]))
        user, item, ts = np.int64(events.user[index]), np.int64(events.item[index]), events.ts[index]
        type_code = np.int64(events.type[index])
        is_changed[index], triple_deltas[index] = (
            _delete_occasions(table, user, item, type_code, ts, stores_tombstones)
            if type_code & TOMBSTONE_FLAG
            else _add_occasion(table, user, item, type_code, ts)
        )
