"""The arrays of an edge table, and the kernels that read and update them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..numeric.arrays import NO_TIMESTAMP, Float32Array, IndexArray, TimestampArray
from ..numeric.jit import inline_kernel, kernel
from ..numeric.simd import prefetch
from .adjacency import Adjacency, grow_span
from .edge_columns import EdgeColumns
from .pair_index import PairHashIndex, find_slot, prefetch_slot

_LINEAR_SEARCH_LIMIT = 32
"""Scanning fewer neighbors than this costs less than the cache misses of a hash lookup."""
_PREFETCH_DISTANCE = 8


class EdgeTableView(NamedTuple):
    """The arrays of an `EdgeTable`, for kernels. Any change to the table invalidates the view."""

    by_source: Adjacency
    by_target: Adjacency
    rows: EdgeColumns  # `source` and `target` are append-only
    adjacency_offsets: IndexArray  # (rows, 2): a live row's offset in its source's span and in its target's
    slots: PairHashIndex
    counts: NDArray[np.int64]  # the number of rows, and of live rows


@kernel
def find_edge_row(table: EdgeTableView, source: int, target: int) -> int:
    """Return the row of (`source`, `target`), which may be a tombstone, or -1."""
    return find_slot(table.slots, table.rows.source, table.rows.target, np.int64(source), np.int64(target))[0]


@kernel
def find_edge_rows(table: EdgeTableView, sources: IndexArray, targets: IndexArray, rows: IndexArray) -> None:
    """Fill `rows` with `find_edge_row` for each pair of `sources` and `targets`."""
    for index in range(len(rows)):
        rows[index] = find_edge_row(table, sources[index], targets[index])


@kernel
def contains_edge(table: EdgeTableView, source: int, target: int) -> bool:
    """Return whether `table` has a live edge from `source` to `target`. Source -1 has no edges."""
    if source < 0:
        return False
    span = table.by_source.spans[source]
    if span.size < _LINEAR_SEARCH_LIMIT:
        is_found = False
        for position in range(span.start, span.start + span.size):
            is_found |= table.by_source.entries[position].neighbor == target
        return is_found
    row = find_edge_row(table, source, target)
    return row >= 0 and not np.isnan(table.rows.value[row])


@kernel
def _remove_entries(table: EdgeTableView, row: int) -> None:
    """Remove `row` from both of its spans, by overwriting its entry with the span's last entry."""
    source, target = table.rows.source[row], table.rows.target[row]
    for side in range(2):
        adjacency = table.by_target if side else table.by_source
        span, offset = adjacency.spans[target if side else source], table.adjacency_offsets[row, side]
        span.size -= 1
        last = adjacency.entries[span.start + span.size]
        moved_row = find_edge_row(table, last.neighbor, target) if side else find_edge_row(table, source, last.neighbor)
        adjacency.entries[span.start + offset] = last
        table.adjacency_offsets[moved_row, side] = offset


@inline_kernel
def _write_entry(adjacency: Adjacency, key: int, offset: int, neighbor: int, value: float) -> int:
    """Write an entry at `offset` in the span of `key`, or append it if `offset` is -1. Return its offset."""
    span = adjacency.spans[key]
    if offset < 0:
        offset = span.size
        span.size += 1
    entry = adjacency.entries[span.start + offset]
    entry.neighbor, entry.value = neighbor, value
    return offset


@inline_kernel
def _reserve_entry(adjacency: Adjacency, key: int) -> bool:
    """Ensure that the span of `key` has capacity for another entry. Return False if the pool is full."""
    return adjacency.spans[key].size < adjacency.spans[key].capacity or grow_span(adjacency, key)


@inline_kernel
def _prefetch_span(adjacency: Adjacency, keys: IndexArray, index: int) -> None:
    """Prefetch the span record of a distant event, and the end of the span of a nearer one."""
    prefetch(adjacency.spans, np.int64(keys[index + 2 * _PREFETCH_DISTANCE]))
    span = adjacency.spans[keys[index + _PREFETCH_DISTANCE]]
    prefetch(adjacency.entries, np.int64(span.start) + span.size)


@kernel
def apply_edge_events(
    table: EdgeTableView,
    events: EdgeColumns,
    overwrite: bool,
    start: int,
    changed_rows: IndexArray,
    old_values: Float32Array,
    old_timestamps: TimestampArray,
) -> int:
    """Apply `events` to `table`, whose rows and slots must have capacity for all of them.

    Args:
        table: The table to update.
        events: The events, in order.
        overwrite: Whether an event replaces a newer row too. A deletion then leaves an absent pair absent.
        start: The index of the first event to apply.
        changed_rows: Output by event: the row that it changed, or -1.
        old_values: Output by event: the previous value of the changed row.
        old_timestamps: Output by event: the previous timestamp of the changed row.

    Returns:
        The index of the first event for which an adjacency pool was full, or else the number of events.
    """
    rows, offsets = table.rows, table.adjacency_offsets
    for index in range(start, len(changed_rows)):
        if index + 2 * _PREFETCH_DISTANCE < len(changed_rows):
            prefetch_slot(table.slots, events.source, events.target, index + 2 * _PREFETCH_DISTANCE)
            _prefetch_span(table.by_source, events.source, index)
            _prefetch_span(table.by_target, events.target, index)
        source, target = np.int64(events.source[index]), np.int64(events.target[index])
        value, ts = events.value[index], events.ts[index]
        row, slot, fingerprint = find_slot(table.slots, rows.source, rows.target, source, target)
        old_value, old_ts = (rows.value[row], rows.ts[row]) if row >= 0 else (np.float32(np.nan), NO_TIMESTAMP)
        was_live, is_live = not np.isnan(old_value), not np.isnan(value)
        if overwrite:
            is_redundant = (ts == old_ts and value == old_value) or not (was_live or is_live)
        else:
            is_redundant = ts < old_ts or (ts == old_ts and (not was_live or value == old_value))
        if is_redundant:
            changed_rows[index] = -1
            continue
        is_insertion = is_live and not was_live
        if is_insertion and not (_reserve_entry(table.by_source, source) and _reserve_entry(table.by_target, target)):
            return index
        if row < 0:
            row = table.counts[0]
            table.counts[0] += 1
            table.slots[slot] = fingerprint | (row + 1)
            rows.source[row], rows.target[row] = source, target
        if is_live:
            source_offset, target_offset = (
                (np.int64(offsets[row, 0]), np.int64(offsets[row, 1])) if was_live else (-1, -1)
            )
            offsets[row, 0] = _write_entry(table.by_source, source, source_offset, target, value)
            offsets[row, 1] = _write_entry(table.by_target, target, target_offset, source, value)
        elif was_live:
            _remove_entries(table, row)
        table.counts[1] += np.int64(is_live) - np.int64(was_live)
        rows.value[row], rows.ts[row] = value, ts
        changed_rows[index], old_values[index], old_timestamps[index] = row, old_value, old_ts
    return len(changed_rows)
