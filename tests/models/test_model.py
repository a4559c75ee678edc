import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import example, given

from tests.support.reference_state import (
    DELETED,
    SCALE,
    ItemEvent,
    RatingEvent,
    ReferenceState,
    UserEvent,
    apply_events,
    batches,
    make_model,
    rebuild_clusters,
)
from tests.support.repeated_keys import repeated_key_batches
from thawrec.models.factorization.online_model import predict_rating
from thawrec.models.model import Model
from thawrec.models.settings import ModelSettings
from thawrec.models.similarity.rating_neighbors import RatingNorms
from thawrec.models.state.store import StateSnapshot

any_batches = batches | repeated_key_batches


def compute_prediction_matrix(factors, user_count, item_count):
    """Users and items that were added after the snapshot `factors` have zero factors."""
    user, item = np.zeros((user_count, factors.user.shape[1])), np.zeros((item_count, factors.item.shape[1]))
    user[: len(factors.user)], item[: len(factors.item)] = factors.user, factors.item
    return factors.mean + user[:, -1:] + item[:, -1] + user[:, :-1] @ item[:, :-1].T


def assert_cluster_statistics_are_exact(model):
    store, clusters, drift = model.store, model.clustering.clusters, model.clustering.drift
    ratings = store.ratings.columns.drop_tombstones()
    predictions = compute_prediction_matrix(drift.factors, len(store.users), len(store.items))
    errors = ratings.value - predictions[ratings.source, ratings.target]
    assert drift.diff == pytest.approx(np.abs(errors).sum(), abs=1e-3, rel=1e-6)
    member_labels, rater_labels = clusters.labels[clusters.labels >= 0], clusters.labels[ratings.source]
    assert clusters.sizes.tolist() == np.bincount(member_labels, minlength=len(clusters.sizes)).tolist()
    is_member = rater_labels >= 0
    for counts, is_counted in (
        (clusters.rating_counts, is_member),
        (clusters.like_counts, is_member & (ratings.value >= 4)),
    ):
        expected = Counter(zip(ratings.target[is_counted], rater_labels[is_counted], strict=True))
        assert {cell: counts[cell] for cell in zip(*counts.nonzero(), strict=True)} == expected


def assert_item_statistics_are_exact(model, reference):
    statistics, item_ids = model.item_statistics, list(model.store.items.ids)
    rating_counts = Counter(item for _, item in reference.ratings)
    like_counts = Counter(item for (_, item), value in reference.ratings.items() if value >= 4)
    for item, item_id in enumerate(item_ids):
        assert statistics.rating_counts[item] == rating_counts[item_id]
        assert statistics.like_counts[item] == like_counts[item_id]
        assert statistics.is_available[item] == (item_id in reference.available_items)
    expected = sorted(
        (item for item in item_ids if item in reference.available_items), key=lambda item: -rating_counts[item]
    )
    assert [item_ids[item] for item in statistics.get_popular_items()] == expected


def restore_model(model):
    snapshot = StateSnapshot.from_state(dict(model.store.create_snapshot().iter_arrays()))
    return Model(model.settings, SCALE, snapshot, model.prepare_state()())


@given(any_batches, any_batches, any_batches)
def test_cluster_statistics_equal_recomputation_before_during_and_after_a_rebuild(before, during, after):
    model = make_model(cold_ratings=1, clusters=2)
    apply_events(model, itertools.chain(*before))
    assert_cluster_statistics_are_exact(model)
    run_rebuild = model.clustering.prepare_rebuild()
    for batch in during:
        apply_events(model, batch)
    assert_cluster_statistics_are_exact(model)
    model.clustering.finish_rebuild(run_rebuild())
    assert_cluster_statistics_are_exact(model)
    for batch in after:
        apply_events(model, batch)
        assert_cluster_statistics_are_exact(model)

    restored = restore_model(model)
    assert_cluster_statistics_are_exact(restored)
    assert restored.clustering.drift.diff == pytest.approx(model.clustering.drift.diff, abs=1e-3)
    assert restored.clustering.threshold == pytest.approx(model.clustering.threshold, abs=1e-3)


@given(any_batches)
@example([[RatingEvent("a", "i0", 5.0, 10 * index) for index in range(10)], [UserEvent("a", None, 1000)]])
@example([[RatingEvent("a", "i0", value, ts) for ts, value in enumerate([5.0, DELETED] * 2)], [ItemEvent("i0", {})]])
def test_item_statistics_equal_recomputation_under_any_batching(event_batches):
    model, events = make_model(), []
    for batch in event_batches:
        apply_events(model, batch)
        events += batch
        assert_item_statistics_are_exact(model, ReferenceState(events))
    assert_item_statistics_are_exact(restore_model(model), ReferenceState(events))


@given(any_batches)
def test_rating_norms_equal_recomputation_under_any_batching(event_batches):
    model, events = make_model(), []
    norms = RatingNorms(model.store.ratings)

    class NormUpdater:
        def apply_changes(self, change_set):
            norms.apply_changes(change_set.ratings)

    for batch in event_batches:
        apply_events(model, batch, NormUpdater())
        events += batch
        ratings = ReferenceState(events).ratings
        for user, user_id in enumerate(model.store.users.ids):
            expected = sum(value**2 for (rater, _), value in ratings.items() if rater == user_id)
            assert norms.squared_norms[user] == expected


def generate_random_ratings(rating_count):
    rng = np.random.default_rng(0)
    users, items = rng.integers(rating_count // 10, size=rating_count), rng.integers(500, size=rating_count)
    rows = zip(users, items, rng.integers(1, 6, rating_count), strict=True)
    return [RatingEvent(f"u{user}", f"i{item}", float(value)) for user, item, value in rows]


@pytest.mark.parametrize(("rating_count", "min_rebuilds", "max_rebuilds"), [(100, 1, 6), (100_000, 10, 60)])
def test_default_threshold_gives_few_rebuilds_at_any_size(rating_count, min_rebuilds, max_rebuilds):
    model, rebuild_count = make_model(), 0
    for batch in itertools.batched(generate_random_ratings(rating_count), rating_count // 100, strict=True):
        apply_events(model, batch)
        if model.clustering.drift.diff >= model.clustering.threshold:
            rebuild_clusters(model)
            rebuild_count += 1
            assert model.clustering.drift.diff < model.clustering.threshold
    assert min_rebuilds <= rebuild_count <= max_rebuilds


def test_changed_settings_refit_from_the_store():
    model = make_model()
    apply_events(model, generate_random_ratings(2000))
    refitted = Model(
        ModelSettings(factors=4, clusters=3), SCALE, model.store.create_snapshot(), model.prepare_state()()
    )
    assert refitted.clustering.drift.factors.user.shape[1] == 5
    assert len(refitted.clustering.clusters.sizes) == 3
    assert_cluster_statistics_are_exact(refitted)
    assert refitted.clustering.drift.factors.user[:, :-1].any()


def test_ratings_newer_than_a_late_erasure_are_learned_again():
    background = [
        RatingEvent(f"u{user}", f"i{item}", 5.0 if user % 2 == item % 2 else 1.0, 1)
        for item in range(30)
        for user in range(60)
    ]
    newer_ratings = [RatingEvent("zoe", f"i{item}", 1.0 if item % 2 else 5.0, 9) for item in range(12)]
    model = make_model()
    apply_events(model, [*background, RatingEvent("zoe", "i29", 5.0, 1), *newer_ratings, UserEvent("zoe", None, 5)])
    (user,), items = model.store.users.find_indices(["zoe"]), model.store.items.find_indices(["i20", "i21"])
    even_prediction, odd_prediction = (predict_rating(model.factors.current, user, item) for item in items)
    assert even_prediction > odd_prediction + 2
