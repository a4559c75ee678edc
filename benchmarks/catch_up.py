"""Catch-up throughput from Apache Kafka. Every implementation reads the same records, and is timed from its first poll.

A baseline is timed to completion. `consume` is observed through its status, so it is timed to the last status before
completion.
"""

import gc
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

from thawrec.stream.events.batch import EventBatch

from .baselines.kafka_consumer import create_consumer
from .baselines.reference_pipeline import ReferencePipeline
from .harness import workloads
from .harness.consumer_process import ConsumerProcess
from .harness.context import BenchmarkContext

_TRIAL_COUNT = 5
"""A packed catch-up takes only seconds, so a single trial is dominated by machine noise."""


class _Trial(NamedTuple):
    rate: float
    baseline_rate: float
    note: str

    @property
    def ratio(self) -> float:
        return self.rate / self.baseline_rate


def run_unpacked(context: BenchmarkContext) -> None:
    batch = workloads.generate_dataset(context, workloads.DEFAULT_SIZE).to_event_batch()
    workloads.send_individually(context, batch)
    baselines = [
        ("poll loop", *_measure_poll_rate(context, len(batch), lambda _, records: len(records)), 0.6),
        ("reference pipeline", *_measure_reference_rate(context, len(batch)), 2),
    ]
    rate, note = _measure_consume_rate(context, len(batch))
    for name, baseline_rate, cpu_note, min_ratio in baselines:
        context.report_comparison(
            "one event per record", rate, "events/s", name, baseline_rate, min_ratio=min_ratio, note=note + cpu_note
        )


def run_packed(context: BenchmarkContext) -> None:
    full_batch = workloads.generate_dataset(context, workloads.DEFAULT_SIZE.scale_by(2)).to_event_batch()
    batches = {"all event types": full_batch, "ratings and links only": replace(full_batch, users=[], items=[])}
    for name, batch in batches.items():
        trials = [_run_packed_trial(context, batch) for _ in range(_TRIAL_COUNT)]
        _report_median_trial(context, f"packed, {name}", trials, "reference pipeline", min_ratio=8)


def run_interactions(context: BenchmarkContext) -> None:
    """Compare interactions with the ratings of the same users and items, in alternating trials."""
    dataset = workloads.generate_dataset(context, workloads.DEFAULT_SIZE.scale_by(2))
    ratings = EventBatch(dataset.to_event_batch(profile_fraction=0).ratings)
    interactions = EventBatch(interactions=dataset.generate_interactions().take(slice(len(ratings))))
    trials = []
    for _ in range(_TRIAL_COUNT):
        (rate, note), (rating_rate, rating_note) = (
            _measure_consume_rate(_send_to_new_namespace(context, batch), len(batch))
            for batch in (interactions, ratings)
        )
        trials.append(_Trial(rate, rating_rate, f"{note}; ratings: {rating_note}"))
    _report_median_trial(context, "packed, interactions only", trials, "ratings only", min_ratio=1)


def _report_median_trial(
    context: BenchmarkContext, metric_name: str, trials: list[_Trial], baseline_name: str, min_ratio: float
) -> None:
    rate, baseline_rate, note = sorted(trials, key=lambda trial: trial.ratio)[len(trials) // 2]
    note = f"median of {', '.join(f'{trial.ratio:.1f}×' for trial in trials)}; {note}"
    context.report_comparison(
        metric_name, rate, "events/s", baseline_name, baseline_rate, min_ratio=min_ratio, note=note
    )


def _send_to_new_namespace(context: BenchmarkContext, batch: EventBatch) -> BenchmarkContext:
    directory = Path(mkdtemp(dir=context.directory))
    context = replace(context, name=f"{context.name}-{directory.name}", directory=directory)
    workloads.send_packed(context, batch)
    return context


def _run_packed_trial(context: BenchmarkContext, batch: EventBatch) -> _Trial:
    context = _send_to_new_namespace(context, batch)
    rate, note = _measure_consume_rate(context, len(batch))
    baseline_rate, cpu_note = _measure_reference_rate(context, len(batch))
    return _Trial(rate, baseline_rate, note + cpu_note)


def _measure_consume_rate(context: BenchmarkContext, event_count: int) -> tuple[float, str]:
    with ConsumerProcess(context) as consumer:
        first, last = consumer.wait_for_catch_up(event_count)
    timed_count = last["events"] - first["events"]
    qualifier = " (a lower bound on the rate)" if last["events"] >= event_count else ""
    note = (
        f"{event_count:,} events, {timed_count / event_count:.0%} of them timed{qualifier}; "
        f"startup excluded (thawrec's took {first['at'] - consumer.launched_at:.1f} s); "
        f"CPU per event: {1e6 * (last['cpu_seconds'] - first['cpu_seconds']) / timed_count:.2f} µs"
    )
    return timed_count / (last["at"] - first["at"]), note


def _measure_reference_rate(context: BenchmarkContext, event_count: int) -> tuple[float, str]:
    handlers = ReferencePipeline().handlers

    def process_records(event_type: str, records: list) -> int:
        lines, handler = [line for record in records for line in record.value.splitlines()], handlers[event_type]
        for line in lines:
            handler(line)
        return len(lines)

    return _measure_poll_rate(context, event_count, process_records)


def _measure_poll_rate(
    context: BenchmarkContext, event_count: int, process_records: Callable[[str, list], int]
) -> tuple[float, str]:
    event_types = {topic: event_type for event_type, topic in workloads.ensure_topics(context).items()}
    consumer = create_consumer(context.kafka, event_types)
    gc.freeze()  # exclude the benchmark's own objects from the baseline's garbage collections
    gc.set_threshold(100_000)  # the same threshold as thawrec's
    processed_count, started_at, cpu_before = 0, None, time.process_time()
    while processed_count < event_count:
        for partition, records in consumer.poll(timeout_ms=1000).items():
            started_at = started_at or time.perf_counter()
            processed_count += process_records(event_types[partition.topic], records)
    rate = event_count / (time.perf_counter() - started_at)
    cpu_note = f" against {1e6 * (time.process_time() - cpu_before) / event_count:.2f} µs"
    consumer.close()
    return rate, cpu_note
