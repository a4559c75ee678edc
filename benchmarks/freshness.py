"""Latency from a cold user's event to their new list in Redis, under load, with default rebuilds and checkpoints."""

import subprocess
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from thawrec.stream.redis.key_schema import KeySchema

from .harness import workloads
from .harness.commands import ROOT, build_baseline_command
from .harness.consumer_process import ConsumerProcess
from .harness.context import BenchmarkContext
from .harness.latency_probe import RATINGS_PER_SECOND, measure_latencies_ms


def run(context: BenchmarkContext) -> None:
    duration_seconds = 6 if context.is_quick else 60
    dataset = workloads.generate_dataset(context, workloads.DEFAULT_SIZE)
    ratings, batch = dataset.ratings, dataset.to_event_batch()
    load_rows = np.arange(len(ratings.ts))[-duration_seconds * RATINGS_PER_SECOND :]
    workloads.send_packed(context, replace(batch, ratings=batch.ratings.take(slice(load_rows[0]))))
    del batch
    echo_latencies_ms = _measure_echo_latencies_ms(
        replace(context, name=f"{context.name}-echo"), workloads.generate_rating_updates(ratings), duration_seconds / 4
    )
    load_events = workloads.encode_without_timestamps(ratings, load_rows, ratings.value[load_rows])
    with ConsumerProcess(context) as consumer:
        before = consumer.wait_until_settled()
        latencies_ms = measure_latencies_ms(context, load_events, duration_seconds, consumer.poll_status)
        statuses = [status for status in consumer.statuses if status["at"] >= before["at"]]
        # The first click switches the blend to its stages for interactions, so the clicks come last.
        click_latencies_ms = measure_latencies_ms(
            context,
            workloads.generate_rating_updates(ratings),
            duration_seconds,
            consumer.poll_status,
            sends_clicks=True,
        )
    after, checkpoint_count = statuses[-1], len({status["checkpoint_at"] for status in statuses}) - 1
    cpu_fraction = (after["cpu_seconds"] - before["cpu_seconds"]) / (after["at"] - before["at"])
    note = (
        f"{len(latencies_ms):,} events in {duration_seconds} s, with {after['rebuilds'] - before['rebuilds']} rebuilds "
        f"and {checkpoint_count} checkpoints; {workloads.describe_dataset(dataset)}; max {latencies_ms.max():.0f} ms; "
        f"longest loop stall since launch {1000 * after['longest_pause']:.0f} ms; CPU {cpu_fraction:.0%} of a core"
    )
    metric_name = f"event-to-list latency at {RATINGS_PER_SECOND:,} ratings/s"
    context.report_value(f"{metric_name}: p99", np.percentile(latencies_ms, 99), "ms", max_value=100, note=note)
    click_p50_ms, click_p99_ms = np.percentile(click_latencies_ms, [50, 99])
    click_note = f"under the same load; p50 {click_p50_ms:.0f} ms; max {click_latencies_ms.max():.0f} ms"
    context.report_value("click-to-list latency: p99", click_p99_ms, "ms", max_value=100, note=click_note)
    for percentile in 50, 99:
        latency_ms, echo_ms = np.percentile(latencies_ms, percentile), np.percentile(echo_latencies_ms, percentile)
        context.report_comparison(f"event-to-list latency: p{percentile}", latency_ms, "ms", "echo", echo_ms)


def _measure_echo_latencies_ms(
    context: BenchmarkContext, load_events: Iterator[str], duration_seconds: float
) -> np.ndarray:
    key_prefix, topics = KeySchema(context.name).user_prefix, workloads.ensure_topics(context).values()
    command = build_baseline_command("echo", context.kafka, context.redis_url, key_prefix, *topics)
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            return measure_latencies_ms(context, load_events, duration_seconds, lambda: None)
        finally:
            process.kill()
