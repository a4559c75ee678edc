"""Runs slow jobs one at a time: in a background thread, or synchronously where a run must be deterministic."""

import logging
import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from enum import StrEnum
from time import monotonic
from typing import Any, NamedTuple

from ...models.numeric.parallel import disable_parallelism

logger = logging.getLogger(__name__)

_RETRY_INTERVAL_SECONDS = 5


class JobKind(StrEnum):
    """The values are released: they are metric labels, and keys of `job_seconds` and `problems` in the status."""

    REBUILD = "rebuild"
    TRAINING = "study"
    CHECKPOINT = "checkpoint"
    CHECKPOINT_CLEANUP = "tidying"
    COMPACTION = "compaction"


_JOB_DESCRIPTIONS = {
    JobKind.REBUILD: "rebuild",
    JobKind.TRAINING: "training run",
    JobKind.CHECKPOINT: "checkpoint",
    JobKind.CHECKPOINT_CLEANUP: "checkpoint cleanup",
    JobKind.COMPACTION: "compaction",
}
"""The name of each kind in log messages."""


class Job[T](NamedTuple):
    kind: JobKind
    run: Callable[[], T]
    """Runs on the job thread and changes no model state. It reads snapshots, and the live factors by design."""
    on_success: Callable[[T], None] = lambda _: None
    """Runs on the processing loop."""
    on_failure: Callable[[], None] = lambda: None
    """Runs on the processing loop."""


class _RunningJob(NamedTuple):
    job: Job[Any]
    future: Future[Any]
    started_at: float


class JobRunner:
    """With `background`, a job's error is recorded in `errors` and delays the next attempt. Without, it is raised."""

    def __init__(self, *, background: bool) -> None:
        self._executor = ThreadPoolExecutor(1, "thawrec-job", disable_parallelism) if background else None
        self._running: _RunningJob | None = None
        self._reserved_kind: JobKind | None = None
        self._finished_at: dict[JobKind, float] = {}
        self.duration_seconds: dict[JobKind, float] = {}
        """The duration of the last job of each kind."""
        self.errors: dict[JobKind, str] = {}
        """The error of each kind whose last job failed."""

    @property
    def is_busy(self) -> bool:
        return self._running is not None

    def is_running(self, kind: JobKind) -> bool:
        return self._running is not None and self._running.job.kind == kind

    def is_backing_off(self, kind: JobKind) -> bool:
        """Return whether a job of `kind` failed less than `_RETRY_INTERVAL_SECONDS` ago."""
        return kind in self.errors and self.get_seconds_since(kind) < _RETRY_INTERVAL_SECONDS

    def can_start(self, kind: JobKind) -> bool:
        return not self._running and self._reserved_kind in (None, kind) and not self.is_backing_off(kind)

    def get_seconds_since(self, kind: JobKind) -> float:
        """Return the time since a job of `kind` last finished, or infinity if none has."""
        return monotonic() - self._finished_at.get(kind, -math.inf)

    def reserve_next(self, kind: JobKind) -> None:
        """Let no job of another kind start until one of `kind` has started."""
        self._reserved_kind = kind

    def start[T](self, job: Job[T]) -> None:
        """Start `job`. No other job may be running."""
        if self._reserved_kind == job.kind:
            self._reserved_kind = None
        if self._executor is None:
            job.on_success(job.run())
            return
        self._running = _RunningJob(job, self._executor.submit(job.run), monotonic())

    def poll_completion(self, timeout_seconds: float | None = 0) -> None:
        """Call the running job's callback if it finishes within `timeout_seconds`. None waits indefinitely."""
        if not self._running or not wait([self._running.future], timeout_seconds).done:
            return
        (job, future, started_at), self._running = self._running, None
        self._finished_at[job.kind] = monotonic()
        self.duration_seconds[job.kind] = self._finished_at[job.kind] - started_at
        if error := future.exception():
            self.errors[job.kind] = f"{type(error).__name__}: {error}"
            traceback_source = None if isinstance(error, OSError) else error
            description = _JOB_DESCRIPTIONS[job.kind]
            logger.error("the %s failed, and will be retried: %s", description, error, exc_info=traceback_source)
            job.on_failure()
        else:
            self.errors.pop(job.kind, None)
            job.on_success(future.result())
