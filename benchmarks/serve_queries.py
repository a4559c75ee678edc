"""Filtered HTTP queries, which a real `consume` answers, against plain lookups of its lists on the same server."""

import asyncio
from statistics import median, quantiles

from thawrec.producers.synthetic.catalog import GENRES

from .harness import workloads
from .harness.consumer_process import ConsumerProcess
from .harness.context import BenchmarkContext
from .serve import CONNECTION_COUNT, TRIAL_COUNT, send_requests, start_server

_SIZE = workloads.DatasetSize(100_000, 100_000, 1_000_000, 400_000)
_PACED_RATE = 1000
_LOOKUP_PATH = "/users/u{}/recommendations?k=10"
_QUERY_PATH = f"{_LOOKUP_PATH}&filter=category:{GENRES[0].get_category_path(0)[1].replace(' ', '%20')}"


def run(context: BenchmarkContext) -> None:
    dataset, trial_seconds = workloads.generate_dataset(context, _SIZE), 1 if context.is_quick else 3
    workloads.send_packed(context, dataset.to_event_batch())
    with ConsumerProcess(context) as consumer, start_server(context.redis_url, context.name) as (server, port):
        consumer.wait_until_settled()

        def measure_load(path: str, rate: float | None = None) -> tuple[float, float, float, float]:
            """Return requests per second, p90 in ms, and the consumer's and the server's CPU µs per request."""
            consumer_seconds, server_seconds = consumer.cpu_seconds, sum(server.cpu_times()[:2])
            latencies = asyncio.run(send_requests(port, path, trial_seconds, CONNECTION_COUNT, rate))
            return (
                len(latencies) / trial_seconds,
                1e3 * quantiles(latencies, n=10)[-1],
                1e6 * (consumer.cpu_seconds - consumer_seconds) / len(latencies),
                1e6 * (sum(server.cpu_times()[:2]) - server_seconds) / len(latencies),
            )

        loads = (_LOOKUP_PATH, None), (_QUERY_PATH, None), (_QUERY_PATH, _PACED_RATE)
        trials = [[measure_load(*load) for load in loads] for _ in range(TRIAL_COUNT)]
    lookups, queries, paced_queries = (
        list(map(median, zip(*results, strict=True))) for results in zip(*trials, strict=True)
    )
    note = f"{workloads.describe_dataset(dataset)}; {CONNECTION_COUNT} connections; medians of {TRIAL_COUNT} trials"
    context.report_comparison(
        "filtered queries", queries[0], "/s", "plain lookups", lookups[0], min_ratio=0.334, note=note
    )
    context.report_value(f"p90 at {_PACED_RATE:,} filtered queries per second", paced_queries[1], "ms", max_value=7)
    for load_name, (*_, consumer_us, server_us) in {"full load": queries, f"{_PACED_RATE:,}/s": paced_queries}.items():
        context.report_value(f"consumer CPU per query at {load_name}", consumer_us, "µs")
        context.report_value(f"server CPU per query at {load_name}", server_us, "µs")
