"""Conversion of a table of text cells, from delimited text or Parquet, into an `EventBatch`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic_core import from_json

from ..events.batch import MISSING_TIMESTAMP, EventBatch, ProfileEvent
from ..events.builder_inputs import BuildContext
from ..events.column_builders import resolve_timestamps
from ..events.event_types import EventSpec
from ..events.field_mapping import ATTRIBUTE_PREFIX, ATTRIBUTES_FIELD, FieldMapping
from ..events.field_types import ID, INTERACTION_TYPE, ITEM_ATTRIBUTES, NUMBER, OPTIONAL_ID, TITLE
from ..events.id_columns import DictionaryIdColumn
from ..events.limits import MAX_ID_CHARS
from ..events.text_columns import encode_arrow_texts
from ..events.text_values import NULL_VALUES, parse_list
from ..events.validation import BoolArray, ColumnValidator, FloatArray
from .column_converter import FLOAT_CONVERTERS, ColumnConverter, is_in
from .id_encoding import FileIdColumn, encode_ids
from .load_report import LineNumbers, LoadReport
from .read_context import ReadContext
from .table_layout import TableLayout

_NULL_LABELS = NULL_VALUES - {"na", "none"}  # those two may be a region or an answer


class TextChunk(NamedTuple):
    """Some rows of a table. `get_column` returns the cells at a column index, with empty text for null."""

    get_column: Callable[[int], pa.StringArray]
    line_numbers: LineNumbers


class _ConvertedColumns:
    """`ParsedColumns` for a table. Ids are `FileIdColumn`s, scalars are float arrays, and the rest is still text."""

    def __init__(self, columns: dict[str, Any], row_count: int) -> None:
        self._columns, self._row_count = columns, row_count

    def has_column(self, name: str) -> bool:
        return name in self._columns

    def get_id_column(self, name: str) -> FileIdColumn:
        ids: FileIdColumn = self._columns[name]
        return ids

    def get_text_column(self, name: str) -> DictionaryIdColumn:
        return encode_arrow_texts(self._columns[name])

    def get_float_column(self, name: str) -> FloatArray:
        return np.asarray(self._columns.get(name, np.broadcast_to(np.nan, self._row_count)))

    def get_profiles(self, ts: NDArray[np.int64], is_deleted: BoolArray, is_valid: BoolArray) -> Sequence[ProfileEvent]:
        raise TypeError("the profiles of a table are built from JSON objects")


def read_table(
    chunks: Iterable[TextChunk], layout: TableLayout, context: ReadContext
) -> tuple[EventBatch, LineNumbers]:
    """Return the valid events in `chunks`, of which there must be at least one, and the line number of each."""
    report, spec = context.report, context.report.spec
    parts: dict[str, list[Any]] = defaultdict(list)
    for chunk in chunks:
        for name, column in _convert_chunk(chunk, layout, context).items():
            parts[name].append(column)
    columns: dict[str, Any] = {name: _encode_text_ids(name, parts.pop(name), report) for name in spec.key_fields}
    for name in list(parts):
        columns[name] = (np.concatenate if isinstance(parts[name][0], np.ndarray) else pa.chunked_array)(
            parts.pop(name)
        )
    line_numbers, ts, is_deleted = columns.pop("line"), columns.pop("ts"), columns.pop("deleted")
    if spec.profile_fields:  # nested values are validated by pydantic, as in a JSON event
        for name in columns.keys() & spec.fields.keys():
            if spec.fields[name].type is OPTIONAL_ID and _has_float_ids(name, columns[name], report):
                columns[name] = pc.replace_substring_regex(columns[name], r"\.0$", "")
        events = _to_json_objects(spec, columns)
        batch, failures = context.create_parser(FieldMapping()).parse_objects(events, ts, is_deleted)
        report.reject_rows(failures, line_numbers)
        return batch, np.delete(line_numbers, list(failures))
    validator = ColumnValidator(len(ts))
    build_context = BuildContext(validator, ts, is_deleted, None, context.settings.mapping)
    batch = spec.build_batch(_ConvertedColumns(columns, len(ts)), build_context)
    report.reject_invalid_rows(validator, line_numbers)
    return batch, line_numbers[validator.is_valid]


def _convert_chunk(chunk: TextChunk, layout: TableLayout, context: ReadContext) -> dict[str, Any]:
    """Return the columns of the valid rows by field name. They always include `line`, `ts` and `deleted`."""
    row_count, fields = len(chunk.line_numbers), context.report.spec.fields
    validator = ColumnValidator(row_count)
    is_deleted = np.zeros(row_count, bool)
    for index, markers in layout.deleted_if.items():
        is_deleted |= is_in(chunk.get_column(index), markers)
    columns: dict[str, Any] = {"line": chunk.line_numbers}
    for name in [*layout.columns, *(name for name in layout.constants if name not in layout.columns)]:
        field_type, indices = fields[name].type if name in fields else None, layout.columns.get(name, [])
        column = _coalesce_columns(chunk, indices, layout.constants.get(name))
        if not layout.deleted_if.keys().isdisjoint(indices) and (field_type is NUMBER or name == "deleted"):
            column = pc.if_else(is_deleted | (name == "deleted"), "", column)  # a rating of "removed" is not a number
        if field_type is ID:
            lengths = pc.utf8_length(column).to_numpy()
            validator.reject(lengths == 0, "missing_field", f"{name}: is missing")
            validator.reject(lengths > MAX_ID_CHARS, ID.error_code, f"{name}: {ID.requirement}")
        elif field_type is INTERACTION_TYPE:
            column = pc.if_else(is_in(pc.utf8_lower(column), _NULL_LABELS), "", column)
        elif field_type in FLOAT_CONVERTERS and not fields[name].is_profile_field:
            field_validator = ColumnValidator(row_count) if fields[name].ignores_invalid_values else validator
            column = FLOAT_CONVERTERS[field_type](ColumnConverter(field_validator, context), name, column)
        columns[name] = column
    parsed_columns = _ConvertedColumns(columns, row_count)
    columns["ts"], columns["deleted"] = resolve_timestamps(parsed_columns, validator, MISSING_TIMESTAMP, is_deleted)
    columns.pop("deleted_at", None)
    context.report.reject_invalid_rows(validator, chunk.line_numbers)
    if not validator.failures:
        return columns
    return {
        name: column[validator.is_valid] if isinstance(column, np.ndarray) else column.filter(validator.is_valid)
        for name, column in columns.items()
    }


def _coalesce_columns(chunk: TextChunk, indices: list[int], constant: str | None) -> pa.StringArray:
    constant_columns = [] if constant is None else [pa.repeat(constant, len(chunk.line_numbers))]
    column, *fallback_columns = *map(chunk.get_column, indices), *constant_columns
    for fallback_column in fallback_columns:
        column = pc.if_else(is_in(pc.utf8_lower(column), NULL_VALUES), fallback_column, column)
    return column


def _encode_text_ids(name: str, parts: list[pa.StringArray], report: LoadReport) -> FileIdColumn:
    ids = encode_ids(parts)
    if _has_float_ids(name, ids.dictionary, report):
        return FileIdColumn.from_dictionary(pc.utf8_slice_codeunits(ids.dictionary, 0, -2), ids.codes)
    return ids


def _has_float_ids(name: str, ids: pa.StringArray, report: LoadReport) -> bool:
    """Return whether all non-empty `ids` look like 12.0, as pandas writes integers once their column has a null."""
    if has_float_ids := pc.all(pc.match_substring_regex(ids.filter(pc.not_equal(ids, "")), r"^[0-9]+\.0$")).as_py():
        report.notes.append(f"every {name} is written like 12.0, and was read like 12")
    return bool(has_float_ids)


def _to_json_objects(spec: EventSpec, columns: dict[str, Any]) -> list[dict[str, Any]]:
    """Return each row of the id and text `columns` as the JSON event that it stands for."""
    (id_name,) = spec.key_fields
    events: list[dict[str, Any]] = [{id_name: row_id} for row_id in columns.pop(id_name)]
    for name, column in columns.items():
        if isinstance(column, np.ndarray):  # booleans, with NaN for null
            column = pa.array(np.where(np.isnan(column), "", np.where(column == 1, "true", "false")))
        is_title = name in spec.fields and spec.fields[name].type is TITLE
        for event, text in zip(events, column.to_pylist(), strict=True):
            if not is_title and text.lower() in _NULL_LABELS:
                continue
            if name.startswith(ATTRIBUTES_FIELD):
                event.setdefault(ATTRIBUTES_FIELD, {}).update(_parse_attributes(spec, name, text))
            else:
                event[name] = text
    return events


def _parse_attributes(spec: EventSpec, name: str, text: str) -> dict[str, Any]:
    if name == ATTRIBUTES_FIELD and text.startswith("{"):
        with suppress(ValueError):
            return dict(from_json(text))
    values = parse_list(text) if spec.fields[ATTRIBUTES_FIELD].type is ITEM_ATTRIBUTES else [text]
    return {name.removeprefix(ATTRIBUTE_PREFIX): text if values == [text] else values}
