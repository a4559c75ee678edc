"""`demo --serve`: a rate-limited synthetic event stream behind the real web server."""

import itertools
import math
from collections.abc import Iterator
from time import monotonic

from ...consumers.local import LocalService
from ...models.settings import ModelSettings
from ...producers.synthetic.dataset import SCALE, SyntheticDataset
from ...producers.synthetic.event_stream import stream_synthetic_events
from ...stream.events.batch import EventBatch
from ...web.app import create_app
from ...web.readers import AsyncReaderAdapter
from ...web.server import Server
from ...web.settings import WebSettings
from ..output.console import print_line
from ..signals import exit_on_sigterm
from .startup import load_kernels, print_introduction

_BATCH_INTERVAL_SECONDS = 0.05
_STATUS_INTERVAL_SECONDS = 1


def run_live_demo(model_settings: ModelSettings, web_settings: WebSettings, events_per_second: float) -> None:
    """Stream events and serve their lists until the process is interrupted."""
    token = web_settings.load_token()
    exit_on_sigterm()
    dataset = SyntheticDataset(
        user_count=30_000, item_count=2400, rating_count=600_000, link_count=240_000, seed=model_settings.seed
    )
    print_introduction(dataset)
    load_kernels(model_settings)
    service = LocalService(model_settings, SCALE, background=True)
    batch_size = max(1, round(events_per_second * _BATCH_INTERVAL_SECONDS))
    with Server(create_app(AsyncReaderAdapter(service.store), token), web_settings.host, web_settings.port) as server:
        user_id = f"u{dataset.friendships.user[0]}"
        print_line("")
        print_line(f"The dashboard is at {server.url}/#user={user_id}", style="bold")
        print_line(f"A lookup: curl {server.url}/users/{user_id}/recommendations")
        print_line(f"About {events_per_second:,.0f} events per second, a few deliberately malformed. Ctrl-C stops it.")
        batches = itertools.chain(stream_synthetic_events(dataset, batch_size), _generate_empty_batches())
        _process_batches(service, batches, batch_size / events_per_second)


def _process_batches(service: LocalService, batches: Iterator[EventBatch], interval_seconds: float) -> None:
    reported_at, deadline = -math.inf, monotonic()
    for batch in batches:
        deadline = max(deadline + interval_seconds, monotonic())
        service.process_batch(batch, until=deadline)
        if monotonic() - reported_at >= _STATUS_INTERVAL_SECONDS:
            reported_at = monotonic()
            service.publish_global_keys()
            service.report_status()
        service.serve_queries(until=deadline)


def _generate_empty_batches() -> Iterator[EventBatch]:
    print_line("The stream has ended. Its lists are still served.")
    yield from itertools.repeat(EventBatch())
