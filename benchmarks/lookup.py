"""Latency of reading one user's list from Redis."""

import json
from collections.abc import Callable
from statistics import median

import redis

from .harness import workloads
from .harness.consumer_process import ConsumerProcess
from .harness.context import BenchmarkContext
from .harness.timing import measure_seconds

_TRIAL_COUNT, _USER_COUNT = 25, 500


def run(context: BenchmarkContext) -> None:
    dataset = workloads.generate_dataset(context, workloads.SMALL_SIZE)
    workloads.send_packed(context, dataset.to_event_batch())
    with ConsumerProcess(context) as consumer:
        consumer.wait_until_settled()
    client, key_prefix = redis.Redis.from_url(context.redis_url), consumer.reader.keys.user_prefix
    user_ids = [f"u{user}" for user in dataset.ratings.user[:_USER_COUNT].tolist()]

    def measure_latency_us(get_list: Callable[[str], object]) -> float:
        return 1e6 * measure_seconds(lambda: [get_list(user_id) for user_id in user_ids]) / len(user_ids)

    implementations = consumer.reader.get, lambda user_id: json.loads(client.get(key_prefix + user_id))
    trials = [list(map(measure_latency_us, implementations)) for _ in range(_TRIAL_COUNT)]
    latency_us, baseline_us = map(median, zip(*trials, strict=True))
    note = f"medians of {_TRIAL_COUNT} interleaved trials of {_USER_COUNT} lookups"
    context.report_comparison(
        "`Reader.get` latency", latency_us, "µs", "GET and json.loads", baseline_us, max_ratio=1.2, note=note
    )
