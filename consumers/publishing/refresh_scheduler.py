"""Starts full refreshes, because any user's events may outdate a list."""

from time import monotonic

from .invalidation import ListInvalidator
from .publisher import PublishStatistics

_COOLDOWN_FACTOR = 3
"""The time between full refreshes is at least this multiple of their duration."""


class RefreshScheduler:
    def __init__(self, invalidator: ListInvalidator, statistics: PublishStatistics) -> None:
        self._invalidator, self._statistics = invalidator, statistics
        self._last_running_at = 0.0

    def start_refresh_if_due(self, *, is_idle: bool) -> None:
        """Enqueue all lists if events have arrived since the last full refresh began, and its cooldown has elapsed."""
        invalidator, now = self._invalidator, monotonic()
        if invalidator.backlog.refresh_queue.is_full_refresh_running:
            self._last_running_at = now
            return
        refresh_seconds = self._statistics.seconds_per_list * len(invalidator.backlog.vocabulary)
        min_interval_seconds = 0 if is_idle else invalidator.list_type.refresh_interval_seconds
        cooldown_seconds = max(_COOLDOWN_FACTOR * refresh_seconds, min_interval_seconds)
        if invalidator.has_changes_since_full_refresh and now - self._last_running_at >= cooldown_seconds:
            invalidator.enqueue_all_lists()
            self._last_running_at = now
