"""Interprets a status for `thawrec status` and the dashboard. It imports no numerical library."""

from .status import Status

MAX_STATUS_AGE_SECONDS = 5
"""A running service writes its status every second, so an older status is stale."""
_MAX_REJECTED_FRACTION = 0.1
"""Of all events. A higher fraction suggests a wrong setting."""
_MAX_LAG_RECORDS = 10_000
"""The threshold of the lag rule in deploy/alerts.yml."""


def list_warnings(status: Status) -> list[str]:
    """Return a message for each sign in `status` that the lists are incomplete or out of date."""
    warnings = [f"Problem with {component}: {message}" for component, message in status.problems.items()]
    rejected_fraction = status.rejected_count / max(status.rejected_count + status.event_count, 1)
    if rejected_fraction > _MAX_REJECTED_FRACTION:
        warnings.append(
            f"{rejected_fraction:.1%} of all events were rejected. "
            "If --scale, --map or --interaction-type is wrong, restart with the correct flags "
            "and run 'thawrec repair'."
        )
    if status.lag_records > _MAX_LAG_RECORDS:
        warnings.append(f"The lag is {status.lag_records:,} records, so the lists do not reflect recent events.")
    return warnings
