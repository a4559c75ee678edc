"""Parsing of delimited lines with quotes, backslash escapes and comments.

`csv` handles standard quoting. It cannot tell an unmatched quote from a cell that spans lines, and needs the escape
style in advance, so each record that is not standard is examined here.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from ..events.limits import MAX_CELL_LINES

_COMMENT = re.compile(r"(#+|%+|//)( |$)|```")  # a Markdown code fence is skipped like a comment
_NUMERIC = re.compile(r"\s*[-+]?[0-9][-0-9.,:/TZ+ ]*")
_DIGIT = re.compile(r"\d")


@dataclass(frozen=True)
class CsvDialect:
    """How the lines of a file are split.

    Attributes:
        separator: The text between cells. A space stands for any run of whitespace.
        max_splits: If set, the rest of a line after this many separators is one cell.
        column_count: The number of columns, or 0 while it is unknown.
        min_cell_count: The number of cells that a row needs to have all columns in use.
        id_columns: The indices of the columns in which an unmatched quote makes the row invalid.
        skips_comments: Whether comment lines are dropped.
    """

    separator: str
    max_splits: int | None = None
    column_count: int = 0
    min_cell_count: int = 2
    id_columns: tuple[int, ...] = ()
    skips_comments: bool = False

    @property
    def has_quoting(self) -> bool:
        return len(self.separator) == 1 and self.max_splits is None

    def may_have_comments(self, text: str) -> bool:
        markers = (marker for marker in ("#", "%", "//", "```") if self.skips_comments and marker[0] in text)
        return any(text.startswith(marker) or f"\n{marker}" in text for marker in markers)

    def may_have_escapes(self, text: str) -> bool:
        return self.has_quoting and "\\" in text and ('\\"' in text or f"\\{self.separator}" in text)

    def split_plain(self, line: str) -> list[str]:
        """Split `line` without regard to quotes."""
        return line.split(None, self.max_splits or -1) if self.separator == " " else line.split(self.separator)

    def split_leniently(self, line: str) -> list[str]:
        """Split `line`, keeping any quote that does not enclose a whole cell as text."""
        matches = self._lenient_cell.findall((line.strip() if self.separator == " " else line) + self.separator)
        return [quoted.replace('""', '"') or plain for quoted, plain in matches]

    def split_escaped(self, text: str) -> list[str] | None:
        """Split `text` with backslash escapes, or return None if its quotes are inconsistent with that style."""
        cells, offset, text = [], 0, text + self.separator
        while match := self._escaped_cell.match(text, offset):
            cells.append(self._escape_sequence.sub(r"\1", match[1] or match[2] or ""))
            offset = match.end()
        return cells if offset == len(text) else None

    @cached_property
    def _lenient_cell(self) -> re.Pattern[str]:
        separator = re.escape(self.separator)
        return re.compile(rf' *+(?:"((?:[^"]|"")*+)" *|([^{separator}]*+)){separator}')

    @cached_property
    def _escaped_cell(self) -> re.Pattern[str]:
        separator = re.escape(self.separator)
        return re.compile(rf' *+(?:"((?:[^"\\]|\\.)*+)"|((?:[^"\\{separator}\n]|\\[^"])*+)){separator}', re.DOTALL)

    @cached_property
    def _escape_sequence(self) -> re.Pattern[str]:
        return re.compile(rf"""\\(["'\\\n{re.escape(self.separator)}])""")


class Records(NamedTuple):
    """The result of `parse_records`.

    Attributes:
        rows: The cells of each record, by the index of its first line.
        unmatched_quote_indices: The lines that were dropped because of an unmatched quote in an id.
        pending_lines: The final lines, from a record whose quoted cell may end in a later line.
    """

    rows: dict[int, list[str]]
    unmatched_quote_indices: list[int]
    pending_lines: list[str]


def is_comment(line: str, has_all_cells: bool) -> bool:
    """Return whether `line` is a comment. A complete row that starts like `#42` is data."""
    return bool(_COMMENT.match(line)) or (line.startswith("#") and not has_all_cells)


def parse_records(lines: list[str], dialect: CsvDialect, *, is_end_of_file: bool) -> Records:
    """Split `lines` into records. Unless `is_end_of_file`, an unfinished final record is returned as pending."""
    text = "\n".join(lines)
    if dialect.has_quoting and not dialect.may_have_comments(text) and not dialect.may_have_escapes(text):
        with suppress(csv.Error):
            if len(rows := list(_create_reader(lines, dialect))) == len(lines):
                return Records(dict(enumerate(rows)), [], [])
    records, index = Records({}, [], []), 0
    while index < len(lines):
        line, line_count = lines[index], 1
        cells = dialect.split_plain(line)
        if dialect.skips_comments and is_comment(line, len(cells) >= dialect.min_cell_count):
            cells = []
        elif dialect.has_quoting and ('"' in line or "\\" in line):
            window = lines[index : index + MAX_CELL_LINES]
            if record := _parse_quoted_record(window, dialect):
                cells, line_count = record
            elif len(window) < MAX_CELL_LINES and not is_end_of_file:
                return records._replace(pending_lines=window)
            else:
                cells = dialect.split_leniently(line)
                if any(_has_unmatched_quote(cell) for column in dialect.id_columns for cell in cells[column:][:1]):
                    records.unmatched_quote_indices.append(index)
                    cells = []
        if cells:
            records.rows[index] = cells
        index += line_count
    return records


def _create_reader(lines: Iterable[str], dialect: CsvDialect) -> Any:
    terminated_lines = (line + "\n" for line in lines)
    return csv.reader(terminated_lines, delimiter=dialect.separator, skipinitialspace=True, strict=True)


def _parse_quoted_record(lines: list[str], dialect: CsvDialect) -> tuple[list[str], int] | None:
    """Return the cells and the line count of the record that starts `lines`, or None if it has an unmatched quote."""
    readings = _iter_readings(lines, dialect)
    return next((reading for reading in readings if not _contains_other_rows(lines[: reading[1]], dialect)), None)


def _iter_readings(lines: list[str], dialect: CsvDialect) -> Iterator[tuple[list[str], int]]:
    """Yield the possible cells and line counts of the record that starts `lines`, the most likely first."""
    first_line = lines[0]
    cells = dialect.split_escaped(first_line) if dialect.may_have_escapes(first_line) else None
    # A cell may also just end in a backslash, so an escaped separator must give the expected cell count.
    if cells and ('\\"' in first_line or len(cells) == dialect.column_count):
        yield cells, 1
    with suppress(csv.Error):
        reader = _create_reader(lines, dialect)
        yield next(reader), reader.line_num
    quote_count = 0
    for line_count, line in enumerate(lines, 1):
        quote_count += re.sub(r"\\.", "", line).count('"')
        if quote_count % 2 == 0:
            if cells := dialect.split_escaped("\n".join(lines[:line_count])):
                yield cells, line_count
            return


def _contains_other_rows(lines: list[str], dialect: CsvDialect) -> bool:
    """Return whether the `lines` of one quoted record are more likely separate rows between two unmatched quotes."""
    if all(line.count(dialect.separator) + 1 < dialect.min_cell_count for line in lines[1:]):
        return False
    first_row, *other_rows = map(dialect.split_leniently, lines)
    if len(first_row) >= dialect.min_cell_count and any(_is_similar_row(first_row, row) for row in other_rows):
        return True
    complete_rows = [row for row in other_rows if len(row) == dialect.column_count > 1]
    return len(complete_rows) == len(other_rows) > 1 and _is_similar_row(complete_rows[0], complete_rows[1])


def _is_similar_row(row: list[str], other_row: list[str]) -> bool:
    """Return whether the rows have the same length, numbers in the same columns, and the same style of first cell."""
    if len(row) != len(other_row) or _get_id_style(row[0]) != _get_id_style(other_row[0]):
        return False
    pairs = zip(row, other_row, strict=True)
    return all(not other or _NUMERIC.fullmatch(other) for cell, other in pairs if _NUMERIC.fullmatch(cell))


def _get_id_style(cell: str) -> tuple[bool, bool]:
    return cell.isdecimal(), " " in cell.strip() and not _DIGIT.match(cell)


def _has_unmatched_quote(cell: str) -> bool:
    return cell.startswith('"') and cell.count('"') % 2 == 1
