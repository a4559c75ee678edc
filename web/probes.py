"""A replica's /metrics and health checks, served from a background thread."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from ..consumers.monitoring.health import Health
from ..consumers.monitoring.metrics import MetricsCollector
from .server import Server


@contextmanager
def serve_probes(health: Health, host: str, port: int) -> Iterator[str]:
    """Serve /metrics, /livez, /healthz and /readyz within the block, and yield the base URL."""
    registry = CollectorRegistry()
    registry.register(MetricsCollector(health))
    ProcessCollector(registry=registry)

    async def get_metrics(_: Request) -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    checks = {"/livez": health.check_liveness, "/healthz": health.check_health, "/readyz": health.check_readiness}
    probe_routes = [_create_probe_route(path, check) for path, check in checks.items()]
    app = Starlette(routes=[Route("/metrics", get_metrics), *probe_routes])
    with Server(app, host, port, "--metrics-port") as server:
        yield server.url


def _create_probe_route(path: str, check: Callable[[], str | None]) -> Route:
    async def run_check(_: Request) -> Response:
        failure_reason = check()
        return PlainTextResponse(f"{failure_reason or 'ok'}\n", 503 if failure_reason else 200)

    return Route(path, run_check)
