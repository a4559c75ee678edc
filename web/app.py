"""The web application: the recommendation routes, the dashboard and its data, and the API documentation."""

import logging
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from time import monotonic

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, JSONResponse, PlainTextResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from ..stream.errors import UnavailableError
from ..stream.redis.query_queue import UnansweredQueryError
from .auth import AuthMiddleware
from .metrics import MetricsMiddleware, ServerMetrics
from .overview import read_overview
from .readers import AsyncListReader
from .routes import add_list_routes

logger = logging.getLogger(__name__)

_STATIC_DIRECTORY = Path(__file__).parent / "static"
_OUTAGE_LOG_INTERVAL_SECONDS = 30


def create_app(reader: AsyncListReader, token: str | None) -> FastAPI:
    """Create the application.

    Args:
        reader: The source of the lists and the status. It is closed at shutdown.
        token: The bearer token that data routes require. If None, only loopback `Host` headers are accepted.
    """

    @asynccontextmanager
    async def close_reader_at_shutdown(_: FastAPI) -> AsyncIterator[None]:
        yield
        await reader.close()

    app = FastAPI(
        title="thawrec",
        summary="Returns stored lists, and lists that a consumer ranks on request.",
        version=version("thawrec"),
        docs_url=None,  # FastAPI's documentation pages load their scripts from a CDN
        redoc_url=None,
        redirect_slashes=False,
        lifespan=close_reader_at_shutdown,
        exception_handlers={UnavailableError: _UnavailableHandler().handle_error},
    )
    app.add_middleware(AuthMiddleware, token=token)
    metrics = ServerMetrics()
    app.add_middleware(MetricsMiddleware, metrics=metrics)
    add_list_routes(app, reader, metrics)
    _add_monitoring_routes(app, reader, metrics)
    _add_pages(app)
    if token:
        schema = app.openapi()  # FastAPI caches this object and serves it
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}]
    return app


def _add_monitoring_routes(app: FastAPI, reader: AsyncListReader, metrics: ServerMetrics) -> None:
    # `name` determines the released operationId.
    @app.get(
        "/overview",
        name="overview",
        response_description="`status`, `replicas`, `dashboard`, `warnings`, `replica_warnings`, `max_status_age`, "
        "and this server's time as `now`.",
    )
    def get_overview() -> Response:
        """The data of the dashboard. `status` is null until the service has reported."""
        return Response(orjson.dumps(read_overview(reader.blocking)), media_type="application/json")

    @app.get("/metrics", name="metrics", response_class=PlainTextResponse, response_description="Prometheus text.")
    async def get_metrics() -> Response:
        """This process's lookups, fallbacks and response times."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/healthz", name="health", response_description="Redis is available.", openapi_extra={"security": []})
    async def check_health() -> dict[str, str]:
        """Checks that lookups work. It needs no token, and returns 503 while Redis is unavailable."""
        await reader.get("", 0)
        return {"status": "ok"}


def _add_pages(app: FastAPI) -> None:
    app.add_route("/", lambda _: FileResponse(_STATIC_DIRECTORY / "dashboard.html"), include_in_schema=False)
    app.add_route("/docs", lambda _: FileResponse(_STATIC_DIRECTORY / "docs.html"), include_in_schema=False)
    # A relative location also works behind a proxy that adds a path prefix.
    app.add_route("/docs/", lambda _: RedirectResponse("../docs"), include_in_schema=False)
    app.mount("/static", StaticFiles(directory=_STATIC_DIRECTORY))


class _UnavailableHandler:
    """Responds with 503. The error contains the Redis address, so it goes to a rate-limited log, not to the client."""

    def __init__(self) -> None:
        self._logged_at = -math.inf

    async def handle_error(self, _: Request, error: Exception) -> Response:
        if monotonic() - self._logged_at > _OUTAGE_LOG_INTERVAL_SECONDS:
            self._logged_at = monotonic()
            logger.error("%s", error)
        detail = "no consumer answered" if isinstance(error, UnansweredQueryError) else "Redis is unavailable"
        return JSONResponse({"detail": detail}, 503, {"Retry-After": "1"})
