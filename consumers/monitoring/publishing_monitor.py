"""Detects the conditions under which lists or titles are missing or outdated although Redis is reachable."""

from collections.abc import Sequence
from time import monotonic

from ...stream.redis.writer import RedisWriter
from ..core import ServiceCore
from ..publishing.reconciler import KeyReconciler
from . import problems

_MIN_BACKLOG_TIMEOUT_SECONDS = 30
_BACKLOG_TIMEOUT_FACTOR = 4
"""The backlog may last for this multiple of the ranking time of a full refresh, which shares the loop with events."""


class PublishingMonitor:
    def __init__(self, core: ServiceCore, writer: RedisWriter, reconcilers: Sequence[KeyReconciler]) -> None:
        self._core, self._writer, self._reconcilers = core, writer, reconcilers
        self._drained_at = monotonic()

    def restart_backlog_timer(self) -> None:
        """Call it when the backlog is empty, and when a rebalance replaces it."""
        self._drained_at = monotonic()

    def get_problems(self, replica_count: int) -> dict[str, str]:
        """Return a message for each current problem, by label. `replica_count` replicas share the users."""
        messages = {
            problems.REDIS_MEMORY: self._check_memory(),
            problems.LIST_BACKLOG: self._check_backlog(replica_count),
            problems.EVICTED_TITLES: self._check_titles(),
            problems.FOREIGN_KEYS: self._check_foreign_keys(),
        }
        return {label: message for label, message in messages.items() if message}

    def _check_memory(self) -> str | None:
        remedy = "raise maxmemory, lower --top-k or use --publish cold"
        if self._writer.is_out_of_memory or self._core.backlog.deferred_count:
            return f"Redis is at maxmemory, and rejects new lists and titles; {remedy}"
        if (
            monotonic() - max(reconciler.evicted_at for reconciler in self._reconcilers)
            < problems.EVICTION_REPORT_SECONDS
        ):
            return f"Redis is at maxmemory, and evicts lists; {remedy}"
        return None

    def _check_backlog(self, replica_count: int) -> str | None:
        core, backlog_seconds = self._core, monotonic() - self._drained_at
        refresh_seconds = core.publisher.statistics.seconds_per_list * len(core.engine.store.users) / replica_count
        timeout_seconds = max(_MIN_BACKLOG_TIMEOUT_SECONDS, _BACKLOG_TIMEOUT_FACTOR * refresh_seconds)
        if not core.pending_list_count or backlog_seconds < timeout_seconds:
            return None
        return (
            f"{core.pending_list_count:,} lists are stale, and the backlog has lasted for {backlog_seconds:.0f} s; "
            "Redis rejects the writes, or ranking needs another replica"
        )

    def _check_titles(self) -> str | None:
        if monotonic() - self._core.title_publisher.evicted_at < problems.EVICTION_REPORT_SECONDS:
            return f"{self._writer.keys.titles} was evicted or deleted, and is written again; check maxmemory"
        return None

    def _check_foreign_keys(self) -> str | None:
        key_sets = [self._writer.foreign_keys, *(reconciler.blocked_keys for reconciler in self._reconcilers)]
        if not (key_count := sum(map(len, key_sets))):
            return None
        example_key = min(next(filter(None, key_sets)))
        return (
            f"{key_count:,} of this service's keys, such as {example_key}, contain another application's data "
            "and are not written; use another --key-prefix"
        )
