"""Parsing of JSON events of one type into an `EventBatch`."""

from collections.abc import Callable, Iterator, Sequence, Set
from typing import Any
lazy from statistics import mode

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json

from ..events.attribute_names import is_demographic_name
from ..events.batch import EventBatch
from ..events.builder_inputs import BuildContext, ParsedColumns
from ..events.column_builders import resolve_timestamps
from ..events.event_time import (
    bound_by_record_time,
    convert_local_times,
    extend_erasures,
    round_up_deletions,
    split_line_tags,
)
from ..events.event_types import EVENT_SPECS
from ..events.field_mapping import FieldMapping
from ..events.limits import MAX_EVENT_BYTES, MAX_NESTING
from ..events.validation import EVENT_TOO_LARGE, BoolArray, ColumnValidator, ValidationFailure
from ..settings import EventType
from .json_lines import JsonLinesBuffer
from .object_parser import Failures, ObjectColumns, ObjectParser, ValueConverters
from .source_resolver import SourceResolver
lazy from .arrow_parser import parse_with_arrow  # applications that embed `Producer` never load Arrow

MIN_ARROW_LINES = 400
"""Below this line count, Arrow's fixed cost per call exceeds what it saves."""
_MAX_CHUNK_BYTES = 2 << 20
"""The amount of JSON that is held as Python objects at once. Objects can take 30 times the size of their text."""
NOT_AN_OBJECT = ValidationFailure("bad_json", "an event should be a JSON object")


class JsonEventParser:
    """Parses events with Arrow if they all have one simple shape, and otherwise with pydantic.

    Args:
        event_type: The type of the events.
        scale: The range of valid ratings. None accepts any rating that the model can store.
        mapping: The sources of the fields.
        live: Whether the events come from a topic. A live parser uses one thread, may return profiles as
            `ProfileColumns`, and ignores an invalid value under an alias of an optional field.
        converters: Applied to the raw values of each field type before validation.
        is_attribute: Whether a key that belongs to no field is an attribute of an event without `attributes`.
    """

    def __init__(
        self,
        event_type: EventType,
        scale: tuple[float, float] | None,
        mapping: FieldMapping,
        *,
        live: bool = False,
        converters: ValueConverters | None = None,
        is_attribute: Callable[[str], bool] = is_demographic_name,
    ) -> None:
        self._spec, self._scale, self._mapping, self._is_live = EVENT_SPECS[event_type], scale, mapping, live
        self._event_type, self._embedding_size = event_type, mapping.embedding_size
        self._resolver = SourceResolver(event_type, mapping, is_attribute)
        self._object_parser = ObjectParser(
            event_type, mapping, self._resolver, converters or {}, ignores_invalid_aliases=live
        )
        is_mapped = event_type in mapping.sources or event_type in mapping.deleted_if
        self.supports_arrow = (live or not self._spec.profile_fields) and not is_mapped

    def parse(
        self,
        lines: Sequence[bytes],
        default_ts: NDArray[np.int64],
        is_deleted: BoolArray | None = None,
        *,
        has_broker_time: bool = False,
    ) -> tuple[EventBatch, Failures]:
        """Parse one event from each of `lines`.

        Args:
            lines: The JSON text of each event.
            default_ts: For each line, the timestamp in milliseconds to use if the event has none. It may be longer.
                For a live parser it is the record's timestamp, which also bounds the event's own. An event that
                takes it keeps its tag from `add_line_tags`, if any.
            is_deleted: The lines that are deletions whatever their content.
            has_broker_time: Whether the broker set the records' timestamps.

        Returns:
            The valid events, and the failure of each invalid line by its index.
        """
        default_ts = default_ts[: len(lines)]
        is_deleted = np.zeros(len(lines), bool) if is_deleted is None else is_deleted
        if self.supports_arrow and len(lines) >= MIN_ARROW_LINES and _get_max_line_bytes(lines) <= MAX_EVENT_BYTES:
            columns = parse_with_arrow(self._spec, self._resolver, lines, use_threads=not self._is_live)
            if columns is not None:
                return self._build_batch(columns, default_ts, is_deleted, has_broker_time)
        batches = []
        failures: Failures = {}
        for rows, values in decode_in_chunks(lines):
            batch, chunk_failures = self.parse_objects(values, default_ts[rows], is_deleted[rows], has_broker_time)
            batches.append(batch)
            failures |= {rows.start + row: failure for row, failure in chunk_failures.items()}
        return EventBatch.join(batches), failures

    def parse_objects(
        self, values: list[Any], default_ts: NDArray[np.int64], is_deleted: BoolArray, has_broker_time: bool = False
    ) -> tuple[EventBatch, Failures]:
        """Like `parse`, for decoded JSON `values`. A value that is a `ValidationFailure` is reported as such."""
        failures: Failures = {}
        if not {dict}.issuperset(map(type, values)):
            for row, value in enumerate(values):
                if not isinstance(value, dict):
                    failures[row] = value if isinstance(value, ValidationFailure) else NOT_AN_OBJECT
            values = [{} if row in failures else value for row, value in enumerate(values)]
        columns, has_deletion_marker, field_failures = self._object_parser.parse(values)
        if not (failures := field_failures | failures):
            return self._build_batch(columns, default_ts, is_deleted | has_deletion_marker, has_broker_time)
        rows = np.delete(np.arange(len(values)), list(failures))
        batch, range_failures = self._build_batch(
            columns, default_ts[rows], is_deleted[rows] | has_deletion_marker, has_broker_time
        )
        return batch, failures | {int(rows[index]): failure for index, failure in range_failures.items()}

    def find_used_keys(self, keys: Set[str]) -> set[str]:
        """Return those of the top-level `keys` that a field is read from."""
        paths, aliases, attribute_keys = self._resolver.resolve(keys)
        return attribute_keys.union(*aliases.values(), (path[0] for field in paths.values() for path in field))

    def _build_batch(
        self, columns: ParsedColumns, default_ts: NDArray[np.int64], is_deleted: BoolArray, has_broker_time: bool
    ) -> tuple[EventBatch, Failures]:
        validator = ColumnValidator(len(default_ts))
        tagged_ts, (_, default_ts) = default_ts, split_line_tags(default_ts)
        ts, is_deleted = resolve_timestamps(columns, validator, default_ts, is_deleted)
        if self._is_live:
            ts = self._correct_timestamps(columns, ts, default_ts, is_deleted, has_broker_time)
            ts = np.where(ts == default_ts, tagged_ts, ts)
        if isinstance(columns, ObjectColumns) and columns.has_column("embedding"):
            self._validate_embedding_sizes(columns.get_list_lengths("embedding") * ~is_deleted, validator)
        context = BuildContext(validator, ts, is_deleted, self._scale, self._mapping, not self._is_live)
        batch = self._spec.build_batch(columns, context)
        return batch, dict(validator.iter_failures())

    def _validate_embedding_sizes(self, sizes: NDArray[np.int64], validator: ColumnValidator) -> None:
        """Reject the nonzero `sizes` that differ from the expected size: by default, the most common of the first."""
        if len(valid_sizes := sizes[validator.is_valid & (sizes > 0)]):
            self._embedding_size = expected_size = self._embedding_size or mode(valid_sizes.tolist())
            for size in set(valid_sizes.tolist()) - {expected_size}:
                reason = f"embedding: has {size} components, expected {expected_size}; --embedding-size sets the size"
                validator.reject(sizes == size, "bad_embedding_size", reason)

    def _correct_timestamps(
        self,
        columns: ParsedColumns,
        ts: NDArray[np.int64],
        record_ts: NDArray[np.int64],
        is_deleted: BoolArray,
        has_broker_time: bool,
    ) -> NDArray[np.int64]:
        """Apply the rules of event_time.py."""
        if isinstance(columns, ObjectColumns) and (is_zoneless := columns.find_zoneless_times()).any():
            ts = convert_local_times(ts, record_ts, is_zoneless)
        ts = bound_by_record_time(round_up_deletions(ts, is_deleted) if self._spec.profile_fields else ts, record_ts)
        if self._event_type == "users":
            return extend_erasures(ts, record_ts, is_deleted, has_broker_time=has_broker_time)
        return ts


def decode_in_chunks(lines: Sequence[bytes]) -> Iterator[tuple[slice, list[Any]]]:
    """Yield consecutive slices of `lines`, each with the JSON value or the `ValidationFailure` of its lines."""
    max_line_bytes = _get_max_line_bytes(lines)
    chunk_size = max(1, _MAX_CHUNK_BYTES // max(1, min(max_line_bytes, MAX_EVENT_BYTES)))
    lines = list(lines)
    for start in range(0, len(lines), chunk_size):
        rows = slice(start, start + chunk_size)
        yield rows, _decode_lines(lines[rows], may_be_too_large=max_line_bytes > MAX_EVENT_BYTES)


def _get_max_line_bytes(lines: Sequence[bytes]) -> int:
    return lines.max_line_bytes if isinstance(lines, JsonLinesBuffer) else max(map(len, lines), default=0)


def _decode_lines(lines: Sequence[bytes], *, may_be_too_large: bool) -> list[Any]:
    """Return the JSON value of each of `lines`, or the `ValidationFailure` of a line that has none."""
    remaining_lines: Iterator[bytes] = iter(lines)
    if may_be_too_large:
        remaining_lines = (line if len(line) <= MAX_EVENT_BYTES else b"" for line in lines)
    values: list[Any] = []
    while True:
        try:
            values.extend(map(from_json, remaining_lines))  # keeps the values that precede an error
            return values
        except ValueError as error:
            if len(lines[len(values)]) > MAX_EVENT_BYTES:
                values.append(EVENT_TOO_LARGE)
            elif "recursion limit" in str(error):
                values.append(ValidationFailure("too_large", f"the event is nested over {MAX_NESTING} deep"))
            else:
                values.append(ValidationFailure("bad_json", f"Invalid JSON: {error}"))
