"""Loading of files in parts, so that feedback and links never have to fit in memory at once."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from ..errors import ThawrecError
from ..events.batch import EventBatch
from ..events.event_time import correct_file_times
from ..events.timestamps import get_time_ms
from ..settings import EventType
from .load_report import LoadReport
from .loader import finish_batch, iter_file_parts
from .read_context import ReadContext
from .settings import FileSettings

CHUNKS_PER_PART = 32
"""A chunk is 1 MB of text, or 65,536 rows of Parquet."""
_READ_ORDER: tuple[EventType, ...] = "items", "users", "social", "ratings", "interactions"
"""Aliases and links decide which feedback a shard retains, so they come first."""


def iter_dataset_parts(settings: FileSettings, reports: list[LoadReport]) -> Iterator[EventBatch]:
    """Yield the events of `settings.files` in parts, each in timestamp order, and append each file's report.

    A file of users or items is one part, because the rows of one id are merged. Ids are not compared between files.

    Raises:
        ThawrecError: As for `load_dataset`, or the ratings could be interpreted only by reading all of them.
    """
    if settings.play_counts:
        raise ThawrecError("--play-counts ranks the whole file, which --shard reads in parts; use --interactions")
    for event_type in _READ_ORDER:
        if path := settings.files.get(event_type):
            reports.append(report := LoadReport(event_type, path))
            yield from _iter_batches(path, ReadContext(settings, report))
    if not any(report.accepted_count for report in reports):
        raise ThawrecError(f"there are no events in {', '.join(map(str, settings.files.values()))}")


def _iter_batches(path: Path, context: ReadContext) -> Iterator[EventBatch]:
    report, scale = context.report, context.settings.scale
    first_notes: list[str] = []
    parts = iter_file_parts(path, context, None if report.spec.profile_fields else CHUNKS_PER_PART)
    for part_count, (batch, line_numbers) in enumerate(parts, 1):
        if batch.ratings and not scale:
            raise ThawrecError(f"{path}: --shard reads it in parts, and cannot infer the scale; give --scale LOW HIGH")
        finish_batch(batch, line_numbers, context, scale)
        correct_file_times(batch, get_time_ms())
        if part_count == 1:
            first_notes = report.notes.copy()
        else:
            warnings = (note for note in report.notes if note.startswith("WARNING"))
            heading = f"read in {part_count} parts; the dates and counts below describe the first"
            report.notes = list(dict.fromkeys([heading, *first_notes, *warnings]))
        yield batch
        pa.default_memory_pool().release_unused()
