import random

import numpy as np
import pytest

from tests.support.pipeline import HOUR_MS, add_timestamps
from tests.support.reference_state import DELETED, SCALE, LinkEvent, RatingEvent, apply_events, make_model
from tests.support.synthetic_data import generate_genre_events, get_lists, train_recommender
from thawrec.models.features.feature import Input
from thawrec.models.pipeline import Pipeline
from thawrec.models.ranking.ranked_lists import UNKNOWN_USER
from thawrec.models.registry import RATING_PIPELINE
from thawrec.models.settings import ModelSettings
from thawrec.models.training import training_set
from thawrec.models.training.splits import TrainingSample, iter_splits


def create_snapshot(events):
    model = make_model()
    apply_events(model, events)
    return model.store.create_snapshot()


def create_sample(events):
    return TrainingSample.from_snapshot(create_snapshot(events), seed=0)


def get_pairs(ratings):
    return set(zip(ratings.source.tolist(), ratings.target.tolist(), strict=True))


def make_group_events(are_links_predictive):
    """Each group of ten users likes its own eight items. Links stay within the group if `are_links_predictive`."""
    rng, users = random.Random(0), range(900)
    events = [
        RatingEvent(f"u{user}", f"i{user // 10}-{item}", 5.0) for user in users for item in rng.sample(range(8), 4)
    ]
    events += [
        RatingEvent(f"u{user}", f"popular {item}", 5.0)
        for user in users
        for item in set(rng.choices(range(30), range(30, 0, -1), k=4))
    ]
    for user in users:
        population = range(user // 10 * 10, user // 10 * 10 + 10) if are_links_predictive else users
        events += [LinkEvent(f"u{user}", f"u{friend}") for friend in rng.sample(population, 3) if friend != user]
    return events


def sum_social_weights(recommender):
    weights = recommender.get_feature_weights()["new, linked"]
    return sum(weights[feature.label] for feature in RATING_PIPELINE.features if Input.LINKS in feature.required_inputs)


@pytest.mark.parametrize("interval_ms", [0, HOUR_MS], ids=["no timestamps", "hourly"])
def test_validation_ratings_do_not_affect_features(interval_ms, monkeypatch):
    sample, settings = create_sample(add_timestamps(generate_genre_events(), interval_ms)), ModelSettings()
    monkeypatch.setattr(training_set, "MAX_FOLD_COUNT", 1)
    ((_, validation),) = iter_splits(sample, 1, settings.cold_ratings, np.random.default_rng(settings.seed))
    ratings, validation_pairs = sample.snapshot.ratings, get_pairs(validation)
    pairs = zip(ratings.source.tolist(), ratings.target.tolist(), strict=True)
    is_validation = np.array([pair in validation_pairs for pair in pairs])
    altered_ratings = ratings._replace(
        target=np.where(is_validation, (ratings.target + 25) % 50, ratings.target),
        value=np.where(is_validation, 6 - ratings.value, ratings.value),
    )
    altered_sample = sample._replace(snapshot=sample.snapshot._replace(ratings=altered_ratings))
    iter_feature_batches, batches_by_run = Pipeline.iter_feature_batches, []

    def record_all_users(pipeline, query):
        all_users = np.arange(len(sample.snapshot.users), dtype=np.int32)
        batches_by_run.append(list(iter_feature_batches(pipeline, query._replace(users=all_users))))
        return iter_feature_batches(pipeline, query)

    monkeypatch.setattr(Pipeline, "iter_feature_batches", record_all_users)
    examples = training_set.build_training_set(settings, SCALE, RATING_PIPELINE, sample)
    altered_examples = training_set.build_training_set(settings, SCALE, RATING_PIPELINE, altered_sample)
    assert is_validation.sum() > 100
    assert not np.array_equal(examples.gains, altered_examples.gains)
    for batch, altered_batch in zip(*batches_by_run, strict=True):
        assert batch.values.any()
        np.testing.assert_array_equal(batch.segments, altered_batch.segments)
        np.testing.assert_array_equal(batch.candidates.items, altered_batch.candidates.items)
        np.testing.assert_array_equal(batch.values, altered_batch.values)
        np.testing.assert_array_equal(batch.is_supported, altered_batch.is_supported)


@pytest.mark.parametrize("interval_ms", [0, 1, HOUR_MS], ids=["no timestamps", "bulk import", "hourly"])
def test_every_split_is_disjoint_and_has_new_cold_and_warm_users(interval_ms):
    sample = create_sample(add_timestamps(generate_genre_events(), interval_ms))
    for train, validation in iter_splits(sample, 3, 5, np.random.default_rng(0)):
        assert not get_pairs(train) & get_pairs(validation)
        train_counts = np.bincount(train.source, minlength=len(sample.snapshot.users))[validation.source]
        assert set(np.digitize(train_counts, [1, 6])) == {0, 1, 2}
        assert (train.ts.max() < validation.ts.min()) == (interval_ms == HOUR_MS)


@pytest.mark.parametrize("interval_ms", [0, 1], ids=["no timestamps", "bulk import"])
def test_a_backfill_is_not_split_by_time(interval_ms):
    live_events = [
        RatingEvent(f"live {index // 3}", f"popular {index % 30}", 5.0, (index + 10) * HOUR_MS) for index in range(700)
    ]
    sample = create_sample(add_timestamps(make_group_events(True), interval_ms) + live_events)
    for train, validation in iter_splits(sample, 5, 5, np.random.default_rng(0)):
        assert validation.ts.min() < HOUR_MS < train.ts.max()


def test_a_sample_is_bounded_and_includes_the_followees_of_validated_users():
    snapshot = create_snapshot(make_group_events(True))
    snapshot = snapshot._replace(erased_at=-2 - np.arange(len(snapshot.users)))  # encodes each original index
    sample, ratings, links = TrainingSample.from_snapshot(snapshot, 0, max_edges=3000), snapshot.ratings, snapshot.links
    original_indices, sampled = -2 - sample.snapshot.erased_at, sample.snapshot.ratings
    drawn_users = original_indices[sample.has_all_followees]
    expected_users = np.union1d(drawn_users, links.target[np.isin(links.source, drawn_users)])
    assert 1000 < len(sampled.ts) <= 3000
    assert len(original_indices) < len(snapshot.users)
    expected_pairs = get_pairs(ratings.take(np.isin(ratings.source, expected_users)))
    assert get_pairs(sampled._replace(source=original_indices[sampled.source])) == expected_pairs
    ((_, validation),) = iter_splits(sample, 1, 5, np.random.default_rng(0))
    assert len(validation.ts)
    assert sample.has_all_followees[validation.source].all()


@pytest.mark.parametrize("are_links_predictive", [True, False])
def test_links_decide_a_list_only_if_they_are_predictive(are_links_predictive):
    recommender = train_recommender(make_group_events(are_links_predictive))
    apply_events(recommender.model, [LinkEvent("new", f"u{friend}") for friend in range(3)], recommender)
    (item_ids,) = get_lists(recommender, "new", k=5)
    assert sum(item_id.startswith("i0-" if are_links_predictive else "popular") for item_id in item_ids) >= 4, item_ids


@pytest.mark.parametrize("interval_ms", [0, 1], ids=["no timestamps", "bulk import"])
def test_the_order_of_topics_has_little_effect_on_the_weights(interval_ms):
    events = add_timestamps(make_group_events(True), interval_ms)
    ratings_first = train_recommender(events)
    links_first = train_recommender(sorted(events, key=lambda event: isinstance(event, RatingEvent)))
    assert sum_social_weights(links_first) == pytest.approx(sum_social_weights(ratings_first), rel=0.15)


def test_events_during_training_are_not_lost():
    events = add_timestamps(generate_genre_events(), HOUR_MS)
    recommender, now_ms = train_recommender(events), (len(events) + 1) * HOUR_MS
    store = recommender.model.store
    result = recommender.train(store.create_snapshot())
    deletions = [
        event._replace(value=DELETED, ts=now_ms)
        for event in events
        if isinstance(event, RatingEvent) and event.item == "sci-fi 0"
    ]
    # Existing users, because the likes of new accounts alone cannot make an item popular.
    users = list(dict.fromkeys(event.user for event in events if isinstance(event, RatingEvent)))[:40]
    likes = [RatingEvent(user, "new item", 5.0, now_ms) for user in users]
    apply_events(recommender.model, deletions + likes, recommender)
    recommender.load_training_result(result)
    scores = recommender.score_items(UNKNOWN_USER, np.arange(len(store.items), dtype=np.int32))
    assert store.items.ids[scores.argmax()] == "new item"
    assert store.items.ids[scores.argmin()] == "sci-fi 0"
