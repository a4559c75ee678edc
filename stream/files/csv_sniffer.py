"""Detection of a delimited file's separator, header and column order from its first lines."""

import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from ..errors import ThawrecError
from ..events.event_types import EventSpec, normalize_name
from ..events.field_types import CATEGORIES, TIMESTAMP, TITLE, FieldType
from ..events.limits import MAX_COLUMNS
from .block_reader import Block
from .column_aliases import FieldColumns, match_columns, match_mapped_columns
from .csv_quoting import CsvDialect, is_comment
from .csv_tokenizer import tokenize_blocks
from .load_report import INTERACTIONS_HINT, LoadReport
from .settings import FileSettings
from .table_layout import TableLayout

SEPARATOR_NAMES = {"::": "'::'", "\t": "tabs", ";": "semicolons", ",": "commas", "|": "'|'", " ": "spaces"}
"""In order of preference: a later separator is more likely to occur inside a cell."""
SAMPLE_LINE_COUNT = 200
_MAX_PREAMBLE_ROWS = 30
_has_digit = re.compile(r"\d").search
_has_letter = re.compile(r"[^\W\d_]").search
_is_number = re.compile(r"[-+]?\d[\d.,:/ TZ+-]*").fullmatch
_is_timestamp = re.compile(r"\d{9}|\d+[-/.]\d+[-/.]\d+").match

type Sample = dict[int, list[str]]
"""The cells of the first non-empty rows, by line number."""


class CsvFormat(NamedTuple):
    """The result of `sniff_format`.

    Attributes:
        first_data_line: The number of the line after the preamble and the header.
        sample_rows: The first data rows.
        max_splits: See `CsvDialect`.
    """

    separator: str
    first_data_line: int
    has_header: bool
    layout: TableLayout
    sample_rows: list[list[str]]
    max_splits: int | None = None


def sniff_format(first_block: Block, settings: FileSettings, report: LoadReport) -> CsvFormat:
    """Detect the format of the file that starts with `first_block`, and describe it in `report`.

    Raises:
        ThawrecError: No separator gives enough columns.
    """
    text = "\n".join(first_block.text.split("\n", SAMPLE_LINE_COUNT)[:SAMPLE_LINE_COUNT])
    head = Block(first_block.first_line, text.encode(errors="replace").decode())  # a header may have an invalid byte
    samples = {separator: _read_sample(head, separator, report) for separator in SEPARATOR_NAMES}
    csv_format = _find_named_header(samples, settings, report) or _infer_from_positions(samples, settings, report)
    table_start = csv_format.first_data_line - csv_format.has_header
    if min(samples[csv_format.separator]) < table_start:
        report.notes.append(f"the preamble above line {table_start} was skipped")
    header = "with a header" if csv_format.has_header else "no header"
    report.file_format = f"separated by {SEPARATOR_NAMES[csv_format.separator]}, {header}"
    return csv_format


def _read_sample(head: Block, separator: str, report: LoadReport) -> Sample:
    sample = {}
    for rows in tokenize_blocks([head], CsvDialect(separator), LoadReport(report.event_type, report.path)):
        for line_number, cells in zip(rows.line_numbers.tolist(), rows.cells.to_pylist(), strict=True):
            if any(row := [cell.strip() for cell in cells[: MAX_COLUMNS + 1]]):
                sample[line_number] = row
    return sample


def _remove_comments(sample: Sample) -> Sample:
    return {line: row for line, row in sample.items() if not is_comment(row[0], len(row) > 1)}


def _find_named_header(samples: dict[str, Sample], settings: FileSettings, report: LoadReport) -> CsvFormat | None:
    """Return the format whose header names the most fields, among the rows that match the shape of those below."""
    event_type, best_format, best_score = report.event_type, None, 0.0
    for separator, sample in samples.items():
        table = _remove_comments(sample)
        for line, row in sample.items():
            rows_below = [other_row for other_line, other_row in table.items() if other_line > line]
            if (preceding_row_count := len(table) - len(rows_below) - (line in table)) >= _MAX_PREAMBLE_ROWS:
                break
            if all(map(_has_digit, filter(None, row))):
                continue
            if line not in table and row[0] in ("#", "%") and len(row) > _get_modal_length(rows_below or [row]):
                row = row[1:]  # the marker of "# user item rating" is not a column
            columns = match_columns(event_type, row, settings)
            score: float = len(columns.keys() - match_mapped_columns(event_type, [""] * len(row), settings).keys())
            # Below the first row, a single alias is not enough: it may be an id or a word of the preamble.
            is_first_row = not preceding_row_count and (
                not _is_data_row(row, rows_below) or _has_id_column_name(report.spec, row, columns, rows_below)
            )
            if score < (1 if is_first_row or len(row) == 1 else 2):
                continue
            if line not in table:  # a comment may hold the header, but a real header takes precedence
                score = score - 0.5 if columns.keys() >= set(report.spec.key_fields) else 0
            has_same_shape = sum((len(other) > 1) == (len(row) > 1) for other in rows_below) * 2 >= len(rows_below)
            is_sentence = separator == " " and _get_modal_length(rows_below or [row]) < len(row)
            if score > best_score and has_same_shape and not is_sentence:
                best_format, best_score = (
                    CsvFormat(separator, line + 1, True, TableLayout(row, columns), rows_below),
                    score,
                )
    return best_format


def _has_id_column_name(spec: EventSpec, row: list[str], columns: FieldColumns, rows_below: list[list[str]]) -> bool:
    """Return whether a cell of `row` names an id column. That marks a header where digits do not, as in `user,town`.

    The name must not recur in its column, and `row` must have no number. An alias such as `customer` is also a common
    value, so it counts only in the column that would hold that id without a header.
    """
    if any(map(_is_number, row)):
        return False
    for field_name in columns.keys() & spec.key_fields:
        index = columns[field_name][0]
        match = spec.match_alias(row[index])
        is_name = normalize_name(row[index]) in (field_name, f"{field_name}id", "id") or (
            match and match.field_name == field_name and index == spec.column_orders[0].index(field_name)
        )
        if is_name and all(other[index : index + 1] != [row[index]] for other in rows_below):
            return True
    return False


def _infer_from_positions(samples: dict[str, Sample], settings: FileSettings, report: LoadReport) -> CsvFormat:
    """Return the format of a file whose header is absent or has no known name."""
    event_type, spec = report.event_type, report.spec
    min_cell_count = max(2, len(spec.required_fields))
    tables = {separator: _remove_comments(sample) for separator, sample in samples.items()}
    separator = _select_separator(tables, min_cell_count) or ("," if len(spec.required_fields) == 1 else None)
    if separator is None or not tables[separator]:
        raise ThawrecError(
            f"{report.format_location(min(samples[','], default=1))}: expected {', '.join(spec.required_fields)}, "
            f"as JSON or separated by {', '.join(SEPARATOR_NAMES.values())}"
            + (f". {INTERACTIONS_HINT}" if event_type == "ratings" else "")
        )
    table = tables[separator]
    min_filled_count = min(min_cell_count, _get_modal_length(list(table.values())))
    table_lines = (line for line, row in table.items() if sum(map(bool, row)) >= min_filled_count and row[0][:1] != "#")
    first_line = next(table_lines, min(table))
    rows = [row for line, row in table.items() if line >= first_line]
    if not _is_data_row(rows[0], rows[1:]):
        layout = TableLayout(rows[0], match_columns(event_type, rows[0], settings))
        return CsvFormat(separator, first_line + 1, True, layout, rows[1:])

    title_index = _find_title_index(spec)
    max_splits = title_index if separator == " " else None  # the spaces of a title are not separators
    names = [f"column {index + 1}" for index in range(max_splits + 1 if max_splits else _count_columns(spec, rows))]
    mapped_columns = match_mapped_columns(event_type, names, settings)
    mapped_fields = settings.mapping.sources.get(event_type, {})
    mapped_indices = {index for indices in mapped_columns.values() for index in indices}
    order = _select_column_order(spec, rows, len(names), has_mapping=bool(mapped_columns))
    columns = {
        name: [index]
        for index, name in enumerate(order[: len(names)])
        if index not in mapped_indices and name not in mapped_fields
    }
    return CsvFormat(separator, first_line, False, TableLayout(names, columns | mapped_columns), rows, max_splits)


def _select_separator(tables: dict[str, Sample], min_cell_count: int) -> str | None:
    """Return the preferred separator that gives `min_cell_count` cells in most rows, and does not lie in an id."""
    candidates = [
        separator
        for separator, table in tables.items()
        if sum(len(row) >= min_cell_count for row in table.values()) * 2 > len(table)
    ]
    for separator in candidates:
        first_cells = [row[0] for row in tables[separator].values()]
        if not any(all(other in cell for cell in first_cells) for other in candidates if other != " "):
            return separator
    return next(iter(candidates), None)


def _find_title_index(spec: EventSpec) -> int | None:
    return next((index for index, name in enumerate(spec.column_orders[0]) if spec.fields[name].type is TITLE), None)


def _count_columns(spec: EventSpec, rows: list[list[str]]) -> int:
    """Return the column count, including a timestamp that only some rows have, and excluding a trailing separator."""
    timestamped_lengths = (
        len(row) for row in rows if _is_timestamp(row[-1]) and len(row) <= len(spec.column_orders[0])
    )
    column_count = max([_get_modal_length(rows), *timestamped_lengths])
    while column_count > len(spec.required_fields) and not any(any(row[column_count - 1 :]) for row in rows):
        column_count -= 1
    return column_count


_IS_TYPICAL_CELL: dict[FieldType, Callable[[str], object]] = {
    TIMESTAMP: _is_timestamp,
    CATEGORIES: lambda cell: "|" in cell,
}


def _select_column_order(
    spec: EventSpec, rows: list[list[str]], column_count: int, *, has_mapping: bool
) -> tuple[str, ...]:
    """Return the fields of the leading columns. An alternative order is recognized by the type of its last column."""
    order, *alternatives = spec.column_orders
    for alternative in alternatives:
        last_index, last_type = len(alternative) - 1, spec.fields[alternative[-1]].type
        cells = (cell for row in rows for cell in row[last_index:][:1])
        if (last_type is TIMESTAMP or column_count == len(alternative)) and any(
            map(_IS_TYPICAL_CELL[last_type], cells)
        ):
            order = alternative
    if column_count <= len(order) or spec.infers_attributes:
        return order
    # With surplus columns, positions are reliable only up to a title, or once the user has mapped some.
    if (title_index := _find_title_index(spec)) is not None:
        titles = ["".join(row[title_index:][:1]) for row in rows]
        if sum(bool(_has_letter(title)) for title in titles) * 2 > len(titles):
            return order[: title_index + 1]
    return spec.required_fields if has_mapping else ()


def _is_data_row(row: list[str], rows_below: list[list[str]]) -> bool:
    """Return False if `row` has no digit in the columns where all `rows_below` have one, which marks a header."""
    numeric_indices = [
        index
        for index in range(len(row))
        if rows_below and all(_has_digit("".join(other[index : index + 1])) for other in rows_below[:20])
    ]
    return not numeric_indices or any(_has_digit(row[index]) for index in numeric_indices)


def _get_modal_length(rows: list[list[str]]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]
