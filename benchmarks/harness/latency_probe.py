"""Event-to-list latency of new users, under a constant load of ratings with one event per record."""

import math
import time
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import orjson
import redis

from thawrec.stream.redis.key_schema import KeySchema

from .context import BenchmarkContext
from .workloads import create_load_producer, ensure_topics

RATINGS_PER_SECOND = 5000
_PROBES_PER_SECOND = 50
_PROBES_PER_USER = 3  # one link, then ratings
_DRAIN_TIMEOUT_SECONDS = 30


class _Probe(NamedTuple):
    key: str
    timestamp_ms: int
    sent_at: float


def measure_latencies_ms(
    context: BenchmarkContext,
    load_events: Iterator[str],
    duration_seconds: float,
    on_probe: Callable[[], object],
    *,
    sends_clicks: bool = False,
) -> np.ndarray:
    """Return the time from sending each probe event to reading a list that reflects it.

    The load is open-loop: events are sent on schedule, whether or not earlier ones were processed. Redis is polled
    every 1-2 ms. Each call uses new user IDs. `on_probe` is called before each probe event. With
    `sends_clicks`, every probe event is a click.
    """
    load_producer, probe_producer = create_load_producer(context), create_load_producer(context, linger_ms=0)
    topics, keys, client = ensure_topics(context), KeySchema(context.name), redis.Redis.from_url(context.redis_url)
    for producer in load_producer, probe_producer:
        for topic in topics.values():
            producer.list_topics(topic)  # connect before timing starts
    probe_count = int(duration_seconds * _PROBES_PER_SECOND)
    pending_probes: list[_Probe] = []
    latencies_ms, sent_count, probe_index, started_at = [], 0, 0, time.perf_counter()
    while len(latencies_ms) < probe_count:
        elapsed_seconds = time.perf_counter() - started_at
        if elapsed_seconds > duration_seconds + _DRAIN_TIMEOUT_SECONDS:
            raise RuntimeError(
                f"{len(pending_probes)} of {probe_count} probes had no list {_DRAIN_TIMEOUT_SECONDS} s after the load"
            )
        for event in islice(load_events, int(min(elapsed_seconds, duration_seconds) * RATINGS_PER_SECOND) - sent_count):
            load_producer.produce(topics["ratings"], event)
            sent_count += 1
        load_producer.poll(0)
        while probe_index < min(elapsed_seconds * _PROBES_PER_SECOND, probe_count):
            on_probe()
            event_index, user_index = divmod(probe_index, math.ceil(probe_count / _PROBES_PER_USER))
            user, timestamp_ms = f"new-user{started_at:.0f}-{user_index}", time.time_ns() // 10**6
            if sends_clicks:
                event_type, fields = "interactions", {"item": f"i{probe_index % 100}", "type": "click"}
            elif event_index:
                event_type, fields = "ratings", {"item": f"i{probe_index % 100}", "rating": 5}
            else:
                event_type, fields = "social", {"friend": f"u{user_index}"}
            pending_probes.append(_Probe(keys.format_user_key(user), timestamp_ms, time.perf_counter()))
            probe_producer.produce(topics[event_type], orjson.dumps({"user": user, "ts": timestamp_ms, **fields}))
            probe_producer.poll(0)
            probe_index += 1
        if pending_probes:
            payloads, now = client.mget([probe.key for probe in pending_probes]), time.perf_counter()
            for probe, payload in zip(list(pending_probes), payloads, strict=True):
                if payload and round(1000 * orjson.loads(payload)["as_of"]) >= probe.timestamp_ms:
                    latencies_ms.append(1000 * (now - probe.sent_at))
                    pending_probes.remove(probe)
        time.sleep(0.001 if pending_probes else 0.004)
    load_producer.flush()
    return np.array(latencies_ms)
