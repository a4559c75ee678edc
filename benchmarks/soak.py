"""Memory and Redis keys over time, under a constant load."""

import time
from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from thawrec.stream.settings import EventType

from .harness import workloads
from .harness.consumer_process import ConsumerProcess
from .harness.context import BenchmarkContext

_TICK_SECONDS = 0.1
_UPDATES_PER_SECOND, _VISITOR_EVENTS_PER_SECOND = 500, 1000
_MAX_MEMORY_GROWTH = 1.05
_RETENTION_FRACTION = 1 / 10
"""The retention period, as a fraction of the duration. The stored data is at its full size from the second quarter."""
_INTERACTIONS_PER_VISITOR, _VISITORS_PER_ITEM, _VISITORS_PER_LOGIN = 5, 5, 10
_ITEM_WINDOW_SIZE = 300
"""A visitor chooses among this many of the newest items."""

type _Load = Iterator[tuple[EventType, str]]


def run_updates(context: BenchmarkContext) -> None:
    dataset = workloads.generate_dataset(context, workloads.SMALL_SIZE)
    workloads.send_packed(context, dataset.to_event_batch())
    load: _Load = (("ratings", event) for event in workloads.generate_rating_updates(dataset.ratings))
    with ConsumerProcess(context) as consumer:
        note = workloads.describe_dataset(dataset)
        _measure_growth(context, consumer, load, _UPDATES_PER_SECOND, max_key_growth=1.01, note=note)


def run_retention(context: BenchmarkContext) -> None:
    workloads.ensure_topics(context)
    retention_minutes = _RETENTION_FRACTION * context.soak_minutes
    with ConsumerProcess(context, flags=("--retention-days", retention_minutes / (24 * 60))) as consumer:
        # Keys expire in steps, so their peak varies with the timing of the compactions.
        note = f"a retention of {60 * retention_minutes:g} s"
        _measure_growth(
            context, consumer, _generate_visits(), _VISITOR_EVENTS_PER_SECOND, max_key_growth=1.1, note=note
        )


def _generate_visits() -> _Load:
    """Yield the events of ever-new visitors, some of whom sign up. Without `ts`, the record's timestamp applies."""
    rng = np.random.default_rng(0)
    for visitor in count():
        items = visitor // _VISITORS_PER_ITEM + rng.integers(_ITEM_WINDOW_SIZE, size=_INTERACTIONS_PER_VISITOR)
        types = rng.choice(["impression", "view", "click", "purchase"], len(items), p=[0.3, 0.4, 0.25, 0.05])
        for item, type_name in zip(items.tolist(), types.tolist(), strict=True):
            yield "interactions", f'{{"user":"v{visitor}","item":"i{item}","type":"{type_name}"}}'
        if visitor % _VISITORS_PER_LOGIN == 0:
            yield "users", f'{{"user":"u{visitor}","alias":"v{visitor}","attributes":{{"region":"r{visitor % 7}"}}}}'


def _measure_growth(
    context: BenchmarkContext,
    consumer: ConsumerProcess,
    load: _Load,
    events_per_second: int,
    max_key_growth: float,
    note: str,
) -> None:
    """Send `load` for `context.soak_minutes`, and compare the peaks of the last quarter with those of the second."""
    producer, topics = workloads.create_load_producer(context), workloads.ensure_topics(context)
    before, client = consumer.wait_until_settled(), consumer.reader.get_client()
    peak_megabytes, peak_key_counts = [0.0] * 4, [0] * 4
    tick_count, started_at = int(60 * context.soak_minutes / _TICK_SECONDS), time.monotonic()
    for tick in range(tick_count):
        time.sleep(max(started_at + tick * _TICK_SECONDS - time.monotonic(), 0))
        for event_type, event in islice(load, int(events_per_second * _TICK_SECONDS)):
            producer.produce(topics[event_type], event)
        producer.flush()
        if status := consumer.poll_status():
            quarter = 4 * tick // tick_count
            peak_megabytes[quarter] = max(peak_megabytes[quarter], status["rss_bytes"] / 1e6)
            peak_key_counts[quarter] = max(peak_key_counts[quarter], client.dbsize())
    after = consumer.statuses[-1]
    note = (
        f"{context.soak_minutes:g} minutes, {after['events'] - before['events']:,} events, "
        f"{after['rebuilds'] - before['rebuilds']} rebuilds, final lag {after['lag']:,}; {note}"
    )
    for name, unit, peaks, max_growth in (
        ("memory", "MB", peak_megabytes, _MAX_MEMORY_GROWTH),
        ("Redis keys", "keys", peak_key_counts, max_key_growth),
    ):
        context.report_comparison(
            f"peak {name} in the last quarter",
            peaks[3],
            unit,
            "second quarter",
            peaks[1],
            max_ratio=max_growth,
            note=f"{note}; by quarter: {' / '.join(f'{peak:,.0f}' for peak in peaks)} {unit}",
        )
