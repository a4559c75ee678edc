"""Splitting of delimited text into rows of cells.

Arrow splits plain blocks, also at `::` and at runs of spaces, which CSV readers do not support. Blocks with quoting,
escapes or comments go through csv_quoting.py.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..events.limits import MAX_EVENT_BYTES
from ..events.validation import EVENT_TOO_LARGE, BoolArray, ValidationFailure
from .block_reader import Block
from .csv_quoting import CsvDialect, parse_records
from .load_report import LineNumbers, LoadReport

_INVALID_ENCODING = ValidationFailure("bad_text", "is not UTF-8; name the file's encoding, as in --encoding cp1252")
_UNMATCHED_QUOTE = ValidationFailure("bad_row", "has a quote that is not closed")
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass
class CsvRows:
    """The cells of some rows, and the line on which each row starts."""

    cells: pa.ListArray
    line_numbers: LineNumbers

    @property
    def cell_counts(self) -> LineNumbers:
        return np.diff(self.cells.offsets.to_numpy())

    def get_column(self, index: int) -> pa.StringArray:
        """Return each row's cell at `index` without surrounding whitespace, or empty text if the row is shorter."""
        value_indices = pa.array(self.cells.offsets.to_numpy()[:-1] + index, mask=self.cell_counts <= index)
        return pc.utf8_trim_whitespace(self.cells.values.take(value_indices)).fill_null("")

    def filter_rows(self, mask: BoolArray) -> CsvRows:
        return self if mask.all() else CsvRows(self.cells.filter(mask), self.line_numbers[mask])

    def has_text_from(self, index: int) -> BoolArray:
        """Return a mask of the rows with a non-blank cell at or after `index`."""
        cells = pc.list_slice(self.cells, index) if index else self.cells
        has_text = pc.binary_length(pc.utf8_trim_whitespace(cells.flatten())).to_numpy() > 0
        return np.bincount(pc.list_parent_indices(cells).to_numpy()[has_text], minlength=len(self.cells)) > 0


def tokenize_blocks(blocks: Iterable[Block], dialect: CsvDialect, report: LoadReport) -> Iterator[CsvRows]:
    """Yield the rows of `blocks`, and record the lines that cannot be split in `report`."""
    pending_lines: list[str] = []  # the start of a quoted cell that continues in the next block
    end_line = 0
    for block in blocks:
        lines = _split_lines(block, report)
        end_line = block.first_line + len(lines)
        if not pending_lines and (cells := _split_plain_cells(block.text, lines, dialect)) is not None:
            yield CsvRows(cells, block.first_line + np.arange(len(cells)))
        else:
            rows, pending_lines = _parse_rows(pending_lines + lines.to_pylist(), end_line, dialect, report, False)
            yield rows
    if pending_lines:
        yield _parse_rows(pending_lines, end_line, dialect, report, True)[0]


def _split_lines(block: Block, report: LoadReport) -> pa.StringArray:
    """Return the lines of `block`. A rejected line is left empty, so that the others keep their numbers."""
    try:
        lines = pc.split_pattern(pa.array([block.text]), "\n").values
    except UnicodeEncodeError:
        texts = [None if _SURROGATE.search(line) else line for line in block.text.split("\n")]
        report.reject_lines(
            _INVALID_ENCODING, [number for number, text in enumerate(texts, block.first_line) if text is None]
        )
        lines = pa.array([text or "" for text in texts])
    is_too_long = pc.binary_length(lines).to_numpy() > MAX_EVENT_BYTES
    report.reject_lines(EVENT_TOO_LARGE, block.first_line + np.flatnonzero(is_too_long))
    return pc.if_else(is_too_long, "", lines) if is_too_long.any() else lines


def _split_plain_cells(text: str, lines: pa.StringArray, dialect: CsvDialect) -> pa.ListArray | None:
    """Return the cells of `lines`, or None if `text` has a comment, an escape, or quotes that do not wrap a cell."""
    if dialect.may_have_comments(text) or dialect.may_have_escapes(text):
        return None
    if dialect.separator == " ":
        cells = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines), max_splits=dialect.max_splits)
    else:
        cells = pc.split_pattern(lines, dialect.separator)
    if not dialect.has_quoting or '"' not in text:
        return cells
    values = cells.values
    is_wrapped = pc.and_(pc.starts_with(values, '"'), pc.ends_with(values, '"')).filter(pc.not_equal(values, '"'))
    if text.count('"') != 2 * is_wrapped.true_count:
        return None
    return pa.ListArray.from_arrays(cells.offsets, pc.ascii_trim(values, '"'))


def _parse_rows(
    lines: list[str], end_line: int, dialect: CsvDialect, report: LoadReport, is_end_of_file: bool
) -> tuple[CsvRows, list[str]]:
    """Return the rows of `lines`, which precede line `end_line`, and the final lines that need more input."""
    first_line = end_line - len(lines)
    records = parse_records(lines, dialect, is_end_of_file=is_end_of_file)
    report.reject_lines(_UNMATCHED_QUOTE, [first_line + index for index in records.unmatched_quote_indices])
    line_numbers = first_line + np.array(list(records.rows), np.int64)
    return CsvRows(pa.array(list(records.rows.values()), pa.list_(pa.string())), line_numbers), records.pending_lines
