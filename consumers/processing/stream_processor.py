"""The processing step of `demo`, `replay`, `evaluate` and `consume`: apply events, notify listeners, start jobs."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from time import monotonic
from typing import Protocol

from ...models.state.store import ChangeSet
from ...stream.events.batch import EventBatch, InteractionColumns, RatingColumns
from ..scheduling.job_runner import JobRunner
from ..scheduling.training_scheduler import TrainingScheduler
from .engine import RecommenderEngine

_MIN_CHUNK_SIZE = 64
_CHUNK_SIZE_DIVISOR = 8
"""A chunk adds at most 1/8 of the stored ratings, so that a small model does not overshoot its rebuild threshold."""


class UpdateListener(Protocol):
    def on_updates(self, change_sets: list[ChangeSet], /) -> None: ...


class StreamProcessor:
    """Feeds batches to an engine.

    Args:
        engine: Applies the events.
        jobs: Runs rebuilds and training.
        listeners: Receive the change sets of every chunk.
        on_model_updated: Called after a rebuild or a training run has outdated every list.
    """

    def __init__(
        self,
        engine: RecommenderEngine,
        jobs: JobRunner,
        listeners: Sequence[UpdateListener] = (),
        on_model_updated: Callable[[], None] = lambda: None,
    ) -> None:
        self.engine, self.jobs, self.listeners = engine, jobs, list(listeners)
        self.training_scheduler = TrainingScheduler(engine, jobs, on_model_updated)
        self._last_batch_at = monotonic()

    @property
    def idle_seconds(self) -> float:
        """The time since the last batch."""
        return monotonic() - self._last_batch_at

    def process_batch(self, batch: EventBatch, *, is_lagging: bool = False) -> None:
        """Apply `batch` in chunks, and start a rebuild if one is due. `is_lagging` means that a backlog follows."""
        for chunk in self._split_batch(batch):
            change_sets = self.engine.process_batch(chunk)
            for listener in self.listeners:
                listener.on_updates(change_sets)
            self.jobs.poll_completion()
            self.training_scheduler.schedule_after_batch(is_lagging=is_lagging)
        self._last_batch_at = monotonic()

    def run_pending_jobs(self) -> None:
        """Start the jobs that an idle stream would trigger, without waiting for the idle timeout."""
        self.training_scheduler.schedule_when_caught_up(idle_seconds=math.inf)

    def _split_batch(self, batch: EventBatch) -> Iterator[EventBatch]:
        if len(batch.ratings or ()) + len(batch.interactions or ()) <= self._get_chunk_size():
            yield batch
            return
        yield replace(batch, ratings=None, interactions=None)
        yield from (EventBatch(ratings=chunk) for chunk in self._split_columns(batch.ratings))
        yield from (EventBatch(interactions=chunk) for chunk in self._split_columns(batch.interactions))

    def _split_columns[C: (RatingColumns, InteractionColumns)](self, columns: C | None) -> Iterator[C]:
        start = 0
        while columns and start < len(columns):
            yield columns.take(slice(start, start := start + self._get_chunk_size()))

    def _get_chunk_size(self) -> int:
        row_count = max(len(self.engine.store.ratings.columns.ts), len(self.engine.store.feedback.interactions))
        return max(_MIN_CHUNK_SIZE, row_count // _CHUNK_SIZE_DIVISOR)
