"""Parsing of JSON records through routes, which select records, explode an array and add constants."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..events.batch import EventBatch
from ..events.field_mapping import ATTRIBUTES_FIELD, FieldMapping
from ..events.field_types import stringify_scalar
from ..events.limits import MAX_ARRAY_EVENTS
from ..events.routes import NULL_VALUE, Route, RouteGroup, RouteRules
from ..events.validation import BoolArray, ValidationFailure
from ..settings import EventType
from .json_parser import NOT_AN_OBJECT, JsonEventParser, decode_in_chunks
from .object_parser import Failures
from .object_values import JsonObject, coalesce_columns, get_values
from .source_resolver import to_paths

type ParserFactory = Callable[[EventType, FieldMapping], JsonEventParser]

_ELEMENT_KEY = "[]"
"""The key under which an event holds its element of a nested array."""
_CONSTANT_PREFIX = ":="
_ERASURE_KEYS = {"user", "deleted", "ts"}


class RoutedEvents(NamedTuple):
    """The result of parsing some lines.

    Attributes:
        batch: The valid events.
        failures: The first failure of each line that has any, by its index.
        accepted_lines: The index of the line of each valid event.
        ignored_count: The number of lines that gave neither an event nor a failure.
    """

    batch: EventBatch
    failures: Failures
    accepted_lines: NDArray[np.intp]
    ignored_count: int


class _Condition(NamedTuple):
    source: str
    values: set[str]
    is_required: bool


class RoutedParser:
    """Decodes each line once, and passes it to every route of `group`.

    Args:
        group: The routes of one topic or file.
        mapping: Supplies the settings that all routes share.
        create_parser: Returns the parser of one route.
    """

    def __init__(self, group: RouteGroup, mapping: FieldMapping, create_parser: ParserFactory) -> None:
        self.tombstone_type = group.tombstone_type
        self._readers = [_RouteReader(route, mapping, create_parser) for route in group.routes]
        self._erasure_reader = None
        if group.own_type == "users":  # no selection may discard what `thawrec erase` sends
            self._erasure_reader = _RouteReader(Route("users", "users", None, RouteRules()), mapping, create_parser)

    def parse(
        self,
        lines: Sequence[bytes],
        default_ts: NDArray[np.int64],
        is_deleted: BoolArray | None = None,
        *,
        has_broker_time: bool = False,
    ) -> tuple[EventBatch, Failures]:
        """Like `JsonEventParser.parse`. A line of `is_deleted` is a tombstone's key, to which no selection applies."""
        events = self.route_lines(lines, default_ts, is_deleted, has_broker_time=has_broker_time)
        return events.batch, events.failures

    def route_lines(
        self,
        lines: Sequence[bytes],
        default_ts: NDArray[np.int64],
        is_deleted: BoolArray | None = None,
        *,
        has_broker_time: bool = False,
    ) -> RoutedEvents:
        """Like `parse`, and also tell which line each event came from."""
        is_deleted = np.zeros(len(lines), bool) if is_deleted is None else is_deleted
        batches, accepted_parts = [], [np.empty(0, np.intp)]
        failures: Failures = {}
        for rows, values in decode_in_chunks(lines):
            objects, tombstones, erasures = {}, {}, {}
            for index, (value, is_tombstone) in enumerate(
                zip(values, is_deleted[rows].tolist(), strict=True), rows.start
            ):
                if not isinstance(value, dict):
                    failures[index] = value if isinstance(value, ValidationFailure) else NOT_AN_OBJECT
                elif is_tombstone:
                    tombstones[index] = value
                elif self._erasure_reader and value.get("deleted") is True and value.keys() <= _ERASURE_KEYS:
                    erasures[index] = value
                else:
                    objects[index] = value
            inputs = [(self._erasure_reader, list(erasures.items()))] if self._erasure_reader else []
            for reader in self._readers:
                events = reader.extract_events(objects, failures)
                if tombstones and reader.event_type == self.tombstone_type:
                    events = sorted([*events, *tombstones.items()], key=lambda entry: entry[0])
                inputs.append((reader, events))
            for reader, events in inputs:
                if events:
                    batch, indices = reader.parse_events(events, default_ts, is_deleted, has_broker_time, failures)
                    batches.append(batch)
                    accepted_parts.append(indices)
        accepted_lines = np.concatenate(accepted_parts)
        ignored_count = len(lines) - len(failures.keys() | accepted_lines.tolist())
        return RoutedEvents(EventBatch.join(batches), failures, accepted_lines, ignored_count)


class _RouteReader:
    """Rewrites the records of one route into flat lists of events, which its `JsonEventParser` validates."""

    def __init__(self, route: Route, mapping: FieldMapping, create_parser: ParserFactory) -> None:
        rules, self.event_type = route.rules, route.event_type
        self._failure_prefix = "" if route.is_default else f"route {route.name}: "
        self._array_path = path = rules.array_path or ""
        self._element_key = _ELEMENT_KEY if "." in path else path
        self._constants = {_CONSTANT_PREFIX + name: text for name, text in rules.constants.items()}
        sources = {name: list(map(self._rewrite_source, names)) for name, names in rules.sources.items()}
        for name in rules.constants:
            sources.setdefault(name, []).append(_CONSTANT_PREFIX + name)
        if not route.is_default:  # otherwise the other keys of a login record would replace the user's profile
            sources.setdefault(ATTRIBUTES_FIELD, [ATTRIBUTES_FIELD])
        deleted_if = {self._rewrite_source(source): values for source, values in rules.deleted_if.items()}
        self._parser = create_parser(
            self.event_type,
            replace(mapping, sources={self.event_type: sources}, deleted_if={self.event_type: deleted_if}),
        )
        self._record_conditions: list[_Condition] = []
        self._element_conditions: list[_Condition] = []
        for values_by_source, is_required in (rules.selected, True), (rules.ignored, False):
            for source, values in values_by_source.items():
                conditions = self._element_conditions if self._is_in_array(source) else self._record_conditions
                conditions.append(_Condition(self._rewrite_source(source), values, is_required))
        self._deletion_keys = {path[0] for source in deleted_if for path in to_paths(source)}

    def extract_events(self, objects: dict[int, JsonObject], failures: Failures) -> list[tuple[int, JsonObject]]:
        """Return the line index and the object of each event in `objects`, by line index. Add to `failures`."""
        events = _filter_events(list(objects.items()), self._record_conditions)
        if self._array_path and events:
            events = _filter_events(self._explode_events(events, failures), self._element_conditions)
        return events

    def parse_events(
        self,
        events: list[tuple[int, JsonObject]],
        default_ts: NDArray[np.int64],
        is_deleted: BoolArray,
        has_broker_time: bool,
        failures: Failures,
    ) -> tuple[EventBatch, NDArray[np.intp]]:
        """Return the valid `events` and their line indices, by which `default_ts` and `is_deleted` are indexed."""
        indices = np.array([index for index, _ in events], np.intp)
        objects = [event | self._constants if self._constants else event for _, event in events]
        batch, row_failures = self._parser.parse_objects(
            objects, default_ts[indices], is_deleted[indices], has_broker_time
        )
        for row, failure in sorted(row_failures.items()):
            self._add_failure(failures, events[row][0], failure)
        return batch, np.delete(indices, list(row_failures))

    def _explode_events(self, events: list[tuple[int, JsonObject]], failures: Failures) -> list[tuple[int, JsonObject]]:
        """Return one event per element. A value that is not an array, or is absent, counts as one element."""
        objects = [event for _, event in events]
        # Only the keys that are read are copied, so that a wide record is not copied once per element.
        used_keys = self._parser.find_used_keys(set().union(*objects)) | self._deletion_keys
        element_events = []
        for (index, event), value in zip(events, _get_source_values(objects, self._array_path), strict=True):
            elements = value if isinstance(value, list) else [value]
            if len(elements) > MAX_ARRAY_EVENTS:
                reason = f"{self._array_path}: has over {MAX_ARRAY_EVENTS:,} elements"
                self._add_failure(failures, index, ValidationFailure("too_large", reason))
                continue
            parent = {key: event[key] for key in event if key in used_keys}
            element_events += [(index, parent | {self._element_key: element}) for element in elements]
        return element_events

    def _add_failure(self, failures: Failures, index: int, failure: ValidationFailure) -> None:
        failures.setdefault(index, failure._replace(reason=self._failure_prefix + failure.reason))

    def _is_in_array(self, source: str) -> bool:
        return bool(self._array_path) and f"{source}.".startswith(f"{self._array_path}.")

    def _rewrite_source(self, source: str) -> str:
        return self._element_key + source.removeprefix(self._array_path) if self._is_in_array(source) else source


def _filter_events(events: list[tuple[int, JsonObject]], conditions: list[_Condition]) -> list[tuple[int, JsonObject]]:
    for source, values, is_required in conditions:
        texts = map(_to_text, _get_source_values([event for _, event in events], source))
        events = [event for event, text in zip(events, texts, strict=True) if (text in values) == is_required]
    return events


def _get_source_values(objects: list[JsonObject], source: str) -> list[Any]:
    return coalesce_columns(get_values(objects, path) for path in to_paths(source))


def _to_text(value: Any) -> str | None:
    """Return the text that a rule's value is compared with, or None for an object or array, which matches no value."""
    if isinstance(value, dict | list):
        return None
    return NULL_VALUE if value is None else stringify_scalar(value)
