"""Decoding of Kafka records into an `EventBatch`. An invalid event is rejected alone, and never raises."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import chain, groupby, repeat
from operator import attrgetter
from typing import Protocol

import numpy as np
import orjson
from numpy.typing import NDArray

from ..events.batch import EventBatch, RejectedEvent
from ..events.event_time import add_line_tags
from ..events.event_types import EVENT_SPECS
from ..events.field_mapping import FieldMapping
from ..events.limits import MAX_EVENT_BYTES, MAX_RECORD_BYTES, MAX_RECORD_LINES, MAX_RECORD_REJECTS
from ..events.routes import RouteGroup
from ..events.timestamps import get_time_ms
from ..events.validation import ValidationFailure
from ..registry.wire_format import REGISTRY_REQUIRED, TranscodedRecord, get_schema_id
from ..settings import EventType
from .json_lines import JsonLinesBuffer
from .json_parser import JsonEventParser
from .routed_parser import RoutedParser
from .tie_breaker import LineSources, RecentDeletions, resolve_ties

NULL_RECORD_CODE = "null_record"
"""The reason code of every tombstone that is rejected."""

_LOG_APPEND_TIME = 1
_NULL_VALUE = ValidationFailure(NULL_RECORD_CODE, "the record's value is null; pass --null-records delete or ignore")
_INVALID_TOMBSTONE_KEY = ValidationFailure(
    NULL_RECORD_CODE, "the record's value is null, and its key does not name what to delete"
)
_AMBIGUOUS_TOMBSTONE = ValidationFailure(
    NULL_RECORD_CODE, "the record's value is null, and its topic has several event types; pass --null-records ignore"
)
_RECORD_TOO_LARGE = ValidationFailure(
    "too_large", f"the record is over {MAX_RECORD_BYTES:,} bytes or {MAX_RECORD_LINES:,} lines"
)
_SERIALIZED_KEY = re.compile(rb"[\x00-\x1f]|^Struct\{")  # Avro, Protobuf or a binary integer; a Kafka Connect struct

type _ParsedRecords = tuple[EventBatch, LineSources]
"""A batch whose timestamps have line tags."""


class Record(Protocol):
    """The attributes of kafka-python's `ConsumerRecord` that the decoder reads."""

    @property
    def topic(self) -> str: ...
    @property
    def partition(self) -> int: ...
    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> int: ...
    @property
    def timestamp_type(self) -> int: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...


class RecordDecoder:
    """Decodes records that each hold one JSON event, or several as JSON Lines.

    Args:
        scale: The range of valid ratings. None accepts any rating that the model can store.
        mapping: The sources of the fields, and the effect of a null record.
        route_groups: The routes of each topic for which `mapping` does not suffice.
        recent_deletions: The state of `resolve_ties`, which is updated in place. The caller must then pass each
            partition's records in order. If None, calls are independent, and each resolves only its own ties.
    """

    def __init__(
        self,
        scale: tuple[float, float] | None,
        mapping: FieldMapping | None = None,
        route_groups: Mapping[str, RouteGroup] | None = None,
        recent_deletions: RecentDeletions | None = None,
    ) -> None:
        def create_parser(event_type: EventType, mapping: FieldMapping) -> JsonEventParser:
            return JsonEventParser(event_type, scale, mapping, live=True)

        self._mapping, self._recent_deletions = mapping or FieldMapping(), recent_deletions
        self._parsers = {event_type: create_parser(event_type, self._mapping) for event_type in EVENT_SPECS}
        self._routed_parsers = {
            topic: RoutedParser(group, self._mapping, create_parser) for topic, group in (route_groups or {}).items()
        }

    def decode(self, records_by_type: Mapping[EventType, Sequence[Record]]) -> EventBatch:
        """Return the accepted and the rejected events of all records."""
        return self._join_batches(
            self._decode_records(event_type, records) for event_type, records in records_by_type.items() if records
        )

    def start_decoding(
        self, records_by_type: Mapping[EventType, Sequence[Record]], executor: Executor
    ) -> Callable[[], EventBatch]:
        """Return a function that gives the result of `decode`. Event types that support Arrow start on `executor`.

        The other types hold the GIL throughout, so a second thread would only add contention. Call the
        returned functions in order.
        """
        result_getters = [
            executor.submit(self._decode_records, event_type, records).result
            if self._parsers[event_type].supports_arrow and records[0].topic not in self._routed_parsers
            else partial(self._decode_records, event_type, records)
            for event_type, records in records_by_type.items()
            if records
        ]
        return lambda: self._join_batches(get_result() for get_result in result_getters)

    def _join_batches(self, results: Iterable[list[_ParsedRecords]]) -> EventBatch:
        recent_deletions, batches = {} if self._recent_deletions is None else self._recent_deletions, []
        for batch, sources in chain.from_iterable(results):
            resolve_ties(batch, sources, recent_deletions)
            batches.append(batch)
        return EventBatch.join(batches)

    def _decode_records(self, event_type: EventType, records: Sequence[Record]) -> list[_ParsedRecords]:
        if event_type != "users" and not self._routed_parsers:  # only an erasure depends on the timestamp type
            return [self._parse_records(self._parsers[event_type], event_type, records)]
        groups: dict[tuple[str, int], list[Record]] = {}
        for key, group in groupby(records, attrgetter("topic", "timestamp_type")):
            groups.setdefault(key, []).extend(group)
        batches = []
        for (topic, timestamp_type), group_records in groups.items():
            routed_parser = self._routed_parsers.get(topic)
            batches.append(
                self._parse_records(
                    routed_parser or self._parsers[event_type],
                    routed_parser.tombstone_type if routed_parser else event_type,
                    group_records,
                    has_broker_time=timestamp_type == _LOG_APPEND_TIME,
                )
            )
        return batches

    def _parse_records(
        self,
        parser: JsonEventParser | RoutedParser,
        tombstone_type: EventType | None,
        records: Sequence[Record],
        *,
        has_broker_time: bool = False,
    ) -> _ParsedRecords:
        """Parse `records` of one topic. A null record deletes an event of `tombstone_type`, unless that is None."""
        # The newline sends a null or empty value to `_split_records`.
        lines: Sequence[bytes] = [record.value or b"\n" for record in records]
        record_ts = np.array([record.timestamp for record in records], np.int64)
        record_ts[record_ts < 0] = get_time_ms()
        record_indices, is_tombstone = np.arange(len(records)), None
        rejected_events: list[RejectedEvent] = []
        if json_lines := _try_split_json_lines(lines):
            lines, record_indices = json_lines[0], np.repeat(record_indices, json_lines[1])
        elif max(map(len, lines)) > MAX_EVENT_BYTES or b"\n" in b"".join(lines):
            lines, line_counts, rejected_events = self._split_records(tombstone_type, records)
            record_indices = np.repeat(record_indices, line_counts)
            if self._is_tombstone_deletion(tombstone_type):
                is_tombstone = np.array([record.value is None for record in records])[record_indices]
        partitions = np.array([record.partition for record in records], np.int64)
        sources = LineSources(records[0].topic, partitions[record_indices], record_ts[record_indices])
        batch, failures = parser.parse(
            lines, add_line_tags(sources.record_ts), is_tombstone, has_broker_time=has_broker_time
        )
        for record_index, line_indices in groupby(sorted(failures), record_indices.item):
            first_index = int(np.searchsorted(record_indices, record_index))
            invalid_lines = [(index - first_index + 1, lines[index], failures[index]) for index in line_indices]
            rejected_events += _reject_lines(records[record_index], invalid_lines)
        batch.rejected_events = rejected_events
        return batch, sources

    def _split_records(
        self, event_type: EventType | None, records: Sequence[Record]
    ) -> tuple[list[bytes], list[int], list[RejectedEvent]]:
        """Return the text of each event, the event count of each record, and the records rejected as a whole."""
        lines, line_counts, rejected_events = [], [], []
        for record in records:
            result = (
                self._decode_tombstone(event_type, record.key) if record.value is None else _split_value(record.value)
            )
            if isinstance(result, ValidationFailure):
                rejected_events.append(_create_rejected_event(record, 1, record.value or record.key or b"", result))
                result = []
            lines += result
            line_counts.append(len(result))
        return lines, line_counts, rejected_events

    def _is_tombstone_deletion(self, event_type: EventType | None) -> bool:
        null_records = self._mapping.null_records
        return null_records == "delete" or (null_records == "erase" and event_type == "users")

    def _decode_tombstone(self, event_type: EventType | None, key: bytes | None) -> list[bytes] | ValidationFailure:
        """Return the event that a null record with `key` deletes, no event if it is ignored, or a failure."""
        if not self._is_tombstone_deletion(event_type):
            return [] if self._mapping.null_records == "ignore" else _NULL_VALUE
        if event_type is None:
            return _AMBIGUOUS_TOMBSTONE
        if key and key.startswith(b"{"):
            return [key]
        id_field, *other_key_fields = EVENT_SPECS[event_type].key_fields
        if not key or other_key_fields:  # a plain key holds only one id
            return _INVALID_TOMBSTONE_KEY
        try:
            return [orjson.dumps({id_field: _parse_plain_key(key)})]
        except ValueError:
            return _INVALID_TOMBSTONE_KEY


def _parse_plain_key(key: bytes) -> str:
    """Return the id in a record key. Raise `ValueError` for a serialized key, which would be misread as an id."""
    if key.startswith(b'"'):
        return orjson.loads(key)
    if _SERIALIZED_KEY.search(key):
        raise ValueError("the key is not a plain id")
    return key.decode()


def _try_split_json_lines(values: Sequence[bytes]) -> tuple[JsonLinesBuffer, NDArray[np.intp]] | None:
    """A vectorized `_split_value`: return all lines and the line count of each value, if every line is in braces."""
    if max(map(len, values)) > MAX_RECORD_BYTES:
        return None
    if any(map(bytes.endswith, values, repeat(b"\n"))):
        values = [value.removesuffix(b"\n") if b"}\n{" in value else value for value in values]
    lines = JsonLinesBuffer.from_texts(values)
    if lines and (line_counts := lines.count_lines(values)).max() <= MAX_RECORD_LINES:
        return lines, line_counts
    return None


def _split_value(value: bytes) -> list[bytes] | ValidationFailure:
    if get_schema_id(value):  # a newline in binary data separates nothing
        return [value]
    if len(value) > MAX_RECORD_BYTES or value.count(b"\n", 0, -1) >= MAX_RECORD_LINES:
        return _RECORD_TOO_LARGE
    lines = list(filter(bytes.strip, value.split(b"\n")))
    if len(lines) > 1 and _is_json_lines(value, lines):
        return lines
    return [value]


def _is_json_lines(value: bytes, lines: list[bytes]) -> bool:
    """Return False for one pretty-printed event, even a malformed one, whose inner lines are not events."""
    if _is_in_braces(lines[0]):
        return True
    try:
        orjson.loads(value[:MAX_EVENT_BYTES])
    except ValueError:
        return any(map(_is_in_braces, lines))
    return False


def _is_in_braces(line: bytes) -> bool:
    return line.lstrip().startswith(b"{") and line.rstrip().endswith(b"}")


def _reject_lines(record: Record, invalid_lines: list[tuple[int, bytes, ValidationFailure]]) -> Iterator[RejectedEvent]:
    for line_number, payload, failure in invalid_lines[:MAX_RECORD_REJECTS]:
        yield _create_rejected_event(record, line_number, payload, failure)
    if excess_lines := invalid_lines[MAX_RECORD_REJECTS:]:
        failure = ValidationFailure("too_many_rejects", f"{len(excess_lines):,} more lines of this record are invalid")
        payload = b"\n".join(line for _, line, _ in excess_lines)
        yield _create_rejected_event(record, excess_lines[0][0], payload, failure)


def _create_rejected_event(
    record: Record, line_number: int, payload: bytes, failure: ValidationFailure
) -> RejectedEvent:
    if line_number == 1 and get_schema_id(payload) and failure not in (_NULL_VALUE, _AMBIGUOUS_TOMBSTONE):
        failure = (record.failure if isinstance(record, TranscodedRecord) else REGISTRY_REQUIRED) or failure
    if record.value is None and failure.code != NULL_RECORD_CODE:
        failure = _INVALID_TOMBSTONE_KEY._replace(reason=f"{_INVALID_TOMBSTONE_KEY.reason} ({failure.reason})")
    source_location: dict[str, str | int] = {
        "topic": record.topic,
        "partition": record.partition,
        "offset": record.offset,
        "line": line_number,
    }
    return RejectedEvent(failure.code, failure.reason, source_location, payload[:MAX_EVENT_BYTES])
