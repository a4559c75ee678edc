"""Reading of delimited text."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from ..events.batch import EventBatch
from ..events.validation import ValidationFailure
from .block_reader import Block, split_parts
from .column_converter import is_in
from .csv_quoting import CsvDialect
from .csv_sniffer import CsvFormat, sniff_format
from .csv_tokenizer import CsvRows, tokenize_blocks
from .load_report import LineNumbers, LoadReport
from .read_context import ReadContext
from .table_layout import complete_layout
from .table_reader import TextChunk, read_table

_TOTAL_LABELS = "total", "grand total"
_TOTAL_ROW = ValidationFailure("bad_row", "is a spreadsheet's total row")


def iter_csv_parts(
    blocks: Iterator[Block], context: ReadContext, chunks_per_part: int | None
) -> Iterator[tuple[EventBatch, LineNumbers]]:
    """Yield the valid events in `blocks`, which must contain text, and the line number of each."""
    report = context.report
    first_block = next(block for block in blocks if block.text.strip())
    csv_format = sniff_format(first_block, context.settings, report)
    layout, location = csv_format.layout, report.format_location(csv_format.first_data_line - csv_format.has_header)
    complete_layout(layout, csv_format.sample_rows, location, context)
    dialect = CsvDialect(
        csv_format.separator,
        csv_format.max_splits,
        column_count=len(layout.names),
        min_cell_count=max(layout.used_indices) + 1,
        id_columns=tuple(layout.columns[name][0] for name in report.spec.key_fields),
        skips_comments=True,
    )
    # The preamble is removed first, so that a quote or an invalid byte in it cannot affect the data.
    preamble_lines = first_block.text.split("\n", csv_format.first_data_line - first_block.first_line)
    has_data = len(preamble_lines) > csv_format.first_data_line - first_block.first_line
    data_block = Block(csv_format.first_data_line, preamble_lines[-1] if has_data else "")
    data_rows: Iterator[CsvRows] = (
        _select_data_rows(rows, csv_format, report)
        for rows in tokenize_blocks(chain([data_block], blocks), dialect, report)
    )
    data_rows = _reject_total_row(data_rows, dialect.id_columns[0], report)
    for part in split_parts((TextChunk(rows.get_column, rows.line_numbers) for rows in data_rows), chunks_per_part):
        yield read_table(part, layout, context)


def _reject_total_row(chunks: Iterator[CsvRows], id_index: int, report: LoadReport) -> Iterator[CsvRows]:
    """Yield `chunks`, without the final row if its id is a label such as "Total"."""
    rows = next(chunks)
    for next_rows in chunks:
        yield rows
        rows = next_rows
    if len(rows.line_numbers) and rows.get_column(id_index)[-1].as_py().lower() in _TOTAL_LABELS:
        report.reject_lines(_TOTAL_ROW, rows.line_numbers[-1:])
        rows = rows.filter_rows(rows.line_numbers != rows.line_numbers[-1])
    yield rows


def _select_data_rows(rows: CsvRows, csv_format: CsvFormat, report: LoadReport) -> CsvRows:
    """Remove empty rows and repeats of the header, and reject rows with too many cells."""
    names = csv_format.layout.names
    id_index = csv_format.layout.columns[report.spec.key_fields[0]][0]
    if is_in(rows.get_column(id_index), {"", names[id_index], "\ufeff" + names[id_index]}).any():
        is_data = rows.has_text_from(0)
        if csv_format.has_header and len(names) > 1:
            matches = [is_in(rows.get_column(index), {name, "\ufeff" + name}) for index, name in enumerate(names)]
            is_data &= ~np.all(matches, axis=0)
        rows = rows.filter_rows(is_data)
    if np.any(rows.cell_counts > len(names)):
        has_surplus = rows.has_text_from(len(names))
        failure = ValidationFailure("bad_row", f"has over {len(names)} cells; quote any that holds the separator")
        report.reject_lines(failure, rows.line_numbers[has_surplus])
        rows = rows.filter_rows(~has_surplus)
    return rows
