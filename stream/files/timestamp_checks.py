"""Plausibility checks on the timestamps of a file."""

import numpy as np
from numpy.typing import NDArray

from ..errors import ThawrecError
from ..events.batch import MISSING_TIMESTAMP
from ..events.event_types import normalize_name
from ..events.field_mapping import NO_SOURCE
from ..events.timestamps import MILLISECONDS_FROM
from ..events.validation import BoolArray
from .load_report import LoadReport

_SPREADSHEET_DAY_RANGE_MS = 25_569_000, 73_051_000  # the day numbers of 1970 to 2099, misread as seconds
_EXPLICIT_NAMES = "ts", "timestamp"  # under these names, small numbers are taken as a logical clock


def check_timestamps(ts: NDArray[np.int64], is_deleted: BoolArray, report: LoadReport, *, is_mapped: bool) -> None:
    """Add the date range of the timestamps `ts`, and any warnings, to `report`.

    Args:
        ts: The timestamp of each event in milliseconds.
        is_deleted: Whether each event is a deletion.
        report: Names the source of the timestamps.
        is_mapped: Whether `--map` chose that source, which confirms that it holds timestamps.

    Raises:
        ThawrecError: The values are spreadsheet day numbers, or are too small to be times.
    """
    is_missing = ts == MISSING_TIMESTAMP
    if not is_missing.all():
        earliest, latest = int(ts[~is_missing].min()), int(ts.max())
        source, flag = report.sources.get("ts"), f"--map {report.event_type}.ts"
        if source and _SPREADSHEET_DAY_RANGE_MS[0] <= earliest and latest < _SPREADSHEET_DAY_RANGE_MS[1]:
            raise ThawrecError(
                f"{report.path}: times such as {earliest / 1000:g} in {source!r} look like a spreadsheet's day "
                f"numbers. Format that column as dates like 2020-10-05 and export it again, or give {flag}={NO_SOURCE} "
                "to ignore it"
            )
        if source and latest < MILLISECONDS_FROM and not is_mapped and normalize_name(source) not in _EXPLICIT_NAMES:
            raise ThawrecError(
                f"{report.path}: the timestamps in {source!r} are implausible: the latest, {latest / 1000:g}, is "
                f"{_format_date(latest)}. If the columns are shifted, as by a row index, name each one with "
                f"--map {report.event_type}.FIELD=COLUMN. Otherwise give {flag}={NO_SOURCE} to ignore the column, or "
                f"{flag}=COLUMN to confirm it"
            )
        undated = f", with {is_missing.sum():,} undated" if is_missing.any() else ""
        report.notes.append(f"dated {_format_date(earliest)} to {_format_date(latest)}{undated}")
    if not report.spec.profile_fields and (count := np.count_nonzero(is_missing & is_deleted)):
        report.notes.append(f"WARNING: undated deletions ({count:,}) undo a dated event only if `produce` sends them")


def _format_date(timestamp_ms: int) -> str:
    return str(np.datetime64(timestamp_ms, "ms").astype("datetime64[D]"))
