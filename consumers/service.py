"""One replica: the processing loop, which reads events from Kafka and writes lists to Redis."""

import logging
import math
import socket
from dataclasses import replace
from functools import partial
from threading import Event
from time import monotonic

from ..stream.errors import ThawrecError
from ..stream.kafka.group_member import GroupMember
from ..stream.kafka.source import KafkaSource
from ..stream.kafka.user_assignor import UserAssignment
from ..stream.redis.query_receiver import QueryReceiver
from ..stream.redis.writer import RedisWriter
from ..stream.serialization.record_decoder import RecordDecoder
from ..stream.setting_types import UNKNOWN_SCALE
from .checkpointing.scheduler import CheckpointScheduler
from .checkpointing.store import CheckpointStore
from .coordination.deployment_guard import DeploymentConflictError, DeploymentGuard, format_group_conflict
from .coordination.membership import Membership
from .coordination.replica_registry import ReplicaRegistry
from .core import ServiceCore
from .monitoring.outage_tracker import RedisOutageTracker
from .monitoring.rejection_logger import RejectionLogger
from .monitoring.status import Readiness, ReplicaStatus, ServiceState
from .monitoring.status_collector import StatusCollector
from .processing.dead_letter_coordinator import DeadLetterCoordinator
from .processing.engine import RecommenderEngine
from .processing.prefetching_source import PrefetchingSource
from .publishing.redis_synchronizer import RedisSynchronizer
from .repair.coordinator import RepairCoordinator
from .repair.missing_settings import MissingScaleError, validate_scale_is_unneeded
from .scheduling.job_runner import JobKind, JobRunner
from .scheduling.periodic_tasks import PeriodicTasks
from .serving.query_server import QueryServer
from .settings import ServiceSettings

logger = logging.getLogger(__name__)

_POLL_TIMEOUT_SECONDS = 0.05
_LAGGING_PUBLISH_INTERVAL_SECONDS = 0.1
_STATUS_INTERVAL_SECONDS = 1
_DEAD_LETTER_FLUSH_TIMEOUT_SECONDS = 5


class ConsumerService:
    """Alternates between one batch from Kafka and the periodic tasks. `open_service` creates and closes its inputs."""

    def __init__(
        self,
        settings: ServiceSettings,
        engine: RecommenderEngine,
        checkpoint_store: CheckpointStore,
        kafka_source: KafkaSource,
        writer: RedisWriter,
        group: GroupMember,
        dead_letters: DeadLetterCoordinator,
        deployment_guard: DeploymentGuard,
        query_receiver: QueryReceiver,
    ) -> None:
        self._settings, self._deployment_guard = settings, deployment_guard
        self._checkpoint_store, self._group, self._dead_letters = checkpoint_store, group, dead_letters
        scale = engine.rating_scale or UNKNOWN_SCALE
        embedding_size = settings.embedding_size or engine.store.item_profiles.get_vector_size()
        mapping = replace(settings.mapping, embedding_size=embedding_size)
        create_decoder = partial(RecordDecoder, scale, mapping, settings.route_groups)
        self._source = PrefetchingSource(kafka_source, create_decoder(engine.counters.recent_deletions))
        self._has_scale = engine.rating_scale is not None
        self._counters = engine.counters
        self._jobs = JobRunner(background=True)
        self.checkpoint_scheduler = CheckpointScheduler(
            engine,
            self._jobs,
            checkpoint_store,
            self._source,
            settings.checkpoint_seconds,
            dead_letters.get_unacknowledged,
        )
        core = ServiceCore(
            engine,
            writer,
            self._jobs,
            [self.checkpoint_scheduler],
            cold_only=settings.publish == "cold",
            replica_id=checkpoint_store.get_replica_id(),
        )
        self._writer, self._quality_monitor = writer, core.quality_monitor
        self._processor, self._training_scheduler = core.processor, core.processor.training_scheduler
        self._title_publisher, self._compaction_scheduler = core.title_publisher, core.compaction_scheduler
        core.compaction_listeners.append(lambda _: self.checkpoint_scheduler.request_overwrite())
        self._synchronizer = RedisSynchronizer(core, writer)
        self._repairs = RepairCoordinator(
            settings,
            core.processor,
            writer,
            self._source.get_position,
            create_decoder,
            self.checkpoint_scheduler.request_overwrite,
        )
        self._membership = Membership(group, self._source, self._on_rebalance)
        self._engine_lock = core.responder.lock
        self._query_server = QueryServer(query_receiver, core.responder, self._can_answer_queries)
        self._registry = ReplicaRegistry(writer, f"{socket.gethostname()}-{checkpoint_store.get_replica_id()}")
        self._status_collector = StatusCollector(core, self._registry.replica_id)
        self._rejection_logger = RejectionLogger(engine.counters)
        self._redis_outage = RedisOutageTracker()
        self._periodic_tasks = PeriodicTasks(
            [
                self._jobs.poll_completion,
                self.checkpoint_scheduler.save_if_due,
                self._schedule_compaction,
                self._schedule_training,
                self._update_membership,
                self._publish_if_due,
                self._report_status_if_due,
            ]
        )
        self._published_at = self._reported_at = -math.inf
        self._max_iteration_seconds = 0.0
        self.last_heartbeat_at = monotonic()
        """When the last loop iteration ended."""
        self.status = self._collect_status()

    def run(self, stop_event: Event) -> None:
        """Run until `stop_event` is set, and then write a checkpoint.

        Raises:
            ThawrecError: Continuing would lose data or harm another deployment, or the final checkpoint failed.
        """
        try:
            with self._query_server:
                while not stop_event.is_set():
                    self._process_next_batch()
                    self._advance_repair()
                    self._periodic_tasks.run_cycle()
                    self._record_heartbeat()
        except MissingScaleError:
            self._jobs.poll_completion(None)  # no checkpoint follows, since the position is past an unapplied batch
            raise
        except ThawrecError:
            self._shut_down()  # such errors are raised between batches, so the state is consistent
            raise
        self._shut_down()

    def _process_next_batch(self) -> None:
        can_publish = self._membership.is_caught_up and not self._redis_outage.error
        self._quality_monitor.is_live = can_publish  # read before the poll, which may end a backlog
        has_work = self._periodic_tasks.is_suspended or (can_publish and self._synchronizer.has_ready_work)
        with self._engine_lock.release_to_queries(has_work=has_work or not self._membership.is_caught_up):
            batch = self._source.poll(0 if has_work or self._repairs.is_reading else _POLL_TIMEOUT_SECONDS)
        if batch is None:
            return
        if batch.rejected_events:
            self._repairs.add_rejected_events(batch.rejected_events)
            if not self._has_scale and self._membership.readiness is Readiness.STARTING:
                validate_scale_is_unneeded(self._counters.repair.rejections)
        self._processor.process_batch(batch, is_lagging=not self._membership.is_caught_up)
        if batch.rejected_events:
            self._dead_letters.add(batch.rejected_events)
            self._rejection_logger.log_rejected_events(batch.rejected_events)

    def _can_answer_queries(self) -> bool:
        """A replica that lags answers only if it also serves lists, which means that no other replica is ready."""
        return self._membership.readiness is Readiness.READY or self._membership.assignment is not None

    def _advance_repair(self) -> None:
        self._quality_monitor.is_live = False  # old events are no response to the current lists
        self._repairs.run_time_slice()

    def _record_heartbeat(self) -> None:
        now = monotonic()
        self._max_iteration_seconds = max(self._max_iteration_seconds, now - self.last_heartbeat_at)
        self.last_heartbeat_at = now

    def _schedule_compaction(self) -> None:
        self._compaction_scheduler.start_if_due(
            self._processor.idle_seconds, is_caught_up=self._membership.is_caught_up
        )

    def _schedule_training(self) -> None:
        if self._membership.is_caught_up:
            self._training_scheduler.schedule_when_caught_up(self._processor.idle_seconds)

    def _update_membership(self) -> None:
        if key_prefix := self._group.conflicting_key_prefix:
            raise DeploymentConflictError(format_group_conflict(self._settings, f"the key prefix {key_prefix}"))
        is_starting = self._membership.readiness is Readiness.STARTING
        self._membership.update_membership(
            self._registry.peer_statuses,
            is_model_update_pending=is_starting and self._training_scheduler.is_update_pending,
            redis_outage_seconds=self._redis_outage.duration_seconds,
        )

    def _on_rebalance(self, assignment: UserAssignment | None) -> None:
        self._synchronizer.on_rebalance(assignment)
        self._reported_at = -math.inf

    def _publish_if_due(self) -> None:
        if self._membership.is_caught_up or monotonic() - self._published_at > _LAGGING_PUBLISH_INTERVAL_SECONDS:
            self._publish_batch()

    def _publish_batch(self) -> None:
        if not self._redis_outage.error:
            with self._redis_outage.capture_errors():
                self._synchronizer.publish_batch(self._source.fencing_token)
            self._published_at = monotonic()

    def _report_status_if_due(self) -> None:
        """Commit offsets and write the status. Only a successful write ends a Redis outage."""
        if monotonic() - self._reported_at < _STATUS_INTERVAL_SECONDS:
            return
        self._reported_at = monotonic()
        self._dead_letters.sync_commits(self._source.get_position())
        with self._redis_outage.capture_errors():
            self._deployment_guard.renew_claim()
            self._repairs.poll_requests()
            self._synchronizer.run_maintenance(self._source.fencing_token)
            status = self._collect_status()
            self._registry.report_status(status)
            self._redis_outage.record_success()
            self.status = status
        self._quality_monitor.save_aggregate()
        if self._redis_outage.error:
            self.status = self._collect_status(self._redis_outage.error)

    def _collect_status(self, redis_error: str | None = None) -> ReplicaStatus:
        assignment = self._membership.assignment
        status = self._status_collector.get_status(
            self._get_state(redis_error), (assignment.index, assignment.count) if assignment else None
        )
        status.problems |= self._collect_problems(redis_error)
        status.readiness = self._membership.readiness
        status.lag_records, status.repair = self._source.lag + self._repairs.lag, self._repairs.get_status()
        status.is_kafka_up, status.is_redis_up = self._source.is_connected, not redis_error
        status.pending_dead_letter_count = self._dead_letters.pending_count
        status.failed_dead_letter_count = self._dead_letters.failed_count
        status.title_eviction_count = self._title_publisher.eviction_count
        status.checkpoint_saved_at = self.checkpoint_scheduler.saved_at
        status.max_iteration_seconds = round(self._max_iteration_seconds, 3)
        if not assignment or self._training_scheduler.is_update_pending or self._synchronizer.is_full_refresh_due:
            # Every list is stale, although the users are not enqueued yet.
            assigned_user_count = math.ceil(status.user_count / (assignment.count if assignment else 1))
            status.pending_list_count = max(status.pending_list_count, assigned_user_count)
        elif self._synchronizer.is_catalog_refresh_due:
            status.pending_list_count = max(status.pending_list_count, math.ceil(status.item_count / assignment.count))
        return status

    def _get_state(self, redis_error: str | None) -> ServiceState:
        if redis_error or not self._source.is_connected:
            return "cut off"
        if self._membership.readiness < Readiness.READY:
            return "catching up"
        return "serving" if self._membership.assignment else "joining"

    def _collect_problems(self, redis_error: str | None) -> dict[str, str]:
        """Return the error of each component that has one, by its released label."""
        errors = {
            "kafka": None if self._source.is_connected else "Kafka is unavailable",
            "redis": redis_error,
            "queries": self._query_server.check_queue_access(is_redis_up=not redis_error),
            "group": self._group.error,
            "recovery": self._checkpoint_store.recovery_error,
            **self._repairs.get_problems(),
            **self._source.get_problems(),
            **self._synchronizer.get_problems(),
            **self._dead_letters.get_problems(),
        }
        return {label: error for label, error in errors.items() if error}

    def _shut_down(self) -> None:
        can_write = not self._deployment_guard.is_claim_lost
        if can_write and self._group.assignment:
            self._publish_batch()
        self._dead_letters.flush(self._source.get_position(), _DEAD_LETTER_FLUSH_TIMEOUT_SECONDS)
        self._group.close()
        self._repairs.close()
        if can_write:
            with self._redis_outage.capture_errors():
                self._quality_monitor.exchange_aggregate(self._writer)
                self._registry.deregister(self._collect_status())
        self._quality_monitor.save_aggregate()
        self.checkpoint_scheduler.close()
        if error := self._jobs.errors.get(JobKind.CHECKPOINT):
            raise ThawrecError(f"the last checkpoint failed ({error}); a restart resumes from the previous one")
        logger.info("stopped, with a checkpoint in %s", self._checkpoint_store.path)
