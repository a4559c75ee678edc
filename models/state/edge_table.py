"""A last-write-wins table of (source, target) pairs. Ratings, seen items and links each have one.

This module is the facade of `edge_columns` and `edge_kernels`, which other packages do not import.
"""

from collections.abc import Callable
from threading import Lock
from weakref import WeakSet

import numpy as np

from ..numeric.arrays import NO_TIMESTAMP, IndexArray, reserve_capacity
from .adjacency import Adjacency
from .edge_columns import NO_CHANGES, NO_EDGES, EdgeChanges, EdgeColumns, count_live_edges
from .edge_kernels import EdgeTableView, apply_edge_events, contains_edge, find_edge_row, find_edge_rows
from .pair_index import IncrementalRehasher

__all__ = [
    "NO_CHANGES",
    "NO_EDGES",
    "EdgeChanges",
    "EdgeColumns",
    "EdgeTable",
    "EdgeTableView",
    "contains_edge",
    "count_live_edges",
    "find_edge_row",
]

_LOAD_BATCH_SIZE = 1 << 18


class _UndoLog:
    def __init__(self) -> None:
        self.changes: list[EdgeChanges] = []


class EdgeTable:
    """Stores each edge as a row, and indexes the live edges by source, by target and by pair.

    Args:
        source_count: The number of sources to reserve.
        target_count: The number of targets to reserve.
        edges: The initial rows, including tombstones.
    """

    def __init__(self, source_count: int = 0, target_count: int = 0, edges: EdgeColumns = NO_EDGES) -> None:
        self.view = EdgeTableView(
            by_source=Adjacency.from_capacities(count_live_edges(edges.source, edges.value, source_count)),
            by_target=Adjacency.from_capacities(count_live_edges(edges.target, edges.value, target_count)),
            rows=NO_EDGES,
            adjacency_offsets=np.zeros((0, 2), np.int32),
            slots=np.zeros(16, np.uint32),
            counts=np.zeros(2, np.int64),
        )
        self._undo_logs: WeakSet[_UndoLog] = WeakSet()
        self._write_lock = Lock()
        self._rehasher = IncrementalRehasher()
        self._reserve_rows(len(edges.ts))
        for start in range(0, len(edges.ts), _LOAD_BATCH_SIZE):
            self.apply(edges.take(slice(start, start + _LOAD_BATCH_SIZE)))

    def __len__(self) -> int:
        """Return the number of live edges."""
        return int(self.view.counts[1])

    @property
    def by_source(self) -> Adjacency:
        return self.view.by_source

    @property
    def by_target(self) -> Adjacency:
        return self.view.by_target

    @property
    def columns(self) -> EdgeColumns:
        """A view of all rows, including tombstones."""
        return self.view.rows.take(slice(0, self.view.counts[0]))

    def prepare_snapshot(self, *, with_timestamps: bool = True) -> Callable[[], EdgeColumns]:
        """Return a function that copies the current rows. Another thread may call it while events are applied.

        Args:
            with_timestamps: Whether to copy the timestamps, most of the copy. If False, `ts` is `NO_TIMESTAMP`
                throughout and uses no memory.
        """
        rows, undo_log = self.columns, _UndoLog()
        with self._write_lock:
            self._undo_logs.add(undo_log)

        def copy_rows() -> EdgeColumns:
            values = rows.value.copy()
            timestamps = rows.ts.copy() if with_timestamps else np.broadcast_to(NO_TIMESTAMP, len(rows.ts))
            with self._write_lock:
                self._undo_logs.discard(undo_log)
            for changes in reversed(undo_log.changes):
                reverted = np.flatnonzero(changes.row < len(values))[::-1]
                values[changes.row[reverted]] = changes.old[reverted]
                if with_timestamps:
                    timestamps[changes.row[reverted]] = changes.old_ts[reverted]
            return rows._replace(value=values, ts=timestamps)

        return copy_rows

    def reserve(self, source_count: int, target_count: int) -> None:
        """Allow events whose source is below `source_count` and whose target is below `target_count`."""
        if source_count > len(self.by_source.spans) or target_count > len(self.by_target.spans):
            self.view = self.view._replace(
                by_source=self.by_source.reserve_keys(source_count), by_target=self.by_target.reserve_keys(target_count)
            )

    def apply(self, events: EdgeColumns, *, overwrite: bool = False) -> EdgeChanges:
        """Apply `events`. For each pair the newest timestamp wins; on a tie a deletion, and then the later event.

        With `overwrite` the last event wins whatever its timestamp, as a table of derived values needs.
        """
        if not len(events.ts):
            return NO_CHANGES
        with self._write_lock:
            changes = self._apply_events(events, overwrite)
            for undo_log in self._undo_logs:
                undo_log.changes.append(changes)
        return changes

    def find_rows(self, keys: IndexArray, *, as_target: bool = False) -> IndexArray:
        """Return the rows of the live edges whose source is in `keys`, or whose target is if `as_target`."""
        adjacency = self.by_target if as_target else self.by_source
        keys, neighbors = keys.repeat(adjacency.degrees[keys]), adjacency.get_neighbors(keys)
        sources, targets = (neighbors, keys) if as_target else (keys, neighbors)
        rows = np.empty_like(neighbors)
        find_edge_rows(self.view, sources, targets, rows)
        return rows

    def _apply_events(self, events: EdgeColumns, overwrite: bool) -> EdgeChanges:
        event_count, index = len(events.ts), 0
        self._reserve_rows(int(self.view.counts[0]) + event_count)
        rows = np.empty(event_count, np.int32)
        old_values, old_timestamps = np.empty(event_count, np.float32), np.empty(event_count, np.int64)
        outputs = rows, old_values, old_timestamps
        while (index := apply_edge_events(self.view, events, overwrite, index, *outputs)) < event_count:
            span = self.by_source.spans[events.source[index]]
            if span["size"] == span["capacity"]:
                self.view = self.view._replace(by_source=self.by_source.grow_pool())
            else:
                self.view = self.view._replace(by_target=self.by_target.grow_pool())
        changes = EdgeChanges(rows, events.source, events.target, old_values, events.value, old_timestamps, events.ts)
        is_changed = rows >= 0
        return changes if is_changed.all() else EdgeChanges._make(column[is_changed] for column in changes)

    def _reserve_rows(self, row_count: int) -> None:
        view = self.view
        # The columns differ in item size, and so in capacity.
        if any(row_count > len(column) for column in (*view.rows, view.adjacency_offsets)):
            self.view = view = view._replace(
                rows=EdgeColumns._make(reserve_capacity(column, row_count) for column in view.rows),
                adjacency_offsets=reserve_capacity(view.adjacency_offsets, row_count),
            )
        if (slots := self._rehasher.ensure_capacity(view.slots, *self.columns[:2], row_count)) is not view.slots:
            self.view = view._replace(slots=slots)
