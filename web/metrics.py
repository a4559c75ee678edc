"""The Prometheus metrics of one `serve` process."""

from functools import cache
from time import perf_counter

from fastapi.routing import APIRoute
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..stream.queries.list_request import ListKind

_DURATION_BUCKETS_SECONDS = 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1


class ServerMetrics:
    """No label value comes from a request, so the number of series is bounded and no id is exposed."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        lookups = Counter("thawrec_lookups", "Lists that were returned", ["list", "fallback"], registry=registry)
        durations = Histogram(
            "thawrec_http_request_seconds",
            "Time until the response starts",
            ["route", "code"],
            buckets=_DURATION_BUCKETS_SECONDS,
            registry=registry,
        )
        # `labels` costs more than the update that follows it.
        self._get_counter, self._get_histogram = cache(lookups.labels), cache(durations.labels)
        for is_fallback in ("false", "true"):
            self._get_counter("user", is_fallback)

    def record_lookup(self, kind: ListKind, *, is_fallback: bool) -> None:
        self._get_counter(kind, "true" if is_fallback else "false").inc()

    def record_response(self, route_name: str, status_code: int, duration_seconds: float) -> None:
        self._get_histogram(route_name, status_code).observe(duration_seconds)


class MetricsMiddleware:
    """Records each response in `metrics`. The route is "other" for pages, unknown paths and denied requests."""

    def __init__(self, app: ASGIApp, metrics: ServerMetrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started_at = perf_counter()

        async def send_and_record(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = scope.get("route")
                route_name = route.name if isinstance(route, APIRoute) else "other"
                self._metrics.record_response(route_name, message["status"], perf_counter() - started_at)
            await send(message)

        await self._app(scope, receive, send_and_record)
