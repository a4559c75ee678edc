"""Formats Unix timestamps for display."""

import time

_UNIT_SECONDS = ("days", 86_400), ("hours", 3600), ("minutes", 60)


def format_age(timestamp_seconds: float) -> str:
    """Return the time since `timestamp_seconds` in the largest unit that it spans twice, such as "3 hours ago"."""
    age_seconds = max(time.time() - timestamp_seconds, 0)
    for unit, unit_seconds in _UNIT_SECONDS:
        if age_seconds >= 2 * unit_seconds:
            return f"{age_seconds / unit_seconds:,.0f} {unit} ago"
    return f"{age_seconds:,.0f} s ago"


def format_timestamp(timestamp_seconds: float) -> str:
    """Return `timestamp_seconds` as a local date and time, or "undated" if it is 0."""
    return time.strftime("%F %T", time.localtime(timestamp_seconds)) if timestamp_seconds else "undated"
