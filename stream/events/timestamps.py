"""Event timestamps: epoch numbers in any unit, and dates whose text has only one reading.

An `epoch` is a time since 1970 whose unit follows from its magnitude. numpy is imported lazily to keep `--help` fast.
"""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime

lazy import numpy as np
lazy from numpy.typing import NDArray

from .limits import MAX_FUTURE_MS

MILLISECONDS_FROM = 1e11
"""The smallest epoch in milliseconds. It is in 1973, and would be in 5138 as seconds."""
MICROSECONDS_FROM = 6e14
"""The smallest epoch in microseconds, in 1989. It is above 9999-12-31 in milliseconds, a common sentinel value."""
NANOSECONDS_FROM = 6e17
MIN_PLAUSIBLE_TIMESTAMP_MS = 631_152_000_000
"""1990-01-01. A smaller value is more likely a duration, a year or a rating than the time of an event."""

TIMESTAMP_REQUIREMENT = (
    "should be an epoch time or an unambiguous date, such as 1601908200, 2020-10-05 or 2020-10-05T14:30:00Z"
)

_COMPACT_DATETIME_RANGE = 1.9e13, 2.1e13  # YYYYMMDDhhmmss; as milliseconds these would be after the year 2500
_COMPACT_DATE = re.compile(r"((?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])[0-3][0-9])((?:[01][0-9]|2[0-3])(?:[0-5][0-9]){1,2})?")
_EPOCH = re.compile(r"-?[0-9]+(\.[0-9]*)?|[1-9]\.[0-9]{9,}e\+?[0-9]{1,2}", re.IGNORECASE)
_MAX_TEXT_CHARS = 96
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, None)}
_WEEKDAY_OR_ZONE_NAME = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? |(?<=[0-9z]) ?(\[[\w/+-]+]|\([\w ]+\))$")
_TIME_OF_DAY = re.compile(
    r"(?:t|,? (?:at )?|:)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?P<second>:[0-9]{2}(?:[.,][0-9]+)?)?"
    r" ?(?P<period>[ap]m)? ?(?:z|utc|gmt)? ?(?:(?P<offset>[-+][0-9]{2}(?::?[0-9]{2})?)(?: utc)?)?"
)
_YEAR, _DAY, _MONTH_NAME = r"(?P<year>[0-9]{4})", r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?", r"(?P<month>[a-z]+)"
_DATE_PATTERNS = [
    re.compile(r"[-/., ]+".join(parts))
    for parts in (
        (_YEAR, r"(?P<month>[0-9]{1,2}|[a-z]+)", _DAY),
        (_DAY, _MONTH_NAME, _YEAR),
        (_MONTH_NAME, _DAY, _YEAR),
    )
]


class ZonelessEpoch(float):
    """The epoch of a date without a time zone. It is read as UTC, but may be a local time."""


def get_time_ms() -> int:
    """Return the current time in epoch milliseconds."""
    return time.time_ns() // 1_000_000


def parse_timestamp(text: str) -> float:
    """Return the epoch that `text` denotes. A date without a time zone is in UTC.

    Raises:
        ValueError: `text` is not a timestamp, or is ambiguous like `01/02/2024`. The message does not quote `text`.
    """
    if text[4:5] != "-":
        if match := _COMPACT_DATE.fullmatch(text):
            text = f"{match[1]}T{match[2] or '00'}"
        elif _EPOCH.fullmatch(text):
            return float(text)
    try:
        epoch = to_epoch(datetime.fromisoformat(text.removesuffix(" UTC")))
    except ValueError:
        try:
            epoch = to_epoch(datetime.fromisoformat(_to_iso_8601(text)))
        except ValueError:
            raise ValueError(TIMESTAMP_REQUIREMENT) from None
    return float(epoch) if text.upper().endswith(("UTC", "GMT", "Z")) else epoch


def _to_iso_8601(text: str) -> str:
    """Rewrite a date that starts with its year or names its month. Raise `ValueError` for any other text."""
    if len(text) > _MAX_TEXT_CHARS:
        raise ValueError
    text, iso_time = _WEEKDAY_OR_ZONE_NAME.sub("", " ".join(text.lower().split())), ""
    if match := _TIME_OF_DAY.search(text):
        hour = int(match["hour"])
        if match["period"]:
            hour = hour % 12 + (12 if match["period"] == "pm" else 0)
        iso_time = f"T{hour:02}:{match['minute']}{match['second'] or ''}{match['offset'] or ''}"
        text = f"{text[: match.start()]} {text[match.end() :]}".strip()
    for pattern in _DATE_PATTERNS:
        if match := pattern.fullmatch(text):
            month = _MONTHS.get(match["month"]) or int(match["month"])
            return f"{match['year']}-{month:02}-{int(match['day']):02}{iso_time}"
    raise ValueError


def to_epoch(timestamp: datetime) -> float:
    """Return epoch seconds, capped in the year 5138 so that they are not taken for another unit. Naive means UTC."""
    epoch = min((timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)).timestamp(), MILLISECONDS_FROM - 1)
    return epoch if timestamp.tzinfo else ZonelessEpoch(epoch)


def to_milliseconds(epochs: NDArray[np.float64]) -> NDArray[np.float64]:
    """Convert each epoch to whole milliseconds. NaN is preserved."""
    milliseconds = epochs * np.where(np.abs(epochs) < MILLISECONDS_FROM, 1000, 1)
    low, high = _COMPACT_DATETIME_RANGE
    if np.count_nonzero(epochs >= low):
        milliseconds /= np.select([epochs >= NANOSECONDS_FROM, epochs >= MICROSECONDS_FROM], [1e6, 1e3], 1)
        for row in np.flatnonzero((epochs >= low) & (epochs < high)):
            with suppress(ValueError):
                if _COMPACT_DATE.fullmatch(text := f"{epochs[row]:.0f}"):
                    milliseconds[row] = parse_timestamp(text) * 1000
    return np.rint(milliseconds)


def is_implausible(epochs: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Return a mask of the epochs that are before 1990 or more than `MAX_FUTURE_MS` ahead. NaN gives False."""
    milliseconds = to_milliseconds(epochs)
    return (milliseconds < MIN_PLAUSIBLE_TIMESTAMP_MS) | (milliseconds > get_time_ms() + MAX_FUTURE_MS)
