"""Merging of files that have one row per category or interest, as exported from a join table."""

from collections.abc import Sequence
from typing import Any

from ..events.batch import ProfileEvent
from ..events.limits import MAX_CATEGORIES
from ..events.validation import ValidationFailure
from .load_report import LineNumbers, LoadReport


def merge_category_rows(
    events: Sequence[ProfileEvent], field_name: str, line_numbers: LineNumbers, report: LoadReport
) -> Sequence[ProfileEvent]:
    """Merge the `events` that have the same id and timestamp, and do not conflict in any field but `field_name`.

    If any event has several paths in `field_name`, then rows are complete profiles, and `events` is returned as it is.
    A row that would exceed `MAX_CATEGORIES` is rejected.
    """
    if any(len(event.fields.get(field_name, ())) > 1 for event in events if event.fields):
        return events
    too_many = ValidationFailure("too_large", f"{field_name}: its id already has {MAX_CATEGORIES} of them")
    merged_events, merged_count = [], 0
    profiles: dict[tuple[str, int], dict[str, Any]] = {}
    for event, line_number in zip(events, line_numbers.tolist(), strict=True):
        fields, profile = event.fields, profiles.get((event.id, event.ts))
        if fields is None or profile is None or _has_conflict(profile, fields, field_name):
            merged_events.append(event)
            if fields is not None:
                profiles[event.id, event.ts] = fields
            continue
        paths = profile.get(field_name, [])
        paths = paths + [path for path in fields.get(field_name, ()) if path not in paths]
        if len(paths) > MAX_CATEGORIES:
            report.reject_lines(too_many, [line_number])
            report.accepted_count -= 1
            continue
        profile |= fields | ({field_name: paths} if paths else {})
        merged_count += 1
    if merged_count:
        report.notes.append(f"{merged_count:,} rows added their {field_name} to an earlier row with the same id")
    return merged_events


def _has_conflict(profile: dict[str, Any], fields: dict[str, Any], ignored_name: str) -> bool:
    return any(profile.get(name, value) != value for name, value in fields.items() if name != ignored_name)
