"""Reading of Arrow record batches. Columns are cast to text, so that they follow the same rules as delimited files."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import to_json

from .column_aliases import match_columns
from .read_context import ReadContext
from .table_layout import TableLayout, complete_layout
from .table_reader import TextChunk

_MAX_EXACT_INTEGER = 2**53


def create_layout(column_names: Sequence[str], context: ReadContext) -> TableLayout:
    """Assign `column_names` to event fields. Raise `ThawrecError` if a column is missing or ambiguous."""
    # pandas stores an unnamed index as a column.
    names = ["" if name.startswith("__index_level_") else name for name in column_names]
    layout = TableLayout(names, match_columns(context.report.event_type, names, context.settings))
    complete_layout(layout, [], str(context.report.path), context)
    return layout


def iter_text_chunks(batches: Iterable[pa.RecordBatch], layout: TableLayout, first_row: int) -> Iterator[TextChunk]:
    """Convert `batches`, which have only the columns `layout.used_indices`, in ascending order."""
    positions = {index: position for position, index in enumerate(sorted(layout.used_indices))}
    for batch in batches:
        yield TextChunk(partial(_get_text_column, batch, positions), first_row + np.arange(len(batch)))
        first_row += len(batch)


def _get_text_column(batch: pa.RecordBatch, positions: dict[int, int], index: int) -> pa.StringArray:
    column = batch.column(positions[index])
    if pa.types.is_dictionary(column.type):
        return _cast_to_text(column.dictionary).take(column.indices).fill_null("")
    return _cast_to_text(column)


def _cast_to_text(column: pa.Array) -> pa.StringArray:
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp(column.type.unit))  # drops the zone; the values are in UTC
    elif pa.types.is_nested(column.type):
        values = column.to_pylist(maps_as_pydicts="lossy")
        column = pa.array(
            [None if value is None else to_json(value, bytes_mode="hex") for value in values], pa.string()
        )
    elif isinstance(column.type, pa.UuidType):
        column = pa.array([value and str(value) for value in column.to_pylist()], pa.string())
    elif pa.types.is_float64(column.type):
        column = _restore_integers(column)
    return pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")


def _restore_integers(column: pa.DoubleArray) -> pa.Array:
    """Replace NaN with null, and return integers if all values are. Arrow writes a float id or epoch as 1.7e+12."""
    values = column.to_numpy(zero_copy_only=False)
    is_null = np.isnan(values)
    values = np.where(is_null, 0, values)
    is_integer = (np.abs(values) <= _MAX_EXACT_INTEGER) & (values == np.trunc(values))
    return pa.array(values.astype(np.int64) if is_integer.all() else values, mask=is_null)
