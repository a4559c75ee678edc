"""Formats that a single value does not reveal, and that are detected once per file or given by a flag."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any

from ..events.text_values import LIST_DELIMITER, detect_list_delimiter, parse_list
from ..events.timestamps import TIMESTAMP_REQUIREMENT, parse_timestamp, to_epoch
from .load_report import LoadReport

_YEAR_LAST_DATE = re.compile(r"([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]([0-9]{4})\b")
_DAY_FIRST, _MONTH_FIRST = r"\3-\2-\1", r"\3-\1-\2"


class TimestampParser:
    """Parses a file's timestamps by `date_format`, or by the order of day and month that its first dates prove."""

    def __init__(self, date_format: str | None, report: LoadReport) -> None:
        self.date_format, self._report = date_format, report
        self._is_detection_done = date_format is not None
        self._year_first_template: str | None = None

    @property
    def requirement(self) -> str:
        """The reason to give for a value that cannot be parsed."""
        if self.date_format:
            return f"does not match --date-format {self.date_format!r}"
        return f"{TIMESTAMP_REQUIREMENT}; for another form give --date-format, as in '%d-%m-%Y'"

    def detect_date_order(self, texts: list[str]) -> None:
        """Examine dates like 25/12/2024. Only the first `texts` that have any count, so a file has one reading."""
        if self._is_detection_done or not (matches := list(filter(None, map(_YEAR_LAST_DATE.match, texts)))):
            return
        self._is_detection_done = True
        is_day_first, is_month_first = (any(int(match[group]) > 12 for match in matches) for group in (1, 2))
        if is_day_first != is_month_first:
            self._year_first_template = _DAY_FIRST if is_day_first else _MONTH_FIRST
            self._report.notes.append(f"dates were read with the {'day' if is_day_first else 'month'} first")

    def parse_text(self, text: str) -> float:
        """Return the epoch of `text`, or raise `ValueError`."""
        if self.date_format:
            with suppress(ValueError, re.error):  # the flag applies to every file, and another may hold epochs
                return to_epoch(datetime.strptime(text, self.date_format))
        if self._year_first_template and _YEAR_LAST_DATE.match(text):
            text = _YEAR_LAST_DATE.sub(self._year_first_template, text, count=1)
        return parse_timestamp(text)

    def parse_values(self, values: list[Any]) -> list[Any]:
        """Replace each text in `values` that can be parsed with its epoch."""
        texts = list({value for value in values if isinstance(value, str)})
        self.detect_date_order(texts)
        epochs = {}
        for text in texts:
            with suppress(ValueError):
                epochs[text] = self.parse_text(text)
        return [epochs.get(value, value) if isinstance(value, str) else value for value in values]


class ListSplitter:
    """Splits a file's categories or interests at `delimiter`, or at the first delimiter that is detected."""

    def __init__(self, delimiter: str | None, report: LoadReport) -> None:
        self._delimiter, self._report = delimiter, report

    def split_values(self, values: list[Any]) -> list[Any]:
        """Replace each text in `values` with the list that it denotes."""
        texts = {value for value in values if isinstance(value, str)}
        if self._delimiter is None:
            self._delimiter = detect_list_delimiter(texts)
            if self._delimiter not in (None, LIST_DELIMITER):
                self._report.notes.append(
                    f"lists were split at {self._delimiter!r}; if that is part of a name, give --list-delimiter '|'"
                )
        lists = {text: parse_list(text, self._delimiter or LIST_DELIMITER) for text in texts}
        return [_extract_names(lists[value] if isinstance(value, str) else value) for value in values]


def _extract_names(value: Any) -> Any:
    """Convert a list of records such as `[{"id": 18, "name": "Drama"}]` to their names. Return others unchanged."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return [element.get("name", element) if isinstance(element, dict) else element for element in value]
    return value
