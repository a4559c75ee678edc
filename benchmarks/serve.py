"""HTTP lookups, against two baselines on the same server: an empty handler, and one that only does a Redis GET.

python -m benchmarks.serve [--seconds 3]
"""

import argparse
import asyncio
import itertools
import multiprocessing
import re
import socket
import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import orjson
import psutil
import redis.asyncio
from fastapi import Response

from scripts.stack import HOST, Redis, find_free_port
from thawrec.stream.redis.async_reader import AsyncReader
from thawrec.stream.redis.settings import RedisSettings
from thawrec.stream.redis.writer import RedisWriter
from thawrec.web.app import create_app
from thawrec.web.server import Server

TOKEN, USER_COUNT, CONNECTION_COUNT, TRIAL_COUNT = "benchmark", 10_000, 32, 3
PATH_TEMPLATES = {
    "empty handler": "/empty",
    "redis-py GET": "/raw/u{}",
    "lookup": "/users/u{}/recommendations",
    "lookup, k and exclude": "/users/u{}/recommendations?k=10&exclude=i1,i5",
}


def run_server(redis_url: str, port: int, namespace: str) -> None:
    app, client = create_app(AsyncReader(redis_url, namespace), TOKEN), redis.asyncio.from_url(redis_url)
    route_count = len(app.routes)

    @app.get("/empty")
    async def get_empty_response() -> Response:
        return Response()

    @app.get("/raw/{user}")
    async def get_raw_list(user: str) -> Response:
        return Response(await client.get(f"thawrec:user:{user}"), media_type="application/json")

    app.routes[:] = app.routes[route_count:] + app.routes[:route_count]  # match the baselines first
    Server(app, HOST, port).run()


@contextmanager
def start_server(redis_url: str, namespace: str = "thawrec") -> Iterator[tuple[psutil.Process, int]]:
    """Yield the server's process and its port."""
    port = find_free_port()
    server = multiprocessing.get_context("spawn").Process(target=run_server, args=(redis_url, port, namespace))
    server.start()
    try:
        while server.is_alive() and not is_listening(port):
            server.join(0.1)
        yield psutil.Process(server.pid), port
    finally:
        server.terminate()


async def send_requests(
    port: int, path_template: str, duration_seconds: float, connection_count: int, rate: float | None = None
) -> list[float]:
    """Send requests with at most one outstanding per connection, and return every latency in seconds.

    With a `rate` per second, requests follow a fixed schedule, and the wait for a free connection counts as latency.
    """
    latencies: list[float] = []
    request_numbers, started_at = itertools.count(), perf_counter()

    async def run_connection() -> None:
        reader, writer = await asyncio.open_connection(HOST, port)
        while (sent_at := perf_counter()) < started_at + duration_seconds:
            request_number = next(request_numbers)
            if rate and (due_at := started_at + request_number / rate) > sent_at:
                await asyncio.sleep(due_at - sent_at)
                sent_at = perf_counter()
            elif rate:
                sent_at = due_at
            path = path_template.format(request_number % USER_COUNT)
            writer.write(f"GET {path} HTTP/1.1\r\nHost: {HOST}\r\nAuthorization: Bearer {TOKEN}\r\n\r\n".encode())
            headers = await reader.readuntil(b"\r\n\r\n")
            if not headers.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(f"GET {path} failed: {headers!r}")
            await reader.readexactly(int(re.findall(rb"content-length: (\d+)", headers)[0]))
            latencies.append(perf_counter() - sent_at)
        writer.close()

    await asyncio.gather(*(run_connection() for _ in range(connection_count)))
    return latencies


def measure_route(
    server: psutil.Process, port: int, path_template: str, duration_seconds: float
) -> tuple[float, float, float]:
    """Return requests per second and server CPU µs per request under load, and the median unloaded latency in µs."""
    cpu_before = sum(server.cpu_times()[:2])
    request_count = len(asyncio.run(send_requests(port, path_template, duration_seconds, CONNECTION_COUNT)))
    cpu_seconds = sum(server.cpu_times()[:2]) - cpu_before
    latencies = asyncio.run(send_requests(port, path_template, duration_seconds / 4, 1))
    return request_count / duration_seconds, 1e6 * cpu_seconds / request_count, 1e6 * statistics.median(latencies)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3, help="duration of the load per route and trial")
    duration_seconds = parser.parse_args().seconds
    columns = {"items": [f"i{n}" for n in range(20)], "scores": [1.23456] * 20, "reasons": ["friends"] * 20}
    payload = orjson.dumps(columns | {"model": 1, "as_of": 1.7e9, "at": 1.7e9})
    with TemporaryDirectory() as directory, Redis(Path(directory)) as redis_server:
        writer = RedisWriter(RedisSettings(redis=redis_server.url))
        writer.write_lists([f"u{n}" for n in range(USER_COUNT)], [payload] * USER_COUNT, 1)
        with start_server(redis_server.url) as (process, port):
            trials = [
                [measure_route(process, port, template, duration_seconds) for template in PATH_TEMPLATES.values()]
                for _ in range(TRIAL_COUNT)
            ]
    print(f"{'route':<24}{'requests/s':>12}{'CPU µs/request':>17}{'latency µs':>13}")
    for name, *results in zip(PATH_TEMPLATES, *trials, strict=True):
        rate, cpu_us, latency_us = map(statistics.median, zip(*results, strict=True))
        print(f"{name:<24}{rate:>12,.0f}{cpu_us:>17,.0f}{latency_us:>13,.0f}")


if __name__ == "__main__":
    main()
