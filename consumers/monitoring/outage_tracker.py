"""Tracks Redis outages. Processing continues during one: a stale list costs only a queue entry."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from ...stream.errors import UnavailableError

logger = logging.getLogger(__name__)


class RedisOutageTracker:
    def __init__(self) -> None:
        self.error: str | None = None
        """The latest error of the current outage, or None if Redis is available."""
        self._started_at = 0.0

    @property
    def duration_seconds(self) -> float:
        """The duration of the current outage, or 0."""
        return monotonic() - self._started_at if self.error else 0

    @contextmanager
    def capture_errors(self) -> Iterator[None]:
        """Record and suppress an `UnavailableError` from the block. Only the first of an outage is logged."""
        try:
            yield
        except UnavailableError as error:
            if not self.error:
                logger.error("%s", error)
                self._started_at = monotonic()
            self.error = str(error)

    def record_success(self) -> None:
        if self.error:
            logger.info("Redis is available again")
        self.error = None
