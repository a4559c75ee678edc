from itertools import count

import numpy as np

from tests.support.factories import make_batch, make_engine, make_rating_grid
from tests.support.reference_state import SCALE, RatingEvent
from thawrec.consumers.processing.offline import run_offline
from thawrec.consumers.processing.stream_processor import StreamProcessor
from thawrec.consumers.scheduling import job_runner, training_scheduler
from thawrec.consumers.scheduling.job_runner import JobRunner
from thawrec.models.clustering.recluster_job import ReclusterJob
from thawrec.models.settings import ModelSettings


def test_replay_is_deterministic():
    first, second = (
        dict(run_offline(ModelSettings(), SCALE, make_batch(make_rating_grid(90, 60))).create_snapshot().iter_arrays())
        for _ in range(2)
    )
    np.testing.assert_equal(first, second)


def test_large_batch_triggers_intermediate_rebuilds():
    rebuilds = run_offline(
        ModelSettings(strategy="tosocial"), SCALE, make_batch(make_rating_grid(90, 60))
    ).history.rebuilds
    assert len(rebuilds) >= 5
    assert all(rebuild.diff_before >= rebuild.threshold for rebuild in rebuilds if rebuild.cause == "threshold")


def test_preference_drift_triggers_an_early_rebuild():
    rng = np.random.default_rng(0)
    users, items = rng.integers(2000, size=(2, 24_000))
    is_liked = (items % 2 == 0) ^ (np.arange(24_000) >= 20_000)
    events = [
        RatingEvent(f"u{u}", f"i{i % 200}", 5.0 if liked else 1.0)
        for u, i, liked in zip(users, items, is_liked, strict=True)
    ]
    engine = run_offline(ModelSettings(strategy="tosocial", rebuild_rise=1e9), SCALE, make_batch(events))
    drift_event_counts = [rebuild.events for rebuild in engine.history.rebuilds if rebuild.cause == "drift"]
    assert drift_event_counts
    assert min(drift_event_counts) > 20_000


def test_failed_rebuild_is_reported_and_retried_while_processing_continues(monkeypatch, caplog):
    processor = StreamProcessor(make_engine(), JobRunner(background=True))
    with monkeypatch.context() as patch:
        patch.setattr(ReclusterJob, "run", lambda _: 1 / 0)
        processor.process_batch(make_batch(make_rating_grid()))
    assert (len(processor.engine.model.store.ratings), processor.engine.counters.rebuild_count) == (
        len(make_rating_grid()),
        0,
    )
    assert "ZeroDivisionError" in processor.jobs.errors["rebuild"]
    assert "rebuild failed" in caplog.text
    monkeypatch.setattr(job_runner, "_RETRY_INTERVAL_SECONDS", 0)
    processor.run_pending_jobs()
    assert (processor.engine.counters.rebuild_count, processor.jobs.errors) == (1, {})


def test_lagging_processor_defers_rebuilds_until_caught_up(monkeypatch):
    monkeypatch.setattr(job_runner, "monotonic", count().__next__)
    monkeypatch.setattr(training_scheduler, "_MIN_BACKGROUND_REBUILD_RATINGS", 0)
    caught_up, lagging = processors = [StreamProcessor(make_engine(), JobRunner(background=True)) for _ in range(2)]
    for processor in processors:
        for batch in make_batch(make_rating_grid(90, 60)).iter_chunks(64):
            processor.process_batch(batch, is_lagging=processor is lagging)
            processor.jobs.poll_completion(None)
    assert 1 <= lagging.engine.counters.rebuild_count < caught_up.engine.counters.rebuild_count / 2
    lagging.training_scheduler.schedule_when_caught_up(idle_seconds=0)
    lagging.jobs.poll_completion(None)
    assert lagging.engine.model.clustering.drift.diff < lagging.engine.model.clustering.threshold


def test_drift_skips_the_rebuild_cooldown(monkeypatch):
    monkeypatch.setattr(training_scheduler, "_MIN_BACKGROUND_REBUILD_RATINGS", 0)
    monkeypatch.setattr(training_scheduler, "_COOLDOWN_FACTOR", 1e9)
    processor = StreamProcessor(make_engine(), JobRunner(background=True))
    processor.process_batch(make_batch(make_rating_grid(90, 60)), is_lagging=True)
    processor.jobs.poll_completion(None)
    processor.engine.is_drift_detected = True
    processor.training_scheduler.schedule_after_batch(is_lagging=True)
    processor.jobs.poll_completion(None)
    assert processor.engine.counters.rebuild_count == 2
