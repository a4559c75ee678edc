"""Validated events in columnar form: the output of every source, and the input of the engine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from itertools import chain, compress, repeat
from typing import Any, NamedTuple, Self

import numpy as np
import orjson
from numpy.typing import NDArray

MISSING_TIMESTAMP = 0
"""The timestamp of a file's row that has none. Timestamps are epoch milliseconds and never negative."""


@dataclass(slots=True)
class _Columns:
    """Columns of equal length. An id column is a list or a class from id_columns.py; the others are arrays."""

    def __len__(self) -> int:
        return len(self.ts)  # type: ignore[attr-defined]

    def take(self, rows: slice | NDArray[np.integer] | NDArray[np.bool_]) -> Self:
        """Return the rows selected by a slice, an index array or a mask."""
        if isinstance(rows, slice):
            return type(self)(*(column[rows] for column in self._get_columns()))
        return type(self)(*(take_rows(column, rows) for column in self._get_columns()))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self | None:
        """Concatenate `parts`. Return None if there are none."""
        if len(parts) < 2:
            return parts[0] if parts else None
        return cls(*map(_concatenate_columns, zip(*(part._get_columns() for part in parts), strict=True)))

    def _get_columns(self) -> list[Any]:
        return [getattr(self, column.name) for column in fields(self)]


def take_rows(column: Any, rows: NDArray[Any]) -> Any:
    """Return the elements of an array or an id column that the index array or mask `rows` selects."""
    return np.fromiter(column, object, len(column))[rows].tolist() if isinstance(column, list) else column[rows]


def _concatenate_columns(columns: Sequence[Any]) -> Any:
    return np.concatenate(columns) if isinstance(columns[0], np.ndarray) else list(chain.from_iterable(columns))


@dataclass(slots=True)
class RatingColumns(_Columns):
    """`ratings` events. `value` is NaN for a deletion, and for a `seen` event, whose `deleted` is false."""

    user: Sequence[str]
    item: Sequence[str]
    value: NDArray[np.float32]
    ts: NDArray[np.int64]
    deleted: NDArray[np.bool_]


@dataclass(slots=True)
class LinkColumns(_Columns):
    """`social` events. `weight` is NaN for a deletion."""

    user: Sequence[str]
    friend: Sequence[str]
    weight: NDArray[np.float32]
    ts: NDArray[np.int64]
    mutual: NDArray[np.bool_]

    @property
    def deleted(self) -> NDArray[np.bool_]:
        return np.isnan(self.weight)


@dataclass(slots=True)
class InteractionColumns(_Columns):
    """`interactions` events. `type` holds normalized names of types that have a weight."""

    user: Sequence[str]
    item: Sequence[str]
    type: Sequence[str]
    ts: NDArray[np.int64]
    deleted: NDArray[np.bool_]


@dataclass(slots=True)
class AliasColumns(_Columns):
    """The `alias` fields of `users` events. `alias` differs from `user`."""

    user: Sequence[str]
    alias: Sequence[str]
    ts: NDArray[np.int64]


@dataclass(slots=True)
class FilterColumns(_Columns):
    """The `filter` fields of `users` events. `terms` holds JSON arrays of valid terms."""

    user: Sequence[str]
    terms: Sequence[str]
    ts: NDArray[np.int64]


@dataclass(slots=True)
class AvailabilityColumns(_Columns):
    """The `available` fields of `items` events."""

    item: Sequence[str]
    is_available: NDArray[np.bool_]
    ts: NDArray[np.int64]


class ProfileEvent(NamedTuple):
    """A `users` or `items` event.

    `fields` is None for an erasure or a withdrawal. Otherwise it holds the non-empty profile fields:
    `attributes` (dict[str, str]), `interests` (list[list[str]]) and `perception` (list[float]) for a user,
    `title` (str), `categories` (list[list[str]]) and `attributes` (dict[str, str | list[str]]) for an item.
    """

    id: str
    ts: int
    fields: dict[str, Any] | None


def create_profile_events(
    ids: Sequence[str], ts: NDArray[np.int64], profiles: Sequence[dict[str, Any] | None], is_valid: NDArray[np.bool_]
) -> list[ProfileEvent]:
    """Return an event for each row in `is_valid`. `profiles` holds the `fields` of each row."""
    rows = compress(zip(ids, ts.tolist(), profiles, strict=True), is_valid.tolist())
    return list(map(tuple.__new__, repeat(ProfileEvent), rows))  # `ProfileEvent(...)` would call a Python function


@dataclass(slots=True)
class ProfileColumns(Sequence[ProfileEvent]):
    """Profile events without a Python object per field.

    Attributes:
        documents: Each event's `fields` as canonical JSON: the output of orjson with sorted keys.
        attributes: The JSON of each distinct value, and each row's index into that list, or -1.
        categories: A user's interests or an item's categories, encoded like `attributes`.
        perception: The length of each row's vector, and the concatenated components.
    """

    ids: Sequence[str]
    ts: NDArray[np.int64]
    documents: list[str | None]
    attributes: tuple[list[str], NDArray[np.int32]]
    categories: tuple[list[str], NDArray[np.int32]]
    perception: tuple[NDArray[np.int32], NDArray[np.float64]]

    def __len__(self) -> int:
        return len(self.ts)

    def __getitem__(self, row: Any) -> Any:
        return ProfileEvent(self.ids[row], int(self.ts[row]), orjson.loads(self.documents[row] or "null"))


class RejectedEvent(NamedTuple):
    """An event that failed validation. Checkpoints store these fields by position."""

    code: str  # from a small, stable set, so it can be a metric label
    reason: str  # names the field and the cause, and never quotes the payload
    source_location: dict[str, str | int]  # topic, partition, offset and line; or file and line
    payload: bytes


@dataclass(slots=True)
class EventBatch:
    """Accepted events by type, and the rejected ones. Its length is the number of accepted events.

    Attributes:
        source_masks: Set by the builders that do not produce one event per valid input row. By attribute name, a
            mask of the valid input rows that have an event there.
    """

    ratings: RatingColumns | None = None
    links: LinkColumns | None = None
    users: Sequence[ProfileEvent] = field(default_factory=list)
    items: Sequence[ProfileEvent] = field(default_factory=list)
    rejected_events: list[RejectedEvent] = field(default_factory=list)
    interactions: InteractionColumns | None = None
    aliases: AliasColumns | None = None
    filters: FilterColumns | None = None
    availability: AvailabilityColumns | None = None
    source_masks: dict[str, NDArray[np.bool_]] = field(default_factory=dict, compare=False)

    def __len__(self) -> int:
        return sum(len(events or ()) for events in (self.users, self.items, *self.get_timed_columns().values()))

    @classmethod
    def join(cls, parts: Sequence[EventBatch]) -> EventBatch:
        """Concatenate `parts`."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            RatingColumns.join([part.ratings for part in parts if part.ratings]),
            LinkColumns.join([part.links for part in parts if part.links]),
            _join_profiles([part.users for part in parts if part.users]),
            _join_profiles([part.items for part in parts if part.items]),
            [event for part in parts for event in part.rejected_events],
            InteractionColumns.join([part.interactions for part in parts if part.interactions]),
            AliasColumns.join([part.aliases for part in parts if part.aliases]),
            FilterColumns.join([part.filters for part in parts if part.filters]),
            AvailabilityColumns.join([part.availability for part in parts if part.availability]),
            {
                name: np.concatenate([part.source_masks[name] for part in parts if name in part.source_masks])
                for name in {name for part in parts for name in part.source_masks}
            },
        )

    def iter_chunks(self, size: int) -> Iterator[EventBatch]:
        """Yield the accepted events in stream order, at most `size` per batch.

        Items and users come first. The other types, which must each be sorted by timestamp, follow in timestamp
        order. On a tie, feedback comes last.
        """
        for start in range(0, len(self.items), size):
            yield EventBatch(items=self.items[start : start + size])
        for start in range(0, len(self.users), size):
            yield EventBatch(users=self.users[start : start + size])
        columns_by_name = self.get_timed_columns()
        timestamps = [columns.ts for columns in columns_by_name.values()]
        offsets = np.arange(0, sum(map(len, timestamps)) + size, size)
        slices_by_type = []
        for type_index, own_timestamps in enumerate(timestamps):
            merged_indices = np.arange(len(own_timestamps))
            for other_index, other in enumerate(timestamps):
                if other_index != type_index:
                    merged_indices += np.searchsorted(
                        other, own_timestamps, "right" if other_index < type_index else "left"
                    )
            slices_by_type.append(_to_slices(np.searchsorted(merged_indices, offsets)))
        for slices in zip(*slices_by_type, strict=True):
            chunk = EventBatch()
            for (name, columns), rows in zip(columns_by_name.items(), slices, strict=True):
                setattr(chunk, name, columns.take(rows) or None)
            yield chunk

    def get_timed_columns(self) -> dict[str, Any]:
        """Return the non-empty columns by attribute name, in the order that breaks a tie between timestamps."""
        columns = {
            "availability": self.availability,
            "filters": self.filters,
            "aliases": self.aliases,
            "links": self.links,
            "ratings": self.ratings,
            "interactions": self.interactions,
        }
        return {name: events for name, events in columns.items() if events}


def _join_profiles(parts: list[Sequence[ProfileEvent]]) -> Sequence[ProfileEvent]:
    return parts[0] if len(parts) == 1 else list(chain.from_iterable(parts))


def _to_slices(offsets: NDArray[np.integer]) -> Iterator[slice]:
    return map(slice, offsets[:-1].tolist(), offsets[1:].tolist(), strict=False)
