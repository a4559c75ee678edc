"""Loading of files, or of tables in memory, into one batch in timestamp order."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..errors import ThawrecError
from ..events.batch import MISSING_TIMESTAMP, EventBatch, ProfileEvent
from ..events.event_time import correct_file_times, fill_missing_times
from ..events.field_types import CATEGORIES
from ..events.id_columns import DictionaryIdColumn
from ..events.text_columns import encode_texts
from ..events.timestamps import get_time_ms
from ..setting_types import DEFAULT_SCALE
from ..settings import EventType
from .block_reader import DECOMPRESSORS, read_chunks, split_blocks
from .category_rows import merge_category_rows
from .csv_reader import iter_csv_parts
from .id_checks import check_matching_ids, check_rounded_ids, get_distinct_ids
from .id_encoding import encode_ids
from .json_reader import iter_json_parts, split_json_lines, split_json_values
from .load_report import INTERACTIONS_HINT, LineNumbers, LoadReport
from .rating_scale import Scale, apply_rating_scale
from .read_context import ReadContext
from .settings import FileSettings
from .timestamp_checks import check_timestamps
lazy from .memory_reader import InMemoryEvents, read_in_memory
lazy from .parquet_reader import iter_parquet_parts

_SMALL_FILE_ROW_COUNT = 50
_PARQUET_SUFFIXES = ".parquet", ".parq", ".pq"
_ID_REFERENCES: list[tuple[str, EventType, EventType, bool]] = [
    # key field, referring file, described file, and whether they must share an id: described users may all be new
    ("item", "ratings", "items", True),
    ("user", "ratings", "users", False),
    ("user", "ratings", "social", False),
    ("item", "interactions", "items", True),
    ("item", "interactions", "ratings", False),
    ("user", "interactions", "ratings", False),
    ("user", "interactions", "users", False),
    ("user", "interactions", "social", False),
]


@dataclass
class Dataset:
    """The content of the input files.

    Attributes:
        rating_scale: The given or inferred scale. None if none is given and there are no ratings.
        batch: The accepted events. All but profiles are in timestamp order, and in file order on a tie.
        reports: One report per file, with the rejected rows.
    """

    rating_scale: Scale | None
    batch: EventBatch
    reports: list[LoadReport]

    @property
    def scale(self) -> Scale:
        """The scale on which a model learns these events."""
        return self.rating_scale or DEFAULT_SCALE


def load_dataset(settings: FileSettings) -> Dataset:
    """Load `settings.files`.

    Raises:
        ThawrecError: A file is unreadable or ambiguous, too much of it is rejected, or no file has an event.
    """
    dataset = load_sources(settings.files, settings)
    if not dataset.batch:
        raise ThawrecError(f"there are no events in {', '.join(map(str, settings.files.values()))}")
    pa.default_memory_pool().release_unused()
    return dataset


def load_sources(
    sources: Mapping[EventType, Path | InMemoryEvents],
    settings: FileSettings,
    default_ts: int = MISSING_TIMESTAMP,
    *,
    is_increment: bool = False,
) -> Dataset:
    """Load the events of each type from a file or from memory.

    Args:
        sources: At least one source, in the order of `EVENT_TYPES`.
        settings: How to read them. Its paths are ignored.
        default_ts: The timestamp in milliseconds of events that have none, except for erasures and withdrawals.
        is_increment: Whether the events extend others, so that the sources need no id in common.

    Raises:
        ThawrecError: A source is unreadable or ambiguous, or too much of it is rejected.
    """
    scale = settings.scale
    batches, reports = {}, {}
    for event_type, source in sources.items():
        report = reports[event_type] = LoadReport(event_type, source if isinstance(source, Path) else event_type)
        batches[event_type], scale = _load_source(source, ReadContext(settings, report), scale, default_ts)
    batch = _merge_files(list(batches.values()))
    correct_file_times(batch, max(get_time_ms(), default_ts))
    if not settings.skip_id_checks:
        _check_ids(batches, reports, is_increment=is_increment)
    return Dataset(scale, batch, list(reports.values()))


def _load_source(
    source: Path | InMemoryEvents, context: ReadContext, scale: Scale | None, default_ts: int
) -> tuple[EventBatch, Scale | None]:
    """Return the checked and sorted events of `source`, and `scale`, which is inferred from its ratings if None."""
    parts = iter_file_parts(source, context, None) if isinstance(source, Path) else [read_in_memory(source, context)]
    ((batch, line_numbers),) = parts
    return batch, finish_batch(batch, line_numbers, context, scale, default_ts)


def finish_batch(
    batch: EventBatch,
    line_numbers: LineNumbers,
    context: ReadContext,
    scale: Scale | None,
    default_ts: int = MISSING_TIMESTAMP,
) -> Scale | None:
    """Check, report and sort a reader's `batch` in place. Return `scale`, or the inferred one if it is None."""
    settings, report = context.settings, context.report
    if default_ts != MISSING_TIMESTAMP:
        fill_missing_times(batch, default_ts)
    report.accepted_count += len(line_numbers)
    if batch:
        is_mapped = "ts" in settings.mapping.sources.get(report.event_type, {})
        check_timestamps(*get_timestamps_and_deletions(batch), report, is_mapped=is_mapped)
    if report.event_type == "interactions":
        _describe_interactions(batch, len(line_numbers), report)
        settings = settings.model_copy(update={"scale": scale, "play_counts": False})
    if batch.ratings:
        rating_lines = line_numbers[batch.source_masks.get("ratings", slice(None))]
        batch.ratings, scale = apply_rating_scale(batch.ratings, rating_lines, settings, report)
    if report.spec.profile_fields:
        attribute = report.spec.batch_attribute
        profile_lines = line_numbers[batch.source_masks.get(attribute, slice(None))]
        setattr(batch, attribute, _finish_profiles(list(getattr(batch, attribute)), profile_lines, context))
    _check_rejected_fraction(report, settings.max_rejected)
    batch.source_masks = {}
    _sort_by_timestamp(batch)
    return scale


def _merge_files(batches: list[EventBatch]) -> EventBatch:
    batch = EventBatch.join(batches)
    if (ratings := batch.ratings) and isinstance(ratings.user, list):  # two files have ratings
        ratings.user, ratings.item = (encode_ids([pa.array(ids, pa.string())]) for ids in (ratings.user, ratings.item))
        _sort_by_timestamp(batch)
    return batch


def iter_file_parts(
    path: Path, context: ReadContext, chunks_per_part: int | None
) -> Iterable[tuple[EventBatch, LineNumbers]]:
    """Return the valid events of one file and the line number of each, in one part if `chunks_per_part` is None."""
    report = context.report
    if path.suffix.lower() in _PARQUET_SUFFIXES:
        return iter_parquet_parts(context, chunks_per_part)
    chunks = read_chunks(path, context.settings.encoding)
    blank_line_count = 0
    for first_chunk in chunks:
        if head := first_chunk.lstrip()[:1000]:
            break
        blank_line_count += first_chunk.count("\n")
    else:
        return [(EventBatch(), np.empty(0, np.int64))]
    chunks = chain(["\n" * blank_line_count + first_chunk], chunks)
    if "\0" in head[:20]:
        raise ThawrecError(
            f"{report.path} is not UTF-8 text. Export it as CSV, name its encoding (as in --encoding utf-16), "
            f"or end its name in the suffix of its format: {', '.join([*DECOMPRESSORS, _PARQUET_SUFFIXES[0]])}"
        )
    if re.match(r"\[\s*(\{|\]?\s*$)|\{\s*\n", head):
        report.file_format = "JSON"
        return iter_json_parts(split_json_values(chunks, report), context, chunks_per_part)
    if re.search(r'^\s*\{\s*"', head, re.MULTILINE) and not re.match(r"(?!#|//)[^{\n]*[,;\t]", head):
        report.file_format = "JSON Lines"
        return iter_json_parts(split_json_lines(split_blocks(chunks)), context, chunks_per_part)
    return iter_csv_parts(split_blocks(chunks), context, chunks_per_part)


def get_timestamps_and_deletions(batch: EventBatch) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Return the timestamp of each event in `batch`, and whether it is a deletion."""
    profiles, timed_columns = [*batch.users, *batch.items], batch.get_timed_columns().values()
    timestamps = [np.array([event.ts for event in profiles], np.int64), *(columns.ts for columns in timed_columns)]
    deletions = [np.array([event.fields is None for event in profiles], bool)]
    deletions += [getattr(columns, "deleted", np.zeros(len(columns), bool)) for columns in timed_columns]
    return np.concatenate(timestamps), np.concatenate(deletions)


def _describe_interactions(batch: EventBatch, row_count: int, report: LoadReport) -> None:
    """Add the row count of each type to `report`, so that a type column that was not recognized is noticed."""
    counts = {}
    if interactions := batch.interactions:
        if not isinstance(types := interactions.type, DictionaryIdColumn):
            types = interactions.type = encode_texts(types)
        counts = dict(zip(types.names, np.bincount(types.codes, minlength=len(types.names)).tolist(), strict=True))
    labels = [f"{count:,} {name}" for name, count in Counter(counts).most_common() if count]
    if batch.ratings:
        labels.append(f"{len(batch.ratings):,} read as ratings")
    if ignored_count := row_count - len(batch):
        labels.append(f"{ignored_count:,} ignored")
    if labels:
        report.notes.append(f"types: {', '.join(labels)}")
    if "rating" in report.sources and not batch.ratings:
        report.notes.append(f"{report.sources['rating']} is not used, since no row has the type 'rate'")


def _finish_profiles(events: list[ProfileEvent], line_numbers: LineNumbers, context: ReadContext) -> list[ProfileEvent]:
    report = context.report
    context.attribute_filter.remove_identifying(events, report)
    # `sources` omits a JSON key that has its documented name. Such events replace each other, as on a topic.
    for name in report.sources.keys() & report.spec.fields.keys():
        if report.spec.fields[name].type is CATEGORIES:
            events = list(merge_category_rows(events, name, line_numbers, report))
    return events


def _check_rejected_fraction(report: LoadReport, max_fraction: float) -> None:
    row_count = report.accepted_count + report.rejected_count
    if not row_count:
        report.notes.append("WARNING: the file holds no rows")
    # A small file may have a few invalid rows, unless they are half of it.
    if report.rejected_count > max(
        max_fraction * row_count, min(max_fraction * _SMALL_FILE_ROW_COUNT, (row_count - 1) / 2)
    ):
        errors = "".join(f"\n  {error}" for error in report.format_errors())
        sources = "".join(f", {name} from {source!r}" for name, source in report.sources.items())
        if report.event_type == "ratings" and not report.accepted_count:
            errors += f"\n{INTERACTIONS_HINT}"
        raise ThawrecError(
            f"{report.path}: {report.accepted_count:,} accepted and {report.rejected_count:,} rejected, "
            f"which is more than --max-rejected {max_fraction:g} allows ({report.file_format}{sources}){errors}"
        )


def _check_ids(
    batches: dict[EventType, EventBatch], reports: dict[EventType, LoadReport], *, is_increment: bool
) -> None:
    ids = {}
    for event_type, report in reports.items():
        for name in report.spec.key_fields:
            ids[event_type, name] = get_distinct_ids(batches[event_type], report, name)
            check_rounded_ids(ids[event_type, name], name, report)
    for name, *event_types, must_overlap in _ID_REFERENCES:
        if reports.keys() >= set(event_types):
            files = tuple((reports[event_type], ids[event_type, name]) for event_type in event_types)
            check_matching_ids(name, files, must_overlap=must_overlap and not is_increment)


def _sort_by_timestamp(batch: EventBatch) -> None:
    batch.ratings = batch.ratings or None
    for name, columns in batch.get_timed_columns().items():
        if np.any(columns.ts[1:] < columns.ts[:-1]):
            setattr(batch, name, columns.take(_argsort_stable(columns.ts)))


def _argsort_stable(ts: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the stable sort order. If a timestamp and a row index fit in one integer, sorting those is faster."""
    keys = ts - ts.min()
    if not np.any(keys % 1000):
        keys //= 1000
    index_bits = len(ts).bit_length()
    if int(keys.max()).bit_length() + index_bits > 63:
        return np.argsort(ts, kind="stable")
    keys <<= index_bits
    keys |= np.arange(len(ts))
    keys.sort()
    return keys & ((1 << index_bits) - 1)
