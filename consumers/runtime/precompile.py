"""Loads every kernel and slow import before the processing loop starts, where each would cause a stall.

Run as a program, it compiles the kernels of every strategy into numba's cache, as the image build does.
"""

from typing import get_args

import numpy as np
import orjson

from ...models.feedback.timestamps import argsort_by_time
from ...models.numeric.arrays import TimestampArray
from ...models.queries.warmup import run_sample_requests
from ...models.ranking.list_merging import extend_lists
from ...models.settings import ModelSettings, StrategyName
from ...models.training.splits import TrainingSample
from ...stream.events.batch import AliasColumns, EventBatch, LinkColumns, ProfileEvent, RatingColumns
from ...stream.events.field_mapping import FieldMapping
from ...stream.queries.inspection_request import InspectionRequest
from ...stream.serialization.json_parser import MIN_ARROW_LINES, JsonEventParser
from ..inspection.report import create_report
from ..processing.engine import RecommenderEngine
from ..processing.stream_processor import StreamProcessor
from ..publishing.backlog import PublishBacklog
from ..publishing.published_cache import PublishedListCache
from ..publishing.refresh_queue import RefreshQueue
from ..quality.counts import create_counts
from ..quality.event_scorer import EventScorer
from ..scheduling.job_runner import JobRunner

_USER_COUNT, _ITEM_COUNT, _RATING_COUNT, _PROFILE_COUNT = 150, 140, 2400, 20
"""There are more items than candidates, so that a long list needs the second retrieval."""
_USER_FIELDS = {"attributes": {"a": "b"}, "interests": [["c"]], "perception": [1.0]}
_ITEM_FIELDS = {"title": "title", "categories": [["c"]], "embedding": [1.0]}


def precompile_kernels(settings: ModelSettings, scale: tuple[float, float]) -> RecommenderEngine:
    """Run synthetic events through every code path that `settings` uses, and return the resulting engine."""
    engine = RecommenderEngine(settings, scale)
    processor = StreamProcessor(engine, JobRunner(background=False))
    timestamps_ms = np.arange(_RATING_COUNT) * 1000
    processor.process_batch(_generate_events(scale, timestamps_ms))
    processor.run_pending_jobs()
    erasure, withdrawal = ProfileEvent("0", int(timestamps_ms[-1]), None), ProfileEvent("0", 1, None)
    processor.process_batch(EventBatch(users=[erasure], items=[withdrawal]))
    engine.recommender.recommend(np.arange(-1, 2, dtype=np.int32), _ITEM_COUNT)
    engine.recommender.fill_with_popular_items(lists := engine.recommender.recommend(np.ones(1, np.int32)))
    extend_lists(lists, np.zeros(1, np.int32), lists)  # only a list that truncated retrieval left short needs it
    run_sample_requests(engine.queries, user_id="1", item_id="1")
    create_report(engine, InspectionRequest("user", "1", why_not=["1", "2", "3"]))
    if engine.recommender.is_trainable:
        # Training samples users only from a large store.
        TrainingSample.from_snapshot(engine.store.create_snapshot(), settings.seed, max_edges=_USER_COUNT)
        # It sorts only informative timestamps. Passing such timestamps to the engine would run the slow backtests.
        argsort_by_time(timestamps_ms * 60)
    RefreshQueue().enqueue(np.zeros(1, np.int32))
    PublishedListCache(1).find_lists_with_unavailable_items(engine.model.item_statistics.is_available)
    for event_type in ("social", "users"):
        fields = _USER_FIELDS if event_type == "users" else {"friend": 2, "mutual": True}
        lines = [orjson.dumps({"user": event_type, **fields})] * MIN_ARROW_LINES
        parser = JsonEventParser(event_type, scale, FieldMapping(), live=True)
        processor.process_batch(parser.parse(lines, timestamps_ms)[0])
    scorer = EventScorer(engine, PublishBacklog(engine.store.users), PublishedListCache(settings.top_k), 0)
    _precompile_interactions(processor, timestamps_ms)
    scorer.score_new_events(create_counts(0))
    _ = engine.monitor.rmse  # imports river's metrics
    return engine


def _precompile_interactions(processor: StreamProcessor, timestamps_ms: TimestampArray) -> None:
    """Run the paths of interactions and aliases, which may arrive at any time, even if the stream has only ratings."""
    types = "view", "purchase", "dislike", "impression"
    events = (
        {"user": str(row % _PROFILE_COUNT), "item": str(row % 59), "type": types[row % 4], "deleted": row % 9 == 0}
        for row in range(MIN_ARROW_LINES)
    )
    parser = JsonEventParser("interactions", None, FieldMapping(), live=True)
    batch = parser.parse(list(map(orjson.dumps, events)), timestamps_ms)[0]
    batch.aliases = AliasColumns(["1"], ["2"], timestamps_ms[1:2])
    processor.engine.process_batch(batch)
    processor.engine.process_batch(EventBatch(users=[ProfileEvent("1", int(timestamps_ms[-1]), None)]))
    processor.engine.recommender.recommend(np.arange(-1, _PROFILE_COUNT, dtype=np.int32), _ITEM_COUNT)


def _generate_events(scale: tuple[float, float], timestamps_ms: TimestampArray) -> EventBatch:
    rng = np.random.default_rng(0)
    user_ids = rng.integers(_USER_COUNT, size=_RATING_COUNT).astype(str).tolist()
    item_ids = rng.integers(_ITEM_COUNT, size=_RATING_COUNT).astype(str).tolist()
    values = rng.uniform(*scale, _RATING_COUNT).astype(np.float32)
    link_count = _RATING_COUNT - 1
    return EventBatch(
        RatingColumns(user_ids, item_ids, values, timestamps_ms, np.zeros(_RATING_COUNT, np.bool_)),
        LinkColumns(
            user_ids[:-1],
            user_ids[1:],
            np.ones(link_count, np.float32),
            timestamps_ms[1:],
            np.ones(link_count, np.bool_),
        ),
        [ProfileEvent(user_id, 0, _USER_FIELDS) for user_id in user_ids[:_PROFILE_COUNT]],
        [ProfileEvent(item_id, 0, _ITEM_FIELDS) for item_id in (*item_ids[:_PROFILE_COUNT], "1", "unrated")],
    )


def _precompile_all_strategies() -> None:
    for strategy in get_args(StrategyName):
        engine = precompile_kernels(ModelSettings(strategy=strategy), (1.0, 5.0))
        engine.recommender.score_items(1, np.arange(2, dtype=np.int32))  # only `evaluate` calls it
    precompile_kernels(ModelSettings(strategy="tosocial", selection="bandit"), (1.0, 5.0))


if __name__ == "__main__":
    _precompile_all_strategies()
