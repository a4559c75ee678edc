"""Shares the engine between the processing loop and the threads that answer queries."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from time import monotonic

_QUERY_TIMEOUT_SECONDS = 0.5


class EngineLock:
    """A fair lock. The loop holds it from construction, and releases it only while it waits for events.

    A query therefore needs no wakeup of an idle loop. A busy loop gets at least as much time as the queries.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._turnstile = Lock()  # held by the next owner, so that the current one cannot reacquire `_lock` before it
        self._lock.acquire()
        self._reserved_until = 0.0
        self._query_seconds = 0.0

    @contextmanager
    def acquire_for_queries(self) -> Iterator[None]:
        """Hold the lock during the block. Raise `TimeoutError` if the loop is stalled or has ended."""
        self._acquire(_QUERY_TIMEOUT_SECONDS)
        started_at = monotonic()
        try:
            yield
        finally:
            self._query_seconds += monotonic() - started_at
            self._lock.release()

    @contextmanager
    def release_to_queries(self, *, has_work: bool) -> Iterator[None]:
        """Let queries run during the block, unless the loop `has_work` and has had less time than the last queries."""
        if has_work and monotonic() < self._reserved_until:
            yield
            return
        self._query_seconds = 0.0
        self._lock.release()
        try:
            yield
        finally:
            self._acquire()
            self._reserved_until = monotonic() + self._query_seconds

    def _acquire(self, timeout_seconds: float = -1) -> None:
        with self._turnstile:
            if not self._lock.acquire(timeout=timeout_seconds):
                raise TimeoutError
