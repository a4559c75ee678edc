"""Throughput from a CSV of ratings to Kafka. Both implementations are timed from launch to exit."""

from dataclasses import replace

from .baselines.kafka_consumer import create_consumer
from .harness import workloads
from .harness.commands import build_baseline_command, build_thawrec_command, time_command
from .harness.context import BenchmarkContext


def run(context: BenchmarkContext) -> None:
    dataset = workloads.generate_dataset(context, workloads.DEFAULT_SIZE)
    csv_path = workloads.write_ratings_csv(dataset, context.directory / "ratings.csv")
    rating_count = len(dataset.ratings.ts)
    topic = workloads.ensure_topics(context)["ratings"]
    baseline_topic = workloads.ensure_topics(replace(context, name="produce-baseline"))["ratings"]
    seconds = time_command(
        build_thawrec_command("produce", "--ratings", csv_path, "--kafka", context.kafka, "--namespace", context.name)
    )
    baseline_seconds = time_command(
        build_baseline_command("per_event_producer", csv_path, context.kafka, baseline_topic)
    )
    for name in topic, baseline_topic:
        if (event_count := _count_events(context, name)) != rating_count:
            raise RuntimeError(f"topic {name} has {event_count} events, expected {rating_count}")
    rate, baseline_rate = rating_count / seconds, rating_count / baseline_seconds
    note = f"{rating_count:,} ratings; {seconds:.1f} s against {baseline_seconds:.1f} s, startup included"
    context.report_comparison(
        "`produce` from a CSV", rate, "events/s", "one send per event", baseline_rate, min_ratio=8, note=note
    )


def _count_events(context: BenchmarkContext, topic: str) -> int:
    consumer, event_count = create_consumer(context.kafka, [topic]), 0
    ((partition, end_offset),) = consumer.end_offsets(list(consumer.assignment())).items()
    while consumer.position(partition) < end_offset:
        records = consumer.poll(timeout_ms=1000).get(partition, ())
        event_count += sum(len(record.value.splitlines()) for record in records)
    consumer.close()
    return event_count
