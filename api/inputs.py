"""Validates the events that a `Recommender` is given, and dates those that have no timestamp."""

import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..models.state.snapshot import StateSnapshot
from ..stream.errors import ThawrecError
from ..stream.events.batch import MISSING_TIMESTAMP, EventBatch
from ..stream.events.event_time import correct_file_times, fill_missing_times
from ..stream.events.field_mapping import FieldMapping
from ..stream.events.field_types import TIMESTAMP
from ..stream.events.routes import group_own_routes
from ..stream.events.timestamps import get_time_ms
from ..stream.files.load_report import LoadReport
from ..stream.files.loader import Dataset, get_timestamps_and_deletions, load_sources
from ..stream.files.memory_reader import InMemoryEvents, encode_event
from ..stream.files.rating_scale import Scale
from ..stream.files.settings import FileSettings
from ..stream.files.value_formats import TimestampParser
from ..stream.serialization.json_parser import JsonEventParser
from ..stream.serialization.routed_parser import RoutedParser
from ..stream.settings import EVENT_TYPES, EventType

type EventSource = InMemoryEvents | str | os.PathLike[str]

_FLAG_NOTE = (
    "In Python, each flag is a keyword argument of Recommender: for example, map=['ratings.item=sku'], "
    "scale=(1, 5) or date_format='%d/%m/%Y'."
)


class InputWarning(UserWarning):
    """Some rows were rejected, and the others were learned."""


class EventReader:
    """Turns input into batches. An event without a timestamp is later than every event that was read before it.

    Stream time dates such an event, rather than the wall clock, so that one event does not make a whole historical
    data set look old. It stays undated, as in a file, while no event has had a timestamp or been a deletion.

    Args:
        settings: How to read the input.
        stored_events: The events that precede the input, if any.
    """

    def __init__(self, settings: FileSettings, stored_events: StateSnapshot | None = None) -> None:
        self._settings = settings
        self._default_ts = _get_default_ts(stored_events) if stored_events else MISSING_TIMESTAMP
        self._parsers: dict[tuple[EventType, Scale | None], JsonEventParser | RoutedParser] = {}

    def read_sources(
        self, sources: Mapping[EventType, EventSource], scale: Scale | None, *, is_increment: bool
    ) -> Dataset:
        """Read `sources` as `load_sources` does, and issue an `InputWarning` for each one with rejected rows."""
        resolved_sources = {
            event_type: Path(source) if isinstance(source, str | os.PathLike) else source
            for event_type, source in sources.items()
        }
        settings = self._settings.model_copy(update={"scale": scale})
        with _add_flag_note():
            dataset = load_sources(resolved_sources, settings, self._default_ts, is_increment=is_increment)
        for report in dataset.reports:
            if report.rejected_count:
                counts = f"{report.accepted_count:,} accepted and {report.rejected_count:,} rejected"
                message = "\n  ".join([f"{report.path}: {counts}", *report.format_errors()])
                warnings.warn(message, InputWarning, skip_file_prefixes=(str(Path(__file__).parent),))
        self._advance_time(dataset.batch)
        return dataset

    def read_event(self, event_type: EventType, event: Mapping[str, Any], scale: Scale | None) -> EventBatch:
        """Validate `event` as on a topic. Raise `ThawrecError` if it is invalid, or is a rating without a `scale`."""
        if event_type not in EVENT_TYPES:
            raise ThawrecError(f"event_type: must be one of {', '.join(EVENT_TYPES)}, got {event_type!r}")
        try:
            line = encode_event(event)
        except TypeError as error:
            raise ThawrecError(f"invalid {event_type} event: {error}") from None
        if not (parser := self._parsers.get((event_type, scale))):
            parser = self._parsers[event_type, scale] = self._create_parser(event_type, scale)
        batch, failures = parser.parse([line], np.full(1, MISSING_TIMESTAMP))
        if failures:
            with _add_flag_note():
                raise ThawrecError(f"invalid {event_type} event: {failures[0].reason}")
        if not scale and batch.ratings and not np.isnan(batch.ratings.value).all():
            raise ThawrecError("a single rating does not reveal the scale; pass it, as in Recommender(scale=(1, 5))")
        return self.date_events(batch)

    def date_events(self, batch: EventBatch) -> EventBatch:
        """Complete and bound the timestamps of `batch` in place, and return it."""
        fill_missing_times(batch, self._default_ts)
        correct_file_times(batch, max(get_time_ms(), self._default_ts))
        self._advance_time(batch)
        return batch

    def _advance_time(self, batch: EventBatch) -> None:
        timestamps, is_deleted = get_timestamps_and_deletions(batch)
        if (newest_ts := int(timestamps.max(initial=MISSING_TIMESTAMP))) or is_deleted.any():
            self._default_ts = max(self._default_ts, newest_ts + 1)  # a deletion wins a tie

    def _create_parser(self, event_type: EventType, scale: Scale | None) -> JsonEventParser | RoutedParser:
        settings = self._settings
        timestamp_parser = TimestampParser(settings.date_format, LoadReport(event_type, event_type))
        converters = {TIMESTAMP: timestamp_parser.parse_values} if settings.date_format else {}

        def create_route_parser(route_type: EventType, mapping: FieldMapping) -> JsonEventParser:
            return JsonEventParser(route_type, scale, mapping, converters=converters)

        group = group_own_routes(settings.routes, event_type)
        if all(route.is_plain for route in group.routes):
            return create_route_parser(event_type, settings.mapping)
        return RoutedParser(group, settings.mapping, create_route_parser)


def _get_default_ts(events: StateSnapshot) -> int:
    tables = events.ratings, events.seen, events.links, events.interactions, events.aliases
    columns = [table.ts for table in (*tables, events.user_profiles, events.item_profiles)]
    columns.append(np.array([ts for ts, _ in (*events.user_filters.values(), *events.out_of_stock.values())], np.int64))
    newest_ts = max(int(column.max(initial=MISSING_TIMESTAMP)) for column in columns)
    has_deletions = any(np.isnan(edges.value).any() for edges in (events.ratings, events.links))
    return newest_ts + 1 if newest_ts or has_deletions else MISSING_TIMESTAMP


@contextmanager
def _add_flag_note() -> Iterator[None]:
    """The messages are shared with the commands, and name their flags."""
    try:
        yield
    except ThawrecError as error:
        if " --" in str(error):
            error.add_note(_FLAG_NOTE)
        raise
