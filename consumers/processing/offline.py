"""Processes events that are already in memory, and runs jobs synchronously."""

from collections.abc import Callable, Iterable, Mapping

from ...models.settings import ModelSettings
from ...models.state.expiry import ExpiryRule
from ...stream.events.batch import EventBatch
from ..retention.compaction import Compaction
from ..retention.settings import RetentionPolicy
from ..runtime.tuning import trim_heap
from ..scheduling.job_runner import JobRunner
from ..sharding.growth import GrowthMonitor
from .engine import RecommenderEngine
from .engine_snapshot import EngineSnapshot
from .stream_processor import StreamProcessor

_CHUNK_SIZE = 1 << 15


def run_offline(
    settings: ModelSettings,
    scale: tuple[float, float] | None,
    batch: EventBatch,
    on_progress: Callable[[int], None] | None = None,
    snapshot: EngineSnapshot | None = None,
    erasures: Mapping[str, int] | None = None,
    retention: RetentionPolicy | None = None,
) -> RecommenderEngine:
    """Process `batch` and the jobs that are then due. The result is deterministic.

    Args:
        settings: The model settings.
        scale: The lowest and the highest rating, or None if there are no ratings.
        batch: The events, in time order.
        on_progress: Called after each chunk, with the number of events in it.
        snapshot: The initial state. If None, the engine starts empty.
        erasures: The erasures that `reset` kept, which apply if there is no `snapshot`.
        retention: What expires. If None, nothing does.
    """
    engine = RecommenderEngine(settings, scale, snapshot, retention)
    if erasures and not snapshot:
        engine.restore_erasures(erasures)
    apply_backfill(engine, batch, on_progress)
    run_idle_jobs(engine)
    return engine


def apply_backfill(
    engine: RecommenderEngine, batch: EventBatch, on_progress: Callable[[int], None] | None = None
) -> None:
    """Apply `batch`, with only the rebuilds that its events trigger. See `run_offline` for the arguments."""
    if engine.watermark:
        engine.watermark.advance(batch)  # so that events that would expire by the end are never stored
    processor, event_count = StreamProcessor(engine, JobRunner(background=False)), len(batch)
    for chunk in batch.iter_chunks(_CHUNK_SIZE) if event_count > 1 else [batch]:
        processor.process_batch(chunk)
        if on_progress:
            on_progress(len(chunk))
    engine.counters.backfilled_count += event_count


def apply_backfill_parts(
    engine: RecommenderEngine, parts: Iterable[EventBatch], on_progress: Callable[[int], None] | None = None
) -> None:
    """Call `apply_backfill` on each of `parts`, and prune other shards' events whenever enough have accumulated."""
    growth_monitor = GrowthMonitor(engine)
    for part in parts:
        apply_backfill(engine, part, on_progress)
        if growth_monitor.is_pruning_due():
            _run_compaction(engine, is_caught_up=False)
            growth_monitor.record_pruning()
            trim_heap()


def run_idle_jobs(engine: RecommenderEngine) -> None:
    """Run the compaction, the rebuild and the training that an idle stream would trigger."""
    if engine.watermark or engine.shard_policy:
        _run_compaction(engine, is_caught_up=True)
    StreamProcessor(engine, JobRunner(background=False)).run_pending_jobs()


def _run_compaction(engine: RecommenderEngine, *, is_caught_up: bool) -> None:
    rule = engine.watermark.get_expiry_rule(is_caught_up=is_caught_up) if engine.watermark else ExpiryRule(0)
    compaction = Compaction(engine, rule)
    compaction.finish(compaction.build_generation())
