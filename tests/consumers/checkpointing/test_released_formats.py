"""A checkpoint in any released format must load completely. Never rewrite a fixture: add one for each new format."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.support.factories import make_batch
from tests.support.reference_state import RatingEvent, get_live_edges
from thawrec.consumers.checkpointing.file_format import Checkpoint
from thawrec.consumers.checkpointing.migrations import FORMAT
from thawrec.consumers.processing.engine import RecommenderEngine
from thawrec.consumers.processing.stream_processor import StreamProcessor
from thawrec.consumers.scheduling.job_runner import JobRunner
from thawrec.models.numeric.arrays import decode_json_array

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "checkpoints"
RELEASED_FORMATS = 1, 2, 3


def load_engine(path):
    checkpoint = Checkpoint.read(path)
    return checkpoint, RecommenderEngine(checkpoint.snapshot.settings, checkpoint.snapshot.scale, checkpoint.snapshot)


def read_expected(fixture_name):
    return json.loads((FIXTURE_DIRECTORY / f"{fixture_name}.json").read_text())


def get_contents(checkpoint, engine):
    """Return the restored state in the form of a fixture's JSON file."""
    store = engine.model.store
    contents = {
        "ratings": sorted(get_live_edges(store.ratings, store.users, store.items).items()),
        "seen": sorted(get_live_edges(store.seen, store.users, store.items).items()),
        "links": sorted(get_live_edges(store.links, store.users, store.users).items()),
        "users": [(user_id, store.user_profiles.get(user)) for user, user_id in enumerate(store.users.ids)],
        "items": [(item_id, store.item_profiles.get(item)) for item, item_id in enumerate(store.items.ids)],
        "position": checkpoint.position,
        "letters": [
            (letter.code, letter.source_location, letter.payload.decode()) for letter in checkpoint.pending_dead_letters
        ],
        "events": engine.counters.event_count,
        "rebuilds": engine.counters.rebuild_count,
        "clusters": engine.model.clustering.clusters.sizes.tolist(),
        "diff": round(engine.model.clustering.drift.diff, 1),
    }
    return json.loads(json.dumps(contents))


@pytest.mark.parametrize("stored_format", RELEASED_FORMATS)
def test_a_released_format_loads_completely_and_accepts_events(stored_format):
    checkpoint, engine = load_engine(FIXTURE_DIRECTORY / f"format-{stored_format}.npz")
    assert get_contents(checkpoint, engine) == read_expected(f"format-{stored_format}")

    store, rating_count = engine.model.store, len(engine.model.store.ratings)
    before_erasure, before_deletion = RatingEvent("erased", "i1", 5.0, 1), RatingEvent("u1", "retracted", 5.0, 1)
    engine.process_batch(make_batch([before_erasure, before_deletion, RatingEvent("zoe", "i1", 5.0, 1)]))
    assert len(store.ratings) == rating_count + 1
    lists = engine.recommender.recommend(store.users.find_indices(["u1", "zoe"]), 5)
    assert lists.size.tolist() == [5, 5]
    assert np.isfinite(lists.scores).all()
    (withdrawn_item,) = store.items.find_indices(["i0"])
    assert withdrawn_item not in lists.items


@pytest.mark.parametrize("stored_format", [1, 2])
def test_a_blend_without_stored_weights_is_trained_before_the_full_refresh(stored_format):
    _, engine = load_engine(FIXTURE_DIRECTORY / f"format-{stored_format}.npz")
    processor = StreamProcessor(engine, JobRunner(background=False))
    prior_weights = engine.recommender.get_feature_weights()
    assert processor.training_scheduler.is_update_pending
    processor.run_pending_jobs()
    assert not processor.training_scheduler.is_update_pending
    assert engine.recommender.get_feature_weights() != prior_weights


@pytest.mark.parametrize("strategy", ["blend", "tosocial", "popularity", "mf", "user-cf", "taxonomy"])
def test_format_3_keeps_its_lists_and_weights_when_loaded_and_when_saved_again(strategy, tmp_path, monkeypatch):
    # The fixture's lists were ranked before anonymous neighbors had thresholds.
    monkeypatch.setattr("thawrec.models.retrieval.social.MIN_ANONYMOUS_NEIGHBORS", 0)
    monkeypatch.setattr("thawrec.models.retrieval.retriever.MIN_ANONYMOUS_SUPPORTERS", 0)
    monkeypatch.setattr("thawrec.models.recommenders.tosocial.MIN_ANONYMOUS_NEIGHBORS", 0)
    monkeypatch.setattr("thawrec.models.recommenders.tosocial.MIN_ANONYMOUS_SUPPORTERS", 0)
    expected = read_expected(f"format-3-{strategy}")
    expected_lists, expected_weights = expected.pop("lists"), expected.pop("weights")
    saved_path = tmp_path / "checkpoint.npz"
    for path in (FIXTURE_DIRECTORY / f"format-3-{strategy}.npz", saved_path):
        checkpoint, engine = load_engine(path)
        assert get_contents(checkpoint, engine) == expected
        store = engine.model.store
        lists = engine.recommender.recommend(store.users.find_indices(list(expected_lists)), 5)
        assert [[store.items.ids[item] for item in row] for row in lists.items] == list(expected_lists.values())
        assert engine.recommender.get_feature_weights() == expected_weights
        checkpoint._replace(snapshot=engine.create_snapshot()).write(saved_path)
    with np.load(saved_path) as archive:
        assert decode_json_array(archive["header"])["format"] == FORMAT == 4


def test_the_migration_from_format_3_keeps_every_weight():
    path = FIXTURE_DIRECTORY / "format-3-blend.npz"
    with np.load(path) as archive:
        np.testing.assert_array_equal(
            load_engine(path)[1].recommender.ranker.weights, archive["learned.strategy.weights"]
        )


def test_the_popularity_counts_of_format_3_are_refitted_by_the_next_training_run():
    _, engine = load_engine(FIXTURE_DIRECTORY / "format-3-blend.npz")
    assert StreamProcessor(engine, JobRunner(background=False)).training_scheduler.is_update_pending
