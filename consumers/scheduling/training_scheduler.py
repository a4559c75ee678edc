"""Decides when to rebuild the clusters and when to train the recommender."""

from collections.abc import Callable
from time import monotonic
from typing import Any

from ...models.clustering.recluster_job import ReclusterResult
from ..monitoring.drift_history import RebuildTrigger
from ..processing.engine import ModelUpdate, RecommenderEngine
from ..runtime.tuning import trim_heap
from .job_runner import Job, JobKind, JobRunner

_IDLE_TIMEOUT_SECONDS = 3
_MAX_CLUSTER_AGE_SECONDS = 600
"""Any change triggers a rebuild within this time."""
_COOLDOWN_FACTOR = 10
"""A job that is not urgent waits for this multiple of its last duration."""
_MIN_BACKGROUND_REBUILD_RATINGS = 50_000
"""A rebuild of fewer ratings takes milliseconds, so the processing loop waits for it."""

# Training is due once this fraction of the stored events is new. Catching up publishes no list, so it needs none.
_TRAINING_FRACTION_WHEN_IDLE = 0.01
_TRAINING_FRACTION_WHEN_CAUGHT_UP = 0.1


class TrainingScheduler:
    """Starts rebuilds and training runs on `jobs`, and calls `on_model_updated` after `engine` has applied one."""

    def __init__(self, engine: RecommenderEngine, jobs: JobRunner, on_model_updated: Callable[[], None]) -> None:
        self._engine, self._jobs, self._on_model_updated = engine, jobs, on_model_updated
        self._started_at = monotonic()

    @property
    def is_update_pending(self) -> bool:
        """Whether a job that outdates every list is running or due."""
        is_due_by_kind = {
            JobKind.REBUILD: self._get_urgent_rebuild_trigger() is not None,
            JobKind.TRAINING: self._is_training_due(_TRAINING_FRACTION_WHEN_CAUGHT_UP),
        }
        return any(
            self._jobs.is_running(kind) or (is_due and kind not in self._jobs.errors)
            for kind, is_due in is_due_by_kind.items()
        )

    def schedule_after_batch(self, *, is_lagging: bool = False) -> None:
        """Start a rebuild that the events trigger. Unless `is_lagging`, no clock is read, so a replay is deterministic.

        A backlog outdates each rebuild immediately, and consecutive rebuilds would take a core from decoding, so they
        have a cooldown. Detected drift skips the cooldown, because a checkpoint does not store the detection.
        """
        is_in_cooldown = (
            is_lagging
            and not self._is_rebuild_synchronous
            and not self._engine.is_drift_detected
            and not self._has_cooldown_elapsed(JobKind.REBUILD)
        )
        if not is_in_cooldown and (trigger := self._get_urgent_rebuild_trigger()):
            self._start_rebuild(trigger)

    def schedule_when_caught_up(self, idle_seconds: float) -> None:
        """Start the jobs that are due with no backlog. `idle_seconds` is the time since the last event."""
        counters, is_idle = self._engine.counters, idle_seconds >= _IDLE_TIMEOUT_SECONDS
        self.schedule_after_batch()
        if counters.change_count > counters.change_count_at_rebuild and self._has_cooldown_elapsed(JobKind.REBUILD):
            if is_idle:
                self._start_rebuild("quiet")
            elif self._cluster_age_seconds >= _MAX_CLUSTER_AGE_SECONDS:
                self._start_rebuild("age")
        if self._is_training_due(_TRAINING_FRACTION_WHEN_CAUGHT_UP) or (
            is_idle
            and self._is_training_due(_TRAINING_FRACTION_WHEN_IDLE)
            and self._has_cooldown_elapsed(JobKind.TRAINING)
        ):
            self._start_training()

    @property
    def _is_rebuild_synchronous(self) -> bool:
        return len(self._engine.store.ratings) < _MIN_BACKGROUND_REBUILD_RATINGS

    @property
    def _cluster_age_seconds(self) -> float:
        return min(self._jobs.get_seconds_since(JobKind.REBUILD), monotonic() - self._started_at)

    def _has_cooldown_elapsed(self, kind: JobKind) -> bool:
        return self._jobs.get_seconds_since(kind) >= _COOLDOWN_FACTOR * self._jobs.duration_seconds.get(kind, 0)

    def _get_urgent_rebuild_trigger(self) -> RebuildTrigger | None:
        clustering = self._engine.model.clustering
        if clustering.drift.diff >= clustering.threshold:
            return "threshold"
        return "drift" if self._engine.is_drift_detected else None

    def _is_training_due(self, min_new_fraction: float) -> bool:
        engine, counters = self._engine, self._engine.counters
        new_count = counters.change_count - counters.change_count_at_training
        total_count = min(engine.stored_event_count, counters.change_count)
        return engine.recommender.is_trainable and new_count >= max(1, min_new_fraction * total_count)

    def _start_rebuild(self, trigger: RebuildTrigger) -> None:
        if not self._jobs.can_start(JobKind.REBUILD):
            return

        def apply_rebuild(update: ModelUpdate[ReclusterResult]) -> None:
            self._engine.apply_rebuild(update, trigger)
            self._on_model_updated()

        self._jobs.start(
            Job(JobKind.REBUILD, self._engine.prepare_rebuild(), apply_rebuild, self._engine.cancel_rebuild)
        )
        if self._is_rebuild_synchronous:
            self._jobs.poll_completion(None)

    def _start_training(self) -> None:
        if not self._jobs.can_start(JobKind.TRAINING):
            return
        train = self._engine.prepare_training()

        def run_training() -> ModelUpdate[Any]:
            trim_heap()
            return train()

        def apply_training(update: ModelUpdate[Any]) -> None:
            self._engine.apply_training(update)
            self._on_model_updated()

        self._jobs.start(Job(JobKind.TRAINING, run_training, apply_training))
