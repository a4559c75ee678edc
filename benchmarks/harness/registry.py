"""The benchmarks and their groups, by command-line name."""

import math
from typing import NamedTuple


class BenchmarkSpec(NamedTuple):
    entry_point: str  # MODULE:FUNCTION, which takes a BenchmarkContext; or MODULE, a program that prints a report
    summary: str
    needs_servers: bool = False
    timeout_minutes: float = 10


PATH_BENCHMARKS = {
    "catch-up": BenchmarkSpec("catch_up:run_unpacked", "catch-up from Kafka, one event per record", needs_servers=True),
    "catch-up-packed": BenchmarkSpec(
        "catch_up:run_packed", "catch-up from Kafka, packed records", needs_servers=True, timeout_minutes=20
    ),
    "catch-up-interactions": BenchmarkSpec(
        "catch_up:run_interactions", "catch-up of interactions, against ratings", needs_servers=True, timeout_minutes=20
    ),
    "learning": BenchmarkSpec("learning:run", "factor updates, against river and Vowpal Wabbit"),
    "produce": BenchmarkSpec("produce:run", "`produce`, against one send per event", needs_servers=True),
    "replay": BenchmarkSpec("replay:run", "`replay` of a CSV, against pandas and implicit"),
    "lists": BenchmarkSpec("lists:run", "ranking over 100,000 items, against implicit"),
    "clustering": BenchmarkSpec("clustering:run", "re-clustering, against k-means on the full matrix"),
    "freshness": BenchmarkSpec("freshness:run", "event-to-list latency of cold users under load", needs_servers=True),
    "lookup": BenchmarkSpec("lookup:run", "`Reader.get`, against a plain GET", needs_servers=True),
}
INTERFACE_BENCHMARKS = {
    "strategies": BenchmarkSpec("strategies:run", "each strategy and preference-like score, at two sizes"),
    "api": BenchmarkSpec("api:run", "the Python API: a DataFrame against `replay`, and single calls"),
    "evaluate": BenchmarkSpec("evaluate:run", "`evaluate`, at two sizes"),
    "removals": BenchmarkSpec("removals:run", "withdrawal and erasure latency, at a small size", needs_servers=True),
    "start-up": BenchmarkSpec("startup:run", "`--help`, `get` and `demo` with cached kernels", needs_servers=True),
}
SCALE_BENCHMARKS = {
    "scale": BenchmarkSpec(
        "scale:run_full", "1M users, 100,000 items, 10M ratings and 10M links", needs_servers=True, timeout_minutes=20
    ),
    "scale-tenth": BenchmarkSpec("scale:run_tenth", "`scale` at 0.1 times the size", needs_servers=True),
    "scale-triple": BenchmarkSpec(
        "scale:run_triple", "`scale` at 3 times the size", needs_servers=True, timeout_minutes=60
    ),
}
BENCHMARKS = {
    **PATH_BENCHMARKS,
    **INTERFACE_BENCHMARKS,
    **SCALE_BENCHMARKS,
    "replicas": BenchmarkSpec("replicas:run", "ranking CPU per replica, for 1, 2 and 4 replicas", needs_servers=True),
    "shards": BenchmarkSpec("shards:run", "memory per shard, for 1, 2 and 4 shards", timeout_minutes=60),
    "shards-100m": BenchmarkSpec("shards:run_100m", "4 shards of 100M interactions", timeout_minutes=240),
    "soak": BenchmarkSpec(
        "soak:run_retention",
        "memory and keys over --minutes, with retention and ever-new visitors and items",
        needs_servers=True,
        timeout_minutes=math.inf,
    ),
    "soak-updates": BenchmarkSpec(
        "soak:run_updates",
        "memory and keys over --minutes, with fixed users and items",
        needs_servers=True,
        timeout_minutes=math.inf,
    ),
    "serve-queries": BenchmarkSpec(
        "serve_queries:run", "filtered HTTP queries at 100,000 items, against plain lookups", needs_servers=True
    ),
    "serve": BenchmarkSpec("serve", "HTTP lookups, against an empty handler"),
    "rmse": BenchmarkSpec("rmse", "prequential RMSE against river, on public data"),
}
GROUPS = {
    "paths": list(PATH_BENCHMARKS),
    "interfaces": list(INTERFACE_BENCHMARKS),
    "sizes": list(SCALE_BENCHMARKS),
    "all": list(BENCHMARKS),
}
