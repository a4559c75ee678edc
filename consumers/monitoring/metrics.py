"""A replica's status as Prometheus metrics. They are built on each scrape, so they cost the processing loop nothing."""

from collections.abc import Iterator, Mapping
from time import monotonic

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ..quality.metrics import collect_quality_metrics
from .health import Health
from .status import Status

type _Sample = tuple[str, float | None, str]
"""A released metric name without its prefix, the value, and the help text. A value of None omits the metric."""


class MetricsCollector(Collector):
    def __init__(self, health: Health) -> None:
        self._health = health

    def collect(self) -> Iterator[Metric]:
        health, service = self._health, self._health.service
        yield GaugeMetricFamily("thawrec_healthy", "Whether /healthz passes", not health.check_health())
        yield GaugeMetricFamily("thawrec_ready", "Whether /readyz passes", not health.check_readiness())
        if not service:
            return
        status, heartbeat_age_seconds = service.status, monotonic() - service.last_heartbeat_at
        yield GaugeMetricFamily("thawrec_loop_age_seconds", "Time since the last loop iteration", heartbeat_age_seconds)
        for family, samples in (GaugeMetricFamily, _list_gauges(status)), (CounterMetricFamily, _list_counters(status)):
            for name, value, help_text in samples:
                if value is not None:
                    yield family(f"thawrec_{name}", help_text, value)
        yield _add_samples(
            CounterMetricFamily("thawrec_rejected_by_reason", "Rejected events, by reason", labels=["reason"]),
            status.rejected_count_by_code,
        )
        yield _add_samples(
            GaugeMetricFamily("thawrec_job_seconds", "Duration of the last job of each kind", labels=["job_kind"]),
            status.job_seconds_by_kind,
        )
        yield _add_samples(
            GaugeMetricFamily("thawrec_problem", "1 for each component that reports a problem", labels=["part"]),
            dict.fromkeys(status.problems, 1),
        )
        yield from collect_quality_metrics(status)


def _list_gauges(status: Status) -> list[_Sample]:
    return [
        ("ratings", status.rating_count, "Stored ratings"),
        ("interactions", status.interaction_count, "Stored interactions, as distinct (user, item, type) triples"),
        ("links", status.link_count, "Stored one-way links"),
        ("users", status.user_count, "Known users"),
        ("items", status.item_count, "Available items"),
        ("lag_records", status.lag_records, "Unread Kafka records"),
        ("pending_lists", status.pending_list_count, "Lists of this replica's users that are known to be stale"),
        ("diff", status.diff, "diff(t), the total absolute error of the model of the last rebuild"),
        ("diff_threshold", status.diff_threshold, "The diff(t) at which the clusters are rebuilt"),
        ("rmse", status.rmse, "Running root mean squared error of predicting each rating before it is applied"),
        ("mae", status.mae, "Running mean absolute error of the same predictions"),
        ("freshness_median_seconds", status.freshness_p50_seconds, "Recent median delay from an event to its list"),
        ("freshness_p99_seconds", status.freshness_p99_seconds, "The 99th percentile of the same delays"),
        ("kafka_up", status.is_kafka_up, "Whether Kafka is available"),
        ("redis_up", status.is_redis_up, "Whether Redis is available"),
        ("dead_letters_pending", status.pending_dead_letter_count, "Rejected events that are not yet written"),
        ("checkpoint_timestamp_seconds", status.checkpoint_saved_at, "When this process last wrote a checkpoint"),
        ("longest_pause_seconds", status.max_iteration_seconds, "The longest loop iteration since startup"),
        ("watermark_timestamp_seconds", status.watermark_at, "The event time before which events have expired"),
        ("memory_peak_ratio", status.memory_peak_fraction, "Expected memory use at a job's peak, over the limit"),
    ]


def _list_counters(status: Status) -> list[_Sample]:
    return [
        ("events", status.event_count, "Accepted events"),
        ("rejected", status.rejected_count, "Rejected events"),
        ("late_events", status.late_event_count, "Events that were dropped because they had expired on arrival"),
        ("rebuilds", status.rebuild_count, "Rebuilds of the clusters"),
        ("lists_ranked", status.ranked_list_count, "Ranked lists"),
        ("lists_written", status.written_list_count, "Lists that had changed and were written"),
        ("publishing_seconds", status.publishing_seconds, "Time spent ranking and writing"),
        ("title_evictions", status.title_eviction_count, "Times that the titles were found missing from Redis"),
        ("dead_letters_failed", status.failed_dead_letter_count, "Rejected events that could not be written"),
    ]


def _add_samples(family: CounterMetricFamily | GaugeMetricFamily, value_by_label: Mapping[str, float]) -> Metric:
    for label, value in value_by_label.items():
        family.add_metric([label], value)
    return family
