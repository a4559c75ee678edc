"""Latency until a user's erasure and an item's withdrawal are visible in Redis."""

import time
from collections import Counter

import numpy as np
import orjson

from thawrec.producers import Producer
from thawrec.producers.synthetic.dataset import SyntheticDataset

from .harness import workloads
from .harness.consumer_process import ConsumerProcess
from .harness.context import BenchmarkContext

_SAMPLE_SIZE = 2000


def run(context: BenchmarkContext) -> None:
    dataset = workloads.generate_dataset(context, workloads.SMALL_SIZE)
    workloads.send_packed(context, dataset.to_event_batch())
    with ConsumerProcess(context) as consumer:
        consumer.wait_until_settled()
        measure_removals(context, consumer, dataset)


def measure_removals(context: BenchmarkContext, consumer: ConsumerProcess, dataset: SyntheticDataset) -> None:
    """Report both latencies. `consumer` must have published every list."""
    with Producer(context.kafka, namespace=context.name) as producer:
        _measure_erasure(context, consumer, producer, dataset)
        _measure_withdrawal(context, consumer, producer, dataset)


def _measure_erasure(
    context: BenchmarkContext, consumer: ConsumerProcess, producer: Producer, dataset: SyntheticDataset
) -> None:
    rating_counts = np.bincount(dataset.ratings.user)
    user_id, reader = f"u{rating_counts.argmax()}", consumer.reader
    if reader.get(user_id)["fallback"]:
        raise RuntimeError(f"user {user_id} has no list to erase")
    started_at = time.perf_counter()
    producer.erase(user_id)
    while not reader.get(user_id)["fallback"]:
        consumer.poll_status()
        time.sleep(0.002)
    note = f"the most active of {dataset.user_count:,} users, with {rating_counts.max():,} ratings"
    context.report_value("erasure latency", time.perf_counter() - started_at, "s", note=note)


def _measure_withdrawal(
    context: BenchmarkContext, consumer: ConsumerProcess, producer: Producer, dataset: SyntheticDataset
) -> None:
    def read_lists(keys: list[str]) -> dict[str, list[str]]:
        payloads = zip(keys, consumer.reader.get_client().mget(keys), strict=True)
        return {key: orjson.loads(payload)["items"] for key, payload in payloads if payload}

    users = np.linspace(0, dataset.user_count - 1, _SAMPLE_SIZE).astype(int)
    sample = read_lists([consumer.reader.keys.format_user_key(f"u{user}") for user in users])
    ((item_id, list_count),) = Counter(item for items in sample.values() for item in items).most_common(1)
    started_at, pending_keys = time.perf_counter(), list(sample)
    producer.withdraw(item_id)
    producer.flush()
    while pending_keys := [key for key, items in read_lists(pending_keys).items() if item_id in items]:
        consumer.poll_status()
        time.sleep(0.02 + (time.perf_counter() - started_at) / 50)
    note = (
        f"the most recommended item, in {list_count / len(sample):.0%} of {dataset.user_count:,} lists; "
        f"{len(sample):,} lists sampled"
    )
    context.report_value("withdrawal latency", time.perf_counter() - started_at, "s", note=note)
