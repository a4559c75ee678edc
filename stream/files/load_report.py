"""The record of what was accepted and rejected in one file."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..events.event_types import EVENT_SPECS, EventSpec
from ..events.validation import ColumnValidator, ValidationFailure
from ..settings import EventType

type LineNumbers = NDArray[np.int64]

INTERACTIONS_HINT = "If the file holds views, clicks or purchases without ratings, give it as --interactions"

_MAX_REPORTED_LINES = 5
_MAX_REPORTED_FAILURES = 10


@dataclass
class LoadReport:
    """The outcome of loading the file at `path`.

    Attributes:
        path: The file, or a name for events that are in memory.
        position_unit: What the line numbers count: "line", or "row" in a binary file.
        sources: The column or key that each field was read from.
        notes: Decisions and warnings to show to the user.
        failure_counts: The number of rows rejected for each failure.
        failure_lines: The first line numbers of each failure.
        failure_examples: The first cell that could not be converted, for each failure.
    """

    event_type: EventType
    path: Path | str
    file_format: str = "empty"
    position_unit: str = "line"
    sources: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    accepted_count: int = 0
    failure_counts: Counter[ValidationFailure] = field(default_factory=Counter)
    failure_lines: dict[ValidationFailure, list[int]] = field(default_factory=dict)
    failure_examples: dict[ValidationFailure, str] = field(default_factory=dict)

    @property
    def spec(self) -> EventSpec:
        return EVENT_SPECS[self.event_type]

    @property
    def rejected_count(self) -> int:
        return self.failure_counts.total()

    def format_location(self, line_number: int) -> str:
        return f"{self.path}, {self.position_unit} {line_number}"

    def reject_lines(self, failure: ValidationFailure, line_numbers: LineNumbers | list[int]) -> None:
        if len(line_numbers):
            self.failure_counts[failure] += len(line_numbers)
            first_lines = [*self.failure_lines.get(failure, []), *map(int, line_numbers[:_MAX_REPORTED_LINES])]
            self.failure_lines[failure] = sorted(first_lines)[:_MAX_REPORTED_LINES]

    def reject_invalid_rows(self, validator: ColumnValidator, line_numbers: LineNumbers) -> None:
        """Record the failures of `validator`, whose rows are on `line_numbers`."""
        for rows, failure in validator.failures:
            self.reject_lines(failure, line_numbers[rows])

    def reject_rows(self, failures: dict[int, ValidationFailure], line_numbers: LineNumbers) -> None:
        """Record `failures`, whose keys index `line_numbers`."""
        for row, failure in failures.items():
            self.reject_lines(failure, line_numbers[row : row + 1])

    def format_errors(self) -> list[str]:
        """Return one message per cause of rejection, the most frequent first."""
        messages = []
        for failure, count in self.failure_counts.most_common(_MAX_REPORTED_FAILURES):
            lines = self.failure_lines[failure]
            location = f"{self.position_unit}{'' if count == 1 else 's'} {', '.join(map(str, lines))}"
            remainder = f" and {count - len(lines):,} more" if count > len(lines) else ""
            example = f" (found {self.failure_examples[failure][:40]!r})" if failure in self.failure_examples else ""
            messages.append(f"{location}{remainder}: {failure.reason}{example}")
        return messages
