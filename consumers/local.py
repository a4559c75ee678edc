"""The service without servers: the caller supplies the events, and lists are stored in memory."""

import math
from time import monotonic, sleep

from ..models.settings import ModelSettings
from ..stream.events.batch import EventBatch
from ..stream.queries.list_request import ListRequest
from ..stream.redis.in_memory import InMemoryStore
from ..stream.redis.key_schema import Recommendations
from .core import ServiceCore
from .monitoring.status import aggregate_statuses
from .monitoring.status_collector import StatusCollector
from .processing.engine import RecommenderEngine
from .scheduling.job_runner import JobRunner

_REPLICA_ID = "demo"
_FENCING_TOKEN = 0  # there is only one writer


class _AllUsersAssignment:
    count = 1

    def owns_user(self, user_id: str) -> bool:
        return True


class LocalService:
    """With `background`, jobs run in a background thread. Without, a run is deterministic."""

    def __init__(self, settings: ModelSettings, scale: tuple[float, float], *, background: bool = False) -> None:
        self.engine, self.store = RecommenderEngine(settings, scale), InMemoryStore(self._answer_request)
        self._core = ServiceCore(self.engine, self.store, JobRunner(background=background))
        self._core.assign_users(_AllUsersAssignment())
        self._core.quality_monitor.start_measuring(0, 1)
        self._core.quality_monitor.is_live = True
        self._status_collector = StatusCollector(self._core, _REPLICA_ID)
        self.processor = self._core.processor

    def process_batch(self, batch: EventBatch, until: float) -> None:
        """Process one batch of a live stream, and then call `publish` with the deadline `until`."""
        if batch or batch.rejected_events:
            self.processor.process_batch(batch)
        self._core.jobs.poll_completion()
        self.processor.training_scheduler.schedule_when_caught_up(self.processor.idle_seconds)
        self.publish(until)

    def publish(self, until: float = math.inf) -> None:
        """Publish all titles, and then lists until none is ready or `time.monotonic()` reaches `until`."""
        core = self._core
        while core.title_publisher.has_ready_work:
            core.title_publisher.publish_batch()
        core.publish_batch(_FENCING_TOKEN)
        while core.has_ready_lists and monotonic() < until:
            core.publish_batch(_FENCING_TOKEN)

    def serve_queries(self, until: float) -> None:
        """Publish the lists of items and categories, and let other threads' queries run, up to the time `until`."""
        catalog_publisher, lock = self._core.catalog_publisher, self._core.responder.lock
        has_work = True
        while has_work:
            catalog_publisher.publish_batch(_FENCING_TOKEN)
            has_work = catalog_publisher.has_ready_work and monotonic() < until
            with lock.release_to_queries(has_work=has_work):
                sleep(0 if has_work else max(until - monotonic(), 0))

    def publish_global_keys(self) -> None:
        """Publish the default list and the dashboard data."""
        self._core.global_key_publisher.publish(_FENCING_TOKEN)
        self._core.quality_monitor.refresh_lists()

    def report_status(self) -> None:
        status = self._status_collector.get_status("serving", assignment=(0, 1))
        status.is_synthetic = True
        self.store.write_status(_REPLICA_ID, status.to_json(), aggregate_statuses(status, []).to_json())

    def _answer_request(self, request: ListRequest) -> Recommendations | None:
        """Block until the loop's thread is in `serve_queries`."""
        return self._core.responder.answer_requests([request])[0]
