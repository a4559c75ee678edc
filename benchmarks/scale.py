"""A large deployment's lifecycle: catch-up, load, shutdown, restart, full refresh, removals, training, and load."""

from itertools import islice

import numpy as np

from thawrec.consumers.checkpointing.store import NEWEST_FILENAME

from .harness import results, workloads
from .harness.consumer_process import ConsumerProcess
from .harness.context import BenchmarkContext
from .harness.latency_probe import RATINGS_PER_SECOND, measure_latencies_ms
from .harness.timing import measure_seconds
from .removals import measure_removals

FULL_SIZE = workloads.DatasetSize(1_000_000, 100_000, 10_000_000, 10_000_000)
_MAX_COST_GROWTH = 1.5
"""The limit on the per-event cost at a larger size, relative to that at a smaller one."""
_EVENTS_PER_RECORD = 500


def run_full(context: BenchmarkContext) -> None:
    ScaleBenchmark(context, 1).run()


def run_tenth(context: BenchmarkContext) -> None:
    ScaleBenchmark(context, 0.1).run()


def run_triple(context: BenchmarkContext) -> None:
    ScaleBenchmark(context, 3).run()


class ScaleBenchmark:
    def __init__(self, context: BenchmarkContext, size_factor: float) -> None:
        self._context, self._size_factor = context, size_factor
        if context.is_quick:
            size_factor = max(size_factor, 0.5) / 10  # a smaller data set would be processed in a single poll
        self._dataset = workloads.generate_dataset(context, FULL_SIZE.scale_by(size_factor))
        batch = self._dataset.to_event_batch()
        self._event_count, self._load_events = len(batch), workloads.generate_rating_updates(self._dataset.ratings)
        workloads.send_packed(context, batch)

    def run(self) -> None:
        context = self._context
        with ConsumerProcess(context) as consumer:
            self._measure_catch_up(consumer)
            self._measure_freshness(consumer, "during the first full refresh", 15)
            self._report_resource_usage(consumer, "catch-up and load")
            added_bytes = consumer.peak_rss_bytes - consumer.statuses[0]["rss_bytes"]
            self._compare_with_full_size("peak memory per event, above startup", added_bytes / self._event_count, "B")
            context.report_value("shutdown, including the checkpoint", measure_seconds(consumer.stop), "s")
            context.report_value(
                "checkpoint size", (consumer.state_directory / NEWEST_FILENAME).stat().st_size / 1e9, "GB"
            )
        with ConsumerProcess(context) as consumer:
            self._measure_restart(consumer)
            measure_removals(context, consumer, self._dataset)
            consumer.wait_for_status(lambda status: "rebuild" in status["job_seconds"])
            self._trigger_training(consumer)
            self._measure_freshness(consumer, "with every list published", 60)
            self._report_resource_usage(consumer, "restart, full refresh, removals, training and load")

    def _measure_catch_up(self, consumer: ConsumerProcess) -> None:
        first, last = consumer.wait_for_catch_up(self._event_count)
        timed_count, cpu_seconds = last["events"] - first["events"], last["cpu_seconds"] - first["cpu_seconds"]
        note = f"{workloads.describe_dataset(self._dataset)}; {self._event_count:,} packed events; startup excluded"
        self._context.report_value("catch-up", timed_count / (last["at"] - first["at"]), "events/s", note=note)
        self._compare_with_full_size("CPU per event during catch-up", 1e6 * cpu_seconds / timed_count, "µs")
        serving = consumer.wait_for_status(lambda status: status["state"] == "serving")
        self._context.report_value("launch to serving, without a checkpoint", serving["at"] - consumer.launched_at, "s")

    def _measure_freshness(self, consumer: ConsumerProcess, phase: str, duration_seconds: float) -> None:
        duration_seconds = 3 if self._context.is_quick else duration_seconds
        latencies_ms = measure_latencies_ms(self._context, self._load_events, duration_seconds, consumer.poll_status)
        note = f"{duration_seconds} s at {RATINGS_PER_SECOND:,} ratings/s; p50 {np.median(latencies_ms):.0f} ms"
        self._context.report_value(f"freshness {phase}: p99", np.percentile(latencies_ms, 99), "ms", note=note)
        consumer.wait_for_status(lambda status: not status["lag"])

    def _measure_restart(self, consumer: ConsumerProcess) -> None:
        serving = consumer.wait_for_status(lambda status: status["state"] == "serving")
        note = f"first status after {consumer.statuses[0]['at'] - consumer.launched_at:.1f} s"
        self._report_value("launch to serving, with a checkpoint", serving["at"] - consumer.launched_at, "s", 10, note)
        settled = consumer.wait_until_settled()
        note = f"after the restart; {settled['lists_ranked']:,} lists ranked for {settled['users']:,} users"
        self._report_value("full refresh", settled["at"] - serving["at"], "s", 120, note)
        used_bytes = consumer.reader.get_client().info("memory")["used_memory"]
        self._context.report_value("Redis memory per user", used_bytes / settled["users"], "B")

    def _trigger_training(self, consumer: ConsumerProcess) -> None:
        """Send 2% more events and wait for a training run while every list is published, as in steady state."""
        before, record_count = consumer.statuses[-1], self._event_count // 50 // _EVENTS_PER_RECORD
        producer = workloads.create_load_producer(self._context)
        topic = workloads.ensure_topics(self._context)["ratings"]
        for _ in range(record_count):
            producer.produce(topic, "\n".join(islice(self._load_events, _EVENTS_PER_RECORD)))
        producer.flush()
        expected_count = before["events"] + record_count * _EVENTS_PER_RECORD
        consumer.wait_for_status(lambda status: status["events"] >= expected_count)
        if self._context.strategy == "blend":
            previous_seconds = before["job_seconds"].get("study")
            consumer.wait_for_status(lambda status: status["job_seconds"].get("study") != previous_seconds)

    def _report_resource_usage(self, consumer: ConsumerProcess, phase: str) -> None:
        self._report_value(f"peak memory: {phase}", consumer.peak_rss_bytes / 1e9, "GB", 3)
        self._report_value(f"longest loop stall: {phase}", 1000 * consumer.statuses[-1]["longest_pause"], "ms", 250)
        jobs = ("rebuild", "rebuild", 5), ("study", "training run", None), ("checkpoint", "checkpoint", None)
        for status_key, job_name, max_seconds in jobs:
            if longest_seconds := max(status["job_seconds"].get(status_key, 0) for status in consumer.statuses):
                self._report_value(f"longest {job_name}: {phase}", longest_seconds, "s", max_seconds)

    def _report_value(self, metric_name: str, value: float, unit: str, max_value: float | None, note: str = "") -> None:
        """`max_value` applies only up to the full size."""
        max_value = max_value if self._size_factor <= 1 else None
        self._context.report_value(metric_name, value, unit, max_value=max_value, note=note)

    def _compare_with_full_size(self, metric_name: str, value: float, unit: str) -> None:
        """Report a per-event cost, using the latest full-size run as its baseline if there is one."""
        context = self._context
        rows = results.read_latest_rows(context.results_path, context.is_quick, context.strategy)
        baselines = [row["value"] for row in rows if (row["benchmark"], row["metric"]) == ("scale", metric_name)]
        if self._size_factor == 1 or not baselines:
            context.report_value(metric_name, value, unit)
        elif self._size_factor > 1:
            context.report_comparison(metric_name, value, unit, "full size", baselines[0], max_ratio=_MAX_COST_GROWTH)
        else:
            min_ratio = round(1 / _MAX_COST_GROWTH, 2)
            context.report_comparison(metric_name, value, unit, "full size", baselines[0], min_ratio=min_ratio)
