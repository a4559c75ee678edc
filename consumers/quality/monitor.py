"""Measures this replica's lists, and combines the result with the other replicas'."""

from typing import Protocol

import numpy as np

from ...models.numeric.arrays import IndexArray
from ...models.state.store import ChangeSet
from ..experiments.assignment import BUCKET_COUNT
from ..monitoring.status import Status
from ..processing.engine import RecommenderEngine
from ..publishing.backlog import PublishBacklog
from ..publishing.published_cache import PublishedListCache
from .aggregate import QualityAggregate
from .coverage import CoverageScanner, Sketch, estimate_distinct_count
from .event_scorer import EventScorer
from .summary import summarize_experiment, summarize_quality


class AggregateStore(Protocol):
    def read_quality_aggregate(self) -> bytes | None: ...
    def write_quality_aggregate(self, payload: bytes) -> None: ...


class QualityMonitor:
    """A listener of `StreamProcessor`. Between `start_measuring` and `stop_measuring`, it scores each chunk of events.

    Args:
        engine: The model state. Its counters hold the aggregate for checkpoints.
        backlog: Knows which users this replica owns.
        cache: The users' published lists.
        replica_id: Identifies this replica's sums. It must be stable across restarts.

    Attributes:
        is_live: Whether the next batch is current. A backlog's events responded to lists that no longer exist.
    """

    def __init__(
        self, engine: RecommenderEngine, backlog: PublishBacklog, cache: PublishedListCache, replica_id: str
    ) -> None:
        self._engine, self._backlog, self._cache = engine, backlog, cache
        settings, experiment = engine.settings, engine.experiment
        strategies = experiment.split if experiment else settings.strategy
        measurement_id = f"{strategies} top_k={settings.top_k} cold_ratings={settings.cold_ratings}"
        unit_count = len(experiment.variants) * BUCKET_COUNT if experiment else 0
        self._aggregate = QualityAggregate(measurement_id, replica_id, unit_count)
        self._aggregate.merge_state(engine.counters.quality_state)
        self._scorer: EventScorer | None = None
        self._coverage_scanner = CoverageScanner(cache, engine.store.items)
        self._subset_index, self._subset_count = 0, 1
        self._sketch: Sketch | None = None
        self.is_live = False

    def start_measuring(self, subset_index: int, subset_count: int) -> None:
        """Measure the users that `backlog` now owns, which are subset `subset_index` of `subset_count`."""
        self._subset_index, self._subset_count, self._sketch = subset_index, subset_count, None
        self._scorer = EventScorer(self._engine, self._backlog, self._cache, len(self._engine.store.users))

    def stop_measuring(self) -> None:
        self._scorer = self._sketch = None

    def on_updates(self, _: list[ChangeSet], /) -> None:
        if self._scorer and self.is_live:
            self._scorer.score_new_events(self._aggregate.local_counts)
        elif self._scorer:
            self._scorer.skip_new_events()

    def reindex(self, new_users: IndexArray) -> None:
        """Follow a compaction. `new_users` gives the new index for each old one, or -1."""
        self._coverage_scanner = CoverageScanner(self._cache, self._engine.store.items)
        if self._scorer:
            inherited_user_count = int(np.count_nonzero(new_users[: self._scorer.inherited_user_count] >= 0))
            self._scorer = EventScorer(self._engine, self._backlog, self._cache, inherited_user_count)

    def refresh_lists(self) -> None:
        """Update the default list, the trending list and the coverage. Call it every second."""
        if not self._scorer:
            return
        self._scorer.refresh_shared_lists()
        if (sketch := self._coverage_scanner.scan_lists(len(self._engine.store.users))) is not None:
            self._sketch = sketch
        self._add_local_sketch()

    def exchange_aggregate(self, store: AggregateStore) -> None:
        """Merge the aggregate in `store`, and write it back. The next exchange repairs a concurrent overwrite."""
        if stored_payload := store.read_quality_aggregate():
            self._aggregate.merge_json(stored_payload)
        self._add_local_sketch()
        if (payload := self._aggregate.to_json()) != stored_payload:
            store.write_quality_aggregate(payload)

    def save_aggregate(self) -> None:
        """Copy the aggregate to the engine's counters, for the next checkpoint."""
        self._engine.counters.quality_state = self._aggregate.get_state()

    def update_status(self, status: Status) -> None:
        """Set the quality fields of `status` to the figures of the whole service."""
        engine, aggregate, counts = self._engine, self._aggregate, self._aggregate.sum_counts()
        coverage = None
        if aggregate.sketches and status.item_count:
            coverage = min(estimate_distinct_count(aggregate.sketches.values()) / status.item_count, 1)
        status.quality = summarize_quality(counts, aggregate.started_at, engine.settings.top_k, coverage)
        if engine.experiment and engine.variant_assigner:
            user_counts = engine.variant_assigner.count_users()
            status.experiment, status.variants = summarize_experiment(counts, engine.experiment, user_counts)

    def _add_local_sketch(self) -> None:
        """Also drop the sketches from before a change of the shard count, or of this shard's replica count."""
        if self._sketch is not None:
            policy, suffix = self._engine.shard_policy, f"/{self._subset_count}"
            shard_index, shard_count = policy.shard if policy else (0, 1)
            prefix = f"{shard_count}:{shard_index}:"
            self._aggregate.sketches = {
                subset: sketch
                for subset, sketch in self._aggregate.sketches.items()
                if (subset.endswith(suffix) if subset.startswith(prefix) else subset.startswith(f"{shard_count}:"))
            } | {f"{prefix}{self._subset_index}{suffix}": self._sketch}
