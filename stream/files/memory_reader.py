"""Reading of tables and lists of events that are in memory, by the rules for files. Rows are numbered from 0."""

from collections.abc import Iterable, Iterator, Mapping, Set
from datetime import date
from decimal import Decimal
from itertools import batched
from typing import Any, Protocol, runtime_checkable

import numpy as np
import orjson
import pyarrow as pa

from ..errors import ThawrecError
from ..events.batch import EventBatch
from .arrow_reader import create_layout, iter_text_chunks
from .json_reader import JsonChunk, read_json
from .load_report import LineNumbers, LoadReport
from .read_context import ReadContext
from .table_reader import read_table

_CHUNK_ROW_COUNT = 1 << 16


@runtime_checkable
class ArrowStream(Protocol):
    """A table with Arrow's PyCapsule interface, as those of pandas, Polars, PyArrow and DuckDB have."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


type InMemoryEvents = ArrowStream | Iterable[Mapping[str, Any]]


def read_in_memory(events: InMemoryEvents, context: ReadContext) -> tuple[EventBatch, LineNumbers]:
    """Return the valid `events`, and the row number of each.

    Raises:
        ThawrecError: `events` is neither a table nor an iterable of events, or a column is missing or ambiguous.
    """
    report = context.report
    report.position_unit = "row"
    if isinstance(events, ArrowStream):
        report.file_format = "table"
        return _read_stream(events, context)
    if isinstance(events, Mapping | bytes) or not isinstance(events, Iterable):
        raise ThawrecError(f"{report.path}: expected a table, a list of events or a path, got {type(events).__name__}")
    report.file_format = "events"
    return read_json(_iter_json_chunks(events, report), context)


def encode_event(event: object) -> bytes:
    """Return the JSON of `event`, with null for NaN and NaT. Raise `TypeError` if it has no JSON form."""
    return orjson.dumps(event, _to_json_value, orjson.OPT_NON_STR_KEYS)


def _to_json_value(value: object) -> object:
    match value:
        case date() | np.datetime64():  # orjson does not take subclasses, such as pandas' `Timestamp`
            return None if value != value else str(value)
        case np.floating():
            return float(str(value))  # 4.9, not 4.900000095
        case np.generic() | np.ndarray():
            return value.tolist()
        case Decimal():
            return str(value)
        case Mapping():
            return dict(value)
        case Set():
            return sorted(value)
    raise TypeError


def _read_stream(stream: ArrowStream, context: ReadContext) -> tuple[EventBatch, LineNumbers]:
    try:
        table = pa.RecordBatchReader.from_stream(stream).read_all()
        if not table.num_rows:
            return EventBatch(), np.empty(0, np.int64)
        layout = create_layout(table.column_names, context)
        batches = table.select(sorted(layout.used_indices)).to_batches(_CHUNK_ROW_COUNT)
        return read_table(iter_text_chunks(batches, layout, first_row=0), layout, context)
    except (pa.ArrowException, ValueError, OverflowError) as error:  # pandas raises the last two
        raise ThawrecError(f"cannot read {context.report.path}: {'; '.join(map(str, error.args))}") from None


def _iter_json_chunks(events: Iterable[object], report: LoadReport) -> Iterator[JsonChunk]:
    for chunk_index, chunk in enumerate(batched(events, _CHUNK_ROW_COUNT, strict=False)):
        first_row, lines = chunk_index * _CHUNK_ROW_COUNT, list[bytes]()
        try:
            lines.extend(map(encode_event, chunk))  # keeps the lines that precede an error
        except TypeError as error:
            raise ThawrecError(f"{report.format_location(first_row + len(lines))}: {error}") from None
        yield JsonChunk(lines, first_row + np.arange(len(lines)))
