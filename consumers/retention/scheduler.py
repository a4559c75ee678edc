"""Decides when to compact."""

from collections.abc import Callable

from ...models.state.expiry import ExpiryRule
from ..processing.engine import RecommenderEngine
from ..runtime.tuning import trim_heap
from ..scheduling.job_runner import Job, JobKind, JobRunner
from ..sharding.growth import GrowthMonitor
from .compaction import Compaction, Generation, Reindexing
from .watermark import Watermark

_STEP_FRACTION = 0.1
"""A busy stream is compacted when the watermark has advanced by this fraction of the retention period."""
_MAX_STEP_MS = 3_600_000
_IDLE_TIMEOUT_SECONDS = 3
_THROTTLE_SECONDS = 1
_BUSY_COOLDOWN_FACTOR, _IDLE_COOLDOWN_FACTOR = 3, 10
"""The next compaction waits for this multiple of the last one's duration, which leaves time for the other jobs."""


class CompactionScheduler:
    """Starts compactions of `engine` on `jobs`, and calls `on_compacted` after each one that changed the indices."""

    def __init__(self, engine: RecommenderEngine, jobs: JobRunner, on_compacted: Callable[[Reindexing], None]) -> None:
        self._engine, self._jobs, self._on_compacted = engine, jobs, on_compacted
        self._compacted_version: tuple[int, int] | None = None
        """The event count and the watermark of the last compaction that could expire profiles."""
        self._growth_monitor = GrowthMonitor(engine)

    def start_if_due(self, idle_seconds: float, *, is_caught_up: bool) -> None:
        """Call it between batches. `idle_seconds` is the time since the last one.

        While a shard is over its size limit, this waits for the running job, which throttles reading.
        """
        watermark, jobs, kind = self._engine.watermark, self._jobs, JobKind.COMPACTION
        if self._growth_monitor.is_over_limit:
            jobs.poll_completion(_THROTTLE_SECONDS)
        if not (watermark or self._engine.shard_policy) or not jobs.can_start(kind):
            return
        is_idle = is_caught_up and idle_seconds >= _IDLE_TIMEOUT_SECONDS
        if self._growth_monitor.is_pruning_due():
            cooldown_factor = 0
        elif watermark and _has_advanced(watermark):
            cooldown_factor = _BUSY_COOLDOWN_FACTOR
        elif is_idle and (self._has_changed(watermark) or self._growth_monitor.is_pruning_due(is_idle=True)):
            cooldown_factor = _IDLE_COOLDOWN_FACTOR
        else:
            return
        if jobs.get_seconds_since(kind) >= cooldown_factor * jobs.duration_seconds.get(kind, 0):
            self._start_compaction(watermark, is_caught_up)

    def _has_changed(self, watermark: Watermark | None) -> bool:
        timestamp_ms = watermark.timestamp_ms if watermark else 0
        return timestamp_ms > 0 and self._compacted_version != (self._engine.counters.event_count, timestamp_ms)

    def _start_compaction(self, watermark: Watermark | None, is_caught_up: bool) -> None:
        rule = watermark.get_expiry_rule(is_caught_up=is_caught_up) if watermark else ExpiryRule(0)
        compaction, version = Compaction(self._engine, rule), (self._engine.counters.event_count, rule.watermark_ms)
        row_count = self._growth_monitor.row_count

        def build_generation() -> Generation | None:
            trim_heap()
            return compaction.build_generation()

        def apply_generation(generation: Generation | None) -> None:
            if watermark:
                watermark.compacted_at_ms = rule.watermark_ms
            self._compacted_version = version if is_caught_up else None
            added_row_count = self._growth_monitor.row_count - row_count
            if reindexing := compaction.finish(generation):
                self._on_compacted(reindexing)
            self._growth_monitor.record_pruning(added_row_count)

        def cancel_compaction() -> None:
            compaction.finish(None)

        self._jobs.start(Job(JobKind.COMPACTION, build_generation, apply_generation, cancel_compaction))


def _has_advanced(watermark: Watermark) -> bool:
    step_ms = min(_STEP_FRACTION * watermark.policy.period_ms, _MAX_STEP_MS)
    return watermark.timestamp_ms > 0 and watermark.timestamp_ms - watermark.compacted_at_ms >= step_ms
