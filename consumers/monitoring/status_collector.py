"""Collects the status fields that do not depend on Kafka or Redis."""

from collections import deque
from time import monotonic, time

import numpy as np

from ..core import ServiceCore
from . import problems
from .memory_monitor import MemoryMonitor
from .status import ReplicaStatus, ServiceState

_RATE_SAMPLE_COUNT = 4


class StatusCollector:
    def __init__(self, core: ServiceCore, replica_id: str) -> None:
        self._core, self._replica_id = core, replica_id
        self._memory_monitor = MemoryMonitor(has_retention=core.engine.watermark is not None)
        self._event_count_samples = deque([(monotonic(), core.engine.counters.event_count)], maxlen=_RATE_SAMPLE_COUNT)

    def get_status(self, state: ServiceState, assignment: tuple[int, int] | None) -> ReplicaStatus:
        """Return the current status, with no lag and no dead letters. The event rate spans the last few calls."""
        engine, jobs, statistics = self._core.engine, self._core.jobs, self._core.publisher.statistics
        store, model, counters = engine.store, engine.model, engine.counters
        samples = statistics.freshness_samples
        p50_seconds, p99_seconds = np.quantile(samples, [0.5, 0.99]).round(4).tolist() if samples else (None, None)
        status = ReplicaStatus(
            replica_id=self._replica_id,
            assignment=assignment,
            state=state,
            reported_at=time(),
            problems={kind.value: error for kind, error in jobs.errors.items()},
            strategy=engine.settings.strategy,
            scale=model.scale,
            rating_count=len(store.feedback.explicit_ratings),
            interaction_count=len(store.feedback.interactions),
            link_count=len(store.links),
            user_count=store.users.active_count,
            item_count=int(np.count_nonzero(model.item_statistics.is_available)),
            event_count=counters.event_count,
            events_per_second=self._measure_event_rate(counters.event_count),
            backfilled_count=counters.backfilled_count,
            rejected_count=sum(counters.rejected_count_by_code.values()),
            rejected_count_by_code=counters.rejected_count_by_code,
            failed_dead_letter_count=0,
            lag_records=0,
            rebuild_count=counters.rebuild_count,
            diff=model.clustering.drift.diff,
            diff_threshold=model.clustering.threshold,
            diff_at_rebuild=model.clustering.drift.diff_at_rebuild,
            rmse=engine.monitor.rmse,
            mae=engine.monitor.mae,
            pending_list_count=self._core.pending_list_count + self._core.catalog_publisher.pending_count,
            ranked_list_count=statistics.ranked_count,
            written_list_count=statistics.written_count,
            publishing_seconds=round(statistics.busy_seconds, 3),
            freshness_p50_seconds=p50_seconds,
            freshness_p99_seconds=p99_seconds,
            job_seconds_by_kind={kind.value: round(seconds, 3) for kind, seconds in jobs.duration_seconds.items()},
        )
        status.stored_event_count = status.rating_count + status.interaction_count + status.link_count
        self._core.quality_monitor.update_status(status)
        if self._core.owned_users:
            self._core.owned_users.update_status(status)
        if watermark := engine.watermark:
            status.watermark_at = watermark.timestamp_ms / 1000 or None
            status.late_event_count = watermark.late_event_count
        if forecast := self._memory_monitor.forecast_peak(is_job_running=jobs.is_busy):
            status.memory_peak_fraction = round(forecast.peak_fraction, 3)
            if message := self._memory_monitor.format_problem(forecast):
                status.problems[problems.MEMORY] = message
        return status

    def _measure_event_rate(self, event_count: int) -> float:
        self._event_count_samples.append((now := monotonic(), event_count))
        oldest_sampled_at, oldest_event_count = self._event_count_samples[0]
        return round((event_count - oldest_event_count) / max(now - oldest_sampled_at, 1e-3), 1)
