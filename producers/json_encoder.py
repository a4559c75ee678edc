"""Serializes an `EventBatch` as JSON Lines. Arrow writes all but profiles one column at a time."""

from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic_core import to_json

from ..stream.events.batch import (
    MISSING_TIMESTAMP,
    AliasColumns,
    AvailabilityColumns,
    EventBatch,
    FilterColumns,
    InteractionColumns,
    LinkColumns,
    ProfileEvent,
    RatingColumns,
)
from ..stream.events.id_columns import DictionaryIdColumn
from ..stream.events.timestamps import MILLISECONDS_FROM
from ..stream.settings import EventType


class EncodedEvents(NamedTuple):
    event_type: EventType
    lines: pa.StringArray  # each ends with a newline
    ts: NDArray[np.int64]


class JsonEventEncoder:
    """Encodes the chunks of one data set.

    An undated event gets `"ts": 0`, so that it stays older than any dated one. The exceptions are deletions and items,
    which get no `ts` and so take effect when they are sent: otherwise they could never undo a dated event.

    Args:
        dated_item_ids: The items that also have a dated row in the data set, which their undated rows do not override.
    """

    def __init__(self, dated_item_ids: Container[str] = ()) -> None:
        self._dated_item_ids = dated_item_ids
        # By `id` of an id dictionary, which the chunks of one file share. The entry keeps the dictionary alive.
        self._quoted_dictionaries: dict[int, tuple[object, pa.StringArray]] = {}

    def encode(self, batch: EventBatch) -> list[EncodedEvents]:
        """Return the lines of each event type in `batch`, starting with the profiles and ending with feedback."""
        parts = []
        if items := batch.items:
            applies_now = [item.fields is None or item.id not in self._dated_item_ids for item in items]
            parts.append(_encode_profiles("items", "item", items, applies_now))
        if users := batch.users:
            parts.append(_encode_profiles("users", "user", users, [user.fields is None for user in users]))
        if batch.availability:
            parts.append(self._encode_availability(batch.availability))
        if batch.filters:
            parts.append(self._encode_filters(batch.filters))
        if batch.aliases:
            parts.append(self._encode_aliases(batch.aliases))
        if batch.links:
            parts.append(self._encode_links(batch.links))
        if batch.ratings:
            parts.append(self._encode_ratings(batch.ratings))
        if batch.interactions:
            parts.append(self._encode_interactions(batch.interactions))
        return parts

    def _encode_availability(self, events: AvailabilityColumns) -> EncodedEvents:
        value = pc.if_else(events.is_available, ',"available":true', ',"available":false')
        applies_now = np.array([item_id not in self._dated_item_ids for item_id in events.item])
        return _join_lines("items", ('{"item":', self._quote_ids(events.item), value), events.ts, applies_now)

    def _encode_filters(self, filters: FilterColumns) -> EncodedEvents:
        fragments = '{"user":', self._quote_ids(filters.user), ',"filter":', pa.array(list(filters.terms), pa.string())
        return _join_lines("users", fragments, filters.ts, np.zeros(len(filters), bool))

    def _encode_aliases(self, aliases: AliasColumns) -> EncodedEvents:
        fragments = '{"user":', self._quote_ids(aliases.user), ',"alias":', self._quote_ids(aliases.alias)
        return _join_lines("users", fragments, aliases.ts, np.zeros(len(aliases), bool))

    def _encode_interactions(self, events: InteractionColumns) -> EncodedEvents:
        fragments = ['{"user":', self._quote_ids(events.user), ',"item":', self._quote_ids(events.item)]
        fragments += ',"type":', self._quote_ids(events.type)
        if events.deleted.any():
            fragments.append(pc.if_else(events.deleted, ',"deleted":true', ""))
        return _join_lines("interactions", fragments, events.ts, events.deleted)

    def _encode_ratings(self, ratings: RatingColumns) -> EncodedEvents:
        value = _encode_number_field("rating", ratings.value, '"seen":true')
        if ratings.deleted.any():
            value = pc.if_else(ratings.deleted, '"deleted":true', value)
        fragments = '{"user":', self._quote_ids(ratings.user), ',"item":', self._quote_ids(ratings.item), ",", value
        return _join_lines("ratings", fragments, ratings.ts, ratings.deleted)

    def _encode_links(self, links: LinkColumns) -> EncodedEvents:
        mutual = pc.if_else(links.mutual, ',"mutual":true,', ',"mutual":false,')
        weight = _encode_number_field("weight", links.weight, '"deleted":true')
        fragments = '{"user":', self._quote_ids(links.user), ',"friend":', self._quote_ids(links.friend), mutual, weight
        return _join_lines("social", fragments, links.ts, np.isnan(links.weight))

    def _quote_ids(self, ids: Sequence[str]) -> pa.StringArray:
        if not isinstance(ids, DictionaryIdColumn):
            return _quote_strings(ids)
        if id(ids.names) not in self._quoted_dictionaries:
            self._quoted_dictionaries[id(ids.names)] = ids.names, _quote_strings(ids.names.tolist())
        return self._quoted_dictionaries[id(ids.names)][1].take(ids.codes)


def _quote_strings(strings: Sequence[str]) -> pa.StringArray:
    return pa.array(list(map(to_json, strings)), pa.string())


def _encode_number_field(name: str, values: NDArray[np.float32], nan_field: str) -> pa.StringArray:
    """Return `"name":value` for each of `values`, or `nan_field` for NaN.

    Values have the shortest float32 form. As a float64, 4.9 is 4.900000095, which a scale up to 4.9 would reject.
    """
    encoded = pa.array(values, from_pandas=True).dictionary_encode()  # NaN becomes null
    fields = pc.binary_join_element_wise(f'"{name}":', encoded.dictionary.cast(pa.string()), "")
    return fields.take(encoded.indices).fill_null(nan_field)


def _encode_profiles(
    event_type: EventType, id_field: str, profiles: Sequence[ProfileEvent], applies_now: list[bool]
) -> EncodedEvents:
    events = (
        {id_field: profile.id} | ({"deleted": True} if profile.fields is None else profile.fields)
        for profile in profiles
    )
    unclosed_objects = pa.array([to_json(event)[:-1] for event in events], pa.string())
    ts = np.array([profile.ts for profile in profiles], np.int64)
    return _join_lines(event_type, [unclosed_objects], ts, np.array(applies_now))


def _join_lines(
    event_type: EventType,
    fragments: Sequence[pa.StringArray | str],
    ts: NDArray[np.int64],
    applies_now: NDArray[np.bool_],
) -> EncodedEvents:
    """Concatenate `fragments` by row, and append `ts`, which is null for the undated rows in `applies_now`."""
    epochs = pa.array(ts).cast(pa.string())
    if np.any(is_small := (ts > 0) & (ts < MILLISECONDS_FROM)):  # as milliseconds, these would be read as seconds
        epochs = pc.if_else(is_small, pa.array(ts / 1000).cast(pa.string()), epochs)
    if np.any(is_null := applies_now & (ts == MISSING_TIMESTAMP)):
        epochs = pc.if_else(is_null, "null", epochs)
    return EncodedEvents(event_type, pc.binary_join_element_wise(*fragments, ',"ts":', epochs, "}\n", ""), ts)
