"""Validation of decoded JSON objects with pydantic, one field at a time."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, TypeAdapter, ValidationError

from ..events.batch import ProfileEvent, create_profile_events
from ..events.event_types import EVENT_SPECS, EventSpec
from ..events.field_mapping import ATTRIBUTES_FIELD, FieldMapping
from ..events.field_types import (
    BOOLEAN,
    CATEGORIES,
    ID,
    INTERACTION_TYPE,
    NUMBER,
    TIMESTAMP,
    FieldType,
    stringify_scalar,
)
from ..events.id_columns import DictionaryIdColumn
from ..events.text_columns import encode_texts
from ..events.text_values import LIST_DELIMITER, NULL_VALUES, detect_list_delimiter, parse_list
from ..events.timestamps import MILLISECONDS_FROM, MIN_PLAUSIBLE_TIMESTAMP_MS, ZonelessEpoch, is_implausible
from ..events.validation import BoolArray, FloatArray, ValidationFailure
from ..settings import EventType
from .object_values import JsonObject, coalesce_columns, get_first_values, get_values, merge_attributes
from .source_resolver import JsonPath, ResolvedSources, SourceResolver, to_paths

type Failures = dict[int, ValidationFailure]
type ValueConverters = Mapping[FieldType, Callable[[list[Any]], list[Any]]]


class ObjectColumns:
    """`ParsedColumns` as Python lists, in which None is a missing value."""

    def __init__(self, spec: EventSpec, columns: dict[str, list[Any]], row_count: int) -> None:
        self._spec, self._columns, self._row_count = spec, columns, row_count

    def has_column(self, name: str) -> bool:
        return name in self._columns

    def get_id_column(self, name: str) -> Sequence[str]:
        return list(map(str, self._columns[name]))

    def get_text_column(self, name: str) -> DictionaryIdColumn:
        return encode_texts("" if value is None else str(value) for value in self._columns[name])

    def get_float_column(self, name: str) -> FloatArray:
        if name not in self._columns:
            return np.full(self._row_count, np.nan)
        return np.fromiter(self._columns[name], np.float64, self._row_count)  # None becomes NaN

    def get_list_lengths(self, name: str) -> NDArray[np.int64]:
        """Return the length of each value of a field for which `has_column` is true. A missing value has length 0."""
        return np.array([len(value or ()) for value in self._columns[name]], np.int64)

    def find_zoneless_times(self) -> BoolArray:
        """Return a mask of the events whose `ts` is a date without a time zone."""
        if ZonelessEpoch not in map(type, self._columns.get("ts", ())):
            return np.zeros(self._row_count, bool)
        return np.array([isinstance(epoch, ZonelessEpoch) for epoch in self._columns["ts"]])

    def get_profiles(self, ts: NDArray[np.int64], is_deleted: BoolArray, is_valid: BoolArray) -> list[ProfileEvent]:
        profiles: list[Any] = [{} for _ in range(self._row_count)]
        for name in filter(self.has_column, self._spec.profile_fields):
            has_entries = name == ATTRIBUTES_FIELD
            for profile, value in zip(profiles, self._columns[name], strict=True):
                if has_entries and value and not all(value.values()):
                    value = {key: text for key, text in value.items() if text}
                if value or value is False:
                    profile[name] = value
        for row in np.flatnonzero(is_deleted).tolist():
            profiles[row] = None
        return create_profile_events(self.get_id_column(*self._spec.key_fields), ts, profiles, is_valid)


class ObjectParser:
    """Extracts and validates the fields of one event type.

    Args:
        event_type: The type of the events.
        mapping: Supplies the values that mark a deletion.
        resolver: Finds the sources of each field.
        converters: Applied to the raw values of each field type before validation.
        ignores_invalid_aliases: Whether an invalid value under an alias of an optional field counts as missing. On a
            topic such a key may have another meaning, and must not cause the loss of the event.
    """

    def __init__(
        self,
        event_type: EventType,
        mapping: FieldMapping,
        resolver: SourceResolver,
        converters: ValueConverters,
        *,
        ignores_invalid_aliases: bool,
    ) -> None:
        self._spec, self._resolver, self._converters = EVENT_SPECS[event_type], resolver, converters
        self._ignores_invalid_aliases = ignores_invalid_aliases
        self._deletion_values = {
            path: values
            for source, values in mapping.deleted_if.get(event_type, {}).items()
            for path in to_paths(source)
        }

    def parse(self, objects: list[JsonObject]) -> tuple[ObjectColumns, BoolArray, Failures]:
        """Parse `objects`.

        Returns:
            The columns of the valid objects, a mask of those that `--deleted-if` marks as deletions, and the first
            failure of each invalid object by its index.
        """
        sources = self._resolver.resolve(set().union(*objects))
        failures: Failures = {}
        columns = {}
        for name in self._spec.fields:
            if (column := self._read_field(objects, name, sources, failures)) is not None:
                columns[name] = column
        is_deleted = np.zeros(len(objects), bool)
        for path, values in self._deletion_values.items():
            is_deleted |= np.array([_to_text(value) in values for value in get_values(objects, path)], bool)
        if failures:
            rows = [row for row in range(len(objects)) if row not in failures]
            columns, is_deleted = (
                {name: [column[row] for row in rows] for name, column in columns.items()},
                is_deleted[rows],
            )
        return ObjectColumns(self._spec, columns, len(is_deleted)), is_deleted, failures

    def _read_field(
        self, objects: list[JsonObject], name: str, sources: ResolvedSources, failures: Failures
    ) -> list[Any] | None:
        """Return the validated values of the field `name`, or None if no object has it. Add to `failures`."""
        field_type, paths = self._spec.fields[name].type, sources.paths.get(name, [])
        values = coalesce_columns(self._get_field_values(objects, name, path) for path in paths) if paths else None
        if name == ATTRIBUTES_FIELD:
            values = merge_attributes(objects, values, sources)
        aliases = sources.aliases.get(name)
        if values is None:
            if not aliases and field_type is not ID:
                return None
            values = [None] * len(objects)
        column, field_failures = self._validate_values(name, values)
        if aliases and (rows := self._find_alias_rows(objects, name, values)):
            alias_values, alias_failures = self._read_aliases([objects[row] for row in rows], name, aliases)
            for row, value in zip(rows, alias_values, strict=True):
                column[row] = value
            field_failures |= {rows[index]: failure for index, failure in alias_failures.items()}
        if field_type is ID and None in column:
            null_id, missing_id = _create_failure(name, ID), ValidationFailure("missing_field", f"{name}: is missing")
            for row, value in enumerate(column):
                if value is None:
                    field_failures.setdefault(row, null_id if objects[row].get(name, "") is None else missing_id)
        if not self._spec.fields[name].ignores_invalid_values:
            for row, failure in field_failures.items():
                failures.setdefault(row, failure)
        return column

    def _get_field_values(self, objects: list[JsonObject], name: str, path: JsonPath) -> list[Any]:
        return self._remove_deletion_markers(get_values(objects, path), name, path)

    def _remove_deletion_markers(self, values: list[Any], name: str, path: JsonPath) -> list[Any]:
        """Replace the values that `--deleted-if` interprets, such as a rating of "removed", with None."""
        if markers := self._deletion_values.get(path):
            if name == "deleted":
                return [None] * len(values)
            if self._spec.fields[name].type is NUMBER:
                return [None if _to_text(value) in markers else value for value in values]
        return values

    def _find_alias_rows(self, objects: list[JsonObject], name: str, values: list[Any]) -> list[int]:
        """Return the rows in which an alias may supply the field `name`, given its raw `values`."""
        field = self._spec.fields[name]
        rows = [row for row, value in enumerate(values) if value is None or value == ""]
        if field.type is ID or self._deletion_values:
            rows = [row for row in rows if name not in objects[row]]
        for alternative in field.required_unless:  # a `seen` event with a `score` is not a rating
            rows = [row for row in rows if objects[row].get(alternative) is not True]
        return rows

    def _read_aliases(self, objects: list[JsonObject], name: str, keys: list[str]) -> tuple[list[Any], Failures]:
        field_type = self._spec.fields[name].type
        values = get_first_values(objects, keys, skips_null=field_type is not ID)
        for key in keys if self._deletion_values else ():
            values = self._remove_deletion_markers(values, name, (key,))
        column, failures = self._validate_values(name, values, _ALIAS_CONVERTERS.get(field_type))
        # A missing type is a click, so ignoring an invalid one would be a guess.
        if not self._ignores_invalid_aliases or name in self._spec.required_fields or field_type is INTERACTION_TYPE:
            return column, failures
        if field_type is TIMESTAMP:
            for row in np.flatnonzero(is_implausible(np.fromiter(column, np.float64, len(column)))).tolist():
                column[row] = None
        return column, {}

    def _validate_values(
        self, name: str, values: list[Any], convert_value: Callable[[Any], Any] | None = None
    ) -> tuple[list[Any], Failures]:
        """Return the validated `values` of the field `name`, with None for each invalid one, and their failures."""
        field_type = self._spec.fields[name].type
        if convert_column := self._converters.get(field_type):
            values = convert_column(values)
        if convert_value:
            values = list(map(convert_value, values))
        validate = _get_list_validator(field_type)
        if field_type.parse_text:
            text_types = {str, int, float} if field_type is BOOLEAN else {str}
            if not text_types.isdisjoint(map(type, values)):
                parse_text = field_type.parse_text
                values = [_parse_text(value, parse_text) if type(value) in text_types else value for value in values]
                validate = _validate_parsed_epochs if field_type is TIMESTAMP else validate
        with suppress(ValidationError):
            return validate(values), {}
        column: list[Any] = []
        failures: Failures = {}
        for row, value in enumerate(values):
            try:
                column += validate([value])
            except ValidationError as error:
                column.append(None)
                failures[row] = _create_failure(name, field_type, error)
        return column, failures


@cache
def _get_list_validator(field_type: FieldType) -> Callable[[list[Any]], list[Any]]:
    annotation: Any = Annotated[list[field_type.annotation | None], Field(fail_fast=True)]  # type: ignore[name-defined]
    return TypeAdapter(annotation).validator.validate_python


def _validate_parsed_epochs(values: list[Any]) -> list[Any]:
    """Validate timestamps, and keep each `ZonelessEpoch`, which pydantic would convert to a plain float."""
    epochs = _get_list_validator(TIMESTAMP)(values)
    return [value if type(value) is ZonelessEpoch else epoch for value, epoch in zip(values, epochs, strict=True)]


def _create_failure(name: str, field_type: FieldType, error: ValidationError | None = None) -> ValidationFailure:
    if field_type.requirement or error is None:
        return ValidationFailure(field_type.error_code, f"{name}: {field_type.requirement}")
    details = error.errors(include_url=False, include_context=False, include_input=False)[0]
    code = "too_large" if details["type"].endswith("too_long") else field_type.error_code
    return ValidationFailure(code, f"{name}: {details['msg']}")  # the error's location may quote the event's keys


def _parse_text(value: Any, parse_text: Callable[[str], Any]) -> Any:
    """Return the parsed `value`, or `value` itself if it is invalid, for pydantic to report."""
    try:
        return parse_text(text) if (text := str(value).strip()).lower() not in NULL_VALUES else None
    except ValueError:
        return value


def _convert_alias_timestamp(value: Any) -> Any:
    """Convert an integer that is implausible as an epoch to text, in which 20240105 is a date."""
    is_implausible_epoch = type(value) is int and (
        value * 1000 < MIN_PLAUSIBLE_TIMESTAMP_MS or MILLISECONDS_FROM <= value < MIN_PLAUSIBLE_TIMESTAMP_MS
    )
    return str(value) if is_implausible_epoch else value


def _convert_alias_list(value: Any) -> Any:
    return parse_list(value, detect_list_delimiter([value]) or LIST_DELIMITER) if isinstance(value, str) else value


_ALIAS_CONVERTERS = {TIMESTAMP: _convert_alias_timestamp, CATEGORIES: _convert_alias_list}
"""Conversions that would change the documented meaning of a value under the field's own name."""


def _to_text(value: Any) -> str:
    return value if isinstance(value, str) else str(stringify_scalar(value))
