"""Logs rejected events, so that a wrong --scale or --map, which rejects nearly everything, is noticed."""

import logging
from time import monotonic

from ...stream.events.batch import RejectedEvent
from ..processing.counters import Counters

logger = logging.getLogger(__name__)

_WARNING_INTERVAL_SECONDS = 60


class RejectionLogger:
    def __init__(self, counters: Counters) -> None:
        self._counters = counters
        self._next_warning_at_by_code: dict[str, float] = {}

    def log_rejected_events(self, events: list[RejectedEvent]) -> None:
        """Log one of `events` for each reason code, at most once per `_WARNING_INTERVAL_SECONDS`."""
        for code, event in {event.code: event for event in events}.items():
            if monotonic() >= self._next_warning_at_by_code.get(code, 0):
                self._next_warning_at_by_code[code] = monotonic() + _WARNING_INTERVAL_SECONDS
                logger.warning(
                    "%d rejected as %s so far; %s: %s. See 'thawrec dead-letters'",
                    self._counters.rejected_count_by_code[code],
                    code,
                    "{topic} partition {partition} offset {offset}".format_map(event.source_location),
                    event.reason,
                )
