"""Run the service: learn from the events in Kafka, and keep every user's list up to date in Redis.

  thawrec consume --kafka 127.0.0.1:9092 --redis redis://127.0.0.1:6379 --state-dir state --scale 1 5

--scale is needed only for ratings.
It writes a checkpoint periodically and on SIGTERM or Ctrl-C, and a restart resumes from the last one.
To divide the ranking work, start more replicas, each with its own state directory.
"""

from contextlib import ExitStack
lazy import logging
lazy import signal
lazy from threading import Event

from pydantic import Field

from ...consumers.settings import ServiceSettings
from ..settings import LoggingSettings
lazy from ...consumers.monitoring.health import Health
lazy from ...consumers.startup import open_service
lazy from ...web.probes import serve_probes
lazy from ..output.logging import configure_logging
lazy from ..signals import exit_on_sigterm


class CommandSettings(LoggingSettings, ServiceSettings):
    metrics_port: int | None = Field(
        None, ge=0, le=65535, description="serve /metrics, /healthz, /readyz and /livez on this port"
    )
    metrics_host: str = Field("127.0.0.1", description="the listen address for --metrics-port")


def run_command(settings: CommandSettings) -> None:
    configure_logging(settings.log_format)
    exit_on_sigterm()  # until the service is open, there is no state to checkpoint

    health = Health()
    with ExitStack() as stack:
        if settings.metrics_port is not None:
            url = stack.enter_context(serve_probes(health, settings.metrics_host, settings.metrics_port))
            logging.getLogger(__name__).info("metrics at %s/metrics", url)
        _run_service(settings, health)


def _run_service(settings: CommandSettings, health: Health) -> None:
    stop_event = Event()
    with open_service(settings) as service:
        health.service = service
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(signal_number, lambda *_: stop_event.set())
        service.run(stop_event)
