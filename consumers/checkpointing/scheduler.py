"""Decides when the service writes a checkpoint."""

from collections.abc import Callable
from time import monotonic, time

from ...models.state.store import ChangeSet
from ...stream.events.batch import RejectedEvent
from ..processing.engine import RecommenderEngine
from ..processing.prefetching_source import PrefetchingSource
from ..runtime.tuning import trim_heap
from ..scheduling.job_runner import Job, JobKind, JobRunner
from .file_format import Checkpoint
from .store import CheckpointStore

_RETAINED_CHECKPOINT_COUNT = 2


class CheckpointScheduler:
    """Writes a checkpoint on a timer if the state has changed, and at shutdown.

    Args:
        engine: The state to save.
        jobs: Runs the writes.
        checkpoint_store: The destination.
        source: Provides the offsets that `engine` reflects.
        interval_seconds: The time from the end of one write to the start of the next.
        get_pending_dead_letters: Returns the rejected events whose dead letters are unacknowledged.
    """

    def __init__(
        self,
        engine: RecommenderEngine,
        jobs: JobRunner,
        checkpoint_store: CheckpointStore,
        source: PrefetchingSource,
        interval_seconds: float,
        get_pending_dead_letters: Callable[[], list[RejectedEvent]],
    ) -> None:
        self._engine, self._jobs, self._checkpoint_store, self._source = engine, jobs, checkpoint_store, source
        self._interval_seconds, self._get_pending_dead_letters = interval_seconds, get_pending_dead_letters
        self._saved_version: object = None
        self._due_at = monotonic() + interval_seconds
        self._required_write_count = _RETAINED_CHECKPOINT_COUNT
        """Writes that are due even without changes, because the retained files may contain an erased user."""
        self.saved_at: float | None = None
        """When this process last wrote a checkpoint, in epoch seconds."""

    def on_updates(self, change_sets: list[ChangeSet]) -> None:
        if any(len(change_set.erased_users) or change_set.removed_user_ids for change_set in change_sets):
            self.request_overwrite()

    def request_overwrite(self) -> None:
        """Replace every retained checkpoint at the usual interval, because they contain data that was deleted."""
        self._required_write_count = _RETAINED_CHECKPOINT_COUNT

    def request_checkpoint(self) -> None:
        """Make the next checkpoint due now."""
        self._due_at = monotonic()

    def save_if_due(self) -> None:
        """Start a write if one is due. Call it between batches, so that the snapshot matches the source's offsets."""
        jobs = self._jobs
        if monotonic() < self._due_at or jobs.is_running(JobKind.CHECKPOINT) or jobs.is_backing_off(JobKind.CHECKPOINT):
            return
        if self._is_write_required():
            jobs.reserve_next(JobKind.CHECKPOINT)
            if jobs.can_start(JobKind.CHECKPOINT):
                self._start_write()
        elif jobs.can_start(JobKind.CHECKPOINT_CLEANUP):
            self._due_at = monotonic() + self._interval_seconds
            jobs.start(Job(JobKind.CHECKPOINT_CLEANUP, self._checkpoint_store.delete_orphaned_checkpoints))

    def close(self) -> None:
        """Write the final checkpoint, twice if the previous file may contain an erased user."""
        self._jobs.poll_completion(None)
        for _ in range(_RETAINED_CHECKPOINT_COUNT):
            if self._is_write_required():
                self._start_write()
                self._jobs.poll_completion(None)

    def _is_write_required(self) -> bool:
        return self._required_write_count > 0 or self._saved_version != self._get_state_version()

    def _get_state_version(self) -> object:
        counters = self._engine.counters
        quality_counts = counters.quality_state.get("counts_by_replica", {})
        return self._source.get_position(), counters.rebuild_count, counters.change_count_at_training, quality_counts

    def _start_write(self) -> None:
        create_snapshot, position = self._engine.prepare_snapshot(), self._source.get_position()
        dead_letters = self._get_pending_dead_letters()
        version, required_write_count = self._get_state_version(), self._required_write_count
        # A rejected event may identify any user, so it stays on disk no longer than an erased user's data does.
        self._required_write_count = _RETAINED_CHECKPOINT_COUNT if dead_letters else max(required_write_count - 1, 0)

        def write_checkpoint() -> None:
            trim_heap()
            self._checkpoint_store.save(Checkpoint(create_snapshot(), position, dead_letters))
            self._checkpoint_store.delete_orphaned_checkpoints()

        def on_success(_: None) -> None:
            self._saved_version, self.saved_at, self._due_at = version, time(), monotonic() + self._interval_seconds

        def on_failure() -> None:
            self._required_write_count = max(self._required_write_count, required_write_count)

        self._jobs.start(Job(JobKind.CHECKPOINT, write_checkpoint, on_success, on_failure))
